"""Today's orders from a forecast and a position, a few items at a time, with the figures that justify them."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from forestock.arrays import Floats, Ints, divide, in_parallel
from forestock.demand.distribution import Forecast
from forestock.demand.paths import even_paths
from forestock.orders import arrivals
from forestock.orders.arrivals import SAMPLES
from forestock.orders.costs import Costs, costs_of
from forestock.orders.items import NEVER, Columns, Position
from forestock.orders.policy import Choice, choose, room, share_of
from forestock.orders.projection import Projection, Supply, at, project, running
from forestock.orders.shared import CostSteps, cost_steps_of, share

CELLS = 600_000  # periods by items by samples in one piece of work: enough to keep numpy busy, and within the cache
Table = TypeVar("Table", bound=Columns)


@dataclass(frozen=True)
class Figures(Columns):
    """Periods count from today, and are -1 where there is none. Chances run until the next delivery."""

    arrives: Ints
    following: Ints
    demand: Floats
    low: Floats
    high: Floats
    on_arrival: Floats
    chance_without: Floats
    out_without: Ints
    chance_with: Floats
    out_with: Ints
    service: Floats  # the chance of no stock-out in the order's own cycle
    cost: Floats  # of that cycle
    lost_without: Floats
    waste: Floats


def after_of(position: Position) -> Ints:
    """How far beyond its cycle each item looks for a fall in demand: another cycle, and at least a week."""
    return np.maximum(position.items.review, max(len(position.weekdays), 2))


def horizon_for(position: Position) -> int:
    return int((arrivals.periods_to_cover(position) + after_of(position)).max(initial=1))


class StockSimulation:
    """Some items' demand, deliveries and stock without today's order, for each sample."""

    def __init__(self, position: Position, forecast: Forecast, periods: int) -> None:
        items, open_ = position.items, position.open
        self.position, self.forecast, self.periods = position, forecast.take(items.series), periods
        self.cycle = arrivals.cycles(position)
        self.demand = even_paths(self.forecast.between(0, periods), SAMPLES)
        self.until_next = at(running(self.demand.copy()), (self.cycle[1] - 1).clip(0))
        self.supply = Supply.of(items, position.lots, periods, SAMPLES)
        if len(open_):
            self.supply.add(open_.item, open_.quantity, arrivals.open_arrivals(position), items.shelf_life)
        self.without = project(self.demand, self.supply, position.backorders)

    def having(self, order: Floats) -> Projection:
        supply = deepcopy(self.supply)
        supply.add(np.flatnonzero(order), order[order > 0], self.cycle[0][order > 0], self.position.items.shelf_life)
        return project(self.demand, supply, self.position.backorders)

    def choose(self) -> tuple[Choice, Costs]:
        position = self.position
        sums = np.pad(self.forecast.mean.cumsum(1, dtype=float), ((0, 0), (1, 0)))
        start, stop = (np.rint(when.mean(1)).astype(int) for when in self.cycle)
        edges = np.c_[np.minimum(start, stop - 1).clip(0), stop, stop + after_of(position)]
        during, after = (np.diff(np.take_along_axis(sums, edges, 1)) / np.diff(edges).clip(1)).T
        persisting, backorders = self.forecast.lasting + self.forecast.fading, position.backorders
        costs = costs_of(
            position.items, self.without, *self.cycle, self.until_next, (during, after), persisting, backorders
        )
        return choose(costs, room(costs, self.without, self.demand, self.cycle[0], position.overflow_risk)), costs

    def figures(self, order: Floats) -> Figures:
        items, (arrives, following), having = self.position.items, self.cycle, self.having(order)
        period = np.arange(self.periods, dtype=np.int16)[:, None, None]
        before, counted = period < following, arrives < following
        inside = before & (period >= arrives)
        slight = (items.unit[:, None] / 4).astype(np.float32)  # single precision leaves crumbs

        def in_cycle(values: Floats) -> Floats:
            return divide(np.einsum("tis,tis->i", values, inside), counted.sum(1), 0)

        def running_out(short: Floats) -> tuple[Floats, Ints]:
            """The chance, and the period by which half of that chance has come."""
            out = (short > slight) & before
            for step in range(1, len(out)):
                out[step] |= out[step - 1]
            paths = np.bitwise_count(np.packbits(out, -1).view(np.uint64)).sum(-1, dtype=int)
            return paths[-1] / SAMPLES, np.where(paths[-1] > 0, (2 * paths >= paths[-1]).argmax(0), -1)

        waste = np.zeros(len(items)) if having.waste is None else having.waste.sum(0).mean(1)
        on_arrival = at(self.without.stock, (arrives - 1).clip(0, self.periods - 1))
        demand = np.sort(self.until_next, 1)
        return Figures(
            share_of(arrives, 0.5).astype(int),
            share_of(following, 0.5).astype(int),
            demand.mean(1),
            demand[:, int(0.1 * SAMPLES)],
            demand[:, int(0.9 * SAMPLES)],
            np.where(arrives > 0, on_arrival, items.on_hand.clip(0)[:, None]).mean(1),
            *running_out(self.without.short),
            *running_out(having.short),
            1 - divide(((having.short > slight) & inside).any(0).sum(1), counted.sum(1)),
            items.holding_cost * in_cycle(having.stock)
            + items.shortage_cost * in_cycle(having.short)
            + items.waste_cost * waste,
            in_cycle(self.without.short),
            waste,
        )


def _joined(parts: list[Table], order: Ints) -> Table:
    columns = {one.name: np.concatenate([getattr(part, one.name) for part in parts])[order] for one in fields(parts[0])}
    return replace(parts[0], **columns)


def _in_pieces(position: Position, forecast: Forecast, work: Callable[[StockSimulation, Ints], list[Any]]) -> list[Any]:
    """The tables that the work gives for a few items at a time, joined."""
    items = position.items
    periods = arrivals.periods_to_cover(position) + after_of(position) * (items.shelf_life < NEVER)
    # Items that are alike share more work, and those without a constraint need not pay for it.
    kind = periods * 8 + (items.shelf_life < NEVER) * 4 + np.isfinite(items.capacity) * 2 + (items.supplier_minimum > 0)
    rows = np.lexsort((forecast.mean.sum(1)[items.series], forecast.lasting[items.series], kind))
    ordered, pieces = position.take(rows), []
    for start, stop in pairwise([0, *np.flatnonzero(np.diff(kind[rows])) + 1, len(rows)]):
        size = max(CELLS // (SAMPLES * (int(periods[rows[start]]) + 2)), 1)
        pieces += [slice(first, min(first + size, stop)) for first in range(start, stop, size)]

    def run(piece: slice) -> list[Any]:
        return work(StockSimulation(ordered.between(piece), forecast, int(periods[rows[piece.start]])), rows[piece])

    return [_joined(list(parts), np.argsort(rows)) for parts in zip(*in_parallel(run, pieces), strict=True)]


def is_shared(position: Position) -> bool:
    return bool(np.isfinite(position.budget) or position.items.supplier_minimum.any())


def weigh(position: Position, forecast: Forecast, upwards: bool) -> tuple[Choice, CostSteps]:
    """Each item's own choice, and what smaller orders would cost; if `upwards`, larger ones too."""

    def work(futures: StockSimulation, _: Ints) -> list[Any]:
        choice, costs = futures.choose()
        return [choice, cost_steps_of(costs, choice, futures.until_next.mean(1), upwards, is_shared(futures.position))]

    choice, ladders = _in_pieces(position, forecast, work)
    return choice, ladders


def decide(position: Position, forecast: Forecast) -> Choice:
    if is_shared(position):
        choice, ladders = weigh(position, forecast, bool(position.items.supplier_minimum.any()))
        return share(position.items, choice, ladders, position.budget)
    own: Choice = _in_pieces(position, forecast, lambda futures, _: [futures.choose()[0]])[0]
    return own


def explain(position: Position, forecast: Forecast, order: Floats) -> Figures:
    (figures,) = _in_pieces(position, forecast, lambda futures, rows: [futures.figures(order[rows])])
    return figures  # type: ignore[no-any-return]


def decide_and_explain(position: Position, forecast: Forecast) -> tuple[Choice, Figures]:
    if is_shared(position):
        return (choice := decide(position, forecast)), explain(position, forecast, choice.order)
    # Where items do not depend on each other, one projection serves both.
    choice, figures = _in_pieces(position, forecast, lambda one, _: [own := one.choose()[0], one.figures(own.order)])
    return choice, figures
