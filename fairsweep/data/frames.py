"""Telling from their paths which images are frames of one video, where no column says so."""

import posixpath
import re
from collections.abc import Iterator
from functools import partial

import pandas as pd

from fairsweep.data.cells import extract, map_distinct
from fairsweep.data.footage import CLASS_NAMES, IMAGE_ENDING, without_number
from fairsweep.data.spellings import VIDEO_ENDING
from fairsweep.errors import InputError

NONE = (
    "none"  # in `columns`: no column stands for ours. Of `video`, it says that images are stills.
)
# A column of what may be videos. It leaves the table before that is stored or written.
POSSIBLE_VIDEO = "possible video"
_PLACE = "folder of the image"
FEWEST_NUMBERED, FEWEST_WORDS = 3, 12  # fewer folders than this are sources or generators
SURELY_NUMBERED, SURELY_WORDS = 8, 50
MOST_FRAMES = 500  # larger folders may as well be shards of stills
LEAST_SHARE = 0.2  # of rows; among many stills, a few names look related by chance
MOST_LEVELS = 4
_BEFORE_NUMBER = r"[-_. ](?:(?:frame|face|crop)[-_]?|f)?|frame[-_]?"
_VIDEO_HEADER = r"(?:.*_)?(?:vid|video|clip)_?(?:id|name|file|filename|path)?"
_WRAPPER = r"(?i)/(?:frames?|faces?|crops?|images?|imgs?|aligned)$"
_SPLIT = r"(?:train|val|valid|validation|dev|test)(?:ing)?"
_COLLECTION = (
    rf"(?i)(?:[01]_|{_SPLIT}[-_])?(?:real|fake)s?|{_SPLIT}|{CLASS_NAMES}|c[0-9]{{1,2}}|"
    r"[a-z]*gan[-_v0-9]*(?:xl)?|.*diffusion.*|sd[-_v.0-9]*(?:xl)?|(?:dall|midjourney|ffhq|celeba).*"
)
_SAY_WHAT_A_VIDEO_IS = (
    "Say what a video is, with --column video=WHAT or `columns: {video: WHAT}`: a column, "
    "`folder`, `folder_name` (wherever it lies), `prefix` (the file's name without its last "
    f"number), or `{NONE}` for stills. `folder:2` is the folder above, and `prefix:2` drops two "
    f"numbers. Or fill in a `video` column, with `{NONE}` for each still."
)


def folders(paths: pd.Series, level: int = 1) -> pd.Series:
    """Return the folder `level` steps above each image. One such as `frames` is no step."""
    for _ in range(level):
        paths = extract(paths, r"^(?P<found>.+)/").str.replace(_WRAPPER, "", regex=True)
    return paths


def folder_names(paths: pd.Series, level: int = 1) -> pd.Series:
    return _last_part(folders(paths, level))


def prefixes(paths: pd.Series, level: int = 1) -> pd.Series:
    """Return each image's path without the last `level` numbers, such as a frame's and a face's."""
    return without_number(paths, _BEFORE_NUMBER, level)


def _rule(name: str, level: int) -> str:
    return name if level == 1 else f"{name}:{level}"


_LEVELS = range(1, MOST_LEVELS + 1)
FROM_PATH = {
    _rule(name, level): partial(part, level=level)
    for name, part in {"folder": folders, "folder_name": folder_names, "prefix": prefixes}.items()
    for level in _LEVELS
}


def from_path(paths: pd.Series | None, rule: str, column: str) -> pd.Series:
    """Return what one of the rules in FROM_PATH makes of each path, to stand for a column."""
    found = None if paths is None else FROM_PATH[rule](paths)
    if paths is None or found is None or found.isna().all():
        cause = f"no image's path has a {rule} to stand for `{column}`."
        raise InputError(cause, "A folder is `a` in a/7.png, and a prefix is `a` in a_7.png.")
    named = found[~paths.duplicated()].dropna()
    if column == "video" and len(named) > 1 and named.duplicated(keep=False).mean() < LEAST_SHARE:
        cause = f"`{rule}` makes each image a video of its own, such as {named.iloc[0]!r}."
        raise InputError(cause, _SAY_WHAT_A_VIDEO_IS)
    return found


def with_videos(
    table: pd.DataFrame, is_open: pd.Series, *, are_listed: bool = False
) -> tuple[pd.DataFrame, list[str]]:
    """Fill `video` in those open rows whose folders plainly are videos, and return notes.

    POSSIBLE_VIDEO gets whatever may be a video, with the rule that found it. Namesakes below
    different splits' folders are one. `are_listed` says that lists have named the folders.
    """
    places = extract(table["path"], r"^(?P<found>.*/)").fillna("")
    # A named row may lie beside the other frames of its video.
    rows = table[places.isin(places[is_open].unique())].assign(**{_PLACE: places})
    possible, notes = pd.Series(index=table.index, dtype="str"), []
    for rule, names in _guesses(rows, are_listed):
        names = names[is_open[names.index].groupby(names, sort=False).transform("any")]
        if possible[names.index].notna().all():
            continue
        is_best = possible.isna().all()
        if rule == "folder" and is_best and len(videos := _plain_videos(rows, names, are_listed)):
            named = table.get("video", possible)
            videos = _below_shared_folder(videos, places if "video" in table else videos)
            table = table.assign(video=named.fillna(videos[is_open[videos.index]]))
            notes.append(
                f"No `video` cell names them, so each of {videos.nunique():,} folders is taken as "
                f"a video. For stills, set `columns: {{video: {NONE}}}` (--column video={NONE})."
            )
        unsplit = _below_shared_folder(names, names)
        unsplit = unsplit.str.replace(rf"(?i)(^|/){_SPLIT}/", r"\1", regex=True)
        possible = possible.fillna("'" + unsplit + f"' (by {rule})")
    return table.assign(**{POSSIBLE_VIDEO: possible}) if possible.notna().any() else table, notes


def video_question(possible: pd.Series | None, splits: pd.Series) -> InputError | None:
    """Ask what a video is, if the splits divide something that may be one."""
    if possible is None:
        return None
    spread = splits.groupby(possible, sort=False).nunique()
    if (divided := spread.index[spread > 1]).empty:
        return None
    cause = (
        f"there is no `video` column, or it has blank cells, and {len(divided):,} sets of images "
        f"that may be frames of one video, such as {divided[0]}, would lie in several splits."
    )
    return InputError(cause, _SAY_WHAT_A_VIDEO_IS, key="columns")


def _guesses(rows: pd.DataFrame, are_listed: bool) -> Iterator[tuple[str, pd.Series]]:
    """Yield each rule that gathers rows as videos would, with its names, the likeliest first."""
    codes, places = pd.factorize(rows[_PLACE])
    by_folder, by_prefix = {}, {}
    for level in [1] if are_listed else _LEVELS:
        names = folders(pd.Series(places), level).take(codes).set_axis(rows.index)
        by_folder[_rule("folder", level)] = _like_videos(rows, names, are_listed)
    # Folders for a compression or a face's track repeat a few names; those for videos have many.
    yield from sorted(by_folder.items(), key=lambda guess: -len(_distinct_names(guess[1])))
    for column in rows.columns.drop(["path", "video", _PLACE], errors="ignore"):
        cells = rows[column].dropna().head(100).astype("str").str.lower()
        if re.fullmatch(_VIDEO_HEADER, column) or cells.str.contains(VIDEO_ENDING).any():
            yield "its column", _like_videos(rows, rows[column])
    for level in _LEVELS:
        names = prefixes(rows["path"], level)
        by_prefix[_rule("prefix", level)] = _like_videos(rows, names)
        if names.nunique() < FEWEST_NUMBERED or _size(by_prefix[_rule("prefix", level)]) > 2:
            break
    # One or two images with a prefix may be the faces in one frame.
    yield from reversed(by_prefix.items())


def _like_videos(rows: pd.DataFrame, names: pd.Series, are_listed: bool = False) -> pd.Series:
    """Return the names that are no class, source or group, if many of them gather images."""
    names = names.dropna()
    if not are_listed and (names.is_unique or names.nunique() < FEWEST_NUMBERED):
        return names[:0]
    images, rows = rows["path"].nunique(), rows.loc[names.index]
    last = map_distinct(names, lambda name: name.rpartition("/")[2].lower())
    could_be = ~last.str.fullmatch(_COLLECTION)
    for column in rows.columns.intersection(["forgery", "gender", "race", "skin_tone"]):
        could_be &= last != rows[column]
    labels = rows.get("label", pd.Series(0, rows.index))
    classes = labels.groupby(names, sort=False)
    could_be &= (classes.transform("nunique") == 1) | (classes.transform("size") <= MOST_FRAMES)
    # A still and the fake made from it are no video.
    distinct = pd.DataFrame({"name": names, "label": labels})[could_be & ~rows["path"].duplicated()]
    found = distinct["name"][distinct.duplicated(keep=False)]
    kinds = _distinct_names(found)
    are_many = kinds.str.contains("[0-9]").sum() >= FEWEST_NUMBERED or len(kinds) >= FEWEST_WORDS
    is_common = len(found) >= LEAST_SHARE * images
    return names[could_be] if len(found) and (are_listed or (are_many and is_common)) else names[:0]


def _plain_videos(rows: pd.DataFrame, names: pd.Series, are_listed: bool) -> pd.Series:
    """Return those of the folders that hold one class, if they can be nothing but videos."""
    if "label" in rows:
        names = names[rows["label"][names.index].groupby(names).transform("nunique") == 1]
    if are_listed or names.empty:
        return names
    files = _last_part(rows["path"][names.index].drop_duplicates()).str.lower()
    if files.str.contains(r"frame[-_]?[0-9]").mean() > 0.9:
        return names
    # Videos are named to a scheme, by number or by code. Each generator has a name of its own.
    kinds = _distinct_names(names)
    forms = kinds.str.replace("[0-9]+", "0", regex=True).value_counts()
    lengths = kinds.str.len().value_counts()
    alike = max(forms[forms >= SURELY_NUMBERED].sum(), lengths.max() * (len(kinds) >= SURELY_WORDS))
    # Frames are numbered anew in each folder.
    is_renumbered = files.str.match(f"[0-9_]+{IMAGE_ENDING}") & files.duplicated(keep=False)
    are_frames = _size(names[files.index]) <= MOST_FRAMES and is_renumbered.mean() > 0.5
    return names if are_frames and alike > len(kinds) / 2 else names[:0]


def _size(names: pd.Series) -> float:
    return float(names.value_counts().median())


def _distinct_names(names: pd.Series) -> pd.Series:
    return _last_part(names.drop_duplicates()).drop_duplicates()


def _below_shared_folder(names: pd.Series, among: pd.Series) -> pd.Series:
    """Drop the folders that all `among` start with, so that moving the data changes no name."""
    shared = posixpath.dirname(posixpath.commonprefix([among.min(), among.max()]))
    return names.str[len(shared) :].str.lstrip("/")


def _last_part(paths: pd.Series) -> pd.Series:
    return paths.str.replace("^.*/", "", regex=True)
