"""A row for each series: its class, value, seasons and change points."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, blocks, divide, filled, group_sums, mean
from forestock.demand.cleaning.gaps import find_off_seasons, may_have_off_season
from forestock.demand.diagnosis.changes import Search, change_points
from forestock.demand.diagnosis.periods import find_periods
from forestock.demand.money import unit_prices
from forestock.demand.panel import KEYWORD, Panel
from forestock.demand.patterns.inputs import choose_inputs
from forestock.demand.patterns.lookback import Lookback
from forestock.demand.windows import Running
from forestock.tables import UNKNOWN, roles

CLASSES = ("regular", "seasonal", "long-tail", "new", "discontinued")
MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
ENDED_STATUS = r"(?i)discontinu|delist|inactive|obsolete|end.of.life|停售|下架|停产|淘汰"
INTERMITTENT = 1.32  # Syntetos and Boylan's mean interval between sales, in periods
ABC_SHARES = (0.8, 0.95)  # of all value, at which A ends and B ends
LEAST_CHANGE = 0.15  # of the level: in a very steady series, a smaller step is certain and of no interest


@dataclass(frozen=True)
class Seasonality:
    table: pl.DataFrame  # cycle, long_cycle, seasonal_by and peak, for each series
    seasonal: Bools
    shares: Floats  # series by the twelve months; NaN without a whole year


def seasonality(history: Panel) -> Seasonality:
    """Whether each series has a yearly season, on what evidence, and the lengths of its short and long cycles."""
    history = replace(history, sales=np.where(_out_of_season(history), np.float32(0), history.sales))
    long_cycle, by_spectrum = _long_cycles(history)
    shares, by_shares = _monthly_shares(history)
    keyword = history.series.get_column(KEYWORD, default=pl.Series([UNKNOWN] * len(history))).replace(UNKNOWN, None)
    # A name only speaks for a series whose own sales cannot yet.
    is_young = history.length - history.first < 2 * history.grain.year
    by_keyword = keyword.is_not_null().to_numpy() & is_young

    evidence = {"spectrum": by_spectrum, "monthly shares": by_shares, "keyword": by_keyword}
    reasons = [pl.when(pl.Series(holds)).then(pl.lit(name)) for name, holds in evidence.items()]
    best_month = pl.Series(MONTHS).gather(filled(shares).argmax(1))
    table = pl.select(
        cycle=pl.Series(_short_cycles(history)).replace(0, None),
        long_cycle=pl.Series(long_cycle).replace(0, None),
        seasonal_by=pl.concat_str(reasons, separator=", ", ignore_nulls=True).replace("", None),
        peak=pl.when(pl.Series(by_spectrum | by_shares)).then(best_month).when(pl.Series(by_keyword)).then(keyword),
    )
    return Seasonality(table, by_spectrum | by_shares | by_keyword, shares)


def _out_of_season(history: Panel) -> Bools:
    """Series by periods: the off-seasons, whose sales cleaning has made unknown."""
    is_off = np.zeros(history.sales.shape, bool)
    if history.closed is not None:
        series = np.flatnonzero(may_have_off_season(history))
        is_off[series] = (find_off_seasons(history, series) & history.closed[series])[:, : history.length]
    return is_off


def _short_cycles(history: Panel) -> Ints:
    """The length of each series' cycle within the last year, or 0. Only hours and days can have one."""
    week = history.grain.week
    if week == 1:
        return np.zeros(len(history), int)
    weeks = history.length // week
    repeats = min(24, weeks // 2 + 1) if history.calendar.every == "day" else 4
    return find_periods(history.sales[:, -52 * week :], repeats)


def _long_cycles(history: Panel) -> tuple[Ints, Bools]:
    """The length in periods of each series' cycle over weeks or months, or 0; and whether that is a year."""
    grain = history.grain
    length = find_periods(mean(blocks(history.sales, grain.week)), cycles=1.9)
    year = grain.year // grain.week
    is_yearly = np.abs(length - year) <= year // 12
    year_in_periods = 365 if history.calendar.every == "day" else grain.year
    return np.where(is_yearly, year_in_periods, length * grain.week), is_yearly


def _monthly_shares(history: Panel) -> tuple[Floats, Bools]:
    """Each month's share of a year, as series by months; and which series are seasonal by that.

    A series is, if the three best months of earlier years held well over their quarter of the last year too.
    """
    month = history.calendar.starts(np.arange(history.length)).astype("M8[M]").astype(int)
    sold = group_sums(filled(history.sales).T, month - month[0]).T
    known_periods = group_sums(~np.isnan(history.sales).T, month - month[0]).T
    # Series by years by months. Years are counted back from the last month, and then turned to start with January.
    rates = np.roll(blocks(divide(sold, known_periods), 12), (month[-1] + 1) % 12, 2)
    lacks_months = np.isnan(rates).sum(2, keepdims=True) > 1
    rates = np.where(lacks_months, np.nan, rates)
    shares = divide(rates, 12 * mean(rates, keepdims=True))

    earlier_years = filled(mean(shares[:, :-1], 1))
    last_year = filled(shares[:, -1])
    best_months = np.argsort(-earlier_years, 1, kind="stable")[:, :3]
    share_of_best = np.minimum(
        np.take_along_axis(earlier_years, best_months, 1).sum(1),
        np.take_along_axis(last_year, best_months, 1).sum(1),
    )
    # By chance, a slow seller's few sales bunch too: allow two standard errors of a share of a quarter.
    year = history.grain.year
    sales = (history.sales[:, -year:] > 0).sum(1)
    chance = np.where(sales < 0.9 * year, 2 * np.sqrt(0.19 / np.maximum(sales, 1)), 0)
    return mean(shares, 1), share_of_best > 0.25 + np.maximum(0.12, chance)


def classify(history: Panel, seasonal: Bools) -> pl.DataFrame:
    """For each series: its `class`, the `value` of its last year, and its grade `abc` by that."""
    last_year = history.sales[:, -history.grain.year :]
    is_new, has_ended = _find_new_and_ended(history, seasonal)
    is_slow = filled(mean(np.sign(last_year))) < 1 / INTERMITTENT
    first_that_holds = {"discontinued": has_ended, "new": is_new, "seasonal": seasonal, "long-tail": is_slow}
    numbers = [CLASSES.index(name) for name in first_that_holds]
    kind = np.select(list(first_that_holds.values()), numbers, CLASSES.index("regular"))

    prices = unit_prices(history, past=True)
    value = filled(last_year).sum(1, dtype=float) * (prices[0][:, 0] if prices else 1)
    return with_grades(pl.DataFrame({"class": pl.Series(CLASSES).gather(kind), "value": value}))


def with_grades(classes: pl.DataFrame) -> pl.DataFrame:
    """With `abc` by each series' `value`: A makes the first 80% of it all, and B the next 15%."""
    value = classes["value"].to_numpy()
    best_first = np.argsort(-value, kind="stable")
    share_of_better = np.empty(len(value))
    share_of_better[best_first] = divide(value[best_first].cumsum() - value[best_first], value.sum(), 1)
    return classes.with_columns(
        abc=pl.Series(["A", "B", "C"]).gather(np.searchsorted(ABC_SHARES, share_of_better, "right"))
    )


def _find_new_and_ended(history: Panel, seasonal: Bools) -> tuple[Bools, Bools]:
    grain = history.grain
    sold = history.sales > 0
    has_sold = sold.any(1)
    since_first_sale = np.where(has_sold, history.length - sold.argmax(1), 0)

    # Silence is counted in known periods since the last sale, and the rate is that of sales before it.
    known_going_back = (~np.isnan(history.sales))[:, ::-1].cumsum(1)
    since_last_sale = np.where(has_sold, sold[:, ::-1].argmax(1), history.length - 1)
    silence = known_going_back[np.arange(len(history)), since_last_sale] - has_sold
    rate = divide(sold.sum(1), known_going_back[:, -1] - silence, 0)

    # How long a series counts as new, and how long it must be silent to have ended, unless it is out of season.
    season = grain.block // 2 if history.calendar.every == "month" else grain.block
    a_while = min(season, history.length // 2)
    is_long_silent = silence >= np.where(seasonal, grain.year, a_while)
    has_ended = is_long_silent & ((silence * rate > 5) | ~has_sold)
    if history.closed is not None:
        is_listed = history.delist_periods() >= history.length
        is_resting = _out_of_season(history)[:, -1] & (since_last_sale < grain.year) & is_listed
        has_ended |= history.closed[:, -2 * grain.week :].all(1) & has_sold & ~is_resting
    for status in roles.having(history.series.select(pl.col(pl.String)).columns, "status"):
        has_ended |= history.series[status].str.contains(ENDED_STATUS).to_numpy()

    started_lately = history.length - history.first < a_while
    took_off_lately = has_sold & (since_first_sale < a_while) & (rate * a_while > 20)
    return started_lately | took_off_lately, has_ended


def level_changes(history: Panel, search: Search | None = None) -> Bools:
    """Series by periods: where each changes, once weekdays, seasons, events, promotions and prices are taken out."""
    week = history.grain.week
    quarter = history.grain.year // week // 4
    search = replace(search or Search(), shortest=3, width=max(quarter, 8))
    root_level = np.sqrt(_weekly_levels(history))  # under a root, the noise of counts no longer grows with the level
    found = change_points(root_level, search)
    if search.penalty is None and search.count is None:
        found &= _is_large_step(root_level**2, search.width)
    changes = np.zeros((len(history), found.shape[1] * week), bool)
    changes[:, ::week] = found
    return changes[:, -history.length :]


def _weekly_levels(history: Panel) -> Floats:
    """Series by weeks, or by months: the sales less all that the calendar and the drivers account for."""
    drivers = tuple(
        name for name, driver in history.drivers.items() if driver.known or driver.role in ("price", "promotion")
    )
    lookback = Lookback(
        history, choose_inputs(history).groupings, drivers, frozenset({"events", "stl"}), hindsight=True
    )
    week = history.grain.week
    weights = np.where(np.isnan(lookback.base), np.nan, lookback.weights)
    return divide(mean(blocks(lookback.base, week)), mean(blocks(weights, week)))


def _is_large_step(level: Floats, reach: int) -> Bools:
    """For each series and week, whether the means of the `reach` weeks on its two sides differ enough to matter."""
    running = Running(level)
    series = np.arange(len(level))[:, None]
    week = np.arange(level.shape[1])
    before = running.mean(series, week - reach, week - 1)
    after = running.mean(series, week, week + reach - 1)
    is_small = np.abs(after - before) < LEAST_CHANGE * np.maximum(before, after)
    return ~is_small  # where a side is unknown, a step is not small
