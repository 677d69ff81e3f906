"""A folder of images as a table: its subfolders give the classes and the splits."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from fairsweep.data.cells import SPLIT_NAMES, code_of
from fairsweep.data.labels import CLASS_OF_WORD, meanings_of
from fairsweep.data.spellings import VIDEO_SUFFIXES, is_video
from fairsweep.errors import InputError

OWN_MANIFEST = "manifest.csv"
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp"),
    *(".tif", ".tiff", ".gif", ".avif", ".heic"),
)
MEDIA_SUFFIXES = IMAGE_SUFFIXES + VIDEO_SUFFIXES
# DeepfakeBench keeps masks, which are images too, beside the frames. The rest are thumbnails.
NOT_DATA = ("masks", "landmarks", "__macosx", "@eadir")
_SPLIT = "|".join(SPLIT_NAMES)
_MEDIA = "(?:image|video|face|frame|sequence)s?"
_CLASS_FOLDER = re.compile(
    rf"(?:(?:[01]|{_SPLIT}|{_MEDIA}|celeb|youtube)[-_ ])?({'|'.join(CLASS_OF_WORD)}|spoof)s?"
    rf"(?:[-_ ](?:{_SPLIT}|{_MEDIA}))?"
)
_SPLIT_FOLDER = re.compile(rf"(?:(?:real|fake)[-_ ])?({_SPLIT})(?:[-_ ]?(?:set|data|real|fake))?")


def read_folder(folder: Path, labels: Mapping[str, Any] | None) -> tuple[pd.DataFrame, list[str]]:
    """Return each image's `path` below the folder, its `label` and any `split`, and notes.

    `labels` gives the names of the class folders where they are not the usual ones.
    """
    class_of = partial(class_named, meanings=meanings_of(labels) if labels else None)
    whole = Path(os.path.abspath(folder))  # noqa: PTH100 (a link's own name counts)
    own_class = class_of(whole.name)
    own_split = _only(split_named, [whole.parent.name, whole.name]) if own_class else None
    rows, left_out, has_videos = [], Counter[str](), False
    for parts, files in _walk(folder, (), ()):
        images = [file for file in files if file.lower().endswith(IMAGE_SUFFIXES)]
        has_videos = has_videos or any(map(is_video, files))
        left_out["are not named like images"] += len(files) - len(images)
        if not images:
            continue
        label = _only(class_of, parts) or own_class
        if any(part.lower() in NOT_DATA for part in parts):
            left_out["are masks, landmarks or thumbnails"] += len(images)
        elif label:
            split = _only(split_named, parts) or own_split or ""
            rows += [("/".join((*parts, image)), label, split) for image in images]
        elif labels or not parts:
            left_out["are in no class folder"] += len(images)
        else:
            raise _no_class(f"the images in {'/'.join(parts)} are")
    if not rows and left_out["are in no class folder"]:
        raise _no_class("its images are")
    if not rows:
        fix = f"Images are found by their endings: {' '.join(IMAGE_SUFFIXES)}."
        extract = "Turn its videos into face crops with `fairsweep data extract`."
        raise InputError("this folder holds no images.", extract if has_videos else fix)
    notes = [
        f"{count:,} files in {whole.name} {why}, and are left out."
        for why, count in left_out.items()
        if count
    ]
    return _table(rows), notes


def _table(rows: list[tuple[str, str, str]]) -> pd.DataFrame:
    try:
        table = pd.DataFrame(rows, range(1, len(rows) + 1), ["path", "label", "split"], dtype="str")
    except UnicodeEncodeError as error:
        raise InputError(f"the name {error.object!a} is not UTF-8.", "Rename it.") from None
    if (is_unsplit := table["split"] == "").all():
        return table.drop(columns="split")
    if is_unsplit.any():
        cause = f"{table['path'][is_unsplit.idxmax()]} is in no split's folder, and others are."
        raise InputError(cause, "Move it to train, val or test, or give each folder as SPLIT=DIR.")
    return table


def _no_class(what: str) -> InputError:
    fix = (
        "Put images below folders called real and fake, or name your class folders in `labels`, "
        "as in --labels real=ffhq,fake=stylegan,fake=sdxl."
    )
    return InputError(f"{what} in no class folder.", fix)


def class_named(name: str, meanings: Mapping[str, str] | None) -> str | None:
    """Return `real` or `fake`, if a folder's name says so."""
    if meanings:
        return meanings.get(code_of(name))
    found = _CLASS_FOLDER.fullmatch(name.lower())
    return CLASS_OF_WORD.get(found[1], "fake") if found else None


def split_named(name: str) -> str | None:
    found = _SPLIT_FOLDER.fullmatch(name.lower())
    return SPLIT_NAMES[found[1]] if found else None


def _only(meaning_of: Callable[[str], str | None], parts: Sequence[str]) -> str | None:
    meanings = set(filter(None, map(meaning_of, parts)))
    if len(meanings) > 1:
        cause = f"the folder {'/'.join(parts)} says both {' and '.join(sorted(meanings))}."
        raise InputError(cause, "Rename one of those folders, or give the inner ones.")
    return next(iter(meanings), None)


def _walk(
    folder: Path, parts: tuple[str, ...], above: tuple[int, ...]
) -> Iterator[tuple[tuple[str, ...], list[str]]]:
    """Yield each folder's visible files by name. Links are followed, unless they lead back up."""
    try:
        status = folder.stat()
        entries = sorted((e.name, e.is_dir()) for e in os.scandir(folder) if e.name[0] != ".")
    except OSError as error:
        raise InputError(f"cannot list {folder}: {error.strerror}.", "Check its rights.") from None
    if (identity := hash((status.st_dev, status.st_ino))) in above:
        return
    yield parts, [name for name, is_folder in entries if not is_folder]
    for name, is_folder in entries:
        if is_folder:
            yield from _walk(folder / name, (*parts, name), (*above, identity))
