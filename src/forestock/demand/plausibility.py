"""The last defence against a misread file: a forecast of several times what sold lately, for no reason, is refused."""

from dataclasses import astuple, dataclass

import numpy as np

from forestock.arrays import Bools, Floats, filled, mean
from forestock.demand.panel import Panel
from forestock.messages import InputError, count

SEVERAL = 3
EVIDENCE = 50  # periods with a sale, over all series, that the recent past must hold: fewer may be chance


@dataclass(frozen=True)
class Comparison:
    """The start of a forecast beside what sold lately, over the series that have no reason to differ. Blocks add up."""

    periods: int  # that both totals are for
    forecast: float
    sold: float  # in the best such stretch of the recent past, allowing for the season
    usual: float  # in an average one
    unrecorded: float  # the part of the forecast that is like the recent periods without a row

    def __add__(self, other: "Comparison") -> "Comparison":
        totals = (mine + theirs for mine, theirs in zip(astuple(self)[1:], astuple(other)[1:], strict=True))
        return Comparison(self.periods, *totals)


def compare(read: Panel, history: Panel, forecast: Floats) -> Comparison:
    """`read` has the sales before cleaning. `forecast` is the mean of each series and period ahead."""
    periods = min(history.horizon, history.grain.windows[3], history.length)
    sales, ahead = read.sales[:, -history.length :], forecast[: len(read), :periods]
    selling = (sales > 0).sum(0)[::-1].cumsum()
    if selling[-1] < EVIDENCE:
        return Comparison(periods, 0, 0, 0, 0)
    lately = max(int(np.searchsorted(selling, EVIDENCE)) + 1, min(2 * history.grain.windows[3], history.length))
    plain = ~_has_reason(history, lately, periods)
    recent, rate = sales[plain, -lately:], ahead[plain].mean(1, keepdims=True)
    # What could not be sold says nothing against the forecast.
    unable = np.zeros(recent.shape, bool)
    for marks in (history.closed, history.sold_out):
        unable |= False if marks is None else marks[plain, history.length - lately : history.length]
    totals = np.where(unable, rate, filled(recent).clip(0)).sum(0, dtype=float)
    stretches = np.convolve(totals, np.ones(periods), "valid")
    season = _season(filled(sales[plain]).sum(0, dtype=float), history.grain.year, lately, periods)
    unrecorded = (np.isnan(recent) & ~unable).mean(1) @ ahead[plain].sum(1)
    best = stretches.max() * season if season < np.inf else np.inf
    return Comparison(periods, float(ahead[plain].sum()), float(best), float(stretches.mean()), float(unrecorded))


def _has_reason(history: Panel, lately: int, periods: int) -> Bools:
    """The series that are new, or have a festival or a driver ahead that the recent past lacks."""
    now = history.length
    reason = history.first > now - lately
    reason &= now > lately or history.first == now  # in a short history, all are new, and only launches differ
    for driver in (driver for driver in history.drivers.values() if driver.known):
        before, ahead = driver.values[:, now - lately : now], driver.values[:, now : now + periods]
        moves = np.abs(mean(ahead) - mean(before)) > 0.05 * np.abs(mean(before))
        reason |= moves[driver.row]
    in_festival = history.holidays.near[now : now + periods].any() and _festivals_matter(history, lately)
    return np.asarray(reason | in_festival)


def _festivals_matter(history: Panel, lately: int) -> bool:
    """Whether sales around earlier festivals were far above the recent ones."""
    totals = filled(history.sales).sum(0)
    around = totals[history.holidays.near[: history.length]]
    return bool(around.max(initial=0) > 2 * totals[-lately:].max())


def _season(totals: Floats, year: int, lately: int, periods: int) -> float:
    """How much sales rose at this time in any earlier year, or 1."""
    rises = [1.0]
    for then in range(len(totals) - year, -periods, -year):
        ahead = totals[max(then - periods // 2, 0) : then + periods + periods // 2].max()
        before = totals[max(then - lately, 0) : max(then - periods // 2, 0)]
        before = before if len(before) else totals[-lately:]
        rises.append(ahead / before.max() if before.max() > 0 else np.inf if ahead > 0 else 1.0)
    return max(rises)


def check(comparison: Comparison, every: str, absent_is_given: bool, file: str) -> None:
    """Whoever says that missing rows are unknown expects more than the rows add up to."""
    excess = comparison.forecast - SEVERAL * comparison.sold
    is_unrecorded = comparison.unrecorded > comparison.forecast / 2
    if excess <= 0 or (absent_is_given and is_unrecorded):
        return
    cause = (
        f"The forecast comes to {comparison.forecast:,.0f} in {count(comparison.periods, every)}, where lately about "
        f"{comparison.usual:,.0f} sold, and no season, driver or launch accounts for it."
    )
    if is_unrecorded:
        remedy = (
            "Most series lack rows for the latest periods. If they sold nothing then, pass --absent zero. "
            "If a column such as a cashier splits them, name the right ones with --keys. "
            "If sales went unrecorded, pass --absent unknown."
        )
    else:
        remedy = (
            "The file may end in periods that are not complete, or not yet past: remove them with --rows. "
            "If its sales did fall so, pass --skip plausibility."
        )
    raise InputError(cause, remedy, file)
