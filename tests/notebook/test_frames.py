"""Frames of any library go in, and results merge with the frames that they came from."""

import sys
from datetime import UTC, date, timedelta, timezone
from uuid import UUID

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import in_small_blocks
from polars.testing import assert_frame_equal

import forestock
from forestock import InputError

NAIVE = {"model": "seasonal-naive", "quantiles": "0.5"}
DAYS = pd.date_range("2024-03-01", periods=35)  # over a change of the clocks


def frame_of(ids=(7, 1001), dates=DAYS):
    """The same each week, so that seasonal naive is exact."""
    rows = len(dates)
    columns = {
        "unique_id": pd.Series(ids).repeat(rows).reset_index(drop=True),
        "ds": pd.concat([pd.Series(dates)] * len(ids), ignore_index=True),
        "y": np.concatenate([10 * number + np.arange(rows) % 7 for number in range(1, len(ids) + 1)]),
    }
    return pd.DataFrame(columns)


def check_merges(whole, periods=7, exact=True, **options):
    ahead = whole.groupby("unique_id", observed=True).cumcount(ascending=False) < periods
    result = forestock.forecast(whole[~ahead], horizon=periods, **NAIVE, **options).to_pandas()
    assert result.dtypes[["unique_id", "ds"]].equals(whole.dtypes[["unique_id", "ds"]])
    merged = whole[ahead].merge(result, on=["unique_id", "ds"], validate="1:1")
    assert len(merged) == ahead.sum() == len(result)
    assert not exact or (merged["mean"] == merged["y"]).all()


@pytest.mark.parametrize(
    "ids",
    [
        [7, 1001],
        np.array([7, 200], "uint8"),
        pd.array([7, 2**60 + 1], "Int64"),
        [7.0, 8.0],
        ["007", "7"],
        pd.array(["tea ", " rice"], "string"),
        pd.Categorical([20, 3], [3, 20, 99]),
        [UUID(int=1), UUID(int=2)],
    ],
    ids=lambda ids: str(pd.Series(ids).dtype),
)
def test_a_result_merges_whatever_the_ids(ids):
    check_merges(frame_of(ids))


@pytest.mark.parametrize(
    "dates",
    [
        DAYS.as_unit("s"),
        DAYS + timedelta(hours=22),
        DAYS.tz_localize("Europe/Berlin"),
        DAYS.tz_localize(timezone(timedelta(hours=5, minutes=30))),
        DAYS.tz_localize(UTC),
        DAYS.to_period(),
        DAYS.date,
        DAYS.strftime("%Y-%m-%d"),
        DAYS.strftime("%d/%m/%Y"),
        DAYS.strftime("%Y%m%d").astype(int),
        pd.array(DAYS.date, pd.ArrowDtype(pa.date32())),
        pd.array(DAYS.tz_localize("Asia/Tokyo"), pd.ArrowDtype(pa.timestamp("us", "Asia/Tokyo"))),
    ],
    ids=lambda dates: f"{dates.dtype} {dates[0]}",
)
def test_a_result_merges_whatever_the_dates(dates):
    check_merges(frame_of(dates=dates))


@pytest.mark.parametrize("every", ["W-SUN", "ME", "MS", "h"])
def test_a_result_merges_whatever_the_period(every):
    check_merges(frame_of(dates=pd.date_range("2020-01-01", periods=60, freq=every)), 3, exact=False)


def test_times_with_a_fixed_offset_follow_the_timezone_option():
    late = (DAYS + timedelta(hours=23)).tz_localize(timezone(timedelta(hours=-5)))
    first_day = lambda **zone: forestock.forecast(frame_of(dates=late), every="day", **zone, **NAIVE).table["date"][0]
    assert (first_day(), first_day(timezone="Asia/Tokyo")) == (date(2024, 4, 5), date(2024, 4, 6))
    check_merges(frame_of(dates=late), timezone="Asia/Tokyo")


def test_an_index_and_renamed_columns_come_back_under_their_own_names(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    sales = frame_of().rename(columns={"unique_id": "Nr", "ds": "Tag"}).set_index(["Nr", "Tag"])
    result = forestock.forecast(sales, rename="Nr=product", horizon=7, levels="total", **NAIVE)
    sales.reset_index(inplace=True, drop=True)
    assert list(result.to_pandas().columns) == ["level", "Nr", "Tag", "mean", "p50"]
    totals = result.to_pandas(result.totals())
    assert totals["Nr"].tolist() == [1001, 7, pd.NA]
    assert totals["mean"].tolist() == pytest.approx([161, 91, 252], rel=0.01)


def test_a_plan_merges_with_the_stock_even_where_that_has_no_sales():
    stock = pd.DataFrame({"unique_id": [1001, 7, 55], "on_hand": [0, 500, 3]})
    plan = forestock.plan(frame_of(), stock=stock, lead_time=0, review=7, service_level=0.5, model="seasonal-naive")
    merged = stock[["unique_id"]].merge(plan.to_pandas(), validate="1:1")
    assert merged["on_hand"].tolist() == [0, 500, 3]
    assert merged["order"][:2].tolist() == pytest.approx([161, 0], abs=3)


def test_backtest_forecasts_merge_with_what_sold():
    result = forestock.backtest(sales := frame_of(), models="seasonal-naive", horizon=7, windows=1)
    merged = result.to_pandas(result.forecasts).merge(sales)
    assert len(merged) == 14 and (merged["actual"] == merged["y"]).all()


KINDS = {
    "arrow": pa.Table.from_pandas,
    "reader": lambda frame: pa.Table.from_pandas(frame).to_reader(9),
    "duckdb": lambda frame: duckdb.from_df(frame).project("*, INTERVAL 2 DAY AS shelf_time"),
    "lazy": lambda frame: pl.from_pandas(frame).lazy(),
}


@pytest.mark.parametrize("kind", KINDS)
def test_streams_are_inputs_of_any_size(kind, tmp_path):
    sales = frame_of(range(1, 41))
    brands = pd.DataFrame({"unique_id": range(1, 41), "maker": ["a", "b"] * 20})
    options = {"horizon": 7, "rename": "maker=brand", **NAIVE}
    expected = forestock.forecast(sales, **options).table["unique_id", "date", "mean"]
    small = forestock.forecast(KINDS[kind](sales), attributes=KINDS[kind](brands), **options)
    with in_small_blocks(whole=1000, block=1500):
        large = forestock.forecast(KINDS[kind](sales), out=tmp_path / "out.csv", **options)
    assert len(large.series.parts) > 1 and "brand" in small.outline.series
    for result in (small, large):
        assert_frame_equal(result.table["unique_id", "date", "mean"], expected)
        assert result.name == "the sales"
        assert len(result.to_pandas().merge(brands)) == 280 and "ds" in result.to_pandas()
    assert large.plot(unique_id=3).data[-1].y == pytest.approx(30 + np.arange(7))


def test_a_single_column_is_no_table():
    with pytest.raises(InputError, match="ChunkedArray is not a table"):
        forestock.forecast(pa.chunked_array([[1, 2]]))
