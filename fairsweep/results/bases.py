"""A sweep's unmodified models, as points that compete with the others and can be named."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fairsweep.config.points import VARIANT
from fairsweep.store.keys import digest_of
from fairsweep.store.record import PointRecord, RunRecord

BASE = "base"
# The sections of a config that act only once the base model is trained.
AFTER_BASE = ("align.", "decouple.", "prune.")


@dataclass(frozen=True)
class Bases:
    """`points` and `runs` stand in for the bases that no point of the sweep equals.

    `of_point` gives the id of each point's base: a stand-in's, or that of such an equal point.
    """

    points: dict[str, PointRecord] = field(default_factory=dict)
    runs: dict[str, list[RunRecord]] = field(default_factory=dict)
    of_point: dict[str, str] = field(default_factory=dict)


def find_bases(points: Mapping[str, PointRecord], runs: Mapping[str, Sequence[RunRecord]]) -> Bases:
    """A sweep's only base is called `base`, and each of several `base-` and a digest."""
    users = defaultdict(list)
    for point, own in runs.items():
        users[tuple(run.base_measure for run in own)].append(point)
    bases = Bases()
    for measures, ids in users.items():
        name = next((i for i in ids if tuple(run.measure for run in runs[i]) == measures), None)
        if name is None:
            name = BASE if len(users) == 1 else f"{BASE}-{digest_of(measures)[:6]}"
            bases.points[name] = _base_point(name, [points[i] for i in ids])
            bases.runs[name] = [base_run(run, name) for run in runs[ids[0]]]
        bases.of_point.update(dict.fromkeys([*ids, name], name))
    return bases


def base_run(run: RunRecord, point: str) -> RunRecord:
    """Return a stand-in run for the unmodified model that `run` started from."""
    base = {"weights": run.base, "outputs": run.base_outputs, "measure": run.base_measure}
    unset = dict.fromkeys(("head", "failure", "cause"))
    return run.model_copy(update={**base, **unset, "point": point})


def shared_params(params: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    first = params[0] if params else {}
    return {k: v for k, v in first.items() if all(other.get(k) == v for other in params)}


def _base_point(name: str, users: Sequence[PointRecord]) -> PointRecord:
    shared, config = shared_params([user.params for user in users]), users[0].config
    params = {k: v for k, v in shared.items() if k != VARIANT and not k.startswith(AFTER_BASE)}
    idle = {
        "decouple": config["decouple"] | {"iterations": 0},
        "prune": config["prune"] | {"rate": 0.0},
    }
    return users[0].model_copy(update={"id": name, "params": params, "config": config | idle})
