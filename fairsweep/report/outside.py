"""A score file as a further method of a report, measured by the rules of a sweep."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fairsweep.errors import InputError, suggest
from fairsweep.results.block import Scored
from fairsweep.results.places import Place, has_paths
from fairsweep.results.score_files import blaming, read_score_file
from fairsweep.results.score_tables import TabledScores, truth_of
from fairsweep.results.scores import Scores
from fairsweep.results.sweep import SweepResults
from fairsweep.store.record import SplitRecord, Suite

FIX = "Score the images that the sweep was evaluated on, under the same `dataset` and `split`."
ScoreFiles = Mapping[str, str | Path] | Sequence[str | Path]


def labelled(scores: ScoreFiles) -> list[tuple[str, Path]]:
    """Name score files as they were given, or else by their stems."""
    if isinstance(scores, Mapping):
        return [(label, Path(file)) for label, file in scores.items()]
    files = [Path(file) for file in ([scores] if isinstance(scores, str | Path) else scores)]
    stems = [file.stem for file in files]
    return [(str(f) if stems.count(f.stem) > 1 else f.stem, f) for f in dict.fromkeys(files)]


def read_outside(label: str, file: Path, sweeps: Sequence[SweepResults]) -> Scores:
    """Read a file's scores, and refuse those that are not of the sweeps' images."""
    hosts = [(results, suite) for results in sweeps for suite in results.record.suites.values()]
    with blaming(file):
        guest = TabledScores.one_of(read_score_file(file), "Give each its own file.")
        known = [host for host in hosts if guest.train_on in ("", host[1].train_on)]
        if not known:
            cause = f"no sweep here was trained on {guest.train_on!r}."
            fix = suggest(guest.train_on, {suite.train_on for _, suite in hosts})
            raise InputError(cause, fix, key="train_on")
        results, suite = known[0]
        if not guest.train_on:
            guest.notes.append(
                f"With no `train_on` column, its threshold is set on {suite.train_on}."
            )
        guest.label, guest.is_training_known = label, bool(guest.train_on)
        guest.train_on, guest.rules = suite.train_on, suite.rules
        _pair_with(guest, results, suite)
    # Its seeds have nothing to do with the sweep's, whatever their numbers.
    guest.names = [name | {"file": label} for name in guest.names]
    return guest


def _pair_with(guest: TabledScores, results: SweepResults, suite: Suite) -> None:
    """Keep the places that the suite has, under its names and in the order of its images."""
    rows, first = {}, next(iter(guest.places()))
    for own in guest.places():
        place = own._replace(dataset=own.dataset or suite.train_on)
        if (number := suite.index(*place[:2])) is not None:
            rows[place] = guest.rows[own]
            guest.blocks[place] = _scored(guest, own, results, suite.splits[number])
        elif own.split != "train":
            guest.notes.append(f"{own.name} is left out, since {results.record.name} lacks it.")
    guest.rows = rows
    if not any(place == Place(place.dataset) for place in rows):
        tests = {split.dataset for split in suite.splits if split.split == "test"}
        fix = f"{FIX} {suggest(first.dataset or None, tests)}"
        raise InputError("it has no clean test rows of the sweep's data sets.", fix)


def _scored(guest: TabledScores, place: Place, results: SweepResults, split: SplitRecord) -> Scored:
    truth, own = results.table(split.table), guest.table(place)
    for rows in guest.rows[place]:
        ours, theirs = (np.bincount(t["label"], minlength=2).tolist() for t in (rows, truth))
        if ours != theirs:
            counts = "{:,} reals and {:,} fakes, but the sweep's has {:,} and {:,}"
            raise InputError(f"{place.name} has {counts.format(*ours, *theirs)}.", FIX)
    if has_paths(own):
        samples = results.samples(split.table, *split.attributes)
    else:
        truth, samples = own, truth_of(own, split.attributes)
    found = guest.scored_on(place, truth, samples, guest.rules.target_fpr)
    if truth is own:
        guest.notes.append(
            "With no `path` column it has its own groups, and is not tested for ties."
        )
    if found.matched is not None:
        # A threshold that is short of its target would win every rate by flagging less.
        found.matched[np.logical_not(found.on_target)] = np.nan
    return replace(found, deployed=None, images=None if truth is own else split.conditions[0].view)
