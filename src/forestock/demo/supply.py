"""The synthetic chain's depots and suppliers: its stock and terms, its open orders, and a log of past deliveries."""

from datetime import timedelta

import numpy as np
import polars as pl
from numpy.random import Generator

from forestock.demo.chain import FUEL_CATEGORIES, LAST_DAY
from forestock.tables.calendar import ONE_DAY

TODAY = LAST_DAY + timedelta(1)
# Days that a delivery takes, with their chances. The wholesaler sometimes misses its weekly truck.
LEAD_TIMES = {
    "depot": ([1, 2, 3], [0.7, 0.25, 0.05]),
    "Refinery": ([4, 5, 7], [0.6, 0.3, 0.1]),
    "Drinks wholesaler": ([2, 3, 9], [0.55, 0.3, 0.15]),
    "Snack distributor": ([3, 4], [0.6, 0.4]),
    "Car care supplier": ([6, 7, 8, 10], [0.3, 0.4, 0.2, 0.1]),
}
SUPPLIERS = {"drinks": "Drinks wholesaler", "snacks": "Snack distributor", "car care": "Car care supplier"}
TERMS = pl.DataFrame(
    [
        ("petrol", 2, 500, 2000, None, None, None),
        ("diesel", 2, 500, 2000, None, None, None),
        ("drinks", 7, 12, None, 180, None, None),
        ("snacks", 7, 6, None, 90, "tue,fri", None),
        ("car care", 7, 2, None, None, None, 1500),
    ],
    ["category", "review", "pack_size", "min_order", "shelf_life", "delivery_days", "supplier_minimum"],
    orient="row",
)
KEYS = ["station", "product"]
TANK_STEP = 5000  # litres; tanks come in multiples of it
DEPOT_REVIEW = 4  # days
DEPOT_PACK = 10_000  # litres
IS_FUEL = pl.col("category").is_in(FUEL_CATEGORIES)
DAILY_SALES = pl.col("daily_sales")


def with_supply(tables: dict[str, pl.DataFrame], seed: int = 0) -> dict[str, pl.DataFrame]:
    """Adds stock, open_orders and shipments to the chain's tables."""
    random = np.random.default_rng(seed)
    items = _with_stock_and_costs(_list_items(tables), random)
    open_orders = _draw_open_orders(items, random)
    items = pl.concat([items, _list_depots(items)], how="diagonal_relaxed")
    terms = ("unit_cost", "holding_cost", "shortage_cost", "capacity", *TERMS.columns[1:])
    return tables | {
        "stock": items.select(*KEYS, "on_hand", "supplier", *terms),
        "open_orders": open_orders,
        "shipments": _draw_deliveries(items, random),
    }


def _list_items(tables: dict[str, pl.DataFrame]) -> pl.DataFrame:
    """Each product at each station, with its recent daily sales, its price and its terms."""
    last_four_weeks = tables["sales"].filter(pl.col("date") > LAST_DAY - timedelta(28))
    rates = last_four_weeks.group_by(KEYS).agg(daily_sales=pl.mean("quantity"))
    prices = tables["prices"].group_by("product").agg(pl.last("list_price"))
    items = tables["stations"].join(tables["products"], how="cross")
    items = items.join(rates, KEYS, "left").join(prices, "product").join(TERMS, "category")
    return items.with_columns(DAILY_SALES.fill_null(0)).sort(KEYS)


def _with_stock_and_costs(items: pl.DataFrame, random: Generator) -> pl.DataFrame:
    most_days_of_stock = pl.when(IS_FUEL).then(4).otherwise(13)
    days_of_stock = pl.Series(random.uniform(0.3, 1, len(items))) * most_days_of_stock
    was_overbought = ~IS_FUEL & (pl.int_range(pl.len()) % 60 == 7)
    days_of_stock *= pl.when(was_overbought).then(6).otherwise(1)
    price = pl.col("list_price")
    unit_cost = price * pl.when(IS_FUEL).then(0.88).otherwise(0.62)
    tank = (DAILY_SALES * 7 / TANK_STEP + 1).ceil() * TANK_STEP
    return items.with_columns(
        supplier=pl.col("category").replace_strict(SUPPLIERS, default=pl.col("city") + " depot"),
        on_hand=(DAILY_SALES * days_of_stock).round(),
        unit_cost=unit_cost.round(2),
        holding_cost=(unit_cost * 0.003).round(4),
        shortage_cost=(price - unit_cost).round(2),
        capacity=pl.when(IS_FUEL).then(tank),
    )


def _list_depots(items: pl.DataFrame) -> pl.DataFrame:
    """Each city's depot holds the fuels of its stations, and buys them from the refinery. One grade has run low."""
    sums = items.filter(IS_FUEL).group_by(station="supplier", product="product", maintain_order=True)
    depots = sums.agg(DAILY_SALES.sum(), pl.first("unit_cost"), pl.first("holding_cost") / 2)
    days_of_stock = pl.when(pl.int_range(pl.len()) == 1).then(1).otherwise(9)
    return depots.with_columns(
        on_hand=(DAILY_SALES * days_of_stock).round(),
        supplier=pl.lit("Refinery"),
        review=DEPOT_REVIEW,
        pack_size=DEPOT_PACK,
    )


def _draw_open_orders(items: pl.DataFrame, random: Generator) -> pl.DataFrame:
    """A quarter of the items that sell daily wait for a review period's worth. Two orders for the shop are late."""
    waiting = items.filter(random.random(len(items)) < 0.25, DAILY_SALES > 1)
    packs = (DAILY_SALES * pl.col("review") / pl.col("pack_size")).ceil()
    is_late = (~IS_FUEL).cum_sum() <= 2
    days_ago = pl.when(IS_FUEL).then(2).when(is_late).then(14).otherwise(3)
    return waiting.select(
        *KEYS,
        quantity=pl.max_horizontal(packs * pl.col("pack_size"), "min_order"),
        ordered=pl.lit(TODAY) - pl.duration(days=days_ago),
    )


def _draw_deliveries(items: pl.DataFrame, random: Generator) -> pl.DataFrame:
    """A year of them, one in each review period on each lane. The latest are under way."""
    trips = []
    for supplier, station, review in items.select("supplier", "station", "review").unique(maintain_order=True).rows():
        ready = np.datetime64(TODAY) - np.arange(364, 0, -review) * ONE_DAY
        lead_times, chances = LEAD_TIMES.get(supplier, LEAD_TIMES["depot"])
        arrived = ready + random.choice(lead_times, len(ready), p=chances) * ONE_DAY
        trips.append(pl.DataFrame({"origin": supplier, "destination": station, "ready": ready, "arrived": arrived}))
    log = pl.concat(trips).sort("ready", maintain_order=True)
    log = log.with_columns(pl.when(pl.col("arrived") < TODAY).then("arrived"))
    return log.select(pl.format("D{}", pl.int_range(1, pl.len() + 1)).alias("shipment"), pl.all())
