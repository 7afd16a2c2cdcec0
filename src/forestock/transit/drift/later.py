"""A model's answers, brought up to date by the shipments that were requested after it was fitted."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from forestock.arrays import Bools, Floats
from forestock.transit.drift.pace import shifted
from forestock.transit.drift.past import PastPace, shortest_bin
from forestock.transit.drift.ranges import Stretch
from forestock.transit.log import Log
from forestock.transit.times import KNOTS, Grid, Times

FEWEST_SHIPMENTS = 5
MOST_SHIPMENTS = 4000  # of more, an even share is read
HALF_LIFE = 10  # in reviews, of a shipment's say on the ranges
MOVE_SHARE = 0.5  # of the latest shipments' lateness, which is taken to last


def bring_up_to_date(
    answer: Callable[[Log], Times], requests: Log, requested: Floats, fitted_on: Log, whole: Log
) -> Times:
    """`answer` is the model as it was fitted, and `whole` the log that it now looks at.

    The model is reviewed at fixed times after its fit. A request gets the last review before it, which saw only what
    was known then, so neither later events nor other requests change its answer.
    """
    times = answer(requests)
    if fitted_on.now is None or whole.now is None:
        return times
    fitted_at = fitted_on.now + fitted_on.step  # in whole days, its last day is over by then
    later = whole.keep(whole.requested >= fitted_at)
    if len(later) < FEWEST_SHIPMENTS:
        return times

    period = shortest_bin(fitted_on)
    last_with_news = np.ceil((whole.now + whole.step - fitted_at) / period)
    reviewed_at = fitted_at + np.minimum((requested - fitted_at) // period, last_with_news) * period
    reviews = {review: _choose_shipments(later, review) for review in np.unique(reviewed_at)}
    reviews = {review: chosen for review, chosen in reviews.items() if chosen.sum() >= FEWEST_SHIPMENTS}
    if not reviews:
        return times
    is_read = np.any(list(reviews.values()), 0)
    expected = answer(later.keep(is_read)).grid()

    knots = np.array(times.grid().knots, float)
    for review, chosen in reviews.items():
        is_served = reviewed_at == review
        seen = replace(later.keep(chosen).hide_from(review), now=review - later.step)
        pace = PastPace.against(seen, expected.knots[chosen[is_read], KNOTS // 2], fitted_at)
        at_own_pace = shifted(expected.take(chosen[is_read]), pace.at(seen, seen.requested)[:, None], seen.step)
        weights = 0.5 ** ((seen.requested.max() - seen.requested) / period / HALF_LIFE)
        stretch = Stretch.fit(at_own_pace.in_steps(seen.step), seen, weights, MOVE_SHARE)
        stretched = stretch.apply(Grid(knots[is_served], fitted_on.step))
        knots[is_served] = pace.pace.apply(stretched, requests.keep(is_served), requested[is_served]).grid().knots
    return Grid(knots).in_steps(fitted_on.step)


def _choose_shipments(later: Log, review: float) -> Bools:
    """Of those requested before the review. Strides are powers of two, so that reviews share most of theirs."""
    is_before = later.requested < review
    stride = 2 ** int(np.ceil(np.log2(max(is_before.sum() / MOST_SHIPMENTS, 1))))
    rank = np.argsort(later.requested, kind="stable").argsort()
    return np.asarray(is_before & (rank % stride == 0))
