"""When a series is on offer, by a promotion or a cut in its price, and how far ahead that is planned."""

import numpy as np

from forestock.arrays import Bools, Floats, Ints, filled
from forestock.demand.panel import Driver, Panel
from forestock.tables.calendar import Grain

PRICE_CUT = 0.93  # of the regular price
THIN = 0.25  # of the usual entries: a period with fewer is not planned as a whole
UNUSUAL = 2  # times the longest pause between past entries: a plan that is silent for longer has ended


def offer_drivers(panel: Panel) -> dict[str, Driver]:
    """The promotions and prices that are known ahead."""
    return {
        name: driver
        for name, driver in panel.drivers.items()
        if driver.known and (driver.role == "promotion" or (driver.role == "price" and not driver.labels))
    }


def regular_prices(prices: Floats, grain: Grain) -> Floats:
    """The prices with their dips and short gaps filled in. A rise, and a cut that lasts, stay."""
    from scipy.ndimage import grey_closing

    return np.asarray(grey_closing(filled(prices), size=(1, grain.block | 1), mode="reflect"))


def offers_of(driver: Driver, grain: Grain) -> Bools:
    """The driver's rows by periods."""
    if driver.role == "price":
        return np.asarray(driver.values < PRICE_CUT * regular_prices(driver.values, grain))
    return np.asarray(driver.values > 0)


def on_offer(history: Panel) -> Bools:
    """Series by periods, with the horizon."""
    is_on = np.zeros((len(history), history.length + history.horizon), bool)
    for driver in offer_drivers(history).values():
        is_on |= offers_of(driver, history.grain)[driver.row]
    return is_on


def planning_drivers(panel: Panel) -> list[Driver]:
    """Those that say how far offers are planned. Beside promotions, prices may be only a list of regular ones."""
    drivers = offer_drivers(panel).values()
    return [driver for driver in drivers if driver.role == "promotion"] or list(drivers)


def is_given(driver: Driver) -> Bools:
    """The driver's rows by periods: where the user has written a value. A list of offers writes no zeros."""
    return np.asarray(driver.values > 0 if driver.beyond == 0 else ~np.isnan(driver.values))


def plan_reach(panel: Panel, enough: float = np.inf) -> int:
    """The first period for which offers are not planned, in sales as read. It is the same for all series.

    The search ends once the plan is known to cover `enough` periods ahead.
    """
    start = max(panel.length - panel.grain.year, 0)
    reach = 0
    for driver in planning_drivers(panel):
        if driver.values.shape[1] > panel.length or driver.beyond == 0:
            lately = Driver(driver.role, True, driver.values[:, start:], driver.row, beyond=driver.beyond)
            # A plan may write every period, or only its offers, whatever the past does.
            reach = max(reach, _periods_covered(is_given(lately).sum(0), panel.length - start))
            if reach < enough:
                reach = max(reach, _periods_covered(offers_of(lately, panel.grain).sum(0), panel.length - start))
    return panel.length + reach


def _periods_covered(entries: Ints, now: int) -> int:
    """How many periods from `now` on a plan covers, going by its number of entries in each.

    It lasts until it falls silent for unusually long, and then for as long as the usual pause between its entries.
    """
    past = entries[:now]
    usual = past[past > 0].mean() if past.any() else 0
    active = np.flatnonzero(entries > THIN * usual)
    if not len(active):
        return 0
    pauses = np.diff(active) - 1
    past_pauses = pauses[(active[1:] < now) & (pauses > 0)]
    if active[0] >= now:  # there is no past to go by
        return int(active[-1]) + 1 - now
    silence_ahead = active[1:] - np.maximum(active[:-1] + 1, now)
    is_too_long = silence_ahead > UNUSUAL * past_pauses.max(initial=now // 24)
    last = active[is_too_long.argmax()] if is_too_long.any() else active[-1]
    usual_pause = int(np.median(past_pauses)) if len(past_pauses) else 0
    return max(int(last) + 1 + usual_pause - now, 0)
