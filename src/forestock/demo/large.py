"""The synthetic chain at any size, written some stations at a time."""

import math
from pathlib import Path

import polars as pl

from forestock.arrays import in_parallel
from forestock.demo.chain import PRODUCTS, generate
from forestock.tables import write_table

STATIONS = 100  # in one file


def write_chain(folder: Path, series: int, days: int = 730) -> None:
    """At least this many series with sales, in folder/sales, beside the tables that describe them."""
    products_with_sales = len(PRODUCTS.filter(pl.col("launch").is_null() | (pl.col("launch") < 0)))
    stations = math.ceil(series / products_with_sales)
    (folder / "sales").mkdir(parents=True, exist_ok=True)

    def write_part(first: int) -> pl.DataFrame:
        """Writes the sales of the stations from `first` on, and returns their items with three days' stock."""
        tables = generate(min(STATIONS, stations - first), days, first=first).tables
        write_table(tables["sales"], folder / "sales" / f"part-{first // STATIONS:05}.parquet")
        if first == 0:  # these are the same in every part
            for name in ("prices", "weather", "products"):
                write_table(tables[name], folder / f"{name}.parquet")
        last_day = tables["sales"].filter(pl.col("date") == pl.max("date"))
        stock = last_day.select("station", "product", on_hand=3 * pl.col("quantity"))
        return tables["stations"].join(stock, "station")

    items = pl.concat(in_parallel(write_part, range(0, stations, STATIONS))).sort("station", "product")
    write_table(items.select("station", "city", "type").unique(maintain_order=True), folder / "stations.parquet")
    write_table(items.select("station", "product", "on_hand"), folder / "stock.parquet")
