"""`format1.tar.xz` was written by the release at 0cfce68: a grid, a search and an export.

It also holds that release's rows, scores and predictions, and the keys that it gave to `keys.py`.
"""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairsweep
from fairsweep.store.workspace import Workspace
from fairsweep.tracking.client import open_client
from tests.released.keys import planned_keys


@pytest.fixture
def old(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("format1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def read(name):
    return pd.read_csv(name, dtype={"point": str, "threshold": str})


def test_rows_and_scores_are_the_same(old):
    expected = read("rows.csv").drop(columns="params")
    pd.testing.assert_frame_equal(fairsweep.results()[expected.columns], expected)
    scores = fairsweep.scores("grid-tiny", where={"align.lambda": 10})
    np.testing.assert_allclose(scores["score"], read("scores.csv")["score"], rtol=0, atol=1e-6)


def test_nothing_is_computed_again_and_no_run_is_added(old, launch_here):
    for sweep, runs in (("search", 4), ("grid", 2)):
        before = list(Workspace().record(f"{sweep}-tiny").points)
        launched = launch_here(f"{sweep}.yaml")
        assert (launched.computed, launched.mlflow_fault) == ({}, None)
        assert list(launched.results.record.points) == before
        client = open_client(Workspace())
        experiment = client.get_experiment_by_name(launched.name).experiment_id
        assert (
            sum(r.data.tags.get("kind") != "base" for r in client.search_runs([experiment])) == runs
        )
    assert Workspace().names() == ["search-tiny", "grid-tiny"]


def test_every_stage_keeps_its_key_unless_it_augments(old):
    """The release's augmentations all fired together."""
    now, then = planned_keys(old), json.loads((old / "keys.json").read_text())
    assert {name for name in then if now[name] != then[name]} == {"augmented", "core"}
    assert all(now[name][0] == then[name][0] for name in then)


def test_the_export_gives_the_same_scores_and_flags(old):
    (folder,) = old.glob("exports/*-seed0")
    found = fairsweep.predict(folder, next(old.glob("workspace/*/demo/*/*.csv")), split="test")
    expected = read("predicted.csv")
    np.testing.assert_allclose(found["score"], expected["score"], rtol=0, atol=1e-4)
    assert found["flagged"].tolist() == expected["flagged"].tolist()


def test_a_new_export_is_measured_in_float32_or_says_that_it_could_not_be(old, launch_here):
    """The release scored this network in bfloat16."""
    launch_here("grid.yaml")  # which finds the images in their new place
    (earlier,) = old.glob("exports/*-seed0")
    point, manifest = earlier.name[:8], next(old.glob("workspace/cache/demo/*/manifest.csv"))
    (entry,) = fairsweep.export(out="new", points=point)
    reals = np.sort(fairsweep.predict(earlier, manifest, split="val").query("label == 0")["score"])
    flagged = len(reals) // 10
    expected = reals[-flagged - 1 : -flagged + 1].mean()
    stored = json.loads((earlier / "model.json").read_text())["threshold"]
    assert abs(entry["threshold"] - expected) < 1e-3 < abs(stored - expected)

    fairsweep.clean(free=True)
    shutil.rmtree(manifest.parent)
    fairsweep.export(out="blind", points=point)
    assert "could not be measured again" in Path("blind", earlier.name, "README.md").read_text()


def test_an_old_verdict_on_chance_is_judged_again(old):
    """The release called any AUC above 0.5 sound."""
    space = Workspace()
    store, run = space.store(), space.record("grid-tiny").runs[0]
    rows, head = store.read(run.measure), store.read(run.head)
    store.write(run.head, {**head.arrays, "weight": np.zeros_like(head.arrays["weight"])})
    rows.arrays["0"][0] = np.where(rows.arrays["0"][0] < 1, 0.51, rows.arrays["0"][0])
    store.write(run.measure, rows.arrays, inputs=rows.header.inputs, info=rows.info)
    assert rows.info["degenerate"] is None
    assert set(fairsweep.results("grid-tiny", where={"point": run.point})["status"]) == {
        "degenerate"
    }
