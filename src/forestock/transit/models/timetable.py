"""Follows a shipment leg by leg, as past ones went that were ready at about the same time of the day or week.

A hundred copies set out. Some catch tonight's truck and some tomorrow's, and so the peaks appear.
"""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Floats, Ints, divide, filled
from forestock.stored import stored_as
from forestock.transit.cases import Cases
from forestock.transit.clock import DAY, WEEK
from forestock.transit.keys import Keys
from forestock.transit.times import KNOTS, LEVELS, Grid

SLOTS = 336  # in a period, for finding a time's neighbours without a search
KEPT = 2000  # of each lane's latest legs


@stored_as(
    lanes="lanes",
    periods="periods",
    sizes="sizes",
    shortest="shortest",
    slots="slots",
    phases="phases",
    minutes="minutes",
)
@dataclass(frozen=True)
class Timetable:
    """Past legs, by lane and then by the time within its period. The last lane is a sample of all, for unseen ones."""

    lanes: Keys
    periods: Floats  # DAY or WEEK where a lane keeps to the clock, and otherwise 0
    sizes: Ints
    shortest: Floats
    slots: Ints  # lanes by SLOTS: how many of the lane's legs were ready earlier in the period
    phases: Floats
    minutes: Floats

    @staticmethod
    def fit(cases: Cases, seed: int) -> "Timetable":
        log = cases.log
        ready = filled(log["ready"], cases.at[log.owner])
        # The stretches of routes come after the log's own shipments, and only repeat their legs.
        usable = np.isfinite(cases.leg_minutes) & (log["shipment"] <= cases.network.log["shipment"].max())
        if (settled := usable & (ready <= log.settled)).sum() > usable.sum() / 2:
            usable = settled
        rows = np.flatnonzero(usable)[np.argsort(-ready[usable], kind="stable")]
        lanes = Keys.of(log.lanes.gather(rows))
        lane = lanes.find(log.lanes.gather(rows))
        order = np.argsort(lane, kind="stable")
        kept = order[np.arange(len(lane)) - np.searchsorted(lane[order], lane[order]) < KEPT]
        rows, lane = np.append(rows[kept], rows[:KEPT]), np.append(lane[kept], np.full(len(rows[:KEPT]), len(lanes)))
        minutes, wall = cases.leg_minutes[rows], log.clock.wall(ready[rows]) if cases.timed else 0.0 * rows
        sizes = np.bincount(lane)
        # A period must explain the times clearly better than the simpler choice before it.
        errors = [_disagreement(lane, wall, minutes, period) * 1.15**i for i, period in enumerate((0, DAY, WEEK))]
        periods = np.array([0, DAY, WEEK], float)[np.argmin(errors, 0)] * (sizes >= 20)
        periods[-1] = 0
        phases = np.where(periods[lane] > 0, wall % np.maximum(periods[lane], 1), 0)
        order, starts = np.lexsort((minutes * (periods[lane] == 0), phases, lane)), sizes.cumsum() - sizes
        keys = (lane + divide(phases, periods[lane], 0.0))[order]
        middles = np.arange(len(sizes))[:, None] + (np.arange(SLOTS) + 0.5) / SLOTS
        slots = (np.searchsorted(keys, middles) + np.searchsorted(keys, middles - bool(log.step) / 14)) // 2
        slots = (slots - starts[:, None]).astype(np.int16)
        shortest = np.minimum.reduceat(minutes[order], starts)
        return Timetable(
            lanes, periods, sizes, shortest, slots, phases[order].astype("f4"), minutes[order].astype("f4")
        )

    def predict(self, cases: Cases) -> Grid:
        log, taken = cases.log, np.zeros((len(cases), KNOTS), np.float32)
        lanes, starts = self.lanes.find(log.lanes), self.sizes.cumsum() - self.sizes
        for position in range(log.lengths.max()):
            going = np.flatnonzero(log.lengths > position)
            lane = lanes[log.first[going] + position]
            turns = np.random.default_rng(position).permutation(LEVELS).astype(np.float32)
            free = self.periods[lane] == 0
            taken[going[free]] += self.minutes[
                starts[lane[free], None] + (self.sizes[lane[free], None] * turns).astype(int)
            ]
            going, lane = going[~free], lane[~free]
            now = taken[going] + cases.wall[going, None].astype(np.float32)
            taken[going] += self._by_clock(lane[:, None], starts[lane, None], now, 2 * turns - 1)
        return Grid(np.sort(taken, 1))

    def _by_clock(self, lane: Ints, start: Ints, now: Floats, turns: Floats) -> Floats:
        """The time to arrive when a neighbour did. If the neighbour's truck has gone, one from later is taken."""
        period, size = self.periods[lane].astype(np.float32), self.sizes[lane]
        phase = now - period * np.floor(now / period)
        place = self.slots.ravel()[lane * SLOTS + np.minimum((phase * (SLOTS / period)).astype(np.int32), SLOTS - 1)]
        steps = np.floor(turns * _reach(size)).astype(np.int32)

        def like(place: Ints, start: Ints, size: Ints, period: Floats, phase: Floats) -> Floats:
            row = start + place + size * ((place < 0).astype(np.int8) - (place >= size))
            later = self.phases[row] - phase
            return np.asarray(self.minutes[row] + later - period * np.round(later / period))

        minutes = like(place + steps, start, size, period, phase)
        gone = np.nonzero(minutes < self.shortest[lane])
        row = gone[0], 0
        minutes[gone] = like(place[gone] + np.abs(steps[gone]), start[row], size[row], period[row], phase[gone])
        return np.maximum(minutes, self.shortest[lane], dtype=np.float32)


def _reach(sizes: Ints) -> Ints:
    """How many neighbours to take on each side."""
    return np.asarray(np.ceil(0.5 * sizes**0.62), int)


def _disagreement(lane: Ints, wall: Floats, minutes: Floats, period: int) -> Floats:
    """How far apart legs of each lane arrive that were ready at nearly the same time, in different periods."""
    sizes, turn = np.bincount(lane), np.random.default_rng(0).random(len(lane))
    order = np.lexsort((turn, wall % period if period else turn, lane))
    wall, minutes, start = wall[order], minutes[order], (sizes.cumsum() - sizes)[lane[order]]
    lane = lane[order]
    other = start + (np.arange(len(lane)) - start + 1 + (turn * _reach(sizes)[lane]).astype(int)) % sizes[lane]
    later = wall[other] - wall
    apart = np.abs(later) > max(period, DAY) / 2
    shift = later - period * np.round(later / period) if period else 0
    return divide(np.bincount(lane, np.abs(minutes[other] + shift - minutes) * apart), np.bincount(lane, apart), np.inf)
