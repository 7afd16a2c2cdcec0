"""Sales files in the situations where other tools misread them."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from helpers import as_read, day, days, of, poisson, said, sales_of, till_log

import forestock
from forestock import InputError


def test_days_between_sales_count_as_zero_unless_told_otherwise():
    weekly = sales_of({"weekly": np.resize([7, 0, 0, 0, 0, 0, 0], 210), "daily": poisson(3, 210)})
    till = weekly.filter(pl.col("quantity") > 0)
    result = forestock.forecast(till, horizon=7)

    assert of(result, "weekly").sum() == pytest.approx(7, rel=0.2)
    assert of(result, "weekly").argmax() == 0
    assert "taken as sales of zero" in said(result, "absent") and "--absent" in said(result, "absent")
    assert "taken as unknown" in said(forestock.inspect(till, absent="unknown"), "absent")
    assert forestock.forecast(till.filter(product="weekly"), horizon=1).table["mean"].item() == pytest.approx(
        7, rel=0.1
    )


@pytest.mark.parametrize(
    ("values", "meaning"),
    [
        (poisson(1, 3, 100), "zero"),
        (poisson(5000, 3, 100), "unknown"),
        (poisson(1, 3, 100) - 0.0 * np.arange(100), "unknown"),
    ],
    ids=["only sales are listed", "never near zero", "zeros are written"],
)
def test_what_a_missing_row_means_is_decided_from_the_data(values, meaning, request):
    sales = sales_of(values).sample(fraction=0.9, seed=0)
    sales = sales if "written" in request.node.name else sales.filter(pl.col("quantity") > 0)
    assert meaning in said(forestock.inspect(sales), "absent").partition(", since")[0]


def test_repeated_rows_add_up_in_every_series():
    sales = sales_of(np.full((150, 10), 3))
    result = forestock.inspect(pl.concat([sales, sales.tail(1).with_columns(quantity=4.0)]))
    assert as_read(result)["item 149", day(9)] == 7
    assert "1 row added" in said(result, "duplicates")
    assert result.changes()["row"].to_list() == [1500, 1501]
    with pytest.raises(InputError, match="row 11: This row has the keys and date of an earlier one"):
        forestock.inspect(pl.concat([sales.head(10), sales.head(1)]), skip="duplicates")


def test_months_keep_the_day_that_they_are_dated_on():
    firsts = sales_of(poisson(100, 36), date(2021, 2, 1), "1mo")
    early, late = (
        forestock.forecast(s, horizon=2).table for s in (firsts, firsts.with_columns(pl.col("date").dt.month_end()))
    )
    assert early["date"].to_list() == [date(2024, 2, 1), date(2024, 3, 1)]
    assert late["date"].to_list() == [date(2024, 2, 29), date(2024, 3, 31)]
    assert early.drop("date").equals(late.drop("date"))


def test_weeks_run_through_week_53():
    result = forestock.forecast(sales_of(np.arange(21), date(2020, 12, 21)), every="week", horizon=1)
    assert list(as_read(result).values()) == [21, 70, 119]
    assert result.table["date"].item() == date(2021, 1, 11)


def test_hours_stay_local_across_both_clock_changes(tmp_path):
    stamps = pl.datetime_range(
        datetime(2024, 3, 1), datetime(2024, 11, 3, 23), "1h", time_zone="Europe/Berlin", eager=True
    )
    sales = pl.DataFrame({"time": stamps, "quantity": poisson(5 + 60 * (stamps.dt.hour() == 8).to_numpy())})
    sales.write_csv(tmp_path / "offsets.csv")
    sales.with_columns(pl.col("time").dt.convert_time_zone("UTC")).write_csv(tmp_path / "utc.csv")
    result = forestock.forecast(sales, horizon=24)

    assert sum(as_read(result).values()) == sales["quantity"].sum()
    assert result.table.sort("mean")["date"][-1] == datetime(2024, 11, 4, 8)
    assert as_read(forestock.inspect(tmp_path / "offsets.csv")) == as_read(result)
    assert as_read(forestock.inspect(tmp_path / "utc.csv", timezone="Europe/Berlin")) == as_read(result)
    assert "UTC" in said(forestock.inspect(tmp_path / "utc.csv"))


def test_an_unfinished_week_is_set_aside():
    sales = sales_of(np.full(7 * 20 + 2, 10), footfall=np.arange(142))
    result = forestock.forecast(sales, every="week", horizon=2)
    assert result.table["mean"].to_numpy() == pytest.approx(70, rel=0.02)
    assert result.table["date"][0] == day(140)
    assert str(day(140)) in said(result, "unfinished")
    assert "Known ahead" not in said(result)
    assert as_read(forestock.inspect(sales, every="week", skip="unfinished"))["item 000", day(140)] == 20


def test_a_week_that_ends_on_the_last_open_day_is_finished():
    sales = sales_of(np.resize([10] * 6 + [0], 7 * 8 - 1)).filter(pl.col("quantity") > 0)
    assert list(as_read(forestock.inspect(sales, every="week")).values()) == [60] * 8


def test_a_till_log_is_summed_to_days_without_its_unfinished_last_one():
    log = till_log().filter(pl.col("Time") < datetime(2022, 3, 3, 11))
    sums = log.group_by(pl.col("Store").cast(pl.String), "Item", pl.col("Time").dt.date()).agg(pl.sum("Qty"))
    expected = {row[:3]: row[3] for row in sums.filter(pl.col("Time") < date(2022, 3, 3)).rows()}
    assert as_read(forestock.inspect(log)) == expected
    split = log.with_columns(Date=pl.col("Time").dt.to_string("%d.%m.%Y"), Time=pl.col("Time").dt.to_string("%H:%M:%S"))
    assert as_read(forestock.inspect(split)) == expected
    assert forestock.forecast(log, every="hour", horizon=3).table["date"][0] == datetime(2022, 3, 3, 11)


def test_a_large_return_does_not_move_the_forecast():
    values = poisson(30, 400)
    values[396] = -100
    result = forestock.forecast(sales_of(values))
    assert result.table["mean"].to_numpy() == pytest.approx(30, rel=0.1)
    assert "1 day with more returned than sold" in said(result, "returns")
    assert forestock.inspect(sales_of(values)).table["total"].item() == values.sum()


def test_an_item_without_a_category_and_places_that_share_a_name():
    places = {"product": [f"item {n:03}" for n in range(3)], "category": ["a", "a", None]}
    places |= {"city": ["New York", "Albany", "Newark"], "state": ["New York", "New York", "New Jersey"]}
    table = forestock.forecast(
        sales_of(poisson(20, 3, 90)), attributes=pl.DataFrame(places), levels="total,category,city,state", horizon=1
    ).table

    def mean(**labels):
        return table.filter(**labels)["mean"].sum()

    assert mean(category="(unknown)") == pytest.approx(mean(product="item 002"))
    assert mean(level="total") == pytest.approx(mean(level="product"))
    assert mean(city="New York") == pytest.approx(mean(product="item 000"))
    assert mean(state="New York") == pytest.approx(mean(product="item 000") + mean(product="item 001"))


@pytest.mark.parametrize(
    ("headers", "keys"),
    [
        ("日期 加油站 油品 销量", ["加油站", "油品"]),
        ("销售日期 门店编码 商品名称 出库量(吨)", ["门店编码", "商品名称"]),
        ("ds store_nbr unique_id y", ["store_nbr", "unique_id"]),
        ("timestamp StoreID item_id target", ["StoreID", "item_id"]),
        ("Tag Filiale Bezeichnung Stück", ["Filiale", "Bezeichnung"]),
    ],
)
def test_roles_are_found_from_usual_headers(headers, keys):
    rows = [(day(n), store, item, 5 + n) for n in range(9) for store in (7, 12) for item in "ab"]
    table = forestock.inspect(pl.DataFrame(rows, headers.split(), orient="row")).table
    assert table.columns[:3] == [*keys, "first"]
    assert table["total"].to_list() == [81] * 4
    assert table[keys[0]].dtype == pl.String


def test_names_and_groups_become_attributes_and_the_quantity_beats_money():
    rows = [(day(n), f"00{i}", f"name {i}", "ab"[i // 2], 3, 30.5) for n in range(5) for i in range(4)]
    result = forestock.inspect(
        pl.DataFrame(rows, ["Date", "SKU Code", "Product Name", "Category", "Units", "Sales"], orient="row")
    )
    assert result.table.select("SKU Code", "total").rows() == [(f"00{i}", 15) for i in range(4)]
    assert "Attributes: Product Name, Category" in said(result)


def test_a_table_without_keys_is_one_series():
    result = forestock.forecast(sales_of(poisson(9, 50)).drop("product"), horizon=2)
    assert result.table.columns[:2] == ["date", "mean"] and len(result.totals()) == 1


@pytest.mark.parametrize("stray", [date(1900, 1, 1), date(9999, 12, 31), date(2032, 1, 5)])
def test_one_stray_date_is_named(stray, tmp_path):
    sales = sales_of(poisson(9, 300, 30))
    sales.with_columns(sales["date"].scatter(40, stray)).write_csv(tmp_path / "sales.csv")
    with pytest.raises(InputError, match=f'row 42: "{stray}"'):
        forestock.inspect(tmp_path / "sales.csv")


def test_sales_cannot_be_made_finer_than_they_are():
    with pytest.raises(InputError, match="by month cannot be turned into sales by day"):
        forestock.inspect(sales_of(poisson(9, 30), date(2020, 1, 1), "1mo"), every="day")


def test_a_weekly_date_that_a_holiday_moved_stays_in_its_week():
    dates = days(30, every="1w")
    moved = pl.DataFrame({"date": dates.clone().scatter(9, dates[9] - timedelta(2)), "quantity": np.arange(30)})
    assert as_read(forestock.inspect(moved)) == {(when,): number for number, when in enumerate(dates)}


def test_attributes_find_codes_that_lost_their_zeros():
    sales = sales_of({"007": [1, 2], "08": [3, 4]})
    result = forestock.inspect(sales, attributes=pl.DataFrame({"SKU": [7, 8], "brand": ["x", "y"]}))
    assert result.sales.panel.series.rows() == [("007", "x"), ("08", "y")]
    with pytest.raises(InputError, match="None of its labels"):
        forestock.inspect(sales, attributes=pl.DataFrame({"product": ["p"], "brand": ["x"]}))
    with pytest.raises(InputError, match='row 2: "007" is listed again'):
        forestock.inspect(sales, attributes=pl.DataFrame({"product": ["007"] * 2, "brand": ["x", "y"]}))
