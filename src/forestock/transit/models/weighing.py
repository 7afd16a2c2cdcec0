"""How a blend weighs its members and widens its ranges, from their answers for shipments that they did not see."""

from itertools import combinations, product

import numpy as np

from forestock.arrays import Bools, Floats, Ints
from forestock.transit.cases import Cases
from forestock.transit.log import Log
from forestock.transit.pooling import even_draws
from forestock.transit.times import NORMAL, Grid

FEWEST_IN_A_CLASS = 50  # shipments, for a class to get weights of its own
LEAST_WIDENING = 0.8
MOST_WIDENING = 1.8
_EVERY_FIFTH_KNOT = slice(2, None, 5)


def choose_weights(answers: list[Grid], held: Log, shipment_class: Ints, classes: int) -> Floats:
    """Classes by members: the tenths with the lowest CRPS.

    The first member stands alone, and a class keeps the weights of all, unless others are better by more than chance.
    """
    members = len(answers)
    pairs = list(combinations(range(members), 2))
    all_tenths = [tenths for tenths in product(range(11), repeat=members) if sum(tenths) == 10]
    choices = np.array(all_tenths)[::-1] / 10  # the first gives all the weight to the first member
    # The CRPS of a pool is quadratic in its weights, so `factors @ terms` gives that of every choice.
    terms = _crps_terms(answers, pairs, held)
    factors = np.column_stack([choices, *(choices[:, first] * choices[:, second] for first, second in pairs)])

    def choose(shipments: Bools | slice, plain: int) -> int:
        best = int((factors @ terms[:, shipments].mean(1)).argmin())
        gains = (factors[plain] - factors[best]) @ terms[:, shipments]
        is_beyond_chance = gains.mean() * np.sqrt(len(gains)) > gains.std()
        return best if is_beyond_chance else plain

    overall = choose(slice(None), plain=0)
    by_class = []
    for number in range(classes):
        shipments = shipment_class == number
        by_class.append(choose(shipments, plain=overall) if shipments.sum() >= FEWEST_IN_A_CLASS else overall)
    return np.asarray(choices[by_class])


def choose_widening(times: Grid, held: Cases) -> float:
    """By how much to widen, in normal scores, for 80% to fall inside the 80% range. Within chance, it is 1."""
    levels = _levels_reached(times, held.log)
    level_needed = min(0.5 + float(np.quantile(np.abs(levels - 0.5), 0.8)), 0.998)
    log_widening = np.log(NORMAL.inv_cdf(level_needed) / NORMAL.inv_cdf(0.9) + 1e-9)
    variance = 0.8 / len(held)  # of that estimate
    if log_widening**2 < variance:
        return 1.0
    if log_widening < 0 and held.has_clock:  # a few calm weeks promise nothing of those to come
        return 1.0
    shrunken = log_widening * (1 - variance / log_widening**2)
    return float(np.exp(shrunken).clip(LEAST_WIDENING, MOST_WIDENING))


def _crps_terms(answers: list[Grid], pairs: list[tuple[int, int]], held: Log) -> Floats:
    """Terms by shipments: each member's own CRPS, and then what each pair's disagreement takes off.

    Times are cut at the end of the log, so that shipments under way are scored fairly.
    """
    minutes = held.minutes_so_far
    longest_visible: Floats = np.where(held.under_way, minutes, np.inf)
    if held.now is not None and held.under_way.any():
        until_now: Floats = np.maximum(held.now - held.requested, minutes)
        longest_visible = np.minimum(longest_visible, until_now)
    draws: list[Floats] = [
        np.minimum(answer.knots[:, _EVERY_FIFTH_KNOT], longest_visible[:, None]) for answer in answers
    ]
    spreads = [_mean_distance(own) for own in draws]
    terms: list[Floats] = []
    for own, spread in zip(draws, spreads, strict=True):
        errors: Floats = own - minutes[:, None]
        mean_error: Floats = np.abs(errors).mean(1)
        terms.append(mean_error - spread / 2)
    for first, second in pairs:
        both: Floats = np.hstack([draws[first], draws[second]])
        together: Floats = np.sort(both, 1)
        disagreement: Floats = spreads[first] + spreads[second] - 2 * _mean_distance(together)
        terms.append(disagreement)
    return np.array(terms)


def _mean_distance(draws: Floats) -> Floats:
    """Between two of each row's sorted draws."""
    size = draws.shape[1]
    return np.asarray(draws @ (2 * (2 * np.arange(size) - size + 1) / size**2))


def _levels_reached(times: Grid, log: Log) -> Floats:
    """The level of each shipment's time in its own distribution, which is uniform if the distributions are right.

    A tie, or a shipment that is under way, gets a draw from the levels that it could have.
    """
    slack = max(times.step / 2, 1e-3)
    just_before, just_after = times.cdf(log.minutes_so_far[:, None] + [-slack, slack]).T
    lowest = np.where(log.under_way, just_after, just_before)
    highest = np.where(log.under_way, 1, just_after)
    return np.asarray(lowest + (highest - lowest) * even_draws(np.arange(len(log))))
