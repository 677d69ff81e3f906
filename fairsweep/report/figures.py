"""One figure model, the style that all figures share, and their way to PDF and PNG."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from fairsweep.metrics.arrays import Values
from fairsweep.results.front import spread

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
COLOURS = ("#000000", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#999933")
# One fewer than the colours, so that a colour's next use has another marker.
MARKERS = "soD^vPX"
FLOOR_COLOUR, FAINT = "#f5eed8", "#9a9a9a"
UNJOINED: dict[str, Any] = {"linestyle": ""}
MOST_SERIES = 10
DPI = 150
CHARACTERS_PER_INCH = 14
STYLE = {
    "font.size": 9,
    "axes.titlesize": 9,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "legend.fontsize": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titley": 1.0,  # spares matplotlib a search for a free place
    "axes.formatter.useoffset": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 3.8,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "text.parse_math": False,  # a name with two dollar signs stays text
}


@dataclass
class Plot:
    """`name` becomes the files' stem, and `data` the CSV of what is drawn, as fractions."""

    name: str
    title: str
    caption: str
    figure: Figure
    data: pd.DataFrame
    shows_faces: bool = False

    def render(self, footer: str) -> dict[str, bytes]:
        """Return the picture by file suffix. `footer` travels with it wherever it is pasted."""
        figure = self.figure
        engine: Any = figure.get_layout_engine()
        if footer:
            text = wrapped(footer, figure.get_figwidth() * 1.2)
            strip = 0.05 + 0.12 * len(text.splitlines())
            height = figure.get_figheight() + strip
            figure.set_figheight(height)
            figure.text(0.005, 0.03 / height, text, size=6.5, color="#555555")
            engine.set(rect=(0, strip / height, 1, 1 - strip / height))
        # Laid out once, where saving would do it again for each format.
        engine.execute(figure)
        figure.set_layout_engine(None)
        files = {}
        for suffix, metadata in (("png", {}), ("pdf", {"CreationDate": None})):
            buffer = io.BytesIO()
            figure.savefig(buffer, format=suffix, dpi=DPI, metadata=metadata)
            files[suffix] = buffer.getvalue()
        return files


@contextmanager
def styled() -> Iterator[None]:
    """Draw in the report's style, whatever the user's own matplotlib settings."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def panels(
    rows: int, columns: int, size: tuple[float, float], **options: Any
) -> tuple[Figure, Any]:
    """Return a figure and its axes (rows, columns), each about `size` inches."""
    inches = max(4.5, columns * size[0] + 0.5), rows * size[1] + 0.6
    figure = Figure(inches, dpi=DPI, layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **options)
    for each in axes.flat:
        each.yaxis.set_major_locator(MaxNLocator(max(5, round(2.2 * size[1])), steps=[1, 2, 5, 10]))
    return figure, axes


def look(number: int) -> dict[str, Any]:
    return {"color": COLOURS[number % len(COLOURS)], "marker": MARKERS[number % len(MARKERS)]}


def add_legend(figure: Figure, styles: Mapping[str, Any], *, has_floor: bool = False) -> None:
    """Put the legend above the panels, in as many columns as fit, and make room for it."""
    entries: dict[str, Artist] = {label: Line2D([], [], **style) for label, style in styles.items()}
    if has_floor:
        entries["Below the noise floor"] = Patch(color=FLOOR_COLOUR)
    width = figure.get_figwidth()
    labels = [wrapped(label, min(width - 1, 3.6)) for label in entries]
    longest = max(len(line) for label in labels for line in label.splitlines() or [""])
    columns = max(1, min(len(labels), int(width / (0.6 + longest / CHARACTERS_PER_INCH))))
    lines = math.ceil(sum(len(label.splitlines()) for label in labels) / columns)
    figure.set_figheight(figure.get_figheight() + 0.19 * lines)
    handles = list(entries.values())
    figure.legend(handles, labels, loc="outside upper center", ncols=columns, frameon=False)


def wrapped(text: str, inches: float, *, hyphens: bool = False) -> str:
    width = max(6, int(inches * CHARACTERS_PER_INCH))
    return textwrap.fill(text, width, max_lines=4, placeholder="…", break_on_hyphens=hyphens)


def thinned(items: Sequence[Any], most: int) -> list[Any]:
    """Return up to `most` of the items, evenly spaced and with both ends."""
    return [items[round(i)] for i in np.linspace(0, len(items) - 1, min(most, len(items)))]


def summary(values: Values) -> dict[str, float]:
    return {"mean": float(values.mean()), "sd": float(spread(values))}


def draw_band(
    axes: Axes,
    x: Sequence[float],
    rows: Sequence[Mapping[str, Any]],
    scale: float = 100,
    **style: Any,
) -> None:
    """Draw the means of `rows` as a line, in a band of one standard deviation."""
    mean, sd = (scale * np.array([row[name] for row in rows]) for name in ("mean", "sd"))
    axes.plot(x, mean, **style)
    if not np.isnan(sd).all():
        axes.fill_between(x, mean - sd, mean + sd, color=style["color"], alpha=0.15, linewidth=0)


def shade_floor(axes: Axes, floor: float) -> None:
    """Shade the gaps that noise alone reaches. Call it last: the axis then starts at 0."""
    if not math.isnan(floor):
        axes.axhspan(0, 100 * floor, color=FLOOR_COLOUR, zorder=0, linewidth=0)
        axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
