"""The report of a replay: each policy in money, and service against stock."""

import polars as pl

from forestock.language import t, word
from forestock.options import File
from forestock.pipeline.replaying import ReplayResult
from forestock.views import charts
from forestock.views.page import write_page
from forestock.views.text import filled_columns


def headline(table: pl.DataFrame) -> str:
    """forestock, in the first row, against the cheaper rule."""
    ours, rule = table.row(0, named=True), table[1:].sort("cost", "stock").row(0, named=True)
    if ours["cost"] is not None and rule["cost"]:
        change = ours["cost"] / rule["cost"] - 1
        return t("forestock's cost is {} against the better rule, {}.", f"{change:+.1%}", word(rule["policy"]))
    if ours["service_level"] is None:
        return t("No order cycle was completed.")
    return t("forestock had no stock-out in {} of order cycles.", f"{ours['service_level']:.1%}")


def service_against_stock(curves: pl.DataFrame) -> charts.Chart:
    """Further up and to the left is better. The large marks are the settings that were asked for."""
    traces = []
    for colour, policy in zip(
        charts.PALETTE,
        curves.sort(pl.col("policy") != "forestock", "policy")["policy"].unique(maintain_order=True),
        strict=False,
    ):
        rows = curves.filter(policy=policy)
        sizes = [13 if setting is None else 6 for setting in rows["setting"]]
        more = {"mode": "lines+markers", "marker": {"color": colour, "size": sizes, "opacity": 1}}
        traces.append(charts.line(word(policy), charts.values(rows["stock"]), rows["fill_rate"], colour, **more))
    across = {"title": {"text": t("Units in stock, on average")}}
    up = {"title": {"text": t("Fill rate")}, "tickformat": ".1%", "hoverformat": ".2%", "rangemode": "normal"}
    return charts.chart(traces, 360, showlegend=True, hovermode="closest", xaxis=across, yaxis=up)


def tiers(result: ReplayResult) -> pl.DataFrame | None:
    """For a network, each policy's stock and its holding cost in the stores and in the warehouses."""
    table = result.tiers().select("policy", "tier", "stock", "holding_cost", "waste")
    return filled_columns(table) if table["tier"].n_unique() > 1 else None


def write_report(result: ReplayResult, path: File) -> None:
    table = result.table
    content = {"headline": headline(table), "curves": service_against_stock(result.curves())}
    shown = filled_columns(table)
    write_page(
        "replay.html", path, source=result.name, notes=result.notes, policies=shown, tiers=tiers(result), **content
    )
