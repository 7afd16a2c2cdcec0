"""Forecasts and their ranges, in the situations where other tools go wrong."""

import numpy as np
import polars as pl
import pytest
from helpers import DECILES, of, poisson, said, sales_of
from scipy import stats

import forestock


def test_falling_sales_never_go_below_zero():
    result = forestock.forecast(sales_of(poisson(np.linspace(50, 0, 365))), horizon=90)
    assert result.table.select("mean", *DECILES).to_numpy().min() >= 0
    assert result.table["mean"].max() < 5
    assert result.paths(50).min() >= 0


def test_quantiles_never_cross():
    noisy = np.random.default_rng(0).lognormal(2, 1.2, (20, 200))
    table = forestock.forecast(sales_of(noisy), quantiles=np.arange(1, 100) / 100).table
    assert (np.diff(table.select("^p\\d+$").to_numpy()) >= 0).all()
    assert table.columns[3:5] == ["p1", "p2"]


def test_series_of_zeros_stay_near_zero():
    series = {f"item {n}": poisson(20, 100, seed=n) for n in range(8)}
    result = forestock.forecast(sales_of(series | {"none": np.zeros(100), "once": 2 * (np.arange(100) == 60)}))
    for name in ("none", "once"):
        assert of(result, name).max() < 0.15
        assert of(result, name, "p80").max() == 0


def test_a_dead_product_sold_by_weight_has_ranges_of_zero():
    series = {f"item {n}": poisson(200, 500, seed=n) / 9 for n in range(8)}
    result = forestock.forecast(sales_of(series | {"dead": np.r_[poisson(90, 100) / 9, np.zeros(400)]}))
    assert of(result, "dead", "p70").max() == 0


def test_short_series_borrow_get_wider_ranges_and_are_named():
    series = {f"item {n}": poisson(np.resize([20, 20, 20, 20, 20, 40, 40], 728), seed=n) for n in range(30)}
    result = forestock.forecast(
        sales_of(series | {"one": [37], "two": [42, 38], "five": [20, 19, 22, 41, 38]}), horizon=28
    )

    def width(name):
        return ((of(result, name, "p90") - of(result, name, "p10")) / of(result, name)).mean()

    for name in ("one", "two", "five"):
        assert of(result, name).mean() == pytest.approx(25.7, rel=0.35)
        assert of(result, name)[5] > 1.5 * of(result, name)[1]  # the weekend is borrowed
        assert name in said(result, "short")
    ordinary = np.mean([width(name) for name in series])
    assert min(width("one"), width("two")) > 1.08 * ordinary and width("five") > ordinary


def test_a_young_series_takes_no_lag_from_its_neighbour():
    result = forestock.forecast(sales_of({"A": poisson(150, 156), "B": poisson(5, 20)}, every="1w"), horizon=60)
    assert of(result, "B") == pytest.approx(5, abs=1.5)
    assert of(result, "A") == pytest.approx(150, rel=0.07)


def test_a_slow_seller_has_its_rate_as_mean_and_a_modest_p90():
    histories = np.random.default_rng(1).choice(5, (8, 260), p=[0.7, 0.14, 0.08, 0.05, 0.03])
    table = pl.concat(forestock.forecast(sales_of(values, every="1w"), horizon=52).table for values in histories)
    assert table["p90"].quantile(0.99) <= 4
    assert table["p50"].median() == 0
    assert table["mean"].mean() == pytest.approx(0.57, abs=0.1)


def test_the_range_of_a_total_follows_how_errors_persist():
    independent = forestock.forecast(sales_of(poisson(10, 30, 400)), horizon=7)
    assert independent.totals()["p90"].mean() == pytest.approx(stats.poisson.ppf(0.9, 70), abs=2)
    assert independent.totals()["mean"].to_numpy() == pytest.approx(independent.distribution.mean.sum(1), rel=1e-4)

    random, wave = np.random.default_rng(0), np.zeros((60, 407))
    for now in range(1, 407):
        wave[:, now] = 0.85 * wave[:, now - 1] + random.normal(0, 0.2, 60)
    values = poisson(30 * np.exp(wave))
    lasting = forestock.forecast(sales_of(values[:, :400]), horizon=7)
    totals, daily = lasting.totals(), lasting.table
    as_if_independent = (daily["p90"] - daily["p10"]).mean() * 7**0.5
    assert (totals["p90"] - totals["p10"]).mean() > 1.6 * as_if_independent
    sold = values[:, 400:].sum(1)
    assert 0.68 <= ((totals["p10"].to_numpy() <= sold) & (sold <= totals["p90"].to_numpy())).mean() <= 0.92


def test_paths_agree_with_the_quantiles():
    result = forestock.forecast(sales_of(poisson(50, 3, 200)), horizon=5)
    paths = result.paths(4000, seed=1)
    assert paths.shape == (3, 5, 4000)
    assert np.quantile(paths, 0.9, axis=2).ravel() == pytest.approx(result.table["p90"].to_numpy(), abs=1)
    assert paths.mean(2).ravel() == pytest.approx(result.table["mean"].to_numpy(), rel=0.02)


def test_errors_are_pooled_over_many_short_series():
    random = np.random.default_rng(0)
    values = random.lognormal(4, 1, (500, 1)) * random.gamma(16, 1 / 16, (500, 11))
    result = forestock.backtest(sales_of(values, every="1w"), horizon=1, windows=1, quantiles="0.05,0.95")
    assert result.scores().filter(model="default")["coverage"].item() == pytest.approx(0.9, abs=0.04)


def test_the_network_learns_a_shape_that_differs_by_weekday():
    """Every day sells 100 on average, but a Saturday sells 40 or 160."""
    random, saturday = np.random.default_rng(0), np.arange(364) % 7 == 5
    sales = sales_of(poisson(np.where(saturday, random.choice([40, 160], (40, 364)), 100)))
    table = forestock.forecast(sales, horizon=7).table
    widths = (table["p90"] - table["p10"]).to_numpy().reshape(40, 7).mean(0)
    assert widths[5] > 2 * np.delete(widths, 5).max()
    assert table["mean"].mean() == pytest.approx(100, rel=0.03)
