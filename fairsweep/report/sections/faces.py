"""The figures that show faces. The data sets' licences forbid passing those on."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairsweep.data.attributes import partition
from fairsweep.report import figures
from fairsweep.report.contenders import Trained
from fairsweep.report.figures import Plot
from fairsweep.report.inspecting import UNREADABLE, Inspector, featured, unreadable_remark
from fairsweep.report.study import Lineup, Study

SHOWN_IMAGES = 6
SIDE_INCHES = 1.05


def damage_samples(study: Study) -> Iterator[Plot | str]:
    if not study.images:
        yield "Sample images of each level show faces, so they need --images."
        return
    methods = [m for lineup in study.lineups for m in lineup.methods if isinstance(m, Trained)]
    inspector = Inspector(max(methods, key=lambda method: len(method.places())))
    row = _examples(inspector)[0]
    try:
        ladders = inspector.damaged(row)
    except UNREADABLE as error:
        yield unreadable_remark(error)
        return
    if ladders:
        levels = [f"Level {level}" if level else "Clean" for level in next(iter(ladders.values()))]
        pictures = {kind: list(ladder.values()) for kind, ladder in ladders.items()}
        caption = "The pixels that evaluation saw, before they were resized for the model."
        ids = inspector.table["digest"].iloc[[row] * len(levels)]
        yield _sheet("damage samples", "One image at each level", caption, pictures, levels, ids)


def maps(study: Study) -> Iterator[Plot | str]:
    if not study.images:
        yield "Grad-CAM, demographic maps and reconstructions show faces, so they need --images."
        return
    for lineup in study.lineups:
        methods = featured(study, lineup)
        try:
            yield from _heat(lineup, methods)
            for method in methods:
                yield from _reconstructions(lineup, method)
        except UNREADABLE as error:
            yield unreadable_remark(error)


def _examples(inspector: Inspector) -> list[int]:
    """Return rows of fakes, one from each of several groups where there are groups."""
    table, method = inspector.table, inspector.method
    attributes = method.attributes(method.home)
    codes = partition(table, attributes[-1]).codes if attributes else np.arange(len(table))
    fakes_first = np.argsort(table["label"].to_numpy() != 1, kind="stable")
    firsts = fakes_first[np.unique(codes[fakes_first], return_index=True)[1]]
    return figures.thinned(firsts.tolist(), SHOWN_IMAGES)


def _heat(lineup: Lineup, methods: Sequence[Trained]) -> Iterator[Plot | str]:
    first = Inspector(methods[0])
    rows = _examples(first)
    originals = first.originals(rows)
    pictures: dict[str, list[Any]] = {"Image": originals}
    for method in methods:
        found = Inspector(method).heat_maps(rows)
        for kind, heat in found.items():
            pictures[f"{method.label}: {kind}"] = list(zip(originals, heat, strict=True))
        if not found:
            yield f"{method.label} has no feature map of 2 × 2 or more at its image size."
    if len(pictures) > 1:
        attributes = methods[0].attributes(methods[0].home)
        labels = ["fake" if label else "real" for label in first.table["label"].iloc[rows]]
        if attributes:
            groups = partition(first.table, attributes[-1])
            names = [*groups.names, "no group"]
            labels = [f"{names[groups.codes[r]]} {c}" for r, c in zip(rows, labels, strict=True)]
        caption = (
            "First seed. Forgery: Grad-CAM of the score without its ReLU, at the map that is "
            "pooled into the features. Demographic: the strength of PG-FDD's demographic map. "
            "Each picture is scaled to its own range; lighter is more fake, or stronger."
        )
        title, ids = f"Where each model looks, {lineup.title}", first.table["digest"].iloc[rows]
        yield _sheet(f"maps {lineup.name}", title, caption, pictures, labels, ids)


def _reconstructions(lineup: Lineup, method: Trained) -> Iterator[Plot]:
    if found := Inspector(method).reconstructions():
        stages, ids = found
        by_image = enumerate(zip(*stages.values(), strict=True), 1)
        pictures = {f"Image {number}": list(row) for number, row in by_image}
        title = f"Reconstructions of {method.label} over the epochs, {lineup.title}"
        caption = "The first validation images, redrawn from their own features. First seed."
        name = f"reconstructions {method.label} {lineup.name}"
        yield _sheet(name, title, caption, pictures, list(stages), np.array(ids)[:, None])


def _sheet(
    name: str,
    title: str,
    caption: str,
    pictures: dict[str, list[Any]],
    columns: Sequence[str],
    digests: Any,
) -> Plot:
    """Lay out rows of pictures: each pixels, or pixels with a map to lay over them."""
    figure, grid = figures.panels(len(pictures), len(columns), (SIDE_INCHES, SIDE_INCHES))
    figure.set_figwidth(len(columns) * SIDE_INCHES + 1.5)
    for row, (label, shown) in zip(grid, pictures.items(), strict=True):
        for axes, picture in zip(row, shown, strict=True):
            pixels, heat = picture if isinstance(picture, tuple) else (picture, None)
            axes.imshow(pixels, extent=(0, 1, 0, 1), interpolation="nearest")
            if heat is not None:
                axes.imshow(
                    heat, "viridis", extent=(0, 1, 0, 1), alpha=0.55, interpolation="bilinear"
                )
            axes.set(xticks=[], yticks=[])
            axes.spines[:].set_visible(False)
        row[0].set_ylabel(figures.wrapped(label, 1.3), rotation=0, ha="right", va="center")
    for axes, label in zip(grid[0], columns, strict=True):
        axes.set_title(figures.wrapped(label, SIDE_INCHES), size=8)
    data = pd.MultiIndex.from_product([pictures, columns], names=["row", "column"]).to_frame()
    data["image_sha256"] = np.broadcast_to(np.asarray(digests), grid.shape).ravel()
    return Plot(name, title, caption, figure, data, shows_faces=True)
