"""Overview: how earlier runs did, and what needs a planner now, the most money first."""

import polars as pl
from starlette.responses import Response

from forestock.app.visit import Visit
from forestock.language import t
from forestock.views import charts
from forestock.workspace.review import value_added

KINDS = ("stock-out", "overstock", "change", "bias", "late")
RUNS_SHOWN = 8


def show(visit: Visit) -> Response:
    running = visit.desk.watch("run")
    sheet, kind = visit.sheet, visit.text("kind")
    run, found = sheet.run, sheet.exceptions
    sums = {row[0]: row[1:] for row in found.group_by("kind").agg(pl.len(), pl.sum("money")).rows()}
    found = found.filter(kind=kind) if kind in KINDS else found
    paging = visit.paging(len(found), 12)
    rows = found.slice(paging.skip, paging.size).to_dicts()
    scores = run.table("scores").tail(RUNS_SHOWN)
    totals = run.table("totals").filter(pl.col("date") >= (scores["first"].first() or ""))
    dates, mode = totals["date"].to_list(), "lines+markers" if len(totals) < 20 else "lines"
    traces = [
        charts.line(name, dates, totals[column], colour, mode=mode)
        for name, column, colour in (
            (t("Seasonal naive"), "naive", charts.GREY),
            (t("Sales"), "actual", charts.INK),
            (t("Forecast"), "overridden", charts.BLUE),
        )
    ]
    lines = sheet.lines.filter(pl.col("_quantity") > 0) if sheet.orders else None
    return visit.page(
        "overview.html",
        sheet=sheet,
        total=float(sheet.mean.sum(dtype=float)),
        value=float(sheet.mean.sum(1, dtype=float) @ run.facts["price"]),
        scores=scores.reverse().to_dicts(),
        past=charts.chart(traces, 250, showlegend=True, yaxis={"rangemode": "normal"}),
        added=value_added(run),
        waiting=None if lines is None else int((lines["_state"] != "approved").sum()),
        approved=None if lines is None else int((lines["_state"] == "approved").sum()),
        kinds={name: sums.get(name, (0, 0)) for name in KINDS},
        exceptions=[row | {"scope": run.index.scope_of(row["series"])} for row in rows],
        paging=paging,
        running=running(),
    )
