"""What runs inside a Tune trial."""

import gc
import importlib
import os
import pickle
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import ray
from ray import tune

from fairsweep.engine.connect import USER_HOME
from fairsweep.stages.context import Context
from fairsweep.stages.execute import execute
from fairsweep.stages.failure import Failure
from fairsweep.stages.schedule import Task
from fairsweep.store.entries import Store
from fairsweep.store.keys import Key

SECONDS_BETWEEN_REPORTS = 1
SECRET_WORDS = ("SECRET", "TOKEN", "PASSWORD", "ACCESS_KEY", "API_KEY")
SHORTEST_SECRET = 8


class Parcel:
    """Keeps a value from Tune, which would walk, copy and print every part of it."""

    def __init__(self, value: Any) -> None:
        self._content = pickle.dumps(value)

    def open(self) -> Any:
        return pickle.loads(self._content)

    def __deepcopy__(self, memo: Any) -> "Parcel":
        return self

    def __repr__(self) -> str:
        return "parcel"


class StageTrial(tune.Trainable):
    """Computes one task on a thread of its own, so that it never waits for the driver.

    A trial with no task warms its worker up for later ones.
    """

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> dict[str, float]:
        return {"cpu": config["cpus"], "gpu": config["gpus"]}

    def setup(self, config: dict[str, Any]) -> None:
        # Ray started under a HOME of its own; the user's holds their caches and cloud credentials.
        if USER_HOME in os.environ:
            os.environ["HOME"] = os.environ[USER_HOME]
        # Ray leaves every GPU visible to a worker that asked for none.
        if not config["gpus"]:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        # There is nothing to save, and Ray's handler would print stack traces as a launch ends.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        self._thread = ThreadPoolExecutor(1)
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._share, self._future = 0.0, None
        return True

    def step(self) -> dict[str, Any]:
        node, reported = ray.get_runtime_context().get_node_id(), self._share
        future = self._future or self._thread.submit(self._work, node)
        self._future = future  # type: ignore[assignment]
        while not wait([future], SECONDS_BETWEEN_REPORTS).done:
            if self._share != reported:
                return {"share": self._share}
        return {"done": True, "node": node, "failures": Parcel(future.result())}

    def compute(self, task: Task, context: Context) -> dict[Key, Failure]:
        return execute(task, context)

    def warm_up(self) -> None:
        """Import torch and the stages. That makes no garbage, and seeking it takes a second."""
        if "fairsweep.stages.refit" not in sys.modules:
            gc.disable()
            importlib.import_module("fairsweep.stages.refit")
            gc.freeze()
            gc.enable()

    def _work(self, node: str) -> dict[Key, Failure]:
        config, task = self.config, self.config["task"].open()
        if task is None or task.stage != "measure":
            self.warm_up()
        if task is None:
            return {}
        cache = Path(config["cache"]) if node == config["driver"] else node_cache()
        context = Context(
            Store(config["store"], cache),
            threads=config["threads"],
            report=lambda share: setattr(self, "_share", share),
        )
        failures = self.compute(task, context)
        return {key: f._replace(reason=without_secrets(f.reason)) for key, f in failures.items()}


def node_cache() -> Path:
    """Return the cache of a node other than the driver's. Nodes may share a home."""
    named = os.environ.get("FAIRSWEEP_NODE_CACHE")
    return Path(named or f"~/.cache/fairsweep/{socket.gethostname()}").expanduser()


def without_secrets(text: str) -> str:
    """Blank the values of secret-looking variables, since a reason goes into records and MLflow."""
    for name, value in os.environ.items():
        if len(value) >= SHORTEST_SECRET and any(word in name.upper() for word in SECRET_WORDS):
            text = text.replace(value, f"<{name}>")
    return text
