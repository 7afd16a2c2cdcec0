"""Orders: review each line with its projected stock, edit, approve, and download for each supplier."""

import json
import re
from typing import Any

import numpy as np
import polars as pl
from starlette.responses import Response

from forestock.app.desk import Sheet
from forestock.app.visit import Visit
from forestock.jobs.plan import write_orders
from forestock.language import t, translated
from forestock.messages import InputError, count
from forestock.views import charts
from forestock.views.orders import projected_stock
from forestock.workspace import lines as book
from forestock.workspace.decisions import Conflict
from forestock.workspace.ordering import Orders

_APPROVED = pl.col("_state") == "approved"
TABS = {
    "review": ~_APPROVED & ((pl.col("_quantity") > 0) | (pl.col("order") > 0)),
    "approved": _APPROVED,
    "warnings": pl.col("warning").is_not_null(),
    "all": pl.lit(True),
}
NO_SUPPLIER = "\t"  # stands for it in an address; no label is only white space
LISTED = 12


def _orders(sheet: Sheet) -> Orders:
    if sheet.orders is None:
        raise InputError("An order depends on the stock.", "Add a stock file on the Start page, and run again.")
    return sheet.orders


def _of_supplier(visit: Visit) -> pl.Expr:
    wanted = visit.given.get("supplier")
    return pl.col("supplier").fill_null(NO_SUPPLIER) == wanted if wanted else pl.lit(True)


def _filter(visit: Visit) -> pl.Expr:
    found = _of_supplier(visit)
    if visit.text("q") or visit.scope:
        index, wanted = visit.sheet.run.index, np.zeros(len(visit.sheet.run.history) + 1, bool)
        wanted[np.intersect1d(index.search(visit.text("q"))[1], index.members(visit.scope), True)] = True
        found &= pl.lit(pl.Series(wanted[visit.sheet.lines["_series"].to_numpy()]))
    return found


def _tab(visit: Visit) -> str:
    return visit.text("tab") if visit.text("tab") in TABS else "review"


def _described(sheet: Sheet, row: dict[str, Any]) -> dict[str, Any]:
    items, series, own = _orders(sheet).position.items, row["_series"], row["_quantity"] != row["order"]
    faults = book.faults(items, series, row["_quantity"], row["stock_on_arrival"]) if own else []
    return row | {"scope": {key: row[key] for key in sheet.run.history.keys}, "faults": faults, "own": own}


def show(visit: Visit) -> Response:
    planning = visit.desk.watch("orders")
    sheet = visit.sheet
    if not (orders := sheet.orders):
        return visit.page("no_orders.html", sheet=sheet)
    lines, chosen, tab = sheet.lines.lazy(), _filter(visit), _tab(visit)
    cost = pl.Series(
        np.r_[orders.position.items.unit_cost, np.nan][sheet.lines["_series"].to_numpy()], nan_to_null=True
    )
    lines = lines.with_columns(
        _value=pl.col("_quantity") * cost, _chosen=chosen, **{f"_{n}": e for n, e in TABS.items()}
    )
    waiting, approved, value = pl.col("_review"), _APPROVED & (pl.col("_quantity") > 0), pl.col("_value")
    sums = {"waiting": waiting.sum(), "approved": approved.sum(), "waiting_value": (value * waiting).sum()}
    sums |= {"approved_value": (value * approved).sum(), "at_risk": (pl.col("money_at_risk") * waiting).sum()}
    least = pl.Series(np.r_[orders.position.items.supplier_minimum, 0][sheet.lines["_series"].to_numpy()])
    lines = lines.with_columns(_least=least).collect().lazy()
    sums["short_of"] = pl.when(approved.any(), sums["approved_value"] < pl.max("_least")).then(pl.max("_least"))
    counts = (
        lines.filter("_chosen")
        .select(pl.col(f"_{name}").sum().alias(name) for name in TABS)
        .collect()
        .row(0, named=True)
    )
    paging = visit.paging(counts[tab], 25)
    rows = lines.filter("_chosen", f"_{tab}").slice(paging.skip, paging.size).collect().to_dicts()
    suppliers = lines.group_by(pl.col("supplier").fill_null(NO_SUPPLIER)).agg(**sums).collect()
    suppliers = suppliers.filter(pl.col("waiting") + pl.col("approved") > 0).sort(
        "at_risk", "approved", "supplier", descending=[True, True, False]
    )
    earlier = orders.approved.filter(status="open")
    return visit.page(
        "orders.html",
        sheet=sheet,
        orders=orders,
        tab=tab,
        counts=counts,
        paging=paging,
        rows=[_described(sheet, row) for row in rows],
        sums=suppliers.drop("supplier").sum().row(0, named=True),
        names=sorted(suppliers["supplier"].head(500)),
        suppliers=suppliers.filter(_of_supplier(visit)).head(LISTED).to_dicts(),
        more_suppliers=len(suppliers) > LISTED,
        earlier=[
            row | {"scope": json.loads(row["labels"])} for row in _matching(visit, earlier).head(LISTED).to_dicts()
        ],
        earlier_count=len(earlier),
        history=visit.desk.decisions.history(sheet.run.number, 6),
        status=planning() if sheet.stale else None,
    )


def _matching(visit: Visit, earlier: pl.DataFrame) -> pl.DataFrame:
    items = visit.sheet.lines.filter(_filter(visit))["_series"]
    return earlier.filter(pl.col("item").is_in(items.implode()))


def line(visit: Visit) -> Response:
    sheet, orders = visit.sheet, _orders(visit.sheet)
    _check_run(visit)
    if (found := sheet.lines.filter(_series=(series := max(int(visit.number("series")), 0)))).is_empty():
        raise InputError("There is no such line.", "Reload the page.")
    quantity = max(visit.number("quantity", found["_quantity"][0] or 0), 0)
    row = _described(sheet, found.row(0, named=True) | {"_quantity": quantity})
    projection, items = orders.projection(sheet.run, sheet.mean, series, quantity), orders.position.items
    capacity = float(items.capacity[series]) if np.isfinite(items.capacity[series]) else None
    chances: charts.Chart = {
        "type": "bar",
        "x": charts.days(projection["date"]),
        "y": charts.values(projection["arrival_chance"]),
    }
    chances |= {"name": t("Arrives"), "marker": {"color": charts.BLUE}}
    return visit.page(
        "line.html",
        sheet=sheet,
        row=row,
        stock=projected_stock(projection, capacity),
        arrival=charts.chart(
            [chances], 250, xaxis={"nticks": min(len(projection), 5)}, yaxis={"tickformat": ".0%", "hoverformat": ".0%"}
        ),
        terms={"pack": float(items.pack_size[series]), "minimum": float(items.min_order[series]), "capacity": capacity},
        history=visit.desk.decisions.line_history(sheet.run.number, series),
    )


def _check_run(visit: Visit) -> None:
    if visit.number("run") != visit.sheet.run.number:
        raise Conflict("A new run has come while this page was open.", "Nothing was changed. Reload the page.")


def decide(visit: Visit) -> Response:
    """The form has `quantity.N` and `was.N` for each line shown, and `pick.N` for those that are ticked."""
    sheet, orders, name, action = visit.sheet, _orders(visit.sheet), visit.name, visit.text("action")
    _check_run(visit)
    shown = [int(found[1]) for field in visit.given if (found := re.fullmatch(r"was\.(\d{1,9})", field))]
    picked = [series for series in shown if f"pick.{series}" in visit.given]
    typed = {
        series: visit.number(f"quantity.{series}", -1)
        for series in shown
        if visit.text(f"quantity.{series}") or series in picked
    }
    edited = [
        series for series in typed if not visit.text(f"was.{series}") or typed[series] != visit.number(f"was.{series}")
    ]
    is_picked, is_edited = (pl.col("_series").is_in(one) for one in (picked, edited))
    if action == "approve-all":
        if sheet.stale or visit.number("revision") != orders.revision:
            raise Conflict(
                "The orders were planned again while this page was open.", "Nothing was changed. Reload the page."
            )
        is_picked = is_edited | (_filter(visit) & TABS["review"])
    if action != "save" and not sheet.lines.select(is_picked.any()).item():
        raise InputError("No line is ticked.", "Tick the lines that you mean.")
    settles = is_picked & (action in ("approve", "approve-all"))
    lines = sheet.lines.with_columns(_settles=settles).filter(is_edited | (is_picked & (action != "save")))
    # A line that someone approved after this page was shown is caught by `seen`, which names them.
    quantity = pl.col("_series").replace_strict(typed, default=pl.col("_quantity"), return_dtype=pl.Float64)
    lines = lines.with_columns(
        _quantity=quantity, _state=pl.when("_settles").then(pl.lit("approved")).otherwise(pl.lit("edited"))
    )
    if lines.is_empty():
        return visit.done(t("Nothing was changed."))
    word = {"save": "edited", "reopen": "reopened"}.get(action, "approved")
    book.record(visit.desk.decisions, sheet.run, lines, word, name, int(visit.number("seen")))
    visit.desk.warm()
    number = translated(count(int(lines["_settles"].sum()) or len(lines), "line"))
    said = {
        "edited": t("{} saved.", number),
        "reopened": t("{} opened again.", number),
        "approved": t("{} approved.", number),
    }[word]
    broken = sum(bool(_described(sheet, row)["faults"]) for row in lines.filter(is_edited).to_dicts())
    return visit.done(said + (" " + t("Quantities that break a constraint: {}.", broken) if broken else ""))


def received(visit: Visit) -> Response:
    run, series, seen = (int(visit.number(name)) for name in ("run", "series", "seen"))
    book.mark_received(visit.desk.decisions, run, series, visit.name, seen)
    return visit.done(t("The order no longer counts as open."))


def download(visit: Visit) -> Response:
    sheet = visit.sheet
    run = int(visit.number("run", sheet.run.number))
    if visit.text("what") == "proposed":
        table = _orders(sheet).table
    elif (table := book.approved_table(visit.desk.decisions, run).filter(_of_supplier(visit))).is_empty():
        raise InputError("There are no approved orders to download.", "Approve some lines first.")
    supplier = re.sub(r"[^\w.-]+", "-", visit.text("supplier")).strip(".-")[:60]
    name = "-".join(filter(None, ["orders", "proposed" * (visit.text("what") == "proposed"), f"run{run}", supplier]))
    return visit.download(
        f"{name}.{'csv' if visit.text('format') == 'csv' else 'xlsx'}", lambda path: write_orders(table, path)
    )
