"""AUC and fairness against the level of each kind of damage."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from fairsweep.display.text import metric_text
from fairsweep.metrics.catalog import BUILT_IN
from fairsweep.report import figures
from fairsweep.report.figures import MOST_SERIES, Plot
from fairsweep.report.sections.faces import damage_samples
from fairsweep.report.study import Lineup, Study
from fairsweep.results.block import AUC, MATCHED, REMATCHED, RowKey
from fairsweep.results.places import Place
from fairsweep.results.scores import Scores

DAMAGES = {
    "IC": "Compression (IC)",
    "GN": "Gaussian noise (GN)",
    "GB": "Gaussian blur (GB)",
    "BWN": "Block-wise noise (BWN)",
}


def build(study: Study) -> Iterator[Plot | str]:
    is_drawn = False
    for lineup in study.lineups:
        for clean in lineup.tests():
            if methods := [method for method in lineup.methods if _damaged(method, clean)]:
                yield _plot(study, lineup, clean, methods)
                is_drawn = True
    if is_drawn:
        yield from damage_samples(study)


def _damaged(method: Scores, clean: Place) -> list[Place]:
    return [place for place in method.places() if place.level and place[:2] == clean[:2]]


def _rows(gap: RowKey | None) -> dict[RowKey, str]:
    rows = {AUC: "AUC, %"}
    if gap:
        scope = figures.wrapped(gap.group or gap.attribute or "", 1.2)
        name = f"{metric_text(gap.metric)}, %\n{scope}"
        if gap.threshold:
            rows[gap._replace(threshold=REMATCHED)] = f"{name}\nrematched"
            rows[gap._replace(threshold=MATCHED)] = f"{name}\nmatched"
        else:
            rows[gap] = name
    return rows | {RowKey(None, None, MATCHED, "fpr"): "Pooled FPR, %\nmatched"}


def _plot(study: Study, lineup: Lineup, clean: Place, methods: Sequence[Scores]) -> Plot:
    methods = study.limited(methods, MOST_SERIES, f"methods under damage {lineup.title}")
    places = dict.fromkeys(place for method in methods for place in _damaged(method, clean))
    rows = _rows(lineup.gap)
    kinds = list(dict.fromkeys(place.perturbation for place in places))
    figure, grid = figures.panels(len(rows), len(kinds), (2.0, 1.4), sharex="col", sharey="row")
    floors = {place: methods[0].floors(place, list(rows)) for place in (clean, *places)}
    data = []
    for column, kind in zip(grid.T, kinds, strict=True):
        ladder = [clean, *sorted(place for place in places if place.perturbation == kind)]
        for axes, key in zip(column, rows, strict=True):
            for method in methods:
                own = [place for place in ladder if method.keys(place)]
                found = [
                    {"method": method.label, "perturbation": kind, "level": place.level}
                    | {**key._asdict(), **figures.summary(method.values(place, key))}
                    | {"floor": floors[place][key]}
                    for place in own
                ]
                figures.draw_band(axes, [place.level for place in own], found, **study.look(method))
                data += found
            levels = [place.level for place in ladder]
            floor = 100 * np.array([floors[place][key] for place in ladder])
            if not np.isnan(floor).all():
                axes.fill_between(levels, floor, color=figures.FLOOR_COLOUR, zorder=0, linewidth=0)
        column[0].set_title(figures.wrapped(DAMAGES.get(kind, kind), 1.9))
        column[-1].set(xlabel="Level", xticks=levels)
    for axes, (key, label) in zip(grid[:, 0], rows.items(), strict=True):
        axes.set_ylabel(label)
        if key.threshold and key.metric in BUILT_IN:
            axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
    figure.align_ylabels()
    has_floor = any(floor >= 0 for floor in floors[clean].values())
    figures.add_legend(figure, {m.label: study.look(m) for m in methods}, has_floor=has_floor)
    caption = (
        f"Level 0 is the clean image. Bands are one standard deviation over seeds; the floor is "
        f"that of {methods[0].label}. The matched threshold is fixed on clean validation images, "
        "so a gap at it also shrinks when the pooled FPR nears 0 or 100 %. The rematched one is "
        "set again on each level's own reals."
    )
    title = f"Under damage on {lineup.describe(clean)}, {lineup.title}"
    name = f"robustness {clean.dataset} {lineup.name}"
    return Plot(name, title, caption, figure, pd.DataFrame(data))
