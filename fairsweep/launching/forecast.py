"""How far a launch is, and the time left, from the stages' rough costs and the pace seen so far."""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from fairsweep.files import replacing
from fairsweep.launching.schedule import Watcher
from fairsweep.stages.catalog import STAGE_NAMES
from fairsweep.stages.failure import Failure
from fairsweep.stages.progress import Progress
from fairsweep.stages.stage import Stage
from fairsweep.stages.task import Task

# In rough seconds. Less work than this times a worker's start-up, not the stage.
LEAST_TELLING_WORK = 2
# A kind of stage has a pace once this share of it is done, or this many seconds went into it.
TELLING_SHARE, TELLING_SECONDS = 0.05, 600
# The time left is told once the kinds that have a pace are at least this share of the others.
LEAST_TIMED_SHARE = 0.25
PACE_FILE = "pace.json"

# Rough seconds by the stages' name.
Costs = dict[str, float]


def estimate(stages: Sequence[Stage], cache: Path) -> dict[str, Any]:
    """Return the time and the bytes in the store that computing the stages would take.

    The time goes by the pace of the workspace's earlier launches. Without one it is a rough
    figure for a single core, and `calibrated` is false.
    """
    known = _read_pace(cache)
    paces = known.get("paces", {})
    usual = sum(paces.values()) / len(paces) if paces else 1
    seconds = sum(cost * paces.get(name, usual) for name, cost in _costs(stages).items())
    return {
        "seconds": round(seconds / known.get("at_once", 1)),
        "bytes": sum(stage.size() for stage in stages),
        "calibrated": bool(paces),
    }


class Forecast(Watcher):
    """Each kind of stage has its own pace; one that has not run yet borrows the overall pace."""

    def __init__(self) -> None:
        self._total: Counter[str] = Counter()
        self._settled: Counter[str] = Counter()
        self._left: Costs = defaultdict(float)
        self._done: Costs = defaultdict(float)
        self._spent: Costs = defaultdict(float)
        # Each running task's costs, the share of it that is done, and when that was reported.
        self._running: dict[Task, tuple[Costs, float, float]] = {}
        self._training: set[Task] = set()
        self._most_at_once = 1
        self._first_start: float | None = None
        self._last_report = 0.0

    def added(self, stages: Sequence[Stage]) -> None:
        self._total.update(stage.name for stage in stages)
        _add(self._left, _costs(stages), 1)

    def started(self, task: Task) -> None:
        self._running[task] = _costs(task.stages), 0, time.monotonic()
        self._first_start = self._first_start or time.monotonic()
        self._most_at_once = max(self._most_at_once, len(self._running))

    def advanced(self, task: Task, progress: Progress) -> None:
        share = progress.share
        (costs, before, then), now = self._running[task], time.monotonic()
        self._running[task], self._last_report = (costs, share, now), now
        _add(self._left, costs, before - share)
        if progress.training and task not in self._training:
            # Until now it has started up and decoded its images, or skipped to its checkpoint.
            self._training.add(task)
            return
        _add(self._done, costs, share - before)
        _add(self._spent, costs, (now - then) / (sum(costs.values()) or 1))

    def finished(self, task: Task) -> None:
        # Epochs that a training left out say nothing of the pace.
        if task not in self._training:
            self.advanced(task, Progress(1))
        costs, share, _ = self._running.pop(task)
        _add(self._left, costs, share - 1)
        self._training.discard(task)

    def interrupted(self, task: Task) -> None:
        self._training.discard(task)
        _add(self._left, *self._running.pop(task)[:2])

    def settled(self, stages: Sequence[Stage], failure: Failure | None) -> None:
        self._settled.update(stage.name for stage in stages)
        if failure:
            _add(self._left, _costs(stages), -1)

    def counts(self) -> list[tuple[str, int, int]]:
        """Return each kind of stage with how many of it are settled, and how many there are."""
        return [(n, self._settled[n], self._total[n]) for n in STAGE_NAMES if self._total[n]]

    def seconds_left(self) -> float | None:
        """Return the estimate; None until work like that which is left has been timed."""
        left = {name: max(0, cost) for name, cost in dict(self._left).items()}
        spent = dict(self._spent)
        timed = {
            name: done
            for name, done in dict(self._done).items()
            if done >= LEAST_TELLING_WORK
            and name in spent
            and (done >= TELLING_SHARE * (done + left[name]) or spent[name] >= TELLING_SECONDS)
        }
        untimed = sum(cost for name, cost in left.items() if name not in timed)
        if not timed or LEAST_TIMED_SHARE * untimed > sum(left[n] + timed[n] for n in timed):
            return None
        overall = sum(spent[name] for name in timed) / sum(timed.values())
        work = sum(
            cost * (spent[name] / timed[name] if name in timed else overall)
            for name, cost in left.items()
        )
        return work / self._most_at_once

    def save_pace(self, cache: Path) -> None:
        """Keep what was timed, for `estimate`."""
        paces = {n: self._spent[n] / d for n, d in self._done.items() if d >= LEAST_TELLING_WORK}
        if not (paces and self._first_start and self._last_report > self._first_start):
            return
        at_once = sum(self._spent.values()) / (self._last_report - self._first_start)
        known = {"paces": _read_pace(cache).get("paces", {}) | paces, "at_once": max(1, at_once)}
        with suppress(OSError), replacing(cache / PACE_FILE) as partial:
            partial.write_text(json.dumps(known))


def _costs(stages: Sequence[Stage]) -> Costs:
    costs: Costs = defaultdict(float)
    for stage in {stage.work(): stage for stage in stages}.values():
        costs[stage.name] += stage.seconds()
    return costs


def _add(totals: Costs, costs: Costs, times: float) -> None:
    for name, cost in costs.items():
        totals[name] += times * cost


def _read_pace(cache: Path) -> dict[str, Any]:
    try:
        return json.loads((cache / PACE_FILE).read_bytes())
    except (OSError, ValueError):
        return {}
