"""The verbs that read a launched sweep's rows and scores."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from fairsweep.errors import InputError
from fairsweep.results.rows import PLACE, Where, chosen_runs, matches, result_rows
from fairsweep.results.sweep import SweepResults
from fairsweep.store.record import CLEAN, RunRecord
from fairsweep.store.workspace import Workspace


def results(
    name: str | None = None,
    *,
    where: Where | None = None,
    intervals: bool = False,
    workspace: str | Path | None = None,
) -> pd.DataFrame:
    """Return a sweep's result rows; by default, the latest sweep's.

    `where` maps columns and swept keys to a value, or to a list of values. What a reader should
    know about the data is in the table's `attrs["notes"]`.
    """
    sweep = SweepResults.open(Workspace(workspace), name)
    rows = result_rows(sweep, where, intervals=intervals)
    rows.attrs["notes"] = [*sweep.notes(), *sweep.losses]
    return rows


def scores(
    name: str | None = None, *, where: Where | None = None, workspace: str | Path | None = None
) -> pd.DataFrame:
    """Return one point's score for each image, in the form that `score` reads.

    The images are clean unless `where` names a perturbation or a level.
    """
    sweep = SweepResults.open(Workspace(workspace), name)
    runs = chosen_runs(sweep, where or {})
    points = list(dict.fromkeys(run.point for run in runs))
    if len(points) != 1:
        fix = f"Choose one, as with --where point={next(iter(points or sweep.record.points))}."
        raise InputError(f"a score file holds one point, and {len(points)} match.", fix)
    return _score_table(sweep, runs, where or {})


def point_scores(reference: str, workspace: str | Path | None = None) -> pd.DataFrame:
    """Return the clean scores of `POINT` or `SWEEP:POINT`, each optionally with `:SEED`."""
    space = Workspace(workspace)
    name, _, point = reference.partition(":")
    if point and name in space.names():
        sweep = SweepResults.open(space, name)
    else:
        sweep, point = SweepResults.open(space), reference
    table = _score_table(sweep, sweep.find_runs(point), {})
    if point == reference and space.names()[1:]:
        table.attrs["notes"].insert(0, f"Using the latest sweep, {sweep.record.name}.")
    return table


def _score_table(sweep: SweepResults, runs: Sequence[RunRecord], where: Where) -> pd.DataFrame:
    suite = sweep.suite(runs[0])
    tests = dict(where) if where.keys() & {"perturbation", "level"} else {**where, "level": 0}
    # The threshold comes from these rows, so a file of any others would lack it.
    matched_on = (suite.train_on, "val", CLEAN, 0)
    parts = []
    for run in runs:
        status, reason = sweep.status(run)
        if status in ("failed", "pending"):
            cause = f"run {run.name} has no scores: {reason or 'it has not finished'}."
            raise InputError(cause, "Launch the sweep again, or choose other seeds.")
        for number, split in enumerate(suite.splits):
            table = sweep.table(split.table).drop(columns="digest")
            for condition in split.conditions:
                place = (split.dataset, split.split, *condition[:2])
                named = dict(zip(PLACE, place, strict=True))
                if place == matched_on or all(
                    matches(v, tests.get(k, v)) for k, v in named.items()
                ):
                    margins = sweep.scores(run, number, *condition[:2]).astype(float)
                    parts.append(table.assign(score=margins, seed=run.seed, **named))
    table = pd.concat(parts, ignore_index=True).assign(score_kind="logit", train_on=suite.train_on)
    table.attrs = {
        "target_fpr": suite.target_fpr,
        "min_group_size": suite.min_group_size,
        "attributes": list(dict.fromkeys(a for split in suite.splits for a in split.attributes)),
        "notes": sweep.notes(),
    }
    return table
