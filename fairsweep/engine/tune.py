"""Running a schedule as a Ray Tune experiment, in which each trial is a worker."""

import logging
import os
import tempfile
from collections import deque
from typing import Any

import ray
from ray import tune

from fairsweep.engine.connect import environment
from fairsweep.engine.dispatch import Dispatcher, Slot
from fairsweep.engine.executors import Refill, Work
from fairsweep.engine.machines import Machines
from fairsweep.engine.worker import Worker

# Launches resume from the store and show their own progress, so Tune saves and says nothing.
TUNE_SETTINGS = {
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),
    "TUNE_MAX_PENDING_TRIALS_PG": str(10**9),
}
# As its first trial starts, Tune would copy these into a runtime environment, which Ray logs.
AWS_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SECURITY_TOKEN", "AWS_SESSION_TOKEN")


class Staffing(tune.search.Searcher, tune.Stopper):
    """As a searcher it starts the workers that the dispatcher wants, and as a stopper ends them."""

    def __init__(self, dispatcher: Dispatcher, places: dict[str, str]) -> None:
        super().__init__()
        self._dispatcher, self._places = dispatcher, places
        self._slots: dict[str, Slot] = {}
        self._reports: deque[tuple[Slot, dict[str, Any] | None]] = deque()
        self._hidden: dict[str, str] = {}

    def run(self, worker: type[Worker], folder: str) -> None:
        saves = tune.CheckpointConfig(checkpoint_at_end=False)
        how = tune.RunConfig(storage_path=folder, stop=self, verbose=0, checkpoint_config=saves)
        search, blamed = tune.TuneConfig(search_alg=self, num_samples=-1), []
        try:
            tune.Tuner(worker, tune_config=search, run_config=how).fit()
        except RuntimeError as error:
            # Tune gives up when Ray kills one worker for lack of memory. The message names it.
            if not isinstance(error.__cause__, ray.exceptions.RayError):
                raise
            slots = list(self._dispatcher.slots)
            blamed = [s for s in slots if s.booking and s.actor_id in str(error)] or slots
        finally:
            self._kill_workers()
            os.environ.update(self._hidden)
        for slot in list(self._dispatcher.slots):
            self._dispatcher.lose(slot, blamed=slot in blamed)

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        begun = set(self._slots.values())
        if not (slot := next((s for s in self._dispatcher.slots if s not in begun), None)):
            return None
        if not begun:
            self._hidden = {name: os.environ.pop(name) for name in AWS_KEYS if name in os.environ}
        self._slots[trial_id] = slot
        return {"warms_up": slot.warms_up, **slot.shape._asdict(), **self._places}

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        self._reports.append((self._slots[trial_id], result))

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self._reports.append((self._slots[trial_id], None))

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return self._slots[trial_id] not in self._dispatcher.slots

    def stop_all(self) -> bool:
        """Do the driver's work. Tune asks at every step, and lets exceptions through from here."""
        os.environ.update(self._hidden)
        self._hidden, is_over = {}, True
        try:
            while self._reports:
                slot, report = self._reports.popleft()
                if slot in self._dispatcher.slots:
                    self._dispatcher.hear(slot, report) if report else self._dispatcher.lose(slot)
            is_over = not self._dispatcher.advance()
        finally:
            if is_over:  # Tune would wait for their tasks
                self._kill_workers()
        return is_over

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its settings

    def _kill_workers(self) -> None:
        for actor in filter(None, (slot.actor for slot in self._dispatcher.slots)):
            ray.kill(actor)


def run_on_tune(
    work: Work, refill: Refill, machines: Machines, worker: type[Worker] = Worker
) -> None:
    """Compute all of a schedule on the Ray that this process is connected to."""
    dispatcher, logger = Dispatcher(work, refill, machines), logging.getLogger("ray.tune")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with tempfile.TemporaryDirectory(prefix="fairsweep-") as folder, environment(TUNE_SETTINGS):
            while dispatcher.advance():  # a second experiment follows one that Tune gave up
                Staffing(dispatcher, machines.places).run(worker, folder)
    finally:
        logger.setLevel(level)
