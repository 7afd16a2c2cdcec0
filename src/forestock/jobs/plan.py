"""Today's orders."""

from collections.abc import Callable
from functools import partial
from typing import Unpack

import numpy as np
import polars as pl

from forestock.jobs.common import job, sales_job
from forestock.messages import InputError, Progress, Text, silent
from forestock.options import names
from forestock.options.orders import PlanOptions
from forestock.options.parsing import parse_options
from forestock.orders.settings import OrderSettings
from forestock.pipeline.ordering import PlanSettings, make_plan
from forestock.pipeline.planning import Plan, write_orders
from forestock.pipeline.reading import open_pipeline
from forestock.pipeline.settings import ModelSettings, with_saved_reading
from forestock.tables import Source, write_table


@job
def plan(sales: Source, *, progress: Progress = silent, **given: Unpack[PlanOptions]) -> Plan:
    """How much to order of each item today. The options are those of `forestock plan --help`, with _ for -."""
    options = parse_options(given, PlanOptions)
    model = ModelSettings.of(options, progress)
    options = with_saved_reading(options)
    source, outputs = sales_job("plan", sales, options, progress)
    settings = PlanSettings(
        model,
        OrderSettings.of(options),
        options.get("forecast"),
        shows_later_orders=bool(outputs.keys() & {"schedule", "by_month", "outbound"}),
        shows_health=bool(outputs.keys() & {"health", "report"}),
    )
    if "by" in options and not settings.shows_health:
        raise InputError(Text("--by groups the health of the stock."), Text("Add --health or --report."))
    if settings.orders.stock is None:
        raise InputError(
            Text("An order depends on the stock, the lead time, the time until the next order, and an aim."),
            Text(
                "Add, for instance: --stock stock.csv --lead-time 2 --review 7 --service-level 0.95. "
                "The stock file has the keys and on_hand."
            ),
        )

    with open_pipeline(source) as pipeline:
        result = make_plan(pipeline, settings)
        progress("Writing", 0.9)
        if "transfers" in outputs and np.isnan(result.network.items.transfer_cost).all():
            raise InputError(Text("A transfer is proposed only where it pays."), Text("Give --transfer-cost."))
        views: dict[str, Callable[[], pl.DataFrame]] = {
            "schedule": result.schedule,
            "by_month": result.by_month,
            "outbound": result.outbound,
            "transfers": result.transfers,
            "health": partial(result.health, options.get("by", ())),
        }
        tables = {name: view() for name, view in views.items() if name in outputs}  # before anything is written
        if "out" in outputs:
            write_orders(result.table, outputs["out"])
        for name, table in tables.items():
            write_table(table, outputs[name])
        if "changes" in outputs:
            pipeline.write_changes(outputs["changes"])
    if "report" in outputs:
        from forestock.views.orders import write_report

        write_report(result, outputs["report"], names(options.get("by")))
    return result
