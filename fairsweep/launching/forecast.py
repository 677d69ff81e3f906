"""The time left, from the nodes' rough costs and the pace seen so far."""

import json
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from fairsweep.files import replacing
from fairsweep.stages.failure import Failure
from fairsweep.stages.node import GATE, Node
from fairsweep.stages.schedule import KIND_OF, Kind, Task, Watcher, estimated_seconds

# In rough seconds. Less work than this times a worker's start-up, not the stage.
LEAST_TELLING_WORK = 2
PACE_FILE = "pace.json"


def estimate(nodes: Sequence[Node], cache: Path) -> dict[str, Any]:
    """Return the time and the bytes in the store that computing the nodes would take.

    The time goes by the pace of the workspace's earlier launches. Without one it is a rough
    figure for a single core, and `calibrated` is false.
    """
    nodes = [node for node in nodes if node.stage != GATE]
    known = _read_pace(cache)
    paces = known.get("paces", {})
    usual = sum(paces.values()) / len(paces) if paces else 1
    seconds = sum(
        cost * paces.get(kind.stages[0], usual) for kind, cost in _costs_by_kind(nodes).items()
    )
    return {
        "seconds": round(seconds / known.get("at_once", 1)),
        "bytes": sum(node.size for node in nodes),
        "calibrated": bool(paces),
    }


class Forecast(Watcher):
    """Each kind of stage has its own pace; one that has not run yet borrows the overall pace."""

    def __init__(self) -> None:
        self._left: dict[Kind, float] = defaultdict(float)
        self._done: dict[Kind, float] = defaultdict(float)
        self._spent: dict[Kind, float] = defaultdict(float)
        # Each running task's rough cost, the share of it that is done, and when that was reported.
        self._running: dict[Task, tuple[float, float, float]] = {}
        self._most_at_once = 1
        self._first_start: float | None = None
        self._last_report = 0.0

    def added(self, nodes: Sequence[Node]) -> None:
        self._count(nodes, 1)

    def started(self, task: Task) -> None:
        self._running[task] = task.seconds, 0, time.monotonic()
        self._first_start = self._first_start or time.monotonic()
        self._most_at_once = max(self._most_at_once, len(self._running))

    def advanced(self, task: Task, share: float) -> None:
        kind, now = KIND_OF[task.stage], time.monotonic()
        cost, before, then = self._running[task]
        self._running[task] = cost, share, now
        self._left[kind] -= cost * (share - before)
        self._done[kind] += cost * (share - before)
        self._spent[kind] += now - then
        self._last_report = now

    def finished(self, task: Task) -> None:
        self.advanced(task, 1)
        del self._running[task]

    def interrupted(self, task: Task) -> None:
        cost, share, _ = self._running.pop(task)
        self._left[KIND_OF[task.stage]] += cost * share

    def settled(self, nodes: Sequence[Node], failure: Failure | None) -> None:
        if failure:
            self._count(nodes, -1)

    def seconds_left(self) -> float | None:
        """Return the estimate; None until some work has been timed."""
        done, spent = dict(self._done), dict(self._spent)
        if not sum(done.values()):
            return None
        overall = sum(spent.values()) / sum(done.values())
        work = sum(
            max(0, left) * (spent.get(kind, 0) / done[kind] if done.get(kind) else overall)
            for kind, left in dict(self._left).items()
        )
        return work / self._most_at_once

    def save_pace(self, cache: Path) -> None:
        """Keep what was timed, for `estimate`."""
        telling = {kind: done for kind, done in self._done.items() if done >= LEAST_TELLING_WORK}
        paces = {kind.stages[0]: self._spent[kind] / done for kind, done in telling.items()}
        if not (paces and self._first_start and self._last_report > self._first_start):
            return
        at_once = sum(self._spent.values()) / (self._last_report - self._first_start)
        known = {"paces": _read_pace(cache).get("paces", {}) | paces, "at_once": max(1, at_once)}
        with suppress(OSError), replacing(cache / PACE_FILE) as partial:
            partial.write_text(json.dumps(known))

    def _count(self, nodes: Sequence[Node], sign: int) -> None:
        for kind, cost in _costs_by_kind(nodes).items():
            self._left[kind] += sign * cost


def _costs_by_kind(nodes: Sequence[Node]) -> dict[Kind, float]:
    return {
        kind: estimated_seconds(node for node in nodes if KIND_OF[node.stage] is kind)
        for kind in {KIND_OF[node.stage] for node in nodes}
    }


def _read_pace(cache: Path) -> dict[str, Any]:
    try:
        return json.loads((cache / PACE_FILE).read_bytes())
    except (OSError, ValueError):
        return {}
