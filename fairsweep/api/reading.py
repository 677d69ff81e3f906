"""The verbs that read a launched sweep's rows, scores and front."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from fairsweep.data.tables import write_csv
from fairsweep.errors import InputError
from fairsweep.files import OutputFile
from fairsweep.results.front import Standing, standing, summary
from fairsweep.results.hypervolume import hypervolume, reference_point
from fairsweep.results.pick import fronts_of
from fairsweep.results.rows import Where, result_rows, score_table
from fairsweep.results.sweep import SweepResults
from fairsweep.store.workspace import Workspace


def sweep_names(workspace: Path | None) -> list[str]:
    return Workspace(workspace).names()


def open_sweep(name: str | None, workspace: str | Path | None) -> SweepResults:
    return SweepResults.open(Workspace(workspace), name)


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
    sweep = open_sweep(name, workspace)
    rows = result_rows(sweep, where, intervals=intervals)
    rows.attrs["notes"] = [*sweep.notes(), *sweep.losses]
    return rows


def scores(
    name: str | None = None, *, where: Where | None = None, workspace: str | Path | None = None
) -> pd.DataFrame:
    """Return one point's score for each image, in the form that `score` reads.

    The images are clean unless `where` names a perturbation or a level.
    """
    return score_table(open_sweep(name, workspace), where or {})


def save(
    sweep: SweepResults,
    where: Where,
    *,
    csv: Path | None,
    scores: Path | None,
    intervals: bool,
    overwrite: bool,
    say: Callable[[str], None],
) -> None:
    """Write the rows to `csv`, and one point's image scores to `scores`, after checking both."""
    if scores and csv and scores.resolve() == csv.resolve():
        raise InputError("--csv and --scores name the same file.", "Give each its own.", csv)
    scores_file, rows_file = (f and OutputFile(f, overwrite=overwrite) for f in (scores, csv))
    if scores_file:
        table = score_table(sweep, where)
        with scores_file.writing() as file:
            write_csv(table, file)
        say(f"Wrote {scores}.")
    if rows_file:
        rows = result_rows(sweep, where, intervals=intervals)
        texts = {point.id: json.dumps(point.params) for point in sweep.points.values()}
        with rows_file.writing() as file:
            write_csv(rows.assign(params=rows["point"].map(texts)), file)
        say(f"Wrote {len(rows):,} rows to {csv}.")


def front(
    name: str | None = None, *, pick: str | None = None, workspace: str | Path | None = None
) -> list[dict[str, Any]]:
    """Return the points on a sweep's front, with their objectives' means over seeds.

    With `pick` (`knee`, or `fairest:0.01` for the fairest within that loss of AUC), only the
    chosen point, or one for each training set where each has its own front.
    """
    return described_fronts(open_sweep(name, workspace), pick)


def described_fronts(results: SweepResults, pick: str | None) -> list[dict[str, Any]]:
    objectives, listed = results.record.objectives, []
    for each in fronts_of(results, pick):
        members = each.members
        volumes = {split: hypervolume(members, objectives, split) for split in ("val", "test")}
        shared = {
            "objectives": [objective.label for objective in objectives],
            "hypervolume": {
                **{split: None if math.isnan(v) else v for split, v in volumes.items()},
                "reference": reference_point(objectives),
            },
        }
        for point in each.taken:
            base = standing(results, results.runs_of(results.base_id(point.point)))
            listed.append({**described(point), "base": summary(base), **shared})
    return listed


def described(point: Standing) -> dict[str, Any]:
    names = {"point": point.point, "params": point.params, "train_on": point.train_on}
    return {**names, **summary(point), "seeds": len(point.val)}
