"""The backtest's report, and the part of it that the forecast's report shows too."""

from typing import TYPE_CHECKING, Any

import polars as pl

from forestock.language import t, word
from forestock.options import File
from forestock.views import charts
from forestock.views.page import write_page

if TYPE_CHECKING:
    from forestock.jobs.backtest import BacktestResult

SHOWN = ("wmape", "accuracy", "bias", "wql", "coverage")


def accuracy(result: "BacktestResult") -> dict[str, Any]:
    overall, by_step = result.scores(), result.scores("horizon")
    curves = by_step.pivot("model", index="horizon", values="wmape")
    every = result.sales.panel.calendar.every
    sums = (
        result.rows.group_by("model", "period", maintain_order=True).agg(pl.col("actual", "mean").sum()).sort("period")
    )
    totals = sums.pivot("model", index="period", values="mean")
    dates = charts.days(result.sales.panel.calendar.dates(totals["period"].to_numpy()))
    sold = charts.line(t("Sales"), dates, sums.unique("period", maintain_order=True)["actual"], charts.INK)
    replayed = charts.lines(dates, totals.drop("period").to_dict(), "seasonal-naive", height=260)
    replayed["data"].insert(0, sold)
    sources = result.attribution().filter(model=overall["model"][0]).head(8)
    ours = ("class", "promoted", "horizon")  # whose groups are our own words, not the user's
    groups = [
        word(name).replace(" to ", "–") if by in ours else name for by, name in sources.select("by", "group").rows()
    ]
    sources = sources.with_columns(group=pl.Series(groups, dtype=pl.String))
    return {
        "sources": sources.select("by", "group", "share", "error_share", "bias"),
        "bias": charts.bars(
            [f"{word(by)}: {group}" for by, group in sources.select("by", "group").rows()],
            sources["excess"],
            "~s",
        ),
        "table": overall.select("model", *SHOWN),
        "error": overall["wmape"][0],
        "naive_error": overall["wmape"][-1],
        "range": max(result.levels) - min(result.levels),
        "cutoffs": result.rows["cutoff"].unique().sort().cast(pl.String).str.slice(0, 16).to_list(),
        "replayed": replayed,
        "by_step": charts.lines(
            curves["horizon"].to_list(),
            curves.drop("horizon").to_dict(),
            "seasonal-naive",
            height=260,
            xaxis={"title": {"text": t("{} ahead", word(f"{every}s"))}},
            yaxis={"tickformat": ".0%", "hoverformat": ".1%"},
        ),
    }


def write_report(result: "BacktestResult", path: File) -> None:
    splits = {name: result.scores([name]).drop("rmse", "mape", "smape", "r2", "mase").head(200) for name in result.by}
    content = {"accuracy": accuracy(result), "scores": result.scores(), "splits": splits}
    write_page("backtest.html", path, source=result.sales.name, notes=result.notes, **content)
