"""An experiment that holds each of a sweep's runs once."""

import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fairsweep.store.record import Suite
from fairsweep.store.workspace import Workspace
from fairsweep.tracking.client import RUN_TAG, experiment_id, local_path, open_client, runs_of
from fairsweep.tracking.content import Metrics, is_usage

RESULT_TAG, FRONT_TAG, NOTE_TAG = "fairsweep.result", "pareto_front", "mlflow.note.content"
MODEL_TAG = "fairsweep.model"


@dataclass
class Logged:
    """A run in MLflow. Until all of it is there, it has no `result` and notes what it holds."""

    info: Any
    status: str
    tags: dict[str, str]
    result: str | None = None
    params: dict[str, str] = field(default_factory=dict)
    metrics: Metrics = field(default_factory=dict)


class Experiment:
    """`logged` holds the runs that are not in MLflow's bin, by their names in the sweep."""

    def __init__(self, workspace: Workspace, name: str) -> None:
        self.client = open_client(workspace)
        self.id = experiment_id(self.client, workspace, name)
        self.logged: dict[str, Logged] = {}
        self._binned: dict[tuple[str, str | None], Logged] = {}
        for run in runs_of(self.client, self.id):
            info, data = run.info, run.data
            if (name := data.tags.get(RUN_TAG)) is None:
                continue
            logged = Logged(info, info.status, dict(data.tags))
            if info.status in ("FINISHED", "FAILED"):
                logged.result = data.tags.get(RESULT_TAG)
            if info.lifecycle_stage != "active":
                self._binned[name, logged.result] = logged
                continue
            if logged.result is None:
                curves = (self.client.get_metric_history(info.run_id, key) for key in data.metrics)
                logged.metrics = {(m.key, m.step): m.value for curve in curves for m in curve}
                logged.params = data.params
            self.bin(name)  # two processes may both have made it
            self.logged[name] = logged

    def bin(self, name: str) -> None:
        if logged := self.logged.pop(name, None):
            self.client.delete_run(logged.info.run_id)
            self._binned[name, logged.result] = logged

    def restore(self, name: str, result: str) -> bool:
        """Bring back the run with this result if it is in the bin. Say whether it is now there."""
        if name in self.logged and self.logged[name].result == result:
            return True
        if binned := self._binned.pop((name, result), None):
            self.bin(name)
            self.client.restore_run(binned.info.run_id)
            self.logged[name] = binned
        return binned is not None

    def claim(self, name: str, model: str, tags: Mapping[str, str]) -> None:
        """Give a base model's run its present name, which changes as a sweep gains other bases."""
        if name in self.logged and self.logged[name].tags.get(MODEL_TAG) == model:
            return
        if old := next((n for n, r in self.logged.items() if r.tags.get(MODEL_TAG) == model), None):
            self.bin(name)
            self.logged[name] = self.logged.pop(old)
            self.write(name, {**tags, RUN_TAG: name})

    def schedule(
        self,
        name: str,
        title: str,
        tags: dict[str, str],
        params: dict[str, str],
        metrics: Metrics | None,
    ) -> None:
        """Have a run with these parameters wait for its result, and ready to take `metrics`."""
        from mlflow.entities import Param

        logged = self.logged.get(name)
        if logged is None or not _can_become(logged, params, metrics):
            self.bin(name)  # what has been logged cannot be changed
            info = self.client.create_run(self.id, None, {RUN_TAG: name, **tags}, title).info
            logged = self.logged[name] = Logged(info, info.status, dict(tags))
            self.set_status(name, "SCHEDULED")
        if not logged.params:
            self.client.log_batch(logged.info.run_id, params=[Param(*p) for p in params.items()])
            logged.params = params

    def write(self, name: str, tags: Mapping[str, str], metrics: Metrics | None = None) -> None:
        """Send those of the tags and metrics that the run lacks, if there are any."""
        from mlflow.entities import Metric, RunTag

        logged = self.logged[name]
        new = {at: value for at, value in (metrics or {}).items() if at not in logged.metrics}
        changed = {key: value for key, value in tags.items() if logged.tags.get(key) != value}
        if NOTE_TAG in logged.tags:
            changed.pop(NOTE_TAG, None)  # it may be the user's
        if new or changed:
            self.client.log_batch(
                logged.info.run_id,
                # With the same time, a metric that is logged again is kept once.
                [Metric(key, v, logged.info.start_time, step) for (key, step), v in new.items()],
                tags=[RunTag(*tag) for tag in changed.items()],
            )
            logged.metrics |= new
            logged.tags |= changed

    def set_status(self, name: str, status: str, seconds: float = 0) -> None:
        """MLflow cannot move a run's start, so its end is set by the time that it has taken."""
        logged = self.logged[name]
        end = logged.info.start_time + round(1000 * seconds)
        self.client.set_terminated(logged.info.run_id, status, end)
        logged.status = status

    def end(self, name: str, status: str, seconds: float) -> None:
        """Close a run that has been given all of its result."""
        self.set_status(name, status, seconds)
        logged = self.logged[name]
        self.logged[name] = Logged(logged.info, status, logged.tags, logged.tags[RESULT_TAG])

    def pause(self) -> None:
        """Have the running runs wait for the next launch."""
        for logged in self.logged.values():
            if logged.status == "RUNNING":
                self.client.update_run(logged.info.run_id, "SCHEDULED")
                logged.status = "SCHEDULED"

    def name_datasets(self, name: str, suite: Suite) -> None:
        from mlflow.entities import Dataset, DatasetInput, InputTag

        inputs = [
            DatasetInput(
                Dataset(dataset, about.digest[:32], "code", "{}"),
                [InputTag("mlflow.data.context", "train" if dataset == suite.train_on else "eval")],
            )
            for dataset, about in suite.datasets.items()
        ]
        self.client.log_inputs(self.logged[name].info.run_id, inputs)

    def tag_front(self, names: Iterable[str]) -> None:
        front = set(names)
        for name, logged in self.logged.items():
            if name in front:
                self.write(name, {FRONT_TAG: "true"})
            elif logged.tags.pop(FRONT_TAG, None):
                self.client.delete_tag(logged.info.run_id, FRONT_TAG)

    def attach(self, name: str, file: str, content: bytes) -> None:
        info = self.logged[name].info
        if info.artifact_uri.startswith("file://"):  # the client would first read the whole run
            local_path(info.artifact_uri).mkdir(parents=True, exist_ok=True)
            (local_path(info.artifact_uri) / file).write_bytes(content)
            return
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, file).write_bytes(content)
            self.client.log_artifact(info.run_id, str(Path(folder, file)))


def _can_become(logged: Logged, params: dict[str, str], metrics: Metrics | None) -> bool:
    """A killed launch may have left part of another result, or a training that starts anew."""
    if logged.result or logged.params not in ({}, params):
        return False
    held = logged.metrics.items()
    return metrics is None or all(metrics.get(at) == v for at, v in held if not is_usage(at[0]))
