"""The figures that justify an order: what is likely to happen with it, and without it."""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Bools, Floats, Ints, divide
from forestock.orders.arrivals import SAMPLES
from forestock.orders.items import Columns
from forestock.orders.policy import sample_quantile
from forestock.orders.projection import in_period, period_axis
from forestock.orders.simulation import StockSimulation


@dataclass(frozen=True)
class Figures(Columns):
    """A row for each item. Periods count from today, and are -1 where there is none."""

    arrives: Ints  # the median period in which the order does
    following: Ints  # and the next delivery
    demand: Floats  # the mean, from today until the next delivery
    low: Floats  # its 10% quantile
    high: Floats  # and its 90% quantile
    on_arrival: Floats  # the mean stock just before the order comes
    chance_without: Floats  # of running out before the next delivery, if nothing is ordered
    out_without: Ints  # the median period in which it then does
    chance_with: Floats  # the same two with the order
    out_with: Ints
    service: Floats  # the chance of no stock-out in the order's own cycle
    cost: Floats  # of that cycle
    lost_without: Floats  # the sales in that cycle that are lost if nothing is ordered
    waste: Floats  # as far as the stock is projected


def find_figures(simulation: StockSimulation, order: Floats) -> Figures:
    items = simulation.position.items
    arrives, following = simulation.cycle
    serving = simulation.serving
    without = simulation.without
    with_order = simulation.with_order(order)

    period = period_axis(0, simulation.periods)
    is_before_next = period < following
    is_in_cycle = (period < serving.following) & (period >= serving.arrives)
    cycles = (serving.arrives < serving.following).sum(1)  # samples in which the order is not overtaken

    def mean_total_in_cycle(values: Floats) -> Floats:
        return divide(np.einsum("tis,tis->i", values, is_in_cycle), cycles, 0)

    crumb = (items.unit[:, None] / 4).astype(np.float32)  # single precision leaves shortages that are none
    chance_without, out_without = _first_stockouts((without.short > crumb) & is_before_next)
    chance_with, out_with = _first_stockouts((with_order.short > crumb) & is_before_next)
    shortage = simulation.shortage(with_order)
    cycles_short = ((shortage > crumb) & is_in_cycle).any(0).sum(1)

    waste = np.zeros(len(items)) if with_order.waste is None else with_order.waste.sum(0).mean(1)
    cost = (
        items.holding_cost * mean_total_in_cycle(with_order.stock)
        + items.shortage_cost * mean_total_in_cycle(shortage)
        + items.waste_cost * waste
    )
    before_arrival = in_period(without.stock, (arrives - 1).clip(0, simulation.periods - 1))
    demand = np.sort(simulation.demand_to_cover, 1)
    return Figures(
        arrives=sample_quantile(arrives, 0.5).astype(int),
        following=sample_quantile(following, 0.5).astype(int),
        demand=demand.mean(1),
        low=demand[:, int(0.1 * SAMPLES)],
        high=demand[:, int(0.9 * SAMPLES)],
        on_arrival=np.where(arrives > 0, before_arrival, items.on_hand.clip(0)[:, None]).mean(1),
        chance_without=chance_without,
        out_without=out_without,
        chance_with=chance_with,
        out_with=out_with,
        service=1 - divide(cycles_short, cycles),
        cost=cost,
        lost_without=mean_total_in_cycle(simulation.shortage(without)),
        waste=waste,
    )


def _first_stockouts(is_short: Bools) -> tuple[Floats, Ints]:
    """For each item, the chance of running out, and the period by which half of that chance has come.

    `is_short` is periods by items by samples, and is overwritten.
    """
    has_run_out = is_short
    for period in range(1, len(has_run_out)):
        has_run_out[period] |= has_run_out[period - 1]
    # Periods by items. Counting bits, 64 at a time, is quicker than summing booleans.
    samples_out = np.bitwise_count(np.packbits(has_run_out, -1).view(np.uint64)).sum(-1, dtype=int)
    ever_out = samples_out[-1]
    median_period = (2 * samples_out >= ever_out).argmax(0)
    return ever_out / SAMPLES, np.where(ever_out > 0, median_period, -1)
