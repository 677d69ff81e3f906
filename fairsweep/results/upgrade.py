"""The rules that are applied to a stored measurement as it is read."""

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fairsweep.results.block import AUC, MATCHED, REMATCHED, RowKey
from fairsweep.results.measurement import Measurement
from fairsweep.results.thresholds import degeneracy, reaches_target, surely_above_chance
from fairsweep.store.entries import MissingEntry
from fairsweep.store.record import RunRecord, Suite

if TYPE_CHECKING:
    from fairsweep.results.sweep import SweepResults


def without_short_gaps(stored: Measurement, suite: Suite) -> Measurement:
    """Blank the gaps of a threshold that misses its target, as `Flags` has it."""

    def is_short(split: int, threshold: str) -> NDArray[np.bool_]:
        reals = stored.ladder(split, RowKey(None, None, None, "n_real"))
        flagged = reals * stored.ladder(split, RowKey(None, None, threshold, "fpr"))
        return ~reaches_target(flagged, reals, suite.target_fpr)

    val, blocks = suite.index(suite.train_on, "val"), []
    assert val is not None
    misses = is_short(val, MATCHED)[:1]
    for split, (keys, block) in enumerate(zip(stored.layout, stored.values, strict=True)):
        for threshold, short in ((MATCHED, misses), (REMATCHED, is_short(split, REMATCHED))):
            if short.any():
                is_gap = [key.threshold == threshold and key.is_across_groups for key in keys]
                block = np.where(np.outer(short, is_gap), np.nan, block)
        blocks.append(block)
    return replace(stored, values=blocks, is_on_target=not misses[0])


def judged_again(stored: Measurement, results: "SweepResults", run: RunRecord) -> Measurement:
    """Judge chance by its interval, which entries with no `edition` did not."""
    suite = results.suite(run)
    val, reason = suite.index(suite.train_on, "val"), stored.degenerate
    assert val is not None
    with suppress(MissingEntry):
        samples = results.samples(suite.splits[val].table)
        auc = stored.ladder(val, AUC)[0]
        if reason is None and auc <= surely_above_chance(samples):
            (reason,) = degeneracy(results.scores(run, val)[None], samples, suite.target_fpr)
    return replace(without_short_gaps(stored, suite), degenerate=reason)
