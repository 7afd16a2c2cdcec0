"""What the shipment log knows of each open order."""

from typing import Any

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints, filled
from forestock.orders.reading import columns
from forestock.orders.settings import OrderSettings
from forestock.tables import Table, read_table, roles
from forestock.tables.calendar import Calendar
from forestock.tables.keys import identify, shared_columns
from forestock.tables.schema import SCHEMA
from forestock.transit.columns import find_roles

ORDERS = SCHEMA["open_orders"]


def logged(
    orders: Table, item: Ints, placed: Floats, labels: pl.DataFrame, today: Calendar, settings: OrderSettings
) -> tuple[Floats, Floats]:
    """The units of each order that the shipment log shows as arrived, and as under way.

    A line is the order's if it has its number, or else its item and day.
    """
    nothing = np.zeros(len(orders)), np.zeros(len(orders))
    if settings.shipments is None:
        return nothing
    log = read_table(settings.shipments, settings.dialect, "the shipments")
    found = find_roles(log, {}, {})
    quantity = next((c for c in columns.figures(log, ORDERS["quantity"]) if c not in found.values()), None)
    if not quantity or "arrived" not in found:
        return nothing
    ours: dict[str, Any] = {"item": item}
    theirs: dict[str, Any] = {}
    on = shared_columns(log, labels.columns)
    if "destination" in found:
        on = dict.fromkeys(roles.having(labels.columns, "location")[:1], found["destination"]) | on
    if by_item := len(on) == labels.width:
        distinct, row = identify(log, [on[key] for key in labels.columns], like=labels)
        theirs["item"] = columns.place_in(labels, distinct)[row]
    if (mine := ORDERS["number"].first(orders.columns)) and (other := ORDERS["number"].first(log.columns)):
        ours["order"], theirs["order"] = orders.labels(mine).spread(), log.labels(other).spread()
    elif by_item and (sent := found.get("ready") or found.get("departed")):
        ours["order"], theirs["order"] = placed, columns.periods(log, sent, today)
    else:
        return nothing
    units, done = filled(columns.numbers(log, quantity)), columns.periods(log, found["arrived"], today) < 0
    lines = (
        pl.DataFrame(theirs).with_columns(arrived=units * done, under_way=units * ~done).group_by(list(theirs)).sum()
    )
    # Several open rows that the log cannot tell apart are left as they are.
    joined = pl.DataFrame(ours).join(lines, list(theirs), "left", maintain_order="left")
    joined = joined.select(pl.col("arrived", "under_way").fill_null(0) * pl.struct(list(theirs)).is_unique())
    return joined["arrived"].to_numpy(), joined["under_way"].to_numpy()
