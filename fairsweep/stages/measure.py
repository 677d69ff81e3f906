"""The stage that turns scores into result rows."""

from collections.abc import Hashable, Sequence
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fairsweep.data.attributes import samples_of
from fairsweep.data.pixels import ahead
from fairsweep.metrics.arrays import Values
from fairsweep.metrics.catalog import METRICS
from fairsweep.metrics.samples import Samples
from fairsweep.results.block import RowKey, Scored, measure_block
from fairsweep.results.measurement import Heads, pack_layout, pack_values, read_scores
from fairsweep.results.thresholds import degeneracy, matched_threshold
from fairsweep.stages.context import Context
from fairsweep.stages.inputs import Component, StageInputs
from fairsweep.stages.stage import Stage
from fairsweep.store.keys import Key, digest_of
from fairsweep.store.record import Condition, Suite

SECONDS_PER_IMAGE = 2e-7
BYTES_PER_CONDITION = 2_700


class EvaluationInputs(StageInputs):
    """`splits` holds the digests of each split's views, labels and groups."""

    order: list[str]
    splits: dict[str, dict[str, Any]]
    train_on: str
    target_fpr: float
    min_group_size: int
    metrics: list[Component]

    @cached_property
    def digest(self) -> str:
        return digest_of(self.dump())


class Measure(Stage):
    """A run's rows, from its scores or from a head and features. `awaited` stores those."""

    name, version, urgency = "measure", 1, 0  # it finishes runs
    pack_sizes, uses_torch = (32, 256), False

    class Inputs(StageInputs):
        outputs: Key
        head: Key | None
        evaluation: EvaluationInputs

    inputs: Inputs
    suite: Suite
    weights: Key
    awaited: Sequence[Key]
    images: int = 0

    @cached_property
    def key(self) -> Key:
        return self.key_of([self.inputs.outputs, self.inputs.head, self.inputs.evaluation.digest])

    def origin(self) -> Key:
        return self.weights

    def parents(self) -> Sequence[Key | None]:
        return *self.awaited, self.inputs.head

    def pack(self) -> Hashable:
        """A pack is either heads on one model's features, or models that each have scores."""
        return self.inputs.evaluation.digest, self.inputs.head and self.inputs.outputs

    def seconds(self) -> float:
        return self.images * SECONDS_PER_IMAGE

    def size(self) -> int:
        return BYTES_PER_CONDITION * sum(len(split.conditions) for split in self.suite.splits)

    @classmethod
    def run(cls, pack: Sequence[Self], context: Context) -> None:
        store, suite = context.store, pack[0].suite
        keys = [stage.inputs.head for stage in pack if stage.inputs.head]
        heads = Heads.read(store, keys) if keys else None
        sources = [stage.inputs.outputs for stage in (pack[:1] if heads else pack)]
        extra = {each.name: each.build(METRICS) for each in pack[0].inputs.evaluation.metrics}

        def scores_of(condition: Condition) -> NDArray[np.float32]:
            return np.concatenate(
                [read_scores(store, key, condition.view, heads) for key in sources]
            )

        samples = [
            samples_of(context.table(split.table), split.attributes) for split in suite.splits
        ]
        val = suite.index(suite.train_on, "val")
        assert val is not None
        clean = scores_of(suite.splits[val].conditions[0])
        matched = matched_threshold(clean, samples[val].is_fake, suite.target_fpr)
        flaws = degeneracy(clean, samples[val], suite.target_fpr)

        def rows_of(truth: Samples, condition: Condition) -> tuple[list[RowKey], Values]:
            return measure_block(Scored(scores_of(condition), truth, matched), suite.rules, extra)

        layouts, values = [], []
        for split, truth in zip(suite.splits, samples, strict=True):
            blocks = list(ahead(partial(rows_of, truth), split.conditions, context.threads))
            layouts.append(blocks[0][0])
            values.append(np.stack([block for _, block in blocks], axis=1))
            context.report(len(values) / (len(samples) + 1))
        layout = pack_layout(layouts)
        for number, stage in enumerate(pack):
            arrays = pack_values(layout, [of_split[number] for of_split in values])
            # Entries with no edition judged chance without its interval, and are judged on reading.
            info = {"threshold": float(matched[number]), "degenerate": flaws[number], "edition": 2}
            context.keep(stage, arrays, info)
