"""What each supplier or depot can expect to ship: today's orders, and those that should follow."""

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints
from forestock.messages import check_unused
from forestock.orders.items import Position
from forestock.orders.plan import keys_of
from forestock.orders.planning import horizon_for
from forestock.orders.reading.supplied import repeating_steps
from forestock.tables import roles
from forestock.tables.calendar import Calendar


def expected_outbound(
    table: pl.DataFrame, items: Ints, position: Position, mean: Floats, today: Calendar
) -> pl.DataFrame:
    """A row for each supplier, product and order date, summed over locations, as far as the forecast reaches.

    `table` is the plan's, `items` has the item of each of its lines, and `mean` is the forecast of each item.
    A later order replaces the demand that its cycle adds, once any surplus is sold. It is an expectation, so it is not
    rounded to packs.
    """
    is_planned = (items >= 0) & table["order"].is_not_null().to_numpy()
    lines = table.filter(is_planned)
    item = items[is_planned]

    def column(values: pl.Series) -> Floats:
        return values.to_numpy()[:, None]

    order = column(lines["order"])
    need = column(lines["need"])
    surplus = column(lines["on_hand"] + lines["on_order"] - lines["demand_p90"]).clip(0)
    next_delivery = today.index(lines["next_delivery"].cast(pl.Datetime("us")).to_numpy())[:, None]
    review = position.items.review[item, None]

    steps = repeating_steps(mean.shape[1], horizon_for(position), len(position.weekdays))
    demand_before = np.pad(mean[item][:, steps].cumsum(1, dtype=float), ((0, 0), (1, 0)))
    period = np.arange(demand_before.shape[1] - next_delivery.max())
    covered_until = next_delivery + period // review * review  # by the orders up to each period
    added = np.take_along_axis(demand_before, covered_until, 1) - np.take_along_axis(demand_before, next_delivery, 1)
    lacking = np.where(need > 0, need, -surplus)
    ordered_so_far = np.where(period < review, order, np.maximum(lacking + added, order))
    ordered = np.diff(ordered_so_far, prepend=0)

    line, when = np.nonzero(period % review == 0)
    keys = keys_of(table)
    check_unused(keys, ["outbound"])
    by = ["supplier", *(key for key in keys if key not in roles.having(keys, "location"))]
    rows: pl.DataFrame = lines.select(by)[line].with_columns(today.dates(when), outbound=ordered[line, when])
    return rows.group_by(*by, "date").agg(pl.sum("outbound").round(2)).sort(*by, "date")
