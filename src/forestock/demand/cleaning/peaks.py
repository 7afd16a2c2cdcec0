"""Sales far above the usual, for no known reason: bulk orders, outliers and lesser peaks.

Only one-offs are changed. What recurs is demand, and the mean would be too low without it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from forestock.arrays import Bools, Floats, Ints, blocks, divide, filled, mean, quantile
from forestock.demand.cleaning.edits import Edit, Places, edit_sales
from forestock.demand.cleaning.recurrence import recurs
from forestock.demand.offers import PRICE_CUT
from forestock.demand.panel import Driver, Panel
from forestock.messages import Note, Text

BULK_TIMES = 20  # the usual line
OUTLIER_TIMES = 6  # the third-best neighbour
PEAK_TIMES = 2.5  # likewise
DAMPED_TIMES = 1.5  # likewise: what a lesser peak is brought down to
FEWEST_LINES = 30  # from which a series' usual line is known
FEWEST_NEIGHBOURS = 8  # with a sale, among which a peak can stand out

BULK = Edit(
    "bulk",
    "--skip bulk",
    lambda periods, names: Text(
        "{periods} with a one-off bulk order, which is set apart: {names}.", periods=periods, names=names
    ),
)
OUTLIERS = Edit(
    "outliers",
    "--skip outliers",
    lambda periods, names: Text(
        "{periods} far above the rest, for no known reason, replaced by the level around: {names}.",
        periods=periods,
        names=names,
    ),
)
SMOOTHING = Edit(
    "smoothing",
    "--skip smoothing",
    lambda periods, names: Text(
        "{periods} with a lone peak, damped when judging the level: {names}.", periods=periods, names=names
    ),
)


class Peaks(NamedTuple):
    places: Places
    third_best: Floats  # of each one's neighbours
    level: Floats  # their mean

    def keep(self, which: Bools) -> Peaks:
        return Peaks(self.places.keep(which), self.third_best[which], self.level[which])


def without_bulk_orders(panel: Panel, notes: list[Note]) -> Panel:
    """Sets apart a one-off line that is twenty times the usual one, and several periods' worth by itself."""
    if panel.lines is None or panel.largest is None:
        return panel
    lines = filled(panel.lines)
    sales = filled(panel.sales)
    sold = sales > 0
    positive_sales = np.where(sold, sales, np.nan)
    usual_period = quantile(positive_sales, 0.5)
    usual_line = quantile(divide(positive_sales, lines), 0.5)

    is_large = (panel.largest > BULK_TIMES * usual_line[:, None]) & (panel.largest > 2 * usual_period[:, None]) & sold
    are_rare = is_large.sum(1) <= np.maximum(2, 0.01 * sold.sum(1))
    has_enough_lines = lines.sum(1) >= FEWEST_LINES
    large = Places.where(is_large & (are_rare & has_enough_lines)[:, None])

    # Days summed to a week are rows too, and a promoted day is no bulk order: the rest must look as usual.
    rest = (sales[large] - panel.largest[large]).clip(0)
    is_bulk = (rest < 4 * usual_period[large.series]) & ~_has_reason(panel, large)
    bulk = large.keep(is_bulk)
    rest = rest[is_bulk]
    size = panel.largest[bulk] / usual_period[bulk.series]
    is_one_off = ~recurs(panel, bulk.series, size)
    return replace(panel, sales=edit_sales(panel, bulk.keep(is_one_off), rest[is_one_off], BULK, notes))


def without_outliers(panel: Panel, notes: list[Note]) -> Panel:
    """Replaces the highest peaks by the level around them."""
    peaks = _find_peaks(panel)
    peaks = peaks.keep(panel.sales[peaks.places] > OUTLIER_TIMES * peaks.third_best)
    return replace(panel, sales=edit_sales(panel, peaks.places, peaks.level, OUTLIERS, notes))


def with_smoothing(panel: Panel, notes: list[Note]) -> Panel:
    """Lesser peaks stay in what the model must foresee, and in its ranges, but do not lift the level."""
    peaks = _find_peaks(panel)
    return replace(panel, smoothed=edit_sales(panel, peaks.places, DAMPED_TIMES * peaks.third_best, SMOOTHING, notes))


def _find_peaks(panel: Panel) -> Peaks:
    """The periods that sold far more than their neighbours' third best, for no reason, and as a one-off."""
    sales, grain = panel.sales, panel.grain
    reach = max(grain.block // 2, 12)
    places = _possible_peaks(panel, PEAK_TIMES, reach)
    distances = np.arange(1, reach + 1)
    neighbours = _values_around(sales, places, np.r_[-distances, distances])
    third_best = np.sort(filled(neighbours), 1)[:, -3]

    stands_out = (sales[places] > PEAK_TIMES * third_best) & ((neighbours > 0).sum(1) >= FEWEST_NEIGHBOURS)
    stands_out &= grain.cycle < grain.year or panel.length >= 2 * grain.year  # one December is not yet an outlier
    peaks = Peaks(places.keep(stands_out), third_best[stands_out], mean(neighbours[stands_out]))

    peaks = peaks.keep(~_has_reason(panel, peaks.places))
    is_demand = recurs(panel, peaks.places.series, sales[peaks.places] / peaks.level - 1)
    return peaks.keep(~(is_demand | _is_event(panel, peaks.places)))


def _possible_peaks(panel: Panel, times: float, reach: int) -> Places:
    """Two quick tests that rule out nearly all periods, so that few need their neighbours looked up."""

    def by_period(blocked: Bools) -> Bools:
        return blocked.reshape(len(panel), -1)[:, -panel.length :]

    in_blocks = blocks(panel.sales, panel.block)
    mean_sale = divide(filled(in_blocks).sum(2), (in_blocks > 0).sum(2))
    is_high = in_blocks > 0.6 * times * mean_sale[..., None]

    # A stretch lies among the neighbours of each of its periods, so a peak must exceed the stretch's fourth best.
    stretches = filled(blocks(panel.sales, reach))
    tops_its_stretch = stretches > times * np.sort(stretches)[..., -4, None]
    return Places.where(by_period(is_high) & by_period(tops_its_stretch))


def _is_event(panel: Panel, peaks: Places) -> Bools:
    """Whether each peak also came about a year before or after, or came to many series at once."""
    grain = panel.grain
    # A year is only about as long as its whole weeks: allow four days, or one week, but no other month.
    leeway = 0 if panel.calendar.every == "month" else max(4 * 24 // grain.hours, 1)
    nearby = np.arange(-leeway, leeway + 1)
    other_years = _values_around(panel.sales, peaks, np.r_[nearby - grain.year, nearby + grain.year])
    is_yearly = filled(other_years).max(1, initial=0) > 0.4 * panel.sales[peaks]

    peaks_in_period = np.bincount(peaks.periods, minlength=panel.length)[peaks.periods]
    is_shared = peaks_in_period > max(2, 0.1 * len(panel))
    return np.asarray(is_yearly | is_shared)


def _has_reason(panel: Panel, peaks: Places) -> Bools:
    """Whether a holiday, promotion, event or price cut accounts for each peak."""
    has_reason = panel.holidays.near[peaks.periods]
    same_weekdays = np.arange(-12, 13) * panel.grain.week
    for driver in panel.drivers.values():
        if driver.role not in ("price", "promotion", "event") and not driver.known:
            continue
        value = driver.at(peaks.series, peaks.periods)
        in_driver = Places(driver.row[peaks.series], peaks.periods)
        usual = quantile(_values_around(driver.values[:, : panel.length], in_driver, same_weekdays), 0.5)
        if driver.role == "price":
            has_reason |= value < PRICE_CUT * usual
        elif _marks_occasions(driver):
            has_reason |= (value != usual) & ~np.isnan(value)
            if driver.role == "promotion":
                has_reason |= value > 0
    return has_reason


def _marks_occasions(driver: Driver) -> bool:
    """Whether it switches between states, as a flag or a label does, and does not measure something."""
    if driver.role in ("promotion", "event") or driver.labels:
        return True
    has_fractions = (driver.values % 1 > 0).any()
    return bool(not has_fractions and np.fmax.reduce(driver.values, None) <= 1)


def _values_around(values: Floats, places: Places, offsets: Ints) -> Floats:
    """Places by offsets: the values so many periods from each place, and NaN outside the matrix."""
    periods = places.periods[:, None] + offsets
    is_inside = (periods >= 0) & (periods < values.shape[1])
    return np.where(is_inside, values[places.series[:, None], periods.clip(0, values.shape[1] - 1)], np.nan)
