"""Folders as data sets, and groups from a second table."""

import os

import pytest

from fairsweep.api.data import check, convert, describe
from fairsweep.data.sources import read_sources
from fairsweep.errors import InputError


@pytest.fixture
def folder(tmp_path):
    def make(*names):
        for name in names:
            (tmp_path / "set" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "set" / name).touch()
        return tmp_path / "set"

    return make


def read(files, *columns, **settings):
    table = read_sources(describe(files, **settings))
    assert all(map(os.path.isabs, table["path"]))
    return table[list(columns)].fillna("-").to_numpy().tolist()


@pytest.mark.parametrize(
    ("fake", "real", "splits"),
    [
        ("Test/Fake/1.JPG", "Validation/Real/1.png", ["test", "val"]),
        ("fake/train/1.png", "real/test/1.png", ["train", "test"]),
        ("test/progan/car/1_fake/1.png", "train/progan/car/0_real/1.png", ["test", "train"]),
        ("training_fake/1.png", "training_real/1.png", ["train", "train"]),
        ("0_fake/1.png", "1_real/1.png", None),
        ("Celeb-synthesis/1.png", "YouTube-real/1.png", None),
        ("manipulated_sequences/c23/1.png", "original_sequences/c23/1.png", None),
        ("a/spoof/1.png", "b/bonafide/1.png", None),
    ],
)
def test_folders_give_classes_and_splits(folder, fake, real, splits):
    clutter = [
        f"{fake}.txt",
        "sample.png",
        ".cache/real/1.png",
        "fake/masks/1.png",
        "__MACOSX/a.png",
    ]
    table = read_sources(describe(root := folder(fake, real, *clutter)))
    assert table["path"].tolist() == [str(root / fake), str(root / real)]
    assert table["label"].tolist() == [1, 0]
    assert (table["split"].tolist() if "split" in table else None) == splits
    assert "2 files in set are masks" in " ".join(table.attrs["notes"])


def test_class_folders_may_be_given_themselves_or_be_links(folder):
    root = folder("train/real/1.png", "train/fake/1.png")
    assert read([root / "train/real", root / "train/fake"], "label", "split") == [
        [0, "train"],
        [1, "train"],
    ]
    (root / "test").symlink_to(root / "train")
    (root / "train/real/up").symlink_to(root)
    assert read(root, "split") == [["test"], ["test"], ["train"], ["train"]]


def test_a_folder_for_each_video(folder):
    root = folder(
        *(f"{c}/{v:03}/{f}.png" for c in ("real", "fake") for v in range(9) for f in "01")
    )
    videos = [video for (video,) in read(root, "video")]
    assert (len(set(videos)), videos[:3]) == (18, ["fake/000", "fake/000", "fake/001"])


def test_other_class_names_need_labels(folder):
    root = folder("0/1.png", "1/1.png", "sdxl/1.png")
    with pytest.raises(InputError, match="in no class folder"):
        read(root)
    assert read(root, "label", labels={"real": 1, "fake": [0, "SDXL"]}) == [[1], [0], [1]]


@pytest.mark.parametrize(
    ("names", "said"),
    [
        (["real/1.png", "stylegan/1.png"], "stylegan are in no class"),
        (["1.png"], "no class folder"),
        (["fake/real/1.png"], "both fake and real"),
        (["train/real/1.png", "holdout/real/1.png"], "no split's folder"),
        (["real/1.mp4"], "data extract"),
    ],
)
def test_an_unclear_folder_is_refused(folder, names, said):
    with pytest.raises(InputError, match=said):
        read(folder(*names))


def test_a_folder_with_a_manifest_is_read_by_it(folder):
    root = folder("real/1.png", "fake/1.png")
    convert(describe(root), root / "manifest.csv")
    assert (root / "manifest.csv").read_text() == "path,label\nfake/1.png,fake\nreal/1.png,real\n"
    (root / "manifest.csv").write_text("path,label\nreal/1.png,real\n")
    assert read(root, "path") == [[str(root / "real/1.png")]]
    with pytest.raises(InputError, match="one of the input files"):
        convert(describe(root), root / "manifest.csv", overwrite=True)


@pytest.fixture
def manifest(table):
    rows = ["real/1.png,0,001.mp4,P1", "fake/1.png,1,002.mp4,P1", "fake/2.png,1,003.mp4,P2"]
    return table("path,label,video,identity", *rows)


@pytest.mark.parametrize(
    "lines",
    [
        ("file,sex,label", r".\fake\1.png,f,?", "real/1.png,f,x", "real/9.png,m,x"),
        ("video_name,sex", "2,f", "1,f", "1,f"),
        ("person,sex", "p1,F", "p3,M"),
    ],
)
def test_groups_are_joined_by_path_video_or_identity(manifest, table, lines):
    columns = {"gender": "sex"} | ({"identity": "person"} if "person" in lines[0] else {})
    dataset = describe(manifest, group_table=table(*lines, name="g.csv"), columns=columns)
    found = read_sources(dataset)
    assert found["gender"].fillna("-").tolist() == ["f", "f", "-"]
    assert found["label"].tolist() == [0, 1, 1]
    assert "1 rows are not in g.csv" in " ".join(found.attrs["notes"])


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        (("path,gender", "1.png,f"), "could be .*real/1.png.* or .*fake/1.png"),
        (("identity,gender", "p1,f", "P1,m"), "several values of `gender`"),
        (("video,gender", "9,f"), "names no video"),
        (("name,gender", "p1,f"), "share no path, video or identity"),
    ],
)
def test_an_unclear_join_is_refused(manifest, table, lines, said):
    with pytest.raises(InputError, match=said):
        read(manifest, group_table=table(*lines, name="g.csv"))


def test_a_number_is_binned(table):
    def binned(*ages):
        manifest = table("path;label;Age", *(f"{age}.png;0;{age}" for age in ages))
        return [age for (age,) in read(manifest, "age", bins={"Age": [50, 30]})]

    middle = "30 to under 50"
    assert binned("29,9", 30, "49.5", 50, "NA") == ["under 30", middle, middle, "50 and over", "-"]
    for wrong in ("20-29", -1):
        with pytest.raises(InputError, match="cannot be binned"):
            binned(31, wrong)


def test_the_options_join_and_bin_a_folder(data, folder, table):
    table("path,years", "real/1.png,20", "fake/1.png,64", name="g.csv")
    joining = ["--group-table", "g.csv", "--join-on", "path", "--column", "age=years"]
    root = folder("real/1.png", "fake/1.png")
    found = data("check", root, *joining, "--bin", "age=40", "--attribute", "age")["groups"]["age"]
    assert found == {"under 40": {"real": 1, "fake": 0}, "40 and over": {"real": 0, "fake": 1}}


def test_new_keys_leave_the_dump_as_it_was():
    released = "manifest root strip_prefix videos compression groups allow_leaks source synthetic"
    assert set(describe("m.csv").dump()) == {*released.split(), "scale"}


def test_a_check_says_what_a_training_set_without_groups_needs(folder):
    root = folder("train/real/1.png", "train/fake/1.png", "test/real/1.png")
    (groups := root.parent / "g.csv").write_text("path,gender,race\ntrain/real/1.png,f,asian\n")

    def is_told(files, **settings):
        notes = check(describe(files, **settings), images=False).notes
        return "`objectives: [{metric: auc}]`" in " ".join(notes)

    assert is_told(root)
    assert not is_told(root, group_table=groups)
    assert not is_told(root / "test")
