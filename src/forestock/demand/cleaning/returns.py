"""Periods in which more was returned than sold."""

from dataclasses import replace

import numpy as np

from forestock.arrays import Bools, Floats, filled, mean
from forestock.demand.cleaning.edits import Edit, Places, edit_sales
from forestock.demand.panel import Panel
from forestock.messages import Note, Text

FREQUENT = 3  # periods below zero, from which they are no accident
MOST_RETURNED = 2  # times the best period: more than that is a correction of the books

CARRIED_BACK = Edit(
    "returns",
    "--skip returns",
    lambda periods, names: Text(
        "{periods} changed by setting returns against the sales before them: {names}.", periods=periods, names=names
    ),
)
AS_UNKNOWN = Edit(
    "returns",
    "--skip returns",
    lambda periods, names: Text(
        "{periods} with more returned than sold taken as unknown, or as zero for slow sellers: {names}.",
        periods=periods,
        names=names,
    ),
)
AS_ZERO = Edit(
    "returns",
    "--skip returns",
    lambda periods, names: Text(
        "{periods} with more returned than sold taken as zero: {names}.", periods=periods, names=names
    ),
)


def without_returns(panel: Panel, mends: bool, notes: list[Note]) -> Panel:
    """Returns are netted within a period. With `mends`, those that exceed its sales cancel earlier ones.

    If that is rare for a steady seller, what it sold then is unknown. Without `mends`, it is zero.
    """
    series = np.flatnonzero((panel.sales < 0).any(1))
    if not len(series):
        return panel
    sales = panel.sales[series]
    is_steady = mean(np.where(np.isnan(sales), np.nan, sales != 0)) > 0.5
    is_negative = sales < 0
    if mends:
        is_rare = is_steady & (is_negative.sum(1) < FREQUENT)
        is_too_large = -sales > MOST_RETURNED * filled(sales).max(1, keepdims=True)
        is_negative &= is_rare[:, None] | is_too_large
        netted = _carried_back(sales, is_negative)
        changed = Places.where((np.abs(netted - sales) > 1e-6) | ((sales < 0) & ~is_negative))
        in_panel = Places(series[changed.series], changed.periods)
        panel = replace(panel, sales=edit_sales(panel, in_panel, netted[changed], CARRIED_BACK, notes))

    negative = Places.where(is_negative)
    values = np.where(is_steady[negative.series] & mends, np.nan, 0)
    in_panel = Places(series[negative.series], negative.periods)
    return replace(panel, sales=edit_sales(panel, in_panel, values, AS_UNKNOWN if mends else AS_ZERO, notes))


def _carried_back(sales: Floats, is_left: Bools) -> Floats:
    """Each period below zero takes from the latest sales before it, so the total stays. Some are left as they are."""
    sold_so_far = np.where(is_left, 0, filled(sales)).cumsum(1, dtype=float)
    kept_so_far = np.minimum.accumulate(sold_so_far[:, ::-1], 1)[:, ::-1]
    # What comes back at the start was sold before the history.
    kept = np.diff(kept_so_far, prepend=np.minimum(kept_so_far[:, :1], 0))
    return np.where(is_left, sales, kept.round(6))
