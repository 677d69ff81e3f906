"""The hypervolume: how much of the objectives' space a front covers, from a fixed corner."""

import math
from collections.abc import Sequence

import numpy as np

from fairsweep.metrics.arrays import Values
from fairsweep.results.front import Standing, costs_of, non_dominated, signs_of
from fairsweep.store.record import Criterion

# The exact volume takes time that grows exponentially with the number of objectives.
MOST_OBJECTIVES = 5
# An AUC of 0.5 is chance. F_FPR is a sum over the groups, and so can pass 1.
CORNER = {"auc": 0.5, "video_auc": 0.5, "f_fpr": 2.0}


def reference_point(objectives: Sequence[Criterion]) -> list[float]:
    """Return the worst value that counts of each objective: `CORNER`'s, or else 0 or 1.

    It depends on no result, so the volumes of any sweeps with the same objectives compare.
    """
    return [CORNER.get(o.metric, 0.0 if o.higher_is_better else 1.0) for o in objectives]


def hypervolume(
    front: Sequence[Standing], objectives: Sequence[Criterion], split: str = "val"
) -> float:
    """Return the volume between the reference point and the points' means on a split.

    NaN if a point lacks a value there, or with more than `MOST_OBJECTIVES` objectives.
    """
    costs = costs_of(front, objectives, split)
    if len(objectives) > MOST_OBJECTIVES or np.isnan(costs).any():
        return math.nan
    return dominated_volume(costs, reference_point(objectives) * signs_of(objectives))


def dominated_volume(costs: Values, corner: Values) -> float:
    """Return the volume of the union of the boxes from each row of costs up to `corner`."""
    costs = costs[(costs < corner).all(axis=1)]
    if not len(costs):
        return 0.0
    if len(corner) == 1:
        return float(corner[0] - costs.min())
    if len(corner) == 2:
        first, second = costs[np.argsort(costs[:, 0])].T
        return float(np.diff(first, append=corner[0]) @ (corner[1] - np.minimum.accumulate(second)))
    # In the order of the first cost, each box adds the part of its base that no earlier one covers.
    costs = np.unique(costs, axis=0)
    costs = costs[non_dominated(costs)]
    volume = 0.0
    for number, row in enumerate(costs):
        covered = dominated_volume(np.maximum(costs[:number, 1:], row[1:]), corner[1:])
        volume += (corner[0] - row[0]) * (np.prod(corner[1:] - row[1:]) - covered)
    return float(volume)
