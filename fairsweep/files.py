"""Atomic writes, and the ledger that keeps fairsweep from overwriting the user's files."""

import fcntl
import hashlib
import json
import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from fairsweep.errors import InputError


@contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """Yield a sibling to write to, which takes the file's place if all goes well."""
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.parent / f".{uuid.uuid4().hex}.partial"
    try:
        yield partial
        partial.replace(file)
    finally:
        with suppress(OSError):
            partial.unlink()


class Ledger:
    """A folder, with the list of the files in it that fairsweep wrote.

    A file is ours if the list has its name with its digest, so one that was edited is not. The
    list is added to before any file is moved into place, so a kill leaves none disowned, and
    is then cut down to the files that are there.
    """

    FILE = ".fairsweep-files.jsonl"
    FIX = "Move it, or choose another --out."

    def __init__(self, folder: Path) -> None:
        if folder.exists() and not folder.is_dir():
            raise InputError("this is not a folder.", "Name a folder to write to.", folder)
        self.folder = folder
        self._written = self._listed()

    def is_ours(self, file: Path) -> bool:
        name = file.relative_to(self.folder).as_posix()
        return file.is_file() and not file.is_symlink() and (name, _digest(file)) in self._written

    def check(self, files: Iterable[Path]) -> None:
        """Refuse unless each of these files can be written without losing anything."""
        for file in files:
            inner = (self.folder / parent for parent in file.relative_to(self.folder).parents[:-1])
            blocked = [p for p in inner if p.is_symlink() or (p.exists() and not p.is_dir())]
            if blocked or ((file.exists() or file.is_symlink()) and not self._may_replace(file)):
                cause = "fairsweep would overwrite this, which it did not write as it is now."
                raise InputError(cause, self.FIX, [*blocked, file][0])

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """Yield an empty folder, whose files take their places in this one if all goes well."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", suffix=".partial", dir=self.folder) as made:
            staged = Path(made)
            yield staged
            # What was made on another machine brings a list of its own.
            (staged / self.FILE).unlink(missing_ok=True)
            if fresh := {f.relative_to(staged).as_posix(): _digest(f) for f in files_in(staged)}:
                with _turn_in(self.folder):
                    self._take_in(staged, fresh)

    def _take_in(self, staged: Path, fresh: dict[str, str]) -> None:
        self._written = self._listed()
        self.check(self.folder / name for name in fresh)
        self._make_way(staged)
        self._list({*self._written, *fresh.items()})
        for name in fresh:
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (staged / name).replace(self.folder / name)
        current = {(name, fresh.get(name, digest)) for name, digest in self._written}
        self._list({(name, digest) for name, digest in current if (self.folder / name).exists()})

    def _may_replace(self, file: Path) -> bool:
        return self.is_ours(file)

    def _make_way(self, staged: Path) -> None:
        """Remove those of our files that the staged ones make stale."""

    def _listed(self) -> set[tuple[str, str]]:
        """Read lines of JSON, each a name with its digest, or a list of such pairs."""
        file, found = self.folder / self.FILE, set[tuple[str, str]]()
        for line in file.read_bytes().splitlines() if file.is_file() else ():
            with suppress(ValueError, TypeError, LookupError):
                entry = json.loads(line)
                pairs = [entry] if isinstance(entry[0], str) else entry
                found |= {(str(name), str(digest)) for name, digest in pairs}
        return found

    def _list(self, files: set[tuple[str, str]]) -> None:
        with replacing(self.folder / self.FILE) as partial:
            partial.write_text(json.dumps(sorted(files)), encoding="utf-8")
        self._written = files


class OutputFile(Ledger):
    """One file that the user names for a command's result. Making this checks it."""

    FIX = "Name another file, or pass --overwrite."

    def __init__(self, file: Path, *, overwrite: bool = False) -> None:
        if file.is_dir():
            raise InputError("this is a folder.", "Name a file, such as scores.csv.", file)
        self._is_stream, self._overwrite = file.exists() and not file.is_file(), overwrite
        self.file = file if self._is_stream else file.expanduser().resolve()
        super().__init__(self.file.parent)
        self.check([] if self._is_stream else [self.file])

    @contextmanager
    def writing(self) -> Iterator[Path]:
        with nullcontext(self.folder) if self._is_stream else self.staging() as folder:
            yield folder / self.file.name

    def _may_replace(self, file: Path) -> bool:
        return self._overwrite or not file.stat().st_size or self.is_ours(file)


def files_in(folder: Path) -> list[Path]:
    return sorted(filter(Path.is_file, folder.rglob("*")))


@contextmanager
def _turn_in(folder: Path) -> Iterator[None]:
    """Wait for other commands that are changing this folder's list."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # some network file systems have no locks
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)


def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
