"""Beyond the reach of the plan, offers come as often as in the past."""

import numpy as np
import polars as pl
import pytest
from helpers import day, in_small_blocks, of, poisson, said, sales_of

import forestock

NOW, PLANNED, HORIZON = 156, 4, 26
ON = (np.arange(NOW + HORIZON) + np.arange(12)[:, None]) % 4 == 0  # each product has every fourth week
SALES = sales_of(poisson(np.where(ON, 300, 100))[:, :NOW], every="1w")


def plan_as(kind, weeks=NOW + PLANNED):
    rows = sales_of(ON[:, :weeks], every="1w")
    is_on = pl.col("quantity") > 0
    if kind == "list":
        return rows.filter(is_on).select("product", start="date", end=pl.col("date").dt.offset_by("6d"))
    values = {"promo": is_on.cast(int), "price": 10 - 4 * is_on, "promo type": pl.when(is_on).then(pl.lit("leaflet"))}
    return rows.select("product", "date", values[kind].alias(kind))


@pytest.mark.parametrize("kind", ["promo", "price", "promo type", "list"])
def test_the_mean_and_the_ranges_hold_the_offers_to_come(kind):
    result = forestock.forecast(SALES, drivers=plan_as(kind), horizon=HORIZON, preset="fast")
    forecast = result.distribution
    assert forecast.mean[:, :PLANNED] == pytest.approx(np.where(ON, 300, 100)[:, NOW : NOW + PLANNED], rel=0.15)
    assert forecast.mean[:, PLANNED:] == pytest.approx(150, rel=0.12)

    # Three weeks in four are ordinary, so the median is, and the ninth decile is an offer's.
    low, median, high = forecast.quantiles([0.1, 0.5, 0.9])[:, PLANNED:].mean((0, 1))
    assert (low, median, high) == pytest.approx((89, 104, 304), rel=0.1)
    assert f"From {day(7 * (NOW + PLANNED))} on" in said(result, "plan")


@pytest.mark.parametrize("model", ["ets", "ets+drivers"])
def test_without_any_plan_a_model_counts_the_offers_once(model):
    result = forestock.forecast(SALES, drivers=plan_as("promo", NOW), known="promo", horizon=2, model=model)
    assert result.table["mean"].mean() == pytest.approx(150, rel=0.05)


def test_a_planned_rise_in_price_outlasts_the_plan():
    plan = sales_of(np.r_[np.full(NOW, 10), 10, 12, 12], every="1w").select("date", price="quantity")
    table = forestock.forecast(SALES, drivers=plan, horizon=6, model="tsb", value=True).table
    assert of(table, "item 000", "value_mean") / of(table, "item 000") == pytest.approx([10] + [12] * 5, rel=1e-3)


def test_one_far_offer_does_not_make_the_plan_reach_that_far():
    far = pl.DataFrame({"product": ["item 000"], "start": day(7 * (NOW + 24)), "end": day(7 * (NOW + 24) + 6)})
    plan = pl.concat([plan_as("list"), far])
    mean = of(forestock.forecast(SALES, drivers=plan, horizon=HORIZON, model="ets+drivers"), "item 000")
    assert mean[PLANNED:] == pytest.approx([150] * 20 + [300, 150], rel=0.1)


def test_a_list_of_rare_offers_covers_the_usual_pause_after_its_last():
    periods = np.arange(420)
    on = periods // 7 % 10 == 1
    plan = pl.DataFrame({"start": [day(n) for n in range(7, 370, 70)], "end": [day(n) for n in range(13, 376, 70)]})
    sales = sales_of(poisson(np.where(on, 300, 100), 3, 420)[:, :350])
    mean = of(forestock.forecast(sales, drivers=plan, horizon=98, model="ets+drivers"), "item 000")
    assert mean[14:77] == pytest.approx(100, rel=0.08)
    assert mean[77:] == pytest.approx(120, rel=0.08)


def test_groups_partitions_and_explanations_have_the_same_offers():
    options = {"drivers": plan_as("list"), "horizon": HORIZON, "model": "ets+drivers"}
    whole = forestock.forecast(SALES, **options).table["mean"].sum()
    with in_small_blocks(whole=1000, block=1500):
        in_parts = forestock.forecast(SALES, levels="total", **options)
    assert said(in_parts, "blocks")
    assert in_parts.table.filter(level="total")["mean"].sum() == pytest.approx(whole, rel=0.03)
    parts = forestock.explain(SALES, **options).table
    assert parts.drop("product", "date", "mean").sum_horizontal().sum() == pytest.approx(whole, rel=1e-3)


def test_an_offer_without_a_history_is_named():
    first = plan_as("list").filter(pl.col("start") >= day(7 * NOW), product="item 000")
    others = plan_as("list").filter(pl.col("product") != "item 000")

    def note(plan):
        return said(forestock.forecast(SALES, drivers=plan, horizon=4, model="ets+drivers"), "untried")

    assert "no series has had, so its effect cannot be learned: item 000." in note(first)
    assert "its effect is that on others: item 000." in note(pl.concat([first, others]))
    assert not note(plan_as("list"))
