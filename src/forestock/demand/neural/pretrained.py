"""Chronos-2 (Ansari and others, 2025), which forecasts without training on the user's sales."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from forestock import stored
from forestock.arrays import Floats, Ints, chunks, divide, filled
from forestock.demand.calibration import Calibration, Errors, calibrate, neighbours
from forestock.demand.distribution import LEVELS, SCORES, SHARES, Forecast
from forestock.demand.models.launches import with_launches
from forestock.demand.neural.setup import Setup
from forestock.demand.panel import Panel
from forestock.demand.patterns.inputs import choose_inputs
from forestock.demand.patterns.lookback import Lookback
from forestock.demand.patterns.rows import ahead
from forestock.extras import require
from forestock.messages import InputError, Note, unknown

SOURCE = "amazon/chronos-2"
DRIVERS = 4  # at most: each costs as much time as the sales themselves
TRIED = 32  # series whose last horizon is forecast, to see how errors persist


@lru_cache(1)
def _pipeline(source: str, device: str | None) -> Any:
    from chronos import Chronos2Pipeline
    from transformers.utils.logging import disable_progress_bar

    from forestock.training import choose_device

    disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        return Chronos2Pipeline.from_pretrained(source, device_map=choose_device(device), use_safetensors=True)
    except Exception as error:  # the hub, the file system and transformers each have errors of their own
        raise InputError(
            f'Chronos-2 could not be loaded from "{source}".',
            "Its first use downloads it. Without a connection, give --pretrained a folder that holds its files.",
        ) from error


@dataclass(frozen=True)
class Chronos:
    drivers: bool = True
    setup: Setup = field(default_factory=Setup)

    def with_part(self, name: str) -> "Chronos":
        if name.removeprefix("no-") != "drivers":
            raise unknown("part of chronos-2", name, ["drivers"])
        return replace(self, drivers=name == "drivers")

    def using(self, setup: Setup) -> "Chronos":
        require("chronos", "The chronos-2 model", "pretrained")
        return replace(self, setup=setup.checked())

    def fit(self, history: Panel, seed: int) -> "FittedChronos":
        """Nothing is trained. Its ranges say nothing of totals, so it is tried once to see how its errors persist."""
        source = self.setup.pretrained or SOURCE
        inputs = choose_inputs(history)
        reader = Reader(
            str(Path(source).resolve()) if Path(source).is_dir() else source,
            (*inputs.known, *inputs.past)[: DRIVERS * self.drivers],
            self.setup.device,
        )
        cut = max(history.length - history.horizon, history.length // 2, 1)
        series = np.random.default_rng(seed).permutation(np.flatnonzero(history.first < cut - 1))[:TRIED]
        grid = reader.grid(history.between(0, cut, history.horizon), series, Setup())
        actual = history.sales[series, cut:]
        window, step = cells = np.nonzero(actual == actual)
        mean, spread = _moments(grid[cells])
        errors = Errors(actual[cells], mean, spread, np.sqrt(mean), series[window], cut + step)
        fitted = FittedChronos(reader, calibrate(errors, neighbours(window)))
        fitted.setups.append(self.setup)
        return fitted

    def load(self, folder: Path) -> "FittedChronos":
        fitted = stored.read(FittedChronos, folder)
        source = self.setup.pretrained or fitted.reader.source
        fitted = replace(fitted, reader=replace(fitted.reader, source=source, device=self.setup.device))
        fitted.setups.append(self.setup)
        return fitted


@dataclass(frozen=True)
class Reader:
    source: str
    drivers: tuple[str, ...]
    device: str | None

    def grid(self, history: Panel, series: Ints, setup: Setup) -> Floats:
        """The quantiles of these series at our own levels. The tails go on straight in normal scores."""
        from scipy.interpolate import make_interp_spline
        from scipy.special import ndtri

        pipeline, grid = _pipeline(self.source, self.device), np.zeros((len(series), history.horizon, len(SCORES)))
        past = slice(max(history.length - (2048 if history.grain.hours == 1 else 512), 0), history.length)
        drivers = {name: history.drivers[name] for name in self.drivers if name in history.drivers}

        def task(one: int) -> dict[str, Any]:
            values = {name: driver.values[driver.row[one]] for name, driver in drivers.items()}
            values = {name: row.astype(str) if drivers[name].labels else row.copy() for name, row in values.items()}
            return {
                "target": history.sales[one, past].copy(),
                "past_covariates": {name: row[past] for name, row in values.items()},
                "future_covariates": {name: row[past.stop :] for name, row in values.items() if drivers[name].known},
            }

        for part in chunks(len(series), 64 // (1 + len(drivers))):
            setup.progress("Forecasting", part.start / len(series))
            answers = pipeline.predict([task(one) for one in series[part]], history.horizon)
            quantiles = np.sort(np.concatenate([answer.float().numpy() for answer in answers]).swapaxes(1, 2))
            if not np.isfinite(quantiles).all():
                raise InputError(
                    "Chronos-2 gave forecasts that are not numbers.", "Check the input for extreme numbers."
                )
            grid[part] = make_interp_spline(ndtri(pipeline.quantiles), quantiles, 1, axis=2)(SCORES)
        # On a short or flat series its top quantiles run into the thousands, and they would carry the mean along.
        best = filled(np.fmax.reduce(history.sales[series], 1))[:, None, None]
        highest = np.maximum(3 * best, grid[..., np.searchsorted(LEVELS, 0.899), None])
        return np.maximum.accumulate(np.minimum(grid, highest).clip(0).astype(np.float32), -1)


def _moments(grid: Floats) -> tuple[Floats, Floats]:
    """The mean is the area under the quantiles. For slow sellers the median, which the library calls a mean, is 0."""
    mean = grid @ SHARES
    return mean, divide(np.abs(grid - mean[..., None]) @ SHARES, mean, 2).clip(0.003, 2)


@dataclass(frozen=True)
class FittedChronos:
    reader: Reader
    calibration: Calibration
    setups: list[Setup] = field(default_factory=list, init=False, repr=False)  # of this run, so not stored

    def forecast(self, history: Panel) -> Forecast:
        """Under three known periods give no scale to read by: such a series takes its level, or that of its like."""
        look, seen = Lookback(history), np.flatnonzero((history.sales == history.sales).sum(1) >= 3)
        mean = look.scale(ahead(history, np.arange(len(history)))).reshape(len(history), -1)
        grid = self.calibration.ranges(mean, np.ones_like(mean))
        grid[seen] = self.reader.grid(history, seen, self.setups[0])
        if history.closed is not None:
            grid *= ~history.closed[:, history.length :, None]
        return with_launches(self.calibration.forecast(*_moments(grid), history.whole_units, grid), look, history)

    def needs(self) -> list[str]:
        return list(self.reader.drivers)

    def review(self, history: Panel) -> list[Note]:
        return []

    def save(self, folder: Path) -> None:
        """Without the pretrained weights, which are named."""
        stored.write(self, folder)
