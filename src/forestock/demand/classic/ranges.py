"""The studies give points. Ranges come from the errors on held-out stretches of time."""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Bools, Floats, Ints, divide, filled, mean
from forestock.demand.calibration import Calibration, Errors, calibrate
from forestock.demand.distribution import Forecast
from forestock.demand.models.losses import Loss
from forestock.demand.models.regression import Linear, fit_linear
from forestock.demand.panel import Panel
from forestock.demand.patterns.rows import Rows, at
from forestock.stored import stored_as


def is_held_out(history: Panel, periods: Ints) -> Bools:
    """Every fifth stretch, counting back from the second last."""
    stretch = max(min(history.grain.windows[4], history.length // 10), 1)
    return np.asarray((history.length - 1 - periods) // stretch % 5 == 1)


@stored_as(spread="spread", calibration="calibration")
@dataclass(frozen=True)
class Ranges:
    spread: Linear
    calibration: Calibration

    def forecast(self, history: Panel, points: Floats) -> Forecast:
        """A series without sales gets the median of the others."""
        unseen, points = history.first == history.length, points.clip(0)
        points = np.where(unseen[:, None], np.median(points[~unseen], 0) if not unseen.all() else 0, points).astype(
            np.float32
        )
        x = _traits(history, np.arange(len(history)).repeat(history.horizon), points.ravel())
        spread = np.exp(self.spread(x) - 1).clip(0.003, 2).reshape(points.shape)
        if history.closed is not None:
            points *= ~history.closed[:, history.length :]
        return self.calibration.forecast(points, spread, history.whole_units)


def _traits(history: Panel, series: Ints, points: Floats) -> Floats:
    level = filled(mean(history.sales)) + 1e-6
    jumps = divide(filled(mean(np.abs(np.diff(history.sales))), level / 3), level)
    return np.log([points / level[series] + 0.02, jumps[series] + 0.01], dtype=np.float32)


def fit_ranges(history: Panel, rows: Rows, points: Floats) -> Ranges:
    """From held-out forecasts, in which the steps of one series and origin lie side by side."""
    actual, points = at(history.sales, rows.series, rows.target), points.clip(1e-6).astype(np.float32)
    x, none = _traits(history, rows.series, points), np.zeros(2)
    weight = np.sqrt(points)
    linear = fit_linear(
        x,
        (np.abs(actual - points) / points).clip(0, 20),
        weight,
        np.full(len(points), -1, np.float32),
        Loss(),
        np.full(3, 5 / (len(points) + 1)),
        none,
        none.astype(int),
    )
    first = np.arange(len(rows)).repeat(2)
    second = np.minimum(first + np.random.default_rng(0).integers(1, history.horizon + 1, len(first)), len(rows) - 1)
    same = (rows.series[first] == rows.series[second]) & (rows.origin[first] == rows.origin[second]) & (first != second)
    errors = Errors(actual, points, np.exp(linear(x) - 1).clip(0.003, 2), weight, rows.series, rows.target)
    return Ranges(linear, calibrate(errors, (first[same], second[same])))
