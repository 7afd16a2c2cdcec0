"""Weeks in which a whole shop peaks, and which no calendar names. All data is synthetic."""

import numpy as np
import pytest
from helpers import poisson, sales_of

import forestock

WEEKS, HORIZON, PRODUCTS = 130, 6, 12


def weekly_sales(peak_weeks):
    """Half of the products sell four times as much in these weeks, and the others twice."""
    rate = np.full((PRODUCTS, WEEKS), 40.0)
    rate[:, peak_weeks] *= np.repeat([4, 2], PRODUCTS // 2)[:, None]
    return sales_of(poisson(rate), every="1w")


def means(peak_weeks):
    table = forestock.forecast(weekly_sales(peak_weeks), horizon=HORIZON).table
    return table["mean"].to_numpy().reshape(2, -1, HORIZON).mean(1)


def test_a_peak_that_moved_by_a_week_comes_again_whole():
    right = np.full((2, HORIZON), 40.0)
    right[:, 3] = 160, 80
    assert means([WEEKS + 3 - 105, WEEKS + 3 - 52]) == pytest.approx(right, rel=0.15)


def test_a_peak_that_the_year_before_lacked_is_not_expected_whole():
    assert means([WEEKS + 3 - 52])[0, 3] < 130


def test_a_broad_peak_is_left_to_the_season():
    rise = 1 + 2.5 * np.exp(25 * (np.cos(2 * np.pi * (np.arange(WEEKS) - 28) / 52) - 1))
    sales = sales_of(poisson(400 * rise, 5, WEEKS), every="1w")
    default, without = (forestock.forecast(sales, model=model).table for model in ("default", "default+no-peaks"))
    assert default.equals(without)


def test_a_peak_is_explained_as_season():
    parts = forestock.explain(weekly_sales([WEEKS + 3 - 105, WEEKS + 3 - 52]), horizon=HORIZON).table
    assert parts["season"].to_numpy().reshape(2, -1, HORIZON).mean(1)[:, 3] == pytest.approx([120, 40], rel=0.25)
