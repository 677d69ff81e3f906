"""The verbs that compute: `plan`, `launch` and `debug`."""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairsweep.config.experiment import Config
from fairsweep.config.layers import Layer
from fairsweep.config.points import Point, Sweep, load_sweep
from fairsweep.engine.locate import find_cluster
from fairsweep.errors import InputError
from fairsweep.launching.driver import Observer, Pass, batches
from fairsweep.launching.forecast import estimate
from fairsweep.planning.plan import Plan
from fairsweep.results.front import Standing
from fairsweep.results.pick import front_of
from fairsweep.results.sweep import SweepResults
from fairsweep.stages.schedule import Schedule
from fairsweep.store.drivers import announced
from fairsweep.store.record import RunRecord, SweepRecord
from fairsweep.store.workspace import SMOKE, Workspace

Overrides = Sequence[str] | Mapping[str, Any]
StrPath = str | Path

# A changed checksum shows only when its entry is read. A pass repairs what the last one found.
MOST_PASSES = 4


@dataclass(frozen=True)
class Launched:
    """How a launch ended. `computed` counts the stages that were not in the store."""

    name: str
    runs: int
    computed: dict[str, int]
    failed: list[RunRecord]
    front: list[Standing]
    results: SweepResults
    mlflow_fault: str | None


def plan(
    sweep: StrPath,
    *,
    config: StrPath | None = None,
    overrides: Overrides = (),
    seeds: Sequence[int] | None = None,
    why: bool = False,
    workspace: StrPath | None = None,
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
    sweep: StrPath,
    *,
    config: StrPath | None = None,
    overrides: Overrides = (),
    seeds: Sequence[int] | None = None,
    name: str | None = None,
    address: str | None = None,
    smoke: bool = False,
    workspace: StrPath | None = None,
    observer: Observer | None = None,
) -> Launched:
    """Run a sweep, computing only what the store lacks, and mirror it into MLflow.

    A run that fails does not raise: it is listed in the result's `failed`.
    """
    observer, space = observer or Observer(), Workspace(workspace)
    loaded, planned = prepare(sweep, config, overrides, seeds, name, smoke, space)
    name, cluster = planned.record.name, find_cluster(address)
    if cluster and cluster.head:
        fix = "Use the command `fairsweep launch`, which sends it there, or `address='local'`."
        raise InputError(f"the cluster's head is {cluster.address}, not this machine.", fix)
    if cluster:
        observer.say(f"Using the cluster at {cluster.address} (from {cluster.origin}).")

    def on_wait() -> None:
        set_state("waiting")
        observer.say("Another launch is using this workspace; waiting.")

    computed: Counter[str] = Counter()
    with announced(space, name) as set_state, space.locked(on_wait):
        for passes_left in reversed(range(MOST_PASSES)):
            this_pass = Pass(loaded, planned, observer, lambda: set_state("running"))
            computed += this_pass.run(cluster)
            results = this_pass.results
            front = front_of(results)
            fault = this_pass.mirror.finish({point.point for point in front})
            if not (passes_left and this_pass.found_damage()):
                break
            observer.say("A stored result was damaged; computing it again.")
            planned = Plan(space, SweepRecord(name=name, launch=planned.record.launch), loaded)
    runs = planned.record.runs
    failed = [run for run in runs if run.failure]
    return Launched(name, len(runs), dict(computed), failed, front, results, fault)


def debug(name: str, run: str, *, workspace: StrPath | None = None) -> dict[str, int]:
    """Compute one run's missing stages in this process, and count them. Exceptions pass through.

    `run` is `POINT:SEED`, or `POINT` for its first failed seed, or else its first.
    """
    from fairsweep.engine.here import tasks_here
    from fairsweep.stages.execute import run_nodes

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
        schedule = Schedule.of(planned.missing())
        for task, context in tasks_here(schedule, planned.store):
            run_nodes(task.nodes, context)
            for failure in context.failures.values():
                raise ArithmeticError(failure.reason)
        # If the data or a plugin has changed since, the run that failed is not this one.
        if fresh.measure == chosen.measure and chosen.failure:
            chosen.failure = chosen.cause = None
            space.save(record)
    return dict(schedule.computed)


def prepare(
    sweep: StrPath,
    config: StrPath | None,
    overrides: Overrides,
    seeds: Sequence[int] | None,
    name: str | None,
    smoke: bool,
    workspace: Workspace,
) -> tuple[Sweep, Plan]:
    """Load a sweep, and return it with its plan, still empty."""
    config = None if config is None else Path(config)
    loaded = load_sweep(Path(sweep), config=config, overrides=overrides, seeds=seeds)
    name = name or loaded.default_name
    if smoke:
        name += SMOKE
        loaded = dataclasses.replace(loaded, spec=loaded.spec.shortened())
    workspace.sweep_folder(name)
    given = {"sweep": str(sweep), "config": str(loaded.config.origin), "smoke": smoke}
    return loaded, Plan(workspace, SweepRecord(name=name, launch=given), loaded)
