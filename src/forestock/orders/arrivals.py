"""When orders arrive, for each sample: today's, the later ones, and those that are already out."""

import numpy as np

from forestock.arrays import Floats, Ints, filled
from forestock.orders.items import ANY_DAY, Position

SAMPLES = 512
_STEPS = np.sqrt([5, 2, 3, 7, 11, 13, 17, 19]) / [2, 1, 1, 1, 1, 1, 1, 1]


def chances(streams: Ints) -> Floats:
    """Streams by samples: even draws that also pair evenly with one another, and with the rising demand paths."""
    turn, stream = np.divmod(streams, len(_STEPS))
    # A cube root, since two square roots can make a whole number, and then every draw would be the same.
    steps = _STEPS[stream] * np.cbrt(2 * turn + 1)
    draws = np.arange(SAMPLES) * steps[:, None] % 1
    return np.asarray((draws.argsort(1).argsort(1) + 0.5) / SAMPLES)


def lead_times(lanes: Floats, lane: Ints, chance: Floats | float) -> Ints:
    """The quantiles of these lanes. `lane` and `chance` broadcast."""
    stacked = (lanes + 2 * np.arange(len(lanes))[:, None]).ravel()
    return np.asarray(np.searchsorted(stacked, chance + 2 * lane - 1e-9) - lane * lanes.shape[1])


def on_delivery_days(periods: Ints, days: Ints, weekdays: Ints) -> Ints:
    """Each moved on to the first period on one of its item's delivery days."""
    if (days == ANY_DAY).all():
        return periods
    patterns, pattern = np.unique(days, return_inverse=True)
    week = len(weekdays)
    ahead = weekdays[(np.arange(week)[:, None] + np.arange(week)) % week]
    wait = (patterns[:, None, None] >> ahead & 1).argmax(2)
    return np.asarray(periods + wait[pattern.reshape(days.shape), periods % week])


def _distinct(*columns: Ints | Floats) -> tuple[Ints, Ints]:
    """One row of each kind, and each row's kind: most items share their supplier and terms with many others."""
    kind = np.zeros(len(columns[0]), int)
    for column in columns:
        values, code = np.unique(column, return_inverse=True)
        _, first, kind = np.unique(kind * len(values) + code, return_index=True, return_inverse=True)
    return first, kind


def cycles(position: Position) -> tuple[Ints, Ints]:
    """Items by samples: when today's order arrives, and when the first of the later orders does.

    Between the two lies the order's cycle. It is empty where a later order overtakes it.
    """
    first, kind = _distinct(position.items.lane, position.items.review, position.items.delivery_days)
    items = position.items.take(first)
    lane, review, days = (column[:, None] for column in (items.lane, items.review, items.delivery_days))

    def arrival(number: int) -> Ints:
        ready = number * review + lead_times(position.lanes, lane, chances(np.array([number])))
        return on_delivery_days(ready, days, position.weekdays)

    following, number, soonest = arrival(1), 2, lead_times(position.lanes, lane, 0.5 / SAMPLES)
    while (number * review + soonest < following).any():
        following, number = np.minimum(following, arrival(number)), number + 1
    return arrival(0).astype(np.int16)[kind], following.astype(np.int16)[kind]


def periods_to_cover(position: Position) -> Ints:
    """For each item, the periods until the latest next delivery."""
    first, kind = _distinct(position.items.lane, position.items.review, position.items.delivery_days)
    parts = np.array_split(first, len(first) // 2000 + 1)
    return np.concatenate([cycles(position.take(part))[1].max(1, initial=1) for part in parts]).astype(int)[kind]


def _expected(position: Position) -> tuple[Ints, Ints, Floats]:
    """Each open order's lane, the period that its lead time counts from, and its chance of being there by now."""
    orders = position.open
    lane = position.items.lane[orders.item]
    # A promised date moves the middle of the lead time; the supplier's spread around it stays.
    start = filled(orders.due - lead_times(position.lanes, lane, 0.5), orders.placed).astype(int)
    gone = position.lanes[lane, (-start - 1).clip(0, position.lanes.shape[1] - 1)]
    return lane, start, np.where(start < 0, gone, 0)


def overdue(position: Position) -> Ints:
    """For each open order, by how many periods it has outlasted every likely lead time."""
    lane, start, _ = _expected(position)
    return (-start - lead_times(position.lanes, lane, 0.999)).clip(0)


def open_arrivals(position: Position) -> Ints:
    """Open orders by samples: when each arrives, given that it has not yet."""
    orders, days = position.open, position.items.delivery_days[position.open.item]
    lane, start, gone = _expected(position)
    first, kind = _distinct(lane, start, orders.placed, days)
    # An order placed today travels with today's, so a plan that is recorded and run again adds nothing.
    placed = orders.placed[first]
    draws = chances(np.where(placed == 0, 0, 1 + (1 - placed) % 61))
    gone, late = gone[first, None], overdue(position)[first, None]
    likely = start[first, None] + lead_times(position.lanes, lane[first, None], gone + (1 - gone) * draws)
    # One that is later than ever seen may take up to as long again: a forgotten order then hardly counts.
    periods = np.where(late > 0, (draws * (late + 1)).astype(int), likely.clip(0))
    return on_delivery_days(periods, days[first, None], position.weekdays).clip(None, 30_000).astype(np.int16)[kind]
