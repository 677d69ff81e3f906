"""The workspace's `mlflow.db`: creating, upgrading, replacing and copying it."""

import filecmp
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from fairsweep.store.workspace import Workspace

T = TypeVar("T")
DATABASE, ARTIFACTS, RECEIPT = "mlflow.db", "artifacts", "mlflow-receipt"
VERSION = f"{DATABASE}-version"
DAMAGE = re.compile("not a database|malformed|no such (table|column)|Could not decode")

say = logging.getLogger(__name__).warning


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
    kept = _new_folder(workspace)
    for file in _files(workspace):
        file.rename(kept / file.name)
    say(f"{DATABASE} {why}, so it is rebuilt. It stays in {kept}.")


@contextmanager
def prepared(workspace: Workspace, uri: str, version: str) -> Iterator[None]:
    """Start a missing database, or upgrade another MLflow's, for a block that opens it."""
    file, noted = workspace.folder / DATABASE, workspace.folder / VERSION

    def state() -> bytes:
        with file.open("rb") as opened:  # SQLite's header counts the changes of the schema
            return version.encode() + opened.read(44)[40:].hex(":").encode()

    if not (file.is_file() and file.stat().st_size):
        for receipt in workspace.folder.glob(f"sweeps/*/{RECEIPT}"):
            receipt.unlink(missing_ok=True)
        file.touch()
    elif not noted.exists() or noted.read_bytes() != state():
        kept = _new_folder(workspace)
        for each in _files(workspace):
            shutil.copy(each, kept)
        subprocess.run([sys.executable, "-m", "mlflow", "db", "upgrade", uri], capture_output=True)
        if filecmp.cmp(file, kept / DATABASE, shallow=False):
            shutil.rmtree(kept)
        else:
            say(f"Upgrading {DATABASE} for MLflow {version}. A backup is in {kept}.")
    yield
    noted.write_bytes(state())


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


def _new_folder(workspace: Workspace) -> Path:
    return Path(tempfile.mkdtemp(prefix=time.strftime("mlflow-%Y-%m-%d-"), dir=workspace.folder))


def _files(workspace: Workspace) -> list[Path]:
    """Return the database with its journals and its noted version."""
    ends = ("", "-journal", "-wal", "-shm", "-version")
    return [file for end in ends if (file := workspace.folder / f"{DATABASE}{end}").exists()]
