"""What training depends on, leaving out whatever has no effect."""

import math
from dataclasses import dataclass
from functools import cached_property

from fairsweep.config.experiment import AlignConfig, Config, TrainConfig
from fairsweep.errors import InputError
from fairsweep.planning.facts import Json, Parts
from fairsweep.planning.splits import Data, require_groups

FULL_SCOPE_LR = 1e-4
# Over √channels: Adam moves every weight alike, so a wider head needs a smaller rate.
HEAD_SCOPE_LR = 0.16


@dataclass(frozen=True)
class TrainingInputs:
    """One point's settings and data, as its stages' keys hold them."""

    config: Config
    parts: Parts
    data: Data

    @cached_property
    def needs(self) -> Json:
        of_model, of_method = self.parts.model["needs"], self.parts.method["needs"]
        merged = {name: of_model[name] or of_method[name] for name in of_model}
        return merged | {"views": max(of_model["views"], of_method["views"])}

    @cached_property
    def model(self) -> Json:
        """The spec with its class counts, the starting weights, and the precision."""
        spec, of_model = dict(self.parts.model["spec"]), self.parts.model["needs"]
        if self.config.train.epochs or self.config.decouple.iterations:
            if of_model["groups"]:
                spec["groups"] = len(self._group_counts(spec["architecture"]))
            if of_model["forgeries"]:
                table = self.data.train.table
                methods = table["forgery"][table["label"] == 1] if "forgery" in table else None
                spec["forgeries"] = 1 + (1 if methods is None else methods.nunique(dropna=False))
        return {
            "spec": spec,
            "plugin": self.parts.model["plugin"],
            "start": self.parts.start,
            "precision": self.config.model.precision,
        }

    @cached_property
    def base(self) -> Json:
        """The inputs of `train`, but for the seed."""
        train = self.config.train
        if not train.epochs:
            if not (self.config.model.checkpoint or self.config.decouple.iterations):
                cause = "with no epochs and no checkpoint, the model scores every image alike."
                raise InputError(cause, "Train, or set `model.checkpoint`.", key="train.epochs")
            return {"model": self.model}
        sampler = train.sampler or ("paired" if self.needs["paired"] else "shuffle")
        if self.needs["paired"] and sampler == "shuffle":
            cause = "this detector or method needs batches that are half real and half fake."
            raise InputError(cause, "Use paired or balanced.", key="train.sampler")
        sam = self.parts.method["sam"] if train.sam is None else train.sam
        recipe = _recipe(train, train.lr, sampler) | {
            "augment": sorted(train.augment or self.needs["augment"]),  # type: ignore[arg-type]
            "views": self.needs["views"],
            "sam_rho": train.sam_rho if sam else 0,
            "accumulate": train.accumulate,
        }
        user = "train.sampler: balanced" if sampler == "balanced" else None
        return {
            "model": self.model,
            "method": self.parts.method["part"],
            "recipe": recipe,
            "select": train.select,
            "data": self.examples(user or self._group_user, forgeries=self.needs["forgeries"]),
            "val": {"images": self.data.val.images, "labels": self.data.val.labels},
        }

    @cached_property
    def channels(self) -> int:
        """How many channels each iteration masks."""
        decouple, total = self.config.decouple, self.parts.model["channels"]
        count = max(1, round(decouple.ratio * total)) if decouple.ratio else 0
        if count * decouple.iterations >= total:
            cause = f"{decouple.iterations} iterations of {count} would mask all {total} channels."
            raise InputError(cause, "Lower the ratio or the iterations.", key="decouple.ratio")
        return count

    @cached_property
    def index(self) -> Json | None:
        """How channels are ranked; None if none is masked."""
        if not self.channels:
            return None
        decouple = self.config.decouple
        data = self.examples("decoupling")
        return {"distance": decouple.distance, "temperature": decouple.temperature, "data": data}

    @cached_property
    def loss(self) -> Json | None:
        """λ and the alignment loss; None where they have no effect."""
        align = self.config.align
        if not (align.weight and align.epochs):
            return None
        epsilon = align.epsilon if self.parts.loss["epsilon"] else None
        return {**self.parts.loss["part"], "lambda": align.weight, "epsilon": epsilon}

    @cached_property
    def iteration(self) -> Json:
        """The inputs that all iterations of `refit` or `round` share."""
        align, train = self.config.align, self.config.train
        head_lr = HEAD_SCOPE_LR / math.sqrt(self.parts.model["channels"])
        lr = align.lr or (head_lr if align.scope == "head" else FULL_SCOPE_LR)
        recipe = _recipe(align, lr, align.sampler)
        user = "alignment" if self.loss else None
        user = "align.sampler: balanced" if align.sampler == "balanced" else user
        shared = {"channels": self.channels, "loss": self.loss}
        if align.scope == "head":
            if not self.parts.model["has_head"]:
                cause = f"{self.model['spec']['architecture']} has no linear head to refit."
                raise InputError(cause, "Set `align.scope: full`.", key="align.scope")
            return shared | {"recipe": recipe, "data": self.examples(user)}
        recipe |= {
            "augment": sorted(self.needs["augment"]),
            "views": self.needs["views"],
            "sam_rho": train.sam_rho if self.parts.method["sam"] and train.sam is not False else 0,
        }
        data = self.examples(user or self._group_user, forgeries=self.needs["forgeries"])
        return shared | {"recipe": recipe, "data": data, "method": self.parts.method["part"]}

    @property
    def notes(self) -> list[str]:
        notes = list(self.parts.model["notes"])
        trains = self.config.train.epochs or self.config.decouple.iterations
        if trains and self.needs["forgeries"] and "forgery" not in self.data.train.table:
            notes.append(
                f"{self.data.train_on} has no `forgery` column: fakes count as one method."
            )
        return notes

    def examples(self, group_user: str | None, *, forgeries: bool = False) -> Json:
        """Name the training rows. Groups count only if something, `group_user`, reads them."""
        rows, attribute = self.data.train, self.config.train.groups
        if group_user:
            self._group_counts(group_user)
        return {
            "images": rows.images,
            "labels": rows.labels,
            "groups": [attribute, rows.groups_digest(attribute)] if group_user else None,
            "forgeries": rows.digest("forgery") if forgeries else None,
        }

    @property
    def _group_user(self) -> str | None:
        return self.config.train.method if self.needs["groups"] else None

    def _group_counts(self, user: str) -> tuple[int, ...]:
        attribute = self.config.train.groups
        return require_groups(self.data.train, attribute, key="train.groups", user=user)


def _recipe(section: TrainConfig | AlignConfig, lr: float, sampler: str) -> Json:
    return {
        "epochs": section.epochs,
        "batch_size": section.batch_size,
        "optimizer": section.optimizer,
        "lr": lr,
        "schedule": section.schedule,
        "weight_decay": section.weight_decay,
        "momentum": section.momentum if section.optimizer == "sgd" else 0,
        "sampler": sampler,
    }
