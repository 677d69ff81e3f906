"""The command line, end to end, on the real Ray and MLflow."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import fairsweep
from fairsweep.store.workspace import Workspace
from fairsweep.tracking.client import open_client
from fairsweep.tracking.content import safe_key

ROOT = Path(__file__).resolve().parents[2]
SWEEP = {"set": {"decouple.iterations": 2}, "grid": {"align.lambda": [0, 1, 10]}, "seeds": [0, 1]}


def mlflow_runs(workspace):
    client = open_client(Workspace(workspace))
    experiment = client.get_experiment_by_name("sweep-tiny").experiment_id
    return client, client.search_runs([experiment], "tags.kind = 'point'")


def imported_by(*arguments, cwd=None):
    """Return the top-level packages that a command imports."""
    command = [sys.executable, "-X", "importtime", "-m", "fairsweep", *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}


@pytest.fixture(scope="module")
def launched(tmp_path_factory, write_sweep, cli):
    folder = tmp_path_factory.mktemp("launch") / "a 100% odd? folder"
    write_sweep(folder, **SWEEP)
    done = cli("launch", "sweep.yaml", cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder, done


def test_launch_shows_progress_and_ends_with_the_front_and_next_steps(launched):
    folder, done = launched
    assert "train 0/2" in done.stderr
    assert "Synthetic" in done.stderr
    assert "fairsweep export sweep-tiny" in done.stdout
    front = fairsweep.front(workspace=folder / "workspace")
    assert front
    assert all(point["point"] in done.stdout for point in front)


def test_ray_workers_give_the_results_of_a_single_process(launched, tiny):
    folders = (launched[0] / "workspace", tiny.results.workspace.folder)
    pd.testing.assert_frame_equal(*(fairsweep.results(workspace=folder) for folder in folders))


def test_mlflow_has_each_run_with_its_ladders_curves_and_rows(launched):
    workspace = launched[0] / "workspace"
    client, runs = mlflow_runs(workspace)
    assert len(runs) == 6
    (run,) = (r for r in runs if r.info.run_name == "lambda=10 seed=1")
    assert run.data.params["train.epochs"] == "4"
    rows = fairsweep.results(where={"align.lambda": 10, "seed": 1}, workspace=workspace)
    auc = rows[rows["attribute"].isna()].query("metric == 'auc' and split == 'test'")
    ladder = client.get_metric_history(run.info.run_id, "GN/studio/auc")
    assert {m.step: m.value for m in ladder} == dict(zip(auc["level"], auc["value"], strict=True))
    assert run.data.metrics["test/auc"] == auc["value"].iloc[0]
    for curve, epochs in (("train/classification", 4), ("align/alignment", 2)):
        assert len(client.get_metric_history(run.info.run_id, curve)) == epochs
    kept = pd.read_parquet(client.download_artifacts(run.info.run_id, "rows.parquet"))
    pd.testing.assert_series_equal(kept["value"], rows["value"])


def test_a_second_launch_starts_nothing_and_adds_no_run(launched):
    folder, _ = launched
    store = folder / "workspace" / "store"
    before = {file: file.stat().st_mtime_ns for file in store.rglob("*.safetensors")}
    assert not imported_by("launch", "sweep.yaml", cwd=folder) & {"ray", "torch", "mlflow"}
    assert {file: file.stat().st_mtime_ns for file in store.rglob("*.safetensors")} == before
    assert len(mlflow_runs(folder / "workspace")[1]) == 6


def test_mlflow_is_rebuilt_from_the_store(launched, tmp_path):
    ignored = shutil.ignore_patterns("mlflow.db*", "artifacts")
    folder = shutil.copytree(launched[0], tmp_path / "copy", ignore=ignored)
    assert fairsweep.launch(folder / "sweep.yaml", workspace=folder / "workspace").computed == {}
    assert len(mlflow_runs(folder / "workspace")[1]) == 6


def test_a_copied_workspace_keeps_its_artifacts_to_itself(launched, tmp_path):
    folder = shutil.copytree(launched[0], tmp_path / "copy")
    fairsweep.launch(folder / "sweep.yaml", workspace=folder / "workspace")
    _, runs = mlflow_runs(folder / "workspace")
    assert len(runs) == 6
    assert all(run.info.artifact_uri.startswith(folder.as_uri()) for run in runs)


def test_debug_computes_one_runs_missing_stages(launched, tmp_path):
    workspace = shutil.copytree(launched[0] / "workspace", tmp_path / "workspace")
    for stage in ("refit", "measure"):
        shutil.rmtree(workspace / "store" / stage)
    run = Workspace(workspace).record().runs[-1]
    assert fairsweep.debug("sweep-tiny", run.name, workspace=workspace) == {
        "refit": 2,
        "measure": 2,
    }
    assert set(fairsweep.results(workspace=workspace)["seed"]) == {run.seed}


def test_reading_commands_import_neither_torch_nor_ray(launched):
    assert not imported_by("--help") & {"torch", "ray", "pandas", "numpy"}
    assert not imported_by("results", cwd=launched[0]) & {"torch", "ray", "mlflow"}


def test_a_mistake_exits_with_2_and_no_traceback(launched, cli):
    done = cli("launch", "sweep.yaml", "--set", "train.epoch=3", "--json", cwd=launched[0])
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("--set: train.epoch: unknown key.\n  Did you mean 'epochs'?")


def test_plan_prints_one_json_document(launched, cli):
    plan = json.loads(
        cli("plan", "sweep.yaml", "--seeds", "0,1,2", "--json", cwd=launched[0]).stdout
    )
    assert (plan["points"], plan["runs"]) == (3, 9)
    assert plan["stages"]["train"] == {"total": 3, "cached": 2}


def test_smoke_runs_one_short_seed_under_its_own_name(write_sweep, launch_here, tmp_path):
    smoke = launch_here(write_sweep(tmp_path, **SWEEP), smoke=True, workspace=tmp_path / "w")
    assert (smoke.name, smoke.runs) == ("sweep-tiny-smoke", 3)
    run = smoke.results.record.runs[0]
    assert len(smoke.results.curves(run)["train/total"]) == 1
    assert len(smoke.results.table(smoke.results.suite(run).splits[0].table)) <= 16 * 16


def test_init_keeps_an_edited_file(tmp_path):
    written, _ = fairsweep.init(tmp_path)
    assert {tmp_path / "sweeps/lambda.yaml", tmp_path / "cluster.yaml"} <= set(written)
    (tmp_path / "configs/demo.yaml").write_text("mine")
    assert fairsweep.init(tmp_path) == ([], [tmp_path / "configs/demo.yaml"])
    assert (tmp_path / "configs/demo.yaml").read_text() == "mine"


@pytest.mark.parametrize("sweep", sorted((ROOT / "sweeps").glob("*.yaml")), ids=lambda f: f.stem)
def test_each_shipped_sweep_passes_plan(sweep, tiny):
    small = ["datasets.studio.scale=0.15", "datasets.street.scale=0.15"]
    assert (
        fairsweep.plan(sweep, overrides=small, workspace=tiny.results.workspace.folder)["points"]
        > 1
    )


def test_names_that_mlflow_refuses_are_spelt_out():
    from mlflow.utils.validation import _validate_metric_name

    names = ["a/ff++_50%/auc", "a/ff--_50%/auc", "a//b", "a/../b", "race=X", "a/", "é/(x)"]
    for name in names:
        _validate_metric_name(safe_key(name))
    assert len(set(map(safe_key, names))) == len(names)


@pytest.mark.slow
def test_the_demo_halves_the_gap_within_three_points_of_auc(tmp_path, launch_here):
    clean = {"evaluate.perturbations": [], "datasets.street": None}
    launch_here(ROOT / "sweeps/lambda.yaml", overrides=clean, workspace=tmp_path)
    where = {"metric": ["auc", "f_fpr"], "group": None, "threshold": ["matched", None]}
    rows = fairsweep.results(
        where=where | {"attribute": ["intersection", None]}, workspace=tmp_path
    )
    rows["lambda"] = [params["align.lambda"] for params in rows["params"]]
    means = rows.pivot_table("value", "lambda", ["split", "metric"])
    affordable = means[means["val", "auc"] >= means["val", "auc"][0] - 0.03]
    fairest = affordable["val", "f_fpr"].idxmin()
    assert means["test", "f_fpr"][fairest] <= means["test", "f_fpr"][0] / 2
