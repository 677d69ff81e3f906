"""The paired difference between two detectors that scored the same samples."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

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
    NO_FLAGS,
    RowKey,
    Rows,
    auc_rows,
    flags_of,
    measure_block,
    threshold_rows,
    videos_of,
)
from fairsweep.results.intervals import RESAMPLES
from fairsweep.results.thresholds import Flags

COLUMNS = ("a", "b", "difference", "low", "high")
# The share of its bias that the bootstrap sees in a gap that is all noise: √2 − 1 in large groups,
# and about this much, in simulation, in groups of a few videos.
BIAS_SEEN = 0.25


def compare_block(
    a: NDArray[np.floating],
    b: NDArray[np.floating],
    samples: Samples,
    *,
    matched_a: Values | None,
    matched_b: Values | None,
    target_fpr: float,
    min_group_size: int,
    given: Sequence[Mapping[str, Flags]] = (NO_FLAGS, NO_FLAGS),
    paired_seeds: bool = True,
    keys: Sequence[RowKey] | None = None,
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> tuple[list[RowKey], Values]:
    """Return the keys, and for each the COLUMNS: both means, b − a, and its 95 % interval.

    `a` and `b` are (seeds, samples) logit margins. Both sides meet the same resamples of videos,
    and the spread over seeds is added to that noise. With `paired_seeds` and as many seeds on
    each side, row i of `a` and of `b` share a seed. A side with one seed adds no training noise.
    `given` is each side's, as in `measure_block`. A threshold counts if both sides have it.
    """
    if matched_a is None or matched_b is None:
        matched_a = matched_b = None
    given_a, given_b = ({k: own[k] for k in given[0].keys() & given[1].keys()} for own in given)
    settings: dict[str, Any] = {"target_fpr": target_fpr, "min_group_size": min_group_size}
    layout, values_a = measure_block(a, samples, matched=matched_a, given=given_a, **settings)
    _, values_b = measure_block(b, samples, matched=matched_b, given=given_b, **settings)
    asked = set(layout if keys is None else keys)
    kept = [i for i, key in enumerate(layout) if key in asked and key.metric not in COUNTS]
    keys, values_a, values_b = [layout[i] for i in kept], values_a[:, kept], values_b[:, kept]
    mean_a, mean_b = values_a.mean(axis=0), values_b.mean(axis=0)
    difference = mean_b - mean_a

    bootstrap = _Bootstrap(samples, keys, min_group_size, resamples, seed)
    resampled_a, resampled_b = (
        bootstrap.mean(scores, flags_of(scores, samples, matched, target_fpr, own))
        for scores, matched, own in ((a, matched_a, given_a), (b, matched_b, given_b))
    )
    down, up = np.hypot(
        _video_reach(resampled_a - mean_a[:, None], resampled_b - mean_b[:, None]),
        _seed_reach(values_a, values_b, paired_seeds),
    )
    return keys, np.stack([mean_a, mean_b, difference, difference - down, difference + up], axis=1)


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
