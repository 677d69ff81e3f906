"""Reading measurements that were stored before their `edition` was noted, by today's rules."""

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fairsweep.results.block import REMATCHED, RowKey
from fairsweep.results.measurement import Measurement
from fairsweep.results.thresholds import degeneracy, reaches_target, surely_above_chance
from fairsweep.store.entries import MissingEntry
from fairsweep.store.record import RunRecord

if TYPE_CHECKING:
    from fairsweep.results.sweep import SweepResults


def judged_again(stored: Measurement, results: "SweepResults", run: RunRecord) -> Measurement:
    """Judge chance by its interval, and blank the gaps of a threshold that misses its target."""
    suite, blocks = results.suite(run), []
    for split, (keys, block) in enumerate(zip(stored.layout, stored.values, strict=True)):
        reals = stored.ladder(split, RowKey(None, None, None, "n_real"))
        flagged = reals * stored.ladder(split, RowKey(None, None, REMATCHED, "fpr"))
        is_short = ~reaches_target(flagged, reals, suite.target_fpr)
        if is_short.any():
            is_gap = [key.threshold == REMATCHED and key.is_across_groups for key in keys]
            block = np.where(np.outer(is_short, is_gap), np.nan, block)
        blocks.append(block)
    val, reason = suite.index(suite.train_on, "val"), stored.degenerate
    assert val is not None
    with suppress(MissingEntry):
        samples = results.samples(suite.splits[val].table)
        auc = stored.ladder(val, RowKey(None, None, None, "auc"))[0]
        if reason is None and auc <= surely_above_chance(samples):
            (reason,) = degeneracy(results.scores(run, val)[None], samples, suite.target_fpr)
    return replace(stored, values=blocks, degenerate=reason)
