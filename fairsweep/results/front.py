"""The Pareto front: the points that no other beats, on validation, in the mean over seeds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from fairsweep.metrics.arrays import Values
from fairsweep.results.block import RowKey
from fairsweep.results.measurement import Measurement
from fairsweep.results.places import Place
from fairsweep.results.scores import Scores
from fairsweep.results.stored import StoredScores
from fairsweep.results.sweep import SweepResults
from fairsweep.store.record import Criterion, RunRecord

WORST = "worst"
BROKEN = "a constraint is broken"


@dataclass(frozen=True)
class Standing:
    """A point's objectives and constraints, each (seeds, criteria). NaN is undefined.

    `flaw` says why the point cannot be on the front, as `<kind>: <detail>`. `fpr` is the pooled
    FPR on val and test. `violations` are positive for the constraints that the mean breaks.
    """

    point: str
    params: dict[str, Any]
    train_on: str
    val: Values
    test: Values
    fpr: Values
    violations: Values
    flaw: str | None

    @property
    def is_sound(self) -> bool:
        """Say whether its objectives mean something, even if it breaks a constraint."""
        return self.flaw is None or self.flaw.startswith(BROKEN)


def criterion_places(criterion: Criterion, scores: Scores, split: str) -> list[Place]:
    """Return the places of a split that a criterion names. It counts at the worst of them."""
    dataset = criterion.dataset or scores.train_on
    return [
        place
        for place in scores.places()
        if criterion.perturbation in (WORST, place.perturbation)
        and place[:2] == (dataset, split)
        and criterion.level in (None, place.level)
    ]


def criterion_values(criterion: Criterion, scores: Scores, split: str) -> Values:
    places = criterion_places(criterion, scores, split)
    if not places or (criterion.perturbation == WORST and not any(p.level for p in places)):
        return np.full(scores.seeds, np.nan)
    worse = np.minimum if criterion.higher_is_better else np.maximum
    return reduce(worse, (scores.values(place, RowKey.of(criterion)) for place in places))


def standing(results: SweepResults, runs: Sequence[RunRecord]) -> Standing:
    """Return the standing of one point's runs."""
    record, scores = results.record, StoredScores(results, runs)

    def table(criteria: Sequence[Criterion], split: str) -> Values:
        columns = [criterion_values(criterion, scores, split) for criterion in criteria]
        return np.reshape(columns, (len(criteria), len(runs))).T

    val = table(record.objectives, "val")
    constrained = table(record.constraints, "val").mean(axis=0)
    violations = np.array(list(map(_violation, record.constraints, constrained)))
    flaws = list(map(_flaw, runs, scores.measurements))
    for objective, values in zip(record.objectives, val.T, strict=True):
        if not np.isfinite(values).all():
            flaws.append(f"an objective is undefined: {objective.label}")
    for constraint, value, violation in zip(
        record.constraints, constrained, violations, strict=True
    ):
        if not violation <= 0:
            flaws.append(f"{BROKEN}: {_breach(constraint, value)}")
    pooled = [_pooled_fpr(record.objectives)]
    return Standing(
        point=runs[0].point,
        params=scores.point.params,
        train_on=scores.train_on,
        val=val,
        test=table(record.objectives, "test"),
        fpr=np.hstack([table(pooled, "val"), table(pooled, "test")]),
        violations=violations,
        flaw=next(filter(None, flaws), None),
    )


def signs_of(objectives: Sequence[Criterion]) -> Values:
    return np.array([-1.0 if objective.higher_is_better else 1.0 for objective in objectives])


def costs_of(
    points: Sequence[Standing], objectives: Sequence[Criterion], split: str = "val"
) -> Values:
    """Return the points' mean objectives, signed so that lower is better."""
    means = [getattr(point, split).mean(axis=0) for point in points]
    return np.array(means).reshape(-1, len(objectives)) * signs_of(objectives)


def non_dominated(costs: Values) -> list[int]:
    """Return, in lexical order, the rows without NaN that no other row beats. Ties all stay."""
    kept: list[int] = []
    # A row can be beaten only by one that sorts before it.
    for row in np.lexsort(costs.T[::-1]).tolist():
        earlier = costs[kept]
        is_beaten = ((earlier <= costs[row]).all(axis=1) & (earlier < costs[row]).any(axis=1)).any()
        if not is_beaten and not np.isnan(costs[row]).any():
            kept.append(row)
    return kept


def summary(point: Standing) -> dict[str, Any]:
    """Return a point's objectives as JSON values: means and sd over seeds, null if undefined."""

    def listed(values: Values) -> list[float | None]:
        return [value if math.isfinite(value) else None for value in values.tolist()]

    return {
        "val": listed(point.val.mean(axis=0)),
        "test": listed(point.test.mean(axis=0)),
        "val_sd": listed(spread(point.val)),
        "test_sd": listed(spread(point.test)),
        "fpr": dict(zip(("val", "test"), listed(point.fpr.mean(axis=0)), strict=True)),
    }


def spread(values: Values) -> Values:
    """Return the sample standard deviation over seeds; NaN for one seed."""
    return values.std(axis=0, ddof=1) if len(values) > 1 else np.full(values.shape[1:], np.nan)


def _violation(constraint: Criterion, value: float) -> float:
    low = -math.inf if constraint.min is None else constraint.min
    high = math.inf if constraint.max is None else constraint.max
    return float(np.maximum(low - value, value - high))


def _flaw(run: RunRecord, measurement: Measurement | None) -> str | None:
    if measurement is None:
        return f"a run {'failed' if run.failure else 'has not finished'}: seed {run.seed}"
    if measurement.degenerate:
        return f"a run is degenerate: at seed {run.seed}, {measurement.degenerate}"
    return None


def _breach(constraint: Criterion, value: float) -> str:
    if math.isnan(value):
        return f"{constraint.label} is undefined"
    is_low = constraint.min is not None and value < constraint.min
    bound = f"under {constraint.min:g}" if is_low else f"over {constraint.max:g}"
    return f"{constraint.label} is {value:.4g}, {bound}"


def _pooled_fpr(objectives: Sequence[Criterion]) -> Criterion:
    """Return the pooled FPR that belongs beside the first objective that has a threshold."""
    beside = next((o for o in objectives if o.threshold), objectives[0])
    pooled = {"metric": "fpr", "attribute": None, "group": None, "higher_is_better": False}
    return beside.model_copy(update={**pooled, "threshold": beside.threshold or "matched"})
