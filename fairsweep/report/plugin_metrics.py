"""The paired difference in a plugin's metric, whose code is run again on resampled videos."""

import numpy as np

from fairsweep.metrics.arrays import Values
from fairsweep.metrics.bootstrap import Weights, resample, units_of
from fairsweep.metrics.catalog import METRICS, Outcome
from fairsweep.metrics.cells import Cells
from fairsweep.metrics.samples import UNKNOWN
from fairsweep.report.aim import Aim
from fairsweep.report.contenders import Difference, Trained
from fairsweep.results.block import thresholds_of
from fairsweep.results.comparison import _seed_reach, _video_reach
from fairsweep.stages.plugins import load_plugins

# Fewer than for built-in metrics, since each resample of each seed is a call of the plugin.
RESAMPLES = 200


def plugin_difference(before: Trained, after: Trained, aim: Aim) -> Difference:
    """Return what `compare_block` would, if it knew the metric. The plugin may raise anything."""
    a, b = aim.values(before), aim.values(after)
    shifts = (_resampled(before, aim) - a.mean())[None], (_resampled(after, aim) - b.mean())[None]
    over_seeds = _seed_reach(a[:, None], b[:, None], before.seed_names() == after.seed_names())
    (down,), (up,) = np.hypot(_video_reach(*shifts), over_seeds)
    change = b.mean() - a.mean()
    return Difference(*map(float, (a.mean(), b.mean(), change, change - down, change + up)))


def _resampled(point: Trained, aim: Aim) -> Values:
    """Return the mean over seeds on each resample. Equal images meet equal resamples."""
    store, key, scored = point.results.store, aim.key, aim.scored(point)
    load_plugins(point.point.plugins, store.read_bytes, store.cache)
    kind = METRICS[key.metric]
    metric = kind(kind.Config.parse(point.point.config["evaluate"].get(key.metric, {})))
    samples, unit = scored.samples, units_of(scored.samples)
    cells = Cells(samples, key.attribute, point.suite.min_group_size)
    usable = np.append(cells.large_enough(cells.sizes.sum(axis=0)), False)
    groups = np.where(usable[cells.column], cells.column, UNKNOWN)
    at = thresholds_of(scored.scores, samples, scored.matched, point.suite.target_fpr)

    def mean(times: Weights) -> float:
        rows = np.repeat(np.arange(len(unit)), times[unit].astype(np.intp))
        is_fake, group, values = samples.is_fake[rows], groups[rows], []
        for seed, scores in enumerate(scored.scores[:, rows]):
            flagged = scores >= at[key.threshold][seed] if key.threshold else None
            values.append(metric.compute(Outcome(scores, is_fake, flagged, group)))
        return float(np.mean(values))

    statistic = {key: lambda weights: np.array(list(map(mean, weights.T)))}
    return resample(statistic, unit, RESAMPLES, seed=0)[key]
