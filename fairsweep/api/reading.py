"""The verbs that read a launched sweep's rows and scores."""

from pathlib import Path

import pandas as pd

from fairsweep.api.sweeps import open_sweep
from fairsweep.results.rows import Where, result_rows, score_table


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
