"""`fairsweep score` and `fairsweep compare`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from fairsweep.cli import options
from fairsweep.display.terminal import note, print_json

if TYPE_CHECKING:
    import pandas as pd

TARGET_FPR = typer.Option(help="The share of validation reals that the matched threshold flags.")
MIN_GROUP_SIZE = typer.Option(
    help="Gaps leave out a group with fewer samples of the class they need. 1 is the papers' rule."
)
Side = Annotated[
    str, typer.Argument(help="A score file, POINT, NAME:POINT, a variant's name or `base`.")
]
Threshold = Annotated[
    float | None,
    typer.Option(
        help="The deployed threshold, in the scores' units. Default: the column `flagged`."
    ),
]


def _measuring(
    meanings: options.Meanings,
    attributes: options.Attributes = None,
    kind: Annotated[
        Literal["probability", "logit"] | None,
        typer.Option(help="What the scores are. Default: probabilities if all lie in 0..1."),
    ] = None,
    resamples: Annotated[int, typer.Option(help="How many resamples an interval rests on.")] = 1000,
    seed: Annotated[int, typer.Option(help="Of the resamples.")] = 0,
) -> options.Keywords:
    return dict(meanings, attributes=attributes or None, kind=kind, resamples=resamples, seed=seed)


Measuring = Annotated[options.Keywords, _measuring]


def score(
    file: Annotated[Path, typer.Argument(metavar="CSV", help="A manifest with a `score` column.")],
    measuring: Measuring,
    intervals: options.Intervals = False,
    threshold: Threshold = None,
    target_fpr: Annotated[float, TARGET_FPR] = 0.1,
    min_group_size: Annotated[int, MIN_GROUP_SIZE] = 10,
    as_json: options.JsonOption = False,
    workspace: options.WorkspaceOption = None,
) -> None:
    """Measure any detector from a table of its scores: AUC, rates by group, and fairness gaps."""
    from fairsweep.api import scoring
    from fairsweep.display.rows import print_rows

    measuring |= {"target_fpr": target_fpr, "min_group_size": min_group_size}
    rows = scoring.score(file, intervals=intervals, threshold=threshold, **measuring)
    _show(rows, as_json, print_rows)


def compare(
    a: Side,
    b: Side,
    measuring: Measuring,
    target_fpr: Annotated[float | None, TARGET_FPR] = None,
    min_group_size: Annotated[int | None, MIN_GROUP_SIZE] = None,
    as_json: options.JsonOption = False,
    workspace: options.WorkspaceOption = None,
) -> None:
    """Show the paired difference B − A, with a 95 % interval over videos and seeds."""
    from fairsweep.api import scoring
    from fairsweep.display.rows import print_comparison

    measuring |= {"target_fpr": target_fpr, "min_group_size": min_group_size}
    rows = scoring.compare(a, b, workspace=workspace, **measuring)
    _show(rows, as_json, lambda rows: print_comparison(rows, a, b))


def _show(rows: "pd.DataFrame", as_json: bool, display: Callable[["pd.DataFrame"], None]) -> None:
    notes = rows.attrs.pop("notes")
    if as_json:
        print_json(rows.astype(object).where(rows.notna(), None).to_dict("records"))
    else:
        display(rows)
    for line in notes:
        note(line)
