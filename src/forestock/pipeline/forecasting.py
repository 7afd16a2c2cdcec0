"""The forecasting stage: each partition is cleaned and forecast, and what they found is put together."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import add, attrgetter

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints, mean
from forestock.demand import outlook, plausibility
from forestock.demand.distribution import Forecast
from forestock.demand.money import unit_prices
from forestock.demand.panel import Panel
from forestock.messages import Note, Text, total
from forestock.pipeline.fitting import Fit, notes_on
from forestock.pipeline.history import Cleaner
from forestock.pipeline.joining import join_arrays, join_frames, join_panels
from forestock.pipeline.reading import Pipeline
from forestock.pipeline.split import SplitForecast
from forestock.scale.kept import Kept
from forestock.scale.workers import Stage

FORECASTING = Stage("Forecasting", 0.6, 0.8)
ADJUSTMENTS = {
    "trend": Text("A short-term trend is carried on"),
    "traffic": Text("A change in traffic is followed"),
    "dip": Text("A dip after a big promotion is allowed for"),
    "cap": Text("An implausible forecast is capped"),
    "launch": Text("Similar launches set the forecast"),
    outlook.OFFERS: Text("Offers beyond the plan are allowed for"),
    outlook.OVERLAP: Text("Demand is shared with a predecessor"),
}
ALWAYS_ON = ("launch", outlook.OFFERS, outlook.OVERLAP)  # these are no parts of a model


@dataclass(frozen=True)
class Prices:
    ahead: Floats  # series by periods
    column: str


@dataclass(frozen=True)
class PartitionForecast:
    forecast: Forecast
    series: Callable[[], pl.DataFrame]  # the keys and attributes
    prices: Prices | None
    sold: Floats  # in each period of the history, over all series
    comparison: plausibility.Comparison
    notes: list[Note]  # of reading and cleaning
    history: Panel | None  # if it is kept
    read: Panel | None  # likewise; the sales before cleaning


@dataclass(frozen=True)
class Demand:
    """The forecast of all series, and what later stages need to know of them."""

    pipeline: Pipeline
    fit: Fit
    parts: list[Kept[PartitionForecast]]

    @cached_property
    def forecast(self) -> SplitForecast:
        return SplitForecast([part.then(attrgetter("forecast")) for part in self.parts], self.pipeline.rows)

    @cached_property
    def opened(self) -> list[PartitionForecast]:
        return [part.pinned().open() for part in self.parts]

    @cached_property
    def outline(self) -> Panel:
        """All series, with the attributes that the sales themselves give, on the history's calendar."""
        whole = self.pipeline.outline
        start = max(whole.length - whole.grain.memory, 0)
        return Panel(
            series=join_frames([part.series() for part in self.opened], self.pipeline.rows),
            keys=whole.keys,
            calendar=whole.calendar.moved(start),
            sales=np.broadcast_to(np.float32(np.nan), (len(whole), whole.length - start)),
            horizon=self.fit.cut.horizon,
            country=self.pipeline.settings.country,
            events=self.pipeline.sample.open().sales.panel.events,
        )

    def prices(self) -> Prices | None:
        found = [part.prices for part in self.opened]
        if not (first := next(filter(None, found), None)):
            return None
        unpriced = np.full((1, first.ahead.shape[1]), np.nan, np.float32)
        return Prices(join_arrays([one.ahead if one else unpriced for one in found], self.pipeline.rows), first.column)

    def sold(self) -> Floats:
        """In each period of the cleaned history, over all series."""
        return np.asarray(sum(part.sold for part in self.opened))

    def histories(self) -> list[Kept[Panel]]:
        """Of each partition, if `forecast_demand` was asked to keep them."""
        return [part.then(attrgetter("history")) for part in self.parts]

    @cached_property
    def history(self) -> Panel:
        """Likewise, of all series. The arrays of a large job lie on disk."""
        return self._joined([part.history for part in self.opened])

    @cached_property
    def read(self) -> Panel:
        """The same for the sales before cleaning."""
        return self._joined([part.read for part in self.opened])

    def _joined(self, panels: list[Panel | None]) -> Panel:
        kept = [panel for panel in panels if panel is not None]
        return join_panels(kept, self.pipeline.rows, self.pipeline.workers.allocate)


def forecast_demand(pipeline: Pipeline, fit: Fit, keeps_history: bool = False, has_notes: bool = True) -> Demand:
    """Refuses a forecast that shows the sales to be misread. A job that forecasts twice takes the notes of only one."""
    keeps_history = keeps_history or pipeline.whole is not None  # where it costs nothing
    tasks = [partial(_forecast_partition, partition, fit, keeps_history) for partition in pipeline.partitions]
    demand = Demand(pipeline, fit, pipeline.workers.run(FORECASTING, tasks))
    if has_notes:
        pipeline.add_notes(part.then(attrgetter("notes")) for part in demand.parts)
    if "plausibility" in pipeline.settings.steps:
        # All partitions are judged together, as one of them may hold only delisted products.
        comparison = reduce(add, (part.comparison for part in demand.opened))
        plausibility.check(comparison, pipeline.every, pipeline.settings.absent == "unknown", pipeline.name)
    return demand


def _forecast_partition(partition: Kept[Cleaner], fit: Fit, keeps_history: bool) -> PartitionForecast:
    cleaner = partition.open()
    cleaned = cleaner.history(fit.cut)
    history = cleaned.panel
    read = cleaner.sales.panel
    forecast = outlook.forecast(fit.fitted.open(), history)
    prices = unit_prices(history)
    return PartitionForecast(
        forecast=forecast,
        series=history.series.clone,
        prices=Prices(*prices) if prices else None,
        sold=np.nansum(history.sales, 0, dtype=float),
        comparison=plausibility.compare(read, history, forecast.mean),
        notes=[*cleaner.sales.notes, *notes_on(cleaned, fit)],
        history=history if keeps_history else None,
        read=replace(read, drivers={}, lines=None, largest=None) if keeps_history else None,
    )


def note_adjustments(outline: Panel, forecast: SplitForecast) -> list[Note]:
    """A note for each adjustment that the model made, with the series that it touched."""
    opened = [part.open().adjustments for part in forecast.parts]
    notes = []
    for name in dict.fromkeys(name for adjustments in opened for name in adjustments):
        units = np.zeros(len(outline), np.float32)
        is_touched = np.zeros(len(outline), bool)
        for adjustments, rows in zip(opened, forecast.rows, strict=True):
            if name in adjustments:
                units[rows] = adjustments[name].sum(1)
                is_touched[rows] = adjustments[name].any(1)
        if is_touched.any():
            notes.append(_note_adjustment(outline, name, np.flatnonzero(is_touched), units))
    return notes


def _note_adjustment(outline: Panel, name: str, touched: Ints, units: Floats) -> Note:
    message = Text(
        "{adjustment} in {number:,} series, by {units:+,.0f} in all: {series}.",
        adjustment=ADJUSTMENTS.get(name, name),
        number=total(len(touched)),
        units=total(units.sum()),
        series=outline.some(np.isin(np.arange(len(outline)), touched)),
    )
    flag = f"--model default+no-{name}" if name in ADJUSTMENTS and name not in ALWAYS_ON else ""
    return Note(f"{name} adjustment", message, flag, partial(outline.rows, touched, units=units[touched]))


def average_prices(prices: Floats) -> Floats:
    """For each series, over the horizon."""
    return mean(np.asarray(prices, float))
