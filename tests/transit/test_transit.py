"""Travel times: the contract of every model, the answers, the scores and the commands."""

import json
from datetime import datetime, timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest
import scoringrules
from helpers import DECILES, said
from polars.testing import assert_frame_equal
from scipy.stats import lognorm
from workspaces import HOSTILE

import forestock
from forestock.demo.network import START, as_of, simulate, two_peaks, write_network
from forestock.transit.registry import MODELS
from forestock.transit.times import LEVELS, Grid, Mixture

POINTS = ("historical-average", "lightgbm", "wdr")
NUMBERS = pl.col("mean", *DECILES)


def requests(legs):
    return legs.drop("departed", "arrived").with_columns(pl.when(leg=1).then("ready"))


def totals(legs):
    minutes = (pl.col("arrived").last() - pl.col("ready").first()).dt.total_minutes()
    return legs.group_by("shipment", maintain_order=True).agg(actual=minutes)


def after(legs, day):
    return legs.filter(pl.min("ready").over("shipment") >= START + timedelta(day))


@pytest.fixture(scope="module")
def small():
    """With a known label and number, and a lane that opens late."""
    legs = simulate(180, 8, 12, ended=True)
    legs = legs.with_columns(size=pl.col("shipment").str.tail(1), kilos=pl.col("shipment").str.tail(1).cast(float))
    late = (pl.col("ready") > START + timedelta(10.5)) & (pl.col("leg") == 1)
    return legs.with_columns(size="size " + pl.col("size"), origin=pl.when(~late).then("origin").fill_null("New"))


@pytest.fixture(scope="module")
def fitted(small):
    return cache(lambda name: forestock.transit_fit(as_of(small, 8), model=name))


@pytest.fixture(scope="module")
def world():
    legs = simulate(5000, 12, 35, seed=1, ended=True)
    return legs, forestock.transit_fit(as_of(legs, 28))


@pytest.mark.parametrize("name", [name for name in MODELS if name != "best"])
def test_every_model_keeps_the_contract(name, small, fitted, tmp_path):
    model = fitted(name)
    model.predictor.save(tmp_path / "model")
    new = requests(after(as_of(small, 10), 9))
    answer = lambda new, **more: forestock.transit_predict(new, **{"load": model, "log": small} | more).table
    close = lambda first, second: assert_frame_equal(first.select(NUMBERS), second.select(NUMBERS), rel_tol=1e-3)
    table = answer(new)
    assert (np.diff(table[DECILES].to_numpy(), prepend=0) >= 0).all()
    assert table["mean"].is_between(300, 10_000).all()
    assert (table["p10"] == table["p90"]).all() == (name in POINTS)
    assert_frame_equal(answer(new, load=tmp_path / "model"), table)

    # The events after a request, and the other requests, change nothing.
    for row in (0, len(table) - 1):
        one, at = new.filter(shipment=table["shipment"][row]), table["ready"][row]
        close(answer(one, log=as_of(small, (at - START) / timedelta(1))), table[row])

    longer = pl.DataFrame({"shipment": "far", "leg": range(9), "origin": list("abcdefghi"), "size": "?", "kilos": None})
    assert answer(longer.with_columns(destination=pl.Series(list("bcdefghij"))))["mean"][0] > 0


def test_events_before_a_request_do_change_its_answer(world):
    legs, model = world
    new, log = requests(after(as_of(legs, 33), 32.5)), as_of(legs, 32.5)
    stuck = pl.col("ready") > START + timedelta(30)
    jam = log.with_columns(pl.when(~stuck).then(name).alias(name) for name in ("departed", "arrived"))
    usual, jammed = (forestock.transit_predict(new, load=model, log=one).table["mean"].mean() for one in (log, jam))
    assert jammed > usual + 60


@pytest.mark.parametrize(("seed", "name"), [(4, "trees"), (16, "trees"), (32, "trees"), (4, "default"), (16, "fast")])
def test_a_jam_is_followed_though_the_log_had_none(seed, name):
    legs = simulate(5000, 12, 35, seed=seed, ended=True)
    model = forestock.transit_fit(as_of(legs, 28), model=name)
    new, log = requests(after(as_of(legs, 33), 32.5)), as_of(legs, 32.5)
    # No truck has left for a depot in two and a half days.
    stuck = (pl.col("ready") > START + timedelta(30)) & pl.col("destination").str.starts_with("Depot")
    jam = log.with_columns(pl.when(~stuck.fill_null(False)).then(name).alias(name) for name in ("departed", "arrived"))
    usual, jammed = (forestock.transit_predict(new, load=model, log=one).table["mean"].mean() for one in (log, jam))
    assert jammed > usual + 6 * 60


def test_the_mixture_scores_agree_with_scoringrules_and_a_worked_case():
    worked, twelve = Mixture(*np.array([[[0.3, 0.7]], [[10, 20]], [[1, 2]]], float)), np.array([12.0])
    assert worked.crps(twelve)[0] == pytest.approx(3.501, abs=5e-4)
    assert worked.log_density(twelve)[0] == pytest.approx(-4.120, abs=5e-4)
    random = np.random.default_rng(0)
    weights, means, widths = (
        random.dirichlet([1] * 5, 50),
        random.uniform(50, 99, (50, 5)),
        random.uniform(1, 9, (50, 5)),
    )
    times, actual = Mixture(weights, means, widths), random.uniform(50, 99, 50)
    assert times.crps(actual) == pytest.approx(scoringrules.crps_mixnorm(actual, means, widths, weights))
    assert times.log_density(actual) == pytest.approx(-scoringrules.logs_mixnorm(actual, means, widths, weights))
    assert times.cdf(times.quantiles([0.01, 0.5, 0.99])) == pytest.approx(np.tile([0.01, 0.5, 0.99], (50, 1)), abs=1e-5)
    assert times.grid().crps(actual) == pytest.approx(times.crps(actual), rel=0.01)


def test_a_grid_stands_for_the_law_it_came_from():
    law = lognorm(0.4, scale=600)
    grid, levels, points = Grid(law.ppf(LEVELS)[None]), [0.03, 0.5, 0.97, 0.999], np.array([300, 600, 1500])
    assert grid.quantiles(levels)[0] == pytest.approx(law.ppf(levels), rel=0.03)
    assert grid.cdf(points)[0] == pytest.approx(law.cdf(points), abs=0.002)
    assert grid.log_density(np.array([700.0]))[0] == pytest.approx(law.logpdf(700), abs=0.05)
    assert grid.longer_than(np.array([800.0])).quantiles([0.5])[0] == pytest.approx(law.isf(law.sf(800) / 2), rel=0.01)


@pytest.mark.parametrize("name", ["gmdnet", "default", "best"])
def test_the_two_peaks_of_the_papers_example(name):
    legs = two_peaks(days=24, parcels=8)
    quick = (totals(legs)["actual"] < 19 * 60).mean()
    new = requests(legs.tail(3)).with_columns(pl.col("ready") + timedelta(1))
    times = forestock.transit_predict(new, load=forestock.transit_fit(legs, model=name), deadline="19h")
    row = times.table.row(0, named=True)
    found = sorted((row[f"peak{n}"] / 60, row[f"peak{n}_chance"]) for n in (1, 2))
    assert [hours for hours, _ in found] == pytest.approx([14, 24], abs=0.6)
    assert found[0][1] == pytest.approx(quick, abs=0.12) == row["on_time"]
    assert np.diff(times.chance([17 * 60, 21 * 60]))[0, 0] < 0.05  # the mean lies there, and nothing arrives
    assert 17 < row["mean"] / 60 < 21


def test_em_is_not_gradient_descent(fitted):
    em, descent = (fitted(name).predictor.fitted for name in ("gmdnet", "gmdnet-gd"))
    assert np.abs(em.weights["heads.bias"] - descent.weights["heads.bias"]).max() > 1e-3


def test_one_hump_is_one_peak():
    minutes = np.random.default_rng(0).lognormal(6, 0.3, 1500)
    legs = pl.DataFrame({"origin": list("ABC") * 500, "travel_min": minutes})
    table = forestock.transit_predict(legs.head(3).drop("travel_min"), load=forestock.transit_fit(legs)).table
    assert table["peak1_chance"].to_list() == [1, 1, 1] and table["peak1"].is_between(280, 480).all()


def test_the_default_beats_the_routes_history(world):
    result = forestock.transit_backtest(world[0], models="default,history")
    default, history, average = result.scores().rows(named=True)
    assert default["crps"] < 0.85 * history["crps"] < 0.85 * average["crps"]
    assert default["log_likelihood"] > history["log_likelihood"]
    assert average["crps"] == pytest.approx(average["mae"]) and average["coverage"] is None
    scored = world[0].join(result.rows, "shipment", "semi")["ready"].min()
    fitted = result.predictors["default"].log
    assert fitted.clock.to_local(np.fmax(fitted["ready"], fitted["arrived"])).max() < scored


@pytest.mark.parametrize("drift", [0, 0.02])
def test_the_range_holds_also_when_lanes_drift(drift):
    random, origin = np.random.default_rng(0), np.arange(6000) % 150
    walks = random.normal(0, drift, (40, 150)).cumsum(0).ravel() + random.normal(0, 0.5, 150)[origin]
    minutes = 300 * np.exp(walks) * random.lognormal(0, 0.1, 6000)
    ready = pl.lit(START) + pl.duration(minutes=pl.int_range(6000) * 13)
    legs = pl.DataFrame({"origin": origin, "travel_min": minutes}).with_columns(ready=ready)
    assert 0.74 < forestock.transit_backtest(legs, models="default").scores()["coverage"][0] < 0.86


def test_the_time_left_sharpens_as_a_shipment_goes(world):
    legs, model = world
    log, now = as_of(legs, 30.8), START + timedelta(30.8)
    times = forestock.transit_predict(log, load=model, log=log, now=now)
    table = times.table.join(totals(legs), "shipment")
    assert set(table["shipment"]) == set(log.filter(pl.col("arrived").is_null())["shipment"])
    assert (table["arrival_p10"] >= now).all()
    waited = (now - table["ready"]).dt.total_seconds() / 60
    assert (table["p50"] - waited).to_numpy() == pytest.approx(table["left_p50"].to_numpy(), abs=0.01)
    before = forestock.transit_predict(requests(log.join(table, "shipment", "semi")), load=model, log=log).table
    assert (table["p50"] - table["actual"]).abs().mean() < 0.8 * (before["p50"] - table["actual"]).abs().mean()
    assert table["actual"].is_between(table["p10"], table["p90"]).mean() > 0.6
    assert_frame_equal(
        forestock.transit_predict(as_of(legs, 35).join(log, "shipment", "semi"), load=model, log=legs, now=now).table,
        times.table,
    )


def test_a_log_with_only_the_first_and_last_time_of_each_route():
    legs, last = simulate(300, 8, 12, ended=True), pl.col("leg") == pl.len().over("shipment")
    model = forestock.transit_fit(requests(legs).with_columns(arrived=pl.when(last).then(legs["arrived"])))
    table = forestock.transit_predict(requests(legs), load=model).table.join(totals(legs), "shipment")
    assert table["unseen"].is_null().all() and table["mean"].mean() == pytest.approx(table["actual"].mean(), rel=0.15)


def test_an_overdue_shipment_is_still_to_come():
    legs = pl.DataFrame({"origin": "A", "ready": START, "travel_min": [50, 60, 70]})
    new = legs.head(1).drop("travel_min")
    table = forestock.transit_predict(
        new, load=forestock.transit_fit(legs), now=START + timedelta(1), deadline="2h"
    ).table
    assert 0 < table["left_p10"][0] < table["left_p90"][0] and table["on_time"][0] == 0


def test_expected_arrivals_match_those_that_came(world):
    legs, model = world
    new = after(legs, 28)
    expected = forestock.transit_predict(requests(new), load=model, log=legs).arrivals()
    came = new.group_by(node="destination", hour=pl.col("arrived").dt.truncate("1h")).len()
    both = expected.join(came, ["node", "hour"], "full", coalesce=True).fill_null(0)
    by_node = both.group_by("node").agg(pl.sum("expected", "len"))
    assert by_node["expected"].to_numpy() == pytest.approx(by_node["len"].to_numpy())
    assert both.select(pl.corr("expected", "len")).item() > 0.7


def test_a_deadline_is_a_span_a_time_a_day_or_a_column(world):
    new, model = requests(after(world[0], 28).head(2)).head(1), world[1]
    ready = new["ready"][0]
    chance = lambda deadline, new=new: forestock.transit_predict(new, load=model, deadline=deadline).table["on_time"][0]
    median = forestock.transit_predict(new, load=model, quantiles="0.35").table["p35"][0]
    due = ready + timedelta(minutes=median)
    assert chance(f"{median:.2f}min") == pytest.approx(0.35, abs=0.03)
    assert chance(due) == pytest.approx(0.35, abs=0.03) == chance("due", new.with_columns(due=due))
    assert chance(due.date()) == pytest.approx(chance(f"{due:%Y-%m-%d} 23:59"), abs=0.01)
    assert chance(ready - timedelta(1)) == 0
    with pytest.raises(forestock.InputError, match="a span such as 36h"):
        chance("soon")


@pytest.mark.parametrize("name", ["default", "kde"])
def test_unseen_lanes_and_nodes_get_wider_answers_marked_as_such(name):
    random, usual = np.random.default_rng(0), np.tile([100, 200, 400, 900], 200)
    legs = pl.DataFrame({"origin": list("AABB") * 200, "destination": list("XYXZ") * 200})
    model = forestock.transit_fit(legs.with_columns(travel_min=usual * random.lognormal(0, 0.05, 800)), model=name)
    new = pl.DataFrame({"shipment": list("1234"), "origin": ["A", "a ", "A", "Q"], "destination": list("XXZX")})
    times = forestock.transit_predict(new, load=model)
    seen, respelt, lane, node = times.table["p90"] / times.table["p10"]
    assert times.table["unseen"].to_list() == [None, None, "lane", "node"]
    assert seen == respelt < 1.3 and 1.8 < lane < node
    assert "2 shipments with an unseen lane or node: 3, 4" in said(times)


def test_a_known_plan_is_used_and_then_needed():
    random = np.random.default_rng(0)
    plan = random.uniform(100, 2000, 900)
    legs = pl.DataFrame({"origin": "A", "plan": plan, "travel_min": 1.5 * plan * random.lognormal(0, 0.15, 900)})
    model, new = forestock.transit_fit(legs), pl.DataFrame({"origin": "A", "plan": [200, 1800]})
    assert forestock.transit_predict(new, load=model).table["p50"].to_list() == pytest.approx([300, 2700], rel=0.12)
    with pytest.raises(forestock.InputError, match="--ignore plan"):
        forestock.transit_predict(new.drop("plan"), load=model)


@pytest.mark.parametrize("seed", range(24))
def test_any_odd_log_gets_ordered_times_that_are_not_negative(seed):
    random = np.random.default_rng(seed)
    size, unit = random.choice([1, 3, 90, 400]), int(random.choice([1, 1440]))
    taken = [np.zeros(size), np.full(size, 3), random.pareto(0.7, size).clip(0, 900), random.poisson(0.5, size)][
        seed % 4
    ]
    ready = pl.lit(datetime(2025, 1, 1)) + pl.duration(
        minutes=pl.Series(random.integers(0, random.choice([1, 300]), size) * unit)
    )
    legs = pl.DataFrame(
        {"origin": random.integers(0, random.choice([1, 500]), size), "travel_min": taken.round() * unit}
    )
    legs = legs.with_columns(
        extra=pl.Series(random.normal(0, 1e6, size)).set(pl.Series(random.random(size) < 0.5), None)
    )
    new = legs = legs.with_columns(ready=ready) if seed % 3 else legs
    if seed % 3 == 2:
        arrived = pl.when(pl.int_range(size) % 5 < 4).then(
            pl.col("ready") + pl.duration(minutes=pl.col("travel_min").cast(int))
        )
        legs = legs.with_columns(arrived=arrived).drop("travel_min")
    for name in ("default", "kde", "trees", "timetable", "lightgbm"):
        table = forestock.transit_predict(new.drop("travel_min"), load=forestock.transit_fit(legs, model=name)).table
        assert len(table) == size and (np.diff(table[DECILES].to_numpy(), prepend=0) >= 0).all(), name
        assert table["mean"].is_finite().all() and (table["peak1"] >= 0).all(), name


def test_the_simulator_repeats_itself_and_its_congestion_moves_downstream():
    legs = simulate(8000, 12, 60, seed=3, ended=True)
    assert_frame_equal(legs, simulate(8000, 12, 60, seed=3, ended=True))
    assert legs["shipment"].str.starts_with("SYNTHETIC").all()
    day, wait = (
        pl.col("ready").min().over("shipment").dt.date(),
        (pl.col("departed") - pl.col("ready")).dt.total_minutes(),
    )
    days = legs.group_by(day).agg(sent=(pl.col("leg") == 1).sum(), later=wait.filter(pl.col("leg") > 1).mean())
    assert days.select(pl.corr("sent", "later")).item() > 0.4


def test_with_floods_it_is_the_hubs_that_overflow():
    legs = simulate(8000, 12, 60, ended=True, floods=True)
    days_waited = (pl.col("departed") - pl.col("ready")).dt.total_minutes() / 1440
    at_depots, at_hubs = legs.group_by(pl.col("leg") > 1).agg(days=days_waited.max()).sort("leg")["days"]
    assert at_depots < 1.5 and at_hubs > 2


@pytest.mark.parametrize(
    ("job", "options", "message"),
    [
        (forestock.transit_fit, {"seed": -1}, "not a usable seed"),
        (forestock.transit_fit, {"model": "tress"}, 'Did you mean "trees"'),
        (forestock.transit_fit, {"model": "kde", "preset": "fast"}, "either --model or --preset"),
        (forestock.transit_predict, {}, "No model is named"),
        (forestock.transit_predict, {"load": "model", "quantiles": 90}, "between 0 and 1"),
        (forestock.transit_backtest, {"holdout": 20}, "A holdout of 20 is no share"),
        (forestock.transit_backtest, {"timezone": "Mars"}, "no time zone"),
    ],
)
def test_options_are_refused_before_a_file_is_read(job, options, message, tmp_path):
    with pytest.raises(forestock.InputError, match=message):
        job(tmp_path / "absent.csv", **options)


def test_the_commands(cli, tmp_path):
    write_network(tmp_path)
    assert "still under way count as lower bounds" in cli("transit", "fit", "legs.csv", "--save", "model")
    cli("transit", "predict", "new.csv", "--load", "model", "--out", "times.xlsx", "--arrivals", "arrivals.csv")
    assert pl.read_excel(tmp_path / "times.xlsx").columns[:11] == ["shipment", "mean", *DECILES]
    assert pl.read_csv(tmp_path / "arrivals.csv")["expected"].sum() == pytest.approx(
        len(pl.read_csv(tmp_path / "new.csv"))
    )
    new, model = tmp_path / "new.csv", tmp_path / "model"
    for output in ("out", "arrivals"):
        with pytest.raises(forestock.InputError, match="also an input"):
            forestock.transit_predict(new, load=model, **{output: new})
    manifest = model / "forestock-model.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))
    assert "newer forestock" in cli("transit", "predict", "new.csv", "--load", "model", ok=False)


def test_the_report(tmp_path, visit):
    legs = simulate(500, 8, 12).with_columns(pl.col("origin", "destination").replace("Hub 1", HOSTILE))
    forestock.transit_backtest(legs, report=tmp_path / "report.html")
    page = visit(tmp_path / "report.html")
    assert page.locator("#densities .chart").count() == 6 and page.locator("#network tbody tr").count() == 10
    assert HOSTILE in page.inner_text("#network table")
