"""Periods in which more was returned than sold."""

from dataclasses import replace

import numpy as np

from forestock.arrays import mean
from forestock.demand.cleaning.edits import Edit, Places, edit_sales
from forestock.demand.panel import Panel
from forestock.messages import Note, Text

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


def without_returns(panel: Panel, as_unknown: bool, notes: list[Note]) -> Panel:
    """Returns are netted within a period. If they exceed its sales, what a steady seller sold is unknown."""
    negative = Places.where(panel.sales < 0)
    histories = panel.sales[negative.series]
    is_steady = mean(np.where(np.isnan(histories), np.nan, histories != 0)) > 0.5
    values = np.where(is_steady & as_unknown, np.nan, 0)
    return replace(panel, sales=edit_sales(panel, negative, values, AS_UNKNOWN if as_unknown else AS_ZERO, notes))
