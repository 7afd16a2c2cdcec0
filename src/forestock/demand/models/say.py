"""How much of a forecast is the prior's: the less, the more a panel could teach a model of its own.

Held-out errors cannot settle this. They share their years and shocks with the training rows, and so flatter the
panel's model just where it is weakest.
"""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Floats, divide
from forestock.demand.models.training import TrainingSet
from forestock.demand.panel import Panel
from forestock.demand.patterns.lookback import Lookback
from forestock.stored import stored_as

LEAST_SHARE = 0.2  # two opinions that err in different ways beat either
# The independent outcomes at which the rest is split evenly. A panel's own model is at its weakest on weeks, since it
# has no index for the week of the year.
EVEN_EVIDENCE = {"hour": 1500, "day": 600, "week": 2500, "month": 120}
SMALL = 0.1  # of the level that training went by


@stored_as(odds="odds", least="least", small="small")
@dataclass(frozen=True)
class Say:
    odds: float  # of the prior against the panel's model
    least: float
    small: float  # the level below which a series hardly counted in training

    def shares(self, lookback: Lookback) -> Floats:
        """For each series. The prior has none in one that has never sold, as it has no level to go by."""
        # A series counts in training by its size, so the evidence on a small one is that much less.
        odds = self.odds * divide(self.small, lookback.usual, 1).clip(1)
        shares = self.least + (1 - self.least) * odds / (1 + odds)
        return np.where(lookback.usual > 0, shares * maturity(lookback.panel), 0).astype(np.float32)


def maturity(panel: Panel) -> Floats:
    """For each series, 1 unless it has less than a year and others have more. The panel's model borrows from those."""
    age = panel.length - panel.first
    return np.asarray(np.minimum(age / np.clip(age.max(), 1, panel.grain.year), 1) ** 2, np.float32)


def weigh_evidence(training: TrainingSet, correlation: float, lookback: Lookback) -> Say:
    """`correlation` is that of different series' errors in one period. Series that err together count as fewer."""
    panel = lookback.panel
    series = len(np.unique(training.rows.series))
    independent_series = series / (1 + correlation * max(series - 1, 0))
    evidence = independent_series * sum(fold.periods for fold in training.folds)
    odds = EVEN_EVIDENCE[panel.calendar.every] / (evidence + 1)
    # A yearly season shows only in forecasts of a second year, and is not learned well until a third.
    years = panel.length / panel.grain.year
    if panel.horizon > panel.grain.year / 6:
        odds *= 1 + 3 * float(np.clip(3 - years, 0, 1))
    levels = np.concatenate([fold.design.scale for fold in training.folds])
    level = np.exp(divide(training.weight @ np.log(levels), training.weight.sum(), -20))
    return Say(odds, LEAST_SHARE, SMALL * float(level))
