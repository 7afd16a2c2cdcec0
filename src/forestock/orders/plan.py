"""The table of a plan: a line for each item, with the figures that justify its order."""

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints
from forestock.demand.distribution import Forecast
from forestock.messages import Note, Text, check_unused, count, some, span
from forestock.orders import arrivals
from forestock.orders.figures import Figures
from forestock.orders.items import Position
from forestock.orders.network.lots import DATED, lots_sent
from forestock.orders.network.planning import simulate_warehouse
from forestock.orders.planning import periods_needed
from forestock.orders.policy import CONSTRAINTS, Choice
from forestock.orders.reading import OrderInputs
from forestock.orders.reading.columns import listed
from forestock.orders.simulation import Deliveries, Demand, StockSimulation
from forestock.orders.transfers import Transfers
from forestock.tables import roles
from forestock.tables.calendar import Calendar
from forestock.tables.schema import SCHEMA

CONFLICT = "constraints conflict"
ITEM = "\0item"


def keys_of(table: pl.DataFrame) -> list[str]:
    return table.columns[: table.columns.index("supplier")]


def padded(prices: Floats, items: int) -> Floats:
    """Items without sales have no selling price."""
    return np.pad(prices, (0, items - len(prices)), constant_values=np.nan)


def note_assumptions(position: Position, today: Calendar, horizon: int, has_selling_prices: bool) -> list[Note]:
    """`horizon` is that of the forecast."""
    placed = Text("The order is placed at the start of {date}, the first period after the sales.", date=today.show(0))
    notes = [Note("today", placed)]
    needed = int(periods_needed(position).max())
    if needed > horizon:
        message = Text(
            "The forecast covers {covered} of the {needed} needed, so its end repeats.",
            covered=span(horizon, today.every),
            needed=span(needed, today.every),
        )
        notes.append(Note("short forecast", message, "--horizon"))
    has_no_cost = np.isnan(position.items.shortage_cost) & np.isnan(position.items.unit_cost)
    if has_no_cost.any() and not has_selling_prices:
        message = Text("Without prices or costs, money at risk counts a unit as 1.")
        notes.append(Note("money", message, "--shortage-cost"))
    return notes


def note_network(inputs: OrderInputs) -> list[Note]:
    items = inputs.position.items
    if not items.is_drawn.any():
        return []
    message = Text(
        "These suppliers are in the stock file, so they are your warehouses, and send only what they have: {names}.",
        names=some(inputs.stock.supplier.filter(items.is_drawn).unique().sort()),
    )
    return [Note("warehouses", message, "--stock")]


def note_conflicts(inputs: OrderInputs, choice: Choice) -> list[Note]:
    conflicts = choice.conflict & ~inputs.warnings["no stock row"]
    if not conflicts.any():
        return []
    message = Text(
        "{number} in need of an order that the constraints do not allow: {items}.",
        number=count(conflicts.sum(), "item"),
        items=listed(inputs.stock.labels, conflicts),
    )
    return [Note("conflicts", message)]


def label_lines(inputs: OrderInputs, series: pl.DataFrame) -> pl.DataFrame:
    """The keys and the supplier; and the product's name, where the series' attributes have one beside its code."""
    labels = inputs.stock.labels
    columns = [*labels, inputs.stock.supplier]
    names = [name for name in SCHEMA["product"]["name"].among(series.columns) if name not in labels.columns]
    if names and "name" not in labels.columns:
        columns.append(attribute_of_items(series[names[0]], inputs.position).alias("name"))
    return pl.DataFrame(columns)


def attribute_of_items(of_series: pl.Series, position: Position) -> pl.Series:
    """A product's attribute for each item. A warehouse has its stores', and a series without sales has none."""
    return of_series.extend_constant(None, len(position.items) - len(of_series)).gather(position.items.series)


def make_lines(
    labels: pl.DataFrame,
    today: Calendar,
    warnings: dict[str, Bools],
    position: Position,
    choice: Choice,
    figures: Figures,
    transfers: Transfers,
) -> pl.DataFrame:
    """A row for each item of the position, as it is before the transfers. `labels` are their keys and supplier."""
    items = position.items
    has_row = ~warnings["no stock row"]

    def dates(periods: Ints) -> pl.Series:
        return today.dates(periods).scatter(np.flatnonzero(periods < 0), None)

    def rounded(values: Floats, digits: int = 2) -> pl.Series:
        return pl.Series(np.asarray(values, float).round(digits) + 0, nan_to_null=True)  # adding 0 turns -0 into 0

    def if_stocked(values: Floats) -> Floats:
        return np.where(has_row, values, np.nan)

    columns = {
        "order": rounded(if_stocked(choice.order), 6),
        "order_value": rounded(if_stocked(choice.order * np.where(items.is_drawn, np.nan, items.unit_cost))),
        "arrives": dates(figures.arrives),
        "next_delivery": dates(figures.following),
        "on_hand": rounded(if_stocked(items.on_hand), 6),
        "on_order": rounded(position.open.totals(len(items)), 6),
        "demand": rounded(figures.demand),
        "demand_p10": rounded(figures.low),
        "demand_p90": rounded(figures.high),
        "stock_on_arrival": rounded(figures.on_arrival),
        "stockout_chance_without": rounded(figures.chance_without, 3),
        "stockout_date_without": dates(figures.out_without),
        "stockout_chance_with": rounded(figures.chance_with, 3),
        "stockout_date_with": dates(figures.out_with),
        "service_level": rounded(figures.service, 3),
        "expected_cost": rounded(np.where(items.priced, figures.cost, np.nan)),
        "expected_waste": rounded(figures.waste),
        "money_at_risk": rounded(if_stocked(figures.lost_without * items.shortage_cost)),
        "need": rounded(choice.need, 6),
        "constraint": pl.Series(CONSTRAINTS).replace("", None).gather(choice.bound),
    }
    if items.is_drawn.any():
        columns["asked"] = rounded(np.where(items.is_drawn, choice.asked, np.nan), 6)
        last = _last_periods_of_shipments(position, choice.order, figures.demand)
        if (last >= 0).any():
            columns["expires"] = dates(last)
    if not np.isnan(items.transfer_cost).all():
        given = np.bincount(transfers.giver, transfers.quantity, len(items))
        columns["transfer"] = rounded(transfers.totals(len(items)) - given, 6)
    check_unused(labels.columns, [*columns, "warning"])
    table = pl.DataFrame([*labels, *(column.alias(name) for name, column in columns.items())])
    raised = warnings | {CONFLICT: choice.conflict & has_row}
    texts = [pl.when(pl.Series(applies)).then(pl.lit(text)) for text, applies in raised.items()]
    return table.with_columns(warning=pl.concat_str(texts, separator="; ", ignore_nulls=True).replace("", None))


def _last_periods_of_shipments(position: Position, order: Floats, pace: Floats) -> Ints:
    """For each item, that of the oldest lot that its warehouse sends, or -1."""
    lots = lots_sent(position, order, pace)
    last = np.full(len(order), DATED)
    np.minimum.at(last, lots.item, lots.last)
    return np.where(last < DATED // 2, last, -1)


def list_transfers(labels: pl.DataFrame, today: Calendar, position: Position, transfers: Transfers) -> pl.DataFrame:
    """A row for each move, the greatest gain first. `labels` are the keys of each item."""
    items = position.items
    locations = roles.having(labels.columns, "location")
    place = labels.select(pl.concat_str(locations, separator=" / ") if locations else pl.lit("")).to_series()
    columns: dict[str, pl.Series | Floats] = {
        "from": place.gather(transfers.giver),
        "to": place.gather(transfers.item),
        "quantity": transfers.quantity.round(6),
        "arrives": today.dates(items.transfer_time[transfers.item]),
        "cost": (transfers.quantity * items.transfer_cost[transfers.item]).round(2),
        "gain": transfers.gain.round(2),
    }
    products = [labels[key].gather(transfers.item) for key in labels.columns if key not in locations]
    check_unused([product.name for product in products], columns)
    table = pl.DataFrame([*products, *(pl.Series(name, values) for name, values in columns.items())])
    return table.sort(-pl.col("gain"), *table.columns[: len(products) + 2])


def sort_lines(lines: pl.DataFrame, unsold_items: pl.DataFrame) -> tuple[pl.DataFrame, Ints]:
    """The lines and the stock rows without sales, the most money at risk first; and the item of each, or -1."""
    numbered = lines.with_row_index(ITEM).cast({ITEM: pl.Int64})
    unsold = unsold_items.drop("unit_cost", strict=False).with_columns(order=0.0, warning=pl.lit("no sales"))
    table = pl.concat([numbered, unsold], how="diagonal")
    table = table.sort(-pl.col("money_at_risk"), *keys_of(lines), nulls_last=True)
    return table.drop(ITEM), table[ITEM].fill_null(-1).to_numpy()


def project_stock(position: Position, forecast: Forecast, today: Calendar, order: float, item: int = 0) -> pl.DataFrame:
    """One item's stock at the end of each period until its next delivery, and the chance that the order comes then.

    The position is that item alone or, for a warehouse, its whole tree.
    """
    periods = int(arrivals.periods_to_cover(position)[item])
    if position.items.is_warehouse[item]:
        simulation, row = simulate_warehouse(position, forecast, item)
    else:
        demand = Demand.of(forecast.take(position.items.series), periods)
        simulation, row = StockSimulation(position, demand, Deliveries.as_ordered(position)), item
    with_order = simulation.with_order(np.full(len(simulation.position.items), float(order)))
    p10, p50, p90 = np.quantile(with_order.stock[:periods, row], [0.1, 0.5, 0.9], 1)
    arrival_periods = simulation.cycle.arrives[row]
    columns = {
        "demand": simulation.demand[:periods, row].mean(1),
        "p10": p10,
        "p50": p50,
        "p90": p90,
        "without_order": np.median(simulation.without.stock[:periods, row], 1),
        "stockout_chance": (with_order.short[:periods, row] > position.items.unit[item] / 4).mean(1),
        "arrival_chance": np.bincount(arrival_periods, minlength=periods)[:periods] / arrivals.SAMPLES,
    }
    numbers = (pl.Series(name, values, pl.Float64).round(3) for name, values in columns.items())
    return pl.DataFrame([today.dates(np.arange(periods)), *numbers])
