"""What the registries say of a config, remembered so that a relaunch need not import torch."""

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


class MethodFacts(BaseModel):
    component: Component
    needs: Needs
    architecture: str | None
    sam: bool


class LossFacts(BaseModel):
    component: Component
    uses_epsilon: bool


class EvaluationFacts(BaseModel):
    perturbations: list[Component]
    metrics: list[Component]
    metric_info: dict[str, MetricInfo]


@dataclass(frozen=True)
class Facts:
    method: MethodFacts
    model: ModelFacts
    loss: LossFacts
    evaluation: EvaluationFacts
    start: StartingWeights | None
    plugins: tuple[Key, ...]


class FactsCatalog:
    def __init__(self, cache: Path, uploads: Uploads) -> None:
        self._cache, self._uploads = cache, uploads
        self._file, self._stamp = cache / "facts.json", _code_stamp()
        self._kept: dict[str, str] = {}
        self._answers: dict[str, Any] = {}
        self._changed = False
        self._plugins: dict[Path, Key] = {}
        self._starts: dict[Path, Key] = {}
        self._file_stamps: dict[Path, Any] = {}
        with suppress(OSError, ValueError):
            self._kept = json.loads(self._file.read_bytes()).get(self._stamp, {})

    def of(self, config: Config) -> Facts:
        plugins = tuple(self._plugin(path) for path in config.plugins)

        def ask(kind: type[Answer], question: Any, *arguments: Any) -> Answer:
            name = digest_of([kind.__name__, question, plugins])
            if name not in self._answers:
                answer = kind.model_validate_json(self._kept[name]) if name in self._kept else None
                start = answer.start if isinstance(answer, ModelFacts) else None
                if answer is None or (start and not start.file.is_file()):
                    from fairsweep.planning.describe import DESCRIBERS

                    load_plugins(plugins, lambda key: self._uploads[key](), self._cache)
                    self._kept[name] = DESCRIBERS[kind](*arguments).model_dump_json()
                    answer, self._changed = kind.model_validate_json(self._kept[name]), True
                self._answers[name] = answer
            return self._answers[name]

        train, align, evaluate = config.train, config.align, config.evaluate
        method = ask(MethodFacts, [train.method, train.blocks], train)
        named = (config.model.pretrained, config.model.checkpoint)
        stamps = [self._file_stamp(path) for path in named if isinstance(path, Path)]
        question = [config.model.dump(), method.architecture, stamps]
        model = ask(ModelFacts, question, config.model, method.architecture)
        measured = [evaluate.perturbations, evaluate.metrics, evaluate.blocks]
        return Facts(
            method=method,
            model=model,
            loss=ask(LossFacts, [align.loss, align.blocks], align),
            evaluation=ask(EvaluationFacts, measured, evaluate),
            start=model.start and self._start(model.start),
            plugins=plugins,
        )

    def save(self) -> None:
        if self._changed:
            with suppress(OSError), replacing(self._file) as partial:
                partial.write_text(json.dumps({self._stamp: self._kept}))
            self._changed = False

    def _plugin(self, path: Path) -> Key:
        if path not in self._plugins:
            content = archive_plugin(path)
            key = self._plugins[path] = f"plugin/{hashlib.sha256(content).hexdigest()[:32]}"
            self._uploads[key] = lambda: content
        return self._plugins[path]

    def _start(self, start: Start) -> StartingWeights:
        kind, file = start
        if file not in self._starts:
            self._starts[file] = f"weights/{FileDigests(self._cache).of([str(file)])[0][:32]}"
            self._uploads[self._starts[file]] = file.read_bytes
        return StartingWeights(kind=kind, key=self._starts[file], suffix=file.suffix)

    def _file_stamp(self, path: Path) -> Any:
        if path not in self._file_stamps:
            files = sorted(path.iterdir()) if path.is_dir() else [path]
            self._file_stamps[path] = [_size_and_time(file) for file in files if file.exists()]
        return self._file_stamps[path]


def _size_and_time(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_size, status.st_mtime_ns


def _code_stamp() -> str:
    sources = sorted(Path(__file__).parent.parent.rglob("*.py"))
    return digest_of([version("timm"), [_size_and_time(file) for file in sources]])
