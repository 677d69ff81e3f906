"""Opening the workspace's MLflow."""

import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.request import url2pathname

from filelock import FileLock

from fairsweep.privacy import without_secrets
from fairsweep.store.workspace import Workspace
from fairsweep.tracking.database import ARTIFACTS, DATABASE, is_own_database, prepared, set_aside

RUN_TAG = "fairsweep.run"
# Faults that say nothing against the file.
PASSING = re.compile("is locked|is full|I/O error|readonly|unable to open")


def tracking_uri(workspace: Workspace) -> str:
    """Return `MLFLOW_TRACKING_URI`, or the workspace's database. It may hold a password."""
    database = (workspace.folder / DATABASE).as_posix()
    escaped = database.replace("%", "%25").replace("?", "%3F")
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{escaped}"


def open_client(workspace: Workspace) -> Any:
    # The default, seven tries, takes minutes to find that a server is down.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
    # It would print each run's URL, password and all, into a command's result.
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    from mlflow import MlflowClient, __version__

    # These would log, with a traceback, the faults that they also raise.
    for name in ("alembic", "mlflow.store.db"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    uri, file = tracking_uri(workspace), workspace.folder / DATABASE
    if not is_own_database():
        return MlflowClient(uri, uri)

    def connect() -> Any:
        with prepared(workspace, uri, __version__):
            # MLflow keeps its connections by URI, and one to a file since replaced is no use.
            own = f"{uri}?timeout=60.{file.stat().st_ino}"
            return MlflowClient(own, own)

    # Two processes that made the tables at once would each find them damaged.
    with FileLock(workspace.folder / "mlflow.lock"):
        try:
            return connect()
        except Exception as error:
            if isinstance(error, OSError | ImportError) or PASSING.search(str(error)):
                raise
            set_aside(workspace, f"cannot be opened ({fault_text(error)})")
        return connect()


def fault_text(error: Exception) -> str:
    """Return one line about a fault of MLflow, without any password in its address."""
    first_line = str(error).partition("\n")[0]
    return without_secrets(f"{type(error).__name__}: {first_line}")[:300]


def local_path(uri: str) -> Path:
    return Path(url2pathname(uri.removeprefix("file://")))


def runs_of(client: Any, experiment: str) -> Iterator[Any]:
    """Yield every run, deleted or not, the latest first."""
    from mlflow.entities import ViewType

    token = None
    while token != "":
        page = client.search_runs([experiment], "", ViewType.ALL, page_token=token)
        yield from page
        token = page.token or ""


def experiment_id(client: Any, workspace: Workspace, name: str, *, to_write: bool = True) -> str:
    """Return the sweep's experiment, which is made, or brought back from the bin, if need be."""
    old, artifacts = client.get_experiment_by_name(name), workspace.folder / ARTIFACTS
    if old is None:
        is_served = tracking_uri(workspace).startswith(("http", "databricks"))
        tags = {"mlflow.experimentKind": "custom_model_development"}
        return client.create_experiment(name, None if is_served else artifacts.as_uri(), tags)
    if old.lifecycle_stage != "active":
        client.restore_experiment(old.experiment_id)
    is_here = local_path(old.artifact_location).resolve() == artifacts.resolve()
    if is_here or not (to_write and is_own_database()):
        return old.experiment_id
    # The workspace has been moved or copied, and MLflow cannot change where a run keeps its files.
    client.rename_experiment(old.experiment_id, f"{name} (before move {old.experiment_id})")
    new = client.create_experiment(name, artifacts.as_uri(), old.tags)
    for run in runs_of(client, old.experiment_id):
        if run.info.lifecycle_stage == "active":
            _carry(client, run, new, artifacts / run.info.run_id / ARTIFACTS)
    return new


def _carry(client: Any, run: Any, experiment: str, files: Path) -> None:
    """Copy a run. One of the sweep's gets only its tags and files: the store has the rest."""
    from mlflow.entities import Param

    info, data = run.info, run.data
    new = client.create_run(experiment, info.start_time, data.tags).info.run_id
    if files.is_dir():
        client.log_artifacts(new, str(files))
    if RUN_TAG not in data.tags:
        metrics = [m for key in data.metrics for m in client.get_metric_history(info.run_id, key)]
        client.log_batch(new, metrics, [Param(*item) for item in data.params.items()])
    client.set_terminated(new, "SCHEDULED" if RUN_TAG in data.tags else info.status, info.end_time)
