"""The report of a plan: what to order, what needs a look, and how the stock should run."""

import polars as pl

from forestock.language import t
from forestock.messages import count
from forestock.options import File
from forestock.orders.plan import keys_of
from forestock.pipeline.planning import Plan
from forestock.views import charts
from forestock.views.network import health_section, network_section, schedule_section
from forestock.views.page import write_page
from forestock.views.text import filled_columns, number

CHARTED, WARNED, LISTED = 8, 15, 200


def brief(table: pl.DataFrame) -> pl.DataFrame:
    """The columns that a planner reads first, less those that are empty."""
    shown = (
        "supplier",
        "order",
        "^asked$",
        "^transfer$",
        "arrives",
        "on_hand",
        "on_order",
        "demand",
        "stockout_chance_without",
    )
    table = table.select(
        *keys_of(table),
        pl.col("^name$").exclude(keys_of(table)),
        *shown,
        "service_level",
        "money_at_risk",
        "constraint",
        "warning",
    )
    return filled_columns(table)


def headline(table: pl.DataFrame) -> str:
    ordered, value = table.filter(pl.col("order") > 0), table["order_value"].sum()
    kinds = table["warning"].str.split("; ").explode().drop_nulls().value_counts().sort("count", "warning").reverse()
    warned = ", ".join(f"{warning} ({lines:,})" for warning, lines in kinds.rows())
    return (
        f"Order {len(ordered):,} of {count(len(table), 'item')}"
        + (f", for {number(float(value))}." if value else ".")
        + (f" Warnings: {warned}." if warned else "")
    )


def projected_stock(projection: pl.DataFrame, capacity: float | None = None) -> charts.Chart:
    """The median stock with the order inside its 80% range, and without the order."""
    dates, edge = charts.days(projection["date"]), {"line": {"width": 0}}
    mode = "lines" if len(dates) > 1 else "markers"
    traces = [
        charts.line("p10", dates, projection["p10"], charts.BLUE, showlegend=False) | edge,
        charts.line(
            t("80% range"), dates, projection["p90"], charts.BLUE, fill="tonexty", fillcolor="rgba(26,111,181,.16)"
        )
        | edge,
        charts.line(t("With the order"), dates, projection["p50"], charts.BLUE, mode=mode),
        charts.line(t("Without it"), dates, projection["without_order"], charts.ORANGE, mode=mode),
    ]
    if capacity is not None:
        traces.append(charts.line(t("Capacity"), dates, [capacity] * len(dates), charts.GREY, mode=mode))
    return charts.chart(traces, 250, showlegend=True, xaxis={"nticks": min(len(dates), 7)})


def write_report(plan: Plan, path: File, by: list[str]) -> None:
    """`by` groups the health of the stock."""
    table = plan.table
    keys = keys_of(table)
    top = []
    for line, row in enumerate(table.head(CHARTED).filter(pl.col("money_at_risk").is_not_null()).iter_rows(named=True)):
        capacity = float(plan.network.items.capacity[plan.places[line]])
        figure = projected_stock(plan.projection(line), capacity if capacity < float("inf") else None)
        top.append((" / ".join(row[key] for key in keys) or t("All sales"), row, figure))
    ordered = table.filter(pl.col("order") > 0)
    suppliers = ordered.group_by("supplier").agg(
        pl.len().alias("lines"), pl.sum("order", "order_value", "money_at_risk")
    )
    suppliers = suppliers.sort("money_at_risk", "supplier", descending=[True, False])
    warned = table.filter(pl.col("warning").is_not_null()).sort("need", descending=True, maintain_order=True)
    write_page(
        "orders.html",
        path,
        source=plan.name,
        notes=plan.notes,
        date=plan.today.show(0),
        lines=len(table),
        ordered=len(ordered),
        value=table["order_value"].sum(),
        at_risk=table["money_at_risk"].sum(),
        out_without=table["stockout_chance_without"].filter(table["order"].is_not_null()).sum(),
        out_with=table["stockout_chance_with"].filter(table["order"].is_not_null()).sum(),
        top=top,
        network=network_section(plan),
        transfers=plan.transfers().head(LISTED) if len(plan.moves) else None,
        schedule=schedule_section(plan),
        health=health_section(plan, by),
        suppliers=suppliers.drop([] if table["order_value"].sum() else "order_value").head(LISTED),
        named=table["supplier"].count(),
        warned=warned.select(*keys, "order", "need", "constraint", "warning").head(WARNED),
        warnings=len(warned),
        table=brief(ordered.drop("warning").with_columns(warning=None)).head(LISTED),
    )
