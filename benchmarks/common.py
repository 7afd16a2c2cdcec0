"""What the benchmarks share: the data folder, its tasks, and a timed process."""

import argparse
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

import polars as pl

TASKS, OTHERS = (
    tomllib.loads(Path(__file__).with_name(name).read_text()) for name in ("tasks.toml", "other_tasks.toml")
)
_BETWEEN = """
import resource, subprocess, sys, time
started, done = time.perf_counter(), subprocess.run(sys.argv[1:], capture_output=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6)
sys.exit(done.stderr.decode()[-2000:] if done.returncode else 0)
"""
KEYS = ("location", "product", "concession", "type", "category")


def parser_for(text):
    parser = argparse.ArgumentParser(description=text, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder of data sets; see docs/benchmarks.md")
    return parser


@dataclass(frozen=True)
class Window:
    task: dict
    keys: list
    history: pl.DataFrame
    drivers: pl.DataFrame | None
    attributes: dict
    truth: pl.DataFrame  # the keys, date, actual and the known drivers

    def lay(self, folder):
        """Write the inputs, never the truth, and return forestock's arguments for them."""
        self.history.write_parquet(folder / "sales.parquet")
        arguments = ["forecast", "sales.parquet", "--keys", ",".join(self.keys), "--out", "forecast.parquet"]
        for name in self.task.keys() & {"horizon", "absent", "country"}:
            arguments += [f"--{name}", str(self.task[name])]
        for name, table in [("drivers", self.drivers), *self.attributes.items()]:
            if table is not None:
                table.write_parquet(folder / f"{name}.parquet")
                arguments += ["--drivers" if name == "drivers" else "--attributes", f"{name}.parquet"]
        return arguments


def attributes_of(folder, keys=KEYS):
    paths = [folder / f"{name}.parquet" for name in ("products", "locations")]
    tables = {path.stem: pl.read_parquet(path).cast({path.stem[:-1]: pl.String}) for path in paths if path.exists()}
    return {name: table for name, table in tables.items() if name[:-1] in keys}


def windows(task, data, back=0):
    """The task's windows, oldest first, moved back by `back` times their span."""
    folder, known, horizon = data / task["data"], task.get("known", []), task["horizon"]
    sales = pl.read_parquet(folder / f"{task.get('file', 'sales')}.parquet").drop_nulls("quantity")
    sales = sales.rename({task.get("date", "date"): "date"}).filter(pl.col("quantity") < task.get("below", 1e15))
    keys = [key for key in KEYS if key in sales.columns]
    if outside := [name for name in known if name not in sales.columns]:
        drivers = pl.read_parquet(folder / "drivers.parquet")
        on = [name for name in (*keys, "date") if name in drivers.columns]
        sales = sales.join(drivers.select(*on, *outside), on, "left")
    kept = sales.group_by(keys).len().sort("len", *keys).tail(task.get("largest", len(sales))).drop("len")
    kept = kept.sort(keys).gather_every(task.get("one_in", 1))
    sales = sales.join(kept, keys).select(*keys, "date", "quantity", pl.col("^in_stock$"), *known)
    sales = sales.with_columns(pl.col(keys).cast(pl.String)).sort(*keys, "date")
    dates = (pl.datetime_range if task["every"] == "1h" else pl.date_range)(
        sales["date"].min(), sales["date"].max(), task["every"], eager=True
    )
    dates = dates.head(len(dates) - task.get("reserved", 0) - back * task["windows"] * horizon)
    for number in range(task["windows"], 0, -1):
        ahead = dates.tail(number * horizon).head(horizon)
        history = sales.filter(pl.col("date") < ahead[0])
        series = history.select(keys).unique()
        planned = sales.filter(pl.col("date") <= ahead[-1]).join(series, keys, "semi").select(*keys, "date", *known)
        truth = series.join(ahead.to_frame("date"), how="cross").join(sales, [*keys, "date"], "left")
        truth = truth.with_columns(pl.col("quantity").fill_null(0)) if task["absent"] == "zero" else truth
        truth = truth.filter("in_stock") if "in_stock" in truth.columns else truth
        truth = truth.drop_nulls("quantity").with_columns(actual=pl.col("quantity").cast(pl.Float64).clip(0))
        yield Window(task, keys, history.drop(known), planned if known else None, attributes_of(folder, keys), truth)


def timed(command, folder=None):
    """Seconds and peak gigabytes of a whole process. A small go-between starts it, or our own memory would count."""
    return tuple(map(float, subprocess.check_output([sys.executable, "-c", _BETWEEN, *command], cwd=folder).split()))
