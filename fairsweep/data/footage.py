"""What the public data sets' file names say about videos and forgery methods."""

import re
from collections import defaultdict

import pandas as pd

from fairsweep.data.cells import extract, map_distinct
from fairsweep.data.spellings import VIDEO_ENDING, name_key

FFPP_METHODS = ("deepfakes", "face2face", "faceswap", "neuraltextures", "faceshifter")
CLASS_NAMES = "|".join((*FFPP_METHODS, "youtube-real", "youtube", "celeb-real", "celeb-synthesis"))
IMAGE_ENDING = r"\.[a-z]+(?:\.png)?$"  # the crop of 7.jpg is 7.jpg.png
_BEFORE_NAME = re.compile(rf"^(?:\d+_)?(?:{CLASS_NAMES})_|^\d_(?=\d\d(?:_\d\d)?__)")
# A fake's name, and the names of the real videos that it was made from, its footage first.
_ORIGINALS = (
    (re.compile(r"(\d{3})_(\d{3})"), (r"\1", r"\2")),  # FF++
    (re.compile(r"(id\d+)_id\d+_(\d+)"), (r"\1_\2",)),  # Celeb-DF
    (re.compile(r"(\d+)_\d+__(.+)__.+"), (r"\1__\2",)),  # DFD
    (re.compile(r"(.+)_fake"), (r"\1",)),  # UADFV
)
# What any data set may call its videos: a short word or common ones, and a number or two.
_COMMON_NAME = (
    r"(?:real|fake|video|clip|sample|subject|person|scene|train|test|[-_ ])*[a-z]{0,3}[-_ ]?"
    r"(?:[0-9]+|[0-9]{1,2}[-_][a-z]*[0-9]{1,4})(?:[-_](?:real|fake))?"
)
_FAMILIES = {
    "ffpp": r"ff\+\+|ffpp|faceforensics",
    "dfdc": r"dfdc",
    "celebdf": r"celeb[-_]?df|celeb-real|celeb-synthesis|youtube-real",
    "dfd": r"dfd|deepfakedetection",
}


def without_number(paths: pd.Series, before: str, count: int = 1) -> pd.Series:
    """Return each path without its ending and last numbers, each of which follows `before`."""
    numbers = rf"(?:(?:{before})[0-9]+){{{count}}}"
    return extract(paths, rf"(?i)^(?P<found>.*?[^/]){numbers}{IMAGE_ENDING}")


def videos_from_frames(paths: pd.Series) -> pd.Series:
    """Return each file's name without its `_<frame>.png`, where it has one."""
    return without_number(extract(paths, "(?P<found>[^/]+)$"), "_")


def methods_from_paths(paths: pd.Series) -> pd.Series:
    """Return the FF++ method that each file's name holds, if any."""
    # Not in folders: the annotation files keep every data set under `deepfakes/`.
    methods = "|".join(FFPP_METHODS)
    return extract(paths, rf"(?i)(?:^|[/_])(?P<found>{methods})_[^/]*$").str.lower()


def families_from_paths(paths: pd.Series) -> pd.Series:
    """Return the video data set that each path names last: ffpp, dfdc, celebdf or dfd."""
    names = "|".join(_FAMILIES.values())
    found = extract(paths, rf"(?i)^(?:.*[/_ -])?(?P<found>{names})(?:[^a-z]|v[0-9])")
    return map_distinct(
        found, lambda name: next(f for f, p in _FAMILIES.items() if re.fullmatch(p, name.lower()))
    )


def bare_name(video: str) -> str:
    """Return a video's name as its data set gives it: `0_Deepfakes_300_304` is `300_304`."""
    return name_key(_BEFORE_NAME.sub("", name_key(video).rpartition("/")[2]))


def are_same_videos(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    """Say whether two data sets share names that chance does not explain, with the same labels."""
    if "video" not in first or "video" not in second:
        return False
    ours, theirs = (
        rows["label"].groupby(map_distinct(rows["video"], bare_name)).max()
        for rows in (first, second)
    )
    shared = ours.index.intersection(theirs.index)
    shared = shared[~shared.str.fullmatch(_COMMON_NAME)]
    return bool((ours[shared] == theirs[shared]).mean() > 0.9)


def originals(table: pd.DataFrame) -> pd.DataFrame:
    """Return the pairs (`fake`, `real`) of the table's videos in which one came from the other.

    An `original` column says so, as in DFDC, or else the names do. `is_footage` is false where the
    real video only gave its face.
    """
    videos = table[["video", "label"]].dropna().drop_duplicates()
    reals, fakes = (videos["video"][videos["label"] == label].tolist() for label in (0, 1))
    reals_by_name = defaultdict(list)
    for video in reals:
        reals_by_name[bare_name(video)].append(video)
    pairs = [
        (fake, real, position == 0)
        for fake in fakes
        for position, name in enumerate(_original_names(bare_name(fake)))
        for real in reals_by_name.get(bare_name(name), ())
    ]
    pairs += [
        (fake, real, True)
        for fake, name in stated_originals(table).itertuples(index=False)
        for real in reals_by_name.get(name, ())
    ]
    return pd.DataFrame(list(dict.fromkeys(pairs)), columns=["fake", "real", "is_footage"])


def stated_originals(table: pd.DataFrame) -> pd.DataFrame:
    """Return each fake `video` and the bare name of its `original`, if those are videos."""
    stated = table.reindex(columns=["video", "original"])[table["label"] == 1]
    stated = stated.dropna().drop_duplicates().astype("str")
    if stated.empty:
        return stated
    names = map_distinct(stated["original"], bare_name)
    known = set(map(bare_name, table["video"].dropna().unique()))
    are_videos = (
        stated["original"].str.contains(VIDEO_ENDING).any() or names.isin(known).mean() > 0.5
    )
    return stated.assign(original=names) if are_videos else stated[:0]


def _original_names(fake: str) -> list[str]:
    for pattern, templates in _ORIGINALS:
        if found := pattern.fullmatch(fake):
            return [found.expand(template) for template in templates]
    return []
