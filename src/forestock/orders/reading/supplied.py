"""A forecast from a file, laid over the model's."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from forestock import arrays
from forestock.arrays import Bools, Floats, Ints, chunks, divide, filled, in_parallel
from forestock.demand.distribution import LEVELS, SCORES, SHARES, Forecast
from forestock.messages import Note, Term, Text, count
from forestock.orders.reading.columns import read_periods
from forestock.orders.reading.keyed import match_to_series, without_fences
from forestock.orders.reading.shapes import fit_grid, usual_grid
from forestock.orders.reading.supplied_columns import ForecastColumns, find_forecast_columns
from forestock.tables import Table, roles
from forestock.tables.calendar import Calendar

MOST_PERIODS = 5000  # later rows are left out
FITTED_AT_ONCE = 2000  # forecasts
# A file does not say how errors persist. Of the variance beyond Poisson's, this share lasts, and as much again fades.
PERSISTING = 0.2
PERSISTING_STEPS = 20  # series with the same rounded share have their paths drawn together
DECAY = 0.75  # of the share that fades, in each period


@dataclass(frozen=True)
class SuppliedForecast:
    labels: pl.DataFrame  # those of the sales, then any that only the file has
    mean: Floats  # series by periods, NaN where the file has none
    quantiles: Floats  # series by periods by levels
    levels: Floats
    covered_in_file: int | None = None  # for some of a file's series: the periods covered for all of them

    def covered(self) -> int:
        """For how many periods from today every series of the file has a mean and a range."""
        if self.covered_in_file is not None:
            return self.covered_in_file
        is_covered = self.has_range().all(0)
        return int(np.append(is_covered, False).argmin())

    def has_range(self) -> Bools:
        """Series by periods: there is a mean, and all of at least two quantiles."""
        return np.asarray(np.isfinite(self.mean + self.quantiles.sum(2)) & (len(self.levels) > 1))

    def take(self, rows: Ints) -> SuppliedForecast:
        """These series, those with sales first. They get the forecast that they would get among all the others."""
        labels = self.labels[rows] if self.labels.width else self.labels
        return SuppliedForecast(labels, self.mean[rows], self.quantiles[rows], self.levels, self.covered())


def read_supplied(table: Table, labels: pl.DataFrame, today: Calendar, notes: list[Note]) -> SuppliedForecast:
    """`labels` are the keys of the sales' series."""
    table = without_fences(table)
    columns = find_forecast_columns(table, labels.columns)
    keyed = match_to_series(_without_groups(table, labels.columns), labels, columns.all[0])
    table = keyed.table

    date_column = next(iter(roles.having(table.columns, "date")), None)
    period = read_periods(table, date_column, today)
    if "periods" in table.columns or not (period >= 0).any():
        cause = Text(
            "It has no forecast by {period} from {today} on, which is when the order is placed.",
            period=Term(today.every),
            today=today.show(0),
        )
        raise table.error(cause, Text("Forecast again from these sales, without --roll-up."))

    series_of_label = keyed.series_of_label
    is_new = series_of_label < 0
    if is_new.any():
        series_of_label = np.where(is_new, len(labels) + is_new.cumsum() - 1, series_of_label)
        labels = pl.concat([labels, keyed.labels.filter(is_new)])

    figures = _read_figures(table, columns)
    rows = np.flatnonzero((period >= 0) & (period < MOST_PERIODS))
    periods = min(int(np.nanmax(period)) + 1, MOST_PERIODS)
    cell = series_of_label[keyed.label_of_row[rows]] * periods + period[rows].astype(int)
    _refuse_repeated_cells(table, rows, cell, today)
    values = np.full((max(len(labels), 1), periods, figures.shape[1]), np.nan, np.float32)
    values.reshape(-1, figures.shape[1])[cell] = figures[rows]

    table.note_unused([*keyed.used, date_column, "level", *columns.all], "--forecast")
    notes += table.notes
    notes.append(Note("forecast", Text("Demand is as {file} has it.", file=table.name), "--forecast"))
    return SuppliedForecast(labels, values[..., 0], values[..., 1:], np.array(list(columns.quantiles)))


def _without_groups(table: Table, keys: list[str]) -> Table:
    """A forecast with --levels also has rows for groups of series, which have an empty key."""
    if "level" not in table.columns or "level" in keys:
        return table
    is_series = pl.all_horizontal(pl.col(keys).is_not_null()) if keys else pl.col("level") == "series"
    return table.keep(table.cells.select(is_series).to_series())


def _read_figures(table: Table, columns: ForecastColumns) -> Floats:
    """Rows by columns: the mean, and then the quantiles."""
    figures = np.column_stack([table.strict_numbers(column) for column in columns.all])
    if columns.are_a_librarys:
        figures = _as_demand(table, figures, columns)
    is_bad = (figures < 0).any(1) | (np.diff(figures[:, 1:]) < 0).any(1)
    if is_bad.any():
        cause = Text(
            "This forecast is negative, or its quantiles fall from left to right ({rows:,} in all).", rows=is_bad.sum()
        )
        remedy = Text("Correct the row, or empty its quantiles to keep only the mean.")
        raise table.error(cause, remedy, is_bad.argmax())
    return figures


def _as_demand(table: Table, figures: Floats, columns: ForecastColumns) -> Floats:
    """Other libraries' ranges reach below zero, their quantiles may cross, and some give no mean."""
    levels = np.array(list(columns.quantiles))
    quantiles = figures[:, figures.shape[1] - len(levels) :]
    mended = np.sort(quantiles, 1)
    if columns.mean:
        mean = figures[:, 0]
    else:
        mean = _mean_of_quantiles(mended, levels)
        table.notes.append(Note("forecast", Text("It has no mean, so that of its quantiles is taken."), "--forecast"))
    is_mended = (figures < 0).any(1) | (np.diff(quantiles) < 0).any(1)
    if is_mended.any():
        rows = count(is_mended.sum(), "forecast")
        text = Text("{rows} with figures that were raised to zero, or put in rising order.", rows=rows)
        table.notes.append(Note("forecast", text, "--forecast"))
    return np.column_stack([mean, mended]).clip(0)


def _mean_of_quantiles(quantiles: Floats, levels: Floats) -> Floats:
    """They are joined by straight lines in normal scores, which go on past the first and the last."""
    from scipy.special import ndtri

    scores = ndtri(levels)
    below = (np.searchsorted(scores, SCORES) - 1).clip(0, len(scores) - 2)
    fraction: Floats = (SCORES - scores[below]) / np.diff(scores)[below]
    grid: Floats = quantiles[:, below] + fraction * np.diff(quantiles)[:, below]
    return np.asarray(grid.clip(0) @ SHARES)


def _refuse_repeated_cells(table: Table, rows: Ints, cell: Ints, today: Calendar) -> None:
    """`cell` numbers the series and period of each of these rows."""
    is_repeat = ~pl.Series(cell).is_first_distinct()
    if is_repeat.any():
        cause = Text(
            "This item and {period} are listed twice ({rows:,} in all).", period=Term(today.every), rows=is_repeat.sum()
        )
        raise table.error(cause, Text("Keep one row for each."), rows[is_repeat.arg_true()[0]])


def extended(forecast: Forecast, periods: int, cycle: int) -> Forecast:
    """Over at least this many periods. If it is shorter, its last `cycle` periods repeat."""
    length = forecast.mean.shape[1]
    if length >= periods:
        return forecast
    source = repeating_steps(length, periods, cycle)
    return replace(forecast, mean=forecast.mean[:, source], grid=forecast.grid[:, source], adjustments={})


def repeating_steps(length: int, periods: int, cycle: int) -> Ints:
    """For each period of the extended forecast, the one of the `length` real ones that stands in for it."""
    cycle = min(cycle, length)
    period = np.arange(max(periods, length))
    return np.where(period < length, period, length - cycle + (period - length) % cycle)


def as_forecast(given: SuppliedForecast, model: Forecast | None, whole: Bools, notes: list[Note]) -> Forecast:
    """The file's figures laid over the model's. A mean without quantiles keeps the model's range, in proportion.

    The first series of `given` have sales: `model` forecasts those, and `whole` says which are sold in whole units.
    Without a model, the result reaches as far as the file covers.
    """
    series = len(given.mean)
    periods = given.covered() if model is None else model.mean.shape[1]
    has_whole_quantiles = (filled(given.quantiles[len(whole) :]) % 1 == 0).all((1, 2)) & bool(len(given.levels))
    is_whole = np.r_[whole, has_whole_quantiles]

    if model is None:
        mean: Floats = given.mean[:, :periods].astype(np.float32)
        grid: Floats = np.zeros((series, periods, len(LEVELS)), np.float32)
    else:
        mean, grid = _lay_means_over(model, given.mean, is_whole)
    _fit_ranges(given, mean, grid, is_whole, notes)

    forecast = Forecast(
        mean, grid, is_whole, lasting=np.zeros(series), fading=np.zeros(series), decay=DECAY, shared=0.0
    )
    lasting = _guess_lasting_share(forecast)
    fading = lasting.copy()
    if model is None:
        return replace(forecast, lasting=lasting, fading=fading)
    lasting[: len(model.mean)] = model.lasting
    fading[: len(model.mean)] = model.fading
    return replace(forecast, lasting=lasting, fading=fading, decay=model.decay)


def _lay_means_over(model: Forecast, given_mean: Floats, is_whole: Bools) -> tuple[Floats, Floats]:
    """The mean and the grid of every series, over the model's periods."""
    modelled, periods = model.mean.shape
    beyond_file = max(periods - given_mean.shape[1], 0)
    given_mean = np.pad(given_mean[:, :periods], ((0, 0), (0, beyond_file)), constant_values=np.nan)
    mean = np.zeros(given_mean.shape, np.float32)
    grid = np.zeros((*given_mean.shape, len(LEVELS)), np.float32)

    moved = model.with_mean(filled(given_mean[:modelled], model.mean))
    mean[:modelled] = moved.mean
    grid[:modelled] = moved.grid

    # A series that only the file has gets its average where it lacks a mean, and may lack a range.
    new = given_mean[modelled:]
    mean[modelled:] = filled(new, filled(arrays.mean(new, keepdims=True)))
    grid[modelled:] = usual_grid(mean[modelled:], is_whole[modelled:, None])
    return mean, grid


def _fit_ranges(given: SuppliedForecast, mean: Floats, grid: Floats, is_whole: Bools, notes: list[Note]) -> None:
    """Overwrites `grid` wherever the file has a range."""
    series, period = np.nonzero(given.has_range()[:, : mean.shape[1]])

    def fit(part: slice) -> int:
        cells = series[part], period[part]
        grid[cells], is_moved = fit_grid(mean[cells], given.quantiles[cells], given.levels, is_whole[series[part]])
        return int(is_moved.sum())

    moved = sum(in_parallel(fit, chunks(len(series), FITTED_AT_ONCE)))
    if moved:
        text = Text("{forecasts} with quantiles that were moved to fit the mean.", forecasts=count(moved, "forecast"))
        notes.append(Note("forecast", text, "--forecast"))


def _guess_lasting_share(forecast: Forecast) -> Floats:
    """For each series. The noise of counting, whose variance is the mean, is new in each period."""
    variance = (forecast.deviation() ** 2).sum(1)
    poisson_share = divide(forecast.mean.sum(1) * forecast.whole, variance, 1)
    lasting = PERSISTING * (1 - poisson_share).clip(0)
    return np.asarray((lasting * PERSISTING_STEPS).round() / PERSISTING_STEPS)
