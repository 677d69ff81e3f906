"""Reading a manifest, in any supported format, as one normalised table."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from fairsweep.data import cells
from fairsweep.data.annotations import decode_annotations
from fairsweep.data.attributes import blank_notes
from fairsweep.data.deepfakebench import read_index
from fairsweep.data.folders import OWN_MANIFEST, read_folder
from fairsweep.data.frames import FROM_PATH, NONE, from_path
from fairsweep.data.labels import parse_labels
from fairsweep.data.spellings import with_one_spelling
from fairsweep.data.tables import UNPACKERS, column_name, read_table
from fairsweep.data.typed_tables import read_parquet, read_workbook
from fairsweep.data.video_lists import (
    is_celebdf_list,
    is_dfdc_metadata,
    is_json,
    read_celebdf_list,
    read_dfdc_metadata,
    read_json,
)
from fairsweep.errors import InputError, suggest

# Other names for a column, used only where the table lacks the first.
ALIASES = {
    "path": ("image_path", "img_path", "file_path", "filepath", "filename", "file", "image"),
    "label": ("target", "is_fake"),
    "video": (
        "video_id",
        "videoid",
        "video_name",
        "videoname",
        "video_path",
        "video_file",
        "clip_id",
        "clip_name",
    ),
    "identity": ("identity_id", "subject_id", "person_id", "actor_id", "speaker_id", "person_name"),
    "original": ("original_video", "source_video"),
}
GROUP_COLUMNS = ("gender", "race", "skin_tone")
COLUMNS = ("path", "label", "split", "video", "identity", "forgery", *GROUP_COLUMNS)
TYPED_READERS = {
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), read_workbook),  # the last two are refused
}
# Endings of tables that are not plain text, and of all tables.
BINARY_SUFFIXES = (*TYPED_READERS, *UNPACKERS)
MANIFEST_SUFFIXES = (".csv", ".tsv", ".txt", ".json", *BINARY_SUFFIXES)
_HEADER_NAMES = {*COLUMNS, "score", *(alias for names in ALIASES.values() for alias in names)}


def read_manifest(
    file: Path,
    *,
    need_path: bool = True,
    need_label: bool = True,
    with_scores: bool = False,
    groups: str | None = None,
    compression: str | None = None,
    labels: Mapping[str, Any] | None = None,
    columns: Mapping[str, str] | None = None,
    elsewhere: Collection[str] = (),
) -> pd.DataFrame:
    """Return a manifest, or a folder of class folders, as a table in the native columns.

    `label` is int8 (1 is fake) and, `with_scores`, `score` float64; all else is text or missing.
    Paths are as written, with forward slashes. `attrs["notes"]` holds remarks for the user, and
    `attrs["labelling"]` names the labelling of the groups where a format has several.

    `labels` gives the values that mean `real` and `fake`, and `columns` the file's own name for
    each of our columns, or `folder`, `prefix` or `none`. `attrs["names_videos"]` is false if
    of some image nothing says whether it is a frame. The file may lack those of its own names that
    are `elsewhere`, in another table; `attrs["headers"]` are the ones that it has.
    """
    needed = [name for name, is_needed in (("path", need_path), ("label", need_label)) if is_needed]
    columns = {column_name(ours): column_name(own) for ours, own in (columns or {}).items()}
    try:
        headers = _HEADER_NAMES.union(columns.values())
        text, notes = _read_text(Path(file), compression, labels, headers)
        absent = set(map(column_name, elsewhere)) - {*text.columns, NONE}
        columns = {ours: own for ours, own in columns.items() if own not in absent}
        named = _with_native_names(text, needed, columns)
        decoded, code_notes = decode_annotations(named, groups)
        labelling = decoded.attrs["labelling"]
        chosen_groups = {
            name: named[name] for name in GROUP_COLUMNS if name in columns and name in named
        }
        names_videos = "video" in decoded and bool(decoded["video"].notna().all())
        table = _typed(decoded.assign(**chosen_groups), labels)
        # A score file may hold several data sets, each with its own way to write groups.
        parts = table["dataset"].fillna("") if with_scores and "dataset" in table else None
        for name in table.columns.intersection(GROUP_COLUMNS):
            table[name] = (
                with_one_spelling(table[name], name)
                if parts is None
                else table[name].groupby(parts).transform(with_one_spelling, name)
            )
        if with_scores and "score" in table:
            table["score"] = cells.parse_scores(table["score"])
    except InputError as error:
        error.file = error.file or file
        raise
    notes += code_notes + blank_notes(table, GROUP_COLUMNS)
    blank = [name for name in COLUMNS if name in table and table[name].isna().all()]
    table = table.drop(columns=blank).reset_index(drop=True)
    table.attrs = {"notes": notes, "labelling": labelling, "names_videos": names_videos}
    table.attrs["headers"] = list(text.columns)
    return table


def folder_of(manifest: Path) -> Path:
    """Return where a manifest's relative paths start, unless a `root` is given."""
    return manifest if is_image_folder(manifest) else manifest.parent


def is_image_folder(path: Path) -> bool:
    return path.is_dir() and TYPED_READERS.get(path.suffix.lower()) is not read_parquet


def _read_text(
    file: Path, compression: str | None, labels: Mapping[str, Any] | None, headers: set[str]
) -> tuple[pd.DataFrame, list[str]]:
    if is_image_folder(file):
        if not (file / OWN_MANIFEST).is_file():
            return read_folder(file, labels)
        return read_table(file / OWN_MANIFEST, headers), [f"{file.name}/{OWN_MANIFEST} is read."]
    if reader := TYPED_READERS.get(file.suffix.lower()):
        return reader(file, headers)
    if not is_json(file):
        is_list = file.suffix.lower() not in UNPACKERS and is_celebdf_list(file)
        return read_celebdf_list(file) if is_list else read_table(file, headers), []
    document = read_json(file)
    if isinstance(document, list):
        cause = "this JSON is a list. FF++'s lists of videos hold no images or labels."
        fix = "Give a manifest of frames, and name the list under `videos` (or with --videos)."
        raise InputError(cause, fix)
    if is_dfdc_metadata(document):
        return read_dfdc_metadata(document), []
    return read_index(document, compression)


def _with_native_names(
    text: pd.DataFrame, needed: list[str], columns: Mapping[str, str]
) -> pd.DataFrame:
    table = pd.DataFrame({name: cells.blank_to_missing(text[name]) for name in text})
    for ours, own in columns.items():
        if ours in text and ours != own:
            table[f"former_{ours}"] = table.pop(ours)
        if own in text:
            table[ours] = cells.blank_to_missing(text[own])
        elif own not in (NONE, *FROM_PATH):
            cause = f"there is no column {own!r} to stand for `{ours}`."
            raise InputError(cause, suggest(own, [*text.columns, NONE, *FROM_PATH]))
    for name, aliases in ALIASES.items():
        alias = next((alias for alias in aliases if alias in table), None)
        if name not in table and name not in columns and alias:
            table = table.rename(columns={alias: name})
    for name in table.columns.intersection(COLUMNS):
        cells.refuse(table[name] == '"', table[name], "Write the value out, not a ditto mark.")
        # Elsewhere this can be a group, as in a column `glasses`. Of a video, it marks a still.
        nothing = ["None", "?"] if name == "video" else ["None", NONE, "?"]
        table[name] = table[name].mask(table[name].isin(nothing))
    for name in needed:
        if name not in table:
            cause = f"there is no `{name}` column among {', '.join(table.columns):.300}."
            raise InputError(cause, f"Add one, or name yours in `columns`: --column {name}=YOURS.")
    if "path" in needed:
        cells.refuse(table["path"].isna(), table["path"], "Name an image in every row.")
    if "path" in table:
        table["path"] = table["path"].str.replace("\\", "/", regex=False)
    for ours, own in columns.items():
        if own in FROM_PATH and own not in text:
            table[ours] = from_path(table.get("path"), own, ours)
    return table.assign(video=NONE) if columns.get("video") == NONE else table


def _typed(table: pd.DataFrame, labels: Mapping[str, Any] | None) -> pd.DataFrame:
    if "label" in table:
        table["label"] = parse_labels(table, labels)
    if "split" in table and table["split"].notna().any():
        table["split"] = cells.parse_splits(table["split"])
    for name in table.columns.intersection([*GROUP_COLUMNS, "forgery"]):
        table[name] = cells.map_distinct(table[name], cells.group_name)
    if "video" in table:
        table["video"] = table["video"].mask(table["video"] == NONE)
    for name in table.columns.intersection(["video", "identity"]):
        table[name] = cells.map_distinct(table[name], cells.plain_name)
    if "forgery" in table and "label" in table:
        table["forgery"] = table["forgery"].where(table["label"] == 1)
    return table
