"""Uploaded sales are merged by keys and date, after a preview, and any upload or run can be taken back."""

import html
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from helpers import day, poisson, said, sales_of
from workspaces import LENGTH, Visitor, chain, lay, offer, take_in, upload

import forestock
from forestock.workspace import Workspace, backups, log

SALES = sales_of({"tea": poisson(20, 217), "Käse": poisson(8, 217, seed=1)})


def between(first, stop, sales=SALES):
    return sales.filter(pl.col("date").is_between(day(first), day(stop), "left"))


@pytest.fixture
def visitor(tmp_path):
    (tmp_path / "forestock.toml").write_text(
        'model = "ets"\nhorizon = 7\nlead-time = 1\nreview = 2\nservice-level = 0.9\n'
    )
    return Visitor(tmp_path)


def sold(visitor):
    """What a run reads, for each product."""
    run = forestock.run(visitor.folder).run
    return {
        name: row[~np.isnan(row)].tolist() for name, row in zip(run.history.names(), run.facts["sold"], strict=True)
    }


def as_lists(sales):
    return dict(sales.sort("date").group_by("product").agg("quantity").rows())


def test_next_weeks_file_under_the_same_name_adds_its_days(visitor):
    upload(visitor, "sales", between(0, 203), "sales.csv")
    preview = offer(visitor, "sales", between(203, 210), "sales.csv")
    assert [preview.card(name) for name in ("New figures", "Restated figures", "Dates with sales")] == [14, 0, 210]
    assert sold(visitor) == as_lists(between(0, 203))  # a preview changes nothing

    assert take_in(visitor, preview).status == 200 and take_in(visitor, preview).status == 409
    assert sold(visitor) == as_lists(between(0, 210))


def test_days_that_an_export_repeats_count_once_and_give_the_same_forecast(visitor):
    upload(visitor, "sales", between(0, 203))
    preview = offer(visitor, "sales", between(189, 203))
    assert (preview.card("New figures"), preview.card("Restated figures")) == (0, 0)
    take_in(visitor, preview)

    expected = forestock.forecast(between(0, 203), model="ets", horizon=7).table
    assert forestock.run(visitor.folder).forecast.drop("untouched").equals(expected)


def test_an_export_that_stamps_its_days_with_a_time_still_restates_them(visitor):
    upload(visitor, "sales", between(0, 40))
    at_night = pl.col("date").cast(pl.Datetime) + timedelta(hours=23, minutes=59)
    upload(visitor, "sales", between(30, 47).with_columns(at_night))
    assert sold(visitor) == as_lists(between(0, 47))


def test_a_correction_restates_only_its_own_figures_until_it_is_taken_back(visitor):
    between(0, 60).write_csv(visitor.folder / "sales.csv")
    (path := visitor.folder / "forestock.toml").write_text(f'sales = "sales.csv"\n{path.read_text()}')
    correction = f"Datum;Artikel;Menge\n{day(3):%d.%m.%Y};TEA;1,5\n{day(50):%d.%m.%Y};Käse;99\n".encode()
    preview = offer(visitor, "sales", correction)
    assert preview.card("Restated figures") == 2
    take_in(visitor, preview)
    upload(visitor, "sales", between(60, 67))

    expected = as_lists(between(0, 67))
    assert sold(visitor) == {
        "tea": [*expected["tea"][:3], 1.5, *expected["tea"][4:]],
        "Käse": [*expected["Käse"][:50], 99, *expected["Käse"][51:]],
    }
    assert visitor.send("/start/take-back", upload=preview.field("upload")).status == 200
    assert sold(visitor) == expected


def test_a_till_log_that_is_cut_at_noon_or_cancels_a_line_counts_each_sale_once(visitor):
    times = [datetime(2024, 1, 1, 9) + timedelta(days=n // 4, minutes=97 * (n % 4) + n) for n in range(160)]
    lines = pl.DataFrame({"order_id": range(1000, 1160), "time": times, "product": "tea", "qty": 2, "status": "paid"})
    cancelled = pl.when(order_id=1100).then(pl.lit("cancelled")).otherwise("status")
    upload(visitor, "sales", lines[:122])
    upload(visitor, "sales", lines[122:])
    upload(visitor, "sales", lines[98:130].with_columns(status=cancelled))

    assert sold(visitor) == {"tea": [8] * 25 + [6] + [8] * 14}


def test_one_stores_file_leaves_the_others_alone_where_the_keys_sum_over_stores(visitor):
    (path := visitor.folder / "forestock.toml").write_text(f'keys = "product"\n{path.read_text()}')
    for store in ("north", "south", "north"):
        upload(visitor, "sales", between(0, 40).with_columns(store=pl.lit(store)))
    assert sold(visitor) == as_lists(between(0, 40).with_columns(pl.col("quantity") * 2))


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (sales_of({"tea": poisson(99, 12)}, every="1w"), "do not fit the sales so far, which are by day"),
        (between(0, 9).drop("product").unique("date"), "told apart by none, and those of the sales so far by product"),
    ],
)
def test_other_periods_or_keys_are_refused_unless_the_sales_start_over(visitor, other, cause):
    upload(visitor, "sales", between(0, 60))
    preview = offer(visitor, "sales", other)
    assert cause in preview.text and take_in(visitor, preview).status == 400

    upload(visitor, "sales", other, meaning="anew")
    assert sum(map(sum, sold(visitor).values())) == other["quantity"].sum()


def test_a_second_tills_sales_add_up_but_no_file_counts_twice(visitor):
    upload(visitor, "sales", between(0, 40))
    second = between(0, 40).with_columns(quantity=3)
    upload(visitor, "sales", second, meaning="add")
    assert take_in(visitor, offer(visitor, "sales", second, meaning="add")).status == 400
    assert sold(visitor) == as_lists(between(0, 40).with_columns(pl.col("quantity") + 3))


def test_a_preview_that_another_upload_has_overtaken_is_refused(visitor):
    preview = offer(visitor, "sales", between(0, 40))
    upload(visitor, "sales", between(30, 50))
    assert "out of date" in take_in(visitor, preview).text


def test_each_file_has_its_own_encoding_and_roles_which_are_remembered(visitor):
    def in_windows(sales):
        return sales.rename({"quantity": "Stück"}).with_columns(spoilt=1).write_csv().encode("cp1252")

    preview = offer(visitor, "sales", in_windows(between(0, 50)))
    assert "is not UTF-8" in preview.text
    number = preview.field("upload")
    visitor.send("/start/reading", upload=number, encoding="cp1252")
    visitor.send("/start/reading", upload=number, encoding="cp1252", **{"role.2": "quantity", "role.3": "unused"})
    take_in(visitor, visitor.ask("/start/preview", {"upload": number}))
    stock = pl.DataFrame({"what": ["tea", "Käse"], "on_hand": 900, "counted": [1, 2]})
    upload(visitor, "stock", stock, **{"role.0": "product", "role.2": "on_hand"})

    # A week later, nothing needs to be said again.
    upload(visitor, "sales", in_windows(between(50, 57)))
    assert offer(visitor, "stock", stock.with_columns(counted=pl.Series([3, 4]))) is None
    result = forestock.run(visitor.folder)
    assert "57 days" in said(result) and (result.orders["order"] > 0).all()
    assert dict(result.orders.select("product", "on_hand").rows()) == {"tea": 3, "Käse": 4}

    assert visitor.send("/start/take-back", upload=4).status == 200
    assert dict(forestock.run(visitor.folder).orders.select("product", "on_hand").rows()) == {"tea": 1, "Käse": 2}


def test_a_run_on_an_older_export_leaves_the_scores_and_can_be_taken_back(tmp_path):
    def run(weeks):
        return forestock.run(lay(tmp_path, LENGTH + 7 * weeks, stock=None, model="ets"), keep=2)

    scores = [run(weeks).scores for weeks in (0, 1, 2)][-1]
    for weeks in (-3, 1):
        older = run(weeks)
        assert older.scores.equals(scores)
    assert "end earlier than those of run" in said(run(0))
    right = run(3)
    assert right.scores[:2].equals(scores) and right.scores["run"].to_list() == [1, 2, 3]
    assert right.scores["actual"][2] == between(LENGTH + 14, LENGTH + 21, chain(LENGTH + 21)["sales"])["quantity"].sum()

    visitor = Visitor(tmp_path)
    wrong = run(0).number
    assert [visitor.send("/start/take-back-run", run=wrong).status for _ in range(2)] == [200, 409]
    assert f"Run {right.number}, on sales" in visitor.ask("/").text
    assert run(3).number == wrong + 1


@pytest.mark.parametrize("lose", [lambda file: file.write_bytes(b""), lambda file: file.unlink()])
def test_lost_decisions_stop_all_work_until_a_backup_is_put_back(visitor, lose):
    space = Workspace(visitor.folder)
    upload(visitor, "sales", between(0, 40))
    expected = sold(visitor)
    lose(space.decisions)

    (copy,) = backups.copies(space)
    with pytest.raises(forestock.InputError, match=f"missing or empty(.|\n)*Copy backups/{copy.name}"):
        forestock.run(space.folder)
    assert "missing or empty" in html.unescape(visitor.ask("/start").text)
    copy.copy(space.decisions)
    assert sold(visitor) == expected


def test_lost_decisions_can_be_given_up_on_purpose(tmp_path):
    forestock.run(lay(tmp_path, model="ets"))
    with pytest.raises(forestock.InputError, match="nothing to forget"):
        forestock.run(tmp_path, forget_decisions=True)
    (tmp_path / "decisions.sqlite").unlink()
    with pytest.raises(forestock.InputError, match="--forget-decisions"):
        forestock.run(tmp_path)
    assert forestock.run(tmp_path, forget_decisions=True).number == 2


def test_a_commit_waits_until_the_journals_removal_is_on_the_disk(tmp_path):
    with log.transaction(Workspace(tmp_path), write=True) as db, closing(sqlite3.connect(":memory:")) as plain:
        plain.execute("PRAGMA synchronous = EXTRA")
        assert db.execute("PRAGMA synchronous").fetchone() == plain.execute("PRAGMA synchronous").fetchone()
