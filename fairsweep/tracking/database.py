"""The workspace's `mlflow.db`: replacing a damaged one, and copying one that cannot be written."""

import logging
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from fairsweep.store.workspace import Workspace

T = TypeVar("T")
DATABASE, ARTIFACTS, RECEIPT = "mlflow.db", "artifacts", "mlflow-receipt"
DAMAGE = re.compile("not a database|malformed|no such (table|column)|Could not decode")


def is_own_database() -> bool:
    return not os.environ.get("MLFLOW_TRACKING_URI")


def recovering(workspace: Workspace, job: Callable[[], T]) -> T:
    """Do a job that opens MLflow. If it meets damage, do it again in a new database."""
    try:
        return job()
    except Exception as error:
        if not (is_own_database() and DAMAGE.search(str(error))):
            raise
    set_aside(workspace, "is damaged")
    return job()


def set_aside(workspace: Workspace, why: str) -> None:
    kept = tempfile.mkdtemp(prefix=time.strftime("mlflow-%Y-%m-%d-"), dir=workspace.folder)
    for file in _files(workspace):
        file.rename(Path(kept, file.name))
    logging.getLogger(__name__).warning(f"{DATABASE} {why}, so it is rebuilt. It stays in {kept}.")


def create(workspace: Workspace) -> None:
    """Start an empty database, of which no receipt is true."""
    for receipt in workspace.folder.glob(f"sweeps/*/{RECEIPT}"):
        receipt.unlink(missing_ok=True)
    (workspace.folder / DATABASE).touch()


@contextmanager
def writable(workspace: Workspace) -> Iterator[Workspace]:
    """Yield the workspace or, if it is read-only, a temporary copy of what MLflow keeps there."""
    folder = workspace.folder
    if all(os.access(path, os.W_OK) for path in (folder, *_files(workspace))):
        yield workspace
        return
    with tempfile.TemporaryDirectory(prefix="fairsweep-ui-") as copy:
        for file in (*_files(workspace), *folder.glob(f"sweeps/*/{RECEIPT}")):
            target = copy / file.relative_to(folder)
            target.parent.mkdir(parents=True, exist_ok=True)
            with suppress(PermissionError, IsADirectoryError):
                shutil.copyfile(file, target)
        Path(copy, ARTIFACTS).mkdir()
        for entry in (folder / ARTIFACTS).glob("*"):
            Path(copy, ARTIFACTS, entry.name).symlink_to(entry)
        yield Workspace(copy)


def _files(workspace: Workspace) -> list[Path]:
    """Return the database with its journals, which belong to it alone."""
    files = (workspace.folder / f"{DATABASE}{end}" for end in ("", "-journal", "-wal", "-shm"))
    return [file for file in files if file.exists()]
