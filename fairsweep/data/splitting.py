"""Leak-free splits, stratified by group and label."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairsweep.data.attributes import default_attributes, partition
from fairsweep.data.copies import connected
from fairsweep.data.footage import originals, stated_originals
from fairsweep.data.leaks import COLUMN_OF_KIND, compared
from fairsweep.errors import InputError

MOST_DRAWS = 100
UNITS_DRAWN = 200_000  # many small units balance in one draw; a few large ones need many
Integers = NDArray[np.int64]


def make_splits(
    table: pd.DataFrame,
    shares: Mapping[str, float],
    *,
    seed: int = 0,
    attributes: Iterable[str] | None = None,
    copies: pd.Series | None = None,
) -> pd.Series:
    """Return a split for each row, giving each split about its share of every group and label.

    Rows that share a path, content, video, identity or number in `copies` stay together, as does a
    fake video with its originals. The result depends on the rows' order and links, not on where
    the images lie.
    """
    names = [name for name, share in shares.items() if share > 0]
    wanted = np.array([shares[name] for name in names]) / sum(shares.values())
    unit = _units(table, copies)
    labels = table["label"].to_numpy().astype(np.int64)
    stratum = labels
    for attribute in default_attributes(table) if attributes is None else attributes:
        groups = partition(table, attribute)
        stratum = pd.factorize(stratum * (len(groups.names) + 1) + groups.codes + 1)[0]
    strata = _members(unit, stratum)
    n_units = int(unit.max()) + 1
    random = np.random.default_rng(seed)
    n_draws = int(np.clip(UNITS_DRAWN // (n_units + 50 * len(strata)), 1, MOST_DRAWS))
    draws = (_draw(strata, n_units, wanted, random)[unit] for _ in range(n_draws))
    best = min(
        draws, key=lambda split: (_gaps(split, labels, wanted), _skew(split, stratum, wanted))
    )
    if _gaps(best, labels, wanted):
        raise InputError(
            f"the rows form {n_units:,} sets that must each stay whole (by image, video and "
            f"identity), too few to give every class to {' and '.join(names)}.",
            "Add data, ask for larger shares, or give the splits yourself.",
        )
    return pd.Series(pd.array(names, dtype="str").take(best), table.index)


def _units(table: pd.DataFrame, copies: pd.Series | None) -> Integers:
    """Number the sets of rows that are linked, in order of appearance."""
    links = [] if copies is None else [_to_first(copies)]
    for column in table.columns.intersection(list(COLUMN_OF_KIND.values())):
        links.append(_to_first(compared(table, column)))
    if "video" in table:
        is_first = ~table["video"].duplicated()
        first_row = pd.Series(np.flatnonzero(is_first), table["video"][is_first])
        pairs, stated = originals(table), stated_originals(table)
        links.append(np.array([first_row.loc[pairs[side]] for side in ("fake", "real")], int))
        # Fakes of one original show the same footage, even if the table lacks it.
        links.append(first_row.loc[stated["video"]].to_numpy()[_to_first(stated["original"])])
    return pd.factorize(connected(np.concatenate(links, axis=1), len(table)))[0]


def _to_first(values: pd.Series) -> Integers:
    """Return the position of each value above that of its first occurrence."""
    codes = pd.factorize(values)[0]
    rows = np.flatnonzero(codes >= 0)
    return np.array([rows, rows[np.unique(codes[rows], return_index=True)[1]][codes[rows]]])


def _members(unit: Integers, stratum: Integers) -> list[tuple[Integers, Integers]]:
    """Return each stratum's units and their rows in it, starting with the fewest units."""
    n_units = unit.max() + 1
    cells, sizes = np.unique(stratum * n_units + unit, return_counts=True)
    starts = np.flatnonzero(np.diff(cells // n_units)) + 1
    members = zip(np.split(cells % n_units, starts), np.split(sizes, starts), strict=True)
    return sorted(members, key=lambda member: len(member[0]))


def _draw(
    strata: list[tuple[Integers, Integers]],
    n_units: int,
    wanted: NDArray[np.float64],
    random: np.random.Generator,
) -> Integers:
    """Deal the units out, rarest stratum first (Sechidis et al., 2011)."""
    split = np.full(n_units, -1)
    for units, sizes in strata:
        is_free = split[units] < 0
        if not is_free.any():
            continue
        held = np.bincount(split[units[~is_free]], sizes[~is_free], minlength=len(wanted))
        needs = np.maximum(wanted * sizes.sum() - held, 0)
        order = random.permutation(np.flatnonzero(is_free))
        ends = np.cumsum(sizes[order])
        # A random point within each unit, so that rounding favours no split.
        positions = (ends - random.random() * sizes[order]) / ends[-1]
        split[units[order]] = np.searchsorted(np.cumsum(needs)[:-1] / needs.sum(), positions)
    return split


def _counts(split: Integers, kind: Integers, n_splits: int) -> Integers:
    counts = np.bincount(kind * n_splits + split, minlength=(kind.max() + 1) * n_splits)
    counts = counts.reshape(-1, n_splits)
    return counts[counts.any(axis=1)]


def _gaps(split: Integers, labels: Integers, wanted: NDArray[np.float64]) -> int:
    """Count the classes that some split lacks."""
    return int((_counts(split, labels, len(wanted)) == 0).sum())


def _skew(split: Integers, stratum: Integers, wanted: NDArray[np.float64]) -> float:
    """Return the chi-squared distance from exact shares."""
    counts = _counts(split, stratum, len(wanted))
    expected = counts.sum(axis=1, keepdims=True) * wanted
    return float(((counts - expected) ** 2 / expected).sum())
