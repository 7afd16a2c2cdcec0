"""A workspace's runs: what they hold, how they score one another, and what survives a failure."""

import shutil
import sqlite3
import subprocess
import sys
import tomllib
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from helpers import day
from polars.testing import assert_frame_equal
from workspaces import LENGTH, TERMS, TODAY, chain, lay

import forestock
from forestock.demo.files import write_files
from forestock.workspace import Workspace, launches, ordering, runs, scenario, settings, tasks
from forestock.workspace.replaying import last_replay

KEYS = ["store", "product"]


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    return forestock.run(lay(tmp_path_factory.mktemp("first")))


@pytest.fixture
def folder(first, tmp_path):
    """A workspace with one run."""
    return shutil.copytree(first.space.folder, tmp_path / "workspace")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def overrides(*rows):
    return pl.DataFrame([{"start": TODAY, "end": day(LENGTH + 6), "reason": "known"} | row for row in rows])


def test_a_run_gives_what_forecast_and_plan_give(first):
    tables = chain()
    options = {"drivers": tables["prices"], "attributes": tables["products"], "model": "ets+drivers", "horizon": 28}

    assert_frame_equal(first.forecast.drop("untouched"), forestock.forecast(tables["sales"], **options).table)
    assert_frame_equal(first.orders, forestock.plan(tables["sales"], stock=tables["stock"], **options, **TERMS).table)


def test_the_command_writes_its_results_and_spares_its_inputs(cli, first, folder):
    said = cli("run", folder, "--out", "forecast.parquet", "--orders", "orders.parquet")

    assert "Run 2. Forecast for" in said
    assert_frame_equal(pl.read_parquet(folder.parent / "forecast.parquet"), first.forecast)
    assert_frame_equal(pl.read_parquet(folder.parent / "orders.parquet"), first.orders)
    with pytest.raises(forestock.InputError, match="also an input"):
        forestock.run(folder, orders=folder / "stock.csv")


def test_a_launch_takes_after_its_like(folder):
    run = forestock.run(folder, only="orders")
    launches.plan_launch(run.space, run.run.index, "green tea", day(LENGTH + 3), "tea", replaces=True, name="")
    result = forestock.run(folder)

    assert result.run.history.series.filter(product="green tea")["category"].to_list() == ["drinks", "drinks"]
    table = result.forecast.filter(product="green tea", store="north")
    assert table["mean"][:3].sum() == 0 and table["mean"][3:].mean() == pytest.approx(47, rel=0.4)
    launches.drop_launch(run.space, "green tea", name="")
    assert "green tea" not in forestock.run(folder).forecast["product"]


def test_init_finds_the_part_that_each_file_plays(cli, tmp_path):
    write_files(tmp_path)
    said = cli("init", "--country", "CN")

    settings = tomllib.loads((tmp_path / "forestock.toml").read_text())
    assert {name: settings[name] for name in ("sales", "stock", "open-orders", "shipments", "country")} == {
        "sales": "sales.csv", "stock": "stock.csv", "open-orders": "open_orders.csv", "shipments": "shipments.csv",
        "country": "CN",
    }  # fmt: skip
    assert settings["drivers"] == ["epidemic.csv", "oil.csv", "prices.csv", "weather.csv"]
    assert settings["attributes"] == ["products.csv", "stations.csv"]
    assert "left out: transactions.csv" in said and "Next: forestock run" in said
    with pytest.raises(forestock.InputError, match="--force"):
        forestock.init(tmp_path)


def test_init_tells_customers_orders_from_purchases(tmp_path):
    (tmp_path / "export (1).csv").write_text("Order ID,Order Date,SKU,Qty,Shipping City\n1,2024-06-01,a,2,Bonn\n")
    (tmp_path / "export (2).csv").write_text(
        "PO No,Order Date,SKU,Qty,Supplier,Delivery Date\n7,2024-06-01,a,9,Mill,\n"
    )
    (tmp_path / "export (3).csv").write_text("SKU,Available,Committed\na,4,1\n")
    found = forestock.init(tmp_path).settings
    assert found == {"sales": "export (1).csv", "open_orders": "export (2).csv", "stock": "export (3).csv"}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("horizn = 7", 'Did you mean "horizon"'),
        ('seed = "soon"', "is no value for seed"),
        ('out = "elsewhere.csv"', 'no setting "out"'),
        ("format = 2", "A newer forestock"),
        ('sheet = "C:\\Users"', "not valid TOML"),
    ],
)
def test_bad_settings_are_named(folder, line, cause):
    (path := folder / "forestock.toml").write_text(f"{line}\n{path.read_text()}")
    with pytest.raises(forestock.InputError, match=cause):
        forestock.run(folder)


def test_a_newer_run_or_database_is_refused(first, folder):
    with closing(sqlite3.connect(folder / "decisions.sqlite")) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (2,)
        db.execute("PRAGMA user_version = 3")
    with pytest.raises(forestock.InputError, match=r"decisions\.sqlite: A newer forestock"):
        forestock.run(folder, only="orders")
    shutil.copy(first.space.decisions, folder)
    (path := folder / "runs/0001/forestock-run.json").write_text(path.read_text().replace('"format": 2', '"format": 3'))
    with pytest.raises(forestock.InputError, match="A newer forestock wrote this run"):
        forestock.run(folder, only="orders")


def test_overrides_are_spread_in_proportion_and_flow_into_orders(first, folder):
    rows = overrides(
        {"category": "DRINKS", "set": 2100}, {"store": "south", "product": "汽油", "percent": 50}, {"add": -70}
    )
    result = forestock.run(lay(folder, overrides=rows))

    table, untouched = result.forecast, pl.col("untouched")
    week, later = table.filter(pl.col("date") < day(LENGTH + 7)), table.filter(pl.col("date") >= day(LENGTH + 7))
    drinks = pl.col("product") != "汽油"
    factor = pl.when(drinks).then(2100 / untouched.filter(drinks).sum()).when(store="south").then(1.5).otherwise(1)
    expected = week.select(untouched * factor).to_series()
    assert week["mean"].to_list() == pytest.approx((expected * (1 - 70 / expected.sum())).to_list(), rel=1e-4)
    assert later["mean"].to_list() == pytest.approx(later["untouched"].to_list(), rel=1e-4)
    assert ((week["p10"] < week["mean"]) & (week["mean"] < week["p90"])).all()
    before, after = (one.orders.filter(store="south", product="汽油") for one in (first, result))
    extra = week.filter(store="south", product="汽油").select((pl.col("mean") - untouched).sum()).item()
    assert after["demand"][0] - before["demand"][0] == pytest.approx(extra, rel=0.05)
    # What sells before the delivery is made up for only as far as it came off the shelf; the rest is lost.
    eaten = before["stock_on_arrival"][0] - after["stock_on_arrival"][0]
    assert eaten > 30 and after["order"][0] - before["order"][0] == pytest.approx(eaten, abs=18)


def test_the_overrides_file_counts_once_and_a_row_that_leaves_it_is_undone(folder):
    tea, fuel = {"product": "tea", "percent": 10}, {"product": "汽油", "percent": 20}
    forestock.run(lay(folder, stock=None, overrides=overrides(tea, fuel)))
    table = forestock.run(lay(folder, stock=None, overrides=overrides(tea))).forecast.filter(date=TODAY, store="north")

    ratios = dict(zip(table["product"], (table["mean"] / table["untouched"]).round(3), strict=True))
    assert (ratios["tea"], ratios["汽油"]) == (1.1, 1)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"product": "tee", "percent": 5}, 'row 2: There is no product "tee".\nDid you mean "tea"'),
        ({"prodcut": "tea", "percent": 5}, 'no key or attribute "prodcut"'),
        ({"product": "tea", "category": "fuel", "percent": 5}, "No series is all of tea, fuel"),
        ({"percent": 0.1}, r"could be 10% or 0\.1%"),
        ({"percent": 5, "set": 7}, "2 amounts"),
        ({"percent": -120}, "out of range"),
        ({"set": 5, "reason": " "}, "needs a reason"),
        ({"set": 5, "end": day(0)}, "before it starts"),
    ],
)
def test_a_bad_override_is_refused_with_its_row(folder, row, cause):
    with pytest.raises(forestock.InputError, match=cause):
        forestock.run(lay(folder, stock=None, overrides=overrides(row)), only="check")


def test_a_run_is_scored_once_against_what_then_sold(folder):
    rows = overrides({"product": "tea", "percent": 30})
    before = forestock.run(lay(folder, stock=None, overrides=rows)).forecast
    kept = contents(folder / "runs/0002")
    sales = chain(LENGTH + 7)["sales"].with_columns(in_stock=(pl.col("date") != TODAY) | (pl.col("store") == "north"))
    # Neither a row that is cleared away nor one that is added with hindsight changes the score, even in a rerun.
    forestock.run(lay(folder, sales=sales, stock=None, overrides=overrides({"product": "汽油", "percent": 5})))
    result = forestock.run(folder, keep=2)

    both = before.join(sales.filter("in_stock"), [*KEYS, "date"])
    both = both.join(sales.select(*KEYS, pl.col("date").dt.offset_by("7d"), naive="quantity"), [*KEYS, "date"])
    sold, (scores,) = both["quantity"], result.scores.to_dicts()
    errors = {name: (both[name] - sold).abs() for name in ("untouched", "mean", "naive")}
    assert (scores["run"], scores["first"], scores["actual"]) == (2, str(TODAY), sold.sum())
    assert [scores[name] for name in ("forecast", "overridden", "naive")] == pytest.approx(
        [error.sum() / sold.sum() for error in errors.values()], rel=1e-3
    )
    assert scores["bias"] == pytest.approx(both["untouched"].sum() / sold.sum() - 1, abs=1e-4)
    price = chain()["prices"].filter(pl.col("date") < TODAY, product="tea")["price"].mean()
    (added,) = result.run.table("value_added").to_dicts()
    assert added["money"] == pytest.approx((errors["untouched"] - errors["mean"]).sum() * price, rel=1e-3)
    assert added["money"] < 0
    assert kept == contents(folder / "runs/0002")

    # The parts that moved add up to the change in the forecast.
    shared = (
        before.join(result.forecast, [*KEYS, "date"]).group_by(KEYS, maintain_order=True).agg(pl.sum("^untouched.*$"))
    )
    change = shared["untouched_right"] - shared["untouched"]
    assert result.run.facts["moved"].sum(1) == pytest.approx(change.to_numpy(), abs=0.05)


def test_each_kind_of_exception_is_found(folder):
    def of(store, product):
        return (pl.col("store") == store) & (pl.col("product") == product)

    for length in (LENGTH + 7, LENGTH + 14, LENGTH + 21):
        tables, since = chain(length), (pl.col("date") - TODAY).dt.total_days().clip(0)
        sales = tables["sales"].with_columns(pl.col("quantity") + of("south", "tea") * since**2 // 2)
        on_hand = (
            pl.when(of("north", "tea")).then(0).when(of("north", "汽油")).then(9000).when(of("south", "tea")).then(9000)
        )
        stock = (
            tables["stock"].with_columns(on_hand=on_hand.when(store="north").then(300).otherwise(700))
            if length == LENGTH + 21
            else None
        )
        late = pl.DataFrame({"store": "south", "product": "汽油", "quantity": 60, "ordered": day(length - 14)})
        result = forestock.run(lay(folder, sales=sales, stock=stock, open_orders=late), keep=2)

    found = pl.concat([result.run.table("exceptions"), ordering.read_orders(result.run.folder).exceptions])
    named = {(row["kind"], *result.run.index.scope_of(row["series"]).values()): row for row in found.to_dicts()}
    assert named.keys() == {
        ("stock-out", "north", "tea"), ("overstock", "north", "汽油"), ("late", "south", "汽油"),
        ("bias", "south", "tea"), ("change", "south", "tea"),
    }  # fmt: skip
    assert (named["late", "south", "汽油"]["units"], named["late", "south", "汽油"]["share"]) == (60, 4)
    assert named["stock-out", "north", "tea"]["units"] == pytest.approx(10 * 47, rel=0.2)
    assert runs.numbers(result.space) == [3, 4] and result.scores["run"].to_list() == [1, 2, 3]


def test_a_what_if_is_that_of_the_library_and_a_sample_comes_close(first):
    tables, run, end = chain(), first.run, day(LENGTH + 6)
    cheaper = tables["prices"].filter(pl.col("date").is_between(TODAY, end), product="tea")
    options = {"drivers": tables["prices"], "attributes": tables["products"], "model": "ets+drivers", "horizon": 28}
    table = forestock.what_if(tables["sales"], scenario=cheaper.with_columns(pl.col("price") * 0.9), **options).table
    expected = (
        table.filter(product="tea").group_by("date", maintain_order=True).agg(pl.sum("scenario"))["scenario"].to_numpy()
    )

    members, wish = run.index.members({"product": "tea"}), scenario.Scenario(TODAY, end, price=-10)
    outcome, sampled = (
        scenario.try_out(run, run.demand.mean, members, wish, cells) for cells in (scenario.CELLS, 1000)
    )
    assert outcome.exact and outcome.changed == pytest.approx(expected, rel=1e-4)
    assert outcome.changed[:7].sum() / outcome.base[:7].sum() == pytest.approx(0.9**-2, abs=0.04)
    assert not sampled.exact and sampled.changed == pytest.approx(expected, rel=0.05)


def test_a_failed_run_leaves_the_last_good_one_current(first, folder):
    kept = contents(folder / "runs")
    (folder / "stock.csv").write_text("store,product,on_hand\nnorth,tea,plenty\n")
    with pytest.raises(forestock.InputError, match="plenty") as refusal:
        forestock.run(folder)

    current = forestock.run(folder, only="orders")
    assert current.number == 1 and contents(folder / "runs") == kept
    shown = tasks.status(current.space, "run").error
    assert (shown.cause, shown.remedy, shown.file) == (refusal.value.cause, refusal.value.remedy, "stock.csv")


KILLED_AT_THE_NTH_RENAME_OR_SYNC = """
import os, sys, forestock
left = int(sys.argv[1])
def dying(real):
    def call(*arguments):
        global left
        if (left := left - 1) < 0:
            os.kill(os.getpid(), 9)
        return real(*arguments)
    return call
os.replace, os.fsync = dying(os.replace), dying(os.fsync)
sys.modules["sklearn"] = sys.modules["pandas"] = None
forestock.run(sys.argv[2])
"""


def test_a_killed_run_leaves_the_workspace_whole(first, folder):
    kept = contents(folder / "runs/0001")
    for moment in (5, 10, 20):  # while it saves the model, plans, and writes to the disk
        killed = subprocess.run([sys.executable, "-c", KILLED_AT_THE_NTH_RENAME_OR_SYNC, str(moment), folder])
        current = forestock.run(folder, only="orders")
        assert killed.returncode == -9 and current.number == 1 and contents(folder / "runs/0001") == kept
        assert tasks.status(current.space, "run").state == "interrupted"
    assert_frame_equal(forestock.run(folder).orders, first.orders)
    assert sorted(path.name for path in (folder / "runs").iterdir()) == ["0001", "0002"]


def test_of_two_runs_at_once_the_second_is_refused(cli, first, folder):
    said = []

    def progress(doing, done):
        if doing == "Explaining":
            said.append(cli("run", folder, ok=False))

    result = forestock.run(folder, progress=progress)
    assert "Another run is under way" in said[0]
    assert runs.numbers(result.space) == [1, 2] and tasks.status(result.space, "run").state == "done"
    assert np.array_equal(result.run.demand.mean, first.run.demand.mean)


def test_a_replay_uses_the_workspaces_models(tmp_path):
    def replayed(**models):
        forestock.run(lay(tmp_path, model=None, rounds=4, lead_time=2, **models))
        forestock.run(tmp_path, only="replay")
        return last_replay(Workspace(tmp_path)).table

    tables = chain()
    options = {"drivers": tables["prices"], "attributes": tables["products"], "stock": tables["stock"], "rounds": 4}
    expected = forestock.replay(tables["sales"], models="ets,tsb", **options, **TERMS | {"lead_time": 2}).table
    assert_frame_equal(replayed(models="ets,tsb"), expected)
    assert not replayed(models="ets,theta").equals(expected)


@pytest.mark.parametrize("sales", ["exports", "exports/*.csv", "exports/**/*.csv"])
def test_a_change_within_a_folder_or_glob_is_new_input(tmp_path, sales):
    (tmp_path / "exports").mkdir()
    (first := tmp_path / "exports" / "a.csv").write_text("date,quantity\n2024-01-01,1\n")
    space = Workspace(tmp_path)
    seen = [settings.fingerprint(space, {"sales": sales})]
    assert settings.fingerprint(space, {"sales": sales}) == seen[0]
    for change in (
        lambda: first.write_text("date,quantity\n2024-01-01,22\n"),
        lambda: first.with_name("b.csv").write_text("date,quantity\n2024-01-02,3\n"),
        first.unlink,
    ):
        change()
        seen.append(settings.fingerprint(space, {"sales": sales}))
    assert len(set(seen)) == 4
