"""Rolling origins: forecasts made at past cutoffs, beside what then sold."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from forestock.arrays import Floats, mean
from forestock.demand.cleaning import prepare
from forestock.demand.panel import Panel
from forestock.demand.registry import Fitted
from forestock.messages import InputError, Progress, count, silent
from forestock.scores import column_of


def cutoffs(panel: Panel, horizon: int, windows: int | None, most: int = 3) -> list[int]:
    """Lengths of history, oldest first. By default, at least half of the history stays before the first."""
    if windows is not None and windows < 1:
        raise InputError(
            f"A backtest needs at least one window, not {windows}.", "Give --windows a whole number from 1."
        )
    windows = windows or min(max(panel.length // 2 // horizon, 1), most)
    if panel.length - windows * horizon < 2:
        history = count(panel.length, panel.calendar.every)
        cause = f"{history} of history are too few for {count(windows, 'window')} of {horizon}."
        raise InputError(cause, "Use fewer --windows or a shorter --horizon.")
    return [panel.length - back * horizon for back in range(windows, 0, -1)]


def sees_ahead(panel: Panel, cut: int) -> bool:
    """Whether the graph behind the panel's vectors saw a day that ends after this cutoff."""
    return bool(panel.graph_until and np.datetime64(panel.graph_until) + 1 > panel.calendar.starts(cut))


def replay(
    panel: Panel,
    models: Sequence[str],
    fit: Callable[[str, int, Panel], Fitted],
    horizon: int,
    cuts: Sequence[int],
    levels: Sequence[float],
    steps: frozenset[str],
    progress: Progress = silent,
) -> pl.DataFrame:
    """A row for each model, cutoff, series and period whose demand is known. The actuals are not cleaned.

    `fit` is given a model's name, the cutoff and the history up to it.
    """
    if sees_ahead(panel, cuts[0]):
        last = panel.calendar.starts(cuts[0]).astype("M8[D]") - 1
        cause = f"The vectors' graph saw transactions up to {panel.graph_until}, after the first cutoff."
        raise InputError(cause, f"Build it with --until {last} and embed it again, or use fewer --windows.")
    actuals = panel.sales if panel.sold_out is None else np.where(panel.sold_out, np.nan, panel.sales)
    announced = panel.launch_periods()
    promoted = np.zeros(panel.sales.shape, bool)
    for driver in panel.drivers.values():
        if driver.role == "promotion":
            promoted |= (driver.values[:, : panel.length] > 0)[driver.row]
    frames = []
    for window, cut in enumerate(cuts):
        # A series that starts later is unheard of at the cutoff, unless its launch is announced.
        heard = (panel.first < cut) | ((announced >= cut - panel.grain.block) & (announced < cut + horizon))
        known = np.flatnonzero(heard) if heard.any() else np.arange(1)  # a block of later series gives an empty table
        history = prepare(panel.take(known) if len(known) < len(panel) else panel, horizon, [], steps, cut)
        actual = actuals[known, cut : cut + horizon]
        series, step = np.nonzero((actual == actual) & heard[known, None])
        shared = {
            "series": known[series],
            "horizon": step + 1,
            "period": cut + step,
            "actual": actual[series, step].astype(float),
            "promoted": promoted[known[series], cut + step],
            "naive_error": _naive_error(panel.sales[known, :cut], panel.grain.cycle)[series].astype(float),
        }
        for number, name in enumerate(models):
            progress(f"Backtest of {name}", (window * len(models) + number) / (len(cuts) * len(models)))
            forecast = fit(name, cut, history).forecast(history)
            quantiles = forecast.quantiles(levels)[series, step].astype(float)
            columns = {"mean": forecast.mean[series, step].astype(float)} | dict(
                zip(map(column_of, levels), quantiles.T, strict=True)
            )
            frame = pl.DataFrame(shared | columns, nan_to_null=True)
            frames.append(frame.with_columns(model=pl.lit(name), cutoff=pl.lit(panel.calendar.dates(cut - 1)[0])))
    return pl.concat(frames)


def _naive_error(sales: Floats, cycle: int) -> Floats:
    lag = cycle if sales.shape[1] > cycle else 1
    return mean(np.abs(sales[:, lag:] - sales[:, :-lag]))
