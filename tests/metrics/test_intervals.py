import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest, ttest_rel
from sklearn.metrics import roc_auc_score

from fairsweep.data.attributes import samples_of
from fairsweep.errors import InputError
from fairsweep.metrics.bootstrap import units_of, weighted_auc
from fairsweep.results.block import RowKey, Scored, measure_block
from fairsweep.results.comparison import compare_block
from fairsweep.results.intervals import block_intervals
from fairsweep.store.record import Rules

RULES = Rules(target_fpr=0.1, min_group_size=1)
AUC, FPR = RowKey(None, None, None, "auc"), RowKey(None, None, "0.5", "fpr")
F_FPR = RowKey("gender", None, "0.5", "f_fpr")


def intervals(table, keys=None, attributes=("gender", "race"), **more):
    samples, scores = samples_of(table, attributes), table["score"].to_numpy()
    layout, values = measure_block(Scored(scores[None], samples), RULES)
    bounds = block_intervals(Scored(scores[None], samples), keys or layout, RULES, **more)
    values = dict(zip(layout, values[0], strict=True))
    rows = [[values[key], *ends] for key, ends in zip(keys or layout, bounds, strict=True)]
    return pd.DataFrame(
        rows, pd.Index(keys or layout, tupleize_cols=False), ["value", "low", "high", "floor"]
    )


def test_every_value_lies_in_its_interval_and_only_gaps_have_floors(make_table):
    for key, row in intervals(make_table(male_shift=1)).iterrows():
        if key.metric in ("n_real", "n_fake"):
            assert row[["low", "high", "floor"]].isna().all()
            continue
        assert 0 <= row.low <= row.value + 1e-12 <= row.high + 2e-12, key
        is_gap = bool(key.attribute and key.threshold and not key.group)
        assert is_gap == (row.floor > 0), key


def test_a_key_does_not_depend_on_the_others(make_table):
    table = make_table(male_shift=1)
    everything = intervals(table)
    for position in range(0, len(everything), 7):
        alone = intervals(table, [everything.index[position]])
        np.testing.assert_array_equal(alone.iloc[0], everything.iloc[position])


def test_independent_rows_give_wilsons_interval(make_table):
    table = make_table().drop(columns="video")
    flagged = table.query("label == 0")["score"] >= 0
    expected = binomtest(flagged.sum(), len(flagged)).proportion_ci(method="wilson")
    assert list(intervals(table, [FPR]).iloc[0, 1:3]) == pytest.approx(list(expected))


@pytest.mark.parametrize("unit", ["video", "identity"])
def test_repeating_every_frame_narrows_nothing(make_table, unit):
    table = make_table(shared_noise=0.1).sample(frac=0.6, random_state=0)
    table = table.rename(columns={"video": unit})
    once, repeated = intervals(table), intervals(pd.concat([table] * 10))
    fixed = [key.threshold != "rematched" for key in once.index]
    np.testing.assert_allclose(repeated[fixed].iloc[:, 1:], once[fixed].iloc[:, 1:], atol=1e-6)


def test_a_perfect_detector_is_not_certain(make_table):
    table = make_table(videos=20)
    found = intervals(
        table.assign(score=table["score"] + 40 * table["label"] - 20), [AUC, FPR, F_FPR]
    )
    assert (found["high"] - found["low"] > 0.05).all()


@pytest.mark.parametrize("rho", [0.1, 0.4])
@pytest.mark.parametrize(
    ("fprs", "over_floor"), [((0.1, 0.1), (0.01, 0.1)), ((0.05, 0.2), (0.8, 1))]
)
def test_coverage_and_floor_in_simulation(rho, fprs, over_floor):
    rng = np.random.default_rng(0)
    video = np.repeat(np.arange(200), rng.integers(3, 30, 200))
    table = pd.DataFrame({"label": 0, "video": video, "gender": np.where(video < 80, "f", "m")})
    samples, mean = samples_of(table.astype({"video": str}), ["gender"]), np.repeat(fprs, [80, 120])
    chance = rng.beta(mean * (1 / rho - 1), (1 - mean) * (1 / rho - 1), (200, 200))
    scores = chance[:, video] - rng.random((200, len(video)))
    keys = [F_FPR, RowKey("gender", "f", "0.5", "fpr")]
    low, high, floor = np.transpose(
        [block_intervals(Scored(s[None], samples), keys, RULES, resamples=400) for s in scores]
    )
    truth = np.array([[fprs[1] - fprs[0]], [fprs[0]]])
    assert (((low <= truth) & (truth <= high)).mean(axis=1) >= 0.88).all()
    assert np.median(high[0] - low[0]) < 0.2
    flagged = scores >= 0
    gap = np.abs(flagged[:, video < 80].mean(axis=1) - flagged[:, video >= 80].mean(axis=1))
    assert over_floor[0] <= (gap > floor[0]).mean() <= over_floor[1]


def test_auc_interval_is_as_wide_as_its_sampling_spread(make_table):
    tables = [make_table(seed) for seed in range(150)]
    spread = np.std([roc_auc_score(table["label"], table["score"]) for table in tables])
    found = pd.concat([intervals(table, [AUC], ()) for table in tables[:20]])
    assert (found["high"] - found["low"]).mean() == pytest.approx(2 * 1.96 * spread, rel=0.2)


def test_too_many_groups_are_refused(make_table):
    with pytest.raises(InputError, match="600 groups"):
        intervals(make_table(), attributes=["path"], resamples=10_000)


def test_weighted_auc_agrees_with_scikit_learn(make_table):
    table = make_table().round({"score": 1})
    unit = units_of(samples_of(table, ()))
    weights = np.random.default_rng(0).poisson(size=(120, 4)).astype(np.float32)
    found = weighted_auc(table["score"].to_numpy(), table["label"].to_numpy() == 1, unit)(weights)
    expected = [
        roc_auc_score(table["label"], table["score"], sample_weight=w) for w in weights[unit].T
    ]
    assert found == pytest.approx(expected)


def differences(table, a, b, **more):
    samples = samples_of(table, ["gender"])
    sides = (Scored(np.atleast_2d(scores), samples) for scores in (a, b))
    keys, values = compare_block(*sides, RULES, **more)
    return dict(zip(keys, values[:, 2:], strict=True))


def test_equal_sides_differ_by_exactly_nothing(make_table):
    table = make_table()
    assert not np.any(list(differences(table, table["score"], table["score"]).values()))


def test_pairing_finds_a_difference_within_each_sides_own_noise(make_table):
    table = make_table()
    better = table["score"] + 0.1 * table["label"]
    difference, low, high = differences(table, table["score"], better)[AUC]
    aucs = [roc_auc_score(table["label"], scores) for scores in (table["score"], better)]
    assert difference == pytest.approx(aucs[1] - aucs[0])
    assert 0 < low < difference < high < intervals(table, [AUC])["high"].iloc[0] - aucs[0]


def test_spread_over_seeds_widens_the_interval(make_table):
    table = make_table(videos=1000, frames=1)
    a = np.tile(table["score"], (3, 1))
    b = a + np.array([[0.0], [0.5], [1.0]])
    fprs = [(side[:, table["label"] == 0] >= 0).mean(axis=1) for side in (b, a)]
    expected = ttest_rel(*fprs).confidence_interval()
    _, low, high = differences(table, a, b, keys=[FPR])[FPR]
    assert low < expected.low and expected.high < high
    assert (low, high) == pytest.approx(tuple(expected), abs=0.01)
