"""When a smaller gap counts as fairer, and when a threshold has stopped working.

docs/report.md states these rules for the reader.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairsweep.metrics.arrays import Values
from fairsweep.metrics.catalog import BUILT_IN, COUNTS
from fairsweep.report.aim import Aim
from fairsweep.report.contenders import Trained
from fairsweep.report.plugin_metrics import plugin_difference
from fairsweep.results.block import AUC, MATCHED, REMATCHED, RowKey
from fairsweep.results.comparison import Difference, differences, paired
from fairsweep.results.places import Place
from fairsweep.results.scores import Scores
from fairsweep.store.record import CLEAN

FAIRER, UNCLEAR, WORSE = "fairer", "within noise", "less fair"
COLLAPSED, LEVELLED = "collapsed", "levelled down"
NEW_THRESHOLD, NO_RIVAL = "fairer only at a new threshold", "baseline collapsed"
UNTESTED, UNKNOWN, DETECTS = "not tested", "undefined", "still detects"

LEAST_LEAD = 0.1
LITTLE_AUC = 0.05
MOST_TARGETS, HARMLESS_FPR, LEAST_SHARE_CAUGHT = 3, 0.05, 0.5
FPR = RowKey(None, None, MATCHED, "fpr")
# What a gap compares between groups. Any other built-in gap mixes FPR and TPR.
COMPARED = {
    **{metric: [metric] for metric in ("auc", "fpr", "tpr", "accuracy")},
    **{metric: ["tpr"] for metric in ("deo", "aa_deo", "ur_deo")},
    **{"f_fpr": ["fpr"], "f_oae": ["accuracy"], "es_auc": ["auc"]},
}


class Fault(NamedTuple):
    """How the seeds that fail in a place do so, as means over them. `seeds` marks them."""

    place: Place
    seeds: NDArray[np.bool_]
    auc: float
    fpr: float
    tpr: float
    threshold: str
    is_chance: bool


def collapse(contender: Scores, place: Place, threshold: str | None) -> Fault | None:
    """Return the seeds that are at chance, or that the threshold makes useless.

    One seed is enough, since its gap of nearly 0 would lower the mean.
    """
    if (at_chance := contender.at_chance(place)).any():
        return _fault(contender, place, threshold or MATCHED, at_chance, is_chance=True)
    if threshold is None:
        return None
    return _fault(contender, place, threshold, _is_blind(contender, place, threshold))


def broken_threshold(contender: Scores, place: Place) -> Fault | None:
    """Return the seeds whose matched threshold does far from what it did on validation."""
    target, (fpr, tpr) = contender.rules.target_fpr, _rates(contender, place, MATCHED)
    _, promised = _rates(contender, Place(contender.train_on, "val"), MATCHED)
    floods = fpr > max(MOST_TARGETS * target, HARMLESS_FPR)
    misses = tpr < LEAST_SHARE_CAUGHT * promised
    failing = floods | misses | _is_blind(contender, place, MATCHED)
    # Seeds may fail in opposite ways, and their mean would then look healthy.
    sides = failing & (fpr > target), failing & ~(fpr > target)
    return _fault(contender, place, MATCHED, max(sides, key=np.count_nonzero))


def threshold_breaks(point: Scores) -> list[list[Fault]]:
    """Return, for each test set and each kind of damage to it, the levels that break, in order.

    Damage is left out where the clean images already break the threshold.
    """
    ladders: dict[tuple[str, str], list[Fault]] = {}
    tests = (place for place in point.places() if place.split == "test")
    for place in sorted(tests, key=lambda place: place.level):
        is_new = (place.dataset, CLEAN) not in ladders
        if is_new and (fault := broken_threshold(point, place)):
            ladders.setdefault((place.dataset, place.perturbation), []).append(fault)
    home = point.home.dataset
    return sorted(ladders.values(), key=lambda ladder: ladder[0].place.dataset != home)


def levelled_down(before: Scores, after: Scores, place: Place, key: RowKey) -> bool:
    """Say whether `after` is worse somewhere and better for no group, whatever its gap."""
    # A plugin's metric may compare anything, so a gain of any kind counts.
    usual = ["fpr", "tpr"] if key.metric in BUILT_IN else ["auc", "fpr", "tpr"]
    threshold = key.threshold or REMATCHED

    def gains(attribute: str | None, *metrics: str) -> Values:
        return _gains(before, after, place, attribute, threshold, metrics)

    compared = COMPARED.get(key.metric, usual)
    change, low, high = gains(key.attribute, *compared).T
    if not len(change):
        return False
    if not (low > 0).any():
        is_harmed = (gains(None, *compared)[:, 2] < 0).any()
        if is_harmed or ((change <= 0).all() and (high < 0).any()):
            return not (gains(key.attribute, "auc")[:, 1] > 0).any()
    # At a fixed pooled FPR, noise alone lowers the worst group's FPR. Its fakes pay for that.
    if not before.mean(place, AUC) - after.mean(place, AUC) > LITTLE_AUC:
        return False

    def lead(contender: Scores, group: str | None) -> float:
        fpr, tpr = _rates(contender, place, threshold, key.attribute, group)
        return float((tpr - fpr).mean())

    groups = _groups(after, place, key.attribute, "auc")
    return bool(groups) and all(lead(after, group) <= lead(before, group) for group in groups)


@dataclass(frozen=True)
class Ruling:
    """A point against its baseline. `fault` is its collapse, and `error` a plugin's."""

    place: Place
    auc: Difference | None
    fpr: Difference | None
    gap: Difference | None
    verdict: str
    fault: Fault | None = None
    error: str = ""


def judge(before: Trained, after: Trained, places: Sequence[Place], aim: Aim | None) -> Ruling:
    """Judge by `aim` in the worst of some places. A point that is its own baseline has no gain."""
    aim = aim and replace(aim, places=places)
    place = aim.worst_place(before) if aim else places[0]
    threshold = aim.key.threshold if aim else REMATCHED
    fault = next(filter(None, (collapse(after, each, threshold) for each in places)), None)
    if before is after:
        gap = aim.values(after).mean() if aim else math.nan
        auc, fpr, same = map(_unchanged, (after.mean(place, AUC), after.mean(place, FPR), gap))
        return Ruling(place, auc, fpr, same, COLLAPSED if fault else DETECTS, fault)
    pooled = paired(before, after, place, [AUC, FPR])
    found, error = _gap(before, after, aim) if aim else (None, "")
    verdict = COLLAPSED if fault else UNKNOWN
    if aim and found and not fault:
        verdict = _verdict(before, after, place, aim, found)
    return Ruling(place, pooled.get(AUC), pooled.get(FPR), found, verdict, fault, error)


def _verdict(before: Trained, after: Trained, place: Place, aim: Aim, gap: Difference) -> str:
    if math.isnan(gap.low):
        return UNTESTED
    if not gap.is_clear or aim.sign * gap.change > 0:
        if collapse(before, place, aim.key.threshold):
            return NO_RIVAL
        return WORSE if gap.is_clear else UNCLEAR
    if levelled_down(before, after, place, aim.key):
        return LEVELLED
    in_use = MATCHED if aim.key.threshold in (None, REMATCHED) else aim.key.threshold
    return NEW_THRESHOLD if any(collapse(after, p, in_use) for p in aim.places) else FAIRER


def _gap(before: Trained, after: Trained, aim: Aim) -> tuple[Difference | None, str]:
    first, second = (float(aim.values(each).mean()) for each in (before, after))
    if math.isnan(second - first):
        return None, ""
    a, b = aim.scored(before), aim.scored(after)
    if a.images != b.images:
        return None, ""
    if aim.key.metric in BUILT_IN:
        return differences(before, after, a, b, [aim.key]).get(aim.key), ""
    try:
        return plugin_difference(before, after, aim), ""
    except Exception as error:  # It is the user's code, and may lack a package on this machine.
        untested = Difference(first, second, second - first, math.nan, math.nan)
        return untested, f"{type(error).__name__}: {error}"


def _unchanged(value: float) -> Difference | None:
    return None if math.isnan(value) else Difference(value, value, 0, 0, 0)


def _rates(
    contender: Scores,
    place: Place,
    threshold: str,
    attribute: str | None = None,
    group: str | None = None,
) -> tuple[Values, Values]:
    fpr = RowKey(attribute, group, threshold, "fpr")
    return contender.values(place, fpr), contender.values(place, fpr._replace(metric="tpr"))


def _is_blind(contender: Scores, place: Place, threshold: str) -> NDArray[np.bool_]:
    """Say which seeds flag fakes hardly more often than reals. A missing class counts as perfect.

    The ratio spares a strict threshold, where catching a few fakes is many times chance.
    """
    fpr, tpr = _rates(contender, place, threshold)
    fpr, tpr = np.nan_to_num(fpr, nan=0), np.nan_to_num(tpr, nan=1)
    return (tpr - fpr < LEAST_LEAD) & (tpr < 2 * np.maximum(fpr, contender.rules.target_fpr))


def _fault(
    contender: Scores,
    place: Place,
    threshold: str,
    seeds: NDArray[np.bool_],
    *,
    is_chance: bool = False,
) -> Fault | None:
    if not seeds.any():
        return None
    values = contender.values(place, AUC), *_rates(contender, place, threshold)
    auc, fpr, tpr = (float(each[seeds].mean()) for each in values)
    return Fault(place, seeds, auc, fpr, tpr, threshold, is_chance)


def _groups(
    contender: Scores, place: Place, attribute: str | None, metric: str
) -> list[str | None]:
    """Return the groups that are large enough for a rate; for no attribute, the pool."""
    if attribute is None:
        return [None]
    large: list[str | None] = []
    for key in contender.keys(place):
        if key.attribute == attribute and key.metric == "n_real":
            reals, fakes = (contender.mean(place, key._replace(metric=n)) for n in COUNTS)
            sizes = {"fpr": reals, "tpr": fakes, "accuracy": reals + fakes}
            if sizes.get(metric, min(reals, fakes)) >= contender.rules.min_group_size:
                large.append(key.group)
    return large


def _gains(
    before: Scores,
    after: Scores,
    place: Place,
    attribute: str | None,
    threshold: str,
    metrics: Sequence[str],
) -> Values:
    """Return a row of change, low and high for each group and metric, with better above 0."""
    keys = [
        RowKey(attribute, group, None if metric == "auc" else threshold, metric)
        for metric in metrics
        for group in _groups(after, place, attribute, metric)
    ]
    found, rows = paired(before, after, place, keys), []
    for key in keys:
        # Scores that cannot be paired have no interval, and are taken at their word.
        change = after.mean(place, key) - before.mean(place, key)
        _, _, change, low, high = found.get(key) or [change] * 5
        if not math.isnan(change):
            rows.append((-change, -high, -low) if key.metric == "fpr" else (change, low, high))
    return np.reshape(rows, (-1, 3))
