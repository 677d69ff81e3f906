"""What a running stage has at hand."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import pandas as pd

from fairsweep.stages.failure import Failure
from fairsweep.stages.node import Node
from fairsweep.store.entries import Arrays, MissingEntry, Store
from fairsweep.store.keys import Key
from fairsweep.store.tables import read_table


@dataclass(frozen=True)
class Context:
    """`report` takes the share of the task that is done. `failures` collects nodes' failures."""

    store: Store
    threads: int = 1
    report: Callable[[float], None] = lambda share: None
    failures: dict[Key, Failure] = field(default_factory=dict)
    _stamps: dict[Key, str] = field(default_factory=dict)

    def table(self, key: Key) -> pd.DataFrame:
        return _table(self.store.location, self.store.cache, key)

    def stamp(self, key: Key) -> str:
        if key not in self._stamps:
            header = self.store.header(key)
            if header is None:
                raise MissingEntry(key)
            self._stamps[key] = header.stamp
        return self._stamps[key]

    def keep(self, node: Node, arrays: Arrays, info: Mapping[str, Any] | None = None) -> None:
        """Store a node's result."""
        origin = node.origin and self.stamp(node.origin)
        self.store.write(
            node.key, arrays, inputs=node.inputs, info={**(info or {}), "origin": origin}
        )


@lru_cache(maxsize=16)
def _table(location: str, cache: Any, key: Key) -> pd.DataFrame:
    return read_table(Store(location, cache), key)
