"""The scores of a sweep's point, whose rows are read from the store."""

from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairsweep.errors import InputError
from fairsweep.metrics.arrays import Values
from fairsweep.results.block import RowKey, Scored
from fairsweep.results.measurement import Measurement
from fairsweep.results.places import Place
from fairsweep.results.scores import Scores
from fairsweep.results.sweep import SweepResults
from fairsweep.store.record import RunRecord
from fairsweep.store.workspace import Workspace


class StoredScores(Scores):
    """Runs of one point, or of a base model. A run that has not finished has only NaN values."""

    def __init__(self, results: SweepResults, runs: Sequence[RunRecord]) -> None:
        self.results, self.runs, self.point = results, runs, results.points[runs[0].point]
        self.suite = suite = results.record.suites[self.point.suite]
        self._positions = results.positions(self.point.suite)
        names = [{"seed": run.seed} if runs[1:] else {} for run in runs]
        super().__init__(names, suite.train_on, suite.rules)

    @classmethod
    def finished(cls, results: SweepResults, runs: Sequence[RunRecord]) -> "StoredScores":
        """Refuse runs that have no scores."""
        for run in runs:
            status, reason = results.status(run)
            if status in ("failed", "pending"):
                cause = f"run {run.name} has no scores: {reason or 'it has not finished'}."
                raise InputError(cause, "Launch the sweep again, or choose other seeds.")
        found = cls(results, runs)
        found.notes += results.notes()
        return found

    @classmethod
    def named(cls, space: Workspace, reference: str) -> "StoredScores":
        """Return the scores of `POINT` or `SWEEP:POINT`, each optionally with `:SEED`."""
        name, _, point = reference.partition(":")
        is_named = point and name in space.names()
        results = SweepResults.open(space, name if is_named else None)
        runs = results.find_runs(point if is_named else reference)
        found = cls.finished(results, sorted(runs, key=lambda run: run.seed))
        if not is_named and space.names()[1:]:
            found.notes.insert(0, f"Using the latest sweep, {results.record.name}.")
        return found

    @cached_property
    def measurements(self) -> Sequence[Measurement | None]:
        return list(map(self.results.measurement, self.runs))

    def places(self) -> Collection[Place]:
        return self._positions

    def listed(self, place: Place) -> list[tuple[pd.DataFrame, NDArray[np.floating]]]:
        number, _ = self._positions[place]
        table = self.results.table(self.suite.splits[number].table)
        return [(table, self.results.scores(run, number, *place[2:])) for run in self.runs]

    def scored(self, place: Place, seeds: slice = slice(None)) -> Scored:
        number, _ = self._positions[place]
        split, measured = self.suite.splits[number], self._measured(0)[seeds]
        return Scored(
            np.stack([self.results.scores(run, number, *place[2:]) for run in self.runs[seeds]]),
            self.results.samples(split.table, *split.attributes),
            np.array([m.threshold if m else np.nan for m in measured]),
            np.array([m is not None and m.is_on_target for m in measured]),
            images=split.conditions[0].view,
        )

    def keys(self, place: Place) -> Collection[RowKey]:
        first = next(filter(None, self._measured(0)), None)
        return first.layout[self._positions[place][0]] if first and place in self._positions else ()

    def values(self, place: Place, key: RowKey) -> Values:
        if place not in self._positions:
            return np.full(self.seeds, np.nan)
        split, row = self._positions[place]
        return np.array([m.ladder(split, key)[row] if m else np.nan for m in self._measured(row)])

    def _measured(self, condition: int) -> Sequence[Measurement | None]:
        """Return measurements that hold at least this condition; 0 is the clean one."""
        return self.measurements
