"""Leaves out the rows that are no part of a table: empty rows, repeated headers, totals, headings and footnotes."""

import numpy as np
import polars as pl

from forestock.arrays import Bools, filled
from forestock.messages import InputError, Note, Text, count, some
from forestock.tables import roles
from forestock.tables.table import PART, ROW, Table

_SPACES = " \t\u00a0\u202f\u200b\ufeff\0"
_RULE = r"[-=_ ]{3,}"  # a line that is drawn across the table
_UNIT = r"(?i)^([(\[].*[)\]]|[ymd/.-]{6,}|-|kg|l|pcs|units?|litres|eur|usd|\p{Sc}|%)?$"
_NUMBER = r"^[-+(]?[\d., ]+\)?$"
_MOST_WORDED_IN_TOTAL = 4  # cells. A row that is full of words is a sale, even if one of them is "total"
_SUM_TOLERANCE = 1e-4  # relative


def without_padding(table: Table) -> Table:
    """The table less its empty rows, repeated headers and row of units."""
    columns = table.columns
    cells = [pl.col(column).str.strip_chars().fill_null("") for column in columns]
    is_blank = pl.all_horizontal(cell.str.contains(f"^({_RULE})?$") for cell in cells)
    is_header = pl.all_horizontal(cell == column for cell, column in zip(cells, columns, strict=True))
    is_first = pl.col(ROW) == table.cells[ROW][0]
    is_units = pl.all_horizontal(cell.str.contains(_UNIT) for cell in cells) & is_first
    suspects = pl.concat([table.cells.head(1), _rows_with_odd_start(table)])
    padding = suspects.filter(is_blank | is_header | is_units)[ROW]
    return table.keep(~table.cells[ROW].is_in(padding.implode())) if len(padding) else table


def _rows_with_odd_start(table: Table) -> pl.DataFrame:
    """Those whose first cell is no ordinary value. Looking at no others keeps big tidy files fast."""
    first = table.columns[0]
    runs = table.runs([first])
    text = runs.table.cells[first].str.strip_chars(_SPACES)
    is_odd = ((text == "") | (text == first) | text.str.contains(f"^{_RULE}$")).fill_null(True)
    return table.cells.filter(runs.spread(is_odd.to_numpy())) if is_odd.any() else table.cells.clear()


def without_remarks(table: Table, is_data: pl.Series, amount: str | None = None) -> Table:
    """Leaves out the rows that are not data if they are totals, headings or footnotes. The rest stay, to be refused.

    `amount` is the column in which a total would stand, if it is known.
    """
    if is_data.all():
        return table
    data = is_data.to_numpy()
    skipped = np.zeros(len(table), bool)
    skipped[~data] = _read_as_remarks(table, is_data, amount)
    skipped |= _unlabelled_sums(table, data, ~data & ~skipped, amount)
    if skipped.any():
        places = table.places(skipped)
        message = Text(
            "{file}: {rows} of totals or remarks left out (row {numbers}).",
            file=table.title,
            rows=count(len(places), "row"),
            numbers=some(places["row"], total=len(places)),
        )
        table.notes.append(Note("layout", message, table.dialect.if_main("--rows"), lambda: places))
    return table.keep(~skipped)


def _read_as_remarks(table: Table, is_data: pl.Series, amount: str | None) -> Bools:
    """For each row that is not data, whether its cells show it to be a total, a heading or a footnote."""
    cells = pl.col(table.columns)
    rows = table.cells.filter(~is_data).with_columns(cells.cast(pl.String).str.strip_chars().replace("", None))

    def cells_matching(pattern: str) -> pl.Expr:
        return pl.sum_horizontal(cells.str.contains(pattern).fill_null(False))

    given = pl.sum_horizontal(cells.is_not_null())
    worded = cells_matching(r"\p{L}")
    is_total = (cells_matching(f"{roles.TOTAL.pattern}|{roles.ANY_TOTAL}") > 0) & (worded <= _MOST_WORDED_IN_TOTAL)
    is_heading = (given == 1) & (worded == 1)
    is_footnote = _is_below_data(table, is_data) & (cells_matching(_NUMBER) == 0) & (worded > 0)
    is_remark = is_total | (given == 0) | is_heading | is_footnote
    if not amount and (quantities := roles.having(table.columns, "quantity")):  # such as a statement's opening row
        is_remark |= pl.all_horizontal(pl.col(quantities).is_null())
    return rows.select(is_remark.fill_null(False)).to_series().to_numpy()


def _is_below_data(table: Table, is_data: pl.Series) -> pl.Expr:
    """Whether a row comes after the last row of data in its own file or sheet."""
    part = pl.col(ROW).cast(pl.Int64) // PART
    data_rows = table.cells[ROW].filter(is_data).cast(pl.Int64).to_frame()
    last_of_part = dict(data_rows.group_by(part).agg(last=pl.max(ROW)).rows())
    return pl.col(ROW) > part.replace_strict(last_of_part, default=None, return_dtype=pl.Int64)


def _unlabelled_sums(table: Table, is_data: Bools, is_suspect: Bools, amount: str | None) -> Bools:
    """The suspect rows that are sums: of the rows just above, of those just below, or together of all rows."""
    found = np.zeros(len(table), bool)
    if not is_suspect.any():
        return found
    stretch = (~is_data).cumsum()  # a row that is no data starts a new one
    stretch_below = stretch[is_suspect]
    for column in [amount] if amount else roles.having(table.columns, "quantity", "value", ""):
        try:
            values = filled(table.blanked(column, ~is_data & ~is_suspect).numbers(column).to_numpy())
        except InputError:
            continue
        sums = np.bincount(stretch, values * is_data)
        sizes = np.bincount(stretch, is_data)
        own = values[is_suspect]
        is_sum = np.isclose(own, sums.sum(), _SUM_TOLERANCE) | np.isclose(own.sum(), sums.sum(), _SUM_TOLERANCE)
        is_sum &= is_data.sum() > 2
        for beside in (stretch_below - 1, stretch_below):
            # One row that equals its neighbour shows nothing, unless every other one is a sum as well.
            is_equal = np.isclose(own, sums[beside], _SUM_TOLERANCE)
            is_sum |= is_equal & ((sizes[beside] > 2) | (is_equal.sum() > 2))
        found[is_suspect] |= is_sum & (own != 0)
    return found
