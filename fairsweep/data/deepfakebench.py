"""DeepfakeBench's JSON index: data set, class, split, perhaps compression, video, frames."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from fairsweep.data.cells import SPLIT_NAMES
from fairsweep.data.footage import FFPP_METHODS
from fairsweep.errors import InputError, suggest

COMPRESSIONS = ("c23", "c40", "raw")  # in order of preference
METHODS = dict(zip(("ff-df", "ff-f2f", "ff-fs", "ff-nt", "ff-fh"), FFPP_METHODS, strict=True))
_LAYOUT = '{data set: {class: {split: {video: {"label": class, "frames": [path, ...]}}}}}'


def read_index(document: Any, compression: str | None) -> tuple[pd.DataFrame, list[str]]:
    """Return one row of text per frame, and notes."""
    blocks = [
        (f"{dataset}.{kind}.{split}", split, videos)
        for dataset, kinds in _entries(document, "")
        for kind, splits in _entries(kinds, dataset)
        for split, videos in _entries(splits, f"{dataset}.{kind}")
    ]
    offered = [c for c in COMPRESSIONS if any(c in dict(_entries(v, w)) for w, _, v in blocks)]
    if compression and offered and compression not in offered:
        raise InputError(f"there are no {compression!r} frames.", suggest(compression, offered))
    chosen = compression or next(iter(offered), None)
    notes = []
    if len(offered) > 1:
        notes.append(f"Of {', '.join(offered)}, {chosen} is read; `compression` chooses.")
    rows = []
    for where, split, videos in blocks:
        if split.lower() not in SPLIT_NAMES:
            raise _not_an_index(where)
        if videos.keys() & COMPRESSIONS:
            videos = videos.get(chosen, {})
        rows += [(*row, split) for row in _frames(videos, where)]
    if not rows:
        raise InputError("the index names no frames.", f"It should be {_LAYOUT}.")
    columns = ["path", "label", "video", "forgery", "split"]
    return pd.DataFrame(rows, columns=columns, dtype="str"), notes


def _entries(block: Any, where: str) -> list[tuple[str, Any]]:
    if not isinstance(block, dict):
        raise _not_an_index(where)
    return list(block.items())


def _not_an_index(where: str) -> InputError:
    return InputError("this is not a DeepfakeBench index.", f"It should be {_LAYOUT}.", key=where)


def _frames(block: Any, where: str) -> Iterator[tuple[str, str, str, str | None]]:
    videos: dict[str, Any] = dict(_entries(block, where))
    if isinstance(videos.get("frames"), list):
        # The index builder can leave one video's keys where the names of videos belong.
        videos[""] = {key: videos.pop(key, None) for key in ("label", "frames", "masks")}
    for name, video in videos.items():
        fields = dict(_entries(video, f"{where}.{name}"))
        kind, frames = fields.get("label"), fields.get("frames")
        if not isinstance(kind, str) or not isinstance(frames, list):
            raise _not_an_index(f"{where}.{name}")
        if not all(map(isinstance, frames, itertools.repeat(str))):
            raise _not_an_index(f"{where}.{name}.frames")
        label, method = _label(kind, f"{where}.{name}"), METHODS.get(kind.lower())
        for frame in frames:
            folder = name or frame.replace("\\", "/").rpartition("/")[0].rpartition("/")[2]
            # FF++'s methods share folder names, so the class is part of a video's name.
            yield frame, label, f"{kind}/{folder}", method


def _label(kind: str, where: str) -> str:
    name = kind.lower().replace("deepfake", "")
    # A word of its own outweighs a part of one, as in `whichisreal_Fake`.
    words = {"real", "fake", "synthesis"}.intersection(re.split("[^a-z]+", name)) or name
    is_real, is_fake = "real" in words, "fake" in words or "synthesis" in words or name in METHODS
    if is_real == is_fake:
        fix = "Put either `real` or `fake` in its name."
        raise InputError(f"the class {kind!r} is neither plainly real nor fake.", fix, key=where)
    return "real" if is_real else "fake"
