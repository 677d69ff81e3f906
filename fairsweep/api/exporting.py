"""The verb `export`."""

import hashlib
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from fairsweep.data.provenance import SEEN
from fairsweep.errors import InputError, suggest
from fairsweep.export.bundle import bundle
from fairsweep.export.description import CARD, PLUGIN, Description, check_exportable, describe
from fairsweep.export.destination import DESCRIPTION, ONNX, ONNX_WEIGHTS, WEIGHTS, Destination
from fairsweep.export.folder import INDEX_CSV, INDEX_JSON, folder_name, write_index, write_model
from fairsweep.results.pick import Front, fronts_of
from fairsweep.results.sweep import SweepResults
from fairsweep.stages.rescoring import FLOAT32, in_float32, scored_in
from fairsweep.store.record import RunRecord
from fairsweep.store.workspace import Workspace
from fairsweep.tracking.models import ModelLog

FORMATS = ("safetensors", "onnx", "mlflow")
MLFLOW = "mlflow"


def export(
    name: str | None = None,
    *,
    out: str | Path,
    pick: str | None = None,
    points: str | Sequence[str] = (),
    formats: str | Sequence[str] = (),
    register: str | None = None,
    workspace: str | Path | None = None,
    on_written: Callable[[Path], None] = lambda folder: None,
    say: Callable[[str], None] = lambda text: None,
) -> list[dict[str, Any]]:
    """Write a folder for each run on the front, and return their entries in the index.

    `pick` (see `front`) or `points` (`POINT` or `POINT:SEED`) choose other runs. `formats` adds
    `onnx` or `mlflow` to the safetensors weights. An MLflow model is logged to its run, under the
    entry's `mlflow_uri`, and becomes a version of the registered model `register` if given.
    `say` is told what the user of a model must know.
    """
    wanted = _formats(formats, register)
    results = SweepResults.open(Workspace(workspace), name)
    if points and pick is not None:
        raise InputError("--pick and --point both choose.", "Keep one.")
    fronts = fronts_of(results, pick)
    runs = _chosen(results, fronts, _listed(points))
    for run in runs:
        check_exportable(results, run)
    writer = _Writer(results, Destination(Path(out).expanduser()), runs, wanted, register)
    runs = [_as_deployed(results, run, say) for run in runs]
    descriptions = [describe(results, run) for run in runs]
    for run, about in zip(runs, descriptions, strict=True):
        writer.destination.refuse_other_model(folder_name(run), about.threshold)
    uris = {}
    for run, about in zip(runs, descriptions, strict=True):
        uris[folder_name(run)] = writer.write(run, about)
        for warning in about.warnings:
            say(warning)
        on_written(writer.destination.folder / folder_name(run))
    on_front = {point.point for front in fronts for point in front.members}
    index = {e["folder"]: e for e in write_index(writer.destination, results.record.name, on_front)}
    return [index[folder] | ({"mlflow_uri": uri} if uri else {}) for folder, uri in uris.items()]


class _Writer:
    """Checks, when it is made, all that can be checked before the first file is written."""

    def __init__(
        self,
        results: SweepResults,
        destination: Destination,
        runs: Sequence[RunRecord],
        formats: set[str],
        register: str | None,
    ) -> None:
        self._results, self.destination = results, destination
        self._onnx = None
        if formats & {"onnx", MLFLOW}:
            from fairsweep.export.onnx_file import OnnxWriter  # only this needs torch

            self._onnx = OnnxWriter()
        names = [WEIGHTS, DESCRIPTION, CARD, PLUGIN, SEEN]
        names += [ONNX, ONNX_WEIGHTS] if self._onnx else []
        names += [f"{MLFLOW}/MLmodel"] if MLFLOW in formats else []
        files = [f"{folder_name(run)}/{name}" for run in runs for name in names]
        destination.check(destination.folder / file for file in (INDEX_JSON, INDEX_CSV, *files))
        self._log = ModelLog(results, runs, register) if MLFLOW in formats else None

    def write(self, run: RunRecord, about: Description) -> str | None:
        """Write one run's folder, and return its MLflow model's URI if it has one."""
        folder = self.destination.folder / folder_name(run)
        with self.destination.staging() as root:
            staged = root / folder.name
            write_model(self._results, run, about, staged)
            if self._onnx:
                self._onnx.write(staged)
            if self._log:
                with tempfile.TemporaryDirectory(dir=staged) as scratch:
                    self._log.save(staged / MLFLOW, *bundle(staged, Path(scratch)))
        return self._log.log(run, folder / MLFLOW, _content(folder)) if self._log else None


def _as_deployed(results: SweepResults, run: RunRecord, say: Callable[[str], None]) -> RunRecord:
    """Return the run with the threshold and the rows that it has in float32."""
    precision = scored_in(results, run)
    if precision == FLOAT32:
        return run
    from fairsweep.engine.executors import Inline
    from fairsweep.launching.schedule import Schedule
    from fairsweep.planning.plan import lacking

    deployed, stages = in_float32(results, run)
    schedule = Schedule(lacking(stages, results.store))
    if not schedule.is_done():
        say(f"Scoring run {run.name} again in float32, in which its export runs.")
    Inline().run(schedule, results.store)
    if not schedule.failures:
        return deployed
    # An older workspace's run was probably scored in float32, and must not be lost with its images.
    if precision is None:
        return run
    cause = f"run {run.name} was scored in {precision}, and cannot be scored again in float32"
    fix = "Export where its images are, or launch the sweep again if they have moved."
    raise InputError(f"{cause} ({schedule.failures[deployed.measure].reason}).", fix)


def _formats(formats: str | Sequence[str], register: str | None) -> set[str]:
    wanted = {part.strip().lower() for text in _listed(formats) for part in text.split(",")}
    for unknown in sorted(wanted.difference(FORMATS)):
        raise InputError(f"unknown format {unknown!r}.", suggest(unknown, FORMATS), key="--format")
    return wanted if register is None else wanted | {MLFLOW}


def _chosen(results: SweepResults, fronts: list[Front], names: list[str]) -> list[RunRecord]:
    if names:
        return list({run.name: run for name in names for run in results.find_runs(name)}.values())
    if runs := [run for front in fronts for p in front.taken for run in results.runs_of(p.point)]:
        return runs
    raise InputError("the front is empty.", "`fairsweep front` says why; --point takes any.")


def _listed(values: str | Sequence[str]) -> list[str]:
    return [values] if isinstance(values, str) else list(values)


def _content(folder: Path) -> str:
    digest = hashlib.sha256()
    for name in (WEIGHTS, DESCRIPTION):
        digest.update((folder / name).read_bytes())
    return digest.hexdigest()[:32]
