"""Running a schedule as one Ray Tune experiment."""

import math
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from ray import tune

from fairsweep.engine.capacity import Shape
from fairsweep.engine.connect import environment
from fairsweep.engine.controller import Controller
from fairsweep.engine.nodes import Nodes
from fairsweep.engine.trial import Parcel, StageTrial
from fairsweep.stages.schedule import Schedule, Task

# On a cluster, idle workers make way for others, and let an autoscaler give their node back.
SECONDS_IDLE_ON_CLUSTER = 120
TUNE_SETTINGS = {
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_WARN_THRESHOLD_S": "inf",
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S": "inf",
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S_AUTOSCALER": "inf",
}


@dataclass
class Handed:
    """A trial that Tune has been given. One with no task only warms a worker up."""

    task: Task | None
    shape: Shape
    width: int
    when: float
    is_innocent: bool = False


class StageSearcher(tune.search.Searcher):
    """Hands Tune each task as soon as its inputs are ready and a slot is free."""

    def __init__(self, schedule: Schedule, nodes: Nodes) -> None:
        super().__init__()
        self._schedule, self._nodes, self._capacity = schedule, nodes, nodes.capacity
        self._handed: dict[str, Handed] = {}
        self._ended: list[tuple[Handed, dict[str, Any] | None]] = []
        self._warm_ups: list[Shape] = []
        self._batches_seen = 0

    def catch_up(self) -> bool:
        """Settle the trials that have ended, and say whether there is more to do.

        This is not done in Tune's callbacks, which would swallow an exception.
        """
        while self._ended:
            self._settle(*self._ended.pop(0))
        if self._schedule.is_done():
            return False
        if self._batches_seen < self._schedule.batches:
            self._admit_batch()
        self._nodes.refresh()
        return True

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        if task := self._schedule.take(self._capacity.free_slots):
            shape = self._capacity.shape(task)
        elif self._warm_ups:
            shape = self._warm_ups.pop()
        else:
            return None
        if task and shape in self._warm_ups:
            self._warm_ups.remove(shape)
        threads = self._capacity.threads(task) if task else 1
        width = self._capacity.width(task) if task else 1
        if task and self._schedule.is_last_try(task):
            # It may have lacked only the memory that its neighbours took.
            shape, width = self._capacity.whole_node(shape), 1
        self._capacity.running[shape] += width
        self._handed[trial_id] = Handed(task, shape, width, time.monotonic())
        return {"task": Parcel(task), "threads": threads, **self._nodes.places, **shape._asdict()}

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        if task := self._handed[trial_id].task:
            self._schedule.advance(task, result["share"])

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        handed = self._handed.pop(trial_id)
        self._capacity.running[handed.shape] -= handed.width
        self._ended.append((handed, None if error else result))

    def acquit(self, trial_id: str) -> None:
        """Note that the trial's worker had died while it was idle."""
        self._handed[trial_id].is_innocent = True

    def _admit_batch(self) -> None:
        """Refuse new nodes that could not run, before any of them does."""
        nodes = list(self._schedule.open_nodes())
        widths: dict[Shape, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        for node in nodes:
            widths[self._capacity.shape(Task([node]))][node.stage].add(node.pack or node.key)
        self._nodes.require(nodes)
        # Slots that the narrow top of the tree leaves free can do their imports meanwhile.
        if not self._batches_seen and not self._nodes.cluster and len(widths) == 1:
            ((shape, packs),) = widths.items()
            widest = max((len(each) for s, each in packs.items() if s != "measure"), default=0)
            self._warm_ups = [shape] * min(widest, self._capacity.slots(shape))
        self._batches_seen = self._schedule.batches

    def _settle(self, handed: Handed, result: dict[str, Any] | None) -> None:
        if handed.task is None:
            return
        failures = result["failures"].open() if result else {}
        if failures or not result:
            self._nodes.refresh(now=True)
        if not result:
            is_innocent = handed.is_innocent or self._nodes.lost_since(handed.when)
            self._schedule.retry(handed.task, blamed=not is_innocent)
        elif failures and self._nodes.joined_since(result["node"], handed.when):
            self._schedule.retry(handed.task, blamed=False)
        else:
            self._schedule.finish(handed.task, failures)


def run_schedule(schedule: Schedule, nodes: Nodes, trial: type[StageTrial] = StageTrial) -> None:
    """Compute all of a schedule on the Ray that this process is connected to."""
    searcher = StageSearcher(schedule, nodes)
    patience = SECONDS_IDLE_ON_CLUSTER if nodes.cluster else math.inf
    with (
        tempfile.TemporaryDirectory(prefix="fairsweep-") as folder,
        environment(TUNE_SETTINGS),
        closing(Controller(trial, searcher, folder, patience)) as controller,
    ):
        while searcher.catch_up():
            controller.step()
