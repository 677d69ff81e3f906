"""What `data check` reports, and what stops a launch."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairsweep.config.experiment import SPLITS, DatasetConfig
from fairsweep.data.attributes import blank_notes, default_attributes, partition
from fairsweep.data.copies import copy_sets
from fairsweep.data.digests import MISSING, FileDigests
from fairsweep.data.footage import originals
from fairsweep.data.frames import POSSIBLE_VIDEO, video_question
from fairsweep.data.leaks import COPIES, Leak, find_leaks, is_among
from fairsweep.data.shortcuts import Shortcut, find_shortcuts, judge_shortcuts
from fairsweep.data.sources import with_every_split
from fairsweep.data.traits import Traits, as_traits, examine
from fairsweep.errors import InputError
from fairsweep.metrics.samples import UNKNOWN

TINY_GROUP = 10
MOST_NAMED = 8
_UNCHECKED = {
    "video": "videos (say what one is in `columns`, or `video: none` for stills)",
    "identity": "identities (there is no `identity` column)",
    "content": "images' content (they were not read)",
    "datasets": "the other data sets (`train_on` does not say which one is trained on)",
    "dataset_names": "videos with the names of training videos "
    "(if they are the same, name the training manifest in `model.trained_on`)",
    "checkpoint": "what the checkpoint was trained on (name it in `model.trained_on`)",
    "checkpoint_names": "names that the checkpoint met with other images "
    "(if this is the same data, name its manifest in `model.trained_on`)",
}

Counts = dict[str, dict[str, int]]  # name → {"real": ..., "fake": ...}


@dataclass(frozen=True)
class Findings:
    """A checked table. `problems` stop a launch; `notes` do not.

    `details` are those of the notes that a launch need not print. `open_shortcuts` are the
    strong `shortcuts` that `equalize` does not treat.
    """

    table: pd.DataFrame
    labelling: str | None
    duplicates: int
    splits: Counts
    groups: dict[str, Counts]
    leaks: list[Leak]
    image_faults: dict[str, str] | None  # None if the images were not looked at
    problems: list[InputError]
    notes: list[str]
    details: list[str]
    unchecked: list[str]
    possible_videos: pd.Series | None
    traits: Traits | None  # of each row's image, if the images are to be compared
    shortcuts: list[Shortcut]
    open_shortcuts: list[Shortcut]

    def dump(self) -> dict[str, Any]:
        """Return the findings as JSON values."""
        images = None
        if self.image_faults is not None:
            missing = sum(fault == MISSING for fault in self.image_faults.values())
            images = {"missing": missing, "unreadable": len(self.image_faults) - missing}
        return {
            "rows": len(self.table),
            "duplicates": self.duplicates,
            "groups": self.groups,
            "leaks": [leak.dump() for leak in self.leaks],
            "shortcuts": [shortcut.dump() for shortcut in self.shortcuts],
            "splits": self.splits,
            "labelling": self.labelling,
            "images": images,
            "image_faults": self.image_faults,
            "unchecked": self.unchecked,
            "problems": [{"cause": p.cause, "fix": p.fix} for p in self.problems],
            "notes": self.notes,
        }


def check_table(
    table: pd.DataFrame,
    digests: FileDigests | None,
    config: DatasetConfig,
    *,
    attributes: Iterable[str] | None = None,
) -> Findings:
    """Check what `read_sources` gave. With `digests`, check the images too, and add `digest`."""
    labelling, notes = table.attrs["labelling"], list(table.attrs["notes"])
    unchecked = [*table.attrs["unchecked"], *([] if digests else ["content"])]
    possible_videos, video_notes = table.get(POSSIBLE_VIDEO), table.attrs["video_notes"]
    table, split_notes = with_every_split(table.drop(columns=POSSIBLE_VIDEO, errors="ignore"))
    table, faults, traits = with_digests(table, digests) if digests else (table, None, None)
    # The demo's drawings are stored alike and never copied, but at a large scale some coincide.
    traits = None if config.synthetic else traits
    table.attrs = {}
    attributes = default_attributes(table) if attributes is None else tuple(attributes)
    groups = {attribute: count_classes(table, attribute) for attribute in attributes}
    splits = count_by_split(table)
    duplicates = int(repeated_rows(table).sum())
    leaks = find_leaks(with_copies(table, traits) if len(splits) > 1 else table)
    problems = [*_image_problems(table, faults or {}), *_label_problems(table)]
    if leaks and not config.allow_leaks:
        problems.append(leak_error(leaks))
        problems[-1].fix = " ".join([problems[-1].fix, *video_notes])
    elif not config.allow_leaks and (question := video_question(possible_videos, table["split"])):
        problems.append(question)
    shortcuts, open_shortcuts = [], list[Shortcut]()
    if traits is not None:
        shortcuts = find_shortcuts(table, traits)
        open_shortcuts, remarks, stops = judge_shortcuts(
            shortcuts, traits, equalize=config.equalize, allow=config.allow_shortcuts
        )
        notes, problems = notes + remarks, problems + stops
    thin = list(_thin_groups(table, splits, groups))
    if duplicates:
        notes.append(f"{duplicates:,} rows repeat an earlier row of their split. Each counts.")
    notes += [
        *split_notes,
        *blank_notes(table, attributes),
        *_identical_splits(table, leaks),
        *_shared_footage(table),
        *(note for note, _ in thin),
    ]
    notes = list(dict.fromkeys(notes))
    return Findings(
        table=table,
        labelling=labelling,
        duplicates=duplicates,
        splits=splits,
        groups=groups,
        leaks=leaks,
        image_faults=faults,
        problems=problems,
        notes=notes,
        details=[note for note, is_detail in thin if is_detail],
        unchecked=unchecked,
        possible_videos=possible_videos,
        traits=traits,
        shortcuts=shortcuts,
        open_shortcuts=open_shortcuts,
    )


def unchecked_note(unchecked: Iterable[str]) -> list[str]:
    """Return the sentence that says which leaks would go unseen, if any would."""
    listed = "; ".join(_UNCHECKED[kind] for kind in unchecked)
    return [f"Not checked for leaks: {listed}."] if listed else []


def with_digests(
    table: pd.DataFrame, digests: FileDigests
) -> tuple[pd.DataFrame, dict[str, str], Traits]:
    """Add each good image's `digest`. Return the others' faults, and each row's traits."""
    paths = table["path"].tolist()
    found, faults = digests.entries(paths, examine)
    entries = list(map(found.get, paths))
    column = pd.array([entry.digest if entry else None for entry in entries], dtype="str")
    traits = as_traits(entry.traits if entry else None for entry in entries)
    return table.assign(digest=column), faults, traits


def with_copies(table: pd.DataFrame, traits: Traits | None) -> pd.DataFrame:
    """Add the column by which near duplicates are found, if the images' traits are known."""
    return table if traits is None else table.assign(**{COPIES: copy_sets(traits, table["label"])})


def count_classes(table: pd.DataFrame, attribute: str) -> Counts:
    """Return the number of real and of fake rows in each of an attribute's groups."""
    groups = partition(table, attribute)
    cells = (2 * groups.codes + table["label"].to_numpy())[groups.codes != UNKNOWN]
    counts = np.bincount(cells, minlength=2 * len(groups.names)).reshape(-1, 2).tolist()
    return {n: {"real": r, "fake": f} for n, (r, f) in zip(groups.names, counts, strict=True)}


def count_by_split(table: pd.DataFrame) -> Counts:
    counts = count_classes(table, "split")
    return {split: counts[split] for split in SPLITS if split in counts}


def repeated_rows(table: pd.DataFrame) -> pd.Series:
    """Mark the rows whose image, label and split an earlier row has."""
    return table.duplicated(table.columns.intersection(["path", "label", "split"]))


def leak_error(leaks: list[Leak]) -> InputError:
    """Return the error with which leaks stop a launch."""
    cause = f"the splits leak: {'; '.join(map(str, leaks))} (the first: {leaks[0].example})."
    fix = (
        "Make clean splits with `fairsweep data split`, "
        "or set `allow_leaks: true` for this data set to reproduce published splits."
    )
    return InputError(cause, fix, key="manifest")


def _image_problems(table: pd.DataFrame, faults: dict[str, str]) -> Iterator[InputError]:
    if missing := [path for path, fault in faults.items() if fault == MISSING]:
        total = table["path"].nunique()
        cause = f"{len(missing):,} of {total:,} images are missing: {_some(missing)}."
        fix = (
            "Set `root` to the folder where the paths start, and `strip_prefix` to any part "
            "of them to drop; or remove those rows."
        )
        yield InputError(cause, fix, key="manifest")
    if damaged := [f"{path} ({fault})" for path, fault in faults.items() if fault != MISSING]:
        cause = f"unreadable images: {_some(damaged)}."
        yield InputError(cause, "Replace them, or remove their rows.", key="manifest")


def _label_problems(table: pd.DataFrame) -> Iterator[InputError]:
    is_fake = table["label"] == 1
    for column, what in (("path", "images"), ("digest", "copies of one image")):
        if column in table:
            is_both = is_among(table[column][is_fake], table[column][~is_fake])
            if is_both.any():
                paths = table["path"][is_fake][is_both].unique().tolist()
                cause = f"conflicting labels: {what} are both real and fake: {_some(paths)}."
                yield InputError(cause, "Correct or remove those rows.", key="manifest")
                return


def _identical_splits(table: pd.DataFrame, leaks: list[Leak]) -> Iterator[str]:
    for leak in leaks:
        in_either = table["path"][table["split"].isin(leak.splits)]
        if leak.kind == "path" and in_either.nunique() == leak.count:
            yield f"The {leak.splits[0]} and {leak.splits[1]} splits are identical."


def _shared_footage(table: pd.DataFrame) -> Iterator[str]:
    """Published splits do this too, so it is remarked on and stops nothing."""
    if "video" not in table or not (is_train := table["split"] == "train").any():
        return
    pairs = originals(table)
    if pairs.empty:
        return
    pairs = pairs[pairs["is_footage"] & is_among(pairs["real"], table["video"][is_train])]
    for split in SPLITS[1:]:
        if count := is_among(pairs["fake"], table["video"][table["split"] == split]).sum():
            yield f"{count:,} fake {split} videos were made from a real training video."


def _thin_groups(
    table: pd.DataFrame, splits: Counts, groups: dict[str, Counts]
) -> Iterator[tuple[str, bool]]:
    """Yield notes, and whether each is a detail: results mark the groups that they leave out."""
    for (split, counts), kind in itertools.product(splits.items(), ("real", "fake")):
        if not counts[kind]:
            yield f"The {split} split has no {kind}s.", False
            continue
        rows = table[table["split"] == split] if len(splits) > 1 else table
        for attribute, overall in groups.items():
            here = count_classes(rows, attribute)
            sizes = {name: here.get(name, {}).get(kind, 0) for name in overall}
            if none := [name for name, size in sizes.items() if not size]:
                yield f"No {kind}s in {split} for {attribute}: {_some(none)}.", split != "train"
            if few := [f"{name} ({n})" for name, n in sizes.items() if 0 < n < TINY_GROUP]:
                note = f"Under {TINY_GROUP} {kind}s in {split} for {attribute}: {_some(few)}."
                yield note, split != "train"


def _some(names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more
