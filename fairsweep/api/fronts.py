"""The verb `front`."""

import math
from pathlib import Path
from typing import Any

from fairsweep.results.front import Standing, standing, summary
from fairsweep.results.hypervolume import hypervolume, reference_point
from fairsweep.results.pick import fronts_of
from fairsweep.results.sweep import SweepResults
from fairsweep.store.workspace import Workspace


def front(
    name: str | None = None, *, pick: str | None = None, workspace: str | Path | None = None
) -> list[dict[str, Any]]:
    """Return the points on a sweep's front, with their objectives' means over seeds.

    With `pick` (`knee`, or `fairest:0.01` for the fairest within that loss of AUC), only the
    chosen point, or one for each training set where each has its own front.
    """
    return described_fronts(SweepResults.open(Workspace(workspace), name), pick)


def described_fronts(results: SweepResults, pick: str | None) -> list[dict[str, Any]]:
    objectives, listed = results.record.objectives, []
    for each in fronts_of(results, pick):
        members = each.members
        volumes = {split: hypervolume(members, objectives, split) for split in ("val", "test")}
        shared = {
            "objectives": [objective.label for objective in objectives],
            "hypervolume": {
                **{split: None if math.isnan(v) else v for split, v in volumes.items()},
                "reference": reference_point(objectives),
            },
        }
        for point in each.taken:
            base = standing(results, results.runs_of(results.base_id(point.point)))
            listed.append({**described(point), "base": summary(base), **shared})
    return listed


def described(point: Standing) -> dict[str, Any]:
    names = {"point": point.point, "params": point.params, "train_on": point.train_on}
    return {**names, **summary(point), "seeds": len(point.val)}
