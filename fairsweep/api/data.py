"""The verbs for manifests: check, convert and split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairsweep.config.experiment import INTERSECTION, SPLITS, Config, DatasetConfig
from fairsweep.config.layers import Layer, blame, merge
from fairsweep.config.yaml_file import read_yaml
from fairsweep.data.attributes import has_attribute
from fairsweep.data.checks import (
    Counts,
    Findings,
    check_table,
    count_by_split,
    repeated_rows,
    unchecked_note,
    with_digests,
)
from fairsweep.data.copies import copy_sets
from fairsweep.data.datasets import Dataset, check_dataset, with_validation_split
from fairsweep.data.digests import FileDigests
from fairsweep.data.folders import OWN_MANIFEST
from fairsweep.data.frames import NONE, POSSIBLE_VIDEO, video_question
from fairsweep.data.manifest import BINARY_SUFFIXES, COLUMNS
from fairsweep.data.outside import read_past, training_sets, with_outside_leaks
from fairsweep.data.sources import UNSPLIT, files_of, read_sources, with_every_split
from fairsweep.data.splitting import make_splits
from fairsweep.data.tables import write_csv
from fairsweep.errors import InputError
from fairsweep.store.workspace import Workspace

File = str | Path


@dataclass(frozen=True)
class Written:
    """A native manifest that was written, with its rows counted by split."""

    file: Path
    rows: int
    splits: Counts
    notes: list[str]

    def dump(self) -> dict[str, Any]:
        """Return the summary as JSON values."""
        return vars(self) | {"file": str(self.file)}


def describe(
    manifests: File | Sequence[File], *, videos: Sequence[File] = (), **settings: Any
) -> DatasetConfig:
    """Return a data set from its files, each `FILE` or `SPLIT=FILE`, and a config's other keys."""
    files = [manifests] if isinstance(manifests, str | Path) else manifests
    lists = _by_split(videos)
    if UNSPLIT in lists:
        cause = f"{lists[UNSPLIT][0]} is given for no split."
        raise InputError(cause, "Write SPLIT=FILE, such as test=test.json.", key="videos")
    return DatasetConfig.parse({"manifest": _by_split(files), "videos": lists, **settings})


def check(
    dataset: DatasetConfig,
    *,
    images: bool = True,
    attributes: Sequence[str] | None = None,
    workspace: File | None = None,
) -> Findings:
    """Count a data set's groups, and find its leaks, shortcuts and faulty rows and images."""
    digests = FileDigests(Workspace(workspace).cache) if images else None
    found = check_table(read_sources(dataset), digests, dataset, attributes=attributes)
    return replace(found, notes=found.notes + _ungrouped(found.table))


def check_config(
    file: File, *, images: bool = True, workspace: File | None = None
) -> dict[str, Findings]:
    """Check a config's data sets, each alone and against what the model sees elsewhere."""
    layers = [Layer(read_yaml(Path(file)), Path(file))]
    cache = Workspace(workspace).cache
    try:
        return _check_together(Config.parse(merge(layers)), cache, images)
    except InputError as error:
        raise blame(error, layers) from None


def convert(
    dataset: DatasetConfig, out: File, *, drop_repeats: bool = False, overwrite: bool = False
) -> Written:
    """Write a data set's manifests as one native manifest."""
    _check_destination(Path(out), dataset, overwrite)
    table = read_sources(dataset, anchor_unfound=False)
    notes = table.attrs["notes"]
    if "split" in table:
        table, split_notes = with_every_split(table)
        notes = notes + split_notes
    return _write(table, Path(out), notes, drop_repeats)


def split(
    dataset: DatasetConfig,
    out: File,
    *,
    val: float = 0.15,
    test: float = 0.15,
    seed: int = 0,
    images: bool = True,
    attributes: Sequence[str] | None = None,
    drop_repeats: bool = False,
    overwrite: bool = False,
    workspace: File | None = None,
) -> Written:
    """Write a native manifest with new leak-free splits, stratified by group and label."""
    if not (val >= 0 and test >= 0 and 0 < val + test < 1):
        cause = f"shares of {val} for val and {test} for test leave no way to split."
        raise InputError(cause, "Give fractions that add up to less than 1, such as 0.15 and 0.15.")
    if seed < 0:
        raise InputError(f"the seed cannot be {seed}.", "Use 0 or more.")
    _check_destination(Path(out), dataset, overwrite)
    table = read_sources(dataset, anchor_unfound=False)
    linked, copies, notes = table, None, list(table.attrs["notes"])
    if images:
        linked, faults, traits = with_digests(table, FileDigests(Workspace(workspace).cache))
        copies = copy_sets(traits, table["label"])
        if faults:
            notes.append(
                f"{len(faults):,} images cannot be read, so their content is not compared."
            )
    shares = {"train": 1 - val - test, "val": val, "test": test}
    splits = make_splits(linked, shares, seed=seed, attributes=attributes, copies=copies)
    if question := video_question(table.get(POSSIBLE_VIDEO), splits):
        raise question
    notes += unchecked_note([*table.attrs["unchecked"], *([] if images else ["content"])])
    if "split" in table:
        kept_as = "original_split"
        while kept_as in table:
            kept_as = f"original_{kept_as}"
        table = table.rename(columns={"split": kept_as})
        notes.append(f"The former splits are kept in the column `{kept_as}`.")
    return _write(table.assign(split=splits), Path(out), notes, drop_repeats)


def _check_together(config: Config, cache: Path, images: bool) -> dict[str, Findings]:
    found = {
        name: check_dataset(name, each, cache, images) for name, each in config.datasets.items()
    }
    datasets = {name: Dataset.of(name, config.datasets[name], found[name]) for name in found}
    training, candidates = None, training_sets(config, datasets)
    if len(candidates) == 1:
        training = datasets[candidates[0]]
        try:
            training = with_validation_split(training)
        except InputError as error:
            training = replace(training, notes=[*training.notes, f"To train on it: {error.cause}"])
        datasets[training.name] = training
    past = read_past(config.model, FileDigests(cache) if images else None)
    for name, alone in datasets.items():
        dataset = with_outside_leaks(alone, training, past)
        found[name] = replace(
            found[name],
            leaks=dataset.leaks,
            problems=dataset.problems,
            notes=[*alone.notes, *alone.details, *_ungrouped(alone.table)],
            unchecked=dataset.unchecked + (["datasets"] if len(candidates) > 1 else []),
        )
    return found


def _ungrouped(table: pd.DataFrame) -> list[str]:
    """Say what to write where a launch would refuse a training set for its lack of groups."""
    is_training = (table["split"] == "train").any()
    note = (
        "To train on this, the default objectives need `gender` and `race`. Give the data set "
        "`group_table: FILE` or `columns: {gender: YOURS, race: YOURS}`; or, for no measure of "
        "fairness, write `objectives: [{metric: auc}]` in the sweep file."
    )
    return [note] if is_training and not has_attribute(table, INTERSECTION) else []


def _by_split(files: Sequence[File]) -> Mapping[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for file in files:
        split, _, rest = str(file).partition("=")
        has_split = isinstance(file, str) and split in SPLITS and rest
        path = Path(rest if has_split else file).expanduser()
        found.setdefault(split if has_split else UNSPLIT, []).append(path)
    return found


def _check_destination(out: Path, dataset: DatasetConfig, overwrite: bool) -> None:
    if out.suffix.lower() in (".json", *BINARY_SUFFIXES) or out.is_dir():
        raise InputError("a native manifest is a CSV file.", "Name a file that ends in .csv.", out)
    if not out.exists():
        return
    inputs = (file / OWN_MANIFEST if file.is_dir() else file for _, file in files_of(dataset))
    if any(file.exists() and out.samefile(file) for file in inputs):
        raise InputError("this is one of the input files.", "Write to another file.", out)
    if not overwrite:
        raise InputError("the file exists.", "Write to another file, or pass --overwrite.", out)


def _write(table: pd.DataFrame, out: Path, notes: list[str], drop_repeats: bool) -> Written:
    is_repeat = repeated_rows(table)
    if is_repeat.any():
        fate = "are left out" if drop_repeats else "are kept; --drop-repeats leaves them out"
        notes = [*notes, f"{is_repeat.sum():,} repeated rows {fate}."]
        table = table[~is_repeat] if drop_repeats else table
    if "video" not in table.attrs["unchecked"]:  # the rest are stills; nobody is asked again
        table = table.assign(video=table["video"].fillna(NONE) if "video" in table else NONE)
    table = table.drop(columns=POSSIBLE_VIDEO, errors="ignore")
    first = [column for column in COLUMNS if column in table]
    native = table[[*first, *table.columns.drop(first)]].assign(
        # Paths below the new file stay relative, so that the folder can be moved.
        path=table["path"].str.removeprefix(f"{out.parent.resolve().as_posix()}/"),
        label=np.array(["real", "fake"])[table["label"]],
    )
    write_csv(native, out)
    return Written(out, len(table), count_by_split(table) if "split" in table else {}, notes)
