"""The door: stock, terms, lead times and open orders are checked and converted once, into OrderInputs."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints
from forestock.messages import InputError, Note, check_unused, count
from forestock.orders import arrivals
from forestock.orders.items import ANY_DAY, NO_ORDERS, OpenOrders, Position
from forestock.orders.reading.columns import listed
from forestock.orders.reading.leads import lanes_of
from forestock.orders.reading.open_orders import read_open_orders
from forestock.orders.reading.stock import Stock, read_stock
from forestock.orders.settings import OrderSettings
from forestock.stored import stored_as
from forestock.tables import UNKNOWN, Dialect, read_table
from forestock.tables.calendar import Calendar, weekday
from forestock.tables.units import unit_column


@stored_as(stock="stock", today="today", position="position", warnings="warnings")
@dataclass(frozen=True)
class OrderInputs:
    """An item for each series, in their order, and the stock rows that match none."""

    stock: Stock
    today: Calendar  # period 0 starts with the order
    position: Position
    warnings: dict[str, Bools]


def weekdays_of(today: Calendar) -> Ints:
    return weekday(today.starts(np.arange(today.grain.week)))


def read_order_inputs(
    labels: pl.DataFrame, series: pl.DataFrame, today: Calendar, settings: OrderSettings, notes: list[Note]
) -> OrderInputs:
    """`labels` are the keys of each series, and `series` the attributes of those that have sales."""
    check_unused(labels.columns, ["supplier", "on_hand"])
    table = read_table(settings.stock, settings.dialect, "the stock") if settings.stock is not None else None
    sold_in = _sales_units(series.drop(labels.columns), max(len(labels), 1))
    stock, on_order = read_stock(table, labels, sold_in, today, settings, notes)
    items, warnings = stock.items, dict(stock.warnings)
    if today.grain.week == 1 and (items.delivery_days != ANY_DAY).any():
        text = f"Delivery days make no difference to a plan by {today.every}."
        notes.append(Note("delivery days", text, "--every"))
        items = replace(items, delivery_days=np.full(len(items), ANY_DAY))
    if settings.shipments is None and np.isnan(stock.lead_time).any():
        raise InputError(
            f"There is no lead time for {listed(labels, np.isnan(stock.lead_time))}.",
            "Give --lead-time N, a lead_time column in the stock file, or a log with --shipments.",
        )
    lanes, lane, warnings["unknown supplier"] = lanes_of(stock, labels, today, settings, notes)
    open_ = NO_ORDERS
    if settings.open_orders is not None:
        pack_size = np.where(items.pack_size > 0, items.pack_size, np.nan)
        open_ = read_open_orders(labels, today, pack_size, sold_in, settings, notes)
    open_ += _only_in_stock_file(on_order, open_, labels, notes)
    position = Position(
        replace(items, lane=lane),
        stock.lots,
        open_,
        lanes,
        weekdays_of(today),
        settings.backorders,
        settings.overflow_risk,
        settings.budget,
    )
    late = arrivals.overdue(position) > 0
    warnings["overdue order"] = np.bincount(open_.item[late], minlength=len(items)) > 0
    if late.any():
        orders, names = count(int(late.sum()), "open order"), listed(labels, warnings["overdue order"])
        notes.append(
            Note("overdue", f"{orders} overdue, and taken to need up to as long again: {names}.", "--open-orders")
        )
    return OrderInputs(stock, today, position, warnings)


def _sales_units(attributes: pl.DataFrame, length: int) -> pl.Series:
    """The unit that each series is sold in, where the sales or the attributes name it."""
    column = unit_column(read_table(attributes, Dialect())) if attributes.width else None
    units = attributes[column].cast(pl.String).replace(UNKNOWN, None) if column else pl.Series([], dtype=pl.String)
    return units.extend_constant(None, length - len(units))


def _only_in_stock_file(
    on_order: Floats, listed_orders: OpenOrders, labels: pl.DataFrame, notes: list[Note]
) -> OpenOrders:
    """What the stock file has on order beyond what the open orders list. Having no date, it counts as yesterday's."""
    rest = on_order - listed_orders.totals(len(on_order))
    item = np.flatnonzero(rest > 1e-9)
    if len(item):
        text = (
            f"What the stock file has on order or in transit is taken as just ordered: {listed(labels, rest > 1e-9)}."
        )
        notes.append(Note("open orders", text, "--open-orders"))
    return OpenOrders(item, rest[item], np.full(len(item), -1), np.full(len(item), np.nan))
