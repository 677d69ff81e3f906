"""The paired difference in a plugin's metric, whose code is run again on resampled videos."""

import numpy as np

from fairsweep.metrics.arrays import Values
from fairsweep.metrics.bootstrap import Weights, resample, units_of
from fairsweep.metrics.catalog import METRICS, Outcome
from fairsweep.metrics.cells import Cells
from fairsweep.metrics.samples import UNKNOWN
from fairsweep.report.aim import Aim
from fairsweep.report.contenders import Trained
from fairsweep.results.comparison import Difference, difference_columns

# Fewer than for built-in metrics, since each resample of each seed is a call of the plugin.
RESAMPLES = 200


def plugin_difference(before: Trained, after: Trained, aim: Aim) -> Difference:
    """Return what `compare_block` would, if it knew the metric. The plugin may raise anything."""
    values = [aim.values(side)[:, None] for side in (before, after)]
    resampled = [_resampled(side, aim)[None] for side in (before, after)]
    (columns,) = difference_columns(values, resampled, before.names == after.names).tolist()
    return Difference(*columns)


def _resampled(point: Trained, aim: Aim) -> Values:
    """Return the mean over seeds on each resample. Equal images meet equal resamples."""
    key, scored = aim.key, aim.scored(point)
    point.load_plugins()
    kind = METRICS[key.metric]
    metric = kind(kind.Config.parse(point.point.config["evaluate"].get(key.metric, {})))
    samples, unit = scored.samples, units_of(scored.samples)
    cells = Cells(samples, key.attribute, point.rules.min_group_size)
    usable = np.append(cells.large_enough(cells.sizes.sum(axis=0)), False)
    groups = np.where(usable[cells.column], cells.column, UNKNOWN)
    flags = scored.flags(point.rules.target_fpr)

    def mean(times: Weights) -> float:
        rows = np.repeat(np.arange(len(unit)), times[unit].astype(np.intp))
        is_fake, group, values = samples.is_fake[rows], groups[rows], []
        for seed, scores in enumerate(scored.scores[:, rows]):
            flagged = flags[key.threshold].flagged[seed, rows] if key.threshold else None
            values.append(metric.compute(Outcome(scores, is_fake, flagged, group)))
        return float(np.mean(values))

    statistic = {key: lambda weights: np.array(list(map(mean, weights.T)))}
    return resample(statistic, unit, RESAMPLES, seed=0)[key]
