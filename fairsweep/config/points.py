"""Loading a sweep and expanding it into points."""

import hashlib
import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from fairsweep.config.experiment import Config
from fairsweep.config.layers import KeyPath, Layer, blame, flatten, merge, names_files
from fairsweep.config.sweep import MOST_RUNS, SweepFile
from fairsweep.config.yaml_file import parse_yaml, read_yaml
from fairsweep.errors import InputError

VARIANT = "variant"
COMMAND_LINE = "--set"


@dataclass(frozen=True)
class Point:
    """A config with the sweep's values filled in."""

    id: str
    params: dict[str, Any]
    config: Config
    layers: tuple[Layer, ...]

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Add the file to any error about one of this point's keys."""
        try:
            yield
        except InputError as error:
            raise blame(error, self.layers) from None


@dataclass(frozen=True)
class Sweep:
    """A sweep file with its config and the command line's overrides."""

    file: Path
    spec: SweepFile
    config: Layer
    variants: dict[str, Layer]
    command_line: Layer

    @property
    def default_name(self) -> str:
        return f"{self.file.stem}-{Path(self.config.origin).stem}"

    @property
    def choices(self) -> dict[str, list[Any]]:
        """The grid's axes and the variants. A key that `--set` fixes keeps one value."""
        axes = {VARIANT: list(self.variants)} if self.variants else {}
        for key, values in self.spec.grid.items():
            axes[key] = values[:1] if self.is_fixed(key) else values
        return axes

    def is_fixed(self, key: str) -> bool:
        return tuple(key.split(".")) in self.command_line.leaves

    def points(self) -> list[Point]:
        """Return every point of the grid, crossed with the variants."""
        return self.distinct(self._grid())

    def point(self, chosen: Mapping[str, Any]) -> Point:
        """Return the point with these values for the grid's and search's keys and `variant`."""
        values = dict(chosen)
        variant = values.pop(VARIANT, None)
        layers = (
            self.config,
            self._overrides,
            *([self.variants[variant]] if variant is not None else []),
            Layer(values, self.file),
            self.command_line,
        )
        try:
            config = Config.parse(merge(layers))
        except InputError as error:
            raise blame(error, layers) from None
        resolved = dict(flatten(config.dump()))
        params = {} if variant is None else {VARIANT: variant}
        for path in dict.fromkeys([*self._variant_keys, *layers[-2].leaves]):
            params[".".join(path)] = _shown_value(path, resolved, layers)
        content = {".".join(path): v for path, v in resolved.items() if _identifies(path)}
        varied_files = {k: v for k, v in params.items() if k not in content}
        text = json.dumps([content, varied_files], sort_keys=True)
        return Point(hashlib.sha256(text.encode()).hexdigest()[:8], params, config, layers)

    @cached_property
    def _overrides(self) -> Layer:
        return Layer(self.spec.overrides, self.file)

    @cached_property
    def _variant_keys(self) -> list[KeyPath]:
        return list(dict.fromkeys(p for layer in self.variants.values() for p in layer.leaves))

    def _grid(self) -> list[dict[str, Any]]:
        axes = self.choices
        runs = math.prod(map(len, axes.values())) * len(self.spec.seeds)
        if runs > MOST_RUNS:
            cause = f"the sweep has {runs:,} runs, and the limit is {MOST_RUNS:,}."
            raise InputError(cause, "Shorten the lists, or use `search:`.", self.file, "grid")
        return [dict(zip(axes, row, strict=True)) for row in itertools.product(*axes.values())]

    def distinct(self, choices: Sequence[Mapping[str, Any]]) -> list[Point]:
        """Return the points with these values, each once."""
        points: dict[str, Point] = {}
        for point in map(self.point, choices):
            # Among tens of thousands of points, two short ids can collide.
            if point.id in points and points[point.id].params != point.params:
                text = json.dumps(point.params, sort_keys=True)
                longer = point.id + hashlib.sha256(text.encode()).hexdigest()[:4]
                point = Point(longer, point.params, point.config, point.layers)
            points.setdefault(point.id, point)
        self._check_method_is_used(list(points.values()))
        return list(points.values())

    def _check_method_is_used(self, points: Sequence[Point]) -> None:
        if any(point.config.decouple.iterations for point in points):
            return
        for key, first in points[0].params.items():
            idle = key.startswith(("align.", "decouple."))
            if idle and any(point.params.get(key) != first for point in points):
                cause = "this key varies, but has no effect while `decouple.iterations` is 0."
                raise InputError(cause, "Add `set: {decouple.iterations: 3}`.", self.file, key)


def load_sweep(
    file: Path,
    *,
    config: Path | None = None,
    overrides: Sequence[str] | Mapping[str, Any] = (),
    seeds: Sequence[int] | None = None,
) -> Sweep:
    """Read a sweep file. `overrides` is a mapping, or `KEY=VALUE` texts as `--set` takes them."""
    values = {key: value for key, value in read_yaml(file).items() if value is not None}
    if "datasets" in values:
        cause = "this is a config, not a sweep."
        raise InputError(cause, f"Run a sweep on it: sweeps/lambda.yaml -c {file}", file)
    variants_file = file
    if isinstance(values.get("variants"), str):
        variants_file = file.parent / values["variants"]
        values["variants"] = read_yaml(variants_file)
    if isinstance(values.get("grid"), dict):
        values["grid"] = {".".join(path): axis for path, axis in flatten(values["grid"])}
    if seeds is not None:
        values["seeds"] = list(seeds)
    try:
        spec = SweepFile.parse(values)
    except InputError as error:
        error.file = "--seeds" if seeds is not None and error.key.startswith("seeds") else file
        raise
    if config is None and spec.config is not None:
        config = file.parent / str(spec.config).replace("\\", "/")
    if config is None:
        raise InputError("no config is named.", "Add `config: FILE`, or pass -c FILE.", file)
    return Sweep(
        file=file,
        spec=spec,
        config=Layer(read_yaml(config), config),
        variants={name: Layer(row or {}, variants_file) for name, row in spec.variants.items()},
        command_line=Layer(_parse_overrides(overrides), COMMAND_LINE),
    )


def _parse_overrides(overrides: Sequence[str] | Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(overrides, Mapping):
        return json.loads(json.dumps(dict(overrides), default=str))
    values = {}
    for text in overrides:
        key, equals, value = text.partition("=")
        if not equals or not key.strip():
            fix = "Write KEY=VALUE, such as train.epochs=3."
            raise InputError(f"{text!r} sets nothing.", fix, COMMAND_LINE)
        values[key.strip()] = parse_yaml(value, f"{COMMAND_LINE} {key}")
    return values


def _identifies(path: KeyPath) -> bool:
    return path[0] != "resources" and not names_files(path)


def _shown_value(path: KeyPath, resolved: Mapping[KeyPath, Any], layers: Sequence[Layer]) -> Any:
    """Return a key's validated value; for a file, its name as typed, which survives a move."""
    if names_files(path):
        for layer in reversed(layers):
            if path in layer.leaves:
                return dict(flatten(layer.values))[path]
    return resolved.get(path)
