"""Sending a command to where its sweep lives: a cluster's head, or a Ray job.

Each route returns the command's exit status, or None if the command is to run here.
"""

from contextlib import suppress

from fairsweep.config.points import Sweep
from fairsweep.display.terminal import note
from fairsweep.errors import InputError
from fairsweep.remote.mirror import Command, Remote

INTERRUPTED = 130


def read(command: Command) -> int | None:
    space, values = command.workspace, command.values
    name = values.get("name") or next(iter(values.get("names") or ()), None)
    if remote := Remote.of(space, name):
        return remote.run(command)
    if name is None and command.name not in ("status", "stop") and space.names()[1:]:
        note(f"Using the latest sweep, {space.names()[-1]}.")
    return None


def clean(command: Command) -> int | None:
    if not command.values["on_head"]:
        return None
    if (remote := Remote.latest(command.workspace)) is None:
        raise InputError("this workspace has launched on no other machine.", "Leave out --head.")
    return remote.run(command.changed(on_head=False))


def plan(command: Command) -> int | None:
    from fairsweep.remote.locate import find_cluster

    cluster, address = None, command.values["address"]
    # A plan needs no Ray, so only a cluster that it names itself has to answer.
    with suppress(*(() if address else (InputError,))):
        cluster = find_cluster(address)
    if not (cluster and cluster.head):
        return None
    sweep, remote = _sweep(command)[0], Remote.on(cluster.head)
    remote.send_sweep(sweep, command.workspace)
    return remote.run(command.changed(address="local"))


def launch(command: Command) -> int | None:
    from fairsweep.remote.jobs import run_as_job
    from fairsweep.remote.locate import MACHINES, find_cluster

    values = command.values
    cluster = find_cluster(values["address"])
    if not (values["detach"] or values["as_job"] or (cluster and cluster.head)):
        return None
    if cluster is None:
        fix = "Run `ray up cluster.yaml` first, or leave out --detach."
        raise InputError("a detached launch is a Ray job, and no cluster is up.", fix)
    sweep, name = _sweep(command)
    try:
        if not cluster.head:
            return run_as_job(cluster, command, name)
        note(f"Using the cluster whose head is {cluster.address} (from {cluster.origin}).")
        remote = Remote.on(cluster.head)
        remote.send_sweep(sweep, command.workspace)
        remote.note(command.workspace, name, smoke=values["smoke"])
        there = command.changed(address="auto", as_job=True)
        return remote.run(there, {MACHINES: str(cluster.machines)})
    except KeyboardInterrupt:
        note("A job that has been submitted goes on. See `fairsweep status` and `fairsweep stop`.")
        return INTERRUPTED


def _sweep(command: Command) -> tuple[Sweep, str]:
    """Load the sweep, so that a mistake in it never leaves this machine. Also return its name."""
    from fairsweep.planning.plan import prepare, refuse_credentials

    values = command.values
    given = values["sweep"], values["config"], values["overrides"] or (), None, values.get("name")
    sweep, planned = prepare(*given, values.get("smoke", False), command.workspace)
    refuse_credentials(sweep.command_line.leaves.get(("store",)))
    return sweep, planned.record.name
