"""Each cleaning step is counted, lists its rows, and can be switched off."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from helpers import as_read, day, days, of, poisson, said, sales_of, till_log

import forestock
from forestock import InputError


def touched(step, sales, **options):
    """The rows that a step lists, having checked that it is counted and that --skip turns it off."""
    result = forestock.inspect(sales, **options)
    assert f"--skip {step}" in said(result, step)
    assert not said(forestock.inspect(sales, skip=step, **options), step)
    return result.changes().filter(step=step)


def test_an_outlier_is_replaced_and_a_lesser_peak_is_damped():
    values = poisson(30, 2, 300)
    values[0, 296], values[1, 200] = 3000, 130
    sales = sales_of(values)
    outliers = touched("outliers", sales)
    assert outliers.select("product", "date", "before").rows() == [("item 000", day(296), 3000)]
    assert outliers["after"].item() == pytest.approx(30, abs=3)
    assert touched("smoothing", sales)["date"].to_list() == [day(200)]
    assert of(forestock.forecast(sales), "item 000").mean() == pytest.approx(30, rel=0.1)


@pytest.mark.parametrize("reason", ["promotion", "price", "holiday", "yearly", "everyone"])
def test_a_peak_with_a_reason_is_no_outlier(reason):
    values, peak = poisson(30, 6, 720), (date(2022, 11, 24) - day(0)).days
    values[: 6 if reason == "everyone" else 1, peak] = 400
    values[0, peak + 365] *= 1 + 11 * (reason == "yearly")
    on = np.tile(np.arange(720) == peak, 6)
    more = {"promotion": {"promo": on.astype(int)}, "price": {"price": 10.0 - 4 * on}}.get(reason, {})
    result = forestock.inspect(sales_of(values, **more), country="US" if reason == "holiday" else None)
    assert not said(result, "outliers") + said(result, "smoothing")


def test_a_bulk_order_is_set_apart_from_regular_demand():
    log = till_log()
    bulk = log[-200].with_columns(Qty=pl.lit(150, pl.Int64))
    rows = touched("bulk", pl.concat([log, bulk]))
    assert (rows["before"] - rows["after"]).to_list() == [150]
    assert forestock.forecast(pl.concat([log, bulk])).table["mean"].to_numpy() == pytest.approx(
        forestock.forecast(log).table["mean"].to_numpy()
    )


@pytest.mark.parametrize(("chance", "size"), [(0.02, 500), (0.002, 2000), (0.04, 35)])
def test_peaks_that_recur_are_demand_and_a_one_off_among_them_is_not(chance, size):
    """They come often to each series, or about once to most, or are lesser peaks."""
    values = poisson(10 + size * (np.random.default_rng(0).random((40, 500)) < chance))
    values[0, 250] = 50_000
    history = forestock.inspect(sales_of(values)).history
    assert history.sales[0, 250] < 100
    assert history.smoothed[1:].mean() == pytest.approx(values[1:].mean(), rel=0.02)


def test_bulk_orders_that_recur_stay_in_a_log():
    log = till_log(300).filter(Store=1, Item="tea")
    bulk = log[[500, 2500, 4500]].with_columns(Qty=pl.lit(400, pl.Int64))
    result = forestock.inspect(pl.concat([log, bulk]))
    assert result.history.smoothed.sum() == log["Qty"].sum() + 1200


@pytest.mark.parametrize(("sold", "returned"), [(2, 0.8), (0.3, 0.1)])
def test_frequent_returns_leave_the_net_rate(sold, returned):
    values = poisson(sold, 30, 300) - poisson(returned, 30, 300, seed=1)
    history = forestock.inspect(sales_of(values)).history
    assert history.sales.min() == 0
    assert history.sales.mean() == pytest.approx(values.mean(), rel=0.02)


def test_kits_become_their_components():
    sales = sales_of({"brush": [1, 2], "kit": [10, 20], "gift box": [100, 0], "soap": [5, 5]})
    recipes = [("kit", "brush", 1), ("kit", "paste", 2), ("gift box", "kit", 2), ("gift box", "soap", 1)]
    bundles = pl.DataFrame(recipes, ["bundle", "component", "quantity"], orient="row")
    result = forestock.inspect(sales, bundles=bundles)

    assert dict(result.table.select("product", "total").rows()) == {"brush": 233, "paste": 460, "soap": 110}
    assert as_read(result)["paste", day(0)] == 420
    assert "2 kits" in said(result, "bundles") and len(result.changes()) == 3
    circle = pl.DataFrame([*recipes, ("paste", "gift box", 1)], bundles.columns, orient="row")
    with pytest.raises(InputError, match="contains itself"):
        forestock.inspect(sales, bundles=circle)


def test_impossible_prices_are_mended():
    prices = np.full(50, 2.5)
    prices[[5, 6, 7, 8, 9]] = 0, -2.5, 250, 0.025, 1.25
    rows = touched("prices", sales_of(poisson(9, 50), price=prices))
    assert rows["date"].to_list() == [day(n) for n in (5, 6, 7, 8)]
    assert rows["after"].to_list() == pytest.approx([None, None, 2.5, 2.5])


def test_labels_that_differ_in_case_or_spacing_are_one():
    brands = pl.DataFrame(
        {"product": [f"item {n:03}" for n in range(4)], "brand": ["Sun Oil", "Sun Oil", "SUN  oil", "Moon"]}
    )
    rows = touched("labels", sales_of(poisson(9, 4, 9)), attributes=brands)
    assert rows.select("before", "after").rows() == [("SUN  oil", "Sun Oil")]
    assert len(forestock.inspect(sales_of({"Milk": [1, 2], "milk ": [3], "aB3xK9qZ": [1], "Ab3Xk9Qz": [1]})).table) == 3


def test_gaps_in_a_driver_are_filled():
    weather = pl.DataFrame({"date": days(30), "temperature": np.arange(30.0)}).filter(pl.col("date") != day(10))
    sales = sales_of(poisson(9, 30) + 1)
    assert forestock.inspect(sales, drivers=weather).changes().select("date", "after").rows() == [(day(10), 9)]
    assert "the mean" in said(forestock.inspect(sales, drivers=weather, skip="gaps"), "gaps")


def test_a_holiday_on_which_the_shop_always_shuts_is_closed_again():
    values, dates = poisson(20, 12, 1080), days(1080).to_numpy()
    values[:, np.isin(dates, np.array(["2022-12-25", "2023-12-25"], "M8[D]"))] = 0
    assert len(touched("closed", sales_of(values), country="US")) == 24
    table = forestock.forecast(sales_of(values), country="US", horizon=10).table
    assert table.filter(pl.col("mean") < 15)["date"].unique().to_list() == [date(2024, 12, 25)]


def test_the_changes_file_lists_the_rows(cli, tmp_path):
    values = poisson(30, 100)
    values[50], values[60] = 3000, -4
    sales_of(values).write_csv(tmp_path / "sales.csv")
    assert "1 day far above the rest" in cli("inspect", "sales.csv", "--changes", "changes.csv")
    assert pl.read_csv(tmp_path / "changes.csv").select("step", "before").rows() == [
        ("returns", -4),
        ("outliers", 3000),
    ]
    assert "no cleaning step" in cli("inspect", "sales.csv", "--skip", "everything", ok=False)
