"""PostgreSQL. Rows go both ways through COPY, which is many times faster than fetching or inserting them."""

from collections.abc import Iterable, Iterator
from io import BytesIO
from itertools import islice
from typing import Any

import polars as pl
import sqlalchemy as sa

from forestock.tables.databases.address import Address
from forestock.tables.databases.cells import LOT_ROWS, from_digits
from forestock.tables.databases.database import CONNECT_SECONDS, Database

_NUMBERS = {"int2": pl.Int64, "int4": pl.Int64, "int8": pl.Int64, "float4": pl.Float64, "float8": pl.Float64}
_RECORDS = ("json", "jsonb", "xml", "record", "array")


class PostgreSQL(Database):
    library = "psycopg"
    undoes_new_tables = True

    @classmethod
    def url(cls, address: Address, writes: bool) -> sa.URL:
        url = super().url(address, writes).set(drivername="postgresql+psycopg")
        defaults = {"connect_timeout": str(CONNECT_SECONDS), "application_name": "forestock"}
        return url.update_query_dict({**defaults, **url.query, "client_encoding": "utf8"})

    def _cursor(self) -> Any:
        return self.connection.connection.cursor()

    def begin_reading(self, converts_times: bool) -> None:
        self.run("SET TRANSACTION READ ONLY")
        self.run("SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres_verbose; SET LOCAL bytea_output = hex")

    def _lots(self, query: str) -> Iterator[pl.DataFrame]:
        with self._cursor() as cursor:
            # Binary results are asked for so that the server takes only a single statement.
            columns = cursor.execute(f"SELECT * FROM ({query}\n) AS given LIMIT 0", binary=True).description
            headers = self.checked_headers([column.name for column in columns])
            kinds = [_kind_of(column.type_display) for column in columns]
            as_text = dict.fromkeys(headers, pl.String)
            yield pl.DataFrame(map(_typed, pl.DataFrame(schema=as_text), kinds, strict=True))
            with cursor.copy(f"COPY ({query}\n) TO STDOUT (FORMAT csv)") as copy:
                lines = iter(copy)
                while lot := b"".join(islice(lines, LOT_ROWS)):
                    text = pl.read_csv(lot, has_header=False, schema=as_text)
                    yield pl.DataFrame(map(_typed, text, kinds, strict=True))

    def begin_writing(self, number: int) -> None:
        self.run("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")  # so that it sees what the writer before it left
        self.run(f"SELECT pg_advisory_xact_lock({number:d})")

    def insert(self, table: sa.Table, lots: Iterable[pl.DataFrame]) -> None:
        columns = ", ".join(self.quoted(column.name) for column in table.columns)
        statement = f"COPY {self.quoted(table.schema, table.name)} ({columns}) FROM STDIN (FORMAT csv)"
        with self._cursor() as cursor, cursor.copy(statement) as copy:
            for lot in lots:
                text = BytesIO()
                lot.write_csv(text, include_header=False, quote_style="non_numeric")
                copy.write(text.getvalue())


def _kind_of(shown: str) -> str:
    """From such as numeric(10,2) or text[]."""
    return "array" if "[" in shown else shown.partition("(")[0]


def _typed(text: pl.Series, kind: str) -> pl.Series:
    """A column of COPY's text, by PostgreSQL's name for its type."""
    if kind in _NUMBERS:
        return text.cast(_NUMBERS[kind])
    if kind in _RECORDS:
        return pl.repeat(None, len(text), dtype=pl.List(pl.String), eager=True).alias(text.name)
    match kind:
        case "numeric":
            return from_digits(text)
        case "bool":
            return text == "t"
        case "bytea":
            return text.str.slice(len(r"\x")).str.decode("hex")
        case "date":
            days = text.str.to_date("%Y-%m-%d", strict=False)
            return days if days.null_count() == text.null_count() else text  # "infinity" is for a message to quote
        case "timestamptz":  # stays text: the clock time in the session's zone, with its offset
            return text.str.replace(r"([+-]\d\d)$", "$1:00")
        case "interval":
            return text.str.strip_prefix("@ ").str.replace(r"mons?$", "months")
    return text
