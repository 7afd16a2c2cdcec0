"""The planning stage: from the stock and a forecast to a line for each item."""

from dataclasses import dataclass, replace

import polars as pl

from forestock.arrays import Floats, Ints
from forestock.demand.panel import Panel
from forestock.demand.reading import Sales
from forestock.messages import InputError, Note, Text
from forestock.options import File
from forestock.orders import plan as lines
from forestock.orders.items import Position
from forestock.orders.outbound import expected_outbound
from forestock.orders.planning import horizon_for
from forestock.orders.reading import OrderInputs, read_order_inputs
from forestock.orders.settings import OrderSettings
from forestock.pipeline.choosing import choose_and_explain, shelves_of
from forestock.pipeline.forecasting import Demand, average_prices
from forestock.pipeline.reading import Pipeline
from forestock.pipeline.result import Result
from forestock.pipeline.split import SplitForecast
from forestock.scale.workers import Workers
from forestock.tables import write_table
from forestock.tables.calendar import Calendar
from forestock.tables.changes import changes


@dataclass(frozen=True)
class Plan(Result):
    """Today's orders. `table` is what --out writes."""

    name: str  # of the sales
    notes: list[Note]
    today: Calendar
    position: Position
    forecast: SplitForecast
    table: pl.DataFrame  # the most money at risk first
    items: Ints  # of each line, or -1 for a stock row without sales
    sales: Sales | None = None  # if they are held whole

    def projection(self, line: int, order: float | None = None) -> pl.DataFrame:
        """The projected stock of one line of the table, with its order or another."""
        item = self.items[[line]]
        if item[0] < 0:
            cause = Text("This line has no sales, so its stock cannot be projected.")
            raise InputError(cause, Text("Choose another line."))
        order = (self.table["order"][line] or 0) if order is None else order
        return lines.project_stock(*shelves_of(self.position, self.forecast, item).open(), self.today, order)

    def outbound(self) -> pl.DataFrame:
        """What each supplier can expect to ship of each product, on each order date that the forecast reaches."""
        return expected_outbound(self.table, self.items, self.position, self.forecast.mean, self.today)

    def changes(self) -> pl.DataFrame:
        """The rows that reading and cleaning touched."""
        return changes(self.notes)

    def __repr__(self) -> str:
        return "\n".join([*map(str, self.notes), repr(self.table)])


def today_of(panel: Panel) -> Calendar:
    """Period 0 is the first after the sales."""
    return panel.calendar.moved(panel.length)


def read_stock_and_orders(
    pipeline: Pipeline, settings: OrderSettings, labels: pl.DataFrame | None = None
) -> OrderInputs:
    """An item for each series or, with `labels`, for each of those; they begin with the series."""
    outline = pipeline.outline
    labels = outline.series.select(outline.keys) if labels is None else labels
    return read_order_inputs(labels, outline.series, today_of(outline), settings, pipeline.notes)


def order_horizon(pipeline: Pipeline, inputs: OrderInputs) -> int:
    """The periods that the orders depend on, or as many as were asked for, if that is more."""
    return max(horizon_for(inputs.position), pipeline.asked_horizon() or 0)


@dataclass(frozen=True)
class Goods:
    """What the sales tell of the items. A forecast from a file may have more items than these."""

    name: str  # of the sales
    series: pl.DataFrame  # the keys and attributes
    prices: Floats | None  # that each sells at


def goods_of(demand: Demand) -> Goods:
    prices = demand.prices()
    return Goods(demand.pipeline.name, demand.outline.series, average_prices(prices.ahead) if prices else None)


def plan_orders(
    workers: Workers, inputs: OrderInputs, goods: Goods, forecast: SplitForecast, notes: list[Note]
) -> Plan:
    """The forecast has a series for each item."""
    today = inputs.today
    position = inputs.position
    notes += lines.note_assumptions(position, today, forecast.mean.shape[1], goods.prices is not None)
    prices = None if goods.prices is None else lines.padded(goods.prices, len(forecast))
    position = replace(position, items=position.items.completed(forecast.whole_units, forecast.mean.mean(1), prices))
    decision = choose_and_explain(workers, position, forecast)
    labels = lines.label_lines(inputs, goods.series)
    table = lines.make_lines(labels, today, inputs.warnings, position, decision.choice, decision.figures)
    notes += lines.note_conflicts(inputs, decision.choice)
    table, items = lines.sort_lines(table, inputs.stock.unsold_items)
    return Plan(goods.name, notes, today, position, forecast.pinned(), table, items)


def write_orders(table: pl.DataFrame, path: File) -> None:
    """A workbook has a sheet for each supplier."""
    write_table(table, path, sheets="supplier" if table["supplier"].is_not_null().any() else None)
