"""The unified regressors and the depot network."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from helpers import of, poisson, sales_of
from sklearn.linear_model import LinearRegression
from sklearn.svm import SVR

import forestock
from forestock import InputError
from forestock.demand.classic.columns import columns_of
from forestock.demand.classic.fitters import KINDS, fit_one
from forestock.demand.registry import lookup

WEEK = np.resize([1, 1, 1, 1, 1.2, 1.6, 0.7], 407)


def test_the_window_and_the_drivers_are_chosen_from_the_data():
    random = np.random.default_rng(0)
    sky = random.choice(["sun", "cloud", "storm"], 2007, p=[0.45, 0.45, 0.1])
    drivers = sales_of(random.normal(size=2007), weather=sky).select("date", "weather", noise="quantity")
    sales = sales_of(poisson(500 * np.resize(WEEK[:7], 2000) * (1 - 0.4 * (sky[:2000] == "storm"))))
    windows = (
        lookup("linear").fit(forestock.forecast(sales, drivers=drivers, model="ets", horizon=7).history, 0).windows
    )
    assert windows.length == 7
    assert ("weather", "storm") in [(column.driver, column.label) for column in windows.columns]
    assert "noise" not in [column.driver for column in windows.columns]


@pytest.mark.parametrize("series", [1, 30])
@pytest.mark.parametrize("shared", [0, 1], ids=["apart", "moving together"])
def test_the_screen_drops_noise_and_keeps_effects_of_either_sign(series, shared):
    random = np.random.default_rng(0)
    real = random.normal(size=157)
    noise = {f"noise {number}": random.normal(size=157) for number in range(10)}
    drivers = sales_of(real, every="1w", **noise).drop("product").rename({"quantity": "real"})
    effect = np.resize([6, -6], series)[:, None] * real[:156]
    common = shared * random.normal(0, 2, 156).cumsum()
    sales = sales_of(poisson(100 + effect + common), every="1w")
    history = forestock.forecast(sales, drivers=drivers, known=drivers.columns[1:], model="ets", horizon=1).history
    kept = [column.driver for column in columns_of(history, screened=True)]
    assert len(history.drivers) == 11 and "real" in kept and len(kept) <= 2


def test_the_window_slides_over_the_drivers_too():
    warmth = np.random.default_rng(0).uniform(0, 30, 404)
    truth = 500 + 10 * warmth[3:] + 10 * warmth[:-3]  # of the day itself, and of three days before
    drivers = sales_of(warmth[3:]).select("date", temperature="quantity")
    result = forestock.forecast(sales_of(poisson(truth[:400])), drivers=drivers, model="linear", horizon=1)
    row = result.table.row(0, named=True)
    assert row["mean"] == pytest.approx(truth[400], abs=12)
    assert row["p90"] - row["p10"] < 110  # the noise alone gives 72


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("scope", ["all", "location", "series"])
def test_each_regressor_learns_the_week_and_a_driver_in_each_scope(kind, scope):
    on = np.random.default_rng(0).random(407) < 0.15
    truth = np.array([[300], [200], [400], [250]]) * WEEK * (1 + 0.4 * on)
    sales = sales_of(poisson(truth[:, :400])).with_columns(station=pl.col("product").str.slice(-1).cast(pl.Int8) // 2)
    plan = sales_of(on).select("date", promo="quantity")
    table = forestock.forecast(sales, keys="station,product", drivers=plan, model=kind, scope=scope, horizon=7).table
    assert np.abs(table["mean"].to_numpy() / truth[:, 400:].ravel() - 1).mean() < 0.13  # the mean alone is 0.2 off


def test_fitters_predict_as_scikit_learn_does():
    random = np.random.default_rng(0)
    x = random.random((3000, 4))
    y = np.sin(3 * x[:, 0]) + x[:, 1] + random.normal(0, 0.1, 3000)
    assert fit_one("linear", x, y, 0)(x) == pytest.approx(LinearRegression().fit(x, y).predict(x), abs=1e-3)
    x, y = x[:300], y[:300]
    ours = fit_one("svr", x, y, 0)
    assert ours(x) == pytest.approx(
        SVR(gamma=ours.gamma, C=3 * y.std(), epsilon=0.02 * y.std()).fit(x, y).predict(x), abs=0.01
    )


def test_holidays_can_be_left_out():
    values = poisson(100, 358)
    values[-2:] = 400  # Christmas
    kept, dropped = (
        forestock.forecast(sales_of(np.cumsum(values - 100) / 5 + 500 + values), model=model, country="DE", horizon=1)
        .table["mean"]
        .item()
        for model in ("linear", "linear+no-holidays")
    )
    assert kept > dropped + 50


def test_the_depot_network_learns_a_curve_of_weather_and_oil():
    random = np.random.default_rng(0)
    warmth, oil = random.uniform(-5, 35, 507), random.uniform(50, 90, 507)
    truth = 1000 - 0.8 * (warmth - 15) ** 2 - 5 * (oil - 70)
    sold = truth[:500] + random.normal(0, 10, 500)
    sold[[50, 90]] = 9000, np.nan
    drivers = sales_of(warmth, oil_price=oil).select("date", "oil_price", temperature="quantity")
    result = forestock.forecast(sales_of(sold), drivers=drivers, model="depot", horizon=7, skip="outliers")
    assert of(result, "item 000") == pytest.approx(truth[500:], rel=0.07)


def test_a_scope_needs_a_model_that_has_one():
    with pytest.raises(InputError, match="per-series"):
        forestock.forecast(sales_of([[1, 2]]), scope="series")


def test_without_the_extra_the_install_command_is_named(tmp_path):
    sales_of(poisson(9, 50)).write_csv(tmp_path / "sales.csv")
    program = "import sys; sys.modules['xgboost'] = None; from forestock.cli import main;"
    program += "main(['forecast', 'sales.csv', '--model', 'xgboost'])"
    assert (
        'pip install ".[classic]"'
        in subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True).stderr
    )
