"""Finds the table on a sheet: its header, and the titles, totals and footnotes that are not part of it."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice

import numpy as np
import polars as pl

from forestock.arrays import Bools, filled
from forestock.messages import InputError, Note, count, some
from forestock.tables import dates, numbers, roles
from forestock.tables.schema import SCHEMA
from forestock.tables.table import PART, ROW, Table

HEAD = 60  # the header is looked for in this many rows

Cells = Sequence[str | None]


def _filled(row: Cells) -> list[str]:
    return [cell.strip() for cell in row if cell and cell.strip()]


def find_header(rows: Sequence[Cells], name: str) -> tuple[int, list[str]]:
    """The index of the header's last row, and the column names. A column without a header has an empty name."""
    widths = [len(_filled(row)) for row in rows]
    if not any(widths):
        raise InputError("The file is empty.", "Export it again, with a header row and the data below.", name)
    usual = max(Counter(width for width in widths if width > 1).most_common(2) or [(1, 0)], key=lambda p: p[::-1])[0]

    # A spreadsheet that took a line for one cell saves it within one pair of quotes.
    if widths[0] == 1 and len(names := next(csv.reader(_filled(rows[0])[0].splitlines()))) == usual > 2:
        return 0, names

    def known(row: Cells) -> int:
        return sum(bool(roles.role_of(cell)) and not re.search(r"\d|:$", cell) for cell in _filled(row))

    def heads_dates(row: Cells) -> bool:
        cells = _filled(row)
        return dates.at_least(cells, max(2, len(cells) / 2))

    def is_data(row: Cells) -> bool:
        cells = _filled(row)
        numeric = [numbers.looks_numeric(cell) for cell in cells]
        return (any(numeric[:2]) or sum(numeric) > known(row)) and not heads_dates(row)

    wide = [i for i, width in enumerate(widths) if width >= max(min(2, usual), 0.6 * usual)]
    named = list(islice((i for i in wide[:12] if known(rows[i]) >= 2 and not is_data(rows[i])), 1))
    dated = [i for i in wide[:12] if i < min(named or [HEAD]) and heads_dates(rows[i])]
    full = next((i for i in wide if widths[i] >= usual), wide[0])
    index = min(named + dated[:1]) if named or (dated and dated[0] <= full) else full
    if not named and index == full and is_data(rows[full]) and full - 1 in wide:  # a header with an empty cell
        index = full - 1
    first = _filled(rows[index])
    if (
        not known(rows[index])
        and sum(dates.looks_like_dates(first)) == 1
        and any(map(numbers.looks_numeric, first[1:]))
    ):
        raise InputError("The table has no header.", "Add a first row that names the columns.", name, index + 1)
    header = [" ".join((cell or "").replace("\ufeff", "").split()) for cell in rows[index]]
    # A header on two rows: one of them leaves cells empty that the other fills.
    for other in (index - 1, index + 1):
        if (
            0 <= other < len(rows)
            and widths[other]
            and not is_data(rows[other])
            and (other > index or widths[other] > 1)
        ):
            extra = [" ".join((cell or "").split()) for cell in rows[other]]
            pairs = list(zip(header + [""] * len(extra), extra + [""] * len(header), strict=False))
            if any(new and not old for old, new in pairs) and (other < index or not pairs[0][1]):
                header = [(old or new) if other < index else (new or old) for old, new in pairs]
                return max(index, other), header[: max(len(rows[index]), len(extra))]
    return index, header


def name_columns(grid: pl.DataFrame, header: list[str], name: str, header_row: int) -> pl.DataFrame:
    """The rows below a header, under its names. Empty columns without one are dropped."""
    named: dict[str, str] = {}
    for place, column in enumerate(grid.drop(ROW)):
        title = header[place] if place < len(header) else ""
        if not title:
            used = (column.str.strip_chars() != "").fill_null(False)
            if not used.any():
                continue
            if not any(header[place:]) and used.sum() < 0.9 * len(used):
                remedy = "Name that column, or put quotes around values that contain the separator."
                row = grid[ROW].filter(used)[0] % PART
                raise InputError("This row has more cells than the header.", remedy, name, row)
            title = f"column {place + 1}"
        title = re.sub(r"^'('*[=+\-@])", r"\1", title)
        if title in named:
            if _gives_figures(title) and not column.equals(grid[named[title]]):
                raise InputError(f'Two columns are named "{title}".', "Rename or remove one.", name, header_row)
            title = f"{title} (column {place + 1})"
        named[title] = column.name
    return grid.select(*named.values(), ROW).rename({old: new for new, old in named.items()})


def _gives_figures(header: str) -> bool:
    """Whether a result would depend on which of two such columns is read."""
    ordering = (role for kind in ("stock", "terms", "open_orders") for role in SCHEMA[kind].values() if role.unit)
    is_dated = roles.role_of(header) in ("quantity", "date") or dates.looks_like_dates([header])[0]
    return is_dated or any(role.fits(header) for role in ordering)


def without_padding(table: Table) -> Table:
    """The table less its empty rows, repeated headers and row of units."""
    first, *_ = columns = table.columns
    # Only rows whose first cell is no ordinary value are looked at, which keeps big tidy files fast.
    heads = table.runs([first])
    text = heads.table.cells[first].str.strip_chars(" \t\u00a0\u202f\u200b\ufeff\0")
    odd = ((text == "") | (text == first) | text.str.contains(r"^[-=_ ]{3,}$")).fill_null(True)
    suspects = table.cells.filter(heads.spread(odd.to_numpy())) if odd.any() else table.cells.clear()
    cells = [pl.col(column).str.strip_chars().fill_null("") for column in columns]
    blank = pl.all_horizontal(cell.str.contains(r"^([-=_ ]{3,})?$") for cell in cells)
    repeated = pl.all_horizontal(cell == column for cell, column in zip(cells, columns, strict=True))
    unit = r"(?i)^([(\[].*[)\]]|[ymd/.-]{6,}|-|kg|l|pcs|units?|litres|eur|usd|\p{Sc}|%)?$"
    units = pl.all_horizontal(cell.str.contains(unit) for cell in cells) & (pl.col(ROW) == table.cells[ROW][0])
    dropped = pl.concat([table.cells.head(1), suspects]).filter(blank | repeated | units)[ROW]
    return table.keep(~table.cells[ROW].is_in(dropped.implode())) if len(dropped) else table


def without_remarks(table: Table, is_data: pl.Series, amount: str | None = None) -> Table:
    """Leave out the rows that are not data if they are totals, headings or footnotes. The rest stay, to be refused.

    `amount` is the column in which a total would stand, if it is known.
    """
    if is_data.all():
        return table
    rows = table.cells.filter(~is_data)
    rows = rows.with_columns(pl.col(table.columns).cast(pl.String).str.strip_chars().replace("", None))
    cells = pl.col(table.columns)
    given = pl.sum_horizontal(cells.is_not_null())
    worded = pl.sum_horizontal(cells.str.contains(r"\p{L}").fill_null(False))
    total = pl.any_horizontal(cells.str.contains(f"{roles.TOTAL.pattern}|{roles.ANY_TOTAL}").fill_null(False))
    last_rows = table.cells[ROW].filter(is_data).cast(pl.Int64).to_frame().group_by(pl.col(ROW) // PART)
    last_of_part = dict(last_rows.agg(last=pl.max(ROW)).rows())
    below = pl.col(ROW) > (pl.col(ROW).cast(pl.Int64) // PART).replace_strict(
        last_of_part, default=None, return_dtype=pl.Int64
    )
    no_numbers = pl.sum_horizontal(cells.str.contains(r"^[-+(]?[\d., ]+\)?$").fill_null(False)) == 0
    # A row that is full of words is a sale, even if one of them is "total".
    remark = (
        (total & (worded <= 4)) | (given == 0) | ((given == 1) & (worded == 1)) | (below & no_numbers & (worded > 0))
    )
    if not amount and (counts := roles.having(table.columns, "quantity")):  # such as a statement's opening row
        remark |= pl.all_horizontal(pl.col(counts).is_null())
    skipped = np.zeros(len(table), bool)
    skipped[~is_data.to_numpy()] = rows.select(remark.fill_null(False)).to_series().to_numpy()
    skipped |= _unlabelled_sums(table, is_data.to_numpy(), ~is_data.to_numpy() & ~skipped, amount)
    if skipped.any():
        places = table.places(skipped)
        text = f"{table.name}: {count(len(places), 'row')} of totals or remarks left out (row {some(places['row'])})."
        table.notes.append(Note("layout", text, "--rows", lambda: places))
    return table.keep(~skipped)


def _unlabelled_sums(table: Table, is_data: Bools, suspect: Bools, amount: str | None) -> Bools:
    """The suspect rows that are sums: of the rows just above, of those just below, or together of all rows."""
    found = np.zeros(len(table), bool)
    if not suspect.any():
        return found
    stretch = (~is_data).cumsum()  # a row that is no data starts a new one
    for column in [amount] if amount else roles.having(table.columns, "quantity", "value", ""):
        try:
            values = filled(table.blanked(column, ~is_data & ~suspect).numbers(column).to_numpy())
        except InputError:
            continue
        sums = np.bincount(stretch, values * is_data)
        sizes = np.bincount(stretch, is_data)
        own, place = values[suspect], stretch[suspect]
        is_sum = np.isclose(own, sums.sum(), 1e-4) | np.isclose(own.sum(), sums.sum(), 1e-4)
        is_sum &= is_data.sum() > 2
        for side in (place - 1, place):
            # One row that equals its neighbour shows nothing, unless every other one is a sum as well.
            equal = np.isclose(own, sums[side], 1e-4)
            is_sum |= equal & ((sizes[side] > 2) | (equal.sum() > 2))
        found[suspect] |= is_sum & (own != 0)
    return found
