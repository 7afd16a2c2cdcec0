"""How much each known driver lifts each series: a log-linear regression, pooled as far as the series agree."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, divide, filled, group_sums, mean
from forestock.demand.panel import PRICES, Driver, Panel
from forestock.tables import roles

MOST_TERMS = 12


@dataclass(frozen=True)
class Term:
    driver: str
    values: Floats  # the driver's rows by periods; 0 in an ordinary period
    row: Ints
    slope: Floats  # for each series

    def effect(self) -> Floats:
        """The logarithm of its lift, for each series and period."""
        return self.values[self.row] * self.slope[:, None]


def encoded(driver: Driver, length: int) -> list[Floats]:
    """A driver as regressors: prices by their logarithm, labels as a flag each, other numbers standardised."""
    values, past = driver.values, driver.values[:, :length]
    if driver.labels:
        periods = [(past == code).any(0).sum() for code in range(1, min(len(driver.labels), 6))]
        flags = [values == code for code, seen in enumerate(periods, 1) if seen >= 8]
        if driver.role == "promotion" and past.any():  # any promotion, and then how the rarer types differ from it
            flags = [values > 0, *flags[1:]]
        return [flag.astype(np.float32) for flag in flags]
    if driver.role in PRICES and (values > 0).all():
        return [np.log(values / past.mean(1, keepdims=True))] if np.ptp(past, axis=1).any() else []
    low, high = past.min(), past.max()
    if low == high:
        return []
    # Beyond what was ever seen, a straight line is not to be trusted.
    values = values.clip(low - (high - low) / 2, high + (high - low) / 2)
    if driver.role in ("promotion", "event") or (low, high) == (0, 1):
        return [(values - low) / (high - low)]
    return [(values - past.mean(1, keepdims=True)) / (4 * past.std())]


@dataclass(frozen=True)
class Lifts:
    terms: list[Term]
    own: Floats | None  # all of them together, for each series and period
    pull: Floats | None  # the logarithm of what prices and promotions do for a series' rivals
    rivalry: Floats | None  # and what that does to the series


def shelves(panel: Panel) -> Ints | None:
    """The products that compete in each place: all of a small range, and in a large one those of a category."""
    if not (products := roles.having(panel.keys, "product")):
        return None
    kinds = roles.having(panel.series.select(pl.col(pl.String)).columns, "group")
    within = kinds[:1] if panel.series[products[0]].n_unique() > 15 else []
    return panel.groups(*dict.fromkeys([*(key for key in panel.keys if key not in products), *within]))


def of_rivals(values: Floats, weight: Floats, shelf: Ints, alone: float) -> Floats:
    """For each series, the weighted mean over the others on its shelf."""
    weight = weight[:, None].astype(np.float32)
    own, others = values * weight, group_sums(weight, shelf)[shelf] - weight
    rivals = group_sums(own, shelf)[shelf]
    rivals -= own
    rivals *= divide(1, others, 0).astype(np.float32)
    rivals[others[:, 0] <= 1e-3 * weight[:, 0]] = alone
    return rivals


def find_lifts(panel: Panel, drivers: tuple[str, ...], groupings: list[Ints]) -> Lifts:
    """`groupings` run from the whole panel to the finest groups."""
    named = [(name, x) for name in drivers if name in panel.drivers for x in encoded(panel.drivers[name], panel.length)]
    if not (named := named[:MOST_TERMS]):
        return Lifts([], None, None, None)
    grain = panel.grain
    # Each period is compared with its like nearby: the same weekday in the weeks around.
    cycle = grain.week
    span = cycle * min(grain.block // cycle, 13)
    used = slice(max(panel.length - min(3 * grain.year, grain.memory), 0) if grain.year > 12 else 0, panel.length)
    sales = np.where(
        panel.holidays.near[used], np.float32(np.nan), panel.sales[:, used]
    )  # festivals would drown a price
    pad = -sales.shape[1] % span
    known = np.pad(sales == sales, ((0, 0), (pad, 0))).reshape(len(panel), -1, span // cycle, cycle)
    ones = np.ones((1, span // cycle), np.float32)
    share = 1 / np.maximum(ones @ known.astype(np.float32), 1)

    def deviations(values: Floats) -> Floats:
        values = np.pad(values, ((0, 0), (pad, 0))).reshape(known.shape) * known
        return np.asarray((values - ones @ values * share) * known).reshape(len(panel), -1)

    level, sold = filled(mean(sales)), filled(sales)
    selling = divide((sold > 0).sum(1), (sales == sales).sum(1), 1)
    floor = (0.02 * level + divide(level, selling, 0) * (1 - selling) + 1e-9).astype(np.float32)[:, None]
    y = deviations(np.log(sold + floor)) * (1 + divide(floor, level[:, None], 0)).clip(1, 5).astype(np.float32)
    x = np.empty((len(panel), len(named) + 1, y.shape[1]), np.float32)  # the last is for the rivals
    for place, (name, values) in enumerate(named):
        x[:, place] = deviations(values[:, used][panel.drivers[name].row])

    def fitted(size: int) -> tuple[list[Term], Floats]:
        slopes = _pooled(x[:, :size], y, known.sum((1, 2, 3)), level > 0, groupings).astype(np.float32)
        limits = [(-6, 0) if panel.drivers[name].role in PRICES else (-4, 4) for name, _ in named]
        return [
            Term(name, values, panel.drivers[name].row, slope.clip(*limit))
            for slope, (name, values), limit in zip(slopes.T, named, limits, strict=False)
        ], slopes[:, -1]

    terms, _ = fitted(len(named))
    offers = [
        term for term in terms if panel.drivers[term.driver].role in ("price", "promotion") and len(term.values) > 1
    ]
    if offers and (shelf := shelves(panel)) is not None:
        # A rival counts by the units that its offer adds: a deep cut on a best seller takes the most.
        lift = _together(offers)
        usual = filled(mean(sales / lift[:, used]))
        pull = np.log(of_rivals(lift, usual, shelf, alone=1).clip(0.05))
        x[:, -1] = rivals = deviations(pull[:, used])
        own = deviations(np.log(lift[:, used]))
        left = y - np.einsum("skp,ks->sp", x[:, :-1], np.array([term.slope for term in terms]))
        # It must show beyond chance. And where a whole shelf is promoted at once, whose offer it was cannot be told.
        if _correlation(rivals, left) * known.sum() ** 0.5 < -3 and _correlation(rivals, own) < 0.85:
            terms, slope = fitted(len(named) + 1)
            return Lifts(terms, _together(terms), pull, np.exp(pull * slope.clip(-1.5, 0)[:, None]))
    return Lifts(terms, _together(terms), None, None)


def _correlation(first: Floats, second: Floats) -> float:
    """Of deviations."""
    return float(divide(np.vdot(first, second), np.sqrt(np.vdot(first, first)) * np.sqrt(np.vdot(second, second)), 0))


def _together(terms: list[Term]) -> Floats:
    return np.asarray(np.exp(np.clip(sum(term.effect() for term in terms), -4, 4)))


def _pooled(x: Floats, y: Floats, periods: Ints, selling: Bools, groupings: list[Ints]) -> Floats:
    """Each series' slopes. From all series, to groups, to each series: every level is the prior of the next."""
    series, size, _ = x.shape
    xx, xy = (x @ x.transpose(0, 2, 1)).astype(float), (x @ y[..., None])[..., 0].astype(float)
    yy = np.einsum("ij,ij->i", y, y).astype(float)
    slopes = np.zeros((series, size))
    for group in [*groupings, np.arange(series)]:
        residual = xy - (xx @ slopes[..., None])[..., 0]
        noise = (yy - ((xy + residual) * slopes).sum(1) + 0.1) / (periods + 1) + 1e-4
        weight = divide(selling, noise * 2, 0)
        information = group_sums((xx * weight[:, None, None]), group).astype(float)
        score = group_sums(residual * weight[:, None], group).astype(float)
        diagonal = np.einsum("gkk->gk", information)
        if group.any():  # how much the groups really differ, by the method of moments
            excess = (divide(score**2, diagonal, 1) - 1).sum(0)
            variance = divide(excess, diagonal.sum(0), 0).clip(1e-4, 1) * 2
        else:
            variance = np.full(size, 4.0 if not slopes.any() else 1e-9)
        slopes += np.linalg.solve(information + np.diag(1 / variance), score[..., None])[group, :, 0]
    return slopes
