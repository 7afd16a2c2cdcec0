"""How far ranges must move and widen to hold what they claim, by how the latest shipments fell in them."""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Floats
from forestock.stored import stored_as
from forestock.transit.drift.evidence import day_of_request
from forestock.transit.log import Log
from forestock.transit.pooling import even_draws
from forestock.transit.times import NORMAL, NORMAL_SCORES, Grid

LEAST_WIDENING = 0.8
MOST_WIDENING = 2.0
HIGHEST_LEVEL = 0.9995
_EDGE = NORMAL.inv_cdf(0.9)  # of the 80% range
_OUTERMOST = 0.002  # the level of a time beyond all knots
FIRM_SHIPMENTS = 30  # so many count as much as the belief that the ranges are right
FIRM_DAYS = 0.75  # and so do so many days, since the shipments of one day share their luck


@stored_as(move="move", widening="width")
@dataclass(frozen=True)
class Stretch:
    """In normal scores. Chance goes from some times to others, so the peaks stay where they are."""

    move: float = 0.0
    widening: float = 1.0

    @staticmethod
    def fit(times: Grid, log: Log, weights: Floats, move_share: float) -> Stretch:
        """From the answers for shipments that the model has not seen. Those under way count as lower bounds.

        `move_share` is how much of their lateness or earliness is taken to last.
        """
        low, high = (NORMAL.inv_cdf(level) for level in _outer_deciles(times, log, weights))
        arrived = weights * ~log.under_way
        confidence = arrived.sum() / (arrived.sum() + FIRM_SHIPMENTS)
        if log.now is not None:
            _, one_of_each_day = np.unique(day_of_request(log), return_index=True)
            days = weights[one_of_each_day].sum()
            confidence *= days / (days + FIRM_DAYS)
        middle = (low + high) / 2
        move = confidence * move_share * middle
        # What is not followed by the move must be covered by the width.
        widening = np.hypot((high - low) / 2 / _EDGE, middle - move) ** confidence
        return Stretch(float(move), float(np.clip(widening, LEAST_WIDENING, MOST_WIDENING)))

    def apply(self, times: Grid) -> Grid:
        if self == Stretch():
            return times
        levels = [min(NORMAL.cdf(self.move + self.widening * score), HIGHEST_LEVEL) for score in NORMAL_SCORES]
        return Grid(times.quantiles(levels))


def levels_reached(times: Grid, log: Log) -> Floats:
    """The level of each shipment's time in its own distribution, which is uniform if the distributions are right.

    A tie gets a draw from the levels that it could have. For a shipment under way, it is the level passed so far.
    """
    slack = max(times.step / 2, 1e-3)
    just_before, just_after = times.cdf(log.minutes_so_far[:, None] + [-slack, slack]).T
    drawn = just_before + (just_after - just_before) * even_draws(np.arange(len(log)))
    return np.asarray(np.where(log.under_way, just_after, drawn))


def _outer_deciles(times: Grid, log: Log, weights: Floats) -> list[float]:
    """The levels by which a tenth and nine tenths had arrived, by Kaplan and Meier's estimate."""
    levels = levels_reached(times, log).clip(_OUTERMOST, 1 - _OUTERMOST)
    order = np.lexsort((log.under_way, levels))
    at_risk = weights[order][::-1].cumsum()[::-1]
    still_out = np.cumprod(1 - (weights * ~log.under_way)[order] / at_risk)
    # Past the last that was seen, the model's own tail is all there is to go by.
    highest = levels[order[-1]]
    deciles = []
    for share_out in (0.9, 0.1):
        if still_out[-1] <= share_out:
            deciles.append(float(levels[order][np.argmax(still_out <= share_out)]))
        else:
            deciles.append(float(1 - (1 - highest) * share_out / still_out[-1]))
    return deciles
