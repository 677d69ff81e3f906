"""A detector's scores, whether a sweep stored them or a table lists them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairsweep.data.attributes import samples_of
from fairsweep.metrics.arrays import Values
from fairsweep.metrics.samples import Samples
from fairsweep.results import intervals
from fairsweep.results.block import AUC, DEPLOYED, MATCHED, RowKey, flags_of, measure_block
from fairsweep.results.places import Place, alignment
from fairsweep.results.thresholds import (
    Flags,
    degeneracy,
    is_on_target,
    matched_threshold,
    surely_above_chance,
)

# The column of decisions at the deployed threshold. No column of a file is read under this name.
DECISION = "Decision"


class Rules(NamedTuple):
    target_fpr: float
    min_group_size: int


@dataclass(frozen=True)
class Scored:
    """One place's logit margins (seeds, images), and the thresholds that were set elsewhere.

    `matched` has a row for each seed: its threshold, and 1 if that reaches its target. `images`
    names the images and their order; None if they are not known to be a sweep's.
    """

    scores: NDArray[np.floating]
    samples: Samples
    matched: Values | None = None
    deployed: NDArray[np.bool_] | None = None
    images: str | None = None

    def __getitem__(self, seeds: slice) -> "Scored":
        arrays: dict[str, Any] = {"matched": self.matched, "deployed": self.deployed}
        kept = {name: rows[seeds] for name, rows in arrays.items() if rows is not None}
        return replace(self, scores=self.scores[seeds], **kept)

    def given(self) -> dict[str, Flags]:
        found = {} if self.deployed is None else {DEPLOYED: Flags.given(self.deployed)}
        if self.matched is not None:
            found[MATCHED] = Flags.at(self.scores, *self.matched.T)
        return found

    def flags(self, target_fpr: float) -> dict[str, Flags]:
        """Return the decisions at every threshold."""
        return flags_of(self.scores, self.samples, None, target_fpr, self.given())

    def measure(self, rules: Rules) -> tuple[list[RowKey], Values]:
        return measure_block(self.scores, self.samples, given=self.given(), **rules._asdict())

    def bounds(self, keys: Sequence[RowKey], rules: Rules, **resampling: Any) -> Values:
        """Return the first seed's low, high and floor for each key."""
        settings = {"given": self[:1].given(), **rules._asdict(), **resampling}
        return intervals.block_intervals(self.scores[0], self.samples, keys, **settings)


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
        matched = self._matched(place, target_fpr)
        return Scored(np.stack(scores, dtype=np.float64), samples, matched, deployed)

    def keys(self, place: Place) -> Collection[RowKey]:
        if place not in self._rows and place in self.places():
            keys, values = self.scored(place).measure(self.rules)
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

    def floors(self, place: Place, keys: Sequence[RowKey]) -> dict[RowKey, float]:
        """Return the gaps' noise floors for the first seed, as `results --intervals` has them."""
        gaps = [key for key in keys if key.attribute and key.threshold and key in self.keys(place)]
        known = self._floors.setdefault(place, {})
        if lacking := [key for key in gaps if key not in known]:
            found = self.scored(place, slice(1)).bounds(lacking, self.rules)
            known |= zip(lacking, found[:, 2].tolist(), strict=True)
        return {key: known.get(key, math.nan) for key in keys}

    def at_chance(self, place: Place) -> NDArray[np.bool_]:
        """Say of each seed whether the 95 % interval of its AUC reaches down to 0.5."""
        if place not in self._at_chance:
            aucs = self.values(place, AUC)
            found = aucs <= 0.5
            if (aucs > 0.5).any():
                sure = surely_above_chance(self.scored(place, slice(1)).samples)
                for seed in np.flatnonzero(~found & (aucs <= sure)):
                    bounds = self.scored(place, slice(seed, seed + 1)).bounds([AUC], self.rules)
                    found[seed] = bounds[0, 0] <= 0.5
            self._at_chance[place] = found
        return self._at_chance[place]

    def _matched(self, place: Place, target_fpr: float) -> Values | None:
        """Return `Scored.matched`, and note why there is no sound threshold."""
        validation = {p.dataset for p in self.places() if p == Place(p.dataset, "val")}
        source = self.train_on or place.dataset
        if len(validation) == 1 and (not self.train_on or "" in validation):
            (source,) = validation
        if source not in validation:
            of = f" of {source}" if source else ""
            hint = " A `train_on` column says whose to use." if len(validation) > 1 else ""
            self.notes.append(f"With no clean val rows{of}, there is no matched threshold.{hint}")
            return None
        found = []
        for name, (rows, run) in zip(self.names, self.listed(Place(source, "val")), strict=True):
            scores, samples = run[None], samples_of(rows, ())
            if reason := degeneracy(scores, samples, target_fpr)[0]:
                who = "".join(f"{column} {value}: " for column, value in name.items())
                self.notes.append(f"{who}Degenerate, so a small gap may mean nothing: {reason}.")
            at = matched_threshold(scores, samples.is_fake, target_fpr)
            found.append([*at, *is_on_target(scores, at, samples.is_fake, target_fpr)])
        return np.array(found)
