"""Lead times that change.

python benchmarks/lead_times.py suppliers         the next order to synthetic suppliers, steady and not
python benchmarks/lead_times.py replay            the service level, after a supplier slows down
python benchmarks/lead_times.py scms --data DIR   the 80% range on rolling splits of USAID's orders
"""

import argparse
from datetime import date, datetime, timedelta
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

import forestock

END = date(2024, 6, 30)  # day 0
DAY = 1440
NOISE = 0.15  # of the log of a lead time
LEVELS = np.arange(1, 10) / 10
DECILES = [f"p{level}" for level in range(10, 100, 10)]
SEEDS = 20


def step(before, after, days_ago):
    return lambda day: np.where(day > -days_ago, after, before)


# The usual days by the day of the order, and the days between orders.
SUPPLIERS = {
    "steady at 14, weekly orders": (step(14, 14, 0), 7),
    "steady at 30, monthly orders": (step(30, 30, 0), 30),
    "5 to 20, 12 days ago, daily orders": (step(5, 20, 12), 1),
    "5 to 20, 21 days ago, weekly orders": (step(5, 20, 21), 7),
    "5 to 20, 45 days ago, weekly orders": (step(5, 20, 45), 7),
    "20 to 5, 30 days ago, weekly orders": (step(20, 5, 30), 7),
    "5 to 70, 45 days ago, two orders a week": (step(5, 70, 45), 3),
    "drift from 5 to 15 in a year, two orders a week": (lambda day: 15 + day / 36, 3),
}


def draw_days(usual, random):
    return np.rint(usual * random.lognormal(0, NOISE, np.shape(usual)))


def draw_log(usual, every, random):
    placed = np.arange(-random.integers(every), -365, -every)
    arrives = placed + draw_days(usual(placed), random)
    ordered, received = (np.datetime64(END) + days.astype("m8[D]") for days in (placed, arrives))
    log = pl.DataFrame({"supplier": "mill", "ordered": ordered, "received": received})
    return log.with_columns(pl.when(pl.col("received") <= END).then("received"))


def crps(actual, deciles):
    miss = actual[:, None] - deciles
    return 2 * np.maximum(LEVELS * miss, (LEVELS - 1) * miss).mean()


def follow_suppliers(options):
    """In days. Beside the default stand kernels on all past times, which follow no change."""
    new = pl.DataFrame({"supplier": "mill", "ordered": END + timedelta(1)})
    for name, (usual, every) in SUPPLIERS.items():
        rows = []
        for seed in range(SEEDS):
            random = np.random.default_rng(seed)
            log = draw_log(usual, every, random)
            actual = draw_days(usual(np.ones(2000)), random)
            ours, kernels = (
                forestock.transit_predict(new, load=forestock.transit_fit(log, model=model)).table[DECILES].to_numpy()
                / DAY
                for model in ("default", "kde")
            )
            rows.append([*ours[0, ::4], crps(actual, ours), crps(actual, kernels)])
        print("{:50}p10 {:5.1f}  p50 {:5.1f}  p90 {:5.1f}  crps {:5.2f}  kde {:5.2f}".format(name, *np.mean(rows, 0)))


def replay_slowdown(options):
    """From 5 days to 20. The shelves are played again from the orders; their first stock is long gone by then."""
    days, since, items = 365, 126, 150
    for every in (1, 7):
        random = np.random.default_rng(every)
        demand = random.poisson(20, (items, days))
        dates = pl.date_range(END - timedelta(days - 1), END, eager=True).alias("date")
        products = pl.Series("product", [f"p{number:03}" for number in range(items)])
        sales = products.to_frame().join(dates.to_frame(), how="cross").with_columns(quantity=demand.ravel())
        orders = forestock.replay(
            sales,
            stock=pl.DataFrame({"product": products, "supplier": "mill", "on_hand": 0}),
            shipments=draw_log(step(5, 20, since), every, random),
            review=7,
            service_level=0.95,
            rounds=22,
            model="moving-average",
        ).orders
        cycles = pl.concat(
            _play_cycles(own, sold, dates[0]) for own, sold in zip(orders.partition_by("product"), demand, strict=True)
        )
        after = cycles.with_columns(days_after=(pl.col("start") - (days - since)) // 20 * 20).filter(
            pl.col("days_after") >= 0
        )
        service = after.group_by("days_after").agg(pl.mean("served").round(3)).sort("days_after")
        print(f"A log with an order every {every} days. Service by the day on which a cycle starts:", service.rows())


def _play_cycles(orders, demand, first_date):
    """Each cycle that ended: the day of its delivery, and whether all its demand was served."""
    arrives = (orders.sort("date")["arrived"] - first_date).dt.total_days().to_numpy()
    arriving = np.bincount(arrives, orders.sort("date")["order"].to_numpy(), len(demand))
    stock = 0
    is_short = []
    for delivered, asked in zip(arriving, demand, strict=False):
        is_short.append(stock + delivered < asked)
        stock = max(stock + delivered - asked, 0)
    following = np.minimum.accumulate(arrives[::-1])[::-1][1:]
    cycles = [(start, end) for start, end in zip(arrives, following, strict=False) if start < end <= len(demand)]
    return pl.DataFrame([{"start": start, "served": not any(is_short[start:end])} for start, end in cycles])


def roll_through_scms(options):
    """Fitted every half year on what was known then, and scored on the next half year's orders, with no later log."""
    lines = pl.read_parquet(options.data / "scms/orders.parquet").filter(pl.col("lead_days") > 0).sort("line")
    legs = lines.unique("shipment", keep="first", maintain_order=True).select(
        *("shipment", "mode", "product_group", "quantity", "value"),
        origin="vendor",
        destination="country",
        ready=pl.col("ordered").cast(pl.Datetime),
        arrived=pl.col("delivered").cast(pl.Datetime),
    )
    cutoffs = pl.datetime_range(datetime(2009, 1, 1), datetime(2014, 7, 1), "6mo", eager=True)
    inside = []
    for start, end in pairwise(cutoffs):
        known = legs.filter(pl.col("ready") < start).with_columns(pl.when(pl.col("arrived") < start).then("arrived"))
        new = legs.filter(pl.col("ready").is_between(start, end, "left"))
        table = forestock.transit_predict(new.drop("arrived"), load=forestock.transit_fit(known)).table
        inside.append((new["arrived"] - new["ready"]).dt.total_minutes().is_between(table["p10"], table["p90"]))
        print(f"{start:%Y-%m}: {inside[-1].mean():.1%} of {len(new)}")
    print(f"all: {pl.concat(inside).mean():.1%}")


TASKS = {"suppliers": follow_suppliers, "replay": replay_slowdown, "scms": roll_through_scms}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("--data", type=Path)
    chosen = parser.parse_args()
    TASKS[chosen.task](chosen)
