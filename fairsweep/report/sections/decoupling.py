"""Decoupling ratio × iteration, for each backbone."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fairsweep.display.text import percent
from fairsweep.report import figures
from fairsweep.report.aim import Aim
from fairsweep.report.choices import Family, Swept
from fairsweep.report.figures import MOST_SERIES, Plot
from fairsweep.report.names import places_text, row_text
from fairsweep.report.study import Study
from fairsweep.results.block import AUC

RATIO, ITERATIONS = "decouple.ratio", "decouple.iterations"
MOST_STEPS = 8


def build(study: Study) -> Iterator[Plot]:
    for sweep in study.sweeps:
        if {RATIO, ITERATIONS} <= set(sweep.numeric):
            for family in study.limited(sweep.families, MOST_SERIES, f"grids of {sweep.name}"):
                yield _plot(sweep, family)


def _plot(sweep: Swept, family: Family) -> Plot:
    best, grid = family.best, family.slice([RATIO, ITERATIONS], sweep.numeric)
    fairness = sweep.aim(best)
    places = fairness.places if fairness else [best.home]
    aims = {aim.key: aim for aim in (fairness, Aim(AUC, True, places)) if aim}
    floors = best.floors(places[-1], list(aims))
    data = pd.DataFrame(
        {"point": point.point.id, **{axis: point.point.params[axis] for axis in sweep.numeric}}
        | {"metric": row_text(key), **figures.summary(aim.values(point))}
        | {"floor": floors[key]}
        for key, aim in aims.items()
        for point in grid or family.points
    )
    figure, (row,) = figures.panels(1, len(aims), (4.2, 2.9))
    for axes, (key, aim) in zip(row, aims.items(), strict=True):
        _heatmap(axes, data[data["metric"] == row_text(key)], aim, best.point.id)
        floor = f"; noise floor {percent(floors[key], '.1f')}" if floors[key] >= 0 else ""
        axes.set_title(figures.wrapped(f"{row_text(key)}, %{floor}", 3.8))
    about = sweep.family_text(family, [RATIO, ITERATIONS] if grid else None)
    figure.suptitle(figures.wrapped(about, figure.get_figwidth() - 1), size=9.5)
    caption = (
        f"On {places_text(places)}, mean over seeds"
        f"{'' if grid else ' and over the points in each cell'}. Lighter is better, and the "
        "frame marks the choice made on validation."
    )
    title = f"Ratio × iteration in {sweep.name}: {about}"
    return Plot(f"decoupling {sweep.name} {about}", title, caption, figure, data)


def _steps(values: pd.Series) -> pd.Series:
    """Return the values as ordered labels, in ranges if there are too many to print."""
    steps = values.astype("category")
    if len(steps.cat.categories) <= MOST_STEPS:
        return steps.cat.rename_categories(lambda value: f"{value:g}")
    edges = MaxNLocator(MOST_STEPS).tick_values(values.min(), values.max())
    return pd.cut(values, edges, labels=[f"≤{edge:g}" for edge in edges[1:]], include_lowest=True)


def _heatmap(axes: Axes, rows: pd.DataFrame, aim: Aim, chosen: str) -> None:
    ratio, iteration = _steps(rows[RATIO]), _steps(rows[ITERATIONS])
    cells = rows["mean"].groupby([ratio, iteration], observed=False).mean().unstack()
    colours = "cividis" if aim.higher_is_better else "cividis_r"
    image = axes.imshow(cells.to_numpy(), cmap=colours, aspect="auto", origin="lower")
    for (y, x), value in np.ndenumerate(cells.to_numpy()):
        is_dark = not np.isnan(value) and np.mean(image.to_rgba(np.array([value]))[0, :3]) < 0.5
        colour = "white" if is_dark else "black"
        axes.text(x, y, percent(value, ".1f"), ha="center", va="center", size=8, color=colour)
    x, y = (steps.cat.codes[rows["point"] == chosen].iloc[0] for steps in (iteration, ratio))
    corners = x + 0.47 * np.array([-1, 1, 1, -1, -1]), y + 0.46 * np.array([-1, -1, 1, 1, -1])
    axes.plot(*corners, color=figures.COLOURS[2], linewidth=2)
    axes.set_xticks(range(cells.shape[1]), cells.columns)
    axes.set_yticks(range(cells.shape[0]), cells.index)
    axes.set(xlabel="Iterations", ylabel="Ratio")
    axes.spines[:].set_visible(False)
