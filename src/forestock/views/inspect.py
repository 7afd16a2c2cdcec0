"""The inspection's page, and the part of it that the forecast's report shows too."""

from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from forestock.arrays import Bools, blocks, filled, mean
from forestock.demand.diagnosis.describe import MONTHS, Seasonality
from forestock.demand.models.clusters import TRAITS, find_clusters, traits
from forestock.demand.panel import Panel
from forestock.demand.patterns.lookback import Lookback
from forestock.language import t, word
from forestock.options import File
from forestock.views import charts
from forestock.views.page import write_page

if TYPE_CHECKING:
    from forestock.jobs.inspect import Inspection

SHOWN = 4


def kinds(history: Panel, classes: pl.DataFrame, seasons: Seasonality, changes: Bools) -> dict[str, Any]:
    """Pictures of the classes, the largest seasonal and changed series, the skew of sales, and the clusters."""
    volume = filled(history.sales[:, -history.grain.year :]).sum(1, dtype=float)
    grades = [(pl.col("abc") == grade).sum().alias(grade) for grade in "ABC"]
    counts = (
        classes.with_columns(share=volume / max(volume.sum(), 1e-9)).group_by("class").agg(*grades, pl.sum("share"))
    )
    counts = counts.sort("share", "class", descending=True)
    largest = np.argsort(-volume, kind="stable")
    seasonal = largest[(seasons.seasonal & np.isfinite(seasons.shares).all(1))[largest]][:SHOWN]
    changed = largest[changes[largest].any(1)][:SHOWN]
    sold = history.sales[history.sales > 0]
    heights, edges = np.histogram(np.log10(sold[:: len(sold) // 200_000 + 1]), 24)
    described = traits(Lookback(history))
    cluster = find_clusters(described, np.sqrt(volume), 0)(described)
    points = {
        t("cluster {}", n + 1): described[cluster == n][:: (cluster == n).sum() // 300 + 1] for n in np.unique(cluster)
    }
    return {
        "table": counts,
        "classes": charts.bars([*map(word, counts["class"])], counts["share"], ".0%"),
        "seasons": charts.lines(
            [*map(word, MONTHS)],
            dict(zip(history.names(seasonal), seasons.shares[seasonal], strict=True)),
            height=280,
            yaxis={"tickformat": ".0%"},
        )
        if len(seasonal)
        else None,
        "changes": [
            (name, _with_changes(history, series, changes[series]))
            for name, series in zip(history.names(changed), changed, strict=True)
        ],
        "skew": charts.chart(
            [
                {
                    "type": "bar",
                    "x": [f"{edge:.2g}" if edge < 100 else f"{edge:,.0f}" for edge in 10 ** edges[:-1]],
                    "y": heights.tolist(),
                    "marker": {"color": charts.BLUE},
                }
            ],
            260,
            xaxis={"type": "category", "nticks": 8},
        ),
        "clusters": charts.scatter(
            {name: (np.exp(own[:, 0]), np.exp(own[:, TRAITS.index("noise")] / 2)) for name, own in points.items()},
            t("mean sales"),
            t("noise over mean"),
        ),
    }


def _with_changes(history: Panel, series: int, changes: Bools) -> charts.Chart:
    week = history.grain.week
    weekly = mean(blocks(history.sales[series : series + 1], week))[0]
    dates = charts.days(history.calendar.dates((history.length - week * np.arange(len(weekly), 0, -1)).clip(0)))
    marks = charts.uprights(charts.days(history.calendar.dates(np.flatnonzero(changes))))
    return charts.chart([charts.line(t("Sales"), dates, weekly, charts.INK)], 190, shapes=marks)


def write_report(result: "Inspection", path: File) -> None:
    largest = result.table.sort("total", descending=True, maintain_order=True).head(25).drop("known", "zeros")
    content = kinds(result.history, result.table.select("class", "abc"), result.seasons, result.change_points)
    write_page("inspect.html", path, source=result.sales.name, notes=result.notes, kinds=content, largest=largest)
