"""Lists of videos, which assign splits: Celeb-DF's text file, and FF++'s and DFDC's JSON."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from fairsweep.data.cells import extract, map_distinct
from fairsweep.data.footage import bare_name
from fairsweep.data.spellings import is_video
from fairsweep.data.tables import LONGEST_HEADER, open_text
from fairsweep.errors import InputError

MOST_JSON_BYTES = 500_000_000
_CELEBDF_LINE = re.compile(r"([01])\s+(\S[^,;\t]*\.mp4)", re.IGNORECASE)


def read_json(file: Path) -> Any:
    with open_text(file, MOST_JSON_BYTES) as stream:
        try:
            return json.load(stream)
        except json.JSONDecodeError as error:
            cause, line = f"not valid JSON: {error.msg}.", f"line {error.lineno}"
            raise InputError(cause, "Repair it, or fetch it again.", file, line) from None
        except RecursionError:
            raise InputError("the JSON nests too deeply.", "Check the path.", file) from None


def is_json(file: Path) -> bool:
    return file.suffix.lower() == ".json"


def is_celebdf_list(file: Path) -> bool:
    with open_text(file) as stream:
        first_line = stream.read(LONGEST_HEADER).strip().partition("\n")[0]
    return bool(_CELEBDF_LINE.fullmatch(first_line.strip()))


def read_celebdf_list(file: Path) -> pd.DataFrame:
    """Return one row of text per video, indexed by line. In this format 1 means real."""
    rows = {}
    for number, line in _lines(file):
        found = _CELEBDF_LINE.fullmatch(line)
        if not found:
            fix = "Write a flag and a video, such as `1 YouTube-real/00170.mp4`."
            raise InputError(f"{line!r:.80} names no video.", fix, file, f"line {number}")
        label, path = "real" if found[1] == "1" else "fake", found[2].replace("\\", "/")
        if ("-synthesis/" if label == "real" else "-real/") in path.lower():
            cause = f"the flag {found[1]} contradicts the folder of {path}."
            fix = "In Celeb-DF's list, 1 is real and 0 is fake."
            raise InputError(cause, fix, file, f"line {number}")
        rows[number] = (path, label, path.rpartition(".")[0])
    return pd.DataFrame(rows.values(), list(rows), ["path", "label", "video"], dtype="str")


def is_dfdc_metadata(document: Any) -> bool:
    first = next(iter(document.values()), None) if isinstance(document, dict) else None
    return isinstance(first, dict) and isinstance(first.get("label"), str)


def read_dfdc_metadata(document: dict[str, Any]) -> pd.DataFrame:
    """Return one row of text per video, numbered from 1."""
    for video, fields in document.items():
        if not isinstance(fields, dict) or "label" not in fields:
            fix = 'Write it as DFDC does: {"a.mp4": {"label": "FAKE", "original": "b.mp4"}}.'
            raise InputError("this video has no label.", fix, key=video)
    table = pd.DataFrame(document.values(), range(1, len(document) + 1), dtype="str")
    return table.assign(path=list(document), video=list(document))


def read_video_list(file: Path) -> set[str]:
    """Return the bare names of the videos in a list of any format, or of one name a line."""
    if is_json(file):
        document = read_json(file)
        names = list(document) if is_dfdc_metadata(document) else _names_in_pairs(document, file)
    elif is_celebdf_list(file):
        names = read_celebdf_list(file)["video"].tolist()
    else:
        names = [line for _, line in _lines(file)]
    stems = [name.rpartition(".")[0] for name in names if is_video(name)]
    return set(map(bare_name, [*names, *stems]))


def assign_splits(
    table: pd.DataFrame, lists: Mapping[Any, Sequence[Path]]
) -> tuple[pd.DataFrame, list[str]]:
    """Give each listed video its list's split, and return notes on the other rows.

    An unlisted row keeps its own split, or else is for training. If that split has a list
    of its own, the row is left out.
    """
    folders = extract(table["path"], r"(?P<found>[^/]+)/[^/]*$")
    names = map_distinct(table.get("video", folders), bare_name)
    own = table.get("split", pd.Series(index=table.index, dtype="str"))
    listed = map_distinct(names, _split_by_name(lists).get)
    if listed.isna().all():
        example = names.dropna().iloc[0] if names.notna().any() else None
        cause = f"the lists name none of the manifest's videos, such as {example!r}."
        raise InputError(cause, "Check that they belong to this data set.", key="videos")
    fallback = own.fillna("train")
    split = listed.fillna(fallback.mask(fallback.isin(list(lists))))
    # An index can file one frame under several splits, which the lists now make one.
    first_own = fallback.groupby(table["path"], sort=False).transform("first")
    is_copy = listed.notna() & (fallback != first_own)
    counts = {
        "are in no list of videos and are left out": split.isna(),
        "are in no list of videos and are taken as training rows": (
            listed.isna() & own.isna() & split.notna()
        ),
        "repeat a listed frame under another split and are left out": is_copy,
    }
    notes = [f"{rows.sum():,} rows {what}." for what, rows in counts.items() if rows.any()]
    return table.assign(split=split)[split.notna() & ~is_copy].reset_index(drop=True), notes


def _split_by_name(lists: Mapping[str, Sequence[Path]]) -> dict[str, str]:
    splits: dict[str, str] = {}
    for split, files in lists.items():
        for file in files:
            for name in sorted(read_video_list(file)):
                if splits.setdefault(name, split) != split:
                    cause = f"the video {name!r} is listed for both {splits[name]} and {split}."
                    raise InputError(cause, "Keep it in one list.", file)
    return splits


def _lines(file: Path) -> list[tuple[int, str]]:
    with open_text(file) as stream:
        return [(number, line.strip()) for number, line in enumerate(stream, 1) if line.strip()]


def _names_in_pairs(document: Any, file: Path) -> list[str]:
    """A pair stands for two real videos, and for a fake in each direction."""
    if not isinstance(document, list) or not all(
        isinstance(pair, list) and len(pair) == 2 for pair in document
    ):
        fix = 'Write it as FF++ does: [["953", "974"], ["012", "026"]].'
        raise InputError("this is not a list of pairs of videos.", fix, file)
    pairs = ([str(video).zfill(3) for video in pair] for pair in document)
    return [name for a, b in pairs for name in (a, b, f"{a}_{b}", f"{b}_{a}")]
