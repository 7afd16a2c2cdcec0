"""`+change-points`: each stretch between change points trains as a series of its own, and the last is forecast from."""

from dataclasses import replace

import numpy as np

from forestock.arrays import Bools
from forestock.demand.articles.stretches import number_stretches
from forestock.demand.panel import Panel


def each_stretch(history: Panel) -> Panel:
    """A panel with a series for each stretch of each series."""
    stretch = number_stretches(history)
    series = np.arange(len(history)).repeat(stretch[:, -1] + 1)
    number_in_series = np.arange(len(series)) - np.searchsorted(series, series)
    return _only(history.take(series), stretch[series] == number_in_series[:, None])


def last_stretch(history: Panel) -> Panel:
    """The same series, each without its sales before its last change."""
    stretch = number_stretches(history)
    return _only(history, stretch == stretch[:, -1:])


def _only(panel: Panel, kept: Bools) -> Panel:
    smoothed = None if panel.smoothed is None else np.where(kept, panel.smoothed, np.nan)
    return replace(panel, sales=np.where(kept, panel.sales, np.nan), smoothed=smoothed)
