"""Settling a sweep's objectives and constraints, and checking that its runs will have them."""

import math
import textwrap
from typing import Any

import numpy as np

from fairsweep.config.experiment import INTERSECTION
from fairsweep.config.sweep import Constraint, Objective
from fairsweep.data.attributes import partition, samples_of
from fairsweep.errors import InputError, suggest
from fairsweep.metrics.catalog import BUILT_IN, MetricInfo
from fairsweep.metrics.cells import Cells
from fairsweep.planning.splits import Data
from fairsweep.results.block import RowKey, Scored, measure_block
from fairsweep.results.front import WORST
from fairsweep.results.thresholds import matched_threshold
from fairsweep.store.record import CLEAN, Criterion, Suite


def settle(objective: Objective, added_metrics: dict[str, MetricInfo], key: str) -> Criterion:
    """Fill in the direction, attribute and threshold that the metric implies."""
    known = BUILT_IN | added_metrics
    info = known.get(objective.metric)
    if info is None or info.higher_is_better is None:
        usable = (name for name, each in known.items() if each.higher_is_better is not None)
        cause = f"{objective.metric!r} is not a metric to optimise."
        raise InputError(cause, suggest(objective.metric, usable), key=f"{key}.metric")
    attribute = objective.attribute or (INTERSECTION if info.needs_attribute else None)
    if info.needs_attribute and objective.group:
        cause = f"{objective.metric} compares all groups."
        raise InputError(cause, "Leave `group` out.", key=f"{key}.group")
    if not info.needs_attribute and bool(attribute) != bool(objective.group):
        cause = f"{objective.metric} is either pooled or of one group."
        raise InputError(cause, "Give both `attribute` and `group`, or neither.", key=key)
    if objective.threshold and not info.needs_threshold:
        cause = f"{objective.metric} has no threshold."
        raise InputError(cause, "Leave `threshold` out.", key=f"{key}.threshold")
    # Damage can push the pooled FPR to 0, and every FPR gap with it.
    is_shifted = objective.perturbation != CLEAN
    threshold = objective.threshold or ("rematched" if is_shifted else "matched")
    scope: list[str | int | None] = [objective.dataset, attribute, objective.group]
    scope += [objective.perturbation, objective.level] if is_shifted else []
    details = ", ".join(str(part) for part in scope if part is not None)
    bounds = _bounds(objective, key) if isinstance(objective, Constraint) else {}
    return Criterion(
        metric=objective.metric,
        attribute=attribute,
        group=objective.group,
        threshold=threshold if info.needs_threshold else None,
        dataset=objective.dataset,
        perturbation=objective.perturbation,
        level=objective.level,
        higher_is_better=info.higher_is_better,
        label=f"{info.label} ({details})" if details else info.label,
        **bounds,
    )


def _bounds(constraint: Constraint, key: str) -> dict[str, Any]:
    """Return `min` and `max` as fractions. Refuse a bound that is in percent without saying so."""
    bounds, is_sum = {}, constraint.metric == "f_fpr"  # a sum over the groups can pass 1
    for name, bound in (("min", constraint.min), ("max", constraint.max)):
        if bound is None:
            continue
        value = bounds[name] = float(bound.rstrip("% ")) / 100 if isinstance(bound, str) else bound
        is_fraction = 0 <= value < (2 if is_sum else 1) or (name, value) == ("min", 1)
        if constraint.metric in BUILT_IN and not (is_fraction or (is_sum and value != bound)):
            fix = f"For {abs(value):g} percent, write {abs(value) / 100:g} or {abs(value):g}%."
            fix += f" If you do mean {100 * value:g} percent, write {100 * value:g}%." * is_sum
            cause = f"bounds are fractions, and {bound} is not one that this metric takes."
            raise InputError(cause, fix, key=f"{key}.{name}")
    if bounds.get("min", -math.inf) > bounds.get("max", math.inf):
        raise InputError("`min` is above `max`, so no point can meet both.", "Swap them.", key=key)
    return bounds


def check_defined(criterion: Criterion, suite: Suite, data: Data, key: str) -> str | None:
    """Refuse a criterion that is undefined whatever the scores. Say which groups it leaves out."""
    dataset, attribute = criterion.dataset or suite.train_on, criterion.attribute
    samples = samples_of(data.splits[dataset, "val"].table, filter(None, [attribute]))
    least, scores = suite.min_group_size, np.arange(len(samples.is_fake), dtype=float)[None]
    if criterion.metric not in BUILT_IN:
        return None
    matched = matched_threshold(scores, samples.is_fake, suite.target_fpr)
    keys, values = measure_block(Scored(scores, samples, matched), suite.rules)
    row, small = RowKey.of(criterion), []
    if attribute and not criterion.group:
        cells = Cells(samples, attribute, least)
        by_metric = {"f_fpr": cells.n_real, "f_oae": cells.n_real + cells.n_fake}
        by_metric["f_dp"] = by_metric["f_oae"]
        sizes = by_metric.get(criterion.metric, np.minimum(cells.n_real, cells.n_fake))
        small = [f"{g} ({n})" for g, n in zip(cells.groups, sizes, strict=False) if n < least]
    listed = textwrap.shorten(", ".join(small), 300, placeholder=" …")
    few = f"groups with under {least} images of the class that it needs: {listed}"
    if row not in keys or np.isnan(values[0, keys.index(row)]):
        why = f"It leaves out {few}." if small else "The split lacks the images that it needs."
        raise InputError(
            f"{criterion.label} is undefined on {dataset}/val, whatever the model. {why}",
            "Add validation data, lower `evaluate.min_group_size`, or name another attribute or "
            "metric under `objectives:`.",
            key=key,
        )
    return f"On {dataset}/val, {criterion.label} leaves out {few}." if small else None


def check_measured(criterion: Criterion, suite: Suite, data: Data, key: str) -> None:
    """Refuse a criterion whose validation row would not exist."""
    dataset = criterion.dataset or suite.train_on
    index = suite.index(dataset, "val")
    if index is None:
        fix = suggest(dataset, (s.dataset for s in suite.splits if s.split == "val"))
        cause = f"there is no data set {dataset!r} with a val split, and test rows never choose."
        raise InputError(cause, fix, key=f"{key}.dataset")
    split, table = suite.splits[index], data.splits[dataset, "val"].table
    if criterion.attribute and criterion.attribute not in split.attributes:
        raise InputError(
            f"{dataset}/val has no results by {criterion.attribute!r}.",
            "Give the data set its columns (see `group_table` and `columns`), and list it in "
            "`evaluate.attributes`. Or name another under the sweep's `objectives:`; with no "
            f"groups, write `[{{metric: auc}}]`. {suggest(criterion.attribute, split.attributes)}",
            key=f"{key}.attribute",
        )
    if criterion.attribute and criterion.group:
        groups = partition(table, criterion.attribute).names
        if criterion.group not in groups:
            cause = f"{dataset}/val has no group {criterion.group!r}."
            raise InputError(cause, suggest(criterion.group, groups), key=f"{key}.group")
    if criterion.metric == "video_auc" and "video" not in table:
        cause = f"{dataset} has no `video` column."
        raise InputError(cause, "Add one, or use auc.", key=f"{key}.metric")
    names = {c.perturbation for c in split.conditions} | (
        {WORST} if split.conditions[1:] else set()
    )
    if criterion.perturbation not in names:
        cause = f"{dataset}/val is not evaluated under {criterion.perturbation!r}."
        fix = f"See `evaluate.perturbations`. {suggest(criterion.perturbation, names)}"
        raise InputError(cause, fix, key=f"{key}.perturbation")
    levels = {
        c.level for c in split.conditions if criterion.perturbation in (WORST, c.perturbation)
    }
    if criterion.level is not None and criterion.level not in levels:
        cause = f"{criterion.perturbation} is not evaluated at level {criterion.level}."
        raise InputError(cause, suggest(criterion.level, map(str, levels)), key=f"{key}.level")
