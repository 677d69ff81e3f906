"""The verb `doctor`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairsweep.checkup.trial import Stopped, checking, checks, sweep_of
from fairsweep.checkup.verdicts import Check
from fairsweep.engine.executors import Executor, Inline, OnRay
from fairsweep.errors import InputError
from fairsweep.remote.locate import INLINE, MACHINES, find_cluster
from fairsweep.remote.mirror import Command, Remote
from fairsweep.store.record import SweepRecord
from fairsweep.store.workspace import Workspace


@dataclass(frozen=True)
class Diagnosis:
    checks: list[Check]

    @property
    def ready(self) -> bool:
        return all(check.state != "fault" for check in self.checks)


def doctor(
    config: str | Path | None = None,
    *,
    address: str | None = None,
    workspace: str | Path | None = None,
    say: Callable[[str], None] = lambda text: None,
) -> Diagnosis:
    """Check whether this machine or a cluster is ready for a launch. A fault does not raise.

    With a config, its store, its resources and its data are checked too.
    """

    def executor(record: SweepRecord) -> Executor:
        return Inline() if address == INLINE else OnRay(cluster, record, say)

    found = []
    try:
        with checking("workers", "Start the cluster, or pass `--address local`."):
            space, cluster = Workspace(workspace), find_cluster(address)
            if cluster and cluster.head:
                fix = "Use the command `fairsweep doctor`, which goes there, or `address='local'`."
                raise InputError(f"the cluster's head is {cluster.address}, not this machine.", fix)
        file = Path(config) if config else None
        for check in checks(file, space, executor, is_cluster=cluster is not None):
            found.append(check)
    except Stopped as stopped:
        found += stopped.args
    return Diagnosis(found)


def on_head(
    config: Path | None, address: str | None, workspace: Path | None, *flags: str
) -> int | None:
    """Run the command on a cluster's head and return its status; None if it is to run here."""
    try:
        cluster, space = find_cluster(address), Workspace(workspace)
        if not (cluster and cluster.head):
            return None
    except InputError:
        return None  # `doctor` reports it
    remote = Remote.on(cluster.head)
    if config:
        remote.send_sweep(sweep_of(config), space)

    def words(values: Mapping[str, Any]) -> list[str]:
        given = (f"--{name}={value}" for name, value in values.items() if value)
        return ["doctor", "--address=auto", *given, *flags]

    command = Command("doctor", {"config": config, "workspace": workspace}, words)
    return remote.run(command, {MACHINES: str(cluster.machines)})
