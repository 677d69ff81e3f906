"""The workspace: the folder that holds the store, each sweep's record and `mlflow.db`."""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from fairsweep.errors import InputError, suggest
from fairsweep.files import replacing
from fairsweep.store.entries import Store, check_format
from fairsweep.store.record import SweepRecord

LONGEST_NAME = 120
SMOKE = "-smoke"
RECORD, HEAD_NOTE, LAUNCHES = "record.json", "head.json", "launches.json"
BESIDE_RECORD = (HEAD_NOTE, LAUNCHES, "mlflow-receipt", "study/[0-9]*-*.json", "jobs/fairsweep-*")


class DamagedRecord(InputError):
    pass


class Workspace:
    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        folder = folder or os.environ.get("FAIRSWEEP_WORKSPACE") or "workspace"
        self.folder = Path(folder).expanduser().absolute()
        self.cache = self.folder / "cache"
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError("the workspace is not a folder.", "Pass --workspace DIR.", self.folder)

    def store(self, location: str | None = None) -> Store:
        """Return the store at `location`, by default the workspace's own."""
        return Store(location or self.folder / "store", self.cache)

    def sweep_folder(self, name: str) -> Path:
        has_odd_characters = not name.isprintable() or any(c in name for c in "/\\:")
        if has_odd_characters or name[:1] in ".-" or len(name.encode()) > LONGEST_NAME:
            fix = f"Use up to {LONGEST_NAME} characters, none of / \\ :, and no . or - first."
            raise InputError(f"{name!r} cannot name a sweep.", fix)
        return self.folder / "sweeps" / name

    def names(self, kind: str = RECORD) -> list[str]:
        """Return the sweeps' names, the latest last; with `HEAD_NOTE`, those launched on a head."""
        files = (self.folder / "sweeps").glob(f"*/{kind}")
        return sorted((file.parent.name for file in files), key=lambda n: self.recency(n, kind))

    def recency(self, name: str, kind: str = RECORD) -> tuple[int, int]:
        """Order sweeps by their last launch, with earlier editions and smoke tests before all.

        Copying a workspace changes its files' times, so these only order launches that noted none.
        """
        noted, file = self._launches(name), self.folder / "sweeps" / name / kind
        if "edition_of" in noted or not file.exists():
            return 0, 0
        rank = 1 if noted.get("smoke", name.endswith(SMOKE)) else 2
        return rank, noted.get(kind, file.stat().st_mtime_ns - 2**63)

    def note_launch(self, name: str, kind: str = RECORD, **facts: Any) -> None:
        noted = self._launches(name) | {kind: time.time_ns(), **facts}
        with replacing(self.sweep_folder(name) / LAUNCHES) as partial:
            partial.write_text(json.dumps(noted))

    def editions(self, name: str) -> list[str]:
        """Return the names under which earlier editions of a sweep are kept."""
        return [each for each in self.names() if self._launches(each).get("edition_of") == name]

    def record(self, name: str | None = None) -> SweepRecord:
        """Return a sweep's record, by default the latest."""
        names = self.names()
        if not names:
            fix = "Run `fairsweep launch sweeps/lambda.yaml`, or pass --workspace DIR."
            raise InputError("this workspace holds no sweep.", fix, self.folder)
        if name is not None and name not in names:
            raise InputError(f"there is no sweep {name!r}.", suggest(name, names), self.folder)
        file = self.sweep_folder(name or names[-1]) / RECORD
        try:
            values = json.loads(file.read_bytes())
            check_format(values["format"], file)
            return SweepRecord.model_validate(values)
        except (ValueError, KeyError, TypeError):
            fix = "Launch the sweep again; its results are still in the store."
            raise DamagedRecord("the sweep's record is damaged.", fix, file) from None

    def save(self, record: SweepRecord) -> None:
        with replacing(self.sweep_folder(record.name) / RECORD) as partial:
            partial.write_text(record.model_dump_json(), encoding="utf-8")

    def forget(self, name: str) -> None:
        """Delete a sweep's record and what goes with it. Other files in its folder stay."""
        folder = self.sweep_folder(name)
        for pattern in (RECORD, *BESIDE_RECORD):
            for file in folder.glob(pattern):
                file.unlink()
        for emptied in (folder / "study", folder / "jobs", folder):
            with suppress(OSError):
                emptied.rmdir()

    @contextmanager
    def locked(self, on_wait: Callable[[], None]) -> Iterator[None]:
        """Be the one process that changes this workspace. The lock dies with its process."""
        from filelock import FileLock, Timeout

        self.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder / "launch.lock")
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            on_wait()
            held = lock.acquire()
        with held:
            yield

    def _launches(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads((self.folder / "sweeps" / name / LAUNCHES).read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}
