"""Orders against known answers: the newsvendor, dynamic programming, and small cases worked out by hand."""

import fastexcel
import numpy as np
import polars as pl
import pytest
from helpers import DECILES, day, days, poisson, said, sales_of
from polars.testing import assert_frame_equal
from scipy import stats

import forestock
from forestock import InputError

PAST = 56
TODAY = day(PAST)
COSTS = {"holding_cost": 0.2, "shortage_cost": 1.0}


def known(quantiles, means, periods=40):
    """A forecast file. Both arguments go by product; a mean may vary by day."""
    rows = [
        {
            "product": name,
            "date": date,
            "mean": float(mean),
            **dict(zip(DECILES, map(float, quantiles(mean)), strict=True)),
        }
        for name, means_ in means.items()
        for date, mean in zip(days(periods, TODAY), np.resize(means_, periods), strict=True)
    ]
    return pl.DataFrame(rows)


def certain(means, periods=40):
    return known(lambda mean: [mean] * 9, means, periods)


def counts(means, periods=40):
    deciles = {mean: stats.poisson.ppf(np.arange(1, 10) / 10, mean) for mean in np.unique(np.hstack([*means.values()]))}
    return known(deciles.get, means, periods)


def planned(forecast, stock=None, **options):
    """The plan for a known forecast, by product."""
    names = forecast["product"].unique(maintain_order=True)
    whole = forecast.group_by("product").agg((pl.col("p50") % 1 == 0).all()).rows()
    sales = sales_of({name: np.full(PAST, 1 if is_whole else 1.5) for name, is_whole in whole})
    stock = pl.DataFrame({"product": names, "on_hand": 0.0} | (stock or {}))
    aim = {} if "shortage_cost" in options or "shortage_cost" in stock.columns else {"service_level": 0.95}
    return forestock.plan(sales, forecast=forecast, stock=stock, **({"lead_time": 0, "review": 1} | aim | options))


def line(demand, stock=None, **options):
    return planned(certain({"a": demand}), stock, **options).table.row(0, named=True)


def orders(result):
    return result.table.sort("product")["order"].to_numpy()


def open_orders(*rows, **more):
    """From (quantity, days since it was placed)."""
    return pl.DataFrame(
        [{"product": "a", "quantity": quantity, "ordered": day(PAST - age), **more} for quantity, age in rows]
    )


def log_of(times, origin="mill"):
    """Shipments that took each of these numbers of days, forty times over."""
    ready = [day(-400 + number) for number in range(40 * len(times))]
    arrived = [day(-400 + number + times[number % len(times)]) for number in range(len(ready))]
    names = [f"{origin} {number}" for number in range(len(ready))]
    return pl.DataFrame(
        {"shipment": names, "origin": origin, "destination": "shop", "ready": ready, "arrived": arrived}
    )


@pytest.mark.parametrize(("holding", "shortage"), [(0.2, 1), (1, 1), (3, 1), (1, 19), (0.02, 1)])
def test_one_period_of_poisson_demand_is_the_newsvendor(holding, shortage):
    rates = np.r_[0.05, 0.3, 0.8, np.geomspace(1, 200, 40).round(2)]
    forecast, ratio = counts({f"{n:02}": rate for n, rate in enumerate(rates)}, 1), shortage / (holding + shortage)
    ours, best = (
        orders(planned(forecast, holding_cost=holding, shortage_cost=shortage)),
        stats.poisson.ppf(ratio, rates),
    )
    # Where the ratio falls on a step of the distribution, two orders cost the same.
    tied = np.abs(stats.poisson.cdf(np.minimum(ours, best), rates) - ratio) < 0.002
    assert ((ours == best) | (tied & (np.abs(ours - best) == 1))).all()
    assert (ours == best).mean() > 0.85


def test_the_figures_of_a_line_are_those_of_its_distribution():
    row = planned(counts({"a": 10}), {"on_hand": 4.0}, **COSTS).table.row(0, named=True)
    demand, level = stats.poisson(10), 4 + row["order"]
    assert level == demand.ppf(1 / 1.2)
    assert (row["demand_p10"], row["demand_p90"], row["stock_on_arrival"]) == (6, 14, 4)
    assert row["stockout_chance_without"] == pytest.approx(demand.sf(4), abs=0.005)
    assert row["stockout_chance_with"] == pytest.approx(demand.sf(level), abs=0.005)
    assert row["expected_cost"] == pytest.approx(
        demand.expect(lambda d: np.maximum(0.2 * (level - d), d - level)), 0.02
    )
    assert row["money_at_risk"] == pytest.approx(demand.expect(lambda d: np.maximum(d - 4, 0)), 0.01)


@pytest.mark.parametrize("service", [0.8, 0.95])
def test_with_backorders_the_order_is_the_textbook_base_stock(service):
    rates = np.array([0.4, 2, 9, 30])
    forecast = counts(dict(zip("abcd", rates, strict=True)))
    by_service = planned(forecast, {"on_hand": -2.0}, lead_time=3, review=2, backorders=True, service_level=service)
    by_cost = planned(
        forecast, {"on_hand": -2.0}, lead_time=4, backorders=True, holding_cost=1 - service, shortage_cost=service
    )
    for result in (by_service, by_cost):
        enough, too_few = (stats.poisson.cdf(orders(result) - 2 - less, 5 * rates) for less in (0, 1))
        assert (enough > service - 0.015).all() and (too_few < service + 0.015).all()


@pytest.mark.parametrize("shortage", [4, 19])
def test_with_lost_sales_the_policy_costs_within_one_percent_of_the_optimum(shortage):
    """Lead time 2, Poisson(5): the state is the stock after today's delivery, and tomorrow's delivery."""
    stock, coming = np.indices((31, 13)).reshape(2, -1)
    names = [f"{n:03}" for n in range(len(stock))]
    due = pl.DataFrame({"product": names, "quantity": coming, "ordered": day(PAST - 1)})
    options = {"lead_time": 2, "holding_cost": 1, "shortage_cost": shortage, "open_orders": due}
    ours = orders(planned(counts(dict.fromkeys(names, 5), 3), {"on_hand": stock}, **options)).clip(0, 12).astype(int)
    demand = np.arange(30)
    left, chance = (stock[:, None] - demand).clip(0), stats.poisson.pmf(demand, 5)
    cost = (left + shortage * (demand - stock[:, None]).clip(0)) @ chance

    def average_cost(pick):
        value = np.zeros((31, 13))
        for _ in range(300):
            later = np.einsum("sdq,d->sq", value[(left + coming[:, None]).clip(0, 30)], chance)
            value = (cost + pick(later)).reshape(31, 13)
            value, gain = value - value[0, 0], value[0, 0]
        return gain

    optimum = average_cost(lambda later: later.min(1))
    assert optimum <= average_cost(lambda later: later[np.arange(len(ours)), ours]) < 1.01 * optimum


def test_a_peak_is_stocked_less_boldly_when_the_leftovers_would_not_sell():
    forecast = counts({"falls": np.r_[[40] * 7, [0.1] * 33], "lasts": 40})
    falls, lasts = orders(planned(forecast, review=7, holding_cost=0.01, shortage_cost=1))
    assert 265 < falls < lasts - 15


@pytest.mark.parametrize("given", ["received", "log by number", "log by day", "already net"])
def test_a_part_delivery_counts_once(given):
    options = {"open_orders": open_orders((60 if given == "already net" else 80, 2), due=TODAY, order_id="PO 7")}
    log = {"shipment": "PO 7", "origin": "mill", "destination": "shop", "product": "a", "ready": day(PAST - 2)}
    log = pl.DataFrame([log | {"quantity": 20, "arrived": day(PAST - 1)}, log | {"quantity": 60, "arrived": None}])
    if given == "received":
        options["open_orders"] = options["open_orders"].with_columns(received=20)
    else:
        options["shipments"] = log.drop("shipment") if given == "log by day" else log
    first = line(100, {"on_hand": 20.0}, **options)
    assert (first["on_order"], first["order"]) == (60, 20)
    options["open_orders"] = pl.concat([options["open_orders"], open_orders((20, 0))], how="diagonal")
    assert line(100, {"on_hand": 20.0}, **options)["order"] == 0


def test_a_recorded_plan_orders_nothing_more_whatever_the_lead_time():
    forecast = counts({"a": 10})
    options = {"lead_time": None, "review": 7, "shipments": log_of([2, 3, 9]), **COSTS}
    order = orders(planned(forecast, {"supplier": "mill"}, **options))[0]
    assert order > 40
    assert orders(planned(forecast, {"supplier": "mill"}, open_orders=open_orders((order, 0)), **options))[0] == 0


def test_a_product_named_total_is_no_total():
    due = pl.DataFrame({"product": ["Colgate Total", "Total"], "quantity": [3, 3], "ordered": TODAY})
    result = planned(certain({"Colgate Total": 9}), {"on_hand": 2.0}, open_orders=due)
    assert result.table.select("product", "order").rows() == [("Colgate Total", 4)]


def test_sales_without_keys_are_one_item():
    sales, stock = sales_of(np.full(PAST, 10)).drop("product"), pl.DataFrame({"on_hand": [4]})
    due = open_orders((3, 0)).drop("product")
    result = forestock.plan(sales, stock=stock, open_orders=due, lead_time=0, review=1, service_level=0.5)
    assert result.table["order"].to_list() == result.outbound()["outbound"].head(1).to_list() == [3]


def test_a_distant_open_order_does_not_fill_the_gap():
    row = line(10, {"on_hand": 30.0}, lead_time=3, review=7, open_orders=open_orders((500, 1), due=day(PAST + 60)))
    assert (row["order"], row["arrives"], row["next_delivery"]) == (70, day(PAST + 3), day(PAST + 10))
    assert (row["stockout_date_without"], row["stockout_date_with"]) == (day(PAST + 3), None)


def test_an_open_order_counts_from_its_likely_arrival_given_its_age():
    def risk(age):
        options = {"lead_time": None, "review": 7, "shipments": log_of([2, 2, 2, 12])}
        result = planned(certain({"a": 10}), {"on_hand": 20.0}, open_orders=open_orders((500, age)), **options)
        return result.projection(0, order=0)["stockout_chance"][4]

    assert risk(1) == pytest.approx(0.25, abs=0.05)
    assert risk(4) > 0.9  # it has missed the truck
    assert risk(9) < 0.05  # and now comes with the next one


def test_an_overdue_order_is_named_and_a_forgotten_one_does_not_starve_the_shelf():
    late, forgotten = (line(10, lead_time=2, review=7, open_orders=open_orders((70, age))) for age in (3, 400))
    assert late["warning"] == forgotten["warning"] == "overdue order"
    assert (late["order"], forgotten["order"]) == (20, 70)


@pytest.mark.parametrize(("need", "pack", "order"), [(6, 2, 6), (2.1, 0.3, 2.1), (362.15, None, 362.15), (7, 2, 8)])
def test_packs(need, pack, order):
    row = line(need, pack_size=pack)
    assert (row["order"], row["constraint"]) == (order, None if order == need else "pack size")
    if order == need:
        assert line(need, pack_size=pack, **COSTS)["order"] == order


def test_a_pack_or_minimum_is_bought_only_if_it_pays():
    assert [line(need, pack_size=10, **COSTS)["order"] for need in (1, 11, 13)] == [0, 10, 20]
    small, large = (line(need, min_order=20, **COSTS) for need in (2, 9))
    assert (small["order"], large["order"], small["constraint"]) == (0, 20, "minimum order")


def test_capacity():
    fits, full = (line(300, {"on_hand": 194.0}, pack_size=100, capacity=capacity) for capacity in (300, 250))
    assert (fits["need"], fits["order"], fits["constraint"], fits["warning"]) == (106, 100, "capacity", None)
    assert (full["order"], full["constraint"], full["warning"]) == (0, "capacity", "constraints conflict")


def test_a_delivery_fits_at_the_stated_risk_and_leaves_room_for_open_orders():
    for risk in (0.02, 0.2):
        result = planned(counts({"a": 20}), {"on_hand": 80.0}, lead_time=2, review=7, capacity=100, overflow_risk=risk)
        assert orders(result)[0] == pytest.approx(20 + stats.poisson.ppf(risk, 40), abs=1)
    assert line(10, review=20, capacity=100, open_orders=open_orders((80, 1), due=day(PAST + 3)))["order"] == 50


def test_lead_time_zero_and_negative_stock():
    miscounted, owed = (planned(certain({"a": 5}), {"on_hand": -10.0}, backorders=wait) for wait in (False, True))
    assert miscounted.table.select("order", "arrives", "warning").row(0) == (5, TODAY, "negative stock")
    assert owed.table.select("order", "warning").row(0) == (15, "negative stock")
    assert "count error" in said(miscounted) and "owed to customers" in said(owed)


def test_lead_times_run_from_the_day_an_order_was_sent():
    sent = [day(-300 + 3 * number) for number in range(80)]
    log = pl.DataFrame({"supplier": "mill", "sent": sent}).with_columns(
        drafted=pl.col("sent") - pl.duration(days=3),
        promised=pl.col("sent") + pl.duration(days=5),
        received=pl.col("sent") + pl.duration(days=pl.Series([7, 12] * 39 + [7, -2])),
    )
    result = planned(certain({"a": 10}), {"supplier": "Mill"}, lead_time=None, review=14, shipments=log)
    assert result.projection(0)["arrival_chance"][[7, 12]].to_list() == pytest.approx([0.5, 0.5], abs=0.06)
    assert "before" in said(result)


def test_stock_that_expires_is_replaced_and_no_more_is_bought_than_can_sell():
    lots = {"product": ["a"] * 3, "on_hand": [50.0, 20, 9], "expires": [day(PAST + 1), day(PAST + 30), day(PAST - 1)]}
    row = line(10, lots, review=7)
    assert (row["on_hand"], row["order"], row["expected_waste"], row["warning"]) == (70, 30, 30, "expired stock")
    row = line(10, review=7, shelf_life=3)
    assert (row["order"], row["stockout_date_with"], row["constraint"]) == (30, day(PAST + 3), "shelf life")
    assert line(10, review=7, shelf_life=3, min_order=100)["warning"] == "constraints conflict"


def test_waste_is_a_cost_of_the_newsvendor():
    result = planned(counts({"a": 30}), shelf_life=1, holding_cost=1e-6, shortage_cost=1, unit_cost=3)
    assert orders(result)[0] == stats.poisson.ppf(0.25, 30)


@pytest.mark.parametrize("days_", ["mon,thu", "Monday / Thursday", "周一、周四", "1 4"])
def test_delivery_days(days_):
    assert TODAY.weekday() == 0
    row = line(10, {"on_hand": 30.0, "delivery_days": days_}, lead_time=3)
    assert (row["order"], row["arrives"], row["next_delivery"]) == (40, day(PAST + 3), day(PAST + 7))
    row = line(10, {"on_hand": 30.0, "delivery_days": days_}, lead_time=1)
    assert (row["order"], row["constraint"]) == (0, "delivery days")  # tomorrow's order catches the same truck


def test_a_budget_is_spent_as_well_as_by_trying_every_split():
    rates, price, shortage = np.array([4, 9, 14]), np.array([2.0, 1, 3]), np.array([5.0, 1, 4])
    amounts, demand = np.indices((25, 25, 25)).reshape(3, -1).T, np.arange(60)
    gap = np.arange(25)[:, None, None] - demand
    each = (np.maximum(0.2 * gap, -shortage[:, None] * gap) * stats.poisson.pmf(demand, rates[:, None])).sum(2)
    stock = {"unit_cost": price, "shortage_cost": shortage}
    for budget in (0, 9, 30, 55, 500):
        result = planned(counts(dict(zip("abc", rates, strict=True))), stock, holding_cost=0.2, budget=budget)
        ours = orders(result).astype(int)
        assert ours @ price <= budget
        assert each[ours, range(3)].sum() <= 1.02 * each[amounts, range(3)].sum(1)[amounts @ price <= budget].min()
        assert ("budget" in result.table["constraint"]) == (budget < 500)


def test_a_suppliers_minimum_is_filled_with_what_keeps_cheapest_or_left_for_later():
    def ordered(minimum, **options):
        stock = {"supplier": ["mill", "mill", "farm"], "holding_cost": [0.3, 0.1, 0.1]}
        stock["supplier_minimum"] = [minimum, None, None]
        return planned(certain(dict.fromkeys("abc", 10)), stock, shortage_cost=1, unit_cost=2, **options)

    assert orders(ordered(40)).tolist() == [10, 10, 10]
    assert orders(ordered(70)).tolist() == [10, 25, 10]
    assert orders(ordered(2000)).tolist() == [0, 0, 10]
    assert orders(ordered(2000, service_level=0.9)).tolist() == [10, 990, 10]
    assert orders(ordered(70, budget=60)).tolist() == [0, 0, 10]
    impossible = ordered(70, capacity=12).table.sort("product")
    assert impossible.select("order", "constraint", "warning").row(0) == (0, "supplier minimum", "constraints conflict")


def random_items(random, number):
    def sometimes(values):
        return pl.Series(np.where(random.random(number) < 0.5, values, np.nan), nan_to_null=True)

    rates = random.choice([0.2, 1.5, 6, 25], number)
    stock = {
        "on_hand": (rates * random.uniform(0, 6, number)).round(),
        "lead_time": sometimes(random.integers(0, 5, number)),
        "review": random.choice([1, 4], number),
        "holding_cost": random.uniform(0.01, 0.3, number),
        "shortage_cost": random.uniform(0.5, 5, number),
        "service_level": sometimes(random.uniform(0.6, 0.99, number)),
        "unit_cost": random.uniform(0.5, 4, number),
        "pack_size": sometimes(random.choice([2, 6, 25], number)),
        "min_order": sometimes(random.integers(1, 30, number)),
        "capacity": sometimes((rates * random.uniform(2, 10, number)).round()),
        "shelf_life": sometimes(random.choice([2, 6, 60], number)),
        "delivery_days": random.choice(["mon-sun", "mon-fri", "wed,sat"], number),
        "supplier": random.choice(["mill", "farm"], number),
    }
    return rates, pl.DataFrame(stock)


LOG = pl.concat([log_of([1, 2, 6]), log_of([3, 4], "farm")])


@pytest.mark.parametrize("seed", range(4))
def test_no_constraint_is_ever_broken(seed):
    random, names = np.random.default_rng(seed), [f"{n:03}" for n in range(80)]
    rates, stock = random_items(random, len(names))
    budget, minimum = random.uniform(1000, 3000), random.uniform(100, 900)
    options = {"budget": budget, "supplier_minimum": minimum, "overflow_risk": 0, "lead_time": None, "shipments": LOG}
    result = planned(counts(dict(zip(names, rates, strict=True)), 21), stock.to_dict(), **options)
    table = result.table.with_row_index("line").sort("product")
    order, terms = table["order"].to_numpy(), {name: stock[name].to_numpy() for name in stock.columns}
    assert order.any()
    assert not (order % np.nan_to_num(terms["pack_size"], nan=1)).any()
    assert not ((order > 0) & (order < terms["min_order"])).any()
    assert order @ terms["unit_cost"] <= budget + 1e-6
    for supplier in ("mill", "farm"):
        assert not 0 < (order * terms["unit_cost"])[terms["supplier"] == supplier].sum() < minimum - 1e-3
    assert not ((order > 0) & (table["stock_on_arrival"].to_numpy() + order > terms["capacity"] + 0.01)).any()
    weekday = table["arrives"].dt.weekday().to_numpy()
    assert (weekday[terms["delivery_days"] == "mon-fri"] <= 5).all()
    assert set(weekday[terms["delivery_days"] == "wed,sat"]) == {3, 6}
    could_sell = stats.poisson.ppf(0.99999, 1.2 * rates * terms["shelf_life"]) + np.nan_to_num(
        terms["pack_size"], nan=1
    )
    assert not (order > could_sell).any()


@pytest.mark.parametrize("backorders", [False, True])
def test_more_stock_never_raises_an_order(backorders):
    random, kinds, levels = np.random.default_rng(backorders), 50, np.r_[0, 0.5, 1, 2, 3, 5, 8, 12]
    rates, stock = random_items(random, kinds)
    kind, names = np.repeat(np.arange(kinds), len(levels)), [f"{n:03}" for n in range(kinds * len(levels))]
    stock = stock[kind].with_columns(on_hand=(rates[:, None] * levels + np.arange(len(levels))).round().ravel())
    due = pl.DataFrame({"product": names, "quantity": (2 * rates[kind]).round(), "ordered": day(PAST - 1)})
    shapes = {name: rate * np.r_[[1] * 8, [0.25] * 8] for name, rate in zip(names, rates[kind], strict=True)}
    options = {"lead_time": None, "shipments": LOG, "open_orders": due, "backorders": backorders}
    order = orders(planned(counts(shapes, 16), stock.to_dict(), **options)).reshape(kinds, -1)
    assert (np.diff(order) <= 0).all()
    assert (np.diff(order) < 0).mean() > 0.15


def test_nothing_is_left_out_silently():
    sales = sales_of({name: poisson(8, 120, seed=seed) for seed, name in enumerate(["ok", "odd", "unlisted", "tight"])})
    stock = {"product": ["ok", "odd", "new", "tight"], "on_hand": 0, "supplier": ["mill", "nobody", "mill", "mill"]}
    stock = pl.DataFrame(stock | {"min_order": [None, None, None, 50], "capacity": [None, None, None, 40]})
    result = forestock.plan(sales, stock=stock, shipments=LOG, review=7, service_level=0.9)
    lines = {name: rest for name, *rest in result.table.select("product", "order", "need", "warning").rows()}
    assert lines["ok"][0] > 50 and lines["ok"][2] is None
    assert lines["odd"][0] > 50 and lines["odd"][2] == "unknown supplier"
    assert lines["new"] == [0, None, "no sales"]
    assert lines["unlisted"][0] is None and lines["unlisted"][1] > 50 and lines["unlisted"][2] == "no stock row"
    assert lines["tight"][0] == 0 and lines["tight"][2] == "constraints conflict"
    for topic, name in {
        "no sales": "new",
        "no stock row": "unlisted",
        "unknown supplier": "nobody",
        "conflicts": "tight",
    }.items():
        assert name in said(result, topic)


@pytest.fixture(scope="module")
def shop():
    rates = np.geomspace(0.3, 80, 30)[:, None] * np.resize([1, 1, 1, 1, 1.3, 1.8, 0.6], 300)
    sales = sales_of(np.random.default_rng(0).poisson(np.random.default_rng(1).gamma(12, rates / 12)))
    stock = sales.select("product").unique().sort("product").with_columns(on_hand=3)
    return sales, {"stock": stock, "lead_time": 2, "review": 7, "holding_cost": 0.02, "shortage_cost": 1}


def test_a_written_forecast_gives_the_same_orders_and_an_edited_one_moves_them(shop):
    sales, options = shop
    own, forecast = (
        orders(forestock.plan(sales, **options)),
        forestock.forecast(sales, horizon=16, levels="total").table,
    )
    assert orders(forestock.plan(sales, forecast=forecast, **options)) == pytest.approx(own, rel=0.08, abs=2)
    doubled = forecast.filter(product="item 029").with_columns(pl.col("mean") * 2)
    for override in (doubled, doubled.drop(DECILES)):
        assert orders(forestock.plan(sales, forecast=override, **options)) == pytest.approx(
            np.r_[own[:-1], 2 * own[-1]], 0.06
        )


def test_the_order_of_rows_and_the_other_items_change_nothing(shop):
    sales, options = shop
    forecast = forestock.forecast(sales, horizon=16).table
    all_, some = (
        forestock.plan(sales, **options | {"forecast": forecast, "stock": stock}).table
        for stock in (options["stock"], options["stock"].sample(9, shuffle=True, seed=0))
    )
    some = some.filter(pl.col("order").is_not_null())
    assert_frame_equal(some, all_.join(some, "product", "semi", maintain_order="left"))
    assert all_["money_at_risk"].is_sorted(descending=True)


def test_outbound_sums_the_stations_orders_and_then_follows_their_demand():
    sales = pl.concat([sales_of({"fuel": np.full(PAST, 1)}).with_columns(station=pl.lit(name)) for name in "xyz"])
    rates = {"x": 10, "y": 20, "z": 5}
    forecast = pl.concat(
        [certain({"fuel": rate}, 9).with_columns(station=pl.lit(name)) for name, rate in rates.items()]
    )
    stock = pl.DataFrame({"station": list("xyz"), "product": "fuel", "on_hand": [10, 90, 5], "supplier": list("NNS")})
    result = forestock.plan(sales, forecast=forecast, stock=stock, lead_time=1, review=2, service_level=0.9)
    north, south = (result.outbound().filter(supplier=name) for name in "NS")
    assert north["date"].to_list() == [day(PAST + step) for step in (0, 2, 4, 6)]
    assert (north["outbound"].to_list(), south["outbound"].to_list()) == ([20, 30, 60, 60], [10] * 4)


def test_files_as_people_save_them_and_a_sheet_for_each_supplier(cli, tmp_path):
    sales_of({"007": np.full(PAST, 1.5), "=1+1": np.full(PAST, 1), "c": np.full(PAST, 1)}).write_csv(
        tmp_path / "sales.csv"
    )
    certain({"007": 10.5, "=1+1": 4, "c": 4}).write_csv(tmp_path / "given.csv")
    (tmp_path / "stock.csv").write_text(
        "Stock list\n\nSKU;Stock on hand;Vendor;MOQ;Service level\n7;1,5;A/B: [x];;95%\n"
        "=1+1;1;a b   x;5;0,9\nc;0;;;90\nTotal;2,5;;;\n"
    )
    (tmp_path / "open.csv").write_text("product,quantity,ordered\n")
    options = ["--stock", "stock.csv", "--open-orders", "open.csv", "--lead-time", 0, "--review", 1]
    assert "Order 3 of 3 items." in cli("plan", "sales.csv", "--forecast", "given.csv", *options, "--out", "o.xlsx")
    book = fastexcel.read_excel(tmp_path / "o.xlsx")
    sheets = {name: pl.DataFrame(book.load_sheet(name)).select("product", "order").rows() for name in book.sheet_names}
    assert sheets == {"A B   x": [("007", 9)], "Other": [("c", 4)], "a b   x 2": [("=1+1", 5)]}


@pytest.mark.parametrize(
    ("stock", "options", "message"),
    [
        ({}, {"review": None}, "when the next order follows"),
        ({}, {"service_level": None}, "neither costs nor a service level"),
        ({}, {"lead_time": None}, "no lead time for a"),
        ({}, {"lead_time": None, "review": None}, "--lead-time or --shipments, --review, and"),
        ({}, {"service_level": 95}, "between 0 and 1"),
        ({}, {"lead_time": 1e9}, "from 0 to 2,000"),
        ({}, {"review": 1.5}, "whole number"),
        ({}, {"holding_cost": 0}, "above 0"),
        ({}, {"holding_cost": float("nan")}, "is no value for --holding-cost"),
        ({}, {"budget": 10}, "no unit cost for a"),
        ({}, {"delivery_days": "t"}, "not weekdays"),
        ({"pack_size": -1}, {}, 'row 1: "pack_size" cannot be -1'),
        ({"on_hand": "lots"}, {}, "is not a number"),
        ({"product": "b"}, {}, "None of its labels"),
        (
            {"product": ["a", "a"], "on_hand": 1, "capacity": [5, 6]},
            {},
            'row 2: This item is listed again with another "capacity"',
        ),
        ({}, {"open_orders": open_orders((5, 1)).drop("ordered")}, "has no date"),
        ({}, {"open_orders": open_orders((5, 1), product=None)}, "None of its labels"),
        ({}, {"open_orders": open_orders((-5, 1))}, "empty or negative"),
        ({}, {"open_orders": open_orders((5, 1), due=day(0))}, "due before it was placed"),
        ({}, {"open_orders": open_orders((5, 1)).drop("product")}, "no column for product"),
    ],
)
def test_bad_input_is_refused_with_its_cause(stock, options, message):
    with pytest.raises(InputError, match=message):
        line(5, stock, **options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.with_columns(pl.col("date") - pl.duration(days=99)), "no forecast by day from"),
        (lambda table: pl.concat([table, table]), "listed twice"),
        (lambda table: table.with_columns(p90=0), "fall from left to right"),
    ],
)
def test_a_forecast_that_cannot_be_used_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        planned(change(certain({"a": 5})))


def test_a_line_has_its_products_name():
    named = pl.DataFrame({"product": ["a", "b"], "Product Name": ["Apples", "Beans"]})
    table = planned(certain({"a": 5, "b": 50}), attributes=named).table
    assert dict(table.select("product", "name").rows()) == {"a": "Apples", "b": "Beans"}


def test_what_is_owed_to_customers_is_not_thrown_away_as_well():
    """Of the 30 that come today, 5 are owed and 10 sell on each of their two days. That leaves 5 to expire.

    The 10 that come tomorrow are sold the day after.
    """
    options = {"backorders": True, "shelf_life": 2, "lead_time": 2, "review": 2}
    deliveries = pl.concat([open_orders((30, 2), due=TODAY), open_orders((10, 1), due=day(PAST + 1))])
    assert line(10, {"on_hand": -5.0}, open_orders=deliveries, **options)["expected_waste"] == 5
