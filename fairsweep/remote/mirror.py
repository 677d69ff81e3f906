"""Running a command on a cluster's head, as if it ran here.

The head keeps a mirror: the user's small files and the workspace, each under its path on the
user's machine. Relative paths so mean the same on both.
"""

import dataclasses
import json
import os
import random
import shlex
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fairsweep.config.layers import MIRROR, Layer, names_data, names_files
from fairsweep.config.points import Sweep
from fairsweep.files import OutputFile, replacing
from fairsweep.remote.ssh import Head
from fairsweep.store.editions import MARK
from fairsweep.store.workspace import HEAD_NOTE, RECORD, Workspace

# The parameters that name what a command writes, and those whose values may be `[LABEL=]FILE`.
OUTPUTS, SCORE_FILES = ("out", "csv", "scores"), ("names", "scores")
PORTS_ON_HEAD = range(20_000, 30_000)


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


@dataclass(frozen=True)
class Remote:
    head: Head
    mirror: str

    @classmethod
    def on(cls, head: Head) -> "Remote":
        home = head.ask("mkdir -p ~/.fairsweep/mirror && cd ~/.fairsweep/mirror && pwd -P")
        return cls(head, home.splitlines()[-1])

    @classmethod
    def of(cls, workspace: Workspace, name: str | None = None) -> "Remote | None":
        """Return where a sweep, by default the latest, was last launched; None if it was here."""
        launches = [(each, kind) for kind in (RECORD, HEAD_NOTE) for each in workspace.names(kind)]
        if name is not None:
            # An earlier edition lies where its sweep does.
            named = [launch for launch in launches if launch[0] == name]
            launches = named or [each for each in launches if each[0] == name.rpartition(MARK)[0]]
        last, kind = max(launches, key=lambda each: workspace.recency(*each), default=("", RECORD))
        return cls._noted(workspace, last) if kind == HEAD_NOTE else None

    @classmethod
    def latest(cls, workspace: Workspace) -> "Remote | None":
        """Return the head that the workspace last launched on."""
        names = workspace.names(HEAD_NOTE)
        return cls._noted(workspace, names[-1]) if names else None

    def note(self, workspace: Workspace, name: str, *, smoke: bool) -> None:
        with replacing(workspace.sweep_folder(name) / HEAD_NOTE) as partial:
            partial.write_text(json.dumps(dataclasses.asdict(self)))
        workspace.note_launch(name, HEAD_NOTE, smoke=smoke)

    def path(self, path: Path) -> str:
        return f"{self.mirror}{path}" if path.is_absolute() else str(path)

    def send_sweep(self, sweep: Sweep, workspace: Workspace) -> None:
        """Copy a sweep's files, plugins and checkpoints. Data sets stay where they are."""
        layers = [sweep.config, *sweep.variants.values(), sweep.command_line]
        drawn = sweep.spec.search.space if sweep.spec.search else {}
        choices = {key: span.extremes for key, span in drawn.items()}
        layers += [
            Layer(each, sweep.file) for each in (sweep.spec.overrides, sweep.spec.grid, choices)
        ]
        files = [layer.origin for layer in layers if isinstance(layer.origin, Path)]
        for layer in layers:
            for key, value in layer.leaves.items():
                if names_files(key) and not names_data(key):
                    files += _existing(value)
        self.send(files, workspace)

    def send(self, files: Sequence[Path], workspace: Workspace) -> None:
        # Not resolved: the head reads a link's name, and gets what it points to.
        paths = {Path(os.path.abspath(file)) for file in files}  # noqa: PTH100
        self.head.send(sorted(paths), self.mirror, but=workspace.folder)

    def run(self, command: Command, variables: Mapping[str, str] | None = None) -> int:
        """Run a command in the mirror of the current folder, and return its exit status."""
        space, values, renamed, tunnel = command.workspace, command.values, {}, None
        there: dict[str, Any] = {}
        if "port" in values:  # others may be serving their own page from the head
            tunnel = values["port"], random.choice(PORTS_ON_HEAD)
            there["port"], renamed[f"127.0.0.1:{tunnel[1]}"] = tunnel[1], f"127.0.0.1:{tunnel[0]}"
        with ExitStack() as stack:
            for name, value in values.items():
                if isinstance(value, Path) and name in OUTPUTS:
                    target = stack.enter_context(_guarded(command, value))
                    there[name] = stack.enter_context(self._outbox(target))
                    renamed[there[name]] = str(value)
                elif isinstance(value, Path):
                    there[name] = self.path(space.folder if name == "workspace" else value)
                elif isinstance(value, list) and name in SCORE_FILES:
                    there[name] = [self._sent(text, space) for text in value]
            given = {MIRROR: self.mirror, "FAIRSWEEP_WORKSPACE": self.path(space.folder)}
            settings = (f"{name}={value}" for name, value in {**(variables or {}), **given}.items())
            words = shlex.join(
                ["env", *settings, "fairsweep", *command.changed(**there).arguments()]
            )
            here = shlex.quote(self.path(Path.cwd()))
            return self.head.run(
                f"mkdir -p {here} && cd {here} && exec {words}",
                {**renamed, self.mirror: ""},
                interactive=values.get("pdb", False),
                tunnel=tunnel,
            )

    def _sent(self, text: str, space: Workspace) -> str:
        """Copy the file that a text names, if it does, and return the text to use on the head."""
        label, equals, file = text.rpartition("=")
        if not Path(file).is_file():
            return text
        self.send([Path(file)], space)
        return f"{label}{equals}{self.path(Path(file))}"

    @contextmanager
    def _outbox(self, target: Path) -> Iterator[str]:
        """Yield a path on the head. What is written there ends up at `target`."""
        folder = f"{self.mirror}-outbox/{uuid.uuid4().hex}"
        target = target.resolve()
        self.head.ask(shlex.join(["mkdir", "-p", folder]))
        try:
            yield f"{folder}/{target.name}"
            self.head.fetch(folder, target.parent)
        finally:
            self.head.ask(shlex.join(["rm", "-rf", folder]))

    @classmethod
    def _noted(cls, workspace: Workspace, name: str) -> "Remote":
        noted = json.loads((workspace.sweep_folder(name) / HEAD_NOTE).read_bytes())
        return cls(Head(**noted["head"]), noted["mirror"])


def _guarded(command: Command, output: Path) -> AbstractContextManager[Path]:
    """Take in what comes from the head by the rule that the command has for the user's files."""
    from fairsweep.export.destination import Destination
    from fairsweep.report.folder import Folder

    if command.name == "results":
        return OutputFile(output, overwrite=command.values["overwrite"]).writing()
    return (Destination if command.name == "export" else Folder)(output).staging()


def _existing(value: object) -> list[Path]:
    if isinstance(value, list):
        return [path for inner in value for path in _existing(inner)]
    is_there = isinstance(value, str) and Path(value).is_absolute() and Path(value).exists()
    return [Path(str(value))] if is_there else []
