"""Several sweeps, outside score files, and the folder that is written to."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import fairsweep
from fairsweep import InputError
from fairsweep.report.folder import Folder
from fairsweep.report.outside import read_outside
from fairsweep.report.study import Study, check_mergeable
from fairsweep.results.sweep import SweepResults


def variation(swept, change):
    record = swept.results.record.model_copy(deep=True, update={"name": "other"})
    for suite in record.suites.values():
        change(suite)
    return SweepResults(swept.results.workspace, record)


def with_file(swept, table, folder):
    table.to_csv(folder / "theirs.csv", index=False)
    outside = read_outside("Theirs", folder / "theirs.csv", [swept.results])
    return Study([swept.results], [outside], rule="knee"), outside.notes


def test_one_name_for_other_data_is_refused(swept, launch_here, tmp_path):
    for part in ("store", "sweeps", "cache"):
        shutil.copytree(swept.workspace / part, tmp_path / part)
    sweep = tmp_path / "sweep.yaml"
    sweep.write_text("set: {datasets: {studio: null, street: {synthetic: studio, scale: 0.15}}}")
    config = swept.file.parent / "tiny.yaml"
    launch_here(sweep, config=config, name="other", workspace=tmp_path)
    with pytest.raises(InputError, match="both have a data set 'street'"):
        fairsweep.report(swept.name, "other", out=tmp_path / "out", workspace=tmp_path)
    assert not (tmp_path / "out").exists()


def test_another_test_split_of_the_same_images_is_refused(swept):
    def resplit(suite):
        conditions = suite.splits[suite.index("street", "test")].conditions
        conditions[0] = conditions[0]._replace(view="other")

    with pytest.raises(InputError, match="test rows differ"):
        check_mergeable([swept.results, variation(swept, resplit)])


def test_the_same_models_appear_once_unless_measured_differently(swept):
    alone = [m.label for m in Study([swept.results], rule="knee").lineups[0].methods]
    twice = [swept.results, variation(swept, lambda suite: None)]
    check_mergeable(twice)
    assert [[m.label for m in each.methods] for each in Study(twice, rule="knee").lineups] == [
        alone
    ]
    stricter = variation(swept, lambda suite: setattr(suite, "target_fpr", 0.01))
    titles = [each.title for each in Study([swept.results, stricter], rule="knee").lineups]
    assert [title.rpartition(", ")[2] for title in titles] == [
        "target_fpr = 0.1",
        "target_fpr = 0.01",
    ]


def test_allowed_leaks_are_shown(swept, section):
    leak = {"kind": "video", "splits": ["train", "test"], "count": 174}
    leaky = variation(swept, lambda suite: suite.datasets["street"].leaks.append(leak))
    study = Study([leaky], rule="knee")
    assert study.leaking == ["street"]
    rows = section(study, "counts")[-1].frame().to_numpy().tolist()
    assert rows == [["street", "train and test", "video", 174]]


@pytest.mark.parametrize("optional", [["train_on"], []])
def test_a_moved_shuffled_score_file_matches_its_source(
    swept, own_scores, section, tmp_path, optional
):
    table = own_scores[["path", "label", "score", "dataset", "split", "seed", *optional]]
    table = table.assign(path="elsewhere/" + table["path"].str.rpartition("/")[2])
    study, _ = with_file(swept, table.sample(frac=1, random_state=0), tmp_path)
    study.lineups[0].methods[1:-1] = []
    made = section(study, "methods")[0]
    shown = made.frame()
    assert shown["Data set"].str.endswith("-domain)").any() == bool(optional)
    assert ("not known of Theirs" in made.title) != bool(optional) and "Theirs" not in made.name
    ours, theirs = (shown[shown["Method"] == name].iloc[:, 2:] for name in ("Ori", "Theirs"))
    np.testing.assert_allclose(theirs.to_numpy(float), ours.to_numpy(float))
    assert theirs["AUC tied"].all() and (theirs["AUC rank"] == 1).all()


def test_a_clear_winner_is_bold_and_not_tied(swept, own_scores, section, tmp_path):
    table = own_scores[own_scores["seed"] == 0]
    study, _ = with_file(swept, table.assign(score=table["score"] + 100 * table["label"]), tmp_path)
    # With two seeds, Student's interval is too wide to tell anything apart.
    *_, perfect = study.lineups[0].methods
    *_, rival = with_file(swept, table, tmp_path)[0].lineups[0].methods
    study.lineups[0].methods[:] = [rival, perfect]
    made = section(study, "methods")[0]
    auc = [column.label for column in made.columns].index("AUC")
    second, first, _ = (row.cells[auc] for row in made.blocks()[0][1])
    assert (first.text, first.rank, first.marks) == ("100.00", 1, "")
    assert (second.rank, second.marks) == (2, "")


def test_a_file_of_test_rows_alone_has_no_matched_threshold(swept, own_scores, section, tmp_path):
    rows = own_scores.query("seed == 0 and split == 'test' and dataset == @swept.dataset")
    study, notes = with_file(swept, rows[["label", "score", "gender", "race"]], tmp_path)
    matched, half = (
        table.frame().set_index("Method").loc["Theirs"] for table in section(study, "methods")
    )
    assert np.isnan(matched["race F_FPR"]) and half["race F_FPR"] >= 0
    assert any("no matched threshold" in note for note in notes)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.iloc[:-1], "but the sweep's has"),
        (lambda table: table.assign(path=table["path"] + "x"), "has no row for"),
        (lambda table: table.assign(path=table["path"].to_numpy()[::-1]), "no row|differently"),
        (lambda table: table.assign(dataset="unheard"), "no clean test rows"),
        (lambda table: table.assign(train_on="unheard"), "no sweep here was trained on"),
    ],
)
def test_scores_of_other_images_are_refused(swept, own_scores, tmp_path, change, message):
    with pytest.raises(InputError, match=message) as caught:
        with_file(swept, change(own_scores), tmp_path)
    assert caught.value.file == tmp_path / "theirs.csv"


def test_missing_images_cost_only_the_figures_that_need_them(swept, study_of, section, monkeypatch):
    study = study_of(swept.workspace, swept.name, images=True)
    results = study.sweeps[0].results
    read = results.table
    monkeypatch.setattr(results, "table", lambda key: read(key).assign(path="/nowhere/a.png"))
    (remark,) = section(study, "maps")
    assert "needs the images" in remark


def test_data_without_groups_or_a_test_split(swept, launch_here, tmp_path, tidy_figures):
    (manifest,) = swept.workspace.glob("cache/demo/street-*/manifest.csv")
    table = pd.read_csv(manifest).query("split != 'test'")
    table[["path", "label", "split"]].to_csv(tmp_path / "bare.csv", index=False)
    settings = {"datasets": {"studio": None, "bare": {"manifest": "bare.csv"}}, "train.epochs": 1}
    settings["datasets"]["bare"]["root"] = str(manifest.parent)
    sweep = {"set": settings, "grid": {"train.lr": [1e-3, 4e-3]}, "objectives": [{"metric": "auc"}]}
    (tmp_path / "sweep.yaml").write_text(json.dumps(sweep))
    launch_here(tmp_path / "sweep.yaml", config=swept.file.parent / "tiny.yaml", workspace=tmp_path)
    done = fairsweep.report(out=tmp_path / "out", attach=False, workspace=tmp_path)
    assert list(done.sections) == ["front", "axes", "robustness", "methods", "losses", "counts"]
    assert "there is no test split" in done.page.read_text()


def test_a_report_replaces_and_removes_only_its_own_files(tmp_path):
    (tmp_path / "figures").mkdir()
    (tmp_path / "figures/mine.png").write_text("mine")
    first = {"index.html": b"1", "figures/faces.png": b"1", "figures/edited.png": b"1"}
    Folder(tmp_path).write(first)
    (tmp_path / "figures/edited.png").write_text("edited")
    Folder(tmp_path).write({"index.html": b"2"})
    assert (tmp_path / "index.html").read_text() == "2"
    assert {file.name for file in tmp_path.glob("figures/*")} == {"mine.png", "edited.png"}
    for name in ("figures/mine.png", "figures/edited.png"):
        with pytest.raises(InputError, match="did not write"):
            Folder(tmp_path).write({"index.html": b"3", name: b"3"})
    assert (tmp_path / "index.html").read_text() == "2"


def test_another_page_is_refused_before_any_work(tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(InputError, match="did not write"):
        fairsweep.report(out=tmp_path, workspace=tmp_path / "empty")


def test_a_receipt_cannot_reach_outside_the_folder(tmp_path):
    Folder(tmp_path).write({"kept.csv": b"1"})
    ((_, digest),) = json.loads((tmp_path / Folder.FILE).read_text())
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / Folder.FILE).write_text(json.dumps([["../kept.csv", digest]]))
    Folder(tmp_path / "out").write({"index.html": b""})
    assert (tmp_path / "kept.csv").exists()
