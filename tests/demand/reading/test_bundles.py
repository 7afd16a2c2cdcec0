"""Kits within kits."""

import polars as pl
import pytest
from helpers import sales_of

import forestock

SALES = sales_of({"kit 0": [2] * 20, "soap": [1] * 20})


def chain_of(depth, units=1, last="soap"):
    kits = [f"kit {number}" for number in range(depth)]
    return pl.DataFrame({"bundle": kits, "component": [*kits[1:], last], "quantity": units})


@pytest.mark.parametrize(("depth", "units"), [(21, 1), (21, 2), (3000, 1)])
def test_a_chain_of_any_depth_is_opened(depth, units):
    table = forestock.inspect(SALES, bundles=chain_of(depth, units)).table
    assert table.select("product", "total").rows() == [("soap", 20 + 40 * units**depth)]


@pytest.mark.parametrize("units", [1000, 0.001])
def test_a_chain_that_multiplies_beyond_all_reason_is_refused(units):
    with pytest.raises(forestock.InputError, match=r'The kit "kit \d+" comes to 1e.12 of "soap"'):
        forestock.forecast(SALES, bundles=chain_of(19, units))


@pytest.mark.parametrize("depth", [1, 2, 40])
def test_only_a_real_circle_is_called_one(depth):
    with pytest.raises(forestock.InputError, match="contains itself"):
        forestock.inspect(SALES, bundles=chain_of(depth, last="kit 0"))
