"""What the registries say of a config, remembered so that a relaunch need not import torch."""

import functools
import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from fairsweep.config.experiment import Config
from fairsweep.data.digests import FileDigests
from fairsweep.files import replacing
from fairsweep.metrics.catalog import MetricInfo
from fairsweep.models.spec import ModelFacts, Needs, Start
from fairsweep.stages.inputs import Component, StartingWeights
from fairsweep.stages.plugins import archive_plugin, load_plugins
from fairsweep.store.keys import Key, digest_of

# What the driver puts into the store before any stage runs: bytes, made only if needed.
Uploads = dict[Key, Callable[[], bytes]]
Answer = TypeVar("Answer", bound=BaseModel)


class Components(BaseModel):
    """The registered classes that a config names. `needs` to `sam` are the method's."""

    method: Component
    needs: Needs
    architecture: str | None
    sam: bool
    loss: Component
    uses_epsilon: bool
    damages: list[Component]
    metrics: list[Component]
    metric_info: dict[str, MetricInfo]


@dataclass(frozen=True)
class Facts:
    named: Components
    model: ModelFacts
    start: StartingWeights | None
    plugins: tuple[Key, ...]


class FactsCatalog:
    def __init__(self, cache: Path, uploads: Uploads) -> None:
        self._cache, self._uploads = cache, uploads
        self._file = cache / "facts.json"
        self._stamp = digest_of([version("timm"), _stamp_of(Path(__file__).parents[1], "**/*.py")])
        self._kept: dict[str, str] = {}
        self._answers: dict[str, Any] = {}
        self._changed = False
        self._plugin, self._start = functools.cache(self._archived), functools.cache(self._digested)
        self._file_stamp = functools.cache(_stamp_of)
        with suppress(OSError, ValueError):
            self._kept = json.loads(self._file.read_bytes()).get(self._stamp, {})

    def of(self, config: Config) -> Facts:
        plugins = tuple(self._plugin(path) for path in config.plugins)

        def ask(kind: type[Answer], question: Any, answer_to: Callable[[], Answer]) -> Answer:
            name = digest_of([kind.__name__, question, plugins])
            if name not in self._answers:
                answer = kind.model_validate_json(self._kept[name]) if name in self._kept else None
                start = answer.start if isinstance(answer, ModelFacts) else None
                if answer is None or (start and not start.file.is_file()):
                    load_plugins(plugins, lambda key: self._uploads[key](), self._cache)
                    self._kept[name], self._changed = answer_to().model_dump_json(), True
                    answer = kind.model_validate_json(self._kept[name])  # sets defaults, for keys
                self._answers[name] = answer
            return self._answers[name]

        def components() -> Components:
            from fairsweep.planning.describe import describe_components

            return describe_components(config)

        def resolved() -> ModelFacts:
            from fairsweep.models.resolve import resolve_model

            return resolve_model(config.model, named.architecture)

        train, align, evaluate = config.train, config.align, config.evaluate
        names = [train.method, align.loss, evaluate.perturbations, evaluate.metrics]
        named = ask(Components, [*names, train.blocks, align.blocks, evaluate.blocks], components)
        files = (config.model.pretrained, config.model.checkpoint)
        stamps = [self._file_stamp(path) for path in files if isinstance(path, Path)]
        model = ask(ModelFacts, [config.model.dump(), named.architecture, stamps], resolved)
        if sides := [each.equalize for each in config.datasets.values() if each.equalize]:
            model = model.model_copy(update={"spec": model.spec.equalized(min(sides))})
        return Facts(named, model, model.start and self._start(model.start), plugins)

    def save(self) -> None:
        if self._changed:
            with suppress(OSError), replacing(self._file) as partial:
                partial.write_text(json.dumps({self._stamp: self._kept}))
            self._changed = False

    def _archived(self, plugin: Path) -> Key:
        return upload(self._uploads, "plugin", archive_plugin(plugin))

    def _digested(self, start: Start) -> StartingWeights:
        key = f"weights/{FileDigests(self._cache).of([str(start.file)])[0][:32]}"
        self._uploads[key] = start.file.read_bytes
        return StartingWeights(kind=start.kind, key=key, suffix=start.file.suffix)


def upload(uploads: Uploads, kind: str, content: bytes) -> Key:
    """Have these bytes put into the store, and return their key."""
    key = f"{kind}/{hashlib.sha256(content).hexdigest()[:32]}"
    uploads[key] = lambda: content
    return key


def _stamp_of(path: Path, pattern: str = "*") -> list[tuple[int, int]]:
    """Return the sizes and times of a file, or of a folder's files."""
    files = sorted(path.glob(pattern)) if path.is_dir() else [path]
    return [((about := file.stat()).st_size, about.st_mtime_ns) for file in files if file.exists()]
