"""Ten million tidy rows of synthetic sales: forestock's reader beside polars' read_csv, each in a fresh process."""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

READERS = {
    "polars read_csv": "pl.read_csv(path)",
    "forestock, as a table of text": "read_table(path, Dialect())",
    "forestock, on to the panel": "read_sales(path, {})",
}
PROGRAM = """
import sys, time, polars as pl
from forestock.demand.reading import read_sales
from forestock.tables import Dialect, read_table
path, started = sys.argv[1], time.perf_counter()
{}
print(time.perf_counter() - started)
"""

series, day = np.divmod(np.arange(10_000_000), 1000)
sales = pl.DataFrame({"store": series // 500, "product": series % 500, "date": np.datetime64("2023-01-01") + day})
sales = sales.with_columns(store=pl.format("Store {}", "store"), product=pl.format("SKU-{}", "product"))
sales = sales.with_columns(quantity=np.random.default_rng(0).poisson(3, len(day)))
with tempfile.TemporaryDirectory() as folder:
    for order in ("product", "date"):
        (sales if order == "product" else sales.sort("date", maintain_order=True)).write_csv(
            path := Path(folder) / "sales.csv"
        )
        runs = [
            [
                float(subprocess.check_output([sys.executable, "-c", PROGRAM.format(call), path]))
                for call in READERS.values()
            ]
            for _ in range(5)
        ]
        times = [statistics.median(column) for column in zip(*runs, strict=True)]
        for name, seconds in zip(READERS, times, strict=True):
            print(f"sorted by {order:8}{name:32}{seconds:.2f} s  {seconds / times[0]:.1f}x")
