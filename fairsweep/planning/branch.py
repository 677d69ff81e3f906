"""The stages that one run needs, from the base model down to its result rows."""

from typing import Any

from fairsweep.planning.evaluation import Evaluation, View
from fairsweep.planning.facts import Json
from fairsweep.planning.splits import require_groups
from fairsweep.planning.training_inputs import TrainingInputs
from fairsweep.stages.node import GATE, Node
from fairsweep.store.keys import Key, digest_of, key_of, output_key
from fairsweep.store.record import RunRecord

# Rough costs on one CPU core, which only order the work and start the estimate of time left.
SECONDS_PER_PARAMETER_PIXEL = 2.5e-14
SECONDS_PER_IMAGE = 1e-4
PASSES_PER_TRAINING_STEP = 5
SECONDS_PER_REFIT_IMAGE = 2e-6
SECONDS_PER_MEASURED_IMAGE = 2e-7
BYTES_PER_CONDITION = 2_700


class Branch:
    """Adds one run's nodes to `nodes`, where other runs may already have put them."""

    def __init__(
        self, nodes: dict[Key, Node], inputs: TrainingInputs, evaluation: Evaluation, seed: int
    ) -> None:
        self._nodes, self._inputs, self._evaluation, self._seed = nodes, inputs, evaluation, seed
        self._config, self._data = inputs.config, inputs.data
        model = inputs.parts.model
        pixels = model["spec"]["preprocessing"]["image_size"] ** 2
        self._pass = SECONDS_PER_IMAGE + SECONDS_PER_PARAMETER_PIXEL * model["parameters"] * pixels
        self._weights_size = 4 * model["parameters"]
        self._job = {"plugins": inputs.parts.plugins, "resources": self._config.resources.dump()}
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

    def _add(self, stage: str, inputs: Json, job: Json | None = None, **fields: Any) -> Key:
        key = fields.pop("key", None) or key_of(stage, inputs)
        if key not in self._nodes:
            fields["needs"] = tuple(filter(None, fields.get("needs", ())))
            self._nodes[key] = Node(stage, key, inputs, self._job | (job or {}), **fields)
        return key

    def _add_encoder(self) -> Key | None:
        """A wholly frozen, pretrained backbone is one node for all seeds and training sets."""
        model = self._inputs.model
        spec, start = model["spec"], model["start"]
        if spec["freeze"] != "all" or not start or start["kind"] != "pretrained":
            return None
        if not self._inputs.parts.model["encodes_plainly"]:
            return None
        plain = {name: spec[name] for name in ("backbone", "preprocessing", "freeze")}
        shared = model | {"spec": plain | {"architecture": "plain"}, "plugin": None}
        return self._add("encoder", {"model": shared}, seconds=1, size=self._weights_size)

    def _encoded(self, view: View) -> Key | None:
        return self._encoder and self._output("embed", self._encoder, view)

    def _training_job(
        self, inputs: Json, *, validates: bool
    ) -> tuple[Json, list[Key | None], float]:
        """Return where a stage finds its rows, what it waits for, and the time of one pass."""
        train, val = self._data.train, self._data.val
        job: Json = {"table": train.key, "val_table": val.key if validates else None}
        if self._encoder and not inputs.get("recipe", {}).get("augment"):
            job["encoded"] = self._encoded(View(train))
            job["val_encoded"] = self._encoded(View(val)) if validates else None
            return job, [job["encoded"], job["val_encoded"]], len(train) * SECONDS_PER_IMAGE / 10
        return job, [], len(train) * self._pass

    def _train(self) -> Key:
        inputs = self._inputs.base
        if "recipe" not in inputs:
            is_given = bool(self._config.model.checkpoint)
            seeded = inputs | {"seed": 0 if is_given else self._seed}
            return self._add("train", seeded, seconds=1, size=self._weights_size)
        job, needs, one_pass = self._training_job(inputs, validates=True)
        return self._add(
            "train",
            inputs | {"seed": self._seed},
            job,
            needs=needs,
            seconds=_training_passes(inputs["recipe"]) * one_pass,
            size=self._weights_size,
        )

    def _index(self, weights: Key) -> Key | None:
        if self._inputs.index is None:
            return None
        inputs = self._inputs.index | {"weights": weights, "seed": self._seed}
        job, needs, one_pass = self._training_job(inputs, validates=False)
        needs.append(weights)
        return self._add("index", inputs, job, needs=needs, origin=weights, seconds=one_pass)

    def _refit(self, base: Key, previous: Key | None, iteration: int) -> Key:
        shared, train = self._inputs.iteration, self._data.train
        features = self._output("embed", self._feature_source(base), View(train))
        index = self._index(base)
        own = {"weights": base, "index": index, "previous": previous}
        inputs = shared | own | {"iteration": iteration, "seed": self._seed}
        batches = [base, self._seed, iteration, shared["recipe"], train.key, self._job]
        return self._add(
            "refit",
            inputs,
            {"table": train.key, "features": features, "groups": self._config.train.groups},
            needs=(features, *own.values()),
            origin=base,
            pack=digest_of([batches, self._config.train.groups]),
            seconds=len(train) * shared["recipe"]["epochs"] * SECONDS_PER_REFIT_IMAGE,
            size=12 * self._inputs.parts.model["channels"] + 2_000,
        )

    def _round(self, previous: Key, iteration: int) -> Key:
        own: Json = {"weights": previous, "index": self._index(previous)}
        inputs: Json = self._inputs.iteration | own | {"iteration": iteration, "seed": self._seed}
        job, needs, one_pass = self._training_job(inputs, validates=False)
        return self._add(
            "round",
            inputs,
            job,
            needs=(*needs, *own.values()),
            origin=previous,
            seconds=_training_passes(inputs["recipe"]) * one_pass * (2 if inputs["loss"] else 1),
            size=self._weights_size,
        )

    def _prune(self, weights: Key, head: Key | None) -> Key:
        prune = self._config.prune
        rows = self._data.train if prune.calibrate_on == "train" else self._data.val
        attribute = prune.groups or self._config.train.groups
        require_groups(rows, attribute, key="prune.groups", user="pruning")
        groups = [attribute, rows.groups_digest(attribute)]
        data = {"images": rows.images, "labels": rows.labels, "groups": groups}
        return self._add(
            "prune",
            {"weights": weights, "head": head, "data": data, "rate": prune.rate},
            {"table": rows.key},
            needs=(weights, head),
            origin=weights,
            pack=digest_of([weights, data, self._job]),
            seconds=len(rows) * self._pass,
            size=self._weights_size,
        )

    def _feature_source(self, weights: Key) -> Key:
        """A plain detector's features are its frozen backbone's, whatever its head has learnt."""
        is_plain = self._inputs.model["spec"]["architecture"] == "plain"
        return self._encoder if self._encoder and is_plain else weights

    def _output(self, stage: str, weights: Key, view: View) -> Key:
        key = output_key(key_of(stage, weights), view.digest)
        if key in self._nodes:
            return key
        keeps_backbone = weights != self._encoder and self._nodes[weights].stage != "prune"
        encoded = self._encoded(view) if keeps_backbone else None
        rows = view.rows
        return self._add(
            stage,
            {"weights": weights, "images": rows.images, "damage": view.damage},
            {"table": rows.key, "encoded": encoded},
            key=key,
            needs=(weights, encoded),
            origin=weights,
            pack=digest_of([rows.images, self._job]),
            bundle=weights,
            seconds=len(rows) * (SECONDS_PER_IMAGE / 100 if encoded else self._pass),
            size=len(rows) * (2 * self._inputs.parts.model["channels"] if stage == "embed" else 4),
        )

    def _measure(self, weights: Key, head: Key | None) -> tuple[Key, Key]:
        """Return the keys of the run's outputs and of its result rows."""
        evaluation = self._evaluation
        stage, source = ("embed", self._feature_source(weights)) if head else ("scores", weights)
        outputs = key_of(stage, source)
        gate = f"{GATE}/{outputs}/{evaluation.id}"
        if gate not in self._nodes:
            needs = [self._output(stage, source, view) for view in evaluation.views]
            self._add(GATE, {}, key=gate, needs=needs)
        measure = self._add(
            "measure",
            {"outputs": outputs, "head": head, "evaluation": evaluation.inputs},
            evaluation.job,
            key=key_of("measure", [outputs, head, evaluation.digest]),
            needs=(gate, head),
            origin=weights,
            pack=f"{evaluation.id}/{outputs if head else ''}",
            seconds=evaluation.images * SECONDS_PER_MEASURED_IMAGE,
            size=len(evaluation.views) * BYTES_PER_CONDITION,
        )
        return outputs, measure


def _training_passes(recipe: Json) -> float:
    passes = recipe["epochs"] * recipe["views"] * PASSES_PER_TRAINING_STEP
    return passes * (2 if recipe["sam_rho"] else 1)
