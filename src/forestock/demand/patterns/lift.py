"""How much each known driver lifts each series: a log-linear regression, pooled as far as the series agree."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, divide, filled, group_sums, mean
from forestock.demand.panel import PRICES, Driver, Panel
from forestock.tables import roles

MOST_TERMS = 12
MOST_LABELS = 6  # of a driver, the most frequent of which get a term each
FEWEST_PERIODS = 8  # in which a label must have occurred
MOST_LOG_LIFT = 4
PRICE_SLOPES = (-6, 0)  # a higher price never sells more
OTHER_SLOPES = (-4, 4)
SMALL_RANGE = 15  # products, which all compete with each other


@dataclass(frozen=True)
class Term:
    """One regressor, with its fitted slopes."""

    driver: str
    values: Floats  # the driver's rows by periods; 0 in an ordinary period
    row: Ints  # of each series
    slope: Floats  # for each series

    def effect(self) -> Floats:
        """The logarithm of its lift, for each series and period."""
        return self.values[self.row] * self.slope[:, None]


@dataclass(frozen=True)
class Lifts:
    """The arrays are series by the periods of history and horizon."""

    terms: list[Term]
    own: Floats | None = None  # the lift of all terms together
    pull: Floats | None = None  # the logarithm of what prices and promotions do for a series' rivals
    rivalry: Floats | None = None  # and the factor that this comes to for the series


def regressors_of(driver: Driver, length: int) -> list[Floats]:
    """Prices by their logarithm, labels as a flag each, other numbers standardised. `length` is the history's."""
    values = driver.values
    past = values[:, :length]
    if driver.labels:
        codes = range(1, min(len(driver.labels), MOST_LABELS))
        flags = [values == code for code in codes if (past == code).any(0).sum() >= FEWEST_PERIODS]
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
    if driver.role in ("promotion", "event") or (low == 0 and high == 1):
        return [(values - low) / (high - low)]
    return [(values - past.mean(1, keepdims=True)) / (4 * past.std())]


def shelves(panel: Panel) -> Ints | None:
    """A number for each series, shared by those that compete; None if the series are not products.

    In each place, all products of a small range compete, and in a large range those of a category.
    """
    products = roles.having(panel.keys, "product")
    if not products:
        return None
    columns = [key for key in panel.keys if key not in products]
    if panel.series[products[0]].n_unique() > SMALL_RANGE:
        columns += roles.having(panel.series.select(pl.col(pl.String)).columns, "group")[:1]
    return panel.groups(*dict.fromkeys(columns))


def mean_of_rivals(values: Floats, weight: Floats, shelf: Ints, alone: float) -> Floats:
    """Series by periods: the weighted mean of the others on each one's shelf, or `alone` if there are none."""
    weight = weight[:, None].astype(np.float32)
    weighted = values * weight
    weight_of_rivals = group_sums(weight, shelf)[shelf] - weight
    rivals = group_sums(weighted, shelf)[shelf]
    rivals -= weighted
    rivals *= divide(1, weight_of_rivals, 0).astype(np.float32)
    rivals[weight_of_rivals[:, 0] <= 1e-3 * weight[:, 0]] = alone
    return rivals


class Comparison:
    """The periods that lifts are learned from. Each is compared with its like: the same weekday in the weeks around."""

    def __init__(self, panel: Panel) -> None:
        grain = panel.grain
        start = max(panel.length - min(3 * grain.year, grain.memory), 0) if grain.year > 12 else 0
        self.periods = slice(start, panel.length)
        # Festivals would drown a price.
        self.sales = np.where(panel.holidays.near[self.periods], np.float32(np.nan), panel.sales[:, self.periods])
        weeks = min(grain.block // grain.week, 13)
        self._padding = ((0, 0), (-self.sales.shape[1] % (weeks * grain.week), 0))
        # Series by stretches by weeks by weekdays.
        self.known = np.pad(~np.isnan(self.sales), self._padding).reshape(len(panel), -1, weeks, grain.week)
        self._over_weeks = np.ones((1, weeks), np.float32)  # a product sums faster than sum() does
        self._share = 1 / np.maximum(self._over_weeks @ self.known.astype(np.float32), 1)

    def deviations(self, values: Floats) -> Floats:
        """Series by these periods, less the mean of their like; 0 where the sales are unknown."""
        values = np.pad(values, self._padding).reshape(self.known.shape) * self.known
        usual = self._over_weeks @ values * self._share
        return np.asarray((values - usual) * self.known).reshape(len(values), -1)


def find_lifts(panel: Panel, drivers: tuple[str, ...], groupings: list[Ints]) -> Lifts:
    """The lifts of these known drivers. `groupings` run from the whole panel to the finest groups."""
    given = [name for name in drivers if name in panel.drivers]
    regressors = [(name, values) for name in given for values in regressors_of(panel.drivers[name], panel.length)]
    regressors = regressors[:MOST_TERMS]
    if not regressors:
        return Lifts([])
    comparison = Comparison(panel)
    sales = comparison.sales
    periods = comparison.periods

    # A floor gives a zero a logarithm. It is high for a slow seller, and damps changes, which are scaled up again.
    level = filled(mean(sales))
    sold = filled(sales)
    selling = divide((sold > 0).sum(1), (~np.isnan(sales)).sum(1), 1)
    floor = (0.02 * level + divide(level, selling, 0) * (1 - selling) + 1e-9).astype(np.float32)[:, None]
    undamping = (1 + divide(floor, level[:, None], 0)).clip(1, 5).astype(np.float32)
    y = comparison.deviations(np.log(sold + floor)) * undamping
    x = np.empty((len(panel), len(regressors) + 1, y.shape[1]), np.float32)  # the last is kept for the rivals
    for place, (name, values) in enumerate(regressors):
        x[:, place] = comparison.deviations(values[:, periods][panel.drivers[name].row])

    def fit_slopes(x: Floats) -> Floats:
        return _pooled_slopes(x, y, comparison.known.sum((1, 2, 3)), level > 0, groupings).astype(np.float32)

    def make_terms(slopes: Floats) -> list[Term]:
        terms = []
        for place, (name, values) in enumerate(regressors):
            driver = panel.drivers[name]
            limits = PRICE_SLOPES if driver.role in PRICES else OTHER_SLOPES
            terms.append(Term(name, values, driver.row, slopes[:, place].clip(*limits)))
        return terms

    terms = make_terms(fit_slopes(x[:, :-1]))
    offers = [term for term in terms if panel.drivers[term.driver].role in ("price", "promotion")]
    offers = [term for term in offers if len(term.values) > 1]
    shelf = shelves(panel) if offers else None
    if shelf is not None:
        # A rival counts by the units that its offer adds: a deep cut on a best seller takes the most.
        lift = _joint_lift(offers)
        usual = filled(mean(sales / lift[:, periods]))
        pull = np.log(mean_of_rivals(lift, usual, shelf, alone=1).clip(0.05))
        x[:, -1] = rival_offers = comparison.deviations(pull[:, periods])
        own_offers = comparison.deviations(np.log(lift[:, periods]))
        unexplained = y - np.einsum("skp,ks->sp", x[:, :-1], np.array([term.slope for term in terms]))
        beyond_chance = _correlation(rival_offers, unexplained) * comparison.known.sum() ** 0.5 < -3
        # Where a whole shelf is promoted at once, whose offer it was cannot be told.
        if beyond_chance and _correlation(rival_offers, own_offers) < 0.85:
            slopes = fit_slopes(x)
            terms = make_terms(slopes)
            return Lifts(terms, _joint_lift(terms), pull, np.exp(pull * slopes[:, -1].clip(-1.5, 0)[:, None]))
    return Lifts(terms, _joint_lift(terms))


def _correlation(first: Floats, second: Floats) -> float:
    """Of values whose mean is zero."""
    return float(divide(np.vdot(first, second), np.sqrt(np.vdot(first, first)) * np.sqrt(np.vdot(second, second)), 0))


def _joint_lift(terms: list[Term]) -> Floats:
    return np.asarray(np.exp(np.clip(sum(term.effect() for term in terms), -MOST_LOG_LIFT, MOST_LOG_LIFT)))


def _pooled_slopes(x: Floats, y: Floats, periods: Ints, selling: Bools, groupings: list[Ints]) -> Floats:
    """Series by regressors. From all series, to groups, to each series: every level is the prior of the next.

    `x` is series by regressors by periods, `y` is series by periods, and `periods` counts each one's known ones.
    """
    series, regressors, _ = x.shape
    xx = (x @ x.transpose(0, 2, 1)).astype(float)
    xy = (x @ y[..., None])[..., 0].astype(float)
    yy = np.einsum("ij,ij->i", y, y).astype(float)
    slopes = np.zeros((series, regressors))
    for group in [*groupings, np.arange(series)]:
        x_residual = xy - (xx @ slopes[..., None])[..., 0]
        squared_error = yy - ((xy + x_residual) * slopes).sum(1)
        noise = (squared_error + 0.1) / (periods + 1) + 1e-4
        weight = divide(selling, noise * 2, 0)
        information = group_sums(xx * weight[:, None, None], group).astype(float)
        score = group_sums(x_residual * weight[:, None], group).astype(float)
        if group.any():  # how much the groups really differ, by the method of moments
            diagonal = np.einsum("gkk->gk", information)
            excess = (divide(score**2, diagonal, 1) - 1).sum(0)
            variance = divide(excess, diagonal.sum(0), 0).clip(1e-4, 1) * 2
        else:  # one group of all series: a wide prior the first time, and nothing more to learn after that
            variance = np.full(regressors, 1e-9 if slopes.any() else 4.0)
        slopes += np.linalg.solve(information + np.diag(1 / variance), score[..., None])[group, :, 0]
    return slopes
