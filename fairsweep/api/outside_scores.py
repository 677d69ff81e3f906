"""A score file as a further method of a report."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairsweep.api.score_files import read_scores
from fairsweep.api.score_tables import Block, Run, image_names, matched_in, runs_of, truth_of
from fairsweep.data.attributes import samples_of
from fairsweep.errors import InputError, suggest
from fairsweep.report.contenders import Outside, Place, Scored
from fairsweep.results.sweep import SweepResults
from fairsweep.store.record import SplitRecord, Suite

FIX = "Score the images that the sweep was evaluated on, under the same `dataset` and `split`."


def read_outside(
    label: str, file: Path, sweeps: Sequence[SweepResults], notes: list[str]
) -> Outside:
    """Read a file's scores, and refuse those that are not of the sweeps' images."""
    table = read_scores(file)
    remarks = table.attrs.pop("notes")
    try:
        runs = runs_of(table, remarks)
        if "point" in runs[0].name:
            raise InputError("it holds the scores of several points.", "Give each its own file.")
        results, suite = _host(runs[0], sweeps, remarks)
        is_training_known = runs[0].train_on is not None
        for run in runs:
            run.train_on = suite.train_on
        blocks = {}
        for block in runs[0].blocks:
            place = Place(block.dataset or suite.train_on, *block[1:])
            number = suite.index(*place[:2])
            if number is not None:
                split = suite.splits[number]
                blocks[place] = _scored(runs, block, results, suite, split, remarks)
            elif block.split != "train":
                remarks.append(f"{block.place} is left out, since {results.record.name} lacks it.")
        if not any(place == Place(place.dataset) for place in blocks):
            names = {split.dataset for split in suite.splits if split.split == "test"}
            fix = f"{FIX} {suggest(next(iter(runs[0].blocks)).dataset, names)}"
            raise InputError("it has no clean test rows of the sweep's data sets.", fix)
    except InputError as error:
        error.file = error.file or file
        raise
    notes += [f"{label}: {remark}" for remark in dict.fromkeys(remarks)]
    return Outside(label, suite, blocks, is_training_known=is_training_known)


def _host(
    run: Run, sweeps: Sequence[SweepResults], remarks: list[str]
) -> tuple[SweepResults, Suite]:
    """Return the first suite with the file's training set, whose rules then measure it."""
    hosts = [(results, suite) for results in sweeps for suite in results.record.suites.values()]
    if run.train_on is None:
        remarks.append(
            f"With no `train_on` column, its threshold is set on {hosts[0][1].train_on}."
        )
        return hosts[0]
    for results, suite in hosts:
        if suite.train_on == run.train_on:
            return results, suite
    fix = suggest(run.train_on, {suite.train_on for _, suite in hosts})
    raise InputError(f"no sweep here was trained on {run.train_on!r}.", fix, key="train_on")


def _scored(
    runs: Sequence[Run],
    block: Block,
    results: SweepResults,
    suite: Suite,
    split: SplitRecord,
    remarks: list[str],
) -> Scored:
    truth, first = results.table(split.table), runs[0].blocks[block]
    seeds = [run.blocks.get(block, first.iloc[:0]) for run in runs]
    for rows in seeds:
        ours, theirs = (np.bincount(t["label"], minlength=2).tolist() for t in (rows, truth))
        if ours != theirs:
            counts = "{:,} reals and {:,} fakes, but the sweep's has {:,} and {:,}"
            raise InputError(f"{block.place} has {counts.format(*ours, *theirs)}.", FIX)
    found = matched_in(runs, block, suite.target_fpr, remarks)
    # A threshold that is short of its target would win every gap by flagging less.
    matched = None if found is None else np.where(found[1], found[0], np.nan)
    if "path" in first:
        scores = [rows["score"].to_numpy()[_order(rows, truth, block)] for rows in seeds]
        samples = samples_of(truth, split.attributes)
        return Scored(np.stack(scores), samples, matched, split.conditions[0].view)
    if any((rows["label"].to_numpy() != first["label"].to_numpy()).any() for rows in seeds):
        cause = f"with no `path`, seeds pair in order, but their labels differ in {block.place}."
        raise InputError(cause, "Add a `path` column, or put the rows in the same order.")
    remarks.append("With no `path` column it has its own groups, and is not tested for ties.")
    scores = [rows["score"].to_numpy() for rows in seeds]
    return Scored(np.stack(scores), truth_of(first, split.attributes), matched, None)


def _order(rows: pd.DataFrame, truth: pd.DataFrame, block: Block) -> NDArray[np.intp]:
    """Return where each of the sweep's images is in `rows`, wherever either folder lies."""
    positions = image_names(rows).get_indexer(image_names(truth))
    if (positions < 0).any():
        lacking = truth["path"].iloc[positions.argmin()]
        raise InputError(f"{block.place} has no row for {lacking!r:.200}.", FIX)
    if (rows["label"].to_numpy()[positions] != truth["label"].to_numpy()).any():
        raise InputError(f"{block.place} labels the sweep's images differently.", FIX)
    return positions
