"""Reading a launched sweep."""

from collections import defaultdict
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairsweep.errors import InputError, suggest
from fairsweep.results.measurement import Heads, Measurement, read_scores
from fairsweep.store.entries import MissingEntry
from fairsweep.store.keys import Key
from fairsweep.store.record import CLEAN, PointRecord, RunRecord, Suite, SweepRecord
from fairsweep.store.tables import read_table
from fairsweep.store.workspace import Workspace

Status = Literal["done", "degenerate", "failed", "pending"]
SYNTHETIC_NOTE = "Synthetic data ({}): these results show the software, not any real detector."


class SweepResults:
    """A sweep's record together with its store."""

    def __init__(self, workspace: Workspace, record: SweepRecord) -> None:
        self.workspace, self.record = workspace, record
        self.store = workspace.store(record.store)
        self.table = lru_cache(maxsize=16)(self._table)
        self._scores = lru_cache(maxsize=256)(self._read_scores)

    @classmethod
    def open(cls, workspace: Workspace, name: str | None = None) -> "SweepResults":
        results = cls(workspace, workspace.record(name))
        results.store.check()
        return results

    @cached_property
    def runs_by_point(self) -> dict[str, list[RunRecord]]:
        runs = defaultdict(list)
        for run in self.record.runs:
            runs[run.point].append(run)
        return dict(runs)

    def suite(self, run: RunRecord) -> Suite:
        return self.record.suites[self.record.points[run.point].suite]

    def measurement(self, run: RunRecord) -> Measurement | None:
        """Return a run's rows; None if it has not finished."""
        try:
            return None if run.failure else Measurement.of(self.store.read(run.measure))
        except MissingEntry:
            return None

    def status(self, run: RunRecord) -> tuple[Status, str | None]:
        """Return how a run stands, and the reason if it failed or is degenerate."""
        if run.failure:
            return "failed", run.failure
        header = self.store.header(run.measure)
        if header is None:
            return "pending", None
        return ("degenerate" if header.info["degenerate"] else "done"), header.info["degenerate"]

    @staticmethod
    def base_of(run: RunRecord) -> RunRecord:
        """Return a stand-in run for the unmodified model that `run` started from."""
        base = {"weights": run.base, "outputs": run.base_outputs, "measure": run.base_measure}
        return run.model_copy(update={**base, "head": None, "failure": None})

    def scores(
        self, run: RunRecord, split: int, perturbation: str = CLEAN, level: int = 0
    ) -> NDArray[np.float32]:
        """Return the logit margins on the suite's split number `split`, in its table's order."""
        conditions = self.suite(run).splits[split].conditions
        view = next(c.view for c in conditions if c[:2] == (perturbation, level))
        return self._scores(run.outputs, view, run.head).copy()

    def curves(self, run: RunRecord) -> dict[str, list[float]]:
        """Return each loss term by epoch: `train/<term>` for the base, then `align/<term>`."""
        curves: dict[str, list[float]] = {}
        for key in dict.fromkeys(filter(None, (run.base, run.weights, run.head))):
            header = self.store.header(key)
            curves |= header.info.get("curves", {}) if header else {}
        return curves

    def find_point(self, name: str) -> PointRecord:
        """Return the point with this id, the start of an id, or this variant's name."""
        points = self.record.points.values()
        named = [p for p in points if name in (p.id, p.params.get("variant"))]
        found = named or [p for p in points if name and p.id.startswith(name)]
        if len(found) == 1:
            return found[0]
        if found:
            fix = f"Name one by its id: {', '.join(p.id for p in found[:12])}."
            raise InputError(f"{name!r} stands for {len(found)} points.", fix)
        fix = suggest(name, self.record.points) or "`fairsweep results` lists the points."
        raise InputError(f"sweep {self.record.name} has no point {name!r}.", fix)

    def find_runs(self, name: str) -> list[RunRecord]:
        """Return the runs that `POINT` or `POINT:SEED` names."""
        point, _, seed = name.rpartition(":")
        if not (point and seed.isdecimal()):
            return self.runs_by_point[self.find_point(name).id]
        runs = self.runs_by_point[self.find_point(point).id]
        if chosen := [run for run in runs if run.seed == int(seed)]:
            return chosen
        fix = suggest(seed, (str(run.seed) for run in runs))
        raise InputError(f"point {point} has no seed {seed}.", fix)

    def notes(self) -> list[str]:
        """Return what a reader must know to trust these results."""
        datasets = [
            item for suite in self.record.suites.values() for item in suite.datasets.items()
        ]
        synthetic = dict.fromkeys(name for name, dataset in datasets if dataset.synthetic)
        notes = [SYNTHETIC_NOTE.format(", ".join(synthetic))] if synthetic else []
        notes += [f"{name}: {note}" for name, dataset in datasets for note in dataset.notes]
        return list(dict.fromkeys([*notes, *self.record.notes]))

    def _read_scores(self, outputs: Key, view: str, head: Key | None) -> NDArray[np.float32]:
        heads = Heads.read(self.store, [head]) if head else None
        return read_scores(self.store, outputs, view, heads)[0]

    def _table(self, key: Key) -> pd.DataFrame:
        return read_table(self.store, key)
