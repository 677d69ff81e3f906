"""Handing out the stages whose inputs are ready, packed into trials."""

import itertools
import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fairsweep.stages.failure import Failure
from fairsweep.stages.node import GATE, Node
from fairsweep.store.keys import Key


@dataclass(frozen=True)
class Kind:
    """How one kind of trial is packed, in bundles, and whether a GPU would help it."""

    stages: tuple[str, ...]
    smallest_pack: int = 1
    largest_pack: int = 1
    uses_gpu: bool = True


# Most urgent first: what finishes runs, then the starts of long chains. Refits come last, since
# they can be divided over whichever slots are left.
KINDS = (
    Kind(("measure",), 32, 256, uses_gpu=False),
    Kind(("encoder", "train")),
    Kind(("index",)),
    Kind(("round",)),
    Kind(("prune",), 8, 8),
    # Several models in one trial share the decoding and the damage.
    Kind(("embed", "scores"), 1, 4),
    Kind(("refit",), 64, 512),
)
KIND_OF = {stage: kind for kind in KINDS for stage in kind.stages}
# Times that a lone task's worker may die without getting further.
MOST_DEATHS = 4


@dataclass(frozen=True, eq=False)
class Task:
    """What one trial computes."""

    nodes: Sequence[Node]

    @property
    def stage(self) -> str:
        return self.nodes[0].stage

    @property
    def uses_gpu(self) -> bool:
        return KIND_OF[self.stage].uses_gpu

    @property
    def resources(self) -> dict[str, Any]:
        """The config's `resources`."""
        return self.nodes[0].job["resources"]

    @property
    def seconds(self) -> float:
        return estimated_seconds(self.nodes)


def estimated_seconds(nodes: Iterable[Node]) -> float:
    """Add up rough times. A model's features and scores on one view come from the same pass."""
    passes = {
        (node.bundle, node.key.rpartition("-")[2]) if node.bundle else node.key: node.seconds
        for node in nodes
    }
    return sum(passes.values())


def halves(nodes: Sequence[Node]) -> list[Sequence[Node]]:
    """Split a pack in two between its bundles. A lone bundle stays whole."""
    bundles = list(dict.fromkeys(node.bundle or node.key for node in nodes))
    first = set(bundles[: len(bundles) // 2])
    parts = ([n for n in nodes if ((n.bundle or n.key) in first) == side] for side in (True, False))
    return [part for part in parts if part]


class Watcher:
    """Is told what a schedule does. This one ignores it."""

    def added(self, nodes: Sequence[Node]) -> None: ...

    def started(self, task: Task) -> None: ...

    def advanced(self, task: Task, share: float) -> None: ...

    def finished(self, task: Task) -> None: ...

    def interrupted(self, task: Task) -> None:
        """The task's worker is gone. Its nodes will be started again, or settled as failed."""

    def settled(self, nodes: Sequence[Node], failure: Failure | None) -> None:
        """The nodes are in the store now, or have failed, or depend on one that has."""


class Schedule:
    """The nodes still to compute. When all are settled, `more` may give further ones.

    `more` returns None at the end. `failures` gives the reason for each node that failed or lies
    downstream of one.
    """

    def __init__(
        self, more: Callable[[], Sequence[Node] | None], watcher: Watcher | None = None
    ) -> None:
        self._more, self._watcher = more, watcher or Watcher()
        self.failures: dict[Key, Failure] = {}
        self.computed: Counter[str] = Counter()
        self._open: dict[Key, Node] = {}
        self._unmet: dict[Key, int] = {}
        self._children: dict[Key, list[Key]] = defaultdict(list)
        # kind → pack → bundle → nodes
        self._ready: dict[Kind, dict[str, dict[str, list[Node]]]] = {kind: {} for kind in KINDS}
        self._is_exhausted = False
        self.batches = 0
        self._again: deque[Task] = deque()
        # By a task's first key: the largest share done, and its worker's deaths since.
        self._furthest: dict[Key, float] = {}
        self._deaths: Counter[Key] = Counter()

    @classmethod
    def of(cls, nodes: Sequence[Node], watcher: Watcher | None = None) -> "Schedule":
        """Return the schedule of these nodes and no more."""
        batches = iter([nodes])
        return cls(lambda: next(batches, None), watcher)

    def is_done(self) -> bool:
        """Say whether nothing is left, asking for more work first if need be."""
        while not self._open and not self._is_exhausted:
            nodes = self._more()
            self._is_exhausted = nodes is None
            self.batches += 1
            self._add(nodes or ())
        return not self._open

    def open_nodes(self) -> Iterable[Node]:
        return (node for node in self._open.values() if node.stage != GATE)

    def ready_kinds(self) -> list[Kind]:
        return [kind for kind, packs in self._ready.items() if packs]

    def take(self, free_slots: Callable[[Task], int] = lambda task: 1) -> Task | None:
        """Return the most urgent ready task that has a free slot; a pack is split over them."""
        if self._again and free_slots(self._again[0]) > 0:
            self._watcher.started(self._again[0])
            return self._again.popleft()
        for kind, packs in self._ready.items():
            for pack, bundles in itertools.islice(packs.items(), 1):
                slots = free_slots(Task(next(iter(bundles.values()))))
                if slots < 1:
                    continue
                size = math.ceil(len(bundles) / math.ceil(slots / len(packs)))
                size = min(max(size, kind.smallest_pack), kind.largest_pack)
                names = list(itertools.islice(bundles, size))
                task = Task([node for name in names for node in bundles.pop(name)])
                if not bundles:
                    del packs[pack]
                self._watcher.started(task)
                return task
        return None

    def advance(self, task: Task, share: float) -> None:
        key = task.nodes[0].key
        if share > self._furthest.get(key, 0):
            self._furthest[key] = share
            del self._deaths[key]
        self._watcher.advanced(task, share)

    def retry(self, task: Task, *, blamed: bool = True) -> None:
        """Hand out again a task whose worker is gone.

        If the task may be to blame, as by running out of memory, a pack is halved until the
        culprit stands alone, and only that one fails.
        """
        self._watcher.interrupted(task)
        key = task.nodes[0].key
        parts = halves(task.nodes) if blamed else [task.nodes]
        self._deaths[key] += blamed and len(parts) == 1
        if self._deaths[key] < MOST_DEATHS:
            self._again += map(Task, parts)
            return
        reason = f"{task.stage}: its worker died {MOST_DEATHS} times; it may be out of memory"
        for node in task.nodes:
            self._fail(node.key, Failure("memory", reason))

    def is_last_try(self, task: Task) -> bool:
        return self._deaths[task.nodes[0].key] == MOST_DEATHS - 1

    def finish(self, task: Task, failures: Mapping[Key, Failure]) -> None:
        """Settle a task's nodes: those in `failures` failed, and the others are in the store."""
        self._watcher.finished(task)
        self._furthest.pop(task.nodes[0].key, None)
        done = [node for node in task.nodes if node.key not in failures]
        self.computed.update(node.stage for node in done)
        self._watcher.settled(done, None)
        for node in done:
            self._release(node)
        for key, failure in failures.items():
            self._fail(key, failure)

    def _add(self, nodes: Sequence[Node]) -> None:
        self._watcher.added([node for node in nodes if node.stage != GATE])
        for node in nodes:
            self._open[node.key] = node
            causes = (self.failures[key] for key in (node.key, *node.needs) if key in self.failures)
            if failure := next(causes, None):
                self._fail(node.key, failure)
                continue
            unmet = {key for key in node.needs if key in self._open}
            for key in unmet:
                self._children[key].append(node.key)
            self._unmet[node.key] = len(unmet)
            if not unmet:
                self._make_ready(node)

    def _make_ready(self, node: Node) -> None:
        del self._unmet[node.key]
        if node.stage == GATE:
            self._release(node)
            return
        bundles = self._ready[KIND_OF[node.stage]].setdefault(node.pack or node.key, {})
        bundles.setdefault(node.bundle or node.key, []).append(node)

    def _release(self, node: Node) -> None:
        del self._open[node.key]
        for child in self._children.pop(node.key, ()):
            if child in self._unmet:
                self._unmet[child] -= 1
                if not self._unmet[child]:
                    self._make_ready(self._open[child])

    def _fail(self, key: Key, failure: Failure) -> None:
        failed, waiting = [], [key]
        while waiting:
            if node := self._open.pop(waiting.pop(), None):
                self.failures[node.key] = failure
                self._unmet.pop(node.key, None)
                waiting += self._children.pop(node.key, ())
                failed += [node] if node.stage != GATE else []
        self._watcher.settled(failed, failure)
