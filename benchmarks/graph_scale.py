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


def step(name, *arguments, repeats=1):
    runs = [timed([sys.executable, "-m", "forestock", "graph", *map(str, arguments)], work) for _ in range(repeats)]
    seconds, peak = statistics.median(run[0] for run in runs), max(run[1] for run in runs)
    print(f"{name:52}{seconds:8.2f} s{peak:7.2f} GB", flush=True)


with TemporaryDirectory() as scratch:
    work = Path(scratch)
    folder = (options.city or work / "city").resolve()
    manifest = folder / city.KIND.manifest
    if not manifest.exists() or json.loads(manifest.read_text())["share"] != options.share:
        city.write_city(folder, options.share)
    files = city.files_of(folder)

    tables = [part for name in ("products", "stations", "users", "cards") for part in (f"--{name}", files[name])]
    step("build", "build", files["transactions"], *tables, "--out", "graph")
    graph = store.load(work / "graph")
    print(f"  a synthetic city: {sum(graph.sizes.values()):,} entities, {graph.edge_count():,} relations")
    step("load, by the first query", "query", "graph", "--cypher", "RETURN 1")

    sales = pl.scan_parquet(files["transactions"]).group_by("product").len().sort("len", "product").collect()
    for name, row, repeats in (("median", len(sales) // 2, 5), ("99th-percentile", len(sales) * 99 // 100, 3)):
        product, lines = sales.row(row)
        asked = ["query", "graph", "--ask", "buyers", "--about", product]
        step(f"buyers of the {name} product ({lines:,} sales)", *asked, repeats=repeats)

    step("embed", "embed", "graph", "--model", "gatne-i", "--sample", 0.1, "--save", "embedder")
    kinds = pl.scan_parquet(work / "vectors.parquet").group_by("kind").len().sort("kind").collect()
    print("  vectors:", ", ".join(f"{number:,} of kind {kind}" for kind, number in kinds.rows()))
    step("similar", "similar", "vectors.parquet", "--about", f"Product:{product}")

    scored = forestock.graph_embed(work / "graph", load=work / "embedder", valid=files["held_out"], nodes="Station")
    for relation, pairs, auc, untrained in scored.scores.rows():
        print(f"ROC-AUC on held-out {relation:16}{pairs:8,} pairs{auc:7.1f}, untrained{untrained:6.1f}")
    if options.keep:
        shutil.copytree(work, options.keep)
