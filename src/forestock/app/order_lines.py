"""Which order lines a request means, and what a page shows of one. Expressions here are over `RunView.lines`."""

from typing import Any

import numpy as np
import polars as pl

from forestock.app.context import RequestContext
from forestock.app.run_view import RunView
from forestock.orders.network.tree import gathered
from forestock.views.text import split_terms
from forestock.workspace.order_book import PROPOSED
from forestock.workspace.proposals import EDITED, broken_constraints, overdrawn, purchase_costs

IS_WAITING = pl.col("_state").is_in([PROPOSED, EDITED])
TABS = {
    "review": IS_WAITING & ((pl.col("order") > 0) | (pl.col("_state") == EDITED)),
    "approved": ~IS_WAITING,
    "warnings": pl.col("warning").is_not_null() | pl.col("_is_asked"),
    "all": pl.lit(True),
}
NO_SUPPLIER = "\t"  # stands for it in an address; no label is only white space
SUPPLIER = pl.col("supplier").fill_null(NO_SUPPLIER)


def supplier_filter(context: RequestContext) -> pl.Expr:
    wanted = context.params.get("supplier")
    return SUPPLIER.eq(wanted) if wanted else pl.lit(True)


def line_filter(context: RequestContext) -> pl.Expr:
    """The lines of the chosen supplier that fit the search and the scope."""
    if not context.text("q") and not context.scope:
        return supplier_filter(context)
    index = context.view.run.index
    found = index.search(context.text("q")).series
    items = context.view.require_orders().position.items
    is_wanted = np.zeros(len(items), bool)
    is_wanted[np.intersect1d(found, index.members(context.scope), assume_unique=True)] = True
    # A warehouse fits if all that it supplies does, as when a product is searched for.
    is_wanted = gathered(items.source, np.where(items.sells, is_wanted, np.nan), np.fmin) > 0
    return supplier_filter(context) & pl.lit(for_each_line(context.view, is_wanted, without_sales=False))


def for_each_line(view: RunView, of_each_item: Any, without_sales: float | bool) -> pl.Series:
    """An array over the items, in the order of the lines. A stock row without sales gets the other value."""
    values = np.append(of_each_item, without_sales)  # such a row's series is -1, which picks the last
    return pl.Series(values[view.lines["_series"].to_numpy()], nan_to_null=True)


def describe_lines(view: RunView, lines: pl.DataFrame) -> list[dict[str, Any]]:
    """Each with the figures for the quantity that it has now, its warnings, and the constraints that it breaks."""
    items = view.require_orders().position.items
    rows = lines.with_columns(_is_waiting=IS_WAITING).to_dicts()
    differing = [row for row in rows if row["_series"] >= 0 and row["_extra"] != (row["order"] or 0)]
    if differing:
        figures = view.simulator.figures([row["_series"] for row in differing], [row["_extra"] for row in differing])
        for row, chance, cost in zip(differing, figures.chance_with, figures.cost, strict=True):
            row["stockout_chance_with"] = float(chance)
            row["expected_cost"] = None if row["expected_cost"] is None else float(cost)
            row["_broken"] = broken_constraints(items, row["_series"], row["_extra"], row["stock_on_arrival"])
        is_overdrawn = overdrawn(view.require_orders(), view.lines)
        for row in differing:
            if is_overdrawn[row["_series"]] and row["_extra"]:
                row["_broken"].append("more than the warehouse has")
    return [
        row
        | {
            "scope": {key: row[key] for key in view.run.history.keys},
            "is_series": 0 <= row["_series"] < len(view.run.history),
            "is_edited": row["_state"] == EDITED,
            "more": 0 if row["_is_waiting"] else max((row["order"] or 0) - row["_uncounted"], 0),
            "broken_constraints": row.get("_broken", []),
            "warnings": split_terms(row["warning"] or ""),
        }
        for row in rows
    ]


def sum_by_supplier(view: RunView) -> pl.DataFrame:
    """A row for each supplier, the most money at risk first."""
    items = view.require_orders().position.items
    lines = view.lines.lazy().with_columns(
        _cost=for_each_line(view, purchase_costs(items), without_sales=np.nan),
        _minimum=for_each_line(view, items.supplier_minimum, without_sales=0),
        _waiting=TABS["review"],
    )
    waiting = pl.col("_waiting")
    approved = pl.col("_approved") > 0
    approved_value = (pl.col("_cost") * pl.col("_approved")).sum()
    minimum = pl.max("_minimum")
    sums = lines.group_by(SUPPLIER).agg(
        waiting=waiting.sum(),
        approved=approved.sum(),
        waiting_value=(pl.col("_cost") * pl.col("_quantity") * waiting).sum(),
        approved_value=approved_value,
        at_risk=(pl.col("money_at_risk") * waiting).sum(),
        unmet_minimum=pl.when(approved.any(), approved_value < minimum).then(minimum),
    )
    return sums.collect().sort("at_risk", "approved", "supplier", descending=[True, True, False])


def totals_of(suppliers: pl.DataFrame) -> dict[str, Any]:
    return suppliers.drop("supplier").sum().row(0, named=True)
