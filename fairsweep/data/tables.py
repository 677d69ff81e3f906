"""CSV files: read as people save them, and written so that spreadsheets keep text as text."""

import bz2
import csv
import gzip
import io
import itertools
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from fairsweep.errors import InputError
from fairsweep.files import replacing

MOST_BYTES = 2_000_000_000
MOST_COLUMNS = 1000
HEADER_WITHIN_LINES = 50
LONGEST_HEADER = 100_000
DELIMITERS = ",;\t|"

# Apostrophes in front count too, so that taking one off restores any cell.
_FORMULA = r"'*[=+\-@\t\r]"
_NUMBER = r"[+-]?[0-9]+\.?[0-9]*(?:[eE][+-]?[0-9]+)?"


def column_name(header: str) -> str:
    """Return the name under which a column is kept: `Skin Tone` becomes `skin_tone`."""
    return re.sub(r"[\s_-]+", "_", header.strip().lower())


def _unzipped(file: Path) -> Any:
    with zipfile.ZipFile(file) as archive:
        # macOS adds a hidden twin of each file.
        names = [name for name in archive.namelist() if re.search(r"(^|/)[^./][^/]*$", name)]
        if len(names) != 1:
            raise InputError(f"the archive holds {len(names):,} files.", "Unpack it.", file)
        try:
            return archive.open(names[0])
        except RuntimeError as error:  # a password, or a rare kind of compression
            raise zipfile.BadZipFile(error) from None


UNPACKERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _unzipped,
}


@contextmanager
def open_text(file: Path, most_bytes: int = MOST_BYTES) -> Iterator[TextIO]:
    """Open a user's text file; any failure to read it becomes an InputError."""
    try:
        unpack = UNPACKERS.get(file.suffix.lower())
        with unpack(file) if unpack else file.open("rb") as content:
            if (content.seek(most_bytes + 1) if unpack else file.stat().st_size) > most_bytes:
                raise InputError(f"the file is over {most_bytes:,} bytes.", "Divide it.", file)
            if unpack:
                content.seek(0)
            yield io.TextIOWrapper(content, encoding="utf-8-sig")
    except (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile) as error:
        cause = f"cannot read the file: {getattr(error, 'strerror', None) or error}."
        raise InputError(cause, "Check the path, and that the file is whole.", file) from None
    except UnicodeDecodeError:
        fix = 'Save it as UTF-8 ("CSV UTF-8" in a spreadsheet).'
        raise InputError("the file is not UTF-8 text.", fix, file) from None


def read_table(file: Path, expected: Collection[str]) -> pd.DataFrame:
    """Return a table's cells as trimmed text, indexed by line number.

    The header is the line, and the delimiter the one, that shows most `expected` column names.
    """
    with open_text(file) as stream:
        top = [stream.readline(LONGEST_HEADER) for _ in range(HEADER_WITHIN_LINES)]
        above, delimiter, header = _find_header(top, expected, file)
        stream.seek(0)
        for _ in range(above):
            stream.readline(LONGEST_HEADER)
        cells = _parse(stream, delimiter, len(header), above, file)
    breaks = sum(
        cells[p].str.count("\n") for p in cells if cells[p].str.contains("\n", regex=False).any()
    )
    cells.index += above + 1
    if isinstance(breaks, pd.Series):
        cells.index += (breaks.cumsum() - breaks).to_numpy(int)
        known = [p for p, name in enumerate(header) if column_name(name) in expected]
        _refuse_swallowed_rows(cells.iloc[:, : len(header)], delimiter, known, file)
    return tidied(cells, header, file)


def tidied(cells: pd.DataFrame, header: Sequence[str], file: Path) -> pd.DataFrame:
    """Name and trim numbered columns of text, whose first row is the header."""
    cells = pd.DataFrame({position: _clean(cells[position]) for position in cells})
    is_blank = (cells == "").all(axis=1)
    # Joining files end to end repeats the header.
    is_header = (cells == cells.iloc[0]).all(axis=1)
    cells = cells[~(is_blank | is_header)]
    if cells.empty:
        raise InputError("the table has no rows.", "Add rows below the header.", file)
    return _named(cells, header, file)


def known_names(header: Iterable[str], expected: Collection[str]) -> int:
    return len(set(map(column_name, header)).intersection(expected))


def check_width(header: Sequence[str], file: Path) -> None:
    if len(header) > MOST_COLUMNS:
        raise InputError(f"the table has over {MOST_COLUMNS:,} columns.", "Remove some.", file)


def write_csv(frame: pd.DataFrame, file: Path) -> None:
    """Write a table atomically. Text that a spreadsheet would run gets an apostrophe in front."""
    safe = frame.copy(deep=False)
    for position, dtype in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            safe.isetitem(position, _neutralised(frame.iloc[:, position]))
    safe.columns = _neutralised(pd.Series(list(frame.columns), dtype=object))
    is_stream = file.exists() and not file.is_file()
    try:
        with nullcontext(file) if is_stream else replacing(file.resolve()) as partial:
            # With this line ending a lone carriage return in a cell is quoted too.
            ending = "\r\n" if _holds_carriage_return(safe) else "\n"
            safe.to_csv(partial, index=False, lineterminator=ending)
    except OSError as error:
        cause = f"cannot write the file: {error.strerror}."
        raise InputError(cause, "Choose another place.", file) from None


def _neutralised(column: pd.Series) -> pd.Series:
    text = column.astype("str")
    is_formula = text.str.match(_FORMULA) & ~text.str.fullmatch(_NUMBER)
    return text.mask(is_formula, "'" + text) if is_formula.any() else text


def _holds_carriage_return(frame: pd.DataFrame) -> bool:
    texts = (column for _, column in frame.items() if column.dtype == "str")
    return any(column.str.contains("\r", regex=False).any() for column in texts)


def _clean(column: pd.Series) -> pd.Series:
    column = column.str.removeprefix("\ufeff").str.strip()  # as in joined files
    if not column.str.startswith("'").any():
        return column
    return column.mask(column.str.match(f"'{_FORMULA}"), column.str[1:])


def _find_header(
    lines: Sequence[str], expected: Collection[str], file: Path
) -> tuple[int, str, list[str]]:
    candidates = [
        (number, delimiter, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
        for (number, line), delimiter in itertools.product(enumerate(lines), DELIMITERS)
    ]
    best = max(candidates, key=lambda candidate: known_names(candidate[2], expected))
    if not known_names(best[2], expected):
        first = next((line.strip() for line in lines if line.strip()), None)
        cause = f"no header was found; it starts {first!r:.80}." if first else "the file is empty."
        fix = "Put a line such as `path,label,split,gender,race` above the rows."
        raise InputError(cause, fix, file)
    check_width(best[2], file)
    return best


def _parse(stream: TextIO, delimiter: str, width: int, above: int, file: Path) -> pd.DataFrame:
    try:
        return pd.read_csv(
            stream,
            sep=delimiter,
            names=range(width + 1),  # the spare column takes a delimiter at the end of a row
            dtype="str",
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        ).fillna("")
    except pd.errors.ParserError as error:
        if found := re.search(r"fields in line (\d+)", str(error)):
            raise _too_many_cells(above + int(found[1]), file) from None
        if found := re.search(r"inside string starting at row (\d+)", str(error)):
            raise _stray_quote(above + int(found[1]) + 1, file) from None
        cause = f"the table cannot be read ({str(error).strip()})."
        raise InputError(cause, "Look for a quotation mark that is never closed.", file) from None


def _refuse_swallowed_rows(
    cells: pd.DataFrame, delimiter: str, known: list[int], file: Path
) -> None:
    """Tell a cell of several lines from rows that lie between two stray quotation marks."""
    # Files' endings stand for paths, which do not repeat.
    ending = r"^.*(\.[A-Za-z]{3,4})$"
    usual = {
        p: set(cells[p].str.strip().str.replace(ending, r"\1", regex=True).unique()) for p in known
    }
    for position, column in enumerate(cells.columns):
        text = cells[column]
        is_suspect = text.str.contains("\n") & text.str.contains(delimiter, regex=False)
        for line, *row in cells[is_suspect].itertuples():
            first, *others = (part.split(delimiter) for part in delimiter.join(row).split("\n"))
            if len(first) >= len(row) and any(
                re.sub(ending, r"\1", fields[p].strip()) in usual[p] and fields[p].strip()
                for fields in others
                for p in known
                if len(fields) > max(p, position)
            ):
                raise _stray_quote(line, file)


def _stray_quote(line: int, file: Path) -> InputError:
    cause = "a quotation mark opens a cell that swallows the rows below."
    fix = "Remove it or close it. If it is a ditto mark, write the value out."
    return InputError(cause, fix, file, f"line {line}")


def _too_many_cells(line: int, file: Path) -> InputError:
    fix = "Put quotes around cells that hold the delimiter, such as numbers with a decimal comma."
    return InputError("the row has more cells than the header.", fix, file, f"line {line}")


def _named(cells: pd.DataFrame, header: Sequence[str], file: Path) -> pd.DataFrame:
    if len(header) in cells and (spare := cells[len(header)] != "").any():
        raise _too_many_cells(spare.idxmax(), file)
    columns = {}
    for position, name in enumerate(map(column_name, _clean(pd.Series(header, dtype="str")))):
        if name in columns:
            raise InputError(f"two columns are called {name!r}.", "Rename or remove one.", file)
        if name or (cells[position] != "").any():
            columns[name or f"column_{position + 1}"] = cells[position]
    return pd.DataFrame(columns)
