"""Printing. Users' text is never read as markup."""

import json
import sys
from collections.abc import Iterator, Sequence
from itertools import groupby, takewhile
from typing import TYPE_CHECKING, Any

import rich.table
from rich import box
from rich.cells import cell_len
from rich.console import Console

if TYPE_CHECKING:
    from fairsweep.display.table import Column, Table

UNWRAPPED_WIDTH = 200
MOST_LINES, MOST_COLUMNS = 40, 18
SEE_ALL = "`--json` gives every row."


def console(*, stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else UNWRAPPED_WIDTH
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def print_json(document: Any) -> None:
    """Print strict JSON: turn undefined values into None first."""
    print(json.dumps(document, allow_nan=False))


def note(text: str) -> None:
    """Tell the user something that is not the command's result."""
    print(text, file=sys.stderr, flush=True)


def print_table(table: "Table", *, whole: bool = False) -> None:
    """Print a table; if the terminal is too narrow, in parts that each repeat the lines' names."""
    if not table.rows:
        return
    out = console()
    lines = len(table.rows) if whole else MOST_LINES
    columns = [
        (column, [_heading(column), *map(_printable, texts[:lines])])
        for column, texts in table.texts()
    ]
    stubs = list(takewhile(lambda each: each[0].is_text, columns))
    rest = columns[len(stubs) :][: None if whole else MOST_COLUMNS]
    for text, style in ((table.title, "bold"), (table.caption, "dim")):
        if text:
            out.print(_printable(text), style=style)
    room = out.width - sum(_width(texts) for _, texts in stubs)
    for part in _parts([(column.group, _width(texts)) for column, texts in rest], room):
        drawn = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
        for column, (heading, *_) in stubs + rest[part]:
            justify: Any = "left" if column.is_text else "right"
            drawn.add_column(heading, justify=justify, overflow="fold", no_wrap=not column.is_text)
        for line in zip(*(texts[1:] for _, texts in stubs + rest[part]), strict=True):
            drawn.add_row(*line)
        out.print(drawn, "")
    hidden = {"lines": len(table.rows) - lines, "columns": len(columns) - len(stubs + rest)}
    for noun, count in hidden.items():
        if count > 0:
            out.print(f"{count:,} more {noun} are not shown. {SEE_ALL}\n", style="dim")


def _parts(columns: Sequence[tuple[str, int]], room: int) -> Iterator[slice]:
    """Divide columns, each a group and a width, so that a group stays together if it can."""
    start = end = used = 0
    for group, run in groupby(columns, lambda column: column[0]):
        widths = [width for _, width in run]
        for piece in [widths] if group and sum(widths) <= room else [[each] for each in widths]:
            if used and used + sum(piece) > room:
                yield slice(start, end)
                start, used = end, 0
            end, used = end + len(piece), used + sum(piece)
    yield slice(start, end)


def _heading(column: "Column") -> str:
    return _printable(f"{column.group}\n{column.label}{column.sign}".strip())


def _width(texts: Sequence[str]) -> int:
    return 2 + max(cell_len(line) for text in texts for line in text.split("\n"))


def _printable(text: str) -> str:
    """Blank control characters, with which a name could steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else " " for c in text)
