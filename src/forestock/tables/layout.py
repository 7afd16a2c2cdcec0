"""Finds the table on a sheet: its header, and the titles, totals and footnotes that are not part of it."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice

import polars as pl

from forestock.messages import InputError, Note, count, some
from forestock.tables import dates, numbers, roles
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

    def known(row: Cells) -> int:
        return sum(bool(roles.role_of(cell)) and not re.search(r"\d|:$", cell) for cell in _filled(row))

    def heads_dates(row: Cells) -> bool:
        return sum(dates.looks_like_dates(_filled(row))) >= max(2, len(_filled(row)) / 2)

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
            raise InputError(f'Two columns are named "{title}".', "Rename or remove one.", name, header_row)
        named[title] = column.name
    return grid.select(*named.values(), ROW).rename({old: new for new, old in named.items()})


def without_padding(table: Table) -> Table:
    """The table less its empty rows, repeated headers and row of units."""
    first, *_ = columns = table.columns
    # Only rows whose first cell is no ordinary value are looked at, which keeps big tidy files fast.
    heads = table.runs([first])
    coded = heads.table.labels(first)
    odd = coded.values.is_null() | (coded.values == first) | coded.values.str.contains(r"^[-=_ ]{3,}$")
    suspects = table.cells.filter(heads.spread(coded.where(odd))) if odd.any() else table.cells.clear()
    cells = [pl.col(column).str.strip_chars().fill_null("") for column in columns]
    blank = pl.all_horizontal(cell.str.contains(r"^([-=_ ]{3,})?$") for cell in cells)
    repeated = pl.all_horizontal(cell == column for cell, column in zip(cells, columns, strict=True))
    unit = r"(?i)^([(\[].*[)\]]|[ymd/.-]{6,}|-|kg|l|pcs|units?|litres|eur|usd|\p{Sc}|%)?$"
    units = pl.all_horizontal(cell.str.contains(unit) for cell in cells) & (pl.col(ROW) == table.cells[ROW][0])
    dropped = pl.concat([table.cells.head(1), suspects]).filter(blank | repeated | units)[ROW]
    return table.keep(~table.cells[ROW].is_in(dropped.implode())) if len(dropped) else table


def without_remarks(table: Table, is_data: pl.Series) -> Table:
    """Leave out the rows that are not data if they are totals, headings or footnotes. The rest stay, to be refused."""
    if is_data.all():
        return table
    rows = table.cells.with_columns(pl.col(table.columns).cast(pl.String).str.strip_chars().replace("", None))
    cells = pl.col(table.columns)
    filled = pl.sum_horizontal(cells.is_not_null())
    worded = pl.sum_horizontal(cells.str.contains(r"\p{L}").fill_null(False))
    total = pl.any_horizontal(cells.str.contains(roles.TOTAL.pattern).fill_null(False))
    below = pl.col(ROW) > pl.col(ROW).filter(pl.lit(is_data)).max().over(pl.col(ROW).cast(pl.Int64) // PART)
    no_numbers = pl.sum_horizontal(cells.str.contains(r"^[-+(]?[\d., ]+\)?$").fill_null(False)) == 0
    remark = total | (filled == 0) | ((filled == 1) & (worded == 1)) | (below & no_numbers & (worded > 0))
    skipped = ~is_data & rows.select(remark.fill_null(False)).to_series()
    if skipped.any():
        places = table.places(skipped)
        text = f"{table.name}: {count(len(places), 'row')} of totals or remarks left out (row {some(places['row'])})."
        table.notes.append(Note("layout", text, "--rows", lambda: places))
    return table.keep(~skipped)
