"""Checking a config's data sets against each other, and against what its checkpoint has seen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from fairsweep.config.experiment import Config, ModelConfig
from fairsweep.data import provenance
from fairsweep.data.checks import unchecked_note
from fairsweep.data.copies import copy_sets
from fairsweep.data.datasets import Dataset
from fairsweep.data.digests import FileDigests
from fairsweep.data.footage import are_same_videos
from fairsweep.data.frames import NONE, with_videos
from fairsweep.data.leaks import COPIES, Leak, find_leaks_into, is_among
from fairsweep.data.manifest import folder_of, read_manifest
from fairsweep.data.sources import absolute_paths
from fairsweep.data.spellings import name_keys
from fairsweep.data.video_lists import is_json, read_json, read_video_list
from fairsweep.errors import InputError, suggest


@dataclass(frozen=True, eq=False)
class Past:
    """What a starting checkpoint has seen: as `model.trained_on` lists it, and as it records."""

    listed: pd.DataFrame | None = None
    recorded: pd.DataFrame | None = None

    @property
    def is_known(self) -> bool:
        has_gap = self.recorded is not None and (self.recorded["split"] == provenance.UNKNOWN).any()
        return self.listed is not None or not has_gap

    def dump(self) -> bytes | None:
        """Return what `write_seen` takes as `before`."""
        seen = self.recorded
        if self.listed is not None:
            known = None if seen is None else seen[seen["split"] != provenance.UNKNOWN]
            seen = provenance.with_rows(known, self.listed.assign(split="train"))
        return None if seen is None else seen.to_parquet(compression="zstd")


def read_past(model: ModelConfig, digests: FileDigests | None) -> Past:
    """Return what the model has seen before a launch. Without `digests`, no image is read."""
    recorded = provenance.read_seen(model.checkpoint) if model.checkpoint else None
    if model.checkpoint and recorded is None:
        recorded = provenance.with_rows(None, pd.DataFrame({"split": [provenance.UNKNOWN]}))
    return Past(read_trained_on(model.trained_on, digests) if model.trained_on else None, recorded)


def read_trained_on(files: Sequence[Path], digests: FileDigests | None) -> pd.DataFrame:
    """Return what a checkpoint has seen, from manifests or FF++ lists of videos.

    Of a manifest that has training rows, only those count. Images need not be present.
    """
    return pd.concat([_seen_rows(file, digests) for file in files], ignore_index=True)


def training_sets(config: Config, datasets: Mapping[str, Dataset]) -> list[str]:
    """Return the data sets that could be trained on. A launch needs exactly one."""
    if config.train_on is not None:
        if config.train_on not in datasets:
            cause = f"there is no data set {config.train_on!r}."
            raise InputError(cause, suggest(config.train_on, datasets), key="train_on")
        return [config.train_on]

    def having(split: str) -> list[str]:
        return [name for name, each in datasets.items() if (each.table["split"] == split).any()]

    # A finished checkpoint needs no training rows, only validation rows for its threshold.
    return having("train") or having("val")


def with_outside_leaks(dataset: Dataset, training: Dataset | None, past: Past) -> Dataset:
    """Check the evaluated rows against all that the model sees elsewhere; say what cannot be."""
    table, unchecked = dataset.table, []
    leaks: list[Leak] = []
    if training and training.name != dataset.name:
        theirs, ours = _with_shared_copies(training, dataset)
        for split, into in (("train", ("val", "test")), ("val", ("test",))):
            seen = theirs[theirs["split"] == split]
            rows, source = ours[ours["split"].isin(into)], f"{training.name}/{split}"
            seen = seen.drop(columns="identity", errors="ignore")
            found = find_leaks_into(rows, seen, source, by_name=are_same_videos(seen, rows))
            leaks += found
            if all(leak.kind != "video" for leak in found) and _share_video_names(seen, rows):
                unchecked = ["dataset_names"]
    if past.listed is not None:
        leaks += find_leaks_into(table, past.listed, "model.trained_on", by_name=True)
    if past.recorded is not None:
        found, is_in_doubt = provenance.find_leaks_from(past.recorded, table)
        leaks += found
        if not past.is_known or "digest" not in table:
            unchecked.append("checkpoint")
        elif is_in_doubt and past.listed is None:
            unchecked.append("checkpoint_names")
    # Names are compared only between a data set's own splits, or with a list.
    needs_names = past.listed is not None or table["split"].nunique() > 1
    told = [*(dataset.unchecked if needs_names and not dataset.synthetic else ()), *unchecked]
    notes, problems = [*dataset.notes, *unchecked_note(told)], list(dataset.problems)
    if dataset.allow_leaks:
        notes += [f"Leak allowed: {leak}." for leak in leaks]
    elif leaks:
        cause = f"{'; '.join(map(str, leaks))}, such as {leaks[0].example}."
        fix = "Remove those rows, or set `allow_leaks: true` here; reports will show it."
        problems.append(InputError(cause, fix))
    leaks, unchecked = [*dataset.leaks, *leaks], [*dataset.unchecked, *unchecked]
    return replace(dataset, leaks=leaks, notes=notes, problems=problems, unchecked=unchecked)


def _share_video_names(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    if "video" not in first or "video" not in second:
        return False
    return bool(is_among(name_keys(second["video"]), name_keys(first["video"])).any())


def _with_shared_copies(first: Dataset, second: Dataset) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return both tables, with the near duplicates among all their images numbered alike."""
    if first.traits is None or second.traits is None:
        return first.table, second.table
    labels = pd.concat([first.table["label"], second.table["label"]], ignore_index=True)
    sets = copy_sets(np.concatenate([first.traits, second.traits]), labels).to_numpy()
    return (
        first.table.assign(**{COPIES: sets[: len(first.table)]}),
        second.table.assign(**{COPIES: sets[len(first.table) :]}),
    )


def _seen_rows(file: Path, digests: FileDigests | None) -> pd.DataFrame:
    if is_json(file) and isinstance(read_json(file), list):
        return pd.DataFrame({"video": sorted(read_video_list(file))}, dtype="str")
    table = read_manifest(file, need_path=False, need_label=False, columns={"label": NONE})
    if table.columns.intersection(["path", "video", "identity"]).empty:
        cause = "there is no `path`, `video` or `identity` column to compare."
        raise InputError(cause, "Write one with `fairsweep data convert --column`.", file)
    if "split" in table and (is_training := table["split"] == "train").any():
        table = table[is_training]
    if "path" not in table:
        return table
    table = table.assign(path=absolute_paths(table["path"], folder_of(file)))
    if not table.attrs["names_videos"]:
        is_open = table["path"].notna() & (table["video"].isna() if "video" in table else True)
        table, _ = with_videos(table, is_open)
    found = digests.inspect(table["path"].dropna().tolist())[0] if digests else {}
    return table.assign(digest=table["path"].map(found).astype("str"))
