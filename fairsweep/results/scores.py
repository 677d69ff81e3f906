"""A detector's scores, whether a sweep stored them or a table lists them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairsweep.data.attributes import samples_of
from fairsweep.metrics.arrays import Values
from fairsweep.metrics.samples import Samples
from fairsweep.results import intervals
from fairsweep.results.block import AUC, RowKey, Scored, measure_block
from fairsweep.results.places import Place, alignment
from fairsweep.results.thresholds import (
    degeneracy,
    is_on_target,
    matched_threshold,
    surely_above_chance,
)
from fairsweep.store.record import Rules

# The column of decisions at the deployed threshold. No column of a file is read under this name.
DECISION = "Decision"


class Scores(ABC):
    """One detector under one or more seeds. A source gives `places`, `listed` and `scored`.

    `names` tell its runs apart, and detectors with equal names are compared seed by seed.
    `train_on` is the data set whose val split sets the threshold; empty if none is named.
    `notes` collects what a reader should know.
    """

    label = ""
    is_degenerate = False
    # Whether it was trained on `train_on`, and on no other data that is unknown here.
    is_training_known = True

    def __init__(self, names: Sequence[dict[str, Any]], train_on: str, rules: Rules) -> None:
        self.names, self.seeds, self.train_on, self.rules = [*names], len(names), train_on, rules
        self.notes: list[str] = []
        self._rows: dict[Place, dict[RowKey, Values]] = {}
        self._floors: dict[Place, dict[RowKey, float]] = {}
        self._at_chance: dict[Place, NDArray[np.bool_]] = {}
        # What `comparison.paired` has found, by rival and place.
        self.differences: dict[tuple[Scores, Place], dict[RowKey, Any]] = {}

    @abstractmethod
    def places(self) -> Collection[Place]: ...

    @abstractmethod
    def listed(self, place: Place) -> list[tuple[pd.DataFrame, NDArray[np.floating]]]:
        """Return each seed's table of images, and its logit margins in that order."""

    @abstractmethod
    def scored(self, place: Place, seeds: slice = slice(None)) -> Scored: ...

    def table(self, place: Place) -> pd.DataFrame:
        return self.listed(place)[0][0]

    def scored_on(
        self, place: Place, truth: pd.DataFrame, samples: Samples, target_fpr: float
    ) -> Scored:
        """Return the scores in the order of another table of the same images, at any target."""
        scores, flags = [], []
        for rows, margins in self.listed(place):
            order = alignment(rows, truth, place)
            scores.append(margins[order])
            if DECISION in rows and rows[DECISION].notna().all():
                flags.append(rows[DECISION].to_numpy(bool)[order])
        deployed = np.stack(flags) if len(flags) == self.seeds else None
        matched, on_target = self._matched(place, target_fpr)
        return Scored(np.stack(scores, dtype=np.float64), samples, matched, on_target, deployed)

    def keys(self, place: Place) -> Collection[RowKey]:
        if place not in self._rows and place in self.places():
            keys, values = measure_block(self.scored(place), self.rules)
            self._rows[place] = dict(zip(keys, values.T, strict=True))
        return self._rows.get(place, {})

    def values(self, place: Place, key: RowKey) -> Values:
        """Return a result row's value for each seed; NaN where it is undefined or absent."""
        return self._rows[place][key] if key in self.keys(place) else np.full(self.seeds, np.nan)

    def mean(self, place: Place, key: RowKey) -> float:
        return float(self.values(place, key).mean())

    def attributes(self, place: Place) -> list[str]:
        return list(dict.fromkeys(key.attribute for key in self.keys(place) if key.attribute))

    @property
    def home(self) -> Place:
        """The clean test split of the training set; failing that any other, or validation."""
        tests = [place for place in self.places() if place == Place(place.dataset)]
        own = Place(self.train_on)
        return own if own in tests else next(iter(tests), own._replace(split="val"))

    def bounds(self, place: Place, keys: Sequence[RowKey], seed: int = 0) -> Values:
        """Return one seed's low, high and floor for each key."""
        block = self.scored(place, slice(seed, seed + 1))
        return intervals.block_intervals(block, keys, self.rules)

    def floors(self, place: Place, keys: Sequence[RowKey]) -> dict[RowKey, float]:
        """Return the gaps' noise floors for the first seed, as `results --intervals` has them."""
        gaps = [key for key in keys if key.attribute and key.threshold and key in self.keys(place)]
        known = self._floors.setdefault(place, {})
        if lacking := [key for key in gaps if key not in known]:
            known |= zip(lacking, self.bounds(place, lacking)[:, 2].tolist(), strict=True)
        return {key: known.get(key, math.nan) for key in keys}

    def at_chance(self, place: Place) -> NDArray[np.bool_]:
        """Say of each seed whether the 95 % interval of its AUC reaches down to 0.5."""
        if place not in self._at_chance:
            aucs = self.values(place, AUC)
            found = aucs <= 0.5
            if (aucs > 0.5).any():
                sure = surely_above_chance(self.scored(place, slice(1)).samples)
                for seed in np.flatnonzero(~found & (aucs <= sure)).tolist():
                    found[seed] = self.bounds(place, [AUC], seed)[0, 0] <= 0.5
            self._at_chance[place] = found
        return self._at_chance[place]

    def _matched(self, place: Place, target_fpr: float) -> tuple[Values | None, NDArray | bool]:
        """Return `Scored.matched` and `on_target`, and note why there is no sound threshold."""
        validation = {p.dataset for p in self.places() if p == Place(p.dataset, "val")}
        source = self.train_on or place.dataset
        if len(validation) == 1 and (not self.train_on or "" in validation):
            (source,) = validation
        if source not in validation:
            of = f" of {source}" if source else ""
            hint = " A `train_on` column says whose to use." if len(validation) > 1 else ""
            self.notes.append(f"With no clean val rows{of}, there is no matched threshold.{hint}")
            return None, False
        thresholds, on_target = [], []
        for name, (rows, run) in zip(self.names, self.listed(Place(source, "val")), strict=True):
            scores, samples = run[None], samples_of(rows, ())
            if reason := degeneracy(scores, samples, target_fpr)[0]:
                who = "".join(f"{column} {value}: " for column, value in name.items())
                self.notes.append(f"{who}Degenerate, so a small gap may mean nothing: {reason}.")
            at = matched_threshold(scores, samples.is_fake, target_fpr)
            thresholds.append(at)
            on_target.append(is_on_target(scores, at, samples.is_fake, target_fpr))
        return np.concatenate(thresholds), np.concatenate(on_target)
