"""Handing out the stages whose inputs are ready, packed into tasks."""

import itertools
import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

from fairsweep.stages.failure import Failure
from fairsweep.stages.progress import Progress, Training
from fairsweep.stages.stage import Gate, Stage
from fairsweep.stages.task import Task
from fairsweep.store.keys import Key

# Times that a lone task's worker may die without getting further.
MOST_DEATHS = 4

Bundles = dict[Hashable, list[Stage]]


class Watcher:
    """Is told what a schedule does. This one ignores it."""

    def added(self, stages: Sequence[Stage]) -> None: ...

    def started(self, task: Task) -> None: ...

    def advanced(self, task: Task, progress: Progress) -> None: ...

    def finished(self, task: Task) -> None: ...

    def interrupted(self, task: Task) -> None:
        """The task's worker is gone. Its stages will be started again, or settled as failed."""

    def settled(self, stages: Sequence[Stage], failure: Failure | None) -> None:
        """The stages are in the store now, or have failed, or depend on one that has."""


class Schedule:
    """The stages still to compute. `failures` has those that failed, and all downstream of them."""

    def __init__(self, stages: Sequence[Stage] = (), watchers: Sequence[Watcher] = ()) -> None:
        self._watchers = watchers
        self.failures: dict[Key, Failure] = {}
        self.computed: Counter[str] = Counter()
        self._open: dict[Key, Stage] = {}
        self._unmet: dict[Key, int] = {}
        self._children: dict[Key, list[Key]] = defaultdict(list)
        # urgency → pack → bundles
        self._ready: dict[int, dict[Hashable, Bundles]] = defaultdict(dict)
        self._again: deque[Task] = deque()
        # By a task's first key: the largest share done, and its worker's deaths since.
        self._furthest: dict[Key, float] = {}
        self._deaths: Counter[Key] = Counter()
        self._trainings: dict[Key, Training] = {}
        if stages:
            self.add(stages)

    def add(self, stages: Sequence[Stage]) -> None:
        """Take in further stages, parents first."""
        for watcher in self._watchers:
            watcher.added(_computing(stages))
        for stage in stages:
            self._open[stage.key] = stage
            if failure := next(
                filter(None, map(self.failures.get, (stage.key, *stage.needs))), None
            ):
                self._fail(stage.key, failure)
                continue
            unmet = [key for key in stage.needs if key in self._open]
            for key in unmet:
                self._children[key].append(stage.key)
            self._unmet[stage.key] = len(unmet)
            if not unmet:
                self._make_ready(stage)

    def is_done(self) -> bool:
        return not self._open

    def open_stages(self) -> list[Stage]:
        return _computing(self._open.values())

    def ready(self) -> list[Task]:
        """Return, most urgent first, a task that stands for the next pack of each urgency."""
        firsts = (next(iter(packs.values())) for _, packs in sorted(self._ready.items()) if packs)
        return [Task(next(iter(bundles.values()))) for bundles in firsts]

    def take(self, free_slots: Callable[[Task], int] = lambda task: 1) -> Task | None:
        """Return the most urgent ready task that has a free slot; a pack is split over them."""
        is_retried = self._again and free_slots(self._again[0]) > 0
        if task := self._again.popleft() if is_retried else self._next_pack(free_slots):
            for watcher in self._watchers:
                watcher.started(task)
        return task

    def advance(self, task: Task, progress: Progress) -> None:
        key, share = task.first.key, progress.share
        if progress.training:
            self._trainings[key] = progress.training
        if share > self._furthest.get(key, 0):
            self._furthest[key] = share
            del self._deaths[key]
        for watcher in self._watchers:
            watcher.advanced(task, progress)

    def retry(self, task: Task, *, blamed: bool = True) -> None:
        """Hand out again a task whose worker is gone.

        If the task may be to blame, as by running out of memory, a pack is halved until the
        culprit stands alone, and only that one fails.
        """
        for watcher in self._watchers:
            watcher.interrupted(task)
        tasks = task.halves() if blamed else [task]
        self._deaths[task.first.key] += blamed and len(tasks) == 1
        if self._deaths[task.first.key] < MOST_DEATHS:
            self._again += tasks
            return
        reason = f"{task.first.name}: its worker died {MOST_DEATHS} times; it may be out of memory"
        training = self._trainings.pop(task.first.key, None)
        for stage in task.stages:
            self._fail(stage.key, Failure("memory", reason, training=training))

    def is_last_try(self, task: Task) -> bool:
        return self._deaths[task.first.key] == MOST_DEATHS - 1

    def finish(self, task: Task, failures: Mapping[Key, Failure]) -> None:
        """Settle a task's stages: those in `failures` failed, and the others are in the store."""
        self._furthest.pop(task.first.key, None)
        training = self._trainings.pop(task.first.key, None)
        done = [stage for stage in task.stages if stage.key not in failures]
        self.computed.update(stage.name for stage in done)
        for watcher in self._watchers:
            watcher.finished(task)
            watcher.settled(done, None)
        for stage in done:
            self._release(stage)
        for key, failure in failures.items():
            self._fail(key, failure._replace(training=failure.training or training))

    def _next_pack(self, free_slots: Callable[[Task], int]) -> Task | None:
        for sample in self.ready():
            if (slots := free_slots(sample)) > 0:
                packs, (fewest, most) = self._ready[sample.first.urgency], sample.first.pack_sizes
                pack, bundles = next(iter(packs.items()))
                size = math.ceil(len(bundles) / math.ceil(slots / len(packs)))
                names = list(itertools.islice(bundles, min(max(size, fewest), most)))
                task = Task([stage for name in names for stage in bundles.pop(name)])
                if not bundles:
                    del packs[pack]
                return task
        return None

    def _make_ready(self, stage: Stage) -> None:
        del self._unmet[stage.key]
        if isinstance(stage, Gate):
            self._release(stage)
            return
        pack = stage.pack(), stage.site.plugins, stage.site.resources
        bundles = self._ready[stage.urgency].setdefault(pack, {})
        bundles.setdefault(stage.bundle(), []).append(stage)

    def _release(self, stage: Stage) -> None:
        del self._open[stage.key]
        for child in self._children.pop(stage.key, ()):
            if child in self._unmet:
                self._unmet[child] -= 1
                if not self._unmet[child]:
                    self._make_ready(self._open[child])

    def _fail(self, key: Key, failure: Failure) -> None:
        failed, waiting = [], [key]
        while waiting:
            if stage := self._open.pop(waiting.pop(), None):
                self.failures[stage.key] = failure
                self._unmet.pop(stage.key, None)
                waiting += self._children.pop(stage.key, ())
                failed.append(stage)
        for watcher in self._watchers:
            watcher.settled(_computing(failed), failure)


def _computing(stages: Iterable[Stage]) -> list[Stage]:
    return [stage for stage in stages if not isinstance(stage, Gate)]
