"""The launches now at work in a workspace, so that another shell can see and stop them."""

import dataclasses
import json
import os
import socket
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Literal

import psutil
from filelock import FileLock, Timeout

from fairsweep.files import replacing
from fairsweep.store.workspace import Workspace

JOB = "FAIRSWEEP_JOB"

State = Literal["planning", "waiting", "running"]


@dataclasses.dataclass(frozen=True)
class Driver:
    """`born` tells the process from a later one with its id. `job` is its Ray job, if any.

    `trainings` says how far each of its running trainings is.
    """

    sweep: str
    state: State
    host: str
    pid: int
    born: float
    job: str | None
    trainings: Sequence[dict[str, Any]] = ()

    def process(self) -> psutil.Process | None:
        """Return the process, if it is on this machine."""
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(self.pid)
            if self.host == socket.gethostname() and abs(process.create_time() - self.born) < 2:
                return process
        return None


@contextmanager
def announced(workspace: Workspace, sweep: str) -> Iterator[Callable[..., None]]:
    """List this process as a driver. Yields a function that takes its state and trainings."""
    file = workspace.folder / "drivers" / f"{uuid.uuid4().hex}.json"
    who = socket.gethostname(), os.getpid(), psutil.Process().create_time()

    def set_state(state: State, trainings: Sequence[dict[str, Any]] = ()) -> None:
        driver = Driver(sweep, state, *who, os.environ.get(JOB), trainings)
        with replacing(file) as partial:
            partial.write_text(json.dumps(dataclasses.asdict(driver)))

    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        # The lock dies with the process, so it shows from any machine whether that still lives.
        with FileLock(file.with_suffix(".lock")):
            set_state("planning")
            yield set_state
    finally:
        for path in (file, file.with_suffix(".lock")):
            path.unlink(missing_ok=True)


def drivers(workspace: Workspace) -> list[Driver]:
    """Return the living drivers, the oldest first."""
    living = []
    for file in (workspace.folder / "drivers").glob("*.json"):
        try:
            with FileLock(file.with_suffix(".lock"), blocking=False):
                file.unlink(missing_ok=True)
            file.with_suffix(".lock").unlink(missing_ok=True)
        except Timeout:
            with suppress(FileNotFoundError):
                living.append(Driver(**json.loads(file.read_bytes())))
    return sorted(living, key=lambda driver: driver.born)
