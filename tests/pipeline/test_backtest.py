import numpy as np
import polars as pl
import pytest
import scoringrules
from helpers import DECILES, day, poisson, sales_of
from polars.testing import assert_frame_equal

import forestock
from forestock import InputError

VALUES = poisson(np.resize([3, 3, 3, 3, 6, 9, 1], 150) * np.array([[1], [4], [9], [20]]))
KINDS = pl.DataFrame({"product": [f"item {n:03}" for n in range(4)], "category": list("aabb")})


@pytest.fixture(scope="module")
def result():
    return forestock.backtest(sales_of(VALUES), attributes=KINDS, horizon=10, models="default,theta", by="category")


def test_scores_equal_their_textbook_formulas(result):
    rows = result.forecasts.filter(model="theta")
    y, mean = rows["actual"].to_numpy(), rows["mean"].to_numpy()
    scales = [
        np.abs(VALUES[item, 7:cut] - VALUES[item, : cut - 7]).mean() for cut in (120, 130, 140) for item in range(4)
    ]
    pinball = [scoringrules.quantile_score(y, rows[name].to_numpy(), int(name[1:]) / 100).sum() for name in DECILES]
    r2_of_each_product = [
        1 - ((own["actual"] - own["mean"]) ** 2).mean() / own["actual"].var(ddof=0)
        for own in rows.partition_by("product")
    ]
    expected = {
        "mae": np.abs(y - mean).mean(),
        "rmse": np.sqrt(((y - mean) ** 2).mean()),
        "mape": np.abs(1 - mean[y > 0] / y[y > 0]).mean(),
        "smape": (2 * np.abs(y - mean) / (y + mean)).mean(),
        "wmape": np.abs(y - mean).sum() / y.sum(),
        "mase": (np.abs(y - mean) / np.repeat(scales, 10)).mean(),
        "r2": np.median(r2_of_each_product),
        "accuracy": np.minimum(y, mean).sum() / np.maximum(y, mean).sum(),
        "bias": mean.sum() / y.sum() - 1,
        "wql": 2 * np.mean(pinball) / y.sum(),
        "coverage": rows["actual"].is_between(rows["p10"], rows["p90"]).mean(),
    }
    assert result.scores().filter(model="theta").drop("model", "rows").row(0, named=True) == pytest.approx(
        expected, rel=1e-4
    )


def test_sizes_of_series_do_not_pass_for_fit():
    noise = np.random.default_rng(0).poisson([[10], [100], [1000]], (3, 100))
    result = forestock.backtest(sales_of(noise), horizon=14, models="moving-average")
    assert (result.scores()["r2"] < 0.05).all()
    assert result.scores("product").filter(model="moving-average")["r2"].median() == result.scores()["r2"][0]


def test_models_stand_beside_seasonal_naive_overall_by_horizon_and_by_attribute(result):
    scores = result.scores()
    assert scores["model"].to_list() == ["default", "theta", "seasonal-naive"]
    assert scores["wql"][0] < 0.85 * scores["wql"][2]
    assert dict(result.table["by"].value_counts().rows()) == {"all": 3, "horizon": 30, "category": 6}
    by_product = result.scores("product").filter(model="default")
    assert by_product["mae"].mean() == pytest.approx(scores["mae"][0])


def test_a_window_is_the_forecast_that_the_shorter_file_gives(result):
    early = forestock.forecast(sales_of(VALUES[:, :130]), attributes=KINDS, horizon=10).table
    assert_frame_equal(result.forecasts.filter(model="default", cutoff=day(129)).select(early.columns), early)


def test_actuals_are_uncleaned_and_sold_out_periods_are_not_scored():
    values = poisson(20, 100)
    values[95] = 900
    rows = forestock.backtest(sales_of(values, in_stock=np.arange(100) != 97), horizon=7, windows=1).forecasts
    assert rows["actual"].max() == 900
    assert day(97) not in rows["date"]


def test_too_little_history_is_refused():
    with pytest.raises(InputError, match="20 days of history are too few"):
        forestock.backtest(sales_of(poisson(5, 20)), horizon=7, windows=3)
