"""The command `report`."""

from pathlib import Path
from typing import Annotated

import typer

from fairsweep.cli.options import JsonOption, OutFolder, WorkspaceOption
from fairsweep.display.terminal import console, note, print_json
from fairsweep.errors import InputError


def report(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="Sweeps, or score files. Default: the latest."),
    ] = None,
    out: OutFolder = Path("report"),
    scores: Annotated[
        list[str] | None,
        typer.Option(metavar="[LABEL=]CSV", help="An outside detector's scores, as a method."),
    ] = None,
    pick: Annotated[
        str, typer.Option(metavar="RULE", help="How to choose: knee, or fairest:0.01.")
    ] = "knee",
    images: Annotated[
        bool, typer.Option("--images", help="Add the figures that show faces. Mind the licences.")
    ] = False,
    umap: Annotated[bool, typer.Option("--umap", help="Add UMAP beside t-SNE.")] = False,
    attach: Annotated[bool, typer.Option(help="Put the page into the MLflow experiments.")] = True,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Write one page, and each figure and table as files for a paper."""
    from fairsweep.api import reporting
    from fairsweep.api.reading import sweep_names

    known = sweep_names(workspace)
    files = [n for n in names or () if n not in known and n.lower().endswith((".csv", ".tsv"))]
    with console(stderr=True).status("Comparing") as status:
        written = reporting.report(
            *(name for name in names or () if name not in files),
            out=out,
            scores=_labelled([*files, *(scores or ())]),
            pick=pick,
            images=images,
            umap=umap,
            attach=attach,
            workspace=workspace,
            on_section=status.update,
        )
    for text in written.notes:
        note(text)
    if written.mlflow_fault:
        note(f"The report is written, but not attached to MLflow: {written.mlflow_fault}")
    if as_json:
        answers = [
            dict(zip(("question", "answer", "detail"), a, strict=True)) for a in written.answers
        ]
        print_json({"page": str(written.page), "sections": written.sections, "answers": answers})
        return
    for question, headline, detail in written.answers:
        print(f"{question} {headline}.", *detail.splitlines(), sep="\n  ")
    print(f"Open {written.page}")


def _labelled(texts: list[str]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for text in texts:
        label, equals, file = text.partition("=")
        if not equals or Path(text).is_file():
            label, file = Path(text).stem, text
        if files.setdefault(label, Path(file)) != Path(file):
            cause = f"two score files are called {label!r}."
            raise InputError(cause, "Name them, as in --scores Mine=scores.csv.")
    return files
