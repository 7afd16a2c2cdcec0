"""Levels of an M5 store over rolling origins, beside hierarchicalforecast's reconcilers over ETS; and MinT's speed.

Needs hierarchicalforecast. The error is RMSSE: over the root mean squared change from one day to the next.
"""

import time

import numpy as np
import polars as pl
from common import TASKS, parser_for, windows

import forestock
from forestock.demand.hierarchy import METHODS, Level, reconcile

LEVELS = ("total", "category", "department")
parser = parser_for(__doc__)
parser.add_argument("--back", type=int, default=0)
parser.add_argument("--no-peer", action="store_true")
options = parser.parse_args()


def by_level(table, value):
    labelled = table.with_columns(total=pl.lit("total"))
    return pl.concat(
        [
            labelled.group_by("date", group=level).agg(pl.sum(value)).with_columns(level=pl.lit(level))
            for level in LEVELS
        ]
    )


def peer(past):
    """ETS on the departments and above."""
    from hierarchicalforecast.core import HierarchicalReconciliation
    from hierarchicalforecast.methods import BottomUp, MinTrace, TopDown
    from hierarchicalforecast.utils import aggregate
    from statsforecast import StatsForecast
    from statsforecast.models import AutoETS

    bottom = (
        past.group_by("category", "department", ds="date")
        .agg(y=pl.sum("quantity").cast(pl.Float64))
        .with_columns(total=pl.lit("total"))
    )
    history, sums, tags = aggregate(bottom.to_pandas(), [list(LEVELS[:n]) for n in (1, 2, 3)])
    engine = StatsForecast([AutoETS(7)], "D")
    base = engine.forecast(28, history, fitted=True)
    methods = [
        BottomUp(),
        TopDown("forecast_proportions"),
        *map(MinTrace, ("ols", "wls_struct", "wls_var", "mint_shrink")),
    ]
    found = HierarchicalReconciliation(methods).reconcile(
        Y_hat_df=base, Y_df=engine.forecast_fitted_values(), S_df=sums, tags=tags
    )
    table = (
        pl.from_pandas(found)
        .drop("AutoETS")
        .unpivot(index=["unique_id", "ds"], variable_name="model", value_name="mean")
    )
    return table.select(
        "model", "mean", date=pl.col("ds").dt.date(), group=pl.col("unique_id").str.split("/").list.last()
    )


rows = []
for window in windows(TASKS["m5"] | {"one_in": 1, "windows": 6}, options.data, options.back):
    products = window.attributes["products"]
    past, truth = window.history.join(products, "product"), by_level(window.truth.join(products, "product"), "actual")
    scale = by_level(past, "quantity").sort("date").group_by("group").agg(scale=pl.col("quantity").diff().pow(2).mean())
    tables = [] if options.no_peer else [peer(past)]
    for method in METHODS:
        table = forestock.forecast(
            window.history, drivers=window.drivers, attributes=products, country="US", levels=LEVELS, reconcile=method
        ).table
        group = pl.coalesce("department", "category", pl.lit("total"))
        tables.append(
            table.filter(pl.col("level").is_in(LEVELS)).select(
                "date", "mean", "p10", "p90", group=group, model=pl.lit(f"forestock {method}")
            )
        )
    scored = pl.concat(tables, how="diagonal").join(truth, ["group", "date"]).join(scale, "group")
    rmsse = ((pl.col("mean") - pl.col("actual")).pow(2) / pl.col("scale")).mean().sqrt()
    rows.append(
        scored.group_by("model", "level", "group").agg(
            rmsse=rmsse, inside=pl.col("actual").is_between("p10", "p90").mean()
        )
    )
means = pl.concat(rows).group_by("model", "level").agg(pl.mean("rmsse", "inside")).sort("model")
with pl.Config(tbl_rows=-1, tbl_cols=-1, float_precision=3, fmt_str_lengths=50, tbl_width_chars=200):
    print(means.pivot("level", index="model"))

random, leaves = np.random.default_rng(0), np.arange(100_000)
levels = [
    Level(str(size), pl.DataFrame(), leaves * size // len(leaves) if size < 2000 else leaves % size)
    for size in (1, 20, 50, 2000)
]
means = random.gamma(2, 3, (len(leaves), 28))
groups = np.vstack([np.array([np.bincount(level.group, c) for c in means.T]).T for level in levels])
groups *= random.uniform(0.9, 1.1, groups.shape)
started = time.perf_counter()
reconcile(means, means, groups, groups, levels, "mint")
print(f"MinT on 100,000 synthetic leaves, {len(groups):,} groups and 28 periods: {time.perf_counter() - started:.1f} s")
