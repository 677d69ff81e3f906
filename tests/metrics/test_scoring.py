import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from fairsweep.api.scoring import compare, score
from fairsweep.display.rows import print_rows
from fairsweep.errors import InputError

EXAMPLE = {
    "a": {"": [0.1, 0.2, 0.3, 0.6], "P": [0.9, 0.8], "Q": [0.7, 0.4]},
    "b": {"": [0.2, 0.5, 0.7], "P": [0.9, 0.6, 0.3], "Q": [0.8, 0.6]},
    "c": {"": [0.1, 0.4], "P": [0.2, 0.4], "Q": [0.9, 0.7, 0.5, 0.1]},
}
EXAMPLE_GAPS = {
    **{"es_auc": 0.626854, "f_fpr": 0.75, "f_oae": 0.125, "f_dp": 0.375, "f_meo": 0.666667},
    **{"dpd": 0.166667, "deodds": 0.5625, "deo": 0.458333, "std": 0.068041},
    **{"aa_dpd": 0.722222, "aa_deodds": 0.708333, "aa_deo": 0.75, "aa_std": 0.298283},
    **{"ur_dpd": 0.440671, "ur_deodds": 0.428864, "ur_deo": 0.464286, "ur_std": 0.182063},
}


def pooled(rows, metric, threshold, column="value"):
    chosen = rows["attribute"].isna() & (rows["metric"] == metric)
    return rows.loc[chosen & (rows["threshold"] == threshold), column].tolist()


def test_worked_example(save, run):
    table = pd.DataFrame(
        {"race": group, "forgery": forgery, "label": "fake" if forgery else "real", "score": value}
        for group, approaches in EXAMPLE.items()
        for forgery, values in approaches.items()
        for value in values
    )
    rows = json.loads(run("score", save(table), "--min-group-size", 1, "--json").stdout)
    found = {
        row["metric"]: row["value"]
        for row in rows
        if row["threshold"] in (None, "0.5") and row["attribute"] and not row["group"]
    }
    assert found == pytest.approx(EXAMPLE_GAPS, abs=1e-6)
    assert rows[2] == {
        **{"dataset": None, "split": "test", "perturbation": "clean", "level": 0},
        **{"attribute": None, "group": None, "threshold": None, "metric": "auc"},
        **{"value": pytest.approx(103 / 135), "low": None, "high": None, "floor": None},
    }

    by_default = run("score", save(table), "--json")
    assert {r["value"] for r in json.loads(by_default.stdout) if r["metric"] == "f_fpr"} == {None}
    assert "a (4 reals)" in by_default.stderr


def test_probabilities_and_logits_agree(make_table, save):
    table = make_table()
    as_logits = score(save(table), intervals=True, resamples=100)
    probabilities = table.assign(score=expit(table["score"]))
    pd.testing.assert_frame_equal(
        score(save(probabilities), intervals=True, resamples=100), as_logits
    )


def test_hard_decisions_and_small_logits(save):
    table = pd.DataFrame({"label": [0, 0, 0, 0, 1], "score": [0, 0.49999999999999994, 0.5, 1, 1]})
    assert pooled(score(save(table)), "fpr", "0.5") == [0.5]
    assert pooled(score(save(table), kind="logit"), "fpr", "0.5") == [1]
    assert pooled(score(save(table.assign(score_kind="logit"))), "fpr", "0.5") == [1]


def test_the_matched_threshold_is_from_the_training_sets_clean_val_rows(save):
    def block(dataset, split, shift, perturbation="clean", level=0):
        where = {"dataset": dataset, "split": split, "perturbation": perturbation, "level": level}
        return pd.DataFrame({"label": 0, "score": np.arange(100.0) - shift, **where})

    blocks = [block("a", "test", 5), block("a", "val", 0), block("a", "val", -10, "GN", 2)]
    blocks += [block("b", "test", -20)]

    def fprs(parts, **columns):
        return pooled(score(save(pd.concat(parts).assign(**columns))), "fpr", "matched")

    assert fprs(blocks) == [0.1, 0.2, 0.05, 0.3]
    blocks += [block("b", "val", -30)]
    assert fprs(blocks) == [0.1, 0.2, 0.05, 0.1, 0.0]
    assert fprs(blocks, train_on="a") == [0.1, 0.2, 0.05, 0.4, 0.3]
    assert fprs(blocks[:1]) == []


def test_seeds_in_one_file_are_kept_apart(make_table, save):
    tables = [make_table(seed).assign(seed=seed) for seed in (0, 1)]
    both = score(save(pd.concat(tables)))
    np.testing.assert_array_equal(both[both["seed"] == 1]["value"], score(save(tables[1]))["value"])


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"score": "high"}, {}, "line 2"),
        ({}, {"kind": "probability"}, "not probabilities"),
        ({}, {"attributes": ["gendr"]}, "Did you mean 'gender'"),
        ({}, {"target_fpr": 10}, "target_fpr"),
        ({"level": "high"}, {}, "`level` cannot be 'high'"),
        ({"score_kind": "odds"}, {}, "`score_kind` holds 'odds'"),
    ],
)
def test_mistakes_are_named(make_table, save, columns, options, message):
    with pytest.raises(InputError, match=message):
        score(save(make_table(videos=6).assign(**columns)), **options)


def test_compare_pairs_rows_by_path(make_table, save, run):
    unfair, fair = make_table(videos=400, male_shift=1.5), make_table(videos=400)
    a, b = save(unfair, "a.csv"), save(fair, "b.csv")
    rows = compare(a, b, resamples=200)
    shuffled = save(fair.sample(frac=1, random_state=0)[["path", "label", "score"]], "c.csv")
    pd.testing.assert_frame_equal(compare(a, shuffled, resamples=200), rows)
    gap = rows.query("attribute == 'gender' and threshold == '0.5' and metric == 'f_fpr'").iloc[0]
    assert gap["high"] < 0
    assert pooled(rows, "fpr", "0.5", "b") == pooled(score(b), "fpr", "0.5")
    shown = run("compare", a, b, "--resamples", 100)
    assert "B − A" in shown.stdout
    assert "training noise is left out" in shown.stderr


def test_compare_over_seeds(make_table, save):
    table = make_table()
    seeds = pd.concat(table.assign(seed=seed, score=table["score"] + seed) for seed in range(3))
    rows = compare(save(seeds, "a.csv"), save(seeds[::-1], "b.csv"), resamples=100)
    assert not rows[["difference", "low", "high"]].any(axis=None)
    assert not any("one seed" in note for note in rows.attrs["notes"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table[1:], "29 rows, not 30"),
        (lambda table: table.assign(path="x" + table["path"]), "no row for '0.png'"),
        (lambda table: table.assign(label=1 - table["label"]), "other labels"),
        (lambda table: table[::-1].drop(columns="path"), "rows pair in order"),
        (lambda table: table.assign(split="val"), "share no split"),
    ],
)
def test_compare_refuses_other_images(make_table, save, change, message):
    table = make_table(videos=6)
    with pytest.raises(InputError, match=message):
        compare(save(table, "a.csv"), save(change(table), "b.csv"))


def test_display_marks_noise_and_keeps_names_as_text(make_table, save, run):
    table = make_table(videos=400, male_shift=1.5)
    table["site"] = np.where(table.index % 20 < 10, "[bold]x[/]", "\x1b[2Jy")
    shown = run(
        "score", save(table), "--intervals", "--attribute=gender", "--attribute=site"
    ).stdout
    assert "[bold]x[/]" in shown and "\x1b" not in shown
    (line,) = [line.split() for line in shown.splitlines() if line.startswith("F_FPR")]
    assert not line[1].startswith("†") and line[4].startswith("†")


def test_display_of_a_sweep(make_table, save, capsys):
    runs = []
    for point, weight in (("aaaa", 0), ("bbbb", 10)):
        for seed in (0, 1):
            rows = score(save(make_table(seed, male_shift=weight / 10)))
            runs.append(
                rows.assign(point=point, seed=seed, params=[{"lambda": weight}] * len(rows))
            )
    rows = pd.concat(runs)
    print_rows(rows)
    aucs = 100 * rows.query("point == 'bbbb' and metric == 'auc' and attribute.isna()")["value"]
    (line,) = [line for line in capsys.readouterr().out.splitlines() if line.startswith("bbbb")]
    assert line.split()[1:4] == ["10", f"{aucs.mean():.1f}", f"±{aucs.std():.1f}"]

    print_rows(rows.query("metric == 'f_meo'"), unfiltered=rows)
    shown = capsys.readouterr().out
    assert "FPR" in shown and "F_MEO" in shown and "AUC" not in shown


def test_scoring_imports_nothing_heavy():
    program = "import sys, fairsweep.api.scoring, fairsweep.display.rows; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"torch", "sklearn", "ray", "mlflow"}.intersection(loaded)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(12))
def test_tiny_and_lopsided_files_give_bounds_or_nothing(save, seed):
    rng = np.random.default_rng(seed)
    choices = {
        "label": [[0], [1], [0, 1]][seed % 3],
        "score": [0, 0.5, 0.7, 1],
        "split": ["val", "test"],
        "gender": ["f", "m", None],
        "video": ["v", "w", None],
        "forgery": ["p", None],
    }
    table = pd.DataFrame({name: rng.choice(among, 1 + seed) for name, among in choices.items()})
    options = {"min_group_size": 1, "resamples": 100}
    rows = score(save(table), intervals=True, **options).query("metric not in ['n_real', 'n_fake']")
    assert rows["low"].isna().equals(rows["value"].isna())
    assert rows["value"].between(rows["low"] - 1e-9, rows["high"] + 1e-9).equals(rows["value"] >= 0)
    other = save(table.assign(score=1 - table["score"]), "other.csv")
    differences = compare(save(table), other, **options)
    assert differences["low"].isna().equals(differences["difference"].isna())


def two_splits():
    scores = {"score": [*range(-20, 20)] * 2, "label": ([0] * 20 + [1] * 20) * 2}
    paths = [f"faces/{number}.png" for number in range(80)]
    return pd.DataFrame({"path": paths, "split": ["val"] * 40 + ["test"] * 40, **scores})


def test_train_on_needs_no_dataset_column(save):
    rows = score(save(two_splits().assign(train_on="ffpp")))
    assert rows.query("threshold == 'matched' and metric == 'fpr'")["value"].tolist() == [0.1, 0.1]


def test_compared_images_may_lie_in_another_folder(save):
    moved = two_splits().assign(path="/data/" + two_splits()["path"])[::-1]
    assert set(compare(save(two_splits()), save(moved, "moved.csv"))["difference"].dropna()) == {0}
