"""A plan in blocks. The stock and the lead times are read once, and a budget is shared over all blocks."""

from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

import numpy as np
import polars as pl

from forestock.demand.distribution import Forecast
from forestock.jobs.blocks.common import (
    check_blocks,
    compared,
    fit_sample,
    join_files,
    merged,
    needs,
    parts,
    ready,
    told,
)
from forestock.jobs.common import asked_horizon
from forestock.jobs.plan import note_today, selling_prices
from forestock.messages import Note
from forestock.orders import planning
from forestock.orders.items import Columns, Items, Lots, OpenOrders, Position
from forestock.orders.plan import completed, in_order, labels_of, lines
from forestock.orders.policy import Choice
from forestock.orders.reading import read_order_inputs, weekdays_of
from forestock.orders.settings import OrderSettings
from forestock.orders.shared import CostSteps, share
from forestock.scale.blocks import Blocks
from forestock.scale.layout import timeline_of
from forestock.scale.work import Work, plain
from forestock.scale.workers import Workers
from forestock.tables.calendar import Calendar

Table = TypeVar("Table", bound=Columns)


@dataclass(frozen=True)
class BlockPlan:
    name: str
    notes: list[Note]
    table: pl.DataFrame


def run(workers: Workers, layout: dict[str, Any]) -> BlockPlan:
    work, blocks = workers.work, len(layout["blocks"])
    book = workers.once(read_stock, "Reading the stock")
    fitted = workers.once(fit, "Fitting", needs(layout))
    if book["shared"]:  # which takes a second forecast, since keeping the first would take more room than the sales
        workers.run(weigh_block, blocks, "Weighing the orders", needs(layout))
        workers.once(share_out, "Sharing the budget")
    done = workers.run(plan_block, blocks, "Planning", needs(layout))
    check_blocks(workers, layout, done)
    last = workers.once(join, "Writing")
    notes = merged(layout, [*fitted["notes"], *book["notes"]], [one["notes"] for one in done]) + [
        Note(*note) for note in last
    ]
    return BlockPlan(layout["name"], notes, work.scan("orders").collect())


def _frame(table: Columns) -> pl.DataFrame:
    return pl.DataFrame(vars(table))


def _table(kind: type[Table], rows: pl.LazyFrame) -> Table:
    return kind(*(column.to_numpy(writable=True) for column in rows.select(one.name for one in fields(kind)).collect()))


def _today(work: Work) -> Calendar:
    timeline = timeline_of(work)
    return timeline.calendar.moved(timeline.stop)


def read_stock(work: Work, _: int) -> dict[str, Any]:
    notes: list[Note] = []
    series = work.scan("series").collect()
    labels = series.select(Blocks(work).plan["keys"])
    book = read_order_inputs(labels, series, _today(work), OrderSettings.of(work.options), notes)
    note_today(book.today, notes)
    position = book.position.take(np.arange(len(labels)))
    for name in ("items", "lots", "open"):
        work.write(_frame(getattr(position, name)), name)
    work.write(pl.DataFrame({"lanes": position.lanes}), "lanes")
    work.write(labels_of(book, series), "labels")
    work.write(pl.DataFrame(book.warnings), "warnings")
    work.write(book.stock.unsold_items, "strangers")
    return {
        "horizon": max(planning.horizon_for(position), asked_horizon(work.options, book.today.every) or 0),
        "shared": planning.is_shared(position),
        "upwards": bool(position.items.supplier_minimum.any()),
        "terms": [position.backorders, position.overflow_risk, position.budget],
        "notes": plain(notes),
    }


def fit(work: Work, _: int) -> dict[str, Any]:
    horizon = {} if "load" in work.options else {"horizon": work.result(read_stock)["horizon"]}
    return fit_sample(work, work.options | horizon)


def _block(work: Work, number: int) -> tuple[Position, Forecast, list[Note], slice, tuple[float, ...]]:
    read, history, _, fitted, ids = ready(work, number, work.result(fit))
    start, stop = Blocks(work).layout["blocks"][number]
    lots, open_ = (
        work.scan(name).with_columns(pl.col("item") - start).filter(pl.col("item").is_between(0, stop - start, "left"))
        for name in ("lots", "open")
    )
    position = Position(
        replace(_table(Items, work.scan("items")[start:stop]), series=np.argsort(ids)),
        _table(Lots, lots),
        _table(OpenOrders, open_),
        work.scan("lanes").collect().to_series().to_numpy(),
        weekdays_of(_today(work)),
        *work.result(read_stock)["terms"],
    )
    prices = selling_prices(history, len(history))
    demand = fitted.forecast(history)
    position, forecast = completed(position, demand, prices, _today(work), read.notes)
    return position, forecast, read.notes, slice(start, stop), compared(read, history, demand)


def weigh_block(work: Work, number: int) -> None:
    position, forecast, *_ = _block(work, number)
    choice, ladders = planning.weigh(position, forecast, work.result(read_stock)["upwards"])
    for name, table in {"terms": position.items, "choice": choice, "ladders": ladders}.items():
        work.write(_frame(table), name, number)


def share_out(work: Work, _: int) -> None:
    def whole(name: str) -> pl.LazyFrame:
        return pl.concat(parts(work, name, len(Blocks(work).layout["blocks"])))

    items, choice, ladders = (
        _table(Items, whole("terms")),
        _table(Choice, whole("choice")),
        _table(CostSteps, whole("ladders")),
    )
    work.write(_frame(share(items, choice, ladders, work.options.get("budget", np.inf))), "shared")


def plan_block(work: Work, number: int) -> dict[str, Any]:
    position, forecast, notes, rows, comparison = _block(work, number)
    if work.result(read_stock)["shared"]:
        choice = _table(Choice, work.scan("shared")[rows])
        figures = planning.explain(position, forecast, choice.order)
    else:
        choice, figures = planning.decide_and_explain(position, forecast)
    warnings = {column.name: column.to_numpy() for column in work.scan("warnings")[rows].collect()}
    work.write(
        lines(work.scan("labels")[rows].collect(), _today(work), warnings, position, choice, figures), "lines", number
    )
    return {"notes": told(work, number, notes), "compared": comparison}


def join(work: Work, _: int) -> list[tuple[str, str, str]]:
    notes: list[Note] = []
    table = pl.concat(parts(work, "lines", len(Blocks(work).layout["blocks"]))).collect()
    work.write(in_order(table, work.scan("strangers").collect(), notes)[0], "orders")
    join_files(work, ["changes"])
    return plain(notes)
