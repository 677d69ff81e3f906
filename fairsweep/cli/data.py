"""`fairsweep data`: check, convert and split manifests."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fairsweep.cli import options
from fairsweep.display.terminal import note, print_json
from fairsweep.errors import InputError

if TYPE_CHECKING:
    from fairsweep.api.data import Written
    from fairsweep.config.experiment import DatasetConfig

app = typer.Typer(help="Check, convert and split manifests.", no_args_is_help=True)

Manifests = Annotated[
    list[str],
    typer.Argument(metavar="MANIFEST...", help="The files of one data set: FILE or SPLIT=FILE."),
]
Videos = Annotated[
    list[str] | None,
    typer.Option(metavar="SPLIT=FILE", help="A list of videos that assigns a split. Repeatable."),
]
Compression = Annotated[
    str | None, typer.Option(help="Of a DeepfakeBench index: c23 (the default), c40 or raw.")
]
NoImages = Annotated[bool, typer.Option("--no-images", help="Use the table alone.")]
DropRepeats = Annotated[bool, typer.Option("--drop-repeats", help="Leave out repeated rows.")]


@app.command()
def check(
    manifests: Manifests,
    root: options.Root = None,
    strip_prefix: options.StripPrefix = None,
    groups: options.Groups = None,
    videos: Videos = None,
    compression: Compression = None,
    labels: options.Labels = None,
    columns: options.Columns = None,
    attributes: options.Attributes = None,
    no_images: NoImages = False,
    as_json: options.JsonOption = False,
    workspace: options.WorkspaceOption = None,
) -> None:
    """Count groups, and find leaks and faulty rows or images. Takes a config file too.

    Exits with status 2 if something would stop a launch.
    """
    from fairsweep.api import data
    from fairsweep.display.findings import print_findings

    given = (root, strip_prefix, groups, videos, compression, labels, columns)
    if Path(manifests[0]).suffix.lower() in (".yaml", ".yml"):
        if len(manifests) > 1 or attributes or any(given):
            cause = "a config describes its data sets in full."
            raise InputError(cause, "Give it alone, or with --no-images or --json.", manifests[0])
        found = data.check_config(manifests[0], images=not no_images, workspace=workspace)
        document = {"datasets": {name: findings.dump() for name, findings in found.items()}}
    else:
        dataset = _describe(manifests, *given)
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


@app.command()
def convert(
    manifests: Manifests,
    out: options.OutCsv,
    root: options.Root = None,
    strip_prefix: options.StripPrefix = None,
    groups: options.Groups = None,
    videos: Videos = None,
    compression: Compression = None,
    labels: options.Labels = None,
    columns: options.Columns = None,
    drop_repeats: DropRepeats = False,
    overwrite: options.Overwrite = False,
    as_json: options.JsonOption = False,
    workspace: options.WorkspaceOption = None,
) -> None:
    """Write manifests of any supported format as one native manifest."""
    from fairsweep.api import data

    dataset = _describe(manifests, root, strip_prefix, groups, videos, compression, labels, columns)
    written = data.convert(dataset, out, drop_repeats=drop_repeats, overwrite=overwrite)
    _show_written(written, as_json)


@app.command()
def split(
    manifests: Manifests,
    out: options.OutCsv,
    val: Annotated[float, typer.Option(help="The share of rows for validation.")] = 0.15,
    test: Annotated[float, typer.Option(help="The share of rows for testing.")] = 0.15,
    seed: Annotated[int, typer.Option(help="Another seed gives another split.")] = 0,
    root: options.Root = None,
    strip_prefix: options.StripPrefix = None,
    groups: options.Groups = None,
    compression: Compression = None,
    labels: options.Labels = None,
    columns: options.Columns = None,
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
        _describe(manifests, root, strip_prefix, groups, None, compression, labels, columns),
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


def _describe(
    manifests: list[str],
    root: Path | None,
    strip_prefix: str | None,
    groups: str | None,
    videos: list[str] | None,
    compression: str | None,
    labels: str | None,
    columns: list[str] | None,
) -> "DatasetConfig":
    from fairsweep.api.data import describe

    settings: dict[str, Any] = {"root": root, "groups": groups, "compression": compression}
    settings |= {"labels": options.parse_labels(labels), "columns": options.parse_columns(columns)}
    return describe(manifests, videos=videos or (), strip_prefix=strip_prefix or "", **settings)


def _show_written(written: "Written", as_json: bool) -> None:
    from fairsweep.display.findings import print_counts

    if as_json:
        print_json(written.dump())
        return
    print(f"Wrote {written.rows:,} rows to {written.file}.\n")
    print_counts("split", written.splits)
    for line in written.notes:
        note(line)
