"""The last defence against a misread file: a forecast of several times what sold lately, for no reason, is refused."""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Bools, Floats, filled, mean
from forestock.demand.panel import Panel
from forestock.messages import InputError, Text, span

SEVERAL = 3
EVIDENCE = 50  # periods with a sale, over all series, that the recent past must hold: fewer may be chance
DRIVER_SHIFT = 0.05  # the share by which a driver's mean must move to be a reason


@dataclass(frozen=True)
class Comparison:
    """The start of a forecast beside what sold lately, over the series that have no reason to differ.

    Those of several partitions add up.
    """

    periods: int  # that all the totals are for
    forecast: float
    sold: float  # in the best such stretch of the recent past, allowing for the season
    usual: float  # in an average one
    unrecorded: float  # the part of the forecast that is like the recent periods without a row

    def __add__(self, other: Comparison) -> Comparison:
        return Comparison(
            periods=self.periods,
            forecast=self.forecast + other.forecast,
            sold=self.sold + other.sold,
            usual=self.usual + other.usual,
            unrecorded=self.unrecorded + other.unrecorded,
        )


def compare(read: Panel, history: Panel, forecast: Floats) -> Comparison:
    """`read` has the sales before cleaning. `forecast` is the mean of each series and period ahead."""
    now = history.length
    window = history.grain.windows[3]  # two weeks of days
    periods = min(history.horizon, window, now)
    sales = read.sales[:, -now:]

    # The recent past is two windows long, or as much longer as it takes to hold enough sales.
    sales_going_back = (sales > 0).sum(0)[::-1].cumsum()
    if sales_going_back[-1] < EVIDENCE:
        return Comparison(periods, 0, 0, 0, 0)
    lately = max(int(np.searchsorted(sales_going_back, EVIDENCE)) + 1, min(2 * window, now))

    is_ordinary = ~_has_reason(history, lately, periods)
    recent = sales[is_ordinary, -lately:]
    ahead = forecast[: len(read), :periods][is_ordinary]
    # What could not be sold says nothing against the forecast, so it counts as just that.
    could_not_sell = np.zeros(recent.shape, bool)
    for marks in (history.closed, history.sold_out):
        if marks is not None:
            could_not_sell |= marks[is_ordinary, now - lately : now]
    totals = np.where(could_not_sell, ahead.mean(1, keepdims=True), filled(recent).clip(0)).sum(0, dtype=float)
    stretches = np.convolve(totals, np.ones(periods), "valid")

    rise = _seasonal_rise(filled(sales[is_ordinary]).sum(0, dtype=float), history.grain.year, lately, periods)
    share_unrecorded = (np.isnan(recent) & ~could_not_sell).mean(1)
    return Comparison(
        periods=periods,
        forecast=float(ahead.sum()),
        sold=float(stretches.max() * rise if rise < np.inf else np.inf),
        usual=float(stretches.mean()),
        unrecorded=float(share_unrecorded @ ahead.sum(1)),
    )


def _has_reason(history: Panel, lately: int, periods: int) -> Bools:
    """The series that are new, or have a festival or a driver in the next `periods` that the last `lately` lack."""
    now = history.length
    # In a short history all are new, and only launches differ.
    has_reason: Bools = history.first > now - lately if now > lately else history.first == now
    for driver in history.drivers.values():
        if driver.known:
            before = mean(driver.values[:, now - lately : now])
            ahead = mean(driver.values[:, now : now + periods])
            has_reason |= (np.abs(ahead - before) > DRIVER_SHIFT * np.abs(before))[driver.row]
    if history.holidays.near[now : now + periods].any() and _festivals_matter(history, lately):
        has_reason[:] = True
    return has_reason


def _festivals_matter(history: Panel, lately: int) -> bool:
    """Whether sales around earlier festivals were far above the recent ones."""
    totals = filled(history.sales).sum(0)
    around_festivals = totals[history.holidays.near[: history.length]]
    return bool(around_festivals.max(initial=0) > 2 * totals[-lately:].max())


def _seasonal_rise(totals: Floats, year: int, lately: int, periods: int) -> float:
    """The most that the total of each period rose at this time in any earlier year, and at least 1."""
    leeway = periods // 2  # a season may come a little sooner or later
    rises = [1.0]
    for then in range(len(totals) - year, -periods, -year):
        start = max(then - leeway, 0)
        peak = totals[start : then + periods + leeway].max()
        before = totals[max(then - lately, 0) : start]
        base = before.max() if len(before) else totals[-lately:].max()
        if base > 0:
            rises.append(float(peak / base))
        elif peak > 0:
            rises.append(np.inf)
    return max(rises)


def check(comparison: Comparison, every: str, absent_is_given: bool, file: str) -> None:
    """Refuses a forecast that is far above the sales, and names the likely cause."""
    if comparison.forecast <= SEVERAL * comparison.sold:
        return
    is_mostly_unrecorded = comparison.unrecorded > comparison.forecast / 2
    if absent_is_given and is_mostly_unrecorded:
        return  # whoever says that missing rows are unknown expects more than the rows add up to
    cause = Text(
        "The forecast comes to {forecast:,.0f} in {length}, where lately about {usual:,.0f} sold, "
        "and no season, driver or launch accounts for it.",
        forecast=comparison.forecast,
        length=span(comparison.periods, every),
        usual=comparison.usual,
    )
    if is_mostly_unrecorded:
        remedy = Text(
            "Most series lack rows for the latest periods. If they sold nothing then, pass --absent zero. "
            "If a column such as a cashier splits them, name the right ones with --keys. "
            "If sales went unrecorded, pass --absent unknown."
        )
    else:
        remedy = Text(
            "The file may end in periods that are not complete, or not yet past: remove them with --rows. "
            "If its sales did fall so, pass --skip plausibility."
        )
    raise InputError(cause, remedy, file)
