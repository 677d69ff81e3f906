"""A command line, as values that can be changed before it runs somewhere else."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from fairsweep.store.workspace import Workspace


@dataclass(frozen=True)
class Command:
    """`words` turns values into the arguments that give them."""

    name: str
    values: Mapping[str, Any]
    words: Callable[[Mapping[str, Any]], list[str]]

    @property
    def workspace(self) -> Workspace:
        return Workspace(self.values["workspace"])

    def changed(self, **values: Any) -> "Command":
        return replace(self, values={**self.values, **values})

    def arguments(self) -> list[str]:
        return self.words(self.values)
