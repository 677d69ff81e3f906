import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import (
    MetricFrame,
    demographic_parity_difference,
    equalized_odds_difference,
    false_positive_rate,
)
from scipy.special import expit
from sklearn.metrics import accuracy_score, recall_score, roc_auc_score

from fairsweep.data.attributes import samples_of
from fairsweep.errors import InputError
from fairsweep.metrics.catalog import BUILT_IN, METRICS, Metric, metric_info
from fairsweep.metrics.fairfd import fairfd_metrics
from fairsweep.registry import Registry
from fairsweep.results.block import Scored, left_out, measure_block
from fairsweep.store.record import Rules

FOUR = ("dpd", "deodds", "deo", "std")


@pytest.mark.parametrize("seed", range(6))
def test_agrees_with_scikit_learn_and_fairlearn(make_table, measure, seed):
    table = make_table(seed, videos=60, frames=3, male_shift=0.5)
    table["score"] = table["score"].round(seed % 3)  # ties, some on the threshold
    found = measure(table)
    label, flagged, race = table["label"], (table["score"] >= 0).astype(int), table["race"]

    auc = roc_auc_score(label, table["score"])
    aucs = {name: roc_auc_score(g["label"], g["score"]) for name, g in table.groupby("race")}
    rates = {"fpr": false_positive_rate, "tpr": recall_score, "accuracy": accuracy_score}
    frame = MetricFrame(metrics=rates, y_true=label, y_pred=flagged, sensitive_features=race)
    gaps = {
        "f_fpr": (frame.by_group["fpr"] - frame.overall["fpr"]).abs().sum(),
        "f_oae": frame.difference()["accuracy"],
        "f_dp": demographic_parity_difference(label, flagged, sensitive_features=race),
        "f_meo": equalized_odds_difference(label, flagged, sensitive_features=race),
    }
    expected = {
        (None, None, None, "auc"): auc,
        ("race", None, None, "es_auc"): auc / (1 + sum(abs(a - auc) for a in aucs.values())),
        **{("race", name, None, "auc"): value for name, value in aucs.items()},
        **{(None, None, "0.5", rate): value for rate, value in frame.overall.items()},
        **{("race", g, "0.5", rate): v for (g, rate), v in frame.by_group.stack().items()},
        **{("race", None, "0.5", name): value for name, value in gaps.items()},
    }
    assert {key: found[key] for key in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("accuracy", "averaged", "regularised"),
    [
        (
            [[0.8964, 0.8813, 0.8767, 0.8888], [0.8265, 0.7883, 0.7373, 0.8264]],
            [0.0544, 0.0544, 0.0892, 0.0220],
            [0.0301, 0.0301, 0.0497, 0.0122],
        ),
        (  # The supplement prints this row's UR values without the code's "1 +".
            [[0.7960, 0.7201, 0.8449, 0.7715], [0.8910, 0.8949, 0.7668, 0.8968]],
            [0.1274, 0.1274, 0.1300, 0.0501],
            [0.069896, 0.069896, 0.069803, 0.027435],
        ),
    ],
)
def test_vectors_of_the_fairfd_supplement(accuracy, averaged, regularised):
    found = fairfd_metrics(np.array(accuracy))
    assert [found[f"aa_{name}"] for name in FOUR] == pytest.approx(averaged, abs=1e-4)
    assert [found[f"ur_{name}"] for name in FOUR] == pytest.approx(regularised, abs=1e-4)


def test_fairfd_identities():
    found = fairfd_metrics(np.random.default_rng(0).random((12, 4, 200)))
    for prefix in ("aa_", "ur_"):
        expected = (2 * found[f"{prefix}deodds"] + 10 * found[f"{prefix}deo"]) / 12
        assert found[f"{prefix}dpd"] == pytest.approx(expected)
    for name in FOUR:
        averaged, regularised = found[f"aa_{name}"], found[f"ur_{name}"]
        assert (averaged >= found[name] - 1e-12).all()
        assert ((averaged / 2 <= regularised) & (regularised <= averaged)).all()


def test_fairfd_with_empty_cells():
    n = np.nan
    accuracy = [[0.9, 0.8, 0.7, n], [0.5, 0.6, 0.9, n], [0.2, n, 0.8, n], [n, 0.1, n, n]]
    found = fairfd_metrics(np.array(accuracy))
    assert found["aa_deo"] == pytest.approx((0.4 + 0.6) / 2)
    assert found["deo"] == pytest.approx(0.4)
    assert found["dpd"] == pytest.approx(0.8 - 0.7)


def test_video_auc_is_of_mean_probabilities(make_table, measure):
    table = make_table(shared_noise=0.1)
    table["score"] *= 4
    table["video"] = "v" + (table.index // 10).astype(str)  # a real and a fake share each name
    videos = expit(table["score"]).groupby([table["video"], table["label"]]).mean()
    expected = roc_auc_score(videos.index.get_level_values("label"), videos)
    assert measure(table)[None, None, None, "video_auc"] == pytest.approx(expected)
    assert (None, None, None, "video_auc") not in measure(table.drop(columns="video"))


def test_saturated_videos_do_not_tie(measure):
    table = pd.DataFrame({"label": [0, 1], "score": [60.0, 70.0], "video": ["a", "b"]})
    assert measure(table, ())[None, None, None, "video_auc"] == 1


def test_a_group_without_a_class_is_left_out_only_where_it_has_no_rate(make_table, measure):
    table = make_table()
    table = table[(table["race"] != "black") | (table["label"] == 1)]
    found = measure(table)
    assert np.isnan(
        [found["race", "black", "0.5", "fpr"], found["race", "black", None, "auc"]]
    ).all()
    flagged = table["score"] >= 0
    real, by_race = flagged[table["label"] == 0], flagged.groupby(table["race"]).mean()
    f_fpr = (real.groupby(table["race"]).mean() - real.mean()).abs().sum()
    assert found["race", None, "0.5", "f_fpr"] == pytest.approx(f_fpr)
    assert found["race", None, "0.5", "f_dp"] == pytest.approx(by_race.max() - by_race.min())
    (sentence,) = left_out(samples_of(table, ["race"]), 1)
    assert "black (no reals)" in sentence


def test_one_usable_group_gives_no_gap(make_table, measure):
    table = make_table()
    table["site"] = np.where(table.index < 9, "small", "large")
    found = measure(table, ["site"], min_group_size=10)
    assert np.isnan([v for key, v in found.items() if key.attribute and not key.group]).all()
    assert not np.isnan(found["site", "small", "0.5", "fpr"])
    assert not np.isnan(measure(table, ["site"], min_group_size=9)["site", None, "0.5", "f_dp"])


def test_blank_groups_count_only_in_pooled_values(make_table, measure):
    table = make_table()
    blanked = measure(table.assign(race=table["race"].mask(table["race"] == "white")))
    whole = measure(table)
    assert not any(key.group == "white" for key in blanked)
    fprs = [whole["race", group, "0.5", "fpr"] for group in ("asian", "black")]
    pooled = whole[None, None, "0.5", "fpr"]
    assert blanked["race", None, "0.5", "f_fpr"] == pytest.approx(
        sum(abs(f - pooled) for f in fprs)
    )


def test_a_run_does_not_depend_on_its_pack(make_table):
    samples = samples_of(make_table(videos=40), ["gender", "intersection"])
    scores = np.random.default_rng(0).normal(size=(120, 200)).astype(np.float32)
    scores[7, 3], matched = np.nan, np.linspace(-1, 1, 120)
    rules = Rules(target_fpr=0.1, min_group_size=5)
    keys, values = measure_block(Scored(scores, samples, matched), rules)
    for run in (0, 7, 60, 119):
        alone = measure_block(Scored(scores[[run]], samples, matched[[run]]), rules)
        assert alone[0] == keys
        np.testing.assert_allclose(alone[1][0], values[run], atol=1e-12)
    defined = {key.metric for key, value in zip(keys, values[7], strict=True) if value == value}
    assert defined == {"n_real", "n_fake"}
    assert {key.metric for key in keys} == set(BUILT_IN)


def test_one_class_leaves_the_other_undefined(make_table, measure):
    found = measure(make_table().query("label == 1"), matched=np.nan)
    pooled = {key[2:] for key, value in found.items() if not key.attribute and not np.isnan(value)}
    assert pooled == {(None, "n_real"), (None, "n_fake"), ("0.5", "tpr"), ("0.5", "accuracy")}


def test_a_plugin_adds_a_metric(make_table, measure):
    class WorstFpr(Metric):
        higher_is_better, needs_threshold, needs_attribute = False, True, True

        def compute(self, outcome):
            reals = [~outcome.is_fake & (outcome.group == group) for group in (0, 1)]
            return max(outcome.flagged[real].mean() for real in reals)

    found = measure(make_table(), ["gender"], matched=0.3, extra={"worst": WorstFpr(None)})
    fprs = [found["gender", group, "matched", "fpr"] for group in ("female", "male")]
    assert found["gender", None, "matched", "worst"] == max(fprs)
    try:
        with Registry.loading_plugin("digest"):
            METRICS.register("worst")(WorstFpr)
        assert metric_info("worst").higher_is_better is False
    finally:
        Registry.forget_plugins()
    with pytest.raises(InputError, match="already"):
        METRICS.register("auc")
    with pytest.raises(InputError, match="Did you mean 'f_fpr'"):
        metric_info("ffpr")
