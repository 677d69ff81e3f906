"""Groups that a manifest does not name: those of a second table, and bins of a number."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fairsweep.data.cells import extract, map_distinct, plain_name
from fairsweep.data.frames import FROM_PATH, NONE
from fairsweep.data.manifest import read_manifest
from fairsweep.data.spellings import name_keys
from fairsweep.data.tables import column_name
from fairsweep.errors import InputError, suggest

KEYS = ("path", "video", "identity")


def read_group_table(file: Path, columns: Mapping[str, str]) -> pd.DataFrame:
    """Read a table of groups under those of the data set's `columns` that it has."""
    own = {ours: name for ours, name in columns.items() if name not in (NONE, *FROM_PATH)}
    own |= {"label": NONE, "split": NONE}
    table = read_manifest(
        file, need_path=False, need_label=False, columns=own, elsewhere=own.values()
    )
    return table.drop(columns=["former_label", "former_split"], errors="ignore")


def with_groups(
    table: pd.DataFrame, groups: pd.DataFrame, key: str | None, file: Path
) -> tuple[pd.DataFrame, list[str]]:
    """Add the columns of `groups` to the rows that have its `key`, and return notes."""
    shared = [name for name in ([key] if key else KEYS) if name in table and name in groups]
    if not shared:
        cause = f"this table and the manifest share no {key or 'path, video or identity'} column."
        fix = "Name yours in `columns`, as in --column identity=person or --column video=folder."
        raise InputError(cause, fix, file)
    key = shared[0]
    added = [name for name in groups if name not in KEYS or name not in table]
    groups = groups[groups[key].notna()]
    theirs = _comparable(groups[key], key).str.replace(r"^(?:\.{0,2}/)+", "", regex=True)
    by_key = groups[added].groupby(theirs, sort=False)
    for name, counts in by_key.nunique().items():
        if (counts > 1).any():
            cause = f"the {key} {counts.idxmax()!r} has several values of `{name}`."
            raise InputError(cause, "Keep one for each, or remove that column.", file)
    matched = _matches(_comparable(table[key], key), theirs, key, file)
    if matched.isna().all():
        ours = table[key].dropna().iloc[0]
        cause = f"it names no {key} of the manifest: {groups[key].iloc[0]!r} is not like {ours!r}."
        raise InputError(cause, "Write them alike, or choose another column with `join_on`.", file)
    notes = [f"{', '.join(added)}: from {file.name}, by {key}."]
    if count := matched.isna().sum():
        example = table["path"][matched.isna()].iloc[0]
        notes.append(f"{count:,} rows are not in {file.name}, such as {example}.")
    if displaced := {name: f"former_{name}" for name in added if name in table}:
        notes.append(f"The manifest's own are kept as {', '.join(displaced.values())}.")
    joined = by_key.first().reindex(matched).set_axis(table.index)
    return pd.concat([table.rename(columns=displaced), joined], axis=1), notes


def with_bins(table: pd.DataFrame, bins: Mapping[str, Sequence[float]]) -> pd.DataFrame:
    """Turn each named column of numbers into groups, of which each edge starts one."""
    for written, edges in bins.items():
        name, key = column_name(written), f"bins.{written}"
        if name not in table or name in ("label", "split", *KEYS):
            raise InputError(f"there is no column {name!r} to bin.", suggest(name, table), key=key)
        # A comma before three digits may as well divide thousands.
        text = table[name].str.replace(r",([0-9]{1,2})$", r".\1", regex=True)
        numbers = pd.to_numeric(text, errors="coerce").to_numpy(float, na_value=np.nan)
        is_wrong = text.notna() & (~np.isfinite(numbers) | ((name == "age") & (numbers < 0)))
        if is_wrong.any():
            row = table[is_wrong].iloc[0]
            cause = f"`{name}` of {row['path']} is {row[name]!r}, which cannot be binned."
            raise InputError(cause, "Write a number, or leave the cell blank.", key=key)
        edges = sorted(set(edges))
        words = [f"{edge:g}" for edge in edges]
        between = (f"{low} to under {high}" for low, high in itertools.pairwise(words))
        names = pd.array([f"under {words[0]}", *between, f"{words[-1]} and over"], dtype="str")
        binned = pd.Series(names.take(np.digitize(numbers, edges)), table.index).where(text.notna())
        table = table.assign(**{f"former_{name}": table[name], name: binned})
    return table


def _comparable(names: pd.Series, key: str) -> pd.Series:
    if key != "path":
        return name_keys(names)
    is_ascii = names.str.isascii()  # macOS stores accents apart from their letters
    return names if is_ascii.all() else names.where(is_ascii, map_distinct(names, plain_name))


def _matches(ours: pd.Series, theirs: pd.Series, key: str, file: Path) -> pd.Series:
    """Return the longest of their names with which each of ours ends, in whole folders."""
    matched = pd.Series(index=ours.index, dtype="str")
    known = pd.Index(theirs.unique())
    for depth in sorted(known.str.count("/").unique(), reverse=True):
        ends = extract(ours, rf"(?:^|/)(?P<found>(?:[^/]*/){{{depth}}}[^/]*)$")
        ends = ends if key == "path" else name_keys(ends)
        matched = matched.fillna(ends.where(known.get_indexer(ends) >= 0))
    pairs = pd.DataFrame({"ours": ours, "theirs": matched}).dropna().drop_duplicates()
    if (is_shared := pairs["theirs"].duplicated(keep=False)).any():
        name = pairs["theirs"][is_shared].iloc[0]
        first, second = pairs["ours"][pairs["theirs"] == name].iloc[:2]
        cause = f"the {key} {name!r} could be {first!r} or {second!r}."
        raise InputError(cause, "Write enough of its folders to tell them apart.", file)
    return matched
