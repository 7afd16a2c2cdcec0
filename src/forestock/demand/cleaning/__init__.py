"""From sales as read to the history that a model learns from. Every step says what it touched.

Cleaning runs after a backtest's cutoff is made, so that it never sees what follows.
"""

from dataclasses import replace

import numpy as np

from forestock.demand.cleaning.activity import LocationActivity
from forestock.demand.cleaning.closures import with_closures
from forestock.demand.cleaning.drivers import with_checked_prices, with_filled_drivers
from forestock.demand.cleaning.life_cycles import expected_ahead, with_life_cycles
from forestock.demand.cleaning.peaks import with_smoothing, without_bulk_orders, without_outliers
from forestock.demand.cleaning.plans import note_untried_offers, with_unplanned
from forestock.demand.cleaning.returns import without_returns
from forestock.demand.cleaning.stock_outs import with_lost_sales
from forestock.demand.offers import plan_reach
from forestock.demand.panel import Panel
from forestock.messages import Note
from forestock.options import STEPS

__all__ = ["LocationActivity", "prepare"]


def prepare(
    panel: Panel,
    horizon: int,
    notes: list[Note],
    steps: frozenset[str] = frozenset(STEPS),
    cutoff: int | None = None,
    activity: LocationActivity | None = None,
    expects_gaps: bool = False,
    reach: int | None = None,
) -> Panel:
    """The clean history up to the cutoff, with drivers and closures over the horizon.

    A panel that holds only some of its locations' series needs their `activity`, to tell when a location was shut,
    and the `reach` of the plan of offers as a whole.
    `expects_gaps` is for sales whose missing rows the user has declared unknown.
    """
    cutoff = panel.length if cutoff is None else cutoff
    start = max(cutoff - panel.grain.memory, 0)
    if reach is None:
        ahead = cutoff + horizon - panel.length
        reach = plan_reach(panel, enough=ahead) if ahead > 0 else panel.length
    forgotten = panel.sales[:, :start]
    panel = panel.between(start, cutoff, horizon)
    if activity is not None:
        activity = activity.between(start, cutoff)

    panel = _with_whole_units(panel)
    panel = without_returns(panel, "returns" in steps, notes)
    if "prices" in steps:
        panel = with_checked_prices(panel, notes)
    is_expected = expected_ahead(panel, forgotten)  # while the drivers that open a store are still there
    panel = with_closures(panel, "closed" in steps, notes, activity)
    if "life-cycles" in steps:
        panel = with_life_cycles(panel, is_expected, expects_gaps, notes, activity)
    panel = with_unplanned(panel, reach - start, notes)
    panel = with_filled_drivers(panel, "gaps" in steps, notes)
    notes += note_untried_offers(panel)
    if "bulk" in steps:
        panel = without_bulk_orders(panel, notes)
    panel = with_lost_sales(panel, notes)
    if "outliers" in steps:
        panel = without_outliers(panel, notes)
    if "smoothing" in steps:
        panel = with_smoothing(panel, notes)
    return panel


def _with_whole_units(panel: Panel) -> Panel:
    """Marks the series that sell in whole units. One without sales is taken to sell as most do."""
    is_whole = ~(np.floor(panel.sales) < panel.sales).any(1)
    has_sales = panel.first < panel.length
    return replace(panel, whole=np.where(has_sales, is_whole, is_whole.mean() > 0.5))
