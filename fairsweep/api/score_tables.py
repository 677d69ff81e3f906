"""A table of per-image scores, from a file or a point, divided into runs and blocks."""

from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairsweep.data import cells
from fairsweep.data.attributes import default_attributes, has_attribute, partition, samples_of
from fairsweep.data.manifest import read_manifest
from fairsweep.errors import InputError, suggest
from fairsweep.metrics.samples import Samples
from fairsweep.results.thresholds import degeneracy, matched_threshold

ScoreKind = Literal["probability", "logit"]
SCORE_KINDS = ("probability", "logit")
CLEAN = "clean"
RUN_COLUMNS = ("point", "seed")
MOST_BLOCKS = 10_000
MOST_GROUPS = 1000
# Where probabilities of 0 and 1 go: just beyond the logit of any other float64.
EXTREME_LOGITS = (-746, 38)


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

    def matched(self, block: Block, target_fpr: float, notes: list[str]) -> float | None:
        """Return the block's matched threshold. Add to `notes` why there is no sound one."""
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
        return float(matched_threshold(scores, samples.is_fake, target_fpr)[0])


def read_scores(file: Path, *, kind: ScoreKind | None, groups: str | None) -> pd.DataFrame:
    """Read a score file, with `score` turned into logit margins."""
    if kind not in (None, *SCORE_KINDS):
        raise InputError(f"unknown kind of score {kind!r}.", suggest(kind, SCORE_KINDS))
    table = read_manifest(file, need_path=False, with_scores=True, groups=groups)
    if "score" not in table:
        cause = f"there is no `score` column among {', '.join(table.columns):.300}."
        raise InputError(cause, "Add one that is higher for fakes: probabilities or logits.", file)
    try:
        table["score"] = _margins(table, kind or _stated_kind(table), table.attrs["notes"])
    except InputError as error:
        error.file = file
        raise
    return table


def _stated_kind(table: pd.DataFrame) -> str | None:
    if "score_kind" not in table:
        return None
    kinds = sorted({kind.lower() for kind in table["score_kind"].dropna().unique()})
    if len(kinds) > 1 or not set(kinds) <= set(SCORE_KINDS):
        cause = f"`score_kind` holds {', '.join(map(repr, kinds)):.80}."
        raise InputError(cause, "Write `logit` in every row, or `probability`.")
    return kinds[0] if kinds else None


def _margins(table: pd.DataFrame, kind: str | None, notes: list[str]) -> NDArray[np.float64]:
    scores = table["score"].to_numpy()
    least, most = scores.min(), scores.max()
    could_be_probability = least >= 0 and most <= 1
    if kind == "probability" and not could_be_probability:
        cause = f"the scores run from {least:g} to {most:g}, so they are not probabilities."
        raise InputError(cause, "Scale them to 0..1, or read them with `--kind logit`.")
    if kind == "logit" or not could_be_probability:
        if kind is None:
            notes.append(f"Scores run from {least:g} to {most:g}, and are read as logits.")
        if kind is None and least >= 0:
            notes.append(
                "No score is negative, so the threshold 0.5, a logit of 0, flags every image. "
                "If these are percentages, divide them by 100."
            )
        return scores
    if kind is None:
        notes.append("Scores lie in 0..1, and are read as probabilities; see `--kind`.")
    with np.errstate(divide="ignore"):
        return np.log(scores / (1 - scores)).clip(*EXTREME_LOGITS)


def runs_of(table: pd.DataFrame, notes: list[str]) -> list[Run]:
    """Divide a table. A run is named by those of point and seed that vary."""
    if "split" not in table:
        notes.append("There is no `split` column, so all rows count as test rows.")
    where = _locations(table)
    varying = [name for name in RUN_COLUMNS if name in where and where[name].nunique() > 1]
    grouped = where.groupby([*varying, *Block._fields], sort=False)
    if grouped.ngroups > MOST_BLOCKS:
        cause = f"there are over {MOST_BLOCKS:,} combinations of run, split and perturbation."
        raise InputError(cause, "Divide the file.")
    runs: dict[tuple, Run] = {}
    for key, rows in sorted(grouped.indices.items(), key=lambda item: item[1][0]):
        *name, dataset, split, perturbation, level = key
        run = runs.setdefault(tuple(name), Run(dict(zip(varying, name, strict=True))))
        block = table.iloc[rows]
        run.blocks[Block(dataset or None, split, perturbation, int(level))] = block
        for train_on in block["train_on"].dropna().unique() if "train_on" in block else ():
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
    """Return the columns that say which run and block each row is of, with no blank cell."""
    where = pd.DataFrame(index=table.index)
    for name, default in (("dataset", ""), ("split", "test"), ("perturbation", CLEAN)):
        where[name] = table[name].astype("str").fillna(default) if name in table else default
    where["perturbation"] = cells.map_distinct(
        where["perturbation"], lambda name: CLEAN if name.lower() == CLEAN else name
    )
    where["level"] = _whole_numbers(table["level"]) if "level" in table else 0
    if "point" in table:
        where["point"] = table["point"].fillna("")
    if "seed" in table:
        where["seed"] = _whole_numbers(table["seed"])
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
