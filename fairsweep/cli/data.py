"""`fairsweep data`: check, convert and split manifests."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fairsweep.cli import options
from fairsweep.display.terminal import note, print_json
from fairsweep.errors import InputError

if TYPE_CHECKING:
    from fairsweep.api.data import Written

app = typer.Typer(help="Check, convert and split manifests.", no_args_is_help=True)

Manifests = Annotated[
    list[str],
    typer.Argument(metavar="DATA...", help="A data set's tables or folders: PATH or SPLIT=PATH."),
]
Videos = Annotated[
    list[str] | None,
    typer.Option(metavar="SPLIT=FILE", help="A list of videos that assigns a split. Repeatable."),
]
NoImages = Annotated[bool, typer.Option("--no-images", help="Use the table alone.")]
DropRepeats = Annotated[bool, typer.Option("--drop-repeats", help="Leave out repeated rows.")]


def _source(
    reading: options.Reading,
    compression: Annotated[
        str | None, typer.Option(help="Of a DeepfakeBench index: c23 (the default), c40 or raw.")
    ] = None,
    group_table: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A second table, which gives the groups.")
    ] = None,
    join_on: Annotated[
        str | None,
        typer.Option(help="What joins it: path, video or identity. Default: the first both have."),
    ] = None,
    bins: Annotated[
        list[str] | None,
        typer.Option("--bin", metavar="age=30,50", help="Cut a number into groups. Repeatable."),
    ] = None,
) -> options.Keywords:
    pairs = (text.partition("=") for text in bins or ())
    edges = {name: numbers.split(",") for name, _, numbers in pairs}
    grouping = {"group_table": group_table, "join_on": join_on, "bins": edges}
    return {"compression": compression, **grouping, **reading}


Source = Annotated[options.Keywords, _source]


def check(
    manifests: Manifests,
    source: Source,
    videos: Videos = None,
    attributes: options.Attributes = None,
    no_images: NoImages = False,
    as_json: options.JsonOption = False,
    workspace: options.WorkspaceOption = None,
) -> None:
    """Count groups, and find leaks, shortcuts and faulty rows or images. Takes a config file too.

    Exits with status 2 if something would stop a launch.
    """
    from fairsweep.api import data
    from fairsweep.display.findings import print_findings

    if Path(manifests[0]).suffix.lower() in (".yaml", ".yml"):
        if len(manifests) > 1 or attributes or videos or any(source.values()):
            cause = "a config describes its data sets in full."
            raise InputError(cause, "Give it alone, or with --no-images or --json.", manifests[0])
        found = data.check_config(manifests[0], images=not no_images, workspace=workspace)
        document = {"datasets": {name: findings.dump() for name, findings in found.items()}}
    else:
        dataset = data.describe(manifests, videos=videos or (), **source)
        findings = data.check(
            dataset, images=not no_images, attributes=attributes, workspace=workspace
        )
        found, document = {", ".join(manifests): findings}, findings.dump()
    if as_json:
        print_json(document)
    for name, findings in found.items():
        if not as_json:
            print_findings(name, findings)
        for problem in findings.problems:
            note(str(InputError(problem.cause, problem.fix, name)))
    if any(findings.problems for findings in found.values()):
        raise typer.Exit(2)


def convert(
    manifests: Manifests,
    out: options.OutCsv,
    source: Source,
    videos: Videos = None,
    drop_repeats: DropRepeats = False,
    overwrite: options.Overwrite = False,
    as_json: options.JsonOption = False,
    workspace: options.WorkspaceOption = None,
) -> None:
    """Write manifests of any supported format as one native manifest."""
    from fairsweep.api import data

    dataset = data.describe(manifests, videos=videos or (), **source)
    written = data.convert(dataset, out, drop_repeats=drop_repeats, overwrite=overwrite)
    _show_written(written, as_json)


def split(
    manifests: Manifests,
    out: options.OutCsv,
    source: Source,
    val: Annotated[float, typer.Option(help="The share of rows for validation.")] = 0.15,
    test: Annotated[float, typer.Option(help="The share of rows for testing.")] = 0.15,
    seed: Annotated[int, typer.Option(help="Another seed gives another split.")] = 0,
    attributes: options.Attributes = None,
    no_images: NoImages = False,
    drop_repeats: DropRepeats = False,
    overwrite: options.Overwrite = False,
    as_json: options.JsonOption = False,
    workspace: options.WorkspaceOption = None,
) -> None:
    """Write a manifest with leak-free splits, stratified by group and label."""
    from fairsweep.api import data

    written = data.split(
        data.describe(manifests, **source),
        out,
        val=val,
        test=test,
        seed=seed,
        images=not no_images,
        attributes=attributes,
        drop_repeats=drop_repeats,
        overwrite=overwrite,
        workspace=workspace,
    )
    _show_written(written, as_json)


def _show_written(written: "Written", as_json: bool) -> None:
    from fairsweep.display.findings import print_counts

    if as_json:
        print_json(written.dump())
        return
    print(f"Wrote {written.rows:,} rows to {written.file}.\n")
    print_counts("split", written.splits)
    for line in written.notes:
        note(line)
