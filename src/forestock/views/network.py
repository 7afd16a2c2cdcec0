"""What a plan's report shows of the network, of the schedule and of the stock's health."""

from typing import Any

import numpy as np
import polars as pl

from forestock.language import t
from forestock.pipeline.planning import Plan
from forestock.pipeline.scheduling import is_in_money
from forestock.tables import roles
from forestock.views import charts
from forestock.views.page import heading
from forestock.views.text import filled_columns

PLACES = 12  # so many suppliers and stores are drawn, and the others as one
LISTED = 15
NODE_HEIGHT = 26  # pixels, with its gap
FULL, SHORT = "rgba(26,111,181,.25)", "rgba(217,130,43,.45)"


def warehouses(lines: pl.DataFrame) -> pl.DataFrame:
    """A row for each: what its stores asked for today, and what they are sent."""
    drawn = lines.filter(pl.col("asked").is_not_null())
    is_short = pl.col("order") < pl.col("asked")
    sums = drawn.group_by(warehouse="supplier").agg(
        lines=(pl.col("asked") > 0).sum(), lines_short=is_short.sum(), asked=pl.sum("asked"), sent=pl.sum("order")
    )
    return sums.sort("lines_short", "warehouse", descending=[True, False])


def flows(plan: Plan) -> charts.Chart | None:
    """Today's orders along each lane. One that gets less than it asked for is orange."""
    stock, items, choice = plan.inputs.stock, plan.network.items, plan.decision.choice
    place = stock.labels[roles.having(stock.labels.columns, "location")[0]]
    worth = np.nan_to_num(items.unit_cost) if np.isfinite(items.unit_cost).all() and is_in_money(items) else 1
    columns = {
        "source": stock.supplier.fill_null(t("Suppliers")),
        "target": place,
        "value": choice.order * worth,
        "is_short": items.is_drawn & (choice.order < choice.asked),
    }
    lanes = pl.DataFrame(columns).filter(pl.Series(stock.listed), pl.col("value") > 0)
    if lanes.is_empty():
        return None
    warehouses = place.filter(items.is_warehouse).unique().implode()
    for end, others in (("source", t("Other suppliers")), ("target", t("Other stores"))):
        sizes = lanes.filter(~pl.col(end).is_in(warehouses)).group_by(end).agg(pl.sum("value"))
        is_drawn = pl.col(end).is_in(sizes.sort(-pl.col("value"), end)[end].head(PLACES).implode())
        named = pl.when(is_drawn | pl.col(end).is_in(warehouses)).then(end).otherwise(pl.lit(others))
        lanes = lanes.with_columns(named.alias(end))
    lanes = lanes.group_by("source", "target").agg(pl.sum("value"), pl.any("is_short")).sort("source", "target")

    names = pl.concat([lanes["source"], lanes["target"]]).unique(maintain_order=True).to_list()
    trace = {
        "type": "sankey",
        "valueformat": ",.0f",
        "node": {"label": [charts.label(name) for name in names], "color": charts.INK, "pad": 12, "thickness": 10},
        "link": {
            "source": [names.index(name) for name in lanes["source"]],
            "target": [names.index(name) for name in lanes["target"]],
            "value": charts.values(lanes["value"]),
            "color": [SHORT if is_short else FULL for is_short in lanes["is_short"]],
        },
    }
    return charts.chart([trace], 120 + NODE_HEIGHT * lanes["target"].n_unique(), hovermode="closest")


def network_section(plan: Plan) -> dict[str, Any] | None:
    if "asked" not in plan.table.columns:
        return None
    return {"flows": flows(plan), "warehouses": warehouses(plan.table).head(LISTED)}


def schedule_section(plan: Plan) -> dict[str, Any] | None:
    """Only if the job has played a schedule."""
    if plan.played is None:
        return None
    months = plan.by_month()
    total = months.filter(level="total")
    by_supplier = months.filter(level="supplier").group_by("supplier").agg(pl.sum("purchases", "receipts", "cash_due"))
    return {
        "is_in_money": is_in_money(plan.network.items),
        "charts": {heading(name): _with_range(total, name) for name in ("purchases", "closing_stock", "cash_due")},
        "months": monthly_totals(months),
        "suppliers": by_supplier.sort(-pl.col("purchases"), "supplier").head(LISTED),
    }


def monthly_totals(by_month: pl.DataFrame) -> pl.DataFrame:
    month = pl.col("month").dt.strftime("%Y-%m")
    return by_month.filter(level="total").select(month, "purchases", "receipts", "closing_stock", "cash_due")


def _with_range(total: pl.DataFrame, name: str) -> charts.Chart:
    figure = total[name]
    bars = {
        "type": "bar",
        "name": heading(name),
        "x": total["month"].dt.strftime("%Y-%m").to_list(),
        "y": charts.values(figure),
        "marker": {"color": charts.BLUE},
        "error_y": {
            "array": charts.values(total[f"{name}_p90"] - figure),
            "arrayminus": charts.values(figure - total[f"{name}_p10"]),
            "color": charts.INK,
            "thickness": 1,
        },
    }
    return charts.chart([bars], xaxis={"type": "category"})


def brief_health(table: pl.DataFrame) -> pl.DataFrame:
    """In money if there are costs, and otherwise in units."""
    amounts = ["on_hand", "excess", "dead", "expiring"]
    return filled_columns(table.drop(amounts) if table["on_hand_value"].count() else table)


def health_section(plan: Plan, by: list[str]) -> dict[str, Any]:
    groups = plan.health(by)
    if not by:
        groups = groups.filter(pl.sum_horizontal("excess", "dead", "expiring") > 0)
    return {"total": brief_health(plan.health("total")), "groups": brief_health(groups.head(LISTED))}
