"""The backtest's report, and the part of it that the forecast's report shows too."""

from typing import Any

import polars as pl

from forestock.demand.choice import BASELINE
from forestock.language import t, word
from forestock.options import File
from forestock.pipeline.backtest_result import BacktestResult
from forestock.tables.calendar import Calendar
from forestock.views import charts
from forestock.views.page import write_page

SHOWN = ("wmape", "accuracy", "bias", "wql", "coverage")
OUR_GROUPS = ("class", "promoted", "horizon")  # whose labels are our own words, not the user's


def accuracy(result: BacktestResult) -> dict[str, Any]:
    """What the template shows of a backtest."""
    overall = result.scores()
    totals = result.totals_by_period()
    sources = _sources_of_bias(result, overall["model"][0])
    source_names = [f"{word(by)}: {group}" for by, group in sources.select("by", "group").rows()]
    return {
        "sources": sources.select("by", "group", "share", "error_share", "bias"),
        "bias": charts.bars(source_names, sources["excess"], "~s"),
        "table": overall.select("model", *SHOWN),
        "error": overall["wmape"][0],
        "naive_error": overall["wmape"][-1],
        "range": max(result.levels) - min(result.levels),
        "cutoffs": totals["cutoff"].unique().sort().cast(pl.String).str.slice(0, 16).to_list(),
        "replayed": _forecasts_beside_sales(totals, result.outline.calendar),
        "by_step": _error_by_step(result),
    }


def _sources_of_bias(result: BacktestResult, model: str) -> pl.DataFrame:
    sources = result.attribution().filter(model=model).head(8)
    groups = [
        word(group).replace(" to ", "–") if by in OUR_GROUPS else group
        for by, group in sources.select("by", "group").rows()
    ]
    return sources.with_columns(group=pl.Series(groups, dtype=pl.String))


def _forecasts_beside_sales(totals: pl.DataFrame, calendar: Calendar) -> charts.Chart:
    by_model = totals.pivot("model", index="period", values="mean")
    dates = charts.days(calendar.dates(by_model["period"].to_numpy()))
    sold = totals.unique("period", maintain_order=True)["actual"]
    chart = charts.lines(dates, by_model.drop("period").to_dict(), BASELINE, height=260)
    chart["data"].insert(0, charts.line(t("Sales"), dates, sold, charts.INK))
    return chart


def _error_by_step(result: BacktestResult) -> charts.Chart:
    curves = result.scores("horizon").pivot("model", index="horizon", values="wmape")
    return charts.lines(
        curves["horizon"].to_list(),
        curves.drop("horizon").to_dict(),
        BASELINE,
        height=260,
        xaxis={"title": {"text": t("{} ahead", word(f"{result.outline.calendar.every}s"))}},
        yaxis={"tickformat": ".0%", "hoverformat": ".1%"},
    )


def write_report(result: BacktestResult, path: File) -> None:
    splits = {name: result.scores([name]).drop("rmse", "mape", "smape", "r2", "mase").head(200) for name in result.by}
    if result.by_level is not None:
        splits["level"] = result.by_level.drop("rmse", "mape", "smape", "r2", "mase")
    content = {"accuracy": accuracy(result), "scores": result.scores(), "splits": splits}
    write_page("backtest.html", path, source=result.name, notes=result.notes, **content)
