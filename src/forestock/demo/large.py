"""The synthetic chain at any size, written some stations at a time."""

from pathlib import Path

import polars as pl

from forestock.arrays import in_parallel
from forestock.demo.chain import PRODUCTS, generate
from forestock.tables import write_table

STATIONS = 100  # in one file


def write_chain(folder: Path, series: int, days: int = 730) -> None:
    """At least this many series with sales, in folder/sales, beside the tables that describe them."""
    stations = -(-series // PRODUCTS.filter(pl.col("launch").fill_null(-1) < 0).height)
    (folder / "sales").mkdir(parents=True, exist_ok=True)

    def part(first: int) -> pl.DataFrame:
        tables = generate(min(STATIONS, stations - first), days, first=first).tables
        write_table(tables["sales"], folder / "sales" / f"part-{first // STATIONS:05}.parquet")
        for name in ("prices", "weather", "products") if not first else ():
            write_table(tables[name], folder / f"{name}.parquet")
        lately = tables["sales"].filter(pl.col("date") == pl.max("date"))
        return tables["stations"].join(lately.select("station", "product", on_hand=3 * pl.col("quantity")), "station")

    items = pl.concat(in_parallel(part, range(0, stations, STATIONS))).sort("station", "product")
    write_table(items.select("station", "city", "type").unique(maintain_order=True), folder / "stations.parquet")
    write_table(items.select("station", "product", "on_hand"), folder / "stock.parquet")
