"""Parquet, workbooks and compressed CSV, saved as people save them."""

import datetime
import json
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fairsweep.data.manifest import read_manifest
from fairsweep.errors import InputError

ROWS = pd.DataFrame(
    {
        "path": ["a.png", "b.png", "c.png", "d.png"],
        "label": [0, 0, 1, 1],
        "video": [7, 7, 12, None],
        "gender": ["female", "female", None, "male"],
        "score": [0.1, 1e-07, 0.93, 1.0],
    }
)
EXPECTED = ROWS.assign(video=["7", "7", "12", None]).fillna("-").to_dict("list")


def read(file, **options):
    return read_manifest(file, with_scores=True, **options).fillna("-").to_dict("list")


def workbook(file, edit=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    if edit:
        edit(sheet)
    book.save(file)
    return file


TYPED = {"label": bool, "gender": "category", "score": "float32", "video": "Int64"}
SAVERS = {
    "plain.parquet": ROWS.to_parquet,
    "typed.parquet": ROWS.astype(TYPED).to_parquet,
    "floats.pq": ROWS.astype({"label": float}).to_parquet,
    "filtered.parquet": ROWS.set_axis([9, 2, 5, 1]).to_parquet,
    "indexed.parquet": ROWS.set_index(["video", "path"]).to_parquet,
    "bytes.parquet": ROWS.assign(path=ROWS["path"].str.encode("utf-8")).to_parquet,
    "nested.parquet": ROWS.assign(box=[[1, 2]] * 4, image=[{"bytes": b"\xff"}] * 4).to_parquet,
    "parts.parquet": lambda file: ROWS.to_parquet(file, partition_cols=["label"]),
    "plain.xlsx": lambda file: ROWS.to_excel(file, index=False),
    "typed.XLSX": lambda file: ROWS.astype({"label": bool}).to_excel(
        file, index=False, na_rep="#N/A", engine="openpyxl"
    ),
    "offset.xlsx": lambda file: ROWS.to_excel(file, index=False, startrow=3, startcol=2),
    "merged.xlsx": lambda file: ROWS.set_index(["label", "path"]).to_excel(file),
    **{
        f"m.csv.{ending}": lambda file: ROWS.to_csv(file, index=False, sep=";", decimal=",")
        for ending in ("gz", "bz2", "xz", "zip")
    },
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_way_to_save_a_table_reads_alike(tmp_path, name):
    SAVERS[name](tmp_path / name)
    assert read(tmp_path / name) == EXPECTED


@pytest.mark.parametrize(
    "name", ["plain.parquet", "plain.xlsx", "m.csv.gz", "m.csv.xz", "m.csv.zip"]
)
def test_a_cut_off_file_is_refused(tmp_path, name):
    SAVERS[name](file := tmp_path / name)
    file.write_bytes(file.read_bytes()[:-30])
    with pytest.raises(InputError, match=r"cannot (be )?read"):
        read(file)


def test_an_archive_must_hold_one_table(tmp_path):
    with zipfile.ZipFile(file := tmp_path / "m.zip", "w") as archive:
        archive.writestr("__MACOSX/._m.csv", b"\0\5\xff")
        archive.mkdir("lists")
        archive.writestr("lists/m.csv", ROWS.to_csv(index=False))
    assert read(file) == EXPECTED
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("more.csv", "path,label")
    with pytest.raises(InputError, match="holds 2 files"):
        read(file)


def test_parquet_metadata_gives_an_index_and_the_names_of_classes(tmp_path):
    ROWS.drop(columns="video").rename_axis("video").to_parquet(file := tmp_path / "m.parquet")
    assert read(file)["video"] == ["0", "1", "2", "3"]
    features = {"label": {"names": ["Fake", "Real"], "_type": "ClassLabel"}}
    about = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.table(ROWS).replace_schema_metadata(about), file)
    assert read(file)["label"] == [1, 1, 0, 0]


def test_the_sheet_with_the_table_is_read_or_those_of_the_splits(tmp_path):
    head, file = ["path", "label", "gender"], tmp_path / "m.xlsx"
    one, other = [["Our faces"], [], head, ["a.png", 0, "f"]], [head, ["b.png", 1, "m"]]
    workbook(file, about=[["label", "0 is real"]], empty=[], faces=one)
    assert read(file) == {"path": ["a.png"], "label": [0], "gender": ["f"]}
    workbook(file, Train=one, test=[head[:2], ["b.png", 1]])
    assert (read(file)["split"], read(file)["gender"]) == (["train", "test"], ["f", "-"])
    with pytest.raises(InputError, match="line 3 of test"):
        read(workbook(file, train=one, test=[*other, ["c.png", 7]]))
    with pytest.raises(InputError, match="'old', 'new' could each be"):
        read(workbook(file, old=one, new=other))


def test_numbers_keep_the_zeros_that_are_shown_and_dates_stay_out_of_our_columns(tmp_path):
    def pad(sheet):
        sheet["C2"].number_format = "0000"

    file, day = tmp_path / "m.xlsx", datetime.datetime(2024, 3, 9)
    found = read(workbook(file, pad, s=[["path", "label", "video", "taken"], ["a", 0, 17, day]]))
    assert (found["video"], found["taken"]) == (["0017"], ["2024-03-09"])
    for column, value, said in (
        ("age", day, "the date"),
        ("gender", "#REF!", "the error"),
        ("identity", 1.23456789012346e18, "lost its last digits"),
    ):
        with pytest.raises(InputError, match=f"C2.*{said}"):
            read(workbook(file, s=[["path", "label", column], ["a", 0, value]]))


def test_formulas_are_read_by_their_stored_results(tmp_path):
    file = workbook(tmp_path / "m.xlsx", s=[["path", "label", "score"], ["a", 0, "=1/4"]])
    with pytest.raises(InputError, match="not been calculated"):
        read(file)
    with zipfile.ZipFile(file) as old, zipfile.ZipFile(tmp_path / "n.xlsx", "w") as new:
        for name in old.namelist():
            content = old.read(name).replace(b"<v />", b"<v/>").replace(b"<v></v>", b"<v/>")
            new.writestr(name, content.replace(b"<v/>", b"<v>0.25</v>"))
    assert read(tmp_path / "n.xlsx")["score"] == [0.25]


def test_own_names_and_values(tmp_path):
    rows = {"path": ["a", "b"], "Sex": ["F", "M"], "Ethnicity": ["x", "y"], "bonafide": [1, 0]}
    rows |= {"key": ["bonafide", "spoof"], "y": [-1, 1]}
    pd.DataFrame(rows).to_parquet(file := tmp_path / "m.parquet")
    for column, real, fake in (("bonafide", 1, 0), ("key", "bonafide", "spoof"), ("y", -1, 1)):
        columns = {"label": column, "gender": "sex", "race": "ethnicity"}
        found = read(file, columns=columns, labels={"real": real, "fake": fake})
        assert (found["label"], found["gender"], found["race"]) == ([0, 1], ["f", "m"], ["x", "y"])
        with pytest.raises(InputError, match="--labels"):
            read(file, columns=columns)
