"""Overrides as a table: any keys or attributes, start and end, one of percent, add and set, a reason and a name."""

import polars as pl

from forestock.demand.reading.plans import edges
from forestock.messages import InputError, some, unknown
from forestock.tables import Dialect, Source, Table, read_table, roles
from forestock.tables.keys import match, shared_columns
from forestock.tables.layout import without_remarks
from forestock.tables.schema import SCHEMA
from forestock.workspace.overrides import KINDS, Override, steps_between
from forestock.workspace.scopes import Index

MOST_ROWS = 20_000
LAYOUT = "Give it any keys or attributes, start, end, one of percent, add and set, a reason and a name."


def read_overrides(source: Source, dialect: Dialect, index: Index, name: str = "") -> list[Override]:
    """All of them or none. `name` stands in where a row has none. Rows that are over may name what no longer sells."""
    table = read_table(source, dialect, "the overrides")
    if len(table) > MOST_ROWS:
        raise table.error(
            f"It has {len(table):,} rows.", f"Keep to {MOST_ROWS:,}, by overriding groups or longer spans."
        )
    if not len(table):
        return []
    span = edges(table) or roles.having(table.columns, "date")[:1]
    own = {name: found for name, role in SCHEMA["overrides"].items() if (found := role.first(table.columns))}
    on = shared_columns(table.changed(lambda cells: cells.drop(*span, *own.values())), index.columns)
    if not span or "reason" not in own or not own.keys() & set(KINDS):
        raise table.error(f"Its columns are {some(table.columns, most=12)}.", LAYOUT)
    # A misspelt header would otherwise widen each override to a whole level.
    for column in set(table.columns) - {*span, *own.values(), *on.values()}:
        raise unknown("key or attribute", column, index.columns, table.name)
    table = without_remarks(table, table.try_dates(span[0]).spread().is_not_null())

    starts = table.dates(span[0]).spread().dt.date()
    ends = table.dates(span[-1], required=False).spread().dt.date().fill_null(starts)
    amounts = {kind: _amounts(table, own[kind], kind) for kind in KINDS if kind in own}
    texts = {role: table.labels(own[role]).spread() for role in ("reason", "name") if role in own}
    written = {ours: table.labels(theirs).spread() for ours, theirs in on.items()}
    labels = {ours: _respelt(column, index[ours].labels) for ours, column in written.items()}
    overrides = []
    for row in range(len(table)):
        given = {kind: values[row] for kind, values in amounts.items() if values[row] is not None}
        try:
            if len(given) != 1:
                raise InputError(f"This row has {len(given)} amounts.", "Fill exactly one of percent, add and set.")
            scope = {ours: column[row] for ours, column in labels.items() if column[row] is not None}
            who = (texts["name"][row] if "name" in texts else None) or name
            override = Override(scope, starts[row], ends[row], *given.popitem(), texts["reason"][row] or "", who)
            override.check()
            if not is_over(override, index):
                check_scope(override, index)
        except InputError as error:
            raise table.error(error.cause, error.remedy, row) from None
        overrides.append(override)
    return overrides


def check_scope(override: Override, index: Index) -> None:
    for name, label in override.scope.items():
        if name not in index.columns:
            raise unknown("key or attribute", name, index.columns)
        if index[name].code(label) < 0:
            raise unknown(name, label, index[name].labels.head(5000))
    if not len(index.members(override.scope)):
        raise InputError(f"No series is all of {some(override.scope.values())}.", "Leave one of them empty.")


def is_over(override: Override, index: Index) -> bool:
    return not steps_between(index.panel, override.start, override.end)[0].stop


def _amounts(table: Table, column: str, kind: str) -> pl.Series:
    """10 and 10% are both ten percent. A spreadsheet stores its 10% as 0.1, which could be a tenth of one percent."""
    text = table.cells[column].cast(pl.String)
    values = table.changed(lambda cells: cells.with_columns(text.str.strip_chars_end("%％ "))).numbers(column)
    if kind == "percent":
        doubtful = ((values.abs() < 1) & (values != 0) & ~text.str.contains("[%％]")).fill_null(False)
        if doubtful.any():
            value = values.filter(doubtful)[0]
            cause = f'{value:g} in column "{column}" could be {value * 100:g}% or {value:g}%.'
            raise table.error(cause, "Write 10 for ten percent, in a cell formatted as a number.", doubtful.arg_max())
    return values


def _respelt(written: pl.Series, ours: pl.Series) -> pl.Series:
    """As the run spells them, where they only lost their case or leading zeros."""
    row = pl.Series(match(written.fill_null("").to_frame(), ours.to_frame())).replace(-1, None)
    return ours.gather(row).fill_null(written)
