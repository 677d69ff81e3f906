"""What an export says of itself is true of the model in its folder."""

import json
import shutil

import numpy as np
import pytest
import timm
import torch

import fairsweep
from fairsweep.api import data


@pytest.mark.parametrize("precision", ["auto", "bfloat16"])
def test_threshold_and_card_are_those_of_the_exported_precision(
    write_sweep, launch_here, tmp_path, precision
):
    sweep = write_sweep(tmp_path, set={"model.precision": precision, "train.epochs": 2})
    workspace, out = tmp_path / "workspace", tmp_path / "out"
    (point,) = launch_here(sweep, workspace=workspace).results.record.points
    (entry,) = fairsweep.export(out=out, points=point, workspace=workspace)
    folder, manifest = out / entry["folder"], next(workspace.glob("cache/demo/*/manifest.csv"))
    scored = fairsweep.predict(folder, manifest)

    reals = np.sort(scored.query("split == 'val' and label == 0")["score"])
    flagged = len(reals) // 10
    assert entry["threshold"] == pytest.approx(reals[-flagged - 1 : -flagged + 1].mean(), abs=1e-5)
    tpr, fpr = (scored.query(f"split == 'test' and label == {n}")["flagged"].mean() for n in (1, 0))
    card = (folder / "README.md").read_text().splitlines()
    line = next(line for line in card if line.startswith("| studio/test"))
    assert line.endswith(f"| {100 * tpr:.1f} | {100 * fpr:.1f} |")

    if precision == "bfloat16":
        fairsweep.clean(free=True, workspace=workspace)
        shutil.rmtree(manifest.parent)
        with pytest.raises(fairsweep.InputError, match="cannot be scored again"):
            fairsweep.export(out=out, points=point, workspace=workspace)


def test_a_checkpoint_is_its_averaged_weights_and_was_not_trained_here(
    write_sweep, launch_here, tmp_path
):
    torch.manual_seed(0)
    raw, averaged = (timm.create_model("test_resnet", num_classes=2).state_dict() for _ in "ab")
    torch.save({"state_dict": raw, "state_dict_ema": averaged}, tmp_path / "both.pth")
    audit = {"model.checkpoint": "both.pth", "train.epochs": 0, "evaluate.perturbations": []}
    sweep = write_sweep(tmp_path, set=audit, variants={"default": {}, "raw": {"model.ema": False}})
    workspace, out = tmp_path / "workspace", tmp_path / "out"
    notes = launch_here(sweep, workspace=workspace).results.notes()
    assert any("`state_dict_ema`, are used" in note for note in notes)
    entries = fairsweep.export(out=out, points=["default", "raw"], workspace=workspace)
    for entry, weights in zip(entries, (averaged, raw), strict=True):
        folder = out / entry["folder"]
        assert torch.equal(fairsweep.load_model(folder).detector.head.weight, weights["fc.weight"])
        card = (folder / "README.md").read_text()
        assert "Trained on" not in card and "trained on studio" not in card
        assert "both.pth" in card and tmp_path.name not in card.replace("\\", "")
        about = json.loads((folder / "model.json").read_text())
        assert about["provenance"] == "a checkpoint with its threshold set on studio"


def test_an_export_knows_what_it_has_seen_when_its_data_are_split_again(
    tiny, write_sweep, tmp_path
):
    workspace = tiny.results.workspace.folder
    (entry,) = fairsweep.export(out=tmp_path, points="base:0", workspace=workspace)
    manifest = next(workspace.glob("cache/demo/studio-0.15*/manifest.csv"))
    data.split(data.describe(manifest), tmp_path / "again.csv", seed=1, workspace=tmp_path)

    def plan(file):
        datasets = {"studio": None, "faces": {"manifest": str(file)}}
        settings = {"model.checkpoint": entry["folder"], "train.epochs": 0, "datasets": datasets}
        return fairsweep.plan(write_sweep(tmp_path, set=settings), workspace=tmp_path)

    assert not any("model.checkpoint" in note for note in plan(manifest)["notes"])
    with pytest.raises(fairsweep.InputError, match=r"model\.checkpoint/train and test share"):
        plan(tmp_path / "again.csv")
