"""The plan: points become one tree of stages, of which the store may already hold a part."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from fairsweep.config.experiment import Config
from fairsweep.config.points import Point, Sweep, load_sweep
from fairsweep.errors import InputError
from fairsweep.planning.branch import Branch
from fairsweep.planning.criteria import check_defined, check_measured, settle
from fairsweep.planning.evaluation import Evaluation, check_target_is_reachable, plan_evaluation
from fairsweep.planning.facts import Facts, FactsCatalog, Uploads, upload
from fairsweep.planning.splits import Data, DataCatalog
from fairsweep.planning.training_inputs import TrainingInputs
from fairsweep.stages.catalog import STAGE_NAMES
from fairsweep.stages.stage import Gate, Stage
from fairsweep.store.entries import Store
from fairsweep.store.keys import Key
from fairsweep.store.record import PointRecord, RunRecord, Suite, SweepRecord
from fairsweep.store.workspace import SMOKE, Workspace

Overrides = Sequence[str] | Mapping[str, Any]


class Plan:
    """Grows as points are added, and fills in `record`. Adding a point checks all of it.

    `stages` lists parents before their children. With `smoke`, data and epochs are cut short.
    """

    def __init__(
        self, workspace: Workspace, record: SweepRecord, sweep: Sweep | None = None
    ) -> None:
        self.workspace, self.record, self._sweep = workspace, record, sweep
        self.stages: dict[Key, Stage] = {}
        self.uploads: Uploads = {}
        self._smoke = bool(record.launch.get("smoke"))
        self._facts = FactsCatalog(workspace.cache, self.uploads)
        self._data = DataCatalog(workspace.cache, smoke=self._smoke)
        self._evaluations: dict[Any, Evaluation] = {}
        self._uploaded = cache(partial(upload, self.uploads, "table"))

    @property
    def store(self) -> Store:
        return self.workspace.store(self.record.store)

    def add(self, points: Iterable[Point], seeds: Sequence[int]) -> list[RunRecord]:
        """Add the points that are new, and return their runs."""
        runs = []
        for point in points:
            if point.id not in self.record.points:
                runs += self._branches(point, seeds, self.stages, self.record)
        self.record.runs += runs
        self._facts.save()
        return runs

    def check(self, points: Iterable[Point]) -> None:
        """Check points without adding them, as for the ends of a search's ranges."""
        for point in points:
            self._branches(point, [0], {}, SweepRecord(name="", launch={}))
        self._facts.save()

    def missing(self, runs: Iterable[RunRecord] | None = None) -> list[Stage]:
        """Return the stages that the runs need and the store lacks, parents first."""
        needed = needed_by(self.stages, self.record.runs if runs is None else runs)
        return lacking([stage for key, stage in self.stages.items() if key in needed], self.store)

    def summary(self, missing: Iterable[Stage]) -> dict[str, Any]:
        """Return the counts that `fairsweep plan` prints."""
        totals = Counter(self.stages[key].name for key in needed_by(self.stages, self.record.runs))
        absent = Counter(stage.name for stage in missing)
        counts = {n: {"total": totals[n], "cached": totals[n] - absent[n]} for n in STAGE_NAMES}
        return {"points": len(self.record.points), "runs": len(self.record.runs), "stages": counts}

    def upload(self) -> None:
        """Put tables, starting weights and plugins into the store, where workers find them."""
        store = self.store
        store.check(create=True)
        for key, header in store.headers(self.uploads).items():
            if header is None:
                store.write_bytes(key, self.uploads[key]())

    def _branches(
        self, point: Point, seeds: Sequence[int], stages: dict[Key, Stage], record: SweepRecord
    ) -> list[RunRecord]:
        config = _shortened(point.config) if self._smoke else point.config
        with point.blamed():
            self._use_store(config.store)
            data = self._data.of(config)
            facts = self._facts.of(config)
            evaluation = self._evaluation(config, data, facts)
            inputs = TrainingInputs(config, facts, data)
            runs = [Branch(stages, inputs, evaluation, seed).run(point.id) for seed in seeds]
        record.suites[evaluation.id] = evaluation.suite
        record.notes += [note for note in inputs.notes if note not in record.notes]
        record.points[point.id] = PointRecord(
            id=point.id,
            params=point.params,
            suite=evaluation.id,
            config=config.dump(),
            plugins=list(facts.plugins),
            seen_before=self._uploaded(data.seen_before) if data.seen_before else None,
        )
        return runs

    def _use_store(self, location: str | None) -> None:
        refuse_credentials(location)
        if self._evaluations and location != self.record.store:
            raise InputError("a sweep has one store.", "Do not vary it.", key="store")
        if not self._evaluations:
            self.record.store = location
            self.store.check()

    def _evaluation(self, config: Config, data: Data, facts: Facts) -> Evaluation:
        question = (data, config.evaluate.model_dump_json(), *facts.plugins)
        if question not in self._evaluations:
            evaluation = plan_evaluation(data, config.evaluate, facts.named)
            if not self._smoke:
                check_target_is_reachable(data, config.evaluate)
            self._settle_criteria(evaluation.suite, data, facts)
            self._evaluations[question] = evaluation
            for rows in data.splits.values():
                self.uploads[rows.key] = rows.parquet
        return self._evaluations[question]

    def _settle_criteria(self, suite: Suite, data: Data, facts: Facts) -> None:
        if self._sweep is None:
            return
        try:
            for kind in ("objectives", "constraints"):
                settled = []
                for number, objective in enumerate(getattr(self._sweep.spec, kind)):
                    key = f"{kind}.{number}"
                    settled.append(settle(objective, facts.named.metric_info, key))
                    check_measured(settled[-1], suite, data, key)
                    # A smoke test's small sample says nothing about the whole split.
                    note = None if self._smoke else check_defined(settled[-1], suite, data, key)
                    self.record.notes += [note] if note and note not in self.record.notes else []
                setattr(self.record, kind, settled)
        except InputError as error:
            error.file = self._sweep.file
            raise


def prepare(
    sweep: str | Path,
    config: str | Path | None,
    overrides: Overrides,
    seeds: Sequence[int] | None,
    name: str | None,
    smoke: bool,
    workspace: Workspace,
) -> tuple[Sweep, Plan]:
    """Load a sweep, and return it with its plan, still empty."""
    config = None if config is None else Path(config)
    loaded = load_sweep(Path(sweep), config=config, overrides=overrides, seeds=seeds)
    name = name or loaded.default_name
    if smoke:
        name += SMOKE
        loaded = dataclasses.replace(loaded, spec=loaded.spec.shortened())
    workspace.sweep_folder(name)
    given = {"sweep": str(sweep), "config": str(loaded.config.origin), "smoke": smoke}
    return loaded, Plan(workspace, SweepRecord(name=name, launch=given), loaded)


def lacking(stages: Sequence[Stage], store: Store) -> list[Stage]:
    """Return those of the stages, parents first, whose results are not in the store.

    A result also counts as lacking once the weights that it came from are gone or replaced.
    """
    own = {stage.key for stage in stages if not isinstance(stage, Gate)}
    outside = {origin for stage in stages if (origin := stage.origin())} - own
    headers = store.headers(own | outside)
    stamps: dict[Key | None, str | None] = {None: None}
    stamps |= {key: header.stamp for key in outside if (header := headers[key])}
    for stage in stages:
        if isinstance(stage, Gate):
            if all(key in stamps for key in stage.needs):
                stamps[stage.key] = None
            continue
        header = headers[stage.key]
        if header and header.info["origin"] == stamps.get(stage.origin(), 0):
            stamps[stage.key] = header.stamp
    return [stage for stage in stages if stage.key not in stamps]


def refuse_credentials(location: Any) -> None:
    if isinstance(location, str) and "://" in location and any(mark in location for mark in "@?"):
        fix = "Give credentials through the environment, so that they stay out of records."
        raise InputError("the store's URL holds credentials or a query.", fix, key="store")


def needed_by(stages: dict[Key, Stage], runs: Iterable[RunRecord]) -> set[Key]:
    """Return the keys of the runs' results and of all that lies upstream of them."""
    needed: set[Key] = set()
    waiting = [key for run in runs for key in (run.measure, run.base_measure)]
    while waiting:
        if (key := waiting.pop()) not in needed:
            needed.add(key)
            waiting += stages[key].needs
    return needed


def _shortened(config: Config) -> Config:
    sections = (("train", config.train), ("align", config.align))
    short = {n: each.model_copy(update={"epochs": min(each.epochs, 1)}) for n, each in sections}
    return config.model_copy(update=short)
