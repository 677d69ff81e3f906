"""Score files as people really have them: decisions, ties, failures and several detectors."""

import json

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame, false_positive_rate
from scipy.special import expit
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from fairsweep.api.scoring import compare, score
from fairsweep.errors import InputError

GAP = "attribute.notna() and group.isna()"


def fprs(rows, threshold, split="test", column="value"):
    chosen = rows.query("metric == 'fpr' and attribute == 'gender'")
    chosen = chosen[(chosen["threshold"] == threshold) & (chosen["split"] == split)]
    return dict(zip(chosen["group"], chosen[column], strict=True))


def expected_fprs(table, flagged):
    truth = {"y_true": table["label"], "sensitive_features": table["gender"]}
    frame = MetricFrame(metrics=false_positive_rate, y_pred=flagged.astype(int), **truth)
    return pytest.approx(frame.by_group.to_dict())


def aucs(rows):
    return rows.query("metric == 'auc' and attribute.isna()")["value"].tolist()


def auc_of(*tables):
    return pytest.approx([roc_auc_score(table["label"], table["score"]) for table in tables])


@pytest.fixture
def inputs(shared):
    return shared / "cases" / "inputs"


@pytest.fixture
def probabilities(make_table):
    table = make_table()
    return table.assign(score=expit(table["score"]).round(4))


def test_predicted_flags_are_the_deployed_threshold_and_come_first(inputs, run):
    rows = score(inputs / "predicted.csv")
    assert fprs(rows, "deployed") == pytest.approx({"female": 0.2, "male": 0.1})
    shown = run("score", inputs / "predicted.csv").stdout
    assert "test, clean, threshold deployed" in shown
    assert shown.index("matched") < shown.index(" 0.5")


@pytest.mark.parametrize("words", [(0, 1), (0.0, 1.0), (False, True), ("No", "YES")])
def test_flags_need_not_follow_the_scores(make_table, save, words):
    table = make_table().drop(columns="video")
    flagged = np.random.default_rng(0).random(len(table)) < 0.3
    rows = score(save(table.assign(flagged=np.where(flagged, *words[::-1]))), intervals=True)
    assert fprs(rows, "deployed") == expected_fprs(table, flagged)
    own = flagged[(table["label"] == 0) & (table["gender"] == "male")]
    wilson = binomtest(own.sum(), len(own)).proportion_ci(method="wilson")
    assert fprs(rows, "deployed", column="low")["male"] == pytest.approx(wilson.low)
    assert (rows.query(f"threshold == 'deployed' and {GAP}")["floor"] > 0).all()
    others = rows[rows["threshold"] != "deployed"].reset_index(drop=True)
    pd.testing.assert_frame_equal(others, score(save(table), intervals=True))


def test_a_threshold_is_in_the_files_units_and_replaces_flags(make_table, probabilities, save, run):
    for table in (make_table(), probabilities):
        at = table.query("label == 0")["score"].nlargest(40).iloc[-1]
        file = save(table.assign(flagged="unsure"))
        rows = pd.DataFrame(json.loads(run("score", file, "--threshold", at, "--json").stdout))
        assert fprs(rows, "deployed") == expected_fprs(table, table["score"] >= at)
    for wrong in (50, -0.2, np.nan):
        with pytest.raises(InputError, match="threshold cannot be"):
            score(file, threshold=wrong)


def test_flags_are_known_words_and_fill_a_split_or_none_of_it(make_table, save):
    table = make_table().assign(split=["val", "test"] * 300, flagged="1")
    for cell, message in (("maybe", "cannot be 'maybe': '7.png'"), (None, "blank.*'7.png'")):
        with pytest.raises(InputError, match=message):
            score(save(table.assign(flagged=table["flagged"].mask(table.index == 7, cell))))
    rows = score(save(table.assign(flagged=table["flagged"].mask(table["split"] == "val"))))
    assert set(rows.query("threshold == 'deployed'")["split"]) == {"test"}


def test_compare_pairs_flags_when_both_sides_have_them(make_table, save, run):
    table = make_table(videos=400)
    flagged = table["score"] > 0.5, (table["score"] > 0.5) | (table["gender"] == "male")
    a = save(table.assign(flagged=flagged[0]), "a.csv")
    b = save(table.assign(flagged=flagged[1])[::-1], "b.csv")
    rows = compare(a, b, resamples=100)
    for column, own in zip("ab", flagged, strict=True):
        assert fprs(rows, "deployed", column=column) == expected_fprs(table, own)
    assert fprs(rows, "deployed", column="high")["female"] == 0
    assert fprs(rows, "deployed", column="low")["male"] > 0.8
    assert "threshold deployed" in run("compare", a, b, "--resamples", 100).stdout
    assert "deployed" not in set(compare(a, save(table), resamples=100)["threshold"])


@pytest.mark.parametrize("threshold", ["matched", "rematched"])
@pytest.mark.parametrize("flaw", ["all tied", "most tied", "few reals"])
def test_a_threshold_short_of_its_target_has_rates_and_no_gaps(make_table, save, threshold, flaw):
    sound = make_table().assign(split=["val", "test"] * 300)
    options = {"resamples": 100, "target_fpr": 0.001 if flaw == "few reals" else 0.1}
    scores = sound["score"]
    tied = {"all tied": scores.clip(upper=-1), "most tied": scores.mask(scores.between(-1, 1), 0)}
    file = save(sound.assign(score=tied.get(flaw, scores)))
    rows = score(file, intervals=True, **options)
    assert any(f"`{threshold}` short" in note for note in rows.attrs["notes"])
    own = rows[rows["threshold"] == threshold]
    assert own.query(GAP)[["value", "low", "high", "floor"]].isna().all(axis=None)
    assert own.query("metric == 'fpr'")[["value", "low", "high"]].notna().all(axis=None)
    assert rows.query("threshold == '0.5' and metric == 'f_fpr'")["value"].notna().all()

    paired = compare(save(sound, "sound.csv"), file, **options)
    gaps = paired[paired["threshold"] == threshold].query("metric == 'f_fpr'")
    assert gaps[["b", "difference", "low", "high"]].isna().all(axis=None)
    assert gaps["a"].notna().all() == (flaw != "few reals")


def test_ties_in_the_shared_case(inputs):
    gaps = score(inputs / "undefined-flags.csv").query(f"threshold == 'rematched' and {GAP}")
    assert len(gaps) and gaps["value"].isna().all()


@pytest.mark.parametrize(
    ("name", "message"),
    [("two-models", "differ in `model`"), ("failed-as-minus-one", "8 of 192 are -1.*img/171.png")],
)
def test_shared_cases_that_are_refused(inputs, name, message):
    with pytest.raises(InputError, match=message):
        score(inputs / f"{name}.csv")


def test_the_shared_generator_seed_is_one_run(inputs, save):
    without = save(pd.read_csv(inputs / "generator-seed.csv").drop(columns="seed"))
    pd.testing.assert_frame_equal(score(inputs / "generator-seed.csv"), score(without))


@pytest.mark.parametrize("codes", [[-1], [2], [-999] * 400, [-1, -2, 255], [-0.5], [-999.99]])
def test_codes_among_probabilities_are_refused(probabilities, save, codes):
    probabilities.loc[5 : 4 + len(codes), "score"] = codes
    with pytest.raises(InputError, match=r"mark a failure: '5\.png'"):
        score(save(probabilities))
    with pytest.raises(InputError, match="data row 6"):
        score(save(probabilities.drop(columns="path")), kind="probability")
    assert aucs(score(save(probabilities), kind="logit")) == auc_of(probabilities)


@pytest.mark.parametrize(
    "logits",
    [
        lambda scores: 0.5 + scores / 7,  # only a few leave 0..1
        lambda scores: (0.5 + scores / 6).round(1),
        lambda scores: scores.round(),
        lambda scores: 30 * scores,
        np.sign,
    ],
)
def test_true_logits_stay_accepted(make_table, save, logits):
    table = make_table()
    table["score"] = logits(table["score"])
    assert fprs(score(save(table)), "0.5") == expected_fprs(table, table["score"] >= 0)


def test_rounding_past_one_does_not_make_logits(probabilities, save):
    probabilities.loc[5, "score"] = 1.0000001
    expected = expected_fprs(probabilities, probabilities["score"] >= 0.5)
    assert fprs(score(save(probabilities)), "0.5") == expected


def test_pooled_detectors_are_refused_and_a_point_column_parts_them(make_table, save):
    first = make_table()
    second = first.assign(score=make_table(1)["score"])
    both = pd.concat([first.assign(net="a"), second.assign(net="b")])
    for table, message in (
        (both, "differ in `net`"),
        (both[:650], "repeats 50 paths.*differ in `net`"),
        (both.drop(columns="net"), "paths with different scores"),
        (both.drop(columns="path").rename(columns={"net": "model"}), "`model` has 2"),
    ):
        with pytest.raises(InputError, match=message):
            score(save(table))
    assert aucs(score(save(both.rename(columns={"net": "point"})))) == auc_of(first, second)


def test_repeats_of_one_detector_stay_accepted(make_table, save):
    table = make_table()
    rescored = table[:40].assign(score=table["score"][:40] + 0.3)
    for rows in (
        pd.concat([table, table]),
        pd.concat([table, table.assign(score=table["score"] + 1e-5)]),
        pd.concat([table, rescored]).assign(row=range(640)),
        table.assign(path=[f"{number % 5}.png" for number in table.index]),
        table.assign(path=table["video"], frame=table.index % 5),
        table.drop(columns="path").assign(model=table["forgery"].where(table["label"] == 1)),
    ):
        assert aucs(score(save(rows))) == auc_of(rows)


@pytest.mark.parametrize("column", ["seed", "point"])
@pytest.mark.parametrize("dropped", [[], ["path"]])
def test_a_column_that_names_no_runs_is_not_used(make_table, save, column, dropped):
    table = make_table().drop(columns=dropped)
    number, is_fake = table.index.to_series(), table["label"] == 1
    for values in (
        number.where(is_fake),
        (number % 3).where(is_fake, -1),
        (number % 3).where(is_fake, 0),
        is_fake.map({True: "x42"}),
        number,
        number // 10,  # a real video and its fake
    ):
        assert aucs(score(save(table.assign(**{column: values})))) == auc_of(table)


def test_runs_may_have_other_images_but_not_half_of_them(make_table, save):
    tables = [make_table(seed).assign(seed=seed) for seed in (0, 1)]
    tables[1]["path"] = "other/" + tables[1]["path"]
    assert aucs(score(save(pd.concat(tables)))) == auc_of(*tables)
    with pytest.raises(InputError, match="`seed` is '1' lack a split or a class"):
        score(save(pd.concat([tables[0], tables[1].query("label == 1")])))


def test_other_headers_and_label_values(make_table, save, run):
    table = make_table()
    own = save(table.assign(label=1 - table["label"]).rename(columns={"score": "p"}), "own.csv")
    options = ["--labels", "real=1,fake=0", "--column", "score=p", "--json"]
    assert aucs(pd.DataFrame(json.loads(run("score", own, *options).stdout))) == auc_of(table)
    paired = pd.DataFrame(json.loads(run("compare", own, own, "--resamples=100", *options).stdout))
    assert aucs(paired.rename(columns={"a": "value"})) == auc_of(table)


def test_the_shared_two_models_are_measured_apart_by_their_column(inputs):
    table = pd.read_csv(inputs / "two-models.csv").query("split == 'test'")
    table["label"] = table["label"] == "fake"
    rows = score(inputs / "two-models.csv", columns={"point": "model"}).query("split == 'test'")
    assert aucs(rows) == auc_of(*(own for _, own in table.groupby("model")))


def test_undefined_flags_are_in_no_group(inputs):
    found = fprs(score(inputs / "undefined-flags.csv"), "0.5")
    assert found == pytest.approx({"female": 0.1, "male": 0.1})


def test_spellings_of_a_gender_are_one_group(inputs):
    rows = score(inputs / "gender-spellings.csv").query("split == 'test' and attribute == 'gender'")
    assert set(rows["group"].dropna()) == {"female", "male"}
    gaps = rows.query("metric == 'f_fpr'").set_index("threshold")["value"]
    assert gaps["matched"] == pytest.approx(0.208, abs=5e-4)


def test_overshooting_probabilities_are_asked_about(probabilities, save):
    clipped = probabilities.copy()
    clipped.loc[:1, "score"], probabilities.loc[:1, "score"] = [0, 1], [-0.004, 1.013]
    with pytest.raises(InputError, match="probabilities that overshoot"):
        score(save(probabilities))
    rows = score(save(probabilities), kind="probability")
    pd.testing.assert_frame_equal(rows, score(save(clipped)))


@pytest.mark.parametrize(
    ("scale", "codes"),
    [
        (lambda logits: logits, [-999] * 9),
        (lambda logits: logits, [-999, 9999]),
        (lambda logits: (100 * expit(logits)).round(2), [-1] * 9),
        (lambda logits: (100 * expit(logits)).round(), [-1, -2]),
    ],
)
def test_codes_among_logits_and_percentages_are_refused(make_table, save, scale, codes):
    table = make_table()
    table["score"] = scale(table["score"])
    assert aucs(score(save(table))) == auc_of(table)
    table.loc[5 : 4 + len(codes), "score"] = codes
    with pytest.raises(InputError, match=rf"{len(codes)} of .* mark a failure: '5\.png'"):
        score(save(table))


def test_detectors_with_a_folder_each_are_not_pooled_but_generators_are(make_table, save):
    tables = [make_table(male_shift=shift).assign(model=f"m{shift}") for shift in (0, 2)]
    both = pd.concat(tables, ignore_index=True)
    file = save(both.assign(path=both["model"] + "/" + both["path"])[:-1])
    with pytest.raises(InputError, match="several detectors: `model` has 2"):
        score(file)
    assert aucs(score(file, columns={"point": "model"})) == auc_of(tables[0], tables[1][:-1])
    assert aucs(score(save(both.assign(path=both.index.astype(str) + ".png")))) == auc_of(both)
