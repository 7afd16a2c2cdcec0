"""The door: stock, terms, lead times and open orders are checked and converted once, into OrderInputs."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints
from forestock.messages import InputError, Note, Term, Text, check_unused, count
from forestock.orders import arrivals
from forestock.orders.items import NO_ORDERS, YESTERDAY, Items, OpenOrders, Position
from forestock.orders.reading.columns import listed
from forestock.orders.reading.leads import fill_warnings, fills_of, lanes_of
from forestock.orders.reading.open_orders import read_open_orders
from forestock.orders.reading.stock import Stock, read_stock, units_of_items
from forestock.orders.settings import OrderSettings
from forestock.orders.weekdays import ANY_DAY
from forestock.stored import stored_as
from forestock.tables import UNKNOWN, Dialect, read_table
from forestock.tables.calendar import Calendar, weekday
from forestock.tables.units import unit_column


@stored_as(stock="stock", today="today", position="position", warnings="warnings")
@dataclass(frozen=True)
class OrderInputs:
    """An item for each series, in their order, and for each warehouse without sales; and the other stock rows."""

    stock: Stock
    today: Calendar  # period 0 starts with the order
    position: Position
    warnings: dict[str, Bools]  # for each warning that a plan's line may carry, the items that have it


def weekdays_of(today: Calendar) -> Ints:
    """The weekday of each period of the coming week, with Monday as 0."""
    return weekday(today.starts(np.arange(today.grain.week)))


def read_order_inputs(
    labels: pl.DataFrame, series: pl.DataFrame, today: Calendar, settings: OrderSettings, notes: list[Note]
) -> OrderInputs:
    """`labels` are the keys of each series, and `series` the attributes of those that have sales."""
    check_unused(labels.columns, ["supplier", "on_hand"])
    table = None if settings.stock is None else read_table(settings.stock, settings.dialect, "the stock")
    sold_in = _sales_units(series.drop(labels.columns), max(len(labels), 1))
    stock, on_order = read_stock(table, labels, sold_in, today, settings, notes)
    labels = stock.labels
    sold_in = units_of_items(sold_in, stock.items.source)
    items = _drop_needless_delivery_days(stock.items, today, notes)

    lacks_lead_time = np.isnan(stock.lead_time)
    if settings.shipments is None and lacks_lead_time.any():
        raise InputError(
            Text("There is no lead time for {items}.", items=listed(labels, lacks_lead_time)),
            Text("Give --lead-time N, a lead_time column in the stock file, or a log with --shipments."),
        )
    lanes = lanes_of(stock, labels, today, settings, notes)
    fill = fills_of(stock, today, settings, notes)

    open_orders = NO_ORDERS
    if settings.open_orders is not None:
        pack_size = np.where(items.pack_size > 0, items.pack_size, np.nan)
        open_orders = read_open_orders(labels, today, pack_size, sold_in, settings, notes)
    open_orders += _orders_only_in_stock_file(on_order, open_orders, labels, notes)

    position = Position(
        items=replace(items, lane=lanes.lane, fill=fill),
        lots=stock.lots,
        open=open_orders,
        lanes=lanes.chances,
        weekdays=weekdays_of(today),
        backorders=settings.backorders,
        overflow_risk=settings.overflow_risk,
        budget=settings.budget,
    )
    warnings = stock.warnings | {
        **lanes.warnings,
        **fill_warnings(fill),
        "overdue order": _find_overdue_items(position, labels, notes),
    }
    return OrderInputs(stock, today, position, warnings)


def _sales_units(attributes: pl.DataFrame, series: int) -> pl.Series:
    """The unit that each series is sold in, where the sales or the attributes name it, and null elsewhere."""
    column = unit_column(read_table(attributes, Dialect())) if attributes.width else None
    units = attributes[column].cast(pl.String).replace(UNKNOWN, None) if column else pl.Series([], dtype=pl.String)
    return units.extend_constant(None, series - len(units))


def _drop_needless_delivery_days(items: Items, today: Calendar, notes: list[Note]) -> Items:
    """A period of a week or more has every weekday in it."""
    if today.grain.week > 1 or (items.delivery_days == ANY_DAY).all():
        return items
    text = Text("Delivery days make no difference to a plan by {period}.", period=Term(today.every))
    notes.append(Note("delivery days", text, "--every"))
    return replace(items, delivery_days=np.full(len(items), ANY_DAY))


def _orders_only_in_stock_file(
    on_order: Floats, listed_orders: OpenOrders, labels: pl.DataFrame, notes: list[Note]
) -> OpenOrders:
    """What the stock file has on order beyond what the open orders list. Having no date, it counts as yesterday's."""
    unlisted = on_order - listed_orders.totals(len(on_order))
    has_unlisted = unlisted > 1e-9
    if has_unlisted.any():
        text = Text(
            "What the stock file has on order or in transit is taken as just ordered: {items}.",
            items=listed(labels, has_unlisted),
        )
        notes.append(Note("open orders", text, "--open-orders"))
    item = np.flatnonzero(has_unlisted)
    return OpenOrders(item, unlisted[item], placed=np.full(len(item), YESTERDAY), due=np.full(len(item), np.nan))


def _find_overdue_items(position: Position, labels: pl.DataFrame, notes: list[Note]) -> Bools:
    """The items with an open order that has outlasted every likely lead time."""
    is_overdue = arrivals.overdue(position) > 0
    has_overdue = np.bincount(position.open.item[is_overdue], minlength=len(position.items)) > 0
    if is_overdue.any():
        text = Text(
            "{orders} overdue, and taken to need up to as long again: {items}.",
            orders=count(is_overdue.sum(), "open order"),
            items=listed(labels, has_overdue),
        )
        notes.append(Note("overdue", text, "--open-orders"))
    return has_overdue
