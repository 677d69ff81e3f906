"""The command `data extract`."""

import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from fairsweep.cli import options
from fairsweep.cli.data import Videos
from fairsweep.display.terminal import console, note, print_json, print_table

SECONDS_BETWEEN_LINES = 15


def extract(
    inputs: Annotated[
        list[Path],
        typer.Argument(metavar="VIDEOS...", help="Videos, photographs, folders or manifests."),
    ],
    out: options.OutFolder,
    naming: options.Naming,
    frames: Annotated[int, typer.Option(metavar="N", help="Evenly spaced, in each video.")] = 32,
    size: Annotated[int, typer.Option(metavar="PX", help="A crop's side.")] = 256,
    margin: Annotated[float, typer.Option(help="A crop's side over the face's.")] = 1.3,
    face_model: options.FaceModel = None,
    videos: Videos = None,
    compression: Annotated[
        str | None, typer.Option(help="Of FF++ and DFD: c23 (the default), c40 or raw.")
    ] = None,
    root: options.Root = None,
    address: Annotated[
        str | None, typer.Option(help="A cluster that this machine is a node of, such as auto.")
    ] = None,
    as_json: options.JsonOption = False,
) -> None:
    """Cut face crops out of videos and photographs, and write their manifest.

    Run it again to resume. The exit status is 1 if a file was unreadable.
    """
    from fairsweep.api import extracting

    with shown_progress() as progress:
        done = extracting.extract(
            inputs,
            out,
            frames=frames,
            size=size,
            margin=margin,
            face_model=face_model,
            videos=videos or (),
            compression=compression,
            root=root,
            address=address,
            progress=progress,
            **naming,
        )
    for text in (*done.notes, *(f"Unreadable: {path}: {why}" for path, why in done.unreadable)):
        note(text)
    if as_json:
        print_json(done.dump())
    else:
        print(f"Wrote {done.rows:,} crops of {done.files:,} files to {done.manifest}.")
        show_missed(done.missed)
        print(f"{done.sources} counts each file's frames without a face.")
        print(f"\nNext:\n  fairsweep data check {shlex.quote(str(done.manifest))}")
    raise typer.Exit(1 if done.unreadable else 0)


@contextmanager
def shown_progress() -> Iterator[Callable[[int, int], None]]:
    """Yield what draws a bar on a terminal, and writes an occasional line in a log."""
    from rich.progress import MofNCompleteColumn, Progress

    out = console(stderr=True)
    bar = Progress(
        *Progress.get_default_columns(), MofNCompleteColumn(), console=out, transient=True
    )
    task, last_line = bar.add_task("Finding faces"), -float("inf")

    def show(done: int, total: int) -> None:
        nonlocal last_line
        bar.update(task, completed=done, total=total)
        if out.is_terminal:
            bar.start()
        elif time.monotonic() - last_line >= SECONDS_BETWEEN_LINES:
            last_line, left = time.monotonic(), bar.tasks[0].time_remaining
            ahead = f", about {timedelta(seconds=left)} left" if left else ""
            note(f"Finding faces: {done:,}/{total:,} files{ahead}")

    try:
        yield show
    finally:
        if out.is_terminal:
            bar.stop()


def show_missed(missed: dict[str, dict[str, dict[str, int]]]) -> None:
    """Print the frames without a face, by label and group."""
    from fairsweep.display.table import Table
    from fairsweep.display.text import percent

    lines = [
        (name, group, frames, without, percent(without / frames))
        for name, groups in missed.items()
        for group, counts in groups.items()
        for frames, without in [counts.values()]
        if frames
    ]
    print_table(Table.of(("By", "Group", "Frames", "No face", "%"), lines, names=2))
