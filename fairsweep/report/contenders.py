"""What a report compares: a sweep's point, its base model, or an outside detector's scores."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairsweep.data.attributes import samples_of
from fairsweep.metrics.arrays import Values
from fairsweep.metrics.samples import Samples
from fairsweep.results.block import RowKey, measure_block
from fairsweep.results.comparison import compare_block
from fairsweep.results.front import Standing, standing
from fairsweep.results.intervals import block_intervals
from fairsweep.results.measurement import Layout, Measurement
from fairsweep.results.sweep import SweepResults
from fairsweep.results.thresholds import surely_above_chance
from fairsweep.store.keys import Key
from fairsweep.store.record import CLEAN, RunRecord, Suite

AUC = RowKey(None, None, None, "auc")


class Place(NamedTuple):
    """One split of one data set under one condition."""

    dataset: str
    split: str = "test"
    perturbation: str = CLEAN
    level: int = 0


@dataclass(frozen=True)
class Scored:
    """Logit margins (seeds, images), and each seed's matched threshold if there is one.

    `images` names the images and their order; None if they are not known to be a sweep's.
    """

    scores: NDArray[np.floating]
    samples: Samples
    matched: Values | None
    images: str | None


class Difference(NamedTuple):
    """Two means over seeds, and the paired 95 % interval of `after` − `before`."""

    before: float
    after: float
    change: float
    low: float
    high: float

    @property
    def is_clear(self) -> bool:
        return self.low > 0 or self.high < 0


class Contender(ABC):
    """One detector under one or more seeds. `suite` says what it is measured on, and how."""

    label = ""
    suite: Suite
    seeds: int
    # Whether it was trained on the suite's training set, and on no other that is unknown here.
    is_training_known = True

    @abstractmethod
    def places(self) -> list[Place]: ...

    @abstractmethod
    def values(self, place: Place, key: RowKey) -> Values:
        """Return a result row's value for each seed; NaN where it is undefined or absent."""

    @abstractmethod
    def keys(self, place: Place) -> Collection[RowKey]: ...

    @abstractmethod
    def scored(self, place: Place, seeds: slice = slice(None)) -> Scored: ...

    @property
    def home(self) -> Place:
        """The clean test split of the training set; failing that any other, or validation."""
        tests = [place for place in self.places() if place == Place(place.dataset)]
        own = Place(self.suite.train_on)
        return own if own in tests else next(iter(tests), own._replace(split="val"))

    @property
    def is_degenerate(self) -> bool:
        return False

    @property
    def rules(self) -> dict[str, Any]:
        return {"target_fpr": self.suite.target_fpr, "min_group_size": self.suite.min_group_size}

    def mean(self, place: Place, key: RowKey) -> float:
        return float(self.values(place, key).mean())

    def attributes(self, place: Place) -> list[str]:
        return list(dict.fromkeys(key.attribute for key in self.keys(place) if key.attribute))

    def floors(self, place: Place, keys: Sequence[RowKey]) -> dict[RowKey, float]:
        """Return the gaps' noise floors for the first seed, as `results --intervals` has them."""
        gaps = [key for key in keys if key.attribute and key.threshold and key in self.keys(place)]
        known = self._floors[place]
        if lacking := [key for key in gaps if key not in known]:
            first = self.scored(place, slice(1))
            matched = None if first.matched is None else float(first.matched[0])
            found = block_intervals(
                first.scores[0], first.samples, lacking, matched=matched, **self.rules
            )
            known |= zip(lacking, found[:, 2].tolist(), strict=True)
        return {key: known.get(key, math.nan) for key in keys}

    @cached_property
    def _floors(self) -> dict[Place, dict[RowKey, float]]:
        return defaultdict(dict)

    def at_chance(self, place: Place) -> NDArray[np.bool_]:
        """Say of each seed whether the 95 % interval of its AUC reaches down to 0.5."""
        if place not in self._at_chance:
            aucs = self.values(place, AUC)
            found = aucs <= 0.5
            if (aucs > 0.5).any():
                samples = self.scored(place, slice(1)).samples
                for seed in np.flatnonzero(~found & (aucs <= surely_above_chance(samples))):
                    (scores,) = self.scored(place, slice(seed, seed + 1)).scores
                    bounds = block_intervals(scores, samples, [AUC], matched=None, **self.rules)
                    found[seed] = bounds[0, 0] <= 0.5
            self._at_chance[place] = found
        return self._at_chance[place]

    @cached_property
    def _at_chance(self) -> dict[Place, NDArray[np.bool_]]:
        return {}

    @cached_property
    def _differences(self) -> dict[tuple["Contender", Place], dict[RowKey, Difference | None]]:
        return defaultdict(dict)

    def seed_names(self) -> Sequence[Any]:
        """Contenders with equal names are compared seed by seed."""
        return [id(self)]


class Trained(Contender):
    """The finished runs of one point, or of a base model that no point equals."""

    def __init__(self, results: SweepResults, runs: Sequence[RunRecord]) -> None:
        self.results, self.runs = results, runs
        self.point = results.points[runs[0].point]
        self.suite, self.seeds = results.suite(runs[0]), len(runs)
        self.backbone: str | None = self.point.config["model"]["backbone"]
        # Equal for the same models, whatever they are evaluated on.
        self.models = tuple((run.weights, run.head) for run in runs)
        self.is_training_known = not self.point.is_from_checkpoint
        self.provenance = self.point.provenance(self.suite.train_on)

    @cached_property
    def standing(self) -> Standing:
        found = standing(self.results, self.runs)
        is_whole = self.seeds == len(self.results.runs_of(self.point.id))
        return found if is_whole else replace(found, flaw="a seed failed or has not finished")

    @property
    def is_degenerate(self) -> bool:
        return any(measurement.degenerate for measurement in self._clean)

    def places(self) -> list[Place]:
        return list(self._positions)

    def keys(self, place: Place) -> Collection[RowKey]:
        return self._layout[self._positions[place][0]].keys() if place in self._positions else ()

    def values(self, place: Place, key: RowKey) -> Values:
        if place not in self._positions:
            return np.full(self.seeds, np.nan)
        split, condition = self._positions[place]
        measurements = self._whole if condition else self._clean
        return np.array([each.ladder(split, key)[condition] for each in measurements])

    def scored(self, place: Place, seeds: slice = slice(None)) -> Scored:
        number, _ = self._positions[place]
        split = self.suite.splits[number]
        return Scored(
            np.stack([self.results.scores(run, number, *place[2:]) for run in self.runs[seeds]]),
            _samples(self.results, split.table, *split.attributes),
            np.array([measurement.threshold for measurement in self._clean[seeds]]),
            split.conditions[0].view,
        )

    def seed_names(self) -> Sequence[Any]:
        return [run.seed for run in self.runs]

    @cached_property
    def _positions(self) -> dict[Place, tuple[int, int]]:
        return {
            Place(split.dataset, split.split, *condition[:2]): (number, row)
            for number, split in enumerate(self.suite.splits)
            for row, condition in enumerate(split.conditions)
        }

    @property
    def _layout(self) -> Layout:
        return self._clean[0].layout

    @cached_property
    def _clean(self) -> list[Measurement]:
        """Most points are shown on clean images only, which are a small part of their rows."""
        return [replace(m, values=[block[:1].copy() for block in m.values]) for m in self._read()]

    @cached_property
    def _whole(self) -> list[Measurement]:
        return self._read()

    def _read(self) -> list[Measurement]:
        return [Measurement.of(self.results.store.read(run.measure)) for run in self.runs]


class Outside(Contender):
    """A score file, measured by the rules of a sweep's suite."""

    def __init__(
        self,
        label: str,
        suite: Suite,
        blocks: Mapping[Place, Scored],
        *,
        is_training_known: bool = True,
    ) -> None:
        self.label, self.suite, self._blocks = label, suite, blocks
        self.is_training_known = is_training_known
        self.seeds = len(next(iter(blocks.values())).scores)
        self._rows: dict[Place, dict[RowKey, Values]] = {}

    def places(self) -> list[Place]:
        return list(self._blocks)

    def keys(self, place: Place) -> Collection[RowKey]:
        return self._measured(place).keys()

    def values(self, place: Place, key: RowKey) -> Values:
        return self._measured(place).get(key, np.full(self.seeds, np.nan))

    def scored(self, place: Place, seeds: slice = slice(None)) -> Scored:
        block = self._blocks[place]
        matched = None if block.matched is None else block.matched[seeds]
        return replace(block, scores=block.scores[seeds], matched=matched)

    def _measured(self, place: Place) -> dict[RowKey, Values]:
        if place not in self._rows and (block := self._blocks.get(place)):
            keys, values = measure_block(
                block.scores, block.samples, matched=block.matched, **self.rules
            )
            self._rows[place] = dict(zip(keys, values.T, strict=True))
        return self._rows.get(place, {})


def provenance_of(models: Sequence[Trained]) -> str:
    """Say what is true of all these models and the data set on which their thresholds are set."""
    said = {model.provenance for model in models}
    return said.pop() if len(said) == 1 else f"thresholds set on {models[0].suite.train_on}"


@lru_cache(maxsize=16)
def _samples(results: SweepResults, table: Key, *attributes: str) -> Samples:
    return samples_of(results.table(table), attributes)


def paired(
    before: Contender, after: Contender, place: Place, keys: Sequence[RowKey]
) -> dict[RowKey, Difference]:
    """Return the differences that are defined; none unless both scored the same images."""
    known = after._differences[before, place]
    lacking = [key for key in keys if key not in known]
    if lacking and all(each.keys(place) for each in (before, after)):
        found = differences(before, after, before.scored(place), after.scored(place), lacking)
        known |= {key: found.get(key) for key in lacking}
    return {key: difference for key in keys if (difference := known.get(key))}


def differences(
    before: Contender, after: Contender, a: Scored, b: Scored, keys: Sequence[RowKey]
) -> dict[RowKey, Difference]:
    if a.images is None or a.images != b.images:
        return {}
    found, numbers = compare_block(
        a.scores,
        b.scores,
        a.samples,
        matched_a=a.matched,
        matched_b=b.matched,
        paired_seeds=before.seed_names() == after.seed_names(),
        keys=keys,
        **before.rules,
    )
    rows = zip(found, numbers.tolist(), strict=True)
    return {key: Difference(*row) for key, row in rows if not np.isnan(row).any()}
