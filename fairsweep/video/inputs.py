"""What a command is given, as one table: videos, images, folders of them, and manifests."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from fairsweep.data.folders import MEDIA_SUFFIXES
from fairsweep.data.manifest import MANIFEST_SUFFIXES, is_image_folder, read_manifest
from fairsweep.data.sources import absolute_paths
from fairsweep.errors import InputError, suggest
from fairsweep.video.settings import CROPS, SETTINGS, crop_in


class Listing(NamedTuple):
    """`table["path"]` is as the user wrote it, and `files` is where each video or image lies.

    `tops` holds for each the folder that the user named, or else its own; None in a manifest.
    """

    table: pd.DataFrame
    files: list[str]
    notes: list[str]
    tops: list[Path | None]


def list_inputs(
    inputs: Sequence[Path],
    *,
    root: Path | None = None,
    strip_prefix: str = "",
    groups: str | None = None,
    split: str | None = None,
    labels: Mapping[str, Any] | None = None,
    columns: Mapping[str, str] | None = None,
    without: Path | None = None,
) -> Listing:
    """List the inputs in their order. With `without`, neither it nor earlier crops are listed."""
    if not inputs:
        raise InputError("there is no input.", "Name videos, images, folders or manifests.")
    tables, files, notes = [], [], []
    tops: list[Path | None] = []
    for path in inputs:
        if not path.exists():
            raise InputError("this does not exist.", "Check the path.", path)
        if path.suffix.lower() in MANIFEST_SUFFIXES and not is_image_folder(path):
            table = read_manifest(
                path, need_label=False, groups=groups, labels=labels, columns=columns
            )
            table = _of_split(table, split, path)
            notes += table.attrs.pop("notes")
            paths = table["path"]
            if prefix := strip_prefix.replace("\\", "/"):
                paths = paths.mask(
                    paths.str.startswith(prefix), paths.str[len(prefix) :].str.lstrip("/")
                )
            files += absolute_paths(paths, root or path.parent).tolist()
            tops += [None] * len(table)
        else:
            _of_split(pd.DataFrame(), split, path)
            found = _media_in(path, without, notes) if path.is_dir() else [path.as_posix()]
            table = pd.DataFrame({"path": list(map(printable, found))})
            files += found
            tops += [path if path.is_dir() else path.parent] * len(found)
        tables.append(table.astype({"label": "Int8"}) if "label" in table else table)
    return Listing(pd.concat(tables, ignore_index=True), files, list(dict.fromkeys(notes)), tops)


def printable(file: str) -> str:
    """A name that is not UTF-8 cannot stand in a table as it is."""
    return os.fsencode(file).decode(errors="replace")


def _of_split(table: pd.DataFrame, split: str | None, file: Path) -> pd.DataFrame:
    if split is None:
        return table
    if "split" not in table:
        raise InputError("this has no `split` column.", "Leave --split out.", file)
    if split not in (known := table["split"].dropna().unique().tolist()):
        raise InputError(f"there are no {split!r} rows.", suggest(split, known), file)
    return table[table["split"] == split]


def _media_in(folder: Path, without: Path | None, notes: list[str]) -> list[str]:
    files = list(_visible_files(folder, {without.resolve()} if without else set()))
    for file in [file for file in files if without and file.endswith(f"/{SETTINGS}")]:
        if (earlier := Path(file).parent) != folder and crop_in(earlier):
            crops = f"{earlier.as_posix()}/{CROPS}/"
            notes.append(f"{crops} is left out, since `data extract` wrote it.")
            files = [each for each in files if not each.startswith(crops)]
    media = [file for file in files if file.lower().endswith(MEDIA_SUFFIXES)]
    if not media:
        fix = f"They are found by their endings: {' '.join(MEDIA_SUFFIXES)}."
        raise InputError("this folder holds no images or videos.", fix, folder)
    if others := len(files) - len(media):
        notes.append(
            f"{folder}: files left out, since they are not named like images or videos: {others:,}."
        )
    return media


def _visible_files(folder: Path, visited: set[Path]) -> Iterator[str]:
    """Yield files in the order of their names. Links are followed, each folder once."""
    visited.add(folder.resolve())
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith("."):
            continue
        if not entry.is_dir():
            yield (folder / entry.name).as_posix()
        elif Path(entry).resolve() not in visited:
            yield from _visible_files(folder / entry.name, visited)
