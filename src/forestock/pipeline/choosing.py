"""The core of the planning stage: each item's order, chosen partition by partition, under constraints that all share.

`plan`, a workspace's run and `replay` all order through here.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from forestock.arrays import Floats, Ints
from forestock.demand.distribution import Forecast
from forestock.orders import planning
from forestock.orders.figures import Figures
from forestock.orders.items import Position
from forestock.orders.policy import Choice
from forestock.orders.reading.supplied import extended
from forestock.orders.shared import CostSteps, share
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
class Weighed:
    choice: Choice
    steps: CostSteps


@dataclass(frozen=True)
class Decision:
    choice: Choice
    figures: Figures


def shelves_of(position: Position, forecast: SplitForecast, items: Ints) -> Shelves:
    own = position.take(items)
    numbered = replace(own, items=replace(own.items, series=np.arange(len(items))))
    return Shelves(numbered, forecast.select(own.items.series))


def choose_orders(workers: Workers, position: Position, forecast: SplitForecast, stage: Stage = PLANNING) -> Choice:
    """An order for each item. `position.items.series` are rows of the forecast."""
    shelves, rows = _partitioned(position, forecast)
    if not planning.is_shared(position):
        choices = workers.run(stage, [partial(_choose, one) for one in shelves])
        return join_columns([choice.open() for choice in choices], rows)
    upwards = bool(position.items.supplier_minimum.any())
    weighed = [one.open() for one in workers.run(stage, [partial(_weigh, one, upwards) for one in shelves])]
    own = join_columns([one.choice for one in weighed], rows)
    steps = join_columns([one.steps for one in weighed], rows)
    return share(position.items, own, steps, position.budget)


def choose_and_explain(workers: Workers, position: Position, forecast: SplitForecast) -> Decision:
    """The same, with the figures that justify each order."""
    shelves, rows = _partitioned(position, forecast)
    if planning.is_shared(position):
        choice = choose_orders(workers, position, forecast)
        tasks = [partial(_explain, one, choice.order[items]) for one, items in zip(shelves, rows, strict=True)]
        return Decision(choice, join_columns([one.open() for one in workers.run(PLANNING, tasks)], rows))
    # Where items do not depend on each other, one simulation serves both.
    decisions = [one.open() for one in workers.run(PLANNING, [partial(_choose_and_explain, one) for one in shelves])]
    choice = join_columns([one.choice for one in decisions], rows)
    return Decision(choice, join_columns([one.figures for one in decisions], rows))


def _partitioned(position: Position, forecast: SplitForecast) -> tuple[list[Shelves], list[Ints]]:
    """The items of each partition that has any, and their places in the position."""
    part = forecast.part_of(position.items.series)
    rows: list[Ints] = [np.flatnonzero(part == number) for number in np.unique(part)]
    return [shelves_of(position, forecast, items) for items in rows], rows


def _choose(shelves: Shelves) -> Choice:
    return planning.choose_each(*shelves.open())


def _weigh(shelves: Shelves, upwards: bool) -> Weighed:
    return Weighed(*planning.weigh(*shelves.open(), upwards))


def _explain(shelves: Shelves, order: Floats) -> Figures:
    return planning.explain(*shelves.open(), order)


def _choose_and_explain(shelves: Shelves) -> Decision:
    return Decision(*planning.choose_and_explain_each(*shelves.open()))
