"""A workspace's copies of the tables and queries that forestock.toml names. Only a run or a check connects."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date, timedelta
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from forestock.messages import InputError, Text
from forestock.options import sources
from forestock.stored.atomic import replacing
from forestock.tables import Dialect, read_table
from forestock.tables.databases.address import Address, is_address
from forestock.tables.date_column import with_date_column
from forestock.tables.extracts import Extract
from forestock.workspace import SETTINGS, Workspace

RECENT_DAYS = 28  # of the sales, which may have been restated and so are fetched again
SPARE_DAYS = 2  # before those, since the server may count days in another zone
EXAMPLE_ROWS = 1000


def refuse_secrets(value: object) -> None:
    """The settings are shown on a page, and kept with each run."""
    for address in map(Address.of, filter(is_address, sources(value))):
        if address.holds_secret():
            cause = Text("A password is written out in {address}.", address=str(address))
            remedy = Text("Keep it in the environment, and name it as in {example}.", example="user:${PASSWORD}@host")
            raise InputError(cause, remedy, SETTINGS)


def file_of(space: Workspace, text: str, written: Mapping[str, Any]) -> Path:
    """Another query, or another zone for its times, starts a new copy. Another stretch of recent days does not."""
    address = Address.of(text)
    identity = str(address), address.target, sorted(address.options.items()), bool(written.get("timezone"))
    return space.scratch / "databases" / f"{sha256(repr(identity).encode()).hexdigest()[:16]}.parquet"


def mirror_of(space: Workspace, text: str, written: Mapping[str, Any]) -> Extract:
    name = str(Address.of(text))

    def not_yet(_: Path) -> None:
        raise InputError(Text("It has not been fetched yet."), Text("Make a run, or check the inputs."), name)

    return Extract(name, _located(space, text), file_of(space, text, written), not_yet)


def _located(space: Workspace, text: str) -> Address:
    """The path of a database's file starts from the workspace."""
    address = Address.of(text)
    if not address.file:
        return address
    return replace(address, database=str(space.folder / Path(address.database).expanduser()))


def refresh(space: Workspace, written: Mapping[str, Any], tables: list[str], dialect: Dialect) -> None:
    """`tables` are the settings that name tables. An unchanged copy keeps its file, and so its fingerprint."""
    for name in tables:
        for text in filter(is_address, sources(written.get(name))):
            address = _located(space, text)
            file = file_of(space, text, written)
            file.parent.mkdir(exist_ok=True)
            with TemporaryDirectory(dir=file.parent, ignore_cleanup_errors=True) as folder:
                rows = None
                if name == "sales" and file.exists():
                    rows = _with_recent_days(file, address, Path(folder), dialect, written.get("date"))
                if rows is None:
                    rows = _scan(Extract.of_database(address, Path(folder), bool(dialect.timezone)))
                if not file.exists() or _content_of(rows) != _content_of(_scan(file)):
                    with replacing(file) as draft:
                        rows.sink_parquet(draft)


def _with_recent_days(
    file: Path, address: Address, folder: Path, dialect: Dialect, named: str | None
) -> pl.LazyFrame | None:
    """The copy with its last days as the database now has them. None if the whole must be fetched."""
    kept = _scan(file)
    column = _date_column(kept.head(EXAMPLE_ROWS).collect(), dialect, named)
    if column is None or address.recent == "all":
        return None
    day = pl.selectors.by_name(column).as_expr().cast(pl.String).str.slice(0, len("2024-06-01"))
    last = kept.select(day.str.to_date("%Y-%m-%d", strict=False).max()).collect().item()
    is_ordered = kept.select(day.str.contains(r"^\d{4}-\d\d-\d\d$").all()).collect().item()
    if last is None or not is_ordered:  # in any other form, the database cannot tell which text is the later day
        return None
    since = min(last, date.today()) - timedelta(int(address.recent or RECENT_DAYS))
    after = column, since - timedelta(SPARE_DAYS)
    fetched = _scan(Extract.of_database(address, folder, bool(dialect.timezone), after))
    if fetched.collect_schema().names() != kept.collect_schema().names():
        return None
    recent = fetched.filter((day >= str(since)).fill_null(True))
    if recent.head(1).collect().is_empty():  # as while a table is being loaded: the whole will show what is so
        return None
    return pl.concat([kept.filter(day < str(since)), recent], how="vertical_relaxed")


def _date_column(example: pl.DataFrame, dialect: Dialect, named: str | None) -> str | None:
    """The one that the run will read, under the database's name for it."""
    renamed_from = {new: old for old, new in dialect.rename}
    try:
        table = read_table(example, dialect)
        _, found = with_date_column(table, [table.column(name) for name in named.split(",")] if named else [])
    except InputError:
        return None
    return next((name for name in (renamed_from.get(found), found) if name in example.columns), None)


def _scan(file: Path | Extract) -> pl.LazyFrame:
    return pl.scan_parquet(Path(file), glob=False)


def _content_of(rows: pl.LazyFrame) -> object:
    """Whatever their order, since a database promises none."""
    sums = rows.select(pl.len(), pl.struct(pl.all()).hash().sum().alias("hash"))
    return rows.collect_schema(), sums.collect(engine="streaming").row(0)
