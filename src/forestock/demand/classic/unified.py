"""The fuel retailer's unified models: a window of sales, drivers and graph vectors, and a fitter for each step."""

from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints, divide, filled, in_parallel, mean
from forestock.demand.classic.columns import Column, columns_of
from forestock.demand.classic.fitters import Fitter, fit_one
from forestock.demand.classic.ranges import Ranges, fit_ranges, is_held_out
from forestock.demand.distribution import Forecast
from forestock.demand.panel import GRAPH, Panel
from forestock.demand.patterns.rows import Rows, at
from forestock.extras import require
from forestock.messages import InputError, Note, unknown
from forestock.stored import fits, stored_as
from forestock.tables import roles

ROWS = 20_000  # windows for a model of all series
MOST_FITS = 20_000
WEAKEST = 0.05  # correlation that keeps a driver
PARTS = ("per-location", "per-series", "no-graph", "no-holidays")


def window_length(sales: Floats, cycle: int) -> int:
    """Up to the first lag at which the autocorrelation peaks again: 7 days, where refuelling is weekly."""
    sales = sales[:: len(sales) // 500 + 1]
    sales = sales - mean(sales, keepdims=True)
    sales = divide(sales, np.sqrt(mean(sales**2, keepdims=True)))
    lags = np.arange(1, min(max(cycle, 12) + 2, max(sales.shape[1] // 2, 2)))
    alike = filled(np.array([mean((sales[:, lag:] * sales[:, :-lag]).ravel()) for lag in lags]))
    peaks = [
        i
        for i in range(1, len(lags) - 1)
        if alike[i] > max(alike[i - 1], alike[i + 1]) and alike[i] > alike[:i].min() + 0.02
    ]
    return int(lags[max(peaks, key=lambda i: alike[i])] if peaks else min(lags[-1], 7))


@stored_as(length="length", top="top", columns="columns", vectors="vectors", holidays="holidays")
@dataclass(frozen=True)
class Windows:
    """How a series at an origin becomes numbers."""

    length: int
    top: float  # of all sales; their min-max scale, since the least is zero
    columns: tuple[Column, ...]
    vectors: tuple[str, ...]
    holidays: bool  # whether holidays and members' days stay in

    def sales(self, panel: Panel) -> Floats:
        special = (panel.holidays.during | (panel.holidays.days_off > 0))[: panel.length] & (not self.holidays)
        return np.where(special & (panel.grain.hours <= 24), np.nan, panel.sales) / np.float32(self.top)

    def fixed(self, panel: Panel, sales: Floats, series: Ints, origins: Ints) -> Floats:
        """What all steps share. A gap in the window gets the series' mean."""
        places = origins[:, None] - np.arange(self.length)
        window = filled(
            np.where(places < 0, np.nan, sales[series[:, None], places.clip(0)]), filled(mean(sales))[series, None]
        )
        vectors = [filled(panel.series[name].cast(pl.Float32).to_numpy())[series] for name in self.vectors]
        return np.column_stack([window, *vectors])

    def at_step(self, panel: Panel, fixed: Floats, series: Ints, origins: Ints, step: int) -> Floats:
        ahead = [column.driver in panel.drivers and panel.drivers[column.driver].known for column in self.columns]
        drivers = [
            column.at(panel, series, origins + step * known) for column, known in zip(self.columns, ahead, strict=True)
        ]
        return np.column_stack([fixed, *drivers]).astype(np.float32)


@stored_as(kind="kind", parts="parts")
@dataclass(frozen=True)
class Unified:
    kind: str
    parts: tuple[str, ...] = ()

    def with_part(self, name: str) -> "Unified":
        if name not in PARTS:
            raise unknown(f"part of {self.kind}", name, PARTS)
        return replace(self, parts=(*self.parts, name))

    def scopes(self, panel: Panel) -> list[str]:
        """For each series, the name of the model that serves it."""
        keys = (
            panel.keys
            if "per-series" in self.parts
            else roles.having(panel.keys, "location")[:1] * ("per-location" in self.parts)
        )
        return (
            panel.series.select(pl.concat_str(keys, separator="\n")).to_series().to_list()
            if keys
            else [""] * len(panel)
        )

    def fit(self, history: Panel, seed: int) -> "FittedUnified":
        for library in {"xgboost": ["xgboost"], "svr": ["sklearn"]}.get(self.kind, []):
            require(library, f"The {self.kind} model")
        vectors = [name for name in history.series.select(pl.selectors.numeric()).columns if name.startswith(GRAPH)]
        top = max(float(filled(history.sales).max()), 1e-9)
        length, columns = window_length(history.sales, history.grain.cycle), columns_of(history, WEAKEST)
        windows = Windows(
            length, top, columns, () if "no-graph" in self.parts else tuple(vectors), "no-holidays" not in self.parts
        )
        sales, random = windows.sales(history), np.random.default_rng(seed)
        names, scope = np.unique(self.scopes(history), return_inverse=True)
        if len(names) * history.horizon > MOST_FITS:
            cause = f"{len(names):,} models of {history.horizon} steps each are over the limit of {MOST_FITS:,} fits."
            raise InputError(cause, "Use --scope all, fewer series or a shorter --horizon.")
        series, origins = np.nonzero(np.arange(history.length - 1) >= history.first[:, None])
        chosen = np.sort(random.permutation(len(series))[: max(ROWS, 1000 * len(names))])
        chosen = chosen[np.argsort(scope[series[chosen]], kind="stable")]
        series, origins = series[chosen], origins[chosen]
        fixed, edges = (
            windows.fixed(history, sales, series, origins),
            np.searchsorted(scope[series], np.arange(len(names) + 1)),
        )

        def fit_step(step: int) -> tuple[tuple[Fitter | None, ...], Floats]:
            targets = np.minimum(origins + step, history.length - 1)
            y = np.where(origins + step < history.length, at(sales, series, targets), np.nan)
            x, held = windows.at_step(history, fixed, series, origins, step), is_held_out(history, targets) & (y == y)
            fitters, points = [], np.full(len(y), np.nan)
            for start, stop in pairwise(edges):
                taught, tested = (start + np.flatnonzero(mask[start:stop]) for mask in (~held & (y == y), held))
                fitters.append(fitter := fit_one(self.kind, x[taught], y[taught], seed) if len(taught) else None)
                if fitter and len(tested):
                    points[tested] = fitter(x[tested])
            return tuple(fitters), points

        fitters, points = zip(*in_parallel(fit_step, range(1, history.horizon + 1)), strict=True)
        row, step = np.nonzero(np.isfinite(held_out := np.transpose(points)))
        ranges = fit_ranges(history, Rows(series[row], origins[row], step + 1), held_out[row, step] * top)
        return FittedUnified(self, windows, names.tolist(), fitters, ranges)

    def load(self, folder: Path) -> "FittedUnified":
        return fits.read(FittedUnified, folder)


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
        series, origins = np.arange(len(history)), np.full(len(history), history.length - 1)
        fixed = self.windows.fixed(history, self.windows.sales(history), series, origins)
        scope = (
            pl.Series(self.settings.scopes(history))
            .replace_strict(self.scopes, range(len(self.scopes)), default=-1)
            .to_numpy()
        )
        members = [np.flatnonzero(scope == number) for number in range(len(self.scopes))]

        def predict(step: int) -> Floats:
            x, points = (
                self.windows.at_step(history, fixed, series, origins, step),
                fixed[:, : self.windows.length].mean(1),
            )
            for fitter, own in zip(self.fitters[step - 1], members, strict=True):
                if fitter and len(own):
                    points[own] = fitter(x[own])
            return np.asarray(points)

        return self.ranges.forecast(
            history, np.transpose(in_parallel(predict, range(1, history.horizon + 1))) * self.windows.top
        )

    def needs(self) -> list[str]:
        return list(dict.fromkeys([*(column.driver for column in self.windows.columns), *self.windows.vectors]))

    def notes(self) -> list[Note]:
        return []

    def review(self, history: Panel) -> list[Note]:
        return []

    def save(self, folder: Path) -> None:
        fits.write(self, folder)
