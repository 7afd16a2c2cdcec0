"""A result as a table, in one transaction. A mark on the table tells a later job that it may be replaced."""

from collections.abc import Iterator, Sequence
from hashlib import sha256

import polars as pl
import sqlalchemy as sa

from forestock.messages import InputError, Text
from forestock.stored.atomic import check_writable
from forestock.tables.databases.address import Address
from forestock.tables.databases.cells import LOT_ROWS
from forestock.tables.databases.connect import connected
from forestock.tables.databases.database import Database

# A result's columns are first cast to these few types.
_TYPES: dict[object, sa.types.TypeEngine] = {  # type: ignore[type-arg]
    pl.String: sa.UnicodeText(),
    pl.Int64: sa.BigInteger(),
    pl.Float64: sa.Double(),
    pl.Boolean: sa.Boolean(),
    pl.Date: sa.Date(),
    pl.Datetime: sa.DateTime(),
}


def check_table(address: Address) -> None:
    """Refuses an output before the work is done, not after."""
    if address.is_query:
        cause = Text("A result cannot be written to a query.")
        raise InputError(cause, Text("Name a table after the #."), str(address))
    if address.file and not address.file.exists():
        check_writable(address.file, ("",))  # with any extension
        return
    with connected(address, writes=True) as database:
        _find_replaceable(database)


def write_to_table(parts: Sequence[pl.LazyFrame], address: Address) -> None:
    """From parts that need not fit in memory together."""
    check_table(address)
    layout = _plain(pl.concat(parts, how="diagonal_relaxed").collect_schema())
    _, name = address.table
    with connected(address, writes=True) as database:
        database.begin_writing(int(_digest(name.casefold()), 16))
        existing = _find_replaceable(database)
        table = _describe(database, existing or name, layout)
        if existing and _has_layout(database, existing, layout) and database.can_refill(table):
            database.refill(table, _lots(parts, layout))  # which keeps its indexes, its grants and the views of it
        else:
            database.create(table, _lots(parts, layout), exists=bool(existing))


def _find_replaceable(database: Database) -> str | None:
    """The name of the table that the result will replace, if there is one."""
    address = database.address
    name = database.find_table()
    if name is None:
        return None
    if name in sa.inspect(database.connection).get_view_names(address.table[0]):
        raise InputError(Text("This is a view."), Text("Name a table after the #."), str(address))
    if not address.may_replace and _mark(name) not in _marks_on(database, name):
        raise InputError(
            Text("This table was not written by forestock, and its rows would be lost."),
            Text("Name another table. To replace this one all the same, put ?replace=yes before the #."),
            str(address),
        )
    return name


def _has_layout(database: Database, name: str, layout: pl.Schema) -> bool:
    """A table of the user's own keeps the types that they chose, as long as it has our columns."""
    columns = sa.inspect(database.connection).get_columns(name, database.address.table[0])
    marks = _marks_on(database, name)
    has_other_types = _mark(name) in marks and _mark(name, layout) not in marks
    return {column["name"] for column in columns} == set(layout) and not has_other_types


def _mark(name: str, layout: pl.Schema | None = None) -> str:
    """It holds the table's name, so that a copy that someone keeps under another name is not ours."""
    types = [(column, str(_TYPES[kind.base_type()])) for column, kind in layout.items()] if layout else None
    return f"forestock_{_digest(name.casefold())}_{_digest(repr(types)) if types else ''}"


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:8]


def _marks_on(database: Database, name: str) -> str:
    inspector = sa.inspect(database.connection)
    schema, _ = database.address.table
    if database.connection.dialect.supports_comments:
        return inspector.get_table_comment(name, schema)["text"] or ""
    return " ".join(check["name"] or "" for check in inspector.get_check_constraints(name, schema))


def _describe(database: Database, name: str, layout: pl.Schema) -> sa.Table:
    """The mark is in the table's comment or, where there are none, the name of a check that always holds."""
    # Parameters are named by these keys, so that no header of the user's has to do for one.
    columns = [
        sa.Column(column, _TYPES[kind.base_type()], key=f"c{place}", quote=True)
        for place, (column, kind) in enumerate(layout.items())
    ]
    mark = _mark(name, layout)
    has_comments = database.connection.dialect.supports_comments
    return sa.Table(
        name,
        sa.MetaData(),
        *columns,
        *([] if has_comments else [sa.CheckConstraint("1 = 1", name=mark)]),
        schema=database.address.table[0],
        comment=f"Written by forestock, which replaces it while this mark is here: {mark}",
        **database.table_options(),
    )


def _plain(schema: pl.Schema) -> pl.Schema:
    def plain(kind: pl.DataType) -> pl.DataType:
        if kind.is_numeric():
            return pl.Int64() if kind.is_integer() else pl.Float64()
        return kind if kind.base_type() in _TYPES else pl.String()

    return pl.Schema({column: plain(kind) for column, kind in schema.items()})


def _lots(parts: Sequence[pl.LazyFrame], layout: pl.Schema) -> Iterator[pl.DataFrame]:
    for part in parts:
        rows = pl.concat([layout.to_frame(), part.collect()], how="diagonal_relaxed").cast(layout)
        yield from rows.fill_nan(None).iter_slices(LOT_ROWS)
