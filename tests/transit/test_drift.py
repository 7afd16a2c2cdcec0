"""Times that change are followed as fast as the evidence allows, and those that do not are left alone."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from helpers import said
from polars.testing import assert_frame_equal

import forestock
from forestock.demo.network import simulate

END = date(2024, 6, 30)
DAY = 1440


def deliveries(usual, supplier="A", every=1, days=365, noise=0.1, seed=0, first=0):
    """`usual` gives the days that an order takes, by its day, which is 0 at END. Later arrivals are not yet known."""
    placed = np.arange(-first, -days, -every)[::-1]
    took = np.rint([usual(day) for day in placed] * np.random.default_rng(seed).lognormal(0, noise, len(placed)))
    ordered = np.datetime64(END) + placed.astype("m8[D]")
    log = pl.DataFrame({"supplier": supplier, "ordered": ordered, "received": ordered + took.astype("m8[D]")})
    return log.with_columns(pl.when(pl.col("received") <= END).then("received"))


def step(before, after, days_ago):
    return lambda day: after if day > -days_ago else before


def beside_a_steady_one(log):
    return pl.concat([log, deliveries(lambda day: 5, "B", seed=99)])


def expected_days(model, supplier="A", day=1, **options):
    """The 10th, 50th and 90th percentiles for an order on that day."""
    new = pl.DataFrame({"supplier": supplier, "ordered": END + timedelta(day)})
    return np.array(forestock.transit_predict(new, load=model, **options).table["p10", "p50", "p90"].row(0)) / DAY


@pytest.mark.parametrize(
    ("usual", "every", "now"),
    [
        pytest.param(step(5, 20, 45), 3, 20, id="slower"),
        pytest.param(step(20, 5, 30), 2, 5, id="quicker"),
        pytest.param(step(30, 40, 120), 3, 40, id="a third slower"),
        pytest.param(lambda day: 20 + day / 30, 2, 20, id="drift"),
        pytest.param(lambda day: 20 if -90 < day < -40 else 5, 2, 5, id="a jam that has cleared"),
    ],
)
def test_a_change_is_followed_and_named(usual, every, now):
    model = forestock.transit_fit(beside_a_steady_one(deliveries(usual, every=every)))
    low, median, high = expected_days(model)
    assert median == pytest.approx(now, rel=0.12) and 0.6 * now <= low and high <= 1.45 * now
    assert expected_days(model, "B")[1] == 5
    assert said(model, "changed times").startswith("A now takes about") and "B " not in said(model, "changed times")


def test_the_note_gives_both_times_and_the_day():
    model = forestock.transit_fit(deliveries(step(5, 20, 45), noise=0.03))
    assert "A now takes about 20 days, and took 5 days until about 2024-05-1" in said(model)


def test_overdue_orders_are_evidence_before_any_has_come():
    model = forestock.transit_fit(beside_a_steady_one(deliveries(step(5, 300, 45), every=3)))
    assert "lost" not in said(model) and expected_days(model)[0] > 30


def test_orders_that_were_overtaken_are_lost_and_say_nothing():
    forgotten = pl.int_range(pl.len()).is_in([100, 101, 300])
    model = forestock.transit_fit(deliveries(lambda day: 5).with_columns(pl.when(~forgotten).then("received")))
    assert "3 shipments with no arrival" in said(model) and expected_days(model)[1] == 5


@pytest.mark.parametrize("lines", [1, 30])
def test_one_late_order_is_no_change_however_many_lines_it_has(lines):
    log = deliveries(lambda day: 13 if day == -14 else 5, every=7)
    model = forestock.transit_fit(pl.concat([log] * lines))
    assert expected_days(model)[1] == 5 and not said(model, "changed times")


def test_steady_suppliers_are_left_alone():
    logs = [deliveries(lambda day: 14, f"S{seed}", every=7, noise=0.25, seed=seed) for seed in range(20)]
    model = forestock.transit_fit(pl.concat(logs), model="history")
    assert not said(model, "changed times")
    assert [expected_days(model, f"S{seed}")[1] for seed in range(20)] == pytest.approx([14] * 20, abs=1)


def test_a_supplier_with_few_orders_slows_down_with_all_the_others():
    others = [deliveries(step(10, 20, 70), f"S{seed}", every=14, seed=seed, first=seed) for seed in range(8)]
    rare = deliveries(lambda day: 10, "rare", every=60, first=100)
    assert expected_days(forestock.transit_fit(pl.concat([*others, rare])), "rare")[1] == pytest.approx(20, abs=3)


def test_a_slow_season_is_expected_before_it_shows():
    model = forestock.transit_fit(deliveries(lambda day: 20 if (day - 20) % 365 < 60 else 10, every=3, days=1100))
    assert expected_days(model, day=1)[1] == pytest.approx(10, abs=1)
    assert expected_days(model, day=50)[1] == pytest.approx(20, abs=2)


def test_a_later_log_moves_a_saved_model_and_only_by_what_was_known(tmp_path):
    log = beside_a_steady_one(deliveries(step(5, 20, 60)))

    def known_on(day):
        then = END + timedelta(day)
        return log.filter(pl.col("ordered") <= then).with_columns(pl.when(pl.col("received") <= then).then("received"))

    forestock.transit_fit(known_on(-90), save=tmp_path / "model")
    assert expected_days(tmp_path / "model")[1] == 5
    assert expected_days(tmp_path / "model", log=log)[1] == pytest.approx(20, abs=2)
    assert expected_days(tmp_path / "model", day=-62, log=log)[1] == 5
    with_hindsight, at_the_time = (expected_days(tmp_path / "model", day=-45, log=one) for one in (log, known_on(-46)))
    assert with_hindsight.tolist() == at_the_time.tolist() and at_the_time[1] > 10


def test_a_saved_model_keeps_its_pace_whatever_the_order_of_rows(tmp_path):
    log = beside_a_steady_one(deliveries(step(5, 20, 15)))
    model = forestock.transit_fit(log, model="history")
    forestock.transit_fit(log.sample(fraction=1, shuffle=True, seed=0), model="history", save=tmp_path / "model")
    new = log.tail(3).drop("received").with_columns(supplier=pl.lit("A"))
    assert_frame_equal(*(forestock.transit_predict(new, load=one).table for one in (model, tmp_path / "model")))


def test_ranges_hold_through_jams():
    scores = [forestock.transit_backtest(simulate(2500, 12, seed=seed), models="default").scores() for seed in range(3)]
    assert 0.75 < np.mean([one["coverage"][0] for one in scores]) < 0.85


def test_the_report_shows_the_change(tmp_path, visit):
    log = beside_a_steady_one(deliveries(step(5, 20, 100), noise=0.02))
    forestock.transit_backtest(log, models="history", report=tmp_path / "report.html")
    origin, _, before, now, since = visit(tmp_path / "report.html").locator("#changes tbody td").all_inner_texts()
    assert origin == "A" and (float(before), float(now)) == pytest.approx((5, 20), abs=0.5) and "2024-03" in since
