"""MLflow's web page for a workspace."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable

from fairsweep.errors import InputError
from fairsweep.store.record import SweepRecord
from fairsweep.store.workspace import Workspace
from fairsweep.tracking.client import experiment_id, fault_text, open_client, tracking_uri
from fairsweep.tracking.content import safe_key
from fairsweep.tracking.database import ARTIFACTS, is_own_database, recovering, say, writable
from fairsweep.tracking.experiments import FRONT_TAG
from fairsweep.tracking.mirror import catch_up

LOOPBACK = "127.0.0.1"
VIEW = "fairsweep"


def serve(workspace: Workspace, name: str, port: int, on_ready: Callable[[str], None]) -> int:
    """Bring MLflow up to date, tell `on_ready` the sweep's address, and serve until stopped."""
    with writable(workspace) as home:
        if home is not workspace:
            say("The workspace is read-only, so this is a copy: changes in the page are not kept.")
        on_ready(f"http://{LOOPBACK}:{port}{runs_page(workspace, name, home)}")
        arguments, environment = _server_command(home, port)
        if home is workspace:
            os.execve(arguments[0], arguments, environment)
        # This process stays, to remove the copy.
        with subprocess.Popen(arguments, env=environment, cwd=home.folder) as server:
            for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                signal.signal(stop, lambda *_: server.terminate())
        return max(server.returncode, 0)


def runs_page(workspace: Workspace, name: str, home: Workspace) -> str:
    """Save a view of the sweep's runs with the columns that matter; return its path on the host."""
    try:
        view = _view(workspace.record(name))
    except InputError as error:
        say(f"{error}\nThe page shows what MLflow has of {name}.")
        view = {}

    def prepare() -> str:
        client = open_client(home)
        catch_up(workspace, workspace.names() if is_own_database() else (), home)
        experiment = experiment_id(client, home, name, to_write=False)
        client.search_runs([experiment])  # damage shows only when it is read
        client.set_experiment_tag(experiment, f"mlflow.sharedViewState.{VIEW}", json.dumps(view))
        return experiment

    try:
        experiment = recovering(home, prepare)
    except Exception as error:
        fix = "Check the workspace's disk, and MLFLOW_TRACKING_URI if it is set."
        raise InputError(f"cannot open MLflow: {fault_text(error)}", fix) from None
    return (
        f"/#/experiments/{experiment}/runs?viewStateShareKey={VIEW}&workflowType=machine_learning"
    )


def _server_command(workspace: Workspace, port: int) -> tuple[list[str], dict[str, str]]:
    """Return the arguments and the environment of a server that only this machine can reach."""
    arguments = ["server", "--host", LOOPBACK, "--port", str(port), "--workers", "1"]
    arguments += ["--uvicorn-opts", "--log-level warning"]
    variables = {
        # Not an argument, where other users of the machine could read its password.
        "MLFLOW_BACKEND_STORE_URI": tracking_uri(workspace),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # saves a dozen processes
    }
    artifacts = str(workspace.folder / ARTIFACTS)
    arguments += ["--no-serve-artifacts", "--default-artifact-root", artifacts]
    return [sys.executable, "-m", "mlflow", *arguments], {**os.environ, **variables}


def _view(record: SweepRecord) -> dict[str, object]:
    varied = dict.fromkeys(key for point in record.points.values() for key in point.params)
    names = [f"{o.metric}/{o.attribute}" if o.attribute else o.metric for o in record.objectives]
    metrics = [
        f"metrics.`{safe_key(f'{split}/{name}')}`"
        for split in ("val", "test")
        for name in (*names, "fpr")
    ]
    params = [f"params.`{safe_key(key)}`" for key in varied]
    return {
        "selectedColumns": [*metrics, *params, f"tags.`{FRONT_TAG}`"],
        "orderByKey": metrics[0],
        "orderByAsc": not record.objectives[0].higher_is_better,
    }
