"""Finding launched sweeps, and saving their rows and scores as files."""

import json
from collections.abc import Callable
from pathlib import Path

from fairsweep.data.tables import write_csv
from fairsweep.errors import InputError
from fairsweep.files import OutputFile
from fairsweep.results.rows import Where, result_rows, score_table
from fairsweep.results.sweep import SweepResults
from fairsweep.store.workspace import Workspace


def sweep_names(workspace: Path | None) -> list[str]:
    return Workspace(workspace).names()


def open_sweep(name: str | None, workspace: str | Path | None) -> SweepResults:
    return SweepResults.open(Workspace(workspace), name)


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
