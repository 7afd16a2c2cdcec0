"""A first forestock.toml, from the files in a folder. Each is given the part that its columns suit, or left out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomlkit

from forestock.demand.reading import read_sales
from forestock.demand.reading.attributes import with_attributes
from forestock.demand.reading.drivers import with_drivers
from forestock.demand.reading.plans import edges
from forestock.messages import InputError
from forestock.options import Sources
from forestock.tables import Dialect, Table, read_table, roles
from forestock.tables.formats import EXCEL, PARQUET, TEXT
from forestock.workspace import Workspace, settings

FORMATS = TEXT + EXCEL + PARQUET
_SIGNS = {  # a file has that part if it has a column from each of these
    "graph": ["node", "kind", "relation"],
    "shipments": ["origin supplier 始发地 起点 供应商", "arrived travel_min 到货日期 到达时间"],
    "overrides": ["reason 原因 理由", "percent add set 百分比 增加 设为"],
    "open_orders": [
        "ordered order_date ordered_on due due_date eta 下单日期 预计到货",
        "quantity qty units 数量 订货量",
    ],
    "stock": [
        "on_hand stock_on_hand qty_on_hand soh stock current_stock stock_level inventory 库存 库存量 库存数量 现有库存"
    ],
    "bundles": ["bundle kit 套装", "component 组件"],
    "events": ["event", "start", "end"],
    "seasons": ["keyword", "season"],
}
_RESULTS = ["mean p50 wmape baseline change_points scenario money_at_risk"]


@dataclass
class Draft:
    settings: dict[str, Any] = field(default_factory=dict)
    unused: dict[str, str] = field(default_factory=dict)  # files, with the reason


def is_table(name: str) -> bool:
    return name.lower().removesuffix(".gz").endswith(FORMATS)


def _has(table: Table, signs: list[str]) -> bool:
    return all(any(roles.same_header(word, table.columns) for word in words.split()) for words in signs)


def draft(space: Workspace, options: Mapping[str, Any]) -> Draft:
    found, rest = Draft(), dict[str, Table]()
    files = [path for path in space.folder.iterdir() if path.is_file() and is_table(path.name)]
    # Of two files for one part, the one that is named after a part counts, and then the newer.
    files.sort(key=lambda path: (not any(part[:4] in path.name.lower() for part in _SIGNS), -path.stat().st_mtime))
    for path in files:
        if path.name[0] in "._~":
            continue
        try:
            table = read_table(path, Dialect.beside(options))
        except InputError as error:
            found.unused[path.name] = error.cause
            continue
        part = next((part for part, signs in _SIGNS.items() if _has(table, signs)), None)
        if _has(table, _RESULTS) or "scenario" in path.name.lower() or (part == "stock" and _has(table, ["order"])):
            found.unused[path.name] = "It looks like a result or a scenario."
        elif part is None or (part in ("stock", "open_orders") and _named_sales(path.name)):
            rest[path.name] = table
        elif found.settings.setdefault(part, path.name) != path.name:
            found.unused[path.name] = f"{found.settings[part]} is used in its place."
    if sales := _sales(rest):
        found.settings = {"sales": sales if len(sales) > 1 else sales[0]} | found.settings
        _beside(space, sales, {name: rest[name] for name in sorted(rest) if name not in sales}, options, found)
    else:
        found.unused |= dict.fromkeys(rest, "There are no sales to join it to.")
    found.settings |= options
    return found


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


def _beside(space: Workspace, sales: list[str], tables: dict[str, Table], options: Any, found: Draft) -> None:
    """A file is a driver or an attribute if the reader of those takes it."""
    try:
        panel = read_sales([space.folder / name for name in sales], options).panel
    except InputError as error:
        found.unused |= dict.fromkeys(tables, f"The sales cannot be read yet. {error.cause}")
        return
    dated = {
        name
        for name, table in tables.items()
        if len(edges(table)) == 2 or roles.having(table.columns, *roles.TIME_ROLES)
    }
    for name in sorted(tables, key=dated.__contains__):  # drivers may join on an attribute
        try:
            if name not in dated:
                panel = with_attributes(panel, [tables[name]], True, [])
            elif roles.having(tables[name].columns, "quantity", "transaction"):
                raise InputError("It looks like other sales.", "")
            else:
                with_drivers(panel, [tables[name]], [], None, [])
            found.settings.setdefault("drivers" if name in dated else "attributes", []).append(name)
        except InputError as error:
            found.unused[name] = error.cause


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
