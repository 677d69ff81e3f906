import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fairsweep.config.experiment import DatasetConfig
from fairsweep.data.datasets import (
    load_dataset,
    with_validation_split,
)
from fairsweep.data.digests import FileDigests
from fairsweep.data.leaks import Leak, find_leaks_into
from fairsweep.data.outside import read_trained_on
from fairsweep.errors import InputError


@pytest.fixture
def folder(tmp_path):
    """Twenty people with a real and a fake image each; the last four are for testing."""
    folder = tmp_path / "faces"
    folder.mkdir()
    lines = ["path,label,split,gender,video,identity"]
    for number in range(40):
        Image.new("RGB", (4, 4), (number, 0, 0)).save(folder / f"{number}.png")
        person = number // 2
        split, gender = "train" if person < 16 else "test", ("male", "female")[person % 2]
        lines.append(f"{number}.png,{number % 2},{split},{gender},{number:03},p{person}")
    (folder / "manifest.csv").write_text("\n".join(lines) + "\n")
    return folder


def load(folder, **settings):
    config = DatasetConfig(**{"manifest": folder / "manifest.csv", **settings})
    return load_dataset("faces", config, folder.parent / "cache")


def edit(folder, old, new):
    manifest = folder / "manifest.csv"
    manifest.write_text(manifest.read_text().replace(old, new))


def test_digests_follow_content_and_not_place(folder):
    before = load(folder).table
    assert before["path"].tolist() == [str(folder / f"{number}.png") for number in range(40)]
    moved = folder.rename(folder.with_name("moved"))
    Image.new("RGB", (5, 5)).save(moved / "7.png")
    assert np.flatnonzero(load(moved).table["digest"] != before["digest"]).tolist() == [7]


def test_root_and_prefix_say_where_paths_start(folder, tmp_path):
    manifest = tmp_path / "other.csv"
    manifest.write_text("path,label\nC:\\old\\place\\1.png,1\n./sub/../2.png,0\n")
    dataset = load(folder, manifest={"val": manifest}, root=folder, strip_prefix="C:\\old\\place")
    assert dataset.table["path"].tolist() == [str(folder / "1.png"), str(folder / "2.png")]
    assert set(dataset.table["split"]) == {"val"}
    with pytest.raises(InputError, match=r"datasets\.faces\.strip_prefix: no image path starts"):
        load(folder, strip_prefix="elsewhere/")


def test_rows_without_a_split_are_for_testing(folder):
    edit(folder, "split", "fold")
    dataset = load(folder, manifest=(folder / "manifest.csv").rename(folder / "latest.csv"))
    assert set(dataset.table["split"]) == {"test"}
    assert any("40 rows have no split" in note for note in dataset.notes)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda f: (f / "manifest.csv").unlink(), r"does not exist[\s\S]*ask the authors"),
        (lambda f: (f / "3.png").unlink(), r"1 of 40 images are missing.*3\.png[\s\S]*authors"),
        (lambda f: (f / "3.png").write_text("<html>"), r"unreadable images: .*3\.png"),
        (lambda f: edit(f, "\n1.png", "\n0.png"), r"conflicting labels: images .*0\.png"),
        (lambda f: shutil.copy(f / "0.png", f / "1.png"), "conflicting labels: copies"),
        (lambda f: edit(f, "\n1.png,1", "\n1.png,7"), r"manifest\.csv: line 3: `label`"),
        (lambda f: edit(f, "p19", "p0"), r"share 1 identity[\s\S]*allow_leaks"),
    ],
)
def test_what_stops_a_launch(folder, spoil, message):
    load(folder)
    spoil(folder)
    with pytest.raises(InputError, match=message) as caught:
        load(folder, source="ask the authors")
    assert caught.value.key == "datasets.faces.manifest"


def test_allowed_leaks_are_kept_for_the_reports(folder):
    shutil.copy(folder / "0.png", folder / "38.png")
    edit(folder, "\n39.png", "\n1.png")
    edit(folder, ",037,", ",005,")
    splits = ("train", "test")
    assert load(folder, allow_leaks=True).leaks == [
        Leak("path", splits, 1),
        Leak("content", splits, 2),
        Leak("video", splits, 1),
    ]


def test_blank_names_are_no_leak(folder):
    edit(folder, ",p0\n", ",\n")
    edit(folder, ",p19\n", ",\n")
    assert load(folder).leaks == []


def test_a_validation_split_comes_from_training_rows_alone(folder):
    dataset = with_validation_split(load(folder))
    table = dataset.table
    assert table["split"][32:].eq("test").all()
    assert table.groupby("identity")["split"].nunique().eq(1).all()
    assert set(table["gender"][table["split"] == "val"]) == {"male", "female"}
    assert "no val split" in dataset.notes[-1]
    assert with_validation_split(dataset) is dataset

    moved = folder.rename(folder.with_name("moved"))
    manifest = pd.read_csv(moved / "manifest.csv", dtype=str)
    pd.concat([manifest[36:], manifest[:32]]).to_csv(moved / "manifest.csv", index=False)
    again = with_validation_split(load(moved)).table
    assert again["split"][4:].tolist() == table["split"][:32].tolist()


def test_outside_leaks_compare_names_only_when_asked(folder, tmp_path):
    dataset = load(folder)
    shutil.copy(folder / "39.png", tmp_path / "copy.png")
    (tmp_path / "seen.csv").write_text("path,identity\ncopy.png,p19\nabsent.png,p18\n")
    (tmp_path / "pairs.json").write_text('[["032", "033"], ["000", "001"]]')
    seen = read_trained_on([tmp_path / "seen.csv", tmp_path / "pairs.json"], FileDigests(None))
    splits = ("model", "test")
    content = Leak("content", splits, 1)
    assert find_leaks_into(dataset.table, seen, "model", by_name=False) == [content]
    assert find_leaks_into(dataset.table, seen, "model", by_name=True) == [
        content,
        Leak("video", splits, 2),
        Leak("identity", splits, 2),
    ]


def test_blank_cells_are_counted_once_over_all_files(folder):
    edit(folder, "male,000", ",000")
    (folder / "more.csv").write_text("path,label,split\n0.png,0,train\n")
    notes = load(folder, manifest=[folder / "manifest.csv", folder / "more.csv"]).notes
    assert [note.partition(".")[0] for note in notes if "blank" in note] == [
        "`gender` is blank in 2 of 41 rows"
    ]


def test_a_synthetic_data_set_is_drawn_and_marked(tmp_path):
    dataset = load_dataset("demo", DatasetConfig(synthetic="street", scale=0.01), tmp_path)
    assert dataset.synthetic
    assert dataset.table["digest"].notna().all()
