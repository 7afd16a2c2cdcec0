"""From the cells of a text file or a sheet to the table among them."""

import re
from collections.abc import Sequence

import polars as pl

from forestock.messages import Note
from forestock.tables import layout
from forestock.tables.dialect import Dialect
from forestock.tables.table import ROW, Table


def from_grid(grid: pl.DataFrame, head: Sequence[layout.Cells], name: str, dialect: Dialect) -> Table:
    """`grid` has every cell as text, and each row's number in ROW. `head` is its first rows, from row 1."""
    index, header = layout.find_header(head, name)
    header_row = index + 1
    first, last = re.split("[:-]", dialect.rows or ":")
    start = grid[ROW].search_sorted(max(header_row + 1, int(first or 1)))
    stop = grid[ROW].search_sorted(min(int(last), 2**32 - 1), "right") if last else len(grid)
    table = Table((name,), layout.name_columns(grid[start:stop], header, name, header_row), dialect)
    if index:
        table.notes.append(Note("layout", f"{name}: the header is on row {header_row}."))
    return layout.without_padding(table) if len(table) else table
