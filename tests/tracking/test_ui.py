"""`fairsweep ui` on workspaces that are not in order."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from fairsweep.tracking.client import open_client
from fairsweep.tracking.ui import runs_page
from tests.tracking.rig import NAME, NOTE, assert_whole, finish, ids_in


@contextmanager
def read_only(folder):
    """Permissions do not stop root, so this is a mount that only the command sees."""
    script = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && cd "$0" && exec "$@"'
    prefix = ["unshare", "--mount", "sh", "-c", script, str(folder)]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("mounting is not permitted")
    yield prefix


def served_runs(space, scratch, prefix=()):
    """Return the runs on the page that `ui` links to, each of which must offer its rows."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def fetch(path, body=None):
        url, kind = f"http://127.0.0.1:{port}/{path}", {"Content-Type": "application/json"}
        request = Request(url, body and json.dumps(body).encode(), kind)
        with build_opener(ProxyHandler({})).open(request) as answer:
            return answer.read()

    scratch.mkdir()
    command = [sys.executable, "-m", "fairsweep", "ui", f"--port={port}", "--workspace"]
    ui = subprocess.Popen(
        [*prefix, *command, space.folder],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env={**os.environ, "TMPDIR": str(scratch)},
    )
    try:
        said, runs = "", None
        while not (link := re.search(r"/experiments/(\d+)/", said)):
            said += (line := ui.stdout.readline())
            assert line, said
        while runs is None and ui.poll() is None:
            time.sleep(0.2)
            with suppress(OSError):
                found = fetch("api/2.0/mlflow/runs/search", {"experiment_ids": [link[1]]})
                runs = json.loads(found)["runs"]
        for run in runs:
            rows = fetch(f"get-artifact?run_id={run['info']['run_id']}&path=rows.parquet")
            assert rows.startswith(b"PAR1")
    finally:
        ui.terminate()
        said += ui.communicate(timeout=60)[0]
    assert "Traceback" not in said and not list(scratch.glob("fairsweep*"))
    return runs


@pytest.mark.parametrize("is_damaged", [False, True])
@pytest.mark.slow
def test_a_read_only_workspace_is_served_from_a_copy(space, tmp_path, is_damaged):
    finish(space)
    open_client(space).set_tag(min(ids_in(space).values()), NOTE, "mine")
    if is_damaged:
        (space.folder / "mlflow.db").write_text("not a database" * 100)
    with read_only(space.folder) as prefix:
        runs = served_runs(space, tmp_path / "scratch", prefix)
    assert len(runs) == 8  # with the two base models
    assert is_damaged or any({"key": NOTE, "value": "mine"} in run["data"]["tags"] for run in runs)


@pytest.mark.slow
def test_a_damaged_database_is_served_anew(space, tmp_path):
    (space.folder / "mlflow.db").write_text("not a database" * 100)
    assert len(served_runs(space, tmp_path / "scratch")) == 8
    assert len(list(space.folder.glob("mlflow-*/mlflow.db"))) == 1


def test_every_sweep_comes_back_and_outlasts_a_damaged_record_and_store(space):
    space.save(space.record().model_copy(update={"name": "other"}))
    runs_page(space, NAME, space)
    (space.folder / "mlflow.db").unlink()
    page = runs_page(space, NAME, space)
    assert_whole(space)
    before = ids_in(space), ids_in(space, "other")
    (space.sweep_folder(NAME) / "record.json").write_text("{")
    shutil.rmtree(space.folder / "store")
    assert runs_page(space, NAME, space) == page
    assert (ids_in(space), ids_in(space, "other")) == before and len(
        before[1]
    ) == 6 + 2  # with the bases
