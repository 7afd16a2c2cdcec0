"""What an order of any size would cost, read off one projection of the stock without it.

On each path, the q-th unit of the order is sold once the demand that would otherwise go unmet, counted from the order's
arrival, reaches q. So those running sums say how long each unit is held and whether it is needed in its cycle.

Say that 0, 4 and 5 units would be missing in the three periods of a cycle, so that the sums are 0, 4 and 9. An order
of 6 leaves 6, 2 and 0 units at the periods' ends, which cost 8 times the holding cost, and 9 - 6 sales are lost.
A seventh unit would be held for two periods, and would save one of those sales.
"""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Bools, Floats, Ints, divide
from forestock.orders.fills import shares_to_size_for
from forestock.orders.items import Items
from forestock.orders.projection import accumulate, in_period, period_axis
from forestock.orders.simulation import StockSimulation, periods_after_cycle

LONGEST_STAY = 50  # cycles for which a unit that nobody wants any more is held
USEFUL_DEVIATIONS = 2  # the next cycle could use its mean demand and so many standard deviations
NEVER_REACHED = np.float32(np.inf)  # a threshold that no order exceeds

# These fit the best fixed `_share_really_saved` in simulations of steady demand.
KNOCK_ON_WEIGHT = 1.6
KNOCK_ON_POWER = 0.15


@dataclass(frozen=True)
class Costs:
    """The expected cost of each item's order, as a convex function of its size.

    It is made of thresholds on that size, with items and samples as their last two axes.
    """

    items: Items
    has_cycle: Bools  # items by samples: the order is not overtaken
    expires_in_cycle: Bools  # for each item: the order is likely to expire before the next one comes
    held_beyond: Floats  # for each period of the cycle: units beyond this are in stock at its end
    needed: Floats  # units up to this save a sale in the cycle, or with backorders in each of its periods
    worth_of_sale: Floats  # for each item: what saving one is worth
    surplus_beyond: Floats  # units beyond this outlast a fall in demand after the cycle
    later_rate: Floats  # items by 1: the demand in a period then, at which the surplus is sold
    wasted_beyond: Floats | None  # units beyond this expire; None if no item has a shelf life
    arriving: Floats  # items by samples, or by 1: the share of the order that does. The thresholds are on that much

    def expected(self, order: Floats) -> Floats:
        """For each item, the cost of this order."""
        size = order.astype(np.float32)[:, None] * self.arriving
        held_in_cycle = _sum_positive(size - self.held_beyond)
        # The surplus runs down evenly, but no unit is charged for more than the longest stay.
        surplus = (size - self.surplus_beyond).clip(0)
        sold_later = np.minimum(surplus, self._longest_stay * self.later_rate)
        held_later = _sum_positive(sold_later**2 / (2 * self.later_rate) + (surplus - sold_later) * self._longest_stay)
        missing = _sum_positive(self.needed - size)

        cost = self.items.holding_cost * (held_in_cycle + held_later) + self.worth_of_sale * missing
        if self.wasted_beyond is not None:
            cost += self.items.waste_cost * _sum_positive(size - self.wasted_beyond)
        return np.asarray(cost / self._samples)

    def slope(self, order: Floats) -> Floats:
        """For each item, what one more unit adds to the cost of this order."""
        size = order.astype(np.float32)[:, None] * self.arriving
        periods_held = _count_true(self.held_beyond < size, self.arriving)
        sales_saved = _count_true(self.needed > size, self.arriving)
        surplus = (size - self.surplus_beyond).clip(0)
        periods_held_later = (np.minimum(surplus / self.later_rate, self._longest_stay) * self.arriving).sum(1)

        slope = self.items.holding_cost * periods_held - self.worth_of_sale * sales_saved
        slope += self.items.holding_cost * periods_held_later
        if self.wasted_beyond is not None:
            slope += self.items.waste_cost * _count_true(self.wasted_beyond < size, self.arriving)
        return np.asarray(slope / self._samples)

    def order_without_shortage(self) -> Floats:
        """Items by samples: the smallest order that gets through its cycle."""
        return (self.needed if self.needed.ndim == 2 else self.needed.max(0)) / self.arriving

    @property
    def _samples(self) -> int:
        return int(self.has_cycle.shape[1])

    @property
    def _longest_stay(self) -> Floats:
        """Items by 1, in periods."""
        return (LONGEST_STAY * self.items.review[:, None]).astype(np.float32)


def _count_true(mask: Bools, weights: Floats) -> Floats:
    """For each item, over the samples by their weights, and over the periods if there is such an axis."""
    if mask.ndim == 3:  # the narrowest type that holds the count is the quickest
        mask = mask.view(np.uint8).sum(0, dtype=np.uint8 if len(mask) < 256 else np.uint16)
    return np.asarray(mask.sum(1, dtype=np.int32) * weights[:, 0] if weights.shape[1] == 1 else (mask * weights).sum(1))


def _sum_positive(values: Floats) -> Floats:
    """For each item, over the samples, and over the periods if there is such an axis."""
    values = np.maximum(values, 0)
    if values.ndim == 3:
        values = values.sum(0)
    return np.asarray(values.sum(1, dtype=float))


def find_costs(simulation: StockSimulation) -> Costs:
    items = simulation.position.items
    backorders = simulation.position.backorders
    arrives, following = simulation.serving
    has_cycle = arrives < following
    expires = simulation.cycle.arrives + simulation.life[:, None]  # the first period in which the order cannot be sold

    # The order changes nothing before its earliest arrival, so these arrays start with that period.
    first = min(int(arrives.min()), simulation.periods - 1)
    period = period_axis(first, simulation.periods)
    has_arrived = period >= arrives
    unmet_so_far = simulation.without.short[first:] * has_arrived
    if not simulation.owes:  # what is owed is a running sum already
        accumulate(unmet_so_far)

    # The order serves from its arrival until the next delivery, or until it expires.
    end = np.minimum(following, expires).astype(np.int16)
    length = max(int(end.max()) - first, 1)
    is_serving = has_arrived[:length] & (period[:length] < end)
    last = (end - 1 - first).clip(0)
    unmet_by_end = in_period(unmet_so_far, last) * (arrives < end)
    felt_so_far = simulation.felt(unmet_so_far[:length])

    # What is left displaces the next order at no cost, unless demand falls and the next cycle cannot use it all.
    rate, later_rate = _demand_rates(simulation)
    other_stock_at_end = in_period(simulation.without.stock[first:], last)
    room_in_next_cycle = (_useful_in_next_cycle(simulation, rate, later_rate) - other_stock_at_end).clip(0)
    may_linger = has_cycle & (later_rate < rate) & (expires > following)
    surplus_beyond = np.where(may_linger, unmet_by_end + room_in_next_cycle, np.inf).astype(np.float32)

    wasted_beyond = None
    if items.is_perishable.any():
        unmet_by_expiry = in_period(unmet_so_far, (expires - 1 - first).clip(0, len(unmet_so_far) - 1))
        sold_in_time = unmet_by_expiry + _unmet_past_projection(simulation, expires, later_rate)
        wasted_beyond = np.where(items.is_perishable[:, None], sold_in_time, np.inf).astype(np.float32)

    return Costs(
        items,
        has_cycle=has_cycle,
        expires_in_cycle=2 * (expires < following).sum(1) > has_cycle.sum(1),
        held_beyond=np.where(is_serving, felt_so_far, NEVER_REACHED),
        needed=felt_so_far * is_serving if backorders else simulation.felt(unmet_by_end),
        worth_of_sale=items.shortage_cost if backorders else items.shortage_cost * _share_really_saved(simulation),
        surplus_beyond=surplus_beyond,
        later_rate=np.maximum(later_rate, np.float32(1e-9)),
        wasted_beyond=wasted_beyond,
        arriving=shares_to_size_for(items.fill),
    )


def _demand_rates(simulation: StockSimulation) -> tuple[Floats, Floats]:
    """Items by 1: the mean demand in a period of the usual cycle, and in a period of the time after it."""
    start = np.rint(simulation.cycle.arrives.mean(1)).astype(int)
    stop = np.rint(simulation.cycle.following.mean(1)).astype(int)
    start = np.minimum(start, stop - 1).clip(0)
    edges = np.column_stack([start, stop, stop + periods_after_cycle(simulation.position)])
    demand_before = np.pad(simulation.mean_demand.cumsum(1, dtype=float), ((0, 0), (1, 0)))
    demand_between_edges = np.diff(np.take_along_axis(demand_before, edges, 1))
    rates = (demand_between_edges / np.diff(edges).clip(1)).astype(np.float32)
    return rates[:, :1], rates[:, 1:]


def _useful_in_next_cycle(simulation: StockSimulation, rate: Floats, later_rate: Floats) -> Floats:
    """Items by 1: a high demand until the next delivery, scaled to the rate that follows."""
    demand = simulation.demand_to_cover
    high = demand.mean(1, keepdims=True) + USEFUL_DEVIATIONS * demand.std(1, keepdims=True)
    return np.asarray((high + simulation.position.items.unit[:, None]) * divide(later_rate, rate, 1))


def _unmet_past_projection(simulation: StockSimulation, expires: Ints, later_rate: Floats) -> Floats:
    """Items by samples: the demand from the projection's end until the order expires, less the stock that is left.

    Each path sells on at a pace between its own and the forecast's.
    """
    demand = simulation.demand_to_cover
    usual = demand.mean(1, keepdims=True)
    # A few units more, so that a path without a sale is not taken for one that never sells.
    pull_to_usual = (3 * simulation.position.items.unit[:, None] + 0.5 * usual).astype(np.float32)
    periods_left = (expires - simulation.periods).clip(0)
    later_demand = periods_left * later_rate * (demand + pull_to_usual) / (usual + pull_to_usual)
    return np.asarray((later_demand - simulation.without.stock[-1]).clip(0))


def _share_really_saved(simulation: StockSimulation) -> Floats:
    """For each item, the share of a lost sale's cost that one more unit really saves.

    A unit that is sold in this cycle is missing in the next, and the next order is placed before that is known. The
    longer the lead time beside the cycle, and the more that errors persist, the likelier it is that a cycle that runs
    out is followed by another.
    """
    items = simulation.position.items
    arrives, following = simulation.cycle
    onward = simulation.onward_time
    lead_time_share = (arrives.mean(1) + onward) / (following.mean(1) + onward).clip(1)
    persisting = simulation.persisting * (arrives > 0).mean(1)
    unforeseen = 1 - (1 - lead_time_share) * (1 - persisting)
    holding_for_cycle = items.holding_cost * items.review
    chance_of_stockout = holding_for_cycle / (holding_for_cycle + items.shortage_cost)  # at the newsvendor's order
    chance_of_demand = (simulation.demand_to_cover > 0).mean(1)
    knock_on = KNOCK_ON_WEIGHT * unforeseen**2 * chance_of_stockout**KNOCK_ON_POWER * chance_of_demand
    return np.asarray(1 / (1 + knock_on))
