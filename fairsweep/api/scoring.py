"""The verbs `score` and `compare`, which take any detector's scores."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from fairsweep.results.intervals import RESAMPLES
from fairsweep.results.score_files import ScoreKind, blaming, read_score_file
from fairsweep.results.score_rows import Options, compared_rows, measured_rows, read_side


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
    rules = {"target_fpr": target_fpr, "min_group_size": min_group_size, "attributes": attributes}
    options = Options.of((), **rules, resamples=resamples, seed=seed)
    table = read_score_file(
        Path(file), kind=kind, threshold=threshold, groups=groups, labels=labels, columns=columns
    )
    with blaming(file):
        return measured_rows(table, options, intervals)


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
    rules = {"target_fpr": target_fpr, "min_group_size": min_group_size, "attributes": attributes}
    sides = [read_side(side, workspace, **reading) for side in (a, b)]
    options = Options.of(sides, **rules, resamples=resamples, seed=seed)
    return compared_rows(sides[0], sides[1], options)
