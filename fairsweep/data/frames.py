"""Telling from their paths which images are frames of one video, where no column says so."""

import posixpath

import pandas as pd

from fairsweep.data.cells import extract, map_distinct
from fairsweep.data.footage import CLASS_NAMES
from fairsweep.errors import InputError

NONE = (
    "none"  # in `columns`: no column stands for ours. Of `video`, it says that images are stills.
)
# A column of what may be videos. It leaves the table before that is stored or written.
POSSIBLE_VIDEO = "possible video"
FEWEST_NUMBERED, FEWEST_WORDS = 3, 12  # fewer folders than this are sources or generators
SURELY_NUMBERED, SURELY_WORDS = 8, 50
MOST_FRAMES = 500  # larger folders may as well be shards of stills
LEAST_SHARE = 0.2  # of rows; among many stills, a few names look related by chance
_WRAPPER = r"(?i)/(?:frames?|faces?|crops?|images?|imgs?|aligned)$"
_SPLIT = r"(?:train|val|valid|validation|dev|test)(?:ing)?"
_COLLECTION = (
    rf"(?i)(?:[01]_|{_SPLIT}[-_])?(?:real|fake)s?|{_SPLIT}|{CLASS_NAMES}|c[0-9]{{1,2}}|"
    r"[a-z]*gan[-_v0-9]*(?:xl)?|.*diffusion.*|sd[-_v.0-9]*(?:xl)?|(?:dall|midjourney|ffhq|celeba).*"
)


def folders(paths: pd.Series) -> pd.Series:
    """Return each image's folder, or the one above a folder such as `frames`."""
    return extract(paths, r"^(?P<found>.+)/").str.replace(_WRAPPER, "", regex=True)


def prefixes(paths: pd.Series) -> pd.Series:
    """Return each image's path without the frame number at its end."""
    return extract(paths, r"(?i)^(?P<found>.*?[^/])[-_](?:frame[-_]?|f)?[0-9]+\.[a-z]+$")


def folder_names(paths: pd.Series) -> pd.Series:
    return _last_part(folders(paths))


FROM_PATH = {"folder": folders, "folder_name": folder_names, "prefix": prefixes}


def with_videos(
    table: pd.DataFrame, is_open: pd.Series, *, are_listed: bool = False
) -> tuple[pd.DataFrame, list[str]]:
    """Fill `video` in those open rows whose folders plainly are videos, and return notes.

    POSSIBLE_VIDEO gets what may be a video: other folders, files with one prefix, and folders of
    one name below different splits' folders. `are_listed` says that lists have named the folders.
    """
    paths = table["path"].where(is_open)
    for source in (folders, prefixes):
        videos = source(paths)
        videos = videos.where(_could_be_videos(table, videos))
        distinct = videos[~paths.duplicated()].dropna()
        found = distinct[distinct.duplicated(keep=False)]
        if found.empty:
            continue
        names = _last_part(found.drop_duplicates()).drop_duplicates()
        numbered = names.str.contains("[0-9]").sum()
        are_many = numbered >= FEWEST_NUMBERED or len(names) >= FEWEST_WORDS
        if not (are_listed or (are_many and len(found) >= LEAST_SHARE * paths.nunique())):
            continue
        videos = _below_shared_folder(videos)
        unsplit = videos.str.replace(rf"(?i)(^|/){_SPLIT}/", r"\1", regex=True)
        table = table.assign(**{POSSIBLE_VIDEO: unsplit})
        are_very_many = numbered >= SURELY_NUMBERED or len(names) >= SURELY_WORDS
        if source is prefixes or not (are_listed or _are_frames(paths, found, are_very_many)):
            return table, []
        note = (
            f"There is no `video` column, so each of {videos.nunique():,} folders is taken as a "
            f"video. For stills, set `columns: {{video: {NONE}}}` (--column video={NONE})."
        )
        filled = table["video"].fillna(videos) if "video" in table else videos
        return table.assign(video=filled), [note]
    return table, []


def video_question(possible: pd.Series | None, splits: pd.Series) -> InputError | None:
    """Ask what a video is, if the splits divide something that may be one."""
    if possible is None:
        return None
    spread = splits.groupby(possible, sort=False).nunique()
    if (divided := spread.index[spread > 1]).empty:
        return None
    return InputError(
        f"there is no `video` column, and {len(divided):,} sets of images that may be frames of "
        f"one video, such as {divided[0]!r}, would lie in several splits.",
        "Say what a video is, with --column video=WHAT or `columns: {video: WHAT}`: a column, "
        "`folder`, `folder_name` (wherever it lies), `prefix` (the file's name without its frame "
        f"number), or `{NONE}` for stills.",
        key="columns",
    )


def _could_be_videos(table: pd.DataFrame, names: pd.Series) -> pd.Series:
    """Mark the names that gather images of one class, and are no class, source or group."""
    last = map_distinct(names, lambda name: name.rpartition("/")[2].lower())
    could_be = ~last.str.fullmatch(_COLLECTION)
    for column in table.columns.intersection(["forgery", "gender", "race", "skin_tone"]):
        could_be &= last != table[column]
    if "label" in table:
        could_be &= table["label"].groupby(names, sort=False).transform("nunique") == 1
    return could_be


def _are_frames(paths: pd.Series, found: pd.Series, are_very_many: bool) -> bool:
    files = _last_part(paths[found.index]).str.lower()
    if files.str.contains(r"frame[-_]?[0-9]").mean() > 0.9:
        return True
    # Frames are numbered anew in each folder.
    is_renumbered = files.str.fullmatch(r"[0-9_]+\.[a-z]+") & files.duplicated(keep=False)
    are_short = found.value_counts().median() <= MOST_FRAMES
    return bool(are_very_many and are_short and is_renumbered.mean() > 0.5)


def _below_shared_folder(names: pd.Series) -> pd.Series:
    """Drop the folders that all names start with, so that moving the data changes no name."""
    shared = posixpath.dirname(posixpath.commonprefix([names.min(), names.max()]))
    return names.str[len(shared) :].str.lstrip("/")


def _last_part(paths: pd.Series) -> pd.Series:
    return paths.str.replace("^.*/", "", regex=True)
