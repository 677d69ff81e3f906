"""Telling when two cells name the same video, person or group."""

import re
from collections import defaultdict

import pandas as pd

from fairsweep.data.cells import map_distinct
from fairsweep.errors import InputError

UNIT_COLUMNS = ("video", "identity")
# Only these are no part of a video's name. More would change the videos of stored tables.
_COMMON_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi")
VIDEO_SUFFIXES = (*_COMMON_SUFFIXES, ".3gp", ".mpg", ".mpeg", ".mts", ".flv", ".wmv")
VIDEO_ENDING = f"(?:{'|'.join(map(re.escape, _COMMON_SUFFIXES))})$"
_SYNONYMS: dict[str, dict[str, tuple[str, ...]]] = {
    "gender": {
        "female": ("f", "w", "fem", "woman", "women", "females"),
        "male": ("m", "man", "men", "males"),
    },
    "race": {"white": ("caucasian",), "black": ("africanamerican",), "others": ("other",)},
}
_HEADER_WORDS = {"sex": "gender", "gender": "gender", "race": "race", "ethnicity": "race"}


def is_video(file: str) -> bool:
    return file.lower().endswith(VIDEO_SUFFIXES)


def name_key(name: str) -> str:
    """Return what is equal for two names of one video or identity.

    Case, a video file's ending and the zeros that a spreadsheet drops do not count. Folders do:
    FF++'s methods give different videos the same name.
    """
    key = name.lower().replace("\\", "/")
    key = re.sub(VIDEO_ENDING, "", key) if "." in key else key
    return key.lstrip("0") or "0" if key.isdigit() else key


def name_keys(names: pd.Series) -> pd.Series:
    return map_distinct(names, name_key)


def with_one_name(names: pd.Series) -> pd.Series:
    """Give each video or identity its first spelling, which leaves a tidy column as it is."""
    codes, distinct = pd.factorize(names)
    spellings = pd.Series(distinct)
    keys = name_keys(spellings)
    if keys.is_unique:
        return names
    first = spellings.groupby(keys, sort=False).transform("first")
    return pd.Series(first.array.take(codes, allow_fill=True), names.index, name=names.name)


def kind_of(column: str) -> str | None:
    """Return `gender` or `race` for a header that means one, such as `perceived_sex`."""
    return _HEADER_WORDS.get(column.rpartition("_")[2])


def with_one_spelling(groups: pd.Series, column: str) -> pd.Series:
    """Merge the spellings of each group. A column with one for each keeps its own."""
    known = _SYNONYMS.get(kind_of(column) or "", {})
    synonyms = {word: name for name, words in known.items() for word in words}
    spellings = defaultdict(list)
    for value in sorted(groups.dropna().unique()):
        word = re.sub(r"(?<=[a-z])[ _.-]+(?=[a-z]|$)", "", value)
        spellings[synonyms.get(word, word)].append(value)
    _refuse_codes_among_words(spellings, column)
    if all(len(values) == 1 for values in spellings.values()):
        return groups
    merged = {
        value: name if name in synonyms.values() else values[0]
        for name, values in spellings.items()
        for value in values
    }
    return map_distinct(groups, merged.get)


def _refuse_codes_among_words(spellings: dict[str, list[str]], column: str) -> None:
    # Neither Roman numerals nor `unknown` beside codes are a second way of writing.
    words = [name for name in spellings if name.isalpha() and len(name) > 3]
    words = [word for word in words if word not in ("unknown", "others", "other", "unsure")]
    for code in spellings:
        is_number = re.fullmatch(r"-?[0-9]+", code)
        for word in words:
            if is_number or (len(code) == 1 and word.startswith(code)):
                raise InputError(
                    f"`{column}` holds both {code!r} and {spellings[word][0]!r}, "
                    "which may or may not be one group.",
                    "Write every group as a word, and leave unknown ones blank.",
                )
