"""The orders to come: the policy played forward on the expected demand, and how far other demand would move them."""

from dataclasses import dataclass, replace

import numpy as np

from forestock.arrays import Floats, Ints, chunks, filled, group_sums
from forestock.demand.distribution import Forecast, interpolate, persistent
from forestock.orders.arrivals import draw_cycles
from forestock.orders.items import OUTSIDE, Amounts, Columns, Position, packs_down
from forestock.orders.network.tree import gathered, roots
from forestock.orders.playing import PolicyRun, Script, UnderWay, from_the_stores_up
from forestock.orders.policy import sample_quantile

PATHS = 32  # of demand, behind the ranges
CELLS = 4_000_000  # periods by items by paths that are played at a time
FIGURES = ("purchases", "receipts", "closing_stock", "cash_due")


@dataclass(frozen=True)
class Levels(Columns):
    """Items by moments: the orders on the expected demand, and the stock and open orders that they aimed at."""

    order: Floats
    level: Floats


@dataclass(frozen=True)
class Months:
    """Where each month starts, in periods from today; and last, where the schedule ends."""

    edges: Ints

    def __len__(self) -> int:
        return len(self.edges) - 1

    def totals(self, period: Floats | Ints, item: Ints, values: Floats, items: int) -> Floats:
        """Items by months. What comes after the schedule's end is left out."""
        month = np.searchsorted(self.edges, np.clip(period, 0, None), "right") - 1
        totals = np.bincount(item * len(self.edges) + month, values, items * len(self.edges))
        return np.asarray(totals.reshape(items, -1)[:, :-1], float)


def expected_demand(mean: Floats, unit: Floats) -> Floats:
    """Periods by items, from items by periods. Each sells in its own unit, and no fraction gets lost."""
    so_far = np.rint(mean.cumsum(1, dtype=float) / unit[:, None]) * unit[:, None]
    return np.asarray(np.diff(so_far, prepend=0).T, np.float32)


def stock_after_ordering(position: Position, orders: Floats) -> Floats:
    """For each item, its stock and open orders, less what it sends today."""
    items = position.items
    sent = np.bincount(items.source[items.is_drawn], orders[items.is_drawn], len(items))
    return np.asarray(items.on_hand + position.open.totals(len(items)) + orders - sent)


def find_levels(run: PolicyRun, after_ordering: Floats, mean: Floats) -> Levels:
    """`after_ordering` is moments by items, and `mean` items by periods.

    Where an item ordered nothing, its level is the demand until its next delivery, and its least safety stock.
    """
    position = run.script.position
    items = position.items
    mean = gathered(items.source, mean * items.sells[:, None])
    so_far = np.pad(mean.cumsum(1), ((0, 0), (1, 0)))
    start = run.script.periods[None]
    stop = start + sample_quantile(draw_cycles(position).following, 0.5)[:, None].astype(int)
    to_cover = np.take_along_axis(so_far, stop.clip(None, mean.shape[1]), 1) - so_far[:, start[0]]
    safety = np.minimum((after_ordering.T - to_cover).min(1), to_cover.mean(1))
    order = run.orders.T
    return Levels(order, np.where(order > 0, after_ordering.T, to_cover + safety[:, None]))


def monthly_figures(run: PolicyRun, months: Months, prices: Floats) -> Floats:
    """Items by FIGURES by months, at these prices. What a warehouse sends to its stores is no purchase."""
    script = run.script
    items = script.position.items
    moment, item = np.nonzero(run.orders * ~items.is_drawn)
    placed = script.periods[moment]
    new = UnderWay(item, run.orders[moment, item], placed, placed * np.nan, script.arrives[moment, item], placed)
    coming = new + run.first_open.take(~items.is_drawn[run.first_open.item])
    paid = coming.arrives + items.payment_terms[coming.item]
    units = [
        months.totals(new.placed, new.item, new.quantity, len(items)),
        months.totals(coming.arrives, coming.item, coming.quantity, len(items)),
        run.stock[months.edges[1:] - 1].T,
        months.totals(paid, coming.item, coming.quantity, len(items)),
    ]
    return np.asarray(np.stack(units, 1) * filled(prices)[:, None, None])


def play_paths(
    position: Position, forecast: Forecast, levels: Levels, step: int, months: Months, prices: Floats, group: Ints
) -> Floats:
    """Groups by FIGURES by months by PATHS. Today's orders stand, and each later one goes up to the expected level.

    The forecast has a row for each item. `step` is the periods between the moments of `levels`.
    """
    periods = int(months.edges[-1])
    root = roots(position.items.source)
    trees = np.unique(root)
    cells_of_tree = len(root) / len(trees) * periods * PATHS
    totals = np.zeros((group.max() + 1, len(FIGURES), len(months), PATHS))
    for part in chunks(len(trees), int(CELLS // cells_of_tree)):
        rows = np.flatnonzero(np.isin(root, trees[part]))
        own = position.take(rows)
        run = _play_on(own, _draw_paths(own, forecast.take(rows).between(0, periods)), levels.take(rows), step)
        figures = monthly_figures(run, months, np.repeat(prices[rows], PATHS))
        sums = group_sums(np.moveaxis(figures.reshape(len(rows), PATHS, len(FIGURES), -1), 1, -1), group[rows])
        totals[: len(sums)] += sums
    return totals


def _draw_paths(position: Position, forecast: Forecast) -> Floats:
    """Items by periods by PATHS. Some of an item's error is common to all, and more of it to its product."""
    products, product = np.unique(position.items.product, return_inverse=True)
    shape = 2 * forecast.mean.shape[1] + 1, PATHS
    of_all = np.random.default_rng(0).standard_normal(shape, np.float32)
    random = np.random.default_rng([1, int(products[0]), int(position.items.supplier[0]), len(product)])
    of_product = random.standard_normal((len(products), *shape), np.float32)[product]
    own = random.standard_normal((len(product), *shape), np.float32)
    together = max(position.correlation, forecast.shared)
    noise: Floats = of_all * forecast.shared**0.5 + of_product * (together - forecast.shared) ** 0.5
    noise += own * (1 - together) ** 0.5
    paths = interpolate(forecast.grid, persistent(noise, forecast.lasting, forecast.fading, forecast.decay))
    return np.where(forecast.whole[:, None, None], paths.round(), paths)


def _play_on(position: Position, paths: Floats, levels: Levels, step: int) -> PolicyRun:
    """`paths` is items by periods by PATHS. Each item is played once for each."""
    copies = _copied(position)
    demand = paths.swapaxes(0, 1).reshape(paths.shape[1], -1)
    run = PolicyRun(Script.of(copies, demand, np.zeros(len(copies.items), int), seed=0))
    for moment, period in enumerate(run.script.periods):

        def up_to_level(now: Position, column: int = period // step) -> Floats:
            items = now.items
            if column == 0:
                return np.asarray(levels.order[items.series, 0])
            gap = levels.level[items.series, column] - items.on_hand - now.open.totals(len(items))
            order = packs_down(gap + items.pack_size / 2, items.pack_size)
            return np.where(gap > items.min_order / 2, np.maximum(order, items.min_order), 0)

        run.turn(moment, from_the_stores_up(up_to_level))
    return run


def _copied(position: Position) -> Position:
    """Each item PATHS times in a row. The copies' `series` is the item that they are of."""
    original = np.repeat(np.arange(len(position.items)), PATHS)
    path = np.tile(np.arange(PATHS), len(position.items))
    items = position.items.take(original)
    items = replace(items, series=original, source=np.where(items.is_drawn, items.source * PATHS + path, OUTSIDE))
    return replace(position, items=items, lots=_for_each_copy(position.lots), open=_for_each_copy(position.open))


def _for_each_copy[Rows: Amounts](rows: Rows) -> Rows:
    copies = rows.take(np.repeat(np.arange(len(rows)), PATHS))
    return replace(copies, item=copies.item * PATHS + np.arange(len(copies)) % PATHS)
