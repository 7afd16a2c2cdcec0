"""Changing some cells of the sales, with a note that lists them."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from forestock.arrays import Bools, Floats, Ints
from forestock.demand.panel import Panel
from forestock.messages import Names, Note, Phrase, Text, count


class Places(NamedTuple):
    """Some cells of a matrix of series by periods. It can index that matrix."""

    series: Ints
    periods: Ints

    @staticmethod
    def where(mask: Bools) -> Places:
        series, periods = np.divmod(np.flatnonzero(mask), mask.shape[1])  # quicker than np.nonzero
        return Places(series, periods)

    def keep(self, which: Bools | Ints) -> Places:
        return Places(self.series[which], self.periods[which])


class Edit(NamedTuple):
    """How a cleaning step describes its changes."""

    step: str
    flag: str
    describe: Callable[[Phrase, Names], Text]  # given how many periods were changed, and of which series


def edit_sales(panel: Panel, places: Places, values: Floats, edit: Edit, notes: list[Note]) -> Floats:
    """A copy of the sales with new values in these places, or the sales themselves if there are no places."""
    if not len(places.series):
        return panel.sales
    before = panel.sales[places]
    sales = panel.sales.copy()
    sales[places] = values
    after = sales[places]

    is_touched = np.bincount(places.series, minlength=len(panel)) > 0
    text = edit.describe(count(len(before), panel.calendar.every), panel.some(is_touched))
    labels = replace(panel, sales=panel.sales[:, :0], drivers={})  # the note must not keep the matrices alive
    notes.append(Note(edit.step, text, edit.flag, lambda: labels.rows(*places, before=before, after=after)))
    return sales
