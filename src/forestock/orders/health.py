"""How well the stock is placed: what of it is excess, dead or about to expire, and how fast it turns."""

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints, filled
from forestock.orders.expiry import demand_within, expected_expiry
from forestock.orders.items import Position
from forestock.orders.network.tree import depths, gathered, roots
from forestock.tables.calendar import Calendar

DEAD_AFTER = 182  # days without a sale
EXCESS_AFTER = 91  # days of sales that may be left at the next delivery
DAYS_IN_YEAR = 365.25
AMOUNTS = ("on_hand", "excess", "dead", "expiring")


def find_health(
    position: Position, mean: Floats, next_delivery: Ints, high_demand: Floats, unsold_for: Floats, today: Calendar
) -> pl.DataFrame:
    """For each item, in units. No unit counts twice: dead goes before expiring, and that before excess.

    `mean` is each item's forecast, and `high_demand` the 90% quantile of its demand until its `next_delivery`.
    `unsold_for` is the periods since its last sale, or since it started.
    """
    items = position.items
    days = today.grain.hours / 24  # in a period
    stock = items.on_hand.clip(0)
    root = roots(items.source)
    cost = filled(items.unit_cost, items.unit_cost[root])
    flow = gathered(items.source, mean * items.sells[:, None])
    unsold_for = gathered(items.source, np.where(items.sells, unsold_for, np.inf), np.minimum)
    # A seasonal product is not dead, if most of its stock is expected to sell in as long a time ahead.
    item = np.arange(len(items))
    will_sell = demand_within(flow, item, np.full(len(items), round(DEAD_AFTER / days)))
    dead = stock * ((unsold_for * days >= DEAD_AFTER) & (will_sell < stock / 2))
    expiring = np.minimum(expected_expiry(position, flow), stock - dead)

    later = demand_within(flow, item, next_delivery + round(EXCESS_AFTER / days)) - demand_within(
        flow, item, next_delivery
    )
    useful = high_demand + np.maximum(later, items.min_order)
    excess = np.floor((stock - dead - expiring - useful).clip(0) / items.unit) * items.unit
    columns = {"on_hand": stock, "excess": excess, "dead": dead, "expiring": expiring, "_flow": flow.mean(1) / days}
    return pl.DataFrame(columns | {"_cost": cost, "_tree": root, "_depth": depths(items.source)}, nan_to_null=True)


def without_sales(on_hand: pl.Series, unit_cost: pl.Series) -> pl.DataFrame:
    """The same for stock that has never sold, all of which is dead."""
    stock = on_hand.clip(0)
    table = pl.DataFrame({"on_hand": stock, "dead": stock, "_cost": unit_cost.fill_nan(None)})
    return table.with_columns(
        excess=0.0, expiring=0.0, _flow=0.0, _tree=pl.lit(-1, pl.Int64), _depth=pl.lit(0, pl.Int64)
    )


def summed_up(items: pl.DataFrame, by: list[str]) -> pl.DataFrame:
    """The health of each group of `items`, which are rows from `find_health` or `without_sales`, with their labels.

    Days of cover set a group's stock against what leaves the group, so a warehouse's sales count only once beside
    its stores'. They weigh items by their cost if all with stock have one, and otherwise by their units.
    """
    cost = pl.col("_cost")
    is_priced = items.select((cost.is_not_null() | (pl.col("on_hand") == 0)).all() & cost.is_not_null().any()).item()
    weight = cost.fill_null(0) if is_priced else pl.lit(1.0)
    is_topmost = pl.col("_depth") == pl.min("_depth").over("_tree", *by)
    items = items.with_columns(_held=pl.col("on_hand") * weight, _leaving=pl.col("_flow") * weight * is_topmost)

    units = [pl.sum(name).round(2) for name in AMOUNTS]
    values = [
        pl.when(cost.count() > 0).then((pl.col(name) * cost).sum().round(2)).alias(f"{name}_value") for name in AMOUNTS
    ]
    cover = pl.when(pl.sum("_leaving") > 0).then(pl.sum("_held") / pl.sum("_leaving"))
    turns = pl.when(pl.sum("_held") > 0).then(DAYS_IN_YEAR * pl.sum("_leaving") / pl.sum("_held"))
    figures = [*units, *values, cover.round(1).alias("days_of_cover"), turns.round(2).alias("turns")]
    if not by:
        return items.select(figures)
    at_stake = pl.sum_horizontal(f"{name}_value" if is_priced else name for name in AMOUNTS[1:])
    return items.group_by(by).agg(figures).sort(-at_stake, *by)
