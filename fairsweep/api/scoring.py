"""The verbs `score` and `compare`, which take any detector's scores."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field

from fairsweep.api.score_files import ScoreKind, read_scores
from fairsweep.api.score_tables import (
    Block,
    Run,
    check_attributes,
    flags_in,
    image_names,
    runs_of,
    truth_of,
)
from fairsweep.config.experiment import EvaluateConfig
from fairsweep.errors import InputError
from fairsweep.metrics.arrays import Values
from fairsweep.metrics.samples import Samples
from fairsweep.results.block import DEPLOYED, MATCHED, REMATCHED, RowKey, left_out, measure_block
from fairsweep.results.comparison import COLUMNS, compare_block
from fairsweep.results.intervals import RESAMPLES, block_intervals
from fairsweep.results.thresholds import Flags, is_on_target, matched_threshold

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
TRUTH_COLUMNS = ("label", "video", "identity", "forgery", "gender", "race")


class _Options(EvaluateConfig):
    resamples: int = Field(default=RESAMPLES, ge=100, le=100_000)

    @classmethod
    def of(cls, **given: Any) -> "_Options":
        return cls.parse({name: value for name, value in given.items() if value is not None})

    def measuring(self) -> dict[str, Any]:
        return {"target_fpr": self.target_fpr, "min_group_size": self.min_group_size}

    def resampling(self) -> dict[str, Any]:
        return {**self.measuring(), "resamples": self.resamples, "seed": self.seed}


def score(
    file: str | PathLike[str],
    *,
    intervals: bool = False,
    threshold: float | None = None,
    target_fpr: float = 0.1,
    min_group_size: int = 10,
    attributes: Sequence[str] | None = None,
    groups: str | None = None,
    labels: Mapping[str, Any] | None = None,
    columns: Mapping[str, str] | None = None,
    kind: ScoreKind | None = None,
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> pd.DataFrame:
    """Return the result rows of a manifest that has a `score` column.

    Scores are probabilities of "fake" or logits; `kind` says which, if their range does not.
    The matched threshold comes from the file's clean val rows. The deployed one is `threshold`, in
    the scores' own units, or else the column `flagged`. A file of several runs also gets the
    column `point` or `seed`. `attrs["notes"]` holds what a reader should know.
    """
    options = _Options.of(
        target_fpr=target_fpr,
        min_group_size=min_group_size,
        attributes=attributes,
        resamples=resamples,
        seed=seed,
    )
    table = read_scores(
        Path(file), kind=kind, threshold=threshold, groups=groups, labels=labels, columns=columns
    )
    notes, parts = table.attrs.pop("notes"), []
    with _blaming(file):
        check_attributes(table, options.attributes)
        for run in runs_of(table, notes):
            for block, rows in run.blocks.items():
                samples, scores = truth_of(rows, options.attributes), rows["score"].to_numpy()
                given = flags_in([run], block, [rows], options.target_fpr, notes)
                keys, values = measure_block(
                    scores[None], samples, matched=None, given=given, **options.measuring()
                )
                bounds = np.full((len(keys), 3), np.nan)
                if intervals:
                    bounds = block_intervals(
                        scores, samples, keys, matched=None, given=given, **options.resampling()
                    )
                numbers = np.column_stack([values[0], bounds])
                where = run.name | block._asdict()
                parts.append(_rows(where, keys, numbers, ("value", "low", "high", "floor")))
                notes += _block_notes(block, samples, options, intervals)
                notes += _shortfalls(block, scores[None], samples, given, options.target_fpr)
                if values[0, keys.index(RowKey(None, None, None, "auc"))] < 0.5:
                    notes.append(f"{block.place}: AUC is under 0.5. Are scores higher for fakes?")
    return _joined(parts, notes)


def compare(
    a: str | PathLike[str],
    b: str | PathLike[str],
    *,
    workspace: str | PathLike[str] | None = None,
    target_fpr: float | None = None,
    min_group_size: int | None = None,
    attributes: Sequence[str] | None = None,
    groups: str | None = None,
    labels: Mapping[str, Any] | None = None,
    columns: Mapping[str, str] | None = None,
    kind: ScoreKind | None = None,
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> pd.DataFrame:
    """Return the paired difference b − a of every metric, with its 95 % interval.

    A side is a score file, `POINT`, `NAME:POINT`, a variant's name or `base`. The columns are
    those of result rows up to `metric`, then `a`, `b` (means over seeds), `difference`, `low` and
    `high`. Settings that are not given follow the first side that is a point.
    """
    reading = {"kind": kind, "groups": groups, "labels": labels, "columns": columns}
    tables = [_side(side, workspace, reading) for side in (a, b)]
    given = {"target_fpr": target_fpr, "min_group_size": min_group_size, "attributes": attributes}
    for table in tables:
        given = {name: table.attrs.get(name) if v is None else v for name, v in given.items()}
    options = _Options.of(**given, resamples=resamples, seed=seed)
    side_notes = [list(table.attrs.pop("notes", ())) for table in tables]
    sides = []
    for side, table, own_notes in zip((a, b), tables, side_notes, strict=True):
        with _blaming(side):
            sides.append(_seeds_of(table, own_notes))
    if attributes:
        check_attributes(pd.concat(tables), options.attributes)

    notes: list[str] = []
    parts = []
    for pair in _shared_blocks(sides[0][0], sides[1][0], notes):
        block = max(pair, key=lambda block: block.dataset or "")
        truth, scores, flags = sides[0][0].blocks[pair[0]], [], []
        for side, runs, own, own_notes in zip((a, b), sides, pair, side_notes, strict=True):
            with _blaming(side):
                aligned = [_aligned(run, own, truth) for run in runs]
            truth = _merged_truth(truth, aligned[0], notes)
            scores.append(np.stack([rows["score"].to_numpy(np.float64) for rows in aligned]))
            flags.append(flags_in(runs, own, aligned, options.target_fpr, own_notes))
        samples = truth_of(truth, options.attributes)
        for own_scores, own_flags, own_notes in zip(scores, flags, side_notes, strict=True):
            own_notes += _shortfalls(block, own_scores, samples, own_flags, options.target_fpr)
        if (DEPLOYED in flags[0]) != (DEPLOYED in flags[1]):
            notes.append("Only one side has `flagged`, so the deployed threshold is left out.")
        keys, numbers = compare_block(
            scores[0],
            scores[1],
            samples,
            matched_a=None,
            matched_b=None,
            given=flags,
            paired_seeds=[run.name for run in sides[0]] == [run.name for run in sides[1]],
            **options.resampling(),
        )
        parts.append(_rows(block._asdict(), keys, numbers, COLUMNS))
        notes += _block_notes(block, samples, options, intervals=True)
    for runs, own_notes in zip(sides, side_notes, strict=True):
        if len(runs) == 1:
            own_notes.append("With one seed, training noise is left out of the intervals.")
    return _joined(parts, [*_by_side(*side_notes), *notes])


@contextmanager
def _blaming(source: str | PathLike[str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        error.file = error.file or source
        raise


def _rows(
    where: dict[str, Any], keys: list[RowKey], numbers: Values, names: Sequence[str]
) -> pd.DataFrame:
    described = dict(zip(RowKey._fields, zip(*keys, strict=True), strict=True))
    return pd.DataFrame(where | described | dict(zip(names, numbers.T, strict=True)))


def _joined(parts: list[pd.DataFrame], notes: list[str]) -> pd.DataFrame:
    rows = pd.concat(parts, ignore_index=True)
    rows.attrs["notes"] = list(dict.fromkeys(notes))
    return rows


def _block_notes(block: Block, samples: Samples, options: _Options, intervals: bool) -> list[str]:
    notes = left_out(samples, options.min_group_size)
    if not samples.attributes:
        notes.append("no groups, so no gaps. Name a column of groups with `--attribute`.")
    if samples.is_fake.all() or not samples.is_fake.any():
        notes.append("one class only, so AUC is undefined.")
    if intervals and not (samples.video or samples.identity):
        notes.append("with no `video` or `identity` column, intervals take rows as independent.")
    return [f"{block.place}: {note}" for note in notes]


def _shortfalls(
    block: Block,
    scores: NDArray[np.floating],
    samples: Samples,
    given: Mapping[str, Flags],
    target_fpr: float,
) -> list[str]:
    """Return a note for each threshold whose gaps are undefined because it misses its target."""
    at = matched_threshold(scores, samples.is_fake, target_fpr)
    reached = {
        MATCHED: MATCHED not in given or given[MATCHED].has_gaps.all(),
        REMATCHED: is_on_target(scores, at, samples.is_fake, target_fpr).all(),
    }
    return [
        f"{block.place}: ties or too few reals keep `{name}` short of an FPR of "
        f"{100 * target_fpr:g}%, so its gaps are undefined."
        for name in reached
        if samples.attributes and not reached[name]
    ]


def _side(
    side: str | PathLike[str],
    workspace: str | PathLike[str] | None,
    reading: Mapping[str, Any],
) -> pd.DataFrame:
    file = Path(side)
    if not isinstance(side, str) or file.suffix.lower() in TABLE_SUFFIXES or file.is_file():
        return read_scores(file, **reading)
    from fairsweep.api.reading import point_scores

    return point_scores(side, None if workspace is None else Path(workspace))


def _seeds_of(table: pd.DataFrame, notes: list[str]) -> list[Run]:
    runs = runs_of(table, notes)
    if "point" in runs[0].name:
        raise InputError("it holds the scores of several points.", "Give one point on each side.")
    return runs


def _by_side(notes_a: list[str], notes_b: list[str]) -> list[str]:
    return [
        *(note if note in notes_b else f"A: {note}" for note in notes_a),
        *(f"B: {note}" for note in notes_b if note not in notes_a),
    ]


def _shared_blocks(a: Run, b: Run, notes: list[str]) -> list[tuple[Block, Block]]:
    """Pair the two sides' blocks. Rows of no named data set match the other side's only one."""
    names_a, names_b = ({block.dataset for block in run.blocks} for run in (a, b))
    one_each = len(names_a) == len(names_b) == 1 and None in names_a | names_b
    renamed: dict[str, Any] = {"dataset": next(iter(names_b))} if one_each else {}
    pairs = [(own, other) for own in a.blocks if (other := own._replace(**renamed)) in b.blocks]
    if not pairs:
        first, second = (", ".join(dict.fromkeys(k.place for k in run.blocks)) for run in (a, b))
        cause = f"the two sides share no split: A has {first:.200}, and B has {second:.200}."
        raise InputError(cause, "Score the same images, under the same `dataset` and `split`.")
    if len(pairs) < max(len(a.blocks), len(b.blocks)):
        notes.append("Splits and perturbations that only one side has are left out.")
    return pairs


def _aligned(run: Run, block: Block, truth: pd.DataFrame) -> pd.DataFrame:
    """Return the run's rows in the order of `truth`: by path if both have one, else as they are."""
    fix = "A paired comparison needs the same images on both sides, and for every seed."
    rows = run.blocks.get(block, truth.iloc[:0])
    if len(rows) != len(truth):
        raise InputError(f"{block.place} has {len(rows):,} rows, not {len(truth):,}.", fix)
    if all("path" in table and table["path"].notna().all() for table in (rows, truth)):
        positions = image_names(rows).get_indexer(image_names(truth))
        if (positions < 0).any():
            lacking = truth["path"].iloc[positions.argmin()]
            raise InputError(f"{block.place} has no row for {lacking!r:.200}.", fix)
        rows = rows.iloc[positions]
    elif differing := _differing(truth, rows):
        cause = (
            f"with no `path`, rows pair in order, but `{differing[0]}` differs in {block.place}."
        )
        raise InputError(cause, "Add a `path` column, or put the rows in the same order.")
    if "label" in _differing(truth, rows):
        raise InputError(f"the same images have other labels in {block.place}.", fix)
    return rows.set_axis(truth.index)


def _differing(first: pd.DataFrame, second: pd.DataFrame) -> list[str]:
    def text(column: pd.Series) -> pd.Series:
        return column.astype("str").fillna("").reset_index(drop=True)

    shared = [name for name in TRUTH_COLUMNS if name in first and name in second]
    return [name for name in shared if (text(first[name]) != text(second[name])).any()]


def _merged_truth(truth: pd.DataFrame, other: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    notes += [f"The sides disagree on `{name}`; A's is used." for name in _differing(truth, other)]
    return truth.join(other[other.columns.difference(truth.columns)])
