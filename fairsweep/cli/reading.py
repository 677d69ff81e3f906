"""The command `results`."""

import json
import math
import sys
from collections import Counter, defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fairsweep.cli.options import JsonOption, NameArgument, WorkspaceOption
from fairsweep.display.terminal import note
from fairsweep.errors import InputError

if TYPE_CHECKING:
    from fairsweep.results.sweep import SweepResults

MOST_POINTS_SHOWN = 40


def results(
    name: NameArgument = None,
    where: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=VALUE",
            help="Keep the rows with this value in a column or swept key. Can be repeated.",
        ),
    ] = None,
    intervals: Annotated[
        bool, typer.Option("--intervals", help="Add 95 % intervals, and each gap's noise floor.")
    ] = False,
    as_json: JsonOption = False,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the rows here.")] = None,
    scores: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write one point's image scores here.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a FILE that fairsweep did not write.")
    ] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Show a sweep's result rows."""
    from fairsweep.api import reading
    from fairsweep.data.tables import write_csv
    from fairsweep.files import OutputFile
    from fairsweep.results.rows import result_rows
    from fairsweep.results.sweep import SweepResults
    from fairsweep.store.workspace import Workspace

    sweep, wanted = SweepResults.open(Workspace(workspace), name), _parse_where(where or [])
    if scores and csv and scores.resolve() == csv.resolve():
        raise InputError("--csv and --scores name the same file.", "Give each its own.", csv)
    scores_file, rows_file = (f and OutputFile(f, overwrite=overwrite) for f in (scores, csv))
    for text in (*sweep.notes(), *_unfinished(sweep)):
        note(text)
    if scores_file:
        with scores_file.writing() as file:
            write_csv(reading.scores(sweep.record.name, where=wanted, workspace=workspace), file)
        note(f"Wrote {scores}.")
    if rows_file:
        rows = result_rows(sweep, wanted, intervals=intervals)
        texts = {point.id: json.dumps(point.params) for point in sweep.points.values()}
        with rows_file.writing() as file:
            write_csv(rows.assign(params=rows["point"].map(texts)), file)
        note(f"Wrote {len(rows):,} rows to {csv}.")
    if as_json:
        _print_json_rows(sweep, wanted, intervals)
    elif not (csv or scores):
        _print_tables(sweep, wanted, intervals)
    for text in sweep.losses:
        note(text)


def _parse_where(texts: list[str]) -> dict[str, list[str]]:
    wanted = defaultdict(list)
    for text in texts:
        key, equals, value = text.partition("=")
        if not equals:
            fix = "Write KEY=VALUE, such as split=test."
            raise InputError(f"{text!r} selects nothing.", fix, "--where")
        wanted[key.strip()].append(value.strip())
    return dict(wanted)


def _unfinished(sweep: "SweepResults") -> list[str]:
    """Say which runs have no usable rows, and why."""
    first: dict[Any, str] = {}
    counts: Counter[Any] = Counter()
    for run in sweep.record.runs:
        status, reason = sweep.status(run)
        if status != "done":
            counts[status] += 1
            first.setdefault(status, f"{run.name} ({reason})" if reason else run.name)
    return [
        f"{status.capitalize()}: {n:,} of the runs, such as {first[status]}."
        for status, n in counts.items()
    ]


def _print_json_rows(sweep: "SweepResults", where: dict[str, Any], intervals: bool) -> None:
    """Print run by run: a large sweep has tens of millions of rows."""
    from fairsweep.results.rows import BOUNDS, chosen_runs, measured_runs, row_intervals, status_of

    def numbers(values: Any) -> list[str]:
        return [repr(value) if math.isfinite(value) else "null" for value in values.tolist()]

    runs, separator = chosen_runs(sweep, where), ""
    described: dict[Any, list[str]] = {}
    sys.stdout.write("[")
    for run, measurement, selection in measured_runs(sweep, runs, where):
        if selection not in described:
            lines = selection.described.to_json(orient="records", lines=True).splitlines()
            described[selection] = [line[1:-1] for line in lines if line]
        params = sweep.points[run.point].params
        start = json.dumps({"point": run.point, "seed": run.seed, "params": params})[:-1]
        ends = [",".join(f'"{name}":null' for name in BOUNDS)] * len(selection.positions)
        if intervals:
            bounds = map(numbers, row_intervals(sweep, run, measurement, selection))
            ends = ['"low":{},"high":{},"floor":{}'.format(*row) for row in bounds]
        status = status_of(run, measurement)
        rows = zip(described[selection], numbers(selection.values(measurement)), ends, strict=True)
        if text := ",\n".join(
            f'{start},{names},"value":{value},{end},"status":"{status}"}}'
            for names, value, end in rows
        ):
            sys.stdout.write(separator + text)
            separator = ",\n"
    sys.stdout.write("]\n")


def _print_tables(sweep: "SweepResults", where: dict[str, Any], intervals: bool) -> None:
    """Read, and find intervals for, only the rows that a screen will show."""
    from fairsweep.display.rows import HEADLINE, print_rows
    from fairsweep.results.rows import chosen_runs, result_rows

    runs = chosen_runs(sweep, where)
    points = list(dict.fromkeys(run.point for run in runs))
    if len(points) > MOST_POINTS_SHOWN:
        note(f"These are the first {MOST_POINTS_SHOWN} of {len(points):,} points.")
        points = points[:MOST_POINTS_SHOWN]
        runs = [run for point in points for run in runs if run.point == point]
    narrowed = dict(where) if where.keys() & {"perturbation", "level"} else {"level": 0, **where}
    if len(points) > 1 and not where.keys() & {"metric", "group"}:
        narrowed |= {"metric": HEADLINE, "group": None}
    if len(points) > 1:
        narrowed.setdefault("threshold", ["matched", None])
    places = {k: v for k, v in narrowed.items() if k not in ("metric", "attribute", "group")}
    pooled = result_rows(sweep, places | {"metric": "fpr", "attribute": None}, runs=runs)
    rows = result_rows(sweep, narrowed, runs=runs, intervals=intervals)
    # Shown like a swept key: as a column, if it varies.
    flawed = dict(rows.loc[rows["status"] != "done", ["point", "status"]].to_numpy().tolist())
    shown = {p: sweep.points[p].params | {"status": flawed.get(p, "")} for p in points}
    print_rows(rows.assign(params=rows["point"].map(shown)), unfiltered=pooled)
