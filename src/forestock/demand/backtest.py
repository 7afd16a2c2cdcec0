"""Rolling origins: forecasts made at past cutoffs, beside what then sold."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, mean
from forestock.demand.distribution import Forecast
from forestock.demand.panel import Panel
from forestock.messages import InputError, Text, count, span
from forestock.scores import column_of
from forestock.tables.calendar import ONE_DAY

MOST_WINDOWS = 3  # by default


def choose_cutoffs(panel: Panel, horizon: int, windows: int | None, most: int = MOST_WINDOWS) -> list[int]:
    """Lengths of history, oldest first. By default, at least half of the history stays before the first."""
    if windows is not None and windows < 1:
        cause = Text("A backtest needs at least one window, not {windows}.", windows=windows)
        raise InputError(cause, Text("Give --windows a whole number from 1."))
    windows = windows or min(max(panel.length // 2 // horizon, 1), most)
    if panel.length - windows * horizon < 2:
        cause = Text(
            "{history} of history are too few for {windows} of {horizon}.",
            history=span(panel.length, panel.calendar.every),
            windows=count(windows, "window"),
            horizon=horizon,
        )
        raise InputError(cause, Text("Use fewer --windows or a shorter --horizon."))
    return [panel.length - back * horizon for back in range(windows, 0, -1)]


def sees_ahead(panel: Panel, cutoff: int) -> bool:
    """Whether the graph behind the panel's vectors saw a day that ends after this cutoff."""
    return bool(panel.graph_until and np.datetime64(panel.graph_until) + ONE_DAY > panel.calendar.starts(cutoff))


def heard_of(panel: Panel, cutoff: int, horizon: int) -> Bools:
    """A series that starts after the cutoff is unheard of then, unless its launch is announced."""
    launch = panel.launch_periods()
    is_announced = (launch >= cutoff - panel.grain.block) & (launch < cutoff + horizon)
    return np.asarray((panel.first < cutoff) | is_announced)


@dataclass(frozen=True)
class Window:
    """The periods after a cutoff in which the demand for a series is known. The actuals are not cleaned."""

    forecast_row: Ints  # of each such cell
    step: Ints  # from 0
    facts: pl.DataFrame
    cutoff_date: date

    @staticmethod
    def after(panel: Panel, series: Ints, cutoff: int, horizon: int) -> Window:
        """`series` are the rows of the panel that will be forecast."""
        ahead = slice(cutoff, cutoff + horizon)
        actual = panel.sales[series, ahead]
        is_known = ~np.isnan(actual) & heard_of(panel, cutoff, horizon)[series, None]
        if panel.sold_out is not None:
            is_known &= ~panel.sold_out[series, ahead]
        promoted = np.zeros(actual.shape, bool)
        for driver in panel.drivers.values():
            if driver.role == "promotion":
                promoted |= driver.values[driver.row[series], ahead] > 0
        row, step = np.nonzero(is_known)
        facts = {
            "series": series[row],
            "horizon": step + 1,
            "period": cutoff + step,
            "actual": actual[row, step].astype(float),
            "promoted": promoted[row, step],
            "naive_error": _naive_error(panel.sales[series, :cutoff], panel.grain.cycle)[row].astype(float),
        }
        return Window(row, step, pl.DataFrame(facts, nan_to_null=True), panel.calendar.dates(cutoff - 1)[0])

    def beside(self, forecast: Forecast, model: str, levels: Sequence[float]) -> pl.DataFrame:
        """A row for each cell, with the forecast's mean and its quantiles at these levels."""
        cells = self.forecast_row, self.step
        quantiles = forecast.quantiles(levels)[cells]
        columns = {"mean": forecast.mean[cells]} | dict(zip(map(column_of, levels), quantiles.T, strict=True))
        numbers = [pl.Series(name, values.astype(float), nan_to_null=True) for name, values in columns.items()]
        return self.facts.with_columns(*numbers, model=pl.lit(model), cutoff=pl.lit(self.cutoff_date))


def _naive_error(sales: Floats, cycle: int) -> Floats:
    lag = cycle if sales.shape[1] > cycle else 1
    return mean(np.abs(sales[:, lag:] - sales[:, :-lag]))
