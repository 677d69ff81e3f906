"""A table of per-image scores, from a file or a point, divided into runs and blocks."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairsweep.api.score_files import DECISION, rows_named
from fairsweep.api.score_runs import check_one_run, names_runs
from fairsweep.data import cells
from fairsweep.data.attributes import default_attributes, has_attribute, partition, samples_of
from fairsweep.errors import InputError
from fairsweep.metrics.arrays import Values
from fairsweep.metrics.samples import Samples
from fairsweep.results.block import DEPLOYED, MATCHED
from fairsweep.results.thresholds import Flags, degeneracy, is_on_target, matched_threshold

CLEAN = "clean"
RUN_COLUMNS = ("point", "seed")
MOST_BLOCKS = 10_000
MOST_GROUPS = 1000


class Block(NamedTuple):
    """One split of one data set under one condition."""

    dataset: str | None
    split: str
    perturbation: str
    level: int

    @property
    def place(self) -> str:
        return f"{self.dataset}/{self.split}" if self.dataset else self.split


class Run:
    """One detector's rows by block, with `score` as logit margins."""

    def __init__(self, name: dict[str, Any]) -> None:
        self.name = name
        self.train_on: str | None = None
        self.blocks: dict[Block, pd.DataFrame] = {}

    def matched(
        self, block: Block, target_fpr: float, notes: list[str]
    ) -> tuple[Values, NDArray[np.bool_]] | None:
        """Return the block's matched threshold, and whether it reaches its target.

        Add to `notes` why there is no sound one.
        """
        validation = {b.dataset: b for b in self.blocks if b[1:] == ("val", CLEAN, 0)}
        source = self.train_on or block.dataset
        may_borrow = not self.train_on or None in validation
        if may_borrow and source not in validation and len(validation) == 1:
            (source,) = validation
        if source not in validation:
            of = f" of {source}" if source else ""
            hint = " A `train_on` column says whose to use." if len(validation) > 1 else ""
            notes.append(f"With no clean val rows{of}, there is no matched threshold.{hint}")
            return None
        rows = self.blocks[validation[source]]
        scores, samples = rows["score"].to_numpy()[None], samples_of(rows, ())
        if reason := degeneracy(scores, samples, target_fpr)[0]:
            who = "".join(f"{column} {value}: " for column, value in self.name.items())
            notes.append(f"{who}Degenerate, so a small gap may mean nothing: {reason}.")
        at = matched_threshold(scores, samples.is_fake, target_fpr)
        return at, is_on_target(scores, at, samples.is_fake, target_fpr)


def flags_in(
    runs: Sequence[Run],
    block: Block,
    rows: Sequence[pd.DataFrame],
    target_fpr: float,
    notes: list[str],
) -> dict[str, Flags]:
    """Return the decisions on each run's `rows` at the thresholds that all the runs have."""
    found = {}
    if all(DECISION in own and own[DECISION].notna().all() for own in rows):
        found[DEPLOYED] = Flags.given(np.stack([own[DECISION].to_numpy(bool) for own in rows]))
    if matched := matched_in(runs, block, target_fpr, notes):
        found[MATCHED] = Flags.at(np.stack([own["score"].to_numpy() for own in rows]), *matched)
    return found


def matched_in(
    runs: Sequence[Run], block: Block, target_fpr: float, notes: list[str]
) -> tuple[Values, NDArray[np.bool_]] | None:
    """Return the runs' matched thresholds, and which reach the target; None if a run has none."""
    found = [own for run in runs if (own := run.matched(block, target_fpr, notes))]
    if len(found) < len(runs):
        return None
    at, on_target = map(np.concatenate, zip(*found, strict=True))
    return at, on_target


def runs_of(table: pd.DataFrame, notes: list[str]) -> list[Run]:
    """Divide a table. A run is named by those of point and seed that tell runs apart."""
    if "split" not in table:
        notes.append("There is no `split` column, so all rows count as test rows.")
    where = _locations(table)
    varying = [n for n in RUN_COLUMNS if n in table and names_runs(table, n, where, notes)]
    if "point" in varying:
        where["point"] = table["point"].fillna("")
    if "seed" in varying:
        where["seed"] = _whole_numbers(table["seed"])
    grouped = where.groupby([*varying, *Block._fields], sort=False)
    if grouped.ngroups > MOST_BLOCKS:
        cause = f"there are over {MOST_BLOCKS:,} combinations of run, split and perturbation."
        raise InputError(cause, "Divide the file.")
    runs: dict[tuple, Run] = {}
    for key, rows in sorted(grouped.indices.items(), key=lambda item: item[1][0]):
        *name, dataset, split, perturbation, level = key
        run = runs.setdefault(tuple(name), Run(dict(zip(varying, name, strict=True))))
        block, own = Block(dataset or None, split, perturbation, int(level)), table.iloc[rows]
        run.blocks[block] = own
        check_one_run(own, block.place, notes)
        if DECISION in own and 0 < (is_blank := own[DECISION].isna()).sum() < len(own):
            cause = f"`flagged` is blank in part of {block.place}: {rows_named(own[is_blank])}."
            raise InputError(cause, "Write 1 or 0 in every row, or remove the column.")
        for train_on in own["train_on"].dropna().unique() if "train_on" in own else ():
            if run.train_on not in (None, train_on):
                cause = f"`train_on` is both {run.train_on!r} and {train_on!r} in one run."
                raise InputError(cause, "Keep each detector's scores in a file of its own.")
            run.train_on = train_on
    for run in runs.values():
        run.blocks = dict(sorted(run.blocks.items(), key=lambda item: _display_order(item[0])))
    return [runs[name] for name in sorted(runs)]


def _display_order(block: Block) -> tuple:
    split = ("train", "val", "test").index(block.split)
    return block.dataset or "", split, block.perturbation != CLEAN, *block[2:]


def _locations(table: pd.DataFrame) -> pd.DataFrame:
    """Return the columns that say which block each row is of, with no blank cell."""
    where = pd.DataFrame(index=table.index)
    for name, default in (("dataset", ""), ("split", "test"), ("perturbation", CLEAN)):
        where[name] = table[name].astype("str").fillna(default) if name in table else default
    where["perturbation"] = cells.map_distinct(
        where["perturbation"], lambda name: CLEAN if name.lower() == CLEAN else name
    )
    where["level"] = _whole_numbers(table["level"]) if "level" in table else 0
    return where


def _whole_numbers(column: pd.Series) -> pd.Series:
    text = column.astype("str").fillna("0").str.replace(r"[.,]0*$", "", regex=True)
    if not (is_whole := text.str.fullmatch("[0-9]{1,18}")).all():
        cause = f"`{column.name}` cannot be {text[~is_whole].iloc[0]!r:.60}."
        raise InputError(cause, "Write a whole number, or rename the column.")
    return cells.map_distinct(text, int, "int64")


def check_attributes(table: pd.DataFrame, attributes: Sequence[str] | None) -> None:
    """Refuse an attribute that the table lacks, or holds in no row."""
    for attribute in attributes or ():
        if not has_attribute(table, attribute):
            partition(table, attribute)
            raise InputError(f"{attribute!r} is blank in every row.", "Name another attribute.")


def truth_of(rows: pd.DataFrame, attributes: Sequence[str] | None) -> Samples:
    """Return a block's samples, with those of the attributes that its rows have."""
    rows = rows.dropna(axis="columns", how="all")
    wanted = default_attributes(rows) if attributes is None else attributes
    samples = samples_of(rows, [name for name in wanted if has_attribute(rows, name)])
    for name, division in (*samples.attributes.items(), ("forgery", samples.forgery)):
        if division and len(division.names) > MOST_GROUPS:
            cause = f"{name!r} has {len(division.names):,} values; the limit is {MOST_GROUPS:,}."
            raise InputError(cause, "Merge them into fewer groups.")
    return samples


def image_names(rows: pd.DataFrame) -> pd.MultiIndex:
    """Name images by their paths below the folder that holds them all, and number repeats."""
    paths = rows["path"].fillna("")
    first, last = (path.split("/")[:-1] for path in (paths.min(), paths.max()))
    shared = takewhile(lambda pair: pair[0] == pair[1], zip(first, last, strict=False))
    below = paths.str[sum(len(folder) + 1 for folder, _ in shared) :]
    return pd.MultiIndex.from_arrays([below, below.groupby(below).cumcount()])
