import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from fairsweep import InputError
from fairsweep.files import OutputFile
from fairsweep.report.folder import Folder

OLD = hashlib.sha256(b"old").hexdigest()


def write(file, text):
    with OutputFile(file).writing() as staged:
        staged.write_text(text)


def test_the_list_holds_only_the_files_that_are_there(tmp_path):
    for number in range(5):
        write(tmp_path / "gone.csv", str(number))
        (tmp_path / "gone.csv").unlink()
        write(tmp_path / "a.csv", str(number))
    listed = json.loads((tmp_path / OutputFile.FILE).read_text())
    assert listed == [["a.csv", hashlib.sha256(b"4").hexdigest()]]


def test_commands_that_write_to_one_folder_at_once_disown_nothing(tmp_path):
    files = [tmp_path / f"{number}.csv" for number in range(40)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, files, map(str, files)))
    assert all(OutputFile(file).is_ours(file) for file in files)


def test_a_report_that_was_interrupted_can_be_written_again(tmp_path, monkeypatch):
    def replace(file, target, move=Path.replace):
        if target.name == "index.html":
            raise KeyboardInterrupt
        return move(file, target)

    names = ("appendix.tex", "index.html")
    Folder(tmp_path).write(dict.fromkeys(names, b"1"))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", replace)
        Folder(tmp_path).write(dict.fromkeys(names, b"2"))
    assert [(tmp_path / name).read_text() for name in names] == ["2", "1"]
    Folder(tmp_path).write(dict.fromkeys(names, b"3"))


@pytest.mark.parametrize(
    "listed",
    [
        json.dumps([["index.html", OLD], ["tables/a.csv", OLD]]),
        f'\n["index.html", "{OLD}"]\n[]\n{{}}\n7\n["cut\n["tables/a.csv", "{OLD}"]',
    ],
    ids=["one list", "a pair a line, with damage"],
)
def test_either_form_of_the_list_is_read(tmp_path, listed):
    (tmp_path / "tables").mkdir()
    for name in ("index.html", "tables/a.csv"):
        (tmp_path / name).write_text("old")
    with pytest.raises(InputError, match="did not write"):
        Folder(tmp_path)
    (tmp_path / ".fairsweep-report.json").write_text(listed)
    Folder(tmp_path).write({"index.html": b"new"})
    assert (tmp_path / "index.html").read_text() == "new"
    assert not (tmp_path / "tables/a.csv").exists()


def test_a_report_that_never_arrives_leaves_the_earlier_one(tmp_path):
    Folder(tmp_path).write({"index.html": b"1", "tables/a.csv": b"1"})
    with Folder(tmp_path).staging():
        pass
    assert (tmp_path / "tables/a.csv").exists()
