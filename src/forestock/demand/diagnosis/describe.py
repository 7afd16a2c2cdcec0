"""A row for each series: its class, value, seasons and change points."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, blocks, divide, filled, group_sums, mean
from forestock.demand.diagnosis.changes import Search, change_points
from forestock.demand.diagnosis.keywords import KEYWORD
from forestock.demand.diagnosis.periods import find_periods
from forestock.demand.money import unit_prices
from forestock.demand.panel import Panel
from forestock.demand.patterns.inputs import choose_inputs
from forestock.demand.patterns.lookback import Lookback
from forestock.demand.windows import Running
from forestock.tables import UNKNOWN, roles

CLASSES = ("regular", "seasonal", "long-tail", "new", "discontinued")
_ENDED = r"(?i)discontinu|delist|inactive|obsolete|end.of.life|停售|下架|停产|淘汰"
MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


@dataclass(frozen=True)
class Seasonality:
    table: pl.DataFrame
    seasonal: Bools
    shares: Floats  # series by the twelve months; NaN without a whole year


def seasonality(history: Panel) -> Seasonality:
    """Whether each series has a yearly season, on what evidence, and the lengths of its short and long cycles."""
    grain = history.grain
    weekly = mean(blocks(history.sales, grain.week))
    short = (
        find_periods(
            history.sales[:, -52 * grain.week :],
            min(24, history.length // grain.week // 2 + 1) if grain.week == 7 else 4,
        )
        if grain.week > 1
        else np.zeros(len(history), int)
    )
    long = find_periods(weekly, 1.9)
    year = grain.year // grain.week
    by_spectrum = np.abs(long - year) <= year // 12
    long = np.where(by_spectrum, 365 if grain.week == 7 else grain.year, long * grain.week)
    shares, by_shares = _monthly_shares(history)
    keyword = history.series.get_column(KEYWORD, default=pl.Series([UNKNOWN] * len(history))).replace(UNKNOWN, None)
    # A name only speaks for a series whose own sales cannot yet.
    by_keyword = keyword.is_not_null().to_numpy() & (history.length - history.first < 2 * grain.year)
    found = {"spectrum": by_spectrum, "monthly shares": by_shares, "keyword": by_keyword}
    seasonal = by_spectrum | by_shares | by_keyword
    evidence = pl.concat_str(
        (pl.when(pl.Series(mask)).then(pl.lit(name)) for name, mask in found.items()), separator=", ", ignore_nulls=True
    )
    peak = pl.Series(MONTHS).gather(filled(shares).argmax(1))
    table = pl.select(
        cycle=pl.Series(short).replace(0, None),
        long_cycle=pl.Series(long).replace(0, None),
        seasonal_by=evidence.replace("", None),
        peak=pl.when(pl.Series(by_spectrum | by_shares)).then(peak).when(pl.Series(by_keyword)).then(keyword),
    )
    return Seasonality(table, seasonal, shares)


def _monthly_shares(history: Panel) -> tuple[Floats, Bools]:
    """Seasonal if the three best months of earlier years held well over their quarter of the last year too."""
    month = history.calendar.starts(np.arange(history.length)).astype("M8[M]").astype(int)
    known = history.sales == history.sales
    rates = divide(*(group_sums(part.T, month - month[0]).T for part in (filled(history.sales), known)))
    years = np.roll(blocks(rates, 12), (month[-1] + 1) % 12, 2)
    years = np.where(np.isnan(years).sum(2, keepdims=True) > 1, np.nan, years)
    years = divide(years, 12 * mean(years, keepdims=True))
    earlier, last = (mean(years[:, :-1], 1), years[:, -1])
    best = np.argsort(-filled(earlier), 1, kind="stable")[:, :3]
    held = np.minimum(*(np.take_along_axis(filled(part), best, 1).sum(1) for part in (earlier, last)))
    # By chance, a slow seller's few sales bunch too.
    sales = (history.sales[:, -history.grain.year :] > 0).sum(1)
    return mean(years, 1), held > 0.25 + np.maximum(
        0.12, 2 * np.sqrt(0.19 / np.maximum(sales, 1)) * (sales < 0.9 * history.grain.year)
    )


def classify(history: Panel, seasonal: Bools) -> pl.DataFrame:
    """`class`, and `abc` by the last year's value: A makes the first 80%, B the next 15%."""
    grain, sold = history.grain, history.sales > 0
    since_first = np.where(sold.any(1), history.length - sold.argmax(1), 0)
    seen = (history.sales == history.sales)[:, ::-1].cumsum(1)
    silence = np.take_along_axis(seen, np.where(sold.any(1), sold[:, ::-1].argmax(1), history.length - 1)[:, None], 1)[
        :, 0
    ] - sold.any(1)
    rate = divide(sold.sum(1), seen[:, -1] - silence, 0)
    young = min(grain.block // (2 if grain.year == 12 else 1), history.length // 2)
    ended = (silence >= np.where(seasonal, grain.year, young)) & ((silence * rate > 5) | ~sold.any(1))
    if history.closed is not None:
        ended |= history.closed[:, -2 * grain.week :].all(1) & (since_first > 0)
    for status in roles.having(history.series.select(pl.col(pl.String)).columns, "status"):
        ended |= history.series[status].str.contains(_ENDED).to_numpy()
    new = (history.length - history.first < young) | ((since_first > 0) & (since_first < young) & (rate * young > 20))
    recent = history.sales[:, -grain.year :]
    slow = filled(mean(np.sign(recent))) < 1 / 1.32  # Syntetos and Boylan's interval between sales
    kind = np.select([ended, new, seasonal, slow], [4, 3, 1, 2], 0)

    prices = unit_prices(history, past=True)
    value = filled(recent).sum(1, dtype=float) * (prices[0][:, 0] if prices else 1)
    order = np.argsort(-value, kind="stable")
    before = np.empty(len(value))
    before[order] = divide(value[order].cumsum() - value[order], value.sum(), 1)
    return pl.DataFrame(
        {
            "class": pl.Series(CLASSES).gather(kind),
            "abc": pl.Series(list("ABC")).gather(np.searchsorted([0.8, 0.95], before, "right")),
        }
    )


def level_changes(history: Panel, search: Search | None = None) -> Bools:
    """Where each series changes, once weekdays, seasons, events, promotions and prices are taken out."""
    known = tuple(
        name for name, driver in history.drivers.items() if driver.known or driver.role in ("price", "promotion")
    )
    look = Lookback(history, choose_inputs(history).groupings, known, frozenset({"events", "stl"}), hindsight=True)
    week, year = history.grain.week, history.grain.year
    level = np.sqrt(
        divide(
            mean(blocks(look.base, week)), mean(blocks(np.where(look.base == look.base, look.weights, np.nan), week))
        )
    )
    search = replace(search or Search(), shortest=3, width=max(year // week // 4, 8))
    found = change_points(level, search)
    if search.penalty is None and search.count is None:
        found &= _matters(level**2, found, search.width)
    changes = np.zeros((len(history), found.shape[1] * week), bool)
    changes[:, ::week] = found
    return changes[:, -history.length :]


def _matters(level: Floats, found: Bools, reach: int) -> Bools:
    """In a very steady series, a step of a few percent is certain and of no interest."""
    running, row, at = Running(level), np.arange(len(level))[:, None], np.arange(level.shape[1])
    before, after = running.mean(row, at - reach, at - 1), running.mean(row, at, at + reach - 1)
    return ~(np.abs(after - before) < 0.15 * np.maximum(before, after))
