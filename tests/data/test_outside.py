"""Leaks between data sets, and from what a checkpoint has seen."""

import json

import pandas as pd
import pytest
from PIL import Image

from fairsweep.config.experiment import Config
from fairsweep.data.provenance import SEEN, write_seen
from fairsweep.errors import InputError
from fairsweep.planning.splits import DataCatalog

SPLIT_OF_VIDEO = ["train"] * 6 + ["val"] * 2 + ["test"] * 2


@pytest.fixture
def faces(tmp_path):
    """Write a manifest of ten videos, `0000` to `0009`. `shade` makes the images differ."""

    def write(name, splits=SPLIT_OF_VIDEO, shade=0, frame=lambda video: 0, video_name="{:04}"):
        rows = []
        for video, split in enumerate(splits):
            path = f"{shade}-{video}-{frame(video)}.png"
            Image.new("RGB", (4, 4), (shade, video, frame(video))).save(tmp_path / path)
            rows.append((path, video % 2, split, video_name.format(video), f"Person {video}"))
        columns = ["path", "label", "split", "video", "identity"]
        pd.DataFrame(rows, columns=columns).to_csv(tmp_path / f"{name}.csv", index=False)
        return {name: {"manifest": str(tmp_path / f"{name}.csv")}}

    return write


@pytest.fixture
def planned(tmp_path):
    return lambda **config: DataCatalog(tmp_path / "cache").of(Config.parse(config))


@pytest.fixture
def checked(data, table, planned):
    """Return what `data check` finds in the last data set, once a launch has agreed."""

    def check(**config):
        found = data("check", table(json.dumps(config), name="c.yaml"), images=True)
        last = found["datasets"][list(config["datasets"])[-1]]
        if found["status"]:
            with pytest.raises(InputError) as caught:
                planned(**config)
            assert caught.value.cause == last["problems"][0]["cause"]
        else:
            planned(**config)
        return {(x["kind"], *x["splits"], x["count"]) for x in last["leaks"]}, last["unchecked"]

    return check


@pytest.fixture
def export(tmp_path, planned):
    def write(name, **config):
        found = planned(**config)
        (tmp_path / name).mkdir()
        write_seen(tmp_path / name, [found.train.table, found.val.table], found.seen_before)
        return {"checkpoint": str(tmp_path / name)}

    return write


def test_check_finds_the_leaks_that_a_launch_finds(faces, checked, table):
    leaks, _ = checked(datasets=faces("a") | faces("b", ["test"] * 8))
    assert {("content", "a/train", "test", 6), ("content", "a/val", "test", 2)} < leaks
    model = {"trained_on": str(table("video,label", "9.mp4,-1"))}
    assert checked(datasets=faces("a"), model=model) == (
        {("video", "model.trained_on", "test", 1)},
        [],
    )


@pytest.mark.parametrize("name", ["studio{:05}", "00{}_870", "id3_id{}_0001", "aqpnv{}jfhk.mp4"])
def test_re_encoded_copies_are_found_by_their_names(faces, checked, name):
    copies = faces("c40", ["test"] * 10, shade=1, video_name=name)
    assert checked(datasets=faces("c23", video_name=name) | copies) == (
        {("video", "c23/train", "test", 6), ("video", "c23/val", "test", 2)},
        [],
    )


@pytest.mark.parametrize("name", ["{:04}", "video_{}", "v{}", "s1_take{}"])
def test_common_names_pass_and_are_listed_as_unchecked(faces, checked, name):
    other = faces("b", ["test"] * 10, shade=1, video_name=name)
    assert checked(datasets=faces("a", video_name=name) | other) == (set(), ["dataset_names"])
    assert checked(datasets=faces("a", video_name="other{}") | other) == (set(), [])


@pytest.mark.parametrize("weights", ["", "/model.safetensors"])
def test_an_export_passes_its_own_splits_and_not_new_ones(faces, checked, export, weights):
    model = {"checkpoint": export("first", datasets=faces("a"))["checkpoint"] + weights}
    assert checked(datasets=faces("a"), model=model) == (set(), [])
    leaks, _ = checked(datasets=faces("b", SPLIT_OF_VIDEO[::-1]), model=model)
    assert leaks == {
        (kind, "model.checkpoint/train", split, 2)
        for kind in ("content", "video", "identity")
        for split in ("val", "test")
    }


def test_names_count_only_in_the_same_data(faces, checked, export):
    model, splits = export("first", datasets=faces("a")), SPLIT_OF_VIDEO[::-1]
    assert checked(datasets=faces("b", splits, shade=1), model=model) == (
        set(),
        ["checkpoint_names"],
    )
    other_frames = faces("c", splits, frame=lambda video: int(video < 4))
    leaks, _ = checked(datasets=other_frames, model=model)
    assert {leak[0] for leak in leaks} == {"video", "identity"}


def test_an_export_inherits_its_checkpoints_past_and_its_gaps(faces, checked, export, tmp_path):
    second = export("second", datasets=faces("b", shade=1), model=export("1", datasets=faces("a")))
    leaks, _ = checked(datasets=faces("c", SPLIT_OF_VIDEO[::-1]), model=second)
    assert ("content", "model.checkpoint/train", "test", 2) in leaks

    foreign = {"checkpoint": str(tmp_path / "second" / "best.pth")}
    for model in (foreign, export("third", datasets=faces("a"), model=foreign)):
        assert checked(datasets=faces("a"), model=model) == (set(), ["checkpoint"])
    listed = foreign | {"trained_on": str(tmp_path / "b.csv")}
    model = export("fourth", datasets=faces("a"), model=listed)
    leaks, unchecked = checked(datasets=faces("d", SPLIT_OF_VIDEO[::-1], shade=1), model=model)
    assert ("content", "model.checkpoint/train", "test", 2) in leaks
    assert "checkpoint" not in unchecked


def test_the_record_holds_digests_only_and_its_damage_is_named(faces, export, planned, tmp_path):
    model, file = export("first", datasets=faces("a")), tmp_path / "first" / SEEN
    cells = pd.read_parquet(file).drop(columns=["origin", "split"]).stack()
    assert len(cells) == 8 * 3
    assert cells.str.fullmatch("[0-9a-f]{16}").all()
    file.write_bytes(file.read_bytes()[:100])
    with pytest.raises(InputError, match="is damaged"):
        planned(datasets=faces("a"), model=model)


def test_a_launch_says_what_is_unchecked_and_keeps_small_groups_apart(faces, planned, tmp_path):
    datasets = faces("a")
    rows = pd.read_csv(tmp_path / "a.csv").drop(columns="video")
    rows.assign(gender="female").to_csv(tmp_path / "a.csv", index=False)
    dataset = planned(datasets=datasets).datasets["a"]
    assert dataset.notes[-1].startswith("Not checked for leaks: videos")
    assert "Under 10 reals in test for gender: female (1)." in dataset.details
    assert not any("in test" in note or "in val" in note for note in dataset.notes)


def test_every_missing_image_is_named(data, table, tmp_path):
    file = table("path,label", *(f"{n}.png,0" for n in range(50)))
    found = data("check", file, images=True)
    assert list(found["image_faults"]) == [str(tmp_path / f"{n}.png") for n in range(50)]
    assert "7.png and 42 more" in found["problems"][0]["cause"]
