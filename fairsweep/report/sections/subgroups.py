"""AUC in each subgroup, and methods trained on one attribute but judged on all."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fairsweep.config.experiment import INTERSECTION
from fairsweep.display.table import Cell, Column, Row, Table
from fairsweep.report import figures
from fairsweep.report.contenders import provenance_of
from fairsweep.report.figures import MOST_SERIES, UNJOINED, Plot
from fairsweep.report.sections.methods import STUBS, headline_tables
from fairsweep.report.study import Lineup, Study
from fairsweep.results.block import AUC, RowKey

MOST_GROUPS = 16
ACROSS = "Trained on one attribute (rows) and judged on each (columns)"


def build(study: Study) -> Iterator[Plot | Table]:
    for lineup in study.lineups:
        if attributes := lineup.attributes():
            attribute = INTERSECTION if INTERSECTION in attributes else attributes[-1]
            found = {
                key
                for place in lineup.tests()
                for method in lineup.methods
                for key in method.keys(place)
                if key.metric == "auc" and key.attribute == attribute
            }
            keys = study.limited(sorted(found), MOST_GROUPS, f"groups of {attribute}")
            yield _plot(study, lineup, keys)
            yield _table(lineup, keys)
    yield from _across_attributes(study)


def _plot(study: Study, lineup: Lineup, keys: list[RowKey]) -> Plot:
    methods = study.limited(lineup.methods, MOST_SERIES, f"methods by subgroup {lineup.title}")
    places = lineup.tests()
    figure, grid = figures.panels(len(places), 1, (8.0, 1.9), sharex=True)
    data = []
    for axes, place in zip(grid[:, 0], places, strict=True):
        for number, method in enumerate(methods):
            rows = [
                {"dataset": place.dataset, "method": method.label, "group": key.group}
                | figures.summary(method.values(place, key))
                for key in keys
            ]
            shift = (number - (len(methods) - 1) / 2) * 0.7 / max(len(methods), 4)
            x = np.arange(len(keys)) + shift
            mean, sd = (100 * np.array([row[name] for row in rows]) for name in ("mean", "sd"))
            look = study.look(method)
            axes.vlines(x, mean - sd, mean + sd, color=look["color"], linewidth=0.9)
            axes.plot(x, mean, linestyle="", markersize=4.5, **look)
            data += rows
        for x_stripe in range(1, len(keys), 2):
            axes.axvspan(x_stripe - 0.5, x_stripe + 0.5, color="#f4f6f9", zorder=0, linewidth=0)
        axes.set(title=figures.wrapped(lineup.describe(place), 7), ylabel="AUC, %")
    labels = [figures.wrapped(key.group or "", 7.5 / len(keys), hyphens=True) for key in keys]
    grid[-1, 0].set_xticks(range(len(keys)), labels)
    grid[-1, 0].set_xlim(-0.5, len(keys) - 0.5)
    figures.add_legend(figure, {method.label: study.look(method) | UNJOINED for method in methods})
    caption = "Bars are one standard deviation over seeds. A group needs both reals and fakes."
    title = f"AUC in each group, {lineup.title}"
    return Plot(f"subgroups {lineup.name}", title, caption, figure, pd.DataFrame(data))


def _table(lineup: Lineup, keys: list[RowKey]) -> Table:
    rows = [
        Row(lineup.describe(place), m.label, [Cell.of(m.values(place, k)) for k in (*keys, AUC)])
        for place in lineup.tests()
        for m in lineup.methods
        if m.keys(place)
    ]
    columns = [*(Column("", key.group or "") for key in keys), Column("", "Pooled")]
    title, caption = f"AUC in each group, {lineup.title}", "In percent, mean over seeds."
    return Table(f"subgroup auc {lineup.name}", title, caption, STUBS, columns, rows)


def _across_attributes(study: Study) -> Iterator[Table]:
    for sweep in study.sweeps:
        for choice in sweep.choices:
            methods = [family.best for family in sweep.families if family.best in choice.rivals]
            if len({method.point.config["train"]["groups"] for method in methods}) > 1:
                own = list(dict.fromkeys([choice.baseline, *methods]))
                title = f"in {sweep.name}, {provenance_of(own)}"
                lineup = Lineup(sweep.name, title, choice.point.train_on, list(own), None)
                yield from headline_tables(lineup, "attributes", ACROSS)
