"""Finds the header among the first rows of a file or sheet, and names the columns by it."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest

import polars as pl

from forestock.messages import InputError, Text
from forestock.tables import dates, numbers, roles
from forestock.tables.coded import FORMULA_GUARD
from forestock.tables.schema import SCHEMA
from forestock.tables.table import PART, ROW

HEAD = 60  # the header is looked for in this many rows
_MOST_CANDIDATES = 12  # of the rows that are about as wide as the table
_NEARLY_AS_WIDE = 0.6
_NEARLY_FULL = 0.9  # of a column's cells

Cells = Sequence[str | None]


def empty_file(file: object) -> InputError:
    return InputError(Text("The file is empty."), Text("Export it again, with a header row and the data below."), file)


def find_header(rows: Sequence[Cells], name: str) -> tuple[int, list[str]]:
    """The index of the header's last row, and the column names. A column without a header has an empty name."""
    widths = [len(_filled(row)) for row in rows]
    if not any(widths):
        raise empty_file(name)
    usual_width = _usual_width(widths)
    if widths[0] == 1:
        # A spreadsheet that took a line for one cell saves it within one pair of quotes.
        names = next(csv.reader(_filled(rows[0])[0].splitlines()))
        if len(names) == usual_width > 2:
            return 0, names
    index = _header_index(rows, widths, usual_width)
    if _is_dated_figures(rows[index]):
        remedy = Text("Add a first row that names the columns.")
        raise InputError(Text("The table has no header."), remedy, name, index + 1)
    return _with_second_row(rows, widths, index)


def _filled(row: Cells) -> list[str]:
    return [cell.strip() for cell in row if cell and cell.strip()]


def _usual_width(widths: list[int]) -> int:
    """The commonest number of filled cells in a row; of two that are as common, the greater."""
    commonest = Counter(width for width in widths if width > 1).most_common(2)
    _, width = max(((rows, width) for width, rows in commonest), default=(0, 1))
    return width


def _count_known_headers(row: Cells) -> int:
    """A cell such as "Store 12" or "Date:" belongs to a title."""
    return sum(bool(roles.role_of(cell)) and not re.search(r"\d|:$", cell) for cell in _filled(row))


def _heads_dates(row: Cells) -> bool:
    cells = _filled(row)
    return dates.at_least(cells, max(2, len(cells) / 2))


def _is_data(row: Cells) -> bool:
    is_number = [numbers.looks_numeric(cell) for cell in _filled(row)]
    has_figures = any(is_number[:2]) or sum(is_number) > _count_known_headers(row)
    return has_figures and not _heads_dates(row)


def _is_dated_figures(row: Cells) -> bool:
    """Whether a row is surely data: one date, a number, and no header that we know."""
    cells = _filled(row)
    if _count_known_headers(row):
        return False
    return sum(dates.looks_like_dates(cells)) == 1 and any(map(numbers.looks_numeric, cells[1:]))


def _header_index(rows: Sequence[Cells], widths: list[int], usual_width: int) -> int:
    """The first row with headers that we know or with dates, or else the first that is as wide as the data."""
    least_width = max(min(2, usual_width), _NEARLY_AS_WIDE * usual_width)
    wide = [index for index, width in enumerate(widths) if width >= least_width]
    candidates = wide[:_MOST_CANDIDATES]
    named = next((i for i in candidates if _count_known_headers(rows[i]) >= 2 and not _is_data(rows[i])), None)
    before = HEAD if named is None else named
    dated = next((i for i in candidates if i < before and _heads_dates(rows[i])), None)
    if named is not None:
        return named if dated is None else dated
    full = next((i for i in wide if widths[i] >= usual_width), wide[0])
    if dated is not None and dated < full:
        return dated
    if _is_data(rows[full]) and full - 1 in wide:  # the header has an empty cell
        return full - 1
    return full


def _with_second_row(rows: Sequence[Cells], widths: list[int], index: int) -> tuple[int, list[str]]:
    """A header may lie on two rows, one of which fills cells that the other leaves empty. The lower one wins."""
    header = [_single_spaced((cell or "").replace("\ufeff", "")) for cell in rows[index]]
    for other in (index - 1, index + 1):
        is_above = other < index
        least_width = 2 if is_above else 1  # one cell above is a title
        if not 0 <= other < len(rows) or widths[other] < least_width or _is_data(rows[other]):
            continue
        second = [_single_spaced(cell or "") for cell in rows[other]]
        pairs = list(zip_longest(header, second, fillvalue=""))
        fills_a_gap = any(theirs and not own for own, theirs in pairs)
        if fills_a_gap and is_above:
            return index, [own or theirs for own, theirs in pairs]
        if fills_a_gap and not second[0]:  # below, a row that starts with a label is data
            return other, [theirs or own for own, theirs in pairs]
    return index, header


def _single_spaced(text: str) -> str:
    return " ".join(text.split())


def name_columns(grid: pl.DataFrame, header: list[str], name: str, header_row: int) -> pl.DataFrame:
    """The rows below a header, under its names. Empty columns without one are dropped."""
    named: dict[str, str] = {}  # each title, and its column in the grid
    for place, column in enumerate(grid.drop(ROW)):
        title = header[place] if place < len(header) else ""
        if not title:
            is_filled = (column.str.strip_chars() != "").fill_null(False)
            if not is_filled.any():
                continue
            is_past_header = not any(header[place:])
            if is_past_header and is_filled.sum() < _NEARLY_FULL * len(is_filled):
                cause = Text("This row has more cells than the header.")
                remedy = Text("Name that column, or put quotes around values that contain the separator.")
                raise InputError(cause, remedy, name, grid[ROW].filter(is_filled)[0] % PART)
            title = f"column {place + 1}"
        title = re.sub(FORMULA_GUARD, r"\1", title)
        if title in named:
            if _gives_figures(title) and not column.equals(grid[named[title]]):
                cause = Text('Two columns are named "{header}".', header=title)
                raise InputError(cause, Text("Rename or remove one."), name, header_row)
            title = f"{title} (column {place + 1})"
        named[title] = column.name
    return grid.select(*named.values(), ROW).rename({old: new for new, old in named.items()})


def _gives_figures(header: str) -> bool:
    """Whether a result would depend on which of two such columns is read."""
    if roles.role_of(header) in ("quantity", "date") or dates.looks_like_dates([header])[0]:
        return True
    of_ordering = (role for kind in ("stock", "terms", "open_orders") for role in SCHEMA[kind].values())
    return any(role.unit and role.fits(header) for role in of_ordering)
