"""Labels and splits come from names and lists, so empty files will do."""

import json

import pandas as pd
import pytest

from fairsweep import InputError
from fairsweep.data.manifest import read_manifest
from fairsweep.video.inputs import list_inputs
from fairsweep.video.layouts import described


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def read(inputs, *columns, **options):
    listing = described(list_inputs(inputs), with_images=True, **options)
    rows = listing.table.reindex(columns=list(columns)).astype(object)
    return rows.where(rows.notna(), None).to_numpy().tolist(), " ".join(listing.notes)


def test_ffpp_with_dfd_masks_and_two_compressions(tmp_path):
    real, swap = (
        "original_sequences/youtube/c23/videos",
        "manipulated_sequences/FaceSwap/c23/videos",
    )
    actors = "original_sequences/actors/c23/videos/01__kitchen_pan"
    acted = "manipulated_sequences/DeepFakeDetection/c23/videos/01_02__kitchen_pan__YVGY8LOK"
    videos = [acted, f"{swap}/003_000", actors, f"{real}/003", f"{real}/953"]
    touch(tmp_path, *(f"{video}.mp4" for video in videos))
    touch(
        tmp_path,
        "manipulated_sequences/FaceSwap/masks/videos/003_000.mp4",
        "original_sequences/youtube/c40/videos/003.mp4",
        "original_sequences/youtube/c23/images/003/0000.png",
        "splits/test.json",
    )
    (tmp_path / "splits/test.json").write_text('[["000", "003"]]')
    (tmp_path / "splits/val.json").write_text('[["953", "974"]]')
    rows, notes = read([tmp_path], "video", "label", "forgery", "original", "split")
    assert rows == [
        [acted, 1, "deepfakedetection", actors, None],
        [f"{swap}/003_000", 1, "faceswap", f"{real}/003", "test"],
        [actors, 0, None, None, None],
        [f"{real}/003", 0, None, None, "test"],
        [f"{real}/953", 0, None, None, "val"],
    ]
    assert all(text in notes for text in ("1 masks", "1 images", "1 videos at other"))
    assert read([tmp_path], "label", "split", compression="c40")[0] == [[0, "test"]]
    assert read([tmp_path / swap / "003_000.mp4"], "label", "split")[0] == [[1, "test"]]
    with pytest.raises(InputError, match="c23, c40"):
        read([tmp_path], compression="raw")


def test_celebdf(tmp_path):
    names = ["Celeb-real/id1_0007", "Celeb-synthesis/id1_id0_0007", "YouTube-real/00170"]
    touch(tmp_path, *(f"{name}.mp4" for name in names))
    (tmp_path / "List_of_testing_videos.txt").write_text(f"1 {names[2]}.mp4\n0 {names[1]}.mp4\n")
    assert read([tmp_path], "video", "label", "original", "split")[0] == [
        [names[0], 0, None, "train"],
        [names[1], 1, names[0], "test"],
        [names[2], 0, None, "test"],
    ]


def test_dfdc(tmp_path):
    touch(tmp_path, "part_0/aaa.mp4", "part_0/bbb.mp4")
    fake = {"label": "FAKE", "split": "train", "original": "bbb.mp4"}
    stated = {"bbb.mp4": {"label": "REAL", "split": "train"}, "aaa.mp4": fake, "ccc.mp4": fake}
    (tmp_path / "part_0/metadata.json").write_text(json.dumps(stated))
    rows, notes = read([tmp_path], "video", "label", "original", "split")
    assert rows == [["part_0/aaa", 1, "bbb.mp4", "train"], ["part_0/bbb", 0, None, "train"]]
    assert "names 1 videos that are not beside it" in notes


def test_class_folders_count_only_from_the_named_folder_down(tmp_path):
    top = tmp_path / "test" / "fake" / "deepfakes"
    touch(top, "Training/0_real/a.mp4", "fake/original/b.mp4", "valid/Fake/x/c.jpg")
    assert read([top], "label", "split")[0] == [[0, "train"], [None, None], [1, "val"]]
    assert read([top / "valid/Fake"], "label", "split")[0] == [[1, None]]


def test_a_manifests_cells_and_given_lists_come_first(tmp_path):
    touch(tmp_path, "real/a.mp4", "real/b.mp4")
    (tmp_path / "videos.csv").write_text(
        "path,label,gender\nreal/a.mp4,fake,f\nreal/b.mp4,real,m\n"
    )
    (tmp_path / "held.txt").write_text("b.mp4\n")
    lists = {"test": [tmp_path / "held.txt"]}
    rows, _ = read([tmp_path / "videos.csv"], "label", "gender", "split", lists=lists)
    assert rows == [[1, "f", "train"], [0, "m", "test"]]


@pytest.mark.parametrize(
    ("fake", "real", "labels"),
    [
        ("AI", "Real", None),
        ("spoof", "bonafide", None),
        ("training_fake", "training_real", None),
        ("videos_fake", "real videos", None),
        ("test_set/sdxl", "train_set/FFHQ", {"real": "ffhq", "fake": "sdxl"}),
    ],
)
def test_class_folders_are_read_as_in_a_data_set(tmp_path, fake, real, labels):
    top = tmp_path / "generated"
    touch(top, f"{fake}/a.png", f"{fake}/masks/a.png", f"{real}/a.png", f"{real}/@eaDir/a.png")
    rows, _ = read([top], "path", "label", "split", labels=labels)
    assert {row[0]: row[1] for row in rows} == {f"{top}/{fake}/a.png": 1, f"{top}/{real}/a.png": 0}
    assert [row[2] for row in rows] == list(
        read_manifest(top, labels=labels).get("split", [None] * 2)
    )


def test_a_list_may_name_videos_with_any_ending(tmp_path):
    touch(tmp_path, "real/a.mp4", "real/b.wmv", "real/c.mpg")
    (tmp_path / "held.txt").write_text("a.mp4\nb.wmv\n")
    rows, _ = read([tmp_path / "real"], "split", lists={"test": [tmp_path / "held.txt"]})
    assert rows == [["test"], ["test"], ["train"]]


def test_a_folder_of_parquet_parts_is_a_manifest(tmp_path):
    (tmp_path / "t.parquet").mkdir()
    pd.DataFrame({"path": ["a.mp4"]}).to_parquet(tmp_path / "t.parquet/part-0.parquet")
    assert list_inputs([tmp_path / "t.parquet"]).files == [str(tmp_path / "a.mp4")]
