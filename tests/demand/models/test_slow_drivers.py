"""Drivers that creep, beside sales with a season and a trend of their own. All data is synthetic."""

import numpy as np
import pytest
from helpers import poisson, said, sales_of

import forestock

WEEKS, HORIZON = 80, 20
TIME = np.arange(WEEKS + HORIZON)


def forecast(rate, index):
    drivers = sales_of(np.tile(index, (6, 1)), every="1w").rename({"quantity": "outlets"})
    return forestock.forecast(sales_of(poisson(rate[:WEEKS], 6, WEEKS), every="1w"), drivers=drivers, horizon=HORIZON)


def test_a_creeping_driver_does_not_take_the_credit_for_a_trend():
    index = 100 + np.minimum(TIME, 2 * WEEKS - TIME) + np.random.default_rng(0).normal(0, 0.7, len(TIME))
    rate = 500 * 1.008 ** np.minimum(TIME, WEEKS)
    result = forecast(rate, index)
    assert result.table["mean"].to_numpy().reshape(6, -1)[:, -1].mean() > 0.97 * rate[-1]
    assert "outlets" in said(result, "slow drivers")


def test_a_slow_driver_whose_steps_show_in_the_sales_keeps_its_lift():
    index = np.select([TIME < 30, TIME < 55, TIME < WEEKS + 5], [10, 13, 16], 12)
    result = forecast(40.0 * index, index)
    assert result.table["mean"].to_numpy().reshape(6, -1)[:, 5:].mean() == pytest.approx(40 * 12, rel=0.1)
