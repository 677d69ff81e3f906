"""What the report shows, against the other commands."""

import html
import json
import re
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import fairsweep
from fairsweep.report.answers import answers_of
from fairsweep.report.sections import losses
from fairsweep.results.measurement import Measurement

METRICS = {"F_FPR": "f_fpr", "F_DP": "f_dp", "F_MEO": "f_meo", "F_OAE": "f_oae"}
METRICS |= {"es-AUC": "es_auc", "AUC": "auc", "FPR": "fpr", "URDPD": "ur_dpd", "DEO": "deo"}


@pytest.fixture(scope="module")
def rows(swept, cli):
    done = cli(
        "results", swept.name, "--json", "--where", "split=test", "--workspace", swept.workspace
    )
    return pd.DataFrame(json.loads(done.stdout)).fillna({"attribute": "", "threshold": ""})


@pytest.fixture(scope="module")
def study(swept, study_of):
    return study_of(swept.workspace, swept.name)


def seeds_of(rows, point, dataset, attribute, metric, threshold, level=0, group=None):
    found = rows[
        (rows["point"] == point)
        & (rows["dataset"] == dataset)
        & (rows["level"] == level)
        & (rows["attribute"] == attribute)
        & (rows["metric"] == metric)
        & rows["threshold"].isin(["", threshold])
        & (rows["group"].isna() if group is None else rows["group"] == group)
    ]
    assert len(found) == 2
    return found["value"].to_numpy(float)


@pytest.mark.parametrize("threshold", ["matched", "0.5"])
@pytest.mark.parametrize("kind", ["methods", "stability", "fairfd"])
def test_cells_equal_the_result_rows(written, rows, study, kind, threshold):
    stem = written.sections[kind][threshold == "0.5"]
    table = pd.read_csv(written.folder / "tables" / f"{stem}.csv")
    tex = (written.folder / "tables" / f"{stem}.tex").read_text()
    tex_rows = [line.split(" & ")[1:] for line in tex.splitlines() if line.startswith("{")]
    shown = re.search(
        rf'id="{stem}".*?</table>', written.folder.joinpath("index.html").read_text(), re.S
    )
    html_rows = [
        re.findall(r"<span.*?>(.*?)</span>", row) for row in shown[0].split('scope="row"')[1:]
    ]
    columns = [
        name
        for name in table.columns[2:]
        if not re.search(" (sd|floor|rank|tied|collapsed|down)$", name)
    ]
    points = {method.label: method.point.id for method in study.lineups[0].methods}
    checked = 0
    for (_, row), in_tex, in_html in zip(table.iterrows(), tex_rows, html_rows, strict=True):
        for column, tex_cell, html_cell in zip(columns, in_tex, in_html, strict=True):
            attribute, _, label = column.rpartition(" ")
            if row["Method"] == "Noise floor" or label not in METRICS:
                continue
            attribute = "race" if kind == "fairfd" and attribute else attribute
            point, dataset = points[row["Method"].removeprefix("'")], row["Data set"].split()[0]
            values = seeds_of(rows, point, dataset, attribute, METRICS[label], threshold)
            assert row[column] == pytest.approx(values.mean(), nan_ok=True)
            if not np.isnan(values).any():
                text = f"{values.mean():.4f}" if kind == "fairfd" else f"{100 * values.mean():.2f}"
                text += f" ({100 * values.std(ddof=1):.2f})" if kind == "stability" else ""
                assert html.unescape(html_cell) == text
                assert re.search(r"[\d.]+( \([\d.]+\))?", tex_cell)[0] == text
                checked += 1
    assert checked >= 6


def test_figure_data_equal_the_result_rows(written, rows, study, swept):
    def data(kind):
        file = written.folder / "figures" / f"{written.sections[kind][0]}.csv"
        return pd.read_csv(file, dtype={"point": str}).fillna({"attribute": "", "threshold": ""})

    points = {method.label: method.point.id for method in study.lineups[0].methods}
    for row in data("robustness").itertuples():
        place = (points[row.method.removeprefix("'")], swept.dataset, row.attribute, row.metric)
        values = seeds_of(rows, *place, row.threshold, row.level)
        assert (row.mean, row.sd) == pytest.approx((values.mean(), values.std(ddof=1)))
    for row in data("axes").itertuples():
        values = seeds_of(rows, row.point, swept.dataset, row.attribute, row.metric, "matched")
        assert row.mean == pytest.approx(values.mean(), nan_ok=True)
    for row in data("subgroups").itertuples():
        place = (points[row.method.removeprefix("'")], row.dataset, "intersection", "auc")
        values = seeds_of(rows, *place, "", group=row.group)
        assert row.mean == pytest.approx(values.mean(), nan_ok=True)


def test_counts_equal_the_manifest(written, swept):
    (manifest,) = swept.workspace.glob("cache/demo/studio-*/manifest.csv")
    expected = pd.read_csv(manifest).groupby(["race", "split", "label"]).size()
    table = pd.read_csv(written.folder / "tables/counts-ff-50.csv").set_index("Group")
    for (race, split, label), count in expected.items():
        assert table.loc[race, f"{split} {label.capitalize()}"] == count


def test_floors_are_those_of_the_intervals(written, swept, point_id):
    table = pd.read_csv(written.folder / "tables" / f"{written.sections['methods'][0]}.csv")
    where = {"point": point_id("Ori", 0), "seed": 0, "dataset": swept.dataset, "split": "test"}
    where |= {"level": 0, "metric": "f_fpr", "threshold": "matched", "attribute": "race"}
    found = fairsweep.results(swept.name, where=where, intervals=True, workspace=swept.workspace)
    assert table["race F_FPR floor"][0] == pytest.approx(found["floor"].item())


def test_the_answers_are_the_paired_comparison(swept, study_of, point_id):
    study = study_of(swept.workspace, swept.name, rule="fairest:0.49")
    front = fairsweep.front(swept.name, workspace=swept.workspace)
    fairest = min(front, key=lambda point: point["val"][1])["point"]
    (answers,) = answers_of(study)
    assert f"Point {fairest}" in answers.cards[0][1].detail
    sides = (f"{swept.name}:{point}" for point in (point_id("Ori", 0), fairest))
    found = fairsweep.compare(*sides, workspace=swept.workspace, attributes=["intersection"])
    found = found[(found["split"] == "test") & (found["metric"] == "f_fpr")]
    table = answers.evidence.frame()
    for number, place in enumerate([(swept.dataset, "matched"), ("street", "rematched")]):
        row = found[(found["dataset"] == place[0]) & (found["threshold"] == place[1])].iloc[0]
        shown = table.filter(like="F_FPR").iloc[number].tolist()
        assert shown == pytest.approx(
            row[["a", "b", "difference", "low", "high"]].tolist(), nan_ok=True
        )
    high = table["F_FPR (intersection) Change high"][0]
    assert (answers.cards[2][1].headline == "Yes") == (high < 0)


def test_test_rows_never_choose(swept, study, study_of, tmp_path):
    copy = study_of(_copied(swept, tmp_path))
    results = copy.sweeps[0].results
    rng = np.random.default_rng(0)
    for run in results.record.runs:
        entry = results.store.read(run.measure)
        arrays = dict(entry.arrays)
        for number, split in enumerate(results.suite(run).splits):
            if split.split == "test":
                arrays[str(number)] = rng.random(Measurement.of(entry).values[number].shape)
        results.store.write(run.measure, arrays, info=entry.info)

    def chosen(each):
        return [
            each.sweeps[0].choices[0].point.point.id,
            *(m.label for m in each.lineups[0].methods),
        ]

    assert chosen(study_of(tmp_path)) == chosen(study)


def test_unfinished_runs_are_named_and_left_out(swept, study_of, section, point_id, tmp_path):
    results = study_of(_copied(swept, tmp_path)).sweeps[0].results
    lost = point_id(swept.variant, 3)
    results.store.remove([results.runs_by_point[lost][1].measure])
    study = study_of(tmp_path)
    assert any("1 run failed or did not finish" in note for note in study.notes)
    roles = section(study, "front")[0].data.groupby("point")["role"].first()
    assert lost not in [point.point.id for point in study.sweeps[0].choices[0].front]
    assert roles[lost] == "flawed"
    results.store.remove(run.measure for run in results.record.runs)
    with pytest.raises(fairsweep.InputError, match="no run of sweep"):
        study_of(tmp_path)


def test_grad_cam_is_the_gradient_at_the_map(swept, study):
    import torch

    from fairsweep.report.inspecting import Inspector

    inspector = Inspector(study.lineups[0].methods[-1])
    model = inspector._runner.model
    # The demo's map is a single cell at its own image size.
    preprocessing = model.spec.preprocessing.model_copy(update={"image_size": 96})
    model.spec = model.spec.model_copy(update={"preprocessing": preprocessing})
    runner = inspector._runner = type(inspector._runner)(model, "float32")
    last = model.trunk.forward_features(runner.inputs(inspector._pixels([0, 1])))
    logits = model.head(model.pool(last).features * model.mask)
    (gradient,) = torch.autograd.grad((logits[:, 1] - logits[:, 0]).sum(), last)
    expected = (gradient.sum((2, 3), keepdim=True) * last).sum(1).detach().cpu().numpy()
    assert expected.any()
    np.testing.assert_allclose(inspector.heat_maps([0, 1])["forgery"], expected, atol=1e-4)


def _copied(swept, folder):
    for part in ("store", "sweeps"):
        shutil.copytree(swept.workspace / part, folder / part)
    return folder


def test_a_seed_that_stops_early_does_not_cut_the_others_curves():
    runs = [{"train/total": [3.0]}, {"train/total": [5.0, 2.0, 1.0]}, {"train/total": [4.0, 4.0]}]
    method = SimpleNamespace(runs=runs, results=SimpleNamespace(curves=dict))
    curve = losses._curves(method)["train/total"]
    assert curve["mean"].to_dict() == {1: 4, 2: 3, 3: 1}
    assert curve["sd"].tolist() == pytest.approx([1, 2**0.5, np.nan], nan_ok=True)
