"""What a run works out once for every series, so that a page about any level has only to add up rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from forestock.arrays import Floats, filled
from forestock.demand import explanation
from forestock.demand.diagnosis.describe import level_changes
from forestock.demand.distribution import Forecast
from forestock.demand.hierarchy import Level, forecast_levels
from forestock.demand.money import unit_prices
from forestock.demand.panel import Panel
from forestock.demand.registry import Fitted, Model, lookup
from forestock.messages import InputError
from forestock.tables import roles
from forestock.tables.keys import match
from forestock.tables.vectors import read_vectors
from forestock.workspace.scopes import Index

NAIVE, WHOLE = "seasonal-naive", "model"


def recent_span(history: Panel) -> int:
    return min(history.length, max(4 * history.horizon, 36))


def facts_of(read: Panel, history: Panel, parts: dict[str, Floats]) -> dict[str, Any]:
    sold = read.sales[:, -history.length :]
    recent = sold[:, -recent_span(history) :]
    prices = unit_prices(history, past=True)
    return {
        "sold": sold,  # as read, before cleaning
        "recent": filled(recent),
        "recent_known": (recent == recent).any(0),
        "priced": prices is not None,
        "price": (filled(prices[0][:, 0]) if prices else np.ones(len(history))).astype(np.float32),
        "naive": lookup(NAIVE).fit(history, 0).forecast(history).mean,
        "parts": list(parts),
        "explained": np.stack([values.sum(1) for values in parts.values()], 1),
        "change_points": np.flatnonzero(level_changes(history)),
    }


def parts_of(fitted: Fitted, history: Panel, demand: Forecast) -> dict[str, Floats]:
    """The explanation of every series and period. A model that cannot be taken apart is one part."""
    try:
        parts, _ = explanation.explain(fitted, history, np.arange(len(history)))
    except InputError:
        return {WHOLE: demand.mean}
    return {name: parts.pop(name).astype(np.float32) for name in list(parts)}


def groups_of(index: Index, demand: Forecast, model: Model, seed: int) -> tuple[dict[str, int], Forecast]:
    """Forecasts of the total and of each column's groups, and the row at which each column's begin."""
    history = index.panel
    levels = [Level("", history.series.clear(), np.zeros(len(history), int))]
    for name in index.columns:
        if 1 < len(index[name].labels) <= len(history) / 2:
            levels.append(Level(name, index[name].labels.to_frame(), index[name].codes.astype(int)))
    groups = forecast_levels(history, demand, levels, model, "bottom-up", seed)[1]
    starts = np.cumsum([0, *map(len, levels)]).tolist()
    arrays = ("mean", "grid", "whole", "lasting", "fading")
    joined: dict[str, Any] = {name: np.concatenate([getattr(group, name) for group in groups]) for name in arrays}
    return {level.name: start for level, start in zip(levels, starts, strict=False)}, replace(
        groups[0], adjustments={}, **joined
    )


def product_vectors(index: Index, graph: Any) -> dict[str, Any]:
    """For each label of the product key, its vector in the graph, or zeros."""
    if graph is None or (key := index.product) is None:
        return {}
    vectors = read_vectors(graph)
    kinds = roles.having(vectors.kinds(), "product") or vectors.kinds()
    nodes, matrix = vectors.of(kinds[0])
    row = match(index[key].labels.to_frame(), nodes.to_frame())
    return {"vectors": (matrix[row] * (row >= 0)[:, None]).astype(np.float32)}
