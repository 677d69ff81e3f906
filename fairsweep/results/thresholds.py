"""Thresholds: where a chosen share of the reals is flagged, and when that cannot be trusted."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fairsweep.metrics.arrays import Values, batches
from fairsweep.metrics.auc import Ranking
from fairsweep.metrics.bootstrap import units_of
from fairsweep.metrics.cells import Cells
from fairsweep.metrics.noise import Frames, Z, estimate_auc, placements, wilson
from fairsweep.metrics.samples import Samples

# How far above the highest real a threshold that flags none lies: beyond an export's float noise.
CLEARANCE = 1e-3
# A pair of duplicate images can tie at the threshold. That costs little, and is no defect.
TOLERATED_SHORTFALL = 0.1


@dataclass(frozen=True)
class Flags:
    """What one threshold decides, shaped (runs, samples), and which runs' values are defined.

    A threshold that falls short of its target has rates but no gaps: flagging fewer images shrinks
    every gap, and flagging none would pass for perfect fairness.
    """

    flagged: NDArray[np.bool_]
    has_rates: NDArray[np.bool_]
    has_gaps: NDArray[np.bool_]

    @classmethod
    def at(cls, scores: NDArray[np.floating], at: Values, on_target: ArrayLike = True) -> "Flags":
        """Apply each run's threshold, which is NaN if it has none."""
        exists = ~np.isnan(at)
        return cls(scores >= at[:, None], exists, np.logical_and(exists, on_target))

    @classmethod
    def given(cls, flagged: NDArray[np.bool_]) -> "Flags":
        every = np.ones(len(flagged), bool)
        return cls(flagged, every, every)


def flagged_at_most(reals: ArrayLike, target_fpr: float) -> NDArray[np.int_]:
    """Return how many reals the target allows. 0.29 × 100 is just under 29 in floating point."""
    reals = np.asarray(reals)
    return np.minimum(np.floor(target_fpr * reals + 1e-9), reals - 1).astype(int)


def reaches_target(flagged: ArrayLike, reals: ArrayLike, target_fpr: float) -> NDArray[np.bool_]:
    """Say whether a threshold that flags this many reals is near enough to its target.

    It is not if it flags none, or if ties cost more than one image and a tenth of the target.
    """
    allowed = flagged_at_most(reals, target_fpr)
    needed = np.maximum(1, allowed - np.maximum(1, TOLERATED_SHORTFALL * allowed))
    return np.round(np.asarray(flagged)) >= needed


def matched_threshold(
    scores: NDArray[np.floating], is_fake: NDArray[np.bool_], target_fpr: float
) -> Values:
    """Return each run's threshold that flags as many reals as the target allows, and no more.

    `scores` are (runs, samples) logit margins, and a score at or above the threshold is flagged.
    The threshold lies midway between two neighbouring reals, so that float noise moves neither
    across it. It is NaN with no reals, and for a run with a score that is not finite.
    """
    thresholds = np.full(len(scores), np.nan)
    real = np.flatnonzero(~is_fake)
    if not len(real):
        return thresholds
    last_passed = len(real) - 1 - int(flagged_at_most(len(real), target_fpr))
    finite = np.flatnonzero(np.isfinite(scores).all(axis=1))
    for batch in batches(len(finite), len(is_fake)):
        runs = finite[batch]
        top = np.partition(scores[runs].take(real, axis=1), last_passed)[:, last_passed:]
        top = top.astype(np.float64)
        below = top[:, 0]
        above = np.where(top > top[:, :1], top, np.inf).min(axis=1)
        between = np.where(np.isinf(above), below + CLEARANCE, below / 2 + above / 2)
        thresholds[runs] = np.maximum(between, np.nextafter(below, np.inf))
    return thresholds


def is_on_target(
    scores: NDArray[np.floating], at: Values, is_fake: NDArray[np.bool_], target_fpr: float
) -> NDArray[np.bool_]:
    """Say of each run whether its threshold reaches the target on these samples' reals."""
    flagged = np.count_nonzero(scores.compress(~is_fake, axis=1) >= at[:, None], axis=1)
    return reaches_target(flagged, (~is_fake).sum(), target_fpr)


def surely_above_chance(samples: Samples) -> float:
    """Return the AUC above which the 95 % interval excludes 0.5, whatever the scores.

    It assumes the most noise there can be: each video's frames all win, or all lose. With few
    videos it is over 1, and even a perfect AUC needs its interval.
    """
    unit, noise = units_of(samples), 0.0
    for own in (samples.is_fake, ~samples.is_fake):
        frames = np.bincount(unit[own])
        noise += frames @ frames / own.sum() ** 2 if own.any() else math.inf
    return 0.5 + Z / 2 * math.sqrt(noise)


def degeneracy(
    scores: NDArray[np.floating], samples: Samples, target_fpr: float
) -> list[str | None]:
    """Say of each run why its validation scores give no fair comparison; None if they do."""
    is_fake = samples.is_fake
    reals = int((~is_fake).sum())
    if reals in (0, len(is_fake)):
        return [f"the validation split has no {'fakes' if reals else 'reals'}"] * len(scores)
    sure, unit, cells = surely_above_chance(samples), units_of(samples), Cells(samples, None, 1)

    def reason(run: NDArray[np.floating], flagged: int, auc: float) -> str | None:
        if not np.isfinite(run).all():
            return "some of its scores are not finite"
        if not flagged_at_most(reals, target_fpr):
            return f"{reals:,} validation reals are too few for an FPR of {100 * target_fpr:g}%"
        if not reaches_target(flagged, reals, target_fpr):
            return f"tied scores hold its FPR at {flagged / reals:.1%}, not {target_fpr:.1%}"
        if auc > sure:
            return None
        found = estimate_auc(placements(run, is_fake), np.array([auc]), cells, Frames.of(unit, run))
        low, high = wilson(found.pooled, found.pooled_effective)
        if low > 0.5:
            return None
        verdict = "worse than chance" if high < 0.5 else "not clearly better than chance"
        return f"its validation AUC is {auc:.3f} (95% interval {low:.3f} to {high:.3f}), {verdict}"

    reasons: list[str | None] = []
    for batch in batches(len(scores), len(is_fake)):
        part = scores[batch]
        flagged = part[:, ~is_fake] >= matched_threshold(part, is_fake, target_fpr)[:, None]
        reasons += map(reason, part, flagged.sum(axis=1), Ranking(part, is_fake).auc())
    return reasons
