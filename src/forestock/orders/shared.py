"""Constraints that items share: a budget, and suppliers' minimums. Money goes where a unit earns most.

Each item offers a few sizes of order, with their expected costs. Going from one size to the next is a step, and the
steps of all items are ranked by the cost that they save for the money that they take. A supplier's minimum is reached
with its best steps, and a budget buys the best steps that are left.
"""

from dataclasses import dataclass, replace

import numpy as np

from forestock.arrays import Bools, Floats, Ints, divide
from forestock.orders.costs import Costs
from forestock.orders.items import Columns, Items, packs_down, packs_up
from forestock.orders.policy import BUDGET, SUPPLIER_MINIMUM, Choice
from forestock.orders.simulation import StockSimulation

# The sizes lie closest around the item's own order, where the last money is gained or given up.
SMALLER_SIZES = 1 - np.linspace(1, 0, 13) ** 1.5  # shares of the way from its minimum up to its own order
LARGER_SIZES = np.geomspace(1 / 64, 16, 11)  # more than its own order, by so many times its usual demand
MOST_TRIALS = 40  # under a budget, more suppliers with minimums than this are tried in groups
LEAST_PRICE = 1e-9  # stands for the price of what is free, in a division
BUDGET_SLACK = 1 + 1e-12  # for the rounding of a sum


@dataclass(frozen=True)
class CostSteps(Columns):
    """Items by sizes: orders that each item's own constraints allow, rising from nothing, and their costs."""

    order: Floats
    cost: Floats


@dataclass(frozen=True)
class Steps(Columns):
    """From one size of an item's order to the next. The wanted steps come first, and of each kind the best buy."""

    item: Ints
    supplier: Ints
    units: Floats
    price: Floats  # of a unit
    cost: Floats  # what it adds to the expected cost; negative if it pays
    is_wanted: Bools  # it lies within the item's own order
    is_indivisible: Bools  # it is the item's first, a minimum order


@dataclass(frozen=True)
class Purchase:
    """For each step, the units that are bought if its supplier gets an order."""

    required: Floats  # to reach the supplier's minimum
    optional: Floats  # the rest of what the item wants, which a budget may cut


def find_cost_steps(simulation: StockSimulation, costs: Costs, choice: Choice, upwards: bool) -> CostSteps:
    """Items that share no constraint need no costs."""
    items = costs.items
    usual_demand = simulation.demand_to_cover.mean(1).clip(0)
    pack = items.pack_size[:, None]
    minimum = items.min_order[:, None]
    own = choice.order[:, None]
    smaller = np.minimum(minimum + packs_up(SMALLER_SIZES * (own - minimum), pack), own)
    sizes = [np.zeros_like(own), smaller]
    if upwards:
        meets_supplier_minimum_alone = items.supplier_minimum / np.maximum(items.unit_cost, LEAST_PRICE)
        extra = np.sort(np.column_stack([LARGER_SIZES * usual_demand[:, None], meets_supplier_minimum_alone]))
        larger = np.maximum(np.hstack([own, own + packs_up(extra, pack)]), minimum)
        sizes.append(np.minimum(larger, choice.most[:, None]))
    orders = np.hstack(sizes)
    if np.isinf(simulation.position.budget) and not items.supplier_minimum.any():
        return CostSteps(orders, np.zeros_like(orders))
    return CostSteps(orders, np.column_stack([costs.expected(order) for order in orders.T]))


def share(items: Items, choice: Choice, ladders: CostSteps, budget: float) -> Choice:
    """The items' own choices, changed to meet the suppliers' minimums and the budget. `ladders` are from `weigh`.

    A supplier's order is filled up to its minimum, or left for the next round if that costs less.
    """
    steps = _rank_steps(items, choice, ladders)
    required = _units_to_reach_minimums(items, steps)
    purchase = Purchase(required, optional=(steps.units - required) * steps.is_wanted)
    can_reach_minimum = _by_supplier(items, steps, required * steps.price) >= _minimums(items) * (1 - 1e-6)
    gets_order = can_reach_minimum & _is_worth_ordering(items, steps, purchase)

    bought: Floats = (purchase.required + purchase.optional) * gets_order[steps.supplier]
    before_budget = np.bincount(steps.item, bought, len(items))
    if bought @ steps.price > budget * BUDGET_SLACK:
        bought = _cut_to_budget(items, steps, purchase, gets_order, budget)

    half_pack = items.pack_size / 2
    order = packs_down(np.bincount(steps.item, bought, len(items)) + half_pack, items.pack_size)
    bound = np.where(np.abs(before_budget - choice.order) > half_pack, SUPPLIER_MINIMUM, choice.bound)
    bound = np.where(order < before_budget - half_pack, BUDGET, bound)
    conflict = choice.conflict | (~can_reach_minimum[items.supplier] & (choice.order > 0))
    return replace(choice, order=order, bound=bound, conflict=conflict)


def _rank_steps(items: Items, choice: Choice, sizes: CostSteps) -> Steps:
    units = np.diff(sizes.order)
    cost = np.diff(sizes.cost)
    is_step = units > items.pack_size[:, None] / 2  # two sizes may be the same
    is_wanted = sizes.order[:, 1:] < (choice.order + items.pack_size / 2)[:, None]
    money = units * np.maximum(items.unit_cost, LEAST_PRICE)[:, None]
    cost_for_money = np.where(is_step, divide(cost, money, 0), -np.inf)
    # An item's steps stay in order, whatever rounding did.
    cost_for_money = np.maximum.accumulate(cost_for_money, axis=1)

    item, size_before = np.nonzero(is_step)
    steps = Steps(
        item=item,
        supplier=items.supplier[item],
        units=units[is_step],
        price=items.unit_cost[item],
        cost=cost[is_step],
        is_wanted=is_wanted[is_step],
        is_indivisible=sizes.order[item, size_before] == 0,
    )
    return steps.take(np.lexsort((cost_for_money[is_step], ~steps.is_wanted)))


def _minimums(items: Items) -> Floats:
    """For each supplier, 0 where there is none."""
    minimums = np.zeros(items.supplier.max(initial=0) + 1)
    minimums[items.supplier] = items.supplier_minimum
    return minimums


def _by_supplier(items: Items, steps: Steps, values: Floats | Bools) -> Floats:
    """Values of the steps, summed for each supplier."""
    return np.asarray(np.bincount(steps.supplier, values, items.supplier.max(initial=0) + 1), float)


def _cost_by_supplier(items: Items, steps: Steps, units: Floats) -> Floats:
    """What these units of each step add to the expected cost."""
    return _by_supplier(items, steps, units / steps.units * steps.cost)


def _units_to_reach_minimums(items: Items, steps: Steps) -> Floats:
    """The units of each step that bring its supplier to the minimum at the least cost."""
    by_supplier = np.argsort(steps.supplier, kind="stable")
    supplier = steps.supplier[by_supplier]
    spent = np.r_[0, (steps.units * steps.price)[by_supplier].cumsum()]
    first_of_supplier = np.searchsorted(supplier, supplier)
    spent_before = np.empty(len(steps))  # on the better steps of the same supplier
    spent_before[by_supplier] = spent[:-1] - spent[first_of_supplier]

    money_lacking = (items.supplier_minimum[steps.item] * (1 - 1e-9) - spent_before).clip(0)
    units_lacking = packs_up(divide(money_lacking, steps.price, 0), items.pack_size[steps.item])
    return np.where(steps.is_indivisible, steps.units * (money_lacking > 0), np.minimum(units_lacking, steps.units))


def _is_worth_ordering(items: Items, steps: Steps, purchase: Purchase) -> Bools:
    """For each supplier. Units that no item wants are added only if the order still pays, or for a service level."""
    is_wanted = _by_supplier(items, steps, steps.is_wanted) > 0
    needs_no_filling = _by_supplier(items, steps, purchase.required * ~steps.is_wanted) == 0
    pays = _cost_by_supplier(items, steps, purchase.required + purchase.optional) < 0
    keeps_service_level = _by_supplier(items, steps, steps.is_wanted & items.has_service_level[steps.item]) > 0
    return np.asarray(is_wanted & (needs_no_filling | pays | keeps_service_level))


def _cut_to_budget(items: Items, steps: Steps, purchase: Purchase, may_get_order: Bools, budget: float) -> Floats:
    """The units of each step to buy. `may_get_order` is by supplier.

    Minimums are bought whole, best first, for as long as they beat what the money would buy elsewhere.
    """

    def buy_from(gets_order: Bools) -> Floats:
        required = purchase.required * gets_order[steps.supplier]
        optional = purchase.optional * gets_order[steps.supplier]
        money_left = budget - float(required @ steps.price)
        return np.asarray(np.add(required, _spend(items, steps, optional, money_left)))

    has_minimum = _minimums(items) > 0
    entry_price = _by_supplier(items, steps, purchase.required * steps.price)
    waiting = np.flatnonzero(may_get_order & has_minimum)
    cost_for_money = _cost_by_supplier(items, steps, purchase.required)[waiting] / entry_price[waiting]
    waiting = waiting[np.argsort(cost_for_money, kind="stable")]

    gets_order = may_get_order & ~has_minimum
    bought = buy_from(gets_order)
    for suppliers in _group_for_trials(waiting, entry_price, budget):
        with_these = gets_order.copy()
        with_these[suppliers] = True
        if entry_price[with_these].sum() > budget:
            continue
        trial = buy_from(with_these)
        added_cost = (trial - bought) / steps.units @ steps.cost
        if added_cost < 0:
            gets_order = with_these
            bought = trial
    return bought


def _group_for_trials(suppliers: Ints, entry_price: Floats, budget: float) -> list[Ints]:
    """Each by itself if they are few. Of many, only the first are tried, as far as the budget could reach."""
    if not len(suppliers):
        return []
    if len(suppliers) > MOST_TRIALS:
        affordable = int(np.searchsorted(entry_price[suppliers].cumsum(), budget))
        suppliers = suppliers[: max(affordable, MOST_TRIALS)]
    return np.array_split(suppliers, min(len(suppliers), MOST_TRIALS))


def _spend(items: Items, steps: Steps, units: Floats, budget: float) -> Floats:
    """As many of these units of each step as the budget buys, in the steps' order."""
    price = steps.price
    pack = items.pack_size[steps.item]
    is_affordable = (units * price).cumsum() <= budget * BUDGET_SLACK
    bought = units * is_affordable
    money_left = budget - bought @ price

    # What is left over goes to whatever still fits. An item that has to skip a step stops there.
    rest = np.flatnonzero(~is_affordable & (units > 0))
    least_outlay = np.where(steps.is_indivisible, units, pack) * price
    has_stopped = np.zeros(len(items), bool)
    too_dear = rest[least_outlay[rest] > money_left]
    has_stopped[steps.item[too_dear]] = True
    for step in rest[~has_stopped[steps.item[rest]]].tolist():
        item = steps.item[step]
        if least_outlay[step] > money_left or has_stopped[item]:
            has_stopped[item] = True
        else:
            affordable = packs_down(money_left / max(price[step], LEAST_PRICE), pack[step])
            bought[step] = min(affordable, units[step])
            money_left -= bought[step] * price[step]
    return np.asarray(bought)
