"""The series that deserve a look, most volume first."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, chunks, divide, filled, mean
from forestock.demand.distribution import Forecast
from forestock.demand.panel import Panel
from forestock.language import t
from forestock.messages import span
from forestock.views.text import number

CELLS_AT_ONCE = 4_000_000  # of the history, which may be larger than memory
SHORTEST_SILENCE = 3  # periods without a sale
MISSED_SALES = 5  # periods of that silence in which the series would usually have sold
BIG_CHANGE = 0.25


@dataclass(frozen=True)
class Reason:
    """One reason to look. Its arrays have a value for each series."""

    applies: Bools
    units: Floats  # at stake
    describe: Callable[[int], str]  # given a series


def worth_a_look(history: Panel, forecast: Forecast, most: int = 12) -> pl.DataFrame:
    """A row for each such series: its name as `series`, its total `forecast`, and `why` it is listed."""
    ahead = forecast.mean.sum(1)
    lately = max(history.horizon, history.grain.windows[3])  # periods
    reasons = [  # the first that applies is given
        _new(history, ahead),
        _silent(history, lately),
        _sold_out(history, ahead, lately),
        _big_change(history, ahead, lately),
    ]
    at_stake = np.select([reason.applies for reason in reasons], [reason.units for reason in reasons], 0)
    chosen = np.argsort(-at_stake, kind="stable")[:most]
    chosen = chosen[at_stake[chosen] > 0]
    why = [next(reason.describe(series) for reason in reasons if reason.applies[series]) for series in chosen]
    columns = {"series": history.names(chosen), "forecast": ahead[chosen].astype(float), "why": why}
    return pl.DataFrame(columns, schema_overrides={"series": pl.String})


def _for_each_series(history: Panel, measure: Callable[[Floats], Floats | Ints | Bools]) -> np.ndarray:
    """Gives `measure` the sales of some series at a time, so that no temporary is as large as the history."""
    series_at_once = CELLS_AT_ONCE // max(history.length, 1)
    return np.concatenate([measure(history.sales[rows]) for rows in chunks(len(history), series_at_once)])


def _mean_sales(history: Panel, periods: slice) -> Floats:
    return _for_each_series(history, lambda sales: filled(mean(sales[:, periods])))


def _new(history: Panel, ahead: Floats) -> Reason:
    is_short = _for_each_series(history, lambda sales: replace(history, sales=sales).short())
    return Reason(
        applies=is_short & (ahead > 0),
        units=ahead,
        describe=lambda _: t("New, with little history: the forecast leans on similar series."),
    )


def _silent(history: Panel, lately: int) -> Reason:
    """A series that used to sell often, and has stopped."""
    grain = history.grain
    usual_rate = _mean_sales(history, slice(-grain.block - lately, -lately))
    since_last_sale = _for_each_series(history, lambda sales: (sales > 0)[:, ::-1].argmax(1))
    share_selling = _for_each_series(history, lambda sales: mean((sales[:, -grain.year :] > 0).astype(np.float32)))
    is_unusual = (since_last_sale >= SHORTEST_SILENCE) & (since_last_sale * share_selling > MISSED_SALES)

    def describe(series: int) -> str:
        return t("No sale for {}. Out of stock, or delisted?", span(since_last_sale[series], history.calendar.every))

    return Reason(is_unusual & (usual_rate > 0), usual_rate * history.horizon, describe)


def _sold_out(history: Panel, ahead: Floats, lately: int) -> Reason:
    periods_out = np.zeros(len(history), int) if history.sold_out is None else history.sold_out[:, -lately:].sum(1)

    def describe(series: int) -> str:
        window = span(lately, history.calendar.every)
        return t("Out of stock in {} of the last {}; the forecast is of demand.", periods_out[series], window)

    return Reason(periods_out >= max(2, lately // 10), periods_out * ahead / history.horizon, describe)


def _big_change(history: Panel, ahead: Floats, lately: int) -> Reason:
    """A forecast that is further from the recent rate than chance would take it."""
    open_periods = history.horizon if history.closed is None else (~history.closed[:, history.length :]).sum(1)
    at_recent_rate = _mean_sales(history, slice(-lately, None)) * open_periods
    difference = np.abs(ahead - at_recent_rate)
    change = divide(ahead, at_recent_rate, 1) - 1
    beyond_chance = difference > 3 * np.sqrt(at_recent_rate)  # three standard deviations of a count

    def describe(series: int) -> str:
        return t("{} on its recent rate of {}.", f"{change[series]:+.0%}", number(float(at_recent_rate[series])))

    return Reason((np.abs(change) > BIG_CHANGE) & beyond_chance, difference, describe)
