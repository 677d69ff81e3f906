import numpy as np
import pytest

from fairsweep.results.thresholds import degeneracy, matched_threshold

IS_FAKE = np.arange(200) >= 100


@pytest.mark.parametrize(("target", "count"), [(0.1, 10), (0.29, 29), (0.105, 10), (0.001, 0)])
def test_flags_the_target_even_under_float_noise(target, count):
    reals = np.random.default_rng(0).permutation(100) / 10
    scores = np.concatenate([reals, reals + 1]).astype(np.float32)[None]
    (threshold,) = matched_threshold(scores, IS_FAKE, target)
    for noise in (-1e-4, 0, 1e-4):
        assert (reals + noise >= threshold).sum() == count


def test_ties_flag_as_many_as_the_target_allows_and_no_more():
    scores = np.random.default_rng(0).integers(30, size=(50, 200)).astype(np.float32)
    for run, threshold in zip(scores, matched_threshold(scores, IS_FAKE, 0.1), strict=True):
        reals = run[~IS_FAKE]
        possible = [(reals >= value).sum() for value in range(31)]
        assert (reals >= threshold).sum() == max(count for count in possible if count <= 10)


def test_neighbouring_floats_are_told_apart():
    scores = np.array([[1.0, np.nextafter(1.0, 2)]])
    assert (scores >= matched_threshold(scores, np.zeros(2, bool), 0.5)).tolist() == [[False, True]]


def test_degenerate_runs_say_why():
    good = np.arange(200.0)
    one_tie = np.where(good == 89, 90, good)
    runs = np.stack([good, one_tie, -good, np.minimum(good, 70), np.where(good == 5, np.inf, good)])
    reasons = degeneracy(runs, IS_FAKE, 0.1)
    assert reasons[:2] == [None, None]
    for reason, word in zip(reasons[2:], ("AUC", "tied", "finite"), strict=True):
        assert word in reason
    assert "no reals" in degeneracy(runs, np.ones(200, bool), 0.1)[0]


def test_a_target_that_flags_no_real_is_degenerate():
    assert "too few" in degeneracy(np.arange(200.0)[None], IS_FAKE, 0.001)[0]
