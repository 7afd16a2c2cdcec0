"""The fuel retailer's unified models: a window of sales, drivers and graph vectors, and a fitter for each step."""

from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints, divide, filled, in_parallel, mean
from forestock.demand.classic.columns import Column, columns_of
from forestock.demand.classic.fitters import Fitter, fit_one
from forestock.demand.classic.ranges import Ranges, fit_point_ranges, is_held_out
from forestock.demand.distribution import Forecast
from forestock.demand.panel import GRAPH, Panel
from forestock.demand.patterns.rows import Rows, at
from forestock.extras import require
from forestock.messages import InputError, Note, Text, unknown
from forestock.stored import fits, stored_as
from forestock.tables import roles

ROWS = 20_000  # windows for a model of all series
ROWS_PER_SCOPE = 1000  # on average, where there are many models
MOST_FITS = 20_000
PARTS = ("per-location", "per-series", "no-graph", "no-holidays")
LIBRARIES = {"xgboost": "xgboost", "svr": "sklearn"}  # that come with an extra


def window_length(sales: Floats, cycle: int) -> int:
    """Up to the lag at which the autocorrelation peaks again: 7 days, where refuelling is weekly."""
    sales = sales[:: len(sales) // 500 + 1]
    sales = sales - mean(sales, keepdims=True)
    sales = divide(sales, np.sqrt(mean(sales**2, keepdims=True)))
    lags = np.arange(1, min(max(cycle, 12) + 2, max(sales.shape[1] // 2, 2)))
    correlation = filled(np.array([mean((sales[:, lag:] * sales[:, :-lag]).ravel()) for lag in lags]))

    def is_peak(place: int) -> bool:
        tops_its_neighbours = correlation[place] > max(correlation[place - 1], correlation[place + 1])
        return bool(tops_its_neighbours and correlation[place] > correlation[:place].min() + 0.02)

    peaks = [place for place in range(1, len(lags) - 1) if is_peak(place)]
    if not peaks:
        return int(min(lags[-1], 7))
    return int(lags[max(peaks, key=lambda place: correlation[place])])


def _add_driver_length(stored: dict[str, Any]) -> dict[str, Any]:
    """In format 1 the window held the sales alone."""
    return {"driver_length": 0} | stored


@stored_as(
    _add_driver_length,
    length="length",
    driver_length="driver_length",
    highest="top",
    columns="columns",
    vectors="vectors",
    keeps_holidays="holidays",
)
@dataclass(frozen=True)
class Windows:
    """How a series at an origin becomes numbers."""

    length: int
    driver_length: int  # periods of each driver in the window
    highest: float  # of all sales; their min-max scale, since the least is zero
    columns: tuple[Column, ...]
    vectors: tuple[str, ...]  # the attributes that come from the graph
    keeps_holidays: bool  # and members' days

    def scaled_sales(self, panel: Panel) -> Floats:
        sales = panel.sales
        if not self.keeps_holidays and panel.grain.hours <= 24:
            special = panel.holidays.during | (panel.holidays.days_off > 0)
            sales = np.where(special[: panel.length], np.nan, sales)
        return sales / np.float32(self.highest)

    def at_origin(self, panel: Panel, sales: Floats, series: Ints, origins: Ints) -> Floats:
        """Rows by what all steps share: the window of sales, latest first, the vectors, and each driver's window.

        A gap in the sales gets the series' mean.
        """
        periods = origins[:, None] - np.arange(self.length)
        window = np.where(periods < 0, np.nan, sales[series[:, None], periods.clip(0)])
        window = filled(window, filled(mean(sales))[series, None])
        vectors = [filled(panel.series[name].cast(pl.Float32).to_numpy())[series] for name in self.vectors]
        driver_periods = periods[:, : self.driver_length].clip(0)
        drivers = [column.at(panel, series[:, None], driver_periods) for column in self.columns]
        return np.column_stack([window, *vectors, *drivers])

    def at_step(self, panel: Panel, at_origin: Floats, series: Ints, origins: Ints, step: int) -> Floats:
        """With the drivers beside it: at the target if they are known ahead, and else at the origin."""
        drivers = []
        for column in self.columns:
            is_known = column.driver in panel.drivers and panel.drivers[column.driver].known
            drivers.append(column.at(panel, series, origins + step if is_known else origins))
        return np.column_stack([at_origin, *drivers]).astype(np.float32)


@stored_as(kind="kind", parts="parts")
@dataclass(frozen=True)
class Unified:
    kind: str
    parts: tuple[str, ...] = ()

    def with_part(self, name: str) -> Unified:
        if name not in PARTS:
            raise unknown("part of this model", name, PARTS)
        return replace(self, parts=(*self.parts, name))

    def scopes(self, panel: Panel) -> list[str]:
        """For each series, the name of the model that serves it."""
        keys: list[str] = []
        if "per-series" in self.parts:
            keys = list(panel.keys)
        elif "per-location" in self.parts:
            keys = roles.having(panel.keys, "location")[:1]
        if not keys:
            return [""] * len(panel)
        return panel.series.select(pl.concat_str(keys, separator="\n")).to_series().to_list()

    def _choose_windows(self, history: Panel) -> Windows:
        numbers = history.series.select(pl.selectors.numeric()).columns
        vectors = [] if "no-graph" in self.parts else [name for name in numbers if name.startswith(GRAPH)]
        length = window_length(history.sales, history.grain.cycle)
        return Windows(
            length=length,
            driver_length=length,
            highest=max(float(filled(history.sales).max()), 1e-9),
            columns=columns_of(history, screened=True),
            vectors=tuple(vectors),
            keeps_holidays="no-holidays" not in self.parts,
        )

    def fit(self, history: Panel, seed: int) -> FittedUnified:
        if self.kind in LIBRARIES:
            require(LIBRARIES[self.kind], Text("The {name} model", name=self.kind))
        scopes, scope_of_series = np.unique(self.scopes(history), return_inverse=True)
        _check_fits(len(scopes), history.horizon)
        windows = self._choose_windows(history)
        sales = windows.scaled_sales(history)

        # Some of all the windows, sorted so that those of each scope lie together.
        series, origins = np.nonzero(np.arange(history.length - 1) >= history.first[:, None])
        wanted = max(ROWS, ROWS_PER_SCOPE * len(scopes))
        chosen = np.sort(np.random.default_rng(seed).permutation(len(series))[:wanted])
        chosen = chosen[np.argsort(scope_of_series[series[chosen]], kind="stable")]
        series, origins = series[chosen], origins[chosen]
        scope_edges = np.searchsorted(scope_of_series[series], np.arange(len(scopes) + 1))
        at_origin = windows.at_origin(history, sales, series, origins)

        def fit_step(step: int) -> tuple[tuple[Fitter | None, ...], Floats]:
            """A fitter for each scope, and the forecast of each window that is held out."""
            targets = np.minimum(origins + step, history.length - 1)
            x = windows.at_step(history, at_origin, series, origins, step)
            y = np.where(origins + step < history.length, at(sales, series, targets), np.nan)
            held_out = is_held_out(history, targets)
            known = ~np.isnan(y)
            fitters = []
            points = np.full(len(y), np.nan)
            for start, stop in pairwise(scope_edges):
                own = start + np.flatnonzero(known[start:stop])
                taught = own[~held_out[own]]
                tested = own[held_out[own]]
                fitter = fit_one(self.kind, x[taught], y[taught], seed) if len(taught) else None
                if fitter and len(tested):
                    points[tested] = fitter(x[tested])
                fitters.append(fitter)
            return tuple(fitters), points

        fitters, points_by_step = zip(*in_parallel(fit_step, range(1, history.horizon + 1)), strict=True)
        points = np.transpose(points_by_step)
        window, step = np.nonzero(np.isfinite(points))
        tested_rows = Rows(series[window], origins[window], step + 1)
        ranges = fit_point_ranges(history, tested_rows, points[window, step] * windows.highest)
        return FittedUnified(self, windows, scopes.tolist(), fitters, ranges)

    def load(self, folder: Path) -> FittedUnified:
        return fits.read(FittedUnified, folder)


def _check_fits(models: int, steps: int) -> None:
    if models * steps > MOST_FITS:
        cause = Text(
            "{models:,} models of {steps} steps each are over the limit of {most:,} fits.",
            models=models,
            steps=steps,
            most=MOST_FITS,
        )
        raise InputError(cause, Text("Use --scope all, fewer series or a shorter --horizon."))


@stored_as(settings="settings", windows="windows", scopes="scopes", fitters="fitters", ranges="ranges")
@dataclass(frozen=True)
class FittedUnified:
    settings: Unified
    windows: Windows
    scopes: list[str]
    fitters: tuple[tuple[Fitter | None, ...], ...]  # steps by scopes
    ranges: Ranges

    def forecast(self, history: Panel) -> Forecast:
        """Where there is no fitter, as for a new station with models of its own, the window's mean stands in."""
        windows = self.windows
        series = np.arange(len(history))
        origins = np.full(len(history), history.length - 1)
        at_origin = windows.at_origin(history, windows.scaled_sales(history), series, origins)
        scopes = pl.Series(self.settings.scopes(history))
        scope_of_series = scopes.replace_strict(self.scopes, range(len(self.scopes)), default=-1).to_numpy()
        members = [np.flatnonzero(scope_of_series == number) for number in range(len(self.scopes))]

        def predict(step: int) -> Floats:
            x = windows.at_step(history, at_origin, series, origins, step)
            points = at_origin[:, : windows.length].mean(1)
            for fitter, own in zip(self.fitters[step - 1], members, strict=True):
                if fitter and len(own):
                    points[own] = fitter(x[own])
            return np.asarray(points)

        points = np.transpose(in_parallel(predict, range(1, history.horizon + 1)))
        return self.ranges.forecast(history, points * windows.highest)

    def needs(self) -> list[str]:
        return list(dict.fromkeys([*(column.driver for column in self.windows.columns), *self.windows.vectors]))

    def notes(self) -> list[Note]:
        return []

    def review(self, history: Panel) -> list[Note]:
        return []

    def save(self, folder: Path) -> None:
        fits.write(self, folder)
