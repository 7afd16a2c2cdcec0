"""Prices that cannot be right, and drivers with gaps in their past or their plan."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, filled, forward_fill, mean, quantile
from forestock.demand.offers import offer_drivers
from forestock.demand.panel import PRICES, Driver, Panel, is_flag
from forestock.messages import Note, Text, count, some

NO_LABEL = "(none)"


@dataclass(frozen=True)
class DriverChange:
    """One driver's values before and after a step, as its own rows by periods."""

    panel: Panel  # before the step
    name: str
    before: Floats
    after: Floats

    def listing(self, changed: Bools, of_series: Bools | None = None) -> Callable[[], pl.DataFrame]:
        """Lists the changed values on request, for every series that shares them or just for some."""

        def rows() -> pl.DataFrame:
            row = self.panel.drivers[self.name].row
            series, periods = np.nonzero(changed[row] if of_series is None else changed[row] & of_series[:, None])
            cells = row[series], periods
            table = self.panel.rows(series, periods, before=self.before[cells], after=self.after[cells])
            return table.with_columns(column=pl.lit(self.name))

        return rows


def with_checked_prices(panel: Panel, notes: list[Note]) -> Panel:
    """A price of zero or less is missing, and one about a hundred times off has its decimal mark misplaced."""
    drivers = dict(panel.drivers)
    for name, driver in panel.drivers.items():
        if driver.role not in PRICES or driver.labels:
            continue
        prices = _mend_prices(driver.values)
        is_mended = (prices != driver.values) & ~np.isnan(driver.values)
        if not is_mended.any():
            continue
        drivers[name] = replace(driver, values=prices)
        mended_of_series = is_mended.sum(1)[driver.row]
        text = Text(
            '{values} of "{driver}" zero, negative or off by 100, mended: {names}.',
            values=count(mended_of_series.sum(), "value"),
            driver=name,
            names=panel.some(mended_of_series > 0),
        )
        change = DriverChange(panel, name, driver.values, prices)
        notes.append(Note("prices", text, "--skip prices", change.listing(is_mended)))
    return replace(panel, drivers=drivers)


def _mend_prices(written: Floats) -> Floats:
    prices = np.where(written > 0, written, np.nan)
    wide_ranging = np.flatnonzero(np.fmax.reduce(prices, 1) > 30 * np.fmin.reduce(prices, 1))
    ratio = prices[wide_ranging] / quantile(prices[wide_ranging], 0.5)[:, None]
    is_too_high = (ratio > 50) & (ratio < 200)
    is_too_low = (ratio > 0.005) & (ratio < 0.02)
    prices[wide_ranging] *= np.select([is_too_high, is_too_low], [0.01, 100], 1)
    return prices


def with_filled_drivers(panel: Panel, carry: bool, notes: list[Note]) -> Panel:
    """Gives each driver a value in every period. With `carry`, a gap gets the value before it, and else the mean."""
    drivers = {}
    now = panel.length
    for name, driver in panel.drivers.items():
        missing = np.isnan(driver.values)
        if missing[:, :now].all():
            text = Text('"{driver}" has no past values to learn from, and is not used.', driver=name)
            notes.append(Note("gaps", text, "--drivers"))
            continue
        driver = _with_ordinary_label_first(driver, panel)
        if is_flag(driver):
            assumed = Text("none")
            change = DriverChange(panel, name, driver.values, filled(driver.values))
        else:
            past = _fill_past(driver.values, now, carry)
            default, assumed = _default_ahead(past, driver.role, panel)
            if driver.role in PRICES:  # a planned rise stays too
                default = np.fmax(default, forward_fill(driver.values[:, now:]))
            values = np.hstack([past, filled(driver.values[:, now:], default)])
            change = DriverChange(panel, name, driver.values, values)
            notes += _note_gaps(change, missing, carry)
        if driver.known:
            notes += _note_unplanned(change, missing, assumed)
        drivers[name] = replace(driver, values=change.after)
    return replace(panel, drivers=drivers)


def _with_ordinary_label_first(driver: Driver, panel: Panel) -> Driver:
    """Label 0 is the ordinary period: the most common of the past, or the absence of a row in a list of events."""
    if not driver.labels:
        return driver
    past = driver.values[:, : panel.length]
    uses = np.bincount(past[~np.isnan(past)].astype(int), minlength=len(driver.labels))
    by_use = sorted(range(len(uses)), key=lambda code: (-uses[code], driver.labels[code]))
    labels = [driver.labels[code] for code in by_use]

    on_sale = ~np.isnan(panel.sales)
    periods_without_label = (np.isnan(past)[driver.row] & on_sale).sum()
    periods_with_commonest = ((past == by_use[0])[driver.row] & on_sale).sum()
    if periods_without_label > periods_with_commonest:
        labels = [NO_LABEL, *(label for label in labels if label != NO_LABEL)]

    new_codes = np.array([*map(labels.index, driver.labels), np.nan], np.float32)  # the last is for no value
    return replace(driver, values=new_codes[filled(driver.values, -1).astype(int)], labels=tuple(labels))


def _fill_past(values: Floats, now: int, carry: bool) -> Floats:
    """The periods before `now`, without gaps. A row with no past takes the mean of its plan, or that of all rows."""
    past = values[:, :now]
    usual = filled(mean(past), filled(mean(values), mean(past.ravel())))
    return filled(forward_fill(past) if carry else past, usual[:, None])


def _default_ahead(past: Floats, role: str, panel: Panel) -> tuple[Floats, Text]:
    """What a driver is taken to be where the plan is silent, for each row and perhaps period; and that in words."""
    grain = panel.grain
    if role in PRICES:
        # The higher of the last price and the usual one: a promotion ends, but a rise stays.
        recent = past[:, -max(grain.block * 2 // 3, 3) :]
        return np.maximum(past[:, -1], quantile(recent, 0.6))[:, None], Text("the last regular price")
    if role == "weather" and panel.length >= grain.year + grain.week:
        year_ago = panel.length - grain.year + np.arange(panel.horizon) % grain.year
        a_week_each_way = np.arange(-7, 8) * (24 // grain.hours)
        nearby = (year_ago[:, None] + a_week_each_way).clip(0, panel.length - 1)
        return past[:, nearby].mean(2), Text("as at this time last year")
    return past[:, -grain.week :].mean(1, keepdims=True), Text("its recent level")


def _note_gaps(change: DriverChange, missing: Bools, carry: bool) -> list[Note]:
    """Only the gaps in periods with a sale are counted, since a log has no prices for the others."""
    panel = change.panel
    row = panel.drivers[change.name].row
    gaps = count(np.count_nonzero(missing[row, : panel.length] & (panel.sales > 0)), "gap")
    if not gaps.number:
        return []
    if carry:
        text = Text('{gaps} in "{driver}" filled with the value before.', gaps=gaps, driver=change.name)
    else:
        text = Text('{gaps} in "{driver}" filled with the mean.', gaps=gaps, driver=change.name)
    is_past = np.arange(missing.shape[1]) < panel.length
    return [Note("gaps", text, "--skip gaps", change.listing(missing & is_past))]


def _note_unplanned(change: DriverChange, missing: Bools, assumed: Text) -> list[Note]:
    """One note for the series whose plan has holes, and one for those that have no plan at all."""
    panel = change.panel
    now = panel.length
    unplanned = missing[panel.drivers[change.name].row, now:]
    if panel.closed is not None:
        unplanned &= ~panel.closed[:, now:]
    if panel.unplanned is not None and change.name in offer_drivers(panel):  # those have a note of their own
        is_within_reach = ~panel.unplanned[:, now:]
    else:
        is_within_reach = np.ones_like(unplanned)
    unplanned &= is_within_reach
    if not unplanned.any():
        return []
    has_no_plan = np.asarray(unplanned.any(1) & (unplanned == is_within_reach).all(1))
    has_holes = np.asarray(unplanned.any(1)) & ~has_no_plan
    missing_ahead = missing & np.r_[np.zeros(now, bool), is_within_reach.any(0)]
    groups = [
        (has_holes, Text("Series: {names}.", names=panel.some(has_holes))),
        (has_no_plan, Text("No plan at all: {names}.", names=panel.some(has_no_plan))),
    ]
    notes = []
    for series, which in groups:
        if not series.any():
            continue
        lacking = unplanned[series]
        first, last = now + np.flatnonzero(lacking.any(0))[[0, -1]]
        dates = Text("{first} to {last}", first=panel.calendar.show(first), last=panel.calendar.show(last))
        text = Text(
            'The plan lacks "{driver}" for {periods} within {dates}; assumed: {assumed}. {which}',
            driver=change.name,
            periods=count(lacking.sum(), panel.calendar.every),
            dates=some([dates], most=3),  # a list, since other partitions may lack other dates
            assumed=assumed,
            which=which,
        )
        notes.append(Note("plan", text, "--drivers", change.listing(missing_ahead, series)))
    return notes
