"""Today's orders from a forecast and a position, a few items at a time, with the figures that justify them.

An item's samples do not depend on which other items are planned with it, but for the last binary digit of its demand.
So a large job may `weigh` and `explain` its items in any partitions, if `shared.share` sees them all in between.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise

import numpy as np

from forestock.arrays import Floats, Ints, in_parallel
from forestock.demand.distribution import Forecast
from forestock.orders.arrivals import SAMPLES, periods_to_cover
from forestock.orders.costs import find_costs
from forestock.orders.figures import Figures, find_figures
from forestock.orders.items import Columns, Position
from forestock.orders.policy import Choice, choose
from forestock.orders.shared import CostSteps, find_cost_steps
from forestock.orders.simulation import StockSimulation, periods_after_cycle

CELLS = 600_000  # periods by items by samples in one batch: enough to keep numpy busy, and within the cache


def horizon_for(position: Position) -> int:
    """How many periods of forecast these items need."""
    return int((periods_to_cover(position) + periods_after_cycle(position)).max(initial=1))


def is_shared(position: Position) -> bool:
    """Whether a budget or a supplier's minimum makes the orders depend on each other."""
    return bool(np.isfinite(position.budget) or position.items.supplier_minimum.any())


def choose_each(position: Position, forecast: Forecast) -> Choice:
    """Each item's order, where they do not depend on each other."""
    done = _simulate_in_batches(position, forecast, lambda simulation, _: choose(simulation, find_costs(simulation)))
    return done.join(done.results)


def weigh(position: Position, forecast: Forecast, upwards: bool) -> tuple[Choice, CostSteps]:
    """Each item's own choice, and what smaller orders would cost; if `upwards`, larger ones too."""

    def weigh_batch(simulation: StockSimulation, _: Ints) -> tuple[Choice, CostSteps]:
        costs = find_costs(simulation)
        choice = choose(simulation, costs)
        usual_demand = simulation.demand_to_cover.mean(1)
        return choice, find_cost_steps(costs, choice, usual_demand, upwards, is_shared(simulation.position))

    done = _simulate_in_batches(position, forecast, weigh_batch)
    choices, cost_steps = zip(*done.results, strict=True)
    return done.join(choices), done.join(cost_steps)


def explain(position: Position, forecast: Forecast, order: Floats) -> Figures:
    """What is likely to happen with these orders, one for each item, and without them."""
    done = _simulate_in_batches(position, forecast, lambda simulation, rows: find_figures(simulation, order[rows]))
    return done.join(done.results)


def choose_and_explain_each(position: Position, forecast: Forecast) -> tuple[Choice, Figures]:
    """Where items do not depend on each other, one simulation serves both."""

    def plan_batch(simulation: StockSimulation, _: Ints) -> tuple[Choice, Figures]:
        choice = choose(simulation, find_costs(simulation))
        return choice, find_figures(simulation, choice.order)

    done = _simulate_in_batches(position, forecast, plan_batch)
    choices, figures = zip(*done.results, strict=True)
    return done.join(choices), done.join(figures)


@dataclass(frozen=True)
class Batches[Result]:
    results: list[Result]  # of each batch
    place: Ints  # of each of the position's items among those of all batches

    def join[Table: Columns](self, tables: Sequence[Table]) -> Table:
        """A table from each batch, as one with the items in the position's order."""
        names = [column.name for column in fields(tables[0])]
        columns = {name: np.concatenate([getattr(table, name) for table in tables]) for name in names}
        return replace(tables[0], **columns).take(self.place)


def _simulate_in_batches[Result](
    position: Position, forecast: Forecast, work: Callable[[StockSimulation, Ints], Result]
) -> Batches[Result]:
    """`work` is given the simulation of each batch, and its items' rows in the position."""
    items = position.items
    # What can expire is followed past its cycle, to see whether it sells in time.
    periods = periods_to_cover(position) + periods_after_cycle(position) * items.is_perishable

    # A batch has items of one kind, so that none pays for a longer projection or a constraint that it lacks.
    kind: Ints = periods
    for has_constraint in (items.is_perishable, np.isfinite(items.capacity), items.supplier_minimum > 0):
        kind = 2 * kind + has_constraint.astype(int)
    # Within a kind, items share more work if their errors persist alike, and then if they sell alike.
    sells: Floats = forecast.mean.sum(1)[items.series]
    lasting: Floats = forecast.lasting[items.series]
    rows: Ints = np.lexsort((sells, lasting, kind))
    in_order = position.take(rows)

    batches = []
    starts_of_kinds = np.flatnonzero(np.diff(kind[rows])) + 1
    for start, stop in pairwise([0, *starts_of_kinds, len(rows)]):
        cells_of_item = SAMPLES * (int(periods[rows[start]]) + 2)  # with two for the arrays that have no periods
        size = max(CELLS // cells_of_item, 1)
        batches += [slice(first, min(first + size, stop)) for first in range(start, stop, size)]

    def simulate(batch: slice) -> Result:
        simulation = StockSimulation(in_order.between(batch), forecast, int(periods[rows[batch.start]]))
        return work(simulation, rows[batch])

    return Batches(in_parallel(simulate, batches), place=np.argsort(rows))
