"""Opening the workspace's MLflow."""

import logging
import os
import re
import sqlite3
from contextlib import closing
from typing import Any

from filelock import FileLock

from fairsweep.privacy import stay_offline
from fairsweep.store.workspace import Workspace
from fairsweep.tracking.database import DATABASE, create, is_own_database, set_aside
from fairsweep.tracking.experiments import Experiment, OwnExperiment

# Faults that say nothing against the file.
PASSING = re.compile("is locked|is full|I/O error|readonly|unable to open")


def tracking_uri(workspace: Workspace) -> str:
    """Return `MLFLOW_TRACKING_URI`, or the workspace's database. It may hold a password."""
    database = (workspace.folder / DATABASE).as_posix()
    escaped = database.replace("%", "%25").replace("?", "%3F")
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{escaped}"


def open_experiment(workspace: Workspace, name: str) -> Experiment:
    client = open_client(workspace)
    found = experiment_id(client, workspace, name)
    return (
        OwnExperiment(client, found, workspace) if is_own_database() else Experiment(client, found)
    )


def open_client(workspace: Workspace) -> Any:
    stay_offline()
    # The default, seven tries, takes minutes to find that a server is down.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
    # It would print each run's URL, password and all, into a command's result.
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    from mlflow import MlflowClient

    # These would log, with a traceback, the faults that they also raise.
    for name in ("alembic", "mlflow.store.db"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    uri, file = tracking_uri(workspace), workspace.folder / DATABASE
    if not is_own_database():
        return MlflowClient(uri, uri)

    def connect() -> Any:
        if not (file.is_file() and file.stat().st_size):
            create(workspace)
        # MLflow keeps its connections by URI, and one to a file that has been replaced is no use.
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
    return re.sub(r"(?<=://)[^/\s]*@", "", f"{type(error).__name__}: {first_line}")[:300]


def experiment_id(client: Any, workspace: Workspace, name: str) -> str:
    """Return the sweep's experiment, which is made, or brought back from the bin, if need be."""
    experiment = client.get_experiment_by_name(name)
    if experiment is None:
        is_served = tracking_uri(workspace).startswith(("http", "databricks"))
        artifacts = None if is_served else (workspace.folder / "artifacts").as_uri()
        tags = {"mlflow.experimentKind": "custom_model_development"}
        return client.create_experiment(name, artifacts, tags)
    if is_own_database():
        _follow_workspace(workspace, experiment)
    if experiment.lifecycle_stage != "active":
        client.restore_experiment(experiment.experiment_id)
    return experiment.experiment_id


def _follow_workspace(workspace: Workspace, experiment: Any) -> None:
    """Point a moved or copied workspace at its own artifacts. MLflow has no call for this."""
    old, new = experiment.artifact_location, (workspace.folder / "artifacts").as_uri()
    if old == new:
        return
    values = {"old": old, "new": new, "id": experiment.experiment_id}
    with closing(sqlite3.connect(workspace.folder / "mlflow.db")) as database, database:
        for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
            change = f"UPDATE {table} SET {column} = replace({column}, :old, :new)"
            database.execute(f"{change} WHERE experiment_id = :id", values)
