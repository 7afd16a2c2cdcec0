"""The two fuel studies on public data: graph vectors on Complete Journey, and the depot network on real fuel sales."""

from datetime import date, timedelta

import polars as pl
from common import parser_for

import forestock

data = parser_for(__doc__).parse_args().data
pl.Config(
    tbl_rows=-1, tbl_cols=-1, float_precision=3, fmt_str_lengths=40, tbl_width_chars=160, tbl_formatting="MARKDOWN"
)

# Daily takings of the 20 busiest stores' 12 largest categories, petrol among them.
end, folder = date(2017, 12, 14), data / "complete_journey"
cutoff = end - timedelta(14)
products = pl.read_parquet(folder / "products.parquet").select(
    "product", "department", "brand", category="product_category"
)
products = products.with_columns(
    pl.when(
        pl.col("product").is_in(
            pl.read_parquet(folder / "products.parquet")
            .filter(product_type="GASOLINE-REG UNLEADED")["product"]
            .implode()
        )
    )
    .then(pl.lit("GASOLINE"))
    .otherwise("category")
    .alias("category")
)
log = (
    pl.read_parquet(folder / "transactions.parquet")
    .join(products.select("product", "category"), "product")
    .drop_nulls("category")
)
log = log.filter(pl.col("timestamp").dt.date() <= end)
stores, kinds = (
    log.group_by(key).agg(pl.sum("sales_value")).top_k(size, by="sales_value").select(key)
    for key, size in (("location", 20), ("category", 12))
)
sales = (
    log.join(stores, "location")
    .join(kinds, "category")
    .group_by("location", "category", date=pl.col("timestamp").dt.date())
    .agg(quantity=pl.sum("sales_value"))
)
# A fifth of the pairs are new: their sales, and their lines in the graph, start a week before the cutoff.
new = sales.select("location", "category").unique().sort(pl.all()).gather_every(5).with_columns(age=pl.lit("new"))
start = cutoff - timedelta(6)
sales = sales.join(new, ["location", "category"], "left").filter(pl.col("age").is_null() | (pl.col("date") >= start))
log = log.join(new, ["location", "category"], "left").filter(
    pl.col("age").is_null() | (pl.col("timestamp").dt.date() >= start)
)
ages = sales.select("location", "category", pl.col("age").fill_null("established")).unique().cast(pl.String)

graph = forestock.graph_build(
    log.select("basket", "timestamp", "customer", "location", product="category", sales_value="sales_value"),
    until=cutoff,
)
vectors = forestock.graph_embed(graph, epochs=2)
options = {"keys": "location,product", "absent": "zero", "country": "US", "horizon": 7, "windows": 2, "graph": vectors}
result = forestock.backtest(
    sales.drop("age").rename({"category": "product"}),
    models="default,linear,xgboost,random-forest,svr",
    scope="all,location,series",
    **options,
)
rows = result.forecasts.join(ages.rename({"category": "product"}), ["location", "product"])
wmape = rows.group_by("model", "age", maintain_order=True).agg(
    wmape=(pl.col("mean") - pl.col("actual")).abs().sum() / pl.sum("actual")
)
print(
    result.scores()
    .select("model", "mae", "mape", "smape", "wmape", "wql")
    .join(wmape.pivot("age", index="model"), "model", maintain_order="left")
)

oil = pl.read_parquet(data / "oil_prices" / "drivers.parquet")
for name, more in {
    "fuel_station_india": {"horizon": 7},
    "fuel_us_eia": {"horizon": 4},
    "fuel_spain_cores": {"horizon": 3},
    "fuel_deliveries_hamilton": {"horizon": 4, "every": "week"},
}.items():
    table = pl.read_parquet(data / name / "sales.parquet").select(pl.col("^(location|product|date|quantity)$"))
    # As in the study, the oil price of the period itself is an input. These sets have no weather.
    scores = forestock.backtest(
        table, drivers=oil, known="brent,wti", models="depot,default", windows=4, **more
    ).scores()
    print(name, scores.select("model", "mape", "wmape", "r2"))
