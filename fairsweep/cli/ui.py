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
    from fairsweep.tracking.ui import LOOPBACK, runs_page, serve

    space = Workspace(workspace)
    names = space.names()
    # MLflow still has the runs of a sweep whose record is damaged.
    name = name or (names[-1] if names else None)
    if name is None or name not in names:
        name = space.record(name).name
    if tracking_uri(space).startswith(("http", "databricks")):
        print(f"MLFLOW_TRACKING_URI names a server. Open it, at {runs_page(space, name, space)}")
        return
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError as error:
        cause = f"cannot serve on port {port}: {os.strerror(error.errno or 0)}."
        raise InputError(cause, "Pass another with --port.") from None

    def on_ready(page: str) -> None:
        print(f"In a few seconds, {name} is at\n\n  {page}\n\nCtrl-C stops it.", flush=True)

    raise typer.Exit(serve(space, name, port, on_ready))
