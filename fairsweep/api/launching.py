"""The verbs that compute: `plan`, `launch` and `debug`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fairsweep.config.experiment import Config
from fairsweep.config.layers import Layer
from fairsweep.config.points import Point
from fairsweep.engine.executors import Executor, Inline, OnRay
from fairsweep.errors import InputError
from fairsweep.launching.driver import Launched, Observer, batches, drive
from fairsweep.launching.forecast import estimate
from fairsweep.launching.schedule import Schedule
from fairsweep.planning.plan import Overrides, Plan, prepare
from fairsweep.remote.locate import INLINE, find_cluster
from fairsweep.results.sweep import SweepResults
from fairsweep.store.record import SweepRecord
from fairsweep.store.workspace import Workspace


def plan(
    sweep: str | Path,
    *,
    config: str | Path | None = None,
    overrides: Overrides = (),
    seeds: Sequence[int] | None = None,
    why: bool = False,
    workspace: str | Path | None = None,
) -> dict[str, Any]:
    """Check a sweep, and count the stages that a launch would compute and reuse."""
    loaded, planned = prepare(sweep, config, overrides, seeds, None, False, Workspace(workspace))
    for points in batches(loaded, planned, dry=True):
        planned.add(points, loaded.spec.seeds)
    missing = planned.missing()
    summary = planned.summary(missing)
    summary["estimate"] = estimate(missing, planned.workspace.cache)
    summary["notes"] = SweepResults(planned.workspace, planned.record).notes(brief=True)
    if why:
        from fairsweep.planning.misses import explain

        summary["why"] = explain(missing, planned.store)
    return summary


def launch(
    sweep: str | Path,
    *,
    config: str | Path | None = None,
    overrides: Overrides = (),
    seeds: Sequence[int] | None = None,
    name: str | None = None,
    address: str | None = None,
    smoke: bool = False,
    workspace: str | Path | None = None,
    observer: Observer | None = None,
) -> Launched:
    """Run a sweep, computing only what the store lacks, and mirror it into MLflow.

    With `address="inline"` it runs in this process, without Ray. A run that fails does not raise:
    it is listed in the result's `failed`.
    """
    observer, space = observer or Observer(), Workspace(workspace)
    loaded, planned = prepare(sweep, config, overrides, seeds, name, smoke, space)
    cluster = find_cluster(address)
    if cluster and cluster.head:
        fix = "Use the command `fairsweep launch`, which sends it there, or `address='local'`."
        raise InputError(f"the cluster's head is {cluster.address}, not this machine.", fix)
    if cluster:
        observer.say(f"Using the cluster at {cluster.address} (from {cluster.origin}).")

    def executor(record: SweepRecord) -> Executor:
        return Inline() if address == INLINE else OnRay(cluster, record, observer.say)

    return drive(loaded, planned, executor, observer)


def debug(name: str, run: str, *, workspace: str | Path | None = None) -> dict[str, int]:
    """Compute one run's missing stages in this process, and count them. Exceptions pass through.

    `run` is `POINT:SEED`, or `POINT` for its first failed seed, or else its first.
    """
    space = Workspace(workspace)
    with space.locked(lambda: None):
        results = SweepResults.open(space, name)
        record = results.record
        chosen = min(results.find_runs(run), key=lambda each: each.failure is None)
        stored = results.points[chosen.point]
        layers = (Layer({}, f"sweep {name}"),)
        planned = Plan(space, SweepRecord(name=name, launch=record.launch))
        point = Point(stored.id, stored.params, Config.parse(stored.config), layers)
        (fresh,) = planned.add([point], [chosen.seed])
        planned.upload()
        schedule = Schedule(planned.missing())
        Inline(raises=True).run(schedule, planned.store)
        # If the data or a plugin has changed since, the run that failed is not this one.
        if fresh.measure == chosen.measure and chosen.failure:
            chosen.failure = chosen.cause = chosen.fault = None
            for each in record.runs:
                if each.base_measure == chosen.base_measure:
                    each.base_fault = None
            space.save(record)
    return dict(schedule.computed)
