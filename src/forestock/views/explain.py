"""The explanation's page."""

import polars as pl

from forestock.demand.contract import BASELINE
from forestock.language import word
from forestock.options import File
from forestock.pipeline.explaining import Explanation
from forestock.views import charts
from forestock.views.heatmap import attention_chart
from forestock.views.page import write_page


def write_report(result: Explanation, path: File) -> None:
    totals, importance = result.totals(), result.importance()
    daily = result.table.group_by("date", maintain_order=True).agg(pl.col(*result.parts, "mean").sum())
    moving = {word(name): daily[name] for name in importance["part"].head(5)}
    difference, change = None, None
    if result.earlier is not None:
        difference = result.difference()
        steps = [difference["earlier"][-1], *difference["difference"][:-1], difference["now"][-1]]
        change = charts.waterfall([*map(word, ["earlier", *difference["part"][:-1], "now"])], steps)
    write_page(
        "explain.html",
        path,
        source=result.sales.name,
        notes=result.notes,
        subject=result.subject,
        totals=totals,
        waterfall=charts.waterfall([*map(word, totals["part"])], totals["units"].to_list()),
        over_time=charts.lines(
            charts.days(daily["date"]),
            {word("forecast"): daily["mean"], word(BASELINE): daily[BASELINE]} | moving,
            word(BASELINE),
            height=320,
        ),
        importance=charts.bars([*map(word, importance["part"])], importance["share"], ".0%"),
        difference=difference,
        change=change,
        attention=None if result.attention is None else attention_chart(result.attention),
    )
