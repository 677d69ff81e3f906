import json
import shutil

import pandas as pd
import pytest

import fairsweep
from fairsweep import InputError
from fairsweep.export.card import model_card
from fairsweep.export.description import describe
from fairsweep.export.destination import Destination
from fairsweep.results.stored import StoredScores
from fairsweep.results.sweep import SweepResults
from fairsweep.store.workspace import Workspace

PLUGIN = """
from fairsweep.plugin import DETECTORS, Detector, Extracted
from torch import nn

@DETECTORS.register("shallow")
class Shallow(Detector):
    def __init__(self, spec, pretrained=None):
        super().__init__(spec, pretrained)
        self.convolution = nn.Conv2d(3, 8, 3)
        self.add_head(8)

    def extract(self, images):
        return Extracted(self.convolution(images).abs().mean((2, 3)))
"""


@pytest.fixture
def export(tiny, tmp_path):
    def run(**options):
        return fairsweep.export(out=tmp_path, workspace=tiny.results.workspace.folder, **options)

    return run


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_each_run_on_the_front_gets_a_folder_and_a_line_in_the_index(tiny, export, tmp_path):
    export()
    index = pd.read_csv(tmp_path / "index.csv").set_index("folder")
    expected = {f"{p.point}-seed{s}": p.test[s, 0] for p in tiny.front for s in (0, 1)}
    assert {path.name for path in tmp_path.iterdir() if path.is_dir()} == set(expected)
    assert index["test AUC"].to_dict() == pytest.approx(expected)
    assert index["on_front"].all()


def test_the_index_keeps_earlier_exports(tiny, export, tmp_path):
    (picked,) = fairsweep.front(pick="knee", workspace=tiny.results.workspace.folder)
    other = next(point for point in tiny.results.record.points if point != picked["point"])
    assert [entry["point"] for entry in export(pick="knee")] == [picked["point"]] * 2
    assert [entry["folder"] for entry in export(points=f"{other}:1")] == [f"{other}-seed1"]
    assert len(json.loads((tmp_path / "index.json").read_text())) == 3


@pytest.mark.parametrize("name", ["index.csv", "{}-seed1", "{}-seed1/README.md"])
def test_a_users_file_is_never_overwritten(tiny, export, tmp_path, name):
    file = tmp_path / name.format(tiny.front[-1].point)
    file.parent.mkdir(exist_ok=True)
    file.write_text("mine")
    with pytest.raises(InputError, match="would overwrite"):
        export()
    assert contents(tmp_path) == {file: b"mine"}


def test_exporting_again_keeps_added_files_and_refuses_edited_ones(tiny, export, tmp_path):
    run = f"{tiny.front[0].point}:0"
    folder = tmp_path / export(points=run)[0]["folder"]
    (folder / "notes.txt").write_text("mine")
    before = contents(tmp_path)
    export(points=run)
    assert contents(tmp_path) == before
    (folder / "README.md").write_text("edited")
    with pytest.raises(InputError, match=r"README\.md"):
        export(points=run)


def test_an_export_from_another_machine_is_taken_in_by_the_same_rule(exported, tmp_path):
    def take_in():
        with Destination(tmp_path).staging() as staged:
            shutil.copytree(exported["head"][0].parent, staged, dirs_exist_ok=True)

    take_in()
    take_in()
    (tmp_path / "index.csv").write_text("edited")
    with pytest.raises(InputError, match="would overwrite"):
        take_in()


def test_a_link_is_not_written_through(tiny, export, tmp_path, tmp_path_factory):
    (tmp_path / f"{tiny.front[0].point}-seed0").symlink_to(tmp_path_factory.mktemp("other"))
    with pytest.raises(InputError, match="would overwrite"):
        export()


def test_other_formats_stay_only_while_they_are_of_the_same_model(both_scopes, exported, tmp_path):
    out, workspace = tmp_path / "out", tmp_path / "workspace"
    shutil.copytree(exported["head"][0].parent, out)
    shutil.copytree(both_scopes.workspace.folder, workspace, ignore=shutil.ignore_patterns("cache"))
    folder = out / fairsweep.export(out=out, points="head", workspace=workspace)[0]["folder"]
    assert (folder / "model.onnx").exists()
    (workspace / "sweeps" / both_scopes.record.name).rename(workspace / "sweeps" / "other")
    record = both_scopes.record.model_copy(update={"name": "other"})
    (workspace / "sweeps" / "other" / "record.json").write_text(record.model_dump_json())
    fairsweep.export(out=out, points="head", workspace=workspace)
    assert not [*folder.glob("**/model.onnx"), *folder.glob("mlflow/MLmodel")]


def test_another_sweeps_model_of_the_same_name_is_kept(tiny, export, tmp_path, tmp_path_factory):
    first, second, _ = tiny.results.record.points
    export(points=f"{first}:0")
    before, other = contents(tmp_path), Workspace(tmp_path_factory.mktemp("other"))
    # As if a sweep on other files had given another model the same id.
    record = tiny.results.record.model_copy(deep=True)
    record.name, record.store = "other", tiny.results.store.location
    record.runs = [r.model_copy(update={"point": first}) for r in record.runs if r.point == second]
    other.save(record)
    with pytest.raises(InputError, match=f"from the sweep {tiny.name}"):
        fairsweep.export(out=tmp_path, points=first, workspace=other.folder)
    assert contents(tmp_path) == before


def test_the_card_has_results_by_group_and_under_damage(both_scopes, exported):
    card = (exported["head"][0] / "README.md").read_text()

    def auc(**where):
        where |= {"variant": "head", "split": "test", "metric": "auc"}
        rows = fairsweep.results(where=where, workspace=both_scopes.workspace.folder)
        return f"| {100 * rows['value'].item():.1f} |"

    def line(start):
        return next(line for line in card.splitlines() if line.startswith(start))

    assert auc(group="female", level=0) in line("| gender | female |")
    assert auc(attribute=None, perturbation="GN") in line("| GN | 5 |")
    assert line("> Synthetic data")


def test_secrets_local_folders_and_markup_stay_out(both_scopes):
    results = SweepResults(both_scopes.workspace, both_scopes.record.model_copy(deep=True))
    run = results.record.runs[0]
    point = results.record.points[run.point]
    point.params["variant"] = "a|b\n<img src=x> [c](d)"
    point.config["store"] = "s3://hidden/store"
    point.config["train"]["mine"] = {"api_key": "hidden", "tokens": 5}
    point.config["datasets"]["studio"] |= {
        "manifest": {"all": ["/home/hidden/faces.csv"]},
        "strip_prefix": "/home/hidden/",
        "source": "https://me:hidden@example.org/faces?signature=hidden",
    }
    about = describe(results, run)
    assert "hidden" not in about.model_dump_json()
    assert about.config["datasets"]["studio"]["source"] == "https://example.org/faces"
    assert about.config["train"]["mine"]["tokens"] == 5
    card = model_card(about, StoredScores(results, [run]))
    assert r"| variant | a\|b \<img src=x\> \[c\](d) |" in card


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formats": "onx"}, "Did you mean 'onnx'"),
        ({"points": "nowhere"}, "has no point"),
        ({"points": "a", "pick": "knee"}, "both choose"),
    ],
)
def test_a_wrong_request_writes_nothing(export, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        export(**options)
    assert not contents(tmp_path)


@pytest.mark.slow
def test_a_plugins_detector_travels_and_runs_only_if_trusted(
    tmp_path, write_sweep, launch_here, cli
):
    (tmp_path / "shallow.py").write_text(PLUGIN)
    sweep = write_sweep(tmp_path, set={"plugins": "shallow.py", "model.detector": "shallow"})
    workspace = tmp_path / "workspace"
    (point,) = launch_here(sweep, workspace=workspace).results.record.points
    (tmp_path / "shallow.py").unlink()
    assert cli("export", "--point", point, "--out", "out", cwd=tmp_path).returncode == 0
    folder = tmp_path / "out" / f"{point}-seed0"
    with pytest.raises(InputError, match="--trust-code"):
        fairsweep.load_model(folder)
    manifest = next(workspace.glob("cache/demo/*/manifest.csv"))
    options = ("--split", "test", "--trust-code", "--out", tmp_path / "scores.csv")
    assert cli("predict", folder, manifest, *options).returncode == 0
    auc = fairsweep.score(tmp_path / "scores.csv").query("metric == 'auc'")["value"].iloc[0]
    own = json.loads((folder / "model.json").read_text())["test"][0]
    assert auc == pytest.approx(own, abs=0.002)
