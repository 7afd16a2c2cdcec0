"""The chart of each result."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints
from forestock.language import t, word
from forestock.messages import InputError, Text, unknown
from forestock.notebook.transit import TimesResult, TransitBacktestResult
from forestock.orders.plan import keys_of
from forestock.pipeline.backtest_result import BacktestResult
from forestock.pipeline.explaining import Explanation
from forestock.pipeline.forecast_result import ForecastResult
from forestock.pipeline.inspecting import Inspection
from forestock.pipeline.planning import Plan
from forestock.pipeline.replaying import ReplayResult
from forestock.pipeline.scenarios import WhatIf
from forestock.tables import roles
from forestock.tables.coded import as_text
from forestock.views import charts
from forestock.views.backtest import accuracy
from forestock.views.charts import Chart
from forestock.views.orders import projected_stock
from forestock.views.replay import service_against_stock

Labels = Mapping[str, object]


def chart_of(result: Any, labels: Labels) -> Chart:
    match result:
        case ForecastResult():
            return _demand(result, labels)
        case Plan():
            return _stock(result, labels)
        case WhatIf():
            rows = result.table[_rows_with(result.table.select(result.keys), labels)] if labels else result.table
            sums = rows.group_by("date").agg(pl.sum("base", "scenario")).sort("date")
            lines = {word(name): sums[name] for name in ("base", "scenario")}
            return charts.lines(charts.days(sums["date"]), lines, word("base"))
    if labels:
        raise InputError(Text("This result is drawn only as a whole."), Text("Leave out the keys."))
    match result:
        case BacktestResult():
            chart: Chart = accuracy(result)["replayed"]
            return chart
        case Explanation():
            totals = result.totals()
            return charts.waterfall([*map(word, totals["part"])], totals["units"].to_list())
        case Inspection():
            classes = result.classes()
            return charts.bars([*map(word, classes["class"])], classes["share"], ".0%")
        case ReplayResult():
            return service_against_stock(result.curves())
        case TimesResult():
            return _arrivals(result)
        case TransitBacktestResult():
            bars = charts.bars(result.table["model"].to_list(), result.table["crps"], ",.1f")
            return _titled(bars, t("Error (CRPS), in minutes"))
    raise TypeError(type(result))


def _rows_with(table: pl.DataFrame, labels: Labels) -> Ints:
    is_wanted = np.ones(len(table), bool)
    for key, label in labels.items():
        if not (column := roles.same_header(key, table.columns)):
            raise unknown("key or attribute", key, table.columns)
        theirs = as_text(table[column])
        has_label = (theirs == as_text(pl.Series([str(label)])).item()).fill_null(False).to_numpy()
        if not (is_wanted & has_label).any():
            raise unknown(column, label, theirs.filter(is_wanted).drop_nulls().unique(maintain_order=True))
        is_wanted &= has_label
    return np.flatnonzero(is_wanted)


def _demand(result: ForecastResult, labels: Labels) -> Chart:
    """One series with its ranges, or the sum of several. Their ranges do not add up, so the sum has none."""
    outline = result.outline
    rows = _rows_with(outline.series, labels) if labels else np.arange(len(outline))
    sold: Floats = np.full(outline.length, np.nan)  # a large job keeps no series' own sales
    if result.sales:
        own = result.sales.panel.sales[rows]
        sold = np.where(np.isnan(own).all(0), np.nan, np.nansum(own, 0))
    elif len(rows) == len(outline):
        sold = result.sold
    if len(rows) == 1:
        fan = charts.fan(outline, sold, result.series.select(rows).open(), showlegend=True)
        return _titled(fan, outline.names(rows)[0])

    shown = min(len(sold), max(4 * outline.horizon, 36))
    past = charts.period_labels(outline, outline.length - shown, outline.length)
    ahead = charts.period_labels(outline, outline.length, outline.length + outline.horizon)
    traces = [
        charts.line(t("Sales"), past, sold[-shown:], charts.INK),
        charts.line(t("Forecast"), ahead, result.series.mean[rows].sum(0), charts.BLUE, mode="lines+markers"),
    ]
    return _titled(charts.chart(traces, showlegend=True), t("The sum of {} series", f"{len(rows):,}"))


def _stock(plan: Plan, labels: Labels) -> Chart:
    """Of the chosen lines, the one with the most money at risk."""
    keys = plan.table.select(keys_of(plan.table))
    line = int(_rows_with(keys, labels)[0]) if labels else 0
    return _titled(projected_stock(plan.projection(line)), " / ".join(keys.row(line)) if keys.width else "")


def _arrivals(times: TimesResult) -> Chart:
    latest = np.nanmax(times.table.select(pl.col(r"^p[\d.]+$")).to_numpy())
    minutes = np.linspace(0, 1.2 * latest, 80)
    curve = charts.line(t("Arrived"), charts.values(minutes / 60), np.nanmean(times.chance(minutes), 0), charts.BLUE)
    across = {"title": {"text": t("Hours from the request")}}
    chart = charts.chart([curve], xaxis=across, yaxis={"tickformat": ".0%", "hoverformat": ".0%"})
    return _titled(chart, t("The share of the shipments that has arrived"))


def _titled(chart: Chart, title: str) -> Chart:
    chart["layout"]["title"] = {"text": charts.label(title), "x": 0.01, "y": 0.98, "yanchor": "top"}
    chart["layout"]["margin"] |= {"t": 64}
    return chart
