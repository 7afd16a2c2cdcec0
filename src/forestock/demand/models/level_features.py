"""Features of a series' own recent sales: its levels, and how often and how steadily it sells."""

import math
from collections.abc import Iterator

import numpy as np

from forestock.arrays import Floats, divide, filled, last_true, quantiles
from forestock.demand.models.features import MEAN, MEAN_AND_SPREAD, REGRESSION, TREES, Feature, Reader, shrunk_log_ratio
from forestock.demand.patterns.lookback import Lookback
from forestock.demand.patterns.rows import Rows, at
from forestock.demand.windows import Running, Spans

LATEST_QUANTILES = (0.25, 0.5, 0.8)
LATEST_PERIODS = 13  # that those quantiles are taken over, at most
MOST_NOISE = 40


class Levels:
    """In the features' names, a number is a window in periods, and "by step" is a product with the "step" feature."""

    def __init__(self, lookback: Lookback) -> None:
        self.lookback = lookback
        self.spans = Spans.of(lookback.grain)
        self.adjusted = lookback.base / lookback.weights  # sales without their lift and their cycle
        self.selling = Running(np.sign(lookback.base))
        self.last_sale = last_true(lookback.base > 0)
        jumps = np.abs(np.diff(self.adjusted, prepend=np.float32(np.nan)))
        self.jumps = Running(jumps)
        self.squared_jumps = Running(jumps * jumps)
        self.floor = 0.1 * lookback.usual + np.float32(1e-6)  # so that a zero has a logarithm
        self.logs = Running(np.log(self.adjusted + self.floor[:, None]))

    def __call__(self, rows: Rows, scale: Floats) -> Iterator[Feature]:
        noise = self._noise(rows, scale)
        # Over the steps of the horizon, this is 0 on average.
        log_step = np.log(rows.step.astype(np.float32) * (math.e / (self.lookback.panel.horizon + 1)))
        yield Feature("step", log_step, MEAN_AND_SPREAD)
        yield Feature("size", np.log(scale), TREES)
        yield Feature("noise", np.log(noise), MEAN_AND_SPREAD)
        yield from self._window_means(rows, scale, noise, log_step)
        yield from self._robust_levels(rows, scale)
        yield from self._regularity(rows, scale)

    def _noise(self, rows: Rows, scale: Floats) -> Floats:
        """Chance variation, as known at the origin: in a short series, the whole history's gives the target away."""
        periods = 2 * self.spans.long
        squares, seen = self.squared_jumps.sums(rows.series, rows.origin - periods, rows.origin)
        usual = divide(*self.lookback.window(rows, periods), 0)
        noise = divide(squares + 0.3 * usual * scale, (seen + 1) * usual * scale, MOST_NOISE)
        return np.asarray(noise.clip(0, MOST_NOISE) + np.float32(0.02))

    def _window_means(self, rows: Rows, scale: Floats, noise: Floats, log_step: Floats) -> Iterator[Feature]:
        """The level over each window, and its growth since a year before."""
        lookback = self.lookback
        spans = self.spans
        windows = lookback.grain.windows
        year_ago = rows.origin - lookback.grain.year
        for periods in windows:
            sums, weights = lookback.window(rows, periods)
            level = shrunk_log_ratio(sums / scale, weights, noise)
            yield Feature(f"level {periods}", level, MEAN)
            if periods in (windows[0], spans.brief, spans.long):
                yield Feature(f"level {periods} by step", level * log_step, REGRESSION)
            if periods in (spans.brief, spans.short):
                yield Feature(f"change {periods}", np.abs(level), Reader.SPREAD)
                sums, weights = lookback.level.sums(rows.series, year_ago - periods + 1, year_ago)
                level_then = shrunk_log_ratio(sums / scale, weights, noise)
                growth = ((level - level_then) * (weights > 0)).clip(-0.5, 0.5)
                yield Feature(f"growth {periods}", growth, MEAN)
                yield Feature(f"growth {periods} by step", growth * log_step, REGRESSION)
        # A year of a slow seller is mostly chance, so the years before it still count.
        sums, weights = lookback.window(rows, 4 * spans.long)
        level = shrunk_log_ratio(sums / scale, weights, noise)
        yield Feature("long run", level, REGRESSION)
        yield Feature("long run by step", level * log_step, REGRESSION)
        yield Feature("long run if noisy", level * noise / (noise + 1), REGRESSION, prior=0.4)

    def _robust_levels(self, rows: Rows, scale: Floats) -> Iterator[Feature]:
        """Geometric means and quantiles, which a spike does not lift."""
        spans = self.spans
        for periods in (spans.brief, spans.short, spans.middle):
            logs, seen = self.logs.sums(rows.series, rows.origin - periods + 1, rows.origin)
            typical = (logs - seen * np.log(scale + self.floor[rows.series])) / (seen + 0.5)
            yield Feature(f"typical {periods}", typical, MEAN_AND_SPREAD)
        back = rows.origin[..., None] - np.arange(min(spans.short, LATEST_PERIODS))
        latest = np.where(back >= 0, at(self.adjusted, rows.series[..., None], back.clip(0)), np.float32(np.nan))
        for level, values in zip(LATEST_QUANTILES, quantiles(latest, LATEST_QUANTILES), strict=True):
            yield Feature(f"latest {level:.0%}", np.log((filled(values / scale, 1) + 0.1) / 1.1), MEAN_AND_SPREAD)

    def _regularity(self, rows: Rows, scale: Floats) -> Iterator[Feature]:
        """How often the series sells, how long it has been seen, and how much it jumps from period to period."""
        spans = self.spans
        series, origin = rows.series, rows.origin
        seen = {}  # how many periods are known in each window
        for periods in (spans.brief, spans.short, spans.long):
            with_sales, seen[periods] = self.selling.sums(series, origin - periods + 1, origin)
            yield Feature(f"selling {periods}", (with_sales + 0.5) / (seen[periods] + 0.5), MEAN_AND_SPREAD)
        known = seen[spans.long]
        yield Feature("unseen", 1 / (known + 1), REGRESSION | Reader.SPREAD)

        silence = (origin - at(self.last_sale, series, origin)).astype(np.float32)
        yield Feature("since a sale", np.log1p(silence), MEAN_AND_SPREAD)
        _, known_lately = self.selling.sums(series, origin - spans.middle + 1, origin)
        yield Feature("dormant", (silence >= spans.middle) & (known_lately >= spans.middle / 2), Reader.NONE)
        yield Feature("age", (origin - self.lookback.panel.first[series]).clip(0, spans.long), TREES)

        doubt = 0.5 + 20 / (known + 5)  # a few calm periods prove little
        volatilities = []
        for periods in (spans.short, spans.long):
            jumps, jump_count = self.jumps.sums(series, origin - periods + 1, origin)
            volatilities.append((jumps / scale + 0.4 * doubt) / (jump_count + doubt) + 0.005)
            yield Feature(f"volatility {periods}", np.log(volatilities[-1]), MEAN_AND_SPREAD)
        volatility = (volatilities[0] + volatilities[1]) / 2 * np.sqrt(1 + 2 / (known + 0.5))
        yield Feature("volatility", np.log(volatility), Reader.NONE)
