"""Chronos-2 (Ansari and others, 2025), which forecasts without training on the user's sales.

It reads sales with the lift of drivers and events taken out. That is far more accurate than giving it the drivers,
each of which would also cost as much time as the sales.
"""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from forestock.arrays import Floats, chunks, divide, filled
from forestock.demand.calibration import Calibration, Errors, calibrate, neighbours
from forestock.demand.distribution import LEVELS, SCORES, SHARES, Forecast
from forestock.demand.models.blend import changed, finished
from forestock.demand.models.design import Designer
from forestock.demand.neural.setup import Setup
from forestock.demand.panel import Panel
from forestock.demand.patterns.inputs import Inputs, choose_inputs
from forestock.demand.patterns.rows import ahead
from forestock.extras import require
from forestock.messages import InputError, Note, unknown
from forestock.stored import fits, stored_as

SOURCE = "amazon/chronos-2"
PARTS = ("drivers", "events", "shifts")
TOGETHER = 64  # neighbouring series that it reads at once, so that each learns from the others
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
    parts: tuple[str, ...] = PARTS
    busy_only: bool = False  # slow sellers are not worth its time, and keep their level
    setup: Setup = field(default_factory=Setup)

    def with_part(self, name: str) -> "Chronos":
        if name.removeprefix("no-") not in PARTS:
            raise unknown("part of chronos-2", name, PARTS)
        return replace(self, parts=changed(self.parts, name, PARTS))

    def using(self, setup: Setup) -> "Chronos":
        require("chronos", "The chronos-2 model", "pretrained")
        return replace(self, setup=setup.checked())

    def fit(self, history: Panel, seed: int) -> "FittedChronos":
        """Nothing is trained. Its ranges say nothing of totals, so it is tried once to see how its errors persist."""
        source = self.setup.pretrained or SOURCE
        source = str(Path(source).resolve()) if Path(source).is_dir() else source
        reader = Reader(source, choose_inputs(history), self.parts, self.busy_only, self.setup.device)
        cut = max(history.length - history.horizon, history.length // 2, 1)
        series = np.random.default_rng(seed).permutation(np.flatnonzero(history.first < cut - 1))[:TRIED]
        base = reader.designer(history).look.base
        grid, actual = reader.grid(base[series, :cut], history, Setup()), base[series, cut:]
        window, step = cells = np.nonzero(actual == actual)
        mean, spread = _moments(grid[cells])
        errors = Errors(actual[cells], mean, spread, np.sqrt(mean), series[window], cut + step)
        fitted = FittedChronos(reader, calibrate(errors, neighbours(window)))
        fitted.setups.append(self.setup)
        return fitted

    def load(self, folder: Path) -> "FittedChronos":
        fitted = fits.read(FittedChronos, folder)
        source = self.setup.pretrained or fitted.reader.source
        fitted = replace(fitted, reader=replace(fitted.reader, source=source, device=self.setup.device))
        fitted.setups.append(self.setup)
        return fitted


@stored_as(source="source", inputs="inputs", parts="parts", busy_only="busy_only", device="device")
@dataclass(frozen=True)
class Reader:
    source: str
    inputs: Inputs
    parts: tuple[str, ...]
    busy_only: bool
    device: str | None

    def designer(self, history: Panel) -> Designer:
        return Designer(history, (), self.inputs, frozenset(self.parts), described=False)

    def grid(self, sales: Floats, history: Panel, setup: Setup) -> Floats:
        """The quantiles that follow these sales, at our own levels. The tails go on straight in normal scores."""
        from scipy.interpolate import make_interp_spline
        from scipy.special import ndtri

        pipeline, grid = _pipeline(self.source, self.device), np.zeros((len(sales), history.horizon, len(SCORES)))
        recent = sales[:, -(2048 if history.grain.hours == 1 else 512) :]
        for part in chunks(len(sales), TOGETHER):
            setup.progress("Forecasting", part.start / len(sales))
            answers = pipeline.predict([row.copy() for row in recent[part]], history.horizon, cross_learning=True)
            quantiles = np.sort(np.concatenate([answer.float().numpy() for answer in answers]).swapaxes(1, 2))
            if not np.isfinite(quantiles).all():
                raise InputError(
                    "Chronos-2 gave forecasts that are not numbers.", "Check the input for extreme numbers."
                )
            grid[part] = make_interp_spline(ndtri(pipeline.quantiles), quantiles, 1, axis=2)(SCORES)
        # On a short or flat series its top quantiles run into the thousands, and they would carry the mean along.
        best = filled(np.fmax.reduce(sales, 1))[:, None, None]
        highest = np.maximum(3 * best, grid[..., np.searchsorted(LEVELS, 0.899), None])
        return np.maximum.accumulate(np.minimum(grid, highest).clip(0).astype(np.float32), -1)


def _moments(grid: Floats) -> tuple[Floats, Floats]:
    """The mean is the area under the quantiles. For slow sellers the median, which the library calls a mean, is 0."""
    mean = grid @ SHARES
    return mean, divide(np.abs(grid - mean[..., None]) @ SHARES, mean, 2).clip(0.003, 2)


@stored_as(reader="reader", calibration="calibration")
@dataclass(frozen=True)
class FittedChronos:
    reader: Reader
    calibration: Calibration
    setups: list[Setup] = field(default_factory=list, init=False, repr=False)  # of this run, so not stored

    def forecast(self, history: Panel) -> Forecast:
        """Under three known periods give no scale to read by: such a series takes its level, or that of its like."""
        look, seen = self.reader.designer(history).look, (history.sales == history.sales).sum(1) >= 3
        seen &= history.busy() | (not self.reader.busy_only)
        mean = look.scale(ahead(history, np.arange(len(history)))).reshape(len(history), -1)
        grid = self.calibration.ranges(mean, np.ones_like(mean))
        grid[seen] = self.reader.grid(look.base[seen], history, self.setups[0])
        if look.lift is not None:
            grid *= look.lift[:, history.length :, None]
        return finished(self.calibration.forecast(*_moments(grid), history.whole_units, grid), look, history, ())

    def notes(self) -> list[Note]:
        """Nothing was trained, so there is nothing to tell."""
        return []

    def needs(self) -> list[str]:
        return [*self.reader.inputs.groupings, *(self.reader.inputs.known if "drivers" in self.reader.parts else ())]

    def review(self, history: Panel) -> list[Note]:
        return []

    def save(self, folder: Path) -> None:
        """Without the pretrained weights, which are named."""
        fits.write(self, folder)
