"""A worker process, which is one long Tune trial."""

import gc
import importlib
import os
import pickle
import signal
import socket
import sys
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import ray
from ray import tune

from fairsweep.engine.connect import USER_HOME
from fairsweep.engine.gpus import granting
from fairsweep.stages.context import Context
from fairsweep.stages.failure import Failure
from fairsweep.stages.progress import Progress
from fairsweep.stages.task import Task
from fairsweep.store.entries import Store
from fairsweep.store.keys import Key

SECONDS_BETWEEN_REPORTS = 1
# A new task waits for an idle worker's nap to end, and every nap costs the driver a report.
SHORTEST_NAP = 0.02


class Worker(tune.Trainable):
    """Holds one slot, and computes the tasks that the driver gives it, on a thread of its own.

    A Tune trial for each task would not do: Tune drops a process as soon as it is idle, and a
    new one spends seconds on imports.
    """

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> dict[str, float]:
        return {"cpu": config["cpus"], "gpu": config["gpus"]}

    def setup(self, config: dict[str, Any]) -> None:
        # Ray started under a HOME of its own; the user's holds their caches and cloud credentials.
        if USER_HOME in os.environ:
            os.environ["HOME"] = os.environ[USER_HOME]
        os.environ.update(granting(config["gpus"]))
        # Ray leaves every GPU visible to a worker that asked for none.
        if not config["gpus"]:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        # There is nothing to save, and Ray's handler would print stack traces as a launch ends.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        self._node = ray.get_runtime_context().get_node_id()
        self._thread, self._idle_since = ThreadPoolExecutor(1), time.monotonic()
        self._future: Future[dict[Key, Failure]] | None = None
        self._news: deque[Progress] = deque(maxlen=1)
        if config["warms_up"]:
            self._thread.submit(self.warm_up)

    def give(self, task: Task, threads: int) -> None:
        """Begin a task. The driver calls this, and Ray runs it between two steps."""
        self._future = self._thread.submit(self.compute, task, threads)

    def step(self) -> dict[str, Any]:
        """Report who this is, how far its task has come, or how that ended.

        Objects go as bytes, since Tune would walk, copy and save every part of them.
        """
        if not self.iteration:
            own = ray.get_runtime_context()
            return {"actor": pickle.dumps((own.current_actor, own.get_actor_id(), self._node))}
        if self._future is None:
            idle = time.monotonic() - self._idle_since
            time.sleep(min(SHORTEST_NAP + idle / 10, SECONDS_BETWEEN_REPORTS))
            return {}
        while not wait([self._future], SECONDS_BETWEEN_REPORTS).done:
            if self._news:
                return self._progress()
        ended, self._future, self._idle_since = self._future, None, time.monotonic()
        return {**self._progress(), "failures": pickle.dumps(ended.result())}

    def _progress(self) -> dict[str, bytes]:
        return {"progress": pickle.dumps(self._news.pop())} if self._news else {}

    def warm_up(self) -> None:
        """Import torch and the stages. That makes no garbage, and seeking it takes a second."""
        if "fairsweep.stages.fitting" not in sys.modules:
            gc.disable()
            importlib.import_module("fairsweep.stages.fitting")
            gc.freeze()
            gc.enable()

    def compute(self, task: Task, threads: int) -> dict[Key, Failure]:
        if task.first.uses_torch:
            self.warm_up()
        cache = Path(self.config["cache"]) if self._node == self.config["driver"] else node_cache()
        context = Context(Store(self.config["store"], cache), threads, self._news.append)
        return task.attempt(context)


def node_cache() -> Path:
    """Return the cache of a node other than the driver's. Nodes may share a home."""
    named = os.environ.get("FAIRSWEEP_NODE_CACHE")
    return Path(named or f"~/.cache/fairsweep/{socket.gethostname()}").expanduser()
