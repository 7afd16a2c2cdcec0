"""A workbook stores 150% as 1.5. Only the cell's format says so, and the reader of tables does not see formats."""

import re
from contextlib import closing
from pathlib import Path

import polars as pl

from forestock.messages import Text
from forestock.tables import ROW, Table
from forestock.tables.databases.address import is_address
from forestock.tables.files import find_files
from forestock.tables.formats import Format, format_of
from forestock.tables.table import PART

WITH_FORMATS = (".xlsx", ".xlsm")
MOST_COLUMNS = 200


def percent_cells(table: Table, header: str, numbers: pl.Series) -> pl.Series:
    """Which of a column's `numbers` stand in cells that are shown as a percentage."""
    part_of_row, number_of_row = table.cells[ROW].cast(pl.Int64) // PART, table.cells[ROW].cast(pl.Int64) % PART
    found = set()
    for part, name in enumerate(table.parts):
        if is_address(name):
            continue
        (file,) = find_files([name])
        if format_of(file.path) is not Format.WORKBOOK:
            continue
        if file.path.suffix.lower() in WITH_FORMATS:
            last_row = int(number_of_row.to_numpy().max())
            found |= {(part, *cell) for cell in _read_percentages(file.path, file.sheet, last_row)}
        elif numbers.filter(part_of_row == part).is_not_null().any():
            cause = Text('In this kind of workbook, 150% in column "{column}" cannot be told from 1.5.', column=header)
            raise table.error(cause, Text("Save it as .xlsx or .csv."))
    cells = zip(part_of_row, number_of_row, numbers.round(9), strict=True)
    return pl.Series([cell in found for cell in cells], dtype=pl.Boolean)


def _read_percentages(path: Path, sheet: str | None, last_row: int) -> set[tuple[int, float]]:
    """The row and value of each."""
    from openpyxl import load_workbook

    with closing(load_workbook(path, read_only=True, data_only=True)) as book:
        rows = (book[sheet] if sheet else book.worksheets[0]).iter_rows(max_row=last_row, max_col=MOST_COLUMNS)
        numbers = (cell for row in rows for cell in row if isinstance(cell.value, int | float))
        return {(cell.row, round(float(cell.value), 9)) for cell in numbers if _multiplies(cell.number_format)}


def _multiplies(number_format: str) -> bool:
    """A percent sign in quotes or after a backslash is only shown."""
    return "%" in re.sub(r'".*?"|\\.', "", number_format)
