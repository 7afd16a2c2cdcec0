"""What the plan of offers leaves open, and what in it is new."""

from dataclasses import replace

import numpy as np

from forestock.arrays import Bools
from forestock.demand.offers import PRICE_CUT, is_given, offer_drivers, offers_of, planning_drivers
from forestock.demand.panel import Driver, Panel
from forestock.messages import Note, Text


def with_unplanned(panel: Panel, reach: int, notes: list[Note]) -> Panel:
    """Marks the periods from `reach` on of which the plan says nothing, if there have been offers."""
    width = panel.length + panel.horizon
    if reach >= width or not _has_had_offers(panel):
        return panel
    unplanned = np.tile(np.arange(width) >= reach, (len(panel), 1))
    for driver in planning_drivers(panel):
        unplanned &= ~is_given(driver)[driver.row]
    text = Text(
        "From {date} on, where the plan is silent, offers are expected as often as in the past.",
        date=panel.calendar.show(reach),
    )
    notes.append(Note("plan", text, "--drivers"))
    return replace(panel, unplanned=unplanned)


def _has_had_offers(panel: Panel) -> bool:
    drivers = offer_drivers(panel).values()
    return any(driver.labels or offers_of(driver, panel.grain)[:, : panel.length].any() for driver in drivers)


def note_untried_offers(panel: Panel) -> list[Note]:
    """Names the series with a planned offer of a kind that they have never had."""
    notes = []
    for name, driver in offer_drivers(panel).items():
        planned, tried = _planned_and_tried(panel, driver)
        for ancestor in panel.lineage(np.arange(len(panel)))[1:]:  # a successor learns from its line
            tried |= tried[ancestor] & (ancestor >= 0)[:, None]
        is_untried = planned & ~tried
        if (is_unknown := (is_untried & ~tried.any(0)).any(1)).any():
            text = Text(
                '"{driver}" plans an offer of a kind that no series has had, so its effect cannot be learned: {names}.',
                driver=name,
                names=panel.some(is_unknown),
            )
            notes.append(Note("untried", text, "--drivers"))
        if (is_borrowed := is_untried.any(1) & ~is_unknown).any():
            text = Text(
                '"{driver}" plans an offer that is new to these series, so its effect is that on others: {names}.',
                driver=name,
                names=panel.some(is_borrowed),
            )
            notes.append(Note("untried", text, "--drivers"))
    return notes


def _planned_and_tried(panel: Panel, driver: Driver) -> tuple[Bools, Bools]:
    """Series by kinds of offer: whether one is planned, and whether there has been one. A label is a kind."""
    now = panel.length
    if driver.role == "price":  # any change of price shows what a cut does
        has_varied = np.ptp(driver.values[:, :now], axis=1) > 0
        is_cut = (driver.values[:, now:] < PRICE_CUT * driver.values[:, now - 1, None]).any(1)
        return is_cut[driver.row, None], has_varied[driver.row, None]
    kinds = np.sign(driver.values) if not driver.labels else driver.values
    planned_kinds = np.setdiff1d(kinds[:, now:], [0])
    planned = np.zeros((len(kinds), len(planned_kinds)), bool)
    tried = planned.copy()
    for place, kind in enumerate(planned_kinds):
        planned[:, place] = (kinds[:, now:] == kind).any(1)
        tried[:, place] = (kinds[:, :now] == kind).any(1)
    return planned[driver.row], tried[driver.row]
