"""Where images were scored, and how two lists of the same images are paired."""

from itertools import takewhile
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairsweep.errors import InputError
from fairsweep.store.record import CLEAN

TRUTH_COLUMNS = ("label", "video", "identity", "forgery", "gender", "race")


class Place(NamedTuple):
    """One split of one data set under one condition. A score file may leave `dataset` empty."""

    dataset: str
    split: str = "test"
    perturbation: str = CLEAN
    level: int = 0

    @property
    def name(self) -> str:
        return f"{self.dataset}/{self.split}" if self.dataset else self.split

    def display_order(self) -> tuple:
        split = ("train", "val", "test").index(self.split)
        return self.dataset, split, self.perturbation != CLEAN, *self[2:]


def has_paths(table: pd.DataFrame) -> bool:
    return "path" in table and bool(table["path"].notna().all())


def alignment(rows: pd.DataFrame, truth: pd.DataFrame, place: Place) -> NDArray[np.intp]:
    """Return where each image of `truth` is in `rows`: by path if both have one, else in order."""
    fix = "A paired comparison needs the same images on both sides, and for every seed."
    order = np.arange(len(truth))
    if rows is truth:
        return order
    if len(rows) != len(truth):
        raise InputError(f"{place.name} has {len(rows):,} rows, not {len(truth):,}.", fix)
    if has_paths(rows) and has_paths(truth):
        order = _image_names(rows).get_indexer(_image_names(truth))
        if (order < 0).any():
            lacking = truth["path"].iloc[order.argmin()]
            raise InputError(f"{place.name} has no row for {lacking!r:.200}.", fix)
    elif columns := differing(truth, rows):
        cause = f"with no `path`, rows pair in order, but `{columns[0]}` differs in {place.name}."
        raise InputError(cause, "Add a `path` column, or put the rows in the same order.")
    if (rows["label"].to_numpy()[order] != truth["label"].to_numpy()).any():
        raise InputError(f"the same images have other labels in {place.name}.", fix)
    return order


def differing(first: pd.DataFrame, second: pd.DataFrame) -> list[str]:
    """Return the columns of truth on which two tables in the same order disagree."""

    def text(column: pd.Series) -> pd.Series:
        return column.astype("str").fillna("").reset_index(drop=True)

    shared = [name for name in TRUTH_COLUMNS if name in first and name in second]
    return [name for name in shared if (text(first[name]) != text(second[name])).any()]


def _image_names(rows: pd.DataFrame) -> pd.MultiIndex:
    """Name images by their paths below the folder that holds them all, and number repeats."""
    paths = rows["path"]
    first, last = (path.split("/")[:-1] for path in (paths.min(), paths.max()))
    shared = takewhile(lambda pair: pair[0] == pair[1], zip(first, last, strict=False))
    below = paths.str[sum(len(folder) + 1 for folder, _ in shared) :]
    return pd.MultiIndex.from_arrays([below, below.groupby(below).cumcount()])
