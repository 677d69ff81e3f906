"""Keeping a sweep's MLflow experiment equal to the store, from a thread of the driver."""

import functools
import io
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet

from fairsweep.data.tables import replacing
from fairsweep.errors import InputError
from fairsweep.results.front import front_of
from fairsweep.results.measurement import Measurement
from fairsweep.results.rows import Selection, select
from fairsweep.results.sweep import SweepResults
from fairsweep.store.drivers import drivers
from fairsweep.store.keys import digest_of
from fairsweep.store.record import RunRecord
from fairsweep.store.workspace import Workspace
from fairsweep.tracking.client import fault_text, open_client, open_experiment, tracking_uri
from fairsweep.tracking.content import run_metrics, run_name, run_params, safe_key
from fairsweep.tracking.database import DATABASE, RECEIPT, is_own_database, recovering
from fairsweep.tracking.experiments import EndedRun, Experiment

RUN_TAG, RESULT_TAG, FRONT_TAG = "fairsweep.run", "fairsweep.result", "pareto_front"
RUNS_PER_WRITE = 64


@dataclass
class Logged:
    """A run that MLflow already has. `result` is None until all of it is there."""

    id: str
    result: str | None
    on_front: bool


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
        self._logged: dict[str, Logged] = {}
        self._binned: dict[tuple[str, str | None], Logged] = {}
        self._tables: dict[str, tuple[Selection, pa.Table]] = {}
        self._is_failing = False

    def warm_up(self) -> None:
        """Open MLflow in the background, which takes seconds."""
        self._submit(self._open)

    def log(self, runs: Sequence[RunRecord]) -> None:
        """Record finished runs in the background."""
        for batch in _in_batches(runs):
            self._submit(functools.partial(self._log, batch))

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
        self._thread.shutdown()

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
            recovering(self._home, record)
        except Exception as error:
            return fault_text(error)
        return None

    def fill(self, front: Collection[str]) -> None:
        """Make the experiment hold the record's runs, and no others but its base models'."""
        self._open()
        bases = [run for runs in self._results.bases.values() for run in runs]
        runs = [*self._results.record.runs, *(run for run in bases if run.name in self._logged)]
        for batch in _in_batches(runs):
            self._log(batch)
        for name in self._logged.keys() - {run.name for run in runs}:
            self._bin(name)
        self._tag_front({run.name for run in runs if run.point in front})
        with replacing(self._receipt) as partial:
            partial.write_text(self._summary())

    def run_ids(self, runs: Sequence[RunRecord]) -> tuple[str, dict[str, str]]:
        """Record finished runs that MLflow lacks. Return the experiment's id, and each run's."""
        self._log(runs)
        return self._open().id, {run.name: self._logged[run.name].id for run in runs}

    def is_current(self) -> bool:
        """Say, without opening MLflow, whether it has been told all that the store holds."""
        return self._receipt.is_file() and self._receipt.read_bytes() == self._summary().encode()

    def abandon(self) -> None:
        """Stop at once; the next launch records the rest."""
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _submit(self, job: Callable[[], object]) -> None:
        def guarded() -> None:
            try:
                if not self._is_failing:
                    job()
            except Exception:
                self._is_failing = True

        self._thread.submit(guarded)

    def _summary(self) -> str:
        record, workspace = self._results.record, self._results.workspace
        database = workspace.folder / DATABASE
        identity = is_own_database() and database.exists() and database.stat().st_ino
        criteria = [each.model_dump() for each in (*record.objectives, *record.constraints)]
        runs = [(run.name, self._result(run)) for run in record.runs]
        return digest_of([tracking_uri(workspace), identity, self._name, criteria, runs])

    def _is_touched(self) -> bool:
        """Say whether the database has been written, or perhaps damaged, since the receipt."""
        database, receipt = self._home.folder / DATABASE, self._receipt
        return is_own_database() and database.stat().st_mtime_ns > receipt.stat().st_mtime_ns

    def _open(self) -> Experiment:
        if self._experiment is None:
            with suppress(OSError):
                self._receipt.unlink()
            experiment = open_experiment(self._home, self._name)
            self._logged, self._binned = {}, {}
            for run_id, status, stage, tags in list(experiment.runs()):
                if (name := tags.get(RUN_TAG)) is None:
                    continue
                result = None if status == "RUNNING" else tags.get(RESULT_TAG)
                logged = Logged(run_id, result, FRONT_TAG in tags)
                if stage == "active" and self._logged.setdefault(name, logged) is logged:
                    continue
                if stage == "active":
                    experiment.client.delete_run(run_id)
                self._binned[name, result] = logged
            self._experiment = experiment
        return self._experiment

    def _bin(self, name: str) -> None:
        self._open().client.delete_run(self._logged[name].id)
        logged = self._logged.pop(name)
        self._binned[name, logged.result] = logged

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
                self._bin(run.name)
            if binned := self._binned.pop((run.name, result), None):
                experiment.client.restore_run(binned.id)
                self._logged[run.name] = binned
                continue
            ended = self._ended(run, result)
            if run.failure or ended.rows:  # reading may have shown the result to be damaged
                new[run.name] = ended
        try:
            ids = experiment.add(list(new.values()))
        except Exception:
            self._experiment = None  # some may be there in part, so look again
            raise
        for (name, ended), run_id in zip(new.items(), ids, strict=True):
            self._logged[name] = Logged(run_id, ended.tags[RESULT_TAG], False)

    def _ended(self, run: RunRecord, result: str) -> EndedRun:
        results = self._results
        point, suite = results.points[run.point], results.suite(run)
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

    def _tag_front(self, names: Collection[str]) -> None:
        client = self._open().client
        for name, logged in self._logged.items():
            if name in names and not logged.on_front:
                client.set_tag(logged.id, FRONT_TAG, "true")
            elif name not in names and logged.on_front:
                client.delete_tag(logged.id, FRONT_TAG)


def _in_batches(runs: Sequence[RunRecord]) -> Iterator[Sequence[RunRecord]]:
    return (runs[start : start + RUNS_PER_WRITE] for start in range(0, len(runs), RUNS_PER_WRITE))
