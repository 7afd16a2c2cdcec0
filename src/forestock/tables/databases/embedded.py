"""SQLite and DuckDB, whose databases are files. One that is read is opened so that it cannot change."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
import sqlalchemy as sa

from forestock.messages import InputError, Text
from forestock.tables.databases.address import Address
from forestock.tables.databases.database import Database
from forestock.tables.frames import as_lazy

BUSY_SECONDS = 30  # for which another program's lock is waited for


class SQLite(Database):
    undoes_new_tables = True

    @classmethod
    def url(cls, address: Address, writes: bool) -> sa.URL:
        assert address.file
        mode = {"mode": "rwc" if writes else "ro", "uri": "true"}
        return sa.URL.create("sqlite", database=f"file://{_as_uri_path(address.file)}", query=mode)

    @classmethod
    def driver_options(cls, writes: bool) -> dict[str, Any]:
        return {"timeout": BUSY_SECONDS}

    def begin_writing(self, number: int) -> None:
        self.run("BEGIN IMMEDIATE")  # the driver would begin only at the first row, after CREATE and DROP


def _as_uri_path(file: Path) -> str:
    """SQLite takes no host, so that of a network drive becomes the start of the path."""
    path = file.as_uri().removeprefix("file://")
    return path if path.startswith("/") else f"//{path}"


class DuckDB(Database):
    library = "duckdb_sqlalchemy"
    undoes_new_tables = True

    @classmethod
    def url(cls, address: Address, writes: bool) -> sa.URL:
        return super().url(address, writes).set(drivername="duckdb", database=str(address.file))

    @classmethod
    def driver_options(cls, writes: bool) -> dict[str, Any]:
        return {"read_only": not writes}

    def export(self, query: str, file: Path) -> None:
        own: Any = self.connection.connection.driver_connection
        if [statement.type.name for statement in own.extract_statements(query)] != ["SELECT"]:
            raise InputError(Text("Only one query can be run."), Text("Give a single SELECT."), str(self.address))
        relation = own.sql(query)
        self.checked_headers(relation.columns)
        as_lazy(relation, str(self.address)).sink_parquet(file, compression="lz4")

    def insert(self, table: sa.Table, lots: Iterable[pl.DataFrame]) -> None:
        own: Any = self.connection.connection.driver_connection
        for lot in lots:
            own.register("forestock_lot", _Stream(lot))
            self.run(f"INSERT INTO {self.quoted(table.schema, table.name)} BY NAME FROM forestock_lot")


@dataclass(frozen=True)
class _Stream:
    """DuckDB takes a polars frame only through pyarrow, but any other Arrow stream by itself."""

    frame: pl.DataFrame

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.frame.__arrow_c_stream__(requested_schema)
