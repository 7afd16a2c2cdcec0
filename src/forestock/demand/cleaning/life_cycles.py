"""Series that have stopped for good, are out of season, or paused with their location. They count as closed then."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from forestock.arrays import Bools, Floats, Ints, last_of
from forestock.demand.cleaning.activity import LocationActivity, location_sellers
from forestock.demand.cleaning.gaps import (
    LONG_GAP,
    LONGEST_PAUSE,
    STEADY,
    find_off_seasons,
    find_pauses,
    gap_lengths,
    is_shop,
    may_have_off_season,
    year_of,
)
from forestock.demand.panel import Panel
from forestock.messages import Names, Note, Phrase, Text, count

UNUSUAL = 2  # times the longest gap from which a series came back

Describe = Callable[[Phrase, Names], Text]  # given how many series there are, and which


def with_life_cycles(
    panel: Panel,
    is_expected: Bools,
    expects_gaps: bool,
    notes: list[Note],
    activity: LocationActivity | None = None,
) -> Panel:
    """Closes past pauses, off-seasons, and the series that have stopped, unless they are expected back.

    With `expects_gaps`, the user has said that sales go unrecorded, so it takes longer to give a series up.
    """
    is_paused = find_pauses(panel, activity)
    if is_paused is not None:
        paused = np.flatnonzero(is_paused.any(1))
        notes += _note("paused", _describe_paused, panel, paused)
        panel = _with_closed(panel, paused, np.pad(is_paused[paused], ((0, 0), (0, panel.horizon))))

    sold_lately = (panel.sales[:, -LONG_GAP[panel.calendar.every] :] > 0).any(1)
    series = np.flatnonzero(~sold_lately | _is_replaced(panel) | may_have_off_season(panel))
    if not len(series):
        return panel
    off_season = find_off_seasons(panel, series)
    has_stopped = _has_stopped(panel, series, off_season.any(1), expects_gaps, activity) & ~is_expected[series]
    off_season[has_stopped] = False

    is_open = np.ones(len(series), bool)  # a delisted product needs no mention
    if panel.closed is not None and panel.horizon:
        is_open = np.asarray(~panel.closed[series, panel.length :].all(1))
    notes += _note("stopped", _describe_stopped, panel, series[has_stopped & is_open])
    notes += _note("off-season", _describe_seasonal, panel, series[off_season.any(1) & is_open])

    # The zeros of a series that has stopped stay, since its groups did sell that much less.
    after_last_row = np.arange(off_season.shape[1]) > last_of(~np.isnan(panel.sales[series]))[:, None]
    return _with_closed(panel, series, off_season | (has_stopped[:, None] & after_last_row))


def expected_ahead(panel: Panel, forgotten: Floats) -> Bools:
    """The series that are yet to launch, or that a driver plans for. `forgotten` has the sales before the history.

    A driver's row that is shared with a series that still sells says nothing of the others.
    """
    now = panel.length
    sells = _sells_now(panel)
    is_expected = panel.launch_periods() > now - LONG_GAP[panel.calendar.every]
    is_expected[~sells] |= np.isnan(panel.sales[~sells]).all(1) & np.isnan(forgotten[~sells]).all(1)
    for driver in panel.drivers.values():
        if not driver.known or not np.ptp(driver.row):
            continue
        ahead = driver.values[:, now:]
        # A flag that was off, and stays off, plans nothing.
        is_news = ~np.isnan(ahead) & ((ahead != 0) | (driver.values[:, now - 1, None] != 0))
        has_seller = np.bincount(driver.row, sells, len(ahead)) > 0
        is_expected |= (is_news.any(1) & ~has_seller)[driver.row]
    return is_expected


def _with_closed(panel: Panel, series: Ints, is_closed: Bools) -> Panel:
    """`is_closed` is these series by periods, with the horizon. Their sales are then unknown."""
    if not is_closed.any():
        return panel
    closed = np.zeros((len(panel), is_closed.shape[1]), bool) if panel.closed is None else panel.closed.copy()
    closed[series] |= is_closed
    sales = panel.sales.copy()
    sales[series] = np.where(is_closed[:, : panel.length], np.nan, sales[series])
    return replace(panel, closed=closed, sales=sales)


def _sells_now(panel: Panel) -> Bools:
    return np.asarray((panel.sales[:, -panel.grain.week :] > 0).any(1))


def _is_replaced(panel: Panel) -> Bools:
    """The series whose successor is selling."""
    return np.isin(np.arange(len(panel)), panel.predecessors()[_sells_now(panel)])


def _has_stopped(
    panel: Panel, series: Ints, is_seasonal: Bools, expects_gaps: bool, activity: LocationActivity | None
) -> Bools:
    """Whether each of these series has been silent for too long, by the calendar and by its own earlier gaps."""
    year = year_of(panel)
    sales = panel.sales[series]
    is_alive = sales > 0
    if panel.sold_out is not None:  # empty shelves explain a silence
        is_alive |= panel.sold_out[series]
    has_row = is_alive | ~np.isnan(sales)

    def is_overdue(is_present: Bools, patience: Ints) -> Bools:
        silence = panel.length - 1 - last_of(is_present)
        usual = UNUSUAL * gap_lengths(is_present).max(1)
        usual = np.where(is_seasonal, np.minimum(usual, year), usual)
        return np.asarray((silence >= patience) & (silence > usual))

    soon = LONG_GAP[panel.calendar.every]
    late = round(LONGEST_PAUSE * year)
    patience = np.where(_is_replaced(panel)[series], panel.grain.week, late if expects_gaps else soon)
    rows_stopped = is_overdue(has_row, patience)

    # Zeros prove less: they may be a gap in supply, or the off-season of a series that is not yet a year old.
    periods_on_sale = last_of(is_alive) + 1 - has_row.argmax(1)
    was_steady = is_alive.sum(1) >= np.maximum(STEADY * periods_on_sale, soon)
    own_zeros = was_steady & is_overdue(is_alive, np.where(periods_on_sale >= year, late, year))
    shared_zeros = _location_has_stopped(panel, late if expects_gaps else soon, activity)[series] & ~is_seasonal
    return np.asarray(rows_stopped | own_zeros | shared_zeros)


def _location_has_stopped(panel: Panel, patience: int, activity: LocationActivity | None) -> Bools:
    """For each series, whether its location was a steady seller, and has sold nothing for too long."""
    if location_sellers(panel, slice(-patience, None), activity)[1].any(1).all():
        return np.zeros(len(panel), bool)
    location, sellers = location_sellers(panel, slice(None), activity)
    is_selling = sellers > 0
    last_sale = last_of(is_selling)
    silence = panel.length - 1 - last_sale
    was_steady = is_selling.sum(1) >= np.maximum(STEADY * (last_sale + 1 - is_selling.argmax(1)), patience)
    has_stopped = was_steady & (silence >= patience) & (silence > UNUSUAL * gap_lengths(is_selling).max(1))
    if panel.sold_out is not None:
        has_stopped &= np.bincount(location, panel.sold_out[:, -patience:].any(1)) == 0
    return np.asarray((has_stopped & is_shop(panel, sellers))[location])


def _describe_paused(series: Phrase, names: Names) -> Text:
    return Text(
        "{series} at a location that was shut for weeks, which does not lower the level: {names}.",
        series=series,
        names=names,
    )


def _describe_stopped(series: Phrase, names: Names) -> Text:
    return Text("{series} no longer selling, and forecast as zero: {names}.", series=series, names=names)


def _describe_seasonal(series: Phrase, names: Names) -> Text:
    return Text(
        "{series} on sale in a season only, and forecast as zero outside it: {names}.", series=series, names=names
    )


def _note(topic: str, describe: Describe, panel: Panel, series: Ints) -> list[Note]:
    if not len(series):
        return []
    text = describe(count(len(series), "series"), panel.some(np.isin(np.arange(len(panel)), series)))
    return [Note(topic, text, "--skip life-cycles", panel.rows(series).clone)]
