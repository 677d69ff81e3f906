"""The verbs for a launch that another process drives: `status` and `stop`."""

import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from fairsweep.errors import InputError
from fairsweep.store.drivers import Driver, drivers
from fairsweep.store.record import Fault, SweepRecord
from fairsweep.store.workspace import Workspace

SECONDS_TO_STOP = 30


def status(name: str | None = None, *, workspace: str | Path | None = None) -> dict[str, Any]:
    """Say how a sweep stands; by default the one being launched, or else the latest.

    `state` is planning, waiting (for another launch), running, finished, or stopped.
    `trainings` has each running training's epoch, loss and validation AUC. `failures` has the
    traceback, the prints and the curves of each failure, with the runs that it ended.
    """
    space = Workspace(workspace)
    driver = next(iter(_drivers_of(space, name)), None)
    name = driver.sweep if driver else space.record(name).name
    counts: Counter[str] = Counter()
    failures = []
    if name in space.names():
        record = space.record(name)
        failures = _failures(record)
        headers = space.store(record.store).headers(run.measure for run in record.runs)
        counts.update(
            "failed" if run.failure else "done" if headers[run.measure] else "pending"
            for run in record.runs
        )
    logs = sorted((space.sweep_folder(name) / "jobs").glob("*.log"))
    return {
        "name": name,
        "state": driver.state if driver else "stopped" if counts["pending"] else "finished",
        "runs": counts.total(),
        **{outcome: counts[outcome] for outcome in ("done", "failed", "pending")},
        "trainings": list(driver.trainings) if driver else [],
        "failures": failures,
        "job": driver and driver.job,
        "log": str(logs[-1]) if logs and (driver is None or driver.job) else None,
    }


def stop(name: str | None = None, *, workspace: str | Path | None = None) -> list[str]:
    """End a sweep's launches, by default all in the workspace, and return the sweeps' names.

    What has been computed stays in the store.
    """
    space = Workspace(workspace)
    chosen = _drivers_of(space, name)
    if name and not chosen:
        space.record(name)
    processes = []
    for driver in chosen:
        if (process := driver.process()) is None:
            cause = f"{driver.sweep} is being launched from {driver.host}."
            raise InputError(cause, "Run `fairsweep stop` there.")
        processes.append(process)
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                end(process)
        processes = _outlasting(space, name)
    return [driver.sweep for driver in chosen]


def _failures(record: SweepRecord) -> list[dict[str, Any]]:
    ended = defaultdict(list)
    for run in record.runs:
        if run.failure:
            ended[run.fault, run.failure].append(run.name)
    faults = (record.faults.get(name or "") or Fault(reason=reason) for name, reason in ended)
    return [{"runs": r, **f.model_dump()} for r, f in zip(ended.values(), faults, strict=True)]


def _drivers_of(space: Workspace, name: str | None) -> list[Driver]:
    return [driver for driver in drivers(space) if name in (None, driver.sweep)]


def _outlasting(space: Workspace, name: str | None) -> list[psutil.Process]:
    """Wait for drivers to go. Their locks tell, where a process may linger as a zombie."""
    deadline = time.monotonic() + SECONDS_TO_STOP
    while (left := _drivers_of(space, name)) and time.monotonic() < deadline:
        time.sleep(0.1)
    return [process for driver in left if (process := driver.process())]
