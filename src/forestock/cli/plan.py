from typing import Unpack

import polars as pl

from forestock.cli.terminal import progress_bar, say, show_notes, show_outputs, show_table
from forestock.jobs.plan import plan
from forestock.options.orders import PlanOptions
from forestock.pipeline.scheduling import is_in_money
from forestock.views.network import brief_health, monthly_totals, warehouses
from forestock.views.orders import brief, headline


def run(sales: list[str], **options: Unpack[PlanOptions]) -> None:
    options.setdefault("out", "orders.csv")
    with progress_bar() as progress:
        result = plan(sales, progress=progress, **options)
    show_notes(result.name, result.notes)
    show_table(brief(result.table), most=8)
    say(headline(result.table))
    if "asked" in result.table.columns:
        say("\nWhat the warehouses send today:")
        show_table(warehouses(result.table))
    if len(result.moves):
        say("\nThe orders count on these transfers:")
        show_table(result.transfers(), most=8)
    if options.keys() & {"schedule", "by_month"}:
        say("\nThe schedule, " + ("at unit cost:" if is_in_money(result.network.items) else "in units:"))
        show_table(monthly_totals(result.by_month()), most=19)
    if "health" in options:
        say("\nStock health:")
        show_table(brief_health(result.health(options.get("by", "total"))))
    if "outbound" in options:
        sums = result.outbound().with_columns(today=pl.col("outbound") * (pl.col("date") == pl.min("date")))
        say(f"\nExpected outbound, for orders up to {sums['date'].max()!s}:")
        sums = sums.group_by("supplier").agg(pl.sum("today"), in_all=pl.sum("outbound"))
        show_table(sums.sort("in_all", "supplier", descending=[True, False]))
    show_outputs(options)
