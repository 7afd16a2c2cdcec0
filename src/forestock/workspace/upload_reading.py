"""How an upload is read: its encoding, its sheet and the roles of its columns, remembered for each export."""

import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import polars as pl

from forestock.demand.reading.settings import SalesSettings
from forestock.messages import InputError, Text, unknown
from forestock.tables import Dialect, Table, read_table
from forestock.tables.encoding import encoding_of
from forestock.tables.formats import Format, format_of
from forestock.tables.text_file import open_decoded
from forestock.workspace import Workspace, uploads
from forestock.workspace.durable import sync
from forestock.workspace.uploads import MERGE, SALES, UNUSED, Reading, Upload

SHOWN_ROWS = 5
SHOWN_COLUMNS = 60
KEY = "key"
# For each kind of file, the roles that a column can be given, beside the sales' keys. Each is a header that is known.
ROLES = {
    "sales": ("date", "quantity", KEY, "price", "promotion"),
    "stock": ("on_hand", "reserved", "on_order", "supplier", "lead_time", "pack_size", "min_order", "unit_cost"),
    "open_orders": ("order_id", "quantity", "received", "ordered", "due", "status", "supplier"),
    "shipments": ("origin", "destination", "ready", "departed", "arrived", "quantity"),
    "drivers": ("date", "start", "end", "price", "promotion"),
    "attributes": ("name", "category", "launch_date", "supplier", "unit_cost"),
}
_OF_THE_SALES = ("date", "quantity", KEY)  # these name a column, and leave its header as it is


def read_upload(space: Workspace, upload: Upload, reading: Reading, dialect: Dialect) -> Table:
    """Without its picked roles. `dialect` is that of the workspace's sales."""
    dialect = dialect if upload.role == SALES else dialect.for_other_tables()
    return read_table(space.folder / upload.path, _own_dialect(dialect, reading))


def _own_dialect(dialect: Dialect, reading: Reading) -> Dialect:
    """One file's encoding never holds for another."""
    return replace(dialect, encoding=reading.encoding, sheet=reading.sheet or dialect.sheet)


def first_rows(table: Table) -> dict[str, list[str | None]]:
    head = table.cells.head(SHOWN_ROWS).select(table.columns[:SHOWN_COLUMNS])
    return head.cast(pl.String).to_dict(as_series=False)


def recognise(space: Workspace, upload: Upload, dialect: Dialect) -> tuple[Upload, bool]:
    """The upload with the reading of the last one that had its headers, and whether there was one."""
    earlier = uploads.taken_in(space, upload.role)[::-1]
    named = encoding_of(space.folder / upload.path, dialect.encoding) if dialect.encoding else None
    # Text beyond ASCII that is valid UTF-8 is UTF-8, whatever last week's was.
    ways = [Reading(), Reading(named)]
    for other in earlier:
        ways += [Reading(sheet=other.reading.sheet), Reading(other.reading.encoding, other.reading.sheet)]
    for way in {way.as_json(): way for way in ways}.values():
        with suppress(InputError):  # its page will tell
            rows = first_rows(read_upload(space, upload, way, dialect))
            twin = next((other for other in earlier if list(other.first_rows) == list(rows)), None)
            if twin:
                return uploads.read_as(space, upload, replace(way, roles=twin.reading.roles), rows), True
            if way.encoding in (None, named) and not way.sheet:
                return uploads.read_as(space, upload, way, rows), False
    return upload, False


def check_reading(upload: Upload, reading: Reading, keys: list[str]) -> None:
    """`keys` are those of the sales."""
    allowed = roles_for(upload.role, keys)
    picked = list(reading.roles.values())
    for role in picked:
        if role not in allowed:
            raise unknown("role", role, allowed)
        if role not in (KEY, UNUSED) and picked.count(role) > 1:
            raise InputError(Text('Two columns have the role "{role}".', role=role), Text("Give it to one of them."))
    if reading.meaning not in (uploads.MEANINGS if upload.role == SALES else [MERGE]):
        raise unknown("meaning of an overlap", reading.meaning, uploads.MEANINGS)


def roles_for(kind: str, keys: list[str]) -> list[str]:
    own_keys = [] if kind in (SALES, "shipments") else keys
    return list(dict.fromkeys([*own_keys, *ROLES[kind], UNUSED]))


def sales_settings(settings: SalesSettings, reading: Reading) -> SalesSettings:
    """What was picked for one file goes before the workspace's settings."""

    def picked(role: str) -> tuple[str, ...]:
        return tuple(column for column, its_role in reading.roles.items() if its_role == role)

    renamed = {column: role for column, role in reading.roles.items() if role not in _OF_THE_SALES}
    return replace(
        settings,
        dialect=_with_renames(_own_dialect(settings.dialect, reading), renamed),
        keys=picked(KEY) or settings.keys,
        date=next(iter(picked("date")), settings.date),
        quantity=picked("quantity") or settings.quantity,
    )


def _with_renames(dialect: Dialect, roles: dict[str, str]) -> Dialect:
    """By way of passing headers, so that two columns can swap theirs."""
    unused = [(column, "") for column, role in roles.items() if role == UNUSED]
    moved = {column: role for column, role in roles.items() if role not in (UNUSED, column)}
    if set(moved) & set(moved.values()):
        aside = {column: f"{column} (as written)" for column in moved}
        steps = [*aside.items(), *((aside[column], role) for column, role in moved.items())]
    else:
        steps = list(moved.items())
    return replace(dialect, rename=(*dialect.rename, *unused, *steps))


def path_to_read(space: Workspace, upload: Upload, dialect: Dialect) -> str:
    """For the settings to name: the file, or a copy that needs no options. The sales go into the ledger instead."""
    file = space.folder / upload.path
    reading = upload.reading
    is_text = format_of(file) is Format.TEXT
    if reading.roles:
        own = _with_renames(_own_dialect(dialect.for_other_tables(), reading), reading.roles)
        copy = _write_with_roles(read_table(file, own), file)
    elif is_text and (reading.encoding or dialect.encoding):
        copy = _write_as_utf8(file, reading.encoding)
    else:
        return f"{upload.path}#{reading.sheet}" if reading.sheet else upload.path
    sync(copy.parent)
    return copy.relative_to(space.folder).as_posix()


def _place_of_copy(file: Path) -> Path:
    (folder := file.parent / "as-read").mkdir(exist_ok=True)
    return folder / file.name.removesuffix(".gz")


def _write_with_roles(table: Table, file: Path) -> Path:
    cells = table.cells.select(table.columns)
    if format_of(file) is Format.PARQUET:
        cells.write_parquet(copy := _place_of_copy(file))
    else:
        copy = _place_of_copy(file).with_suffix(".csv")
        cells.write_csv(copy, separator=table.separator or ",", include_bom=True)
    return copy


def _write_as_utf8(file: Path, encoding: str | None) -> Path:
    """With a byte-order mark, which goes before any setting."""
    copy = _place_of_copy(file)
    with (
        open_decoded(file, encoding_of(file, encoding)) as text,
        copy.open("w", encoding="utf-8-sig", newline="") as out,
    ):
        out.write(text.read(1).removeprefix("\ufeff"))
        shutil.copyfileobj(text, out)
    return copy
