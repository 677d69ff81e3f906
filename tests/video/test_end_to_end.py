"""From FF++'s folders through `data extract`, a launch and an export to `predict`."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.special import expit, logit

import fairsweep
from fairsweep import InputError
from tests.video.clips import scene, write_video

REAL, FAKE = "original_sequences/youtube/c23/videos", "manipulated_sequences/Deepfakes/c23/videos"
SPLITS = {"train": [(0, 1), (2, 3)], "val": [(4, 5), (6, 7)], "test": [(8, 9), (10, 11)]}


@pytest.fixture(scope="module")
def study(tmp_path_factory, people, face_model, cli):
    folder = tmp_path_factory.mktemp("study")
    ffpp, groups = folder / "ffpp", ["path,gender,race"]
    (ffpp / "splits").mkdir(parents=True)
    for split, pairs in SPLITS.items():
        names = [[f"{a:03d}", f"{b:03d}"] for a, b in pairs]
        (ffpp / f"splits/{split}.json").write_text(json.dumps(names))
        for a, b in [*pairs, *(pair[::-1] for pair in pairs)]:
            files = {"real": f"{REAL}/{a:03d}.mp4", "fake": f"{FAKE}/{a:03d}_{b:03d}.mp4"}
            for label, file in files.items():
                frames = [scene((people[a][label], 60 + 3 * n, 50, 110)) for n in range(16)]
                write_video(ffpp / file, frames, options={"preset": "veryfast"})
                groups.append(f"ffpp/{file},{'ab'[a % 2]},any")
    (folder / "groups.csv").write_text("\n".join(groups))
    config = {
        "datasets": {"ffpp": {"manifest": "faces/manifest.csv"}},
        "model": {"backbone": "test_resnet", "pretrained": False, "image_size": 32},
        "train": {"epochs": 2, "batch_size": 16},
        "evaluate": {"perturbations": [], "min_group_size": 5},
        "resources": {"cpus": 1},
    }
    (folder / "mine.yaml").write_text(json.dumps(config))
    (folder / "sweep.yaml").write_text('{"config": "mine.yaml"}')
    cutting = ("--frames", 5, "--size", 48, "--margin", 1.5, "--face-model", face_model)
    for command in [
        ("data", "extract", "ffpp", "groups.csv", "--out", "faces", *cutting),
        ("launch", "sweep.yaml"),
        ("export", "--out", "exports", "--point", "base"),
    ]:
        done = cli(*command, cwd=folder)
        assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture(scope="module")
def export(study):
    return next((study / "exports").glob("*/model.json")).parent


@pytest.fixture(scope="module")
def model(export):
    return fairsweep.load_model(export)


def test_a_video_scores_as_the_crops_that_were_extracted(study, export, model, face_model, cli):
    rows = pd.read_csv(study / "faces/manifest.csv")
    assert rows.groupby(["split", "label", "gender"]).size().tolist() == [10] * 12
    own = rows[rows["video"] == f"{FAKE}/009_008"]
    assert own[["split", "forgery", "original"]].drop_duplicates().to_numpy().tolist() == [
        ["test", "deepfakes", f"{REAL}/009"]
    ]
    crop = json.loads((export / "model.json").read_text())["crop"]
    assert (crop["frames"], crop["size"], crop["margin"]) == (5, 48, 1.5)

    video, out = study / "ffpp" / FAKE / "009_008.mp4", study / "scores.csv"
    done = cli("predict", export, video, "--out", out, "--face-model", face_model)
    assert done.returncode == 0, done.stderr
    expected = model.score([study / "faces" / path for path in own["path"]])
    assert len(set(expected)) == 5
    (row,) = pd.read_csv(out).itertuples()
    assert row.score == pytest.approx(logit(expit(expected.astype(float)).mean()), abs=1e-6)
    assert (row.flagged, row.frames, row.label) == (row.score >= model.threshold, 5, 1)
    frames = fairsweep.predict(model, video, per_frame=True, face_model=face_model)
    assert frames["frame"].tolist() == [0, 3, 7, 11, 15]
    np.testing.assert_allclose(frames["score"], expected, atol=1e-6)


def test_photographs_are_cut_and_crops_are_not(model, people, face_model, tmp_path):
    face, folder = people[1]["real"], tmp_path / "in"
    write_video(folder / "e-empty.mp4", [scene()] * 3)
    pictures = {
        "a-crop.png": face,
        "b-large-crop.png": scene((face, 0, 40, 700), width=700, height=800),
        "c-photo.png": scene((face, 500, 100, 128), width=800, height=600),
        "d-wall.png": scene(width=800, height=600),
    }
    for name, pixels in pictures.items():
        Image.fromarray(pixels).save(folder / name)
    fairsweep.extract(folder / "c-photo.png", tmp_path, size=48, margin=1.5, face_model=face_model)
    scored = fairsweep.predict(model, folder, face_model=face_model)
    expected = [face, pictures["b-large-crop.png"], tmp_path / "crops/c-photo.png.png"]
    np.testing.assert_allclose(scored["score"], model.score(expected), atol=1e-6)
    assert scored.attrs["unreadable"] == [
        (str(folder / name), "no face was found in it") for name in ("d-wall.png", "e-empty.mp4")
    ]
    whole = fairsweep.predict(model, [folder / name for name in pictures], images="crops")
    np.testing.assert_allclose(whole["score"], model.score(list(pictures.values())), atol=1e-6)
    assert whole.columns.tolist() == ["path", "score", "flagged", "score_kind"]


def test_only_what_needs_the_face_detector_stops_without_it(study, export, tmp_path, monkeypatch):
    def offline():
        raise InputError("no hub.", "Pass --face-model FILE.")

    monkeypatch.setattr("fairsweep.video.detector._from_hub", offline)
    older = shutil.copytree(export, tmp_path / "older")
    about = json.loads((older / "model.json").read_text())
    del about["crop"]
    (older / "model.json").write_text(json.dumps(about))
    Image.fromarray(scene(width=800, height=800)).save(tmp_path / "large.png")
    notes = fairsweep.predict(older, tmp_path / "large.png").attrs["notes"]
    assert any("1 large images are taken as face crops" in note for note in notes)
    assert len(fairsweep.predict(export, study / "faces/manifest.csv")) == 120
    with pytest.raises(InputError, match="--face-model"):
        fairsweep.predict(older, study / "ffpp" / REAL / "000.mp4")


ON_A_CLUSTER = """
import subprocess, sys
from fairsweep.engine.connect import embedded_ray
with embedded_ray(num_cpus=1):
    import ray
    address = ray.get_runtime_context().gcs_address
    done = subprocess.run([sys.executable, "-m", "fairsweep", *sys.argv[1:], "--address", address])
    assert len(ray._private.state.jobs()) == 2
sys.exit(done.returncode)
"""


@pytest.mark.slow
def test_a_cluster_cuts_the_same_crops(study, face_model, tmp_path):
    cutting = ["--frames", "5", "--size", "48", "--margin", "1.5", "--face-model", face_model]
    command = ["data", "extract", "ffpp", "groups.csv", "--out", tmp_path, "--json", *cutting]
    done = subprocess.run(
        [sys.executable, "-c", ON_A_CLUSTER, *command], cwd=study, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["rows"] == 120
    for name in ("manifest.csv", *pd.read_csv(tmp_path / "manifest.csv")["path"]):
        assert (tmp_path / name).read_bytes() == (study / "faces" / name).read_bytes()
