"""The stages that one run needs, from the base model down to its result rows."""

from fairsweep.models.spec import ModelSpec
from fairsweep.planning.evaluation import Evaluation, View
from fairsweep.planning.splits import SplitRows, require_groups
from fairsweep.planning.training_inputs import TrainingInputs
from fairsweep.stages.embed import Embed, Margins
from fairsweep.stages.index import Index
from fairsweep.stages.inputs import DataInputs
from fairsweep.stages.measure import Measure
from fairsweep.stages.prune import Prune
from fairsweep.stages.refit import Refit
from fairsweep.stages.round import Round
from fairsweep.stages.stage import SECONDS_PER_IMAGE, Gate, Rows, Site, Stage
from fairsweep.stages.train import Encoder, Train, Untrained
from fairsweep.store.keys import Key
from fairsweep.store.record import RunRecord

SECONDS_PER_PARAMETER_PIXEL = 2.5e-14


class Branch:
    """Adds one run's stages to `stages`, where other runs may already have put them."""

    def __init__(
        self, stages: dict[Key, Stage], inputs: TrainingInputs, evaluation: Evaluation, seed: int
    ) -> None:
        self._stages, self._inputs, self._evaluation, self._seed = stages, inputs, evaluation, seed
        self._config, self._data, model = inputs.config, inputs.data, inputs.facts.model
        work = model.parameters * model.spec.preprocessing.image_size**2
        self._site = Site(
            plugins=inputs.facts.plugins,
            resources=self._config.resources,
            seconds_per_pass=SECONDS_PER_IMAGE + SECONDS_PER_PARAMETER_PIXEL * work,
            weights_bytes=4 * model.parameters,
            channels=model.channels,
        )
        self._encoder = self._add_encoder()

    def run(self, point: str) -> RunRecord:
        base = weights = self._train()
        head = None
        for iteration in range(1, self._config.decouple.iterations + 1):
            if self._config.align.scope == "head":
                head = self._refit(base, head, iteration)
            else:
                weights = self._round(weights, iteration)
        if self._config.prune.rate:
            weights, head = self._prune(weights, head), None
        outputs, measure = self._measure(weights, head)
        base_outputs, base_measure = self._measure(base, None)
        return RunRecord(
            point=point,
            seed=self._seed,
            base=base,
            weights=weights,
            head=head,
            outputs=outputs,
            measure=measure,
            base_outputs=base_outputs,
            base_measure=base_measure,
        )

    def _add(self, stage: Stage) -> Key:
        return self._stages.setdefault(stage.key, stage).key

    def _add_encoder(self) -> Key | None:
        model = self._inputs.model
        is_frozen = model.spec.freeze == "all" and model.start and model.start.kind == "pretrained"
        if not (is_frozen and self._inputs.facts.model.encodes_plainly):
            return None
        kept = model.spec.model_dump(include={"backbone", "preprocessing", "freeze"})
        plain = {"spec": ModelSpec(architecture="plain", **kept), "plugin": None}
        inputs = Encoder.Inputs(model=model.model_copy(update=plain))
        return self._add(Encoder(inputs=inputs, site=self._site))

    def _rows(self, split: SplitRows, *, is_augmented: bool = False) -> Rows:
        """A frozen backbone's stored output stands in for images that are not augmented."""
        encoder = None if is_augmented else self._encoder
        return Rows(split.key, len(split), encoder and self._output(Embed, encoder, View(split)))

    def _train(self) -> Key:
        own, config = self._inputs, self._config
        if not config.train.epochs:
            as_given = Untrained.Inputs(model=own.model, seed=own.untrained_seed(self._seed))
            return self._add(Untrained(inputs=as_given, site=self._site))
        inputs = Train.Inputs(
            model=own.model,
            method=own.facts.named.method,
            recipe=own.base_recipe,
            select=config.train.select,
            data=own.base_data,
            val=DataInputs(images=self._data.val.images, labels=self._data.val.labels),
            seed=self._seed,
        )
        rows, val = (
            self._rows(split, is_augmented=bool(inputs.recipe.augment))
            for split in (self._data.train, self._data.val)
        )
        return self._add(Train(inputs=inputs, site=self._site, rows=rows, val_rows=val))

    def _index(self, weights: Key) -> Key | None:
        if not self._inputs.channels:
            return None
        inputs = Index.Inputs(
            weights=weights,
            data=self._inputs.examples("decoupling"),
            distance=self._config.decouple.distance,
            temperature=self._config.decouple.temperature,
            seed=self._seed,
        )
        return self._add(Index(inputs=inputs, site=self._site, rows=self._rows(self._data.train)))

    def _refit(self, base: Key, previous: Key | None, iteration: int) -> Key:
        own, train = self._inputs, self._data.train
        inputs = Refit.Inputs(
            weights=base,
            previous=previous,
            index=self._index(base),
            channels=own.channels,
            loss=own.loss,
            recipe=own.iteration_recipe,
            data=own.iteration_data,
            iteration=iteration,
            seed=self._seed,
        )
        features = self._output(Embed, self._feature_source(base), View(train))
        rows, groups = Rows(train.key, len(train), features), self._config.train.groups
        return self._add(Refit(inputs=inputs, site=self._site, rows=rows, groups=groups))

    def _round(self, previous: Key, iteration: int) -> Key:
        own = self._inputs
        inputs = Round.Inputs(
            weights=previous,
            index=self._index(previous),
            channels=own.channels,
            loss=own.loss,
            method=own.facts.named.method,
            recipe=own.iteration_recipe,
            data=own.iteration_data,
            iteration=iteration,
            seed=self._seed,
        )
        rows, val = (
            self._rows(split, is_augmented=bool(inputs.recipe.augment))
            for split in (self._data.train, self._data.val)
        )
        return self._add(Round(inputs=inputs, site=self._site, rows=rows, val_rows=val))

    def _prune(self, weights: Key, head: Key | None) -> Key:
        prune = self._config.prune
        split = self._data.train if prune.calibrate_on == "train" else self._data.val
        attribute = prune.groups or self._config.train.groups
        require_groups(split, attribute, key="prune.groups", user="pruning")
        groups = attribute, split.groups_digest(attribute)
        data = DataInputs(images=split.images, labels=split.labels, groups=groups)
        inputs = Prune.Inputs(weights=weights, head=head, data=data, rate=prune.rate)
        return self._add(Prune(inputs=inputs, site=self._site, rows=Rows(split.key, len(split))))

    def _feature_source(self, weights: Key) -> Key:
        """A plain detector's features are its frozen backbone's, whatever its head has learnt."""
        is_plain = self._inputs.model.spec.architecture == "plain"
        return self._encoder if self._encoder and is_plain else weights

    def _output(self, kind: type[Embed], weights: Key, view: View) -> Key:
        keeps_backbone = not isinstance(self._stages[weights], Encoder | Prune)
        encoded = (
            self._output(Embed, self._encoder, view) if self._encoder and keeps_backbone else None
        )
        inputs = kind.Inputs(weights=weights, images=view.rows.images, damage=view.damage)
        rows = Rows(view.rows.key, len(view.rows), encoded)
        return self._add(kind(inputs=inputs, site=self._site, rows=rows, view=view.digest))

    def _measure(self, weights: Key, head: Key | None) -> tuple[Key, Key]:
        """Return the keys of the run's outputs and of its result rows."""
        evaluation = self._evaluation
        kind, source = (Embed, self._feature_source(weights)) if head else (Margins, weights)
        outputs = kind.key_of(source)
        ready = Gate.Inputs(outputs=outputs, suite=evaluation.id)
        if (gate := Gate.key_of(ready.dump())) not in self._stages:
            awaited = [self._output(kind, source, view) for view in evaluation.views]
            self._add(Gate(inputs=ready, site=self._site, awaited=awaited))
        measure = Measure(
            inputs=Measure.Inputs(outputs=outputs, head=head, evaluation=evaluation.inputs),
            site=self._site,
            suite=evaluation.suite,
            weights=weights,
            awaited=[gate],
            images=evaluation.images,
        )
        return outputs, self._add(measure)
