"""Arguments and options that several commands share."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from fairsweep.errors import InputError

WorkspaceOption = Annotated[
    Path | None,
    typer.Option(
        "--workspace",
        metavar="DIR",
        help="Holds the store, the sweeps' records and mlflow.db. "
        "Default: FAIRSWEEP_WORKSPACE, or ./workspace.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document and no more.")]
NameArgument = Annotated[str | None, typer.Argument(help="A sweep's name. Default: the latest.")]
PickOption = Annotated[
    str | None,
    typer.Option(
        metavar="RULE",
        help="Choose one point on validation: knee, or fairest:0.01 for the fairest whose AUC is "
        "within 0.01 of the highest.",
    ),
]
Intervals = Annotated[
    bool, typer.Option("--intervals", help="Add 95 % intervals, and each gap's noise floor.")
]
OutCsv = Annotated[Path, typer.Option("--out", "-o", metavar="CSV", help="The file to write.")]
OutFolder = Annotated[Path, typer.Option("--out", "-o", metavar="DIR", help="Where to write.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace a file that is in the way.")]
Root = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Where image paths start. Default: beside the manifest."),
]
StripPrefix = Annotated[str | None, typer.Option(help="Drop this from the start of image paths.")]
Groups = Annotated[
    str | None, typer.Option(help="The annotation files' labelling: aiface or intersec_label.")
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
