"""The parts that a model can be given: shifts, cuts, skew, clusters and adjustments; and where bias comes from."""

import numpy as np
import polars as pl
import pytest
from helpers import of, poisson, said, sales_of

import forestock
from forestock import InputError
from forestock.demand.articles.wrapper import WithParts
from forestock.demand.models.blend import Blend
from forestock.demand.models.finishing import cap
from forestock.demand.models.losses import label_weights
from forestock.demand.patterns.lookback import Lookback


@pytest.mark.parametrize("factor", [3, 0.5])
@pytest.mark.parametrize("others", [0, 12])
@pytest.mark.parametrize("noise", [0.02, 0.12])
def test_the_default_follows_a_recent_shift(factor, others, noise):
    week = np.resize([0.9, 0.9, 0.9, 1, 1.1, 1.3, 0.9], 528) * np.random.default_rng(1).lognormal(0, noise, 528)
    series = {f"item {n}": poisson(200 * week[:500], seed=n) for n in range(others)}
    shifted = poisson(200 * week[:500] * np.where(np.arange(500) >= 479, factor, 1))
    result = forestock.forecast(sales_of(series | {"shifted": shifted}), horizon=28)
    assert of(result, "shifted").reshape(4, 7).mean(1) == pytest.approx(200 * factor, rel=0.1)


def test_a_cut_series_is_forecast_from_its_last_stretch():
    values = poisson(np.r_[np.full(150, 300), np.full(10, 100)])
    sales = sales_of(values, every="1w")
    assert forestock.forecast(sales, model="moving-average").table["mean"][0] > 140
    assert forestock.forecast(sales, model="moving-average+change-points").table["mean"][0] == pytest.approx(
        100, rel=0.1
    )


@pytest.mark.parametrize("part", ["log", "box-cox", "poisson", "tweedie", "lds"])
def test_the_mean_of_skewed_sales_is_not_biased(part):
    values = np.random.default_rng(0).lognormal(3, 0.9, (60, 200))
    table = forestock.forecast(sales_of(values), model=f"lightgbm+{part}", horizon=7, skip="all").table
    assert table["mean"].mean() == pytest.approx(np.exp(3 + 0.9**2 / 2), rel=0.06)  # the median is a third lower
    assert table["p50"].mean() == pytest.approx(np.exp(3), rel=0.08)


def test_rare_labels_weigh_more():
    labels = np.r_[np.full(990, 5.0), np.full(10, 500.0)]
    weights = label_weights(labels)
    assert weights[-1] / weights[0] == pytest.approx(99**0.5, rel=0.01)


@pytest.mark.parametrize("part", ["clusters", "select"])
def test_each_cluster_gets_the_method_that_suits_it(part):
    random = np.random.default_rng(0)
    walks = 500 * np.exp(random.normal(0, 0.08, (40, 50)).cumsum(1))
    sales = sales_of(np.vstack([walks, 500 * random.gamma(2, 0.5, (40, 50))]), every="1w")
    model = WithParts(Blend(local=("seasonal-naive", "moving-average"), boosted=False, parts=(part,)))
    history = forestock.forecast(sales, model="ets", horizon=1).history
    stack = model.fit(history, 0).blend.stack
    naive = stack.weights[stack.groups(Lookback(history)), 0]
    assert naive[:40].mean() > 0.6 and naive[40:].mean() < 0.25


def adjusted(name, sales, **options):
    """What an adjustment does to the first series' first period, having checked that it alone is recorded."""
    plain, changed = (
        forestock.forecast(sales, model=model, horizon=7, **options) for model in ("ets+drivers", f"ets+drivers+{name}")
    )
    recorded = changed.changes().filter(step=f"{name} adjustment")
    assert recorded["product"].to_list() == ["item 000"]
    assert recorded["units"].item() == pytest.approx(changed.table["mean"].sum() - plain.table["mean"].sum(), rel=1e-3)
    assert "1 series" in said(changed, f"{name} adjustment")
    return changed.table["mean"][0] / plain.table["mean"][0]


def test_a_short_trend_is_carried_on():
    assert (
        1.03
        < adjusted("trend", sales_of([poisson(np.r_[np.full(179, 100), np.linspace(100, 160, 21)]), poisson(100, 200)]))
        < 1.2
    )


def test_traffic_that_moved_ahead_of_sales_is_followed():
    visits = np.r_[np.full(193, 1000), np.full(7, 600), np.full(200, 1000)]
    assert 0.75 < adjusted("traffic", sales_of(poisson(100, 2, 200), visits=visits)) < 0.95


def test_a_big_promotion_is_followed_by_a_dip():
    on = np.array([np.arange(200) % 50 >= 45, np.zeros(200, bool)])
    plan = sales_of(np.pad(on, ((0, 0), (0, 7))).astype(int)).rename({"quantity": "promo"})
    assert 0.8 < adjusted("dip", sales_of(poisson(100 * (1 + 3 * on))), drivers=plan) < 0.95


def test_an_implausible_forecast_is_capped():
    history = forestock.forecast(sales_of(np.resize([10, 30], 400)), model="ets", horizon=2).history
    forecast = np.array([[45.0, 600.0]])
    assert (forecast * cap(Lookback(history), forecast)).tolist() == [[45, 60]]


def test_the_cap_allows_for_growth_that_a_series_has_shown():
    history = forestock.forecast(sales_of(np.repeat([10, 30], 52), every="1w"), model="ets", horizon=52).history
    forecast = np.full((1, 52), 1000.0)
    assert (forecast * cap(Lookback(history), forecast))[0, -1] == pytest.approx(2 * 30 * 3)


def test_bias_is_traced_to_its_source():
    values = poisson(50, 8, 200)
    values[:2, -14:] *= 2
    kinds = pl.DataFrame({"product": [f"item {n:03}" for n in range(8)], "category": list("aabbbccc")})
    result = forestock.backtest(sales_of(values), attributes=kinds, horizon=14, windows=1)
    sources = result.attribution().filter(model="default")

    assert sources.row(0)[1:3] == ("category", "a")
    assert sources["bias"][0] == pytest.approx(-0.5, abs=0.05)
    rows = result.forecasts.filter(model="default")
    for _, split in sources.group_by("by"):
        assert split["excess"].sum() == pytest.approx(rows["mean"].sum() - rows["actual"].sum())
        assert split["error_share"].sum() == pytest.approx(1)


def test_an_unknown_part_is_named():
    with pytest.raises(InputError, match='Did you mean "box-cox"'):
        forestock.forecast(sales_of([[1, 2]]), model="default+boxcox")
