"""The cleaning stage: from a partition's sales to the history that a model sees."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from forestock.arrays import Ints
from forestock.demand.backtest import heard_of
from forestock.demand.cleaning import prepare
from forestock.demand.panel import Panel
from forestock.demand.reading import Sales
from forestock.messages import Note, Text, count
from forestock.scale.partition import Partition


@dataclass(frozen=True)
class Cut:
    """Which history is wanted."""

    horizon: int
    steps: frozenset[str]  # of cleaning
    cutoff: int | None = None  # how many periods are known; None: all
    series: Literal["all", "started", "heard of"] = "all"  # by the cutoff
    uses_graph: bool = True
    expects_gaps: bool = False  # the user has declared missing rows unknown


@dataclass(frozen=True)
class History:
    panel: Panel
    series: Ints  # its rows in the partition
    notes: list[Note]


class Cleaner:
    """A partition's sales, and their latest history. A small job is fitted on the very history that it forecasts."""

    def __init__(self, partition: Partition) -> None:
        self.sales: Sales = partition.sales
        self._activity = partition.activity
        self._reach = partition.plan_reach
        self._latest: tuple[Cut, History] | None = None

    def history(self, cut: Cut) -> History:
        if self._latest is None or self._latest[0] != cut:
            self._latest = None  # so that there are never two in memory
            self._latest = cut, self._clean(cut)
        return self._latest[1]

    def _clean(self, cut: Cut) -> History:
        panel = self.sales.panel if cut.uses_graph else self.sales.panel.without_graph()
        series = _known_series(panel, cut)
        if len(series) < len(panel):
            panel = panel.take(series)
        notes: list[Note] = []
        history = prepare(
            panel, cut.horizon, notes, cut.steps, cut.cutoff, self._activity, cut.expects_gaps, self._reach
        )
        return History(history, series, notes)


def _known_series(panel: Panel, cut: Cut) -> Ints:
    if cut.cutoff is None or cut.series == "all":
        return np.arange(len(panel))
    is_known = panel.first < cut.cutoff if cut.series == "started" else heard_of(panel, cut.cutoff, cut.horizon)
    return np.flatnonzero(is_known) if is_known.any() else np.arange(1)  # a panel cannot be empty


def note_short_series(history: Panel) -> list[Note]:
    short = history.short()
    if not short.any():
        return []
    message = Text(
        "{number}, leaning on similar ones and with wider ranges: {series}.",
        number=count(short.sum(), "short series"),
        series=history.some(short),
    )
    return [Note("short", message, "", lambda: history.rows(np.flatnonzero(short)))]
