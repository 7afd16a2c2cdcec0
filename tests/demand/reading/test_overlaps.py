"""Several files: a later export restates an earlier one, and different sales add up."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest
from helpers import as_read, day, poisson, said, sales_of
from polars.testing import assert_frame_equal

import forestock
from forestock import InputError
from forestock.scale import layout

SALES = sales_of(poisson(20, 3, 120))


def between(sales, first, last):
    return sales.filter(pl.col("date").is_between(day(first), day(last)))


def total(*files, **options):
    return forestock.inspect(list(files), **options).table["total"].sum()


def till(seed, days=30):
    draw, lines = np.random.default_rng(seed), 40 * days
    seconds = np.sort(draw.integers(days, size=lines) * 86_400 + draw.integers(8 * 3600, 20 * 3600, lines))
    when = np.datetime64("2024-06-01", "us") + seconds.astype("m8[s]")
    return pl.DataFrame({"time": when, "item": draw.choice(list("abc"), lines), "qty": draw.integers(1, 4, lines)})


@pytest.mark.parametrize("spans", [[(0, 112), (92, 119)], [(0, 112), (0, 119)], [(0, 60), (60, 119)], [(0, 119)] * 2])
@pytest.mark.parametrize("backwards", [False, True])
def test_days_that_are_exported_again_count_once(spans, backwards):
    files = [between(SALES, *span) for span in spans]
    result = forestock.inspect(files[::-1] if backwards else files)
    assert as_read(result) == as_read(forestock.inspect(SALES))
    assert "a later file restates them" in said(result, "overlap")


def test_the_later_figures_count_and_so_does_a_row_that_is_gone():
    later = between(SALES, 100, 119).with_columns(pl.col("quantity") + 100)
    later = later.filter((pl.col("product") != "item 000") | (pl.col("date") != day(105)))
    assert total(later, between(SALES, 0, 110)) == between(SALES, 0, 99)["quantity"].sum() + later["quantity"].sum()


def test_a_correction_restates_only_its_own_days_and_series():
    correction = between(SALES, 50, 59).filter(product="item 001").with_columns(quantity=1.0)
    before = between(SALES, 50, 59).filter(product="item 001")["quantity"].sum()
    assert total(SALES, correction) == SALES["quantity"].sum() - before + 10


def test_two_tills_for_the_same_days_add_up():
    other, steady = sales_of(poisson(20, 3, 120, seed=1)), sales_of(np.full((2, 30), 10))
    assert total(SALES, other) == SALES["quantity"].sum() + other["quantity"].sum()
    assert total(steady, steady) == 1200
    assert total(till(0), till(1)) == till(0)["qty"].sum() + till(1)["qty"].sum()


def test_a_till_that_opened_later_adds_up_too():
    late = till(1).filter(pl.col("time") > datetime(2024, 6, 20))
    assert total(till(0), late) == till(0)["qty"].sum() + late["qty"].sum()
    by_day = [log.with_columns(pl.col("time").dt.date(), till=pl.lit(n)) for n, log in enumerate((till(0), late))]
    assert total(*by_day) == till(0)["qty"].sum() + late["qty"].sum()


def test_logs_overlap_by_the_clock():
    log, noon = till(0), datetime(2024, 6, 15, 12)
    morning = log.filter(pl.col("time") < noon)
    assert total(morning, log.filter(pl.col("time") >= noon)) == log["qty"].sum()
    assert total(morning, log.filter(pl.col("time") >= datetime(2024, 6, 12, 15))) == log["qty"].sum()


def test_a_later_export_may_cancel_a_line():
    log = till(0).with_row_index("order id").with_columns(status=pl.lit("paid"))
    later = log[600:].with_columns(
        status=pl.when(pl.col("order id") < 620).then(pl.lit("cancelled")).otherwise("status")
    )
    assert total(log[:900], later) == log["qty"].sum() - log[600:620]["qty"].sum()


@pytest.mark.parametrize("order", [["date"], ["product", "date"], None])
def test_one_table_that_was_cut_into_parts_loses_nothing(order):
    rows = SALES.sort(order) if order else SALES.sample(fraction=1, shuffle=True, seed=0)
    assert as_read(forestock.inspect(list(rows.iter_slices(100)))) == as_read(forestock.inspect(SALES))


def test_stores_with_their_own_spans_keep_their_sales():
    north, south = SALES.with_columns(store=pl.lit("N")), between(SALES, 30, 110).with_columns(store=pl.lit("S"))
    assert total(north, south) == north["quantity"].sum() + south["quantity"].sum()


def test_nearly_the_same_days_with_other_quantities_are_asked_about():
    other = between(sales_of(poisson(20, 3, 120, seed=1)), 1, 119)
    with pytest.raises(InputError, match=r"nearly the same days[\s\S]*--overlap add"):
        total(SALES, other)
    assert total(SALES, other, overlap="add") == SALES["quantity"].sum() + other["quantity"].sum()
    assert total(SALES, other, overlap="restate") == between(SALES, 0, 0)["quantity"].sum() + other["quantity"].sum()


def test_a_later_file_of_prices_restates_them(tmp_path):
    (tmp_path / "prices").mkdir()
    for name, price in (("1", 2.0), ("2", 3.0)):
        SALES.select("product", "date", price=price).write_csv(tmp_path / "prices" / f"{name}.csv")
    assert (forestock.inspect(SALES, drivers=tmp_path / "prices").sales.panel.drivers["price"].full() == 3).all()


def test_blocks_read_overlapping_logs_as_a_small_job_does(tmp_path, monkeypatch):
    draw, lines = np.random.default_rng(0), 20_000
    log = pl.DataFrame({"date": [day(n * 100 // lines) for n in range(lines)], "qty": draw.integers(1, 4, lines)})
    log = log.with_row_index("order id").with_columns(
        store=pl.Series(draw.choice(["N", "S", "E"], lines)),
        sku=pl.Series(draw.choice([f"A{n}" for n in range(8)], lines)),
        status=pl.Series(draw.choice(["paid", "cancelled"], lines, p=[0.8, 0.2])),
        unit=pl.Series(draw.choice(["each", "case of 6"], lines)),
    )
    log = pl.concat([log, log.tail(1).with_columns(sku=pl.lit("never sold"), status=pl.lit("cancelled"))])
    (tmp_path / "in").mkdir()
    log[:19_000].write_csv(tmp_path / "in" / "1.csv")
    log[15_000:].write_csv(tmp_path / "in" / "2.csv")
    options = {"model": "seasonal-naive", "horizon": 7}
    whole = forestock.forecast(log, **options).table
    monkeypatch.setattr(layout, "WHOLE", 5000)
    monkeypatch.setattr(layout, "BLOCK", 8000)
    blocks = forestock.forecast(tmp_path / "in", out=tmp_path / "out.parquet", **options)
    assert "blocks" in said(blocks, "blocks")
    assert_frame_equal(*(table.select("store", "sku", "date", "mean") for table in (blocks.table, whole)))
