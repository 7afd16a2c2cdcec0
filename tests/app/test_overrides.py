"""Overrides are compared by the series and days that they cover, and each is scored by what it did itself."""

import html
import io
import json
import re
import shutil

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from helpers import day, poisson, said, sales_of
from workspaces import HOSTILE, LENGTH, TODAY, Visitor, chain, lay

import forestock
from forestock.workspace.override_scores import without_each
from forestock.workspace.overrides import Override, apply_overrides

END = day(LENGTH + 6)
WEEK = {"start": TODAY, "end": END, "reason": "known"}
NAMED = chain()["products"].with_columns(name=pl.Series(["Green leaf", "Super 95", "Mischief"]))


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return forestock.run(lay(tmp_path_factory.mktemp("made"), stock=None, products=None, attributes=NAMED))


@pytest.fixture
def visitor(made, tmp_path):
    return Visitor(shutil.copytree(made.space.folder, tmp_path / "workspace"))


def factors(visitor, date=TODAY):
    """What the overrides make of north's tea, fuel and third product."""
    table = forestock.run(visitor.folder, only="orders").forecast.filter(store="north", date=date)
    found = dict(table.select("product", (pl.col("mean") / pl.col("untouched")).round(3)).rows())
    return [found[product] for product in ("tea", "汽油", HOSTILE)]


def add(visitor, scope, amount=50, **more):
    form = WEEK | {"kind": "percent", "amount": amount} | {f"at.{name}": label for name, label in scope.items()}
    return visitor.send("/overrides/add", **form | more)


def preview(visitor, content, name="overrides.csv"):
    body = content if isinstance(content, bytes) else pl.DataFrame([WEEK | row for row in content]).write_csv().encode()
    answer = visitor.ask("/overrides/upload", {"file": name, "name": visitor.name}, body)
    if answer.status != 200:
        return answer
    return visitor.ask(
        "/overrides/preview", {"file": f"{json.loads(answer.body)['go'].partition('=')[2]}".replace("%2F", "/")}
    )


def save(visitor, page):
    return visitor.send("/overrides/save-file", **{name: page.field(name) for name in ("file", "run", "seen")})


def test_the_second_to_reach_a_series_by_another_way_is_told(visitor):
    assert add(visitor, {"category": "drinks", "product": "tea", "store": "north"}, name="first").status == 200
    by_search = {"store": "north", "product": "tea"}
    told = add(visitor, by_search, "20%")
    assert told.status == 409 and "+50% for drinks / tea / north" in told.text and "by first" in told.text
    assert factors(visitor) == [1.5, 1, 1]

    event = re.search(r'data-told="(\d+)"', told.text)[1]
    assert [add(visitor, by_search, 20, answer="replace", told=event).status for _ in range(2)] == [200, 409]
    assert factors(visitor) == [1.2, 1, 1]
    wider = add(visitor, {"category": "drinks"}, 10)
    assert wider.status == 409 and "Some of these series" in wider.text and "replace" not in wider.text
    assert (
        add(visitor, {"category": "fuel"}).status == add(visitor, {}, start=day(LENGTH + 7), end=day(99)).status == 200
    )

    assert visitor.send("/overrides/undo", override=2, name="first").status == 200
    assert "first has undone this override already" in visitor.send("/overrides/undo", override=2).text
    assert factors(visitor) == [1.5, 1.5, 1]  # what it replaced holds again


def test_a_file_counts_once_whoever_brings_it_and_is_undone_as_one(visitor):
    rows = [{"product": "tea", "percent": 50}, {"category": "fuel", "percent": 20}]
    page = preview(visitor, rows)
    assert page.card("New overrides") == 2 and factors(visitor) == [1, 1, 1]
    assert save(visitor, page).status == 200
    total = forestock.run(visitor.folder, only="orders").forecast["mean"].sum()
    assert page.card("Forecast with this file") == round(total)

    visitor.name = "colleague"
    again = preview(visitor, [rows[0] | {"reason": "other words"}, {"product": "汽油", "percent": 20}])
    assert again.card("There already") == 2 and "0 of the file's 2" in save(visitor, again).text
    named = pl.DataFrame([WEEK | row for row in rows])
    forestock.run(lay(visitor.folder, stock=None, attributes=NAMED, overrides=named))
    assert factors(visitor) == [1.5, 1.2, 1]

    corrected = preview(visitor, [{"product": "tea", "percent": 5}, rows[1] | {"end": day(LENGTH + 3)}])
    assert corrected.card("Corrections") == 2 and save(visitor, corrected).status == 200
    assert "2 overrides of the file left out" in said(forestock.run(visitor.folder))
    assert factors(visitor) == [1.05, 1.2, 1] and factors(visitor, END) == [1.05, 1, 1]

    assert (
        "2 overrides undone"
        in visitor.send("/overrides/undo-file", event=visitor.ask("/overrides").field("event")).text
    )
    assert factors(visitor, END) == [1.5, 1.2, 1]


def test_a_column_called_name_is_the_products_where_they_have_one(visitor):
    save(visitor, preview(visitor, [{"name": "Green leaf", "percent": 50}]))
    assert factors(visitor) == [1.5, 1, 1]
    assert 'head it "planner"' in html.unescape(preview(visitor, [{"name": "Green leav", "percent": 50}]).text)
    save(visitor, preview(visitor, [{"product": "汽油", "name": "buyer", "percent": 20}]))
    assert factors(visitor) == [1.5, 1.2, 1] and "buyer" in visitor.ask("/overrides").text


def test_a_cell_that_excel_shows_as_150_percent_is_that(visitor):
    with xlsxwriter.Workbook(data := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["product", "start", "end", "reason", "percent"])
        for row, (product, amount, shown) in enumerate(
            [("tea", 1.5, "0%"), ("汽油", 1.5, '0.0"%"'), (HOSTILE, 0.1, "0%")], 1
        ):
            sheet.write_row(row, 0, [product, str(TODAY), str(END), "known"])
            sheet.write(row, 4, amount, book.add_format({"num_format": shown}))
    save(visitor, preview(visitor, data.getvalue(), "overrides.xlsx"))
    assert factors(visitor) == [2.5, 1.015, 1.1]


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ({"product": "汽油", "start": None}, "row 3: This row has no start"),
        ({"percent": 9}, "another amount than row 2"),
    ],
)
def test_no_row_is_dropped_or_doubled_in_silence(visitor, second, cause):
    first = {"product": "tea", "percent": 5}
    assert cause in preview(visitor, [first, first | second]).text


def test_on_weekly_sales_a_day_is_a_seventh_of_its_week(tmp_path):
    monday = day(7 * 30)
    closed = [{"product": "a", "start": day(6, monday), "end": day(6, monday)}]
    closed += [{"product": "b", "start": day(n, monday), "end": day(n, monday)} for n in range(7)]
    closed += [{"product": "c", "start": monday}]
    overrides = pl.DataFrame(closed).with_columns(percent=-100, reason=pl.lit("closed"))
    sales = sales_of(dict(zip("abc", poisson(70, 3, 30), strict=True)), every="1w")
    lay(tmp_path, sales=sales, overrides=overrides, stock=None, drivers=None, attributes=None, model="ets", horizon=2)
    table = forestock.run(tmp_path).forecast
    assert (table["mean"] / table["untouched"]).to_list() == pytest.approx([6 / 7, 1, 0, 1, 0, 1], abs=1e-4)


def test_without_each_is_what_leaving_each_out_gives(made):
    run = made.run
    overrides = [
        Override(scope, day(LENGTH + first), day(LENGTH + last), kind, amount, "known", "planner")
        for scope, first, last, kind, amount in [
            ({"product": "tea"}, 0, 9, "percent", -100),
            ({"store": "north"}, 3, 12, "percent", 40),
            ({"category": "drinks"}, 5, 40, "set", 3000),
            ({"product": "汽油"}, 0, 4, "add", 90),
        ]
    ]
    for override, members, without in without_each(run.demand.mean, overrides, run.index):
        others = [other for other in overrides if other is not override]
        assert without == pytest.approx(apply_overrides(run.demand.mean, others, run.index)[members], rel=1e-4)


def test_an_override_that_hurt_gets_no_credit_from_one_that_helped(visitor):
    add(visitor, {"product": "tea"}, 200)
    add(visitor, {"product": "tea", "store": "north"}, -20, answer="stack", told=99)
    sales = chain(LENGTH + 7)["sales"]
    tripled = pl.when(pl.col("date") >= TODAY, product="tea").then(3).otherwise(1) * pl.col("quantity")
    run = forestock.run(lay(visitor.folder, sales=sales.with_columns(quantity=tripled), stock=None)).run
    helped, hurt = run.table("value_added").sort("override")["money"]
    assert helped > 0 > hurt


def test_a_what_if_starts_from_the_overrides_and_keeps_what_was_tried(visitor):
    tea, last = {"at.product": "tea"}, day(LENGTH + 27)
    add(visitor, {"product": "tea", "store": "north"}, 600, end=last)
    page = visitor.ask("/explore/what-if", tea | {"start": day(LENGTH + 20), "end": day(LENGTH + 90), "price": "-10%"})
    base, changed = (
        float(n.replace(",", "")) for n in re.search(r"From ([\d,]+) to ([\d,]+) units", page.text).groups()
    )

    def total():
        table = forestock.run(visitor.folder, only="orders").forecast
        return table.filter(pl.col("date") >= day(LENGTH + 20), product="tea")["mean"].sum()

    assert base == round(total()) and page.field("end") == str(last)
    form = tea | {name: page.field(name) for name in ("start", "end", "kind", "amount")} | {"reason": "cheaper"}
    assert visitor.send("/overrides/add", **form).status == 409
    assert [visitor.send("/overrides/add", **form, answer="stack", told=1).status for _ in range(2)] == [200, 409]
    assert total() == pytest.approx(changed, abs=1)


def test_a_dormant_item_that_is_overridden_orders_as_a_live_one_does(tmp_path):
    sales = sales_of({"dormant": np.r_[poisson(5, 40), np.zeros(79), 1], "live": poisson(5, 120, seed=1)})
    products = pl.DataFrame({"product": ["dormant", "live"]})
    overrides = products.with_columns(start=day(120), end=day(147), set=140, reason=pl.lit("back on the shelf"))
    tables = {"sales": sales, "overrides": overrides, "stock": products.with_columns(on_hand=0)}
    lay(tmp_path, **tables, drivers=None, attributes=None, model="ets", lead_time=0, review=14)
    dormant, live = forestock.run(tmp_path).orders.sort("product")["order"]
    assert dormant == pytest.approx(live, rel=0.15)
