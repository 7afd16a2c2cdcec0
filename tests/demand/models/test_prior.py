"""Small panels and short histories, whose truth is known. All data is synthetic."""

import subprocess
import sys
from datetime import date
from pathlib import Path

import numpy as np
import pytest
from helpers import DECILES, of, poisson, sales_of
from safetensors.numpy import load_file

import forestock
from forestock.demand.models import opinion
from forestock.demo.corners import Corner

LEVELS = np.arange(1, 10) / 10
JANUARY = date(2020, 1, 1)


def pinball(deciles, futures):
    errors = futures[..., None] - deciles[:, :, None]
    return np.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean()


def loss_of(model, corner, truth):
    drivers = {} if truth.offers is None else {"drivers": truth.offers}
    table = forestock.forecast(truth.sales, model=model, horizon=corner.horizon, **drivers).table
    deciles = table.sort("product", "date").select(DECILES).to_numpy()
    return pinball(deciles.reshape(corner.series, corner.horizon, -1), truth.futures)


@pytest.mark.parametrize(
    "corner",
    [
        Corner("month", 40, 1.1, season="smooth", size="fast"),
        Corner("month", 5, 2, season="sharp", size="fast"),
        Corner("month", 40, 4, size="lumpy"),
        Corner("week", 5, 1.1, season="sharp", size="fast"),
        Corner("week", 5, 2, growth=-0.3, offers=True),
        Corner("day", 5, 0.5),
        Corner("day", 40, 0.5, size="slow"),
    ],
    ids=str,
)
def test_the_default_is_within_a_tenth_of_the_best_simple_method(corner):
    truth = corner.truth(np.random.default_rng(0))
    history = truth.sales["quantity"].to_numpy().reshape(corner.series, -1)
    plain = np.quantile(history, LEVELS, axis=1).round().T[:, None]
    simple = [loss_of(model, corner, truth) for model in ("seasonal-naive", "ets", "theta", "tsb")]
    assert loss_of("default", corner, truth) < 1.1 * min(*simple, pinball(plain, truth.futures))


@pytest.mark.parametrize("months", [13, 18, 24, 36])
def test_a_season_is_carried_on_from_a_short_history(months):
    rate = np.linspace(80, 900, 15)[:, None] * (1 + 0.5 * np.cos(np.pi * np.arange(months + 12) / 6 + 1))
    table = forestock.forecast(sales_of(poisson(rate[:, :months]), JANUARY, "1mo"), horizon=12).table
    assert np.abs(table["mean"].to_numpy() - rate[:, months:].ravel()).sum() < 0.07 * rate[:, months:].sum()


def test_a_season_from_a_short_history_is_explained_as_one():
    level = np.linspace(80, 900, 15)[:, None]
    season = level * 0.5 * np.cos(np.pi * np.arange(26) / 6)
    parts = forestock.explain(sales_of(poisson(level + season[:, :14]), JANUARY, "1mo"), horizon=12).table
    assert np.abs(parts["season"].to_numpy() - season[:, 14:].ravel()).sum() < 0.4 * np.abs(season[:, 14:]).sum()


def test_a_steady_shop_gets_its_plain_mean():
    sales = poisson(12, 4, 300)
    table = forestock.forecast(sales_of(sales), horizon=14).table
    assert table["mean"].to_numpy().reshape(4, -1).mean(1) == pytest.approx(sales.mean(1), rel=0.015)


def test_a_shop_that_drifts_does_not_get_its_plain_mean():
    table = forestock.forecast(sales_of(poisson(np.linspace(10, 16, 300), 4, 300)), horizon=14).table
    assert table["mean"].mean() == pytest.approx(16, rel=0.06)


def test_the_weekdays_of_a_shop_that_opened_six_weeks_ago():
    rate = np.resize([100, 100, 100, 100, 100, 30, 30], 42)
    table = forestock.forecast(sales_of(poisson(rate, 4, 42)), horizon=7).table
    assert table["mean"].to_numpy().reshape(4, 7).mean(0) == pytest.approx(rate[:7], rel=0.2)


def test_very_slow_sellers_are_forecast_at_their_rate():
    table = forestock.forecast(sales_of(poisson(0.03, 150, 500)), horizon=14).table
    assert table["mean"].mean() == pytest.approx(0.03, rel=0.15)


def test_rare_bulk_sales_stay_in_the_mean():
    sales = poisson(10 + 400 * (np.random.default_rng(1).random((50, 500)) < 0.02))
    assert forestock.forecast(sales_of(sales), horizon=14).table["mean"].mean() == pytest.approx(18, rel=0.15)


def test_ranges_hold_beside_much_larger_items():
    season = 1 + 0.3 * np.sin(np.arange(113) * 2 * np.pi / 52)
    rate = np.repeat([2e5, 40], 6)[:, None] * season
    table = forestock.forecast(sales_of(poisson(rate[:, :100]), every="1w"), horizon=13).table
    low, high = (table[name].to_numpy().reshape(12, 13)[6:] for name in ("p10", "p90"))
    drawn = poisson(rate[6:, 100:], 200, 6, 13, seed=1)
    assert ((low <= drawn) & (drawn <= high)).mean() == pytest.approx(0.82, abs=0.08)


def test_daily_ranges_hold_beside_much_larger_items():
    table = forestock.forecast(sales_of(poisson(np.repeat([1e5, 50], 5)[:, None], 10, 365)), horizon=14).table
    low, high = (table[name].to_numpy().reshape(10, 14)[5:] for name in ("p10", "p90"))
    drawn = poisson(50, 200, 5, 14, seed=1)
    assert ((low <= drawn) & (drawn <= high)).mean() == pytest.approx(0.82, abs=0.07)


def test_a_saved_model_keeps_its_answers_when_the_shipped_weights_change(tmp_path, monkeypatch):
    sales = sales_of(poisson(30, 3, 40), every="1w")
    before = forestock.forecast(sales, save=tmp_path / "model")
    monkeypatch.setattr(opinion, "WEIGHTS", tmp_path / "gone")
    assert of(forestock.forecast(sales, load=tmp_path / "model"), "item 000") == pytest.approx(of(before, "item 000"))


@pytest.mark.slow
def test_the_training_script_makes_weights_like_the_shipped_ones(tmp_path):
    script = Path(__file__).parents[3] / "pretraining" / "train.py"
    options = ["--minutes", "0.02", "--batch", "4", "--memory", "5000", "--out", tmp_path / "weights"]
    subprocess.run([sys.executable, script, *options], check=True)
    trained, shipped = load_file(tmp_path / "weights"), load_file(opinion.WEIGHTS)
    assert {name: values.shape for name, values in trained.items()} == {
        name: values.shape for name, values in shipped.items()
    }
    assert all(np.isfinite(values).all() for values in trained.values())
    assert trained["clue shares"].any()  # they start at zero
    assert opinion.WEIGHTS.stat().st_size < 5e6
