"""A sweep's fronts, and the point that a named rule chooses from each, on validation alone."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from fairsweep.errors import InputError
from fairsweep.metrics.arrays import Values
from fairsweep.results.front import Standing, costs_of, non_dominated, standing
from fairsweep.results.sweep import SweepResults
from fairsweep.store.record import Criterion

KNEE, FAIREST = "knee", "fairest"
LARGEST_LOSS = 0.5
ROUNDING = 1e-12


@dataclass(frozen=True)
class Front:
    """`members` are those of the `rivals` that none beats, best first on the first objective.

    `train_on` is None where all points are judged on the same data.
    """

    train_on: str | None
    rivals: list[Standing]
    members: list[Standing]
    chosen: Standing | None

    @property
    def taken(self) -> list[Standing]:
        """The point that a rule chose, or without a rule all members."""
        return [self.chosen] if self.chosen else self.members


def find_fronts(
    points: Iterable[Standing], objectives: Sequence[Criterion], rule: str | None = None
) -> list[Front]:
    """Where an objective follows each point's training set, each set has a front of its own."""
    is_shared = all(objective.dataset for objective in objectives)
    groups: dict[str | None, list[Standing]] = defaultdict(list)
    for point in points:
        groups[None if is_shared else point.train_on].append(point)
    found = []
    for train_on, rivals in groups.items():
        sound = [point for point in rivals if point.flaw is None]
        members = [sound[i] for i in non_dominated(costs_of(sound, objectives))]
        chosen = pick(members, objectives, rule) if members and rule is not None else None
        found.append(Front(train_on, rivals, members, chosen))
    return found


def fronts_of(results: SweepResults, rule: str | None = None) -> list[Front]:
    """Return a sweep's fronts. Refuse a rule that has no point to choose from in any of them."""
    competing = (results.runs_by_point | results.bases).values()  # base models compete too
    found = find_fronts((standing(results, r) for r in competing), results.record.objectives, rule)
    if rule is not None and not any(front.members for front in found):
        _allowed_loss(rule)
        raise InputError("the front is empty.", "`fairsweep front` says why.", key="--pick")
    return found


def front_of(results: SweepResults) -> list[Standing]:
    """Return the points on any of the sweep's fronts."""
    return [point for front in fronts_of(results) for point in front.members]


def pick(front: Sequence[Standing], objectives: Sequence[Criterion], rule: str) -> Standing:
    """Return the point that a rule chooses. Of equals, the earlier on the front.

    `knee` is the best in the sum of the objectives, each scaled to its range on the front: with
    two, the point that lies furthest ahead of the line between the front's ends.
    `fairest:0.01`, or `fairest:1%`, is the best on the first objective that names an attribute,
    among the points whose AUC is within 0.01 of the front's highest.
    """
    loss = _allowed_loss(rule)
    costs = costs_of(front, objectives)
    ranks = _scaled_sums(costs) if loss is None else _gaps_within(loss, costs, objectives)
    return front[int(np.argmax(ranks <= ranks.min() + ROUNDING))]


def _allowed_loss(rule: str) -> float | None:
    name, _, amount = rule.strip().lower().partition(":")
    if name == KNEE and not amount:
        return None
    try:
        loss = float(amount.removesuffix("%")) / (100 if amount.endswith("%") else 1)
    except ValueError:
        loss = math.nan
    if name != FAIREST or not 0 <= loss < LARGEST_LOSS:
        fix = "Write knee, or fairest:LOSS with the AUC to give up: fairest:0.01 or fairest:1%."
        raise InputError(f"{rule!r} is not a rule.", fix, key="--pick")
    return loss


def _scaled_sums(costs: Values) -> Values:
    spans = np.ptp(costs, axis=0)
    return ((costs - costs.min(axis=0)) / np.where(spans > 0, spans, 1)).sum(axis=1)


def _gaps_within(loss: float, costs: Values, objectives: Sequence[Criterion]) -> Values:
    is_auc = [o.metric in ("auc", "video_auc") and not o.attribute for o in objectives]
    is_gap = [bool(o.attribute) for o in objectives]
    if not (any(is_auc) and any(is_gap)):
        cause = "`fairest` needs a pooled AUC and a metric by groups among the objectives."
        raise InputError(cause, "Use knee, or add them to `objectives:`.", key="--pick")
    auc, gap = costs[:, is_auc.index(True)], costs[:, is_gap.index(True)]
    return np.where(auc <= auc.min() + loss + ROUNDING, gap, np.inf)
