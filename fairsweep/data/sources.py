"""Gathering a data set's manifests into one table, with splits and whole paths."""

import os
import posixpath
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from fairsweep.config.experiment import DatasetConfig
from fairsweep.data.attributes import blank_notes
from fairsweep.data.frames import with_videos
from fairsweep.data.group_tables import read_group_table, with_bins, with_groups
from fairsweep.data.manifest import GROUP_COLUMNS, folder_of, read_manifest
from fairsweep.data.spellings import UNIT_COLUMNS, with_one_name, with_one_spelling
from fairsweep.data.video_lists import assign_splits
from fairsweep.errors import InputError

UNSPLIT = "all"
IMAGES_PROBED = 20
_IS_OPEN = "may be a frame"
_SPLIT_IN_NAME = re.compile(
    r"(?<![a-z])(?:real|fake)?(train|val|test)(?:ing|id|idation)?(?:real|fake|set)?(?![a-z])"
)


def read_sources(config: DatasetConfig, *, anchor_unfound: bool = True) -> pd.DataFrame:
    """Return the rows of all of a data set's manifests, with `attrs` as `read_manifest` sets them.

    Paths become absolute. Without `anchor_unfound` they stay as written where no `root`
    is given and the images are not beside the manifest. `attrs["unchecked"]` lists the kinds of
    leak that the table cannot show.
    """
    files = [(split, file) for split, listed in config.manifest.items() for file in listed]
    _check_files_exist(config)
    tables, notes, labellings, has_prefix = [], [], [], False
    prefix = config.strip_prefix.replace("\\", "/")
    options = config.model_dump(include={"groups", "compression", "labels", "columns"})
    if config.group_table:
        groups = read_group_table(config.group_table, config.columns)
        options["elsewhere"] = groups.attrs["headers"]
    for split, file in files:
        table = read_manifest(file, **options)
        counted_later = blank_notes(table, GROUP_COLUMNS)
        notes += [note for note in table.attrs["notes"] if note not in counted_later]
        table[_IS_OPEN] = not table.attrs["names_videos"]
        labellings.append(table.attrs["labelling"])
        table = _with_split(table, split, file, notes)
        has_prefix |= bool(table["path"].str.startswith(prefix).any())
        paths, folder = _without_prefix(table["path"], prefix), config.root or folder_of(file)
        if anchor_unfound or config.root or _are_in(folder, paths):
            paths = absolute_paths(paths, folder)
        tables.append(table.assign(path=paths))
    if not has_prefix:
        cause = f"no image path starts with {prefix!r}."
        first = read_manifest(files[0][1], **options)["path"][0]
        fix = f"The first is {first!r}; copy its beginning."
        raise InputError(cause, fix, key="strip_prefix")
    table = pd.concat(tables, ignore_index=True)
    are_listed = bool(config.videos) and "video" not in table
    if config.videos:
        table, list_notes = assign_splits(table, config.videos)
        notes += list_notes
    is_open = table.pop(_IS_OPEN) & (table["video"].isna() if "video" in table else True)
    video_notes: list[str] = []
    if is_open.any():
        table, video_notes = with_videos(table, is_open, are_listed=are_listed)
        notes += video_notes
    if config.group_table:
        table, join_notes = with_groups(table, groups, config.join_on, config.group_table)
        notes += join_notes
    table = with_bins(table, config.bins)
    for name in table.columns.intersection(GROUP_COLUMNS):
        table[name] = with_one_spelling(table[name], name)
    for name in table.columns.intersection(UNIT_COLUMNS):
        table[name] = with_one_name(table[name])
    lacks = {
        "video": (is_open & table["video"].isna() if "video" in table else is_open).any(),
        "identity": "identity" not in table,
    }
    notes += blank_notes(table, GROUP_COLUMNS)
    labelling = ", ".join(dict.fromkeys(filter(None, labellings))) or None
    table.attrs = {"notes": list(dict.fromkeys(notes)), "labelling": labelling}
    table.attrs["video_notes"] = video_notes
    table.attrs["unchecked"] = [kind for kind in lacks if lacks[kind]]
    return table


def with_every_split(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Make rows that have no split test rows, which can steer nothing, and say so."""
    split = table.get("split", pd.Series(index=table.index, dtype="str"))
    if not (count := int(split.isna().sum())):
        return table, []
    note = f"{count:,} rows have no split and are taken as test rows; `data split` makes splits."
    return table.assign(split=split.fillna("test")), [note]


def absolute_paths(paths: pd.Series, folder: Path) -> pd.Series:
    """Return a manifest's paths, relative ones starting at `folder`, in one spelling."""
    start = folder.resolve().as_posix().rstrip("/")
    paths = paths.where(paths.str.match("/|[A-Za-z]:/"), f"{start}/" + paths)
    is_untidy = paths.str.contains(r"/\.{0,2}/")
    if is_untidy.any():
        paths = paths.mask(is_untidy, paths[is_untidy].map(posixpath.normpath))
    return paths


def split_in_name(file: Path) -> str | None:
    """Return the split that a name such as `train_real.csv` or `fakeval.csv` states."""
    splits = set(_SPLIT_IN_NAME.findall(file.stem.lower()))
    return splits.pop() if len(splits) == 1 else None


def files_of(config: DatasetConfig) -> Iterable[tuple[str, Path]]:
    """Yield each file that describes the data set, with the key that names it."""
    for key, by_split in (("manifest", config.manifest), ("videos", config.videos)):
        yield from ((key, file) for files in by_split.values() for file in files)
    if config.group_table:
        yield "group_table", config.group_table


def _check_files_exist(config: DatasetConfig) -> None:
    if not any(config.manifest.values()):
        raise InputError("no file is named.", "Name at least one manifest.", key="manifest")
    for key, file in files_of(config):
        if not file.exists():
            where = f" Where to get the data: {config.source}" if config.source else ""
            raise InputError(f"{file} does not exist.", f"Check the path.{where}", key=key)


def _with_split(table: pd.DataFrame, split: str, file: Path, notes: list[str]) -> pd.DataFrame:
    if "split" not in table:
        if split == UNSPLIT and (named := split_in_name(file)):
            notes.append(f"By its name, {file.name} holds {named} rows.")
            split = named
        return table if split == UNSPLIT else table.assign(split=split)
    if split == UNSPLIT:
        return table
    chosen = table[table["split"] == split]
    if chosen.empty:
        cause = f"the file is given for {split}, but its own `split` column has no {split} rows."
        raise InputError(cause, "Give it without a split, or remove the column.", file)
    if len(chosen) < len(table):
        notes.append(f"Of {file.name}, {len(chosen):,} {split} rows are read as {split}.")
    return chosen


def _without_prefix(paths: pd.Series, prefix: str) -> pd.Series:
    if not prefix:
        return paths
    return paths.mask(paths.str.startswith(prefix), paths.str[len(prefix) :].str.lstrip("/"))


def _are_in(folder: Path, paths: Sequence[str]) -> bool:
    return any(map(os.path.exists, (folder / path for path in paths[:IMAGES_PROBED])))
