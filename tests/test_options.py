"""Python calls are checked as the command line is."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from helpers import poisson, said, sales_of
from polars.testing import assert_frame_equal

import forestock
from forestock.cli.parser import COMMANDS, GRAPH, TRANSIT
from forestock.options.parsing import parse_options

SALES = sales_of({"tea": poisson(9, 60)})
STOCK = pl.DataFrame({"product": ["tea"], "on_hand": [-40]})
ORDERING = {"stock": STOCK, "model": "ets", "lead_time": 2, "review": 7, "service_level": 0.9}


@pytest.mark.parametrize(("written", "meant"), [("false", False), ("False", False), (0, False), ("true", True)])
def test_a_switch_as_text_means_what_it_says(written, meant):
    assert forestock.plan(SALES, backorders=written, **ORDERING).table["on_hand"].item() == (-40 if meant else 0)


@pytest.mark.parametrize("levels", [0.9, "0.9", [0.9], np.float64(0.9), np.array([0.9]), ("0.9",)])
def test_one_quantile_may_be_written_in_any_way(levels):
    assert forestock.forecast(SALES, model="ets", quantiles=levels).table.columns[-2:] == ["mean", "p90"]


def test_numbers_may_be_text_numpys_or_spans_of_time():
    written = {"lead_time": timedelta(2), "review": np.int64(7), "service_level": "0.9", "seed": 0.0}
    assert_frame_equal(forestock.plan(SALES, **ORDERING | written).table, forestock.plan(SALES, **ORDERING).table)


@pytest.mark.parametrize(
    "wrong",
    [
        {"backorders": "no way"},
        {"seed": 1.5},
        {"seed": True},
        {"threads": "two"},
        {"budget": float("nan")},
        {"horizon": [7]},
        {"quantiles": 90},
        {"country": 49},
        {"keys": 3.5},
        {"out": 7},
        {"memory": object()},
    ],
)
def test_a_value_of_the_wrong_kind_is_refused_by_its_name(wrong):
    with pytest.raises(forestock.InputError, match=f"is no value for --{next(iter(wrong))}"):
        forestock.plan(SALES, **ORDERING | wrong)


@pytest.mark.parametrize("declared", [kind for family in (COMMANDS, GRAPH, TRANSIT) for *_, kind in family.values()])
def test_no_value_of_any_option_ends_in_a_traceback(declared):
    odd = [True, -1, 1e400, 10**400, "", "x", b"x", [], [None], {"a": 1}, object(), 1j]
    refused = 0
    for name in declared.__annotations__:
        for value in odd:
            try:
                parse_options({name: value}, declared)
            except forestock.InputError:
                refused += 1
    assert refused >= len(odd)


def test_a_rename_that_matches_no_table_is_pointed_out():
    result = forestock.plan(SALES, rename="Bestand=on_hand,on_hand=stock", **ORDERING)
    assert "no table has such a column: Bestand." in said(result, "columns")
