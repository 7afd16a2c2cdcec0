"""Orders: review each line with its projected stock, and download the approved ones for each supplier."""

import json
import re
from typing import Any

import numpy as np
import polars as pl
from starlette.responses import Response

from forestock.app.context import RequestContext
from forestock.app.order_lines import (
    IS_APPROVED,
    SUPPLIER,
    TABS,
    describe_line,
    for_each_line,
    line_filter,
    supplier_filter,
)
from forestock.app.run_view import RunView
from forestock.language import t
from forestock.messages import InputError, Text
from forestock.pipeline.planning import write_orders
from forestock.views import charts
from forestock.views.orders import projected_stock
from forestock.workspace.lines import approved_table

LINES_ON_A_PAGE = 25
LISTED = 12  # suppliers, and orders of earlier runs
SUPPLIERS_IN_THE_MENU = 500
DECISIONS_LISTED = 6
LONGEST_SUPPLIER = 60  # characters, in a file's name


def show(context: RequestContext) -> Response:
    planning_status = context.state.watch("orders")
    view = context.view
    if not view.orders:
        return context.page("no_orders.html", view=view)

    tab = context.text("tab") if context.text("tab") in TABS else "review"
    chosen = view.lines.filter(line_filter(context))
    counts = {name: len(chosen) if name == "all" else chosen.select(fits.sum()).item() for name, fits in TABS.items()}
    paging = context.paging(counts[tab], LINES_ON_A_PAGE)
    on_page = chosen.lazy().filter(TABS[tab]).slice(paging.skip, paging.size).collect()
    suppliers = _sum_by_supplier(view)
    still_open = view.orders.approved.filter(status="open")
    return context.page(
        "orders.html",
        view=view,
        orders=view.orders,
        tab=tab,
        counts=counts,
        paging=paging,
        rows=[describe_line(view, line) for line in on_page.to_dicts()],
        sums=suppliers.drop("supplier").sum().row(0, named=True),
        supplier_names=sorted(suppliers["supplier"].head(SUPPLIERS_IN_THE_MENU)),
        suppliers=suppliers.filter(supplier_filter(context)).head(LISTED).to_dicts(),
        more_suppliers=len(suppliers) > LISTED,
        earlier=_describe_earlier(still_open, chosen["_series"]),
        earlier_count=len(still_open),
        history=context.state.decisions.history(view.run.number, DECISIONS_LISTED),
        status=planning_status() if view.stale else None,
    )


def _sum_by_supplier(view: RunView) -> pl.DataFrame:
    """A row for each supplier that has lines to review or approved ones, the most money at risk first."""
    items = view.require_orders().position.items
    lines = view.lines.lazy().with_columns(
        _value=pl.col("_quantity") * for_each_line(view, items.unit_cost, without_sales=np.nan),
        _minimum=for_each_line(view, items.supplier_minimum, without_sales=0),
        _waiting=TABS["review"],
        _approved=IS_APPROVED & (pl.col("_quantity") > 0),
    )
    waiting = pl.col("_waiting")
    approved = pl.col("_approved")
    approved_value = (pl.col("_value") * approved).sum()
    minimum = pl.max("_minimum")
    sums = lines.group_by(SUPPLIER).agg(
        waiting=waiting.sum(),
        approved=approved.sum(),
        waiting_value=(pl.col("_value") * waiting).sum(),
        approved_value=approved_value,
        at_risk=(pl.col("money_at_risk") * waiting).sum(),
        unmet_minimum=pl.when(approved.any(), approved_value < minimum).then(minimum),
    )
    with_lines = sums.collect().filter(pl.col("waiting") + pl.col("approved") > 0)
    return with_lines.sort("at_risk", "approved", "supplier", descending=[True, True, False])


def _describe_earlier(still_open: pl.DataFrame, series: pl.Series) -> list[dict[str, Any]]:
    """The first few orders of earlier runs that are for these series."""
    listed = still_open.filter(pl.col("item").is_in(series.implode())).head(LISTED)
    return [row | {"scope": json.loads(row["labels"])} for row in listed.to_dicts()]


def show_line(context: RequestContext) -> Response:
    """The reasons for one line, with the stock that its quantity, or one that is being typed, would give."""
    view = context.view
    orders = view.require_orders()
    context.check_same_run()
    series = max(context.integer("series"), 0)
    found = view.lines.filter(_series=series)
    if found.is_empty():
        raise InputError(Text("There is no such line."), Text("Reload the page."))
    line = found.row(0, named=True)
    quantity = max(context.number("quantity", line["_quantity"] or 0), 0)

    projection = orders.projection(view.run, view.mean, series, quantity)
    items = orders.position.items
    capacity = float(items.capacity[series]) if np.isfinite(items.capacity[series]) else None
    return context.page(
        "line.html",
        row=describe_line(view, line | {"_quantity": quantity}),
        stock=projected_stock(projection, capacity),
        arrival=_arrival_chart(projection),
        terms={"pack": float(items.pack_size[series]), "minimum": float(items.min_order[series]), "capacity": capacity},
        history=context.state.decisions.line_history(view.run.number, series),
    )


def _arrival_chart(projection: pl.DataFrame) -> charts.Chart:
    chances = {
        "type": "bar",
        "x": charts.days(projection["date"]),
        "y": charts.values(projection["arrival_chance"]),
        "name": t("Arrives"),
        "marker": {"color": charts.BLUE},
    }
    return charts.chart(
        [chances],
        height=250,
        xaxis={"nticks": min(len(projection), 5)},
        yaxis={"tickformat": ".0%", "hoverformat": ".0%"},
    )


def download_orders(context: RequestContext) -> Response:
    """The approved lines of any run, for one supplier or all; or the current run's proposals."""
    view = context.view
    run = context.integer("run", view.run.number)
    if context.text("what") == "proposed":
        name = f"orders-proposed-run{run}"
        table = view.require_orders().table
    else:
        name = f"orders-run{run}"
        table = approved_table(context.state.decisions, run).filter(supplier_filter(context))
        if table.is_empty():
            raise InputError(Text("There are no approved orders to download."), Text("Approve some lines first."))
    supplier = re.sub(r"[^\w.-]+", "-", context.text("supplier")).strip(".-")[:LONGEST_SUPPLIER]
    if supplier:
        name += f"-{supplier}"
    suffix = "csv" if context.text("format") == "csv" else "xlsx"
    return context.download(f"{name}.{suffix}", lambda path: write_orders(table, path))
