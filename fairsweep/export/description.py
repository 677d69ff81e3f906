"""`model.json`: what an exported model is, where it came from, and how it did."""

import json
import math
import re
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any

from pydantic import BaseModel, Field, FiniteFloat

import fairsweep
from fairsweep.config.layers import KeyPath, names_files
from fairsweep.errors import InputError
from fairsweep.export.destination import DESCRIPTION
from fairsweep.models.spec import ModelSpec
from fairsweep.results.front import standing, summary
from fairsweep.results.measurement import Measurement
from fairsweep.results.sweep import SMOKE_NOTE, SYNTHETIC_NOTE, SweepResults
from fairsweep.stages.rescoring import FLOAT32, scored_in
from fairsweep.store.entries import FORMAT, Header, check_format
from fairsweep.store.record import RunRecord, SweepRecord
from fairsweep.versions import installed
from fairsweep.video.settings import Crop

CARD, PLUGIN = "README.md", "plugin.zip"
LIBRARIES = ("torch", "timm", "numpy", "pillow", "opencv-python-headless", "safetensors")
UNKNOWN_PRECISION = (
    "Its threshold and results may have been measured in bfloat16, which changes up to 3 % of the "
    "flags. They could not be measured again, since the images are gone."
)
_SECRET = re.compile(r"token|secret|passw|credential|(?:^|_|api|access)key$", re.IGNORECASE)


class Deployable(BaseModel):
    """What scoring needs. An image is flagged if its logit margin is at least `threshold`.

    `plugin` is the digest of the plugin that defines the detector, if one does. `crop` says how
    `data extract` cut the training data, if it did.
    """

    format: int = FORMAT
    spec: ModelSpec
    threshold: FiniteFloat
    plugin: str | None = None
    crop: Crop | None = Field(default=None, exclude_if=lambda crop: crop is None)
    warnings: list[str] = []


class Description(Deployable):
    """`val` and `test` hold this run's values of the `objectives`."""

    notes: list[str]
    target_fpr: float
    sweep: str
    point: str
    seed: int
    params: dict[str, Any]
    train_on: str
    provenance: str
    objectives: list[str]
    val: list[float | None]
    test: list[float | None]
    data: dict[str, dict[str, Any]]
    config: dict[str, Any]
    versions: dict[str, str]


def check_exportable(results: SweepResults, run: RunRecord) -> tuple[Measurement, Header, Header]:
    """Return a run's rows and its weights' and base's headers; refuse one with no model."""
    measurement = results.measurement(run)
    weights, base = results.store.header(run.weights), results.store.header(run.base)
    if measurement is None or weights is None or base is None:
        reason = run.failure or "its weights or results are not in the store"
        fix = "Launch the sweep again, or name other runs as POINT:SEED."
        raise InputError(f"run {run.name} cannot be exported: {reason}.", fix)
    if not math.isfinite(measurement.threshold):
        cause = f"run {run.name} has no threshold: {measurement.degenerate}."
        raise InputError(cause, "Name other runs as POINT:SEED.")
    return measurement, weights, base


def describe(results: SweepResults, run: RunRecord) -> Description:
    record, suite = results.record, results.suite(run)
    measurement, weights, base = check_exportable(results, run)
    synthetic = ", ".join(name for name, dataset in suite.datasets.items() if dataset.synthetic)
    warnings = [SYNTHETIC_NOTE.format(synthetic)] if synthetic else []
    warnings += [SMOKE_NOTE] if record.launch.get("smoke") else []
    warnings += [UNKNOWN_PRECISION] if scored_in(results, run) != FLOAT32 else []
    if measurement.degenerate:
        warnings.append(f"This run is degenerate: {measurement.degenerate}.")
    point, objectives = results.points[run.point], summary(standing(results, [run]))
    crop = suite.datasets[suite.train_on].crop
    return Description(
        spec=ModelSpec.parse(weights.info["spec"]),
        threshold=measurement.threshold,
        plugin=base.inputs["model"]["plugin"],
        crop=Crop(**crop) if crop else None,
        warnings=warnings,
        notes=[_without_folders(n, record) for n in results.notes() if n not in warnings],
        target_fpr=suite.target_fpr,
        sweep=record.name,
        point=run.point,
        seed=run.seed,
        params={key: _public(v, tuple(key.split("."))) for key, v in point.params.items()},
        train_on=suite.train_on,
        provenance=point.provenance(suite.train_on),
        objectives=[objective.label for objective in record.objectives],
        val=objectives["val"],
        test=objectives["test"],
        data={
            name: dataset.model_dump(include={"digest", "synthetic", "labelling", "crop_size"})
            | {"leaks": len(dataset.leaks), "shortcuts": dataset.shortcuts}
            for name, dataset in suite.datasets.items()
        },
        config=_public(point.config, ()),
        versions={"fairsweep": fairsweep.__version__, **installed(LIBRARIES)},
    )


def read_deployable(folder: Path) -> Deployable:
    file, fix = folder / DESCRIPTION, "Give one of the folders that `fairsweep export` wrote."
    if not file.is_file():
        inside = next((found.parent for found in sorted(folder.glob(f"*/{DESCRIPTION}"))), None)
        raise InputError(f"there is no {DESCRIPTION}.", f"Try {inside}." if inside else fix, folder)
    try:
        values = json.loads(file.read_bytes())
        check_format(values["format"], file)
        return Deployable.model_validate(values)
    except (ValueError, KeyError, TypeError):
        raise InputError("this does not describe a model, or is damaged.", fix, file) from None


def _without_folders(note: str, record: SweepRecord) -> str:
    for file in filter(None, {p.config["model"]["checkpoint"] for p in record.points.values()}):
        note = note.replace(file, PurePath(file).name)
    return note


def _public(value: Any, path: KeyPath) -> Any:
    """Return settings without secrets, and without the folders of the machine they ran on."""
    if isinstance(value, Mapping):
        return {key: _public(inner, (*path, key)) for key, inner in value.items()}
    if isinstance(value, list):
        return [_public(inner, path) for inner in value]
    if not isinstance(value, str):
        return value
    if path == ("store",) or (path[-1] == "strip_prefix" and value) or _SECRET.search(path[-1]):
        return "(removed)"
    if names_files(path):
        return PurePath(value).name
    return re.sub(r"(\w://)(?:[^/\s]*@)?([^?\s]*)\S*", r"\1\2", value)
