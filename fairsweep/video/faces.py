"""From a listing of videos and images to a table of face crops, whatever will score them."""

import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from PIL import Image

from fairsweep.data.spellings import is_video
from fairsweep.errors import InputError, suggest
from fairsweep.video.inputs import Listing, list_inputs
from fairsweep.video.layouts import described, names_of
from fairsweep.video.settings import Crop

Map = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]
Progress = Callable[[int, int], None]

IMAGE_KINDS = ("auto", "crops", "whole")
# Images up to these sizes are face crops, without a look at them.
SMALL, SMALL_SQUARE = 384, 512
COUNTS = ("frames", "frames_without_face", "faces", "fault")


class Faces(NamedTuple):
    """The crops of some inputs, and an account of every input.

    Attributes
    ----------
    sources : DataFrame
        A row for each input file, with all that is known of it. Where faces were looked for, it
        has the number of `frames` decoded, `frames_without_face`, the most `faces` in a frame,
        and any `fault`.
    crops : DataFrame
        A row for each crop: its `file`, its row of `sources` as `source`, and a video's `frame`.
    were_cut : bool
        False if every input was a crop already, so that `sources` has no counts.
    """

    sources: pd.DataFrame
    crops: pd.DataFrame
    notes: list[str]
    were_cut: bool = False

    @property
    def table(self) -> pd.DataFrame:
        """Return a manifest's rows: `path` is the crop, and `source` the input as it was named."""
        known = self.sources.drop(columns=list(COUNTS) if self.were_cut else [])
        known = known.rename(columns={"source": "former_source"}).rename(columns={"path": "source"})
        rows = known.loc[self.crops["source"]].reset_index(drop=True)
        rows.insert(0, "path", self.crops["file"])
        return rows.assign(frame=self.crops["frame"]) if self.crops["frame"].count() else rows


def read_faces(inputs: Sequence[Path], folder: Path, **options: Any) -> Faces:
    """Return the labelled faces in videos, images, folders and manifests; see `find_faces`."""
    listing = described(list_inputs(inputs, without=folder), with_images=True)
    return find_faces(listing, folder, **options)


def find_faces(
    listing: Listing,
    folder: Path,
    *,
    crop: Crop | None = None,
    face_model: Path | None = None,
    images: str = "auto",
    mapper: Map = map,
    progress: Progress = lambda done, total: None,
) -> Faces:
    """Cut the faces of videos and whole photographs into a folder, unless they are there.

    `images` are `crops`, `whole` photographs, or with `auto` whichever each one looks like.
    `mapper` spreads the work as `map` would, and may pickle it.
    """
    if images not in IMAGE_KINDS:
        raise InputError(f"unknown kind {images!r}.", suggest(images, IMAGE_KINDS), "--images")
    crop, files, notes = crop or Crop(), listing.files, list(listing.notes)
    rows = [row for row, file in enumerate(files) if _needs_a_look(file, images, crop)]
    is_needed = face_model or images == "whole" or any(map(is_video, files))
    weights = _weights(face_model, bool(is_needed), crop, len(rows), notes) if rows else None
    if weights is None:
        crops = {"file": pd.Series(files, dtype=object), "source": range(len(files)), "frame": None}
        return Faces(listing.table, pd.DataFrame(crops), notes)

    from fairsweep.video.cutting import cut
    from fairsweep.video.folder import CropFolder, stamp_of

    digest = hashlib.sha256(weights).hexdigest()
    if crop.face_model not in (None, digest):
        notes.append("The face detector is not the one that cut the model's training data.")
    target = CropFolder(folder, crop.changed(face_model=digest))
    names = dict(zip(rows, names_of([files[row] for row in rows], listing.tops), strict=True))
    _refuse_namesakes(names, files)
    stamps = {name: (files[row], stamp_of(files[row])) for row, name in names.items()}
    todo = [name for name, (_, stamp) in stamps.items() if not target.is_done(name, stamp)]
    for name in todo:
        target.check_name(name, stamps[name][0])
    if len(todo) < len(stamps):
        notes.append(f"{len(stamps) - len(todo):,} of {len(stamps):,} files were done before.")
    if others := len(target.journal.keys() - stamps.keys()):
        notes.append(f"{folder} also holds the crops of {others:,} files that are not listed now.")
    if todo:
        progress(0, len(todo))
        work = partial(cut, crop=crop, weights=weights, keeps_crops=images == "auto")
        results = mapper(work, [os.path.abspath(stamps[name][0]) for name in todo])  # noqa: PTH100
        for count, (name, result) in enumerate(zip(todo, results, strict=True), 1):
            target.add(name, *stamps[name], result)
            progress(count, len(todo))
    return _account(
        listing, {row: target.journal[name] for row, name in names.items()}, folder, notes
    )


def _needs_a_look(file: str, images: str, crop: Crop) -> bool:
    if images == "whole" or is_video(file):
        return True
    if images == "crops" or not os.path.isfile(file):  # noqa: PTH113
        return False
    try:
        with Image.open(file) as image:
            width, height = image.size
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return False  # whatever decodes it will name the fault
    return max(width, height) > (max(SMALL_SQUARE, crop.size) if width == height else SMALL)


def _weights(
    file: Path | None, is_needed: bool, crop: Crop, count: int, notes: list[str]
) -> bytes | None:
    """Large face crops must not need a download, where nothing says that they are anything else."""
    from fairsweep.video.detector import read_face_model

    try:
        return read_face_model(file)
    except InputError as error:
        if not is_needed:
            error.fix += " If the images are face crops, pass --images crops."
        if is_needed or crop.face_model:
            raise
        notes.append(
            f"{count:,} large images are taken as face crops, which is wrong for whole "
            f"photographs: {error.cause} {error.fix}"
        )
        return None


def _refuse_namesakes(names: dict[int, str], files: list[str]) -> None:
    first: dict[str, str] = {}
    for row, name in names.items():
        file = os.path.abspath(files[row])  # noqa: PTH100
        if first.setdefault(name, file) != file:
            cause = "two files' names differ only in bytes that are not UTF-8."
            raise InputError(cause, "Rename them.", name)


def _account(listing: Listing, journal: dict[int, Any], folder: Path, notes: list[str]) -> Faces:
    crops, counts = [], {}
    start = folder.resolve().as_posix()
    for row, file in enumerate(listing.files):
        done = journal.get(row)
        if done is None or done.is_crop:
            crops.append((file, row, None))
            continue
        for number, crop in zip(done.numbers, done.crops, strict=True):
            crops.append((f"{start}/{crop}", row, number if is_video(file) else None))
        counts[row] = (done.frames, done.frames - len(done.numbers), done.faces, done.fault)
    if faceless := sum(done.is_crop and not done.faces for done in journal.values()):
        notes.append(f"{faceless:,} square images show no face, and are taken as face crops.")
    sources = listing.table
    if counts:
        found = pd.DataFrame(counts.values(), list(counts), list(COUNTS)).reindex(sources.index)
        found = found.astype(dict.fromkeys(COUNTS, "Int64") | {"fault": "str"})
        sources = sources.rename(columns={name: f"former_{name}" for name in COUNTS}).join(found)
    table = pd.DataFrame(crops, columns=["file", "source", "frame"], dtype=object)
    return Faces(sources, table.astype({"source": int, "frame": "Int64"}), notes, bool(counts))
