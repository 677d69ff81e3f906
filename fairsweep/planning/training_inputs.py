"""What training depends on, leaving out whatever has no effect."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fairsweep.config.experiment import AlignConfig, Config, TrainConfig
from fairsweep.errors import InputError
from fairsweep.methods.recipe import Recipe
from fairsweep.models.spec import Needs
from fairsweep.planning.facts import Facts
from fairsweep.planning.splits import Data, require_groups
from fairsweep.stages.inputs import Alignment, DataInputs, ModelInputs

FULL_SCOPE_LR = 1e-4
# Over √channels: Adam moves every weight alike, so a wider head needs a smaller rate.
HEAD_SCOPE_LR = 0.16


@dataclass(frozen=True)
class TrainingInputs:
    """One point's settings and data, as its stages' keys hold them."""

    config: Config
    facts: Facts
    data: Data

    @cached_property
    def needs(self) -> Needs:
        return self.facts.model.needs | self.facts.named.needs

    @cached_property
    def model(self) -> ModelInputs:
        """The spec with its class counts, the starting weights, and the precision."""
        model, counts = self.facts.model, {}
        if self._trains and model.needs.groups:
            counts["groups"] = len(self._group_counts(model.spec.architecture))
        if self._trains and model.needs.forgeries:
            table = self.data.train.table
            methods = table["forgery"][table["label"] == 1] if "forgery" in table else None
            counts["forgeries"] = 1 + (1 if methods is None else methods.nunique(dropna=False))
        return ModelInputs(
            spec=model.spec.model_copy(update=counts),
            plugin=model.plugin,
            start=self.facts.start,
            precision=self.config.model.precision,
        )

    def untrained_seed(self, seed: int) -> int:
        """A checkpoint is the same model at every seed."""
        if not (self.config.model.checkpoint or self._trains):
            cause = "with no epochs and no checkpoint, the model scores every image alike."
            raise InputError(cause, "Train, or set `model.checkpoint`.", key="train.epochs")
        return 0 if self.config.model.checkpoint else seed

    @cached_property
    def base_recipe(self) -> Recipe:
        train = self.config.train
        sampler = train.sampler or ("paired" if self.needs.paired else "shuffle")
        if self.needs.paired and sampler == "shuffle":
            cause = "this detector or method needs batches that are half real and half fake."
            raise InputError(cause, "Use paired or balanced.", key="train.sampler")
        sam = self.facts.named.sam if train.sam is None else train.sam
        return _recipe(
            train,
            lr=train.lr,
            sampler=sampler,
            augment=sorted(train.augment or self.needs.augment),  # type: ignore[arg-type]
            views=self.needs.views,
            sam_rho=train.sam_rho if sam else 0,
            accumulate=train.accumulate,
            # One that cannot run out before the last epoch stays out of the key.
            patience=train.patience if (train.patience or 0) < train.epochs - 1 else None,
        )

    @cached_property
    def base_data(self) -> DataInputs:
        user = "train.sampler: balanced" if self.base_recipe.sampler == "balanced" else None
        return self.examples(user or self._group_user, forgeries=self.needs.forgeries)

    @cached_property
    def channels(self) -> int:
        """How many channels each iteration masks."""
        decouple, total = self.config.decouple, self.facts.model.channels
        count = max(1, round(decouple.ratio * total)) if decouple.ratio else 0
        if count * decouple.iterations >= total:
            cause = f"{decouple.iterations} iterations of {count} would mask all {total} channels."
            raise InputError(cause, "Lower the ratio or the iterations.", key="decouple.ratio")
        return count

    @cached_property
    def loss(self) -> Alignment | None:
        """λ and the alignment loss; None where they have no effect."""
        align, named = self.config.align, self.facts.named
        if not (align.lambda_ and align.epochs):
            return None
        epsilon = align.epsilon if named.uses_epsilon else None
        return Alignment(**dict(named.loss), lambda_=align.lambda_, epsilon=epsilon)

    @cached_property
    def iteration_recipe(self) -> Recipe:
        align, train, model = self.config.align, self.config.train, self.facts.model
        if align.scope == "full":
            return _recipe(
                align,
                lr=align.lr or FULL_SCOPE_LR,
                sampler=align.sampler,
                augment=sorted(self.needs.augment),
                views=self.needs.views,
                sam_rho=train.sam_rho if self.facts.named.sam and train.sam is not False else 0,
            )
        if not model.has_head:
            cause = f"{model.spec.architecture} has no linear head to refit."
            raise InputError(cause, "Set `align.scope: full`.", key="align.scope")
        lr = align.lr or HEAD_SCOPE_LR / math.sqrt(model.channels)
        return _recipe(align, lr=lr, sampler=align.sampler)

    @cached_property
    def iteration_data(self) -> DataInputs:
        user = "alignment" if self.loss else None
        user = "align.sampler: balanced" if self.config.align.sampler == "balanced" else user
        if self.config.align.scope == "head":
            return self.examples(user)
        return self.examples(user or self._group_user, forgeries=self.needs.forgeries)

    @property
    def notes(self) -> list[str]:
        notes = list(self.facts.model.notes)
        if self._trains and self.needs.forgeries and "forgery" not in self.data.train.table:
            notes.append(
                f"{self.data.train_on} has no `forgery` column: fakes count as one method."
            )
        return notes

    def examples(self, group_user: str | None, *, forgeries: bool = False) -> DataInputs:
        """Name the training rows. Groups count only if something, `group_user`, reads them."""
        rows, attribute = self.data.train, self.config.train.groups
        if group_user:
            self._group_counts(group_user)
        return DataInputs(
            images=rows.images,
            labels=rows.labels,
            groups=(attribute, rows.groups_digest(attribute)) if group_user else None,
            forgeries=rows.digest("forgery") if forgeries else None,
        )

    @property
    def _trains(self) -> bool:
        return bool(self.config.train.epochs or self.config.decouple.iterations)

    @property
    def _group_user(self) -> str | None:
        return self.config.train.method if self.needs.groups else None

    def _group_counts(self, user: str) -> tuple[int, ...]:
        attribute = self.config.train.groups
        return require_groups(self.data.train, attribute, key="train.groups", user=user)


def _recipe(section: TrainConfig | AlignConfig, **settled: Any) -> Recipe:
    shared = {"epochs", "batch_size", "optimizer", "schedule", "weight_decay"}
    momentum = section.momentum if section.optimizer == "sgd" else 0
    settled["augmenter"] = 2 if settled.get("augment") else None
    return Recipe(**section.model_dump(include=shared), momentum=momentum, **settled)
