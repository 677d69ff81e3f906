"""The matched threshold: where a chosen share of the reals is flagged."""

import math

import numpy as np
from numpy.typing import NDArray

from fairsweep.metrics.arrays import Values, batches
from fairsweep.metrics.auc import Ranking

# How far above the highest real a threshold that flags none lies: beyond an export's float noise.
CLEARANCE = 1e-3
# A pair of duplicate images can tie at the threshold. That costs little, and is no defect.
TOLERATED_SHORTFALL = 0.1


def flagged_at_most(reals: int, target_fpr: float) -> int:
    """Return how many reals the target allows. 0.29 × 100 is just under 29 in floating point."""
    return min(math.floor(target_fpr * reals + 1e-9), reals - 1)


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
    last_passed = len(real) - 1 - flagged_at_most(len(real), target_fpr)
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


def degeneracy(
    scores: NDArray[np.floating], is_fake: NDArray[np.bool_], target_fpr: float
) -> list[str | None]:
    """Say of each run why its validation scores give no fair comparison; None if they do."""
    reals = int((~is_fake).sum())
    if reals in (0, len(is_fake)):
        return [f"the validation split has no {'fakes' if reals else 'reals'}"] * len(scores)
    allowed = flagged_at_most(reals, target_fpr)
    needed = max(1, allowed - max(1, TOLERATED_SHORTFALL * allowed))

    def reason(finite: bool, flagged: int, auc: float) -> str | None:
        if not finite:
            return "some of its scores are not finite"
        if not allowed:
            return f"{reals:,} validation reals are too few for an FPR of {100 * target_fpr:g}%"
        if flagged < needed:
            return f"tied scores hold its FPR at {flagged / reals:.1%}, not {target_fpr:.1%}"
        return None if auc > 0.5 else f"its validation AUC is {auc:.3f}, no better than chance"

    reasons: list[str | None] = []
    for batch in batches(len(scores), len(is_fake)):
        part = scores[batch]
        flagged = part[:, ~is_fake] >= matched_threshold(part, is_fake, target_fpr)[:, None]
        aucs = Ranking(part, is_fake).auc()
        reasons += map(reason, np.isfinite(part).all(axis=1), flagged.sum(axis=1), aucs)
    return reasons
