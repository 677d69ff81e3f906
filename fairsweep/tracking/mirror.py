"""Keeping a sweep's MLflow experiment equal to the store, from a thread of the driver."""

import functools
import io
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from fairsweep.data.tables import replacing
from fairsweep.results.measurement import Measurement
from fairsweep.results.rows import Selection, select
from fairsweep.results.sweep import SweepResults
from fairsweep.store.keys import digest_of
from fairsweep.store.record import RunRecord
from fairsweep.tracking.client import fault_text, is_own_database, open_experiment, tracking_uri
from fairsweep.tracking.content import run_metrics, run_name, run_params, safe_key
from fairsweep.tracking.experiments import EndedRun, Experiment

RUN_TAG, RESULT_TAG, FRONT_TAG = "fairsweep.run", "fairsweep.result", "pareto_front"
RUNS_PER_WRITE = 64


@dataclass
class Logged:
    """A run that MLflow already has. `result` is None until all of it is there."""

    id: str
    result: str | None
    on_front: bool


class Mirror:
    """One MLflow run for each run. A fault of MLflow never stops the sweep: `finish` returns it."""

    def __init__(self, results: SweepResults) -> None:
        self._results, self._workspace = results, results.workspace
        self._receipt = self._workspace.sweep_folder(results.record.name) / "mlflow-receipt"
        self._thread = ThreadPoolExecutor(1)
        self._experiment: Experiment | None = None
        self._logged: dict[str, Logged] = {}
        self._tables: dict[str, tuple[Selection, pa.Table]] = {}
        self._fault: Exception | None = None

    def warm_up(self) -> None:
        """Open MLflow in the background, which takes seconds."""
        self._submit(self._open)

    def log(self, runs: Sequence[RunRecord]) -> None:
        """Record finished runs in the background."""
        for batch in _in_batches(runs):
            self._submit(functools.partial(self._log, batch))

    def finish(self, front: Collection[str]) -> str | None:
        """Record whatever is left, and tag the runs of the points in `front`."""
        self._thread.shutdown()
        runs = self._results.record.runs
        content = [(run.name, self._result(run), run.point in front) for run in runs]
        with suppress(OSError):
            if self._experiment is None and self._receipt.read_text() == self._receipt_for(content):
                return None
        try:
            for batch in _in_batches(runs):
                self._log(batch)
            self._tag_front({run.name for run in runs if run.point in front})
            with replacing(self._receipt) as partial:
                partial.write_text(self._receipt_for(content))
        except Exception as error:
            return fault_text(error)
        return None

    def abandon(self) -> None:
        """Stop at once; the next launch records the rest."""
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _submit(self, job: Callable[[], object]) -> None:
        def guarded() -> None:
            try:
                if self._fault is None:
                    job()
            except Exception as error:
                self._fault = error

        self._thread.submit(guarded)

    def _receipt_for(self, content: Any) -> str:
        """Sum up what MLflow has been told, so that a relaunch need not open it."""
        database = self._workspace.folder / "mlflow.db"
        identity = is_own_database() and database.exists() and database.stat().st_ino
        return digest_of([tracking_uri(self._workspace), identity, content])

    def _open(self) -> Experiment:
        if self._experiment is None:
            self._receipt.unlink(missing_ok=True)
            experiment = open_experiment(self._workspace, self._results.record.name)
            self._logged = {
                tags[RUN_TAG]: Logged(
                    run_id, None if status == "RUNNING" else tags.get(RESULT_TAG), FRONT_TAG in tags
                )
                for run_id, status, tags in experiment.runs()
                if RUN_TAG in tags
            }
            self._experiment = experiment
        return self._experiment

    def _result(self, run: RunRecord) -> str | None:
        """Name the run's outcome; None while it has none."""
        if run.failure:
            return digest_of([run.measure, run.failure])
        header = self._results.store.header(run.measure)
        return digest_of([run.measure, header.stamp]) if header else None

    def _log(self, runs: Sequence[RunRecord]) -> None:
        experiment, new = self._open(), {}
        for run in runs:
            result, earlier = self._result(run), self._logged.get(run.name)
            if result is None or (earlier and earlier.result == result):
                continue
            if earlier:
                # Parameters cannot be changed, so a superseded run goes to MLflow's bin.
                experiment.client.delete_run(self._logged.pop(run.name).id)
            new[run.name] = self._ended(run, result)
        try:
            ids = experiment.add(list(new.values()))
        except Exception:
            self._experiment = None  # some may be there in part, so look again
            raise
        for (name, ended), run_id in zip(new.items(), ids, strict=True):
            self._logged[name] = Logged(run_id, ended.tags[RESULT_TAG], False)

    def _ended(self, run: RunRecord, result: str) -> EndedRun:
        results = self._results
        point, suite = results.record.points[run.point], results.suite(run)
        status, reason = results.status(run)
        tags = {RUN_TAG: run.name, RESULT_TAG: result, "point": run.point, "status": status}
        tags |= {"reason": reason} if reason else {}
        tags |= {"data": "synthetic"} if any(d.synthetic for d in suite.datasets.values()) else {}
        if description := "\n\n".join(filter(None, [reason, *results.notes()])):
            tags["mlflow.note.content"] = description[:5000]
        metrics, rows = [], None
        if measurement := results.measurement(run):
            metrics = list(run_metrics(results.record, suite, measurement))
            for name, curve in results.curves(run).items():
                metrics += [(safe_key(name), value, epoch) for epoch, value in enumerate(curve, 1)]
            rows = self._rows(run, measurement)
        outcome, params = "FAILED" if run.failure else "FINISHED", run_params(point, run, suite)
        return EndedRun(run_name(point, run), outcome, tags, params, metrics, rows)

    def _rows(self, run: RunRecord, measurement: Measurement) -> bytes:
        suite = self._results.record.points[run.point].suite
        if suite not in self._tables:
            selection = select(self._results.suite(run), measurement.layout, {})
            names = selection.described.astype("category").astype({"level": "int64"})
            self._tables[suite] = selection, pa.Table.from_pandas(names, preserve_index=False)
        selection, names = self._tables[suite]
        values, file = pa.array(selection.values(measurement), from_pandas=True), io.BytesIO()
        options = {"use_dictionary": names.column_names, "write_statistics": False}
        pa.parquet.write_table(names.append_column("value", values), file, **options)
        return file.getvalue()

    def _tag_front(self, names: Collection[str]) -> None:
        client = self._open().client
        for name, logged in self._logged.items():
            if name in names and not logged.on_front:
                client.set_tag(logged.id, FRONT_TAG, "true")
            elif name not in names and logged.on_front:
                client.delete_tag(logged.id, FRONT_TAG)


def _in_batches(runs: Sequence[RunRecord]) -> Iterator[Sequence[RunRecord]]:
    return (runs[start : start + RUNS_PER_WRITE] for start in range(0, len(runs), RUNS_PER_WRITE))
