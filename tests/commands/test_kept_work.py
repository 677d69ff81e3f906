"""No command loses finished runs or the user's files, or acts on a sweep that was not meant."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

import fairsweep
from fairsweep.store.workspace import Workspace
from fairsweep.tracking.client import open_client

SWEEP = {"set": {"decouple.iterations": 2}, "grid": {"align.lambda": [0, 1, 10]}, "seeds": [0, 1]}
NAME = "sweep-tiny"


@pytest.fixture
def workspace(tiny, tmp_path):
    return shutil.copytree(tiny.results.workspace.folder, tmp_path / "workspace")


@pytest.fixture
def sweep(write_sweep, tmp_path):
    return write_sweep(tmp_path, **SWEEP)


def mlflow_runs(workspace, name):
    client = open_client(Workspace(workspace))
    experiment = client.get_experiment_by_name(name).experiment_id
    return client.search_runs([experiment], "tags.kind = 'point'")


@pytest.mark.parametrize("overrides", [{"train.epochs": 1}, {}], ids=["retrained", "fewer seeds"])
def test_a_launch_keeps_the_runs_that_it_would_drop(sweep, workspace, launch_here, overrides):
    rows, said = fairsweep.results(workspace=workspace), []
    observer = fairsweep.api.launching.Observer()
    observer.say = said.append
    launch_here(sweep, overrides=overrides, seeds=[0], workspace=workspace, observer=observer)
    (edition,) = set(Workspace(workspace).names()) - {NAME}
    assert any(f"kept as {edition}" in text for text in said)
    assert fairsweep.status(workspace=workspace)["name"] == NAME
    assert [len(mlflow_runs(workspace, name)) for name in (edition, NAME)] == [6, 3]

    fairsweep.clean(free=True, workspace=workspace)
    pd.testing.assert_frame_equal(fairsweep.results(edition, workspace=workspace), rows)
    assert fairsweep.export(edition, out=workspace / "out", pick="knee", workspace=workspace)
    fairsweep.clean(free=True, forget=[edition], workspace=workspace)
    assert len(Workspace(workspace).store().sizes("train")) == 1


def test_a_launch_that_drops_nothing_keeps_no_edition(sweep, workspace, launch_here, write_sweep):
    wider = write_sweep(sweep.parent, **SWEEP | {"grid": {"align.lambda": [0, 1, 2, 10]}})
    launch_here(wider, workspace=workspace)
    assert Workspace(workspace).names() == [NAME]


def test_the_latest_sweep_is_no_smoke_test_and_survives_a_copy(sweep, workspace, launch_here, cli):
    launch_here(sweep, name="a", workspace=workspace)
    launch_here(sweep, smoke=True, workspace=workspace)
    for age, name in enumerate(["a", f"{NAME}-smoke", NAME]):  # the times that `cp -r` may give
        for file in (workspace / "sweeps" / name).iterdir():
            os.utime(file, (age, age))
    done = cli("export", "--pick", "knee", "--out", workspace / "out", "--workspace", workspace)
    assert "the latest sweep, a." in done.stderr and "from a;" in done.stdout
    assert json.loads((workspace / "out" / "index.json").read_text())[0]["sweep"] == "a"


def test_export_keeps_the_model_of_a_same_named_config_on_other_data(tiny, workspace, tmp_path):
    first, second, _ = tiny.results.record.points
    out, record = tmp_path / "out", tiny.results.record.model_copy(deep=True)
    fairsweep.export(out=out, points=f"{first}:0", workspace=workspace)
    before = (out / f"{first}-seed0" / "model.safetensors").read_bytes()
    # Ids leave files out, so other data gives the same id to another model.
    record.runs = [r.model_copy(update={"point": first}) for r in record.runs if r.point == second]
    Workspace(workspace).save(record)
    with pytest.raises(fairsweep.InputError, match="another model"):
        fairsweep.export(out=out, points=first, workspace=workspace)
    assert (out / f"{first}-seed0" / "model.safetensors").read_bytes() == before


@pytest.mark.parametrize("option", ["--csv", "--scores"])
def test_results_replaces_only_its_own_files(tiny, cli, tmp_path, option):
    file, folder = tmp_path / "mine.csv", tiny.results.workspace.folder
    words = ("results", "--where", "align.lambda=1", option, file, "--workspace", folder)
    file.write_text("path,score\n")
    done = cli(*words)
    assert (done.returncode, file.read_text()) == (2, "path,score\n")
    assert "--overwrite" in done.stderr
    assert [cli(*words, "--overwrite").returncode, cli(*words).returncode] == [0, 0]
    assert len(pd.read_csv(file)) > 100


def test_predict_replaces_only_its_own_files(tiny, tmp_path):
    folder, file = tiny.results.workspace.folder, tmp_path / "mine.csv"
    (entry, _) = fairsweep.export(out=tmp_path, pick="knee", workspace=folder)
    inputs = tmp_path / entry["folder"], next(folder.glob("cache/demo/*/images/*.png"))
    fairsweep.predict(*inputs, out=file)
    fairsweep.predict(*inputs, out=file)
    file.write_text("edited")
    with pytest.raises(fairsweep.InputError, match="would overwrite"):
        fairsweep.predict(*inputs, out=file)
    assert file.read_text() == "edited"


def test_clean_deletes_no_file_of_the_users(workspace):
    places = ("cache/store", "cache/store/train", "cache/pixels", f"sweeps/{NAME}")
    mine = [workspace / place / "mine.safetensors" for place in places]
    copy = workspace / "cache" / "store" / "train" / f"{'a' * 32}-{'b' * 8}.safetensors"
    for file in (*mine, copy):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("content")
    fairsweep.clean(free=True, forget=[NAME], workspace=workspace)
    assert all(map(Path.exists, mine))
    assert not copy.exists() and not list(workspace.glob("cache/pixels/*.rgb"))


def test_intervals_of_a_read_only_workspace(workspace, tiny):
    where = {"metric": "auc", "attribute": None, "level": 0}
    shutil.rmtree(workspace / "store" / "intervals", ignore_errors=True)
    if subprocess.run(["mount", "--bind", "-o", "ro", workspace, workspace]).returncode:
        pytest.skip("this user may not mount")
    try:
        rows = fairsweep.results(where=where, intervals=True, workspace=workspace)
    finally:
        subprocess.run(["umount", workspace], check=True)
    assert len(rows) == 12 and (rows["low"] < rows["value"]).all()


def test_intervals_of_a_damaged_workspace(workspace, tiny):
    run = tiny.results.record.runs[0]
    shutil.rmtree(workspace / "store" / "intervals", ignore_errors=True)
    os.truncate(workspace / "store" / f"{run.head}.safetensors", 20)
    where = {"metric": "auc", "attribute": None, "level": 0}
    rows = fairsweep.results(where=where, intervals=True, workspace=workspace)
    is_damaged = (rows["point"] == run.point) & (rows["seed"] == run.seed)
    assert rows["value"].notna().all() and rows["low"].isna().equals(is_damaged)
    assert run.head in rows.attrs["notes"][-1]


def test_results_has_rows_for_a_failed_point(write_sweep, workspace, launch_here, cli, tmp_path):
    sweep = write_sweep(tmp_path, grid={"train.lr": [0.004, 1e30]})
    (failed,) = launch_here(sweep, name="failing", workspace=workspace).failed
    rows = fairsweep.results(where={"point": failed.point, "metric": "f_fpr"}, workspace=workspace)
    assert set(rows["status"]) == {"failed"} and rows["value"].isna().all()
    lines = cli("results", "--workspace", workspace).stdout.splitlines()
    assert any(failed.point in line and "failed" in line for line in lines)
    printed = json.loads(cli("results", "--json", "--workspace", workspace).stdout)
    assert {row["status"] for row in printed if row["point"] == failed.point} == {"failed"}
