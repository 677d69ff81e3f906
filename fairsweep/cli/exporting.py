"""The commands `export` and `predict`."""

import shlex
from functools import cache
from pathlib import Path
from typing import Annotated

import typer

from fairsweep.cli import options
from fairsweep.display.terminal import note, print_json


def export(
    out: options.OutFolder,
    name: options.NameArgument = None,
    pick: options.PickOption = None,
    points: Annotated[
        list[str] | None,
        typer.Option("--point", metavar="POINT[:SEED]", help="Export this instead. Repeatable."),
    ] = None,
    formats: Annotated[
        list[str] | None,
        typer.Option("--format", metavar="onnx|mlflow", help="Write this too. Repeatable."),
    ] = None,
    register: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Add each to this model in MLflow's registry."),
    ] = None,
    as_json: options.JsonOption = False,
    workspace: options.WorkspaceOption = None,
) -> None:
    """Write a self-contained model folder for each run on the front, and an index."""
    from fairsweep.api import exporting

    entries = exporting.export(
        name,
        out=out,
        pick=pick,
        points=points or (),
        formats=formats or (),
        register=register,
        workspace=workspace,
        on_written=lambda folder: note(f"Wrote {folder}"),
        say=cache(note),
    )
    if as_json:
        print_json(entries)
        return
    for entry in entries:
        if "mlflow_uri" in entry:
            print(f"{entry['folder']} is {entry['mlflow_uri']}")
    first = shlex.quote(str(out / entries[0]["folder"]))
    exported = f"Exported {len(entries):,} from {entries[0]['sweep']}"
    print(f"{exported}; {out / 'index.csv'} lists them with their objectives.")
    print(f"\nNext:\n  fairsweep predict {first} IMAGES --out scores.csv")


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL_DIR", help="An exported folder.")],
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="Images, folders or manifests.")
    ],
    out: options.OutCsv,
    reading: options.Reading,
    split: Annotated[str | None, typer.Option(help="Only a manifest's rows of this split.")] = None,
    overwrite: options.Overwrite = False,
    precision: Annotated[
        str, typer.Option(help="float32, bfloat16, or auto for bfloat16 where it is faster.")
    ] = "float32",
    trust_code: Annotated[
        bool, typer.Option("--trust-code", help="Run the folder's plugin, if it has one.")
    ] = False,
) -> None:
    """Score images with an exported model. The exit status is 1 if any was unreadable."""
    from fairsweep.api import predicting

    loaded = predicting.load_model(model, precision=precision, trust_code=trust_code)
    scored = predicting.predict(
        loaded, inputs, out=out, split=split, overwrite=overwrite, **reading
    )
    unreadable = scored.attrs["unreadable"]
    for text in (*scored.attrs["notes"], *(f"Unreadable: {p}: {why}" for p, why in unreadable)):
        note(text)
    counts = f"{len(scored):,} scored, {scored['flagged'].sum():,} flagged"
    print(f"{out}: {counts}, {len(unreadable):,} unreadable.")
    raise typer.Exit(1 if unreadable else 0)
