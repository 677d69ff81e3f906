"""The folder that crops go to, with a journal from which an extraction resumes."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fairsweep.data.spellings import is_video
from fairsweep.errors import InputError
from fairsweep.files import Ledger
from fairsweep.video.cutting import Cut
from fairsweep.video.settings import CROPS, SETTINGS, Crop, crop_in

JOURNAL = ".fairsweep-extract.jsonl"


class Done(NamedTuple):
    """What became of one file, as in `Cut`. `stamp` is the file's size and modification time."""

    name: str
    stamp: list[int] | None
    numbers: list[int]
    frames: int
    faces: int
    fault: str | None
    is_crop: bool
    file: str

    @property
    def crops(self) -> list[str]:
        """Return the paths of its crops in the folder."""
        if not is_video(self.name):
            return [f"{CROPS}/{self.name}.png" for _ in self.numbers]
        return [f"{CROPS}/{self.name}/{number:06d}.png" for number in self.numbers]


class CropFolder(Ledger):
    """Making this checks that the folder holds no crops of other settings."""

    def __init__(self, folder: Path, crop: Crop) -> None:
        super().__init__(folder)
        earlier, file = crop_in(folder), folder / JOURNAL
        if earlier and earlier != crop:
            others = ", ".join(f"{k} {v}" for k, v in earlier if v != getattr(crop, k))
            cause = f"this folder holds crops with other settings: {others}."
            raise InputError(cause, "Give the same settings, or choose another --out.", folder)
        if earlier is None:  # so nothing says how any crops here were made
            file.unlink(missing_ok=True)
            with self.staging() as staged:
                (staged / SETTINGS).write_text(crop.model_dump_json(indent=2))
        self.journal: dict[str, Done] = {}
        for line in file.read_bytes().splitlines() if file.is_file() else ():
            with suppress(ValueError, TypeError):  # a line that a kill cut short
                done = Done(*json.loads(line))
                self.journal[done.name] = done

    def is_done(self, name: str, stamp: list[int] | None) -> bool:
        """A file that could not be read is tried again."""
        done = self.journal.get(name)
        if not (done and stamp and done.stamp == stamp and done.frames):
            return False
        return all((self.folder / crop).is_file() for crop in done.crops)

    def check_name(self, name: str, file: str) -> None:
        """Refuse to replace the crops of another file, which a manifest may still list."""
        other = self.journal[name].file if name in self.journal else file
        if Path(other).exists() and os.path.realpath(file) != os.path.realpath(other):
            cause = f"its crops would replace those of {other}."
            raise InputError(cause, "Extract both at once, or choose another --out.", file)

    def add(self, name: str, file: str, stamp: list[int] | None, cut: Cut) -> None:
        done = Done(name, stamp, list(cut.crops), *cut[1:], os.path.realpath(file))
        with self.staging() as staged:
            for crop, content in zip(done.crops, cut.crops.values(), strict=True):
                (staged / crop).parent.mkdir(parents=True, exist_ok=True)
                (staged / crop).write_bytes(content)
        if earlier := self.journal.get(name):
            self._remove(sorted(set(earlier.crops) - set(done.crops)))
        with (self.folder / JOURNAL).open("a", encoding="utf-8") as journal:
            journal.write(f"\n{json.dumps(done)}")
        self.journal[name] = done

    def _remove(self, crops: Sequence[str]) -> None:
        for file in filter(self.is_ours, (self.folder / crop for crop in crops)):
            file.unlink()


def stamp_of(file: str) -> list[int] | None:
    try:
        status = os.stat(file)  # noqa: PTH116
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns]
