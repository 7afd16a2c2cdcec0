"""Constraints that items share: a budget, and suppliers' minimums. Money goes where a unit earns most."""

from dataclasses import dataclass, replace

import numpy as np

from forestock.arrays import Bools, Floats, divide
from forestock.orders.costs import Costs
from forestock.orders.items import Columns, Items, packs_down, packs_up
from forestock.orders.policy import BUDGET, SUPPLIER, Choice

# Rungs lie closest around the item's own order, where the last money is gained or given up.
BELOW = 1 - np.linspace(1, 0, 13) ** 1.5
ABOVE = np.geomspace(1 / 64, 16, 11)
TRIALS = 40  # under a budget, more suppliers with minimums than this are tried in groups


@dataclass(frozen=True)
class CostSteps(Columns):
    """Items by rungs: orders that each item's own constraints allow, rising from nothing, and their costs."""

    order: Floats
    cost: Floats


def cost_steps_of(costs: Costs, choice: Choice, usual: Floats, upwards: bool, shared: bool) -> CostSteps:
    """`usual` is the mean demand until the next delivery. Items that share no constraint need no costs."""
    items = costs.items
    pack, order, minimum = items.pack_size[:, None], choice.order[:, None], items.min_order[:, None]
    rungs = [np.zeros_like(order), np.minimum(minimum + packs_up(BELOW * (order - minimum), pack), order)]
    if upwards:
        # The last rung meets the supplier's minimum alone.
        more = np.c_[ABOVE * usual[:, None], items.supplier_minimum / np.maximum(items.unit_cost, 1e-9)]
        more = np.maximum(order + packs_up(np.sort(more), pack), minimum)
        rungs.append(np.minimum(np.c_[np.maximum(order, minimum), more], choice.most[:, None]))
    orders = np.hstack(rungs)
    return CostSteps(orders, np.column_stack([costs(rung) for rung in orders.T]) if shared else 0 * orders)


@dataclass(frozen=True)
class Steps(Columns):
    """From one rung to the next, the best buy first."""

    item: np.ndarray
    units: Floats
    cost: Floats  # what it adds to the expected cost
    money: Floats
    wanted: Bools  # it lies within the item's own order
    whole: Bools  # it is a minimum order, and cannot be split


def _steps(items: Items, choice: Choice, ladders: CostSteps) -> Steps:
    units, cost = np.diff(ladders.order), np.diff(ladders.cost)
    real = units > items.pack_size[:, None] / 2
    wanted = ladders.order[:, 1:] < (choice.order + items.pack_size / 2)[:, None]
    rank = np.where(real, divide(cost, units * np.maximum(items.unit_cost, 1e-9)[:, None], 0), -np.inf)
    rank = np.maximum.accumulate(rank, 1)  # an item's steps stay in order, whatever rounding did
    item, rung = np.nonzero(real)
    steps = Steps(
        item, units[real], cost[real], units[real] * items.unit_cost[item], wanted[real], ladders.order[item, rung] == 0
    )
    return steps.take(np.lexsort((rank[real], ~steps.wanted)))


def _to_minimums(items: Items, steps: Steps) -> Floats:
    """The units of each step that bring its supplier to the minimum at the least cost."""
    supplier = items.supplier[steps.item]
    order = np.argsort(supplier, kind="stable")
    spent = np.r_[0, steps.money[order].cumsum()]
    before = np.empty(len(steps))
    before[order] = spent[:-1] - spent[np.searchsorted(supplier[order], supplier[order])]
    lacking = (items.supplier_minimum[steps.item] * (1 - 1e-9) - before).clip(0)
    part = packs_up(divide(lacking, items.unit_cost[steps.item], 0), items.pack_size[steps.item])
    return np.where(steps.whole, steps.units * (lacking > 0), np.minimum(part, steps.units))


def _within(items: Items, steps: Steps, units: Floats, budget: float) -> Floats:
    """As many of these units as the budget buys, in order."""
    price, pack = items.unit_cost[steps.item], items.pack_size[steps.item]
    fits = (units * price).cumsum() <= budget * (1 + 1e-12)
    taken = units * fits
    left, rest = budget - taken @ price, np.flatnonzero(~fits & (units > 0))
    # What is left over goes to whatever still fits. An item that has to skip a step stops there.
    smallest = np.where(steps.whole, units, pack) * price
    stopped = np.zeros(len(items), bool)
    stopped[steps.item[rest[smallest[rest] > left]]] = True
    for step in rest[~stopped[steps.item[rest]]].tolist():
        if smallest[step] > left or stopped[steps.item[step]]:
            stopped[steps.item[step]] = True
        else:
            taken[step] = min(packs_down(left / max(price[step], 1e-9), pack[step]), units[step])
            left -= taken[step] * price[step]
    return np.asarray(taken)


def share(items: Items, choice: Choice, ladders: CostSteps, budget: float) -> Choice:
    """A supplier's order is filled up to its minimum, or left for the next round if that costs less."""
    steps, suppliers = _steps(items, choice, ladders), items.supplier.max(initial=0) + 1
    supplier, price = items.supplier[steps.item], items.unit_cost[steps.item]

    def summed(values: Floats) -> Floats:
        return np.asarray(np.bincount(supplier, values, suppliers), float)

    least = np.zeros(suppliers)
    least[items.supplier] = items.supplier_minimum
    forced = _to_minimums(items, steps)
    free = (steps.units - forced) * steps.wanted
    promised = summed(steps.wanted & (items.service_level == items.service_level)[steps.item]) > 0
    reachable = summed(forced * price) >= least * (1 - 1e-6)
    gain = -summed((forced + free) / steps.units * steps.cost)
    buying = (
        reachable & (summed(steps.wanted * 1.0) > 0) & (promised | (gain > 0) | (summed(forced * ~steps.wanted) == 0))
    )

    def bought(buying: Bools) -> Floats:
        fixed = forced * buying[supplier]
        return np.asarray(fixed + _within(items, steps, free * buying[supplier], budget - fixed @ price))

    taken = (forced + free) * buying[supplier]
    uncut = np.bincount(steps.item, taken, len(items))
    if taken @ price > budget * (1 + 1e-12):
        # Minimums are bought whole, best first, for as long as they beat what the money would buy elsewhere.
        entry = summed(forced * price)
        waiting = np.flatnonzero(buying & (least > 0))
        waiting = waiting[
            np.argsort(summed(forced / steps.units * steps.cost)[waiting] / entry[waiting], kind="stable")
        ]
        buying[waiting] = False
        taken = bought(buying)
        if len(waiting) > TRIALS:
            waiting = waiting[: max(np.searchsorted(entry[waiting].cumsum(), budget), TRIALS)]
        for some in np.array_split(waiting, min(len(waiting), TRIALS)) if len(waiting) else ():
            trying = buying | np.isin(np.arange(suppliers), some)
            if entry[trying].sum() <= budget and ((trial := bought(trying)) - taken) / steps.units @ steps.cost < 0:
                buying, taken = trying, trial
    order = packs_down(np.bincount(steps.item, taken, len(items)) + items.pack_size / 2, items.pack_size)
    bound = np.where(np.abs(uncut - choice.order) > items.pack_size / 2, SUPPLIER, choice.bound)
    bound = np.where(order < uncut - items.pack_size / 2, BUDGET, bound)
    conflict = choice.conflict | (~reachable[items.supplier] & (choice.order > 0))
    return replace(choice, order=order, bound=bound, conflict=conflict)
