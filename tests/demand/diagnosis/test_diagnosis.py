"""Classes, change points and seasons, against independent libraries and planted truths."""

from datetime import date

import numpy as np
import polars as pl
import pytest
import ruptures
from helpers import day, of, poisson, sales_of
from statsmodels.tsa.seasonal import STL

import forestock
from forestock import InputError, Search, change_points, find_periods
from forestock.demand.patterns.stl import decompose


def steps(seed, rows=6, length=120):
    random = np.random.default_rng(seed)
    stretch = (random.random((rows, length)) < 0.03).cumsum(1)
    levels, spreads = random.normal(0, 2, (rows, length)), random.uniform(0.4, 2, (rows, length))
    return np.take_along_axis(levels, stretch, 1) + np.take_along_axis(spreads, stretch, 1) * random.normal(
        size=(rows, length)
    )


def listed(found):
    return [np.flatnonzero(row).tolist() for row in found]


@pytest.mark.parametrize(("cost", "theirs"), [("mean", "l2"), ("variance", "normal"), ("rank", "rank")])
@pytest.mark.parametrize("jump", [1, 5])
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_pelt_finds_what_ruptures_finds(cost, theirs, jump, seed):
    values = steps(seed)
    expected = [ruptures.Pelt(theirs, min_size=5, jump=jump).fit(row).predict(12)[:-1] for row in values]
    assert listed(change_points(values, Search(cost, penalty=12, shortest=5, jump=jump))) == expected
    assert any(expected)


def test_a_fixed_number_of_changes_is_the_best_such():
    values = steps(3, rows=3, length=80)
    expected = [ruptures.Dynp("l2", min_size=2, jump=1).fit(row).predict(3)[:-1] for row in values]
    assert listed(change_points(values, Search("mean", count=3))) == expected


@pytest.mark.parametrize("search", ["pelt", "window"])
@pytest.mark.parametrize("cost", ["mean", "variance", "autocorrelation", "spectrum", "rank", "trend"])
def test_each_cost_finds_its_own_kind_of_change_through_gaps(cost, search):
    random = np.random.default_rng(0)
    values, late = random.normal(size=400), np.arange(400) >= 200
    if cost == "autocorrelation":
        for now in range(1, 400):
            values[now] = 0.44 * values[now] + (0.9 if late[now] else -0.9) * values[now - 1]
    elif cost == "spectrum":  # the same mean and variance, in another rhythm
        values = 0.3 * values + np.sin(2 * np.pi * np.arange(400) / np.where(late, 12, 3))
    else:
        values = {"variance": values * (1 + 4 * late), "trend": values + np.abs(np.arange(400) - 200) / 5}.get(
            cost, values + 3 * late
        )
    values[random.random(400) < 0.05] = np.nan
    for constraint in ({"count": 1}, {}):
        (found,) = listed(change_points(values, Search(cost, search, width=160, **constraint)))
        assert found == pytest.approx([200], abs=15)


def test_a_steady_rhythm_has_no_change_of_spectrum():
    values = np.random.default_rng(0).normal(size=(40, 200)) + np.arange(40)[:, None] / 10 * np.sin(np.arange(200))
    assert change_points(values, Search("spectrum")).any(1).sum() <= 1


def test_seasons_and_promotions_are_not_changes_but_a_step_is():
    time = np.arange(4 * 364)
    season, on = 1 + 0.6 * np.sin(2 * np.pi * time / 364), (time % 300 > 250)
    rates = {"seasonal": 80 * season, "promoted": 80 * (1 + on), "stepped": 80 * season * (1 + (time >= 1001))}
    sales = sales_of({name: poisson(rate) for name, rate in rates.items()}, promo=np.r_[0 * on, on, 0 * on])
    found = dict(forestock.inspect(sales).table.select("product", "change_points").rows())
    assert found == {"seasonal": None, "promoted": None, "stepped": str(day(1001))}
    with pytest.raises(InputError, match='no cost "l7"'):
        forestock.inspect(sales, change_cost="l7")


@pytest.mark.parametrize("period", [7, 12, 30, 52, 365])
@pytest.mark.parametrize("shape", ["wave", "saw"])
def test_planted_periods_are_found(period, shape):
    random, found = np.random.default_rng(period), []
    for length in (max(4 * period, 100), max(6 * period + 3, 250)):
        phase = (np.arange(length) / period + random.random((100, 1))) % 1
        values = (
            10
            + (np.sin(2 * np.pi * phase) if shape == "wave" else 2 * phase - 1)
            + random.normal(0, 1 / 3, phase.shape)
        )
        values += 6 * (random.random(phase.shape) < 0.02)
        values[random.random(phase.shape) < 0.1] = np.nan
        found += list(find_periods(values))
    assert np.mean(np.abs(np.array(found) - period) <= period // 30) >= 0.95


@pytest.mark.parametrize("kind", ["noise", "trend", "walk"])
@pytest.mark.parametrize("length", [100, 400, 1500])
def test_no_period_is_found_where_there_is_none(kind, length):
    noise = np.random.default_rng(length).normal(size=(200, length))
    values = {"noise": noise, "trend": noise + np.linspace(0, 3, length) ** 2, "walk": noise.cumsum(1)}[kind]
    assert (find_periods(values) > 0).mean() <= 0.05


def test_stl_equals_statsmodels():
    time = np.arange(96)
    values = 0.1 * time + 3 * np.sin(2 * np.pi * time / 12) + np.random.default_rng(0).normal(size=(3, 96))
    trend, season = decompose(values, 12, seasonal=7, rounds=3)
    for row, own in enumerate(values):
        theirs = STL(own, 12, seasonal=7).fit(inner_iter=3)
        assert season[row] == pytest.approx(theirs.seasonal, abs=0.01)
        assert trend[row] == pytest.approx(theirs.trend, abs=0.01)


@pytest.mark.parametrize("model", ["default", "stl"])
def test_a_young_seasonal_product_borrows_the_season_of_its_group(model):
    season = 1 + 0.7 * np.sin(2 * np.pi * np.arange(208 + 13) / 52)
    series = {f"cooler {n}": poisson(100 * season[:208], seed=n) for n in range(6)}
    series |= {f"staple {n}": poisson(100, 208, seed=n) for n in range(6)} | {"young": poisson(50 * season[190:208])}
    kinds = pl.DataFrame({"product": list(series), "category": ["a"] * 6 + ["b"] * 6 + ["a"]})
    result = forestock.forecast(sales_of(series, every="1w"), attributes=kinds, model=model, horizon=13)
    assert of(result, "young")[-4:].mean() == pytest.approx(50 * season[-4:].mean(), rel=0.2)
    assert of(result, "staple 0").mean() == pytest.approx(100, rel=0.1)


def test_stl_follows_the_temperature():
    warmth = 15 + 10 * np.sin(2 * np.pi * np.arange(1114) / 364) + np.random.default_rng(0).normal(0, 4, 1114)
    truth = 200 * np.exp(0.04 * (warmth - 15))
    weather = sales_of(warmth).select("date", temperature="quantity")
    result = forestock.forecast(sales_of(poisson(truth[:1100])), drivers=weather, model="stl", horizon=14)
    assert result.table["mean"].to_numpy() == pytest.approx(truth[1100:], rel=0.08)


def test_classes_and_abc():
    length = 3 * 365
    summer = np.sin(2 * np.pi * (np.arange(length) - 105) / 365).clip(0)
    series = {
        "regular": poisson(100, length),
        "seasonal": poisson(40 * summer),
        "long-tail": poisson(0.2, length),
        "new": poisson(30, 20),
    }
    series |= {"discontinued": np.r_[poisson(9, 800), np.zeros(length - 800)]}
    prices = pl.DataFrame({"product": list(series), "price": [1, 1, 5000, 1, 1]})
    result = forestock.inspect(sales_of(series, date(2021, 1, 1)), attributes=prices)

    assert result.table["class"].to_list() == result.table["product"].to_list()
    assert result.table.filter(abc="A")["product"].to_list() == ["long-tail"]
    assert result.table.filter(product="seasonal").select("long_cycle", "peak").row(0) == (365, "Jul")
    scores = forestock.backtest(sales_of(series, date(2021, 1, 1)), models="ets", horizon=7, windows=1).scores("class")
    assert set(scores["class"]) == set(series)


def test_keywords_mark_a_season_until_the_sales_can():
    names = ["藿香正气水", "Cough syrup", "Brake fluid", "Glühwein"]
    sales, own = (
        sales_of({name: poisson(9, 200) for name in names}),
        pl.DataFrame({"keyword": ["glühwein"], "season": ["advent"]}),
    )
    peaks = dict(forestock.inspect(sales, seasons=own).table.select("product", "peak").rows())
    assert peaks == dict(zip(names, ["summer", "winter", None, "advent"], strict=True))
    assert forestock.inspect(sales_of({"Cough syrup": poisson(9, 1100)})).table["class"].item() == "regular"
