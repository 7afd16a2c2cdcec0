"""Prices that cannot be right, and drivers with gaps in their past or their plan."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, filled, forward_fill, mean, quantile
from forestock.demand.panel import PRICES, Driver, Panel, is_flag
from forestock.messages import Note, count


def _listing(panel: Panel, name: str, mask: Bools, before: Floats, after: Floats) -> Callable[[], pl.DataFrame]:
    def rows() -> pl.DataFrame:
        row = panel.drivers[name].row
        series, periods = np.nonzero(mask[row])
        values = {"before": before[row[series], periods], "after": after[row[series], periods]}
        return panel.rows(series, periods, **values).with_columns(column=pl.lit(name))

    return rows


def with_checked_prices(panel: Panel, notes: list[Note]) -> Panel:
    """A price of zero or less is missing, and one about a hundred times off has its decimal mark misplaced."""
    drivers = dict(panel.drivers)
    for name, driver in panel.drivers.items():
        if driver.role in PRICES and not driver.labels:
            before = driver.values
            prices = np.where(before > 0, before, np.nan)
            odd = np.flatnonzero(np.fmax.reduce(prices, 1) > 30 * np.fmin.reduce(prices, 1))
            ratio = prices[odd] / quantile(prices[odd], 0.5)[:, None]
            prices[odd] *= np.where(
                (ratio > 50) & (ratio < 200), 0.01, np.where((ratio > 0.005) & (ratio < 0.02), 100, 1)
            )
            if (wrong := (prices != before) & (before == before)).any():
                drivers[name] = replace(driver, values=prices)
                cells, series = count(int(wrong.sum()), "value"), panel.some(wrong[driver.row])
                text = f'{cells} of "{name}" zero, negative or off by 100, mended: {series}.'
                notes.append(Note("prices", text, "--skip prices", _listing(panel, name, wrong, before, prices)))
    return replace(panel, drivers=drivers)


def with_filled_drivers(panel: Panel, carry: bool, notes: list[Note]) -> Panel:
    """Without `carry`, a gap gets the driver's mean and not the value before it."""
    drivers, length = {}, panel.length
    for name, driver in panel.drivers.items():
        missing = np.isnan(driver.values)
        if missing[:, :length].all():
            notes.append(Note("gaps", f'"{name}" has no past values to learn from, and is not used.', "--drivers"))
            continue
        driver = _with_ordinary_label(driver, panel)
        values, past = driver.values, np.arange(missing.shape[1]) < length
        if is_flag(driver):
            values, assumed = filled(values), "none"
        else:
            usual = filled(mean(values[:, :length]), filled(mean(values), mean(values[:, :length].ravel())))[:, None]
            history = filled(forward_fill(values[:, :length]) if carry else values[:, :length], usual)
            default, assumed = _ahead(history, driver, panel)
            values = np.hstack([history, filled(values[:, length:], default)])
            if gaps := np.count_nonzero(missing[driver.row, :length] & (panel.sales > 0)):
                text = f'{count(int(gaps), "gap")} in "{name}" filled with the {"value before" if carry else "mean"}.'
                notes.append(
                    Note("gaps", text, "--skip gaps", _listing(panel, name, missing & past, driver.values, values))
                )
        drivers[name] = replace(driver, values=values)
        unplanned = missing[driver.row, length:] & (True if panel.closed is None else ~panel.closed[:, length:])
        if driver.known and unplanned.any():
            text = _plan_note(panel, name, unplanned, assumed)
            notes.append(Note("plan", text, "--drivers", _listing(panel, name, missing & ~past, driver.values, values)))
    return replace(panel, drivers=drivers)


def _plan_note(panel: Panel, name: str, unplanned: Bools, assumed: str) -> str:
    first, last = map(panel.calendar.show, panel.length + np.flatnonzero(unplanned.any(0))[[0, -1]])
    text = f'The plan lacks "{name}" for {count(int(unplanned.sum()), panel.calendar.every)} within {first} to {last}'
    text += f"; assumed: {assumed}. Series: {panel.some(unplanned)}."
    omitted = np.asarray(unplanned.all(1))
    return text + (f" No plan at all: {panel.some(omitted)}." if omitted.any() and not omitted.all() else "")


def _with_ordinary_label(driver: Driver, panel: Panel) -> Driver:
    """Label 0 is the ordinary period: the most common of the past, or the absence of a row in a list of events."""
    if not driver.labels:
        return driver
    past = driver.values[:, : panel.length]
    counts = np.bincount(past[past == past].astype(int), minlength=len(driver.labels))
    order = sorted(range(len(counts)), key=lambda code: (-counts[code], driver.labels[code]))
    labels = [driver.labels[code] for code in order]
    selling = panel.sales == panel.sales
    if (np.isnan(past)[driver.row] & selling).sum() > ((past == order[0])[driver.row] & selling).sum():
        labels = ["(none)", *(label for label in labels if label != "(none)")]
    codes = np.array([*map(labels.index, driver.labels), np.nan], np.float32)
    return replace(driver, values=codes[filled(driver.values, -1).astype(int)], labels=tuple(labels))


def _ahead(history: Floats, driver: Driver, panel: Panel) -> tuple[Floats, str]:
    """What a driver is taken to be where the plan is silent."""
    grain = panel.grain
    if driver.role in PRICES:
        # The higher of the last price and the usual one: a promotion ends, but a rise stays.
        recent = history[:, -max(grain.block * 2 // 3, 3) :]
        return np.maximum(history[:, -1], quantile(recent, 0.6))[:, None], "the last regular price"
    if driver.role == "weather" and panel.length >= grain.year + grain.week:
        source = panel.length - grain.year + np.arange(panel.horizon) % grain.year
        nearby = (source[:, None] + np.arange(-7, 8) * (24 // grain.hours)).clip(0, panel.length - 1)
        return history[:, nearby].mean(2), "as at this time last year"
    return history[:, -max(grain.week, 1) :].mean(1, keepdims=True), "its recent level"
