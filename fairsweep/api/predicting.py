"""The verbs `load_model` and `predict`, which need only an exported folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairsweep.data.tables import write_csv
from fairsweep.errors import InputError
from fairsweep.export.inputs import IMAGE_SUFFIXES, list_inputs
from fairsweep.export.scoring import ExportedModel
from fairsweep.files import OutputFile

StrPath = str | Path


def load_model(
    folder: StrPath, *, precision: str = "float32", trust_code: bool = False
) -> ExportedModel:
    """Load a folder that `export` wrote.

    `precision` may be `bfloat16`, or `auto` for that where it is faster. `trust_code` lets a
    detector that a plugin defines run the copy of its code in the folder.
    """
    return ExportedModel(Path(folder).expanduser(), precision=precision, trust_code=trust_code)


def predict(
    model: StrPath | ExportedModel,
    inputs: StrPath | Sequence[StrPath],
    *,
    out: StrPath | None = None,
    root: StrPath | None = None,
    strip_prefix: str = "",
    groups: str | None = None,
    split: str | None = None,
    labels: Mapping[str, Any] | None = None,
    columns: Mapping[str, str] | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Return `path`, `score`, `flagged` and any manifest's columns, and write them to `out`.

    Inputs are images, folders and manifests. An unreadable image gets no row:
    `attrs["unreadable"]` lists each as (path, reason). `attrs["notes"]` holds remarks.
    A file at `out` that fairsweep did not write is replaced only with `overwrite`.
    """
    paths = list(map(Path, [inputs] if isinstance(inputs, str | Path) else inputs))
    table, files, notes = list_inputs(
        paths,
        root=Path(root) if root else None,
        strip_prefix=strip_prefix,
        groups=groups,
        split=split,
        labels=labels,
        columns=columns,
    )
    output = None if out is None else _output(Path(out), paths, overwrite)
    model = model if isinstance(model, ExportedModel) else load_model(model)
    scores, reasons = model.score_readable(files)
    unscored = np.flatnonzero(~np.isfinite(scores)).tolist()
    unreadable = [(files[i], reasons.get(i, "its score is not finite")) for i in unscored]
    if len(unreadable) == len(files):
        cause = f"no image could be scored, of {len(files):,}. {': '.join(unreadable[0])}."
        raise InputError(cause, "For a manifest's paths, see --root and --strip-prefix.")
    answers = {
        "path": table["path"],
        "score": scores,
        "flagged": model.flagged(scores).astype(np.int8),
    }
    others = table.drop(columns=[*answers, "score_kind"], errors="ignore")
    # `score` would take logits that happen to lie in 0..1 for probabilities.
    scored = pd.DataFrame(answers).join(others).assign(score_kind="logit")
    scored = scored.drop(index=unscored).reset_index(drop=True)
    if output:
        with output.writing() as file:
            write_csv(scored, file)
    scored.attrs = {"unreadable": unreadable, "notes": [*model.warnings, *notes]}
    return scored


def _output(out: Path, inputs: Sequence[Path], overwrite: bool) -> OutputFile:
    if out.is_dir() or out.suffix.lower() in IMAGE_SUFFIXES:
        raise InputError("this cannot be the table of scores.", "Pass --out FILE.csv.", out)
    if out.exists() and any(map(out.samefile, inputs)):
        raise InputError("the scores would overwrite an input.", "Choose another --out.", out)
    return OutputFile(out, overwrite=overwrite)
