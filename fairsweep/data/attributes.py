"""Attributes: the columns, and crossings of columns, that divide a table into groups."""

import json
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from fairsweep.config.experiment import INTERSECTION
from fairsweep.data.cells import group_name, map_distinct
from fairsweep.data.spellings import UNIT_COLUMNS, kind_of, with_one_name, with_one_spelling
from fairsweep.data.tables import column_name
from fairsweep.errors import InputError, suggest
from fairsweep.metrics.samples import UNKNOWN, Partition, Samples


def default_attributes(table: pd.DataFrame) -> tuple[str, ...]:
    """Return those of gender, race and intersection that the table has.

    Skin tone stands in for race where only it is given, as in AI-Face.
    """
    wanted = ("gender", _race_column(table), INTERSECTION)
    return tuple(attribute for attribute in wanted if has_attribute(table, attribute))


def has_attribute(table: pd.DataFrame, attribute: str) -> bool:
    """Say whether each column that the attribute needs is there, and not wholly blank."""
    return all(_is_filled(table, column) for column in _columns_of(table, attribute))


def partition(table: pd.DataFrame, attribute: str) -> Partition:
    """Divide the rows by a column, by `intersection`, or by a crossing written `a*b`.

    A row with a blank cell in any of the columns gets the code UNKNOWN.
    """
    columns = _columns_of(table, attribute)
    for column in columns:
        if column not in table:
            needed = "" if len(columns) == 1 else f", which {attribute!r} needs"
            fix = suggest(column, set(table.columns) - {"path", "digest", "score"})
            raise InputError(f"the manifest has no column {column!r}{needed}.", fix)
    parts = [_by_value(_groups(table, column)) for column in columns]
    return parts[0] if len(parts) == 1 else _crossed(parts)


def samples_of(table: pd.DataFrame, attributes: Iterable[str]) -> Samples:
    """Return the table's truth as the arrays that metrics take."""
    units = {
        column: _by_value(with_one_name(table[column]) if column in UNIT_COLUMNS else table[column])
        for column in (*UNIT_COLUMNS, "forgery")
        if _is_filled(table, column)
    }
    return Samples(
        is_fake=table["label"].to_numpy() == 1,
        attributes={attribute: partition(table, attribute) for attribute in attributes},
        **units,
    )


def blank_notes(table: pd.DataFrame, attributes: Iterable[str]) -> list[str]:
    """Return a note for each of the attributes' columns that has blank cells."""
    columns = dict.fromkeys(c for attribute in attributes for c in _columns_of(table, attribute))
    return [
        f"`{column}` is blank in {count:,} of {len(table):,} rows. "
        f"They count in pooled results, and in no group of `{column}`."
        for column in columns
        if column in table and (count := int(table[column].isna().sum()))
    ]


def _groups(table: pd.DataFrame, column: str) -> pd.Series:
    groups = map_distinct(table[column], group_name)
    # Our own columns got one spelling when they were read.
    return groups if kind_of(column) in (None, column) else with_one_spelling(groups, column)


def _is_filled(table: pd.DataFrame, column: str) -> bool:
    return column in table and bool(table[column].notna().any())


def _race_column(table: pd.DataFrame) -> str:
    return "skin_tone" if "race" not in table and "skin_tone" in table else "race"


def _columns_of(table: pd.DataFrame, attribute: str) -> list[str]:
    crossing = ["gender", _race_column(table)]
    is_given_whole = INTERSECTION in table and not all(column in table for column in crossing)
    columns = []
    for name in map(column_name, attribute.replace("×", "*").split("*")):
        columns += crossing if name == INTERSECTION and not is_given_whole else [name]
    return list(dict.fromkeys(columns))


def _by_value(column: pd.Series) -> Partition:
    codes, names = pd.factorize(column, sort=True)
    return Partition(codes.astype(np.int32), tuple(map(str, names.tolist())))


def _crossed(parts: Sequence[Partition]) -> Partition:
    is_known = np.logical_and.reduce([part.codes != UNKNOWN for part in parts])
    cell = np.zeros(is_known.sum(), dtype=np.int64)
    for part in parts:
        cell = pd.factorize(cell * len(part.names) + part.codes[is_known])[0]
    example_rows = np.flatnonzero(is_known)[np.unique(cell, return_index=True)[1]]
    values = [[part.names[part.codes[row]] for part in parts] for row in example_rows]
    names = ["-".join(value) for value in values]
    if len(set(names)) < len(names):  # as with a-b × c and a × b-c
        names = ["-".join(json.dumps(v, ensure_ascii=False) for v in value) for value in values]
    by_name = _by_value(pd.Series(names, dtype="str"))
    codes = np.full(len(is_known), UNKNOWN, dtype=np.int32)
    codes[is_known] = by_name.codes[cell]
    return Partition(codes, by_name.names)
