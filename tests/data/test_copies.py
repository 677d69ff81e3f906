import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from fairsweep.api.data import check, check_config, describe
from fairsweep.data import checks
from fairsweep.data.copies import connected, copy_sets
from fairsweep.data.datasets import load_dataset, with_validation_split
from fairsweep.data.demo import ensure_demo
from fairsweep.data.traits import as_traits, examine


def save_copy(image, file):
    file.parent.mkdir(parents=True, exist_ok=True)
    image.resize((image.width * 3 // 4, image.height * 3 // 4)).save(file, quality=60)


@pytest.fixture
def twins(tmp_path, picture):
    """Return the rows of 20 pictures, and those of a copy of each."""
    for number in range(20):
        (image := picture(128)).save(tmp_path / f"{number}.png")
        save_copy(image, tmp_path / f"{number}.jpg")
    return [[f"{n}.{ending},{n % 2}" for n in range(20)] for ending in ("png", "jpg")]


def in_split(rows, split):
    return [f"{row},{split}" for row in rows]


def test_a_copy_in_another_split_is_a_leak_and_is_found_again_unread(
    data, table, twins, monkeypatch
):
    originals, copies = twins
    # The last two: the same file again, and a look-alike of the other class.
    tested = [*originals[10:], *copies[:3], originals[3], "4.jpg,1"]
    rows = [*in_split(originals[:10], "train"), *in_split(tested, "test")]
    found = data("check", table("path,label,split", *rows), images=True)
    assert found["status"] == 2
    assert {leak["kind"]: leak["count"] for leak in found["leaks"]} == {
        "path": 1,
        "content": 1,
        "near_duplicate": 3,
    }
    monkeypatch.setattr(checks, "examine", pytest.fail)
    assert data("check", "m.csv", images=True) == found


def test_a_copy_in_another_data_set_is_a_leak(tmp_path, table, twins):
    originals, copies = twins
    rows = [*in_split(originals[:10], "train"), *in_split(originals[10:15], "val")]
    table("path,label,split", *rows, name="a.csv")
    table("path,label", *copies[8:], name="b.csv")
    datasets = {name: {"manifest": f"{name}.csv"} for name in "ab"}
    (tmp_path / "c.yaml").write_text(json.dumps({"datasets": datasets}))
    found = check_config(tmp_path / "c.yaml", workspace=tmp_path / "w")["b"]
    assert [(leak.kind, leak.splits[0], leak.count) for leak in found.leaks] == [
        ("near_duplicate", "a/train", 2),
        ("near_duplicate", "a/val", 5),
    ]
    assert found.problems


def test_new_splits_keep_copies_together(tmp_path, data, table, twins):
    manifest = table("path,label,split", *in_split([*twins[0], *twins[1]], "train"))
    data("split", manifest, "--out", "new.csv", images=True)
    dataset = load_dataset("d", describe(manifest, allow_shortcuts=True), tmp_path / "cache")
    for splits in (pd.read_csv("new.csv")["split"], with_validation_split(dataset).table["split"]):
        assert splits[:20].tolist() == splits[20:].tolist()
        assert splits.nunique() > 1


@pytest.mark.parametrize("count", [0, 200, 600, 3000])
def test_connected_sets_are_scipys(count):
    edges = np.random.default_rng(count).integers(1000, size=(2, count))
    graph = coo_array((np.ones(count), tuple(edges)), shape=(1000, 1000))
    expected = connected_components(graph, directed=False)[1]
    assert pd.factorize(connected(edges, 1000))[0].tolist() == expected.tolist()


def test_flat_images_and_drawn_faces_are_no_copies(tmp_path):
    for shade in range(8):
        Image.new("L", (64, 64), shade // 2).save(tmp_path / f"{shade}.png")
    flat = as_traits(examine(list(tmp_path.glob("*.png"))))
    assert copy_sets(flat, pd.Series([0] * 8)).isna().all()
    manifest = ensure_demo("studio", 0.3, tmp_path)
    assert not check(describe(manifest), workspace=tmp_path / "w").problems


def test_planted_copies_of_faces_are_found_and_nothing_else(tmp_path, shared):
    folder = shared / "data" / "fairface-blends"
    rows = pd.read_csv(folder / "manifest.csv")
    planted = np.arange(0, len(rows), 7)
    for row in planted:
        with Image.open(folder / rows["path"][row]) as image:
            save_copy(image, tmp_path / f"{row}.jpg")
    files = [*(folder / path for path in rows["path"]), *(tmp_path / f"{r}.jpg" for r in planted)]
    labels = pd.Series(np.r_[rows["label"], rows["label"][planted]] == "fake")
    sets = copy_sets(as_traits(examine(files)), labels).to_numpy()
    assert (sets[planted] == sets[len(rows) :]).mean() >= 0.99
    assert pd.Series(sets[: len(rows)]).dropna().is_unique
