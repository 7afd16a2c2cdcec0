"""The synthetic chain's suppliers: its stock and terms, its open orders, and a log of past deliveries."""

from datetime import timedelta

import numpy as np
import polars as pl

from forestock.demo.chain import LAST_DAY

TODAY = LAST_DAY + timedelta(1)
# Days that a delivery takes, with their chances. The wholesaler sometimes misses its weekly truck.
LEAD_TIMES = {
    "depot": ([1, 2, 3], [0.7, 0.25, 0.05]),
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


def with_supply(tables: dict[str, pl.DataFrame], seed: int = 0) -> dict[str, pl.DataFrame]:
    random, keys = np.random.default_rng(seed), ["station", "product"]
    recent = (
        tables["sales"].filter(pl.col("date") > LAST_DAY - timedelta(28)).group_by(keys).agg(rate=pl.mean("quantity"))
    )
    prices = tables["prices"].group_by("product").agg(pl.last("list_price"))
    items = tables["stations"].join(tables["products"], how="cross").join(recent, keys, "left").join(prices, "product")
    items = items.join(TERMS, "category").with_columns(pl.col("rate").fill_null(0)).sort(keys)
    fuel, price, rate = pl.col("min_order").is_not_null(), pl.col("list_price"), pl.col("rate")
    days = pl.Series(random.uniform(0.3, 1, len(items))) * pl.when(fuel).then(4).otherwise(13)
    days *= pl.when(~fuel, pl.int_range(pl.len()) % 60 == 7).then(6).otherwise(1)  # a few were overbought
    unit_cost = price * pl.when(fuel).then(0.88).otherwise(0.62)
    items = items.with_columns(
        supplier=pl.col("category").replace_strict(SUPPLIERS, default=pl.col("city") + " depot"),
        on_hand=(rate * days).round(),
        unit_cost=unit_cost.round(2),
        holding_cost=(unit_cost * 0.003).round(4),
        shortage_cost=(price - unit_cost).round(2),
        capacity=pl.when(fuel).then((rate * 7 / 5000 + 1).ceil() * 5000),
    )
    terms = ("unit_cost", "holding_cost", "shortage_cost", "capacity", *TERMS.columns[1:])
    waiting = items.filter(random.random(len(items)) < 0.25, rate > 1)
    cycle = (rate * pl.col("review") / pl.col("pack_size")).ceil() * pl.col("pack_size")
    late = (~fuel).cum_sum() <= 2
    ordered = pl.lit(TODAY) - pl.duration(days=pl.when(fuel).then(2).when(late).then(14).otherwise(3))

    trips = []
    for supplier, station, review in items.select("supplier", "station", "review").unique(maintain_order=True).rows():
        ready = np.datetime64(TODAY) - np.arange(364, 0, -review)
        times, chances = LEAD_TIMES[supplier if supplier in LEAD_TIMES else "depot"]
        arrived = ready + random.choice(times, len(ready), p=chances)
        trips.append(pl.DataFrame({"origin": supplier, "destination": station, "ready": ready, "arrived": arrived}))
    log = (
        pl.concat(trips)
        .sort("ready", maintain_order=True)
        .with_columns(pl.when(pl.col("arrived") < TODAY).then("arrived"))
    )
    return tables | {
        "stock": items.select(*keys, "on_hand", "supplier", *terms),
        "open_orders": waiting.select(*keys, quantity=pl.max_horizontal(cycle, "min_order"), ordered=ordered),
        "shipments": log.select(pl.format("D{}", pl.int_range(1, pl.len() + 1)).alias("shipment"), pl.all()),
    }
