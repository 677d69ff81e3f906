"""An experiment that holds each of a sweep's runs once."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fairsweep.store.workspace import Workspace
from fairsweep.tracking.client import RUN_TAG, experiment_id, local_path, open_client, runs_of

RESULT_TAG, FRONT_TAG, NOTE_TAG = "fairsweep.result", "pareto_front", "mlflow.note.content"
ROWS_FILE = "rows.parquet"


@dataclass
class Logged:
    """A run in MLflow. Until all of it is there, it has no `result` and notes what it holds."""

    info: Any
    tags: set[str]
    result: str | None = None
    params: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)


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
            logged = Logged(info, set(data.tags), None, data.params, data.metrics)
            if info.status in ("FINISHED", "FAILED"):
                logged = Logged(info, logged.tags, data.tags.get(RESULT_TAG))
            if info.lifecycle_stage != "active":
                self._binned[name, logged.result] = logged
                continue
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

    def schedule(self, name: str, title: str, tags: dict[str, str], params: dict[str, str]) -> None:
        """Have a run with these parameters wait for its result."""
        from mlflow.entities import Param

        logged = self.logged.get(name)
        if logged is None or logged.result or logged.params not in ({}, params):
            self.bin(name)  # what has been logged cannot be changed
            info = self.client.create_run(self.id, None, {RUN_TAG: name, **tags}, title).info
            logged = self.logged[name] = Logged(info, set(tags))
            # MLflow starts every run as running, which a killed launch could not take back.
            self.client.set_terminated(info.run_id, "SCHEDULED")
        if not logged.params:
            self.client.log_batch(logged.info.run_id, params=[Param(*p) for p in params.items()])
            logged.params = params

    def end(
        self, name: str, tags: dict[str, str], metrics: list[tuple[str, float, int]], rows: bytes
    ) -> None:
        """Give a scheduled run its result. It has failed if it has no `rows`, a Parquet file."""
        from mlflow.entities import Metric, RunTag

        logged = self.logged[name]
        info = logged.info
        if rows:
            self._attach(info, rows)
        self.client.log_batch(
            info.run_id,
            # With the same time, a metric that is logged again is kept once.
            metrics=[Metric(key, value, info.start_time, step) for key, value, step in metrics],
            tags=[RunTag(*t) for t in tags.items() if t[0] != NOTE_TAG or t[0] not in logged.tags],
        )
        self.client.set_terminated(info.run_id, "FINISHED" if rows else "FAILED")
        self.logged[name] = Logged(info, logged.tags, tags[RESULT_TAG])

    def tag_front(self, names: set[str]) -> None:
        for name, logged in self.logged.items():
            if name in names and FRONT_TAG not in logged.tags:
                self.client.set_tag(logged.info.run_id, FRONT_TAG, "true")
            elif name not in names and FRONT_TAG in logged.tags:
                self.client.delete_tag(logged.info.run_id, FRONT_TAG)

    def _attach(self, info: Any, rows: bytes) -> None:
        if info.artifact_uri.startswith("file://"):  # the client would first read the whole run
            local_path(info.artifact_uri).mkdir(parents=True, exist_ok=True)
            (local_path(info.artifact_uri) / ROWS_FILE).write_bytes(rows)
            return
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, ROWS_FILE).write_bytes(rows)
            self.client.log_artifact(info.run_id, str(Path(folder, ROWS_FILE)))
