"""A launch: feeding the schedule, and passing finished runs on to MLflow."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from fairsweep.config.layers import Layer, blame
from fairsweep.config.points import Point, Sweep
from fairsweep.engine.executors import Executor
from fairsweep.errors import InputError
from fairsweep.launching.forecast import Forecast
from fairsweep.launching.schedule import Schedule, Watcher
from fairsweep.launching.trainings import Row, Trainings
from fairsweep.planning.plan import Plan
from fairsweep.results.front import Standing
from fairsweep.results.pick import front_of
from fairsweep.results.sweep import SweepResults
from fairsweep.stages.failure import Failure
from fairsweep.stages.round import Round
from fairsweep.stages.stage import Gate, Stage
from fairsweep.stages.task import Task
from fairsweep.stages.train import Train
from fairsweep.store.claims import claim
from fairsweep.store.drivers import announced
from fairsweep.store.editions import earlier_record, keep_edition, work_of
from fairsweep.store.keys import Key, digest_of
from fairsweep.store.record import Cause, Fault, RunRecord, SweepRecord
from fairsweep.tracking.mirror import Mirror

# A changed checksum shows only when its entry is read. A pass repairs what the last one found.
MOST_PASSES = 4


class Observer(Watcher):
    """Is told how a launch goes. This one ignores it."""

    def say(self, text: str) -> None: ...

    def follow(self, forecast: Forecast) -> None:
        """The forecast is kept up to date from now on."""

    def training(self, rows: Sequence[Row]) -> None:
        """These trainings are running now."""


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


def drive(
    sweep: Sweep, planned: Plan, executor: Callable[[SweepRecord], Executor], observer: Observer
) -> Launched:
    """Compute what the store lacks of a sweep, and bring its record and MLflow up to date."""
    space, name = planned.workspace, planned.record.name

    def on_wait() -> None:
        set_state("waiting")
        observer.say("Another launch is using this workspace; waiting.")

    computed: Counter[str] = Counter()
    with announced(space, name) as set_state, space.locked(on_wait):
        for passes_left in reversed(range(MOST_PASSES)):
            this_pass = Pass(sweep, planned, observer, partial(set_state, "running"))
            computed += this_pass.run(executor(planned.record))
            results = this_pass.results
            front = front_of(results)
            fault = this_pass.mirror.finish({point.point for point in front})
            if not (passes_left and this_pass.found_damage()):
                break
            observer.say("A stored result was damaged; computing it again.")
            planned = Plan(space, SweepRecord(name=name, launch=planned.record.launch), sweep)
    runs = planned.record.runs
    failed = [run for run in runs if run.failure]
    return Launched(name, len(runs), dict(computed), failed, front, results, fault)


def batches(sweep: Sweep, planned: Plan, *, dry: bool = False) -> Iterator[list[Point]]:
    """Yield the sweep's points: a grid at once, a search one generation after another."""
    if sweep.spec.search is None:
        yield sweep.points()
        return
    from fairsweep.search.generations import generations

    yield from generations(sweep, planned, dry=dry)


class Pass(Watcher):
    """Computes what the store lacks of a sweep.

    `announce` is given the running trainings, as the first task starts and whenever they change.
    """

    def __init__(
        self,
        sweep: Sweep,
        planned: Plan,
        observer: Observer,
        announce: Callable[[Sequence[Row]], None],
    ) -> None:
        self._sweep, self._plan, self._observer = sweep, planned, observer
        self._announce, self._has_started = announce, False
        self._forecast = Forecast()
        self._trainings = Trainings(lambda: self.mirror, self._show)
        self._schedule = Schedule(watchers=(self._forecast, self, self._trainings, observer))
        self._batches = batches(sweep, planned)
        self._waiting: dict[Key, list[RunRecord]] = defaultdict(list)
        self._waiting_for_base: dict[Key, list[RunRecord]] = defaultdict(list)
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

    def run(self, executor: Executor) -> Counter[str]:
        """Compute the whole sweep, save its record, and count what was computed."""
        self._observer.follow(self._forecast)
        try:
            if self._refill():
                executor.run(self._schedule, self._plan.store, self._refill)
            self._save()
            self._claim(only=True)
        except BaseException as error:
            if self._mirror:
                self._mirror.abandon()
            if isinstance(error, InputError) and error.key:
                blame(error, self._layers)
            raise
        finally:
            self._forecast.save_pace(self._plan.workspace.cache)
        return self._schedule.computed

    def found_damage(self) -> bool:
        """Say whether reading has shown a stored result to be damaged, and so removed it."""
        runs = self._plan.record.runs
        headers = self._plan.store.headers(run.measure for run in runs if not run.failure)
        return None in headers.values() or "damage" in self._causes

    def started(self, task: Task) -> None:
        if not self._has_started:
            self._has_started = True
            self._announce(())

    def settled(self, stages: Sequence[Stage], failure: Failure | None) -> None:
        runs = [run for stage in stages for run in self._waiting.pop(stage.key, ())]
        users = [run for stage in stages for run in self._waiting_for_base.pop(stage.key, ())]
        if failure:
            self._causes.add(failure.cause)
            fault = self._keep(failure)
            for run in users:
                run.base_fault = fault
            for run in runs:
                run.fault, run.cause, run.failure = fault, failure.cause, failure.reason
            # The launch may go on for hours, and `status` reads the record.
            if any(isinstance(s, Train | Round) for s in stages) and self._earlier is None:
                with suppress(OSError):
                    self._plan.workspace.save(self._plan.record)
        # One run is enough to bring its base model's run up to date.
        self.mirror.log([*runs, *{(run.base_measure, run.seed): run for run in users}.values()])

    def _keep(self, failure: Failure) -> str:
        """Put a failure's details into the record, once for all runs, and return their name."""
        so_far = failure.training._asdict() if failure.training else {}
        fault = Fault.model_validate(failure._asdict() | so_far)
        name = digest_of(fault.model_dump_json())
        self._plan.record.faults[name] = fault
        return name

    def _show(self, rows: Sequence[Row]) -> None:
        self._observer.training(rows)
        with suppress(OSError):  # a full disk is reported by the stage that meets it
            self._announce(rows)

    def _refill(self) -> bool:
        """Plan further points until some stage is to be computed. Say whether one is."""
        while self._schedule.is_done():
            # A search's later points would fail in the same way, through no fault of their own.
            if self._sweep.spec.search and "machine" in self._causes:
                self._tell("The search has paused. Mend the fault below, and launch again.")
            if (
                self._causes & {"damage", "machine"}
                or (points := next(self._batches, None)) is None
            ):
                return False
            self._schedule.add(self._planned(points))
        return True

    def _planned(self, points: Sequence[Point]) -> list[Stage]:
        """Add points to the sweep, and return the stages that the store lacks for them."""
        if points:
            first, *others = points[0].layers
            self._layers = (first, *self._sweep.variants.values(), *others)
        runs = self._plan.add(points, self._sweep.spec.seeds)
        missing = self._plan.missing(runs)
        self._plan.upload()
        for note in self.results.notes(brief=True):
            self._tell(note)
        if missing:
            self._claim(only=False)
            # A search that is only retracing its steps will come to the earlier record's end.
            earlier = work_of(self._earlier) if self._earlier else set()
            if not (self._sweep.spec.search and work_of(self._plan.record) < earlier):
                self._save()
            self.mirror.expect(runs)
        lacking = {stage.key for stage in missing}
        for run in runs:
            # Stored rows do not finish a run whose model has been lost.
            if last := next(
                (k for k in (run.measure, run.head, run.weights) if k in lacking), None
            ):
                self._waiting[last].append(run)
            if last := next((k for k in (run.base_measure, run.base) if k in lacking), None):
                self._waiting_for_base[last].append(run)
        self._trainings.plan(self.results, runs, self._plan.stages)
        return missing

    def _tell(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self._observer.say(text)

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
        keys = [
            *plan.uploads,
            *(key for key, stage in plan.stages.items() if not isinstance(stage, Gate)),
        ]
        claim(plan.workspace, plan.store, plan.record.name, keys, only=only)
