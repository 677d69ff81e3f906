"""The scores in a table, such as a score file, divided into runs and places."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairsweep.config.experiment import EvaluateConfig
from fairsweep.data import cells
from fairsweep.data.attributes import default_attributes, has_attribute, partition, samples_of
from fairsweep.errors import InputError
from fairsweep.metrics.samples import Samples
from fairsweep.results.block import Scored
from fairsweep.results.places import Place
from fairsweep.results.score_files import rows_named
from fairsweep.results.score_runs import check_one_run, names_runs
from fairsweep.results.scores import DECISION, Scores
from fairsweep.store.record import CLEAN, Rules

RUN_COLUMNS = ("point", "seed")
MOST_BLOCKS = 10_000
MOST_GROUPS = 1000
USUAL_RULES = Rules(EvaluateConfig().target_fpr, EvaluateConfig().min_group_size)
# A run's name, by those of point and seed that tell runs apart, and its rows.
Run = tuple[dict[str, Any], dict[Place, pd.DataFrame]]


class TabledScores(Scores):
    """`rows` holds each seed's part of a table whose `score` is a logit margin.

    `blocks` holds the places that are already paired with another list of their images.
    """

    def __init__(
        self,
        runs: Sequence[Run],
        rules: Rules,
        notes: list[str],
        attributes: Sequence[str] | None = None,
    ) -> None:
        names, parts = zip(*runs, strict=True)
        super().__init__(names, _training_set([t for own in parts for t in own.values()]), rules)
        self.rows = {
            place: [own.get(place, parts[0][place].iloc[:0]) for own in parts]
            for place in sorted(parts[0], key=Place.display_order)
        }
        self.blocks: dict[Place, Scored] = {}
        self.notes, self._attributes = notes, attributes

    @classmethod
    def each_of(
        cls, table: pd.DataFrame, rules: Rules, attributes: Sequence[str] | None
    ) -> list["TabledScores"]:
        """Return each run apart, since runs may have scored other images. They share `notes`."""
        notes = table.attrs.pop("notes")
        return [cls([run], rules, notes, attributes) for run in _runs_of(table, notes)]

    @classmethod
    def one_of(cls, table: pd.DataFrame, fix: str) -> "TabledScores":
        """Return the runs as seeds of one detector. `fix` is for a table of several points."""
        notes = table.attrs.pop("notes")
        runs = _runs_of(table, notes)
        if "point" in runs[0][0]:
            raise InputError("it holds the scores of several points.", fix)
        return cls(runs, USUAL_RULES, notes)

    def places(self) -> Collection[Place]:
        return self.rows

    def listed(self, place: Place) -> list[tuple[pd.DataFrame, NDArray[np.floating]]]:
        return [(rows, rows["score"].to_numpy()) for rows in self.rows[place]]

    def scored(self, place: Place, seeds: slice = slice(None)) -> Scored:
        if place in self.blocks:
            return self.blocks[place][seeds]
        table = self.table(place)
        samples = truth_of(table, self._attributes)
        return self.scored_on(place, table, samples, self.rules.target_fpr)[seeds]


def _runs_of(table: pd.DataFrame, notes: list[str]) -> list[Run]:
    if "split" not in table:
        notes.append("There is no `split` column, so all rows count as test rows.")
    where = _locations(table)
    varying = [n for n in RUN_COLUMNS if n in table and names_runs(table, n, where, notes)]
    if "point" in varying:
        where["point"] = table["point"].fillna("")
    if "seed" in varying:
        where["seed"] = _whole_numbers(table["seed"])
    grouped = where.groupby([*varying, *Place._fields], sort=False)
    if grouped.ngroups > MOST_BLOCKS:
        cause = f"there are over {MOST_BLOCKS:,} combinations of run, split and perturbation."
        raise InputError(cause, "Divide the file.")
    runs: dict[tuple, dict[Place, pd.DataFrame]] = {}
    for key, rows in sorted(grouped.indices.items(), key=lambda item: item[1][0]):
        *name, dataset, split, perturbation, level = key
        place, own = Place(dataset, split, perturbation, int(level)), table.iloc[rows]
        runs.setdefault(tuple(name), {})[place] = own
        check_one_run(own, place.name, notes)
        if DECISION in own and 0 < (is_blank := own[DECISION].isna()).sum() < len(own):
            cause = f"`flagged` is blank in part of {place.name}: {rows_named(own[is_blank])}."
            raise InputError(cause, "Write 1 or 0 in every row, or remove the column.")
    return [(dict(zip(varying, name, strict=True)), runs[name]) for name in sorted(runs)]


def _training_set(parts: Sequence[pd.DataFrame]) -> str:
    named = (rows["train_on"].dropna().unique() for rows in parts if "train_on" in rows)
    first, *others = dict.fromkeys(name for own in named for name in own) or [""]
    if others:
        cause = f"`train_on` is both {first!r} and {others[0]!r} in one run."
        raise InputError(cause, "Keep each detector's scores in a file of its own.")
    return first


def _locations(table: pd.DataFrame) -> pd.DataFrame:
    """Return the columns that say which place each row is of, with no blank cell."""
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
