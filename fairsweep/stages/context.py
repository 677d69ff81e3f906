"""What a running stage has at hand."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import pandas as pd

from fairsweep.stages.failure import Failure
from fairsweep.stages.progress import Progress, Training
from fairsweep.stages.stage import Stage
from fairsweep.store.entries import Arrays, Store
from fairsweep.store.keys import Key


@dataclass(frozen=True)
class Context:
    """`on_progress` passes reports on to the driver. `failures` collects stages' failures."""

    store: Store
    threads: int = 1
    on_progress: Callable[[Progress], None] = lambda progress: None
    failures: dict[Key, Failure] = field(default_factory=dict)
    _began: float = field(default_factory=time.monotonic)
    _stamps: dict[Key, str] = field(default_factory=dict)

    def report(self, share: float, training: Training | None = None) -> None:
        """Say which share of the task is done."""
        self.on_progress(Progress(share, training))

    def table(self, key: Key) -> pd.DataFrame:
        return _table(self.store.location, self.store.cache, key)

    def origin_stamp(self, stage: Stage) -> str | None:
        """Return the checksum of the weights that a stage starts from."""
        if (key := stage.origin()) and key not in self._stamps:
            self._stamps[key] = self.store.required_header(key).stamp
        return self._stamps[key] if key else None

    def keep(self, stage: Stage, arrays: Arrays, info: Mapping[str, Any] | None = None) -> None:
        """Store a stage's result, with the time that its task has taken."""
        seconds = time.monotonic() - self._began
        about = {"seconds": seconds, **(info or {}), "origin": self.origin_stamp(stage)}
        self.store.write(stage.key, arrays, inputs=stage.inputs.dump(), info=about)


@lru_cache(maxsize=16)
def _table(location: str, cache: Any, key: Key) -> pd.DataFrame:
    return Store(location, cache).read_table(key)
