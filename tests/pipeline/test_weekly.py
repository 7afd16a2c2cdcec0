"""Running it every week: saved models, memory and repeatability."""

import json
import os
import tracemalloc

import numpy as np
import polars as pl
import pytest
from helpers import START, day, poisson, sales_of
from polars.testing import assert_frame_equal

import forestock
from forestock import InputError


@pytest.fixture
def sales():
    return sales_of(poisson(np.resize([9, 9, 9, 9, 12, 20, 5], 107), 6, 107))


@pytest.fixture
def model(sales, tmp_path):
    forestock.forecast(sales.filter(pl.col("date") < day(100)), horizon=7, save=tmp_path / "model")
    return tmp_path / "model"


def test_days_added_singly_or_at_once_give_the_same_forecast(sales, model, tmp_path):
    (folder := tmp_path / "sales").mkdir()
    sales.filter(pl.col("date") < day(100)).write_csv(folder / "history.csv")
    stored = {file: file.read_bytes() for file in model.iterdir()}
    for number in range(100, 107):
        sales.filter(date=day(number)).write_csv(folder / f"{day(number)}.csv")
        singly = forestock.forecast(folder, load=model)

    assert_frame_equal(singly.table, forestock.forecast(sales, load=model).table, check_exact=True)
    assert singly.table["date"].min() == day(107)
    assert stored == {file: file.read_bytes() for file in model.iterdir()}


def test_a_saved_model_follows_newer_sales(sales, model):
    assert forestock.forecast(sales.with_columns(pl.col("quantity") * 3), load=model).table[
        "mean"
    ].mean() == pytest.approx(31, rel=0.1)


def test_a_saved_model_serves_shorter_horizons_and_refuses_longer(sales, model):
    whole = forestock.forecast(sales, load=model).table
    assert_frame_equal(forestock.forecast(sales, load=model, horizon=3).table, whole.filter(pl.col("date") < day(110)))
    with pytest.raises(InputError, match="up to 7 days"):
        forestock.forecast(sales, load=model, horizon=8)


def test_the_format_is_versioned_and_holds_no_pickle(sales, model):
    assert {file.suffix for file in model.iterdir()} == {".json", ".safetensors"}
    manifest = json.loads((model / "forestock-model.json").read_text())
    (model / "forestock-model.json").write_text(json.dumps(manifest | {"format": manifest["format"] + 1}))
    with pytest.raises(InputError, match="newer forestock"):
        forestock.forecast(sales, load=model)


@pytest.mark.parametrize("file", ["forestock-fit.json", "forestock-fit.safetensors", "forestock-model.json"])
def test_a_damaged_model_is_refused(sales, model, file):
    (model / file).write_bytes((model / file).read_bytes()[:40])
    with pytest.raises(InputError, match="damaged"):
        forestock.forecast(sales, load=model)


def test_a_model_names_the_drivers_that_it_lacks(sales, tmp_path):
    forestock.forecast(sales.with_columns(price=pl.col("date").dt.day()), known="price", save=tmp_path / "model")
    with pytest.raises(InputError, match="reads price"):
        forestock.forecast(sales, load=tmp_path / "model")


def test_a_model_asks_for_the_events_that_it_was_fitted_with(sales, tmp_path):
    forestock.forecast(sales, events=pl.DataFrame({"event": ["fair"], "start": [day(50)]}), save=tmp_path / "model")
    with pytest.raises(InputError, match="fitted with --events"):
        forestock.forecast(sales, load=tmp_path / "model")


def test_saving_replaces_a_model_but_no_other_folder(sales, model):
    forestock.forecast(sales, horizon=9, save=model)
    assert len(forestock.forecast(sales, load=model).table) == 6 * 9
    (model / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="other files"):
        forestock.forecast(sales, save=model)
    assert (model / "notes.txt").read_text() == "mine"


def pairs(length):
    random = np.random.default_rng(0)
    keys = {"store": np.arange(200_000) % 2000, "item": np.arange(200_000) // 4}
    frame = pl.DataFrame(keys).cast(pl.String).cast(pl.Categorical)
    return frame.with_columns(
        date=pl.Series(np.datetime64(START) + random.integers(0, length, 200_000).astype("m8[D]")), quantity=1
    )


def test_memory_follows_the_pairs_that_exist():
    tracemalloc.start()
    result = forestock.forecast(pairs(10), horizon=1, preset="fast")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(result.table) == 200_000
    assert peak < 2000 * 50_000 * 10 * 4 / 4  # a quarter of one matrix of all possible pairs


def test_a_job_that_cannot_fit_stops_early_with_an_estimate():
    with pytest.raises(InputError, match=r"200,000 series over 36,\d+ periods need about [\d,]+ GB"):
        forestock.inspect(pairs(36_500))  # which holds the sales whole


def test_fresh_processes_give_identical_files_on_any_number_of_threads(sales, cli, tmp_path):
    sales.write_csv(tmp_path / "sales.csv")
    for run, threads in enumerate("122"):
        cli(
            "forecast",
            "sales.csv",
            "--out",
            f"{run}.csv",
            "--totals",
            f"t{run}.csv",
            env=os.environ | {"OMP_NUM_THREADS": threads},
        )
    assert (
        len({(tmp_path / f"{run}.csv").read_bytes() + (tmp_path / f"t{run}.csv").read_bytes() for run in range(3)}) == 1
    )
    assert_frame_equal(pl.read_csv(tmp_path / "0.csv", try_parse_dates=True), forestock.forecast(sales).table)
