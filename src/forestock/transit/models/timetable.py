"""Follows a shipment leg by leg, as past ones went that were ready at about the same time of the day or week.

A hundred copies set out. Some catch tonight's truck and some tomorrow's, and so the peaks appear.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from forestock.arrays import Floats, Ints, divide, filled
from forestock.stored import stored_as
from forestock.transit.cases import Cases
from forestock.transit.clock import DAY, WEEK
from forestock.transit.keys import Keys
from forestock.transit.times import KNOTS, LEVELS, Grid

SLOTS = 336  # in a period, for finding a time's neighbours without a search
MOST_LEGS = 2000  # the latest of each lane
FEWEST_FOR_A_PERIOD = 20  # legs
LEAST_BACKLOG = DAY / 4  # for a past leg to count as delayed by it
PERIODS = (0, DAY, WEEK)  # 0 is for a lane that does not keep to the clock
PENALTY = 1.15  # a period must explain the times this much better than the simpler choice before it


def _add_backlog_weight(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 did not look at queues."""
    return {"queueing": 0.0} | stored


@stored_as(
    _add_backlog_weight,
    lanes="lanes",
    periods="periods",
    sizes="sizes",
    shortest="shortest",
    slots="slots",
    phases="phases",
    minutes="minutes",
    backlog_weight="queueing",
)
@dataclass(frozen=True)
class Timetable:
    """Past legs, by lane and then by the time within its period. The last lane is a sample of all, for unseen ones."""

    lanes: Keys
    periods: Floats  # for each lane, one of PERIODS
    sizes: Ints  # for each lane, how many legs
    shortest: Floats  # for each lane, the minutes of its quickest leg
    slots: Ints  # lanes by SLOTS: how many of the lane's legs were ready earlier in the period
    phases: Floats  # for each leg, the minute of the period at which it was ready
    minutes: Floats  # for each leg
    backlog_weight: float  # the share of a lane's backlog that a leg waits out, before it looks for a truck

    @staticmethod
    def fit(cases: Cases, seed: int) -> Timetable:
        log = cases.log
        ready = filled(log["ready"], cases.moments[log.shipment_of])
        lanes, rows, lane = _sample_legs(cases, ready)
        minutes = cases.leg_minutes[rows]
        wall = log.clock.wall_minutes(ready[rows]) if cases.has_clock else np.zeros(len(rows))
        sizes = np.bincount(lane)
        periods = _choose_periods(lane, wall, minutes)

        period = periods[lane]
        phases = np.where(period > 0, wall % np.maximum(period, 1), 0)
        order = np.lexsort((np.where(period == 0, minutes, 0), phases, lane))  # without a period, the quickest first
        places = (lane + divide(phases, period, 0.0))[order]
        return Timetable(
            lanes=lanes,
            periods=periods,
            sizes=sizes,
            shortest=np.minimum.reduceat(minutes[order], _starts(sizes)),
            slots=_count_before_slots(places, sizes, in_whole_days=bool(log.step)),
            phases=phases[order].astype(np.float32),
            minutes=minutes[order].astype(np.float32),
            backlog_weight=1.0,
        )

    def predict(self, cases: Cases) -> Grid:
        log = cases.log
        lanes = self.lanes.find(log.lanes)
        starts = _starts(self.sizes)
        taken = np.zeros((len(cases), KNOTS), np.float32)  # by each copy of each shipment so far
        for position in range(log.leg_counts.max()):
            going = np.flatnonzero(log.leg_counts > position)
            legs = log.first_leg[going] + position
            lane = lanes[legs]
            taken[going] += self.backlog_weight * cases.leg_backlog[legs, None]
            draws = np.random.default_rng(position).permutation(LEVELS).astype(np.float32)
            by_clock = self.periods[lane] != 0

            free_lane = lane[~by_clock, None]
            drawn_legs = starts[free_lane] + (self.sizes[free_lane] * draws).astype(int)
            taken[going[~by_clock]] += self.minutes[drawn_legs]

            scheduled = going[by_clock]
            ready = taken[scheduled] + cases.minute_of_week[scheduled, None].astype(np.float32)
            taken[scheduled] += self._minutes_by_clock(lane[by_clock, None], ready, 2 * draws - 1)
        return Grid(np.sort(taken, 1))

    def _minutes_by_clock(self, lane: Ints, ready: Floats, draws: Floats) -> Floats:
        """Shipments by copies: the time to arrive when a neighbour did, which `draws` picks from -1 to 1.

        If the neighbour's truck has gone, one from later is taken.
        """
        period = self.periods[lane].astype(np.float32)
        phase = ready - period * np.floor(ready / period)
        slot = np.minimum((phase * (SLOTS / period)).astype(np.int32), SLOTS - 1)
        place = self.slots.ravel()[lane * SLOTS + slot]
        steps = np.floor(draws * _reach(self.sizes[lane])).astype(np.int32)

        minutes = self._minutes_like(lane, place + steps, phase)
        gone = np.nonzero(minutes < self.shortest[lane])
        lane_of_gone = lane[gone[0], 0]
        minutes[gone] = self._minutes_like(lane_of_gone, place[gone] + np.abs(steps[gone]), phase[gone])
        return np.maximum(minutes, self.shortest[lane], dtype=np.float32)

    def _minutes_like(self, lane: Ints, place: Ints, phase: Floats) -> Floats:
        """From being ready at `phase` until the lane's leg at `place` arrived. Places go round the period."""
        period = self.periods[lane].astype(np.float32)
        size = self.sizes[lane]
        wraps = (place < 0).astype(np.int8) - (place >= size)
        leg = _starts(self.sizes)[lane] + place + size * wraps
        later = self.phases[leg] - phase
        return np.asarray(self.minutes[leg] + later - period * np.round(later / period))


def _starts(sizes: Ints) -> Ints:
    return np.asarray(sizes.cumsum() - sizes)


def _reach(sizes: Ints) -> Ints:
    """How many neighbours to take on each side."""
    return np.asarray(np.ceil(0.5 * sizes**0.62), int)


def _sample_legs(cases: Cases, ready: Floats) -> tuple[Keys, Ints, Ints]:
    """The lanes, the rows of their latest legs, and each row's lane. The latest of all make one more lane."""
    log = cases.log
    # Partial routes are numbered after the log's own shipments, and only repeat their legs.
    is_original = log["shipment"] <= cases.network.log["shipment"].max()
    usable = np.isfinite(cases.leg_minutes) & is_original
    settled = usable & (ready <= log.settled_until)
    if settled.sum() > usable.sum() / 2:
        usable = settled
    without_backlog = usable & (cases.leg_backlog < LEAST_BACKLOG)  # an answer adds the backlog of its own time
    if without_backlog.sum() > usable.sum() / 2:
        usable = without_backlog
    latest_first = np.flatnonzero(usable)[np.argsort(-ready[usable], kind="stable")]

    lane_names = log.lanes.gather(latest_first)
    lanes = Keys.of(lane_names)
    lane = lanes.find(lane_names)
    by_lane = np.argsort(lane, kind="stable")
    place_in_lane = np.arange(len(lane)) - np.searchsorted(lane[by_lane], lane[by_lane])
    kept = by_lane[place_in_lane < MOST_LEGS]
    of_any_lane = latest_first[:MOST_LEGS]
    rows = np.append(latest_first[kept], of_any_lane)
    return lanes, rows, np.append(lane[kept], np.full(len(of_any_lane), len(lanes)))


def _choose_periods(lane: Ints, wall: Floats, minutes: Floats) -> Floats:
    """For each lane, the one of PERIODS by which its legs agree best."""
    errors = [_disagreement(lane, wall, minutes, period) * PENALTY**rank for rank, period in enumerate(PERIODS)]
    periods: Floats = np.array(PERIODS, float)[np.argmin(errors, 0)]
    periods[np.bincount(lane) < FEWEST_FOR_A_PERIOD] = 0
    periods[-1] = 0  # the sample of all lanes
    return periods


def _count_before_slots(places: Floats, sizes: Ints, in_whole_days: bool) -> Ints:
    """Lanes by SLOTS, from the legs' sorted places: each is its lane's number plus its share of the period."""
    middles = np.arange(len(sizes))[:, None] + (np.arange(SLOTS) + 0.5) / SLOTS
    # In whole days, all of a day's legs share one phase. Half a day back lies before them, so the mean is amid them.
    half_day = 1 / 14 if in_whole_days else 0
    before = (np.searchsorted(places, middles) + np.searchsorted(places, middles - half_day)) // 2
    return np.asarray(before - _starts(sizes)[:, None], np.int16)


def _disagreement(lane: Ints, wall: Floats, minutes: Floats, period: int) -> Floats:
    """How far apart legs of each lane arrive that were ready at nearly the same time, in different periods."""
    sizes = np.bincount(lane)
    draws = np.random.default_rng(0).random(len(lane))
    order = np.lexsort((draws, wall % period if period else draws, lane))
    lane = lane[order]
    wall = wall[order]
    minutes = minutes[order]

    # Each leg is paired with one of the next few of its lane.
    start = _starts(sizes)[lane]
    steps = 1 + (draws * _reach(sizes)[lane]).astype(int)
    other = start + (np.arange(len(lane)) - start + steps) % sizes[lane]
    later = wall[other] - wall
    in_another_period = np.abs(later) > max(period, DAY) / 2
    later_in_period = later - period * np.round(later / period) if period else 0
    difference = np.abs(minutes[other] + later_in_period - minutes)
    return divide(np.bincount(lane, difference * in_another_period), np.bincount(lane, in_another_period), np.inf)
