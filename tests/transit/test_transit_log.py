"""Shipment logs as people keep them, and the lead times that orders take from them."""

from dataclasses import replace
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from helpers import said

import forestock
from forestock.demo.network import simulate
from forestock.tables import Dialect, read_table
from forestock.transit import lead_times
from forestock.transit.cases import LEG_FEATURES, Cases
from forestock.transit.network import Network
from forestock.transit.reading import read_log
from forestock.transit.settings import LogSettings

DAY = 1440
MONDAY = datetime(2025, 1, 6)


def learn_lead_times(legs, notes, now):
    return lead_times.learn_lead_times(read_table(legs, Dialect()), notes, now)


def read(table, **options):
    notes = []
    settings = LogSettings.for_learning(options)
    log, _ = read_log(read_table(table, settings.dialect), settings, notes)
    return log, "\n".join(map(str, notes))


def from_text(tmp_path, text, **options):
    (path := tmp_path / "legs.csv").write_text(text, "utf-8")
    return read(path, **options)


def orders(days, origin="S", destination="D", every=1):
    ready = [date(2024, 1, 1) + timedelta(i // every) for i in range(len(days))]
    arrived = [day + timedelta(int(n)) for day, n in zip(ready, days, strict=True)]
    return pl.DataFrame({"origin": origin, "destination": destination, "ready": ready, "arrived": arrived})


def test_faults_are_counted_named_and_listed(tmp_path):
    (legs := tmp_path / "legs.csv").write_text(
        "shipment,leg,origin,destination,ready,departed,arrived\n"
        "good,1,A,B,2025-01-06 08:00+01:00,2025-01-06 09:00+01:00,2025-01-06 10:00+01:00\n"
        "early,1,A,B,2025-01-06 08:00+01:00,2025-01-06 09:00+01:00,2025-01-06 08:30+01:00\n"
        "gap,1,A,B,2025-01-06 08:00+01:00,2025-01-06 09:00+01:00,2025-01-06 10:00+01:00\n"
        "gap,2,C,D,2025-01-06 10:00+01:00,2025-01-06 11:00+01:00,2025-01-06 13:00+01:00\n"
        "west,1,A,E,2025-01-06 08:00+01:00,2025-01-06 09:00+01:00,2025-01-06 07:00-05:00\n"
    )
    model = forestock.transit_fit(legs, changes=tmp_path / "changes.csv")
    assert "1 shipment with an arrival before its departure, or a departure before it was ready: early" in said(model)
    assert "1 shipment with a broken route, where a leg starts elsewhere than the last ended: gap" in said(model)
    assert "Mixed time zones on 1 row (the first is row 6): 1 in UTC-05:00, 14 in UTC+01:00" in said(model)
    assert model.predictor.log.actual.tolist() == [120, 300, 300]
    assert sorted(pl.read_csv(tmp_path / "changes.csv")["row"]) == [3, 4, 5, 6]


def test_a_respelt_node_is_named_with_its_columns(tmp_path):
    log, notes = from_text(tmp_path, "From,To,travel_min\nHub,Store,5\nDepot,Hub,7\nhub,Store,6\n")
    assert log.nodes.names.to_list() == ["Depot", "Hub", "Store"]
    assert '1 label in "From / To" respelt: "hub" is "Hub"' in notes


@pytest.mark.parametrize("typed", [False, True])
def test_a_change_of_the_clocks_adds_no_hour(typed):
    legs = pl.DataFrame({"origin": ["A"], "ready": datetime(2025, 3, 29, 22), "arrived": datetime(2025, 3, 30, 6)})
    legs = legs.with_columns(pl.col("ready", "arrived").dt.replace_time_zone("Europe/Berlin")) if typed else legs
    model = forestock.transit_fit(legs, **({} if typed else {"timezone": "Europe/Berlin"}))
    answer = forestock.transit_predict(legs.drop("arrived"), load=model).table
    assert answer.select("p50", "arrival_p50").row(0) == (7 * 60, datetime(2025, 3, 30, 6))


def test_an_order_counts_from_when_it_was_sent_and_each_line_has_its_own_time(tmp_path):
    log, notes = from_text(
        tmp_path,
        "PO number,Supplier,Store,Drafted,Sent,Promised,Received\n"
        "7,Acme,North,2025-01-01,2025-01-04,2025-01-09,2025-01-11\n"
        "7,Acme,North,2025-01-01,2025-01-04,2025-01-09,2025-01-16\n"
        "8,Acme,North,2025-01-01,2025-01-04,2025-01-09,2025-01-02\n",
    )
    assert (log.actual / DAY).tolist() == [7, 12]
    assert "before it was ready: 8. Left out" in notes


@pytest.mark.parametrize(
    ("text", "minutes"),
    [
        ("origin,destination,travel_min,stay_min\nA,B,50,10\nA,C,70,\n", [60, 70]),
        ("supplier,lead_days\nA,2\nA,3\n", [2 * DAY, 3 * DAY]),
        ("From;To;Travel time (h)\nA;B;1,5\nA;C;2\n", [90, 120]),
        ("运单号,起点,终点,下单时间,到货时间\n1,甲,乙,2025年1月6日 08:00,2025年1月6日 09:30\n", [90]),
        ("origin,ready,arrived\nA,2025-01-06 15:00,2025-01-06\nA,2025-01-06 15:00,2025-01-08\n", [0, 2 * DAY]),
        ("origin,departed,arrived\nA,2025-01-06 15:00,2025-01-06 17:00\n", [120]),
        ("shipment,origin,destination,travel_min\n1,A,B,5\n2,A,B,7\n1,B,C,6\n1,B,C,6\n", [11, 7]),
        ("shipment,leg,origin,destination,travel_min\n1,10,B,C,5\n1,9,A,B,7\n", [12]),
        ("shipment,leg,origin,destination,travel_min\n1,,A,B,5\n1,2,B,C,7\n", [12]),
    ],
)
def test_layouts(text, minutes, tmp_path):
    log, notes = from_text(tmp_path, text)
    assert log.actual.tolist() == minutes
    assert "broken" not in notes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\nx,1\ny,2\n", "--origin"),
        ("origin,destination\nA,B\nA,C\n", "how long shipments took"),
        ("origin,ready,arrived\nA,2025-01-06,\nA,2025-01-07,\n", "No shipment in the log has arrived"),
        ("origin,ready,arrived\nA,2025-01-06,2025-01-07\nA,2025-01-06,soon\n", 'row 3: "soon"'),
        ("origin,ready,arrived\nA,2025-01-06,2025-01-07\nA,2025-01-06,9999-12-31\n", "row 3.*years from all"),
        (
            "origin,travel_min\nA,-5\nA,-6\n",
            "No shipment can be used. 2 shipments with an arrival before.*: row 2, row 3",
        ),
        ("shipment,leg,origin,travel_min\n" + "".join(f"1,{n},A,5\n" for n in range(70)), "70 legs; the limit is 64"),
    ],
)
def test_a_log_that_cannot_be_used_says_why(text, message, tmp_path):
    with pytest.raises(forestock.InputError, match=message):
        from_text(tmp_path, text)


def test_columns_that_give_the_outcome_away_are_left_out_and_named():
    random = np.random.default_rng(0)
    plan = random.integers(5, 40, 300)
    days, due = plan + random.integers(-3, 9, 300), pl.int_range(300) >= 285
    legs = orders(days).with_columns(
        promised=pl.col("ready") + pl.duration(days=pl.Series(plan)),
        scheduled=pl.when(pl.Series(random.random(300) < 0.9)).then("arrived").otherwise("ready"),
        booked=pl.col("arrived") + pl.duration(days=pl.Series(random.integers(1, 4, 300))),
        days_taken=days,
        weight=random.random(300),
        status=pl.when(due).then(pl.lit("open")).otherwise(pl.lit("closed")),
        arrived=pl.when(~due).then("arrived"),
    )
    log, notes = read(legs)
    assert [one.name for one in log.known] == ["promised", "weight"]
    assert all(f'"{name}" gives the outcome away' in notes for name in ("scheduled", "booked", "days_taken", "status"))
    assert [one.name for one in read(legs, known="booked", ignore="weight")[0].known] == ["promised", "booked"]


def test_features_are_those_of_the_day_before_the_request():
    legs = simulate(1500, 10, 12).sort("shipment", "leg")
    log, _ = read(legs)
    cases, checked = Cases(log, Network(log), in_network=True), 0
    minutes = lambda start, end: (pl.col(end) - pl.col(start)).dt.total_minutes()
    requests = legs.filter(leg=1)["ready"]
    for row in range(0, len(legs), 97):
        at = legs.filter(shipment=legs["shipment"][row])["ready"][0]
        if not requests.is_between(at - timedelta(hours=3), at, "left").any():
            continue  # after a quiet spell, the day is counted back from the last request
        within = lambda name, at=at: pl.col(name).is_between(at - timedelta(1), at, "left")
        origin, destination = legs.select("origin", "destination").row(row)
        lane = legs.filter(origin=origin, destination=destination)
        expected = {
            "lane_in": len(lane.filter(within("ready"))),
            "lane_out": len(lane.filter(within("arrived"))),
            "lane_waiting": (lane["ready"] < at).sum() - (lane["departed"] < at).sum(),
            "stay": lane.filter(within("departed")).select(minutes("ready", "departed").mean()).item(),
            "travel": lane.filter(within("arrived")).select(minutes("departed", "arrived").mean()).item(),
            "node_in": len(legs.filter(within("arrived"), destination=origin)),
            "node_out": len(legs.filter(within("departed"), origin=origin)),
        }
        for name, value in expected.items():
            if value is not None:
                assert cases.leg_features[row, LEG_FEATURES.index(name)] == pytest.approx(value, abs=0.01), name
                checked += 1
    assert checked > 200


@pytest.mark.parametrize(
    ("stuck", "silence", "days"),
    [
        pytest.param([], 0, 0, id="all have left"),
        pytest.param(range(720 - 72, 720), 0, 2, id="none has left for three days"),
        pytest.param(range(720 - 72, 720), 5, 0, id="that was five days ago"),
        pytest.param(range(0, 720, 10), 0, 0, id="as many were lost over the month"),
    ],
)
def test_the_backlog_is_the_queue_beyond_a_day(stuck, silence, days):
    hourly = pl.DataFrame({"origin": "A", "ready": [MONDAY + timedelta(hours=hour) for hour in range(720)]})
    left = pl.when(~pl.int_range(720).is_in(list(stuck))).then("ready")
    log, _ = read(hourly.with_columns(departed=left + timedelta(minutes=5), arrived=left + timedelta(10)))
    asked = log.stretches(log.last_leg[-1:], log.last_leg[-1:])
    asked = replace(asked, legs=asked.legs.with_columns(pl.col("ready") + 60 + silence * DAY))

    assert Cases(asked, Network(log)).backlog[0] / DAY == pytest.approx(days, abs=0.2)


def test_without_a_clock_a_shipment_does_not_see_its_own_time():
    legs = pl.DataFrame({"origin": "A", "destination": "B", "travel_min": [10.0] * 19 + [5000.0]})
    log, _ = read(legs)
    travel = Cases(log, Network(log), in_network=True).feature("travel")
    assert travel[-1] == 10 and travel[0] > 200


def test_lead_times_keep_their_peaks_on_small_lanes():
    random = np.random.default_rng(1)
    stores = [f"store {n}" for n in random.integers(0, 40, 1200)]
    erratic = orders(random.choice([2, 3, 9, 10], 1200, p=[0.45, 0.25, 0.2, 0.1]), "erratic", stores, 3)
    steady = orders(random.choice([4, 5], 1200, p=[0.7, 0.3]), "steady", stores, 3)
    times = learn_lead_times(pl.concat([erratic, steady]), [], datetime(2025, 3, 1))
    asked = pl.Series(["erratic", "erratic", "steady"]), pl.Series(["store 7", "new", "store 9"])
    masses = np.diff(times.cdf(*asked, np.arange(12.0) * DAY), prepend=0)
    expected = np.zeros((3, 12))
    expected[:2, [2, 3, 9, 10]], expected[2, [4, 5]] = [0.45, 0.25, 0.2, 0.1], [0.7, 0.3]
    assert np.abs(masses - expected).max() < 0.05 and masses[expected == 0].sum() < 0.02
    assert times.origins == {"erratic", "steady"} and times.longest == 10 * DAY


def test_lead_times_follow_a_suppliers_delivery_day():
    legs = orders([(3 - day - 2) % 7 + 2 for day in range(300)])  # on the first Thursday at least two days away
    for now, days in ((datetime(2024, 11, 4), 3), (datetime(2024, 11, 6), 8)):
        chances = learn_lead_times(legs, [], now).cdf(pl.Series(["S"]), None, np.array([days - 1, days]) * DAY)
        assert chances[0, 0] < 0.1 and chances[0, 1] > 0.9


def test_lead_times_describe_the_log_once_and_list_its_other_columns():
    legs, notes = orders([3] * 30).with_columns(weight=pl.int_range(30)), []
    learn_lead_times(legs, notes, datetime(2024, 1, 21))
    assert [note.topic for note in notes] == ["columns", "shipments"]
    assert "not used: weight" in notes[0].text
    assert notes[1].text.startswith("20 shipments in 20 legs")


def test_lead_times_know_nothing_of_what_came_later():
    legs, now = orders(np.random.default_rng(2).integers(2, 30, 200)), datetime(2024, 5, 1)
    slower = legs.with_columns(arrived=pl.col("arrived") + pl.duration(days=50 * (pl.col("arrived") >= now.date())))
    first, second = (learn_lead_times(log, [], now).times.knots for log in (legs, slower))
    assert np.array_equal(first, second)


@pytest.mark.parametrize("model", ["default", "history", "kde", "mdn"])
def test_shipments_under_way_are_lower_bounds(model):
    """Half take 10 days and half 40. Of those that have arrived by day 60, only 29% took 40."""
    random = np.random.default_rng(3)
    hours = random.choice([240, 960], 1200) + random.normal(0, 10, 1200).round()
    ready = pl.lit(MONDAY) + pl.duration(minutes=pl.int_range(1200) * 72)
    legs = pl.select(origin=pl.lit("S"), ready=ready, arrived=ready + pl.duration(hours=pl.Series(hours).cast(int)))
    legs = legs.with_columns(pl.when(pl.col("arrived") < MONDAY + timedelta(60)).then("arrived"))
    new = pl.DataFrame({"origin": "S", "ready": [MONDAY + timedelta(60 + n / 5) for n in range(5)]})
    times = forestock.transit_predict(new, load=forestock.transit_fit(legs, model=model), deadline="25d")
    assert times.table["on_time"].mean() == pytest.approx(0.5, abs=0.12)
