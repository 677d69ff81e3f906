"""Finding what a store holds that no sweep needs. In doubt, an entry is needed."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairsweep.errors import InputError
from fairsweep.store.claims import CLAIM, claimed, owner_of
from fairsweep.store.entries import Store
from fairsweep.store.keys import Key, output_key, stage_of
from fairsweep.store.record import SweepRecord
from fairsweep.store.workspace import Workspace

UPLOADED = ("table", "weights", "plugin", CLAIM)
# These are named after the digest of the entry that they belong to.
COMPANIONS = ("intervals", "reconstructions")
# In a shared store, a younger partial file may be another workspace's write in progress.
SECONDS_UNTIL_ABANDONED = 24 * 3600


@dataclass(frozen=True)
class Leftovers:
    """`sizes` has all of the store's entries, `keys` the unneeded ones."""

    sizes: dict[Key, int]
    keys: set[Key]
    partial_files: dict[Path, int]


def leftovers(
    workspace: Workspace, store: Store, records: Sequence[SweepRecord], stages: Sequence[str]
) -> Leftovers:
    """Find what neither these sweeps of the workspace need, nor any sweep of another one."""
    # Listed before the claims are read, since a launch claims an entry before it writes it.
    sizes = store.sizes()
    needed = _upstream(store, {key for record in records for key in _recorded(record)}, sizes)
    owner, names = owner_of(workspace, store), {record.name for record in records}
    is_shared = bool(owner)
    for key, header in store.headers(store.sizes(CLAIM)).items():
        if header is None:
            fix = "Launch the store's sweeps again to mend it, or delete it."
            raise InputError(
                f"{key} is damaged, so what it protects is unknown.", fix, store.location
            )
        is_foreign = header.info["owner"] != owner
        is_shared |= is_foreign
        if is_foreign or header.info["sweep"] in names:
            needed |= {key, *claimed(store, key)}
    digests = {_digest(key) for key in needed}
    unfinished = {_digest(key) for key in needed - sizes.keys()}

    def is_unneeded(key: Key) -> bool:
        kind = stage_of(key)
        if not re.fullmatch("[0-9a-f]{32}", _digest(key)):
            return False  # a file of the user's, in a folder that also serves as a store
        if kind in COMPANIONS:
            return _digest(key) not in digests
        if kind == "checkpoint":
            return _digest(key) not in unfinished
        if kind == "probe":
            return not is_shared
        return kind in (*stages, *UPLOADED) and key not in needed

    newest = time.time() - (SECONDS_UNTIL_ABANDONED if is_shared else 0)
    partial = () if store.is_remote else Path(store.location).glob("*/.*.partial")
    files = {file: about.st_size for file in partial if (about := file.stat()).st_mtime <= newest}
    return Leftovers(sizes, set(filter(is_unneeded, sizes)), files)


def _recorded(record: SweepRecord) -> Iterator[Key]:
    for suite in record.suites.values():
        yield from (key for dataset in suite.datasets.values() for key in dataset.tables.values())
    yield from filter(None, (point.seen_before for point in record.points.values()))
    outputs = set()
    for run in record.runs:
        yield from filter(None, (run.base, run.weights, run.head, run.measure, run.base_measure))
        suite_id = record.points[run.point].suite
        outputs |= {(run.outputs, suite_id), (run.base_outputs, suite_id)}
    for model, suite_id in outputs:
        for split in record.suites[suite_id].splits:
            yield from (output_key(model, condition.view) for condition in split.conditions)


def _upstream(store: Store, roots: set[Key], stored: dict[Key, int]) -> set[Key]:
    """Return the roots, and every stored entry that their inputs name, and so on."""
    found, newest = set(roots), roots & stored.keys()
    while newest:
        headers = filter(None, store.headers(newest).values())
        named = {text for header in headers for text in _texts(header.inputs)}
        newest = (named & stored.keys()) - found
        found |= newest
    return found


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)


def _digest(key: Key) -> str:
    return key.partition("/")[2].partition("-")[0]
