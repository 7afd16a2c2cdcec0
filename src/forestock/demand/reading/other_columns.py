"""The sales' further columns: stock flags, attributes and drivers. Those not needed are listed, and not parsed."""

from dataclasses import replace

import numpy as np
import polars as pl

from forestock.demand.panel import Driver, Panel
from forestock.demand.reading.cells import Cells
from forestock.demand.reading.drivers import to_driver
from forestock.messages import InputError, Note, some
from forestock.tables import Table, roles
from forestock.tables.order_lines import product_names

_NEVER = ("code", "counter", *roles.LINE_ROLES, *roles.TIME_ROLES)
_LABELS = (*roles.KEY_ROLES, "description", "launch", "delist")


def with_other_columns(
    panel: Panel, table: Table, columns: list[str], cells: Cells, stop: int, is_log: bool, wanted: list[str]
) -> Panel:
    """What is fixed for a series is an attribute, and what varies is a driver. `wanted` drivers are always read."""
    drivers: dict[str, Driver] = {}
    attributes, unused, sold_out = [], [], None
    name = next((column for column in product_names(table) if column in columns), None)
    for column in columns:
        role = roles.role_of(column)
        try:
            if (
                table.is_empty(column)
                or (role in _NEVER and column not in wanted)
                or (role in ("in_stock", "out_of_stock") and is_log and not roles.is_exact(column))
            ):
                unused.append(column)
            elif role in ("in_stock", "out_of_stock"):
                sold_out = cells.sold_out(table, column)
            elif role in roles.DRIVER_ROLES or (role not in _LABELS and table.is_numeric(column)):
                if is_log and column not in wanted and not _moves_sales(table, column, columns):
                    unused.append(column)
                else:
                    drivers[column] = to_driver(table, column, cells, np.arange(len(panel)), stop)
            elif (fixed := cells.fixed(table.labels(column).codes)) is not None:
                attributes.append(table.converted(column).gather(fixed))
            elif column == name and roles.having(panel.keys, "product"):  # products are renamed now and then
                attributes.append(table.labels(column).spread().gather(cells.last_rows()))
            elif column in wanted or (not is_log and _has_few_labels(table, column)):
                drivers[column] = to_driver(table, column, cells, np.arange(len(panel)), stop)
            else:
                unused.append(column)
        except InputError:
            # A panel's prices, offers and stock flags are what its forecast rests on. Other columns it can do without.
            if not is_log and role in (*roles.DRIVER_ROLES, "in_stock", "out_of_stock", "launch", "delist"):
                raise
            unused.append(column)
    if unused:
        table.notes.append(Note("columns", f"Not used: {some(unused, most=200)}.", "--keys, --known"))
    return replace(panel, series=pl.DataFrame([*panel.series, *attributes]), drivers=drivers, sold_out=sold_out)


def _moves_sales(table: Table, column: str, columns: list[str]) -> bool:
    """Of a log's many figures, only a price, an offer, the takings and the like matter: the best of each role."""
    role = roles.role_of(column)
    if role not in (*roles.DRIVER_ROLES, "value") or not table.is_numeric(column):
        return False
    if role != "price" and not roles.is_exact(column):  # such as "Tax 1 Value"
        return False
    filled = [other for other in roles.having(columns, role) if not table.is_empty(other) and table.is_numeric(other)]
    return column == filled[0]


def _has_few_labels(table: Table, column: str) -> bool:
    role = roles.role_of(column)
    return role in ("status", "group") or (role in ("", "description") and len(table.coded(column).values) <= 30)
