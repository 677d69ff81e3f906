"""Cells that could be read in two ways."""

import json

import pandas as pd
import pytest

from fairsweep.data.attributes import samples_of
from fairsweep.data.manifest import read_manifest
from fairsweep.data.tables import write_csv
from fairsweep.errors import InputError

FLAGS = "img_path,label,ismale,isasian,iswhite,isblack"


@pytest.mark.parametrize(
    "lines",
    [
        ("path,label,label_str", "a.png,1,Real", "b.png,0,Fake"),
        ("path,label,is_real", "a.png,1,true", "b.png,0,false"),
        ("path,label", "real_vs_fake/real/a.png,1", "real_vs_fake/fake/b.png,0"),
        ("path,label", "fake/0_real/v/a.png,true", "fake/1_fake/v/b.png,false"),
        ("path,label", "images/01_real.png,1", "images/01_fake.png,0"),
        ("path,label", "real/a.png,1"),
        ("path,label", "real_faces/a.png,1", "fake_faces/b.png,0"),
        ("path,label", "RealImages/a.png,1", "AI-images/b.png,0"),
        ("path,label", "original/a.png,1", "manipulated/b.png,0"),
        ("path,label", "real_and_fake/originals/a.png,1", "real_and_fake/flux/b.png,0"),
    ],
)
def test_a_one_that_means_real_is_refused_until_it_is_said(table, lines):
    with pytest.raises(InputError, match=r"line 2: the label .* would mean fake[\s\S]*real=1"):
        read_manifest(table(*lines))
    labels = {"real": [1, True], "fake": [0, False]}
    assert read_manifest(table(*lines), labels=labels)["label"][0] == 0


@pytest.mark.parametrize(
    "lines",
    [
        ("path,label", "fake/a.png,0", "fake/b.png,1"),
        ("path,label", "real/a.png,0", "real/fake/b.png,1"),
        ("path,label,predicted_label", "a.png,0,fake", "b.png,1,real"),
        ("path,label,forgery", "a.png,0,faceswap", "b.png,1,faceswap"),
        ("path,label", "deepfake_data/ffhq/a.png,0", "deepfake_data/flux/b.png,1"),
        ("path,label", "real/original/a.png,0", "fake/original/b.png,1"),
    ],
)
def test_other_uses_of_the_classes_names_contradict_nothing(table, lines):
    assert read_manifest(table(*lines))["label"].tolist() == [0, 1]


@pytest.mark.parametrize("header", ["classification", "model_label", "audio_label"])
def test_a_column_contradicts_only_where_most_rows_disagree(table, header):
    def read(wrong):
        said = [("real", "fake")[(n + (n < wrong)) % 2] for n in range(20)]
        rows = (f"{n}.png,{n % 2},{word}" for n, word in enumerate(said))
        return read_manifest(table(f"path,label,{header}", *rows))

    assert read(wrong=8)["label"].tolist() == [0, 1] * 10
    with pytest.raises(InputError, match="disagree in 80%"):
        read(wrong=16)


def test_one_means_real(data, cases):
    with pytest.raises(InputError, match="`label_str` says real"):
        data("check", cases / "one-means-real.csv")
    found = data("check", cases / "one-means-real.csv", "--labels", "real=1,fake=0")
    assert found["splits"] == {"test": {"real": 30, "fake": 10}}


@pytest.mark.parametrize(
    ("lines", "line"),
    [
        (("path,label,note", "a.png,0,x", 'b.png,1,"', "c.png,0,y", 'd.png,1,"'), 3),
        (("path,note,label", 'a.png,",0', 'b.png,",1'), 2),
        (("path;label;note", 'a.png;0;"two\nlines"', 'b.png;0;"big', 'c.png;1;5"'), 4),
        (("path,label,note", "a.png,0,x", 'b.png,1,"', "c.png,0,y"), 3),
        (("path,label,video", "a.png,0,x", 'b.png,1,""""'), 3),
    ],
)
def test_stray_quotation_marks_are_refused_with_their_line(table, lines, line):
    with pytest.raises(InputError, match=rf"line {line}: [\s\S]*ditto"):
        read_manifest(table(*lines))


@pytest.mark.parametrize("order", [["path", "label", "note"], ["note", "path", "label"]])
def test_cells_of_several_lines_are_read(tmp_path, order):
    notes = ["blurry,\ndark, small, and far", "looks\nreal, fake", 'a 5" print\n\nof a.png']
    rows = pd.DataFrame({"path": ["a.png", "b.png", "c.png"], "label": "fake", "note": notes})
    write_csv(rows[order], tmp_path / "m.csv")
    assert read_manifest(tmp_path / "m.csv")["note"].tolist() == notes


@pytest.mark.parametrize(
    ("flags", "groups"),
    [
        (["1,-1,1,-1", "-1,-1,-1,-1", "0,0,0,0"], ["male white", "female others", " "]),
        (["1,-1,1,-1", "0,0,0,0"], ["male white", " "]),
        (["-1,0,1,0", "1,-1,0,-1", "0,1,-1,-1"], ["female white", "male ", " asian"]),
        (["1,0,1,0", "0,0,0,0"], ["male white", "female others"]),
    ],
)
def test_a_zero_flag_is_undefined_beside_minus_one(table, flags, groups):
    rows = read_manifest(table(FLAGS, *(f"a.png,0,{cells}" for cells in flags))).fillna("")
    assert (rows["gender"] + " " + rows["race"]).tolist() == groups


def test_a_zero_flag_that_could_be_either_is_refused(table):
    with pytest.raises(InputError, match="female or undefined"):
        read_manifest(table(FLAGS, "a.png,0,1,-1,1,-1", "b.png,0,0,-1,1,-1"))


@pytest.mark.parametrize(
    ("column", "cells", "groups"),
    [
        ("gender", "F female Woman M X", "female female female male x"),
        ("gender", "F M", "f m"),
        ("gender", "0 1 unknown", "0 1 unknown"),
        ("race", "Caucasian white east_asian east-asian", "white white east-asian east-asian"),
        ("skin_tone", "I II IV V VI", "i ii iv v vi"),
    ],
)
def test_spellings_of_one_group_are_merged(table, column, cells, groups):
    file = table(f"path,label,{column}", *(f"a.png,0,{cell}" for cell in cells.split()))
    assert read_manifest(file)[column].tolist() == groups.split()


@pytest.mark.parametrize(
    ("column", "code", "word"), [("gender", 1, "male"), ("race", "a", "asian")]
)
def test_codes_among_words_are_refused(table, column, code, word):
    with pytest.raises(InputError, match="may or may not be one group"):
        read_manifest(table(f"path,label,{column}", f"a.png,0,{code}", f"b.png,0,{word}"))


@pytest.mark.parametrize(
    ("column", "cells", "groups"),
    [
        ("sex", "F female male", ["female", "male"]),
        ("perceived_ethnicity", "caucasian white asian", ["asian", "white"]),
        ("size", "m medium man", ["m", "man", "medium"]),
    ],
)
def test_spellings_are_merged_under_other_headers(data, table, column, cells, groups):
    file = table(f"path,label,{column}", *(f"a.png,0,{cell}" for cell in cells.split()))
    assert list(data("check", file, "--attribute", column)["groups"][column]) == groups


def test_spellings_are_merged_over_files_but_not_over_a_score_files_data_sets(data, table):
    table("path,label,gender", "a.png,0,F", name="train.csv")
    table("path,label,gender", "b.png,1,female", name="test.csv")
    found = data("check", "train.csv", "test.csv")
    assert found["groups"]["gender"] == {"female": {"real": 1, "fake": 1}}
    scores = table("label,score,dataset,gender", "0,1,a,1", "0,1,b,male", "0,1,b,M")
    rows = read_manifest(scores, need_path=False, with_scores=True)
    assert rows["gender"].tolist() == ["1", "male", "male"]


def test_one_rule_says_what_the_same_video_or_person_is(data, table):
    lines = ("a.png,0,train,001.MP4,P17", "b.png,0,test,1,p17", "c.png,1,test,FF-DF/1,p170")
    file = table("path,label,split,video,identity", *lines)
    leaks = data("check", file)["leaks"]
    assert [(leak["kind"], leak["count"]) for leak in leaks] == [("video", 1), ("identity", 1)]
    samples = samples_of(read_manifest(file), ())
    assert samples.video.codes.tolist() == samples.identity.codes.tolist() == [0, 0, 1]


@pytest.mark.parametrize(("name", "count"), [("intersection", 2), ("tone", 1)])
def test_a_contradicting_intersection_is_counted(data, cases, name, count):
    notes = data("check", cases / f"contradicting-{name}.csv")["notes"]
    assert any(f"in {count} of 2 rows, first in line 2" in note for note in notes)


def test_a_class_is_named_by_its_own_word(data, table):
    index = {
        kind: {"test": {"v": {"label": kind, "frames": [f"{kind}.png"] * count}}}
        for kind, count in (("whichisreal_Real", 1), ("whichisreal_Fake", 2))
    }
    file = table(json.dumps({"whichisreal": index}), name="index.json")
    assert data("check", file)["splits"] == {"test": {"real": 1, "fake": 2}}
