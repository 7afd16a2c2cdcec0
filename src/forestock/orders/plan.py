"""A plan: a line for each item, with the figures that justify its order."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints
from forestock.demand.distribution import Forecast
from forestock.messages import InputError, Note, check_unused, count
from forestock.orders import arrivals
from forestock.orders.items import Position
from forestock.orders.planning import Figures, StockSimulation, decide_and_explain, horizon_for
from forestock.orders.policy import BOUND, Choice
from forestock.orders.reading import OrderInputs
from forestock.orders.reading.columns import listed
from forestock.orders.reading.supplied import extended
from forestock.tables.calendar import Calendar
from forestock.tables.schema import SCHEMA

CONFLICT = "constraints conflict"


@dataclass(frozen=True)
class Plan:
    book: OrderInputs
    position: Position
    forecast: Forecast
    table: pl.DataFrame  # the most money at risk first
    items: Ints  # of each line, or -1 for a stock row without sales

    def projection(self, line: int, order: float | None = None) -> pl.DataFrame:
        """The stock of one line of the table, with its order or another."""
        item = self.items[line : line + 1]
        if item[0] < 0:
            raise InputError("This line has no sales, so its stock cannot be projected.", "Choose another line.")
        order = (self.table["order"][line] or 0) if order is None else order
        return projection(self.position.take(item), self.forecast, self.book.today, order)


def keys_of(table: pl.DataFrame) -> list[str]:
    return table.columns[: table.columns.index("supplier")]


def labels_of(book: OrderInputs, series: pl.DataFrame) -> pl.DataFrame:
    """The keys and the supplier; and the product's name, where the series' attributes have one beside its code."""
    keys = book.stock.labels.columns
    named = [
        name for name in SCHEMA["product"]["name"].among(series.columns) if name not in keys and "name" not in keys
    ]
    names = [series[name].alias("name").extend_constant(None, len(book.stock.labels) - len(series)) for name in named]
    return pl.DataFrame([*book.stock.labels, book.stock.supplier, *names[:1]])


def make_plan(
    book: OrderInputs, forecast: Forecast, series: pl.DataFrame, selling_price: Floats | None, notes: list[Note]
) -> Plan:
    """The forecast has a series for each of the book's. `series` has their attributes."""
    position, forecast = completed(book.position, forecast, selling_price, book.today, notes)
    labels = labels_of(book, series)
    table = lines(labels, book.today, book.warnings, position, *decide_and_explain(position, forecast))
    return Plan(book, position, forecast, *in_order(table, book.stock.unsold_items, notes))


def completed(
    position: Position, forecast: Forecast, selling_price: Floats | None, today: Calendar, notes: list[Note]
) -> tuple[Position, Forecast]:
    """The items with what the forecast tells of them, and the forecast as long as they need."""
    if (reach := int(arrivals.periods_to_cover(position).max())) > (length := forecast.mean.shape[1]):
        short, long = (count(periods, today.every) for periods in (length, reach))
        text = f"The forecast covers {short} of the {long} needed, so its end repeats."
        notes.append(Note("short forecast", text, "--horizon"))
    if selling_price is None and (np.isnan(position.items.shortage_cost) & np.isnan(position.items.unit_cost)).any():
        notes.append(Note("money", "Without prices or costs, money at risk counts a unit as 1.", "--shortage-cost"))
    forecast = extended(forecast, horizon_for(position), len(position.weekdays))
    items = position.items.completed(forecast.whole, forecast.mean.mean(1), selling_price)
    return replace(position, items=items), forecast


def in_order(table: pl.DataFrame, strangers: pl.DataFrame, notes: list[Note]) -> tuple[pl.DataFrame, Ints]:
    """The lines and the stock rows without sales, the most money at risk first; and where each stood, or -1."""
    keys = keys_of(table)
    if (conflict := table["warning"].str.contains(CONFLICT).fill_null(False).to_numpy()).any():
        number, names = count(int(conflict.sum()), "item"), listed(table.select(keys), conflict)
        notes.append(Note("conflicts", f"{number} in need of an order that the constraints do not allow: {names}."))
    table = table.with_row_index("\0item").cast({"\0item": pl.Int64})
    table = pl.concat([table, strangers.with_columns(order=0.0, warning=pl.lit("no sales"))], how="diagonal")
    table = table.sort(-pl.col("money_at_risk"), *keys, nulls_last=True)
    return table.drop("\0item"), table["\0item"].fill_null(-1).to_numpy()


def lines(
    labels: pl.DataFrame,
    today: Calendar,
    warnings: dict[str, Bools],
    position: Position,
    choice: Choice,
    figures: Figures,
) -> pl.DataFrame:
    """A row for each item of the position. `labels` are their keys and supplier."""
    items, has_row = position.items, ~warnings["no stock row"]
    known = np.where(has_row, 1, np.nan)

    def dates(periods: Ints) -> pl.Series:
        return today.dates(periods).scatter(np.flatnonzero(periods < 0), None)

    def tidy(values: Floats, digits: int = 2) -> pl.Series:
        return pl.Series(np.asarray(values, float).round(digits) + 0, nan_to_null=True)

    raised = warnings | {CONFLICT: choice.conflict & has_row}
    warning = pl.concat_str(
        [pl.when(pl.Series(rows)).then(pl.lit(text)) for text, rows in raised.items()],
        separator="; ",
        ignore_nulls=True,
    )
    figures_ = {
        "order": tidy(choice.order * known, 6),
        "order_value": tidy(choice.order * known * items.unit_cost),
        "arrives": dates(figures.arrives),
        "next_delivery": dates(figures.following),
        "on_hand": tidy(items.on_hand * known, 6),
        "on_order": tidy(position.open.totals(len(items)), 6),
        "demand": tidy(figures.demand),
        "demand_p10": tidy(figures.low),
        "demand_p90": tidy(figures.high),
        "stock_on_arrival": tidy(figures.on_arrival),
        "stockout_chance_without": tidy(figures.chance_without, 3),
        "stockout_date_without": dates(figures.out_without),
        "stockout_chance_with": tidy(figures.chance_with, 3),
        "stockout_date_with": dates(figures.out_with),
        "service_level": tidy(figures.service, 3),
        "expected_cost": tidy(np.where(items.priced, figures.cost, np.nan)),
        "expected_waste": tidy(figures.waste),
        "money_at_risk": tidy(figures.lost_without * items.shortage_cost * known),
        "need": tidy(choice.need, 6),
        "constraint": pl.Series(BOUND).replace("", None).gather(choice.bound),
    }
    check_unused(labels.columns, [*figures_, "warning"])
    table = pl.DataFrame([*labels, *(column.alias(name) for name, column in figures_.items())])
    return table.with_columns(warning=warning.replace("", None))


def projection(position: Position, forecast: Forecast, today: Calendar, order: float) -> pl.DataFrame:
    """One item's stock at the end of each period until its next delivery, and the chance that the order comes then."""
    periods = int(arrivals.periods_to_cover(position)[0])
    futures = StockSimulation(position, forecast, periods)
    having, without = futures.having(np.array([float(order)])), futures.without
    p10, p50, p90 = np.quantile(having.stock[:, 0], [0.1, 0.5, 0.9], 1)
    columns = {
        "demand": futures.demand[:, 0].mean(1),
        "p10": p10,
        "p50": p50,
        "p90": p90,
        "without_order": np.median(without.stock[:, 0], 1),
        "stockout_chance": (having.short[:, 0] > position.items.unit[0] / 4).mean(1),
        "arrival_chance": np.bincount(futures.cycle[0][0], minlength=periods)[:periods] / arrivals.SAMPLES,
    }
    numbers = (pl.Series(name, values, pl.Float64).round(3) for name, values in columns.items())
    return pl.DataFrame([today.dates(np.arange(periods)), *numbers])
