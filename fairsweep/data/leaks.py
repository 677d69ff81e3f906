"""Leaks: images, videos or people that two splits share."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field

import pandas as pd

from fairsweep.config.experiment import SPLITS
from fairsweep.data.cells import map_distinct
from fairsweep.data.footage import bare_name
from fairsweep.data.spellings import UNIT_COLUMNS, name_keys

COLUMN_OF_KIND = {"path": "path", "content": "digest", "video": "video", "identity": "identity"}
NEAR_DUPLICATE = "near_duplicate"
# A column of `copy_sets`, which tables have only while they are compared.
COPIES = "copy set"
_NOUNS = {
    "path": ("image path", "image paths"),
    "content": ("image by content", "images by content"),
    NEAR_DUPLICATE: ("near duplicate", "near duplicates"),
    "video": ("video", "videos"),
    "identity": ("identity", "identities"),
}


@dataclass(frozen=True)
class Leak:
    """`count` distinct paths, contents, pictures, videos or identities are in both `splits`."""

    kind: str
    splits: tuple[str, str]
    count: int
    example: str = field(default="", compare=False)

    def __str__(self) -> str:
        noun = _NOUNS[self.kind][self.count != 1]
        return f"{self.splits[0]} and {self.splits[1]} share {self.count:,} {noun}"

    def dump(self) -> dict[str, object]:
        return {"kind": self.kind, "splits": list(self.splits), "count": self.count}


def find_leaks(table: pd.DataFrame) -> list[Leak]:
    """Return what any two splits of one table share."""
    by_split = _by_split(table, SPLITS)
    return [
        leak
        for first, second in itertools.combinations(by_split, 2)
        for leak in _leaks_between(by_split[first], by_split[second], (first, second))
    ]


def find_leaks_into(
    table: pd.DataFrame, trained_on: pd.DataFrame, source: str, *, by_name: bool
) -> list[Leak]:
    """Return what the table's val and test rows share with rows that a model has seen.

    Unrelated data sets reuse names such as `0001`, so videos and identities are compared
    only when `by_name`.
    """
    if not by_name:
        trained_on = trained_on.drop(columns=["video", "identity"], errors="ignore")
    elif "video" in table and "video" in trained_on:
        # Each format dresses a video's name in its own way.
        seen = set(map_distinct(trained_on["video"], bare_name).dropna().unique())
        is_seen = map_distinct(table["video"], bare_name).isin(seen)
        rest = trained_on.drop(columns="video")
        trained_on = pd.concat([rest, table.loc[is_seen, ["video"]]], ignore_index=True)
    return [
        leak
        for split, rows in _by_split(table, ("val", "test")).items()
        for leak in _leaks_between(trained_on, rows, (source, split))
    ]


def compared(table: pd.DataFrame, column: str) -> pd.Series:
    """Return the values that rows have in common if they show one image, video or person."""
    return name_keys(table[column]) if column in UNIT_COLUMNS else table[column]


def leak_in(shared: pd.DataFrame, kind: str, splits: tuple[str, str]) -> Leak:
    column = COLUMN_OF_KIND[kind]
    example = shared["path" if kind == "content" else column].iloc[0]
    return Leak(kind, splits, int(compared(shared, column).nunique()), example)


def is_among(values: pd.Series, others: pd.Series) -> pd.Series:
    """Like `Series.isin`, but false for missing values, and with no Python loop over `others`."""
    codes = pd.factorize(pd.concat([others, values], ignore_index=True))[0]
    own = codes[len(others) :]
    # Codes are given in order of appearance, so those of `others` come first.
    return pd.Series((own >= 0) & (own <= codes[: len(others)].max(initial=-1)), values.index)


def _by_split(table: pd.DataFrame, splits: Iterable[str]) -> dict[str, pd.DataFrame]:
    columns = table[table.columns.intersection([*COLUMN_OF_KIND.values(), COPIES])]
    return {split: columns[table["split"] == split] for split in splits}


def _leaks_between(first: pd.DataFrame, second: pd.DataFrame, names: tuple[str, str]) -> list[Leak]:
    leaks = []
    for kind, column in COLUMN_OF_KIND.items():
        if column in first and column in second and len(first) and len(second):
            shared = second[is_among(*(compared(rows, column) for rows in (second, first)))]
            if len(shared):
                leaks.append(leak_in(shared, kind, names))
    if COPIES in first and COPIES in second:
        copied = second[second[COPIES].notna()]
        # Identical files are a leak of their own kind.
        is_new = ~is_among(copied["digest"], first["digest"][first[COPIES].notna()])
        if len(shared := copied[is_new & is_among(copied[COPIES], first[COPIES])]):
            original = first["path"][first[COPIES] == shared[COPIES].iloc[0]].iloc[0]
            example = f"{shared['path'].iloc[0]}, like {original}"
            leaks.append(Leak(NEAR_DUPLICATE, names, shared["digest"].nunique(), example))
    return leaks
