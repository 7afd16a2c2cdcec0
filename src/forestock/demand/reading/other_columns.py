"""The sales' further columns: stock flags, attributes and drivers. Those not needed are listed, and not parsed."""

from dataclasses import replace

import numpy as np
import polars as pl

from forestock.demand.panel import Driver, Panel
from forestock.demand.reading.cells import Cells
from forestock.demand.reading.drivers import STOCK_ROLES, to_driver
from forestock.messages import InputError, Note, Text, some
from forestock.tables import Table, roles
from forestock.tables.order_lines import product_names

MOST_LABELS = 30  # of a driver that is text, under a header that says nothing

_IGNORED_ROLES = ("code", "counter", *roles.LINE_ROLES, *roles.TIME_ROLES)
_LABEL_ROLES = (*roles.KEY_ROLES, "description", "launch", "delist")
# A panel's forecast rests on these, so a bad cell in one is refused. Other columns it can do without.
_ESSENTIAL_ROLES = (*roles.DRIVER_ROLES, *STOCK_ROLES, "launch", "delist")


def with_other_columns(
    panel: Panel, table: Table, columns: list[str], cells: Cells, stop: int, is_log: bool, wanted: list[str]
) -> Panel:
    """What is fixed for a series is an attribute, and what varies is a driver. `wanted` drivers are always read.

    A driver with values from period `stop` on is known ahead.
    """
    drivers: dict[str, Driver] = {}
    attributes: list[pl.Series] = []
    unused: list[str] = []
    sold_out = None
    product_name = next((column for column in product_names(table) if column in columns), None)
    own_rows = np.arange(len(panel))

    for column in columns:
        role = roles.role_of(column)
        is_wanted = column in wanted
        try:
            if _is_ignored(table, column, is_log, is_wanted):
                unused.append(column)
            elif role in STOCK_ROLES:
                sold_out = cells.sold_out(table, column)
            elif role in roles.DRIVER_ROLES or (role not in _LABEL_ROLES and table.is_numeric(column)):
                if is_wanted or not is_log or _moves_sales(table, column, columns):
                    drivers[column] = to_driver(table, column, cells, own_rows, stop)
                else:
                    unused.append(column)
            elif (examples := cells.examples_if_fixed(table.labels(column).codes)) is not None:
                attributes.append(table.converted(column).gather(examples))
            elif column == product_name and roles.having(panel.keys, "product"):  # products are renamed now and then
                attributes.append(table.labels(column).spread().gather(cells.last_rows()))
            elif is_wanted or (not is_log and _has_few_labels(table, column)):
                drivers[column] = to_driver(table, column, cells, own_rows, stop)
            else:
                unused.append(column)
        except InputError:
            if not is_log and role in _ESSENTIAL_ROLES:
                raise
            unused.append(column)

    if unused:
        text = Text("Not used: {columns}.", columns=some(unused, most=200))
        table.notes.append(Note("columns", text, "--keys, --known"))
    return replace(panel, series=pl.DataFrame([*panel.series, *attributes]), drivers=drivers, sold_out=sold_out)


def _is_ignored(table: Table, column: str, is_log: bool, is_wanted: bool) -> bool:
    role = roles.role_of(column)
    if table.is_empty(column):
        return True
    if role in STOCK_ROLES:  # in a log, a header such as "Available Balance" is no flag
        return is_log and not roles.is_exact(column)
    return role in _IGNORED_ROLES and not is_wanted


def _moves_sales(table: Table, column: str, columns: list[str]) -> bool:
    """Of a log's many figures, only a price, an offer, the takings and the like matter: the best of each role."""
    role = roles.role_of(column)
    if role not in (*roles.DRIVER_ROLES, "value") or not table.is_numeric(column):
        return False
    if role != "price" and not roles.is_exact(column):  # such as "Tax 1 Value"
        return False
    rivals = [other for other in roles.having(columns, role) if not table.is_empty(other) and table.is_numeric(other)]
    return column == rivals[0]


def _has_few_labels(table: Table, column: str) -> bool:
    role = roles.role_of(column)
    if role in ("status", "group"):
        return True
    return role in ("", "description") and len(table.coded(column).values) <= MOST_LABELS
