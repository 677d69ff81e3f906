"""The verb `extract`: from videos and whole photographs to face crops and their manifest."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from fairsweep.config.experiment import SPLITS
from fairsweep.data.frames import NONE
from fairsweep.data.manifest import COLUMNS
from fairsweep.data.tables import write_csv
from fairsweep.engine.mapping import mapped
from fairsweep.errors import InputError
from fairsweep.files import Ledger
from fairsweep.remote.locate import find_cluster
from fairsweep.video import tally
from fairsweep.video.faces import Faces, Map, Progress, find_faces
from fairsweep.video.inputs import Listing, list_inputs
from fairsweep.video.layouts import Lists, described
from fairsweep.video.settings import Crop

File = str | Path
MANIFEST, SOURCES = "manifest.csv", "sources.csv"


@dataclass(frozen=True)
class Extracted:
    """`missed` counts frames without a face by label and group, and `sources` by file."""

    manifest: Path
    sources: Path
    files: int
    rows: int
    missed: tally.Tally
    unreadable: list[tuple[str, str]]
    notes: list[str]

    def dump(self) -> dict[str, Any]:
        """Return the summary as JSON values."""
        return vars(self) | {"manifest": str(self.manifest), "sources": str(self.sources)}


def extract(
    inputs: File | Sequence[File],
    out: File,
    *,
    frames: int | None = None,
    size: int | None = None,
    margin: float | None = None,
    face_model: File | None = None,
    videos: Sequence[str] = (),
    compression: str | None = None,
    root: File | None = None,
    labels: Mapping[str, Any] | None = None,
    columns: Mapping[str, str] | None = None,
    address: str | None = None,
    progress: Progress = lambda done, total: None,
) -> Extracted:
    """Write face crops of videos, photographs, folders and manifests of them, and their manifest.

    By default 32 `frames` are taken, with a `margin` of 1.3, at a `size` of 256 pixels. `videos`
    are lists that assign splits, each `SPLIT=FILE`. Files that `out` already holds are skipped.
    """
    crop, folder = Crop().changed(frames=frames, size=size, margin=margin), Path(out).expanduser()
    paths = [Path(p).expanduser() for p in ([inputs] if isinstance(inputs, File) else inputs)]
    Ledger(folder).check([folder / MANIFEST, folder / SOURCES])
    if any(path.resolve().is_relative_to(folder.resolve()) and path.is_dir() for path in paths):
        cause = "the crops would be taken for inputs next time."
        raise InputError(cause, "Name a folder that does not hold the inputs.", folder)
    listing = list_inputs(
        paths, root=Path(root) if root else None, labels=labels, columns=columns, without=folder
    )
    listing = described(
        _each_once(listing),
        with_images=True,
        lists=_lists(videos),
        compression=compression,
        labels=labels,
    )
    with workers(address) as mapper:
        faces = find_faces(
            _as_dataset(listing),
            folder,
            crop=crop,
            face_model=Path(face_model) if face_model else None,
            images="whole",
            mapper=mapper,
            progress=progress,
        )
    return _write(faces, folder, are_stills=(columns or {}).get("video") == NONE)


@contextmanager
def workers(address: str | None = None) -> Iterator[Map]:
    """Yield a `map` over this machine's cores or a cluster's, whose work ends with the block."""
    cluster = find_cluster(address) if address else None
    if cluster and cluster.head:
        fix = f"Open a shell there with `ray attach {cluster.origin}`, and use `--address auto`."
        raise InputError("this command must run on one of the cluster's nodes.", fix, "--address")
    with ExitStack() as stack:

        def mapper(function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
            return stack.enter_context(closing(mapped(function, items, cluster)))

        yield mapper


def _lists(videos: Sequence[str]) -> Lists:
    lists: dict[str, list[Path]] = {}
    for text in videos:
        split, _, file = str(text).partition("=")
        if split not in SPLITS or not file:
            fix = "Write SPLIT=FILE, such as test=test.json."
            raise InputError(f"{text} is given for no split.", fix, "--videos")
        lists.setdefault(split, []).append(Path(file).expanduser())
    return lists


def _each_once(listing: Listing) -> Listing:
    """Join the rows of one file, so that a manifest can give the groups of a folder's videos."""
    codes, distinct = pd.factorize(pd.Series(map(os.path.realpath, listing.files), dtype=object))
    if len(distinct) == len(codes):
        return listing
    by_file = listing.table.groupby(codes)
    for name in listing.table.columns.intersection(["label", "split"]):
        if (differs := by_file[name].nunique() > 1).any():
            cause = f"this file is listed with more than one {name}."
            raise InputError(cause, "Correct the manifest.", distinct[differs.idxmax()])
    # A folder's row tells most about where the file lies.
    order = sorted(range(len(codes)), key=lambda row: listing.tops[row] is not None)
    chosen = [row for _, row in sorted({codes[row]: row for row in order}.items())]
    files, tops = [listing.files[n] for n in chosen], [listing.tops[n] for n in chosen]
    return Listing(by_file.first().reset_index(drop=True), files, listing.notes, tops)


def _as_dataset(listing: Listing) -> Listing:
    """Settle before the work what would make the manifest unreadable after it."""
    table, notes = listing.table, list(listing.notes)
    fix = (
        "Put the files in folders `real` and `fake`, name your class folders as in --labels "
        "real=ffhq,fake=sdxl, or list the files in a table of path and label."
    )
    if "label" not in table:
        notes.append(f"Nothing says which files are fake, so the manifest has no labels. {fix}")
    elif (lacking := table["path"][table["label"].isna()]).size:
        cause = f"{len(lacking):,} of {len(table):,} files have no label, such as this."
        raise InputError(cause, fix, lacking.iloc[0])
    if "split" not in table:
        notes.append("No list or folder gives splits; see --videos, or `data split` afterwards.")
    elif (lacking := table["path"][table["split"].isna()]).size:
        notes.append(
            f"{len(lacking):,} files have no split and are for testing: {lacking.iloc[0]}."
        )
        table = table.assign(split=table["split"].fillna("test"))
    return listing._replace(table=table, notes=notes)


def _write(faces: Faces, folder: Path, are_stills: bool) -> Extracted:
    rows = faces.table
    rows["path"] = rows["path"].astype("str").str.removeprefix(f"{folder.resolve().as_posix()}/")
    if are_stills:  # otherwise photographs may be frames, which reading the manifest looks into
        rows["video"] = rows["video"].fillna(NONE) if "video" in rows else NONE
    with Ledger(folder).staging() as staged:
        write_csv(_native(faces.sources), staged / SOURCES)
        write_csv(_native(rows), staged / MANIFEST)
    notes, unreadable = faces.notes + tally.remarks(faces.sources), tally.unreadable(faces.sources)
    if rows.empty:
        why = ": ".join(unreadable[0]) if unreadable else f"See {folder / SOURCES}"
        fix = "Check the paths (see --root), and that the faces are upright."
        raise InputError(f"no face was found, in {len(faces.sources):,} files. {why}.", fix)
    return Extracted(
        manifest=folder / MANIFEST,
        sources=folder / SOURCES,
        files=len(faces.sources),
        rows=len(rows),
        missed=tally.missed(faces.sources),
        unreadable=unreadable,
        notes=notes,
    )


def _native(table: pd.DataFrame) -> pd.DataFrame:
    if "label" in table:
        table = table.assign(label=table["label"].map({0: "real", 1: "fake"}))
    first = [column for column in COLUMNS if column in table]
    return table[[*first, *table.columns.drop(first)]]
