"""Telling whether the rows of a score table are those of one run, or of several."""

import re

import numpy as np
import pandas as pd

from fairsweep.errors import InputError
from fairsweep.results.places import has_paths
from fairsweep.results.scores import DECISION

# Where a path is a bare file name, or that of a whole video, these tell its images apart.
IMAGE_COLUMNS = re.compile(
    r"path|label|video|timestamp|(frame|face|crop)_?(id|idx|index|no|num.*)?"
)
DETECTOR_COLUMNS = ("model", "model_name", "detector", "checkpoint", "run")
# One image's logit can move by this much from batch to batch.
SCORE_NOISE = 0.01


def names_runs(table: pd.DataFrame, column: str, where: pd.DataFrame, notes: list[str]) -> bool:
    """Say whether a column divides the table into whole runs, as a generator's seed does not.

    Runs score the same images, or else each has every split and class. `where` gives the blocks.
    """
    value, values = pd.factorize(table[column], use_na_sentinel=False)
    if len(values) == 1:
        return False
    if "path" in table:
        image = _numbered(where.join(table[_image_columns(table)]))
        if (pd.Series(value).groupby(image).nunique() > 1).mean() > 0.5:
            return True
    part = _numbered(where[["split"]].join(table["label"]))
    is_whole = pd.Series(part).groupby(value).nunique() == part.max() + 1
    if is_whole.mean() < 0.5 or len(values) > np.median(np.bincount(value)):
        notes.append(f"`{column}` does not describe whole runs, and is not used.")
        return False
    if not is_whole.all():
        raise InputError(
            f"the rows whose `{column}` is {values[is_whole.argmin()]!r:.60} lack a split or a "
            "class that the others have, so it is unclear whether the column names runs.",
            "Give each run all its rows, or rename the column if the file holds one run.",
        )
    return True


def check_one_run(rows: pd.DataFrame, place: str, notes: list[str]) -> None:
    """Refuse a block that pools several detectors. Rows that merely repeat are fine."""
    fix = (
        "Keep one detector's rows, or name the column that tells them apart: --column point=YOURS."
    )
    for column in rows.columns.intersection(DETECTOR_COLUMNS):
        if _names_detectors(rows, column):
            count = rows[column].nunique()
            cause = f"{place} seems to hold several detectors: `{column}` has {count}."
            raise InputError(cause, f"{fix} If it means something else, rename it.")
    if not has_paths(rows):
        return
    repeated = rows[rows["path"].duplicated(keep=False)]
    if repeated.empty:
        return
    image = _numbered(repeated[_image_columns(rows)])
    scores = repeated["score"].groupby(image)
    differs = (scores.max() - scores.min() > SCORE_NOISE).to_numpy()
    if not differs.any():
        return
    rescored = repeated[differs[image]]
    counts = rescored.groupby(image[differs[image]]).nunique(dropna=False)
    # A row number varies too, and so does whatever follows from the score.
    varying = [
        f"`{column}`"
        for column in counts.columns[(counts > 1).all()].difference(["score", "flagged", DECISION])
        if rows[column].nunique() <= len(rows) / 2
    ]
    example = f"{rescored['path'].iloc[0]!r:.200}"
    cause = f"{place} repeats {differs.sum():,} paths with different scores, such as {example}"
    if varying:
        raise InputError(f"{cause}. Their rows differ in {', '.join(varying)}.", fix)
    if len(rescored) > len(rows) / 2:
        raise InputError(f"{cause}.", f"{fix} Different images need different paths.")
    notes.append(f"{cause}. Each row counts.")


def _names_detectors(rows: pd.DataFrame, column: str) -> bool:
    """Say whether each of a column's values has the same images, as generators have not."""
    sizes = pd.crosstab(rows[column], rows["label"])
    if min(sizes.shape) < 2:
        return False
    if not has_paths(rows):
        return bool((sizes.nunique() == 1).all())
    # Each detector may have its own folder of crops. Repeated paths are looked at apart.
    rows = rows.drop_duplicates("path")
    names = rows["path"].str.replace("^.*/", "", regex=True)
    scorers = rows[column].groupby([names, rows["label"]]).nunique()
    return bool(((scorers > 1).groupby(level=1).mean() > 0.5).all())


def _image_columns(table: pd.DataFrame) -> list[str]:
    return list(filter(IMAGE_COLUMNS.fullmatch, table.columns))


def _numbered(table: pd.DataFrame) -> np.ndarray:
    """Give equal rows the same number, from 0 upwards."""
    return table.groupby(list(table.columns), sort=False, dropna=False).ngroup().to_numpy()
