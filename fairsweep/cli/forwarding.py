"""Sending a command to where its sweep lives: a cluster's head, or a Ray job."""

import enum
import functools
import os
import random
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from fairsweep.display.terminal import note, print_json
from fairsweep.errors import InputError

if TYPE_CHECKING:
    from fairsweep.api.remote import Remote
    from fairsweep.config.points import Sweep
    from fairsweep.engine.locate import Cluster
    from fairsweep.store.workspace import Workspace

Command = Callable[..., None]
Values = dict[str, Any]

READERS = ("results", "front", "export", "report", "ui", "debug", "status", "stop")
# The parameters that name what a command writes.
OUTPUTS = ("out", "csv", "scores")
# Those whose values may be `[LABEL=]FILE`.
SCORE_FILES = ("names", "scores")
PORTS_ON_HEAD = range(20_000, 30_000)
INTERRUPTED = 130
SECONDS_BETWEEN_LOOKS = 0.5


def forwarded(command: Command) -> Command:
    """Make a command that is about a sweep run where the sweep is."""
    routes = {"launch": _launch, "plan": _plan, "clean": _clean} | dict.fromkeys(READERS, _read)
    if (route := routes.get(command.__name__)) is None:
        return command

    @functools.wraps(command)
    def routed(**values: Any) -> None:
        if (status := route(command, values)) is None:
            return command(**values)
        raise typer.Exit(status)

    return routed


def _read(command: Command, values: Values) -> int | None:
    from fairsweep.api.remote import Remote

    name = values.get("name") or next(iter(values.get("names") or ()), None)
    space = _workspace(values)
    if remote := Remote.of(space, name):
        return _on_head(remote, command, values)
    if name is None and command.__name__ not in ("status", "stop") and space.names()[1:]:
        note(f"Using the latest sweep, {space.names()[-1]}.")
    return None


def _clean(command: Command, values: Values) -> int | None:
    from fairsweep.api.remote import Remote

    if not values["on_head"]:
        return None
    if (remote := Remote.latest(_workspace(values))) is None:
        raise InputError("this workspace has launched on no other machine.", "Leave out --head.")
    return _on_head(remote, command, values | {"on_head": False})


def _plan(command: Command, values: Values) -> int | None:
    from fairsweep.api.remote import Remote
    from fairsweep.engine.locate import find_cluster

    cluster = None
    # A plan needs no Ray, so only a cluster that it names itself has to answer.
    with suppress(*(() if values["address"] else (InputError,))):
        cluster = find_cluster(values["address"])
    if not (cluster and cluster.head):
        return None
    sweep, _ = _sweep(values)
    remote = Remote.on(cluster.head)
    remote.send_sweep(sweep, _workspace(values))
    return _on_head(remote, command, values | {"address": "local"})


def _launch(command: Command, values: Values) -> int | None:
    from fairsweep.api.remote import Remote
    from fairsweep.engine.locate import MACHINES, find_cluster

    cluster = find_cluster(values["address"])
    if not (values["detach"] or values["as_job"] or (cluster and cluster.head)):
        return None
    if cluster is None:
        fix = "Run `ray up cluster.yaml` first, or leave out --detach."
        raise InputError("a detached launch is a Ray job, and no cluster is up.", fix)
    sweep, name = _sweep(values)
    try:
        if not cluster.head:
            return _as_job(cluster, command, values, name)
        note(f"Using the cluster whose head is {cluster.address} (from {cluster.origin}).")
        remote = Remote.on(cluster.head)
        remote.send_sweep(sweep, _workspace(values))
        remote.note(_workspace(values), name, smoke=values["smoke"])
        there = values | {"address": "auto", "as_job": True}
        return _on_head(remote, command, there, {MACHINES: str(cluster.machines)})
    except KeyboardInterrupt:
        note("A job that has been submitted goes on. See `fairsweep status` and `fairsweep stop`.")
        return INTERRUPTED


def _as_job(cluster: "Cluster", command: Command, values: Values, name: str) -> int:
    """Submit the launch, and follow it: to its end, or with `--detach` past all its checks."""
    from fairsweep.config.layers import MIRROR
    from fairsweep.engine.jobs import Job
    from fairsweep.engine.locate import MACHINES
    from fairsweep.store.drivers import drivers

    space = _workspace(values)
    variables = {MACHINES: str(cluster.machines), "FAIRSWEEP_WORKSPACE": str(space.folder)}
    variables |= {MIRROR: os.environ[MIRROR]} if MIRROR in os.environ else {}
    plain = values | {"address": cluster.address, "detach": False, "as_job": False}
    job = Job(cluster, _arguments(command, plain), variables, space.sweep_folder(name) / "jobs")
    note(f"Submitted {name} as the Ray job {job.id}.")
    with job.log.open("rb") as log:
        while True:
            status = job.exit_status()
            sys.stderr.buffer.write(log.read())
            sys.stderr.flush()
            if status is not None:
                sys.stdout.buffer.write(job.output.read_bytes())
                return status
            states = [driver.state for driver in drivers(space) if driver.job == job.id]
            if values["detach"] and states not in ([], ["planning"]):
                break
            time.sleep(SECONDS_BETWEEN_LOOKS)
    if values["as_json"]:
        print_json({"name": name, "job": job.id})
    else:
        print(f"{name} goes on by itself. See `fairsweep status` and `fairsweep stop`.")
    return 0


def _on_head(
    remote: "Remote", command: Command, values: Values, variables: dict[str, str] | None = None
) -> int:
    from fairsweep.export.destination import Destination
    from fairsweep.files import OutputFile

    space, there, renamed = _workspace(values), dict(values), {}
    if "port" in values:  # others may be serving their own page from the head
        there["port"] = random.choice(PORTS_ON_HEAD)
        renamed[f"127.0.0.1:{there['port']}"] = f"127.0.0.1:{values['port']}"
    with ExitStack() as stack:
        for name, value in values.items():
            if isinstance(value, Path) and name in OUTPUTS:
                target = value
                if command.__name__ == "export":  # which overwrites only its own files
                    target = stack.enter_context(Destination(value).staging())
                elif command.__name__ == "results":
                    output = OutputFile(value, overwrite=values["overwrite"])
                    target = stack.enter_context(output.writing())
                there[name] = stack.enter_context(remote.outbox(target))
                renamed[there[name]] = str(value)
            elif isinstance(value, Path):
                there[name] = remote.path(space.folder if name == "workspace" else value)
            elif isinstance(value, list) and name in SCORE_FILES:
                there[name] = [_sent(remote, text, space) for text in value]
        return remote.run(
            _arguments(command, there),
            space,
            variables or {},
            renamed,
            interactive=values.get("pdb", False),
            tunnel=(values["port"], there["port"]) if "port" in values else None,
        )


def _sent(remote: "Remote", text: str, space: "Workspace") -> str:
    """Copy the file that a text names, if it does, and return the text to use on the head."""
    label, equals, file = text.rpartition("=")
    if not Path(file).is_file():
        return text
    remote.send([Path(file)], space)
    return f"{label}{equals}{remote.path(Path(file))}"


def _arguments(command: Command, values: Values) -> list[str]:
    """Return the command line that gives a command these values."""
    alone = typer.Typer(add_completion=False)
    alone.command()(command)
    options, arguments = [], []
    for parameter in typer.main.get_command(alone).params:
        value = values[str(parameter.name)]
        given = value if isinstance(value, list | tuple) else [] if value is None else [value]
        texts = [str(each.value if isinstance(each, enum.Enum) else each) for each in given]
        if parameter.param_type_name == "argument":
            arguments += texts
        elif isinstance(value, bool):
            options += (parameter.opts if value else parameter.secondary_opts)[:1]
        else:
            options += [f"{max(parameter.opts, key=len)}={text}" for text in texts]
    return [command.__name__, *options, "--", *arguments]


def _workspace(values: Values) -> "Workspace":
    from fairsweep.store.workspace import Workspace

    return Workspace(values["workspace"])


def _sweep(values: Values) -> "tuple[Sweep, str]":
    """Load the sweep, so that a mistake in it never leaves this machine. Also return its name."""
    from fairsweep.api.launching import prepare
    from fairsweep.planning.plan import refuse_credentials

    given = values["sweep"], values["config"], values["overrides"] or (), None
    sweep, planned = prepare(
        *given, values.get("name"), values.get("smoke", False), _workspace(values)
    )
    refuse_credentials(sweep.command_line.leaves.get(("store",)))
    return sweep, planned.record.name
