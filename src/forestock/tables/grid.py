"""From the cells of a text file or a sheet to the table among them."""

import re
from collections.abc import Sequence

import polars as pl

from forestock.messages import Note, Text
from forestock.tables.dialect import Dialect
from forestock.tables.headers import Cells, find_header, name_columns
from forestock.tables.layout import without_padding
from forestock.tables.table import PART, ROW, Table


def grid_schema(width: int) -> pl.Schema:
    """A grid's columns are text, and are named by their places."""
    return pl.Schema({str(place): pl.String() for place in range(width)})


def from_grid(grid: pl.DataFrame, head: Sequence[Cells], name: str, dialect: Dialect) -> Table:
    """`grid` has every cell as text, and each row's number in ROW. `head` is its first rows, from row 1."""
    index, header = find_header(head, name)
    header_row = index + 1
    body = _rows_below(grid, header_row, dialect.rows)
    table = Table((name,), name_columns(body, header, name, header_row), dialect)
    if header_row > 1:
        table.notes.append(Note("layout", Text("{file}: the header is on row {row}.", file=name, row=header_row)))
    return without_padding(table) if len(table) else table


def _rows_below(grid: pl.DataFrame, header_row: int, wanted: str | None) -> pl.DataFrame:
    """`wanted` is a range such as 7:71, either end of which may be left out."""
    first, last = re.split("[:-]", wanted or ":")
    start = grid[ROW].search_sorted(max(header_row + 1, int(first or 1)))
    stop = grid[ROW].search_sorted(min(int(last), PART - 1), "right") if last else len(grid)
    return grid[start:stop]
