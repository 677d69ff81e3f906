"""The commands `status`, `stop` and `clean`."""

import dataclasses
import sys
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.filesize import decimal

from fairsweep.cli.options import JsonOption, NameArgument, WorkspaceOption
from fairsweep.display.terminal import note, print_json, print_table
from fairsweep.display.trainings import training_line

LOG_LINES_SHOWN, FAILURES_SHOWN, PRINTS_SHOWN, EPOCHS_SHOWN = 3, 3, 20, 8


def status(
    name: NameArgument = None, as_json: JsonOption = False, workspace: WorkspaceOption = None
) -> None:
    """Show whether a sweep is running, how far it is, and why runs failed."""
    from fairsweep.api import watching

    found = watching.status(name, workspace=workspace)
    if as_json:
        print_json(found)
        return
    counts = "{done:,} of {runs:,} runs done, {failed:,} failed".format(**found)
    print(f"{found['name']}: {found['state']}; {counts}.")
    for training in found["trainings"]:
        print(f"  {training_line(training)}")
    for failure in found["failures"][:FAILURES_SHOWN]:
        _print_failure(failure)
    if found["failures"]:
        print(f"\n`--json` gives all of each failure ({len(found['failures']):,} in all).")
    if found["state"] == "stopped":
        print("Launch it again to go on.")
    if found["log"] and found["state"] != "finished":
        lines = Path(found["log"]).read_text(errors="replace").splitlines()
        print("The end of its job's log:", *lines[-LOG_LINES_SHOWN:], sep="\n  ")


def stop(
    name: Annotated[str | None, typer.Argument(help="Default: every running sweep.")] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """End a running launch. Launching again goes on where it stopped."""
    from fairsweep.api import watching

    stopped = watching.stop(name, workspace=workspace)
    print(f"Stopped {', '.join(stopped)}." if stopped else "Nothing was running.")


def clean(
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Free without asking.")] = False,
    forget: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Also drop this sweep. Can be repeated."),
    ] = None,
    on_head: Annotated[
        bool, typer.Option("--head", help="Clean the workspace on the cluster's head.")
    ] = False,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Show what the store and the caches hold, and free what no sweep needs."""
    from fairsweep.api import cleaning
    from fairsweep.display.table import Table

    holdings = cleaning.clean(free=yes, forget=forget or (), workspace=workspace)
    spare = sum(holding.unneeded_bytes for holding in holdings)
    if as_json:
        rows = list(map(dataclasses.asdict, holdings))
        print_json({"holdings": rows, "unneeded_bytes": spare, "freed": yes})
        return
    for place, own in groupby(holdings, lambda holding: holding.place):
        lines = []
        for holding in own:
            unneeded = decimal(holding.unneeded_bytes) if holding.unneeded_files else "–"
            lines.append((holding.part, holding.files, decimal(holding.bytes), unneeded))
        print(place, flush=True)
        print_table(Table.of(["", "files", "size", "unneeded"], lines))
    if not (spare or forget):
        print("Nothing to free.")
        return
    if not yes and sys.stdin.isatty() and typer.confirm(f"Free {decimal(spare)}?"):
        yes = True
        cleaning.clean(free=True, forget=forget or (), workspace=workspace)
    if yes:
        print(f"Freed {decimal(spare)}.")
    else:
        note(f"Nothing was deleted. Add --yes to free {decimal(spare)}.")


def _print_failure(failure: dict[str, Any]) -> None:
    first, *others = failure["runs"]
    more = f" and {len(others):,} more" if others else ""
    print(f"\nRun {first}{more} failed in {failure['reason']}\n{failure['traceback']}".rstrip())
    if prints := failure["prints"].splitlines()[-PRINTS_SHOWN:]:
        print("The end of what it printed:", *prints, sep="\n  ")
    for name, curve in failure["curves"].items():
        values = ("–" if value is None else f"{value:.4g}" for value in curve[-EPOCHS_SHOWN:])
        print(f"{name} up to epoch {len(curve)}:", *values)
