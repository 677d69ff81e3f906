"""Keeping a sweep's MLflow experiment equal to the store, from a thread of the driver."""

import io
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet

from fairsweep.errors import InputError
from fairsweep.files import replacing
from fairsweep.results.measurement import Measurement
from fairsweep.results.pick import front_of
from fairsweep.results.rows import Selection, select
from fairsweep.results.stored import StoredScores
from fairsweep.results.sweep import SweepResults
from fairsweep.store.drivers import drivers
from fairsweep.store.keys import digest_of
from fairsweep.store.record import RunRecord
from fairsweep.store.workspace import Workspace
from fairsweep.tracking.client import fault_text, open_client, tracking_uri
from fairsweep.tracking.content import run_metrics, run_name, run_params, safe_key
from fairsweep.tracking.database import DATABASE, RECEIPT, is_own_database, recovering
from fairsweep.tracking.experiments import NOTE_TAG, RESULT_TAG, Experiment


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
        self._is_failing = False

    def log(self, runs: Sequence[RunRecord]) -> None:
        """Record runs in the background, as far as they have got."""
        for run in runs:
            self._thread.submit(self._try_to_log, run)

    # A planned run is created with its parameters while its model trains.
    expect = log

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
        """Make the experiment hold the record's runs, and no others but its base models'."""
        experiment, results = self._open(), self._results
        bases = [r for runs in results.bases.values() for r in runs if r.name in experiment.logged]
        runs = [*results.record.runs, *bases]
        for run in runs:
            self._log(run)
        for name in experiment.logged.keys() - {run.name for run in runs}:
            experiment.bin(name)
        experiment.tag_front({run.name for run in runs if run.point in front})
        with replacing(self._receipt) as partial:
            partial.write_text(self._summary())

    def run_ids(self, runs: Sequence[RunRecord]) -> tuple[str, dict[str, str]]:
        """Record finished runs that MLflow lacks. Return the experiment's id, and each run's."""
        experiment = self._open()
        for run in runs:
            self._log(run)
        return experiment.id, {run.name: experiment.logged[run.name].info.run_id for run in runs}

    def is_current(self) -> bool:
        """Say, without opening MLflow, whether it has been told all that the store holds."""
        return self._receipt.is_file() and self._receipt.read_bytes() == self._summary().encode()

    def abandon(self) -> None:
        """Stop at once; the next launch records the rest."""
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _try_to_log(self, run: RunRecord) -> None:
        try:
            if not self._is_failing:
                self._log(run)
        except Exception:
            # The run may be there in part, so `finish` looks again.
            self._is_failing, self._experiment = True, None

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
            self._experiment = Experiment(self._home, self._name)
        return self._experiment

    def _result(self, run: RunRecord) -> str | None:
        """Name the run's outcome; None while it has none."""
        if run.failure:
            return digest_of([run.measure, run.failure])
        header = self._results.store.header(run.measure)
        return digest_of([run.measure, header.stamp]) if header else None

    def _log(self, run: RunRecord) -> None:
        experiment, results, result = self._open(), self._results, self._result(run)
        if experiment.restore(run.name, result) if result else run.name in experiment.logged:
            return
        scores = StoredScores(results, [run])
        point, suite = scores.point, scores.suite
        metrics, rows = [], b""
        if measurement := scores.measurements[0] if result else None:
            metrics = list(run_metrics(results.record.objectives, scores))
            for name, curve in results.curves(run).items():
                metrics += [(safe_key(name), value, epoch) for epoch, value in enumerate(curve, 1)]
            rows = self._rows(run, measurement)
        logged = experiment.logged.get(run.name)
        if logged and not logged.metrics.items() <= {metric[:2] for metric in metrics}:
            experiment.bin(run.name)  # a killed launch left part of another result
        tags = {"point": run.point}
        tags |= {"data": "synthetic"} if any(d.synthetic for d in suite.datasets.values()) else {}
        experiment.schedule(run.name, run_name(point, run), tags, run_params(point, run, suite))
        if result and (run.failure or rows):  # reading may have shown the result to be damaged
            status, reason = results.status(run)
            tags = {RESULT_TAG: result, "status": status} | ({"reason": reason} if reason else {})
            if description := "\n\n".join(filter(None, [reason, *results.notes()])):
                tags[NOTE_TAG] = description[:5000]
            experiment.end(run.name, tags, metrics, rows)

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
