"""Promotion plans, big events, launches and what-ifs."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from helpers import day, days, of, poisson, said, sales_of

import forestock
from forestock import InputError


@pytest.fixture(scope="module")
def campaigns():
    """Eight products; a promotion lifts by its depth, is followed by a dip, and takes from the others."""
    random, length = np.random.default_rng(0), 628
    depth, rows = np.zeros((8, length)), []
    for item in range(8):
        for start in [*(np.arange(0, 560, 56) + random.integers(0, 35, 10)), *([605] if item == 0 else [])]:
            depth[item, start : start + 7] = cut = 0.4 if start == 605 else random.choice([0.2, 0.4])
            rows.append((f"item {item:03}", day(int(start)), day(int(start) + 6), "leaflet", 10 * (1 - cut)))
    on = depth > 0
    after = ~on & (np.roll(on, 1, 1) | np.roll(on, 2, 1) | np.roll(on, 3, 1))
    truth = 100 * (1 - depth) ** -2.0 * (1 - 0.3 * after) * 0.9 ** (on.sum(0) - on)
    plan = pl.DataFrame(rows, ["product", "start", "end", "type", "price"], orient="row")
    return sales_of(poisson(truth[:, :600])), plan, truth[:, 600:], 10 * (1 - depth[:, :600])


@pytest.mark.parametrize("prices", ["in the sales", "in the attributes", "nowhere"])
def test_a_promotion_plan_gives_depth_dip_and_pull(campaigns, prices):
    sales, plan, truth, paid = campaigns
    sales = sales.with_columns(price=paid.ravel()) if prices == "in the sales" else sales
    listed = sales.select("product", price=10.0).unique() if prices == "in the attributes" else None
    result = forestock.forecast(sales, drivers=plan, attributes=listed)

    own, other = of(result, "item 000"), of(result, "item 003")
    assert own[5:12].mean() == pytest.approx(truth[0, 5:12].mean(), rel=0.12)
    assert own[12:15].mean() < 0.88 * own[20:].mean()
    assert other[5:12].mean() < 0.96 * other[20:].mean()
    assert '"promotion"' not in said(result, "plan")


def test_a_plan_with_unknown_products_or_backward_dates_is_named(campaigns):
    sales, plan, *_ = campaigns
    stray = pl.concat([plan, plan.tail(1).with_columns(product=pl.lit("item 999"))])
    remarked = plan.with_columns(pl.col("product").str.replace(" ", "\u00a0"), remark=pl.lit("checked"))
    notes, usual = (said(forestock.inspect(sales, drivers=one)).splitlines() for one in (remarked, plan))
    assert sorted(notes) == sorted([*usual, "the drivers: not used: remark."])
    assert "item 999" in said(forestock.inspect(sales, drivers=stray), "drivers")
    with pytest.raises(InputError, match=r"row 1: This row runs from"):
        forestock.inspect(sales, drivers=plan.rename({"start": "end", "end": "start"}))


def test_what_if_gives_the_difference_from_the_base_case(campaigns, tmp_path):
    sales, plan, _, paid = campaigns
    sales = sales.with_columns(price=paid.ravel())
    base = forestock.forecast(sales, drivers=plan, save=tmp_path / "model")
    scenario = pl.DataFrame([("item 002", day(620), day(626), "leaflet", 6.0)], plan.columns, orient="row")
    result = forestock.what_if(sales, drivers=plan, load=tmp_path / "model", scenario=scenario)

    assert result.table["base"].to_numpy() == pytest.approx(base.table["mean"].to_numpy(), rel=1e-5)
    assert of(result, "item 002", "difference")[20:27].mean() == pytest.approx(178, rel=0.15)
    assert result.totals()["product"][0] == "item 002"
    assert of(result, "item 004", "difference")[20:27].mean() < 0
    with pytest.raises(InputError, match="row 1: The sales have no item 999"):
        forestock.what_if(
            sales,
            drivers=plan,
            load=tmp_path / "model",
            scenario=pl.concat([scenario.with_columns(product=pl.lit("item 999")), scenario]),
        )
    with pytest.raises(InputError, match="no driver temperature"):
        forestock.what_if(
            sales,
            drivers=plan,
            load=tmp_path / "model",
            scenario=pl.DataFrame({"date": [day(601)], "temperature": [30]}),
        )


@pytest.mark.parametrize("model", ["default", "best", "stl"])
@pytest.mark.parametrize("seed", range(3))
def test_a_higher_own_price_never_raises_the_mean(model, seed, tmp_path):
    random = np.random.default_rng(seed)
    prices = random.uniform(5, 15, (5, 74))
    sales = sales_of(
        poisson(30 * (prices[:, :60] / 10) ** random.uniform(-2, 2, (5, 1))), every="1w"
    )  # some seem to like it dear
    plan = sales_of(prices, every="1w").rename({"quantity": "price"})
    forestock.forecast(sales, drivers=plan, model=model, horizon=14, save=tmp_path / "model")
    for item in sales["product"].unique():
        dearer = plan.filter(product=item).with_columns(pl.col("price") * random.uniform(1, 1.6, 74))
        result = forestock.what_if(sales, drivers=plan, load=tmp_path / "model", scenario=dearer)
        assert of(result, item, "difference").max() <= 1e-4


def test_double_11_is_learned_across_products_and_has_a_total():
    dates = days(1060, date(2022, 1, 1))
    truth = np.where((dates.dt.month() == 11) & (dates.dt.day() == 11), 8, 1) * np.where(
        (dates.dt.month() == 11) & dates.dt.day().is_between(12, 15), 0.6, 1
    )
    series = {f"item {n}": poisson(20 * truth[:1030], seed=n) for n in range(10)} | {"young": poisson(20, 90)}
    result = forestock.forecast(sales_of(series, date(2022, 1, 1)), country="CN", horizon=30)

    assert of(result, "young") == pytest.approx(20 * truth[1030:], rel=0.25)
    event = result.events().filter(product="item 0").row(0, named=True)
    assert (event["event"], event["start"], event["end"]) == ("Double 11", date(2024, 11, 11), date(2024, 11, 11))
    assert event["p10"] < 160 < event["p90"]


def test_the_warm_up_traffic_sizes_the_users_own_event():
    random, starts = np.random.default_rng(0), np.arange(40, 720, 60)
    size = random.uniform(0.5, 2, (30, len(starts)))
    rate, carts = np.full((30, 720), 50.0), np.full((30, 720), 200.0)
    for number, start in enumerate(starts):
        rate[:, start : start + 3] *= 4 * size[:, number, None]
        carts[:, start - 5 : start] *= 2 * size[:, number, None]
    events = pl.DataFrame(
        {"event": "members' days", "start": [day(int(n)) for n in starts], "end": [day(int(n) + 2) for n in starts]}
    )
    sales = sales_of(poisson(rate[:, :699]), carts=poisson(carts[:, :699]))

    def error(table):
        totals = forestock.forecast(table, events=events, horizon=5).events()
        return np.abs(totals["mean"].to_numpy() / rate[:, 700:703].sum(1) - 1).mean()

    assert error(sales) < 0.4 * error(sales.drop("carts"))


@pytest.fixture(scope="module")
def catalogue():
    """Sixty past launches whose level follows the category and a word in the name, and which start slowly."""
    random, series, rows = np.random.default_rng(0), {}, []
    for number in range(61):
        category, word = "ab"[number % 2], ["plain", "deluxe"][number // 2 % 2]
        level, age = {"a": 10, "b": 40}[category] * {"plain": 1, "deluxe": 3}[word], np.arange(500 - 7 * number)
        name = f"{word} {chr(97 + number // 26)}{chr(97 + number % 26)}"
        series[name] = poisson(level * random.lognormal(0, 0.25) * np.minimum(0.4 + age / 20, 1), seed=number)
        rows.append((name, category, None, None))
    rows += [
        ("deluxe new", "b", day(503), None),
        ("plain new", "a", day(500), None),
        ("heir", "a", day(500), "deluxe ad"),
    ]
    return series, pl.DataFrame(
        rows,
        {"product": pl.String, "category": pl.String, "launch_date": pl.Date, "predecessor": pl.String},
        orient="row",
    )


def test_a_launch_is_forecast_from_its_like(catalogue):
    series, products = catalogue
    result = forestock.forecast(sales_of(series), attributes=products, horizon=28)

    deluxe = of(result, "deluxe new")
    assert deluxe[:3].max() == 0 and deluxe[4] < 0.7 * deluxe[-1]
    assert deluxe[-7:].mean() == pytest.approx(120, rel=0.25)
    assert of(result, "plain new")[-7:].mean() == pytest.approx(10, rel=0.25)
    assert of(result, "heir")[-7:].mean() == pytest.approx(series["deluxe ad"][-90:].mean(), rel=0.25)
    total = result.totals().filter(product="deluxe new")
    assert 1.5 < (total["p90"] / total["p10"]).item() < 3  # 1.9 is right for levels that vary by a quarter


def test_a_launch_hands_over_to_its_own_history(catalogue):
    series, products = catalogue

    def level(seen):
        dated = products.with_columns(pl.col("launch_date").replace(day(503), day(500 - seen)))
        own = {"deluxe new": np.full(seen, 30)} if seen else {}
        return of(
            forestock.forecast(sales_of(series | own), attributes=dated, horizon=21, preset="fast"), "deluxe new"
        )[-1]

    levels = [level(seen) for seen in (0, 2, 7, 20, 27, 29)]
    assert levels[0] > levels[1] > levels[2] > levels[3] == pytest.approx(30, rel=0.3)
    assert levels[4] == pytest.approx(levels[5], rel=0.05)


def test_a_launch_without_attributes_says_so(catalogue):
    series, products = catalogue
    assert "No attributes say" in said(
        forestock.inspect(sales_of(series), attributes=products.select("product", "launch_date")), "launches"
    )


def test_what_if_lists_the_rows_that_cleaning_touched(campaigns, tmp_path):
    sales, plan, _, paid = campaigns
    sales = sales.with_columns(price=pl.Series(paid.ravel()).scatter(100, 0))
    scenario = pl.DataFrame([("item 002", day(620), day(626), "leaflet", 6.0)], plan.columns, orient="row")
    forestock.forecast(sales, drivers=plan, changes=tmp_path / "forecast.csv")
    forestock.what_if(sales, drivers=plan, scenario=scenario, changes=tmp_path / "what-if.csv")

    listed = pl.read_csv(tmp_path / "what-if.csv", infer_schema=False)
    assert len(listed)
    assert listed.equals(pl.read_csv(tmp_path / "forecast.csv", infer_schema=False))


@pytest.mark.parametrize("taken", [0, 0.5])
def test_a_rivals_cut_takes_by_the_units_that_it_adds(taken, tmp_path):
    """The same cut on the best seller and on the least; and, where products do not compete, on neither."""
    random, size = np.random.default_rng(0), np.array([1000, 100, 100, 100, 20])[:, None]
    prices = np.where(random.random((5, 204)) < 0.2, 7.0, 10.0)
    prices[:, -4:] = 10
    added = size * (prices / 10) ** -3
    pull = (added.sum(0) - added) / (size.sum() - size)
    sales, plan = sales_of(poisson(added * pull**-taken)[:, :200], every="1w"), sales_of(prices, every="1w")
    options = {"drivers": plan.rename({"quantity": "price"}), "horizon": 4}
    forestock.forecast(sales, save=tmp_path / "model", **options)
    for item, truth in (
        ("item 000", ((1000 * 0.7**-3 + 220) / 1220) ** -taken),
        ("item 004", ((20 * 0.7**-3 + 1200) / 1220) ** -taken),
    ):
        cut = pl.DataFrame({"product": [item], "date": [plan["date"].max()], "price": [7.0]})
        table = forestock.what_if(sales, scenario=cut, load=tmp_path / "model", **options).table
        assert of(table, "item 001", "scenario")[-1] / of(table, "item 001", "base")[-1] == pytest.approx(
            truth, abs=0.07
        )


def deep_cuts(level, seed):
    """Weekly sales in which only the deepest cut draws a crowd, of a size that varies. Also the next 8 weeks' means."""
    random = np.random.default_rng(seed)
    prices = random.choice([10.0, 9.0, 8.0, 6.0], level.shape, p=[0.55, 0.15, 0.15, 0.15])
    truth = level * np.where(prices < 7, 8, 10 / prices)
    noise = np.where(prices < 7, 0.6, 0.25)
    sales = poisson(truth * random.lognormal(-(noise**2) / 2, noise), seed=seed)
    plan = sales_of(prices, every="1w").rename({"quantity": "price"})
    return sales_of(sales[:, :-8], every="1w"), {"drivers": plan, "horizon": 8}, truth[:, -8:]


def test_the_offers_trees_find_a_threshold_that_a_slope_cannot():
    errors = {"default": 0, "default+no-offers": 0}
    for seed in range(3):
        sales, options, truth = deep_cuts(np.full((30, 112), 50), seed)
        for model in errors:
            mean = forestock.forecast(sales, model=model, **options).distribution.mean
            errors[model] += np.abs(np.log(mean / truth)).mean()
    assert errors["default"] < 0.95 * errors["default+no-offers"]


def test_deep_offers_do_not_hold_back_a_trend_or_a_season(tmp_path):
    years, level = np.arange(-156, 8) / 52, np.full((60, 164), 50.0)
    level[:6] *= np.exp(0.8 * years + 1)
    level[6:12] *= np.exp(-0.8 * years)
    level[12:18] *= np.exp(0.7 * np.cos(2 * np.pi * years))
    level[18:24] = 0.3
    sales, options, truth = deep_cuts(level, 0)
    ours = forestock.forecast(sales, save=tmp_path / "model", **options).distribution.mean
    without = forestock.forecast(sales, model="default+no-offers", **options).distribution.mean
    assert np.abs(ours / without - 1)[24:].max() > 0.05
    np.testing.assert_allclose(ours[:18].reshape(3, -1).sum(1), without[:18].reshape(3, -1).sum(1), rtol=0.05)
    assert abs(ours - truth)[18:24].sum() <= 1.05 * abs(without - truth)[18:24].sum()  # slow sellers lose nothing

    # With them at work, a price still never raises the mean, and the parts still add up.
    dearer = options["drivers"].filter(product="item 059").with_columns(pl.col("price") * 1.15)
    result = forestock.what_if(sales, scenario=dearer, load=tmp_path / "model", **options)
    np.testing.assert_allclose(of(result, "item 059", "base"), ours[59], rtol=1e-3)
    assert of(result, "item 059", "difference").max() < 0
    parts = forestock.explain(sales, load=tmp_path / "model", where="product=item 059", **options).table
    np.testing.assert_allclose(parts.drop("product", "date", "mean").sum_horizontal(), ours[59], rtol=1e-3)
