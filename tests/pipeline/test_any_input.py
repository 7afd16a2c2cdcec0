"""Odd but legal panels, in every job: the answer is finite, or a clear error."""

from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from helpers import days, sales_of

import forestock
from forestock import InputError
from forestock.demand.registry import MODELS


def odd_inputs(random):
    every, count, length = (
        random.choice(["1h", "1d", "1d", "1w", "1mo"]),
        random.choice([1, 2, 9]),
        random.choice([1, 2, 5, 15, 60, 420]),
    )
    start, horizon = datetime(2022, 3, 1) if every == "1h" else date(2001, 3, 1), int(random.choice([1, 3, 70]))
    values = random.poisson(random.choice([0, 0.05, 2, 50], (count, 1)), (count, length)) * random.choice(
        [1, 1e-4, 1e7]
    )
    values = values * random.choice([1, 0, -1, 90], values.shape, p=[0.9, 0.06, 0.02, 0.02])
    sales = sales_of(
        {f"p{n}": row[random.integers(0, length) * (n % 2) :] for n, row in enumerate(values)}, start, every
    )
    sales = sales.filter(random.random(len(sales)) < random.choice([1, 0.7]) + (np.arange(len(sales)) == 0))
    extras = {
        "in_stock": random.random(len(sales)) < 0.7,
        "price": random.choice([0, 1, 2.5], len(sales)),
        "visits": random.poisson(1, len(sales)),
    }
    sales = sales.with_columns(pl.Series(name, column) for name, column in extras.items() if random.random() < 0.4)
    dates = days(length + horizon, start, every)
    options = {"horizon": horizon, "every": {"1h": "hour", "1d": "day", "1w": "week", "1mo": "month"}[every]}
    chosen = {
        "country": random.choice(["CN", "US"]),
        "drivers": pl.DataFrame(
            {
                "date": dates,
                "promo": random.choice(["", "a", "b"], len(dates)),
                "temperature": random.choice([np.nan, 3, 9], len(dates)),
            }
        ),
        "attributes": pl.DataFrame(
            {
                "product": ["p0", "p1", "new"],
                "category": ["a", None, "a"],
                "launch_date": [None, None, dates[int(length)]],
            }
        ),
    }
    options |= {name: value for name, value in chosen.items() if random.random() < 0.5}
    return (
        (sales, options)
        if "attributes" in options or count > 1 or random.random() < 0.5
        else (sales.drop("product"), options)
    )


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(90))
def test_every_job_answers(seed, tmp_path):
    random = np.random.default_rng(seed)
    sales, options = odd_inputs(random)
    model = random.choice(
        [
            *(name for name in MODELS if name != "best"),
            *["fast+change-points", "fast+log+clusters+trend+dip+traffic", "fast"] * 5,
        ]
    )
    try:
        inspected = forestock.inspect(sales, **{name: value for name, value in options.items() if name != "horizon"})
    except InputError as error:
        assert any(
            cause in str(error) for cause in ("cannot be turned into", "days from the rest", "None of its dates")
        )
        return
    result = forestock.forecast(
        sales, model=model, levels="total", report=tmp_path / "report.html" if seed % 3 == 0 else None, **options
    )
    numbers = np.vstack([table.select("mean", "^p\\d0$").to_numpy() for table in (result.table, result.totals())])
    assert np.isfinite(numbers).all() and numbers.min() >= 0 and (np.diff(numbers[:, 1:]) >= 0).all()
    assert numbers[:, 0].max() <= 20 * options["horizon"] * len(inspected.table) * max(sales["quantity"].max(), 0.1)
    if model.startswith("fast"):
        assert np.isfinite(forestock.explain(sales, model=model, **options).totals()["units"].to_numpy()).all()
    if seed % 3 == 1 and model != "chronos-2":
        try_ordering_jobs(sales, model, options)


def try_ordering_jobs(sales, model, options):
    """A history may be too short to look back on, which the job must then say."""
    stock = sales.select(pl.col("^product$").unique(), on_hand=5)
    terms = {"stock": stock, "lead_time": 1, "review": 1, "service_level": 0.9}
    orders = forestock.plan(sales, model=model, **terms, **options).table["order"].drop_nulls()
    assert len(orders) and orders.is_finite().all() and orders.min() >= 0
    try:
        scores = forestock.backtest(sales, models="ets", windows=1, **options).scores()
        assert scores["mae"].is_finite().all()
    except InputError as error:
        assert "are too few" in str(error) or "No sales are known" in str(error)
    try:
        assert forestock.replay(sales, model="ets", rounds=3, **terms, **options).table["stock"].is_finite().all()
    except InputError as error:
        assert "cannot be played" in str(error)
