"""Jobs in blocks, on threads and on a real Dask cluster. The blocks are made small, so that small files have many."""

import os
import resource
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from clusters import dask_cluster
from helpers import held_whole, in_small_blocks, poisson, said, sales_of
from polars.testing import assert_frame_equal

import forestock
from forestock import InputError
from forestock.demo import large
from forestock.scale import layout

KEYS = ["station", "product"]
SMALL_BLOCKS = "from forestock.scale import layout; layout.WHOLE, layout.BLOCK = 30_000, 25_000"
ORDERING = {"lead_time": 2, "review": 3, "holding_cost": 0.01, "shortage_cost": 1, "unit_cost": 1}


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chain")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(large, "STATIONS", 5)
        large.write_chain(folder, 20 * 18, days=200)
    return folder


def inputs(chain):
    drivers, attributes = (
        [chain / f"{name}.parquet" for name in names] for names in (("prices", "weather"), ("products", "stations"))
    )
    return {"drivers": drivers, "attributes": attributes, "country": "CN", "preset": "fast"}


def forecast(chain, out, sales=None, **options):
    return forestock.forecast(sales or chain / "sales", out=out, horizon=14, **inputs(chain) | options)


@pytest.fixture(scope="module")
def expected(chain):
    with in_small_blocks():
        result = forecast(chain, chain / "expected.parquet")
    assert "in 4 blocks" in said(result, "blocks")
    return result.table


def test_blocks_give_every_series_nearly_the_forecast_of_the_whole(chain, expected):
    whole = forecast(chain, None).table
    both = whole.join(expected, [*KEYS, "date"], validate="1:1")
    assert whole.select(*KEYS, "date").equals(expected.select(*KEYS, "date"))
    assert len(both) == len(whole) == len(expected) == 20 * 19 * 14 and whole.schema == expected.schema
    assert (both["mean"] - both["mean_right"]).abs().sum() < 0.05 * both["mean"].sum()
    assert both.filter(product="Mixed nuts")["mean_right"].sum() > 0  # a launch


@pytest.mark.usefixtures("small_blocks")
def test_neither_memory_nor_threads_nor_the_files_layout_change_the_result(chain, expected, tmp_path, monkeypatch):
    from forestock.scale import pieces

    monkeypatch.setattr(layout, "BYTES_PER_ROW", 20_000)  # so that the memory decides the size of a piece
    assert_frame_equal(
        forecast(chain, tmp_path / "a.parquet", memory="900MB", threads=2).table, expected, check_exact=True
    )
    sales = pl.read_parquet(chain / "sales").sort("date", maintain_order=True)
    (tmp_path / "months").mkdir()
    for (month,), part in sales.group_by(pl.col("date").dt.truncate("1mo")):
        part = part.with_columns(pl.col("date").dt.to_string("%d/%m/%Y"))
        part.write_csv(tmp_path / "months" / f"{month}.csv", separator=";", decimal_comma=True)
    monkeypatch.setattr(pieces, "TEXT_ROWS", 3000)
    monkeypatch.setattr(layout, "BYTES_PER_ROW", 400_000)
    assert_frame_equal(
        forecast(chain, tmp_path / "b.csv", tmp_path / "months", threads=1).table, expected, check_exact=True
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.parquet", "b.csv", "months"]


@pytest.mark.usefixtures("small_blocks")
def test_a_block_keeps_the_calendar_labels_and_errors_of_the_whole(chain, tmp_path):
    sales = pl.read_parquet(chain / "sales")
    closed = (pl.col("station") < "Station 09") & (pl.col("date") > pl.max("date") - pl.duration(days=30))
    shouting = pl.when(pl.col("date") == pl.min("date")).then(pl.col("product").str.to_uppercase()).otherwise("product")
    sales = sales.filter(~closed).with_columns(product=shouting)
    total = sales.group_by("date", "product").agg(pl.sum("quantity"), station=pl.lit("Total"))
    pl.concat([sales, total], how="diagonal").write_parquet(tmp_path / "sales.parquet")
    options = {"model": "ets", "horizon": 3, "absent": "zero"}
    result = forestock.forecast(
        tmp_path / "sales.parquet", out=tmp_path / "out.parquet", changes=tmp_path / "c.csv", **options
    )
    with held_whole():
        whole = forestock.forecast(tmp_path / "sales.parquet", **options)
    assert_frame_equal(result.table.select(*KEYS, "date"), whole.table.select(*KEYS, "date"))
    assert said(result, "totals") == said(whole, "totals") != ""
    absent = pl.read_csv(tmp_path / "c.csv", infer_schema=False).filter(step="absent")
    assert len(absent) == len(whole.changes().filter(step="absent")) == 8 * 18 * 30

    sales.cast({"quantity": pl.String}).with_columns(
        quantity=pl.when(pl.int_range(pl.len()) == 50_000).then(pl.lit("many")).otherwise("quantity")
    ).write_csv(tmp_path / "bad.csv")
    with pytest.raises(InputError, match=r'bad.csv, row 50002: "many"'):
        forestock.forecast(tmp_path / "bad.csv", out=tmp_path / "out.parquet")


@pytest.mark.usefixtures("small_blocks")
def test_an_interrupted_job_resumes_and_leaves_the_earlier_result_until_it_is_whole(chain, expected, tmp_path):
    out, seen = tmp_path / "out.parquet", []
    out.write_bytes(b"earlier")

    def interrupt(doing, done):
        if doing == "Forecasting" and done >= 0.69:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        forecast(chain, out, threads=1, progress=interrupt)
    assert out.read_bytes() == b"earlier"
    shutil.copytree(unfinished := next(tmp_path.glob(".out.parquet.*")), tmp_path / "kept")
    assert_frame_equal(forecast(chain, out, progress=lambda *step: seen.append(step)).table, expected, check_exact=True)
    resumed_at = dict(reversed(seen))
    assert resumed_at["Fitting"] == pytest.approx(0.6) and resumed_at["Forecasting"] >= 0.69

    (tmp_path / "kept").rename(unfinished)  # but not for another job
    assert not forecast(chain, out, seed=1).table.equals(expected)
    assert list(tmp_path.iterdir()) == [out]


@pytest.mark.usefixtures("small_blocks")
def test_a_saved_model_serves_the_blocks(chain, expected, tmp_path):
    forecast(chain, tmp_path / "first.parquet", save=tmp_path / "model")
    assert_frame_equal(
        forecast(chain, tmp_path / "again.parquet", load=tmp_path / "model", preset=None).table, expected
    )


def test_a_backtest_in_blocks_scores_its_own_forecasts(chain, tmp_path, monkeypatch):
    options = {"horizon": 7, "windows": 2, "by": "category", **inputs(chain)}
    whole = forestock.backtest(chain / "sales", **options)
    monkeypatch.setattr(layout, "WHOLE", 30_000)
    monkeypatch.setattr(layout, "BLOCK", 25_000)
    result = forestock.backtest(chain / "sales", out=tmp_path / "s.csv", forecasts=tmp_path / "f.parquet", **options)
    assert result.table.select("by", "group", "model", "rows").equals(
        whole.table.select("by", "group", "model", "rows")
    )
    rows = pl.read_parquet(tmp_path / "f.parquet").filter(model="fast")
    assert result.scores()["rmse"][0] == pytest.approx(np.sqrt(((rows["mean"] - rows["actual"]) ** 2).mean()))
    assert result.scores()["wql"].to_list() == pytest.approx(whole.scores()["wql"].to_list(), rel=0.05)
    assert len(result.attribution()) == len(whole.attribution())


@pytest.mark.usefixtures("small_blocks")
def test_a_budget_is_shared_over_all_blocks(chain, tmp_path):
    def plan(**more):
        stock = pl.read_parquet(chain / "stock.parquet").with_columns(supplier=pl.lit("mill"))
        stock = stock.with_columns(shortage_cost=pl.when(pl.col("station") > "Station 15").then(9).otherwise(1))
        options = {"stock": stock, "out": tmp_path / "orders.csv", "model": "ets", **ORDERING}
        return forestock.plan(chain / "sales", **options, **more).table

    free = plan()
    dear = free.filter(pl.col("station") > "Station 15")["order"].sum()
    tight = plan(budget=0.5 * dear)
    assert free["money_at_risk"].is_sorted(descending=True) and len(free) == 20 * 18
    assert 0.499 * dear < tight["order"].sum() <= 0.5 * dear + 0.01
    assert tight.filter(pl.col("station") <= "Station 15")["order"].sum() < 0.001 * dear


@pytest.fixture
def cluster(tmp_path_factory):
    with dask_cluster(tmp_path_factory.mktemp("dask")) as started:
        yield started


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.slow
def test_a_cluster_gives_the_same_results_even_if_a_worker_is_killed(chain, expected, cluster, tmp_path, monkeypatch):
    client, workers = cluster
    ordering = {"stock": chain / "stock.parquet", "out": tmp_path / "orders.csv", "model": "ets", **ORDERING}
    scoring = {"models": "ets", "horizon": 7, "windows": 1, "out": tmp_path / "scores.csv"}
    for job, options in ((forestock.plan, ordering), (forestock.backtest, scoring)):
        here, there = (job(chain / "sales", cluster=where, **options).table for where in (None, client))
        assert_frame_equal(here, there, check_exact=True)

    def kill(doing, done):
        if doing == "Forecasting" and done > 0.6 and workers[0].poll() is None:
            workers[0].kill()
            workers[0].wait()

    result = forecast(chain, tmp_path / "out.parquet", cluster=client.scheduler.address, progress=kill)
    assert_frame_equal(result.table, expected, check_exact=True)
    assert workers[0].poll() is not None and len(client.nthreads()) == 1

    def kill_the_last(doing, done):
        if doing == "Fitting":
            workers[1].kill()

    monkeypatch.setattr("forestock.scale.cluster.WAIT", 2)
    with pytest.raises(InputError, match="lost all of its workers"):
        forecast(chain, tmp_path / "out.parquet", cluster=client, progress=kill_the_last)


@pytest.mark.slow
def test_a_small_job_is_the_same_on_a_local_cluster(chain, cli, tmp_path):
    options = ["--drivers", chain / "prices.parquet", "--attributes", chain / "products.parquet", "--preset", "fast"]
    cli("forecast", chain / "sales", *options, "--out", "here.csv", "--totals", "here totals.csv")
    cli(
        "forecast",
        chain / "sales",
        *options,
        "--out",
        "there.csv",
        "--totals",
        "there totals.csv",
        "--cluster",
        "local",
        "--threads",
        1,
    )
    for name in ("{}.csv", "{} totals.csv"):
        assert (tmp_path / name.format("here")).read_bytes() == (tmp_path / name.format("there")).read_bytes()


def test_an_unreachable_scheduler_is_named(chain, tmp_path, monkeypatch):
    monkeypatch.setattr("forestock.scale.cluster.WAIT", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="No Dask scheduler answers"):
            forecast(chain, tmp_path / "out.csv", cluster=f"tcp://127.0.0.1:{closed.getsockname()[1]}")
    assert not any(tmp_path.iterdir())


@pytest.mark.usefixtures("small_blocks")
def test_a_job_that_cannot_fit_says_so(chain, tmp_path):
    with pytest.raises(InputError, match=r"needs about \d\.\d GB of memory; there are 0.2 GB"):
        forecast(chain, tmp_path / "out.csv", memory="200MB")
    with held_whole(), pytest.raises(InputError, match=r"360 series over .* need about"):
        forecast(chain, None, memory="5MB")
    with pytest.raises(InputError, match="not an amount of memory"):
        forecast(chain, None, memory="plenty")


@pytest.mark.parametrize("out", ["out.parquet", "out.csv"])
@pytest.mark.parametrize("most", [20_000, 150_000])
def test_a_full_disk_is_named_and_the_earlier_result_stays(chain, tmp_path, out, most):
    """No file may grow past a size, which is met while sorting the rows or while writing the result."""
    (tmp_path / out).write_bytes(b"earlier")
    program = f"{SMALL_BLOCKS}; import sys; from forestock.cli import main; sys.exit(main())"
    done = subprocess.run(
        [sys.executable, "-c", program, "forecast", chain / "sales", "--model", "ets", "--out", out],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most, most)),
    )
    assert done.returncode == 2 and "check the free space" in done.stderr and "Traceback" not in done.stderr
    assert (tmp_path / out).read_bytes() == b"earlier"


def test_a_job_gives_back_the_callers_blas_threads(monkeypatch):
    from threadpoolctl import threadpool_info, threadpool_limits

    def counts():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    sales, during = sales_of(poisson(5, 2, 40)), []
    forestock.forecast(sales)  # which loads every library
    with threadpool_limits(2, "blas"):
        before = counts()
        forestock.forecast(sales, progress=lambda doing, done: during.extend(counts()))
        assert counts() == before and set(during) == {1}


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("seeds", [(0, 0), (0, 1)])
def test_two_jobs_with_one_output_leave_each_other_alone(chain, expected, tmp_path, seeds):
    """The second starts and ends while the first is half done."""
    out, second = tmp_path / "out.parquet", []

    def start_another(doing, done):
        if doing == "Forecasting" and not second:
            second.append(forecast(chain, out, seed=seeds[1]))

    assert_frame_equal(forecast(chain, out, progress=start_another).table, expected, check_exact=True)
    assert_frame_equal(pl.read_parquet(out), expected, check_exact=True)
    assert second[0].table.equals(expected) == (seeds[1] == 0)
    assert list(tmp_path.iterdir()) == [out]


def test_one_jobs_memory_does_not_bind_another_thread():
    sales, others = sales_of(poisson(5, 200, 400)), []

    def run_another(doing, done):
        with ThreadPoolExecutor(1) as pool:
            others.append(pool.submit(forestock.forecast, sales, model="ets").result())

    with pytest.raises(InputError, match="need about"):
        forestock.forecast(sales, model="ets", memory="5MB", progress=run_another)
    assert others[0].table["mean"].mean() == pytest.approx(5, rel=0.05)


@pytest.mark.usefixtures("small_blocks")
def test_a_forecast_that_the_disk_cannot_hold_is_refused_before_the_fit(chain, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=1000))
    stages = set()
    with pytest.raises(InputError, match="of disk"):
        forecast(chain, tmp_path / "out.csv", progress=lambda doing, done: stages.add(doing))
    assert "Fitting" not in stages


@pytest.mark.usefixtures("small_blocks")
def test_a_job_resumes_rightly_with_other_memory(chain, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "BYTES_PER_ROW", 20_000)  # so that the memory decides the size of a piece

    def interrupt(doing, done):
        if doing == "Sorting the rows" and done > 0.12:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        forecast(chain, tmp_path / "out.parquet", memory="900MB", threads=1, progress=interrupt)
    resumed = forecast(chain, tmp_path / "out.parquet", memory="2GB", threads=1)
    assert_frame_equal(resumed.table, expected, check_exact=True)
