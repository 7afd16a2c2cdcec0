"""What a planner should look at among a run's orders."""

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints, divide, filled
from forestock.orders import arrivals
from forestock.orders.items import Position
from forestock.pipeline.planning import Plan
from forestock.tables.calendar import Calendar
from forestock.workspace.review import exceptions_of

LIKELY = 0.5  # the chance from which a stock-out is pointed out
LATE = 0.9  # an order without a due date is late once this share of its lane's orders would have come


def find_exceptions(plan: Plan, price: Floats) -> pl.DataFrame:
    """Stock-outs that the order is too late or too small to prevent, overstock, and late shipments."""
    lines = plan.table.with_columns(series=plan.items).filter(pl.col("series") >= 0).sort("series")
    rate = plan.forecast.mean.mean(1)
    return pl.concat(
        [
            _stock_outs(lines, plan.today, rate, price),
            _overstock(lines, plan.position, rate, price),
            _late_orders(plan.position, price),
        ]
    )


def _stock_outs(lines: pl.DataFrame, today: Calendar, rate: Floats, price: Floats) -> pl.DataFrame:
    def period_of(column: str) -> Ints:
        return today.index(lines[column].fill_null(today.dates(0)[0]).to_numpy())

    runs_out = period_of("stockout_date_with")
    arrives = period_of("arrives")
    is_ended_by_the_order = (runs_out < arrives) & (lines["order"].to_numpy() > 0)
    periods_out = (np.where(is_ended_by_the_order, arrives, period_of("next_delivery")) - runs_out).clip(1)
    chance = lines["stockout_chance_with"].to_numpy()
    likely = np.flatnonzero((chance >= LIKELY) & lines["on_hand"].is_not_null().to_numpy())
    return exceptions_of("stock-out", likely, (chance * periods_out * rate)[likely], chance[likely], price)


def _overstock(lines: pl.DataFrame, position: Position, rate: Floats, price: Floats) -> pl.DataFrame:
    held = (lines["on_hand"] + lines["on_order"]).to_numpy()
    high_demand = lines["demand_p90"].to_numpy()
    excess = np.where(held > 2 * high_demand + position.items.min_order, held - high_demand, 0)
    excess = np.maximum(excess, filled(lines["expected_waste"].to_numpy()).round())
    over = np.flatnonzero(excess > 0)
    return exceptions_of("overstock", over, excess[over], divide(held, rate)[over], price)


def _late_orders(position: Position, price: Floats) -> pl.DataFrame:
    orders = position.open
    usual = orders.placed + arrivals.lead_times(position.lanes, position.items.lane[orders.item], LATE)
    late = pl.DataFrame({"item": orders.item, "units": orders.quantity, "by": -filled(orders.due, usual)})
    late = late.filter(pl.col("by") > 0).group_by("item").agg(pl.sum("units"), pl.max("by")).sort("item")
    return exceptions_of("late", late["item"].to_numpy(), late["units"].to_numpy(), late["by"].to_numpy(), price)
