"""The knowledge graph at the article's size, on a synthetic city: build, load, query and embed, each a whole process.

The vectors are then scored on links that the tables lack. Training never sees those, not even to choose a state.
"""

import argparse
import json
import shutil
import statistics
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from common import timed

import forestock
from forestock.demo import city
from forestock.graph import store

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--share", type=float, default=1.0, help="of the article's size, from 0.001")
parser.add_argument("--city", type=Path, help="a folder that keeps the generated tables for the next run")
parser.add_argument("--keep", type=Path, help="a new folder for the graph and the vectors, which are otherwise deleted")
options = parser.parse_args()


def time_step(work, name, *arguments, repeats=1):
    """Runs a `graph` command in the folder, and prints its median seconds and its peak memory."""
    command = [sys.executable, "-m", "forestock", "graph", *map(str, arguments)]
    seconds, peaks = zip(*(timed(command, work) for _ in range(repeats)), strict=True)
    print(f"{name:52}{statistics.median(seconds):8.2f} s{max(peaks):7.2f} GB", flush=True)


def prepare_city(folder):
    """The city's files. They are generated unless the folder has them at this size."""
    manifest = folder / city.KIND.manifest
    if not manifest.exists() or json.loads(manifest.read_text())["share"] != options.share:
        city.write_city(folder, options.share)
    return city.files_of(folder)


def time_build(work, files):
    tables = [part for name in ("products", "stations", "users", "cards") for part in (f"--{name}", files[name])]
    time_step(work, "build", "build", files["transactions"], *tables, "--out", "graph")
    graph = store.load(work / "graph")
    print(f"  a synthetic city: {graph.node_count():,} entities, {graph.edge_count():,} relations")


def time_queries(work, files):
    """Returns the busier of the two products that it asks about."""
    time_step(work, "load, by the first query", "query", "graph", "--cypher", "RETURN 1")
    sales = pl.scan_parquet(files["transactions"]).group_by("product").len().sort("len", "product").collect()
    for name, row, repeats in (("median", len(sales) // 2, 5), ("99th-percentile", len(sales) * 99 // 100, 3)):
        product, lines = sales.row(row)
        query = ["query", "graph", "--ask", "buyers", "--about", product]
        time_step(work, f"buyers of the {name} product ({lines:,} sales)", *query, repeats=repeats)
    return product


def time_embedding(work, product):
    time_step(work, "embed", "embed", "graph", "--model", "gatne-i", "--sample", 0.1, "--save", "embedder")
    kinds = pl.scan_parquet(work / "vectors.parquet").group_by("kind").len().sort("kind").collect()
    print("  vectors:", ", ".join(f"{number:,} of kind {kind}" for kind, number in kinds.rows()))
    time_step(work, "similar", "similar", "vectors.parquet", "--about", f"Product:{product}")


def score_vectors(work, files):
    scored = forestock.graph_embed(work / "graph", load=work / "embedder", valid=files["held_out"], nodes="Station")
    for relation, pairs, auc, untrained in scored.scores.rows():
        print(f"ROC-AUC on held-out {relation:16}{pairs:8,} pairs{auc:7.1f}, untrained{untrained:6.1f}")


with TemporaryDirectory() as scratch:
    work = Path(scratch)
    files = prepare_city((options.city or work / "city").resolve())
    time_build(work, files)
    busy_product = time_queries(work, files)
    time_embedding(work, busy_product)
    score_vectors(work, files)
    if options.keep:
        shutil.copytree(work, options.keep)
