"""The command `doctor`."""

import dataclasses
from pathlib import Path
from typing import Annotated

import typer

from fairsweep.cli.launching import AddressOption
from fairsweep.cli.options import JsonOption, WorkspaceOption
from fairsweep.display.terminal import note, print_json


def doctor(
    config: Annotated[
        Path | None,
        typer.Option("--config", "-c", help="Also check this config's store, resources and data."),
    ] = None,
    address: AddressOption = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Check whether this machine or a cluster is ready, and how fast it is."""
    from fairsweep.api import doctor as api

    status = api.on_head(config, address, workspace, *(["--json"] if as_json else []))
    if status is not None:
        raise typer.Exit(status)
    note("Running a small launch, which takes a minute or two.")
    found = api.doctor(config, address=address, workspace=workspace, say=note)
    if as_json:
        print_json({"ready": found.ready, **dataclasses.asdict(found)})
    else:
        for check in found.checks:
            print(f"{check.state:<8}{check.topic:<11}{check.text}")
            for line in check.fix.splitlines():
                print(f"{'':<19}{line.strip()}")
        print("Ready." if found.ready else "Not ready. Mend the faults, and run this again.")
    raise typer.Exit(0 if found.ready else 1)
