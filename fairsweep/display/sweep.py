"""A sweep's result rows on the screen or as JSON. Only what is shown is read."""

import json
import math
import sys
from collections import defaultdict
from typing import Any

from fairsweep.display.rows import HEADLINE, print_rows
from fairsweep.display.terminal import note
from fairsweep.results.rows import (
    BOUNDS,
    Where,
    chosen_runs,
    measured_runs,
    result_rows,
    row_intervals,
    status_of,
)
from fairsweep.results.sweep import SweepResults

MOST_POINTS_SHOWN = 40


def unfinished_notes(sweep: SweepResults) -> list[str]:
    """Say which runs have no usable rows, and why."""
    runs = defaultdict(list)
    for run in sweep.record.runs:
        status, reason = sweep.status(run)
        runs[status].append(f"{run.name} ({reason})" if reason else run.name)
    runs.pop("done", None)
    return [f"{s.capitalize()}: {len(n):,} of the runs, such as {n[0]}." for s, n in runs.items()]


def print_json_rows(sweep: SweepResults, where: Where, intervals: bool) -> None:
    """Print run by run: a large sweep has tens of millions of rows."""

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


def print_tables(sweep: SweepResults, where: Where, intervals: bool) -> None:
    """Read, and find intervals for, only the rows that a screen will show."""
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
