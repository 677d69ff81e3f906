"""95 % intervals and noise floors for one run's rows. docs/metrics.md gives the methods."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from fairsweep.metrics.arrays import Values, total_deviation
from fairsweep.metrics.auc import Ranking
from fairsweep.metrics.bootstrap import Statistic, cell_counts, check_size, resample, units_of
from fairsweep.metrics.catalog import FAIRFD, RATE_GAPS, RATES
from fairsweep.metrics.cells import Cells
from fairsweep.metrics.noise import (
    TAIL,
    Estimate,
    Frames,
    estimate_auc,
    estimate_rate,
    placements,
    wilson,
)
from fairsweep.metrics.rates import Rate, Rates, Tally, gaps
from fairsweep.metrics.samples import Samples
from fairsweep.results.block import RowKey, Scored, videos_of
from fairsweep.store.record import Rules

RESAMPLES = 1000
BOUNDS = ("low", "high", "floor")
FLOOR_QUANTILE = 0.95
# The shares of the observed gap that are tried as its true size; the rest are interpolated.
SCALES = (0.0, 0.25, 0.5, 0.75, 1.0)
ROUNDING = 1e-12

Bounds = Iterator[tuple[RowKey, tuple[float, ...]]]
Measure = Callable[[Rates, Collection[str]], dict[str, Values]]


def block_intervals(
    block: Scored, keys: Sequence[RowKey], rules: Rules, resamples: int = RESAMPLES, seed: int = 0
) -> Values:
    """Return low, high and floor for each key of a block's first run, shaped (keys, 3).

    Only gaps at a threshold have a floor. Counts, plugins' metrics and undefined values have NaN
    throughout. A key's result does not depend on which other keys are asked for.
    """
    scores, samples, least = block.scores[0], block.samples, rules.min_group_size
    bounds = np.full((len(keys), 3), np.nan)
    if not len(scores) or not np.isfinite(scores).all():
        return bounds
    unit = units_of(samples)
    decided = block[:1].flags(rules.target_fpr)
    flagged = {name: flags.flagged[0] for name, flags in decided.items() if flags.has_rates[0]}

    wanted: dict[tuple[str | None, str | None], set[str]] = defaultdict(set)
    for key in keys:
        if key.threshold is None or (
            key.threshold in flagged
            and (decided[key.threshold].has_gaps[0] or not key.is_across_groups)
        ):
            wanted[key.attribute, key.threshold].add(key.metric)
    tables = {name: Cells(samples, name, least) for name in {name for name, _ in wanted}}
    for name, cells in tables.items():
        check_size(name, cells, resamples)

    statistics: dict[tuple[str | None, str | None], Statistic] = {}
    # Where every row is its own unit, the binomial simulation already is the bootstrap.
    if unit.max() + 1 < len(unit):
        for (name, threshold), metrics in wanted.items():
            if threshold and metrics.intersection(RATE_GAPS + FAIRFD):
                statistics[name, threshold] = cell_counts(tables[name], unit, flagged[threshold])
                if (name, None) not in statistics:
                    statistics[name, None] = cell_counts(tables[name], unit)
    counts = resample(statistics, unit, resamples, seed)

    found: dict[RowKey, tuple[float, ...]] = {}
    frames = Frames.of(unit, scores)
    aucs = _Aucs(scores, samples, frames)
    for (name, threshold), metrics in wanted.items():
        cells, simulate = tables[name], partial(_Simulation, resamples=resamples, seed=seed)
        if threshold is None:
            found.update(aucs.bounds(name, cells, metrics, simulate))
            continue
        estimate = cache(
            partial(estimate_rate, flagged=flagged[threshold], cells=cells, frames=frames)
        )
        for metric in metrics.intersection(RATES):
            found.update(
                _wilson_bounds(RowKey(name, None, threshold, metric), cells, estimate(metric))
            )
        resampled = None
        if (name, threshold) in counts:
            resampled = Tally(cells, counts[name, threshold], counts[name, None])
        names = metrics.intersection(RATE_GAPS + FAIRFD)
        for metric, ends in _gap_bounds(names, cells, simulate(estimate), resampled).items():
            found[RowKey(name, None, threshold, metric)] = ends

    for row, key in zip(bounds, keys, strict=True):
        ends = found.get(key, ())
        row[: len(ends)] = ends
    return bounds


class _Simulation:
    """Samples of the same layout and noise as the observed one, from other true rates."""

    def __init__(self, estimate: Callable[[str], Estimate], *, resamples: int, seed: int) -> None:
        self.estimate, self.resamples, self.seed = estimate, resamples, seed
        self.draw = cache(self._draw)

    def _draw(self, name: str, scale: float | None) -> Values:
        estimate = self.estimate(name)
        rng = np.random.default_rng([self.seed, zlib.crc32(name.encode())])
        truth = estimate.smoothed() if scale is None else estimate.shrunk(scale)
        return estimate.draw(truth, rng, self.resamples)

    def rate(self, name: str, scale: float | None) -> Rate:
        """Simulate with the groups' deviations scaled, or with None as they were observed."""
        return self.estimate(name).as_rate(self.draw(name, scale))

    def fair_rate(self, name: str, cells: Cells) -> Rate:
        """Simulate the pooled FPR and TPR in every group, which keeps its share of fakes."""
        if name not in ("accuracy", "positive_rate"):
            return self.rate(name, 0.0)
        total = np.stack([cells.n_real, cells.n_fake])[..., None]
        shares = np.nan_to_num([self.draw("fpr", 0.0), self.draw("tpr", 0.0)])
        return Tally(cells, shares * total, total).rate(name)

    def ends(
        self, measure: Measure, names: Collection[str]
    ) -> dict[str, tuple[float, float, float]]:
        """Return the low end, the value and the high end of each gap that is defined.

        Noise only adds to a gap, so the low end is found by inversion: it is the smallest true gap
        that shows the observed one, or more, in 2.5 % of samples. FairFD's metrics average rows,
        and scaling all rows alike overrates a gap that lies in one. Their low end is the value less
        what noise alone reaches.
        """
        measured = measure(lambda name: self.estimate(name).observed(), names)
        observed = {name: value[0] for name, value in measured.items() if not np.isnan(value[0])}
        reached: dict[str, list[float]] = {name: [] for name in observed}
        pending = list(observed)
        for scale in SCALES:
            for name, values in measure(partial(self.rate, scale=scale), pending).items():
                reached[name].append(_upper(values) + ROUNDING)
            pending = [n for n in pending if reached[n][-1] < observed[n] and n not in FAIRFD]
        around = measure(partial(self.rate, scale=None), observed)
        ends = {}
        for name, value in observed.items():
            tried = SCALES[: len(reached[name])]
            inverted = value * float(np.interp(value, reached[name][-2:], tried[-2:]))
            low = max(0.0, value - reached[name][0]) if name in FAIRFD else inverted
            ends[name] = (low, value, max(value, _upper(around[name])))
        return ends


def _upper(values: Values, quantile: float = 1 - TAIL) -> float:
    ordered = np.sort(values[~np.isnan(values)])
    return float(ordered[int(quantile * len(ordered))]) if len(ordered) else 0.0


def _gap_bounds(
    names: Collection[str], cells: Cells, simulation: _Simulation, resampled: Tally | None
) -> dict[str, tuple[float, ...]]:
    ends = simulation.ends(gaps, names)
    fair = gaps(partial(simulation.fair_rate, cells=cells), ends)
    bootstrap = gaps(resampled.rate, ends) if resampled else {}
    return {
        name: (
            low,
            max(high, _upper(bootstrap[name])) if bootstrap else high,
            _upper(fair[name], FLOOR_QUANTILE) + ROUNDING,
        )
        for name, (low, _, high) in ends.items()
    }


def _wilson_bounds(key: RowKey, cells: Cells, estimate: Estimate) -> Bounds:
    if key.attribute is None:
        yield key, tuple(wilson(estimate.pooled, estimate.pooled_effective))
    by_group = wilson(estimate.values, estimate.effective)[:-1]
    for group, ends in zip(cells.groups, by_group, strict=True):
        yield key._replace(group=group), tuple(ends)


class _Aucs:
    """The intervals of the rows that need no threshold."""

    def __init__(self, scores: NDArray[np.floating], samples: Samples, frames: Frames) -> None:
        self.scores, self.samples, self.frames = scores, samples, frames
        self.placed = cache(lambda: placements(scores, samples.is_fake))
        self.ranking = cache(lambda: Ranking(scores[None], samples.is_fake))

    def bounds(
        self,
        attribute: str | None,
        cells: Cells,
        metrics: set[str],
        simulate: Callable[[Callable[[str], Estimate]], _Simulation],
    ) -> Bounds:
        if cells.is_fake.all() or not cells.is_fake.any():
            return
        if "video_auc" in metrics:
            yield from self._video_bounds()
        if metrics & {"auc", "es_auc"}:
            by_column = self.ranking().auc_by_group(cells.column, cells.shape[1])[:, 0]
            estimate = estimate_auc(self.placed(), by_column, cells, self.frames)
            yield from _wilson_bounds(RowKey(attribute, None, None, "auc"), cells, estimate)
            if "es_auc" in metrics:
                ends = _es_auc_bounds(estimate, simulate(lambda _: estimate))
                yield RowKey(attribute, None, None, "es_auc"), ends

    def _video_bounds(self) -> Bounds:
        if videos := videos_of(self.samples):
            placed = placements(videos.scores(self.scores[None])[0], videos.is_fake)
            cells = Cells(Samples(videos.is_fake), None, 1)
            frames = Frames(self.frames.unit[videos.first_frame], np.ones(len(placed), np.intp))
            estimate = estimate_auc(placed, placed.mean(keepdims=True), cells, frames)
            yield from _wilson_bounds(RowKey(None, None, None, "video_auc"), cells, estimate)


def _es_auc_bounds(estimate: Estimate, simulation: _Simulation) -> tuple[float, ...]:
    """Join the intervals of AUC and of the divisor 1 + Σ |AUC of a group − AUC|.

    Upwards the two add in full, since the divisor's error is then mostly bias.
    """

    def deviation(rates: Rates, names: Collection[str]) -> dict[str, Values]:
        return {name: total_deviation(rates(name).compared, rates(name).pooled) for name in names}

    if not (ends := simulation.ends(deviation, ["auc"])):
        return ()
    least, divisor, most = 1 + np.array(ends["auc"])
    auc, (low, high) = estimate.pooled, wilson(estimate.pooled, estimate.pooled_effective)
    value = auc / divisor
    down = np.hypot((auc - low) / divisor, value - auc / most)
    return max(0.0, value - down), high / least
