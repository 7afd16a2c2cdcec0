"""Chronos-2 (Ansari and others, 2025), which forecasts without training on the user's sales.

It reads sales with the lift of drivers and events taken out. That is far more accurate than giving it the drivers,
each of which would also cost as much time as the sales.
"""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from forestock.arrays import Floats, Ints, chunks, divide, filled
from forestock.demand.calibration import Calibration, Errors, calibrate, neighbours
from forestock.demand.contract import Explanation
from forestock.demand.distribution import LEVELS, SCORES, SHARES, Forecast
from forestock.demand.models.attribution import assemble_explanation, split_by_topic
from forestock.demand.models.design import FeatureBuilder
from forestock.demand.models.finishing import apply_closures_and_launches
from forestock.demand.models.parts import switch_part
from forestock.demand.neural import hub
from forestock.demand.neural.ranges import LEAST_SPREAD, MOST_SPREAD
from forestock.demand.neural.setup import Setup
from forestock.demand.panel import Panel
from forestock.demand.patterns.inputs import Inputs, choose_inputs
from forestock.demand.patterns.rows import ahead
from forestock.extras import require
from forestock.messages import InputError, Note, Progress, Text, silent, unknown
from forestock.stored import fits, stored_as

SOURCE = "amazon/chronos-2"
PARTS = ("drivers", "events", "peaks", "shifts")
SERIES_AT_ONCE = 64  # neighbouring series that it reads together, so that each learns from the others
TRIAL_SERIES = 32  # whose last horizon is forecast, to see how errors persist
CONTEXT = 512  # past periods that it reads
HOURLY_CONTEXT = 2048
FEWEST_PERIODS = 3  # known ones; fewer give it no scale to read by
CAP_FROM_LEVEL = 0.899  # quantiles above p90 are capped,
CAP_FACTOR = 3  # at so many times the best period


def _cannot_load(source: str, revision: str | None = None) -> InputError:
    pinned = f"{source}@{revision}" if revision else source
    return InputError(
        Text('Chronos-2 could not be loaded from "{source}".', source=pinned),
        Text("Its first use downloads it. Without a connection, give --pretrained a folder that holds its files."),
    )


def _find_weights(source: str, revision: str | None) -> Path:
    """Their folder: the source itself, or the hub's files in the local cache."""
    if Path(source).is_dir():
        return Path(source)
    try:
        return hub.fetch(source, revision)
    except Exception as error:  # the hub and the file system each have errors of their own
        raise _cannot_load(source, revision) from error


@lru_cache(1)
def _load_pipeline(source: str, revision: str | None, device: str | None) -> Any:
    folder = _find_weights(source, revision)

    from chronos import Chronos2Pipeline
    from transformers.utils.logging import disable_progress_bar

    from forestock.training import choose_device

    disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        return Chronos2Pipeline.from_pretrained(str(folder), device_map=choose_device(device), use_safetensors=True)
    except Exception as error:  # the file system and transformers each have errors of their own
        raise _cannot_load(source, revision) from error


@stored_as(
    lambda stored: {"revision": None} | stored,
    source="source",
    revision="revision",
    inputs="inputs",
    parts="parts",
    busy_only="busy_only",
    device="device",
)
@dataclass(frozen=True)
class Reader:
    """How a history is put to Chronos-2, and how its answer is read."""

    source: str  # the hub name or the folder of the weights
    revision: str | None  # the hub's commit; None for a folder, and in a model saved without one
    inputs: Inputs
    parts: tuple[str, ...]
    busy_only: bool
    device: str | None

    def builder(self, history: Panel) -> FeatureBuilder:
        return FeatureBuilder(history, (), self.inputs, frozenset(self.parts), described=False)

    def predict_quantiles(self, sales: Floats, history: Panel, progress: Progress = silent) -> Floats:
        """From series by past periods, to series by periods ahead by our own levels."""
        from scipy.interpolate import make_interp_spline
        from scipy.special import ndtri

        pipeline = _load_pipeline(self.source, self.revision, self.device)
        context = HOURLY_CONTEXT if history.grain.hours == 1 else CONTEXT
        grid = np.zeros((len(sales), history.horizon, len(SCORES)))
        for part in chunks(len(sales), SERIES_AT_ONCE):
            progress("Forecasting", part.start / len(sales))
            quantiles = _ask_pipeline(pipeline, sales[part, -context:], history.horizon)
            # Between and beyond its own levels, quantiles go on straight in normal scores.
            grid[part] = make_interp_spline(ndtri(pipeline.quantiles), quantiles, k=1, axis=2)(SCORES)
        return _cap_quantiles(grid, sales)


def _ask_pipeline(pipeline: Any, sales: Floats, horizon: int) -> Floats:
    """Series by periods ahead by the pipeline's levels, in rising order."""
    answers = pipeline.predict([row.copy() for row in sales], horizon, cross_learning=True)
    quantiles: Floats = np.sort(np.concatenate([answer.float().numpy() for answer in answers]).swapaxes(1, 2))
    if not np.isfinite(quantiles).all():
        raise InputError(
            Text("Chronos-2 gave forecasts that are not numbers."), Text("Check the input for extreme numbers.")
        )
    return quantiles


def _cap_quantiles(grid: Floats, sales: Floats) -> Floats:
    """On a short or flat series its top quantiles run into the thousands, and they would carry the mean along."""
    best_period = filled(np.fmax.reduce(sales, 1))[:, None, None]
    p90 = grid[..., np.searchsorted(LEVELS, CAP_FROM_LEVEL), None]
    cap: Floats = np.maximum(CAP_FACTOR * best_period, p90)
    capped = np.minimum(grid, cap).clip(0).astype(np.float32)
    return np.maximum.accumulate(capped, -1)


def _mean_and_spread(grid: Floats) -> tuple[Floats, Floats]:
    """The mean is the area under the quantiles. For slow sellers the median, which the library calls a mean, is 0."""
    mean = grid @ SHARES
    mean_error = np.abs(grid - mean[..., None]) @ SHARES
    return mean, divide(mean_error, mean, MOST_SPREAD).clip(LEAST_SPREAD, MOST_SPREAD)


@stored_as(reader="reader", calibration="calibration")
@dataclass(frozen=True)
class _Saved:
    """The pretrained weights are named with their revision, and not copied."""

    reader: Reader
    calibration: Calibration


@dataclass(frozen=True)
class Chronos:
    parts: tuple[str, ...] = PARTS
    busy_only: bool = False  # slow sellers are not worth its time, and keep their level
    setup: Setup = field(default_factory=Setup)

    def with_part(self, name: str) -> Chronos:
        if name.removeprefix("no-") not in PARTS:
            raise unknown("part of chronos-2", name, PARTS)
        return replace(self, parts=switch_part(self.parts, name, PARTS))

    def using(self, setup: Setup) -> Chronos:
        """Refuses at once what cannot run here."""
        require("chronos", "The chronos-2 model", "pretrained")
        return replace(self, setup=setup.checked())

    def fit(self, history: Panel, seed: int) -> FittedChronos:
        """Nothing is trained. Its ranges say nothing of totals, so it is tried once to see how its errors persist."""
        source = self.setup.pretrained or SOURCE
        if Path(source).is_dir():
            source, revision = str(Path(source).resolve()), None  # a saved model may be used from another folder
        else:
            revision = _find_weights(source, None).name
        reader = Reader(source, revision, choose_inputs(history), self.parts, self.busy_only, self.setup.device)
        return FittedChronos(reader, _calibrate_by_trial(reader, history, seed), self.setup.progress)

    def load(self, folder: Path) -> FittedChronos:
        saved = fits.read(_Saved, folder)
        reader = replace(saved.reader, device=self.setup.device)
        if self.setup.pretrained and self.setup.pretrained != reader.source:
            reader = replace(reader, source=self.setup.pretrained, revision=None)
        return FittedChronos(reader, saved.calibration, self.setup.progress)


def _calibrate_by_trial(reader: Reader, history: Panel, seed: int) -> Calibration:
    """From its errors over the last horizon of a few series."""
    cutoff = max(history.length - history.horizon, history.length // 2, 1)
    started = np.flatnonzero(history.first < cutoff - 1)
    series = np.random.default_rng(seed).permutation(started)[:TRIAL_SERIES]
    sales = reader.builder(history).lookback.base[series]
    grid = reader.predict_quantiles(sales[:, :cutoff], history)
    actual = sales[:, cutoff:]
    row, step = np.nonzero(~np.isnan(actual))
    mean, spread = _mean_and_spread(grid[row, step])
    errors = Errors(actual[row, step], mean, spread, np.sqrt(mean), series[row], cutoff + step)
    return calibrate(errors, neighbours(row))


@dataclass(frozen=True)
class FittedChronos:
    reader: Reader
    calibration: Calibration
    progress: Progress = field(default=silent, repr=False, compare=False)

    def forecast(self, history: Panel) -> Forecast:
        """A series that Chronos-2 does not read takes its level, or that of its like."""
        lookback = self.reader.builder(history).lookback
        is_read = (~np.isnan(history.sales)).sum(1) >= FEWEST_PERIODS
        if self.reader.busy_only:
            is_read &= history.busy()
        level = lookback.scale(ahead(history, np.arange(len(history)))).reshape(len(history), -1)
        grid = self.calibration.ranges(level, np.ones_like(level))
        grid[is_read] = self.reader.predict_quantiles(lookback.base[is_read], history, self.progress)
        if lookback.lift is not None:
            grid *= lookback.lift[:, history.length :, None]
        mean, spread = _mean_and_spread(grid)
        return apply_closures_and_launches(
            self.calibration.forecast(mean, spread, history.whole_units, grid), lookback, history, ()
        )

    def explain(self, history: Panel, series: Ints) -> Explanation:
        """What is left of its answer beside the lifts and the cycle counts as trend."""
        builder = self.reader.builder(history)
        rows = ahead(history, series)
        design = builder(rows)
        forecast = self.forecast(history)
        unadjusted = (forecast.mean - sum(forecast.adjustments.values()))[series].ravel()
        trend = divide(unadjusted, design.shape * design.scale, 0)
        parts = split_by_topic(builder.lookback, rows, design, lambda varied: varied.shape * trend)
        return assemble_explanation([parts], forecast, history, series)

    def notes(self) -> list[Note]:
        """Nothing was trained, so there is nothing to tell."""
        return []

    def needs(self) -> list[str]:
        inputs = self.reader.inputs
        drivers = inputs.known if "drivers" in self.reader.parts else ()
        return [*inputs.groupings, *drivers]

    def review(self, history: Panel) -> list[Note]:
        return []

    def save(self, folder: Path) -> None:
        fits.write(_Saved(self.reader, self.calibration), folder)
