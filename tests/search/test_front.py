import itertools
import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fairsweep
from fairsweep.display.front import FrontTable
from fairsweep.results.hypervolume import dominated_volume, hypervolume
from fairsweep.results.pick import find_fronts, pick

METRICS = {"auc": 1, "f_fpr": -1, "tpr": 1, "f_meo": -1}
# Few values, exact in binary, so that ties are common.
VALUES = st.sampled_from([0, 0.25, 0.5, 0.75, 1] * 3 + [math.nan])


@st.composite
def tables(draw):
    objectives, seeds = draw(st.integers(1, 4)), draw(st.integers(1, 2))
    row = st.lists(VALUES, min_size=objectives, max_size=objectives)
    point = st.tuples(st.lists(row, min_size=seeds, max_size=seeds), st.sampled_from("ab"))
    return objectives, draw(st.lists(point, max_size=12))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(table=tables(), is_shared=st.booleans())
def test_the_front_equals_a_brute_force_check(criteria, made_up, table, is_shared):
    count, rows = table
    names = list(METRICS)[:count]
    objectives = criteria(*({"metric": n, "dataset": "a" if is_shared else None} for n in names))
    # Test values that say the opposite would show if they counted.
    points = [
        made_up(val, point=str(i), test=-np.array(val), train_on=train_on)
        for i, (val, train_on) in enumerate(rows)
    ]
    gains = {
        str(i): [METRICS[n] * sum(seed[j] for seed in val) for j, n in enumerate(names)]
        for i, (val, _) in enumerate(rows)
    }
    defined = [p for p in points if not any(map(math.isnan, gains[p.point]))]

    def beats(a, b):
        pairs = list(zip(gains[a.point], gains[b.point], strict=True))
        is_rival = is_shared or a.train_on == b.train_on
        return is_rival and all(x >= y for x, y in pairs) and any(x > y for x, y in pairs)

    expected = [p.point for p in defined if not any(beats(other, p) for other in defined)]
    found = [p.point for front in find_fronts(points, objectives) for p in front.members]
    assert sorted(found) == sorted(expected)


def test_a_flawed_point_neither_joins_the_front_nor_beats_another(criteria, made_up):
    points = [made_up([1, 0], flaw="a run failed: seed 0"), made_up([0.6, 0.5], point="sound")]
    (front,) = find_fronts(points, criteria("auc", "f_fpr"))
    assert [p.point for p in front.members] == ["sound"]


@pytest.mark.parametrize("objectives", [1, 2, 3, 4, 5])
def test_the_volume_equals_a_count_of_dominated_cells(objectives):
    random, side = np.random.default_rng(objectives), 5
    cells = np.array(list(itertools.product(range(side), repeat=objectives)))
    for count in (0, 1, 3, 8, 20):
        costs = random.integers(0, side + 2, (count, objectives))
        expected = (costs[:, None] <= cells).all(axis=2).any(axis=0).sum()
        assert dominated_volume(costs.astype(float), np.full(objectives, side)) == expected


def test_the_hypervolume_is_measured_from_chance_and_a_gap_of_two(criteria, made_up):
    objectives = criteria("auc", "f_fpr")
    front = [made_up([0.9, 1.0], test=[0.7, 1.0]), made_up([0.8, 0.5], test=[0.6, 1.5])]
    assert hypervolume(front, objectives) == pytest.approx(0.4 * 1.0 + 0.3 * 0.5)
    assert hypervolume(front, objectives, "test") == pytest.approx(0.2 * 1.0)
    assert math.isnan(hypervolume([made_up([0.9, 1], test=[0.9, math.nan])], objectives, "test"))


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("knee", 1), ("fairest:0", 0), ("fairest:0.02", 2), ("fairest:2%", 2), ("fairest:0.1", 3)],
)
def test_rules_pick_on_validation(criteria, made_up, rule, expected):
    values = [[0.90, 0.80], [0.89, 0.30], [0.88, 0.29], [0.80, 0.20]]
    front = [made_up(val, test=test) for val, test in zip(values, values[::-1], strict=True)]
    assert pick(front, criteria("auc", "f_fpr"), rule) is front[expected]
    swapped = [made_up(val[::-1]) for val in values]
    assert pick(swapped, criteria("f_fpr", "auc"), rule) is swapped[expected]


@pytest.mark.parametrize("rule", ["", "best", "fairest", "fairest:1", "fairest:nan", "knee:1"])
def test_an_unclear_rule_is_refused(criteria, made_up, rule):
    with pytest.raises(fairsweep.InputError, match="is not a rule"):
        pick([made_up([0.9, 0.1])], criteria("auc", "f_fpr"), rule)


def test_fairest_needs_a_fairness_objective(criteria, made_up):
    with pytest.raises(fairsweep.InputError, match="a metric by groups"):
        pick([made_up([0.9, 0.1])], criteria("auc", "tpr"), "fairest:0.01")


def test_front_gives_the_mean_and_sd_of_the_result_rows(tiny, cli):
    workspace = tiny.results.workspace.folder
    front = json.loads(cli("front", "--json", "--workspace", workspace).stdout)
    assert front
    for point, split in itertools.product(front, ("val", "test")):
        where = {"point": point["point"], "split": split, "level": 0, "group": None}
        rows = fairsweep.results(where=where, workspace=workspace)
        auc = rows.query("metric == 'auc'")["value"]
        gap = rows.query("metric == 'f_fpr' and attribute == 'intersection'")
        gap = gap.query("threshold == 'matched'")["value"]
        assert point[split] == pytest.approx([auc.mean(), gap.mean()])
        assert point[f"{split}_sd"] == pytest.approx([auc.std(), gap.std()])
    (picked,) = fairsweep.front(pick="fairest:0", workspace=workspace)
    assert picked["val"][0] == max(point["val"][0] for point in front)


@pytest.mark.parametrize("copies", [1, 2])
def test_the_table_fits_eighty_columns(tiny, capsys, monkeypatch, copies):
    monkeypatch.setattr("fairsweep.display.terminal.UNWRAPPED_WIDTH", 80)
    monkeypatch.setattr(tiny.results.record, "objectives", tiny.results.record.objectives * copies)
    FrontTable(tiny.results, "knee").print()
    text = capsys.readouterr().out
    assert max(map(len, text.splitlines())) <= 80
    for point in tiny.front:
        assert f"{100 * point.test[:, 0].mean():.1f} ±" in text
        assert point.point == "base" or f"lambda={point.params['align.lambda']:g}" in text
    assert any(line.lstrip("* ").startswith("base") and "±" in line for line in text.splitlines())
    assert "Hypervolume" in text and "* knee picks" in text
