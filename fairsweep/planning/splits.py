"""The data of a config as the planner sees it: checked splits, named by their content."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairsweep.config.experiment import SPLITS, Config
from fairsweep.data.attributes import default_attributes, has_attribute, partition
from fairsweep.data.datasets import Dataset, load_dataset, with_validation_split
from fairsweep.data.digests import FileDigests
from fairsweep.data.outside import Past, read_past, training_sets, with_outside_leaks
from fairsweep.errors import InputError, suggest
from fairsweep.store.keys import Key, digest_of

SMOKE_ROWS_PER_CELL = 16


@dataclass(frozen=True, eq=False)
class SplitRows:
    """The rows of one split of one data set."""

    dataset: str
    split: str
    table: pd.DataFrame
    _known_groups: dict[str, tuple[str, tuple[int, ...]]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.table)

    def digest(self, *columns: str) -> str:
        """Return the digest of those of the columns that the table has."""
        present = [column for column in columns if column in self.table]
        return digest_of({column: self._column_digests[column] for column in present})

    def parquet(self) -> bytes:
        """Return the table as it is stored, so that workers and later readers need no manifest."""
        plain = self.table.reset_index(drop=True)
        plain.attrs = {}
        return plain.to_parquet(index=False)

    def groups_digest(self, attribute: str) -> str:
        return self._groups(attribute)[0]

    def group_counts(self, attribute: str) -> tuple[int, ...]:
        """Return the size of each group; nothing if the table lacks the attribute."""
        return self._groups(attribute)[1]

    def _groups(self, attribute: str) -> tuple[str, tuple[int, ...]]:
        if attribute not in self._known_groups:
            summary: tuple[str, tuple[int, ...]] = ("", ())
            if has_attribute(self.table, attribute):
                groups = partition(self.table, attribute)
                counts = tuple(np.bincount(groups.codes[groups.codes >= 0]).tolist())
                summary = digest_of([groups.names, _sha256(groups.codes.tobytes())]), counts
            self._known_groups[attribute] = summary
        return self._known_groups[attribute]

    @cached_property
    def images(self) -> str:
        return self.digest("digest")

    @cached_property
    def labels(self) -> str:
        return self.digest("label")

    @cached_property
    def key(self) -> Key:
        """The stored table, which also says where the images lie."""
        return f"table/{self.digest(*self.table.columns)}"

    @cached_property
    def _column_digests(self) -> dict[str, str]:
        return {
            name: _sha256(json.dumps(column.tolist()).encode())
            for name, column in self.table.items()
        }


@dataclass(frozen=True, eq=False)
class Data:
    """A config's data sets. `splits` holds the ones that have rows."""

    train_on: str
    datasets: dict[str, Dataset]
    splits: dict[tuple[str, str], SplitRows]
    past: Past

    @cached_property
    def seen_before(self) -> bytes | None:
        """What the starting checkpoint has seen, for `write_seen`; None without one."""
        return self.past.dump()

    @property
    def val(self) -> SplitRows:
        return self.splits[self.train_on, "val"]

    @property
    def train(self) -> SplitRows:
        if (self.train_on, "train") not in self.splits:
            raise InputError(
                f"{self.train_on} has no training split.",
                "Give it rows whose `split` is train, or train on another data set.",
                key=f"datasets.{self.train_on}.manifest",
            )
        return self.splits[self.train_on, "train"]


class DataCatalog:
    """Loads and checks each data set once, however many points use it."""

    def __init__(self, cache: Path, *, smoke: bool = False) -> None:
        self._cache, self._smoke = cache, smoke
        self._datasets: dict[tuple[str, str], Dataset] = {}
        self._data: dict[Any, Data] = {}

    def of(self, config: Config) -> Data:
        names = [(name, each.model_dump_json()) for name, each in config.datasets.items()]
        question = (*names, config.train_on, config.model.trained_on, config.model.checkpoint)
        if question not in self._data:
            for name, text in names:
                if (name, text) not in self._datasets:
                    loaded = load_dataset(name, config.datasets[name], self._cache)
                    self._datasets[name, text] = loaded
            self._data[question] = self._assemble(config, {n[0]: self._datasets[n] for n in names})
        return self._data[question]

    def _assemble(self, config: Config, datasets: dict[str, Dataset]) -> Data:
        train_on = _training_set(config, datasets)
        datasets[train_on] = with_validation_split(datasets[train_on])
        past = read_past(config.model, FileDigests(self._cache))
        datasets = {
            name: with_outside_leaks(dataset, datasets[train_on], past).accepted()
            for name, dataset in datasets.items()
        }
        splits: dict[tuple[str, str], SplitRows] = {}
        for name, dataset in datasets.items():
            for split in SPLITS:
                rows = dataset.table[dataset.table["split"] == split]
                if len(rows):
                    rows = _stratified_sample(rows) if self._smoke else rows
                    splits[name, split] = SplitRows(name, split, rows.reset_index(drop=True))
        for split in ("train", "val"):
            found = splits.get((train_on, split))
            if found.table["label"].nunique() < 2 if found else split == "val":
                raise InputError(
                    f"the {split} split of {train_on} needs both reals and fakes.",
                    "The model and its threshold are chosen on the training set's val split.",
                    key=f"datasets.{train_on}.manifest",
                )
        return Data(train_on, datasets, splits, past)


def require_groups(rows: SplitRows, attribute: str, *, key: str, user: str) -> tuple[int, ...]:
    """Return the size of each group, or refuse if `user` would have no groups to compare."""
    counts = rows.group_counts(attribute)
    if len(counts) < 2:
        columns = set(rows.table.columns) - {"path", "digest", "label", "split"}
        raise InputError(
            f"{user} needs two or more groups of {attribute!r} in {rows.dataset}/{rows.split}.",
            f"Add the columns to the manifest, or name another. {suggest(attribute, columns)}",
            key=key,
        )
    return counts


def _training_set(config: Config, datasets: dict[str, Dataset]) -> str:
    candidates = training_sets(config, datasets)
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        fix = f"Set `train_on` to one of: {', '.join(candidates)}."
        raise InputError("several data sets could be trained on.", fix, key="train_on")
    fix = "Add a `split` column, or make one with `fairsweep data split`."
    raise InputError("no data set has a train or val split.", fix, key="datasets")


def _stratified_sample(rows: pd.DataFrame) -> pd.DataFrame:
    cells = [partition(rows, attribute).codes for attribute in default_attributes(rows)]
    shuffled = rows.assign(**{f"cell {i}": codes for i, codes in enumerate(cells)})
    shuffled = shuffled.sort_values("digest", kind="stable")
    by = ["label", *shuffled.columns[len(rows.columns) :]]
    per_cell = SMOKE_ROWS_PER_CELL * (1 if cells else 8)
    return rows.loc[shuffled.groupby(by).head(per_cell).index.sort_values()]


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
