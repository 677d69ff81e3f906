"""The rules of the verdicts, on detectors whose true rates are set by normal quantiles."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from fairsweep.metrics.samples import Partition, Samples
from fairsweep.report.aim import Aim
from fairsweep.report.sections.methods import compared
from fairsweep.report.study import Lineup
from fairsweep.report.verdicts import collapse, judge, threshold_breaks
from fairsweep.results.block import RowKey, Scored
from fairsweep.results.places import Place
from fairsweep.results.score_tables import TabledScores
from fairsweep.store.record import Rules

EACH = 2000
HOME, VAL = Place("own"), Place("own", "val")
F_FPR = RowKey("side", None, "matched", "f_fpr")
IS_FAKE = np.repeat([False, False, True, True], EACH)
SIDE = Partition(np.repeat([0, 1, 0, 1], EACH).astype(np.int32), ("a", "b"))
SAMPLES = Samples(IS_FAKE, {"side": SIDE})
NOISE = np.random.default_rng(0).normal(size=4 * EACH)


def margins(fprs, tprs):
    """Return scores that a threshold of 0 flags at these rates, in groups a and b."""
    return NOISE + np.repeat(norm.ppf([*fprs, *tprs]), EACH)


BIASED = margins((0.18, 0.02), (0.95, 0.75))
EVEN = margins((0.1, 0.1), (0.85, 0.85))


def detector(*seeds, label="", target_fpr=0.1, elsewhere=(), samples=SAMPLES):
    blocks = {VAL: seeds, HOME: seeds} | {place: [row] for place, row in dict(elsewhere).items()}
    runs = [({"seed": object()}, dict.fromkeys(blocks, pd.DataFrame())) for _ in seeds]
    found, at_zero = TabledScores(runs, Rules(target_fpr, 20), []), np.zeros(len(seeds))
    found.label, found.train_on, found.rows = label, "own", blocks
    for place, rows in blocks.items():
        found.blocks[place] = Scored(np.array(rows), samples, at_zero, images="same")
    return found


def verdict(before, after, key=F_FPR):
    return judge(detector(before), detector(after), [HOME], Aim(key, False, [HOME])).verdict


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        pytest.param(EVEN, "fairer", id="no loss"),
        pytest.param(margins((0.1, 0.1), (0.78, 0.78)), "fairer", id="a little AUC"),
        pytest.param(margins((0.18, 0.18), (0.95, 0.95)), "levelled down", id="b flagged like a"),
        pytest.param(margins((0.1, 0.1), (0.4, 0.4)), "levelled down", id="noise"),
        pytest.param(margins((0.1, 0.1), (0.13, 0.13)), "collapsed", id="hardly above chance"),
        pytest.param(EVEN - 50, "collapsed", id="flags nothing"),
        pytest.param(EVEN + 50, "collapsed", id="flags everything"),
        pytest.param(-EVEN, "collapsed", id="inverted"),
        pytest.param(BIASED, "within noise", id="the same"),
        pytest.param(margins((0.3, 0.01), (0.95, 0.75)), "less fair", id="wider"),
    ],
)
def test_a_smaller_gap_is_fairer_only_if_someone_gains(after, expected):
    assert verdict(BIASED, after) == expected


def test_a_better_detector_at_a_looser_threshold_has_not_levelled_down():
    before = margins((0.12, 0.02), (0.6, 0.3))
    assert verdict(before, margins((0.15, 0.15), (0.95, 0.95))) == "fairer"


def test_catching_fewer_of_one_groups_fakes_is_levelling_down():
    before, after = margins((0.1, 0.1), (0.9, 0.8)), margins((0.1, 0.1), (0.8, 0.8))
    assert verdict(before, after, F_FPR._replace(metric="f_meo")) == "levelled down"
    assert (
        verdict(before, margins((0.1, 0.1), (0.9, 0.9)), F_FPR._replace(metric="f_meo")) == "fairer"
    )


def test_a_gain_that_needs_a_new_threshold_is_not_counted():
    rematched = F_FPR._replace(threshold="rematched")
    assert verdict(BIASED, EVEN, rematched) == "fairer"
    assert verdict(BIASED, EVEN + 50, rematched) == "fairer only at a new threshold"


def test_a_working_detector_is_not_less_fair_than_a_dead_one():
    assert verdict(BIASED - 50, BIASED) == "baseline collapsed"


def test_chance_is_judged_over_videos():
    """An AUC of 0.64 is clear on 8,000 photographs, and not on the frames of 16 videos."""
    video = np.arange(4 * EACH) // (EACH // 4)
    scores = np.tile(norm.ppf(np.linspace(0.1, 0.9, 8)), 2)[video] + 0.45 * IS_FAKE
    filmed = Samples(IS_FAKE, video=Partition(video.astype(np.int32), tuple("abcdefghijklmnop")))
    assert collapse(detector(scores), HOME, None) is None
    assert collapse(detector(scores, samples=filmed), HOME, None).is_chance


def test_one_dead_seed_is_a_collapse_and_a_strict_threshold_is_none():
    assert collapse(detector(EVEN, EVEN - 50), HOME, "matched").seeds.tolist() == [False, True]
    strict = detector(margins((0.002, 0.002), (0.06, 0.06)), target_fpr=0.002)
    assert collapse(strict, HOME, "matched") is None


def test_every_level_is_checked_for_a_broken_threshold():
    shifts = {"up": [0.2, 1.2, 5], "down": [-0.2, -0.4, -2], "hump": [0, 3, 0], "mild": [0, 0, 0.3]}
    places = {
        Place("own", "test", kind, level): EVEN + shift
        for kind, ladder in shifts.items()
        for level, shift in enumerate(ladder, 1)
    }
    places |= {Place("other"): EVEN - 50, Place("other", "test", "up", 1): EVEN - 50}
    breaks = threshold_breaks(detector(EVEN, elsewhere=places))
    assert [[fault.place[::2] + fault.place[3:] for fault in ladder] for ladder in breaks] == [
        [("own", "up", 2), ("own", "up", 3)],
        [("own", "hump", 2)],
        [("own", "down", 3)],
        [("other", "clean", 0)],
    ]
    assert breaks[0][0].fpr == pytest.approx(norm.cdf(norm.ppf(0.1) + 1.2), abs=0.02)


def test_tables_rank_no_gap_of_a_collapsed_or_levelled_model():
    models = {
        "base": BIASED,
        "silent": EVEN - 50,
        "noisy": margins((0.1, 0.1), (0.4, 0.4)),
        "honest": margins((0.13, 0.07), (0.9, 0.85)),
    }
    lineup = Lineup("", "", "own", [detector(s, label=name) for name, s in models.items()], None)
    table = compared(lineup, "", "", [F_FPR])
    cells = {row.label: row.cells[0] for row in table.rows}
    assert [cells[name].rank for name in models] == [2, None, None, 1]
    assert "×" in cells["silent"].marks and "▽" in cells["noisy"].marks
    assert "collapsed" in table.caption and "no group clearly better off" in table.caption
