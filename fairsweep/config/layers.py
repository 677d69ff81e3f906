"""Overriding one file's settings with another's, remembering who wrote what."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from fairsweep.errors import InputError

KeyPath = tuple[str, ...]

# On a cluster's head: the folder under which the user's files lie, each at its own path.
MIRROR = "FAIRSWEEP_MIRROR"

_MODEL_FILES = ("pretrained", "checkpoint", "trained_on")
_DATASET_FILES = ("manifest", "root", "videos", "group_table")


@dataclass(frozen=True)
class Layer:
    """Settings from one place. Keys may be dotted, nested, or both."""

    values: Mapping[str, Any]
    origin: Path | str

    @cached_property
    def leaves(self) -> dict[KeyPath, Any]:
        """Each value under its full path, with file names made absolute."""
        folder = self.origin.parent if isinstance(self.origin, Path) else Path()
        found: dict[KeyPath, Any] = {}
        for path, value in flatten(self.values):
            if path in found:
                raise InputError(
                    "this key is given twice.", "Keep one.", self.origin, ".".join(path)
                )
            found[path] = _anchor(value, folder, path) if names_files(path) else value
        return found


def flatten(values: Mapping[str, Any], prefix: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Yield every value that is not itself a block, with its path."""
    for key, value in values.items():
        # A data set's name is the user's text, and may hold a dot.
        path = (*prefix, key) if prefix == ("datasets",) else (*prefix, *key.split("."))
        if isinstance(value, Mapping):
            yield from flatten(value, path)
        else:
            yield path, value


def names_files(path: KeyPath) -> bool:
    """Say whether the key's value is a location, which says nothing about content."""
    match path:
        case ("plugins" | "store",):
            return True
        case ("model", name):
            return name in _MODEL_FILES
        case ("datasets", _, name, *_):
            return name in _DATASET_FILES
    return False


def names_data(path: KeyPath) -> bool:
    """Say whether a key that names files names ones that are too large to copy."""
    return path[0] in ("datasets", "store")


def merge(layers: Sequence[Layer]) -> dict[str, Any]:
    """Return the nested settings in which later layers win. Null removes a data set."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for path, value in layer.leaves.items():
            block = merged
            for part in path[:-1]:
                if not isinstance(block.get(part), dict):
                    block[part] = {}
                block = block[part]
            if value is None and (len(path) == 1 or path[:-1] == ("datasets",)):
                block.pop(path[-1], None)
            else:
                block[path[-1]] = value
    return merged


def blame(error: InputError, layers: Sequence[Layer]) -> InputError:
    """Name, in an error about a config key, the place that last set that key."""
    if error.file is None:
        error.file = next(
            (
                layer.origin
                for layer in reversed(layers)
                for key in map(".".join, layer.leaves)
                if f"{key}.".startswith(f"{error.key}.") or error.key.startswith(f"{key}.")
            ),
            layers[0].origin,
        )
    return error


def _anchor(value: Any, folder: Path, key: KeyPath) -> Any:
    if isinstance(value, list):
        return [_anchor(inner, folder, key) for inner in value]
    if not isinstance(value, str) or "://" in value or value.lower() in ("yes", "no", "on", "off"):
        return value
    path = (folder / Path(value.strip().replace("\\", "/")).expanduser()).resolve()
    if mirror := os.environ.get(MIRROR):
        path = "/" / path.relative_to(mirror) if path.is_relative_to(mirror) else path
        copy = Path(f"{mirror}{path}")
        path = copy if copy.exists() and not names_data(key) else path
    return str(path)
