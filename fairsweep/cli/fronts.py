"""The command `front`."""

from typing import TYPE_CHECKING, Annotated

import typer

from fairsweep.cli.options import JsonOption, NameArgument, PickOption, WorkspaceOption
from fairsweep.display.terminal import note, print_json

if TYPE_CHECKING:
    from fairsweep.results.sweep import SweepResults


def front(
    name: NameArgument = None,
    pick: PickOption = None,
    show_all: Annotated[bool, typer.Option("--all", help="Show all of a long front.")] = False,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Show the points that no other beats on validation, with test beside them."""
    from fairsweep.api.fronts import described_fronts
    from fairsweep.api.sweeps import open_sweep

    results = open_sweep(name, workspace)
    for text in results.notes(brief=True):
        note(text)
    if as_json:
        print_json(described_fronts(results, pick))
    else:
        print_front(results, pick, show_all=show_all)


def print_front(
    results: "SweepResults", pick: str | None = None, *, show_all: bool = False
) -> None:
    from fairsweep.display.front import FrontTable

    FrontTable(results, pick).print(show_all=show_all)
