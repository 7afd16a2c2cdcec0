"""Today's orders."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Unpack, cast

import numpy as np
import polars as pl

from forestock.arrays import Floats, mean
from forestock.demand.cleaning import prepare
from forestock.demand.distribution import Forecast
from forestock.demand.money import unit_prices
from forestock.demand.panel import Panel
from forestock.demand.reading import Sales
from forestock.jobs.blocks import read_or_run
from forestock.jobs.common import asked_horizon, job, write_changes
from forestock.jobs.fitting import check_fitting, checked_forecast, fit_or_load
from forestock.messages import InputError, Note, Progress, silent
from forestock.options import File
from forestock.options.orders import PlanOptions
from forestock.options.parsing import parse_options
from forestock.orders.arrivals import periods_to_cover
from forestock.orders.outbound import outbound
from forestock.orders.plan import Plan, make_plan
from forestock.orders.planning import horizon_for
from forestock.orders.reading import OrderInputs, read_order_inputs
from forestock.orders.reading.supplied import as_forecast, read_supplied
from forestock.orders.settings import OrderSettings
from forestock.tables import Dialect, Source, read_table, write_table
from forestock.tables.calendar import Calendar
from forestock.tables.limits import check_size

if TYPE_CHECKING:
    from forestock.jobs.blocks.plan import BlockPlan


@dataclass(frozen=True)
class PlanResult:
    """`table` is what --out writes."""

    sales: Sales
    plan: Plan

    @property
    def name(self) -> str:
        return self.sales.name

    @property
    def notes(self) -> list[Note]:
        return self.sales.notes

    @property
    def table(self) -> pl.DataFrame:
        return self.plan.table

    def projection(self, line: int, order: float | None = None) -> pl.DataFrame:
        """The projected stock of one line of the table, with its order or another."""
        return self.plan.projection(line, order)

    def outbound(self) -> pl.DataFrame:
        """What each supplier can expect to ship of each product, on each order date that the forecast reaches."""
        return outbound(self.plan)

    def __repr__(self) -> str:
        return "\n".join([*map(str, self.notes), repr(self.table)])


@job
def plan(sales: Source, *, progress: Progress = silent, **options: Unpack[PlanOptions]) -> "PlanResult | BlockPlan":
    """How much to order of each item today. The options are those of `forestock plan --help`, with _ for -."""
    options = parse_options(options, PlanOptions)
    check_fitting(sales, options)
    OrderSettings.of(options)
    if "stock" not in options:
        raise InputError(
            "An order depends on the stock, the lead time, the time until the next order, and an aim.",
            "Add, for instance: --stock stock.csv --lead-time 2 --review 7 --service-level 0.95. "
            "The stock file has the keys and on_hand.",
        )
    progress("Reading", 0)
    read = read_or_run("plan", sales, options, progress)
    result = _plan_whole(read, options, progress) if isinstance(read, Sales) else cast("BlockPlan", read)
    progress("Writing", 0.9)
    if "out" in options:
        write_orders(result.table, options["out"])
    if isinstance(result, PlanResult):
        if "outbound" in options:
            write_table(result.outbound(), options["outbound"])
        write_changes(result.notes, options)
        if "report" in options:
            from forestock.views.orders import write_report

            write_report(result, options["report"])
    return result


def _plan_whole(read: Sales, options: PlanOptions, progress: Progress) -> PlanResult:
    fitted = None
    if "load" in options:
        read, history, _, fitted = fit_or_load(read, options, progress)
    panel, notes = read.panel, read.notes
    labels, today = panel.series.select(panel.keys), panel.calendar.moved(panel.length)
    file = None
    if "forecast" in options:
        file = read_supplied(
            read_table(options["forecast"], Dialect.of(options).for_other_tables(), "the forecast"),
            labels,
            today,
            notes,
        )
    book = read_order_inputs(file.labels if file else labels, panel.series, today, OrderSettings.of(options), notes)
    horizon = max(horizon_for(book.position), asked_horizon(options, today.every) or 0)
    if "outbound" in options and "horizon" not in options:
        horizon += panel.grain.horizon // 2
    if fitted is None and file and file.covered() >= periods_to_cover(book.position).max():
        check_size(len(panel), 5 * horizon)
        history = prepare(panel, horizon, [], frozenset())
    elif fitted is None:
        _, history, _, fitted = fit_or_load(read, options | {"horizon": horizon}, progress)
    progress("Forecasting", 0.6)
    forecast = checked_forecast(read, history, fitted, options) if fitted else None
    if file:
        forecast = as_forecast(file, forecast, history.whole_units, notes)
    assert forecast is not None
    progress("Planning", 0.75)
    return PlanResult(read, plan_for(book, history, forecast, notes))


def plan_for(book: OrderInputs, history: Panel, forecast: Forecast, notes: list[Note]) -> Plan:
    """The plan from a forecast that is already made. The history gives the prices."""
    note_today(book.today, notes)
    return make_plan(book, forecast, history.series, selling_prices(history, len(forecast.mean)), notes)


def note_today(today: Calendar, notes: list[Note]) -> None:
    text = f"The order is placed at the start of {today.show(0)}, the first period after the sales."
    notes.append(Note("today", text))


def selling_prices(history: Panel, series: int) -> Floats | None:
    if found := unit_prices(history):
        return np.pad(mean(np.asarray(found[0], float)), (0, series - len(history)), constant_values=np.nan)
    return None


def write_orders(table: pl.DataFrame, path: File) -> None:
    """A workbook has a sheet for each supplier."""
    write_table(table, path, sheets="supplier" if table["supplier"].is_not_null().any() else None)
