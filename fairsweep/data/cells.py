"""Turning columns of text, indexed by line number, into labels, codes and numbers."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairsweep.errors import InputError

# How spreadsheets, R, pandas and SQL write an empty cell.
BLANKS = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "<NA>", "NULL", "null", "-")
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff\0"))
_DECIMAL = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"


def map_distinct(column: pd.Series, convert: Callable[[str], Any], dtype: str = "str") -> pd.Series:
    """Convert each distinct value once. Missing cells stay missing."""
    codes, distinct = pd.factorize(column)
    converted = pd.array([convert(value) for value in distinct.tolist()], dtype=dtype)
    return pd.Series(converted.take(codes, allow_fill=True), column.index, name=column.name)


def extract(column: pd.Series, pattern: str) -> pd.Series:
    """Return what the pattern's one group, `(?P<found>...)`, matches in each cell, if anything."""
    # Unlike pandas' own `str.extract`, this does not loop in Python.
    found = pc.struct_field(pc.extract_regex(pa.array(column), pattern), "found")
    return pd.Series(pd.array(found, dtype="str"), column.index)


def plain_name(value: object) -> str:
    """Return a name with one way to write its spaces and accents, and nothing invisible.

    `17.0` is `17`: pandas writes a column of whole numbers so once a cell is blank.
    """
    text = " ".join(unicodedata.normalize("NFC", str(value)).translate(_INVISIBLE).split())
    return text[:-2] if text.endswith((".0", ",0")) and text[:-2].isdecimal() else text


def group_name(value: object) -> str:
    return plain_name(value).lower()


def blank_to_missing(column: pd.Series) -> pd.Series:
    return column.mask(column.isin(BLANKS))


def refuse(is_wrong: pd.Series, column: pd.Series, fix: str) -> None:
    """Raise an InputError that names the first wrong cell, if there is one."""
    count = int(is_wrong.sum())
    if not count:
        return
    line = is_wrong.idxmax()
    what = "is blank" if pd.isna(column[line]) else f"cannot be {column[line]!r:.60}"
    more = f" ({count:,} rows are wrong)" if count > 1 else ""
    raise InputError(f"`{column.name}` {what}{more}.", fix, key=f"line {line}")


def decode(
    column: pd.Series, meanings: Mapping[str, Any], *, fix: str = "", required: bool = False
) -> pd.Series:
    """Return what each code means, as text. `1.0` is the code `1`, and case does not matter."""
    decoded = map_distinct(column, lambda code: meanings.get(code_of(code)))
    is_wrong = decoded.isna() if required else decoded.isna() & column.notna()
    refuse(is_wrong, column, fix or f"Use one of: {', '.join(meanings)}.")
    return decoded


def code_of(cell: str) -> str:
    number = cell.replace(",", ".")
    return f"{float(number):.15g}" if re.fullmatch(_DECIMAL, number) else group_name(cell)


def parse_splits(column: pd.Series) -> pd.Series:
    return decode(column, SPLIT_NAMES, fix="Write train, val or test.", required=True)


def parse_scores(column: pd.Series) -> pd.Series:
    """Return finite numbers, written with decimal points or decimal commas."""
    fix = "Give every row a finite number, such as 0.93 or -2.5, with no thousands separator."
    text = column.str.replace(",", ".", regex=False).str.replace("−", "-", regex=False)
    refuse(~text.str.fullmatch(_DECIMAL), column, fix)
    if column.str.contains(".", regex=False).any():
        # Beside decimal points, 1,234 may mean either of two numbers.
        refuse(column.str.fullmatch(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}"), column, fix)
    scores = pd.Series(pc.cast(pa.array(text), pa.float64()).to_numpy(), column.index)
    refuse(~np.isfinite(scores), column, fix)
    return scores
