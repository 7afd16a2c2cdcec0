"""The first 28 days of every product launched in the last year, forecast with all of those products hidden.

The rival is the mean first 28 days of the earlier launches in the product's category.
"""

from datetime import timedelta

import polars as pl
from common import attributes_of, parser_for

import forestock

parser = parser_for(__doc__)
parser.add_argument("--back", type=int, default=0, help="years")
options = parser.parse_args()
for name, country, known in (("m5", "US", ["price"]), ("china_vegetables", "CN", [])):
    sales = (
        pl.read_parquet(options.data / name / "sales.parquet")
        .cast({"product": pl.String})
        .select("product", "date", "quantity", *known)
    )
    products = attributes_of(options.data / name)["products"]
    end = sales["date"].max() - timedelta(365 * options.back)
    cutoff, opening = end - timedelta(365), sales["date"].min() + timedelta(28)
    dated = sales.with_columns(launch_date=pl.col("date").filter(pl.col("quantity") > 0).min().over("product"))
    first = dated.filter((pl.col("date") - pl.col("launch_date")).dt.total_days().is_between(0, 27))
    launches = (
        first.group_by("product", "launch_date")
        .agg(actual=pl.sum("quantity"))
        .join(products.select("product", "category"), "product")
    )
    hidden = launches.filter(pl.col("launch_date").is_between(cutoff + timedelta(1), end - timedelta(27)))
    earlier = launches.filter(pl.col("launch_date").is_between(opening, cutoff - timedelta(27)))

    # All are announced at the cutoff, for the day after it, at their real launch prices.
    history = sales.filter(pl.col("date") <= cutoff).join(hidden, "product", "anti")
    announced = products.join(hidden.select("product", launch_date=cutoff + timedelta(1)), "product", "left")
    moved = first.join(hidden, "product", "semi").with_columns(
        date=cutoff + timedelta(1) + (pl.col("date") - pl.col("launch_date"))
    )
    plan = moved.select("product", pl.col("date").cast(pl.Date), *known) if known else None
    totals = forestock.forecast(
        history, attributes=announced, drivers=plan, country=country, absent="zero", horizon=28
    ).totals()
    rows = hidden.join(totals, "product").join(
        earlier.group_by("category").agg(rival=pl.mean("actual")), "category", "left"
    )
    rows = rows.with_columns(pl.col("rival").fill_null(earlier["actual"].mean()))
    error = {
        column: (rows[column] - rows["actual"]).abs().sum() / rows["actual"].sum()
        for column in ("p50", "mean", "rival")
    }
    inside = rows["actual"].is_between(rows["p10"], rows["p90"]).mean()
    print(f"{name}: {len(rows)} launches; wape of the category's average {error['rival']:.3f}")
    for column in ("p50", "mean"):
        print(f"  wape of {column} {error[column]:.3f} ({error[column] / error['rival'] - 1:+.0%})")
    print(f"  bias {rows['mean'].sum() / rows['actual'].sum() - 1:+.0%}; inside the 80% range {inside:.0%}")
