"""What a model has seen, as digests: the file `seen.parquet` in an export's folder.

It has a row for each image: `digest`, `video` and `identity` (64 bits of SHA-256 each), `split`,
and `origin`, which numbers the data sets that the model met one after another.
"""

import hashlib
import io
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa

from fairsweep.data.cells import map_distinct
from fairsweep.data.leaks import COLUMN_OF_KIND, Leak, is_among, leak_in
from fairsweep.data.spellings import UNIT_COLUMNS, name_keys
from fairsweep.errors import InputError

SEEN = "seen.parquet"
SOURCE = "model.checkpoint"
UNKNOWN = "unknown"  # the `split` of a row that stands for training of which nothing is known
DIGITS = 16
_HASHED = ["digest", *UNIT_COLUMNS]
_COLUMNS = ["origin", "split", *_HASHED]
# Val rows have chosen the weights, so they may do that again, but not test them.
_LEAKING = (("train", "val"), ("train", "test"), ("val", "test"))


def write_seen(folder: Path, tables: Iterable[pd.DataFrame], before: bytes | None = None) -> None:
    """Write `folder / SEEN` from a run's train and val tables.

    `before` is what the run's starting checkpoint had seen: `Data.seen_before`.
    """
    earlier = pd.read_parquet(io.BytesIO(before)) if before else None
    (folder / SEEN).write_bytes(
        with_rows(earlier, pd.concat(tables)).to_parquet(compression="zstd")
    )


def with_rows(seen: pd.DataFrame | None, rows: pd.DataFrame) -> pd.DataFrame:
    """Return `seen` and the digests of one more data set's rows, which have a `split`."""
    origin = 0 if seen is None else max(seen["origin"].unique(), default=-1) + 1
    added = _hashed(rows).assign(origin=origin)[_COLUMNS].drop_duplicates()
    return pd.concat([seen, added.sort_values(_COLUMNS)], ignore_index=True)


def read_seen(checkpoint: Path) -> pd.DataFrame | None:
    """Return what an export, given as its folder or its weights, has seen, if it says so."""
    file = (checkpoint.parent if checkpoint.name == "model.safetensors" else checkpoint) / SEEN
    if not file.is_file():
        return None
    try:
        return pd.read_parquet(file)[_COLUMNS]
    except (OSError, KeyError, pa.ArrowException):
        fix = "Copy or export the model again, or delete that file to go without its leak check."
        raise InputError(f"{file} is damaged.", fix, key=SOURCE) from None


def find_leaks_from(seen: pd.DataFrame, table: pd.DataFrame) -> tuple[list[Leak], bool]:
    """Return what a table shares with a model's past, and whether names match inconclusively.

    Unrelated data sets reuse names such as `0001`. So names count only where the images that
    both have bear the same names in both.
    """
    ours = _hashed(table)
    leaks, is_in_doubt = [], False
    for kind, column in COLUMN_OF_KIND.items():
        if column not in _HASHED or column not in table:
            continue
        is_related = seen["origin"].isin(_related_origins(seen, ours, column))
        for theirs, split in _LEAKING:
            rows, used = ours[column][ours["split"] == split], seen["split"] == theirs
            is_shared = is_among(rows, seen[column][used & is_related])
            if is_shared.any():
                shared = table.loc[rows.index[is_shared]]
                leaks.append(leak_in(shared, kind, (f"{SOURCE}/{theirs}", split)))
            is_in_doubt |= bool(is_among(rows, seen[column][used & ~is_related]).any())
    return leaks, is_in_doubt


def _related_origins(seen: pd.DataFrame, ours: pd.DataFrame, column: str) -> list[int]:
    if column == "digest":
        return seen["origin"].unique().tolist()
    named = ours[["digest", column]].dropna().drop_duplicates("digest")
    both = seen[["origin", "digest", column]].dropna().merge(named, on="digest")
    agreement = (both[f"{column}_x"] == both[f"{column}_y"]).groupby(both["origin"]).mean()
    return agreement.index[agreement > 0.5].tolist()


def _hashed(table: pd.DataFrame) -> pd.DataFrame:
    rows = table.reindex(columns=["split", *_HASHED]).astype("str")
    names = {column: map_distinct(name_keys(rows[column]), _digest) for column in UNIT_COLUMNS}
    return rows.assign(digest=rows["digest"].str[:DIGITS], **names)


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:DIGITS]
