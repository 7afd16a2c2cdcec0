"""Orders: today's proposals, each with its projected stock, and what is approved for each supplier."""

from typing import Any

import numpy as np
import polars as pl
from starlette.responses import Response

from forestock.app.context import RequestContext
from forestock.app.order_lines import TABS, describe_lines, line_filter, sum_by_supplier, supplier_filter, totals_of
from forestock.app.purchases import download_lines, supplier_condition
from forestock.language import t
from forestock.messages import InputError, Text
from forestock.pipeline.planning import today_of, write_orders
from forestock.tables import write_table
from forestock.views import charts
from forestock.views.network import warehouses
from forestock.views.orders import projected_stock
from forestock.workspace import log, order_book
from forestock.workspace.order_book import OPEN

LINES_ON_A_PAGE = 25
LISTED = 12  # suppliers
SUPPLIERS_IN_THE_MENU = 5000
DECISIONS_LISTED = 6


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
    suppliers = sum_by_supplier(view)
    with_lines = suppliers.filter(pl.col("waiting") + pl.col("approved") > 0)
    with log.transaction(view.space) as db:
        history = order_book.history(db, DECISIONS_LISTED)
        query = f"SELECT count(*) FROM purchase_orders WHERE state IN {OPEN}"
        (open_orders,) = db.execute(query).fetchone()
    return context.page(
        "orders.html",
        view=view,
        orders=view.orders,
        tab=tab,
        counts=counts,
        paging=paging,
        rows=describe_lines(view, on_page),
        sums=totals_of(suppliers),
        supplier_names=sorted(suppliers["supplier"].head(SUPPLIERS_IN_THE_MENU)),
        suppliers=with_lines.filter(supplier_filter(context)).head(LISTED).to_dicts(),
        more_suppliers=len(with_lines) > LISTED,
        open_orders=open_orders,
        asked=len(view.orders.settled.filter(status="asked")),
        warehouses=warehouses(view.orders.table).head(LISTED) if "asked" in view.lines.columns else None,
        listed=LINES_ON_A_PAGE,
        history=history,
        status=planning_status() if view.stale else None,
    )


def show_line(context: RequestContext) -> Response:
    """The reasons for one line, with the stock that its quantity would give."""
    view = context.view
    items = view.require_orders().position.items
    context.check_same_run()
    series = max(context.integer("series"), 0)
    found = view.lines.filter(_series=series)
    if found.is_empty():
        raise InputError(Text("There is no such line."), Text("Reload the page."))
    row: dict[str, Any] = describe_lines(view, found)[0]

    projection = view.simulator.projection(series, row["_extra"])
    capacity = float(items.capacity[series]) if np.isfinite(items.capacity[series]) else None
    with log.transaction(view.space) as db:
        history = order_book.line_history(db, view.todays.of([series])["id"])
    return context.page(
        "line.html",
        row=row,
        stock=projected_stock(projection, capacity),
        arrival=_arrival_chart(projection),
        terms={"pack": float(items.pack_size[series]), "minimum": float(items.min_order[series]), "capacity": capacity},
        history=history,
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
    """What was approved in one run or for today, from one supplier or all; or the current run's proposals."""
    view = context.view
    if context.text("what") == "transfers" and (transfers := view.require_orders().transfers) is not None:
        return context.download(f"transfers-run{view.run.number}.csv", lambda path: write_table(transfers, path))
    if context.text("what") == "proposed":
        table = view.require_orders().table.filter(supplier_filter(context))
        suffix = "csv" if context.text("format") == "csv" else "xlsx"
        return context.download(
            f"orders-proposed-run{view.run.number}.{suffix}", lambda path: write_orders(table, path)
        )
    of_supplier, suppliers = supplier_condition(context)
    if context.text("run"):
        run = context.integer("run")
        return download_lines(context, f"orders-run{run}", f"run = ? AND {of_supplier}", run, *suppliers)
    today = today_of(view.run.history).show(0)
    return download_lines(context, f"orders-{view.run.first_day}", f"ordered = ? AND {of_supplier}", today, *suppliers)
