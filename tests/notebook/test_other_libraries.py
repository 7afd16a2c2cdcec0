"""`plan` orders from the forecasts of other libraries, with their ranges."""

import numpy as np
import pandas as pd
import pytest
from helpers import said
from scipy.stats import lognorm, norm

import forestock
from forestock import InputError

DAYS = pd.date_range("2024-01-01", periods=120)
AHEAD = pd.date_range(DAYS[-1], periods=8)[1:]
SALES = pd.DataFrame(
    {
        "unique_id": np.repeat([1, 2], len(DAYS)),
        "ds": np.tile(DAYS, 2),
        "y": np.random.default_rng(0).normal(np.repeat([200, 2], len(DAYS)), np.repeat([40, 3], len(DAYS))).clip(0),
    }
)


def plan_with(forecast, **options):
    """With nothing in stock and one day to cover, the order is that day's 90th percentile."""
    stock = pd.DataFrame({"unique_id": [1, 2], "on_hand": 0})
    return forestock.plan(SALES, stock=stock, forecast=forecast, lead_time=0, review=1, service_level=0.9, **options)


def first_order(plan):
    return plan.to_pandas().set_index("unique_id")["order"][1]


@pytest.fixture(scope="module")
def of_statsforecast():
    from statsforecast import StatsForecast
    from statsforecast.models import HistoricAverage, Naive

    return StatsForecast([HistoricAverage(), Naive()], freq="D").forecast(df=SALES, h=7, level=[80, 95])


@pytest.mark.parametrize("model", ["HistoricAverage", "Naive"])
def test_statsforecast_gives_the_mean_and_the_range(of_statsforecast, model, tmp_path):
    own = of_statsforecast.filter(regex=f"unique_id|ds|{model}")
    own.to_csv(tmp_path / "forecast.csv")
    assert own[f"{model}-lo-95"].min() < 0
    for plan in (
        plan_with(own),
        plan_with(tmp_path / "forecast.csv"),
        plan_with(of_statsforecast, rename={model: "mean"}),
    ):
        assert first_order(plan) == pytest.approx(own[f"{model}-hi-80"][0], rel=0.015)
        assert "raised to zero" in said(plan)


def test_one_of_several_models_must_be_chosen(of_statsforecast):
    for forecast in (of_statsforecast, of_statsforecast[["unique_id", "ds", "HistoricAverage", "Naive"]]):
        with pytest.raises(InputError, match=r'several models: HistoricAverage, Naive.\n.*"HistoricAverage=mean"'):
            plan_with(forecast)


def test_a_point_forecast_moves_our_own_range(of_statsforecast):
    doubled = of_statsforecast[["unique_id", "ds"]].assign(Mine=2 * of_statsforecast["HistoricAverage"])
    plan = plan_with(doubled, model="seasonal-naive")
    assert plan.to_pandas().set_index("unique_id")["demand"][1] == pytest.approx(doubled["Mine"][0], rel=0.02)


def forecast_of(columns, key="unique_id", date="ds"):
    return pd.DataFrame(columns, pd.MultiIndex.from_product([[1, 2], AHEAD], names=[key, date]))


def test_autogluons_layout_keeps_its_quantiles():
    deciles = {f"0.{tenth}": norm.ppf(tenth / 10, 300, 90) for tenth in range(1, 10)}
    deciles["0.4"], deciles["0.5"] = deciles["0.5"], deciles["0.4"]  # quantile regressions may cross
    plan = plan_with(forecast_of({"mean": 300.0, **deciles}, "item_id", "timestamp"))
    assert first_order(plan) == pytest.approx(deciles["0.9"], rel=0.015)
    assert "0.9" not in said(plan, "unused")


def test_a_median_is_not_taken_for_the_mean():
    demand = lognorm(0.6, scale=100)
    levels = {"lo-95.0": 0.025, "lo-80.0": 0.1, "median": 0.5, "hi-80.0": 0.9, "hi-95.0": 0.975}
    plan = plan_with(forecast_of({f"NHITS-{name}": demand.ppf(level) for name, level in levels.items()}))
    assert first_order(plan) == pytest.approx(demand.ppf(0.9), rel=0.03)
    assert plan.table["demand"][0] == pytest.approx(demand.mean(), rel=0.05)
