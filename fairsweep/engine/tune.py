"""Running a schedule as a Ray Tune experiment, in which each trial is a worker."""

import logging
import os
import signal
import tempfile
from collections import deque
from contextlib import ExitStack
from typing import Any

import ray
from ray import tune

from fairsweep.engine.connect import environment
from fairsweep.engine.dispatch import Dispatcher, Slot
from fairsweep.engine.executors import Refill, Work
from fairsweep.engine.machines import Machines
from fairsweep.engine.signals import handled
from fairsweep.engine.worker import Worker

# Launches resume from the store and show their own progress, so Tune saves and says nothing.
NEVER = "1000000000"
TUNE_SETTINGS = {
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": NEVER,
    "TUNE_MAX_PENDING_TRIALS_PG": NEVER,
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S": NEVER,
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S_AUTOSCALER": NEVER,
    "TUNE_WARN_THRESHOLD_S": NEVER,
}
# As its first trial starts, Tune would copy these into a runtime environment, which Ray logs.
AWS_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SECURITY_TOKEN", "AWS_SESSION_TOKEN")


class Experiment(tune.search.Searcher, tune.Stopper):
    """As a searcher it starts the workers that the dispatcher wants, and as a stopper ends them."""

    def __init__(self, dispatcher: Dispatcher, places: dict[str, str]) -> None:
        super().__init__()
        self._dispatcher, self._places = dispatcher, places
        self._slots: dict[str, Slot] = {}
        self._reports: deque[tuple[str, dict[str, Any] | None]] = deque()
        self._hidden: dict[str, str] = {}

    def run(self, worker: type[Worker], folder: str) -> None:
        tuner = tune.Tuner(
            worker,
            tune_config=tune.TuneConfig(search_alg=self, num_samples=-1),
            run_config=tune.RunConfig(
                storage_path=folder,
                stop=self,
                verbose=0,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        cause = ""
        try:
            tuner.fit()
        except RuntimeError as error:
            # Tune gives up when Ray kills one worker for lack of memory. The message names it.
            if not isinstance(error.__cause__, ray.exceptions.RayError):
                raise
            cause = str(error)
        finally:
            self._end()
        self._dispatcher.lose_all(cause)

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        slot = next((each for each in self._dispatcher.slots if not each.is_requested), None)
        if slot is None:
            return None
        if not self._slots:
            self._hidden = {name: os.environ.pop(name) for name in AWS_KEYS if name in os.environ}
        self._slots[trial_id], slot.is_requested = slot, True
        return {"warms_up": slot.warms_up, **slot.shape._asdict(), **self._places}

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        self._reports.append((trial_id, result))

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self._reports.append((trial_id, None))

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return self._slots[trial_id] not in self._dispatcher.slots

    def stop_all(self) -> bool:
        """Do the driver's work. Tune asks at every step, and only here lets exceptions through."""
        os.environ.update(self._hidden)
        self._hidden, is_over = {}, True
        try:
            while self._reports:
                trial_id, report = self._reports.popleft()
                if report is not None:
                    self._dispatcher.hear(self._slots[trial_id], report)
                elif (slot := self._slots[trial_id]) in self._dispatcher.slots:
                    self._dispatcher.lose(slot)
            is_over = not self._dispatcher.advance()
        finally:
            if is_over:
                self._end()
        return is_over

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its settings."""
        return {}

    def _end(self) -> None:
        """Kill the workers, for whose tasks Tune would wait."""
        os.environ.update(self._hidden)
        for slot in self._dispatcher.slots:
            if slot.actor:
                ray.kill(slot.actor)


def run_on_tune(
    work: Work, refill: Refill, machines: Machines, worker: type[Worker] = Worker
) -> None:
    """Compute all of a schedule on the Ray that this process is connected to."""
    dispatcher = Dispatcher(work, refill, machines)
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="fairsweep-"))
        stack.enter_context(environment(TUNE_SETTINGS))
        # Tune would keep its handler of this signal, and list the workers that died as errors.
        stack.enter_context(handled(signal.getsignal(signal.SIGUSR1), signal.SIGUSR1))
        logger = logging.getLogger("ray.tune")
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        while dispatcher.advance():  # a second experiment follows one that Tune gave up
            Experiment(dispatcher, machines.places).run(worker, folder)
