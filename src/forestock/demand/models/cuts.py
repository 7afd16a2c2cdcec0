"""Series cut at their change points: each stretch trains as a series of its own, and only the last is forecast from."""

from dataclasses import replace

import numpy as np

from forestock.arrays import Bools
from forestock.demand.panel import Panel


def _within(panel: Panel, keep: Bools) -> Panel:
    smoothed = None if panel.smoothed is None else np.where(keep, panel.smoothed, np.nan)
    return replace(panel, sales=np.where(keep, panel.sales, np.nan), smoothed=smoothed)


def pieces(history: Panel, changes: Bools) -> Panel:
    stretch = changes.cumsum(1)
    series = np.arange(len(history)).repeat(stretch[:, -1] + 1)
    number = np.arange(len(series)) - np.searchsorted(series, series)
    return _within(history.take(series), stretch[series] == number[:, None])


def since_last(history: Panel, changes: Bools) -> Panel:
    stretch = changes.cumsum(1)
    return _within(history, stretch == stretch[:, -1:])
