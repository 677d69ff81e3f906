"""One table model, which the terminal, Markdown, the page, LaTeX and CSV all show."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import pandas as pd

from fairsweep.display.text import UNDEFINED, percent
from fairsweep.metrics.arrays import Values
from fairsweep.results.front import spread

TIED, WITHIN_FLOOR, DEGENERATE = "†", "°", "‡"
COLLAPSE, LEVELLING = "×", "▽"


class Column(NamedTuple):
    """`group` spans neighbouring columns. `sign` is ↑ or ↓ for the better direction."""

    group: str
    label: str
    sign: str = ""
    is_text: bool = False


@dataclass
class Cell:
    """`value` and `extras` are what the CSV holds. `rank` is 1 for the best and 2 for the next."""

    text: str
    value: float | str
    extras: dict[str, Any] = field(default_factory=dict)
    rank: int | None = None
    marks: str = ""

    @classmethod
    def of(cls, values: Values, *, with_spread: bool = False, fraction: bool = False) -> "Cell":
        """Show the mean over seeds, in percent unless `fraction`."""
        mean, sd = float(values.mean()), float(spread(values))
        text = f"{mean:.4f}" if fraction and not math.isnan(mean) else percent(mean)
        text += f" ({percent(sd)})" if with_spread and not math.isnan(sd) else ""
        return cls(text, mean, {"sd": sd})

    @classmethod
    def count(cls, count: int | None) -> "Cell":
        return cls(UNDEFINED, math.nan) if count is None else cls(f"{count:,}", count)


class Row(NamedTuple):
    """Neighbouring rows with the same `block` stand under it as a heading."""

    block: str
    label: str
    cells: Sequence[Cell]


@dataclass
class Table:
    """`name` becomes the files' stem. `stubs` names the blocks and the rows' labels."""

    name: str
    title: str
    caption: str
    stubs: tuple[str, str]
    columns: Sequence[Column]
    rows: Sequence[Row]

    @classmethod
    def of(
        cls,
        heads: Sequence[str | Column],
        lines: Iterable[Sequence[str | int]],
        *,
        names: int = 1,
        title: str = "",
        caption: str = "",
    ) -> "Table":
        """Make a table of texts and counts, whose first `names` columns say what a line is of."""
        stub, *columns = (
            Column("", head, is_text=number < names) if isinstance(head, str) else head
            for number, head in enumerate(heads)
        )
        rows = [
            Row("", str(label), [Cell(v, v) if isinstance(v, str) else Cell.count(v) for v in rest])
            for label, *rest in lines
        ]
        return cls(title, title, caption, ("", stub.label), columns, rows)

    def texts(self) -> list[tuple[Column, list[str]]]:
        """Return each column with its texts, the stubs too, for a medium that has no spans."""
        blocks, labels = [row.block for row in self.rows], [row.label for row in self.rows]
        found = [(Column("", self.stubs[0], is_text=True), blocks)] * any(blocks)
        found.append((Column("", self.stubs[1], is_text=True), labels))
        for number, column in enumerate(self.columns):
            cells = (row.cells[number] for row in self.rows)
            found.append((column, [cell.text + cell.marks for cell in cells]))
        return found

    def groups(self) -> list[tuple[str, int]]:
        """Return the upper header as names and widths; nothing if no column has a group."""
        spans = [(name, len(list(run))) for name, run in groupby(c.group for c in self.columns)]
        return spans if any(name for name, _ in spans) else []

    def blocks(self) -> list[tuple[str, list[Row]]]:
        return [(name, list(rows)) for name, rows in groupby(self.rows, lambda row: row.block)]

    def frame(self) -> pd.DataFrame:
        """Return the values as fractions, each followed by the extras that any cell has."""
        stubs = zip(self.stubs, zip(*(row[:2] for row in self.rows), strict=True), strict=True)
        data = [pd.Series(values, name=name) for name, values in stubs if name]
        for number, column in enumerate(self.columns):
            cells = [row.cells[number] for row in self.rows]
            name = f"{column.group} {column.label}".strip()
            data.append(pd.Series([cell.value for cell in cells], name=name))
            extras = pd.DataFrame([cell.extras for cell in cells]).dropna(axis=1, how="all")
            data += [values.rename(f"{name} {extra}") for extra, values in extras.items()]
        return pd.concat(data, axis=1)
