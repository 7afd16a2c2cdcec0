"""Opens the database at an address, and turns its errors into ours."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path

import polars as pl
import sqlalchemy as sa

from forestock.extras import require
from forestock.messages import InputError, Text, unknown
from forestock.tables.databases.address import Address
from forestock.tables.databases.database import Database
from forestock.tables.databases.embedded import DuckDB, SQLite
from forestock.tables.databases.mysql import MySQL
from forestock.tables.databases.postgresql import PostgreSQL

KINDS: dict[str, type[Database]] = {"postgresql": PostgreSQL, "mysql": MySQL, "sqlite": SQLite, "duckdb": DuckDB}
LONGEST_REASON = 300  # characters of the database's own error


@contextmanager
def connected(address: Address, writes: bool) -> Iterator[Database]:
    """One transaction. Whatever was written is committed only if the block ends well."""
    kind = KINDS.get(address.backend, Database)
    require(kind.library, Text("A database"))
    if address.file and not writes and not address.file.is_file():
        remedy = Text("Check the path. Relative paths start from {folder}.", folder=Path.cwd())
        raise InputError(Text("There is no such file."), remedy, str(address))
    url = kind.url(address, writes)
    engine = _engine(address, url, kind.driver_options(writes))
    errors = (sa.exc.SQLAlchemyError, engine.dialect.loaded_dbapi.Error, pl.exceptions.PolarsError, OSError)
    try:
        connection = engine.connect()
    except (*errors, TypeError, ValueError) as error:  # the last two for an option that the driver does not know
        raise _cannot_open(address, _reason(error, url)) from None
    try:
        with connection:
            yield kind(address, connection)
            if writes:
                connection.commit()
    except errors as error:
        raise (_cannot_write if writes else _cannot_read)(address, _reason(error, url)) from None


def _cannot_open(address: Address, reason: str) -> InputError:
    if address.file:
        remedy = Text("Check the file, and close other programs that have it open.")
    else:
        example = "user:${PASSWORD}@host"
        remedy = Text("Check the address. Give a password through the environment, as in {example}.", example=example)
    return InputError(Text("The database cannot be opened: {reason}", reason=reason), remedy, str(address))


def _cannot_read(address: Address, reason: str) -> InputError:
    remedy = Text("Try the same table or query in the database's own client.")
    return InputError(Text("The database cannot be read: {reason}", reason=reason), remedy, str(address))


def _cannot_write(address: Address, reason: str) -> InputError:
    remedy = Text("No table was left half written. Mend the cause, and run the job again.")
    return InputError(Text("The table cannot be written: {reason}", reason=reason), remedy, str(address))


def _engine(address: Address, url: sa.URL, driver_options: dict[str, object]) -> sa.Engine:
    try:
        return sa.create_engine(url, poolclass=sa.NullPool, connect_args=driver_options, hide_parameters=True)
    except sa.exc.NoSuchModuleError, ImportError:
        cause = Text('No driver is installed for databases of the kind "{scheme}".', scheme=address.scheme)
        remedy = Text("Use postgresql, mysql, mariadb, sqlite or duckdb, or install a driver that SQLAlchemy knows.")
        raise InputError(cause, remedy, str(address)) from None
    except (sa.exc.ArgumentError, ValueError) as error:
        raise _cannot_open(address, _reason(error, url)) from None


def _reason(error: BaseException, url: sa.URL) -> str:
    """The driver's own words, on one line. Some drivers quote all that they were given."""
    words = str(getattr(error, "orig", None) or error)
    long_options = [value for value in url.query.values() if isinstance(value, str) and len(value) > len("verify-full")]
    for secret in filter(None, [*long_options, url.password, url.query.get("password")]):
        words = words.replace(str(secret), "***")
    return " ".join(words.split())[:LONGEST_REASON]


def export(address: Address, file: Path, converts_times: bool, after: tuple[str, date] | None) -> None:
    """The rows of a table or a query, as they are at one moment, in a file of Parquet.

    `after` is a column and a day: rows that are dated before it are left out.
    """
    with connected(address, writes=False) as database:
        database.begin_reading(converts_times)
        query = query_of(database)
        if after:
            column = database.quoted(after[0])
            query = f"SELECT * FROM ({query}\n) given WHERE {column} >= '{after[1].isoformat()}' OR {column} IS NULL"
        database.export(query, file)


def query_of(database: Database) -> str:
    address = database.address
    if address.is_query:
        return address.query
    schema, name = address.table
    if not (found := database.find_table()):
        raise unknown("table", name, database.table_names(), str(address))
    return f"SELECT * FROM {database.quoted(schema, found)}"
