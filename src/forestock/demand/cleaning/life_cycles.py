"""Series that have stopped for good, and those that have no rows out of season. Both count as closed then."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from forestock.arrays import Bools, Floats, Ints, blocks, filled, last_true
from forestock.demand.cleaning.activity import LocationActivity, location_sells
from forestock.demand.panel import Panel
from forestock.messages import Names, Note, Phrase, Text, count

LONG_GAP = {"hour": 56 * 24, "day": 56, "week": 8, "month": 3}  # a shorter one is neither an end nor an off-season
PATIENCE = 0.57  # years, for a silence that proves less: a refurbishment or a gap in supply can last half a year
UNUSUAL = 2  # times the longest pause from which a series came back
STEADY = 0.6  # the share of periods with a sale, from which a run of zeros is no chance
HOURS_IN_YEAR = 8766


def with_life_cycles(
    panel: Panel,
    is_expected: Bools,
    expects_gaps: bool,
    notes: list[Note],
    activity: LocationActivity | None = None,
) -> Panel:
    """Closes the series that have stopped, unless they are expected back, and the others in their off-seasons.

    With `expects_gaps`, the user has said that sales go unrecorded, so it takes longer to give a series up.
    """
    series = np.flatnonzero(_may_have_long_gap(panel))
    if not len(series):
        return panel
    off_season = _off_seasons(panel, series)
    has_stopped = _has_stopped(panel, series, off_season.any(1), expects_gaps, activity) & ~is_expected[series]
    off_season[has_stopped] = False
    if not has_stopped.any() and not off_season.any():
        return panel

    closed = np.zeros((len(panel), panel.length + panel.horizon), bool) if panel.closed is None else panel.closed.copy()
    is_news = ~closed[series, panel.length :].all(1) | (panel.horizon == 0)  # a delisted product needs no mention
    notes += _note("stopped", _describe_stopped, panel, series[has_stopped & is_news])
    notes += _note("off-season", _describe_seasonal, panel, series[off_season.any(1) & is_news])

    periods = np.arange(closed.shape[1])
    has_no_row = np.pad(np.isnan(panel.sales[series]), ((0, 0), (0, panel.horizon)), constant_values=True)
    is_over = has_stopped[:, None] & (periods > _last(panel.sales[series] > 0)[:, None])
    closed[series] |= (is_over | off_season) & has_no_row
    return replace(panel, closed=closed)


def expected_ahead(panel: Panel, forgotten: Floats) -> Bools:
    """The series that are yet to launch, or that a driver plans for. `forgotten` has the sales before the history.

    A driver's row that is shared with a series that still sells says nothing of the others.
    """
    now = panel.length
    sells = _sells_now(panel)
    is_expected = ~sells
    is_expected[~sells] = np.isnan(panel.sales[~sells]).all(1) & np.isnan(forgotten[~sells]).all(1)
    is_expected |= panel.launch_periods() > now - LONG_GAP[panel.calendar.every]
    for driver in panel.drivers.values():
        if not driver.known or not np.ptp(driver.row):
            continue
        ahead = driver.values[:, now:]
        # A flag that was off, and stays off, plans nothing.
        is_news = ~np.isnan(ahead) & ((ahead != 0) | (driver.values[:, now - 1, None] != 0))
        has_seller = np.bincount(driver.row, sells, len(ahead)) > 0
        is_expected |= (is_news.any(1) & ~has_seller)[driver.row]
    return is_expected


def _sells_now(panel: Panel) -> Bools:
    return np.asarray((panel.sales[:, -panel.grain.week :] > 0).any(1))


def _year(panel: Panel) -> int:
    return round(HOURS_IN_YEAR / panel.grain.hours)


def _last(mask: Bools) -> Ints:
    """The last period that is true in each row, or -1."""
    return np.where(mask.any(1), mask.shape[1] - 1 - mask[:, ::-1].argmax(1), -1)


def _may_have_long_gap(panel: Panel) -> Bools:
    """A quick test on a few periods, which rules out nearly all series."""
    stride = max(LONG_GAP[panel.calendar.every] // 2 - 1, 1)  # a long gap holds two probes, of different weekdays
    is_absent = np.isnan(panel.sales[:, (panel.length - 1) % stride :: stride])
    has_begun = np.logical_or.accumulate(~is_absent, 1)
    has_gap = (is_absent[:, 1:] & is_absent[:, :-1] & has_begun[:, 1:]).any(1)
    sold_lately = (panel.sales[:, -LONG_GAP[panel.calendar.every] :] > 0).any(1)
    return np.asarray(has_gap | ~sold_lately | _is_replaced(panel) | (panel.predecessors() >= 0))


def _has_stopped(
    panel: Panel, series: Ints, is_seasonal: Bools, expects_gaps: bool, activity: LocationActivity | None
) -> Bools:
    """Whether each of these series has been silent for too long, by the calendar and by its own earlier pauses."""
    year = _year(panel)
    sales = panel.sales[series]
    is_alive = sales > 0
    if panel.sold_out is not None:  # empty shelves explain a silence
        is_alive |= panel.sold_out[series]
    has_row = is_alive | ~np.isnan(sales)

    def is_overdue(is_present: Bools, patience: Ints | int) -> Bools:
        silence = panel.length - 1 - _last(is_present)
        usual = UNUSUAL * _longest_pause(is_present)
        usual = np.where(is_seasonal, np.minimum(usual, year), usual)
        return np.asarray(is_present.any(1) & (silence >= patience) & (silence > usual))

    soon = LONG_GAP[panel.calendar.every]
    late = round(PATIENCE * year)
    patience = np.where(_is_replaced(panel)[series], panel.grain.week, late if expects_gaps else soon)
    rows_stopped = is_overdue(has_row, patience) | ~has_row.any(1)

    # Zeros prove less: they may be a gap in supply, or the off-season of a series that is not yet a year old.
    periods_on_sale = _last(is_alive) + 1 - has_row.argmax(1)
    was_steady = (is_alive.sum(1) >= STEADY * periods_on_sale) & (is_alive.sum(1) >= soon)
    location_is_shut = ~location_sells(panel, soon, activity)[series]
    sales_stopped = is_overdue(is_alive, np.where(location_is_shut & (not expects_gaps), soon, late))
    return np.asarray(rows_stopped | (sales_stopped & was_steady & (location_is_shut | (periods_on_sale >= year))))


def _longest_pause(is_present: Bools) -> Ints:
    """For each row, the most periods between two that are present."""
    before = last_true(is_present)[:, :-1]
    pauses = np.arange(before.shape[1]) - before
    return np.asarray(np.where(is_present[:, 1:] & (before >= 0), pauses, 0).max(1, initial=0))


def _is_replaced(panel: Panel) -> Bools:
    """The series whose successor is selling."""
    return np.isin(np.arange(len(panel)), panel.predecessors()[_sells_now(panel)])


def _off_seasons(panel: Panel, series: Ints) -> Bools:
    """These series by periods, with the horizon: the times of year at which a seasonal one never has rows."""
    year = _year(panel)
    width = panel.length + panel.horizon
    if panel.length <= year:
        return np.zeros((len(series), width), bool)
    has_row = np.zeros((len(series), panel.length), bool)
    for ancestor in panel.lineage(series):  # a successor keeps the seasons of its line
        has_row |= ~np.isnan(panel.sales[ancestor]) & (ancestor >= 0)[:, None]
    is_away = _in_long_gap(has_row, LONG_GAP[panel.calendar.every])

    # Each period from the first long gap on is compared with that of a year before.
    periods = np.arange(panel.length)
    in_gap = is_away & (periods > has_row.argmax(1)[:, None])
    last_row = _last(has_row)[:, None]
    came_back = (in_gap & (periods < last_row)).any(1)
    counts = (np.logical_or.accumulate(in_gap, 1) & (periods <= last_row + year))[:, year:]
    now, then = is_away[:, year:], is_away[:, :-year]
    away_again = (now & then & counts).sum(1)
    differing = ((now != then) & counts).sum(1)
    back_again = (~now & ~then & counts).any(1)
    is_seasonal = came_back & back_again & (away_again > differing)

    always_away = filled(blocks(is_away.astype(np.float32), year), 1).all(1)  # at each time of the year
    return np.asarray(always_away[:, (np.arange(width) - panel.length) % year] & is_seasonal[:, None])


def _in_long_gap(has_row: Bools, shortest: int) -> Bools:
    """The periods within a stretch of so many without a row. One at either end may go on, and so counts."""
    length = has_row.shape[1]
    before = last_true(has_row)
    after = length - 1 - last_true(has_row[:, ::-1])[:, ::-1]
    return np.asarray(~has_row & ((after - before > shortest) | (before < 0) | (after == length)))


def _describe_stopped(series: Phrase, names: Names) -> Text:
    return Text("{series} no longer selling, and forecast as zero: {names}.", series=series, names=names)


def _describe_seasonal(series: Phrase, names: Names) -> Text:
    return Text(
        "{series} without rows at the same time each year, and forecast as zero then: {names}.",
        series=series,
        names=names,
    )


def _note(topic: str, describe: Callable[[Phrase, Names], Text], panel: Panel, series: Ints) -> list[Note]:
    if not len(series):
        return []
    text = describe(count(len(series), "series"), panel.some(np.isin(np.arange(len(panel)), series)))
    return [Note(topic, text, "--skip stopped", panel.rows(series).clone)]
