import csv
import os

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairsweep.data import tables
from fairsweep.data.manifest import read_manifest
from fairsweep.data.tables import write_csv
from fairsweep.errors import InputError

CLEAN = """\
path,label,split,gender,identity,score
a/1.png,real,train,male,José,0.25
a/2.png,fake,val,female,007,-1.5
"""
SAVED = {
    "semicolons and decimal commas": CLEAN.replace(",", ";")
    .replace("0.25", "0,25")
    .replace("1.5", "1,5"),
    "quoted decimal commas": CLEAN.replace("0.25", '"0,25"').replace("-1.5", '"-1,5"'),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "joined files with marks": CLEAN.replace("a/2", f"\ufeff{CLEAN.splitlines()[0]}\na/2"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "header case and spaces": CLEAN.replace("path,label,split", " Image Path , LABEL,Split "),
    "blank rows": "\n" + CLEAN.replace("\n", "\n,,,,,\n\n"),
    "title": 'Faces, by "label\nsep=,\n\n' + CLEAN,
    "Windows paths": CLEAN.replace("/", "\\"),
    "words in any case": CLEAN.replace("real", "REAL").replace("fake", "Fake").replace("ma", "MA"),
    "booleans": CLEAN.replace("real", "False").replace("fake", "True"),
    "floats": CLEAN.replace("real", "0.0").replace("fake", "1.0"),
    "long split names": CLEAN.replace("train", "Training").replace(",val", ",validation"),
    "trailing delimiters": CLEAN.replace("5\n", "5,\n"),
    "two files joined": CLEAN.replace("\na/2", "\n" + CLEAN.splitlines()[0] + "\na/2"),
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
}


def read(tmp_path, content, **options):
    file = tmp_path / "manifest.csv"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_manifest(file, **{"with_scores": True} | options)


@pytest.mark.parametrize("content", [CLEAN, *SAVED.values()], ids=["clean", *SAVED])
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    table = read(tmp_path, content)
    assert table.to_dict("list") == {
        "path": ["a/1.png", "a/2.png"],
        "label": [0, 1],
        "split": ["train", "val"],
        "gender": ["male", "female"],
        "identity": ["José", "007"],
        "score": [0.25, -1.5],
    }
    assert (table["label"].dtype, table["score"].dtype) == ("int8", "float64")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\n\n" + CLEAN.replace("fake", "2"), "line 5: `label` cannot be '2'"),
        (CLEAN.replace("fake", "-1"), "line 3: `label` cannot be '-1'"),
        (CLEAN.replace("0.25", ""), "line 2: `score` is blank"),
        (CLEAN.replace("0.25", "1e999"), "line 2: `score` cannot be '1e999'"),
        (CLEAN.replace("0.25", '"1,250"'), "line 2: `score` cannot be '1,250'"),
        (CLEAN.replace("-1.5", "-1,5"), "line 3: the row has more cells"),
        ("Title\n" + CLEAN.replace("-1.5", "1,2,3"), "line 4: the row has more cells"),
        (CLEAN.replace(",val", ","), "line 3: `split` is blank"),
        (CLEAN.replace("a/2.png", ""), "line 3: `path` is blank"),
        (CLEAN.replace("label", "lable"), "no `label` column among path, lable"),
        (CLEAN.replace("gender", "Label"), "two columns are called 'label'"),
        (CLEAN.replace("a/1", '"a/1'), "quotation mark"),
        (CLEAN.partition("\n")[2], "no header"),
        (CLEAN.partition("\n")[0], "no rows"),
        ("", "is empty"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message) as caught:
        read(tmp_path, content)
    assert caught.value.file == tmp_path / "manifest.csv"


def test_a_file_over_the_limit_is_refused(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as stream:
        stream.truncate(tables.MOST_BYTES + 1)
    with pytest.raises(InputError, match="over 2,000,000,000 bytes"):
        read_manifest(tmp_path / "huge.csv")


def test_other_columns_are_kept_and_reals_have_no_forgery(tmp_path):
    content = "label,Train On,glasses,forgery\n0,FFpp,none,Original\n1,FFpp,,FaceSwap\n"
    table = read(tmp_path, content, need_path=False).fillna("(missing)")
    assert table.to_dict("list") == {
        "label": [0, 1],
        "train_on": ["FFpp", "FFpp"],
        "glasses": ["none", "(missing)"],
        "forgery": ["(missing)", "faceswap"],
    }


def test_written_text_is_no_formula_and_numbers_stay_numbers(tmp_path):
    file = tmp_path / "new" / "out.csv"
    write_csv(pd.DataFrame({"=a": ["=1+1", "@x", "-2", None], "b": [-1.5, 2, 3, None]}), file)
    assert list(csv.reader(file.read_text().splitlines())) == [
        ["'=a", "b"],
        ["'=1+1", "-1.5"],
        ["'@x", "2.0"],
        ["-2", "3.0"],
        ["", ""],
    ]
    assert list(file.parent.iterdir()) == [file]


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text("'=+-@\",;é 1a", max_size=4), min_size=1, max_size=8))
def test_written_paths_are_read_back(tmp_path_factory, starts):
    paths = [f"{start}.png".strip() for start in starts]
    file = tmp_path_factory.getbasetemp() / "round-trip.csv"
    write_csv(pd.DataFrame({"path": paths, "label": 1}), file)
    assert read_manifest(file)["path"].tolist() == paths


def test_a_manifest_may_have_a_score_of_another_kind(tmp_path):
    table = read(tmp_path, CLEAN.replace("0.25", "").replace("-1.5", "high"), with_scores=False)
    assert table["score"].fillna("").tolist() == ["", "high"]


def test_a_pipe_or_a_link_is_written_to_and_not_replaced(tmp_path):
    pipe, link = tmp_path / "pipe", tmp_path / "link.csv"
    os.mkfifo(pipe)
    link.symlink_to("target.csv")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        for file in (pipe, link):
            write_csv(pd.DataFrame({"a": [1]}), file)
        assert reader.read() == (tmp_path / "target.csv").read_text() == "a\n1\n"
