"""The sales of some series, or of some groups, as changes from their present level."""

import numpy as np
from numpy.typing import ArrayLike

from forestock.arrays import Floats, Ints, blocks, divide, filled, mean, quantiles
from forestock.demand.prior.almanac import Almanac
from forestock.demand.windows import Running, Spans

YEARLY_MEMORY = 0.8  # the weight that a year keeps with each later one
LEAST_INDEX = 0.03


class Track:
    """A change is a logarithm for a busy series, and nearly a plain difference for a slow one. NaN is unknown.

    Each array has a value or a row for each series.
    """

    level: Floats  # of late, and never zero
    floor: Floats  # added to sales before their logarithm is taken
    sale: Floats  # the mean of the periods that sold
    index: Floats  # of each hour or weekday, from the one that follows the origin
    anchors: Floats  # series by years back: the level at this time of that year, as a change

    def __init__(self, sales: Floats, almanac: Almanac) -> None:
        self.sales = sales
        self.almanac = almanac
        self.rows = np.arange(len(sales))
        self.length = almanac.length
        grain = almanac.grain
        self.long = Spans.of(grain).long

        self.known = np.count_nonzero(sales >= 0, 1)
        selling = np.count_nonzero(sales > 0, 1)
        total = filled(sales).sum(1)
        self.sale = divide(total, selling, 1).astype(np.float32)
        self.share_of_zeros = divide(self.known - selling, self.known, 1).astype(np.float32)
        by_chance = self.sale * self.share_of_zeros  # so few units say little

        self.index = self._index(by_chance)
        self.weights = np.tile(self.index, self.length // grain.week + 1)[:, -self.length :]
        self.running = Running(sales, self.weights)

        level = divide(total + 0.5 * (total == 0), self.known, 1).astype(np.float32)
        for periods, doubt in ((self.long, 2), (almanac.reach.recent, 5)):
            sums, weights = self.running.sums(self.rows, self.length - periods, self.length)
            prior_periods = doubt * by_chance / level + 0.01
            level = np.maximum((sums + prior_periods * level) / (weights + prior_periods), 0.05 * level)
        self.level = level
        self.floor = 0.03 * level + by_chance

        self.year_starts = self.length - grain.year * np.arange(1, almanac.years + 1)
        self.yearly_means = self.over(self.rows, self.year_starts, self.year_starts + grain.year - 1)
        self.anchors = self.yearly_means
        if almanac.every != "month":
            lately = self.over(self.rows, self.year_starts - almanac.reach.recent, self.year_starts - 1)
            self.anchors = filled(lately, self.yearly_means)

    def _index(self, by_chance: Floats) -> Floats:
        week = self.almanac.grain.week
        if week == 1:
            return np.ones((len(self.sales), 1), np.float32)
        weeks = blocks(self.sales[:, -self.long :], week)
        memory = (0.97 ** np.arange(weeks.shape[1])[::-1]).astype(np.float32)
        sold = memory @ filled(weeks)
        seen = memory @ (weeks >= 0).astype(np.float32)
        usual = divide(sold.sum(1), seen.sum(1), 0)[:, None]
        prior = 0.3 * usual + 5 * by_chance[:, None]
        return divide(sold + prior, seen * usual + prior, 1).clip(LEAST_INDEX)

    def change(self, rows: Ints, units: Floats) -> Floats:
        """`units` has any further axes after that of these rows."""
        shape = (-1,) + (1,) * (units.ndim - 1)
        level = self.level[rows].reshape(shape)
        floor = self.floor[rows].reshape(shape)
        return np.asarray((1 + floor / level) * np.log((np.maximum(units, 0) + floor) / (level + floor)))

    def over(self, rows: Ints, first: Ints, last: ArrayLike) -> Floats:
        """Rows by the axes of `first`: the change that each stretch of periods shows."""
        return self.change(rows, self.running.mean(rows.reshape((-1,) + (1,) * first.ndim), first, last))

    def at_origin(self) -> Floats:
        """Series by readings: ever longer stretches before the origin, those against earlier years, and whole years."""
        edges = np.array(self.almanac.reach.edges)
        origins = np.r_[self.length, self.year_starts][:, None]
        stretches = self.over(self.rows, origins - edges[1:], origins - edges[:-1] - 1)
        now = stretches[:, 0]
        earlier = stretches[:, 1:] - self.anchors[..., None]
        growth = -np.diff(self.yearly_means)
        readings = [
            now,
            now - earlier[:, 0],
            now - over_years(earlier),
            self.yearly_means[:, :2],
            self.anchors[:, :2],
            over_years(self.anchors[..., None]),
            growth[:, :1],
            mean(growth, keepdims=True),
            self.over(self.rows, np.array([0, self.length - 2 * self.long]), self.length),
            self._latest_quantiles(),
        ]
        return np.hstack(readings)

    def _latest_quantiles(self) -> Floats:
        """Levels that a spike or an empty shelf does not move."""
        recent = self.almanac.reach.recent
        adjusted = self.sales[:, -2 * recent :] / self.weights[:, -2 * recent :]
        found = [*quantiles(adjusted, (0.25, 0.5, 0.75)), *quantiles(adjusted[:, -recent // 2 :], (0.5,))]
        return self.change(self.rows, np.column_stack(found))

    def in_earlier_years(self, rows: Ints, targets: Ints) -> tuple[Floats, Floats]:
        """What each target's time of year brought before, as rows by targets by readings.

        Also returns two more such arrays, stacked: how many years were seen, and how much they differed.
        """
        almanac = self.almanac
        around, broadly = almanac.reach.around, almanac.reach.broadly
        alike = almanac.alike(targets)
        same_date = almanac.same_date(targets, np.round((targets - alike) / almanac.grain.year).astype(int))
        first = np.stack([alike, alike - around, alike - broadly, alike - 1, alike + 1, same_date], -1)
        last = np.stack([alike, alike + around, alike + broadly, alike - 1, alike + 1, same_date], -1)
        years = self.over(rows, first, last) - self.anchors[rows, :, None, None]
        years[..., 3:] -= years[..., 1:2]
        years = np.concatenate([years, years[..., :1] - years[..., 1:2]], -1)
        usually = over_years(years)

        surprise = np.abs(years[..., 0] - usually[:, None, :, 0])
        evidence = np.stack([np.count_nonzero(surprise >= 0, 1), mean(surprise, 1)], -1, dtype=np.float32)
        return np.concatenate([years[:, 0], years[:, 1, :, :2], usually], -1), evidence


def over_years(values: Floats) -> Floats:
    """The mean over the second axis, which has the latest year first and counts it most."""
    weights = (YEARLY_MEMORY ** np.arange(values.shape[1])).astype(np.float32)
    flat = values.reshape(*values.shape[:2], -1)
    means = divide(weights @ filled(flat), weights @ (flat == flat).astype(np.float32))
    return means.reshape(len(values), *values.shape[2:])
