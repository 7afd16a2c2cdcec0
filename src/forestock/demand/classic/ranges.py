"""The studies give points. Ranges come from the errors on held-out stretches of time."""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Bools, Floats, Ints, divide, filled, mean
from forestock.demand.calibration import LEAST_SPREAD, MOST_SPREAD, Calibration, Errors, calibrate
from forestock.demand.distribution import Forecast
from forestock.demand.models.losses import Loss
from forestock.demand.models.regression import Linear, fit_linear
from forestock.demand.panel import Panel
from forestock.demand.patterns.rows import Rows, at
from forestock.demand.windows import Spans
from forestock.stored import stored_as

USUAL_LOG_SPREAD = -1  # that the regression starts from


def is_held_out(history: Panel, periods: Ints) -> Bools:
    """Every fifth stretch, counting back from the second last."""
    stretch = max(min(Spans.of(history.grain).recent, history.length // 10), 1)
    return np.asarray((history.length - 1 - periods) // stretch % 5 == 1)


@stored_as(spread="spread", calibration="calibration")
@dataclass(frozen=True)
class Ranges:
    spread: Linear  # from a forecast's traits to the logarithm of its spread
    calibration: Calibration

    def forecast(self, history: Panel, points: Floats) -> Forecast:
        """From point forecasts, as series by periods. A series without sales gets the median of the others."""
        unseen = history.first == history.length
        points = points.clip(0)
        typical = 0 if unseen.all() else np.median(points[~unseen], 0)
        points = np.where(unseen[:, None], typical, points).astype(np.float32)
        traits = _traits(history, np.arange(len(history)).repeat(history.horizon), points.ravel())
        spread = _spread(self.spread, traits).reshape(points.shape)
        if history.closed is not None:
            points *= ~history.closed[:, history.length :]
        return self.calibration.forecast(points, spread, history.whole_units)


def _traits(history: Panel, series: Ints, points: Floats) -> Floats:
    """Two by rows: the logarithms of each forecast, and of its series' usual jump, over that series' level."""
    level = filled(mean(history.sales)) + 1e-6
    jumps = divide(filled(mean(np.abs(np.diff(history.sales))), level / 3), level)
    return np.log([points / level[series] + 0.02, jumps[series] + 0.01], dtype=np.float32)


def _spread(regression: Linear, traits: Floats) -> Floats:
    return np.exp(regression(traits) + USUAL_LOG_SPREAD).clip(LEAST_SPREAD, MOST_SPREAD)


def fit_point_ranges(history: Panel, rows: Rows, points: Floats) -> Ranges:
    """From the held-out forecasts of some rows, in which the steps of one series and origin lie side by side."""
    actual = at(history.sales, rows.series, rows.target)
    points = points.clip(1e-6).astype(np.float32)
    traits = _traits(history, rows.series, points)
    weight = np.sqrt(points)
    relative_errors = (np.abs(actual - points) / points).clip(0, 20)
    offset = np.full(len(points), USUAL_LOG_SPREAD, np.float32)
    ridge = np.full(len(traits) + 1, 5 / (len(points) + 1))
    regression = fit_linear(traits, relative_errors, weight, offset, Loss(), ridge)
    errors = Errors(actual, points, _spread(regression, traits), weight, rows.series, rows.target)
    return Ranges(regression, calibrate(errors, _pairs(rows, history.horizon)))


def _pairs(rows: Rows, horizon: int) -> tuple[Ints, Ints]:
    """Each row is tried with two that follow it within a horizon. A pair must share its series and origin."""
    first = np.arange(len(rows)).repeat(2)
    second = np.minimum(first + np.random.default_rng(0).integers(1, horizon + 1, len(first)), len(rows) - 1)
    paired = (rows.series[first] == rows.series[second]) & (rows.origin[first] == rows.origin[second])
    paired &= first != second
    return first[paired], second[paired]
