"""Whether a panel's sales vary by chance alone. Nothing then beats their plain mean, which no learner quite finds."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from forestock.arrays import Floats, Ints, blocks, divide, filled, mean, quantiles
from forestock.demand.distribution import Forecast
from forestock.demand.prior.track import Track

CHANCE = 0.3  # that a panel is steady, before its sales are seen
LEAST_ODDS = 0.01  # that are worth sorting the sales for
FEWEST_WEEKS = 6
PARTS = 6  # of the history, which are the longest stretches that are compared
DRIFTS = (0.03, 0.06, 0.12, 0.25, 0.5)  # how far the level of a panel that is not steady may stray, over its mean


class Steadiness(NamedTuple):
    chance: float
    level: Floats  # of each series, over its whole history
    width: Floats  # and that of the range which held 80% of its sales, over that level; 0 unless it may be steady

    def with_less_persistence(self, forecast: Forecast) -> Forecast:
        """Errors that come by chance alone do not last."""
        kept = 1 - self.chance
        return replace(forecast, lasting=forecast.lasting * kept, fading=forecast.fading * kept)


def find_steadiness(track: Track) -> Steadiness:
    """Only days and hours can show it: in longer periods, a short season would pass for chance."""
    week = track.almanac.grain.week
    level = filled(track.running.mean(track.rows, 0, track.length))
    sells = level > 0
    width = np.zeros_like(level)
    if week == 1 or track.length < FEWEST_WEEKS * week or not sells.any():
        return Steadiness(0, level, width)
    errors = track.sales[sells] / level[sells, None] - track.weights[sells]
    weeks = blocks(errors, week)
    seen = (~np.isnan(weeks)).sum(2)
    within_weeks = filled(weeks - mean(weeks, keepdims=True))
    noise = divide((within_weeks**2).sum((1, 2)), (seen - 1).clip(0).sum(1), np.inf) + 1e-6

    # Weeks show brief spells, and long parts a slow drift. Either is enough to rule steadiness out.
    sums = filled(weeks).sum(2)
    part = weeks.shape[1] // PARTS
    part_sums, part_seen = (filled(blocks(values.astype(np.float32), part)).sum(2) for values in (sums, seen))
    log_odds = min(_evidence(sums, seen, noise), _evidence(part_sums, part_seen, noise))
    odds = CHANCE / (1 - CHANCE) * np.exp(np.clip(log_odds, -30, 30))
    if odds > LEAST_ODDS:
        low, high = quantiles(errors, (0.1, 0.9))
        width[sells] = high - low
    return Steadiness(float(odds / (1 + odds)), level, width)


def _evidence(sums: Floats, seen: Floats | Ints, noise: Floats) -> float:
    """The log Bayes factor of no drift against some. The first two are the errors of series by stretches."""
    by_chance = divide(noise[:, None], seen, np.inf)  # the variance of a stretch's mean
    scores = divide(sums, seen, 0) ** 2 / by_chance
    # Each series' own mean has used up one of its stretches.
    free = 1 - 1 / np.maximum((seen > 0).sum(1, keepdims=True), 1)
    against = []
    for drift in DRIFTS:
        inflation = 1 + drift**2 / by_chance
        against.append((scores * (1 - 1 / inflation) - free * np.log(inflation)).sum() / 2)
    return float(np.log(len(DRIFTS)) - np.logaddexp.reduce(against))
