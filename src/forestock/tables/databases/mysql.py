"""MySQL and MariaDB."""

import os
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from typing import Any

import polars as pl
import sqlalchemy as sa

from forestock.tables.databases.address import Address
from forestock.tables.databases.database import Database

TIMESTAMP = 7  # the protocol's code for the one type that the server converts between zones
LOCK_SECONDS = 3600


class MySQL(Database):
    library = "pymysql"
    _times_are_utc = False

    @classmethod
    def url(cls, address: Address, writes: bool) -> sa.URL:
        url = super().url(address, writes)
        password = url.password or os.environ.get("MYSQL_PWD", "")  # where MySQL's own client looks
        # The driver sends a password as Latin-1, and the server has it as UTF-8.
        return url.set(drivername="mysql+pymysql", password=password.encode().decode("latin-1"))

    def begin_reading(self, converts_times: bool) -> None:
        self.run("START TRANSACTION READ ONLY")
        if converts_times:  # the server sends no offset, so its times are asked for in a zone that is known
            self.run("SET time_zone = '+00:00'")
            self._times_are_utc = True

    def _lots(self, query: str) -> Iterator[pl.DataFrame]:
        driver: Any = self.connection.connection.driver_connection
        try:
            yield from super()._lots(query)
        finally:
            if not driver.open and driver._result:  # it would go on reading when collected, and print a traceback
                driver._result.unbuffered_active = False

    def _column(self, values: Sequence[Any], kind: object) -> pl.Series:
        column = super()._column(values, kind)
        if self._times_are_utc and kind == TIMESTAMP and column.dtype == pl.Datetime:
            return column.dt.to_string("%Y-%m-%d %H:%M:%S+00:00")
        return column

    def begin_writing(self, number: int) -> None:
        self.run("SET sql_mode = CONCAT(@@sql_mode, ',STRICT_ALL_TABLES')")  # a value is refused rather than cut
        self.run(f"SELECT GET_LOCK('forestock {number:d}', {LOCK_SECONDS})")

    def table_options(self) -> dict[str, Any]:
        # The database's own collation is kept where it can be, since tables with different ones do not join.
        holds_any_text = self.run("SELECT @@character_set_database").scalar() == "utf8mb4"
        return {"mysql_engine": "InnoDB"} | ({} if holds_any_text else {"mysql_charset": "utf8mb4"})

    def can_refill(self, table: sa.Table) -> bool:
        engine: str = sa.inspect(self.connection).get_table_options(table.name, table.schema)["mysql_engine"]
        return engine == "InnoDB"

    def create(self, table: sa.Table, lots: Iterable[pl.DataFrame], exists: bool) -> None:
        """CREATE and DROP end a transaction here. So the rows go to a draft, and one RENAME swaps the two tables."""
        stem = f"forestock_{sha256(table.name.encode()).hexdigest()[:12]}"
        final, new, old = (self.quoted(table.schema, name) for name in (table.name, f"{stem}_new", f"{stem}_old"))
        self.run(f"DROP TABLE IF EXISTS {new}, {old}")  # what a write that was cut off has left
        draft = table.to_metadata(sa.MetaData(), name=f"{stem}_new")
        draft.create(self.connection)
        self.insert(draft, lots)
        self.run(f"RENAME TABLE {final} TO {old}, {new} TO {final}" if exists else f"RENAME TABLE {new} TO {final}")
        self.run(f"DROP TABLE IF EXISTS {old}")

    def insert(self, table: sa.Table, lots: Iterable[pl.DataFrame]) -> None:
        is_finite = pl.col(pl.Float64).is_finite()  # it has no infinity
        super().insert(table, (lot.with_columns(pl.when(is_finite).then(pl.col(pl.Float64))) for lot in lots))
