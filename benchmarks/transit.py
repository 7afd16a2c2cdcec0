"""Travel times on the synthetic network.

python benchmarks/transit.py models [--models a,b]   every model over three seeds
python benchmarks/transit.py floods                  GMDNet and its variants, where neighbouring depots matter
python benchmarks/transit.py peaks                   the two peaks of the example in GMDNet's paper
python benchmarks/transit.py scale                   1M legs and 2,000 nodes: seconds, memory, predictions a second
"""

import argparse
import sys
import tempfile
import time
from datetime import timedelta
from functools import partial
from pathlib import Path

import polars as pl
from common import timed

import forestock
from forestock.demo.network import as_of, simulate, two_peaks
from forestock.tables import Dialect, read_table
from forestock.transit.cases import Cases
from forestock.transit.network import Network
from forestock.transit.reading import read_log
from forestock.transit.registry import MODELS
from forestock.transit.settings import LogSettings

SEEDS = range(3)
USUAL_NETWORK = {"shipments": 8000, "nodes": 24}
FLOODED_NETWORK = {"shipments": 16_000, "nodes": 16, "days": 120, "floods": True}
VALLEY_HOURS = 19  # between the two peaks of the paper's example
COMMAND = [sys.executable, "-m", "forestock", "transit"]


def compare_models(names, network=USUAL_NETWORK):
    """Each seed is another network, another run of surges, and another start for the models."""
    runs = []
    for seed in SEEDS:
        scores = forestock.transit_backtest(simulate(**network, seed=seed), models=names, seed=seed).scores()
        runs.append(scores.with_columns(seed=seed, rank=pl.col("crps").rank()))
        print(runs[-1], flush=True)
    means = pl.col("mae", "mape", "log_likelihood", "coverage", "crps").mean().round(3)
    table = pl.concat(runs).group_by("model").agg(means, by_seed=pl.col("crps").round().cast(int))
    print(table.sort("crps"))


def show_peaks(names):
    """The peaks that parcels really had, in hours, and those that each model finds."""
    legs = two_peaks()
    time_taken = pl.max("arrived") - pl.min("ready")
    hours = legs.group_by("shipment").agg(hours=time_taken.dt.total_minutes() / 60)["hours"]
    is_quick = hours < VALLEY_HOURS
    quick = hours.filter(is_quick).mean()
    slow = hours.filter(~is_quick).mean()
    print(f"actual: {quick:.2f} h for {is_quick.mean():.0%}, and {slow:.2f} h for the others")

    new = legs.tail(3).select("shipment", "leg", "origin", "destination", pl.col("ready") + timedelta(days=1))
    for name in names:
        for seed in SEEDS:
            table = forestock.transit_predict(new, load=forestock.transit_fit(legs, model=name, seed=seed)).table
            peaks = table.select(pl.col(r"^(mean|peak\d)$") / 60, pl.col("^.*_chance$"))
            print(name, seed, peaks.row(0, named=True))


def time_at_scale(names):
    """Whole processes, reading and writing included; and the features alone, from a log that has been read."""
    legs = simulate(530_000, 2000, 90, ended=True)
    past = as_of(legs, 60)
    new = legs.join(past, "shipment", "anti", maintain_order="left")
    new = new.select("shipment", "leg", "origin", "destination", pl.when(leg=1).then("ready"))
    requests = new["shipment"].n_unique()
    log, _ = read_log(read_table(past, Dialect()), LogSettings(Dialect()), [])
    print(f"{len(past):,} legs, {len(log.nodes):,} nodes; {requests:,} requests of {len(new):,} legs")

    started = time.perf_counter()
    shape = Cases(log, Network(log), in_network=True).features.shape
    print(f"features {shape}: {time.perf_counter() - started:.1f} s")

    with tempfile.TemporaryDirectory() as folder:
        past.write_parquet(Path(folder) / "legs.parquet")
        new.write_parquet(Path(folder) / "new.parquet")
        for name in names:
            seconds, memory = timed([*COMMAND, "fit", "legs.parquet", "--model", name], folder)
            print(f"{name} fit: {seconds:.1f} s, {memory:.2f} GB", flush=True)
            seconds, memory = timed([*COMMAND, "predict", "new.parquet", "--out", "times.parquet"], folder)
            pace = requests / seconds
            print(f"{name} predict, whole process: {seconds:.1f} s, {memory:.2f} GB, {pace:,.0f} a second")

            model = forestock.transit_predict(new.head(3), load=Path(folder) / "transit-model").model
            started = time.perf_counter()
            forestock.transit_predict(new, load=model)
            pace = requests / (time.perf_counter() - started)
            print(f"{name} predict, model in memory: {pace:,.0f} a second")


# Each task, and the models that it runs unless others are named.
TASKS = {
    "models": (compare_models, list(MODELS)),
    "floods": (partial(compare_models, network=FLOODED_NETWORK), ["gmdnet", "gmdnet-no-attention", "gmdnet-no-graph"]),
    "peaks": (show_peaks, ["gmdnet", "default"]),
    "scale": (time_at_scale, ["default"]),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("--models")
    options = parser.parse_args()
    task, usual_models = TASKS[options.task]
    with pl.Config(tbl_rows=40, tbl_cols=12, tbl_width_chars=160, tbl_formatting="ASCII_MARKDOWN"):
        task(options.models.split(",") if options.models else usual_models)
