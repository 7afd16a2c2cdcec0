"""How long the web app takes to answer, on a synthetic workspace of 440,000 series with overrides and orders.

A time is the whole round trip over loopback to `forestock serve`, so it is a little more than the time at the server.
After the pages, it plays the rest of a week: an edit, approving every line, uploading the next sales, and a run.
"""

import argparse
import html
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import date, timedelta
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import polars as pl
from common import timed

STORES, TODAY = 100, date(2026, 1, 5)
ONE = {"at.store": "store 007", "at.product": "product 00007"}
WEEK = {"start": TODAY, "end": TODAY + timedelta(6)}
PAGES = {
    "Start": ("/start", {}),
    "Overview": ("/", {}),
    "Overview, page 50": ("/", {"page": 50}),
    "Explore, the total": ("/explore", {}),
    "Explore, the total by product": ("/explore", {"by": "product"}),
    "Explore, a region": ("/explore", {"at.region": "region 1"}),
    "Explore, a region's category": ("/explore", {"at.region": "region 1", "at.category": "category 03"}),
    "Explore, a store": ("/explore", {"at.store": "store 007"}),
    "Explore, one series": ("/explore", ONE),
    "Search, a few hits": ("/explore", {"q": "00007 007"}),
    "Search, every series a hit": ("/explore", {"q": "product"}),
    "Overrides": ("/overrides", {}),
    "Orders": ("/orders", {}),
    "Orders, searched": ("/orders", {"q": "product", "supplier": "supplier 03", "tab": "all"}),
    "Orders, a line's charts": ("/orders/line", {"run": 2, "series": 12}),
    "Purchase orders": ("/purchases", {}),
    "Replay": ("/replay", {}),
    "What-if, one series": ("/explore/what-if", ONE | WEEK | {"price": -10}),
    "What-if, the total": ("/explore/what-if", WEEK | {"price": -10, "promoted": "on"}),
}
AFTER_APPROVING = {
    "Orders, all approved": ("/orders", {"tab": "approved"}),
    "Purchase orders, all approved": ("/purchases", {}),
    "One purchase order": ("/purchases/order", {"number": 1}),
    "Overview, all approved": ("/", {}),
    "Start, all approved": ("/start", {}),
}


def lay(folder, series, days, periods, horizon):
    """Two runs, a week apart. Only the second has stock."""
    random, products, week = np.random.default_rng(0), series // STORES, 7 // days
    dates = pl.Series("date", np.datetime64(TODAY) + (days * np.arange(-periods, horizon)).astype("m8[D]"))
    stores = pl.DataFrame({"store": [f"store {n:03}" for n in range(STORES)]})
    stores = stores.with_columns(region=pl.format("region {}", pl.int_range(STORES) % 4))
    goods = pl.DataFrame({"product": [f"product {n:05}" for n in range(products)]})
    number = (pl.int_range(products) % 20).cast(pl.String).str.zfill(2)
    goods = goods.with_columns(category="category " + number)
    promoted = random.random((products, len(dates))) < 0.1
    cut = promoted * random.choice([0, 0.1, 0.3], promoted.shape)
    price = random.uniform(2, 20, (products, 1)) * (1 - cut)
    rate = random.lognormal(0, 1, (products, 1)) * random.lognormal(0, 0.4, (STORES, products, 1)) * days
    sold = random.poisson(rate * ((1 + 0.4 * promoted) * (1 - cut) ** -1.5)[:, :periods]).astype(np.float32)
    items = stores.select("store").join(goods.select("product"), how="cross")
    sales = items.join(dates.head(periods).to_frame(), how="cross").with_columns(quantity=sold.ravel())
    prices = goods.select("product").join(dates.to_frame(), how="cross")
    tables = {"stores": stores, "products": goods}
    tables["prices"] = prices.with_columns(price=price.ravel().round(2), promotion=promoted.ravel().astype(int))
    tables["stock"] = items.with_columns(
        on_hand=(rate.ravel() * week * random.uniform(0, 4, len(items))).round(),
        supplier="supplier " + (pl.int_range(len(items)) % 40).cast(pl.String).str.zfill(2),
    )
    for name, table in tables.items():
        table.write_parquet(folder / f"{name}.parquet")
    vectors = pl.Series("vector", random.normal(size=(products, 200)).astype(np.float32))
    nodes = pl.DataFrame({"node": goods["product"], "kind": "Product", "relation": "all", "vector": vectors})
    nodes.write_parquet(folder / "vectors.parquet")
    toml = f'sales = "sales.parquet"\ndrivers = "prices.parquet"\nhorizon = {horizon}\n'
    toml += 'attributes = ["stores.parquet", "products.parquet"]\n'
    terms = f'graph = "vectors.parquet"\nstock = "stock.parquet"\nlead-time = {week}\nreview = {week}\n'
    terms += 'holding-cost = 0.1\nshortage-cost = 2\nunit-cost = 3\noverrides = "overrides.parquet"\n'
    overrides = items.sample(min(1000, len(items)), seed=0).with_columns(**WEEK, percent=10, reason=pl.lit("synthetic"))
    overrides.write_parquet(folder / "overrides.parquet")
    latest = sales.filter(pl.col("date") >= dates[periods - 2 * week])
    latest.with_columns(pl.col("date") + timedelta(7)).write_parquet(folder / "next week.parquet")  # half is restated
    for back, settings in ((week, toml), (0, toml + terms)):
        sales.filter(pl.col("date") < dates[periods - back]).write_parquet(folder / "sales.parquet")
        (folder / "forestock.toml").write_text(settings)
        run(folder, "without orders" if back else "with orders")


def run(folder, described):
    seconds, gigabytes = timed([sys.executable, "-m", "forestock", "run"], folder)
    print(f"A run {described}: {seconds:.0f} s, {gigabytes:.1f} GB", flush=True)


def ask(address, path, query, form=None):
    """Milliseconds, and the answer. `form` may be the bytes of a file."""
    connection, started = HTTPConnection(address), time.perf_counter()
    headers = {"origin": f"http://{address}"}
    body = urlencode(form | {"name": "benchmark"}) if isinstance(form, dict) else form
    connection.request("POST" if form else "GET", f"{path}?{urlencode(query)}", body, headers)
    answer = connection.getresponse()
    text = answer.read().decode()
    assert answer.status == 200, text
    return 1000 * (time.perf_counter() - started), text


def fields(page, *names):
    return {name: html.unescape(re.search(f'name="{name}" value="(.*?)"', page)[1]) for name in names}


def report(name, times):
    print(f"| {name} | {times[0]:.0f} | {statistics.median(times):.0f} |", flush=True)


def time_pages(address, pages, repeats):
    for name, (path, query) in pages.items():
        report(name, [ask(address, path, query)[0] for _ in range(repeats)])


def play_the_week(address, folder, repeats):
    page = ask(address, "/orders", {})[1]
    lines = re.findall(r'name="was\.(\d+)"', page)[:repeats]
    edits = [fields(page, "run", f"was.{line}", f"seen.{line}") | {f"quantity.{line}": 1} for line in lines]
    report("Saving an edit", [ask(address, "/orders/edit", {}, form)[0] for form in edits])
    time_pages(address, {"Orders, with edits": ("/orders", {})}, repeats)
    form = fields(ask(address, "/orders", {})[1], "run", "seen", "revision")
    took, text = ask(address, "/orders/approve", {}, form | {"all": "yes"})
    report(f"Approving all ({json.loads(text)['said']})", [took])
    time_pages(address, AFTER_APPROVING, repeats)

    file = (folder / "next week.parquet").read_bytes()
    took, text = ask(address, "/start/upload", {"role": "sales", "file": "sales.parquet"}, file)
    shown, preview = ask(address, "/start/preview", {"upload": json.loads(text)["go"].rpartition("=")[2]})
    report("Uploading two weeks of sales, and their preview", [took + shown])
    ask(address, "/start/take-in", {}, fields(preview, "upload", "seen", "reading"))


def measure(folder, repeats):
    command = [sys.executable, "-m", "forestock", "serve", folder, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[1].split("/")[2]
            ask(address, "/static/icon.svg", {})  # answered once the server is up
            print("| Page | First, ms | Median, ms |\n|---|---|---|")
            time_pages(address, PAGES, repeats)
            play_the_week(address, folder, repeats)
        finally:
            server.terminate()
    run(folder, "on the ledger, with those orders open")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--series", type=int, default=440_000)
    parser.add_argument("--daily", action="store_true", help="120 days and 28 ahead, in place of 52 weeks and 8 ahead")
    parser.add_argument("--folder", type=Path, help="keep the first two runs here, and use them again if they are")
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        laid = options.folder or Path(scratch) / "laid"
        if not (laid / "runs" / "0002").exists():
            laid.mkdir(exist_ok=True)
            lay(laid, options.series, *((1, 120, 28) if options.daily else (7, 52, 8)))
        measure(laid.copy(Path(scratch) / "played", preserve_metadata=True), options.repeats)


if __name__ == "__main__":
    main()
