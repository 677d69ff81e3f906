"""The running trainings, for MLflow, the terminal and `status`."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from fairsweep.launching.schedule import Watcher
from fairsweep.results.sweep import SweepResults
from fairsweep.stages.progress import Progress, Training
from fairsweep.stages.round import Round
from fairsweep.stages.stage import Stage
from fairsweep.stages.task import Task
from fairsweep.stages.train import Train
from fairsweep.store.keys import Key
from fairsweep.store.record import RunRecord
from fairsweep.tracking.content import run_name
from fairsweep.tracking.mirror import Mirror, base_of

# How far one training is, in JSON values.
Row = dict[str, Any]
FIGURES = {"loss": "total", "val_auc": "val_auc", "images_per_second": "images_per_second"}


class Trainings(Watcher):
    """A base model's training belongs to its own run, and a round to each run that builds on it."""

    def __init__(self, mirror: Callable[[], Mirror], show: Callable[[Sequence[Row]], None]) -> None:
        self._mirror, self._show = mirror, show
        self._users: dict[Key, list[RunRecord]] = defaultdict(list)
        self._rows: dict[Key, Row] = {}

    def plan(
        self, results: SweepResults, runs: Sequence[RunRecord], stages: Mapping[Key, Stage]
    ) -> None:
        self._results = results
        for run in runs:
            key: Key | None = run.weights
            while key:
                self._users[key].append(run)
                key = stages[key].origin()

    def started(self, task: Task) -> None:
        self._update(task.first, None)

    def advanced(self, task: Task, progress: Progress) -> None:
        if progress.training:
            self._update(task.first, progress.training)

    def finished(self, task: Task) -> None:
        if self._rows.pop(task.first.key, None):
            self._show(list(self._rows.values()))

    interrupted = finished

    def _update(self, stage: Stage, training: Training | None) -> None:
        if not isinstance(stage, Train | Round):
            return
        results, runs = self._results, self._users[stage.key]
        run = base_of(results, runs[0]) if isinstance(stage, Train) else runs[0]
        self._mirror().follow(stage.key, runs, training)
        figures = {name: training and training.latest(term) for name, term in FIGURES.items()}
        self._rows[stage.key] = {
            "run": run.name,
            "title": run_name(results.points[run.point], run),
            "stage": f"round {stage.inputs.iteration}" if isinstance(stage, Round) else "train",
            "epoch": training.epoch if training else 0,
            "epochs": stage.inputs.recipe.epochs,
            **{k: None if v is None or math.isnan(v) else v for k, v in figures.items()},
        }
        self._show(list(self._rows.values()))
