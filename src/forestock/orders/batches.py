"""Items are simulated a few at a time, so that their samples fit into the cache."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise

import numpy as np

from forestock.arrays import Floats, Ints, in_parallel
from forestock.demand.distribution import Forecast
from forestock.orders.arrivals import SAMPLES, periods_to_cover
from forestock.orders.items import Columns, Position
from forestock.orders.simulation import Deliveries, Demand, StockSimulation, periods_after_cycle

CELLS = 600_000  # periods by items by samples in one batch: enough to keep numpy busy, and within the cache


def periods_to_project(position: Position) -> Ints:
    """For each item. What can expire is followed past its cycle, to see whether it sells in time."""
    return periods_to_cover(position) + periods_after_cycle(position) * position.items.is_perishable


def joined[Table: Columns](tables: Sequence[Table], rows: Sequence[Ints]) -> Table:
    """Tables of some items each, as one of them all. `rows` are the items of each."""
    names = [column.name for column in fields(tables[0])]
    columns = {name: np.concatenate([getattr(table, name) for table in tables]) for name in names}
    return replace(tables[0], **columns).take(np.argsort(np.concatenate(rows)))


@dataclass(frozen=True)
class Batches[Result]:
    results: list[Result]  # of each batch
    rows: list[Ints]  # its items in the position

    def join[Table: Columns](self, table_of: Callable[[Result], Table]) -> Table:
        """A table from each batch, as one with the items in the position's order."""
        return joined([table_of(result) for result in self.results], self.rows)


def simulate_in_batches[Result](
    position: Position,
    forecast: Forecast,
    work: Callable[[StockSimulation, Ints], Result],
    deliveries: Deliveries | None = None,
) -> Batches[Result]:
    """`work` is given the simulation of each batch, and its items' rows in the position."""
    items = position.items
    deliveries = Deliveries.as_ordered(position) if deliveries is None else deliveries
    periods = periods_to_project(position) + deliveries.missed.max(1) * items.review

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
        own = in_order.between(batch)
        demand = Demand.of(forecast.take(own.items.series), int(periods[rows[batch.start]]))
        return work(StockSimulation(own, demand, deliveries.take(rows[batch])), rows[batch])

    return Batches(in_parallel(simulate, batches), [rows[batch] for batch in batches])
