"""Overrides as a table: any keys or attributes, start and end, one of percent, add and set, a reason and a name."""

from dataclasses import dataclass

import polars as pl

from forestock.demand.reading.plans import start_and_end_columns
from forestock.messages import InputError, Text, some, unknown
from forestock.tables import ROW, Dialect, Source, Table, read_table, roles
from forestock.tables.keys import match, shared_columns
from forestock.tables.layout import without_remarks
from forestock.tables.schema import SCHEMA
from forestock.tables.table import PART
from forestock.workspace.override_clashes import find_contradiction
from forestock.workspace.overrides import KINDS, Override, is_over
from forestock.workspace.percent_cells import percent_cells
from forestock.workspace.scopes import Index

MOST_ROWS = 20_000


@dataclass(frozen=True)
class Headers:
    """Which of a file's columns is which."""

    start: str
    end: str  # the same as `start`, if each row is for one day
    of_role: dict[str, str]  # for those that it has of percent, add, set, reason and name
    of_scope: dict[str, str]  # for the run's keys and attributes that it has


def read_overrides(source: Source, dialect: Dialect, index: Index, name: str = "") -> list[Override]:
    """All of them or none. `name` stands in where a row has none. Rows that are over may name what no longer sells."""
    table = read_table(source, dialect, "the overrides")
    if len(table) > MOST_ROWS:
        raise table.error(
            Text("It has {rows:,} rows.", rows=len(table)),
            Text("Keep to {most:,}, by overriding groups or longer spans.", most=MOST_ROWS),
        )
    if not len(table):
        return []
    headers = _find_headers(table, index)
    has_amount = [
        table.labels(headers.of_role[kind]).spread().is_not_null() for kind in KINDS if kind in headers.of_role
    ]
    is_dated = table.try_dates(headers.start).spread().is_not_null()
    table = without_remarks(table, pl.select(pl.any_horizontal(is_dated, *has_amount)).to_series())
    has_no_start = table.labels(headers.start).spread().is_null()
    if has_no_start.any():
        raise table.error(Text("This row has no start."), Text("Give it its first day."), has_no_start.arg_max())

    starts = table.dates(headers.start).spread().dt.date()
    ends = table.dates(headers.end, required=False).spread().dt.date()
    # On weekly or monthly sales, a row that gives only the date by which a period is known means all of that period.
    calendar = index.panel.calendar
    names_a_period = calendar.dates(calendar.index(starts.to_numpy())).cast(pl.Date) == starts
    is_whole = names_a_period & (ends.is_null() | (headers.end == headers.start))
    ends = ends.fill_null(starts)
    amounts = {kind: _read_amounts(table, headers.of_role[kind], kind) for kind in KINDS if kind in headers.of_role}
    reasons = table.labels(headers.of_role["reason"]).spread()
    names = table.labels(headers.of_role["name"]).spread() if "name" in headers.of_role else None
    labels = {
        column: _spelt_as(table.labels(header).spread(), index[column].labels)
        for column, header in headers.of_scope.items()
    }

    overrides = []
    for row in range(len(table)):
        try:
            kind, amount = _only_amount(amounts, row)
            override = Override(
                scope={column: cells[row] for column, cells in labels.items() if cells[row] is not None},
                start=starts[row],
                end=ends[row],
                kind=kind,
                amount=amount,
                reason=reasons[row] or "",
                name=name if names is None else names[row] or name,
                whole_periods=is_whole[row],
            )
            override.check()
            if not is_over(override, index):
                _check_scope(override, index)
        except InputError as error:
            raise table.error(error.cause, error.remedy, row) from None
        overrides.append(override)
    if rows := find_contradiction(overrides, index):
        cause = Text(
            "It gives another amount than row {row} to the same series and days.", row=table.cells[ROW][rows[0]] % PART
        )
        raise table.error(cause, Text("Keep one of the two, or give each its own reason if both apply."), rows[1])
    return overrides


def _check_scope(override: Override, index: Index) -> None:
    for column, label in override.scope.items():
        if SCHEMA["overrides"]["name"].fits(column) and index[column].code(label) < 0:
            cause = Text('No series has the {column} "{label}".', column=column, label=label)
            raise InputError(cause, Text('Correct it. If the column says who made the override, head it "planner".'))
    index.check_scope(override.scope)


def _find_headers(table: Table, index: Index) -> Headers:
    dates = start_and_end_columns(table) or roles.having(table.columns, "date")[:1]
    free = [header for header in table.columns if not _names_series(table, header, index)]
    of_role = {name: header for name, role in SCHEMA["overrides"].items() if (header := role.first(free))}
    the_rest = table.changed(lambda cells: cells.drop(*dates, *of_role.values()))
    of_scope = shared_columns(the_rest, index.columns)
    has_amount = any(kind in of_role for kind in KINDS)
    if not dates or "reason" not in of_role or not has_amount:
        raise table.error(
            Text("Its columns are {columns}.", columns=some(table.columns, most=12)),
            Text("Give it any keys or attributes, start, end, one of percent, add and set, a reason and a name."),
        )
    # A misspelt header would otherwise widen each override to a whole level.
    used = {*dates, *of_role.values(), *of_scope.values()}
    for header in table.columns:
        if header not in used:
            raise unknown("key or attribute", header, index.columns, table.name)
    return Headers(dates[0], dates[-1], of_role, of_scope)


def _names_series(table: Table, header: str, index: Index) -> bool:
    """A header such as "name" may be an attribute's. Taken for the planner's, it would widen its row to all sales."""
    column = roles.same_header(header, index.columns)
    if column is None:
        return False
    labels = table.labels(header).values.drop_nulls()
    if (match(labels.to_frame(), index[column].labels.to_frame()) >= 0).any() or column == index.product:
        return True
    product = shared_columns(table, index.panel.keys).get(index.product or "")
    return product is None or table.cells[product].has_nulls()


def _read_amounts(table: Table, header: str, kind: str) -> pl.Series:
    """10 and 10% are both ten percent. A bare 0.1 could be either that, or a tenth of one percent."""
    written = table.cells[header].cast(pl.String)
    without_signs = table.changed(lambda cells: cells.with_columns(written.str.strip_chars_end("%％ ")))
    amounts = without_signs.numbers(header)
    if kind != "percent":
        return amounts
    has_sign = written.str.contains("[%％]").fill_null(False)
    is_formatted = percent_cells(table, header, amounts.set(has_sign, None))
    is_fraction = (amounts.abs() < 1) & (amounts != 0)
    doubtful = (is_fraction & ~has_sign & ~is_formatted).fill_null(False)
    if doubtful.any():
        amount = amounts.filter(doubtful)[0]
        cause = Text(
            '{amount:g} in column "{column}" could be {percent:g}% or {amount:g}%.',
            amount=amount,
            column=header,
            percent=amount * 100,
        )
        remedy = Text("Write 10 for ten percent, in a cell formatted as a number.")
        raise table.error(cause, remedy, doubtful.arg_max())
    return (amounts * 100).round(9).zip_with(is_formatted, amounts)


def _only_amount(amounts: dict[str, pl.Series], row: int) -> tuple[str, float]:
    """The kind of override that a row is, and its amount."""
    filled = [(kind, cells[row]) for kind, cells in amounts.items() if cells[row] is not None]
    if len(filled) != 1:
        cause = Text("This row has {number} amounts.", number=len(filled))
        raise InputError(cause, Text("Fill exactly one of percent, add and set."))
    return filled[0]


def _spelt_as(written: pl.Series, labels: pl.Series) -> pl.Series:
    """As the run's `labels` spell them, where they only lost their case or leading zeros."""
    row = pl.Series(match(written.fill_null("").to_frame(), labels.to_frame())).replace(-1, None)
    return labels.gather(row).fill_null(written)
