"""The commands `results`, `front` and `ui`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from fairsweep.cli import options
from fairsweep.cli.options import JsonOption, NameArgument, WorkspaceOption
from fairsweep.display.terminal import note, print_json
from fairsweep.errors import InputError


def results(
    name: NameArgument = None,
    where: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=VALUE",
            help="Keep the rows with this value in a column or swept key. Can be repeated.",
        ),
    ] = None,
    intervals: options.Intervals = False,
    as_json: JsonOption = False,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the rows here.")] = None,
    scores: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write one point's image scores here.")
    ] = None,
    overwrite: options.Overwrite = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Show a sweep's result rows."""
    from fairsweep.api.reading import open_sweep, save
    from fairsweep.display.sweep import print_json_rows, print_tables, unfinished_notes

    sweep, wanted = open_sweep(name, workspace), _parse_where(where or [])
    for text in (*sweep.notes(), *unfinished_notes(sweep)):
        note(text)
    save(sweep, wanted, csv=csv, scores=scores, intervals=intervals, overwrite=overwrite, say=note)
    if as_json:
        print_json_rows(sweep, wanted, intervals)
    elif not (csv or scores):
        print_tables(sweep, wanted, intervals)
    for text in sweep.losses:
        note(text)


def front(
    name: NameArgument = None,
    pick: options.PickOption = None,
    show_all: Annotated[bool, typer.Option("--all", help="Show all of a long front.")] = False,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Show the points that no other beats on validation, with test beside them."""
    from fairsweep.api.reading import described_fronts, open_sweep
    from fairsweep.display.front import FrontTable

    results = open_sweep(name, workspace)
    for text in results.notes(brief=True):
        note(text)
    if as_json:
        print_json(described_fronts(results, pick))
    else:
        FrontTable(results, pick).print(show_all=show_all)


def ui(
    name: NameArgument = None,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 5000,
    workspace: WorkspaceOption = None,
) -> None:
    """Serve MLflow's page for this workspace, to this machine only."""
    from fairsweep.api import serving

    say = partial(print, flush=True)
    raise typer.Exit(serving.ui(name, port=port, workspace=workspace, say=say))


def _parse_where(texts: list[str]) -> dict[str, list[str]]:
    wanted: dict[str, list[str]] = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not equals:
            fix = "Write KEY=VALUE, such as split=test."
            raise InputError(f"{text!r} selects nothing.", fix, "--where")
        wanted.setdefault(key.strip(), []).append(value.strip())
    return wanted
