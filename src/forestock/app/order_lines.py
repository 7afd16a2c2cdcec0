"""Which order lines a request means, and what a page shows of one. Expressions here are over `RunView.lines`."""

from typing import Any

import numpy as np
import polars as pl

from forestock.app.context import RequestContext
from forestock.app.run_view import RunView
from forestock.views.text import split_terms
from forestock.workspace.lines import broken_constraints

IS_APPROVED = pl.col("_state") == "approved"
TABS = {
    "review": ~IS_APPROVED & ((pl.col("_quantity") > 0) | (pl.col("order") > 0)),
    "approved": IS_APPROVED,
    "warnings": pl.col("warning").is_not_null(),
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
    is_wanted = np.zeros(len(index.panel), bool)
    is_wanted[np.intersect1d(found, index.members(context.scope), assume_unique=True)] = True
    return supplier_filter(context) & pl.lit(for_each_line(context.view, is_wanted, without_sales=False))


def for_each_line(view: RunView, of_each_series: Any, without_sales: float | bool) -> pl.Series:
    """An array over the series, in the order of the lines. A stock row without sales gets the other value."""
    values = np.append(of_each_series, without_sales)  # such a row's series is -1, which picks the last
    return pl.Series(values[view.lines["_series"].to_numpy()], nan_to_null=True)


def describe_line(view: RunView, line: dict[str, Any]) -> dict[str, Any]:
    """With its scope, its warnings, whether the quantity is a planner's own, and if so the constraints it breaks."""
    items = view.require_orders().position.items
    is_edited = line["_quantity"] != line["order"]
    broken = []
    if is_edited:
        broken = broken_constraints(items, line["_series"], line["_quantity"], line["stock_on_arrival"])
    return line | {
        "scope": {key: line[key] for key in view.run.history.keys},
        "is_edited": is_edited,
        "broken_constraints": broken,
        "warnings": split_terms(line["warning"] or ""),
    }
