"""What each supplier or depot can expect to ship: today's orders, and those that should follow."""

import numpy as np
import polars as pl

from forestock.messages import check_unused
from forestock.orders.plan import Plan
from forestock.tables import roles


def outbound(plan: Plan) -> pl.DataFrame:
    """A row for each supplier, product and order date, summed over locations, as far as the forecast reaches.

    A later order replaces the demand that its cycle adds, once any surplus is sold. It is an expectation, so it is not
    rounded to packs.
    """
    chosen = (plan.items >= 0) & plan.table["order"].is_not_null().to_numpy()
    lines, item, today = plan.table.filter(chosen), plan.items[chosen], plan.book.today
    order, need, held, high = (
        lines.select(column).to_series().to_numpy()[:, None]
        for column in ("order", "need", pl.col("on_hand") + pl.col("on_order"), "demand_p90")
    )
    following = today.index(lines["next_delivery"].cast(pl.Datetime("us")).to_numpy())[:, None]
    sums = np.pad(plan.forecast.mean[item].cumsum(1, dtype=float), ((0, 0), (1, 0)))
    period, review = np.arange(sums.shape[1] - following.max()), plan.position.items.review[item, None]
    added = np.take_along_axis(sums, following + period // review * review, 1) - np.take_along_axis(sums, following, 1)
    lacking = np.where(need > 0, need, np.minimum(high - held, 0))
    ordered = np.diff(np.where(period < review, order, np.maximum(lacking + added, order)), prepend=0)
    line, when = np.nonzero(period % review == 0)
    keys = plan.book.stock.labels.columns
    check_unused(keys, ["outbound"])
    by = ["supplier", *(key for key in keys if key not in roles.having(keys, "location"))]
    rows = lines.select(by)[line].with_columns(today.dates(when), outbound=ordered[line, when])
    return rows.group_by(*by, "date").agg(pl.sum("outbound").round(2)).sort(*by, "date")
