"""`fairsweep data`: check, convert and split manifests."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fairsweep.cli.options import JsonOption, WorkspaceOption
from fairsweep.display.terminal import console, note, print_json
from fairsweep.errors import InputError

if TYPE_CHECKING:
    from fairsweep.api.data import Written
    from fairsweep.config.experiment import DatasetConfig
    from fairsweep.data.checks import Counts, Findings

app = typer.Typer(help="Check, convert and split manifests.", no_args_is_help=True)

MOST_GROUPS_SHOWN = MOST_IMAGES_SHOWN = 40

Manifests = Annotated[
    list[str],
    typer.Argument(metavar="MANIFEST...", help="The files of one data set: FILE or SPLIT=FILE."),
]
Root = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Where image paths start. Default: beside the manifest."),
]
StripPrefix = Annotated[str | None, typer.Option(help="Drop this from the start of image paths.")]
Groups = Annotated[
    str | None, typer.Option(help="The annotation files' labelling: aiface or intersec_label.")
]
Videos = Annotated[
    list[str] | None,
    typer.Option(metavar="SPLIT=FILE", help="A list of videos that assigns a split. Repeatable."),
]
Compression = Annotated[
    str | None, typer.Option(help="Of a DeepfakeBench index: c23 (the default), c40 or raw.")
]
Labels = Annotated[
    str | None,
    typer.Option("--labels", metavar="real=1,fake=0", help="What the labels' values mean."),
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="OURS=YOURS",
        help="Which of your columns stands for one of ours, such as gender=sex. Repeatable. "
        "A video may also be `folder`, `folder_name`, `prefix`, or `none` for stills.",
    ),
]
Attributes = Annotated[
    list[str] | None,
    typer.Option(
        "--attribute",
        help="A column, or a crossing such as 'gender*age'. Repeatable. "
        "Default: gender, race and intersection.",
    ),
]
NoImages = Annotated[bool, typer.Option("--no-images", help="Use the table alone.")]
Out = Annotated[Path, typer.Option("--out", "-o", metavar="CSV", help="The manifest to write.")]
DropRepeats = Annotated[bool, typer.Option("--drop-repeats", help="Leave out repeated rows.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace --out if it exists.")]


@app.command()
def check(
    manifests: Manifests,
    root: Root = None,
    strip_prefix: StripPrefix = None,
    groups: Groups = None,
    videos: Videos = None,
    compression: Compression = None,
    labels: Labels = None,
    columns: Columns = None,
    attributes: Attributes = None,
    no_images: NoImages = False,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Count groups, and find leaks and faulty rows or images. Takes a config file too.

    Exits with status 2 if something would stop a launch.
    """
    from fairsweep.api import data

    options = (root, strip_prefix, groups, videos, compression, labels, columns)
    if Path(manifests[0]).suffix.lower() in (".yaml", ".yml"):
        if len(manifests) > 1 or attributes or any(options):
            cause = "a config describes its data sets in full."
            raise InputError(cause, "Give it alone, or with --no-images or --json.", manifests[0])
        found = data.check_config(manifests[0], images=not no_images, workspace=workspace)
        document = {"datasets": {name: findings.dump() for name, findings in found.items()}}
    else:
        dataset = _describe(manifests, *options)
        findings = data.check(
            dataset, images=not no_images, attributes=attributes, workspace=workspace
        )
        found, document = {", ".join(manifests): findings}, findings.dump()
    if as_json:
        print_json(document)
    for name, findings in found.items():
        if not as_json:
            _show_findings(name, findings)
        for problem in findings.problems:
            note(str(InputError(problem.cause, problem.fix, name)))
    if any(findings.problems for findings in found.values()):
        raise typer.Exit(2)


@app.command()
def convert(
    manifests: Manifests,
    out: Out,
    root: Root = None,
    strip_prefix: StripPrefix = None,
    groups: Groups = None,
    videos: Videos = None,
    compression: Compression = None,
    labels: Labels = None,
    columns: Columns = None,
    drop_repeats: DropRepeats = False,
    overwrite: Overwrite = False,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Write manifests of any supported format as one native manifest."""
    from fairsweep.api import data

    dataset = _describe(manifests, root, strip_prefix, groups, videos, compression, labels, columns)
    written = data.convert(dataset, out, drop_repeats=drop_repeats, overwrite=overwrite)
    _show_written(written, as_json)


@app.command()
def split(
    manifests: Manifests,
    out: Out,
    val: Annotated[float, typer.Option(help="The share of rows for validation.")] = 0.15,
    test: Annotated[float, typer.Option(help="The share of rows for testing.")] = 0.15,
    seed: Annotated[int, typer.Option(help="Another seed gives another split.")] = 0,
    root: Root = None,
    strip_prefix: StripPrefix = None,
    groups: Groups = None,
    compression: Compression = None,
    labels: Labels = None,
    columns: Columns = None,
    attributes: Attributes = None,
    no_images: NoImages = False,
    drop_repeats: DropRepeats = False,
    overwrite: Overwrite = False,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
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


def parse_labels(text: str | None) -> dict[str, list[str]]:
    """Return what `--labels` says. A class may come twice: `real=0,fake=1,fake=2`."""
    labels: dict[str, list[str]] = {}
    for kind, value in _pairs(text.split(",") if text else [], "--labels", "real=1,fake=0"):
        labels.setdefault(kind, []).append(value)
    return labels


def parse_columns(texts: list[str] | None) -> dict[str, str]:
    """Return what the `--column` options say."""
    return dict(_pairs(texts or [], "--column", "gender=sex"))


def _pairs(texts: list[str], option: str, example: str) -> Iterator[tuple[str, str]]:
    for text in texts:
        name, _, value = map(str.strip, text.partition("="))
        if not name or not value:
            raise InputError(f"{text!r} is not NAME=VALUE.", f"Write {option} {example}.", option)
        yield name.lower(), value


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
    settings |= {"labels": parse_labels(labels), "columns": parse_columns(columns)}
    return describe(manifests, videos=videos or (), strip_prefix=strip_prefix or "", **settings)


def _show_findings(name: str, findings: "Findings") -> None:
    from fairsweep.data.checks import unchecked_note

    out = console()
    out.print(f"{name}: {len(findings.table):,} rows", style="bold")
    for title, counts in {"split": findings.splits, **findings.groups}.items():
        _show_counts(title, counts)
    out.print()
    faults = [f"{path}: {fault}" for path, fault in (findings.image_faults or {}).items()]
    if len(faults) > MOST_IMAGES_SHOWN:
        faults[MOST_IMAGES_SHOWN:] = [f"{len(faults) - MOST_IMAGES_SHOWN:,} more; see --json"]
    leaks = [f"Leak: {leak}." for leak in findings.leaks]
    for line in [*findings.notes, *faults, *leaks, *unchecked_note(findings.unchecked)]:
        out.print(line)
    if not findings.problems:
        checked = "the table" if findings.image_faults is None else "the table or the images"
        out.print(f"Nothing in {checked} stops a launch.", style="green")


def _show_written(written: "Written", as_json: bool) -> None:
    if as_json:
        print_json(written.dump())
        return
    console().print(f"Wrote {written.rows:,} rows to {written.file}.")
    if written.splits:
        _show_counts("split", written.splits)
    for line in written.notes:
        note(line)


def _show_counts(title: str, counts: "Counts") -> None:
    from rich.table import Column, Table

    classes = (Column(kind, justify="right", min_width=9) for kind in ("real", "fake"))
    table = Table(Column(title, min_width=16), *classes, box=None)
    for name, count in list(counts.items())[:MOST_GROUPS_SHOWN]:
        table.add_row(name, f"{count['real']:,}", f"{count['fake']:,}")
    if len(counts) > MOST_GROUPS_SHOWN:
        table.add_row(f"{len(counts) - MOST_GROUPS_SHOWN:,} more; see --json")
    console().print("", table)
