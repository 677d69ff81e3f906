import numpy as np
import pytest

from fairsweep.metrics.samples import Partition, Samples
from fairsweep.results.block import RowKey, Scored
from fairsweep.results.intervals import block_intervals
from fairsweep.results.thresholds import (
    degeneracy,
    matched_threshold,
    reaches_target,
    surely_above_chance,
)
from fairsweep.store.record import Rules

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
    reasons = degeneracy(runs, Samples(IS_FAKE), 0.1)
    assert reasons[:2] == [None, None]
    for reason, word in zip(reasons[2:], ("AUC", "tied", "finite"), strict=True):
        assert word in reason
    assert "no reals" in degeneracy(runs, Samples(np.ones(200, bool)), 0.1)[0]


def test_a_target_that_flags_no_real_is_degenerate():
    assert "too few" in degeneracy(np.arange(200.0)[None], Samples(IS_FAKE), 0.001)[0]


def in_videos(videos):
    """200 frames, the first half real, in this many videos of equal length."""
    codes = (np.arange(200) * videos // 200).astype(np.int32)
    return Samples(IS_FAKE, video=Partition(codes, tuple(map(str, range(videos)))))


def test_an_auc_just_over_a_half_is_chance():
    # Hanley and McNeil's standard error is 0.041 here: 0.52 is within two of 0.5, 0.68 is not.
    runs = np.stack([np.arange(200) % 100 + shift * IS_FAKE for shift in (2.0, 20.0)])
    chance, better = degeneracy(runs, Samples(IS_FAKE), 0.1)
    assert "0.520 (95% interval 0.44" in chance
    assert better is None


@pytest.mark.parametrize("videos", [2, 6, 20, 200])
def test_chance_is_judged_by_the_interval_that_users_see(videos):
    rng, samples = np.random.default_rng(videos), in_videos(videos)
    runs = rng.normal(size=(60, videos))[:, samples.video.codes] + rng.normal(0, 0.3, (60, 200))
    runs += np.linspace(-1, 4, 60)[:, None] * IS_FAKE
    key, rules = RowKey(None, None, None, "auc"), Rules(target_fpr=0.1, min_group_size=1)
    for run, reason in zip(runs, degeneracy(runs, samples, 0.1), strict=True):
        low, high, _ = block_intervals(Scored(run[None], samples), [key], rules)[0]
        auc = (run[IS_FAKE, None] > run[~IS_FAKE]).mean()
        assert reason is None if low > 0.5 else f"{low:.3f} to {high:.3f}" in reason
        assert low > 0.5 or auc <= surely_above_chance(samples)


def test_perfect_separation_needs_more_than_one_video_of_each_class():
    perfect = np.arange(200.0)[None]
    assert "AUC is 1.000" in degeneracy(perfect, in_videos(2), 0.1)[0]
    assert surely_above_chance(in_videos(6)) > 1
    assert degeneracy(perfect, in_videos(6), 0.1) == [None]


def test_a_target_is_reached_within_one_image_or_a_tenth():
    flagged, reals = [9, 8, 90, 89, 1, 0, 0, np.nan], [100, 100, 1000, 1000, 10, 10, 9, 100]
    assert reaches_target(flagged, reals, 0.1).tolist() == [True, False] * 3 + [False] * 2
