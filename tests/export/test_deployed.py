"""An exported model gives the sweep's own results, wherever it runs."""

import json
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import safetensors.torch
from PIL import Image
from sklearn.metrics import roc_auc_score

import fairsweep
from fairsweep.tracking.client import open_client, tracking_uri

SCOPES = ("head", "full")
# A module that is None in `sys.modules` cannot be imported.
PREDICT_ALONE = """
import sys
sys.modules.update(ray=None, mlflow=None, optuna=None)
from fairsweep.cli import app
for model in ("head", "full"):
    app(["predict", model, sys.argv[1], "--out", f"{model}.csv"], standalone_mode=False)
"""
PYFUNC_ALONE = """
import json, sys
sys.modules.update(fairsweep=None, torch=None)
import mlflow, numpy as np, pandas as pd
from PIL import Image
mlflow.set_tracking_uri(sys.argv[1])
paths, answers = pd.read_csv("paths.csv"), {}
files = pd.DataFrame({"image": [open(path, "rb").read() for path in paths["path"]]})
pixels = np.stack([Image.open(path).convert("RGB") for path in paths["path"]])
for uri in sys.argv[2:]:
    model = mlflow.pyfunc.load_model(uri)
    answers[uri] = [model.predict(given).to_dict("list") for given in (paths, files, pixels)]
json.dump(answers, open("answers.json", "w"))
"""


@pytest.fixture(scope="module")
def predicted(tmp_path_factory, exported, manifest):
    """The folder in which a fresh process, with copies of the models alone, wrote its scores."""
    folder = tmp_path_factory.mktemp("elsewhere")
    for scope in SCOPES:
        shutil.copytree(exported[scope][0], folder / scope)
    subprocess.run([sys.executable, "-c", PREDICT_ALONE, manifest], cwd=folder, check=True)
    assert {path.stem for path in folder.iterdir()} == {*SCOPES, ".fairsweep-files"}
    return folder


def rows_of(predicted, scope, split):
    return pd.read_csv(predicted / f"{scope}.csv").query("split == @split")


@pytest.mark.parametrize("scope", SCOPES)
def test_predict_gives_the_sweeps_auc_and_fpr(both_scopes, predicted, scope):
    for split in ("val", "test"):
        where = {"variant": scope, "split": split, "level": 0, "attribute": None}
        own = fairsweep.results(where=where, workspace=both_scopes.workspace.folder)
        own = own[own["threshold"].fillna("matched") == "matched"].set_index("metric")["value"]
        rows = rows_of(predicted, scope, split)
        assert own["auc"] > 0.6
        assert roc_auc_score(rows["label"], rows["score"]) == pytest.approx(own["auc"], abs=0.002)
        # A sweep in bfloat16 may have had an image or two on the threshold's other side.
        assert rows.query("label == 0")["flagged"].mean() == pytest.approx(own["fpr"], abs=0.016)


def test_score_reads_what_predict_wrote(predicted):
    found = fairsweep.score(predicted / "head.csv").query("split == 'test' and metric == 'auc'")
    rows = rows_of(predicted, "head", "test")
    assert found["value"].iloc[0] == pytest.approx(roc_auc_score(rows["label"], rows["score"]))
    assert "intersection" in set(found["attribute"])


@pytest.mark.parametrize("scope", SCOPES)
def test_onnx_runtime_gives_the_same_scores(predicted, manifest, scope):
    rows, folder = rows_of(predicted, scope, "test"), predicted / scope
    steps = json.loads((folder / "model.json").read_text())["spec"]["preprocessing"]
    size, method = (steps["image_size"],) * 2, Image.Resampling[steps["interpolation"].upper()]
    images = [Image.open(manifest.parent / path).resize(size, method) for path in rows["path"]]
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    scores, flagged = session.run(["score", "flagged"], {"images": np.stack(images)})
    np.testing.assert_allclose(scores, rows["score"], atol=1e-4)
    assert flagged.tolist() == rows["flagged"].astype(bool).tolist()
    assert session.run(["score"], {"images": np.stack(images[:1])})[0].shape == (1,)


def test_mlflow_gives_the_same_scores_without_fairsweep(
    both_scopes, exported, predicted, manifest, tmp_path
):
    rows = {scope: rows_of(predicted, scope, "test")[:40] for scope in SCOPES}
    (f"{manifest.parent}/" + rows["head"][["path"]]).to_csv(tmp_path / "paths.csv")
    scope_of = {str(predicted / scope / "mlflow"): scope for scope in SCOPES}
    scope_of |= {exported[scope][1]["mlflow_uri"]: scope for scope in SCOPES}
    version = open_client(both_scopes.workspace).get_model_version("faces", 1)
    scope_of[f"runs:/{version.run_id}/model"] = "head"
    command = [sys.executable, "-c", PYFUNC_ALONE, tracking_uri(both_scopes.workspace), *scope_of]
    subprocess.run(command, cwd=tmp_path, check=True)
    answers = json.loads((tmp_path / "answers.json").read_text())
    for uri, scope in scope_of.items():
        for answer in answers[uri]:
            np.testing.assert_allclose(answer["score"], rows[scope]["score"], atol=1e-4)
            assert answer["flagged"] == rows[scope]["flagged"].astype(bool).tolist()


@pytest.mark.parametrize("scope", SCOPES)
def test_the_weights_have_the_mask_applied(exported, scope):
    state = safetensors.torch.load_file(exported[scope][0] / "model.safetensors")
    masked = state["mask"] == 0
    assert masked.sum() == 2 * round(0.1 * len(masked))
    assert not state["head.weight"][:, masked].any()


def test_an_export_is_a_checkpoint_for_another_sweep(exported, tmp_path, write_sweep, launch_here):
    folder, entry = exported["head"]
    model = {"checkpoint": str(folder / "model.safetensors"), "image_size": None}
    sweep = write_sweep(tmp_path, set={"model": model, "train.epochs": 0})
    (point,) = launch_here(sweep, workspace=tmp_path / "workspace").front
    assert point.test[0, 0] == pytest.approx(entry["test"][0], abs=0.002)


@pytest.mark.slow
def test_exporting_again_logs_and_registers_nothing_new(both_scopes, exported, tmp_path):
    workspace = both_scopes.workspace
    options = {"points": "head", "register": "faces", "workspace": workspace.folder}
    (entry,) = fairsweep.export(out=tmp_path, **options)
    assert entry["mlflow_uri"] == exported["head"][1]["mlflow_uri"]
    assert len(open_client(workspace).search_model_versions("name = 'faces'")) == 2
