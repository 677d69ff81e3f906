"""Listing and adding an experiment's runs: through MLflow's client, or in bulk."""

import math
import sqlite3
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairsweep.store.workspace import Workspace

ROWS_FILE = "rows.parquet"
PAGE = 1000
SECONDS_FOR_LOCK = 60


@dataclass(frozen=True)
class EndedRun:
    """`metrics` holds name, value and step. `rows` is a Parquet file, if the run has rows."""

    name: str
    status: str
    tags: dict[str, str]
    params: dict[str, str]
    metrics: list[tuple[str, float, int]]
    rows: bytes | None


class Experiment:
    """An experiment on any tracking server."""

    def __init__(self, client: Any, experiment: str) -> None:
        self.client, self.id = client, experiment

    def runs(self) -> Iterator[tuple[str, str, str, dict[str, str]]]:
        """Yield the id, status, lifecycle stage and tags of each run."""
        from mlflow.entities import ViewType

        token = None
        while token != "":
            page = self.client.search_runs([self.id], "", ViewType.ALL, PAGE, page_token=token)
            for run in page:
                yield run.info.run_id, run.info.status, run.info.lifecycle_stage, run.data.tags
            token = page.token or ""

    def add(self, runs: Sequence[EndedRun]) -> list[str]:
        """Return the new runs' ids. A run that a fault cuts short stays RUNNING."""
        return list(map(self._add, runs))

    def _add(self, run: EndedRun) -> str:
        from mlflow.entities import Metric, Param

        client, now = self.client, _milliseconds()
        run_id = client.create_run(self.id, tags=run.tags, run_name=run.name).info.run_id
        if run.rows:
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, ROWS_FILE).write_bytes(run.rows)
                client.log_artifact(run_id, str(Path(folder, ROWS_FILE)))
        client.log_batch(
            run_id,
            metrics=[Metric(name, value, now, step) for name, value, step in run.metrics],
            params=[Param(*item) for item in run.params.items()],
        )
        client.set_terminated(run_id, run.status)
        return run_id


class OwnExperiment(Experiment):
    """An experiment in the workspace's database, whose tables MLflow has made.

    The client builds an object for every value, which takes longer than computing a head-scope
    run. This writes the same rows, many runs to a transaction.
    """

    def __init__(self, client: Any, experiment: str, workspace: Workspace) -> None:
        super().__init__(client, experiment)
        self._folder = workspace.folder

    def runs(self) -> Iterator[tuple[str, str, str, dict[str, str]]]:
        query = (
            "SELECT run_uuid, status, lifecycle_stage, key, value FROM runs "
            "JOIN tags USING (run_uuid) WHERE experiment_id = ?"
        )
        found: dict[tuple[str, str, str], dict[str, str]] = defaultdict(dict)
        with self._connection() as database:
            for run_id, status, stage, key, value in database.execute(query, [self.id]):
                found[run_id, status, stage][key] = value
        return ((*run, tags) for run, tags in found.items())

    def add(self, runs: Sequence[EndedRun]) -> list[str]:
        ids = [uuid.uuid4().hex for _ in runs]
        with self._connection() as database, database:
            for run_id, run in zip(ids, runs, strict=True):
                self._insert(database, run_id, run)
        return ids

    def _connection(self) -> closing[sqlite3.Connection]:
        database = sqlite3.connect(self._folder / "mlflow.db", SECONDS_FOR_LOCK)
        # A transaction that outgrew the cache would lock MLflow's page out until it ends.
        database.execute("PRAGMA cache_size = -64000")
        return closing(database)

    def _insert(self, database: sqlite3.Connection, run_id: str, run: EndedRun) -> None:
        artifacts, now = self._folder / "artifacts" / run_id / "artifacts", _milliseconds()
        if run.rows:
            artifacts.mkdir(parents=True)
            (artifacts / ROWS_FILE).write_bytes(run.rows)
        database.execute(
            "INSERT INTO runs (run_uuid, name, status, start_time, end_time, artifact_uri, "
            "experiment_id, user_id, lifecycle_stage, source_type, source_name, source_version, "
            "entry_point_name) VALUES (?, ?, ?, ?, ?, ?, ?, 'unknown', 'active', 'UNKNOWN', '', "
            "'', '')",
            [run_id, run.name, run.status, now, now, artifacts.as_uri(), self.id],
        )
        tags = run.tags | {"mlflow.runName": run.name}
        for table, texts in (("tags", tags), ("params", run.params)):
            statement = f"INSERT INTO {table} (run_uuid, key, value) VALUES (?, ?, ?)"
            database.executemany(statement, [(run_id, *item) for item in texts.items()])
        metrics = [
            (run_id, name, now, step, math.isnan(value), _finite(value))
            for name, value, step in sorted(run.metrics, key=lambda metric: metric[2])
        ]
        latest = list({metric[1]: metric for metric in metrics}.values())
        for table, rows in (("metrics", metrics), ("latest_metrics", latest)):
            columns = "run_uuid, key, timestamp, step, is_nan, value"
            statement = f"INSERT OR IGNORE INTO {table} ({columns}) VALUES (?, ?, ?, ?, ?, ?)"
            database.executemany(statement, rows)


def _finite(value: float) -> float:
    """Return a value as MLflow keeps it."""
    if math.isfinite(value):
        return value
    return 0 if math.isnan(value) else math.copysign(sys.float_info.max, value)


def _milliseconds() -> int:
    return int(time.time() * 1000)
