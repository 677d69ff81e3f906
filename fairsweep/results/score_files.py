"""Reading a score file: what its scores are, and which images its detector flagged."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairsweep.data import cells
from fairsweep.data.manifest import read_manifest
from fairsweep.errors import InputError, suggest
from fairsweep.results.places import has_paths
from fairsweep.results.scores import DECISION

ScoreKind = Literal["probability", "logit"]
SCORE_KINDS = ("probability", "logit")
DECISIONS = {
    **dict.fromkeys(("0", "false", "no", "f", "n", "real"), False),
    **dict.fromkeys(("1", "true", "yes", "t", "y", "fake"), True),
}
# Where probabilities of 0 and 1 go: just beyond the logit of any other float64.
EXTREME_LOGITS = (-746, 38)
# A mean of float32 probabilities can pass 0 or 1 by this much.
OVERSHOOT = 1e-6
# A calibrated or regressed probability can pass them by this much, and so can faint logits.
LOOSE_OVERSHOOT = 0.05
FEWEST_DISTINCT = 20  # scores, to tell which of them lie apart
MOST_ROWS_NAMED = 8


@contextmanager
def blaming(source: str | PathLike[str]) -> Iterator[None]:
    """Name `source` in any InputError that names no file."""
    try:
        yield
    except InputError as error:
        error.file = error.file or source
        raise


def read_score_file(
    file: Path, *, kind: ScoreKind | None = None, threshold: float | None = None, **reading: Any
) -> pd.DataFrame:
    """Read a score file, with `score` turned into logit margins.

    It gains the column DECISION from `threshold`, in the file's own units, or else from `flagged`.
    `reading` is passed to `read_manifest`.
    """
    if kind not in (None, *SCORE_KINDS):
        raise InputError(f"unknown kind of score {kind!r}.", suggest(kind, SCORE_KINDS))
    table = read_manifest(file, need_path=False, with_scores=True, **reading)
    if "score" not in table:
        cause = f"there is no `score` column among {', '.join(table.columns):.300}."
        fix = "Add one that is higher for fakes, or name yours: --column score=YOURS."
        raise InputError(cause, fix, file)
    notes = table.attrs["notes"]
    with blaming(file):
        are_logits = _are_logits(table, kind or _stated_kind(table), notes)
        scores = table["score"].to_numpy() if are_logits else table["score"].to_numpy().clip(0, 1)
        if threshold is not None:
            _check_threshold(threshold, are_logits)
            table[DECISION] = scores >= threshold
            if "flagged" in table:
                notes.append(f"The deployed threshold is {threshold:g}; `flagged` is not used.")
        elif "flagged" in table:
            table[DECISION] = _decisions(table)
    if not are_logits:
        with np.errstate(divide="ignore"):
            table["score"] = np.log(scores / (1 - scores)).clip(*EXTREME_LOGITS)
    return table


def rows_named(rows: pd.DataFrame) -> str:
    """Name the first few of a score file's rows, by path or else by number."""
    first = rows.head(MOST_ROWS_NAMED)
    if has_paths(first):
        named = ", ".join(f"{path!r:.200}" for path in first["path"])
    else:
        named = ", ".join(f"data row {number + 1}" for number in first.index)
    return named + (f" and {len(rows) - len(first):,} more" if len(rows) > len(first) else "")


def _stated_kind(table: pd.DataFrame) -> str | None:
    if "score_kind" not in table:
        return None
    kinds = sorted({kind.lower() for kind in table["score_kind"].dropna().unique()})
    if len(kinds) > 1 or not set(kinds) <= set(SCORE_KINDS):
        cause = f"`score_kind` holds {', '.join(map(repr, kinds)):.80}."
        raise InputError(cause, "Write `logit` in every row, or `probability`.")
    return kinds[0] if kinds else None


def _are_logits(table: pd.DataFrame, kind: str | None, notes: list[str]) -> bool:
    if kind == "logit":
        return True
    scores = table["score"].to_numpy()
    outside = (scores < -OVERSHOOT) | (scores > 1 + OVERSHOOT)
    if not outside.any():
        if kind is None:
            notes.append("Scores lie in 0..1, and are read as probabilities; see `--kind`.")
        return False
    if (is_code := np.isin(scores, codes := _failure_codes(scores, outside))).any():
        values = " or ".join(f"{value:g}" for value in codes[:MOST_ROWS_NAMED])
        raise InputError(
            f"some scores stand apart: {is_code.sum():,} of {len(scores):,} are {values}, "
            f"which may mark a failure: {rows_named(table[is_code])}.",
            "Score those images again or remove their rows. If they are true scores, pass "
            "`--kind logit`.",
        )
    span = f"run from {scores.min():g} to {scores.max():g}"
    if np.abs(scores - 0.5).max() <= 0.5 + LOOSE_OVERSHOOT:
        if kind == "probability":
            notes.append(f"Scores {span}, and are clipped to 0..1.")
            return False
        if np.ptp(scores) > 0.5:
            cause = f"the scores {span}, so they may be probabilities that overshoot, or logits."
            raise InputError(cause, "Pass `--kind probability` to clip them, or `--kind logit`.")
    if kind == "probability":
        cause = f"the scores {span}, so they are not probabilities."
        raise InputError(cause, "Scale them to 0..1, or read them with `--kind logit`.")
    notes.append(f"Scores {span}, and are read as logits.")
    if scores.min() >= 0:
        notes.append(
            "No score is negative, so the threshold 0.5, a logit of 0, flags every image. "
            "If these are percentages, divide them by 100."
        )
    return True


def _failure_codes(scores: NDArray[np.float64], outside: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Return the values that seem to be codes, such as -1 or -999, on any scale of scores."""
    if _are_markers(strays := np.unique(scores[outside]), np.unique(scores[~outside])):
        return strays
    distinct = np.unique(scores)
    if len(distinct) < FEWEST_DISTINCT:
        return distinct[:0]
    low, high = distinct[2], distinct[-3]  # there may be two codes at either end
    is_far = np.abs(distinct - distinct.clip(low, high)) > 3 * (high - low)
    is_below_percentages = (distinct < 0) & (low >= 0) & (high > 1)
    return distinct[(is_far | is_below_percentages) & (distinct == distinct.round())]


def _are_markers(outside: NDArray[np.float64], inside: NDArray[np.float64]) -> bool:
    """Say whether the distinct scores outside 0..1 are codes such as -1, not the tails of logits.

    Tails begin close to the range, and have as many digits as the other scores.
    """
    is_far = (outside <= -1) | (outside >= 2)
    is_rounder = (outside == outside.round(1)) & (inside != inside.round(1)).any()
    return len(inside) >= 2 * len(outside) and bool((is_far | is_rounder).all())


def _check_threshold(threshold: float, are_logits: bool) -> None:
    if not math.isfinite(threshold):
        raise InputError(f"the threshold cannot be {threshold}.", "Give a finite number.")
    if not are_logits and not 0 <= threshold <= 1:
        cause = f"the scores are probabilities, so the threshold cannot be {threshold:g}."
        raise InputError(cause, "Give one in 0..1. For logits, pass `--kind logit`.")


def _decisions(table: pd.DataFrame) -> pd.Series:
    text = table["flagged"]
    found = cells.map_distinct(text, lambda cell: DECISIONS.get(cells.group_name(cell)), "boolean")
    if (is_wrong := found.isna() & text.notna()).any():
        wrong = table[is_wrong]
        cause = f"`flagged` cannot be {wrong['flagged'].iloc[0]!r:.60}: {rows_named(wrong)}."
        raise InputError(cause, "Write 1 or 0, true or false, or yes or no; or rename the column.")
    return found
