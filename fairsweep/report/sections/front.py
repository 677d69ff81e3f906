"""The Pareto front, validation beside test."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from fairsweep.display.table import Cell, Column, Row, Table
from fairsweep.display.text import counted
from fairsweep.metrics.arrays import Values
from fairsweep.report import figures
from fairsweep.report.choices import BACKBONE, Choice, Swept
from fairsweep.report.contenders import Trained
from fairsweep.report.figures import FAINT, MOST_SERIES, Plot
from fairsweep.report.names import BASE, row_text, settings_text
from fairsweep.report.study import Study
from fairsweep.results.block import AUC, RowKey
from fairsweep.results.front import spread
from fairsweep.results.places import Place
from fairsweep.store.record import CLEAN

SPLITS = {"val": "Validation", "test": "Test"}
MOST_ROWS, MOST_NUMBERED = 30, 12
# Numbers closer than this share of a panel would run into each other.
NUMBER_DISTANCE = 0.045
ROLES: dict[str, dict[str, Any]] = {
    "other": {"markersize": 4, "markerfacecolor": "none", "markeredgewidth": 0.8},
    "flawed": {"marker": "x", "markersize": 4},
    "front": {"markersize": 5},
    "baseline": {"markersize": 7},
    "chosen": {"marker": "*", "markersize": 16, "markeredgecolor": "black", "markeredgewidth": 0.7},
}
NEUTRAL = {"color": "#666666", "marker": "o"}
CROWD = 100


class Dimension(NamedTuple):
    """An objective by its number, or a further row to plot a lone objective against."""

    label: str
    key: RowKey
    objective: int | None
    dataset: str | None = None
    is_clean: bool = True

    def place(self, point: Trained, split: str) -> Place:
        return Place(self.dataset or point.train_on, split)

    def values(self, point: Trained, split: str) -> Values:
        if self.objective is None:
            return point.values(self.place(point, split), self.key)
        return getattr(point.standing, split)[:, self.objective]


def build(study: Study) -> Iterator[Plot | Table]:
    for sweep in study.sweeps:
        for choice in sweep.choices:
            dimensions = _dimensions(sweep, choice.point)
            yield _plot(study, sweep, choice, dimensions)
            if choice.front:
                yield _table(sweep, choice, dimensions)


def _dimensions(sweep: Swept, point: Trained) -> list[Dimension]:
    found = [
        Dimension(o.label, RowKey.of(o), number, o.dataset, o.perturbation == CLEAN)
        for number, o in enumerate(sweep.objectives)
    ]
    if len(found) == 1:
        aim = sweep.aim(point)
        beside = aim.key if aim and found[0].key == AUC else AUC
        found.append(Dimension(row_text(beside), beside, None))
    return found


def _plot(study: Study, sweep: Swept, choice: Choice, dimensions: Sequence[Dimension]) -> Plot:
    on_front, rivals = set(choice.front), set(choice.rivals)
    rest = [point for point in choice.rivals if point not in on_front]
    roles = {
        "other": [point for point in rest if not point.standing.flaw],
        "flawed": [point for point in rest if point.standing.flaw],
        "front": choice.front,
        "baseline": [] if choice.front and choice.baseline is choice.point else [choice.baseline],
        "chosen": [choice.point] if choice.front else [],
    }
    families = [family for family in sweep.families if family.best in rivals]
    named = families if len(families) <= MOST_SERIES else []
    looks = {p: study.look(family.best) for family in named for p in family.points}
    for point in (choice.baseline, choice.point):
        looks.setdefault(point, study.look(point))
    first, *others = dimensions
    figure, grid = figures.panels(len(others), 2, (3.9, 3.0), sharex="row", sharey=True)
    has_floor = False
    for row, second in zip(grid, others, strict=True):
        row[0].plot(*next(_coordinates(choice.front, (second, first), "val")), color=FAINT)
        for axes, split in zip(row, SPLITS, strict=True):
            for role, points in roles.items():
                _draw(axes, role, points, looks, _coordinates(points, (second, first), split))
            axes.set(title=SPLITS[split], xlabel=figures.wrapped(f"{second.label}, %", 3.6))
            floor = choice.point.floors(second.place(choice.point, split), [second.key])[second.key]
            if second.is_clean and floor >= 0:
                has_floor = True
                axes.axvspan(0, 100 * floor, color=figures.FLOOR_COLOUR, zorder=0, linewidth=0)
        if axes.get_xlim()[0] < 0:
            axes.set_xlim(0, None)
        row[0].set_ylabel(figures.wrapped(f"{first.label}, %", 2.8))
        for axes, split in zip(row, SPLITS, strict=True):
            _number(axes, choice, (second, first), split)
    usual = looks[choice.point] if len(families) == 1 else NEUTRAL
    entries = {
        "chosen": (f"Chosen: {choice.point.label}", looks[choice.point]),
        "baseline": (_baseline_text(choice), looks[choice.baseline]),
        "front": ("On the validation front", usual),
        "other": ("Beaten on validation", usual),
        "flawed": ("Degenerate or ruled out", usual),
    }
    legend = {label: look | ROLES[role] for role, (label, look) in entries.items() if roles[role]}
    for family in named if len(named) > 1 else ():
        if family.best is not choice.baseline:
            legend[sweep.family_text(family)] = looks[family.best] | ROLES["front"]
    unjoined = {label: style | figures.UNJOINED for label, style in legend.items()}
    figures.add_legend(figure, unjoined, has_floor=has_floor)
    name = sweep.title(choice)
    data = [
        {"point": point.point.id, "label": point.label, "role": role, "split": split}
        | {"metric": dimension.label, **figures.summary(dimension.values(point, split))}
        for role, points in roles.items()
        for point in points
        for split in SPLITS
        for dimension in dimensions
    ]
    caption = (
        f"{counted(len(choice.rivals), 'point')}, each the mean over its seeds; bars are one "
        "standard deviation. The front is found on validation, and test shows the same points."
    )
    return Plot(f"front {name}", f"The front of {name}", caption, figure, pd.DataFrame(data))


def _coordinates(points: Sequence[Trained], dimensions: Sequence[Dimension], split: str) -> Any:
    """Return the means and the deviations, in percent, each shaped (dimensions, points)."""
    values = [[each.values(point, split) for point in points] for each in dimensions]
    return (100 * np.array([list(map(f, row)) for row in values]) for f in (np.mean, spread))


def _draw(
    axes: Axes, role: str, points: Sequence[Trained], looks: dict[Trained, Any], coordinates: Any
) -> None:
    (x, y), (x_sd, y_sd) = coordinates
    alike = defaultdict(list)
    for number, point in enumerate(points):
        alike[tuple(looks.get(point, NEUTRAL).items())].append(number)
    for look, own in ((dict(items), numbers) for items, numbers in alike.items()):
        if role in ("front", "baseline") and len(points) <= MOST_NUMBERED:
            bars = {"fmt": "none", "ecolor": look["color"], "alpha": 0.3, "linewidth": 0.8}
            axes.errorbar(x[own], y[own], y_sd[own], x_sd[own], **bars)
        crowded = {"markersize": 2.5, "alpha": 0.35} if len(points) > CROWD else {}
        style: dict[str, Any] = look | ROLES[role] | crowded
        axes.plot(x[own], y[own], linestyle="", **style)


def _baseline_text(choice: Choice) -> str:
    label = choice.baseline.label
    return label if label.startswith(BASE) else f"Baseline: {label}"


def _number(axes: Axes, choice: Choice, dimensions: Sequence[Dimension], split: str) -> None:
    """Write the table's numbers beside the front's points, where there is room."""
    if not 1 < len(choice.front) <= MOST_NUMBERED:
        return
    means, _ = _coordinates(choice.front, dimensions, split)
    spans = np.ptp([axes.get_xlim(), axes.get_ylim()], axis=1)
    taken: list[Values] = []
    for number, position in enumerate(means.T, 1):
        if all(np.abs((position - other) / spans).max() > NUMBER_DISTANCE for other in taken):
            taken.append(position)
            offset = {"xytext": (-6, 5), "textcoords": "offset points", "ha": "right"}
            axes.annotate(str(number), position, size=7.5, color="#333333", **offset)  # type: ignore[arg-type]


def _table(sweep: Swept, choice: Choice, dimensions: Sequence[Dimension]) -> Table:
    def row(label: str, point: Trained) -> Row:
        cells = [Cell(point.point.id, point.point.id)]
        for number, split in enumerate(SPLITS):
            values = [*(d.values(point, split) for d in dimensions), point.standing.fpr[:, number]]
            cells += [Cell.of(each, with_spread=True) for each in values]
        return Row("", label, cells)

    name, front = sweep.title(choice), choice.front
    shown = figures.thinned(range(len(front)), MOST_ROWS)
    is_listed = choice.baseline is choice.point
    rows = [] if is_listed else [row(_baseline_text(choice), choice.baseline)]
    for index in sorted({*shown, front.index(choice.point)}):
        point = front[index]
        params = point.point.params
        titled = {a: params[a] for a in (BACKBONE, "train_on") if a in sweep.axes and a in params}
        label = ", ".join(filter(None, [f"{index + 1}. {point.label}", settings_text(titled)]))
        rows.append(row(label + (" (chosen)" if point is choice.point else ""), point))
    labels = [*(dimension.label for dimension in dimensions), "Pooled FPR"]
    columns = [Column("", "Id"), *(Column(s, label) for s in SPLITS.values() for label in labels)]
    caption = "In percent: mean (standard deviation) over seeds."
    if len(front) > MOST_ROWS:
        caption += f" An even selection of its {len(front):,} points; the figure's CSV has all."
    title = f"The points on the front of {name}"
    return Table(f"front points {name}", title, caption, ("", "Point"), columns, rows)
