"""Arguments and options that several commands share."""

from collections.abc import Callable, Iterator
from functools import wraps
from inspect import Parameter, Signature, isfunction, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from fairsweep.errors import InputError

Keywords = dict[str, Any]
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
FaceModel = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="YuNet's ONNX file. Default: fetched from the hub."),
]
Attributes = Annotated[
    list[str] | None,
    typer.Option(
        "--attribute",
        help="A column, or a crossing such as 'gender*age'. Repeatable. "
        "Default: gender, race and intersection.",
    ),
]


def _naming(
    labels: Annotated[
        str | None,
        typer.Option("--labels", metavar="real=1,fake=0", help="What the labels' values mean."),
    ] = None,
    columns: Annotated[
        list[str] | None,
        typer.Option(
            "--column",
            metavar="OURS=YOURS",
            help="Which of your columns stands for one of ours, such as gender=sex. Repeatable. "
            "A video may also be `folder`, `folder_name`, `prefix`, or `none` for stills.",
        ),
    ] = None,
) -> Keywords:
    classes: dict[str, list[str]] = {}  # one may come twice: real=0,fake=1,fake=2
    for kind, value in _pairs(labels.split(",") if labels else [], "--labels", "real=1,fake=0"):
        classes.setdefault(kind, []).append(value)
    return {"labels": classes, "columns": dict(_pairs(columns or [], "--column", "gender=sex"))}


Naming = Annotated[Keywords, _naming]


def _meanings(
    naming: Naming,
    groups: Annotated[
        str | None, typer.Option(help="The annotation files' labelling: aiface or intersec_label.")
    ] = None,
) -> Keywords:
    return {"groups": groups, **naming}


Meanings = Annotated[Keywords, _meanings]


def _reading(
    meanings: Meanings,
    root: Root = None,
    strip_prefix: Annotated[str, typer.Option(help="Drop this from image paths' start.")] = "",
) -> Keywords:
    return {"root": root, "strip_prefix": strip_prefix, **meanings}


Reading = Annotated[Keywords, _reading]


def spread(command: Callable[..., Any]) -> Callable[..., Any]:
    """Turn each parameter that is `Annotated` with a function into that function's options."""
    listed, groups = list[Parameter](), {}
    for parameter in signature(command).parameters.values():
        if isfunction(group := getattr(parameter.annotation, "__metadata__", [None])[0]):
            groups[parameter.name] = spread(group)
            listed += signature(groups[parameter.name]).parameters.values()
        else:
            listed.append(parameter.replace(kind=parameter.KEYWORD_ONLY))

    @wraps(command)
    def flat(**values: Any) -> Any:
        for name, group in groups.items():
            values[name] = group(**{each: values.pop(each) for each in signature(group).parameters})
        return command(**values)

    vars(flat)["__signature__"] = Signature(listed)
    flat.__annotations__ = {parameter.name: parameter.annotation for parameter in listed}
    return flat


def _pairs(texts: list[str], option: str, example: str) -> Iterator[tuple[str, str]]:
    for text in texts:
        name, _, value = map(str.strip, text.partition("="))
        if not name or not value:
            raise InputError(f"{text!r} is not NAME=VALUE.", f"Write {option} {example}.", option)
        yield name.lower(), value
