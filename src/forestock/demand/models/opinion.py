"""The prior as a member of the default model."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from forestock.arrays import Floats, Ints, divide
from forestock.demand.distribution import LEVELS
from forestock.demand.models.quantiles import P10, P90
from forestock.demand.models.say import Say, maturity
from forestock.demand.models.steadiness import find_steadiness
from forestock.demand.patterns.lookback import EVENT_LIFT, YEARLY_SEASON, Lookback
from forestock.demand.prior.almanac import Almanac
from forestock.demand.prior.network import predict
from forestock.demand.prior.readings import Reader
from forestock.stored import stored_as

WEIGHTS = Path(__file__).parents[1] / "prior" / "weights.safetensors"
FINDS_ITSELF = (EVENT_LIFT, YEARLY_SEASON)  # the other factors are taken out of the sales that it reads
LEAST_MEAN = 0.002  # of the level
GREAT_LIFT = 1.5  # of an event; beyond it, the prior is trusted less
QUIET_DAY = 0.2  # of an average one
MOST_WIDENING = 1.5
DOUBT = 3  # periods; on a short history, the network's ranges are too narrow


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

    shares: Floats  # series by periods ahead: how much of the forecast is the prior's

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
        self.shares = prior.say.shares(lookback)[:, None] * _trust_by_period(lookback)
        self.trust_in_plain_mean = self.steadiness.chance * self.shares.any(1) * maturity(panel)

    def forecast(self, series: Ints) -> tuple[Floats, Floats]:
        """The mean in units as series by periods ahead, and the quantiles with LEVELS as one more axis."""
        mean, grid = predict(self.weights, self.reader(series, self.steps))
        grid.sort()
        median = grid[..., len(LEVELS) // 2, None]
        widening = 1 + DOUBT / (self.reader.track.known[series, None, None].astype(np.float32) + DOUBT)
        grid = median + (grid - median) * widening
        unit = self._unit(series)
        return mean.clip(LEAST_MEAN) * unit, grid.clip(0) * unit[..., None]

    def trend(self, series: Ints) -> Floats:
        """Series by periods ahead: the mean in units, had each period been an ordinary one."""
        readings = self.reader(series, self.steps)
        mean, _ = predict(self.weights, readings._replace(step_clues=np.zeros_like(readings.step_clues)))
        return np.asarray(mean.clip(LEAST_MEAN) * self.reader.track.level[series, None])

    def blend(self, series: Ints, mean: Floats, grid: Floats) -> tuple[Floats, Floats]:
        """The forecast of the panel's own model for these series, with the prior's share of it."""
        prior_mean, prior_grid = self.forecast(series)
        mean = self.mixed(series, mean, prior_mean)
        grid = self.mixed(series, grid, prior_grid)
        factor = self.steadying(series, mean)[:, None]
        return mean * factor, self._widened(series, grid * factor[..., None])

    def mixed(self, series: Ints, of_panel: Floats, of_prior: Floats) -> Floats:
        """Both are series by periods ahead, and may have LEVELS as one more axis."""
        share = self.shares[series]
        if of_panel.ndim == 3:
            share = share[..., None]
        return np.asarray(of_panel + share * (of_prior - of_panel))

    def steadying(self, series: Ints, mean: Floats) -> Floats:
        """For each series, the factor that moves a forecast to its plain mean, as far as the panel is steady."""
        # The median, so that an event ahead is not paid for by the days around it.
        level = np.median(mean / self._unit(series), 1) * self.reader.track.level[series]
        to_plain_mean = divide(self.steadiness.level[series], level, 1)
        return np.asarray(1 + self.trust_in_plain_mean[series] * (to_plain_mean - 1))

    def _widened(self, series: Ints, grid: Floats) -> Floats:
        """In a steady panel, no range is narrower than the series' own past. One that starts at zero cannot widen."""
        level = self.steadiness.level[series]
        if self.lift is not None:
            level = level * np.median(self.lift[series, self.panel.length :], 1)
        width = (grid[..., P90] - grid[..., P10]).mean(1)
        lacking = divide(self.steadiness.width[series] * level, width, 1).clip(1, MOST_WIDENING) - 1
        lacking *= self.trust_in_plain_mean[series] * (grid[..., P10] >= 1).all(1)
        if not lacking.any():
            return grid
        from_median = grid - grid[..., len(LEVELS) // 2, None]
        return np.asarray((grid + lacking[:, None, None] * from_median).clip(0), np.float32)

    def _unit(self, series: Ints) -> Floats:
        unit = self.reader.unit(series, self.steps)
        return unit if self.lift is None else unit * self.lift[series, self.panel.length :]


def _trust_by_period(lookback: Lookback) -> Floats:
    """Series by periods ahead: 1, but less where the panel's own model knows the calendar better."""
    panel = lookback.panel
    ahead = np.arange(panel.length, panel.length + panel.horizon)
    trust = np.ones((len(panel), panel.horizon), np.float32)
    if EVENT_LIFT in lookback.factors:
        # A great event is rare among simulated shops, so the prior would smear it over its neighbours.
        around = np.minimum(ahead + np.array([[-1], [0], [1]]), ahead[-1])
        lift = np.exp(np.abs(np.log(lookback.factors[EVENT_LIFT][:, around])).max(1))
        trust *= np.minimum(GREAT_LIFT / lift, 1) ** 2
    if panel.grain.week > 1:
        # The prior takes zeros for chance, but a series that sells on a day or two of the week has them by rule.
        trust[np.median(lookback.index[:, -panel.grain.week :], 1) < QUIET_DAY] = 0
    if panel.calendar.every == "week":
        # No factor takes make-up days out of weeks, and the prior has never seen one.
        has_make_up = panel.holidays.make_up_days > 0
        trust *= ~(has_make_up[ahead] | has_make_up[panel.holidays.year_ago[ahead].clip(0)])
    return trust
