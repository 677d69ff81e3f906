"""The report's folder, in which only the report's own files are ever replaced or removed."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from fairsweep.errors import InputError
from fairsweep.files import replacing

PAGE, APPENDIX, RECEIPT = "index.html", "appendix.tex", ".fairsweep-report.json"
OWN_NAME = re.compile(r"(?:(?:figures|tables)/)?[a-z0-9-]+\.[a-z]+")


class Folder:
    """Its receipt lists the digest of each file written, so that a user's edit is noticed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if path.exists() and not path.is_dir():
            raise InputError("this is a file.", "Give --out a folder.", path)
        self._written: set[tuple[str, str]] = set()
        with suppress(OSError, ValueError, TypeError):
            listed = json.loads((path / RECEIPT).read_bytes())
            self._written = {(name, digest) for name, digest in listed if OWN_NAME.fullmatch(name)}
        self._check([PAGE, APPENDIX])

    def write(self, files: Mapping[str, bytes]) -> None:
        """Write all the files or none, and remove those that only an earlier report had."""
        self._check(files)
        fresh = {(name, _digest(content)) for name, content in files.items()}
        # Both are listed meanwhile, so that an interrupted report can be written again.
        self._put(RECEIPT, json.dumps(sorted(self._written | fresh)).encode())
        for name, content in files.items():
            self._put(name, content)
        for name in {name for name, _ in self._written} - files.keys():
            if self._is_own(name):
                (self.path / name).unlink()
        self._put(RECEIPT, json.dumps(sorted(fresh)).encode())
        self._written = fresh

    def _check(self, names: Iterable[str]) -> None:
        for name in names:
            file = self.path / name
            if (file.exists() or file.is_symlink()) and not self._is_own(name):
                cause = "the report would replace this file, which it did not write as it is now."
                raise InputError(cause, "Move the file, or give --out another folder.", file)
            if file.parent.exists() and not file.parent.is_dir():
                cause = "the report needs a folder of this name."
                raise InputError(cause, "Move the file, or give --out another folder.", file.parent)

    def _is_own(self, name: str) -> bool:
        file = self.path / name
        return file.is_file() and (name, _digest(file.read_bytes())) in self._written

    def _put(self, name: str, content: bytes) -> None:
        with replacing(self.path / name) as partial:
            partial.write_bytes(content)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
