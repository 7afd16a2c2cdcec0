"""The core of the planning stage: each item's order, chosen partition by partition, under constraints that all share.

`plan`, its schedule, a workspace's run and `replay` all order through here.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from forestock.arrays import Ints
from forestock.demand.distribution import Forecast
from forestock.orders import planning
from forestock.orders.batches import joined
from forestock.orders.figures import Figures
from forestock.orders.items import Position
from forestock.orders.network.tree import roots
from forestock.orders.planning import Decision, Weighed
from forestock.orders.policy import Choice
from forestock.orders.reading.supplied import extended
from forestock.orders.shared import share
from forestock.pipeline.joining import join_columns
from forestock.pipeline.split import SplitForecast
from forestock.scale.kept import Kept
from forestock.scale.workers import Stage, Workers

PLANNING = Stage("Planning", 0.8, 0.9)


@dataclass(frozen=True)
class Shelves:
    """One partition's items, with a forecast that has a row for each of them."""

    position: Position
    forecast: Kept[Forecast]

    def open(self) -> tuple[Position, Forecast]:
        """If the forecast is too short, its end repeats."""
        periods = planning.horizon_for(self.position)
        return self.position, extended(self.forecast.open(), periods, len(self.position.weekdays))


@dataclass(frozen=True)
class Explained:
    choice: Choice
    figures: Figures


def shelves_of(position: Position, forecast: SplitForecast, items: Ints) -> Shelves:
    own = position.take(items)
    return Shelves(own.with_items(series=np.arange(len(items))), forecast.select(own.items.series))


def partitioned(position: Position, forecast: SplitForecast, leader: Ints) -> tuple[list[Shelves], list[Ints]]:
    """The items of each partition that has any, and their places in the position. Each goes where its `leader` does."""
    part = forecast.part_of(position.items.series[leader])
    rows: list[Ints] = [np.flatnonzero(part == number) for number in np.unique(part)]
    return [shelves_of(position, forecast, items) for items in rows], rows


def choose_orders(workers: Workers, position: Position, forecast: SplitForecast, stage: Stage = PLANNING) -> Choice:
    """An order for each item. `position.items.series` are rows of the forecast."""
    return _decide_all(workers, position, forecast, stage, explains=False).choice


def choose_and_explain(
    workers: Workers, position: Position, forecast: SplitForecast, stage: Stage = PLANNING
) -> Explained:
    """The same, with the figures that justify each order."""
    decision = _decide_all(workers, position, forecast, stage, explains=True)
    assert decision.figures is not None
    return Explained(decision.choice, decision.figures)


def _decide_all(
    workers: Workers, position: Position, forecast: SplitForecast, stage: Stage, explains: bool
) -> Decision:
    shelves, rows = partitioned(position, forecast, roots(position.items.source))
    purchases = None
    if planning.is_shared(position):
        purchases = _share_purchases(workers, position, shelves, rows, stage)
        if not explains and not position.items.is_drawn.any():
            return Decision(purchases, None)
    tasks = [
        partial(_decide, one, None if purchases is None else purchases.take(items), explains)
        for one, items in zip(shelves, rows, strict=True)
    ]
    decisions = [one.open() for one in workers.run(stage, tasks)]
    choice = join_columns([one.choice for one in decisions], rows)
    figures = [one.figures for one in decisions if one.figures is not None]
    return Decision(choice, join_columns(figures, rows) if explains else None)


def _share_purchases(
    workers: Workers, position: Position, shelves: list[Shelves], rows: list[Ints], stage: Stage
) -> Choice:
    """What is bought meets the suppliers' minimums and the budget. What is drawn from a warehouse is only asked for."""
    items = position.items
    upwards = bool(items.supplier_minimum.any())
    weighed = [one.open() for one in workers.run(stage, [partial(_weigh, one, upwards) for one in shelves])]
    own = join_columns([one.choice for one in weighed], rows)
    steps = join_columns([one.steps for one in weighed], rows)
    bought = np.flatnonzero(~items.is_drawn)
    drawn = np.flatnonzero(items.is_drawn)
    shared = share(items.take(bought), own.take(bought), steps.take(bought), position.budget)
    return joined([shared, own.take(drawn)], [bought, drawn])


def _weigh(shelves: Shelves, upwards: bool) -> Weighed:
    return planning.weigh(*shelves.open(), upwards)


def _decide(shelves: Shelves, purchases: Choice | None, explains: bool) -> Decision:
    return planning.decide(*shelves.open(), purchases, explains)
