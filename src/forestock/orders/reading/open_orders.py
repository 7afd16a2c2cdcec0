"""Orders that are still to come, less the parts that have arrived."""

from typing import Any

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints, filled
from forestock.demand.calendar import Calendar
from forestock.demand.reading.keys import identify, shared_columns, unmatched
from forestock.messages import Note, count
from forestock.orders.items import NO_ORDERS, OpenOrders
from forestock.orders.reading import columns
from forestock.orders.reading.columns import listed
from forestock.tables import UNKNOWN, Dialect, Table, read_table, roles


def read_open_orders(labels: pl.DataFrame, today: Calendar, options: Any, notes: list[Note]) -> OpenOrders:
    table = read_table(options["open_orders"], Dialect.beside(options), "the open orders")
    if not len(table):
        return NO_ORDERS
    outstanding = columns.find(table, "outstanding")
    header = outstanding or columns.need(table, "quantity", "Name the column of units ordered quantity.")
    table, theirs, row, place = columns.with_keys(table, labels, header)
    if (place < 0).all() and (len(place) > 1 or UNKNOWN in theirs.to_numpy()):  # everything would be ordered again
        raise unmatched(table, theirs)
    quantity = columns.numbers(table, header)
    if (bad := ~(quantity >= 0)).any():
        cause = f'"{header}" is empty or negative ({bad.sum():,} in all).'
        raise table.error(cause, "Give each open order its units, or remove the row.", bad.argmax())
    placed, due = (columns.periods(table, columns.find(table, name), today) for name in ("ordered", "due"))
    if (bad := np.isnan(placed) & np.isnan(due)).any():
        cause = f"This open order has no date ({bad.sum():,} in all)."
        raise table.error(
            cause, "Give it the day it was placed under ordered, or its delivery under due.", bad.argmax()
        )
    if (bad := due < placed).any():
        cause = f"This open order is due before it was placed ({bad.sum():,} in all)."
        raise table.error(cause, "Correct one of the two dates.", bad.argmax())
    item, left = place[row], quantity
    if not outstanding:
        received = filled(columns.numbers(table, columns.find(table, "received")))
        arrived, under_way = _logged(table, item, placed, labels, today, options)
        # If the log shows more than the order, the order's quantity is already what is left.
        left = np.minimum(quantity, np.maximum(quantity, arrived + under_way) - np.maximum(received, arrived)).clip(0)
    notes += table.notes
    if (place < 0).any():
        text = f"Open orders for items without sales are left out: {listed(theirs, place < 0)}."
        notes.append(Note("open orders", text, "--open-orders"))
    if (partly := left < quantity).any():
        text = f"{count(int(partly.sum()), 'open order')} delivered in part or whole, so only the rest counts as due."
        notes.append(Note("open orders", text, "--open-orders", lambda: table.places(partly)))
    orders = OpenOrders(item, left, filled(placed, -1).astype(int), due)
    return orders.take((item >= 0) & (left > 0))


def _logged(
    orders: Table, item: Ints, placed: Floats, labels: pl.DataFrame, today: Calendar, options: Any
) -> tuple[Floats, Floats]:
    """The units of each order that the shipment log shows as arrived, and as under way.

    A line is the order's if it has its number, or else its item and day.
    """
    nothing = np.zeros(len(orders)), np.zeros(len(orders))
    if "shipments" not in options:
        return nothing
    log = read_table(options["shipments"], Dialect.beside(options), "the shipments")
    quantity, arrived = columns.find(log, "quantity"), columns.find(log, "arrived")
    if not quantity or not arrived or not log.is_numeric(quantity):
        return nothing
    ours: dict[str, Any] = {"item": item}
    theirs: dict[str, Any] = {}
    on = shared_columns(log, labels.columns)
    if destination := columns.find(log, "destination"):
        on = dict.fromkeys(roles.having(labels.columns, "location")[:1], destination) | on
    if by_item := len(on) == labels.width:
        distinct, row = identify(log, [on[key] for key in labels.columns], like=labels)
        theirs["item"] = columns.place_in(labels, distinct)[row]
    if (mine := columns.find(orders, "shipment")) and (other := columns.find(log, "shipment")):
        ours["order"], theirs["order"] = orders.labels(mine).spread(), log.labels(other).spread()
    elif by_item and (sent := columns.find(log, "sent")):
        ours["order"], theirs["order"] = placed, columns.periods(log, sent, today)
    else:
        return nothing
    units, done = filled(columns.numbers(log, quantity)), columns.periods(log, arrived, today) < 0
    lines = (
        pl.DataFrame(theirs).with_columns(arrived=units * done, under_way=units * ~done).group_by(list(theirs)).sum()
    )
    # Several open rows that the log cannot tell apart are left as they are.
    found = pl.DataFrame(ours).join(lines, list(theirs), "left", maintain_order="left")
    found = found.select(pl.col("arrived", "under_way").fill_null(0) * pl.struct(list(theirs)).is_unique())
    return found["arrived"].to_numpy(), found["under_way"].to_numpy()
