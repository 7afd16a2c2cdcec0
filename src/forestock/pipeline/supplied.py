"""The overriding stage for a forecast from a file: its figures are laid over the model's, or stand alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints
from forestock.demand.distribution import Forecast
from forestock.demand.money import unit_prices
from forestock.messages import Note
from forestock.orders.reading.supplied import SuppliedForecast, as_forecast
from forestock.pipeline.forecasting import FORECASTING, Demand, average_prices
from forestock.pipeline.history import Cleaner, Cut
from forestock.pipeline.joining import join_arrays, join_frames
from forestock.pipeline.planning import Goods
from forestock.pipeline.reading import Pipeline
from forestock.pipeline.split import SplitForecast
from forestock.scale.kept import Held, Kept


@dataclass(frozen=True)
class _Overlaid:
    forecast: Forecast
    notes: list[Note]


@dataclass(frozen=True)
class _PartitionGoods:
    series: Callable[[], pl.DataFrame]
    whole_units: Bools
    prices: Floats | None
    notes: list[Note]


def lay_over(demand: Demand, supplied: SuppliedForecast) -> SplitForecast:
    """What the file lacks, the model gives."""
    return _overlaid(demand.pipeline, supplied, list(demand.forecast.parts), demand.forecast.whole_units)


def use_alone(pipeline: Pipeline, supplied: SuppliedForecast, horizon: int) -> tuple[Goods, SplitForecast]:
    """The file has all that the orders need, so nothing is fitted. The sales give only the prices and the units."""
    cut = replace(pipeline.cut(horizon), steps=frozenset())
    parts = pipeline.workers.run(FORECASTING, [partial(_find_goods, one, cut) for one in pipeline.partitions])
    pipeline.add_notes(part.then(attrgetter("notes")) for part in parts)
    opened = [part.open() for part in parts]
    prices = None
    if any(part.prices is not None for part in opened):
        unpriced = np.full(1, np.nan)
        prices = join_arrays([unpriced if part.prices is None else part.prices for part in opened], pipeline.rows)
    goods = Goods(pipeline.name, join_frames([part.series() for part in opened], pipeline.rows), prices)
    whole_units = join_arrays([part.whole_units for part in opened], pipeline.rows)
    return goods, _overlaid(pipeline, supplied, [Held(None)] * len(parts), whole_units)


def _find_goods(partition: Kept[Cleaner], cut: Cut) -> _PartitionGoods:
    cleaner = partition.open()
    history = cleaner.history(cut).panel
    found = unit_prices(history)
    prices = average_prices(found[0]) if found else None
    return _PartitionGoods(history.series.clone, history.whole_units, prices, cleaner.sales.notes)


def _overlaid(
    pipeline: Pipeline,
    supplied: SuppliedForecast,
    modelled: list[Kept[Forecast | None]],
    whole_units: Bools,
) -> SplitForecast:
    """Series that only the file has join the last partition."""
    unsold = np.arange(len(pipeline.outline), len(supplied.mean))
    rows: list[Ints] = [*pipeline.rows[:-1], np.r_[pipeline.rows[-1], unsold]]
    tasks = [
        partial(_overlay_partition, supplied.take(own), model, whole_units[sold])
        for own, sold, model in zip(rows, pipeline.rows, modelled, strict=True)
    ]
    parts = pipeline.workers.run(replace(FORECASTING, start=FORECASTING.stop), tasks)
    pipeline.add_notes(part.then(attrgetter("notes")) for part in parts)
    return SplitForecast([part.then(attrgetter("forecast")) for part in parts], rows)


def _overlay_partition(supplied: SuppliedForecast, modelled: Kept[Forecast | None], whole_units: Bools) -> _Overlaid:
    notes: list[Note] = []
    return _Overlaid(as_forecast(supplied, modelled.open(), whole_units, notes), notes)
