"""When orders arrive, in each sample: today's, the later ones, and those that are already out.

Nothing here is random. An item's draws depend only on its own terms, so it is planned alike among any other items.
"""

from typing import NamedTuple

import numpy as np

from forestock.arrays import Floats, Ints, filled
from forestock.orders.items import Items, Position
from forestock.orders.weekdays import ANY_DAY

SAMPLES = 512
LIKELY = 0.999  # an open order that has been out for longer than this share of its lane's lead times is overdue
LATEST_PERIOD = 30_000  # so that an arrival fits into 16 bits
KINDS_AT_ONCE = 2000  # of items, each with its samples in memory

# Each order draws its lead times from a stream. Today's has stream 0, and the n-th later order has stream n.
TODAYS_STREAM = 0
OPEN_ORDER_STREAMS = 61
_IRRATIONAL_STEPS = np.sqrt([5, 2, 3, 7, 11, 13, 17, 19]) / [2, 1, 1, 1, 1, 1, 1, 1]


class Cycle(NamedTuple):
    """Items by samples. The order's cycle lies between the two, and is empty where a later order overtakes it."""

    arrives: Ints  # the period in which today's order does
    following: Ints  # and the first of the later orders


class Awaited(NamedTuple):
    """For each open order."""

    lane: Ints
    start: Ints  # the period that its lead time counts from
    chance_by_now: Floats  # that a delivery on its lane would have come before today


def even_draws(streams: Ints) -> Floats:
    """Streams by samples: chances that are evenly spread, and pair evenly with one another and with the demand paths.

    Each stream goes round a circle in steps of an irrational size of its own, and so never falls in with another.
    """
    lap, place = np.divmod(streams, len(_IRRATIONAL_STEPS))
    # A cube root, since two square roots can make a whole number, and then every draw would be the same.
    steps = _IRRATIONAL_STEPS[place] * np.cbrt(2 * lap + 1)
    on_circle = np.arange(SAMPLES) * steps[:, None] % 1
    ranks = on_circle.argsort(1).argsort(1)
    return np.asarray((ranks + 0.5) / SAMPLES)


def lead_times(lanes: Floats, lane: Ints, chance: Floats | float) -> Ints:
    """The quantiles of these lanes, in periods. `lane` and `chance` broadcast."""
    # With each lane lifted above the one before, all make one rising row, and one search serves them all.
    lift = 2
    in_one_row = (lanes + lift * np.arange(len(lanes))[:, None]).ravel()
    place = np.searchsorted(in_one_row, chance + lift * lane - 1e-9)
    return np.asarray(place - lane * lanes.shape[1])


def on_delivery_days(periods: Ints, delivery_days: Ints, weekdays: Ints) -> Ints:
    """Each period moved on to the first that falls on one of its item's delivery days. The first two broadcast."""
    if (delivery_days == ANY_DAY).all():
        return periods
    patterns, pattern = np.unique(delivery_days, return_inverse=True)
    week = len(weekdays)
    # By the period within the week, and by how long one waits from there.
    weekday_after_wait = weekdays[(np.arange(week)[:, None] + np.arange(week)) % week]
    is_delivery_day = (patterns[:, None, None] >> weekday_after_wait) & 1
    shortest_wait = is_delivery_day.argmax(2)
    return np.asarray(periods + shortest_wait[pattern.reshape(delivery_days.shape), periods % week])


def draw_cycles(position: Position) -> Cycle:
    examples, kind = _kinds_of_cycle(position.items)
    items = position.items.take(examples)
    lane = items.lane[:, None]
    review = items.review[:, None]
    wait = items.wait[:, None]

    def arrival(number: int) -> Ints:
        """Of the order that is placed so many reviews after the first."""
        ready = wait + number * review + lead_times(position.lanes, lane, even_draws(np.array([number])))
        return on_delivery_days(ready, items.delivery_days[:, None], position.weekdays)

    # Orders may overtake each other, so later ones are tried for as long as one could still come first.
    shortest_lead_time = lead_times(position.lanes, lane, 0.5 / SAMPLES)
    following = arrival(1)
    number = 2
    while (wait + number * review + shortest_lead_time < following).any():
        following = np.minimum(following, arrival(number))
        number += 1
    return Cycle(arrival(TODAYS_STREAM).astype(np.int16)[kind], following.astype(np.int16)[kind])


def periods_to_cover(position: Position) -> Ints:
    """For each item, the periods until the latest next delivery."""
    examples, kind = _kinds_of_cycle(position.items)
    parts = np.array_split(examples, len(examples) // KINDS_AT_ONCE + 1)
    latest = [draw_cycles(position.take(part)).following.max(1, initial=1) for part in parts]
    return np.asarray(np.concatenate(latest).astype(int)[kind])


def overdue(position: Position) -> Ints:
    """For each open order, by how many periods it has outlasted every likely lead time."""
    awaited = _awaited(position)
    periods_out = -awaited.start
    return (periods_out - lead_times(position.lanes, awaited.lane, LIKELY)).clip(0)


def due_today(position: Position) -> Floats:
    """For each item, the open orders that are due today, or sure to come today."""
    orders = position.open
    if not len(orders):
        return np.zeros(len(position.items))
    is_due = (orders.due == 0) | (draw_open_arrivals(position).max(1) == 0)
    return orders.take(is_due).totals(len(position.items))


def draw_open_arrivals(position: Position) -> Ints:
    """Open orders by samples: when each arrives, given that it has not yet."""
    awaited = _awaited(position)
    delivery_days = position.items.delivery_days[position.open.item]
    examples, kind = _find_kinds(awaited.lane, awaited.start, position.open.placed, delivery_days)

    # An order placed today travels with today's, so a plan that is recorded and run again adds nothing.
    placed = position.open.placed[examples]
    draws = even_draws(np.where(placed == 0, TODAYS_STREAM, 1 + (1 - placed) % OPEN_ORDER_STREAMS))

    # Only the lead times that have not yet run out are drawn from.
    passed = awaited.chance_by_now[examples, None]
    lead_time = lead_times(position.lanes, awaited.lane[examples, None], passed + (1 - passed) * draws)
    if_in_time = (awaited.start[examples, None] + lead_time).clip(0)
    # One that is later than ever seen may take up to as long again: a forgotten order then hardly counts.
    periods_overdue = overdue(position)[examples, None]
    if_overdue = (draws * (periods_overdue + 1)).astype(int)

    periods = np.where(periods_overdue > 0, if_overdue, if_in_time)
    periods = on_delivery_days(periods, delivery_days[examples, None], position.weekdays)
    return periods.clip(None, LATEST_PERIOD).astype(np.int16)[kind]


def _awaited(position: Position) -> Awaited:
    orders = position.open
    lane = position.items.lane[orders.item]
    # A promised date moves the middle of the lead time; the supplier's spread around it stays.
    start = filled(orders.due - lead_times(position.lanes, lane, 0.5), orders.placed).astype(int)
    longest_gone_by = (-start - 1).clip(0, position.lanes.shape[1] - 1)
    return Awaited(lane, start, np.where(start < 0, position.lanes[lane, longest_gone_by], 0))


def _kinds_of_cycle(items: Items) -> tuple[Ints, Ints]:
    """Most items share their supplier and terms with many others, and so their arrivals."""
    return _find_kinds(items.lane, items.review, items.delivery_days, items.wait)


def _find_kinds(*columns: Ints) -> tuple[Ints, Ints]:
    """One row of each kind, and each row's kind. Rows are of one kind if they agree in all of these columns."""
    kind = np.zeros(len(columns[0]), int)
    for column in columns:
        values, code = np.unique(column, return_inverse=True)
        _, examples, kind = np.unique(kind * len(values) + code, return_index=True, return_inverse=True)
    return examples, kind
