"""A forecast of several times the recent sales stops the job, unless something accounts for it."""

import numpy as np
import polars as pl
import pytest
from helpers import day, poisson, sales_of

import forestock
from forestock import InputError
from forestock.scale import layout


def shifts():
    """Each cashier works one week in ten, and writes zeros, so the weeks between look unrecorded."""
    rows = sales_of(poisson(2, 40, 140)).with_columns(pl.col("product").str.slice(-3).cast(int).alias("number"))
    rows = rows.filter(pl.col("date").dt.week() % 10 == pl.col("number") % 10)
    return rows.select("date", "quantity", till="product")


@pytest.mark.parametrize("job", ["forecast", "plan", "blocks"])
def test_series_that_are_mostly_unknown_stop_the_job(job, tmp_path, monkeypatch):
    shifts().write_csv(path := tmp_path / "sales.csv")
    options = {"keys": "till", "out": tmp_path / "out.csv"}
    if job == "plan":
        stock = shifts().select("till").unique().with_columns(on_hand=0)
        options |= {"stock": stock, "lead_time": 2, "review": 7, "service_level": 0.9}
    if job == "blocks":
        monkeypatch.setattr(layout, "WHOLE", 1000)
        monkeypatch.setattr(layout, "BLOCK", 6000)
    with pytest.raises(InputError, match=r"no season, driver or launch[\s\S]*--absent zero[\s\S]*--keys"):
        (forestock.plan if job == "plan" else forestock.forecast)(path, **options)
    assert not (tmp_path / "out.csv").exists()


def test_either_meaning_of_the_missing_rows_is_a_way_on():
    def daily(**options):
        return forestock.forecast(shifts(), keys="till", **options).table["mean"].sum() / 28

    assert daily(absent="zero") == pytest.approx(8, rel=0.4)
    assert daily(absent="unknown") == daily(skip="plausibility") == pytest.approx(80, rel=0.15)


def test_a_season_accounts_for_a_rise():
    rate = np.resize([5] * 10 + [100] * 2, 58)
    sales = sales_of(poisson(np.tile(rate, (10, 1))), day(-2), "1mo")
    assert forestock.forecast(sales, horizon=2).table["mean"].mean() > 60


def test_an_offer_accounts_for_a_rise():
    offer = np.isin(np.arange(307) // 7, (5, 15, 25, 43)) | (np.arange(307) >= 300)
    sales = sales_of(poisson(np.tile(np.where(offer, 100, 10), (4, 1)))[:, :300])
    plan = sales_of(offer).select("date", promo="quantity")
    assert forestock.forecast(sales, drivers=plan, horizon=7).table["mean"].mean() > 50


def test_launches_account_for_a_rise():
    names = ["item 000", *(f"new {n}" for n in range(12))]
    launches = pl.DataFrame(
        {"product": names, "launch_date": [None] + [day(100)] * 12, "predecessor": [None] + names[:1] * 12}
    )
    assert forestock.forecast(sales_of(poisson(20, 100)), attributes=launches).table["mean"].sum() > 4 * 28 * 20


def test_empty_shelves_account_for_a_rise():
    stocked = np.tile(np.arange(200) < 140, (5, 1))
    sales = sales_of(
        poisson(20, 5, 200) * (stocked | (np.arange(5) == 0)[:, None]), in_stock=stocked | (np.arange(5) == 0)[:, None]
    )
    assert forestock.forecast(sales).table["mean"].mean() == pytest.approx(20, rel=0.15)
