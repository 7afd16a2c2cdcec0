"""A product that replaces another is forecast as if it had always been that one.

The model is shown the sales of both as the successor's, with the predecessor's prices and offers. Level, season,
weekdays and the response to drivers then carry over, whatever the model.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from forestock.arrays import Bools, Floats, Ints, blocks, divide, filled, last_of, mean
from forestock.demand.distribution import Forecast
from forestock.demand.offers import on_offer, regular_prices
from forestock.demand.outlook.mixture import mixed, rounded_share
from forestock.demand.panel import PRICES, Driver, Panel
from forestock.demand.windows import Spans

DEVIATION = 0.35  # of a product's log level from that of the one it replaces
YEARS = 2  # of its own sales, after which a successor needs no others
BY_CHANCE = 5  # expected periods with a sale: a silence that misses more is the predecessor's end

# Five points that stand for a normal variable, and their chances.
SCORES, CHANCES = np.polynomial.hermite_e.hermegauss(5)


@dataclass(frozen=True)
class Inheritance:
    """The history for the model, and what remains to be done to the successors' forecasts."""

    history: Panel
    heirs: Ints
    share: Floats | None  # series by periods ahead: what each keeps of its forecast, while both of a pair are on sale
    doubt: Floats  # for each heir, the variance of its log level against the predecessor's

    def applied_to(self, forecast: Forecast) -> Forecast:
        if self.share is None:
            return forecast
        heirs = self.heirs
        means = forecast.mean * self.share
        grid = forecast.grid * self.share[..., None]
        grid[heirs] = _with_unsure_level(grid[heirs], self.doubt)

        # The doubt about the level stays over the horizon.
        by_chance = divide((forecast.take(heirs).deviation() ** 2).sum(1), (forecast.mean[heirs] ** 2).sum(1), 1)
        of_level = rounded_share(divide(self.doubt, self.doubt + by_chance, 0))
        lasting = forecast.lasting.copy()
        lasting[heirs] += of_level * (1 - lasting[heirs])
        fading = forecast.fading.copy()
        fading[heirs] *= 1 - of_level
        return replace(forecast, mean=means, grid=grid, lasting=lasting, fading=fading)


class Handover(NamedTuple):
    """Pairs of a successor and its predecessor."""

    heirs: Ints
    predecessors: Ints
    start: Ints  # the heir's first sale, or the length of the history
    end: Ints  # the predecessor's last sale


def inherit(history: Panel) -> Inheritance:
    """The history itself stands if no series has a predecessor to learn from."""
    predecessor = history.predecessors()
    heirs = np.flatnonzero(predecessor >= 0)
    sold = history.sales[heirs] > 0
    start = np.where(sold.any(1), sold.argmax(1), history.length)
    is_young = start > history.length - YEARS * history.grain.year
    heirs, start = heirs[is_young], start[is_young]
    doubt = np.zeros(len(heirs))
    if not len(heirs):
        return Inheritance(history, heirs, None, doubt)
    share = np.ones((len(history), history.horizon), np.float32)

    # In a chain the oldest come first, so that each hands on what it has inherited.
    ancestors = (np.array(history.lineage(heirs)) >= 0).sum(0)
    for generation in np.unique(ancestors):
        end = last_of(history.sales[predecessor[heirs]] > 0)
        chosen = (ancestors == generation) & (end >= 0)
        if chosen.any():
            pairs = Handover(heirs[chosen], predecessor[heirs[chosen]], start[chosen], end[chosen])
            ratio, doubt[chosen] = _level_ratio(history, pairs)
            in_overlap = _announced_overlap(history, pairs)
            share[pairs.heirs] *= np.where(in_overlap, 0.5, _share_of_heir(history, pairs))
            share[pairs.predecessors] *= np.where(in_overlap, 0.5, 1)
            history = _with_past_of_predecessors(history, pairs, ratio)
    return Inheritance(history, heirs, share, doubt)


def _with_past_of_predecessors(history: Panel, pairs: Handover, ratio: Floats) -> Panel:
    """`ratio` is each heir's level over its predecessor's."""
    periods = np.arange(history.length + history.horizon)
    is_before = periods < pairs.start[:, None]
    is_over = (periods[: history.length] > pairs.end[:, None]) & _has_ended(history, pairs)[:, None]

    def joined(sales: Floats) -> Floats:
        inherited = sales[pairs.predecessors] * ratio[:, None]
        earlier = np.where(is_over, np.nan, inherited)
        sales = sales.copy()
        sales[pairs.heirs] = np.where(is_before[:, : history.length], earlier, sales[pairs.heirs] + filled(inherited))
        return sales

    closed = None if history.closed is None else history.closed.copy()
    if closed is not None:
        closed[pairs.heirs] = np.where(is_before, closed[pairs.predecessors], closed[pairs.heirs])
        closed[pairs.heirs, history.length :] |= _never_open(history, pairs)
    whole = history.whole_units.copy()
    whole[pairs.heirs] = whole[np.where(pairs.start < history.length, pairs.heirs, pairs.predecessors)]
    return replace(
        history,
        sales=joined(history.sales),
        smoothed=None if history.smoothed is None else joined(history.smoothed),
        drivers={name: _inherited_driver(driver, history, pairs) for name, driver in history.drivers.items()},
        closed=closed,
        whole=whole,
    )


def _inherited_driver(driver: Driver, history: Panel, pairs: Handover) -> Driver:
    """Each heir gets a row of its own, with the predecessor's values until it starts."""
    if (driver.row[pairs.heirs] == driver.row[pairs.predecessors]).all():
        return driver
    own = driver.values[driver.row[pairs.heirs]]
    earlier = driver.values[driver.row[pairs.predecessors]]
    is_before = np.arange(own.shape[1]) < pairs.start[:, None]
    if driver.role in PRICES and not driver.labels:  # another regular price is no offer, as it may be another size
        at_first = ~is_before & (np.arange(own.shape[1]) < pairs.start[:, None] + history.grain.block)
        now = (own * at_first).max(1)
        then = regular_prices(earlier[:, : history.length], history.grain)[np.arange(len(own)), pairs.end]
        earlier = earlier * np.where(now > 0, divide(now, then, 1), 1)[:, None]
    row = driver.row.astype(int)
    row[pairs.heirs] = len(driver.values) + np.arange(len(own))
    return replace(driver, values=np.vstack([driver.values, np.where(is_before, earlier, own)]), row=row)


def _has_ended(history: Panel, pairs: Handover) -> Bools:
    """Whether each predecessor has been without a sale for too long for chance."""
    sales = history.sales[pairs.predecessors]
    rate = divide((sales > 0).sum(1), (~np.isnan(sales) & (np.arange(history.length) <= pairs.end[:, None])).sum(1))
    silence = history.length - 1 - pairs.end
    return np.asarray((silence * rate > BY_CHANCE) | ((silence > 0) & (rate > 0.99)))


def _level_ratio(history: Panel, pairs: Handover) -> tuple[Floats, Floats]:
    """Each heir's level over its predecessor's, as far as its sales show, and the variance of its logarithm.

    What it has sold alone is compared with the same weekdays before it came, less what the season did a year earlier.
    """
    grain = history.grain
    periods = np.maximum(pairs.start, pairs.end + 1)[:, None] + np.arange(Spans.of(grain).short)
    last = periods[:, -1].clip(0, history.length - 1)
    earlier = periods - ((last - np.minimum(pairs.start, pairs.end + 1)) // grain.week + 1)[:, None] * grain.week

    def ordinary_sales(series: Ints, when: Ints) -> Floats:
        some = history.take(series)
        sales = np.where(on_offer(some)[:, : history.length], np.nan, some.sales)
        values = np.take_along_axis(sales, when.clip(0, history.length - 1), 1)
        return np.where((when >= 0) & (when < history.length), values, np.nan)

    own = ordinary_sales(pairs.heirs, periods)
    before = ordinary_sales(pairs.predecessors, earlier)
    step, noise = _log_ratio(own, before)
    a_year_before = np.where(np.isnan(own), np.nan, ordinary_sales(pairs.predecessors, periods - grain.year))
    season, noise_of_season = _log_ratio(a_year_before, ordinary_sales(pairs.predecessors, earlier - grain.year))
    noise += filled(noise_of_season)
    trust = filled(DEVIATION**2 / (DEVIATION**2 + noise))
    return np.exp(trust * filled(step - filled(season))), DEVIATION**2 * (1 - trust)


def _log_ratio(top: Floats, bottom: Floats) -> tuple[Floats, Floats]:
    """For each row, that of the sums over the pairs that are known, and its variance; NaN if either sum is zero."""
    unknown = np.isnan(top + bottom)
    top, bottom = np.where(unknown, 0, top), np.where(unknown, 0, bottom)
    pairs = (~unknown).sum(1)
    differences = divide(top, top.sum(1, keepdims=True)) - divide(bottom, bottom.sum(1, keepdims=True))
    # A few pairs may agree by luck, so they count as rather noisy.
    variance = (differences**2).sum(1) + divide(0.1, pairs**2)
    ratio = divide(top.sum(1), bottom.sum(1))
    return np.log(np.where(ratio > 0, ratio, np.nan)), variance


def _share_of_heir(history: Panel, pairs: Handover) -> Floats:
    """Pairs by periods ahead. While the predecessor is still on sale, it keeps the share that it has had lately."""
    lately = slice(-Spans.of(history.grain).brief, None)
    has_started = (np.arange(history.length) >= pairs.start[:, None])[:, lately]
    own = filled(history.sales[pairs.heirs, lately]).sum(1)
    other = (filled(history.sales[pairs.predecessors, lately]) * has_started).sum(1)
    is_on_sale = ~_has_ended(history, pairs)[:, None].repeat(history.horizon, 1)
    if history.closed is not None:
        is_on_sale &= ~history.closed[pairs.predecessors, history.length :]
    return np.where(is_on_sale, divide(own, own + other, 1)[:, None], 1)


def _announced_overlap(history: Panel, pairs: Handover) -> Bools:
    """Pairs by periods ahead: from the launch of an heir without sales to the delisting of its predecessor."""
    periods = history.length + np.arange(history.horizon)
    launch = history.launch_periods()[pairs.heirs, None]
    last = history.delist_periods()[pairs.predecessors, None]
    is_announced = (pairs.start == history.length) & ~_has_ended(history, pairs)
    ends_soon = last < history.length + history.grain.year
    return np.asarray(is_announced[:, None] & ends_soon & (periods >= launch) & (periods <= last))


def _never_open(history: Panel, pairs: Handover) -> Bools:
    """Pairs by periods ahead: the weekdays on which the predecessor was closed to its end, and the heir never sold."""
    week = history.grain.week
    if history.closed is None or week == 1:
        return np.zeros((len(pairs.heirs), history.horizon), bool)
    before_end = pairs.end[:, None] - np.arange(history.length)
    its_last_weeks = (before_end >= 0) & (before_end < 4 * week)
    was_closed = np.where(its_last_weeks, history.closed[pairs.predecessors, : history.length], np.nan)
    never = (mean(blocks(was_closed, week), 1) == 1) & ~(blocks(history.sales[pairs.heirs], week) > 0).any(1)
    return np.asarray(never[:, np.arange(history.horizon) % week])


def _with_unsure_level(grid: Floats, doubt: Floats) -> Floats:
    """`grid` is series by periods by LEVELS. Each series' level has mean 1, and this variance of its logarithm."""
    factors = np.exp(np.sqrt(doubt)[:, None] * SCORES - doubt[:, None] / 2).repeat(grid.shape[1], 0)
    chances = np.broadcast_to(CHANCES / CHANCES.sum(), factors.shape)
    return mixed(grid.reshape(len(factors), -1), factors, chances).reshape(grid.shape)
