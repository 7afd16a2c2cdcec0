"""What the shipment log knows of each open order."""

from typing import NamedTuple

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints, filled
from forestock.orders.reading.columns import figures, read_periods
from forestock.orders.reading.keyed import find_labels
from forestock.orders.settings import OrderSettings
from forestock.tables import Table, read_table, roles
from forestock.tables.calendar import Calendar
from forestock.tables.keys import identify, shared_columns
from forestock.tables.schema import SCHEMA
from forestock.transit.columns import find_roles

ORDERS = SCHEMA["open_orders"]


class Shipped(NamedTuple):
    """Units, for each row of the open orders."""

    arrived: Floats
    under_way: Floats


def read_shipped(
    orders: Table, item: Ints, placed: Floats, labels: pl.DataFrame, today: Calendar, settings: OrderSettings
) -> Shipped:
    """A line of the log belongs to an order if it has its number, or else its item and day.

    `item` and `placed` are those of each row of the orders, and `labels` the keys of each series.
    """
    nothing = Shipped(np.zeros(len(orders)), np.zeros(len(orders)))
    if settings.shipments is None:
        return nothing
    log = read_table(settings.shipments, settings.dialect, "the shipments")
    log_columns = find_roles(log, {}, {})
    quantities = [column for column in figures(log, ORDERS["quantity"]) if column not in log_columns.values()]
    if not quantities or "arrived" not in log_columns:
        return nothing

    order_keys: dict[str, Ints | Floats | pl.Series] = {"item": item}
    log_keys: dict[str, Ints | Floats | pl.Series] = {}
    logged_item = _find_items(log, log_columns.get("destination"), labels)
    if logged_item is not None:
        log_keys["item"] = logged_item
    order_number = ORDERS["number"].first(orders.columns)
    logged_number = ORDERS["number"].first(log.columns)
    sent = log_columns.get("ready") or log_columns.get("departed")
    if order_number and logged_number:
        order_keys["order"] = orders.labels(order_number).spread()
        log_keys["order"] = log.labels(logged_number).spread()
    elif logged_item is not None and sent:
        order_keys["order"] = placed
        log_keys["order"] = read_periods(log, sent, today)
    else:
        return nothing

    units = filled(log.strict_numbers(quantities[0]))
    has_arrived = read_periods(log, log_columns["arrived"], today) < 0
    keys = list(log_keys)
    lines = pl.DataFrame(log_keys).with_columns(arrived=units * has_arrived, under_way=units * ~has_arrived)
    joined = pl.DataFrame(order_keys).join(lines.group_by(keys).sum(), keys, "left", maintain_order="left")
    # Several open rows that the log cannot tell apart are left as they are.
    joined = joined.select(pl.col("arrived", "under_way").fill_null(0) * pl.struct(keys).is_unique())
    return Shipped(joined["arrived"].to_numpy(), joined["under_way"].to_numpy())


def _find_items(log: Table, destination: str | None, labels: pl.DataFrame) -> Ints | None:
    """The series of each line of the log, or -1; None if the log lacks one of the keys."""
    key_columns = shared_columns(log, labels.columns)
    locations = roles.having(labels.columns, "location")
    if destination is not None and locations:
        key_columns.setdefault(locations[0], destination)
    if len(key_columns) < labels.width:
        return None
    logged_labels, label_of_row = identify(log, [key_columns[key] for key in labels.columns], like=labels)
    return find_labels(labels, logged_labels)[label_of_row]
