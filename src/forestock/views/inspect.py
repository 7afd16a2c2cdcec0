"""The inspection's page, and the part of it that the forecast's report shows too."""

from typing import Any

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, blocks, chunks, filled, mean
from forestock.demand.diagnosis.describe import MONTHS, Seasonality
from forestock.demand.models.clusters import TRAITS, find_clusters
from forestock.demand.panel import Panel
from forestock.language import t, word
from forestock.options import File
from forestock.pipeline.description import Description, traits_of
from forestock.pipeline.inspecting import Inspection
from forestock.views import charts
from forestock.views.page import write_page

SHOWN = 4


def kinds(history: Panel, description: Description, traits: Floats) -> dict[str, Any]:
    """Pictures of the classes, the largest seasonal and changed series, the skew of sales, and the clusters."""
    last_year = history.sales[:, -history.grain.year :]
    volume = np.concatenate([filled(last_year[rows]).sum(1, dtype=float) for rows in chunks(len(history), 20_000)])
    largest = np.argsort(-volume, kind="stable")
    changes = description.change_points
    changed = largest[changes.max(1)[largest]][:SHOWN]
    counts = _count_classes(description.classes, volume)
    return {
        "table": counts,
        "classes": charts.bars([*map(word, counts["class"])], counts["share"], ".0%"),
        "seasons": _seasons(history, description.seasons, largest),
        "changes": [
            (name, _with_changes(history, series, changes[series]))
            for name, series in zip(history.names(changed), changed, strict=True)
        ],
        "skew": _skew(history),
        "clusters": _clusters(traits, volume),
    }


def _count_classes(classes: pl.DataFrame, volume: Floats) -> pl.DataFrame:
    grades = [(pl.col("abc") == grade).sum().alias(grade) for grade in "ABC"]
    with_shares = classes.with_columns(share=volume / max(float(volume.sum()), 1e-9))
    return with_shares.group_by("class").agg(*grades, pl.sum("share")).sort("share", "class", descending=True)


def _seasons(history: Panel, seasons: Seasonality, largest: Ints) -> charts.Chart | None:
    has_whole_year = np.isfinite(seasons.shares).all(1)
    shown = largest[(seasons.seasonal & has_whole_year)[largest]][:SHOWN]
    if not len(shown):
        return None
    lines = dict(zip(history.names(shown), seasons.shares[shown], strict=True))
    return charts.lines([*map(word, MONTHS)], lines, height=280, yaxis={"tickformat": ".0%"})


def _skew(history: Panel) -> charts.Chart:
    some_series = history.sales[:: history.sales.size // 10_000_000 + 1]
    sold = some_series[some_series > 0]
    heights, edges = np.histogram(np.log10(sold[:: len(sold) // 200_000 + 1]), 24)
    labels = [f"{edge:.2g}" if edge < 100 else f"{edge:,.0f}" for edge in 10 ** edges[:-1]]
    bars = {"type": "bar", "x": labels, "y": heights.tolist(), "marker": {"color": charts.BLUE}}
    return charts.chart([bars], 260, xaxis={"type": "category", "nticks": 8})


def _clusters(traits: Floats, volume: Floats) -> charts.Chart:
    cluster = find_clusters(traits, np.sqrt(volume), 0)(traits)
    points = {}
    for number in np.unique(cluster):
        members = traits[cluster == number]
        shown = members[:: len(members) // 300 + 1]
        points[t("cluster {}", number + 1)] = np.exp(shown[:, 0]), np.exp(shown[:, TRAITS.index("noise")] / 2)
    return charts.scatter(points, t("mean sales"), t("noise over mean"))


def _with_changes(history: Panel, series: int, changes: Bools) -> charts.Chart:
    week = history.grain.week
    weekly = mean(blocks(history.sales[series : series + 1], week))[0]
    dates = charts.days(history.calendar.dates((history.length - week * np.arange(len(weekly), 0, -1)).clip(0)))
    marks = charts.uprights(charts.days(history.calendar.dates(np.flatnonzero(changes))))
    return charts.chart([charts.line(t("Sales"), dates, weekly, charts.INK)], 190, shapes=marks)


def write_report(result: Inspection, path: File) -> None:
    largest = result.table.sort("total", descending=True, maintain_order=True).head(25).drop("known", "zeros")
    content = kinds(result.history, result.description, traits_of(result.history))
    write_page("inspect.html", path, source=result.sales.name, notes=result.notes, kinds=content, largest=largest)
