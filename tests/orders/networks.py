"""Small synthetic networks with a given forecast, so that no model is fitted."""

import numpy as np
import polars as pl
from helpers import DECILES, day, days
from scipy import stats

import forestock

PAST = 28
TODAY = day(PAST)
KEYS = ["store", "product"]
SERVICE = {"review": 7, "service_level": 0.95}


def stock_of(*rows, **more):
    """From (store, on_hand, supplier, lead_time), for rice."""
    table = pl.DataFrame(rows, ["store", "on_hand", "supplier", "lead_time"], orient="row")
    return table.with_columns(
        *(pl.Series(name, np.resize(values, len(rows))) for name, values in more.items()), product=pl.lit("rice")
    )


def forecast_of(rates, periods=45, is_certain=False):
    """Poisson demand. `rates` go by store, or by store and product, and may vary by day."""
    frames = []
    for key, rate in rates.items():
        store, product = (key, "rice") if isinstance(key, str) else key
        mean = np.resize(rate, periods).astype(float)
        deciles = np.tile(mean, (9, 1)) if is_certain else stats.poisson.ppf(np.arange(1, 10)[:, None] / 10, mean)
        columns = {"store": store, "product": product, "date": days(periods, TODAY), "mean": mean}
        frames.append(pl.DataFrame(columns | dict(zip(DECILES, np.nan_to_num(deciles), strict=True))))
    return pl.concat(frames)


def sales_for(forecast):
    return (
        forecast.select(KEYS)
        .unique(maintain_order=True)
        .join(days(PAST).to_frame(), how="cross")
        .with_columns(quantity=1)
    )


def planned(rates, stock, periods=45, is_certain=False, sales=None, **options):
    forecast = forecast_of(rates, periods, is_certain)
    return forestock.plan(
        sales_for(forecast) if sales is None else sales, keys=KEYS, forecast=forecast, stock=stock, **options
    )


def by_store(plan, column="order"):
    return dict(plan.table.select("store", column).rows())
