"""Saved networks keep their weights by name, and those that format 1 kept by position still answer."""

import json
import shutil
from datetime import timedelta
from pathlib import Path

import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import forestock
from forestock.transit.neural.fitting import build_network
from forestock.transit.neural.layers import named_weights
from forestock.transit.predictor import Predictor

# Fitted on a synthetic log with a known label and a known number. The blend `best` holds both gmdnet and mdn.
FORMAT_1 = Path(__file__).parents[1] / "stored" / "1-transit"
NETWORKS = ["gmdnet", "gmdnet-no-graph", "mdn", "wdr", "gcgtte"]


def answer(model):
    return forestock.transit_predict(FORMAT_1 / "requests.csv", load=model).table


def saved_again(name, tmp_path):
    Predictor.load(FORMAT_1 / name).save(tmp_path / name)
    return tmp_path / name


def change_weights(folder, change):
    file = folder / "forestock-fit.json"
    fit = json.loads(file.read_text())
    file.write_text(json.dumps(fit | {"weights": change(fit["weights"])}))


@pytest.mark.parametrize("name", [*NETWORKS, "best"])
def test_a_network_of_format_1_answers_as_it_did(name):
    assert json.loads((FORMAT_1 / name / "forestock-model.json").read_text())["format"] == 1
    then = pl.read_parquet(FORMAT_1 / "expected" / f"{name}.parquet")
    now = answer(FORMAT_1 / name)

    # Processors differ in the last digits, which can move an arrival by a second or two.
    arrivals = cs.starts_with("arrival_")
    assert len(then) == 5 and now.schema == then.schema
    assert_frame_equal(now.drop(arrivals), then.drop(arrivals), rel_tol=1e-3)
    for column in then.select(arrivals):
        assert (now[column.name] - column).abs().max() <= timedelta(seconds=5), column.name


@pytest.mark.parametrize("name", NETWORKS)
def test_the_order_of_stored_weights_does_not_matter(name, tmp_path):
    folder = saved_again(name, tmp_path)
    change_weights(folder, lambda weights: dict(reversed(weights.items())))
    assert_frame_equal(answer(folder), answer(FORMAT_1 / name))


@pytest.mark.parametrize("name", NETWORKS)
def test_every_weight_of_a_network_has_a_stored_name(name):
    net = Predictor.load(FORMAT_1 / name).fitted
    network = build_network(net.design, net.scales)
    named = named_weights(network)
    assert named.keys() == net.weights.keys()
    in_memory = lambda weights: sorted(tensor.data_ptr() for tensor in weights.values())
    assert in_memory(named) == in_memory(network.state_dict())


def test_a_missing_weight_is_reported_as_damage(tmp_path):
    by_position = shutil.copytree(FORMAT_1 / "mdn", tmp_path / "by position")
    change_weights(by_position, lambda weights: weights[1:])
    by_name = saved_again("mdn", tmp_path)
    change_weights(by_name, lambda weights: {name: array for name, array in weights.items() if name != "heads.bias"})
    for folder in (by_position, by_name):
        with pytest.raises(forestock.InputError, match="damaged or incomplete"):
            answer(folder)
