"""Explanations add up, and find the effects that the synthetic chain was made with."""

import numpy as np
import polars as pl
import pytest
from helpers import day, poisson, sales_of

import forestock
from forestock import InputError
from forestock.demo.chain import generate


@pytest.mark.parametrize("seed", range(15))
def test_the_parts_add_up_to_the_forecast(seed):
    random = np.random.default_rng(seed)
    every, length = [("1d", 500), ("1w", 120), ("1mo", 40)][seed % 3]
    on, prices = random.random((5, length + 6)) < 0.2, random.uniform(4, 6, (5, length + 6))
    rate = (
        random.choice([0, 0.2, 5, 900], (5, 1))
        * (1 + on)
        * (prices / 5) ** -2
        * np.resize([1] * 6 + [seed % 2], length + 6)
    )
    plan = sales_of(prices, every=every, promo=on.astype(int)).rename({"quantity": "price"})
    options = {
        "drivers": plan,
        "horizon": 6,
        "country": "DE",
        "model": ["default", "fast+log+trend", "stl", "ets", "best"][seed % 5],
    }
    sales = sales_of(poisson(rate[:, :length]), every=every)

    result, expected = (
        forestock.explain(sales, **options),
        forestock.forecast(sales, **options).table["mean"].to_numpy(),
    )
    assert result.table["mean"].to_numpy() == pytest.approx(expected, rel=1e-5, abs=1e-5)
    assert result.table.select(result.parts).sum_horizontal().to_numpy() == pytest.approx(expected, rel=1e-4, abs=1e-4)


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    chain, model = generate(), tmp_path_factory.mktemp("chain") / "model"
    tables = chain.tables
    inputs = {"drivers": [tables["prices"], tables["weather"]], "attributes": [tables["products"], tables["stations"]]}
    forestock.forecast(tables["sales"], country="CN", save=model, **inputs)
    return chain, inputs | {"load": model}


@pytest.mark.parametrize("effect", ["weekday", "holiday", "price", "promotion", "temperature", "rain"])
def test_planted_effects_are_recovered(chain, effect):
    chain, options = chain
    order = np.argsort(chain.tables["products"]["product"].to_numpy())
    factors = {name: factor[:, order].astype(float) for name, factor in chain.truth.items()}
    # An explanation measures weekdays, prices and temperature from their usual values.
    for name in ("weekday", "price", "temperature"):
        usual = (
            factors[name][..., :-28].mean(2, keepdims=True)
            if name == "weekday"
            else np.exp(np.log(factors[name][..., :-28]).mean(2, keepdims=True))
        )
        factors[name], factors["level"] = factors[name] / usual, factors["level"] * usual
    ahead = {name: factor[..., -28:].ravel() for name, factor in factors.items()}
    lift = np.prod([factor for name, factor in ahead.items() if name != "level"], 0)
    planted = ahead["level"] * (lift - 1) / np.log(lift) * np.log(ahead[effect])

    table = forestock.explain(chain.tables["sales"], **options).table.sort("station", "product", "date")
    found = table[effect].to_numpy()
    assert (found * np.sign(planted)).sum() == pytest.approx(np.abs(planted).sum(), rel=0.2)


def test_a_group_is_the_sum_of_its_series_and_importance_is_ranked(chain):
    chain, options = chain
    whole = forestock.explain(chain.tables["sales"], **options).table
    group = forestock.explain(chain.tables["sales"], where={"category": "diesel", "station": "station 02"}, **options)
    ours = whole.filter(pl.col("product").str.contains("diesel"), station="Station 02")
    assert group.totals().filter(part="holiday")["units"].item() == pytest.approx(ours["holiday"].sum(), rel=1e-4)
    assert group.importance()["share"].is_sorted(descending=True) and "holiday" in group.importance()["part"][:2]
    with pytest.raises(InputError, match='Did you mean "diesel"'):
        forestock.explain(chain.tables["sales"], where="category=deisel", **options)


@pytest.mark.parametrize("kept", ["why.csv", "model"])
def test_the_difference_from_an_earlier_forecast_is_traced(kept, tmp_path):
    values = poisson(np.where(np.arange(300) < 286, 100, 200), 2, 300)
    sales = sales_of(values)
    forestock.explain(sales.filter(pl.col("date") < day(286)), out=tmp_path / "why.csv", save=tmp_path / "model")
    difference = forestock.explain(sales, against=tmp_path / kept).difference()
    moved = dict(difference.select("part", "difference").rows())
    assert moved["forecast"] == pytest.approx(2 * 14 * 100, rel=0.1)
    assert moved["baseline"] == pytest.approx(moved["forecast"], rel=0.1)
