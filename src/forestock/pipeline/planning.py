"""The planning stage: from the stock and a forecast to a line for each item."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints
from forestock.demand.panel import Panel
from forestock.demand.reading import Sales
from forestock.messages import InputError, Note, Text
from forestock.options import File, Names, names
from forestock.orders import plan as lines
from forestock.orders.items import Position
from forestock.orders.network.correlation import correlation_across_stores
from forestock.orders.network.tree import trees_of
from forestock.orders.planning import horizon_for
from forestock.orders.reading import OrderInputs, read_order_inputs
from forestock.orders.reading.warehouses import number_products
from forestock.orders.settings import OrderSettings
from forestock.orders.transfers import Transfers, after_transfers
from forestock.pipeline.choosing import Explained, choose_and_explain, shelves_of
from forestock.pipeline.forecasting import Demand, average_prices
from forestock.pipeline.health import Health
from forestock.pipeline.reading import Pipeline
from forestock.pipeline.result import Result
from forestock.pipeline.scheduling import Outset, Schedule, make_schedule
from forestock.pipeline.split import SplitForecast
from forestock.pipeline.transferring import choose_transfers
from forestock.scale.workers import Workers
from forestock.tables import roles, write_table
from forestock.tables.calendar import Calendar
from forestock.tables.changes import changes


@dataclass(frozen=True)
class Plan(Result):
    """Today's orders. `table` is what --out writes."""

    name: str  # of the sales
    notes: list[Note]
    today: Calendar
    inputs: OrderInputs
    attributes: pl.DataFrame  # the keys and attributes of the series
    network: Position  # of all items, warehouses too, once the transfers have left
    forecast: SplitForecast
    decision: Explained
    moves: Transfers
    table: pl.DataFrame  # the most money at risk first
    places: Ints  # the item of each line, or -1 for a stock row that is not planned
    sales: Sales | None = None  # if they are held whole
    horizon: int | None = None  # of the schedule, if one was asked for
    played: Schedule | None = None  # if the job has played it already
    unsold: Floats | None = None  # for each series, the periods since its last sale

    @property
    def position(self) -> Position:
        """Of the items that are series."""
        return self.network.take(np.flatnonzero(self.network.items.sells))

    @property
    def items(self) -> Ints:
        """The series of each line, or -1 if it has no sales."""
        return np.where(self.places < len(self.forecast), self.places, -1)

    def projection(self, line: int, order: float | None = None) -> pl.DataFrame:
        """The projected stock of one line of the table, with its order or another."""
        item = int(self.places[line])
        if item < 0:
            cause = Text("This line has no sales, so its stock cannot be projected.")
            raise InputError(cause, Text("Choose another line."))
        order = (self.table["order"][line] or 0) if order is None else order
        return project_item(self.network, self.forecast, self.today, item, order)

    def transfers(self) -> pl.DataFrame:
        """The moves between stores that today's orders count on."""
        return lines.list_transfers(self.inputs.stock.labels, self.today, self.network, self.moves)

    def schedule(self) -> pl.DataFrame:
        """Each order from today's on, as far as the horizon reaches."""
        return self._schedule.orders

    def outbound(self) -> pl.DataFrame:
        """The same, as what each supplier or warehouse ships of each product on each order date."""
        return self._schedule.outbound

    def by_month(self) -> pl.DataFrame:
        """The schedule's purchases, receipts, closing stock and cash due, with their ranges."""
        return self._schedule.by_month

    def health(self, by: Names = ()) -> pl.DataFrame:
        """Excess, dead and expiring stock: for each item, for each group of these keys and attributes, or "total"."""
        return self._health.by(names(by))

    def outset(self) -> Outset:
        """Where the schedule starts."""
        stock = self.inputs.stock
        rows = np.flatnonzero(stock.listed | self.network.items.is_warehouse)
        groups = roles.having(self.attributes.select(pl.col(pl.String)).columns, "group")
        category = self.attributes[groups[0]] if groups else pl.Series([], dtype=pl.String)
        return Outset(
            self.today,
            self.network.take(rows),
            orders=(self.decision.choice.order * stock.listed)[rows],
            labels=pl.DataFrame([*stock.labels, stock.supplier])[rows],
            category=lines.attribute_of_items(category, self.network).gather(rows),
        )

    @cached_property
    def _schedule(self) -> Schedule:
        return self.played or make_schedule(Workers(), self.outset(), self.forecast, self.horizon)

    @cached_property
    def _health(self) -> Health:
        if self.unsold is None:
            raise InputError(
                Text("Sales of this size are read for their last dates only on request."),
                Text("Plan again with --health."),
            )
        before_transfers = replace(self.inputs.position, items=self.network.items)
        before_transfers = before_transfers.with_items(on_hand=self.inputs.position.items.on_hand)
        figures = self.decision.figures
        return Health.of(self.inputs, before_transfers, self.forecast.mean, figures, self.unsold, self.attributes)

    def changes(self) -> pl.DataFrame:
        """The rows that reading and cleaning touched."""
        return changes(self.notes)

    def __repr__(self) -> str:
        return "\n".join([*map(str, self.notes), repr(self.table)])


def today_of(panel: Panel) -> Calendar:
    """Period 0 is the first after the sales."""
    return panel.calendar.moved(panel.length)


def project_item(network: Position, forecast: SplitForecast, today: Calendar, item: int, order: float) -> pl.DataFrame:
    """Its stock with this order. That of a warehouse depends on all of its tree."""
    rows: Ints = np.array([item])
    if network.items.is_warehouse[item]:
        rows = trees_of(network.items.source, rows)
    return lines.project_stock(*shelves_of(network, forecast, rows).open(), today, order, rows.tolist().index(item))


def read_stock_and_orders(
    pipeline: Pipeline, settings: OrderSettings, labels: pl.DataFrame | None = None
) -> OrderInputs:
    """An item for each series or, with `labels`, for each of those; they begin with the series."""
    outline = pipeline.outline
    labels = outline.series.select(outline.keys) if labels is None else labels
    inputs = read_order_inputs(labels, outline.series, today_of(outline), settings, pipeline.notes)
    return replace(inputs, position=replace(inputs.position, correlation=correlation_before(pipeline, outline.length)))


def correlation_before(pipeline: Pipeline, cutoff: int) -> float:
    """Of a product's demand across stores, in the sample's last year before this period."""
    if not roles.having(pipeline.outline.keys, "location"):
        return 0.0
    panel = pipeline.sample.open().sales.panel
    sales = panel.sales[:, max(cutoff - panel.grain.year, 0) : cutoff]
    return correlation_across_stores(sales, number_products(panel.series.select(panel.keys)), panel.grain.week)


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
    """The forecast has a series for each item that sells."""
    today = inputs.today
    position = inputs.position
    notes += lines.note_assumptions(position, today, forecast.mean.shape[1], goods.prices is not None)
    notes += lines.note_network(inputs)
    prices = None if goods.prices is None else lines.padded(goods.prices, len(forecast))
    position = replace(position, items=position.items.completed(forecast.whole_units, forecast.mean.mean(1), prices))
    moves = choose_transfers(workers, position, forecast)
    network = after_transfers(position, moves) if len(moves) else position
    decision = choose_and_explain(workers, network, forecast)
    labels = lines.label_lines(inputs, goods.series)
    table = lines.make_lines(labels, today, inputs.warnings, position, decision.choice, decision.figures, moves)
    notes += lines.note_conflicts(inputs, decision.choice)
    table, places = lines.sort_lines(table, inputs.stock.unsold_items)
    return Plan(
        goods.name, notes, today, inputs, goods.series, network, forecast.pinned(), decision, moves, table, places
    )


def write_orders(table: pl.DataFrame, path: File) -> None:
    """A workbook has a sheet for each supplier."""
    write_table(table, path, sheets="supplier" if table["supplier"].is_not_null().any() else None)
