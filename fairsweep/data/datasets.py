"""Loading a config's data sets, checked and ready for a launch."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import pandas as pd

from fairsweep.config.experiment import DatasetConfig
from fairsweep.data.checks import Findings, check_table
from fairsweep.data.copies import copy_sets
from fairsweep.data.digests import FileDigests
from fairsweep.data.frames import video_question
from fairsweep.data.leaks import Leak
from fairsweep.data.shortcuts import Shortcut
from fairsweep.data.sources import UNSPLIT, read_sources
from fairsweep.data.splitting import make_splits
from fairsweep.data.traits import Traits
from fairsweep.errors import InputError

VALIDATION_SHARE = 0.15


@dataclass(frozen=True, eq=False)
class Dataset:
    """A checked data set. Each row has an absolute `path`, a `split` and a content `digest`.

    In a launch there are no `problems`, and `leaks` and `shortcuts` are those that were allowed.
    Every user must see the `notes`; `details` tell of small groups in val and test.
    """

    name: str
    table: pd.DataFrame
    notes: list[str]
    details: list[str]
    synthetic: bool
    allow_leaks: bool
    leaks: list[Leak]
    labelling: str | None
    problems: list[InputError]
    unchecked: list[str]
    possible_videos: pd.Series | None
    traits: Traits | None
    shortcuts: list[Shortcut]

    @classmethod
    def of(cls, name: str, config: DatasetConfig, found: Findings) -> Self:
        return cls(
            name=name,
            table=found.table,
            notes=[note for note in found.notes if note not in found.details],
            details=found.details,
            synthetic=config.synthetic is not None,
            allow_leaks=config.allow_leaks,
            leaks=found.leaks,
            labelling=found.labelling,
            problems=found.problems,
            unchecked=found.unchecked,
            possible_videos=found.possible_videos,
            traits=found.traits,
            shortcuts=found.open_shortcuts,
        )

    def accepted(self) -> Self:
        """Return the data set, or raise the first of its problems."""
        with _blamed(self.name):
            for problem in self.problems:
                raise problem
        return self


def load_dataset(name: str, config: DatasetConfig, cache: Path) -> Dataset:
    """Read and check a data set; raise InputError on whatever stops a launch."""
    return Dataset.of(name, config, check_dataset(name, config, cache)).accepted()


def check_dataset(name: str, config: DatasetConfig, cache: Path, images: bool = True) -> Findings:
    """Return what the checks find in one of a config's data sets."""
    if config.synthetic:
        from fairsweep.data.demo import ensure_demo

        manifest = ensure_demo(config.synthetic, config.scale, cache)
        config = config.model_copy(update={"manifest": {UNSPLIT: (manifest,)}, "root": None})
    with _blamed(name):
        table = read_sources(config)
    digests = FileDigests(cache) if images else None
    found = check_table(table, digests, config)
    if found.image_faults and config.source:
        found.problems[0].fix += f" Where to get the data: {config.source}"
    return found


def with_validation_split(dataset: Dataset) -> Dataset:
    """Give a training set that has no val split one, taken from its training rows."""
    table = dataset.table
    training = table[table["split"] == "train"]
    if training.empty or (table["split"] == "val").any():
        return dataset
    shares = {"train": 1 - VALIDATION_SHARE, "val": VALIDATION_SHARE}
    try:
        carved = make_splits(training, shares)
        if dataset.traits is not None:
            copies = copy_sets(dataset.traits[training.index], training["label"])
            # Only if need be, since another val split means training anew.
            if (carved.groupby(copies).nunique() > 1).any():
                carved = make_splits(training, shares, copies=copies)
    except InputError as error:
        cause = f"there is no val split, and none can be taken from train: {error.cause}"
        fix = "Add data, or name validation rows in the manifest."
        raise InputError(cause, fix, key=f"datasets.{dataset.name}.manifest") from None
    note = (
        f"There is no val split, so {(carved == 'val').sum():,} of the {len(training):,} training "
        "rows are set aside as one, as `data split` would do it."
    )
    table = table.assign(split=carved.reindex(table.index).fillna(table["split"]))
    question = video_question(dataset.possible_videos, carved.reindex(table.index))
    problems = dataset.problems or ([question] if question and not dataset.allow_leaks else [])
    return replace(dataset, table=table, notes=[*dataset.notes, note], problems=problems)


@contextmanager
def _blamed(name: str) -> Iterator[None]:
    """Tie an error to the data set's key in the config; a manifest's own line joins the cause."""
    try:
        yield
    except InputError as error:
        cause, key = error.cause, error.key
        if error.file:
            cause, key = str(error).partition("\n")[0], "manifest"
        raise InputError(cause, error.fix, key=f"datasets.{name}.{key}".rstrip(".")) from None
