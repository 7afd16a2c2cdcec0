"""A first forestock.toml, from the files in a folder. Each is given the part that its columns suit, or left out."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomlkit

from forestock.demand.reading import read_sales
from forestock.demand.reading.attributes import with_attributes
from forestock.demand.reading.drivers import with_drivers
from forestock.demand.reading.plans import start_and_end_columns
from forestock.demand.reading.series_keys import describes_lines
from forestock.demand.reading.settings import SalesSettings
from forestock.messages import InputError, Text
from forestock.options import Sources
from forestock.orders.reading.columns import figures, with_role
from forestock.orders.reading.shelves import STOCK
from forestock.tables import Table, read_table, roles
from forestock.tables.formats import EXCEL, PARQUET, TEXT
from forestock.tables.schema import SCHEMA
from forestock.tables.wide import date_columns
from forestock.transit.columns import find_roles
from forestock.workspace import Workspace, settings

FORMATS = TEXT + EXCEL + PARQUET
_PARTS = ("graph", "shipments", "overrides", "open_orders", "stock", "bundles", "events", "seasons")
_RESULTS = ("mean", "p50", "wmape", "baseline", "change_points", "scenario", "money_at_risk")


@dataclass
class Draft:
    settings: dict[str, Any] = field(default_factory=dict)
    unused: dict[str, Text] = field(default_factory=dict)  # files, with the reason


def is_table(name: str) -> bool:
    return name.lower().removesuffix(".gz").endswith(FORMATS)


def _has(table: Table, *headers: str) -> bool:
    return all(roles.same_header(header, table.columns) for header in headers)


def _part_of(table: Table) -> str | None:
    """The first of _PARTS whose columns it has."""

    def has(kind: str, *choices: str) -> bool:
        return any(SCHEMA[kind][role].among(table.columns) for role in choices)

    shipping = find_roles(table, {}, {})
    # The delivery date of an open order is only a promise.
    has_arrivals = "arrived" in shipping and not SCHEMA["open_orders"]["due"].fits(shipping["arrived"])
    fits = {
        "graph": _has(table, "node", "kind", "relation"),
        "shipments": "origin" in shipping and (has_arrivals or _has(table, "travel_min")),
        "overrides": has("overrides", "reason") and (has("overrides", "percent", "add") or _has(table, "set")),
        "open_orders": has("open_orders", "quantity", "outstanding") and _is_of_purchases(table),
        "stock": bool(with_role(table, STOCK["on_hand"]) or figures(table, STOCK["available"])),
        "bundles": has("bundles", "kit") and has("bundles", "component"),
        "events": _has(table, "event", "start", "end"),
        "seasons": has("seasons", "keyword") and has("seasons", "season"),
    }
    return next((part for part in _PARTS if fits[part]), None)


def _is_of_purchases(table: Table) -> bool:
    """Customers order too, but their lines name a buyer or a payment, and nothing that is still to be received."""
    orders = SCHEMA["open_orders"]
    of_buyers = [column for column in describes_lines(table) if not orders["number"].fits(column)]
    if with_role(table, orders["outstanding"]) or with_role(table, orders["received"]):
        return not of_buyers or bool(SCHEMA["terms"]["supplier"].among(table.columns))
    placed = [
        column for column in orders["ordered"].among(table.columns) if roles.plain(column) not in ("date", "日期")
    ]
    return bool(placed or orders["due"].among(table.columns)) and not of_buyers


def discover_files(space: Workspace, reading: SalesSettings) -> Draft:
    """The settings that name the folder's files, each in the part that it suits."""
    draft = Draft()
    dialect = reading.dialect.for_other_tables()
    others: dict[str, Table] = {}  # the sales, and what may go with them
    for path in _tables_in(space.folder):
        try:
            table = read_table(path, dialect)
        except InputError as error:
            draft.unused[path.name] = error.cause
            continue
        part = _part_of(table)
        is_result = any(_has(table, header) for header in _RESULTS) or (part == "stock" and _has(table, "order"))
        if is_result or "scenario" in path.name.lower():
            draft.unused[path.name] = Text("It looks like a result or a scenario.")
        elif part is None or (part in ("stock", "open_orders") and _named_sales(path.name)):
            others[path.name] = table
        elif part in draft.settings:
            draft.unused[path.name] = Text("{file} is used in its place.", file=draft.settings[part])
        else:
            draft.settings[part] = path.name
    if "open_orders" in draft.settings and not any(map(_may_be_sales, others.values())):
        name = draft.settings.pop("open_orders")  # with no other sales, these are customers' orders
        others[name] = read_table(space.folder / name, dialect)
    if sales := _sales(others):
        draft.settings = {"sales": sales if len(sales) > 1 else sales[0]} | draft.settings
        beside = {name: others[name] for name in sorted(others) if name not in sales}
        _add_drivers_and_attributes(draft, [space.folder / name for name in sales], beside, reading)
    else:
        draft.unused |= dict.fromkeys(others, Text("There are no sales to join it to."))
    return draft


def _tables_in(folder: Path) -> list[Path]:
    """Of two files for one part, the one that is named after a part comes first, and then the newer."""

    def rank(path: Path) -> tuple[bool, float]:
        names_a_part = any(part[:4] in path.name.lower() for part in _PARTS)
        return not names_a_part, -path.stat().st_mtime

    files = [path for path in folder.iterdir() if path.is_file() and is_table(path.name)]
    return sorted((path for path in files if path.name[0] not in "._~"), key=rank)


def _may_be_sales(table: Table) -> bool:
    return bool(roles.having(table.columns, *roles.TIME_ROLES) or date_columns(table))


def _named_sales(name: str) -> bool:
    return any(word in name.lower() for word in ("sales", "demand", "销量", "销售"))


def _sales(tables: dict[str, Table]) -> list[str]:
    """The likeliest file, with those that have the same columns."""

    def likelihood(name: str) -> tuple[bool, bool, int]:
        return (
            _named_sales(name),
            bool(roles.having(tables[name].columns, "quantity")),
            tables[name].cells.width * len(tables[name]),
        )

    best = max(tables, key=likelihood, default=None)
    return [name for name in sorted(tables) if best and set(tables[name].columns) == set(tables[best].columns)]


def _add_drivers_and_attributes(
    draft: Draft, sales: list[Path], tables: dict[str, Table], reading: SalesSettings
) -> None:
    """A file is a driver or an attribute if the reader of those takes it."""
    try:
        panel = read_sales(sales, reading).panel
    except InputError as error:
        draft.unused |= dict.fromkeys(tables, Text("The sales cannot be read yet. {cause}", cause=error.cause))
        return

    def is_dated(name: str) -> bool:
        return len(start_and_end_columns(tables[name])) == 2 or bool(
            roles.having(tables[name].columns, *roles.TIME_ROLES)
        )

    for name in sorted(tables, key=is_dated):  # drivers may join on an attribute
        if is_dated(name) and roles.having(tables[name].columns, "quantity", "transaction"):
            draft.unused[name] = Text("It looks like other sales.")
            continue
        try:
            if is_dated(name):
                with_drivers(panel, [tables[name]], [], None, [])
            else:
                panel = with_attributes(panel, [tables[name]], True, [])
            draft.settings.setdefault("drivers" if is_dated(name) else "attributes", []).append(name)
        except InputError as error:
            draft.unused[name] = error.cause


def as_toml(found: Draft) -> str:
    """What was found, then every other setting as a comment."""
    lines = [
        "# The inputs and settings of `forestock run`. Paths start from this folder.",
        f"format = {settings.FORMAT}",
        "",
    ]
    values = {settings.flag(name): _plain(name, value) for name, value in found.settings.items()}
    lines += [tomlkit.dumps(values), "# Other settings:"]
    others = {name: option for name, option in settings.OPTIONS.items() if name not in found.settings}
    lines += [f"# {settings.flag(name)} = {kind or 'true'}  ({text})" for name, (_, kind, text) in others.items()]
    return "\n".join(lines) + "\n"


def _plain(name: str, value: Any) -> Any:
    if settings.OPTIONS[name][0] is Sources and isinstance(value, list | tuple):
        return [_plain(name, one) for one in value]
    return settings.checked(name, value.as_posix() if isinstance(value, Path) else value)
