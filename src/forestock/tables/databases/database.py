"""A connection to any database that SQLAlchemy knows. The usual ones each have a subclass, for speed and safety."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import polars as pl
import sqlalchemy as sa

from forestock.messages import InputError, Text
from forestock.tables.databases.address import Address
from forestock.tables.databases.cells import LOT_ROWS, from_values, write_lots

CONNECT_SECONDS = 15


@dataclass
class Database:
    address: Address
    connection: sa.Connection

    library: ClassVar[str] = "sqlalchemy"  # that must be installed
    undoes_new_tables: ClassVar[bool] = False  # whether CREATE and DROP are part of a transaction

    @classmethod
    def url(cls, address: Address, writes: bool) -> sa.URL:
        return sa.URL.create(
            address.scheme,
            address.user,
            address.password and address.from_environment(address.password),
            address.host and address.host.strip("[]"),
            address.port,
            address.database or None,
            {name: address.from_environment(value) for name, value in address.options.items()},
        )

    @classmethod
    def driver_options(cls, writes: bool) -> dict[str, Any]:
        return {}

    def run(self, statement: str) -> sa.CursorResult[Any]:
        """As it is written: a colon or a percent sign in it marks no parameter."""
        return self.connection.exec_driver_sql(statement, execution_options={"no_parameters": True})

    def quoted(self, *names: str | None) -> str:
        """A name, or a schema and a name, for a statement that has no parameters."""
        preparer = self.connection.dialect.identifier_preparer
        mark = preparer.final_quote
        return ".".join(f"{preparer.initial_quote}{name.replace(mark, mark * 2)}{mark}" for name in names if name)

    def table_names(self) -> list[str]:
        """The tables and views of the address's schema."""
        schema, _ = self.address.table
        inspector = sa.inspect(self.connection)
        return sorted({*inspector.get_table_names(schema), *inspector.get_view_names(schema)})

    def find_table(self) -> str | None:
        """The name that the address's table or view has here. As in SQL, its case need not match."""
        schema, name = self.address.table
        alike = [other for other in self.table_names() if other.casefold() == name.casefold()]
        if alike:
            return name if name in alike else alike[0]
        return name if sa.inspect(self.connection).has_table(name, schema) else None

    # Reading.

    def begin_reading(self, converts_times: bool) -> None:
        """`converts_times` says that the job has a --timezone."""

    def export(self, query: str, file: Path) -> None:
        write_lots(self._lots(query), file)

    def _lots(self, query: str) -> Iterator[pl.DataFrame]:
        streaming = {"no_parameters": True, "stream_results": True}
        with self.connection.exec_driver_sql(query, execution_options=streaming) as result:
            headers = self.checked_headers(list(result.keys()))
            kinds = [column[1] for column in result.cursor.description]
            yield pl.DataFrame(schema=dict.fromkeys(headers, pl.Null))
            for rows in result.partitions(LOT_ROWS):
                columns = map(self._column, zip(*rows, strict=True), kinds, strict=True)
                yield pl.DataFrame(dict(zip(headers, columns, strict=True)))

    def _column(self, values: Sequence[Any], kind: object) -> pl.Series:
        """`kind` is the driver's code for the column's type."""
        return from_values(values)

    def checked_headers(self, headers: list[str]) -> list[str]:
        for header, times in Counter(headers).items():
            if times > 1:
                cause = Text('The query has two columns named "{column}".', column=header)
                raise InputError(cause, Text("Leave one out, or give it another name with AS."), str(self.address))
        return headers

    # Writing.

    def begin_writing(self, number: int) -> None:
        """Waits for others who write the same table, which the number stands for."""

    def table_options(self) -> dict[str, Any]:
        return {}

    def can_refill(self, table: sa.Table) -> bool:
        """Whether a transaction covers the rows of this table."""
        return True

    def refill(self, table: sa.Table, lots: Iterable[pl.DataFrame]) -> None:
        self.connection.execute(table.delete())
        self.insert(table, lots)

    def create(self, table: sa.Table, lots: Iterable[pl.DataFrame], exists: bool) -> None:
        if exists and not self.undoes_new_tables:
            cause = Text("The table has other columns than this result, and cannot be changed in one step.")
            raise InputError(cause, Text("Drop it, or name another table."), str(self.address))
        if exists:
            table.drop(self.connection)
        table.create(self.connection)
        self.insert(table, lots)

    def insert(self, table: sa.Table, lots: Iterable[pl.DataFrame]) -> None:
        keys = table.columns.keys()
        for lot in lots:
            self.connection.execute(table.insert(), [dict(zip(keys, row, strict=True)) for row in lot.iter_rows()])
