"""Digests of files' content, remembered by path, size and modification time."""

import hashlib
import os
import stat
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from fairsweep.errors import InputError
from fairsweep.files import replacing

MISSING = "no such file"
MOST_THREADS = 16
FILES_PER_TASK = 64
BLOCK_BYTES = 2**20

# Of each file, says in words what is wrong, or gives in bytes what to remember.
Verifier = Callable[[Sequence[str]], Sequence[str | bytes]]


class Entry(NamedTuple):
    size: int
    modified: int
    digest: str
    traits: bytes | None  # None until verified. Rename it when their layout changes.


class FileDigests:
    """SHA-256 digests of files. With a cache folder, an unchanged file is read only once."""

    def __init__(self, cache_folder: Path | None) -> None:
        self.cache_folder = cache_folder

    def of(self, paths: Sequence[str]) -> list[str]:
        """Return each file's digest; raise InputError if one cannot be read."""
        paths = [os.fspath(path) for path in paths]
        digests, failures = self.inspect(paths)
        for path, reason in failures.items():
            raise InputError(f"cannot read the file: {reason}.", "Check the path.", path)
        return [digests[path] for path in paths]

    def inspect(
        self, paths: Sequence[str], verify: Verifier | None = None
    ) -> tuple[dict[str, str], dict[str, str]]:
        """Return the digest of each good file and the fault of each other one, by path."""
        entries, failures = self.entries(paths, verify)
        return {path: entry.digest for path, entry in entries.items()}, failures

    def entries(
        self, paths: Sequence[str], verify: Verifier | None
    ) -> tuple[dict[str, Entry], dict[str, str]]:
        """Return what is known of each good file and the fault of each other one, by path.

        A file that has passed `verify` is not verified again until it changes.
        """
        distinct = list(dict.fromkeys(paths))
        cache = self._cache_file(distinct)
        entries = _load(cache)
        good, failures, stale = {}, {}, []
        for path in distinct:
            stamp, entry = _stamp(path), entries.get(path)
            if isinstance(stamp, str):
                failures[path] = stamp
            elif entry and entry[:2] == stamp and (entry.traits is not None or not verify):
                good[path] = entry
            else:
                stale.append((path, stamp))
        for (path, _), outcome in zip(stale, _examine_all(stale, verify), strict=True):
            if isinstance(outcome, str):
                failures[path] = outcome
            else:
                entries[path] = good[path] = outcome
        if cache and stale:
            _save(entries, cache)
        return good, failures

    def _cache_file(self, paths: Sequence[str]) -> Path | None:
        """Keep one file per folder tree, so that a data set never loads another's entries."""
        if self.cache_folder is None or not paths:
            return None
        tree = os.path.commonpath([Path(end(paths)).absolute().parent for end in (min, max)])
        name = hashlib.sha256(os.fsencode(tree)).hexdigest()[:16]
        return self.cache_folder / f"digests-{name}.arrow"


def _stamp(path: str) -> tuple[int, int] | str:
    try:
        status = os.stat(path)  # noqa: PTH116 (building a Path costs more than the call)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return MISSING
    except OSError as error:
        return str(error.strerror)
    return (status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else "not a file"


def _examine(path: str, stamp: tuple[int, int], traits: str | bytes | None) -> Entry | str:
    if isinstance(traits, str):
        return traits
    try:
        with open(path, "rb", buffering=0) as stream:  # noqa: PTH123 (as in `_stamp`)
            digest = hashlib.sha256()
            while block := stream.read(min(stamp[0] + 1, BLOCK_BYTES)):
                digest.update(block)
    except OSError as error:
        return str(error.strerror)
    return Entry(*stamp, digest.hexdigest(), traits)


def _examine_all(
    files: Sequence[tuple[str, tuple[int, int]]], verify: Verifier | None
) -> list[Entry | str]:
    def examine_from(start: int) -> list[Entry | str]:
        batch = files[start : start + FILES_PER_TASK]
        traits = verify([path for path, _ in batch]) if verify else [None] * len(batch)
        return [_examine(*file, own) for file, own in zip(batch, traits, strict=True)]

    with ThreadPoolExecutor(min(MOST_THREADS, os.cpu_count() or 1)) as pool:
        batches = pool.map(examine_from, range(0, len(files), FILES_PER_TASK))
        return [outcome for batch in batches for outcome in batch]


def _load(cache: Path | None) -> dict[str, Entry]:
    if cache is None:
        return {}
    try:
        content = cache.read_bytes()
    except OSError:
        return {}
    checksum, payload = content[:32], content[32:]
    if hashlib.sha256(payload).digest() != checksum:
        return {}
    table = pa.ipc.open_stream(payload).read_all()
    if tuple(table.column_names[1:]) != Entry._fields:
        return {}
    paths, *fields = (column.to_pylist() for column in table)
    return dict(zip(paths, map(Entry, *fields), strict=True))


def _save(entries: dict[str, Entry], cache: Path) -> None:
    fields = {
        name: [entry[i] for entry in entries.values()] for i, name in enumerate(Entry._fields)
    }
    table = pa.table({"path": list(entries), **fields})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    payload = sink.getvalue().to_pybytes()
    # A cache that cannot be written costs time, never the result.
    with suppress(OSError), replacing(cache) as partial:
        partial.write_bytes(hashlib.sha256(payload).digest() + payload)
