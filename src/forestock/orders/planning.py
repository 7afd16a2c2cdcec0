"""Today's orders from a forecast and a position, with the figures that justify them. This is the one policy.

An item's samples depend only on its own tree, but for the last binary digit of its demand. So a large job may `weigh`
and `decide` whole trees in any partitions, if `shared.share` sees all purchases in between.
"""

from dataclasses import dataclass, replace

import numpy as np

from forestock.arrays import Floats, Ints
from forestock.demand.distribution import Forecast
from forestock.orders.arrivals import periods_to_cover
from forestock.orders.batches import joined, simulate_in_batches
from forestock.orders.costs import find_costs
from forestock.orders.figures import Figures, find_figures
from forestock.orders.items import Position
from forestock.orders.network.planning import decide_network, weigh_network
from forestock.orders.network.reach import periods_of_trees
from forestock.orders.network.tree import is_in_network, with_counters
from forestock.orders.policy import Choice, choose
from forestock.orders.shared import CostSteps, find_cost_steps
from forestock.orders.simulation import StockSimulation, periods_after_cycle


@dataclass(frozen=True)
class Weighed:
    choice: Choice  # each item's own
    steps: CostSteps


@dataclass(frozen=True)
class Decision:
    choice: Choice
    figures: Figures | None  # if they were asked for


def periods_needed(position: Position) -> Ints:
    """For each item, the periods of demand that its tree's orders of today must meet."""
    if not position.items.is_drawn.any():
        return periods_to_cover(position)
    needed = periods_of_trees(with_counters(position)).max(1)[: len(position.items)]
    return np.where(is_in_network(position.items), needed, periods_to_cover(position))


def horizon_for(position: Position) -> int:
    """How many periods of forecast these items need."""
    return int((periods_needed(position) + periods_after_cycle(position)).max(initial=1))


def is_shared(position: Position) -> bool:
    """Whether a budget or a supplier's minimum makes the purchases depend on each other."""
    return bool(np.isfinite(position.budget) or position.items.supplier_minimum.any())


def weigh(position: Position, forecast: Forecast, upwards: bool) -> Weighed:
    """Each item's own choice, and what smaller purchases would cost; if `upwards`, larger ones too."""

    def weigh_batch(simulation: StockSimulation, _: Ints) -> Weighed:
        costs = find_costs(simulation)
        choice = choose(simulation, costs)
        return Weighed(choice, find_cost_steps(simulation, costs, choice, upwards))

    alone, linked = _alone_and_linked(position)
    parts = []
    if len(alone):
        done = simulate_in_batches(position.take(alone), forecast, weigh_batch)
        parts.append(Weighed(done.join(lambda one: one.choice), done.join(lambda one: one.steps)))
    if len(linked):
        parts.append(Weighed(*weigh_network(position.take(linked), forecast, upwards)))
    rows = [part for part in (alone, linked) if len(part)]
    return Weighed(joined([part.choice for part in parts], rows), joined([part.steps for part in parts], rows))


def decide(position: Position, forecast: Forecast, purchases: Choice | None, explains: bool) -> Decision:
    """Each item's order. With `purchases`, what is bought is settled, and only the warehouses' shipments are left."""
    alone, linked = _alone_and_linked(position)
    parts = []
    if len(alone):
        own = None if purchases is None else purchases.take(alone)
        parts.append(_decide_alone(position.take(alone), forecast, own, explains))
    if len(linked):
        own = None if purchases is None else purchases.take(linked)
        parts.append(Decision(*decide_network(position.take(linked), forecast, own, explains)))
    rows = [part for part in (alone, linked) if len(part)]
    figures = [part.figures for part in parts if part.figures is not None]
    return Decision(joined([part.choice for part in parts], rows), joined(figures, rows) if explains else None)


def explain(position: Position, forecast: Forecast, order: Floats) -> Figures:
    """What is likely to happen with these orders, one for each item of whole trees."""
    alone, linked = _alone_and_linked(position)
    parts = []
    if len(alone):
        own = order[alone]
        done = simulate_in_batches(position.take(alone), forecast, lambda one, rows: find_figures(one, own[rows]))
        parts.append(done.join(lambda figures: figures))
    if len(linked):
        _, figures = decide_network(position.take(linked), forecast, None, explains=True, given=order[linked])
        assert figures is not None
        parts.append(figures)
    return joined(parts, [part for part in (alone, linked) if len(part)])


def _alone_and_linked(position: Position) -> tuple[Ints, Ints]:
    is_linked = is_in_network(position.items)
    return np.flatnonzero(~is_linked), np.flatnonzero(is_linked)


def _decide_alone(position: Position, forecast: Forecast, purchases: Choice | None, explains: bool) -> Decision:
    """One simulation serves both the choice and its figures."""
    if purchases is not None and not explains:
        return Decision(purchases, None)

    def decide_batch(simulation: StockSimulation, rows: Ints) -> Decision:
        choice = choose(simulation, find_costs(simulation)) if purchases is None else purchases.take(rows)
        return Decision(choice, find_figures(simulation, choice.order) if explains else None)

    done = simulate_in_batches(position, forecast, decide_batch)
    figures = [one.figures for one in done.results if one.figures is not None]
    decision = Decision(done.join(lambda one: one.choice), None)
    return replace(decision, figures=joined(figures, done.rows)) if explains else decision
