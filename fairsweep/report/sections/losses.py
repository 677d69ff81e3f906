"""Training-loss curves by method."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fairsweep.report import figures
from fairsweep.report.contenders import Trained
from fairsweep.report.figures import MOST_SERIES, Plot
from fairsweep.report.study import Lineup, Study

PANELS = {
    "train/total": ("Training", "Loss"),
    "train/val_auc": ("Training", "Validation AUC"),
    "align/total": ("Decoupling and alignment", "Loss"),
}
MOST_MARKERS = 20
Curves = dict[str, pd.DataFrame]


def build(study: Study) -> Iterator[Plot]:
    for lineup in study.lineups:
        curves = {m: _curves(m) for m in lineup.methods if isinstance(m, Trained)}
        if any(own.keys() & PANELS for own in curves.values()):
            yield _plot(study, lineup, curves)


def _curves(method: Trained) -> Curves:
    """Return each loss term's mean and deviation over seeds, by epoch."""
    runs = list(map(method.results.curves, method.runs))
    return {name: _by_epoch([run.get(name, []) for run in runs]) for name in runs[0]}


def _by_epoch(seeds: list[list[float]]) -> pd.DataFrame:
    """With `train.patience`, seeds end at different epochs."""
    epochs = pd.RangeIndex(1, max(map(len, seeds)) + 1, name="epoch")
    reached = ([seed[epoch - 1] for seed in seeds if len(seed) >= epoch] for epoch in epochs)
    return pd.DataFrame((figures.summary(np.array(values)) for values in reached), index=epochs)


def _plot(study: Study, lineup: Lineup, curves: dict[Trained, Curves]) -> Plot:
    drawn: dict[str, dict[Trained, pd.DataFrame]] = {}
    for name in PANELS:
        for method, own in curves.items():
            # A method that starts from another's model repeats that model's curve.
            if name in own and not any(map(own[name].equals, drawn.get(name, {}).values())):
                drawn.setdefault(name, {})[method] = own[name]
    methods = [method for method in curves if any(method in shown for shown in drawn.values())]
    methods = study.limited(methods, MOST_SERIES, f"loss curves {lineup.title}")
    figure, (row,) = figures.panels(1, len(drawn), (2.8, 2.2))
    for axes, (name, shown) in zip(row, drawn.items(), strict=True):
        for method in filter(shown.__contains__, methods):
            curve, look = shown[method], study.look(method)
            look["markevery"] = -(-len(curve) // MOST_MARKERS)
            figures.draw_band(axes, curve.index, curve.to_dict("records"), scale=1, **look)
        axes.set(title=PANELS[name][0], ylabel=PANELS[name][1], xlabel="Epoch")
        axes.locator_params("x", integer=True, nbins=5, min_n_ticks=1)
    figures.add_legend(figure, {m.label: study.look(m) for m in methods})
    named = {(m.label, name): curve for m, own in curves.items() for name, curve in own.items()}
    data = pd.concat(named, names=["method", "term"]).reset_index()
    caption = (
        "Each method's own total loss, so compare shapes and not heights. Bands are one standard "
        "deviation over the seeds that reached the epoch. A shared base model is drawn once; "
        "the CSV has every term."
    )
    return Plot(f"losses {lineup.name}", f"Loss by epoch, {lineup.title}", caption, figure, data)
