"""Manifests that do not say, or say in their own way, what a video is."""

import json

import pandas as pd
import pytest

from fairsweep.api.data import describe
from fairsweep.data.datasets import Dataset, check_dataset, with_validation_split
from fairsweep.errors import InputError

KINDS = ("real", "fake")


def frames(pattern, videos=20):
    """Six frames a video; the last two are for testing."""
    return [
        pattern.format(
            v=v, f=f, n=6 * v + f, kind=KINDS[v % 2], pair=v // 2, half=f // 2, face=f % 2
        )
        + f",{v % 2},{'train' if f < 4 else 'test'}"
        for v in range(videos)
        for f in range(6)
    ]


def most_splits_of_a_video(file):
    split = pd.read_csv(file)["split"]
    return split.groupby(split.index // 6).nunique().max()


@pytest.mark.parametrize(
    "pattern", ["{kind}/{v:03}/{f:04}.png", "/data/v{v}/frames/{f}.png", "c{v}x/frame_{n}.jpg"]
)
def test_folders_of_frames_are_videos(data, table, pattern):
    file = table("path,label,split", *frames(pattern))
    found = data("check", file)
    assert found["leaks"] == [{"kind": "video", "splits": ["train", "test"], "count": 20}]
    assert found["unchecked"] == ["identity", "content"]
    assert "video=none" in found["problems"][0]["fix"]
    data("split", file, "--out", "out.csv")
    assert most_splits_of_a_video("out.csv") == 1
    assert data("check", "out.csv")["status"] == 0


@pytest.mark.parametrize(
    ("pattern", "answer"),
    [
        ("{kind}/clip{v}_{f}.png", "prefix"),
        ("{kind}/clip{v}.mp4.{f}.png", "prefix"),
        ("{kind}/clip{v}frame{f}.png", "prefix"),
        ("{kind}/clip{v}_{f}0_0.png", "prefix:2"),
        ("{kind}/clip{v}_frame{f}_face0.png", "prefix:2"),
        ("{kind}/clip{v}_{half}_{face}.png", "prefix:2"),
        ("part{v}/{n}.png", "folder"),
        ("frames/vid{pair}/{kind}_{f}.png", "folder"),
        ("frames/vid{pair}/{kind}/{f}.png", "folder:2"),
        ("{kind}/vid{v}/c23/{f}.png", "folder:2"),
        ("{kind}/vid{v}/face/{half}/{face}.png", "folder:2"),
    ],
)
def test_what_may_be_videos_is_asked_about_once(data, table, pattern, answer):
    file = table("path,label,split", *frames(pattern))
    assert f"(by {answer})" in data("check", file)["problems"][0]["cause"]
    with pytest.raises(InputError, match="Say what a video is"):
        data("split", file, "--out", "out.csv")
    for said in (answer, "none"):
        data("split", file, "--out", f"{said}.csv", "--column", f"video={said}")
        assert (most_splits_of_a_video(f"{said}.csv") == 1) == (said == answer)
        found = data("check", f"{said}.csv")
        assert (found["status"], "video" in found["unchecked"]) == (0, False)


def test_a_rule_that_groups_nothing_is_refused(data, table):
    file = table("path,label,split", *frames("{kind}/clip{v}_{f}_0.png"))
    with pytest.raises(InputError, match=r"each image a video of its own[\s\S]*prefix:2"):
        data("check", file, "--column", "video=prefix")


@pytest.mark.parametrize(
    ("header", "ending"), [("clip", ""), ("source_video", ".mp4"), ("from", ".MP4")]
)
def test_a_column_that_may_name_videos_is_asked_about(data, table, header, ending):
    file = table(f"path,{header},label,split", *frames("{n}.png,a{v}" + ending))
    assert f"'a0{ending}' (by its column)" in data("check", file)["problems"][0]["cause"]
    assert data("check", file, "--column", f"video={header}")["leaks"][0]["count"] == 20


def test_generators_are_not_taken_for_videos(data, table):
    names = [
        "flux1",
        "pixart2",
        "kandinsky2",
        "imagen3",
        "vqvae2",
        "ddpm256",
        "ldm4",
        "dit2",
        "glide1",
    ]
    fakes = [f"fake/{name}/{n:05}.png,1" for name in names for n in range(20)]
    file = table("path,label", *fakes, *(f"real/{n:05}.png,0" for n in range(180)))
    with pytest.raises(InputError, match="Say what a video is"):
        data("split", file, "--out", "out.csv")


def test_large_folders_of_both_classes_are_no_videos(data, table):
    rows = [f"set{n % 3}/{KINDS[n % 2]}/{n}.png,{n % 2}" for n in range(1800)]
    assert data("split", table("path,label", *rows), "--out", "out.csv")["status"] == 0


def partly_named(table, pattern, is_named, blank=""):
    rows = [f"{r},{n // 6 if is_named(n) else blank}" for n, r in enumerate(frames(pattern, 40))]
    return table("path,label,fold,video", *rows)


def test_blank_video_cells_are_inferred_apart_from_the_named_ones(data, table):
    file = partly_named(table, "{kind}/{pair}/{f}.png", lambda n: n // 6 % 2)
    data("split", file, "--out", "out.csv")
    assert most_splits_of_a_video("out.csv") == 1
    assert pd.read_csv("out.csv")["video"].nunique() == 40


@pytest.mark.parametrize(
    ("pattern", "is_named"),
    [("clip{v}_{f}.png", lambda n: n // 6 % 2), ("v{v}/{f}.png", lambda n: n % 6 == 0)],
)
def test_blank_video_cells_are_asked_about(data, table, pattern, is_named):
    with pytest.raises(InputError, match="Say what a video is"):
        data("split", partly_named(table, pattern, is_named), "--out", "out.csv")


@pytest.mark.parametrize("blank", ["", "none"])
def test_blank_video_cells_are_unchecked_and_stills_are_not(data, table, blank):
    file = partly_named(table, "{n}.png", lambda n: n // 6 % 2, blank)
    data("split", file, "--out", "out.csv")
    for each in (file, "out.csv"):
        assert ("video" in data("check", each)["unchecked"]) == (blank == "")


def test_namesakes_below_two_splits_folders_are_asked_about(data, table):
    rows = [line.split(",") for line in frames("{v}/{f}.png")]
    file = table("path,label,split", *(f"{s}/{path},{label},{s}" for path, label, s in rows))
    assert "Say what a video is" in data("check", file)["problems"][0]["fix"]
    assert data("check", file, "--column", "video=folder")["status"] == 0
    assert data("check", file, "--column", "video=folder_name")["leaks"][0]["count"] == 20


@pytest.mark.parametrize(
    "pattern",
    [
        "{kind}/{n:05}.png",
        "images/{n:04}_{kind}.jpg",
        "images/{kind}_{n}.jpg",
        "images/{pair}{f}_{kind}.jpg",
        "{kind}/{n}_face0.png",
        "stylegan{v}/{f}.png",
        "img_{n}.png",
    ],
)
def test_stills_pass_unasked_and_videos_are_listed_as_unchecked(data, table, pattern):
    file = table("path,label,split", *frames(pattern))
    found = data("check", file)
    assert (found["status"], found["unchecked"]) == (0, ["video", "identity", "content"])
    assert any("leaks: videos" in note for note in data("split", file, "--out", "o.csv")["notes"])


def test_a_carved_val_split_keeps_folders_whole_or_asks(table, tmp_path):
    def carved(pattern):
        config = describe(f"train={table('path,label,fold', *frames(pattern))}")
        found = check_dataset("d", config, tmp_path, images=False)
        return with_validation_split(Dataset.of("d", config, found)).accepted().table

    rows = carved("{v}/{f}.png")
    assert rows["split"].nunique() == 2
    assert rows["split"].groupby(rows.index // 6).nunique().max() == 1
    assert list(rows) == ["path", "label", "fold", "split", "video"]
    with pytest.raises(InputError, match=r"datasets\.d\.columns: there is no `video` column"):
        carved("clip{v}_{f}.png")


@pytest.mark.parametrize("has_originals", [True, False])
def test_fakes_stay_with_their_stated_original_and_each_other(data, table, has_originals):
    videos = {}
    for n in range(20):
        videos[f"r{n}.mp4" if has_originals else f"x{n}.mp4"] = {"label": "REAL", "original": None}
        videos |= {f"{k}{n}.mp4": {"label": "FAKE", "original": f"r{n}.mp4"} for k in "ab"}
    data("split", table(json.dumps(videos), name="metadata.json"), "--out", "out.csv")
    rows = pd.read_csv("out.csv")
    assert rows.groupby(rows["original"].fillna(rows["video"]))["split"].nunique().max() == 1


@pytest.mark.parametrize(
    ("name", "units"),
    [
        ("frames-in-folders.csv", lambda rows: rows["path"].str.extract(r"/(\d+)")[0]),
        ("frames-other-headers.csv", lambda rows: rows["path"].str.extract(r"/(\d+)")[0]),
        ("id-zeros.csv", lambda rows: rows["video"]),
        ("dfdc-frames.csv", lambda rows: rows["original"].fillna(rows["video"])),
        ("dfdc-metadata.json", lambda rows: rows["original"].fillna(rows["video"])),
    ],
)
def test_public_layouts_are_split_without_leaks(data, cases, name, units):
    data("split", cases / name, "--out", "out.csv")
    rows = pd.read_csv("out.csv")
    assert rows.groupby(units(rows))["split"].nunique().max() == 1
    assert data("check", "out.csv")["status"] == 0
