"""Reading a launched sweep."""

from collections import ChainMap, defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from fairsweep.data.attributes import samples_of
from fairsweep.errors import InputError, suggest
from fairsweep.metrics.samples import Samples
from fairsweep.results.bases import BASE, Bases, find_bases
from fairsweep.results.measurement import Heads, Measurement, read_scores
from fairsweep.results.places import Place
from fairsweep.results.upgrade import judged_again, without_short_gaps
from fairsweep.store.entries import MissingEntry
from fairsweep.store.keys import Key
from fairsweep.store.record import CLEAN, PointRecord, RunRecord, Suite, SweepRecord
from fairsweep.store.workspace import Workspace

Status = Literal["done", "degenerate", "failed", "pending"]
SYNTHETIC_NOTE = "Synthetic data ({}): these results show the software, not any real detector."
SMOKE_NOTE = "This is a smoke test: one epoch on a small sample of the data."


class SweepResults:
    """A sweep's record together with its store."""

    def __init__(self, workspace: Workspace, record: SweepRecord) -> None:
        self.workspace, self.record = workspace, record
        self.store = workspace.store(record.store)
        self.table = lru_cache(maxsize=16)(self.store.read_table)
        self.samples = lru_cache(maxsize=16)(self._samples)
        self.positions = lru_cache(maxsize=16)(self._positions)
        self._scores = lru_cache(maxsize=256)(self._read_scores)
        # What reading has found to be missing or damaged, as sentences.
        self.losses: dict[str, None] = {}
        self._indexed: tuple[int, dict[str, list[RunRecord]], Bases] = 0, {}, Bases()

    @classmethod
    def open(cls, workspace: Workspace, name: str | None = None) -> "SweepResults":
        results = cls(workspace, workspace.record(name))
        results.store.check()
        return results

    @property
    def runs_by_point(self) -> dict[str, list[RunRecord]]:
        return self._index()[0]

    @property
    def bases(self) -> dict[str, list[RunRecord]]:
        """Stand-in runs for each base model that is not itself one of the points."""
        return self._index()[1].runs

    @property
    def points(self) -> Mapping[str, PointRecord]:
        """The sweep's points, and those of `bases`."""
        return ChainMap(self._index()[1].points, self.record.points)

    def runs_of(self, point: str) -> list[RunRecord]:
        return self.runs_by_point.get(point) or self.bases[point]

    def base_id(self, point: str) -> str:
        """Return the point that stands for the unmodified models which this one started from."""
        return self._index()[1].of_point[point]

    def suite(self, run: RunRecord) -> Suite:
        return self.record.suites[self.points[run.point].suite]

    def measurement(self, run: RunRecord) -> Measurement | None:
        """Return a run's rows; None if it has not finished."""
        try:
            return None if run.failure else self.read_measurement(run)
        except MissingEntry:
            return None

    def read_measurement(self, run: RunRecord) -> Measurement:
        entry = self.store.read(run.measure)
        stored = Measurement.of(entry)
        if "edition" not in entry.info:
            return judged_again(stored, self, run)
        # A matched threshold that misses its target makes a run degenerate.
        return without_short_gaps(stored, self.suite(run)) if stored.degenerate else stored

    def status(self, run: RunRecord) -> tuple[Status, str | None]:
        """Return how a run stands, and the reason if it failed or is degenerate."""
        if run.failure:
            return "failed", run.failure
        header = self.store.header(run.measure)
        if header is None:
            return "pending", None
        reason = header.info["degenerate"]
        if "edition" not in header.info and (measurement := self.measurement(run)):
            reason = measurement.degenerate
        return ("degenerate" if reason else "done"), reason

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
        """Return the point with this id, the start of an id, or this variant's name, or `base`."""
        points = self.points.values()
        named = [p for p in points if name in (p.id, p.params.get("variant"))]
        if not named and name.lower() == BASE:
            named = [p for p in points if self.base_id(p.id) == p.id]
        found = named or [p for p in points if name and p.id.startswith(name)]
        if len(found) == 1:
            return found[0]
        if found:
            fix = f"Name one by its id: {', '.join(p.id for p in found[:12])}."
            raise InputError(f"{name!r} stands for {len(found)} points.", fix)
        fix = suggest(name, self.points) or "`fairsweep results` lists the points."
        raise InputError(f"sweep {self.record.name} has no point {name!r}.", fix)

    def find_runs(self, name: str) -> list[RunRecord]:
        """Return the runs that `POINT` or `POINT:SEED` names."""
        point, _, seed = name.rpartition(":")
        if not (point and seed.isdecimal()):
            return self.runs_of(self.find_point(name).id)
        runs = self.runs_of(self.find_point(point).id)
        if chosen := [run for run in runs if run.seed == int(seed)]:
            return chosen
        fix = suggest(seed, (str(run.seed) for run in runs))
        raise InputError(f"point {point} has no seed {seed}.", fix)

    def notes(self, *, brief: bool = False) -> list[str]:
        """Return what a reader must know. `brief` is for one who sees the objectives alone."""
        suites = self.record.suites.values()
        datasets = [item for suite in suites for item in suite.datasets.items()]
        synthetic = dict.fromkeys(name for name, dataset in datasets if dataset.synthetic)
        notes = [SYNTHETIC_NOTE.format(", ".join(synthetic))] if synthetic else []
        notes += [f"{name}: {note}" for name, dataset in datasets for note in dataset.notes]
        notes += [SMOKE_NOTE] if self.record.launch.get("smoke") else []
        details = [f"{name}: {text}" for name, dataset in datasets for text in dataset.details]
        if brief and details:
            details = ["Some groups are small or blank; `fairsweep results` says where."]
        return list(dict.fromkeys([*notes, *details, *self.record.notes]))

    def _index(self) -> tuple[dict[str, list[RunRecord]], Bases]:
        """A launch adds runs to the record while it is being read."""
        if self._indexed[0] != len(self.record.runs):
            runs, by_point = list(self.record.runs), defaultdict(list)
            for run in runs:
                by_point[run.point].append(run)
            self._indexed = len(runs), dict(by_point), find_bases(self.record.points, by_point)
        return self._indexed[1:]

    def _read_scores(self, outputs: Key, view: str, head: Key | None) -> NDArray[np.float32]:
        heads = Heads.read(self.store, [head]) if head else None
        return read_scores(self.store, outputs, view, heads)[0]

    def _positions(self, suite: str) -> dict[Place, tuple[int, int]]:
        """Return the number of each place's split, and of its condition."""
        return {
            Place(split.dataset, split.split, *condition[:2]): (number, row)
            for number, split in enumerate(self.record.suites[suite].splits)
            for row, condition in enumerate(split.conditions)
        }

    def _samples(self, table: Key, *attributes: str) -> Samples:
        return samples_of(self.table(table), attributes)
