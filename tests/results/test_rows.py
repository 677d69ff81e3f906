import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import fairsweep
from fairsweep.data.images import read_image
from fairsweep.models.device import Runner
from fairsweep.results import intervals
from fairsweep.stages.weights import load_model

KEYS = """point seed params dataset split perturbation level attribute group threshold metric
value low high floor status"""


@pytest.fixture(scope="module")
def workspace(tiny):
    return tiny.results.workspace.folder


def test_rows_agree_with_the_stored_model_run_on_the_images(tiny, workspace):
    results = tiny.results
    run = results.record.runs[-1]
    runner = Runner(load_model(results.store, run.weights, run.head), "float32")
    val, test = (results.table(split.table) for split in results.suite(run).splits)
    val, test = (
        table.assign(score=runner.margins(np.stack([read_image(path) for path in table["path"]])))
        for table in (val, test)
    )
    where = {"point": run.point, "seed": run.seed, "split": "test", "level": 0, "attribute": None}
    rows = fairsweep.results(where=where, workspace=workspace).set_index("metric")
    expected = roc_auc_score(test["label"], test["score"])
    assert rows.loc["auc", "value"] == pytest.approx(expected, abs=0.005)
    threshold = results.measurement(run).threshold
    assert (val.query("label == 0")["score"] >= threshold).mean() == pytest.approx(0.1, abs=0.02)


def test_the_matched_threshold_is_kept_for_every_split_and_condition(tiny, workspace):
    where = {"align.lambda": "1e1", "seed": 0, "perturbation": ["clean", "GN"]}
    scores = fairsweep.scores(where=where, workspace=workspace)
    reals = scores[scores["label"] == 0]
    val = np.sort(reals.query("split == 'val' and level == 0")["score"])
    allowed = len(val) // 10
    noisy = reals.query("split == 'test' and level == 5")
    flagged = noisy["score"] >= val[-allowed - 1 : -allowed + 1].mean()
    expected = (
        (flagged.groupby([noisy["gender"], noisy["race"]]).mean() - flagged.mean()).abs().sum()
    )
    gap = {"metric": "f_fpr", "attribute": "intersection", "threshold": "matched"}
    rows = fairsweep.results(where=where | gap | {"split": "test", "level": 5}, workspace=workspace)
    assert rows["value"].item() == pytest.approx(expected)


def test_json_and_csv_hold_the_rows_of_the_python_table(cli, workspace, tmp_path):
    where = ["--where", "split=test", "--where", "seed=1", "--where", "perturbation=gn"]
    done = cli(
        "results", *where, "--json", "--csv", tmp_path / "rows.csv", "--workspace", workspace
    )
    printed = json.loads(done.stdout)
    table = fairsweep.results(where={"split": "test", "seed": 1, "level": 5}, workspace=workspace)
    assert list(printed[0]) == list(table.columns) == KEYS.split()
    assert printed == table.astype(object).where(table.notna(), None).to_dict("records")
    assert {row["threshold"] for row in printed} == {None, "0.5", "matched", "rematched"}
    np.testing.assert_allclose(pd.read_csv(tmp_path / "rows.csv")["value"], table["value"])
    assert "Synthetic" in done.stderr


def test_intervals_are_computed_once_and_kept(workspace, monkeypatch):
    where = {"seed": 0, "split": "test", "level": 0, "metric": "f_fpr", "threshold": "matched"}
    first = fairsweep.results(where=where, intervals=True, workspace=workspace)
    assert ((first["low"] <= first["high"]) & (first["floor"] > 0)).all()
    monkeypatch.setattr(intervals, "block_intervals", None)
    narrower = fairsweep.results(
        where=where | {"attribute": "race"}, intervals=True, workspace=workspace
    )
    assert narrower["floor"].tolist() == first.query("attribute == 'race'")["floor"].tolist()


def test_an_unknown_filter_or_sweep_is_answered_with_the_known_ones(workspace):
    with pytest.raises(fairsweep.InputError, match=r"Did you mean 'align\.lambda'"):
        fairsweep.results(where={"align.lamda": 1}, workspace=workspace)
    with pytest.raises(fairsweep.InputError, match="sweep-tiny"):
        fairsweep.results("sweep-tiyn", workspace=workspace)


def test_tied_scores_have_no_matched_gaps_in_a_sweep_as_in_its_file(
    write_sweep, launch_here, tmp_path
):
    settings = {"train.epochs": 1, "decouple.iterations": 1}
    sweep, space = write_sweep(tmp_path, set=settings, seeds=[0]), {"workspace": tmp_path / "own"}
    results = launch_here(sweep, **space).results
    (run,) = results.record.runs
    head = results.store.read(run.head)
    arrays = {**head.arrays, "weight": np.zeros_like(head.arrays["weight"])}
    results.store.write(run.head, arrays, inputs=head.header.inputs, info=head.info)
    results.store.remove([run.measure])
    launch_here(sweep, **space)

    fairsweep.scores(**space).to_csv(tmp_path / "tied.csv", index=False)
    stored = fairsweep.results(where={"threshold": "matched"}, intervals=True, **space)
    listed = fairsweep.score(tmp_path / "tied.csv", intervals=True).query("threshold == 'matched'")
    for rows in (stored, listed):
        gaps = rows.query("attribute.notna() and group.isna()")
        assert len(gaps) and gaps[["value", "low", "high", "floor"]].isna().all(axis=None)
        assert set(rows.query("metric == 'fpr' and attribute.isna()")["value"]) == {0}


def test_a_point_and_its_score_file_pair_seed_by_seed(tiny, workspace, tmp_path):
    point = tiny.results.record.runs[-1].point
    scores = fairsweep.scores(where={"point": point}, workspace=workspace)
    scores[::-1].to_csv(tmp_path / "own.csv", index=False)
    rows = fairsweep.compare(point, tmp_path / "own.csv", resamples=100, workspace=workspace)
    assert set(rows[["difference", "low", "high"]].dropna().to_numpy().ravel()) == {0}
