"""The contract that every registered model meets, and the local methods against an independent library."""

import numpy as np
import polars as pl
import pytest
from helpers import DECILES, hours, of, poisson, sales_of
from polars.testing import assert_frame_equal

import forestock
from forestock.demand.articles.skew import LOSSES
from forestock.demand.articles.wrapper import ARTICLE_PARTS
from forestock.demand.models.local import smooth
from forestock.demand.registry import MODELS
from forestock.demand.windows import Running

every_model = pytest.mark.parametrize("model", [*MODELS, *(f"fast+{part}" for part in (*LOSSES, *ARTICLE_PARTS))])


@pytest.fixture(scope="module")
def sales():
    week = np.resize([1, 1, 1, 1, 1.5, 2, 0.5], 140)
    mixed = {
        "fast": poisson(40 * week),
        "slow": poisson(0.3, 140),
        "dead": np.zeros(140),
        "one": [3],
        "kg": poisson(90, 60) / 7,
    }
    return sales_of(mixed)


@every_model
def test_forecasts_are_finite_ordered_and_not_negative(model, sales):
    table = forestock.forecast(sales, model=model, horizon=10).table
    numbers = table.select("mean", *DECILES).to_numpy()

    assert table.columns == ["product", "date", "mean", *DECILES]
    assert len(table) == 5 * 10
    assert np.isfinite(numbers).all() and (numbers >= 0).all()
    assert (np.diff(numbers[:, 1:]) >= 0).all()
    assert of(table, "fast").mean() == pytest.approx(44, rel=0.2)
    assert (of(table, "slow", "p80") % 1 == 0).all() and (of(table, "kg", "p50") % 1 > 0).any()


@every_model
def test_row_order_does_not_change_the_forecast(model, sales):
    shuffled = sales.sample(fraction=1, shuffle=True, seed=0)
    assert_frame_equal(forestock.forecast(shuffled, model=model).table, forestock.forecast(sales, model=model).table)


@every_model
def test_a_saved_model_forecasts_the_same(model, sales, tmp_path):
    fitted = forestock.forecast(sales, model=model, horizon=7, save=tmp_path / "model", country="DE")
    loaded = forestock.forecast(sales, load=tmp_path / "model")
    assert_frame_equal(loaded.table, fitted.table, check_exact=True)
    assert_frame_equal(loaded.totals(), fitted.totals(), check_exact=True)


@every_model
@pytest.mark.parametrize("values", [[7], [7, 7], [0], [0, 0, 0], [6, 8, 7, 7, 6, 8, 7, 7, 7]])
def test_a_tiny_history_still_gets_a_forecast(model, values):
    table = forestock.forecast(sales_of([values]), model=model, horizon=3).table
    assert table["mean"].to_numpy() == pytest.approx(np.mean(values), abs=1.5)


@pytest.mark.parametrize("every", ["1h", "1d", "1w", "1mo"])
def test_each_grain_learns_its_season(every):
    period, length = {"1h": (24, 24 * 42), "1d": (7, 200), "1w": (52, 52 * 4), "1mo": (12, 72)}[every]
    truth = 200 + 120 * np.sin(2 * np.pi * np.arange(length + period) / period)
    start = {"start": hours(1)[0]} if every == "1h" else {}
    result = forestock.forecast(
        sales_of([poisson(truth[:length], seed=s) for s in range(3)], every=every, **start), horizon=period
    )
    assert np.abs(of(result, "item 000") - truth[length:]).mean() < 12


def test_running_means_equal_plain_ones():
    random = np.random.default_rng(0)
    values = np.where(random.random((4, 50)) < 0.2, np.nan, random.gamma(2, 5, (4, 50))).astype(np.float32)
    row, first = random.integers(0, 4, 200), random.integers(-10, 40, 200)
    last = first + random.integers(15, 30, 200)
    expected = [np.nanmean(values[r, max(a, 0) : b + 1]) for r, a, b in zip(row, first, last, strict=True)]
    assert Running(values).mean(row, first, last) == pytest.approx(expected, rel=1e-4)


@pytest.fixture(scope="module")
def models():
    from statsforecast import models

    return models


class TestAgainstStatsforecast:
    def ours(self, values, model, every="1w", horizon=6):
        result = forestock.forecast(sales_of([values], every=every), model=model, horizon=horizon, skip="all")
        return result.table["mean"].to_numpy()

    def test_seasonal_naive(self, models):
        values = poisson(30, 60)
        theirs = models.SeasonalNaive(7).forecast(values, 17)["mean"]
        assert self.ours(values, "seasonal-naive", "1d", 17) == pytest.approx(theirs)

    def test_moving_average(self, models):
        values = poisson(30, 60)
        assert self.ours(values, "moving-average") == pytest.approx(
            models.WindowAverage(13).forecast(values, 6)["mean"]
        )

    def test_smoothing(self, models):
        values = poisson(30, 150)
        theirs = models.SimpleExponentialSmoothing(0.2).forecast(values, 1)["mean"]
        assert smooth(values[None].astype(np.float32), 0.2)[0][-1] == pytest.approx(theirs, rel=1e-4)

    @pytest.mark.parametrize(("name", "theirs"), [("croston", "CrostonSBA"), ("tsb", "TSB")])
    def test_intermittent(self, models, name, theirs):
        values = poisson(0.5, 400) * 3
        model = models.TSB(0.1, 0.1) if theirs == "TSB" else models.CrostonSBA()
        assert self.ours(values, name) == pytest.approx(model.forecast(values, 6)["mean"], rel=1e-3)

    @pytest.mark.parametrize("name", ["ets", "theta"])
    def test_trend_and_season(self, models, name):
        time = np.arange(96)
        values = poisson((1000 + 6 * time) * (1 + 0.3 * np.sin(2 * np.pi * time / 12)))
        model = models.AutoETS(12, "MAM", damped=True) if name == "ets" else models.Theta(12)
        assert self.ours(values, name, "1mo") == pytest.approx(model.forecast(values, 6)["mean"], rel=0.04)


def test_pandas_frames_are_read_too(sales):
    import pandas as pd

    frame = pd.DataFrame(sales.to_dict(as_series=False)).astype({"product": "category", "date": "datetime64[ns]"})
    expected = forestock.forecast(sales, model="ets").table
    assert_frame_equal(forestock.forecast(frame, model="ets").table, expected)
    assert_frame_equal(forestock.forecast(frame.set_index("date"), model="ets").table, expected)
    assert expected["date"].dtype == pl.Date
