"""The store: one safetensors file for each keyed result, in a folder or at an fsspec URL."""

import errno
import io
import json
import os
import zlib
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from fairsweep.errors import InputError
from fairsweep.files import replacing
from fairsweep.store.keys import Key

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1
SUFFIX = ".safetensors"
LARGEST_HEADER = 100_000_000
REMOTE_THREADS = 32
MOST_OPENINGS = 3

Arrays = Mapping[str, NDArray[Any]]


class MissingEntry(InputError):
    """A result that was asked for is not in the store, or is damaged."""

    def __init__(self, key: Key, *_: Any) -> None:
        cause = f"{key} is missing from the store, or damaged."
        super().__init__(cause, "Launch the sweep again to compute it.")
        self.args = (key,)


@dataclass(frozen=True)
class Header:
    """What an entry says of itself. `stamp` is a checksum of its arrays."""

    inputs: dict[str, Any]
    info: dict[str, Any]
    stamp: str
    size: int


@dataclass(frozen=True)
class Entry:
    header: Header
    arrays: Arrays

    @property
    def info(self) -> dict[str, Any]:
        return self.header.info


def check_format(found: Any, what: str | Path) -> None:
    """Refuse something that a later fairsweep wrote."""
    if not isinstance(found, int) or found > FORMAT:
        cause = f"it is in format {found}, and this fairsweep reads formats up to {FORMAT}."
        raise InputError(cause, "Upgrade fairsweep.", what)


class Store:
    """Readers see a whole entry or none. `cache` keeps this machine's copies of remote entries."""

    def __init__(self, location: str | Path, cache: Path) -> None:
        self.location = str(location).removeprefix("file://").rstrip("/")
        self.is_remote = "://" in self.location
        self.cache = cache

    @property
    def _remote(self) -> Any:
        return self._opened[0]

    @cached_property
    def _opened(self) -> tuple[Any, str]:
        """The remote file system, and the store's path in it."""
        import fsspec

        try:
            return fsspec.url_to_fs(self.location, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            fix = "Check the URL. For S3, install fairsweep with its `s3` extra."
            raise InputError(f"cannot open the store: {error}.", fix, key="store") from None

    def check(self, *, create: bool = False) -> None:
        """Refuse a store of a newer format; with `create`, mark a new one with this format."""
        marker = f"{self.location}/format.json"
        try:
            text = self._remote.cat_file(marker) if self.is_remote else Path(marker).read_bytes()
            check_format(json.loads(text)["format"], marker)
        except (FileNotFoundError, ValueError, KeyError):
            if create:
                self._put(marker, json.dumps({"format": FORMAT}).encode())

    def write(
        self,
        key: Key,
        arrays: Arrays,
        *,
        inputs: Mapping[str, Any] | None = None,
        info: Mapping[str, Any] | None = None,
    ) -> None:
        """Store arrays, with the inputs that made the key and any further JSON values."""
        arrays = {name: np.require(array, requirements="C") for name, array in arrays.items()}
        about = {"inputs": inputs or {}, "info": info or {}, "stamp": _checksum(arrays)}
        content = safetensors.numpy.save(dict(arrays), {"fairsweep": json.dumps(about)})
        self._put(self._path(key), content)

    def read(self, key: Key) -> Entry:
        """Return an entry. A damaged one is removed, so that the next launch computes it again."""
        header, file = self.required_header(key), Path(self._path(key))
        if self.is_remote:
            file = self.cache / "store" / f"{key}-{header.stamp}{SUFFIX}"
        arrays = _load(file, header)
        if arrays is None and self.is_remote:
            with suppress(FileNotFoundError), replacing(file) as partial:
                self._remote.get_file(self._path(key), str(partial))
            arrays = _load(file, header)
        if arrays is not None:
            return Entry(header, arrays)
        if self.required_header(key).stamp != header.stamp:
            return self.read(key)  # another writer has replaced it meanwhile
        with suppress(OSError):  # the store may be read-only
            self.remove([key])
        raise MissingEntry(key)

    def required_header(self, key: Key) -> Header:
        if header := self.header(key):
            return header
        raise MissingEntry(key)

    def header(self, key: Key) -> Header | None:
        """Return an entry's header without its arrays; None if it is absent or cut short."""
        for _ in range(MOST_OPENINGS - 1):
            try:
                return self._header(self._path(key))
            except OSError as error:
                if error.errno != errno.EBUSY:  # s3fs's word for a file replaced while it is open
                    raise
        return self._header(self._path(key))

    def headers(self, keys: Iterable[Key]) -> dict[Key, Header | None]:
        keys = list(keys)
        if not self.is_remote:
            return {key: self.header(key) for key in keys}
        with ThreadPoolExecutor(REMOTE_THREADS) as pool:
            return dict(zip(keys, pool.map(self.header, keys), strict=True))

    def sizes(self, stage: str = "") -> dict[Key, int]:
        """Return the bytes of every entry, or of one stage's."""
        if self.is_remote:
            found = self._remote.find(f"{self.location}/{stage}", detail=True)
            files = {name: about["size"] for name, about in found.items() if name.endswith(SUFFIX)}
        else:
            paths = Path(self.location).glob(f"{stage or '*'}/*{SUFFIX}")
            files = {path.as_posix(): path.stat().st_size for path in paths}
        return {"/".join(n.removesuffix(SUFFIX).split("/")[-2:]): s for n, s in files.items()}

    def remove(self, keys: Iterable[Key]) -> None:
        for path in map(self._path, keys):
            with suppress(FileNotFoundError):
                self._remote.rm_file(path) if self.is_remote else Path(path).unlink()

    def write_bytes(self, key: Key, content: bytes, **about: Any) -> None:
        self.write(key, {"bytes": np.frombuffer(content, np.uint8)}, **about)

    def read_bytes(self, key: Key) -> bytes:
        return self.read(key).arrays["bytes"].tobytes()

    def read_table(self, key: Key) -> "pd.DataFrame":
        import pandas as pd

        return pd.read_parquet(io.BytesIO(self.read_bytes(key)))

    def _path(self, key: Key) -> str:
        return f"{self.location}/{key}{SUFFIX}"

    def _header(self, path: str) -> Header | None:
        try:
            opened = (
                self._remote.open(path, block_size=2**16) if self.is_remote else open(path, "rb")  # noqa: PTH123, SIM115
            )
            with opened as file:
                length = int.from_bytes(file.read(8), "little")
                layout = json.loads(file.read(min(length, LARGEST_HEADER)))
                size = file.seek(0, os.SEEK_END)
            about = json.loads(layout.pop("__metadata__")["fairsweep"])
            end = max((array["data_offsets"][1] for array in layout.values()), default=0)
            return Header(size=size, **about) if size == 8 + length + end else None
        except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError):
            return None

    def _put(self, path: str, content: bytes) -> None:
        if not self.is_remote:
            with replacing(Path(path)) as partial:
                partial.write_bytes(content)
            return
        with suppress(FileNotFoundError):
            self._remote.pipe_file(path, content)
            return
        # Some file systems need folders. Those that have buckets would make a mistyped one too.
        bucket = self._opened[1].partition("/")[0]
        if bucket and not self._remote.exists(bucket):
            fix = "Check its name, or create it first."
            raise InputError(f"the bucket {bucket!r} does not exist.", fix, key="store")
        self._remote.makedirs(path.rpartition("/")[0], exist_ok=True)
        self._remote.pipe_file(path, content)


def _load(file: Path, header: Header) -> Arrays | None:
    try:
        arrays = safetensors.numpy.load_file(file)
    except (FileNotFoundError, safetensors.SafetensorError):
        return None
    return arrays if _checksum(arrays) == header.stamp else None


def _checksum(arrays: Arrays) -> str:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, checksum)
    return f"{checksum:08x}"
