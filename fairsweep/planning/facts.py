"""What the registries say of a config, remembered so that a relaunch need not import torch."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fairsweep.config.experiment import Config
from fairsweep.data.digests import FileDigests
from fairsweep.files import replacing
from fairsweep.stages.plugins import archive_plugin, load_plugins
from fairsweep.store.keys import Key, digest_of

Json = dict[str, Any]
# What the driver puts into the store before any trial starts: bytes, made only if needed.
Uploads = dict[Key, Callable[[], bytes]]


@dataclass(frozen=True)
class Parts:
    """The answers of `describe`. `start` names the starting weights by their content."""

    method: Json
    model: Json
    loss: Json
    evaluation: Json
    start: Json | None
    plugins: list[Key]


class PartsCatalog:
    def __init__(self, cache: Path, uploads: Uploads) -> None:
        self._cache, self._uploads = cache, uploads
        self._file = cache / "parts.json"
        self._stamp = _code_stamp()
        self._answers: Json = {}
        self._changed = False
        self._plugins: dict[Path, Key] = {}
        self._starts: dict[str, Key] = {}
        self._file_stamps: dict[Path, Any] = {}
        with suppress(OSError, ValueError):
            self._answers = json.loads(self._file.read_bytes()).get(self._stamp, {})

    def of(self, config: Config) -> Parts:
        plugins = [self._plugin(path) for path in config.plugins]

        def ask(kind: str, question: Any, *arguments: Any) -> Json:
            name = digest_of([kind, question, plugins])
            answer = self._answers.get(name)
            start = answer and answer.get("start")
            if answer is None or (start and not Path(start["file"]).is_file()):
                from fairsweep.planning import describe

                load_plugins(plugins, lambda key: self._uploads[key](), self._cache)
                answer = self._answers[name] = getattr(describe, f"describe_{kind}")(*arguments)
                self._changed = True
            return answer

        train, align, evaluate = config.train, config.align, config.evaluate
        method = ask("method", [train.method, train.blocks], train)
        named = (config.model.pretrained, config.model.checkpoint)
        stamps = [self._file_stamp(path) for path in named if isinstance(path, Path)]
        architecture = method["architecture"]
        model = ask(
            "model", [config.model.dump(), architecture, stamps], config.model, architecture
        )
        return Parts(
            method=method,
            model=model,
            loss=ask("loss", [align.loss, align.blocks], align),
            evaluation=ask(
                "evaluation", [evaluate.perturbations, evaluate.metrics, evaluate.blocks], evaluate
            ),
            start=model["start"] and self._start(**model["start"]),
            plugins=plugins,
        )

    def save(self) -> None:
        if self._changed:
            with suppress(OSError), replacing(self._file) as partial:
                partial.write_text(json.dumps({self._stamp: self._answers}))
            self._changed = False

    def _plugin(self, path: Path) -> Key:
        if path not in self._plugins:
            content = archive_plugin(path)
            key = self._plugins[path] = f"plugin/{hashlib.sha256(content).hexdigest()[:32]}"
            self._uploads[key] = lambda: content
        return self._plugins[path]

    def _start(self, kind: str, file: str) -> Json:
        if file not in self._starts:
            self._starts[file] = f"weights/{FileDigests(self._cache).of([file])[0][:32]}"
            self._uploads[self._starts[file]] = Path(file).read_bytes
        return {"kind": kind, "key": self._starts[file], "suffix": Path(file).suffix}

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
