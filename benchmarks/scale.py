"""Time and memory of `forecast` and `plan` on the synthetic chain, from thousands of series to 440,000.

python benchmarks/scale.py --folder DIR --series 4400,44000,440000 --plan 100000 --peer-python PEERS/bin/python
"""

import argparse
import json
import sys
from pathlib import Path

import polars as pl
from common import timed

from forestock.demo.large import write_chain

INPUTS = "sales --country CN --drivers prices.parquet --attributes products.parquet --attributes stations.parquet"
WAREHOUSES = 10


def chain(folder, series):
    """It is written once, and kept."""
    if not (folder / str(series) / "stock.parquet").exists():
        write_chain(folder / str(series), series)
    return folder / str(series)


def with_warehouses(stock):
    """The stations draw on warehouses, which hold twice as much as they do, and wait ten days for a purchase."""
    stations = stock.with_columns(supplier=pl.format("Warehouse {}", pl.col("station").rank("dense") % WAREHOUSES))
    warehouses = stations.group_by(station="supplier", product="product").agg(2 * pl.sum("on_hand"))
    return pl.concat([stations, warehouses.with_columns(supplier=pl.lit("Maker"), lead_time=10)], how="diagonal")


def ours(folder, job, options):
    return timed([sys.executable, "-m", "forestock", job, *f"{INPUTS} {options}".split()], folder)


def peer(folder, python):
    """mlforecast's series a second on the smallest chain, with the same known prices and attributes."""
    sales, keys = (
        pl.read_parquet(folder / "sales").drop("in_stock").rename({"station": "location"}),
        ["location", "product"],
    )
    (work := folder / "peer").mkdir(exist_ok=True)
    sales.write_parquet(work / "sales.parquet")
    series = sales.select(keys).unique()
    series.join(pl.read_parquet(folder / "prices.parquet"), "product").write_parquet(work / "drivers.parquet")
    pl.read_parquet(folder / "products.parquet").drop("launch_date").write_parquet(work / "products.parquet")
    pl.read_parquet(folder / "stations.parquet").rename({"station": "location"}).write_parquet(
        work / "locations.parquet"
    )
    task = {"keys": keys, "every": "1d", "horizon": 28, "absent": "zero", "known": ["price", "list_price", "promotion"]}
    (work / "task.json").write_text(json.dumps(task))
    seconds, memory = timed([python, Path(__file__).resolve().with_name("peers.py"), "mlforecast"], work)
    print(
        f"mlforecast {len(series):>8,} series  {seconds:6.1f} s  {memory:.1f} GB  {len(series) / seconds:,.0f} a second"
    )
    return len(series) / seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--folder", type=Path, required=True, help="where the synthetic chains are kept")
    parser.add_argument("--series", default="4400,44000,440000")
    parser.add_argument("--plan", type=int, help="also plan this many items, alone and under warehouses")
    parser.add_argument("--peer-python", help="one that has mlforecast and pyarrow")
    parser.add_argument("--extra", default="", help="more arguments, as --extra='--cluster local'")
    options = parser.parse_args()
    sizes = [int(size) for size in options.series.split(",") if size]
    rate = options.peer_python and peer(chain(options.folder, sizes[0]), options.peer_python)
    for size in sizes:
        seconds, memory = ours(chain(options.folder, size), "forecast", f"--out forecast.parquet {options.extra}")
        against = f", {size / seconds / rate:.0f}x mlforecast's" if rate else ""
        print(
            f"forecast   {size:>8,} series  {seconds:6.1f} s  {memory:.1f} GB  {size / seconds:,.0f} a second{against}",
            flush=True,
        )
    if options.plan:
        ordering = "--stock stock.parquet --lead-time 4 --review 7 --holding-cost 0.01 --shortage-cost 1"
        for job, more in (("forecast", "--horizon 18"), ("plan", ordering)):
            seconds, memory = ours(
                chain(options.folder, options.plan), job, f"{more} --out {job}.parquet {options.extra}"
            )
            print(f"{job:11}{options.plan:>8,} items   {seconds:6.1f} s  {memory:.1f} GB", flush=True)
        folder = chain(options.folder, options.plan)
        with_warehouses(pl.read_parquet(folder / "stock.parquet")).write_parquet(folder / "network.parquet")
        ordering = ordering.replace("stock.parquet", "network.parquet")
        longer, memory = ours(folder, "plan", f"{ordering} --out plan.parquet {options.extra}")
        print(f"under {WAREHOUSES} warehouses        {longer:6.1f} s  {memory:.1f} GB  {longer / seconds:.2f}x")
