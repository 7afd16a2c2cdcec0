"""Overview: how earlier runs did, and what needs a planner now, the most money first."""

import polars as pl
from starlette.responses import Response

from forestock.app.context import RequestContext
from forestock.app.order_lines import TABS
from forestock.language import t
from forestock.views import charts
from forestock.workspace.review import value_added

EXCEPTION_KINDS = ("stock-out", "overstock", "change", "bias", "late")
EXCEPTIONS_ON_A_PAGE = 12
RUNS_SHOWN = 8
FEWEST_FOR_AN_AXIS = 7  # dates
MOST_MARKERS = 20  # a line of fewer points shows each


def show(context: RequestContext) -> Response:
    run_status = context.state.watch("run")
    view = context.view
    run = view.run

    kind = context.text("kind")
    exceptions = view.exceptions.filter(kind=kind) if kind in EXCEPTION_KINDS else view.exceptions
    paging = context.paging(len(exceptions), EXCEPTIONS_ON_A_PAGE)
    counts = dict(view.exceptions["kind"].value_counts().rows())

    scores = run.table("scores").tail(RUNS_SHOWN)
    totals = run.table("totals").filter(pl.col("date") >= (scores["first"].first() or ""))

    waiting = approved = None
    if view.orders:
        waiting, approved = view.lines.select(TABS["review"].sum(), (pl.col("_approved") > 0).sum()).row(0)

    return context.page(
        "overview.html",
        view=view,
        total=float(view.mean.sum(dtype=float)),
        value=float(view.mean.sum(1, dtype=float) @ run.facts["price"]),
        scores=scores.reverse().to_dicts(),
        past=_past_chart(totals),
        added=value_added(run),
        waiting=waiting,
        approved=approved,
        kinds={name: counts.get(name, 0) for name in EXCEPTION_KINDS},
        exceptions=[row | {"scope": run.index.scope_of(row["series"])} for row in paging.rows_of(exceptions)],
        paging=paging,
        running=run_status(),
    )


def _past_chart(totals: pl.DataFrame) -> charts.Chart:
    """Total sales by date, beside what had been forecast for them."""
    dates = totals["date"].to_list()
    mode = "lines+markers" if len(totals) < MOST_MARKERS else "lines"
    traces = [
        charts.line(t("Seasonal naive"), dates, totals["naive"], charts.GREY, mode=mode),
        charts.line(t("Sales"), dates, totals["actual"], charts.INK, mode=mode),
        charts.line(t("Forecast"), dates, totals["overridden"], charts.BLUE, mode=mode),
    ]
    # Left to itself, the axis of one or two dates is divided into hours or milliseconds.
    across = {"type": "category"} if len(dates) < FEWEST_FOR_AN_AXIS else {}
    return charts.chart(traces, height=250, showlegend=True, xaxis=across, yaxis={"rangemode": "normal"})
