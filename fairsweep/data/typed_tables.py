"""Parquet files and workbooks, as the text that a CSV file of the same table would hold."""

import datetime
import json
import re
import warnings
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from fairsweep.data.cells import SPLIT_NAMES
from fairsweep.data.tables import (
    HEADER_WITHIN_LINES,
    MOST_BYTES,
    check_width,
    column_name,
    known_names,
    tidied,
)
from fairsweep.errors import InputError

MOST_EXACT = 1e15  # a spreadsheet keeps 15 digits of a number


def read_parquet(file: Path, expected: Collection[str]) -> tuple[pd.DataFrame, list[str]]:
    """Return the cells as text, indexed by row number, and notes."""
    import pyarrow.parquet as pq

    try:
        table = pq.read_table(file)
    except (OSError, pa.ArrowException) as error:
        cause = f"this cannot be read as Parquet: {error!s:.200}"
        raise InputError(cause, "Write it or fetch it again.", file) from None
    columns = list(zip(table.column_names, table.columns, strict=True))
    for index in (table.schema.pandas_metadata or {}).get("index_columns", ()):
        # pandas stores evenly spaced numbers as a description, not as a column.
        if isinstance(index, dict) and index["name"]:
            numbers = range(index["start"], index["stop"], index["step"])
            if len(numbers) == len(table):
                columns.append((index["name"], pa.array(numbers)))
    # Hugging Face numbers classes in the alphabet's order, which makes fake 0.
    about = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
    features = about.get("info", {}).get("features", {})
    header, texts, notes = [], [], []
    for name, column in columns:
        if name.startswith("__index_level_"):
            continue
        try:
            text = column.cast(pa.large_string()).to_pandas().astype("str")
        except pa.ArrowException:
            notes.append(f"The column `{name}` of {file.name} is no text or number, and is unused.")
            continue
        if isinstance(feature := features.get(name), dict) and "names" in feature:
            text = text.map({str(code): word for code, word in enumerate(feature["names"])})
        header.append(name)
        texts.append(pd.concat([pd.Series([name], dtype="str"), text], ignore_index=True))
    check_width(header, file)
    if not header:
        raise InputError("no column holds text or numbers.", "Add paths and labels.", file)
    return tidied(pd.DataFrame(dict(enumerate(texts))).fillna(""), header, file), notes


def read_workbook(file: Path, expected: Collection[str]) -> tuple[pd.DataFrame, list[str]]:
    """Return the sheet that shows most `expected` names, or several that are named after splits."""
    written = _load(file, values=False)
    headers = {sheet.title: _header_row(sheet, expected) for sheet in written.worksheets}
    most = max(known for known, _ in headers.values())
    if not most:
        fix = "Put a row such as path, label, split, gender, race above the others."
        raise InputError("no sheet has a header.", fix, file)
    titles = [title for title, (known, _) in headers.items() if known == most]
    splits = {t: SPLIT_NAMES.get(t.strip().lower()) for t in headers if headers[t][0]}
    if by_split := len(named := [title for title in splits if splits[title]]) > 1:
        titles = list(dict.fromkeys([*titles, *named]))
    if len(titles) > 1 and not all(map(splits.get, titles)):
        cause = f"the sheets {', '.join(map(repr, titles))} could each be the table."
        raise InputError(cause, "Keep one in the file, or name them train, val and test.", file)
    formulas = {
        title: [c.coordinate for row in written[title].rows for c in row if c.data_type == "f"]
        for title in titles
    }
    book = _load(file, values=True) if any(formulas.values()) else written
    tables = []
    for title in titles:
        # Programs that write formulas store no result, or 0.
        if formulas[title] and not any(book[title][at].value for at in formulas[title]):
            fix = "Open and save the file in a spreadsheet, or paste the formulas as values."
            where = f"cell {formulas[title][0]} of {title}"
            raise InputError("the formulas have not been calculated.", fix, file, where)
        table = _read_sheet(book[title], headers[title][1], expected, file)
        if by_split:
            table.index = table.index.astype("str") + f" of {title}"
            table["split"] = table.get("split", splits[title])
        tables.append(table)
    notes = [f"Of the sheets of {file.name}, these are read: {', '.join(titles)}."]
    return pd.concat(tables).fillna(""), notes if len(headers) > 1 else []


def _load(file: Path, *, values: bool) -> Any:
    import openpyxl

    try:
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                raise ValueError(f"it unpacks to over {MOST_BYTES:,} bytes")
        with warnings.catch_warnings(action="ignore"):  # of styles and features that it drops
            return openpyxl.load_workbook(file, data_only=values)
    except Exception as error:  # the library passes on whatever its parsers raise
        cause = f"this cannot be read as a workbook: {error!s:.200}."
        raise InputError(cause, "Save it as .xlsx with no password, or as CSV.", file) from None


def _header_row(sheet: Any, expected: Collection[str]) -> tuple[int, int]:
    """Return how many expected names the likeliest header shows, and its row."""
    top = sheet.iter_rows(max_row=min(sheet.max_row, HEADER_WITHIN_LINES), values_only=True)
    known = [known_names(map(str, row), expected) for row in top] or [0]
    return max(known), known.index(max(known)) + 1


def _read_sheet(sheet: Any, first: int, expected: Collection[str], file: Path) -> pd.DataFrame:
    header = [_text(cell) for cell in sheet[first]]
    check_width(list(filter(None, header)), file)
    known = [column_name(name) in expected for name in header]
    rows = []
    for row in sheet.iter_rows(min_row=first):
        for cell, name, is_known in zip(row, header, known, strict=True):
            if (is_known or column_name(name) == "age") and (fault := _spoilt(cell)):
                fix = "Format the column as text, and enter its values again."
                where = f"cell {cell.coordinate} of {sheet.title}"
                raise InputError(f"`{name}` holds {fault}.", fix, file, where)
        rows.append(list(map(_text, row)))
    cells = pd.DataFrame(rows, range(first, first + len(rows)), dtype="str")
    for merged in sheet.merged_cells.ranges:
        if merged.min_row > first and merged.min_col == merged.max_col:
            column = merged.min_col - 1
            cells.loc[merged.min_row : merged.max_row, column] = cells.at[merged.min_row, column]
    return tidied(cells, header, file)


def _spoilt(cell: Any) -> str | None:
    """Say what a spreadsheet has made of a cell, if the value that was typed is lost."""
    value = cell.value
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return f"the date {_text(cell)}, which is what a spreadsheet makes of text such as 3-9"
    if cell.data_type == "e" and value != "#N/A":
        return f"the error {value}"
    if isinstance(value, int | float) and abs(value) >= MOST_EXACT:
        return f"the number {value}, which has lost its last digits"
    return None


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, int) and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)
