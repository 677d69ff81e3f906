"""A block: every result row of one split under one condition, for many runs at once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairsweep.metrics.arrays import Values, batches
from fairsweep.metrics.auc import Ranking, Videos, es_auc
from fairsweep.metrics.catalog import BUILT_IN, COUNTS, FAIRFD, RATE_GAPS, RATES, Metric, Outcome
from fairsweep.metrics.cells import Cells
from fairsweep.metrics.rates import Rate, Tally, gaps
from fairsweep.metrics.samples import UNKNOWN, Samples
from fairsweep.results.thresholds import Flags, is_on_target, matched_threshold
from fairsweep.store.record import Criterion, Rules

DEPLOYED, HALF, MATCHED, REMATCHED = "deployed", "0.5", "matched", "rematched"
MOST_GROUPS_NAMED = 12
# Small splits go about 50 runs at a time: larger temporaries cost more in page faults than in work.
LEAST_BATCH_WIDTH = 10_000


class RowKey(NamedTuple):
    """What a value is of. No attribute means pooled; no group, across the attribute's groups."""

    attribute: str | None
    group: str | None
    threshold: str | None
    metric: str

    @classmethod
    def of(cls, criterion: Criterion) -> "RowKey":
        return cls(criterion.attribute, criterion.group, criterion.threshold, criterion.metric)

    @classmethod
    def at(cls, threshold: str, metric: str, of: Any = None, group: Any = None) -> "RowKey":
        return cls(of, group, threshold if BUILT_IN[metric].needs_threshold else None, metric)

    @property
    def is_across_groups(self) -> bool:
        return self.attribute is not None and self.group is None


AUC = RowKey(None, None, None, "auc")
Rows = Iterator[tuple[RowKey, Values]]


@dataclass(frozen=True)
class Scored:
    """One place's logit margins (runs, images), and the thresholds that were set elsewhere.

    `matched` is each run's threshold, and `on_target` says whether that reaches its target.
    `images` names the images and their order; None if they are not known to be a sweep's.
    """

    scores: NDArray[np.floating]
    samples: Samples
    matched: Values | None = None
    on_target: NDArray[np.bool_] | bool = True
    deployed: NDArray[np.bool_] | None = None
    images: str | None = None

    def __getitem__(self, runs: slice) -> "Scored":
        kept: dict[str, Any] = {
            name: rows[runs] for name, rows in vars(self).items() if isinstance(rows, np.ndarray)
        }
        return replace(self, **kept)

    def flags(self, target_fpr: float) -> dict[str, Flags]:
        """Return the decisions at each threshold, in the order of the rows."""
        scores, is_fake = self.scores, self.samples.is_fake
        found = {} if self.deployed is None else {DEPLOYED: Flags.given(self.deployed)}
        found[HALF] = Flags.at(scores, np.zeros(len(scores)))
        if self.matched is not None:
            found[MATCHED] = Flags.at(scores, self.matched, self.on_target)
        own = matched_threshold(scores, is_fake, target_fpr)
        found[REMATCHED] = Flags.at(scores, own, is_on_target(scores, own, is_fake, target_fpr))
        return found


def measure_block(
    block: Scored, rules: Rules, extra: Mapping[str, Metric] = MappingProxyType({})
) -> tuple[list[RowKey], Values]:
    """Return the keys of all rows, and their values shaped (runs, keys).

    The keys never depend on the scores. NaN is undefined, as is all but the counts of a run with a
    score that is not finite.
    """
    samples, least = block.samples, rules.min_group_size
    tables = {name: Cells(samples, name, least) for name in (None, *samples.attributes)}
    videos = videos_of(samples)
    keys: list[RowKey] = []
    parts = []
    for batch in batches(len(block.scores), max(cells.count for cells in tables.values())):
        part = block[batch]
        finite = np.isfinite(part.scores).all(axis=1)
        if not finite.all():
            part = replace(part, scores=np.where(finite[:, None], part.scores, 0))
        at = part.flags(rules.target_fpr)
        rows = dict(_built_in_rows(_statistics(part.scores, tables, videos, at), tables, at))
        rows.update(_added_rows(part.scores, tables, at, extra))
        keys, values = list(rows), np.stack(list(rows.values()), axis=1, dtype=np.float64)
        values[np.outer(~finite, [key.metric not in COUNTS for key in keys])] = np.nan
        is_gap = np.array([key.is_across_groups for key in keys])
        for name, flags in at.items():
            is_own = np.array([key.threshold == name for key in keys])
            values[np.ix_(~flags.has_rates, is_own)] = np.nan
            values[np.ix_(~flags.has_gaps, is_own & is_gap)] = np.nan
        parts.append(values)
    return keys, np.concatenate(parts)


def videos_of(samples: Samples) -> Videos | None:
    """Return the samples' videos, if any sample names one."""
    if samples.video is None or (samples.video.codes == UNKNOWN).all():
        return None
    return Videos(samples.video, samples.is_fake)


def _rate_rows(
    attribute: str | None, cells: Cells, threshold: str | None, metric: str, rate: Rate
) -> Rows:
    """Yield the pooled row for no attribute, and otherwise a row for each group."""
    if attribute is None:
        yield RowKey(None, None, threshold, metric), rate.pooled
    for group, values in zip(cells.groups, rate.by_group, strict=True):
        yield RowKey(attribute, group, threshold, metric), values


def auc_rows(attribute: str | None, cells: Cells, pooled: Values, by_group: Values) -> Rows:
    """Yield the AUC rows of one attribute, with its es-AUC."""
    auc = Rate.of(pooled, by_group, cells.large_enough_for_auc())
    yield from _rate_rows(attribute, cells, None, "auc", auc)
    if attribute is not None:
        yield RowKey(attribute, None, None, "es_auc"), es_auc(auc.pooled, auc.compared)


def threshold_rows(attribute: str | None, threshold: str, tally: Tally) -> Rows:
    """Yield the rates and gaps of one attribute at one threshold."""
    for metric in RATES:
        yield from _rate_rows(attribute, tally.cells, threshold, metric, tally.rate(metric))
    if attribute is not None:
        for metric, values in gaps(tally.rate, RATE_GAPS + FAIRFD).items():
            yield RowKey(attribute, None, threshold, metric), values


def _statistics(
    scores: NDArray[np.floating],
    tables: Mapping[str | None, Cells],
    videos: Videos | None,
    thresholds: Mapping[str, Flags],
) -> dict[tuple[str | None, str], NDArray]:
    """Do all the work that grows with the samples: AUCs and flagged counts, with runs last."""
    parts = defaultdict(list)
    for batch in batches(len(scores), max(scores.shape[1], LEAST_BATCH_WIDTH)):
        part = scores[batch]
        ranking = Ranking(part, tables[None].is_fake)
        for name, cells in tables.items():
            parts[name, "auc"].append(ranking.auc_by_group(cells.column, cells.shape[1]))
        if videos:
            parts[None, "video_auc"].append(Ranking(videos.scores(part), videos.is_fake).auc())
        for threshold, flags in thresholds.items():
            flagged = np.ascontiguousarray(flags.flagged[batch].T).astype(np.int32)
            for name, cells in tables.items():
                parts[name, threshold].append(cells.add_up(flagged))
    return {key: np.concatenate(found, axis=-1) for key, found in parts.items()}


def _built_in_rows(
    found: Mapping[tuple[str | None, str], NDArray],
    tables: Mapping[str | None, Cells],
    thresholds: Iterable[str],
) -> Rows:
    (pooled_auc,) = found[None, "auc"]
    for attribute, cells in tables.items():
        for metric in COUNTS:
            sizes = np.outer(getattr(cells, metric), np.ones(len(pooled_auc)))
            counts = Rate(sizes.sum(axis=0), sizes[:-1], sizes[:-1])
            yield from _rate_rows(attribute, cells, None, metric, counts)
        yield from auc_rows(attribute, cells, pooled_auc, found[attribute, "auc"][:-1])
        if (attribute, "video_auc") in found:
            yield RowKey(None, None, None, "video_auc"), found[None, "video_auc"]
        for threshold in thresholds:
            tally = Tally(cells, found[attribute, threshold], cells.sizes[..., None])
            yield from threshold_rows(attribute, threshold, tally)


def _added_rows(
    scores: NDArray[np.floating],
    tables: Mapping[str | None, Cells],
    thresholds: Mapping[str, Flags],
    extra: Mapping[str, Metric],
) -> Rows:
    for name, metric in extra.items():
        for attribute, cells in tables.items():
            if metric.needs_attribute != (attribute is not None):
                continue
            usable = np.append(cells.large_enough(cells.sizes.sum(axis=0)), False)
            group = np.where(usable[cells.column], cells.column, UNKNOWN) if attribute else None
            for threshold in thresholds if metric.needs_threshold else [None]:
                flags = thresholds[threshold].flagged if threshold else None
                values = [
                    metric.compute(
                        Outcome(row, cells.is_fake, None if flags is None else flags[run], group)
                    )
                    for run, row in enumerate(scores)
                ]
                yield RowKey(attribute, None, threshold, name), np.array(values, np.float64)


def left_out(samples: Samples, min_group_size: int) -> list[str]:
    """Return sentences that name the groups which the gaps leave out, and why."""
    return [
        f"{attribute}: {sentence}"
        for attribute in samples.attributes
        for sentence in _omissions(Cells(samples, attribute, min_group_size))
    ]


def _omissions(cells: Cells) -> Iterator[str]:
    least = cells.min_group_size
    if blank := cells.sizes[:, -1].sum():
        yield f"{blank:,} with a blank group count in pooled values only."
    for noun, sizes, metrics in (
        ("reals", cells.n_real, "F_FPR, the FPR gap of F_MEO, es-AUC and FairFD's real row"),
        ("fakes", cells.n_fake, "the TPR gap of F_MEO, es-AUC and FairFD's fake rows"),
        ("images", cells.n_real + cells.n_fake, "F_OAE and F_DP"),
    ):
        small = np.flatnonzero(~cells.large_enough(sizes))
        if len(small):
            named = _listing([f"{cells.groups[g]} ({sizes[g] or 'no'} {noun})" for g in small])
            why = f", which need {least} {noun} a group" if least > 1 else ""
            yield f"left out of {metrics}{why}: {named}."
        if len(cells.groups) - len(small) < 2:
            yield f"fewer than two groups have enough {noun}: the gaps on them are undefined."
    thin = ~cells.large_enough(cells.sizes[1:]) & cells.large_enough(cells.n_fake)
    if thin.any():
        groups = np.flatnonzero(thin.any(axis=0))
        named = _listing([f"{cells.groups[g]} ({thin[:, g].sum()})" for g in groups])
        yield (
            f"left out of FairFD's metrics for this many of the {len(thin)} forgery methods, "
            f"which need {least} fakes a group: {named}."
        )


def _listing(names: list[str]) -> str:
    rest = len(names) - MOST_GROUPS_NAMED
    return ", ".join(names[:MOST_GROUPS_NAMED]) + (f" and {rest:,} more" if rest > 0 else "")
