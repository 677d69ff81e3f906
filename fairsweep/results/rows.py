"""The long table of result rows."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairsweep.errors import InputError, suggest
from fairsweep.metrics.arrays import Values
from fairsweep.metrics.catalog import COUNTS
from fairsweep.results.bases import BASE
from fairsweep.results.block import AUC, RowKey
from fairsweep.results.intervals import BOUNDS
from fairsweep.results.measurement import Layout, Measurement
from fairsweep.results.places import Place
from fairsweep.results.stored import StoredScores
from fairsweep.results.sweep import Status, SweepResults
from fairsweep.store.entries import MissingEntry
from fairsweep.store.keys import digest_of
from fairsweep.store.record import RunRecord, Suite

PLACE = Place._fields
DESCRIBING = (*PLACE, *RowKey._fields)
COLUMNS = ("point", "seed", "params", *DESCRIBING, "value", *BOUNDS, "status")
# Raise it when the method behind the intervals changes.
INTERVALS_VERSION = 2

# For each column or parameter, one value or several of which any may match.
Where = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Selection:
    """The rows that a filter keeps of any run with one suite and layout.

    `positions` index a measurement's values, flattened and joined over the splits.
    """

    described: pd.DataFrame
    positions: NDArray[np.intp]

    def values(self, measurement: Measurement) -> NDArray[np.float64]:
        return np.concatenate([block.ravel() for block in measurement.values])[self.positions]


def select(suite: Suite, layout: Layout, where: Where) -> Selection:
    parts, positions, offset = [], [], 0
    for split, keys in zip(suite.splits, layout, strict=True):
        places = [(split.dataset, split.split, *condition[:2]) for condition in split.conditions]
        listed = list(keys)
        rows, columns = _kept(places, PLACE, where), _kept(listed, RowKey._fields, where)
        parts += [(*places[row], *listed[column]) for row in rows for column in columns]
        positions += [offset + row * len(keys) + column for row in rows for column in columns]
        offset += len(places) * len(keys)
    described = pd.DataFrame(parts, columns=list(DESCRIBING))
    text = {name: "str" for name in DESCRIBING if name != "level"}
    return Selection(described.astype({**text, "level": "int64"}), np.array(positions, np.intp))


def chosen_runs(results: SweepResults, where: Where) -> list[RunRecord]:
    """Return the runs that match `point`, `seed` and the parameters in `where`.

    A base model's runs are among them only if `point` names it.
    """
    points, runs = dict(results.points), results.record.runs
    known = {*DESCRIBING, "point", "seed", *(key for p in points.values() for key in p.params)}
    for key in where.keys() - known:
        raise InputError(f"rows have no {key!r}.", suggest(key, known), "--where")
    tests = {key: wanted for key, wanted in where.items() if key not in DESCRIBING}

    if "point" in tests:
        asked = tests["point"]
        names = asked if isinstance(asked, list | tuple | set) else [asked]
        tests["point"] = [results.find_point(BASE).id if matches(BASE, n) else n for n in names]
        runs = [*runs, *(run for own in results.bases.values() for run in own)]

    def is_chosen(run: RunRecord) -> bool:
        values = {**points[run.point].params, "point": run.point, "seed": run.seed}
        return all(matches(values.get(key), wanted) for key, wanted in tests.items())

    return list(filter(is_chosen, runs))


def measured_runs(
    results: SweepResults, runs: Iterable[RunRecord], where: Where
) -> Iterator[tuple[RunRecord, Measurement, Selection]]:
    """Yield each run that has ended, with the rows of it that `where` keeps."""
    selections: dict[tuple[str, int], tuple[Layout, Selection]] = {}
    blank = cache(partial(_blank_measurement, results))
    for run in runs:
        suite = results.points[run.point].suite
        if measurement := blank(suite) if run.failure else results.measurement(run):
            kind = suite, id(measurement.layout)
            if kind not in selections:
                selection = select(results.suite(run), measurement.layout, where)
                selections[kind] = measurement.layout, selection
            yield run, measurement, selections[kind][1]


def status_of(run: RunRecord, measurement: Measurement) -> Status:
    return "failed" if run.failure else "degenerate" if measurement.degenerate else "done"


def _blank_measurement(results: SweepResults, suite: str) -> Measurement:
    """Return a failed run's rows: those of a finished one, or else AUC's, with no values."""
    alike = (run for run in results.record.runs if results.points[run.point].suite == suite)
    splits = results.record.suites[suite].splits
    zeros = [np.zeros((len(split.conditions), 1)) for split in splits]
    only_auc = Measurement(tuple({AUC: 0} for _ in splits), zeros, np.nan, None)
    like = next(filter(None, map(results.measurement, alike)), only_auc)
    is_count = ([key.metric in COUNTS for key in keys] for keys in like.layout)
    return replace(like, values=list(map(np.where, is_count, like.values, repeat(np.nan))))


def result_rows(
    results: SweepResults,
    where: Where | None = None,
    *,
    runs: Sequence[RunRecord] | None = None,
    intervals: bool = False,
) -> pd.DataFrame:
    """Return the rows of the runs that have ended. What is undefined or absent is missing."""
    where = where or {}
    runs = chosen_runs(results, where) if runs is None else runs
    finished, statuses, values, bounds = [], [], [], []
    starts: dict[Selection, int] = {}
    picks, described_rows = [], 0
    for run, measurement, selection in measured_runs(results, runs, where):
        if selection not in starts:
            starts[selection] = described_rows
            described_rows += len(selection.positions)
        finished.append(run)
        statuses.append(status_of(run, measurement))
        values.append(selection.values(measurement))
        picks.append(starts[selection] + np.arange(len(selection.positions)))
        if intervals:
            bounds.append(row_intervals(results, run, measurement, selection))
    if not finished:
        return pd.DataFrame(columns=list(COLUMNS))
    rows = pd.concat([selection.described for selection in starts]).take(np.concatenate(picks))
    rows = rows.reset_index(drop=True)
    of_run = np.repeat(np.arange(len(finished)), list(map(len, values)))
    identities = [(run.point, run.seed, results.points[run.point].params) for run in finished]
    runs_named = pd.DataFrame(identities, columns=["point", "seed", "params"]).take(of_run)
    table = pd.concat([runs_named.reset_index(drop=True), rows], axis=1)
    table["value"] = np.concatenate(values)
    for number, name in enumerate(BOUNDS):
        table[name] = np.concatenate(bounds)[:, number] if intervals else np.nan
    table["status"] = pd.array(statuses, dtype="str").take(of_run)
    return table


def row_intervals(
    results: SweepResults, run: RunRecord, measurement: Measurement, selection: Selection
) -> NDArray[np.float64]:
    """Return low, high and floor of the selected rows; NaN where the run's scores are gone."""
    try:
        if not run.failure:
            bounds = _kept_intervals(results, run, selection)
            # Bounds that were kept may be of a value that today's rules leave undefined.
            return np.where(np.isnan(selection.values(measurement))[:, None], np.nan, bounds)
    except MissingEntry as error:
        results.losses[f"Some runs have no intervals: {error.cause} {error.fix}"] = None
    return np.full((len(selection.positions), len(BOUNDS)), np.nan)


def _kept_intervals(results: SweepResults, run: RunRecord, selection: Selection) -> Values:
    scores, store = StoredScores(results, [run]), results.store
    header = store.header(run.measure)
    key = f"intervals/{run.measure.partition('/')[2]}"
    stamp = digest_of([INTERVALS_VERSION, header and header.stamp])
    known: dict[int, list[float]] = {}
    with suppress(MissingEntry):
        entry = store.read(key)
        if entry.info["of"] == stamp:
            kept = entry.arrays
            known |= zip(kept["rows"].tolist(), kept["bounds"].tolist(), strict=True)
    lacking = selection.described.assign(position=selection.positions)
    lacking = lacking[~lacking["position"].isin(known)]
    for place, rows in lacking.groupby(list(PLACE), sort=False):
        names = rows[list(RowKey._fields)].astype(object)
        keys = [RowKey(*row) for row in names.where(names.notna(), None).itertuples(index=False)]
        found = scores.bounds(Place(*place), keys)
        known |= zip(rows["position"].tolist(), found.tolist(), strict=True)
    if len(lacking):
        arrays = {"rows": np.array(list(known)), "bounds": np.array(list(known.values()))}
        with suppress(OSError):  # keeping them only saves time, and the store may be read-only
            store.write(key, arrays, info={"of": stamp})
    return np.array([known[position] for position in selection.positions.tolist()]).reshape(-1, 3)


def score_table(results: SweepResults, where: Where) -> pd.DataFrame:
    """Return one point's score for each image, in the form of a score file."""
    runs = chosen_runs(results, where)
    points = list(dict.fromkeys(run.point for run in runs))
    if len(points) != 1:
        fix = f"Choose one, as with --where point={next(iter(points or results.record.points))}."
        raise InputError(f"a score file holds one point, and {len(points)} match.", fix)
    scores = StoredScores.finished(results, runs)
    tests = where if where.keys() & {"perturbation", "level"} else {**where, "level": 0}
    # The threshold comes from the val rows, so a file of any others would lack it.
    places, val = list(scores.places()), Place(scores.train_on, "val")
    kept = _kept(places, PLACE, tests)
    listed = {p: scores.listed(p) for i, p in enumerate(places) if i in kept or p == val}
    parts = [
        own[i][0].assign(score=own[i][1].astype(float), seed=run.seed, **place._asdict())
        for i, run in enumerate(runs)
        for place, own in listed.items()
    ]
    table = pd.concat(parts, ignore_index=True).drop(columns="digest")
    table.attrs["notes"] = scores.notes
    return table.assign(score_kind="logit", train_on=scores.train_on)


def _kept(rows: Sequence[Sequence[Any]], names: Sequence[str], where: Where) -> list[int]:
    tests = [(column, where[name]) for column, name in enumerate(names) if name in where]
    return [i for i, row in enumerate(rows) if all(matches(row[c], want) for c, want in tests)]


def matches(value: Any, wanted: Any) -> bool:
    """Compare as users type: `1e-3` is 0.001, `null` is nothing, and case does not count."""
    if value == wanted:
        return True
    if isinstance(wanted, list | tuple | set):
        return any(matches(value, each) for each in wanted)
    if isinstance(value, int | float) and not isinstance(value, bool):
        try:
            return value == float(wanted)
        except (TypeError, ValueError):
            return False
    texts = (v if isinstance(v, str) else json.dumps(v) for v in (value, wanted))
    return len({text.casefold() for text in texts}) == 1
