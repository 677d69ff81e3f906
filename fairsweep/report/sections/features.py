"""t-SNE and UMAP of test images' features, by group, before and after a method."""

import math
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairsweep.config.experiment import INTERSECTION
from fairsweep.data.attributes import partition
from fairsweep.report import figures
from fairsweep.report.contenders import Trained
from fairsweep.report.figures import UNJOINED, Plot
from fairsweep.report.inspecting import UNREADABLE, Inspector, featured, unreadable_remark
from fairsweep.report.study import Lineup, Study

IMAGES, FEWEST_IMAGES = 320, 20
MOST_GROUPS = 16
NEIGHBOURS = 10
COLUMNS = 3


def build(study: Study) -> Iterator[Plot | str]:
    for lineup in study.lineups:
        methods = featured(study, lineup)
        if attributes := methods[0].attributes(methods[0].home):
            attribute = INTERSECTION if INTERSECTION in attributes else attributes[-1]
            try:
                yield from _plots(study, lineup, methods, attribute)
            except UNREADABLE as error:
                yield unreadable_remark(error)


def _plots(study: Study, lineup: Lineup, methods: list[Trained], attribute: str) -> Iterator[Plot]:
    table = Inspector(methods[0]).table
    division = partition(table, attribute)
    names = study.limited(division.names, MOST_GROUPS, f"groups of {attribute}")
    rows = _sample(division.codes, len(names))
    if len(rows) < FEWEST_IMAGES:
        return
    groups = division.codes[rows]
    features = {
        f"{method.label}{kind}": values
        for method in methods
        for kind, values in Inspector(method).features(rows).items()
        if np.isfinite(values).all() and np.ptp(values, axis=0).any()
    }
    home = methods[0].home
    for kind in ["t-SNE", *(["UMAP"] if study.umap else [])] if features else ():
        columns = min(COLUMNS, len(features))
        figure, grid = figures.panels(math.ceil(len(features) / columns), columns, (2.9, 2.8))
        parts = []
        for axes, (label, values) in zip(grid.flat, features.items(), strict=False):
            x, y = _embedded(values, kind).T
            for code in range(len(names)):
                own = groups == code
                axes.plot(x[own], y[own], linestyle="", markersize=3, **figures.look(code))
            share = _neighbours_alike(values, groups)
            axes.set_title(f"{figures.wrapped(label, 2.7)}\nneighbours in own group: {share:.0%}")
            axes.set(xticks=[], yticks=[])
            axes.spines[:].set(visible=True, color="#cccccc")
            about = {"group": np.array(names)[groups], "label": table["label"].to_numpy()[rows]}
            parts.append(pd.DataFrame({"features": label, **about, "x": x, "y": y}))
        for axes in grid.flat[len(features) :]:
            axes.set_axis_off()
        figures.add_legend(figure, {n: figures.look(i) | UNJOINED for i, n in enumerate(names)})
        sizes = np.bincount(groups)
        chance = (sizes * (sizes - 1)).sum() / (len(rows) * (len(rows) - 1))
        caption = (
            f"{len(rows)} images of {home.name}, first seed. Each title gives the "
            f"share of an image's {NEIGHBOURS} nearest neighbours, in the features themselves, "
            f"that are of its group; chance is {chance:.0%}. A refitted head changes the features "
            "only by the channels that it masks."
        )
        title = f"{kind} of the features by {attribute}, {lineup.title}"
        yield Plot(f"{kind} {lineup.name}", title, caption, figure, pd.concat(parts))


def _sample(codes: NDArray[np.int32], groups: int) -> NDArray[np.intp]:
    """Return about equally many rows of each group, the same ones each time."""
    order = np.random.default_rng(0).permutation(len(codes))
    chosen = [order[codes[order] == code][: IMAGES // groups] for code in range(groups)]
    return np.sort(np.concatenate(chosen))


def _embedded(values: NDArray[np.float32], kind: str) -> Any:
    if kind == "UMAP":
        from umap import UMAP

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return UMAP(random_state=0, n_jobs=1, init="pca").fit_transform(values)
    from sklearn.manifold import TSNE
    from threadpoolctl import threadpool_limits

    # At this size threads cost more than they save.
    with threadpool_limits(1):
        perplexity = min(30, len(values) // 4)
        return TSNE(perplexity=perplexity, max_iter=400, random_state=0).fit_transform(values)


def _neighbours_alike(values: NDArray[np.float32], groups: NDArray[np.int32]) -> float:
    from sklearn.neighbors import NearestNeighbors

    nearest = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(values).kneighbors()[1]
    return float((groups[nearest] == groups[:, None]).mean())
