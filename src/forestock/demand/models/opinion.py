"""The prior as a member of the default model."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from forestock.arrays import Floats, Ints
from forestock.demand.models.say import Say
from forestock.demand.patterns.lookback import EVENT_LIFT, YEARLY_SEASON, Lookback
from forestock.demand.prior.almanac import Almanac
from forestock.demand.prior.network import predict
from forestock.demand.prior.readings import Reader
from forestock.demand.prior.steadiness import find_steadiness
from forestock.stored import stored_as

WEIGHTS = Path(__file__).parents[1] / "prior" / "weights.safetensors"
FINDS_ITSELF = (EVENT_LIFT, YEARLY_SEASON)  # the other factors are taken out of the sales that it reads
LEAST_MEAN = 0.002  # of the level


@stored_as(weights="weights", say="say")
@dataclass(frozen=True)
class Prior:
    """A saved model keeps the weights, so that newer ones do not change its answers."""

    weights: dict[str, Floats]
    say: Say

    @staticmethod
    def shipped(say: Say) -> Prior:
        return Prior(load_file(WEIGHTS), say)


class Opinion:
    """What the prior makes of one history."""

    shares: Floats  # for each series: how much of its forecast is the prior's

    def __init__(self, prior: Prior, lookback: Lookback) -> None:
        self.weights = {name: values.astype(np.float32) for name, values in prior.weights.items()}
        self.panel = panel = lookback.panel
        self.steps = np.arange(1, panel.horizon + 1)
        factors = [factor for name, factor in lookback.factors.items() if name not in FINDS_ITSELF]
        self.lift = np.prod(factors, 0) if factors else None
        sales = panel.sales if self.lift is None else panel.sales / self.lift[:, : panel.length]
        coarse, fine = (lookback.groupings[:1] + lookback.groupings)[-2:]
        almanac = Almanac.of(panel.calendar, panel.holidays, panel.length)
        self.reader = Reader(sales, (coarse, fine), panel.whole_units, almanac)
        self.steadiness = find_steadiness(self.reader.track)
        shares = prior.say.shares(lookback)
        self.shares = shares + self.steadiness.chance * (1 - shares) * (shares > 0)

    def forecast(self, series: Ints) -> tuple[Floats, Floats]:
        """The mean in units as series by periods ahead, and the quantiles with LEVELS as one more axis."""
        mean, grid = predict(self.weights, self.reader(series, self.steps))
        mean = mean.clip(LEAST_MEAN)
        unit = self.reader.unit(series, self.steps) * self._steadying(series, mean)
        if self.lift is not None:
            unit *= self.lift[series, self.panel.length :]
        return mean * unit, np.sort(grid.clip(0)) * unit[..., None]

    def trend(self, series: Ints) -> Floats:
        """Series by periods ahead: the mean in units, had each period been an ordinary one."""
        readings = self.reader(series, self.steps)
        mean, _ = predict(self.weights, readings._replace(step_clues=np.zeros_like(readings.step_clues)))
        mean = mean.clip(LEAST_MEAN)
        return np.asarray(mean * self.reader.track.level[series, None] * self._steadying(series, mean))

    def _steadying(self, series: Ints, mean: Floats) -> Floats:
        """A column of factors that move the level to the plain mean, as far as the panel is steady."""
        chance, steady_level = self.steadiness
        level = mean.mean(1) * self.reader.track.level[series]
        return np.asarray(1 + chance * (steady_level[series] / level - 1))[:, None]
