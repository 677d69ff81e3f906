"""What folders and lists say about videos: in FF++, DFD, Celeb-DF, DFDC, and class folders."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import pandas as pd

from fairsweep.data.folders import NOT_DATA, class_named, split_named
from fairsweep.data.footage import FFPP_METHODS, bare_name, originals
from fairsweep.data.labels import meanings_of
from fairsweep.data.manifest import read_manifest
from fairsweep.data.spellings import is_video
from fairsweep.data.video_lists import assign_splits, is_dfdc_metadata, read_json
from fairsweep.errors import InputError, suggest
from fairsweep.video.inputs import Listing, printable

Lists = Mapping[str, Sequence[Path]]

COMPRESSIONS = ("c23", "c40", "raw")
CELEBDF_LIST = "List_of_testing_videos.txt"
_FFPP = re.compile(r"(?:dfd_)?(original|manipulated)[_ ]sequences")
_CELEBDF = {"celeb-real": 0, "youtube-real": 0, "celeb-synthesis": 1}


def described(
    listing: Listing,
    *,
    with_images: bool,
    lists: Lists | None = None,
    compression: str | None = None,
    labels: Mapping[str, Any] | None = None,
) -> Listing:
    """Add each video's `label`, `forgery`, `video`, `original` and `split`, where they are known.

    A manifest's own cells come first. `with_images` describes photographs too, as in a data set.
    """
    rows = [n for n, file in enumerate(listing.files) if with_images or is_video(file)]
    if not rows:
        return listing
    notes = list(listing.notes)
    files = {row: Path(os.path.abspath(listing.files[row])) for row in rows}  # noqa: PTH100
    tops = {row: top and Path(os.path.abspath(top)) for row in rows if (top := listing.tops[row])}  # noqa: PTH100
    folder_facts = cache(partial(_folder_facts, meanings_of(labels) if labels else None))
    facts = pd.DataFrame([folder_facts(files[n].parent, tops.get(n)) for n in rows], rows)
    facts["is_video"] = [is_video(listing.files[row]) for row in rows]
    unwanted = _unwanted(facts[facts.index.isin(list(tops))], compression, notes)
    facts = facts.drop(index=unwanted)
    table = listing.table.drop(index=unwanted)
    kept = {row: files[row] for row in facts.index}
    table = _filled(table, _dfdc(kept, notes))
    table = _filled(table, facts[["label", "forgery", "split"]])
    videos = facts.index[facts["is_video"]]
    names = names_of([str(files[row]) for row in facts.index], list(tops.values()))
    bare = pd.Series(names, facts.index, "str")[videos].str.replace(r"\.\w+$", "", regex=True)
    table = _filled(table, bare.to_frame("video"))
    if "label" in table and "video" in table:
        table = _filled(table, _originals(table.loc[videos]))
    for own, found in [(facts.index, lists)] if lists else _own_lists(facts.loc[videos]):
        if not lists and "split" in table and table.loc[own, "split"].notna().all():
            continue
        table = _with_lists(table, own, found, notes)
    positions = table.index.tolist()
    return Listing(
        table.reset_index(drop=True),
        [listing.files[row] for row in positions],
        list(dict.fromkeys(notes)),
        [listing.tops[row] for row in positions],
    )


def names_of(files: Sequence[str], tops: Sequence[Path | None]) -> list[str]:
    """Return the files' paths below the folder that holds all inputs."""
    whole = list(map(os.path.abspath, files))
    folders = {*map(os.path.dirname, whole), *map(os.path.abspath, set(filter(None, tops)))}
    shared = os.path.commonpath(list(folders)) if folders else ""
    return [printable(file[len(shared) :].lstrip(os.sep).replace(os.sep, "/")) for file in whole]


def _folder_facts(
    meanings: Mapping[str, str] | None, folder: Path, top: Path | None
) -> dict[str, Any]:
    """`home` is the folder of FF++ or Celeb-DF, whose own names count anywhere in a path.

    Common words count only from the folder that the user named, since `deepfakes/` above it may
    hold everything.
    """
    parts = [part.lower() for part in folder.parts]
    named = parts[len((top or folder).parts) - 1 :]
    facts: dict[str, Any] = dict.fromkeys(("label", "forgery", "home", "family", "compression"))
    facts["split"] = next(filter(None, map(split_named, reversed(named))), None)
    facts["is_mask"] = any(part in NOT_DATA for part in named[1:])
    for depth, part in reversed(list(enumerate(parts))):
        below, home = parts[depth + 1 :], Path(*folder.parts[:depth])
        if found := _FFPP.fullmatch(part):
            is_fake, source = found[1] == "manipulated", next(iter(below), None)
            is_dfd = part.startswith("dfd") or source in ("actors", "deepfakedetection")
            return facts | {
                "label": int(is_fake),
                "forgery": source if is_fake else None,
                "home": home,
                "family": "dfd" if is_dfd else "ffpp",
                "compression": next((p for p in below if p in COMPRESSIONS), None),
                "is_mask": "masks" in below,
            }
        if part in _CELEBDF:
            return facts | {"label": _CELEBDF[part], "home": home, "family": "celebdf"}
    if len(named) > 1 and named[0].startswith("deepfake"):
        named[0] = ""
    method = next((part for part in reversed(named) if part in FFPP_METHODS), None)
    own, *inner = (class_named(p, meanings) or ("fake" if p == method else None) for p in named)
    # The named folder counts last. Those in it that disagree, as in `fake/original`, give no label.
    classes = (set(inner) - {None}) or ({own} - {None})
    is_fake = "fake" in classes
    labelled = {"label": int(is_fake), "forgery": method if is_fake else None}
    return facts | (labelled if len(classes) == 1 else {})


def _unwanted(found: pd.DataFrame, compression: str | None, notes: list[str]) -> pd.Index:
    """Return the rows that lie in a data set's folders and would only repeat its videos."""
    levels = set(found["compression"][found["is_video"]].dropna())
    if compression and compression not in levels:
        fix = suggest(compression, levels) or "Leave --compression out."
        raise InputError(f"no video lies in a folder {compression!r}.", fix, "--compression")
    chosen = compression or next((level for level in COMPRESSIONS if level in levels), None)
    homes = found["home"][found["is_video"] & ~found["is_mask"]].dropna().unique()
    is_beside = found["home"].isin(homes)
    kinds = {
        "masks or thumbnails are left out": found["is_mask"] & (is_beside | found["home"].isna()),
        "images beside the data set's videos are left out": is_beside & ~found["is_video"],
        f"videos at other compressions than {chosen} are left out; see --compression": (
            found["is_video"] & found["compression"].isin(levels - {chosen})
        ),
    }
    notes += [f"{rows.sum():,} {what}." for what, rows in kinds.items() if rows.any()]
    return found.index[pd.DataFrame(kinds).any(axis=1)]


def _filled(table: pd.DataFrame, found: pd.DataFrame) -> pd.DataFrame:
    """Fill a table's blank cells, and add those columns that hold something."""
    for name in found.columns[found.notna().any()]:
        column = found[name].astype("Int8" if name == "label" else "str").reindex(table.index)
        table = table.assign(**{name: table[name].fillna(column) if name in table else column})
    return table


def _dfdc(files: Mapping[int, Path], notes: list[str]) -> pd.DataFrame:
    by_folder: dict[Path, dict[int, str]] = defaultdict(dict)
    for row, file in files.items():
        if is_video(file.name):
            by_folder[file.parent][row] = file.name
    parts = []
    for folder, names in by_folder.items():
        file = folder / "metadata.json"
        if file.is_file() and is_dfdc_metadata(read_json(file)):
            stated = read_manifest(file).set_index("path").drop(columns="video")
            parts.append(stated.reindex(names.values()).set_axis(list(names)))
            if absent := sum(not (folder / name).exists() for name in stated.index):
                notes.append(f"{file} names {absent:,} videos that are not beside it.")
    return pd.concat(parts) if parts else pd.DataFrame()


def _originals(videos: pd.DataFrame) -> pd.DataFrame:
    pairs = originals(videos.dropna(subset="label"))
    footage = pairs[pairs["is_footage"].astype(bool)].drop_duplicates("fake")
    names = dict(zip(footage["fake"], footage["real"], strict=True))
    return videos["video"].where(videos["label"].fillna(0) == 1).map(names).to_frame("original")


def _own_lists(videos: pd.DataFrame) -> Iterator[tuple[pd.Index, Lists]]:
    """Yield the videos of each data set that brings lists, with them. DFD has none."""
    for (home, family), rows in videos.groupby(["home", "family"], sort=False):
        candidates: list[dict[str, Path]] = []
        if family == "celebdf":
            candidates = [{"test": home / CELEBDF_LIST}]
        if family == "ffpp":
            folders = (home, home / "splits", home / "dataset" / "splits")
            candidates = [{s: f / f"{s}.json" for s in ("train", "val", "test")} for f in folders]
        for files in candidates:
            if lists := {split: [file] for split, file in files.items() if file.is_file()}:
                yield rows.index, lists
                break


def _with_lists(
    table: pd.DataFrame, rows: pd.Index, lists: Lists, notes: list[str]
) -> pd.DataFrame:
    own = table.loc[rows]
    names = own["video"].fillna(own["path"]) if "video" in own else own["path"]
    listed, remarks = assign_splits(own.assign(video=names.map(bare_name), row=rows), lists)
    files = ", ".join(str(file) for files in lists.values() for file in files)
    notes += [
        f"Splits are read from {files}.",
        *(r.replace(" rows ", " files ", 1) for r in remarks),
    ]
    splits = listed.set_index("row")["split"]
    table = table.drop(index=rows.difference(splits.index))
    splits = splits.reindex(table.index)
    return table.assign(split=splits.fillna(table["split"]) if "split" in table else splits)
