"""A forecast from a file. Its few quantiles become a whole distribution, whose tails an order depends on."""

import re
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import polars as pl

from forestock import arrays
from forestock.arrays import Bools, Floats, Ints, chunks, divide, filled, in_parallel
from forestock.demand.distribution import LEVELS, SCORES, SHARES, Forecast, interpolate
from forestock.messages import Note, count
from forestock.orders.reading import columns
from forestock.tables import Table, roles
from forestock.tables.calendar import Calendar
from forestock.tables.schema import SCHEMA

MEANS = np.geomspace(1e-3, 1e5, 161)
EXCESS = np.array(
    [0, 0.02, 0.04, 0.07, 0.1, 0.15, 0.2, 0.3, 0.4, 0.55, 0.7, 1, 1.4, 2, 3]
)  # variation beyond Poisson's
PERSISTING = 0.2  # of the variance beyond Poisson's: this share lasts, and as much again fades


@dataclass(frozen=True)
class SuppliedForecast:
    labels: pl.DataFrame  # those of the sales, then any that only the file has
    mean: Floats  # series by periods, NaN where the file has none
    quantiles: Floats  # and by levels
    levels: Floats

    def covered(self) -> int:
        """For how many periods from today every series has a mean and a range."""
        known = np.isfinite(self.mean + self.quantiles.sum(2)).all(0) & (len(self.levels) > 1)
        return int(np.r_[known, False].argmin())


def read_supplied(table: Table, labels: pl.DataFrame, today: Calendar, notes: list[Note]) -> SuppliedForecast:
    remedy = "Give it the columns that `forestock forecast` writes, without --wide."
    header = columns.needed(table, "mean", remedy, SCHEMA["forecast"]["mean"])
    if "level" in table.columns and "level" not in labels.columns:  # groups have an empty key
        named = pl.all_horizontal(pl.col(labels.columns).is_not_null())
        table = table.keep(table.cells.select(named if labels.width else pl.col("level") == "series").to_series())
    keyed = columns.Keyed(table, labels, header)
    table, theirs, row, place = keyed.table, keyed.labels, keyed.row, keyed.place
    date = next(iter(roles.having(table.columns, "date")), None)
    period = columns.periods(table, date, today)
    if "periods" in table.columns or not (period >= 0).any():
        raise table.error(
            f"It has no forecast by {today.every} from {today.show(0)} on, which is when the order is placed.",
            "Forecast again from these sales, without --roll-up.",
        )
    if (new := place < 0).any():
        place, labels = np.where(new, len(labels) + new.cumsum() - 1, place), pl.concat([labels, theirs.filter(new)])
    found = {float(p[1]) / 100: name for name in table.columns if (p := re.fullmatch(r"[pP](\d\d?(\.\d+)?)", name))}
    levels = np.array(sorted(level for level in found if level > 0))
    numbers = np.column_stack([columns.numbers(table, name) for name in (header, *map(found.get, levels))])
    if (bad := (numbers < 0).any(1) | (np.diff(numbers[:, 1:]) < 0).any(1)).any():
        cause = f"This forecast is negative, or its quantiles fall from left to right ({bad.sum():,} in all)."
        raise table.error(cause, "Correct the row, or empty its quantiles to keep only the mean.", bad.argmax())
    ahead, width = np.flatnonzero((period >= 0) & (period < 5000)), min(int(np.nanmax(period)), 4999) + 1
    cell = place[row[ahead]] * width + period[ahead].astype(int)
    if (again := ~pl.Series(cell).is_first_distinct()).any():
        cause = f"This item and {today.every} are listed twice ({again.sum():,} in all)."
        raise table.error(cause, "Keep one row for each.", ahead[again.arg_true()[0]])
    values = np.full((max(len(labels), 1), width, numbers.shape[1]), np.nan, np.float32)
    values.reshape(-1, numbers.shape[1])[cell] = numbers[ahead]
    table.note_unused([*keyed.used, date, header, "level", *map(found.get, levels)], "--forecast")
    notes += table.notes
    notes.append(Note("forecast", f"Demand is as {table.name} has it.", "--forecast"))
    return SuppliedForecast(labels, values[..., 0], values[..., 1:], levels)


def extended(forecast: Forecast, periods: int, cycle: int) -> Forecast:
    """Over at least this many periods. If it is shorter, its last week or period repeats."""
    length, step = forecast.mean.shape[1], np.arange(periods)
    if length >= periods:
        return forecast
    cycle = min(cycle, length)
    step = np.where(step < length, step, length - cycle + (step - length) % cycle)
    return replace(forecast, mean=forecast.mean[:, step], grid=forecast.grid[:, step], adjustments={})


def as_forecast(given: SuppliedForecast, model: Forecast | None, whole: Bools, notes: list[Note]) -> Forecast:
    """The file's figures laid over the model's. A mean without quantiles keeps the model's range, in proportion."""
    series, width = given.mean.shape
    periods = given.covered() if model is None else model.mean.shape[1]
    mean, grid = np.zeros((series, periods), np.float32), np.zeros((series, periods, len(LEVELS)), np.float32)
    asked = np.pad(given.mean[:, :periods], ((0, 0), (0, max(periods - width, 0))), constant_values=np.nan)
    whole = np.r_[whole, (filled(given.quantiles[len(whole) :]) % 1 == 0).all((1, 2)) & bool(len(given.levels))]
    modelled = 0 if model is None else len(model.mean)
    if model is not None:
        model = model.with_mean(filled(asked[:modelled], model.mean))
        mean[:modelled], grid[:modelled] = model.mean, model.grid
    mean[modelled:] = filled(arrays.mean(asked[modelled:], keepdims=True))
    mean = filled(asked, mean)
    if model is not None:  # a series that only the file has may lack a range
        grid[modelled:] = _shapes(mean[modelled:], whole[modelled:, None])[..., len(EXCESS) // 2, :]

    ranged = np.isfinite(given.mean + given.quantiles.sum(2))[:, :periods] & (len(given.levels) > 1)
    cells = np.nonzero(ranged)
    quantiles, counts = given.quantiles[cells], whole[cells[0]]

    def fit(part: slice) -> tuple[Floats, Bools]:
        return _through(mean[cells[0][part], cells[1][part]], quantiles[part], given.levels, counts[part])

    if len(quantiles):
        grid[cells], moved = map(np.concatenate, zip(*in_parallel(fit, chunks(len(quantiles), 2000)), strict=True))
        if moved.any():
            text = f"{count(int(moved.sum()), 'forecast')} with quantiles that were moved to fit the mean."
            notes.append(Note("forecast", text, "--forecast"))
    forecast = Forecast(mean, grid, whole, np.zeros(series), np.zeros(series), 0.75, 0.0)
    variance = (forecast.deviation() ** 2).sum(1)
    lasting = (PERSISTING * (1 - divide(mean.sum(1) * whole, variance, 1)).clip(0) * 20).round() / 20
    fading = lasting.copy()
    if model is not None:
        lasting[:modelled], fading[:modelled] = model.lasting, model.fading
    return replace(forecast, lasting=lasting, fading=fading, decay=model.decay if model else forecast.decay)


@cache
def _table() -> Floats:
    """MEANS by EXCESS by LEVELS: quantiles of negative binomial counts, as the numbers that round to them."""
    from scipy.special import btdtrib

    mean = MEANS[:, None, None]
    size = 1 / np.maximum(EXCESS[:, None] ** 2, 1e-4 / np.maximum(mean, 1))
    return np.asarray(btdtrib(size, LEVELS, size / (size + mean)) - 0.5, np.float32)


def _shapes(mean: Floats, whole: Bools) -> Floats:
    """With two more axes, EXCESS and LEVELS. Goods sold loose are like very large counts, scaled down."""
    like = np.where(whole, mean.clip(MEANS[0], MEANS[-1]), MEANS[-1])
    below = (np.searchsorted(MEANS, like) - 1).clip(0, len(MEANS) - 2)
    share = ((like - MEANS[below]) / np.diff(MEANS)[below]).astype(np.float32)[..., None, None]
    shapes = _table()[below] * (1 - share) + _table()[below + 1] * share
    return np.asarray(shapes * (mean / like).astype(np.float32)[..., None, None])


def _bent(mean: Floats, quantiles: Floats, levels: Floats, whole: Bools) -> tuple[Ints, Floats, Floats]:
    """Which shape with this mean is nearest the quantiles, that shape bent through them, and how far its mean moved."""
    from scipy.special import ndtri

    scores, shapes = ndtri(levels), _shapes(mean, whole)
    slack = np.where(whole[:, None] & (quantiles % 1 == 0), np.float32(0.49), 0)[:, None]
    fitted = interpolate(shapes, scores)
    gaps = fitted.clip(quantiles[:, None] - slack, quantiles[:, None] + slack) - fitted
    rows, best = np.arange(len(mean)), np.abs(gaps).sum(2).argmin(1)
    bend = gaps[rows, best] @ np.array([np.interp(SCORES, scores, one) for one in np.eye(len(scores))], np.float32)
    grid = np.maximum.accumulate(shapes[rows, best] + bend, 1)
    return best, grid, (grid.clip(0) - shapes[rows, best].clip(0)) @ SHARES


def _through(mean: Floats, quantiles: Floats, levels: Floats, whole: Bools) -> tuple[Floats, Bools]:
    """The grid for each mean and its quantiles, and whether the two disagree."""
    _, grid, shift = _bent(mean, quantiles, levels, whole)
    certain = (quantiles == mean[:, None]).all(1)
    grid[certain] = mean[certain, None]
    # Someone who changes only the mean in a spreadsheet means the whole forecast to move.
    deviation = np.sqrt((grid.clip(0) - (mean + shift)[:, None]) ** 2 @ SHARES)
    moved = (np.abs(shift) > 0.15 * deviation + 0.05 * whole) & ~certain
    best = _bent((mean + shift)[moved].clip(0), quantiles[moved], levels, whole[moved])[0]
    grid[moved] = _shapes(mean[moved], whole[moved])[np.arange(len(best)), best]
    return grid, moved
