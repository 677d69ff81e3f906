"""The paired difference between two detectors that scored the same samples."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from fairsweep.metrics.arrays import Values
from fairsweep.metrics.bootstrap import (
    Statistic,
    cell_counts,
    check_size,
    resample,
    units_of,
    weighted_auc,
)
from fairsweep.metrics.catalog import COUNTS
from fairsweep.metrics.cells import Cells
from fairsweep.metrics.noise import TAIL
from fairsweep.metrics.rates import Tally
from fairsweep.metrics.samples import Samples
from fairsweep.results.block import (
    RowKey,
    Rows,
    Scored,
    auc_rows,
    measure_block,
    threshold_rows,
    videos_of,
)
from fairsweep.results.intervals import RESAMPLES
from fairsweep.results.places import Place
from fairsweep.results.scores import Scores
from fairsweep.results.thresholds import Flags
from fairsweep.store.record import Rules

COLUMNS = ("a", "b", "difference", "low", "high")
# The share of its bias that the bootstrap sees in a gap that is all noise: √2 − 1 in large groups,
# and about this much, in simulation, in groups of a few videos.
BIAS_SEEN = 0.25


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


def paired(
    before: Scores, after: Scores, place: Place, keys: Sequence[RowKey]
) -> dict[RowKey, Difference]:
    """Return the differences that are defined; none unless both scored the same images."""
    known = after.differences.setdefault((before, place), {})
    lacking = [key for key in keys if key not in known]
    if lacking and all(each.keys(place) for each in (before, after)):
        found = differences(before, after, before.scored(place), after.scored(place), lacking)
        known |= {key: found.get(key) for key in lacking}
    return {key: difference for key in keys if (difference := known.get(key))}


def differences(
    before: Scores, after: Scores, a: Scored, b: Scored, keys: Sequence[RowKey]
) -> dict[RowKey, Difference]:
    if a.images is None or a.images != b.images:
        return {}
    found, numbers = compare_block(
        a, b, before.rules, paired_seeds=before.names == after.names, keys=keys
    )
    rows = zip(found, numbers.tolist(), strict=True)
    return {key: Difference(*row) for key, row in rows if not np.isnan(row).any()}


def compare_block(
    a: Scored,
    b: Scored,
    rules: Rules,
    *,
    paired_seeds: bool = True,
    keys: Sequence[RowKey] | None = None,
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> tuple[list[RowKey], Values]:
    """Return the keys that both sides have, and for each the COLUMNS, by the samples of `a`.

    Both sides meet the same resamples of videos, and the spread over seeds is added to that noise.
    With `paired_seeds` and as many seeds on each side, row i of `a` and of `b` share a seed. A side
    with one seed adds no training noise.
    """
    sides = a, replace(b, samples=a.samples)
    measured = (measure_block(side, rules) for side in sides)
    rows_a, rows_b = (dict(zip(own, values.T, strict=True)) for own, values in measured)
    asked = rows_b.keys() & (rows_a if keys is None else keys)
    keys = [key for key in rows_a if key in asked and key.metric not in COUNTS]
    if not keys:
        return keys, np.empty((0, len(COLUMNS)))
    bootstrap = _Bootstrap(a.samples, keys, rules.min_group_size, resamples, seed)
    return keys, difference_columns(
        [np.stack([rows[key] for key in keys], axis=1) for rows in (rows_a, rows_b)],
        [bootstrap.mean(side.scores, side.flags(rules.target_fpr)) for side in sides],
        paired_seeds,
    )


def difference_columns(
    values: Sequence[Values], resampled: Sequence[Values], paired_seeds: bool
) -> Values:
    """Return the COLUMNS from each side's values (seeds, keys) and means (keys, resamples)."""
    a, b = (side.mean(axis=0) for side in values)
    down, up = np.hypot(
        _video_reach(resampled[0] - a[:, None], resampled[1] - b[:, None]),
        _seed_reach(values[0], values[1], paired_seeds),
    )
    return np.stack([a, b, b - a, b - a - down, b - a + up], axis=1)


def _video_reach(shifts_a: Values, shifts_b: Values) -> Values:
    """Return how far the interval reaches down and up, from each side's resampled errors.

    Noise inflates a small gap more than a large one, and so hides part of their difference. The
    further of the bootstrap's ends is therefore used on both sides, and extended by each side's
    bias. The extension is at most that reach again, so that equal scores differ by exactly 0.
    """
    reach = np.full((2, len(shifts_a)), np.nan)
    for index, (a, b) in enumerate(zip(shifts_a, shifts_b, strict=True)):
        if (defined := ~np.isnan(b - a)).any():
            further = np.abs(np.quantile((b - a)[defined], [TAIL, 1 - TAIL])).max()
            biases = np.array([b[defined].mean(), a[defined].mean()]) / BIAS_SEEN
            reach[:, index] = further + np.maximum(biases, -biases[::-1]).clip(0, further)
    return reach


def _seed_reach(a: Values, b: Values, paired: bool) -> Values:
    """Return the half-width of Student's interval over seeds."""
    sides = [b - a] if paired and len(a) == len(b) else [a, b]
    squared = np.zeros(a.shape[1])
    for side in sides:
        if len(side) > 1:
            squared += stdtrit(len(side) - 1, 1 - TAIL) ** 2 * side.var(axis=0, ddof=1) / len(side)
    return np.sqrt(squared)


class _Bootstrap:
    """Measures any run's `keys` on the same resamples of videos."""

    def __init__(
        self, samples: Samples, keys: list[RowKey], min_group_size: int, resamples: int, seed: int
    ) -> None:
        self.keys, self.resamples, self.seed = keys, resamples, seed
        self.is_fake, self.unit = samples.is_fake, units_of(samples)
        self.wanted = {(key.attribute, key.threshold) for key in keys}
        self.videos = videos_of(samples) if any(k.metric == "video_auc" for k in keys) else None
        self.tables = {
            name: Cells(samples, name, min_group_size) for name in {key.attribute for key in keys}
        }
        for name, cells in self.tables.items():
            check_size(name, cells, resamples)
        sizes = {name: cell_counts(cells, self.unit) for name, cells in self.tables.items()}
        self.totals = resample(sizes, self.unit, resamples, seed)

    def mean(self, scores: NDArray[np.floating], thresholds: dict[str, Flags]) -> Values:
        """Return the mean over the runs, shaped (keys, resamples)."""
        total = np.zeros((len(self.keys), self.resamples))
        for run, row in enumerate(np.nan_to_num(scores)):
            flagged = {name: flags.flagged[run] for name, flags in thresholds.items()}
            statistics = dict(self._statistics(row, flagged))
            rows = dict(self._rows(resample(statistics, self.unit, self.resamples, self.seed)))
            total += np.reshape([rows[key] for key in self.keys], total.shape)
        return total / len(scores)

    def _statistics(
        self, scores: NDArray[np.floating], flagged: dict[str, NDArray[np.bool_]]
    ) -> Iterator[tuple[Any, Statistic]]:
        if any(threshold is None for _, threshold in self.wanted):
            yield "auc", weighted_auc(scores, self.is_fake, self.unit)
        if videos := self.videos:
            unit = self.unit[videos.first_frame]
            yield "video_auc", weighted_auc(videos.scores(scores[None])[0], videos.is_fake, unit)
        for name, threshold in self.wanted:
            cells = self.tables[name]
            if threshold:
                yield (name, threshold), cell_counts(cells, self.unit, flagged[threshold])
                continue
            for column in range(len(cells.groups)):
                own = np.flatnonzero(cells.column == column)
                yield (name, column), weighted_auc(scores[own], self.is_fake[own], self.unit[own])

    def _rows(self, found: dict[Any, NDArray]) -> Rows:
        if self.videos:
            yield RowKey(None, None, None, "video_auc"), found["video_auc"]
        for name, threshold in self.wanted:
            cells = self.tables[name]
            if threshold:
                tally = Tally(cells, found[name, threshold], self.totals[name])
                yield from threshold_rows(name, threshold, tally)
            else:
                by_group = [found[name, column] for column in range(len(cells.groups))]
                aucs = np.reshape(by_group, (len(by_group), self.resamples))
                yield from auc_rows(name, cells, found["auc"], aucs)
