"""Each metric along a numeric axis, and each gap against AUC."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.ticker import FixedLocator, FuncFormatter, NullLocator

from fairsweep.display.text import metric_text, value_text
from fairsweep.report import figures
from fairsweep.report.choices import PRUNING, Swept
from fairsweep.report.contenders import Trained
from fairsweep.report.figures import MOST_SERIES, Plot
from fairsweep.report.names import BASE, SHORT_KEYS
from fairsweep.report.study import Study
from fairsweep.results.block import AUC, MATCHED, RowKey

GAPS = ("f_fpr", "f_meo", "f_dp", "f_oae")
POOLED = (AUC, RowKey(None, None, MATCHED, "fpr"), RowKey(None, None, MATCHED, "tpr"))
MOST_ATTRIBUTES, MOST_TICKS, MOST_MARKERS = 4, 5, 30
LOGARITHMIC_FROM = 30
# Without its yellow end, which is lost against the floor.
SHADES = ListedColormap(colormaps["viridis"](np.linspace(0, 0.85, 256)))
CHOSEN = {"marker": "*", "markersize": 13, "markeredgecolor": "white", "markeredgewidth": 0.5}
CROSS: dict[str, Any] = {"marker": "+", "markersize": 9, "color": "black"}
GREY: dict[str, Any] = {"color": "#555555", "linestyle": ""}


@dataclass(frozen=True)
class Series:
    """Points in the order of the axis. On a grid they form a line, and otherwise a cloud."""

    label: str
    points: list[Trained]
    best: Trained
    base: Trained | None
    is_line: bool
    look: dict[str, Any]

    def x(self, axis: str) -> list[float]:
        return [point.point.params[axis] for point in self.points]


def build(study: Study) -> Iterator[Plot]:
    for sweep in study.sweeps:
        for axis in sweep.numeric:
            found = list(_series(study, sweep, axis))
            for suite in dict.fromkeys(each.best.train_on for each in found):
                own = [each for each in found if each.best.train_on == suite]
                own = study.limited(own, MOST_SERIES, f"curves along {axis} of {sweep.name}")
                drawing = _Drawing(sweep.name, axis, own)
                yield drawing.along_axis()
                if drawing.attributes:
                    yield drawing.against_auc()


def _series(study: Study, sweep: Swept, axis: str) -> Iterator[Series]:
    for family in sweep.families:
        line = family.slice([axis], sweep.numeric)
        points = sorted(line or family.points, key=lambda point: point.point.params[axis])
        best, params = family.best, family.best.point.params
        if axis == PRUNING and params[axis]:
            points[:0] = [p for p in sweep.points if p.point.params == params | {axis: 0}]
        if len({point.point.params[axis] for point in points}) > 1:
            label = sweep.family_text(family, [axis] if line else None)
            base = None if sweep.base_of(best) is best else sweep.base_of(best)
            yield Series(label, points, best, base, line is not None, study.look(best))


class _Drawing:
    def __init__(self, sweep: str, axis: str, series: list[Series]) -> None:
        self.sweep, self.axis, self.series = sweep, axis, series
        self.name = SHORT_KEYS.get(axis, axis)
        self.values = sorted({x for each in series for x in each.x(axis)})
        first = series[0].best
        self.place = first.home
        self.where = f"On {self.place.name}, in percent, at the matched threshold."
        self.attributes = first.attributes(self.place)[:MOST_ATTRIBUTES]
        self.gaps = [[RowKey(a, None, MATCHED, gap) for a in self.attributes] for gap in GAPS]
        self.floors = first.floors(self.place, [key for row in self.gaps for key in row])

    def along_axis(self) -> Plot:
        columns = len(self.attributes) or len(POOLED)
        es_aucs = [RowKey(a, None, None, "es_auc") for a in self.attributes]
        layout = [row for row in (list(POOLED[:columns]), *self.gaps, es_aucs) if row]
        figure, grid = figures.panels(len(layout), columns, (2.6, 1.35), sharex=True)
        _scale(grid[0, 0], self.values)
        data = []
        for row, keys in zip(grid, layout, strict=True):
            for axes, key in zip(row, keys, strict=False):
                for each in self.series:
                    data += self._curve(axes, each, key)
                figures.shade_floor(axes, self.floors.get(key, np.nan))
                title = ", ".join(filter(None, [metric_text(key.metric), key.attribute]))
                axes.set_title(figures.wrapped(title, 2.4))
            for axes in row[len(keys) :]:
                axes.set_axis_off()
        for axes in grid[-1]:
            axes.set_xlabel(self.name)
        legend = {each.label: each.look for each in self.series}
        legend["Chosen on validation"] = GREY | CHOSEN
        if any(each.base for each in self.series):
            legend[BASE] = GREY | {"linestyle": "--", "linewidth": 0.9}
        figures.add_legend(figure, legend, has_floor=bool(self.floors))
        is_cloud = not all(each.is_line for each in self.series)
        spread = "The other axes vary too." if is_cloud else "Bands are one sd over seeds."
        title = f"Each metric against {self.name} in {self.sweep}"
        name = f"axis {self.axis} {self.sweep}"
        return Plot(name, title, f"{self.where} {spread}", figure, pd.DataFrame(data))

    def against_auc(self) -> Plot:
        figure, grid = figures.panels(len(GAPS), len(self.attributes), (2.4, 1.5), sharex=True)
        ranks = {value: rank for rank, value in enumerate(self.values)}
        colours = ScalarMappable(Normalize(0, len(ranks) - 1), SHADES)
        data = []
        for axes, key in zip(grid.flat, self.floors, strict=True):
            for each in self.series:
                rows = [
                    self._row(each, point, key) | {"auc": point.mean(self.place, AUC)}
                    for point in each.points
                ]
                x, y = (100 * np.array([row[name] for row in rows]) for name in ("auc", "mean"))
                shades = colours.to_rgba(np.array([ranks[value] for value in each.x(self.axis)]))
                size = 18 if len(x) <= MOST_MARKERS else 5
                axes.scatter(x, y, size, shades, marker=each.look["marker"], linewidths=0, zorder=3)
                if each.base:
                    base = [100 * each.base.mean(self.place, k) for k in (AUC, key)]
                    axes.plot(*base, zorder=4, **CROSS)
                data += rows
            figures.shade_floor(axes, self.floors[key])
            axes.set_title(figures.wrapped(f"{metric_text(key.metric)}, {key.attribute}", 2.2))
        grid[0, 0].locator_params("x", nbins=4)
        for axes in grid[-1]:
            axes.set_xlabel("AUC")
        bar = figure.colorbar(colours, ax=grid, shrink=0.6, aspect=30)
        bar.set_label(self.name, rotation=90 if len(self.name) > 1 else 0)
        shown = figures.thinned(self.values, 16)
        bar.set_ticks([ranks[value] for value in shown], labels=list(map(value_text, shown)))
        legend = {each.label: each.look | GREY for each in self.series}
        if any(each.base for each in self.series):
            legend[BASE] = CROSS | figures.UNJOINED
        figures.add_legend(figure, legend, has_floor=True)
        title = f"Each gap against AUC as {self.name} varies in {self.sweep}"
        caption = f"{self.where} Means over seeds; lower right is better."
        name = f"trade-off {self.axis} {self.sweep}"
        return Plot(name, title, caption, figure, pd.DataFrame(data))

    def _row(self, series: Series, point: Trained, key: RowKey) -> dict[str, Any]:
        return {
            "series": series.label,
            "point": point.point.id,
            self.axis: point.point.params[self.axis],
            "attribute": key.attribute,
            "metric": key.metric,
            **figures.summary(point.values(self.place, key)),
            "floor": self.floors.get(key),
        }

    def _curve(self, axes: Axes, series: Series, key: RowKey) -> list[dict[str, Any]]:
        rows, x = [self._row(series, point, key) for point in series.points], series.x(self.axis)
        colour = series.look["color"]
        if series.is_line:
            unmarked = {"marker": ""} if len(x) > MOST_MARKERS else {"markersize": 3}
            figures.draw_band(axes, x, rows, **series.look | unmarked)
        else:
            y = [100 * row["mean"] for row in rows]
            axes.plot(x, y, linestyle="", markersize=2, alpha=0.5, **series.look)
        if series.base:
            axes.axhline(100 * series.base.mean(self.place, key), color=colour, ls="--", lw=0.9)
        chosen = series.best.point.params[self.axis], 100 * series.best.mean(self.place, key)
        axes.plot(*chosen, color=colour if series.is_line else "black", zorder=4, **CHOSEN)  # type: ignore[arg-type]
        return rows


def _scale(axes: Axes, values: Sequence[float]) -> None:
    """Give a wide range a log scale, with a place for 0 at its left."""
    positive = [value for value in values if value > 0]
    ticks = list(values) if len(values) <= MOST_TICKS else None
    is_wide = positive and values[0] >= 0 and positive[-1] >= LOGARITHMIC_FROM * positive[0]
    # Even draws from 0 up also span a wide ratio, but their median lies in the middle.
    if is_wide and np.median(positive) < positive[-1] / 4:
        ends = [positive[0], positive[-1]]
        low, high = np.log10(ends)
        powers = (10 ** np.arange(np.ceil(low - 1e-9), high + 1e-9)).tolist()
        ticks = powers[:: math.ceil(len(powers) / 3)] if len(powers) > 1 else ends
        if values[0] == 0:
            axes.set_xscale("symlog", linthresh=positive[0], linscale=(high - low) / 5)
            ticks = [0, *ticks]
        else:
            axes.set_xscale("log")
    if ticks:
        axes.xaxis.set_major_locator(FixedLocator(ticks))
    else:
        axes.locator_params("x", nbins=4, integer=all(type(value) is int for value in values))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: value_text(float(value))))
