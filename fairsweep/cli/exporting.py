"""The commands `export` and `predict`."""

import shlex
from functools import cache
from pathlib import Path
from typing import Annotated

import typer

from fairsweep.cli import options
from fairsweep.cli.extracting import show_missed, shown_progress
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
        list[Path], typer.Argument(metavar="INPUT...", help="Images, videos, folders or manifests.")
    ],
    out: options.OutCsv,
    reading: options.Reading,
    split: Annotated[str | None, typer.Option(help="Only a manifest's rows of this split.")] = None,
    overwrite: options.Overwrite = False,
    images: Annotated[
        str, typer.Option(help="crops, whole for photographs, or auto to tell them apart.")
    ] = "auto",
    frames: Annotated[
        int | None, typer.Option(metavar="N", help="Of each video. Default: as in training, or 32.")
    ] = None,
    per_frame: Annotated[
        bool, typer.Option("--per-frame", help="Write a row for each frame of a video.")
    ] = False,
    face_model: options.FaceModel = None,
    precision: Annotated[
        str, typer.Option(help="float32, bfloat16, or auto for bfloat16 where it is faster.")
    ] = "float32",
    trust_code: Annotated[
        bool, typer.Option("--trust-code", help="Run the folder's plugin, if it has one.")
    ] = False,
) -> None:
    """Score images and videos with an exported model. The exit status is 1 if any got no score."""
    from fairsweep.api import predicting

    loaded = predicting.load_model(model, precision=precision, trust_code=trust_code)
    reading |= {
        "images": images,
        "frames": frames,
        "per_frame": per_frame,
        "face_model": face_model,
    }
    with shown_progress() as progress:
        scored = predicting.predict(
            loaded, inputs, out=out, split=split, overwrite=overwrite, progress=progress, **reading
        )
    unreadable = scored.attrs["unreadable"]
    for text in (*scored.attrs["notes"], *(f"Unreadable: {p}: {why}" for p, why in unreadable)):
        note(text)
    counts = f"{len(scored):,} scored, {scored['flagged'].sum():,} flagged"
    print(f"{out}: {counts}, {len(unreadable):,} unreadable.")
    show_missed(scored.attrs["missed"])
    raise typer.Exit(1 if unreadable else 0)
