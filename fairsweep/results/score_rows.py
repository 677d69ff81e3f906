"""The rows of any detector's scores, and of the difference between two, with their notes."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from fairsweep.config.experiment import EvaluateConfig
from fairsweep.errors import InputError
from fairsweep.metrics.arrays import Values
from fairsweep.metrics.samples import Samples
from fairsweep.results.block import AUC, RowKey, Scored, left_out, measure_block
from fairsweep.results.comparison import COLUMNS, compare_block
from fairsweep.results.intervals import BOUNDS, RESAMPLES, block_intervals
from fairsweep.results.places import Place, alignment, differing
from fairsweep.results.score_files import blaming, read_score_file
from fairsweep.results.score_tables import TabledScores, check_attributes, truth_of
from fairsweep.results.scores import Scores
from fairsweep.results.stored import StoredScores
from fairsweep.store.record import Rules
from fairsweep.store.workspace import Workspace

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


class Options(EvaluateConfig):
    resamples: int = Field(default=RESAMPLES, ge=100, le=100_000)

    @classmethod
    def of(cls, sides: Sequence[Scores], **given: Any) -> "Options":
        """A setting that is None follows the first side that is a point, or has its default."""
        usual: dict[str, Any] = {}
        for point in [side for side in sides if isinstance(side, StoredScores)][:1]:
            attributes = dict.fromkeys(a for split in point.suite.splits for a in split.attributes)
            usual = point.rules._asdict() | {"attributes": list(attributes)}
        return cls.parse(usual | {name: v for name, v in given.items() if v is not None})

    @property
    def rules(self) -> Rules:
        return Rules(self.target_fpr, self.min_group_size)

    @property
    def resampling(self) -> dict[str, Any]:
        return {"resamples": self.resamples, "seed": self.seed}


def measured_rows(table: pd.DataFrame, options: Options, intervals: bool) -> pd.DataFrame:
    """Return the result rows of each run in a table of scores."""
    check_attributes(table, options.attributes)
    runs = TabledScores.each_of(table, options.rules, options.attributes)
    notes, parts = runs[0].notes, []
    for run in runs:
        for place in run.places():
            block = run.scored(place)
            keys, (values,) = measure_block(block, run.rules)
            bounds = np.full((len(keys), len(BOUNDS)), np.nan)
            if intervals:
                bounds = block_intervals(block, keys, run.rules, **options.resampling)
            numbers = np.column_stack([values, bounds])
            parts.append(_rows(run.names[0], place, keys, numbers, ("value", *BOUNDS)))
            notes += _sample_notes(place, block.samples, options, intervals)
            notes += _shortfalls(place, block, options.target_fpr)
            if values[keys.index(AUC)] < 0.5:
                notes.append(f"{place.name}: AUC is under 0.5. Are scores higher for fakes?")
    return _joined(parts, notes)


def read_side(
    side: str | PathLike[str], workspace: str | PathLike[str] | None, **reading: Any
) -> Scores:
    """Return the scores of a file, or of the point that a text names."""
    file = Path(side)
    found: Scores
    if isinstance(side, str) and file.suffix.lower() not in TABLE_SUFFIXES and not file.is_file():
        found = StoredScores.named(Workspace(workspace), side)
    else:
        table = read_score_file(file, **reading)
        with blaming(side):
            found = TabledScores.one_of(table, "Give one point on each side.")
    found.label = str(side)
    return found


def compared_rows(a: Scores, b: Scores, options: Options) -> pd.DataFrame:
    """Return the paired differences b − a. A mistake is blamed on a side's `label`."""
    if options.attributes:
        tables = [side.table(p) for side in (a, b) for p in _compared_places(side)]
        check_attributes(pd.concat(tables), options.attributes)
    notes: list[str] = []
    parts = []
    for pair in _shared_places(a, b, notes):
        place, truth, other = max(pair), a.table(pair[0]), b.table(pair[1])
        with blaming(b.label):
            other = other.iloc[alignment(other, truth, pair[1])].set_axis(truth.index)
        notes += [
            f"The sides disagree on `{name}`; A's is used." for name in differing(truth, other)
        ]
        only_in_b = other[other.columns.difference(truth.columns)]
        samples = truth_of(truth.join(only_in_b), options.attributes)
        blocks = []
        for side, own in zip((a, b), pair, strict=True):
            with blaming(side.label):
                blocks.append(side.scored_on(own, truth, samples, options.target_fpr))
            side.notes += _shortfalls(place, blocks[-1], options.target_fpr)
        first, second = blocks
        if (first.deployed is None) != (second.deployed is None):
            notes.append("Only one side has `flagged`, so the deployed threshold is left out.")
        keys, numbers = compare_block(
            first, second, options.rules, paired_seeds=a.names == b.names, **options.resampling
        )
        parts.append(_rows({}, place, keys, numbers, COLUMNS))
        notes += _sample_notes(place, samples, options, intervals=True)
    for side in (a, b):
        if side.seeds == 1:
            side.notes.append("With one seed, training noise is left out of the intervals.")
    of_a = [note if note in b.notes else f"A: {note}" for note in a.notes]
    return _joined(parts, [*of_a, *(f"B: {n}" for n in b.notes if n not in a.notes), *notes])


def _compared_places(side: Scores) -> list[Place]:
    """A point is compared on clean images only."""
    places = (p for p in side.places() if not (p.level and isinstance(side, StoredScores)))
    return sorted(places, key=Place.display_order)


def _shared_places(a: Scores, b: Scores, notes: list[str]) -> list[tuple[Place, Place]]:
    """Pair the two sides' places. Rows of no named data set match the other side's only one."""
    ours, theirs = map(_compared_places, (a, b))
    names_a, names_b = ({place.dataset for place in own} for own in (ours, theirs))
    one_each = len(names_a) == len(names_b) == 1 and "" in names_a | names_b
    twins = [Place(theirs[0].dataset, *own[1:]) for own in ours] if one_each else ours
    known = set(theirs)
    pairs = [pair for pair in zip(ours, twins, strict=True) if pair[1] in known]
    if not pairs:
        first, second = (", ".join(dict.fromkeys(p.name for p in own)) for own in (ours, theirs))
        cause = f"the two sides share no split: A has {first:.200}, and B has {second:.200}."
        raise InputError(cause, "Score the same images, under the same `dataset` and `split`.")
    if len(pairs) < max(len(ours), len(theirs)):
        notes.append("Splits and perturbations that only one side has are left out.")
    return pairs


def _rows(
    run: dict[str, Any], place: Place, keys: list[RowKey], numbers: Values, names: Sequence[str]
) -> pd.DataFrame:
    where = run | place._asdict() | {"dataset": place.dataset or None}
    described = dict(zip(RowKey._fields, zip(*keys, strict=True), strict=True))
    return pd.DataFrame(where | described | dict(zip(names, numbers.T, strict=True)))


def _joined(parts: list[pd.DataFrame], notes: list[str]) -> pd.DataFrame:
    rows = pd.concat(parts, ignore_index=True)
    rows.attrs["notes"] = list(dict.fromkeys(notes))
    return rows


def _sample_notes(place: Place, samples: Samples, options: Options, intervals: bool) -> list[str]:
    notes = left_out(samples, options.min_group_size)
    if not samples.attributes:
        notes.append("no groups, so no gaps. Name a column of groups with `--attribute`.")
    if samples.is_fake.all() or not samples.is_fake.any():
        notes.append("one class only, so AUC is undefined.")
    if intervals and not (samples.video or samples.identity):
        notes.append("with no `video` or `identity` column, intervals take rows as independent.")
    return [f"{place.name}: {note}" for note in notes]


def _shortfalls(place: Place, block: Scored, target_fpr: float) -> list[str]:
    """Return a note for each threshold whose gaps are undefined because it misses its target."""
    return [
        f"{place.name}: ties or too few reals keep `{name}` short of an FPR of "
        f"{100 * target_fpr:g}%, so its gaps are undefined."
        for name, flags in block.flags(target_fpr).items()
        if block.samples.attributes and not flags.has_gaps.all()
    ]
