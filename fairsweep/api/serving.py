"""The verb `ui`."""

import os
import socket
from collections.abc import Callable
from pathlib import Path

from fairsweep.errors import InputError
from fairsweep.store.workspace import Workspace
from fairsweep.tracking.client import tracking_uri
from fairsweep.tracking.ui import LOOPBACK, runs_page, serve


def ui(name: str | None, *, port: int, workspace: Path | None, say: Callable[[str], None]) -> int:
    """Serve MLflow's page until it is stopped, and return the exit status."""
    space = Workspace(workspace)
    names = space.names()
    # MLflow still has the runs of a sweep whose record is damaged.
    name = name or (names[-1] if names else None)
    if name is None or name not in names:
        name = space.record(name).name
    if tracking_uri(space).startswith(("http", "databricks")):
        say(f"MLFLOW_TRACKING_URI names a server. Open it, at {runs_page(space, name, space)}")
        return 0
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError as error:
        cause = f"cannot serve on port {port}: {os.strerror(error.errno or 0)}."
        raise InputError(cause, "Pass another with --port.") from None

    def on_ready(page: str) -> None:
        say(f"In a few seconds, {name} is at\n\n  {page}\n\nCtrl-C stops it.")

    return serve(space, name, port, on_ready)
