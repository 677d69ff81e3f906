import json

import pandas as pd
import pytest

from fairsweep.config.experiment import DatasetConfig
from fairsweep.data.attributes import default_attributes, partition
from fairsweep.data.footage import originals
from fairsweep.data.leaks import find_leaks
from fairsweep.data.manifest import read_manifest
from fairsweep.data.sources import read_sources
from fairsweep.errors import InputError

PURDUE = "Image Path,Ground Truth Gender,Ground Truth Age,Ground Truth Race,Intersection,Target"
FLAGS = "img_path,label,ismale,isasian,iswhite,isblack,intersec_label"


@pytest.fixture
def write(tmp_path):
    def write_file(name, *lines):
        is_json = name.endswith(".json")
        (tmp_path / name).write_text(json.dumps(lines[0]) if is_json else "\n".join(lines))
        return tmp_path / name

    return write_file


def rows(table, columns):
    return [tuple(row) for row in table[columns.split()].fillna("").to_numpy().tolist()]


def test_purdue_codes_become_names(write):
    file = write(
        "m.csv",
        f"{PURDUE},intersec_label,Specific",
        "deepfakes/ff++/crop_img/0_Face2Face_300_304_151.png,1,1,2,2,1,3,",
        "deepfakes/ff++/crop_img/0_300_304_1.png,1,2,3,3,1,3,5",
        "deepfakes/ff++/real/0_youtube_186_21.png,0,0,0,4,0,5,0",
    )
    table = read_manifest(file)
    assert rows(table, "label gender race age video forgery") == [
        (1, "male", "black", "middle-aged", "0_Face2Face_300_304", "face2face"),
        (1, "male", "others", "senior", "0_300_304", "faceshifter"),
        (0, "female", "asian", "young", "0_youtube_186", ""),
    ]
    assert table.attrs["labelling"] == "aiface"


def test_six_and_eight_codes_are_told_apart_row_by_row(write):
    folders = ("ff++", "dfdc", "dfd", "celebdf", "celebdf-study/dfdc", "ffpp/DeepFakeDetection")
    lines = (f"{folder}/0_1_1.png,1,0,1,1,0,3" for folder in folders)
    file = write("m.csv", f"{PURDUE},intersec_label", *lines)
    table = read_manifest(file, groups="intersec_label")
    eight, six = ("male", "others"), ("female", "white")
    assert rows(table, "gender race") == [eight, eight, six, six, eight, six]
    assert table.attrs["labelling"] == "intersec_label"


@pytest.mark.parametrize(
    ("cells", "group"),
    [
        ("0,0,1,5,0,3", ("female", "white")),
        ("1,0,3,3,0,3", ("male", "others")),
        ("1,0,0,0,0,6", ("female", "black")),
    ],
)
def test_without_a_data_sets_name_the_cells_decide_the_form(write, cells, group):
    file = write("m.csv", f"{PURDUE},intersec_label", f"faces/0_1_1.png,{cells}")
    assert rows(read_manifest(file, groups="intersec_label"), "gender race") == [group]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("faces/0_1_1.png,0,0,0,4,0,3", "could hold six codes"),
        ("dfd/0_1_1.png,0,0,0,4,0,7", "line 2: `intersec_label` cannot be '7'"),
        ("dfd/0_1_1.png,0,0,0,4,0,", "missing or blank"),
        ("dfd/0_1_1.png,2,0,0,4,0,1", "`ground_truth_gender` cannot be '2'"),
    ],
)
def test_doubtful_codes_are_refused(write, line, message):
    with pytest.raises(InputError, match=message):
        read_manifest(write("m.csv", f"{PURDUE},intersec_label", line), groups="intersec_label")


def test_pg_fdd_flags_and_file_names(write):
    files = [
        write("faketrain.csv", f"{FLAGS},spe_label", "x/a_1.png,1,1,-1,-1,1,2,4"),
        write("realval.csv", FLAGS, "x/b_1.png,0,-1,-1,-1,-1,7"),
        write("test.csv", FLAGS.replace("isasian,", ""), "x/c_1.png,0,-1,1,-1,3"),
    ]
    for groups in (None, "intersec_label"):
        table = read_sources(DatasetConfig(manifest=files, groups=groups))
        assert rows(table, "split label gender race forgery") == [
            ("train", 1, "male", "black", "neuraltextures"),
            ("val", 0, "female", "others", ""),
            ("test", 0, "female", "white", ""),
        ]


def test_pg_fdd_flags_in_the_other_order_are_refused(write):
    with pytest.raises(InputError, match="other way round"):
        read_manifest(write("m.csv", FLAGS, "ff++/a_1.png,1,1,-1,1,-1,2"))


def test_aiface_v2_has_skin_tone_and_female_codes_first(write):
    header = "Image Path,Predicted Gender,Predicted Age,Skin Tone,Target,Skin Tone Group"
    lines = ["/GANs/CelebA/seed_12.png,0,2,2,1,0,0,2", "/deepfakes/dfdc/0_43_7.png,1,4,8,0,2,5,0"]
    table = read_manifest(write("m.csv", f"{header},Intersection,Specific", *lines))
    assert rows(table, "gender skin_tone age video forgery") == [
        ("female", "light", "adult", "", "gan"),
        ("male", "dark", "senior", "0_43", ""),
    ]
    assert default_attributes(table) == ("gender", "skin_tone", "intersection")
    assert partition(table, "intersection").names == ("female-light", "male-dark")


def test_aiface_v2_as_its_readme_describes_it(write):
    header = "Image Path,Gender,Age,Skin Tone,Intersection,Target"
    table = read_manifest(write("m.csv", header, "a.png,1,3,5,4,1"))
    assert rows(table, "gender skin_tone age") == [("male", "medium", "adult")]
    with pytest.raises(InputError, match="0 to 2 are female"):
        read_manifest(write("m.csv", header, "a.png,1,3,5,1,1"))


def test_aiface_v1_stills_have_no_video(write):
    header = PURDUE.replace("Image Path", "Image Path,Uncertainty Score Gender")
    table = read_manifest(write("m.csv", f"{header},Specific", "DMs/img_7.png,0.2,0,0,2,6,1,3"))
    assert rows(table, "gender race forgery") == [("female", "black", "diffusion")]
    assert "video" not in table


def ffpp_index():
    def videos(kind, name):
        return {
            quality: {name: {"label": kind, "frames": [f"{kind}\\{quality}/{name}\\0.png"]}}
            for quality in ("c40", "c23")
        }

    names = {"FF-real": "000", "FF-DF": "000_003", "FF-NT": "000_003"}
    return {"FaceForensics++": {kind: {"test": videos(kind, n)} for kind, n in names.items()}}


def test_deepfakebench_keeps_methods_apart_and_reads_one_compression(write):
    file = write("index.json", ffpp_index())
    assert rows(read_manifest(file), "path label video forgery split") == [
        ("FF-real/c23/000/0.png", 0, "FF-real/000", "", "test"),
        ("FF-DF/c23/000_003/0.png", 1, "FF-DF/000_003", "deepfakes", "test"),
        ("FF-NT/c23/000_003/0.png", 1, "FF-NT/000_003", "neuraltextures", "test"),
    ]
    assert read_manifest(file, compression="c40")["path"][0] == "FF-real/c40/000/0.png"
    with pytest.raises(InputError, match="no 'raw' frames"):
        read_manifest(file, compression="raw")


def test_deepfakebench_split_without_video_names(write):
    block = {"label": "DFDC_Fake", "frames": ["frames/abc/1.png"]}
    table = read_manifest(write("index.json", {"DFDC": {"DFDC_Fake": {"val": block}}}))
    assert rows(table, "label video split") == [(1, "DFDC_Fake/abc", "val")]


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"a": {"b": {"test": {"v": {"label": "other", "frames": []}}}}}, "neither plainly"),
        ({"a": {"b": {"test": {"v": {"label": "real", "frames": [1]}}}}}, "not a DeepfakeBench"),
        ({"a": {"b": {"test": []}}}, "not a DeepfakeBench"),
        ({}, "no frames"),
        ([["953", "974"]], "under `videos`"),
    ],
)
def test_other_json_is_refused(write, document, message):
    with pytest.raises(InputError, match=message):
        read_manifest(write("index.json", document))


def test_celebdf_list_has_one_for_real_and_assigns_the_test_split(write):
    listed = write("list.txt", "1 YouTube-real/00170.mp4", "0 Celeb-synthesis/id1_id0_0007.mp4")
    assert read_manifest(listed)["label"].tolist() == [0, 1]
    frames = ("YouTube-real/00170/0.png,0", "fake/id1_id0_0007/0.png,1", "real/id1_0007/0.png,0")
    manifest = write("m.csv", "path,label", *frames)
    table = read_sources(DatasetConfig(manifest=manifest, videos={"test": listed}))
    assert table["split"].tolist() == ["test", "test", "train"]
    with pytest.raises(InputError, match="line 1: the flag 0 contradicts"):
        read_manifest(write("list.txt", "0 Celeb-real/id1_0007.mp4"))


def test_ffpp_pairs_stand_for_two_reals_and_both_fakes(write):
    videos = ("youtube_012", "youtube_026", "Deepfakes_026_012", "FaceSwap_953_974", "youtube_500")
    manifest = write("m.csv", PURDUE, *(f"ff++/0_{video}_1.png,1,0,0,0,0" for video in videos))
    lists = {"train": write("a.json", [[12, 26]]), "test": write("b.json", [["953", "974"]])}
    table = read_sources(DatasetConfig(manifest=manifest, videos=lists))
    assert table["split"].tolist() == ["train", "train", "train", "test"]
    assert "1 rows are in no list of videos and are left out." in table.attrs["notes"]
    with pytest.raises(InputError, match="listed for both train and val"):
        read_sources(DatasetConfig(manifest=manifest, videos=lists | {"val": lists["train"]}))
    with pytest.raises(InputError, match="name none of the manifest's videos"):
        read_sources(DatasetConfig(manifest=manifest, videos={"val": write("c.json", [[1, 2]])}))


def test_a_list_mends_an_index_that_files_test_videos_under_train_too(write):
    videos = {name: {"label": "real", "frames": [f"{name}/0.png"]} for name in ("id0_1", "id0_2")}
    index = write("i.json", {"d": {"real": {"train": videos, "test": {"id0_1": videos["id0_1"]}}}})
    listed = write("list.txt", "1 Celeb-real/id0_1.mp4")
    table = read_sources(DatasetConfig(manifest=index, videos={"test": listed}))
    assert rows(table, "video split") == [("real/id0_1", "test"), ("real/id0_2", "train")]


@pytest.mark.parametrize("written", ["17.0", "017"])
def test_a_number_is_one_identity_however_it_was_saved(write, written):
    lines = [f"a.png,0,train,{written},1.0", "b.png,1,test,17,1"]
    table = read_manifest(write("m.csv", "path,label,split,identity,gender", *lines))
    assert [leak.kind for leak in find_leaks(table)] == ["identity"]
    assert table["gender"].nunique() == 1


def test_a_listed_video_is_found_without_its_zeros(write):
    manifest = write("m.csv", "path,label,video", "a.png,0,170", "b.png,0,171")
    videos = {"test": write("list.txt", "1 YouTube-real/00170.mp4")}
    table = read_sources(DatasetConfig.parse({"manifest": manifest, "videos": videos}))
    assert table["split"].tolist() == ["test", "train"]


def test_a_fake_is_tied_to_every_copy_of_its_original():
    table = pd.DataFrame({"video": ["c23/000", "c40/000", "c23/000_003"], "label": [0, 0, 1]})
    assert originals(table)["real"].tolist() == ["c23/000", "c40/000"]


def test_a_misspelt_labelling_is_refused(write):
    with pytest.raises(InputError, match="no labelling 'intersec'"):
        read_manifest(write("m.csv", FLAGS, "a.png,1,1,0,1,0,2"), groups="intersec")
