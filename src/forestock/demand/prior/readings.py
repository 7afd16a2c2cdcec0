"""All that the prior sees of a history: each series, two of its groups, and the calendar."""

from typing import Any, NamedTuple

import numpy as np

from forestock.arrays import Bools, Floats, Ints, divide, filled, group_sums, mean
from forestock.demand.prior.almanac import DAY_OFF, REACHES, Almanac
from forestock.demand.prior.habits import Habits
from forestock.demand.prior.track import Track

MOST_MEMBERS = 64  # a larger group looks no different
MOST_YEARS_AHEAD = 2  # the prior was trained no further


class Readings(NamedTuple):
    """Of some series and steps, as arrays of numpy or of torch.

    Clues are changes from the level, zero where unknown, and a forecast is a weighted sum of them. Facts only help to
    set the weights.
    """

    clues: Any  # series by clues
    facts: Any  # series by facts
    step_clues: Any  # series by steps by clues
    step_facts: Any  # series by steps by facts
    noise: Any  # for each series
    floor: Any  # for each series, over its level


class Pool:
    """What the groups of one grouping sold. A member counts by the square root of its size."""

    def __init__(self, sales: Floats, group: Ints, almanac: Almanac) -> None:
        self.group = group
        size = np.sqrt(filled(mean(sales)))
        sold = group_sums(filled(sales) * divide(1, size, 0)[:, None], group)
        expected = group_sums((sales >= 0) * size[:, None], group)
        self.track = Track(divide(sold, expected), almanac)
        self.habits = Habits(self.track)
        self.at_origin = self.track.at_origin()
        total = np.bincount(group, size)
        members = divide(total**2, np.bincount(group, size**2), 1)
        self.standing = np.c_[np.log(members.clip(1, MOST_MEMBERS))[group] / 2, divide(size, total[group], 0)]

    def average(self, values: Floats) -> Floats:
        """For each group, the mean of its series' values."""
        return np.asarray(group_sums(values, self.group) / np.bincount(self.group)[:, None])


class Reader:
    """Works through a history once, and then gives the readings of any of its series."""

    def __init__(self, sales: Floats, groupings: tuple[Ints, Ints], whole: Bools, almanac: Almanac) -> None:
        """`groupings` has a number for each series, from 0 without gaps. The coarser one comes first."""
        self.almanac = almanac
        self.whole = whole
        self.track = track = Track(sales, almanac)
        self.habits = habits = Habits(track)
        coarse, fine = groupings
        first = Pool(sales, coarse, almanac)
        self.pools = [first, first if np.array_equal(coarse, fine) else Pool(sales, fine, almanac)]

        self.at_origin = track.at_origin()
        # Counts have a noise of their own, which follows from their size.
        in_units = np.c_[whole, np.log(track.level).clip(-6, 8) / 3 * whole, np.log(track.sale).clip(0, 6) / 3 * whole]
        beyond_chance = (np.log(habits.noise**2 * track.level).clip(-3, 5) / 2 * whole)[:, None]
        self.measures = np.hstack([habits.measures, in_units, beyond_chance], dtype=np.float32)
        self.usual_measures = first.average(self.measures)
        self.agreements = [habits.against(pool.habits, pool.group) for pool in self.pools]
        self.usual_agreements = [pool.average(one) for pool, one in zip(self.pools, self.agreements, strict=True)]

    def _of_series(self, series: Ints) -> tuple[Floats, Floats]:
        """Their clues and facts. These are wide, so they are put together for a few series at a time."""
        own: Floats = self.at_origin[series]
        every: Floats = np.tile([2.0 * (self.almanac.every == one) for one in REACHES], (len(series), 1))
        clues: list[Floats] = [own]
        facts: list[Any] = [every, np.isnan(own), self.measures[series]]
        facts.append(self.usual_measures[self.pools[0].group[series]])
        for pool, agreement, usual in zip(self.pools, self.agreements, self.usual_agreements, strict=True):
            group = pool.group[series]
            clues.append(pool.at_origin[group])
            facts += [pool.habits.measures[group], pool.standing[series], agreement[series], usual[group]]
        all_facts: Floats = np.hstack(facts, dtype=np.float32)
        return filled(np.hstack(clues)), all_facts.clip(-6, 6)

    def unit(self, series: Ints, steps: Ints) -> Floats:
        """Series by steps: the level with its hour or weekday, which the network's answers are multiples of."""
        return np.asarray(self.track.level[series, None] * self._index(self.track, series, steps))

    def _index(self, track: Track, rows: Ints, steps: Ints) -> Floats:
        return np.asarray(track.index[rows][:, (steps - 1) % self.almanac.grain.week])

    def __call__(self, series: Ints, steps: Ints) -> Readings:
        almanac = self.almanac
        targets = almanac.length - 1 + steps
        noise = self.habits.noise[series]
        shape = (len(series), len(steps))

        own, evidence = self._at_targets(self.track, self.habits, series, targets)
        log_index = np.log(self._index(self.track, series, steps))
        clues = [own, log_index[..., None]]
        evidences = [evidence]
        for pool in self.pools:
            groups, place = np.unique(pool.group[series], return_inverse=True)
            of_groups, evidence = self._at_targets(pool.track, pool.habits, groups, targets)
            index = self._index(pool.track, groups, steps)[place]
            clues += [of_groups[place], (np.log(index) - log_index)[..., None]]
            evidences.append(evidence[place])
        working_days = almanac.working_days[targets], almanac.working_days[almanac.alike(targets)[0].clip(0)]
        clues += [np.broadcast_to(days[:, None], (*shape, 1)) for days in working_days]

        years_ahead = np.minimum(steps / almanac.grain.year, MOST_YEARS_AHEAD)
        facts: list[Floats | Bools] = [np.log(years_ahead * almanac.grain.year) / 2]
        facts += [np.sqrt(years_ahead), years_ahead, 1 / steps, log_index]
        facts += [almanac.kind[targets] == kind for kind in range(1, DAY_OFF + 1)]
        facts += [np.log(self.unit(series, steps)).clip(-6, 8) / 3 * self.whole[series, None]]
        facts += [np.isnan(own[..., 0]), np.isnan(own[..., 2])]
        for evidence in evidences:
            facts += [np.log1p(evidence[..., 0]), np.log1p(filled(evidence[..., 1]) / noise[:, None])]
        step_facts = np.stack([np.broadcast_to(fact, shape) for fact in facts], -1, dtype=np.float32)
        step_clues = filled(np.concatenate(clues, -1))
        floor = self.track.floor[series] / self.track.level[series]
        return Readings(*self._of_series(series), step_clues, step_facts, noise, floor)

    @staticmethod
    def _at_targets(track: Track, habits: Habits, rows: Ints, targets: Ints) -> tuple[Floats, Floats]:
        earlier_years, evidence = track.in_earlier_years(rows, targets)
        return np.concatenate([earlier_years, habits.in_rhythms(rows, targets)], -1), evidence
