"""What a policy achieved in a replay: its costs, its service and its stock."""

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, divide, filled, mean
from forestock.orders.items import NEVER
from forestock.orders.network.tree import gathered
from forestock.orders.playing import PolicyRun, Script


def record(run: PolicyRun) -> pl.DataFrame:
    """A row for each item, which `summary` adds up."""
    items = run.script.position.items
    # Until its first delivery, an item's stock owes nothing to the policy.
    counted = np.arange(len(run.stock))[:, None] >= _deliveries(run.script).min(0)

    def total(values: Floats) -> Floats:
        return np.asarray((values * counted).sum(0, dtype=float))

    def if_priced(cost: Floats) -> Floats:
        return np.where(items.priced, cost, np.nan)

    cycles, stockouts = _count_cycles(run)
    order_variance, demand_variance = _variances(run)
    columns = {
        "holding_cost": if_priced(items.holding_cost * total(run.stock)),
        "shortage_cost": if_priced(items.shortage_cost * total(run.short)),
        "waste_cost": if_priced(items.waste_cost * total(run.waste)),
        "transfer_cost": if_priced(filled(items.transfer_cost) * run.moved_in),
        "demand": total(run.script.demand),
        "missed": total(np.minimum(run.short, run.script.demand)),  # what is owed for long is missed only once
        "waste": total(run.waste),
        "stock": divide(total(run.stock), counted.sum(0), 0),
        "cycles": cycles,
        "stockouts": stockouts,
        "order_variance": order_variance,
        "demand_variance": demand_variance,
    }
    return pl.DataFrame(columns, nan_to_null=True)


def _count_cycles(run: PolicyRun) -> tuple[Ints, Ints]:
    """For each item, the cycles that ended within the replay, and those of them that had a stock-out."""
    items = run.script.position.items
    periods = len(run.script.demand)
    # An order's cycle runs from its arrival to that of the first later order.
    arrives = _deliveries(run.script)
    earliest_from_here = np.minimum.accumulate(arrives[::-1])[::-1]
    following = np.vstack([earliest_from_here[1:], np.full((1, len(items)), NEVER)])
    is_cycle = (arrives < following) & (following <= periods) & items.sells

    short_periods_before = _sums_before(run.short > items.unit / 4)
    at_start = np.take_along_axis(short_periods_before, arrives.clip(0, periods), 0)
    at_end = np.take_along_axis(short_periods_before, following.clip(0, periods), 0)
    return is_cycle.sum(0), (is_cycle & (at_end > at_start)).sum(0)


def _variances(run: PolicyRun) -> tuple[Floats, Floats]:
    """For each item, that of its orders, and that of its or its stores' demand in the review period before each."""
    script = run.script
    period = script.periods
    last_review = (period[:, None] - script.position.items.review).clip(0)
    demand_before = _sums_before(gathered(script.position.items.source, script.demand.T).T)
    demand_since_review = demand_before[period] - np.take_along_axis(demand_before, last_review, 0)
    # The first order only makes up for the first stock.
    is_steady = script.placing & (script.placing.cumsum(0) > 1)

    def variance(values: Floats) -> Floats:
        by_item = np.where(is_steady, values, np.nan).T
        return mean((by_item - mean(by_item, keepdims=True)) ** 2)

    return variance(run.orders), variance(demand_since_review)


def _deliveries(script: Script) -> Ints:
    """As the script's `arrives`, but NEVER where the item does not order."""
    return np.where(script.placing, script.arrives, NEVER)


def _sums_before(values: Floats | Bools) -> Floats:
    """Periods by items, and one more period: the sum of all earlier ones."""
    return np.pad(values.cumsum(0), ((1, 0), (0, 0)))


def summary() -> list[pl.Expr]:
    """The figures of any group of records. A cost is null if no item has costs of its own."""

    def cost(name: str) -> pl.Expr:
        return pl.when(pl.col(name).count() > 0).then(pl.sum(name))

    figures = {
        "cost": cost("holding_cost") + cost("shortage_cost") + cost("waste_cost") + cost("transfer_cost"),
        "holding_cost": cost("holding_cost"),
        "shortage_cost": cost("shortage_cost"),
        "fill_rate": 1 - pl.sum("missed") / pl.sum("demand"),
        "service_level": 1 - pl.sum("stockouts") / pl.sum("cycles"),
        "stock": pl.sum("stock"),
        "waste": pl.sum("waste"),
        "bullwhip": pl.when(pl.sum("demand_variance") > 0).then(pl.sum("order_variance") / pl.sum("demand_variance")),
    }
    return [figure.fill_nan(None).round(4).alias(name) for name, figure in figures.items()]
