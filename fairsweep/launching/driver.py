"""One pass of a launch: feeding the schedule, and passing finished runs on to MLflow."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

from fairsweep import engine
from fairsweep.config.layers import Layer, blame
from fairsweep.config.points import Point, Sweep
from fairsweep.engine.locate import Cluster
from fairsweep.errors import InputError
from fairsweep.launching.forecast import Forecast
from fairsweep.planning.plan import Plan
from fairsweep.results.sweep import SweepResults
from fairsweep.stages.failure import Failure
from fairsweep.stages.node import GATE, Node
from fairsweep.stages.schedule import Schedule, Task, Watcher
from fairsweep.store.claims import claim
from fairsweep.store.editions import earlier_record, keep_edition, work_of
from fairsweep.store.keys import Key
from fairsweep.store.record import Cause, RunRecord
from fairsweep.tracking.mirror import Mirror


class Observer(Watcher):
    """Is told how a launch goes. This one ignores it."""

    def say(self, text: str) -> None: ...


def batches(sweep: Sweep, planned: Plan, *, dry: bool = False) -> Iterator[list[Point]]:
    """Yield the sweep's points: a grid at once, a search one generation after another."""
    if sweep.spec.search is None:
        yield sweep.points()
        return
    from fairsweep.search.generations import generations

    yield from generations(sweep, planned, dry=dry)


class Pass(Watcher):
    """Computes what the store lacks of a sweep. `on_start` is called as the first trial starts."""

    def __init__(
        self, sweep: Sweep, planned: Plan, observer: Observer, on_start: Callable[[], None]
    ) -> None:
        self._sweep, self._plan, self._observer = sweep, planned, observer
        self._on_start: Callable[[], None] | None = on_start
        self._forecast = Forecast()
        self._watchers = (self._forecast, observer)
        self._batches = batches(sweep, planned)
        self._waiting: dict[Key, list[RunRecord]] = defaultdict(list)
        self._told: set[str] = set()
        self._layers: Sequence[Layer] = (sweep.config, sweep.command_line)
        self._mirror: Mirror | None = None
        self._causes: set[Cause] = set()
        self._earlier = earlier_record(planned.workspace, planned.record.name)

    @property
    def results(self) -> SweepResults:
        return SweepResults(self._plan.workspace, self._plan.record)

    @property
    def mirror(self) -> Mirror:
        # Made late, because the store is known only once a point has been planned.
        self._mirror = self._mirror or Mirror(self.results)
        return self._mirror

    def run(self, cluster: Cluster | None) -> Counter[str]:
        """Compute the whole sweep, save its record, and count what was computed."""
        plan, schedule = self._plan, Schedule(self._more, self)
        try:
            schedule.is_done()
            engine.compute(schedule, plan.store, cluster, plan.record, self._observer.say)
            self._save()
            self._claim(only=True)
        except BaseException as error:
            if self._mirror:
                self._mirror.abandon()
            if isinstance(error, InputError) and error.key:
                blame(error, self._layers)
            raise
        finally:
            self._forecast.save_pace(plan.workspace.cache)
        return schedule.computed

    def found_damage(self) -> bool:
        """Say whether reading has shown a stored result to be damaged, and so removed it."""
        runs = self._plan.record.runs
        headers = self._plan.store.headers(run.measure for run in runs if not run.failure)
        return None in headers.values() or "damage" in self._causes

    def added(self, nodes: Sequence[Node]) -> None:
        self._observer.added(nodes)

    def started(self, task: Task) -> None:
        if self._on_start:
            self._on_start()
            self._on_start = None
        for watcher in self._watchers:
            watcher.started(task)

    def advanced(self, task: Task, share: float) -> None:
        for watcher in self._watchers:
            watcher.advanced(task, share)

    def finished(self, task: Task) -> None:
        for watcher in self._watchers:
            watcher.finished(task)

    def interrupted(self, task: Task) -> None:
        for watcher in self._watchers:
            watcher.interrupted(task)

    def settled(self, nodes: Sequence[Node], failure: Failure | None) -> None:
        runs = [run for node in nodes for run in self._waiting.pop(node.key, ())]
        if failure:
            self._causes.add(failure.cause)
            for run in runs:
                run.cause, run.failure = failure
        self.mirror.log(runs)
        self._observer.settled(nodes, failure)

    def _more(self) -> list[Node] | None:
        # A search's later points would fail in the same way, through no fault of their own.
        if self._causes & {"damage", "machine"}:
            if self._sweep.spec.search and "machine" in self._causes:
                self._observer.say("The search has paused. Mend the fault below, and launch again.")
            return None
        points = next(self._batches, None)
        if points is None:
            return None
        if points:
            first, *others = points[0].layers
            self._layers = (first, *self._sweep.variants.values(), *others)
        runs = self._plan.add(points, self._sweep.spec.seeds)
        missing = self._plan.missing(runs)
        self._plan.upload()
        for note in self.results.notes(brief=True):
            if note not in self._told:
                self._told.add(note)
                self._observer.say(note)
        if missing:
            self._claim(only=False)
            # A search that is only retracing its steps will come to the earlier record's end.
            earlier = work_of(self._earlier) if self._earlier else set()
            if not (self._sweep.spec.search and work_of(self._plan.record) < earlier):
                self._save()
            self.mirror.expect(runs)
        lacking = {node.key for node in missing if node.stage != GATE}
        for run in runs:
            # Stored rows do not finish a run whose model has been lost.
            if last := next(
                (k for k in (run.measure, run.head, run.weights) if k in lacking), None
            ):
                self._waiting[last].append(run)
        return missing

    def _save(self) -> None:
        space, record = self._plan.workspace, self._plan.record
        if self._earlier and (edition := keep_edition(space, self._earlier, record)):
            self._observer.say(
                f"This launch lacks finished work of the last {record.name}, so that is kept as "
                f"{edition}. `fairsweep clean --forget {shlex.quote(edition)}` drops it."
            )
            self.mirror.set_apart(edition)
        self._earlier = None
        space.note_launch(record.name, smoke=record.launch["smoke"])
        space.save(record)

    def _claim(self, *, only: bool) -> None:
        plan = self._plan
        keys = [*plan.uploads, *(key for key, node in plan.nodes.items() if node.stage != GATE)]
        claim(plan.workspace, plan.store, plan.record.name, keys, only=only)
