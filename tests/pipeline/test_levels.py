"""Any grain: groups, longer periods and money."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from helpers import DECILES, poisson, sales_of

import forestock
from forestock import InputError
from forestock.demand.hierarchy import Level, reconcile

KINDS = pl.DataFrame(
    {
        "product": [f"item {n:03}" for n in range(24)],
        "category": list("abc") * 8,
        "region": list("NNSS") * 6,
        "price": np.arange(1.0, 25),
    }
)


@pytest.fixture(scope="module")
def sales():
    return sales_of(poisson(20, 24, 300))


@pytest.mark.parametrize("method", ["mint", "bottom-up", "top-down"])
def test_means_add_up_in_units_and_money(sales, method):
    result = forestock.forecast(
        sales, attributes=KINDS, levels="total,category,region:category", reconcile=method, value=True, horizon=5
    )
    table = result.table

    assert dict(table["level"].value_counts().rows()) == {
        "product": 120,
        "total": 5,
        "category": 15,
        "region:category": 30,
    }
    assert table.filter(level="total").select("product", "category", "region").null_count().row(0) == (5, 5, 5)
    leaves = table.filter(level="product").drop("category", "region").join(KINDS, "product")
    assert leaves["value_mean"].to_numpy() == pytest.approx((leaves["mean"] * leaves["price"]).to_numpy(), rel=1e-5)
    for level, columns in (("total", []), ("category", ["category"]), ("region:category", ["region", "category"])):
        sums = leaves.group_by(*columns, "date").agg(pl.sum("mean", "value_mean")).sort(*columns, "date")
        assert table.filter(level=level).select("mean", "value_mean").to_numpy() == pytest.approx(
            sums.select("mean", "value_mean").to_numpy(), rel=1e-5
        )
    assert result.totals().filter(level="total")["mean"].item() == pytest.approx(leaves["mean"].sum(), rel=1e-5)


def test_the_range_of_a_group_follows_how_its_members_move_together(sales):
    def width(table):
        total = forestock.forecast(table, levels="total", horizon=7).table.filter(level="total")
        return (total["p90"] - total["p10"]).mean()

    together = np.random.default_rng(0).normal(1, 0.2, 300)
    assert width(sales) == pytest.approx(2.56 * 480**0.5, rel=0.2)  # the sum of the members' ranges is five times that
    assert width(sales_of(poisson(20 * together, 24, 300))) == pytest.approx(2.56 * (480 + 96**2) ** 0.5, rel=0.2)


def test_mint_equals_the_dense_formula():
    random = np.random.default_rng(0)
    levels = [Level("total", pl.DataFrame(), np.zeros(9, int)), Level("kind", pl.DataFrame(), np.arange(9) % 3)]
    sums = np.vstack([np.eye(9), np.ones(9), *(np.arange(9) % 3 == n for n in range(3))])
    base, variance = (
        sums @ random.uniform(20, 40, (9, 1)) * random.uniform(0.9, 1.1, (13, 1)),
        random.uniform(1, 9, (13, 1)),
    )
    weighted = sums.T / variance.T
    expected = np.linalg.solve(weighted @ sums, weighted @ base)
    assert reconcile(base[:9], variance[:9], base[9:], variance[9:], levels, "mint") == pytest.approx(
        expected, rel=1e-5
    )


@pytest.mark.parametrize("method", ["mint", "top-down"])
def test_children_at_100_and_1_under_a_parent_at_60_stay_positive(method):
    levels = [Level("total", pl.DataFrame(), np.zeros(2, int))]
    children = reconcile(
        np.array([[100.0], [1.0]]), np.ones((2, 1)), np.array([[60.0]]), np.full((1, 1), 0.1), levels, method
    )
    assert children.min() >= 0 and children.sum() == pytest.approx(60, abs=4)


def test_rolling_up_sums_the_means_and_says_how_many_periods(sales):
    daily, monthly = (
        forestock.forecast(sales, horizon=40, roll_up=span).table.filter(product="item 000") for span in (None, "month")
    )
    assert monthly.select("date", "periods").rows() == [
        (date(2022, 10, 1), 2),
        (date(2022, 11, 1), 30),
        (date(2022, 12, 1), 8),
    ]
    assert monthly["mean"][1] == pytest.approx(daily["mean"][2:32].sum(), rel=1e-5)
    assert monthly["p90"][1] - monthly["p10"][1] == pytest.approx(2.56 * 600**0.5, rel=0.25)
    assert monthly.select(DECILES).to_numpy().min() >= 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"levels": "regoin"}, 'Did you mean "region"'),
        ({"roll_up": "day"}, "longer span"),
        ({"roll_up": "decade"}, "quarter"),
        ({"value": True}, "no prices"),
    ],
)
def test_what_cannot_be_done_is_said(sales, options, message):
    with pytest.raises(InputError, match=message):
        forestock.forecast(sales, attributes=KINDS.drop("price"), model="ets", **options)
