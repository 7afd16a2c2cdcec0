"""Whatever a small job can do, one in partitions can do too. All data is synthetic."""

import numpy as np
import polars as pl
import pytest
from helpers import day, days, held_whole, in_small_blocks, said
from polars.testing import assert_frame_equal
from workspaces import serving

import forestock

KEYS = ["store", "product"]
STORES, PRODUCTS, LENGTH = 6, 30, 140
TERMS = {"lead_time": 2, "review": 7, "service_level": 0.9}


def panel(rate, length=LENGTH, seed=0):
    """`rate` broadcasts to stores by products by days."""
    sold = np.random.default_rng(seed).poisson(np.broadcast_to(rate, (STORES, PRODUCTS, length))).astype(float)
    stores = pl.DataFrame({"store": [f"S{n}" for n in range(STORES)]})
    products = pl.DataFrame({"product": [f"P{n:02}" for n in range(PRODUCTS)]})
    rows = stores.join(products, how="cross").join(days(length).to_frame(), how="cross")
    return rows.with_columns(quantity=sold.ravel())


@pytest.fixture(scope="module")
def sales():
    number = pl.col("product").str.slice(1).cast(int)
    table = panel(5 + np.arange(PRODUCTS)[:, None])
    return table.with_columns(category=pl.format("C{}", number % 3), price=1 + number / 10)


def both(job, *arguments, **options):
    """The result of a job that is held whole, and of the same in partitions."""
    with held_whole():
        whole = job(*arguments, **options)
    with in_small_blocks(10_000, 10_000):
        split = job(*arguments, **options)
    assert "blocks" in said(split, "blocks") and not said(whole, "blocks") and type(split) is type(whole)
    return whole, split


def assert_alike(whole, split, column="mean", share=0.03):
    labels = [name for name, kind in whole.schema.items() if not kind.is_float()]
    assert split.schema == whole.schema
    assert_frame_equal(split.select(labels), whole.select(labels))
    assert (split[column] - whole[column]).abs().sum() <= share * whole[column].sum()


def test_a_forecast_has_every_view_once_its_folder_is_gone(sales, tmp_path):
    options = {"model": "ets", "horizon": 14, "country": "CN", "out": tmp_path / "out.csv", "wide": True}
    whole, split = both(forestock.forecast, sales, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["out.csv"]
    assert pl.read_csv(tmp_path / "out.csv").shape == (STORES * PRODUCTS * 10, 3 + 14)
    assert len(split.events())
    for view in ("totals", "events"):
        assert_alike(getattr(whole, view)(), getattr(split, view)())
    assert_alike(whole.quantiles(0.9), split.quantiles(0.9), "p90", 0.05)
    assert split.paths(50).mean((1, 2)) == pytest.approx(whole.distribution.mean.mean(1), rel=0.15)


def test_levels_add_up_over_partitions(sales, tmp_path):
    options = {"levels": "total,category,store:category", "value": True, "report": tmp_path / "report.html"}
    whole, split = both(forestock.forecast, sales, model="ets", horizon=7, **options)
    assert_alike(whole.table, split.table)
    sums = split.table.group_by("level").agg(pl.sum("mean", "value_mean"))
    assert len(sums) == 4 and np.ptp(sums["mean"].to_numpy()) < 1e-4 * sums["mean"][0]
    assert np.ptp(sums["value_mean"].to_numpy()) < 1e-4 * sums["value_mean"][0]
    page = (tmp_path / "report.html").read_text("utf-8")
    assert f"{sums['mean'][0]:,.0f}" in page and "S5 / P29" in page and "seasonal-naive" in page


def test_notes_and_their_rows_add_up(sales, tmp_path):
    is_return = (pl.int_range(pl.len()) % 250 == 100).alias("is")
    odd = sales.with_columns(quantity=pl.when(is_return).then(-1).otherwise("quantity"))
    odd = odd.filter(pl.int_range(pl.len()) % 1000 != 507)
    whole, split = both(forestock.forecast, odd, model="ets", absent="zero", changes=tmp_path / "changes.parquet")
    for topic in ("returns", "absent", "keys", "periods", "drivers"):
        assert said(split, topic).partition(":")[0] == said(whole, topic).partition(":")[0] != ""
    assert "101 " in said(split, "returns")
    for rows in (split.changes(), pl.read_parquet(tmp_path / "changes.parquet")):
        returns = rows.filter(step="returns").select(*KEYS, "date")
        assert_frame_equal(
            returns, whole.changes().filter(step="returns").select(returns.columns), check_row_order=False
        )


def test_kits_reach_components_in_other_partitions(sales):
    bundles = pl.DataFrame({"bundle": ["P00"] * 3, "component": ["P01", "P29", "box"], "quantity": [1, 10, 2]})
    whole, split = both(forestock.forecast, sales.drop("category"), bundles=bundles, model="ets", horizon=7)
    assert_alike(whole.table, split.table)
    rates = dict(split.table.group_by("product").agg(pl.mean("mean")).rows())
    assert "P00" not in rates
    assert [rates[name] for name in ("P01", "P29", "box")] == pytest.approx([6 + 5, 34 + 50, 10], rel=0.12)
    assert said(split, "bundles") == said(whole, "bundles")


@pytest.mark.parametrize("layout", ["driver", "label", "column"])
def test_an_offer_on_one_product_is_learned(layout):
    """Its series lie between the stretches of the sample."""
    length, product = 280, 14
    offered = np.arange(length + 7) // 7 % 4 == 0
    rate = np.full((PRODUCTS, length), 6.0)
    rate[product, offered[:length]] = 24
    sales = panel(rate, length)
    offers = days(length + 7).to_frame().with_columns(product=pl.lit(f"P{product}"), promo=offered.astype(int))
    options = {"drivers": offers}
    if layout == "label":
        options = {"drivers": offers.filter(promo=1).with_columns(promo=pl.lit("leaflet"))}
    elif layout == "column":
        ahead = sales.select(KEYS).unique().join(days(7, day(length)).to_frame(), how="cross")
        sales = pl.concat([sales, ahead], how="diagonal").join(offers, ["product", "date"], "left")
        sales, options = sales.with_columns(pl.col("promo").fill_null(0)), {}
    with in_small_blocks(10_000, 5_000):
        table = forestock.forecast(sales, horizon=7, preset="fast", **options).table
    assert table.filter(product=f"P{product}")["mean"].mean() == pytest.approx(24, rel=0.15)
    assert table.filter(pl.col("product") != f"P{product}")["mean"].mean() == pytest.approx(6, rel=0.1)


def test_a_closed_store_is_seen_by_a_partition_with_few_of_its_products():
    rate = np.full((STORES, 1, LENGTH), 1.5)
    rate[2, 0, [50, 90]] = 0
    with in_small_blocks(10_000, 4_000):
        closed = forestock.forecast(panel(rate), model="ets").changes().filter(step="closed")
    assert set(closed.select("store", "date").rows()) == {("S2", day(50)), ("S2", day(90))}
    assert len(closed) == 2 * PRODUCTS


def test_a_backtest_is_scored_by_anything_and_graded_as_a_whole(sales, tmp_path):
    whole, split = both(forestock.backtest, sales, models="ets", horizon=7, windows=2, report=tmp_path / "r.html")
    for by in ("abc", "store,category", "cutoff"):
        assert_alike(whole.scores(by), split.scores(by), "mae")
    assert_frame_equal(
        split.forecasts.select(*KEYS, "date", "actual"),
        whole.forecasts.select(*KEYS, "date", "actual"),
        check_row_order=False,
    )


def test_a_plan_from_a_file_is_the_same_with_its_outbound_and_report(sales, tmp_path):
    forecast = forestock.forecast(sales, model="ets", horizon=40).table
    forecast = pl.concat([forecast, forecast.filter(product="P03").with_columns(product=pl.lit("new"))])
    stock = forecast.select(KEYS).unique().with_columns(on_hand=30, supplier=pl.lit("mill"))
    outputs = {"outbound": tmp_path / "outbound.csv", "report": tmp_path / "report.html"}
    whole, split = both(forestock.plan, sales, stock=stock, forecast=forecast, **TERMS, **outputs)
    assert_frame_equal(split.table, whole.table)
    assert_frame_equal(split.outbound(), whole.outbound())
    assert_frame_equal(split.projection(3), whole.projection(3))
    assert split.table.filter(product="new")["order"].min() > 0


def test_a_replay_shares_one_budget(sales):
    stock = sales.select(KEYS).unique().with_columns(on_hand=0)
    options = {"stock": stock, "model": "ets", "rounds": 4, "unit_cost": 1, "budget": 20_000, **TERMS}
    whole, split = both(forestock.replay, sales, **options)
    assert_frame_equal(split.table[1:], whole.table[1:])  # the rules need no model
    spent = split.orders.group_by("date").agg(pl.sum("order")).sort("date")["order"]
    assert spent[0] < 20_000 and spent[1:].is_between(19_900, 20_000).all()  # the shelves start full
    assert split.table["fill_rate"][0] == pytest.approx(whole.table["fill_rate"][0], abs=0.02)


@pytest.mark.slow
def test_a_workspace_runs_scores_and_shows_its_pages(sales, tmp_path):
    sales.select(KEYS).unique().with_columns(on_hand=30).write_csv(tmp_path / "stock.csv")
    sales.filter(pl.col("date") < day(LENGTH - 7)).write_csv(tmp_path / "sales.csv")
    forestock.init(tmp_path, preset="fast", **TERMS)
    with in_small_blocks(10_000, 10_000):
        assert "blocks" in said(forestock.run(tmp_path, only="check"), "blocks")
        forestock.run(tmp_path)
        sales.write_csv(tmp_path / "sales.csv")
        result = forestock.run(tmp_path)
        expected = forestock.forecast(tmp_path / "sales.csv", preset="fast").table
    assert_frame_equal(result.forecast.drop("untouched"), expected)
    assert result.scores["actual"].item() == sales.filter(pl.col("date") >= day(LENGTH - 7))["quantity"].sum()
    with serving(tmp_path) as server:
        assert all(server.ask(page).status == 200 for page in ("/", "/explore", "/orders", "/start"))
        assert "P29" in server.ask("/explore", {"by": "product"}).text


def test_a_log_is_read_as_it_is_whole():
    """Slow sellers have been on sale since their store opened, whatever their partition has. Voids date nothing."""
    rate = np.where(np.arange(PRODUCTS) < 3, 3, 0.015)[:, None]
    lines = panel(rate).filter(pl.col("quantity") > 0).with_row_index("receipt").with_columns(status=pl.lit("paid"))
    lines = lines.filter((pl.col("store") != "S5") | (pl.col("date") >= day(60)))
    void = lines.head(1).with_columns(date=day(LENGTH + 2), status=pl.lit("cancelled"))
    whole, split = both(forestock.forecast, pl.concat([lines, void]), model="moving-average", horizon=7)
    assert said(split, "absent") == said(whole, "absent") and "is a log" in said(split, "absent")
    assert said(split, "periods") == said(whole, "periods")
    assert_alike(whole.table, split.table, share=0.05)
