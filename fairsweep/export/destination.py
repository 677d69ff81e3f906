"""The folder that exports go to, with a ledger of the files in it that `export` wrote."""

import filecmp
import hashlib
import json
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from fairsweep.errors import InputError

DESCRIPTION, WEIGHTS = "model.json", "model.safetensors"
ONNX = "model.onnx"
# Beyond 1.5 GB, torch puts the weights into this second file.
ONNX_WEIGHTS = f"{ONNX}.data"
LEDGER = ".fairsweep-export.jsonl"


class Destination:
    """A file is ours if the ledger has its name with its digest, so one that was edited is not.

    The ledger is added to before any file is moved into place, so a kill leaves none disowned.
    """

    def __init__(self, folder: Path) -> None:
        if folder.exists() and not folder.is_dir():
            raise InputError("this is not a folder.", "Pass --out DIR.", folder)
        self.folder = folder
        self._written: set[tuple[str, str]] = set()
        ledger = folder / LEDGER
        for line in ledger.read_bytes().splitlines() if ledger.is_file() else ():
            try:
                name, digest = json.loads(line)
                self._written.add((name, digest))
            except (ValueError, TypeError):
                continue

    def is_ours(self, file: Path) -> bool:
        name = file.relative_to(self.folder).as_posix()
        return file.is_file() and not file.is_symlink() and (name, _digest(file)) in self._written

    def check(self, files: Iterable[Path]) -> None:
        """Refuse unless each of these files can be written without losing anything."""
        for file in files:
            inner = (self.folder / parent for parent in file.relative_to(self.folder).parents[:-1])
            blocked = [p for p in inner if p.is_symlink() or (p.exists() and not p.is_dir())]
            if blocked or ((file.exists() or file.is_symlink()) and not self.is_ours(file)):
                cause = "export would overwrite this, which it did not write or which was edited."
                raise InputError(cause, "Move it, or choose another --out.", [*blocked, file][0])

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """Yield an empty folder, whose files take their places in this one if all goes well."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", suffix=".partial", dir=self.folder) as made:
            staged = Path(made)
            yield staged
            # An export that was made on another machine brings a ledger of its own.
            (staged / LEDGER).unlink(missing_ok=True)
            names = [file.relative_to(staged) for file in _files_in(staged)]
            self.check(self.folder / name for name in names)
            self._enter({(name.as_posix(), _digest(staged / name)) for name in names})
            for model in filter(Path.is_dir, staged.iterdir()):
                self._clear_if_other(model)
            for name in names:
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                (staged / name).replace(self.folder / name)

    def _clear_if_other(self, model: Path) -> None:
        """Remove an earlier export of other weights, whose further formats would mislead."""
        earlier, defining = self.folder / model.name, [WEIGHTS, DESCRIPTION]
        if filecmp.cmpfiles(model, earlier, defining, shallow=False)[0] != defining:
            for file in filter(self.is_ours, _files_in(earlier)):
                file.unlink()

    def _enter(self, files: set[tuple[str, str]]) -> None:
        with (self.folder / LEDGER).open("a", encoding="utf-8") as ledger:
            ledger.writelines(f"\n{json.dumps(file)}" for file in sorted(files - self._written))
        self._written |= files


def _files_in(folder: Path) -> list[Path]:
    return sorted(filter(Path.is_file, folder.rglob("*")))


def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
