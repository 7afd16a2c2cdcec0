"""What a run works out once for every series, so that a page about any level has only to add up rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from forestock.arrays import Bools, Floats, filled
from forestock.demand import outlook
from forestock.demand.choice import baseline
from forestock.demand.diagnosis.describe import level_changes
from forestock.demand.distribution import Forecast
from forestock.demand.hierarchy import Level, first_groups, total_level
from forestock.demand.money import unit_prices
from forestock.demand.panel import Panel
from forestock.messages import InputError
from forestock.pipeline.fitting import Fit
from forestock.pipeline.forecasting import Demand
from forestock.pipeline.joining import join_arrays, join_forecasts, join_named
from forestock.pipeline.levels import forecast_levels
from forestock.scale.kept import Kept
from forestock.scale.workers import Stage
from forestock.tables import Source, roles
from forestock.tables.keys import match
from forestock.tables.vectors import read_vectors
from forestock.workspace.scopes import Index

WHOLE = "model"  # the one part of a model that cannot be taken apart
MOST_GROUPS = 3000  # of one column, that are forecast as series of their own; the ranges of more are worked out
EXPLAINING = Stage("Explaining", 0.8, 0.95)


@dataclass(frozen=True)
class _PartitionFacts:
    parts: dict[str, Floats]
    naive: Floats
    price: Floats | None
    change_points: Bools


def recent_span(history: Panel) -> int:
    return min(history.length, max(4 * history.horizon, 36))


def find_facts(demand: Demand) -> tuple[dict[str, Floats], dict[str, Any]]:
    """The explanation of every series and period, by its parts; and the facts, whose names are stored."""
    workers = demand.pipeline.workers
    rows = demand.pipeline.rows
    tasks = [
        partial(_find_partition_facts, history, forecast, demand.fit)
        for history, forecast in zip(demand.histories(), demand.forecast.parts, strict=True)
    ]
    found = [one.open() for one in workers.run(EXPLAINING, tasks)]
    parts = join_named([one.parts for one in found], rows, workers.allocate)
    history = demand.history
    sold = demand.read.sales[:, -history.length :]
    recent = sold[:, -recent_span(history) :]
    prices = [np.ones(len(one.naive)) if one.price is None else one.price for one in found]
    return parts, {
        "sold": sold,  # as read, before cleaning
        "recent": filled(recent),
        "recent_known": ~np.isnan(recent).all(0),
        "priced": any(one.price is not None for one in found),
        "price": join_arrays(prices, rows).astype(np.float32),
        "naive": join_arrays([one.naive for one in found], rows),
        "change_points": np.flatnonzero(join_arrays([one.change_points for one in found], rows, workers.allocate)),
    }


def explained(parts: dict[str, Floats]) -> dict[str, Any]:
    """The facts that sum up the explanation over the horizon."""
    return {"parts": list(parts), "explained": np.stack([values.sum(1) for values in parts.values()], 1)}


def _find_partition_facts(kept: Kept[Panel], forecast: Kept[Forecast], fit: Fit) -> _PartitionFacts:
    history = kept.open()
    try:
        parts, _ = outlook.explain(fit.fitted.open(), history, np.arange(len(history)))
    except InputError:
        parts = {WHOLE: forecast.open().mean}
    prices = unit_prices(history, past=True)
    return _PartitionFacts(
        parts={name: parts.pop(name).astype(np.float32) for name in list(parts)},  # one copy at a time
        naive=baseline().fit(history).forecast(history).mean,
        price=filled(prices[0][:, 0]) if prices else None,
        change_points=level_changes(history),
    )


def forecast_groups(index: Index, demand: Demand) -> tuple[dict[str, int], Forecast]:
    """The row at which each column's groups begin, and the forecasts of the total and of those groups."""
    history = index.panel
    levels = [total_level(history, name="")]
    for name in index.columns:
        column = index[name]
        if 1 < len(column.labels) <= min(len(history) / 2, MOST_GROUPS):
            levels.append(Level(name, column.labels.to_frame(), column.codes.astype(int)))
    groups = forecast_levels(demand, levels, "bottom-up").groups
    starts = first_groups(levels)
    rows = [start + np.arange(len(level)) for level, start in zip(levels, starts, strict=False)]
    joined = replace(join_forecasts(groups, rows), adjustments={})
    return {level.name: start for level, start in zip(levels, starts, strict=False)}, joined


def product_vectors(index: Index, graph: Source | None) -> dict[str, Any]:
    """For each label of the product key, its vector in the graph, or zeros."""
    if graph is None or index.product is None:
        return {}
    vectors = read_vectors(graph)
    kinds = roles.having(vectors.kinds(), "product") or vectors.kinds()
    nodes, matrix = vectors.of(kinds[0])
    row = match(index[index.product].labels.to_frame(), nodes.to_frame())
    return {"vectors": (matrix[row] * (row >= 0)[:, None]).astype(np.float32)}
