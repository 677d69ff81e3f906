"""The verbs `load_model` and `predict`, which need only an exported folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from fairsweep.api.extracting import workers
from fairsweep.data.folders import MEDIA_SUFFIXES
from fairsweep.data.tables import write_csv
from fairsweep.errors import InputError
from fairsweep.export.scoring import ExportedModel
from fairsweep.files import OutputFile
from fairsweep.video import tally
from fairsweep.video.faces import Faces, Progress, find_faces
from fairsweep.video.inputs import list_inputs
from fairsweep.video.layouts import described
from fairsweep.video.settings import Crop

StrPath = str | Path
NO_FACE = "no face was found in it"
UNKNOWN_CROP = (
    "The model's training data was not cut by `data extract`, so these faces may be framed "
    "differently from those that it knows."
)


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
    images: str = "auto",
    frames: int | None = None,
    per_frame: bool = False,
    face_model: StrPath | None = None,
    progress: Progress = lambda done, total: None,
) -> pd.DataFrame:
    """Return `path`, `score`, `flagged` and any manifest's columns, and write them to `out`.

    Inputs are images, videos, folders and manifests. Faces are cut out of videos and whole
    photographs as the model's training data was; `images` may say `crops` or `whole`. A video has
    one row, or `per_frame` one for each frame with a face.

    A file that is unreadable or shows no face gets no row: `attrs["unreadable"]` lists each as
    (path, reason). `attrs["missed"]` counts frames without a face by label and group, and
    `attrs["notes"]` holds remarks.
    A file at `out` that fairsweep did not write is replaced only with `overwrite`.
    """
    paths = list(map(Path, [inputs] if isinstance(inputs, str | Path) else inputs))
    listing = list_inputs(
        paths,
        root=Path(root) if root else None,
        strip_prefix=strip_prefix,
        groups=groups,
        split=split,
        labels=labels,
        columns=columns,
    )
    listing = described(listing, with_images=False, labels=labels)
    output = None if out is None else _output(Path(out), paths, overwrite)
    model = model if isinstance(model, ExportedModel) else load_model(model)
    with TemporaryDirectory(prefix="fairsweep-") as folder, workers() as mapper:
        faces = find_faces(
            listing,
            Path(folder),
            crop=(model.crop or Crop()).changed(frames=frames),
            face_model=Path(face_model) if face_model else None,
            images=images,
            mapper=mapper,
            progress=progress,
        )
        scores, reasons = model.score_readable(faces.crops["file"].tolist())
    crops = faces.crops.assign(score=scores)[np.isfinite(scores)]
    unreadable = _unscored(faces, crops, reasons, listing.files)
    if crops.empty:
        cause = f"no image could be scored, of {len(listing.files):,}. {': '.join(unreadable[0])}."
        raise InputError(cause, "For a manifest's paths, see --root and --strip-prefix.")
    scored = _rows(model, faces.sources, crops if per_frame else _by_video(crops))
    if output:
        with output.writing() as file:
            write_csv(scored, file)
    notes, missed = [*model.warnings, *faces.notes], {}
    if faces.were_cut:
        notes += tally.remarks(faces.sources) + ([] if model.crop else [UNKNOWN_CROP])
        missed = tally.missed(faces.sources)
    scored.attrs = {"unreadable": unreadable, "missed": missed, "notes": notes}
    return scored


def _by_video(crops: pd.DataFrame) -> pd.DataFrame:
    """Give each video the logit of its frames' mean probability, which `video_auc` ranks too."""
    is_frame = crops["frame"].notna()
    by_source = crops[is_frame].groupby("source")["score"]
    # Sums of log-probabilities keep apart scores whose probabilities would round to 1.
    videos = by_source.agg(
        lambda logits: (
            np.logaddexp.reduce(-np.logaddexp(0, -logits.to_numpy()))
            - np.logaddexp.reduce(-np.logaddexp(0, logits.to_numpy()))
        )
    )
    rows = pd.concat([crops[~is_frame][["source", "score"]], videos.reset_index()])
    return rows.astype({"source": int, "score": np.float32}).sort_values("source")


def _rows(model: ExportedModel, sources: pd.DataFrame, scored: pd.DataFrame) -> pd.DataFrame:
    table, scores = sources.loc[scored["source"]].reset_index(drop=True), scored["score"].to_numpy()
    answers = {
        "path": table["path"],
        "score": scores,
        "flagged": model.flagged(scores).astype(np.int8),
    }
    if "frame" in scored and scored["frame"].count():
        answers["frame"] = scored["frame"].array
    others = table.drop(columns=[*answers, "score_kind"], errors="ignore")
    # `score` would take logits that happen to lie in 0..1 for probabilities.
    return pd.DataFrame(answers).join(others).assign(score_kind="logit")


def _unscored(
    faces: Faces, scored: pd.DataFrame, reasons: Mapping[int, str], files: Sequence[str]
) -> list[tuple[str, str]]:
    failed = faces.crops["source"].drop(index=scored.index)
    why = {row: reasons.get(crop, "its score is not finite") for crop, row in failed.items()}
    rows = faces.sources.index.difference(scored["source"].unique())
    return [
        (files[row], why.get(row) or faces.sources["fault"][[row]].fillna(NO_FACE).item())
        for row in rows
    ]


def _output(out: Path, inputs: Sequence[Path], overwrite: bool) -> OutputFile:
    if out.is_dir() or out.suffix.lower() in MEDIA_SUFFIXES:
        raise InputError("this cannot be the table of scores.", "Pass --out FILE.csv.", out)
    if out.exists() and any(map(out.samefile, inputs)):
        raise InputError("the scores would overwrite an input.", "Choose another --out.", out)
    return OutputFile(out, overwrite=overwrite)
