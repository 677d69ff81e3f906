"""The command `ui`."""

import os
import socket
from typing import Annotated

import typer

from fairsweep.cli.options import NameArgument, WorkspaceOption
from fairsweep.errors import InputError


def ui(
    name: NameArgument = None,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 5000,
    workspace: WorkspaceOption = None,
) -> None:
    """Serve MLflow's page for this workspace, to this machine only."""
    from fairsweep.store.workspace import Workspace
    from fairsweep.tracking.client import tracking_uri
    from fairsweep.tracking.ui import LOOPBACK, runs_page, server_command

    space = Workspace(workspace)
    record = space.record(name)
    if tracking_uri(space).startswith(("http", "databricks")):
        print(f"MLFLOW_TRACKING_URI names a server. Open it, at {runs_page(space, record)}")
        return
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError as error:
        cause = f"cannot serve on port {port}: {os.strerror(error.errno or 0)}."
        raise InputError(cause, "Pass another with --port.") from None
    page = f"http://{LOOPBACK}:{port}{runs_page(space, record)}"
    print(f"In a few seconds, {record.name} is at\n\n  {page}\n\nCtrl-C stops it.", flush=True)
    arguments, environment = server_command(space, port)
    os.execve(arguments[0], arguments, environment)
