"""Keeping a sweep's MLflow experiment equal to the store, from a thread of the driver."""

import io
import math
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import pyarrow as pa
import pyarrow.parquet

from fairsweep.errors import InputError
from fairsweep.files import replacing
from fairsweep.results.measurement import Measurement
from fairsweep.results.pick import front_of
from fairsweep.results.rows import Selection, select
from fairsweep.results.stored import StoredScores
from fairsweep.results.sweep import SweepResults
from fairsweep.stages.progress import Training
from fairsweep.store.drivers import drivers
from fairsweep.store.entries import REMOTE_THREADS
from fairsweep.store.keys import Key, digest_of
from fairsweep.store.record import RunRecord
from fairsweep.store.workspace import Workspace
from fairsweep.tracking.client import fault_text, open_client, tracking_uri
from fairsweep.tracking.content import (
    Metrics,
    curve_metrics,
    is_base,
    run_metrics,
    run_name,
    run_params,
    run_tags,
)
from fairsweep.tracking.database import DATABASE, RECEIPT, is_own_database, recovering
from fairsweep.tracking.experiments import MODEL_TAG, NOTE_TAG, RESULT_TAG, Experiment
from fairsweep.tracking.trail import Trail

RUNS_AT_ONCE = 64
# After a fault, MLflow is left alone for this long.
SECONDS_OF_REST = 60


def base_of(results: SweepResults, run: RunRecord) -> RunRecord:
    """Return the run that stands for the base model which this one starts from."""
    return next(b for b in results.runs_of(results.base_id(run.point)) if b.seed == run.seed)


def catch_up(workspace: Workspace, names: Iterable[str], home: Workspace | None = None) -> None:
    """Fill the experiments whose receipts are out of date, unless a launch is doing so."""
    running = {driver.sweep for driver in drivers(home or workspace)}
    for name in names:
        # A sweep that cannot be read keeps what MLflow has of it.
        with suppress(InputError):
            results = SweepResults.open(workspace, name)
            mirror = Mirror(results, home)
            if name not in running and not mirror.is_current():
                mirror.fill({point.point for point in front_of(results)})


class Mirror:
    """One MLflow run for each run. A fault of MLflow never stops the sweep: `finish` returns it.

    `home` holds MLflow's files, if the sweep's own workspace cannot.
    """

    def __init__(self, results: SweepResults, home: Workspace | None = None) -> None:
        self._results, self._name = results, results.record.name
        self._home = home or results.workspace
        self._receipt = self._home.sweep_folder(self._name) / RECEIPT
        self._thread = ThreadPoolExecutor(1)
        self._experiment: Experiment | None = None
        self._tables: dict[str, tuple[Selection, pa.Table]] = {}
        self._resting_until = 0.0
        self._trainings: dict[Key, Training | None] = {}

    def log(self, runs: Sequence[RunRecord]) -> None:
        """Record runs and their base models in the background, as far as they have got."""
        for start in range(0, len(runs), RUNS_AT_ONCE):
            self._in_background(partial(self._log_all, runs[start : start + RUNS_AT_ONCE]))

    # A planned run is created with its parameters while its model trains.
    expect = log

    def follow(self, stage: Key, runs: Sequence[RunRecord], training: Training | None) -> None:
        """Show a training of these runs as running, with its curves once it has reported.

        The training of their base model is shown in that model's run.
        """

        def show() -> None:
            # If MLflow has fallen behind, only the latest report is sent.
            if self._trainings[stage] is training:
                is_of_base = stage == runs[0].base
                for run in self._bases(runs) if is_of_base else runs:
                    self._show(run, training)

        self._trainings[stage] = training
        self._in_background(show)

    def set_apart(self, edition: str) -> None:
        """Give the sweep's experiment to an earlier edition. Later runs go into a new one."""

        def rename() -> None:
            self._experiment = None
            self._receipt.unlink(missing_ok=True)
            client = open_client(self._home)
            if experiment := client.get_experiment_by_name(self._name):
                client.rename_experiment(experiment.experiment_id, edition)

        # If this fails, `finish` fills the edition's experiment from the store.
        self._thread.submit(rename).exception()

    def finish(self, front: Collection[str]) -> str | None:
        """Record whatever is left, and tag the runs of the points in `front`."""

        def record() -> None:
            try:
                if is_behind := not self.is_current() or self._is_touched():
                    self._open()  # first, since a database that is replaced voids every receipt
                catch_up(self._home, self._home.editions(self._name))
                if is_behind:
                    self.fill(front)
            finally:
                self._experiment = None

        try:
            self._thread.submit(lambda: None).result()
            recovering(self._home, record)
        except Exception as error:
            return fault_text(error)
        finally:
            self.abandon()
        return None

    def fill(self, front: Collection[str]) -> None:
        """Make the experiment hold the record's runs and their base models', and no others."""
        experiment, runs = self._open(), self._results.record.runs
        names = set()
        for start in range(0, len(runs), RUNS_AT_ONCE):
            names |= self._log_all(runs[start : start + RUNS_AT_ONCE])
        for name in experiment.logged.keys() - names:
            experiment.bin(name)
        experiment.pause()
        experiment.tag_front(name for name in names if name.rpartition(":")[0] in front)
        with replacing(self._receipt) as file:
            file.write_text(self._summary())

    def run_ids(self, runs: Sequence[RunRecord]) -> tuple[str, dict[str, str]]:
        """Record finished runs that MLflow lacks. Return the experiment's id, and each run's."""
        experiment = self._open()
        self._log_all(runs)
        return experiment.id, {run.name: experiment.logged[run.name].info.run_id for run in runs}

    def is_current(self) -> bool:
        """Say, without opening MLflow, whether it has been told all that the store holds."""
        return self._receipt.is_file() and self._receipt.read_bytes() == self._summary().encode()

    def abandon(self) -> None:
        """Stop at once; the next launch records the rest."""
        if self._resting_until != math.inf:
            self._resting_until = math.inf
            self._thread.submit(lambda: self._experiment.pause() if self._experiment else None)
            self._thread.shutdown(wait=False)

    def _in_background(self, job: Callable[[], object]) -> None:
        def attempt() -> None:
            try:
                if time.monotonic() >= self._resting_until:
                    job()
            except Exception:
                # A run may be there in part, so the next job or `finish` looks again.
                self._experiment = None
                self._resting_until = max(self._resting_until, time.monotonic() + SECONDS_OF_REST)

        self._thread.submit(attempt)

    def _summary(self) -> str:
        record, workspace = self._results.record, self._results.workspace
        database = workspace.folder / DATABASE
        identity = is_own_database() and database.exists() and database.stat().st_ino
        criteria = [each.model_dump() for each in (*record.objectives, *record.constraints)]
        trail = Trail(self._results.store, every := self._with_bases(record.runs))
        runs = [(run.name, _result(run, trail)) for run in every]
        return digest_of([tracking_uri(workspace), identity, self._name, criteria, runs])

    def _is_touched(self) -> bool:
        """Say whether the database has been written, or perhaps damaged, since the receipt."""
        database, receipt = self._home.folder / DATABASE, self._receipt
        return is_own_database() and database.stat().st_mtime_ns > receipt.stat().st_mtime_ns

    def _open(self) -> Experiment:
        if self._experiment is None:
            with suppress(OSError):
                self._receipt.unlink()
            self._experiment = Experiment(self._home, self._name)
        return self._experiment

    def _with_bases(self, runs: Sequence[RunRecord]) -> list[RunRecord]:
        """Return each run once, after the run of its base model."""
        return list({run.name: run for run in (*self._bases(runs), *runs)}.values())

    def _bases(self, runs: Sequence[RunRecord]) -> list[RunRecord]:
        results = self._results
        found: dict[str, RunRecord] = {}
        for run in runs:
            base = base_of(results, run)
            if is_base(base) and run.base_fault:
                reason = results.record.faults[run.base_fault].reason
                base = base.model_copy(update={"failure": reason, "fault": run.base_fault})
            found.setdefault(base.name, base)
        return list(found.values())

    def _log_all(self, runs: Sequence[RunRecord]) -> set[str]:
        """Record runs and their base models, and return the names of them all."""
        experiment, results, runs = self._open(), self._results, self._with_bases(runs)
        trail = Trail(results.store, runs)
        outcomes = {run.name: _result(run, trail) for run in runs}
        for run in filter(is_base, runs):
            title = run_name(results.points[run.point], run)
            tags = {"mlflow.runName": title, "point": run.point}
            experiment.claim(run.name, _model(run), tags)
        ended = [r for r in runs if (o := outcomes[r.name]) and not experiment.restore(r.name, o)]
        trail.load(ended)
        with ThreadPoolExecutor(REMOTE_THREADS if results.store.is_remote else 1) as pool:
            names = (run.name for run in ended)
            measured = dict(zip(names, pool.map(results.measurement, ended), strict=True))
        for run in runs:
            if self._resting_until == math.inf:
                break
            # Reading may have shown a result to be damaged.
            if run.name in measured and (run.failure or measured[run.name]):
                self._end(run, trail, measured[run.name])
            elif run.name in measured or run.name not in experiment.logged:
                self._schedule(run)
            experiment.write(run.name, self._tags(run))
        return set(outcomes)

    def _tags(self, run: RunRecord) -> dict[str, str]:
        tags = run_tags(run, self._results.suite(run))
        base = base_of(self._results, run)
        if is_base(run):
            tags[MODEL_TAG] = _model(run)
        elif base.name != run.name and (logged := self._open().logged.get(base.name)):
            tags["base_run"] = logged.info.run_id
        return tags

    def _schedule(self, run: RunRecord, metrics: Metrics | None = None) -> None:
        point, suite = self._results.points[run.point], self._results.suite(run)
        params = run_params(point, run, suite)
        self._open().schedule(run.name, run_name(point, run), self._tags(run), params, metrics)

    def _show(self, run: RunRecord, training: Training | None) -> None:
        experiment = self._open()
        held = experiment.logged[run.name].result if run.name in experiment.logged else None
        if held and held == _result(run, Trail(self._results.store, [run])):
            return  # the report was overtaken by the result
        metrics = curve_metrics(training.curves | training.usage) if training else None
        self._schedule(run, metrics)
        experiment.write(run.name, training.machine if training else {}, metrics)
        if experiment.logged[run.name].status != "RUNNING":
            experiment.name_datasets(run.name, self._results.suite(run))
        experiment.set_status(run.name, "RUNNING", _seconds(training.usage) if training else 0)

    def _end(self, run: RunRecord, trail: Trail, measurement: Measurement | None) -> None:
        experiment, results = self._open(), self._results
        usage, machine, seconds = trail.usage(run), trail.machine(run), trail.seconds(run)
        metrics = curve_metrics(trail.curves(run) | usage)
        if measurement:
            scores = StoredScores(results, [run])
            scores.measurements = [measurement]
            metrics |= run_metrics(results.record.objectives, scores)
            reason = measurement.degenerate
            status, file = "degenerate" if reason else "done", "rows.parquet"
            content = self._rows(run, measurement)
        else:
            reason, status, file = run.failure, "failed", "failure.txt"
            content = (reason or "").encode()
            if logged := experiment.logged.get(run.name):  # it may have failed between two rounds
                phases = "train/", "align/"
                metrics |= {at: v for at, v in logged.metrics.items() if at[0].startswith(phases)}
            if fault := results.record.faults.get(run.fault or ""):
                content, machine = fault.text().encode(), fault.machine or machine
                # The time that a failed base model took is not that of the runs which waited.
                is_own = run.fault != run.base_fault or run.measure == run.base_measure
                metrics |= curve_metrics(fault.curves | fault.usage if is_own else fault.curves)
                seconds = max(seconds, _seconds(fault.usage) if is_own else 0)
        self._schedule(run, metrics)
        tags = self._tags(run) | machine | {RESULT_TAG: _result(run, trail) or "", "status": status}
        tags |= {"reason": reason} if reason else {}
        if description := "\n\n".join(filter(None, [reason, *results.notes()])):
            tags[NOTE_TAG] = description[:5000]
        # This is a call of its own, which the many runs that trained nothing are spared.
        if usage or run.measure == run.base_measure:
            experiment.name_datasets(run.name, results.suite(run))
        experiment.attach(run.name, file, content)
        experiment.write(run.name, tags, metrics)
        experiment.end(run.name, "FINISHED" if measurement else "FAILED", seconds)

    def _rows(self, run: RunRecord, measurement: Measurement) -> bytes:
        suite = self._results.points[run.point].suite
        if suite not in self._tables:
            selection = select(self._results.suite(run), measurement.layout, {})
            names = selection.described.astype("category").astype({"level": "int64"})
            self._tables[suite] = selection, pa.Table.from_pandas(names, preserve_index=False)
        selection, names = self._tables[suite]
        values, file = pa.array(selection.values(measurement), from_pandas=True), io.BytesIO()
        options = {"use_dictionary": names.column_names, "write_statistics": False}
        pa.parquet.write_table(names.append_column("value", values), file, **options)
        return file.getvalue()


def _result(run: RunRecord, trail: Trail) -> str | None:
    """Name the run's outcome; None while it has none."""
    if run.failure:
        return digest_of([run.measure, run.failure, *filter(None, [run.fault])])
    header = trail.result(run)
    return digest_of([run.measure, header.stamp]) if header else None


def _model(run: RunRecord) -> str:
    return f"{run.measure}:{run.seed}"


def _seconds(usage: Mapping[str, Sequence[float | None]]) -> float:
    curves = (curve for name, curve in usage.items() if name.endswith("/seconds"))
    return sum(value for curve in curves for value in curve if value and math.isfinite(value))
