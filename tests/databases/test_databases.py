"""Tables and queries in, and tables out, on real databases."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from pathlib import Path

import polars as pl
import pytest
from helpers import in_small_blocks, said
from polars.testing import assert_frame_equal
from servers import PASSWORD, line_to

import forestock
from forestock import InputError
from forestock.tables import write_table
from forestock.tables.databases import cells, database, postgresql
from forestock.tables.databases.database import Database

on = lambda *kinds: pytest.mark.parametrize("shop", kinds, indirect=True)
on_servers = on("postgresql", "mariadb")
DAYS = [date(2024, 6, 30) - timedelta(back) for back in range(27, -1, -1)]
NAIVE = {"model": "seasonal-naive", "horizon": 2, "quantiles": "0.5"}


def sales_in(shop, products=(("007", "1.500"), ("7", "12.250")), table="sales"):
    rows = [(product, day, units) for product, units in products for day in DAYS]
    return shop.fill(table, "product VARCHAR(60), date DATE, quantity DECIMAL(10, 3)", rows)


def totals(source, **options):
    return dict(forestock.inspect(source, **options).table.select("product", "total").rows())


def test_a_round_trip_keeps_leading_zeros_and_decimals_and_a_repeat_changes_nothing(shop):
    sales = sales_in(shop)
    for _ in range(2):
        # The decimal mark is for the text files beside it, and 1.500 is no 1,500.
        result = forestock.forecast(sales, out=f"{shop.url}#forecast", decimal=",", **NAIVE)
        rows = shop("SELECT product, date, mean FROM forecast ORDER BY 1, 2")
        assert [(product, str(day), mean) for product, day, mean in rows] == [
            ("007", "2024-07-01", 1.5),
            ("007", "2024-07-02", 1.5),
            ("7", "2024-07-01", 12.25),
            ("7", "2024-07-02", 12.25),
        ]
    assert shop.tables() == ["forecast", "sales"]
    assert result.name.endswith("#sales")


def test_every_table_of_a_plan_may_be_in_the_database(shop):
    sales = sales_in(shop, (("007", 10), ("7", 20)))
    stock = shop.fill("stock", "product VARCHAR(9), on_hand INTEGER", [("007", 15), ("7", 0)])
    shop("CREATE TABLE due (product VARCHAR(9), quantity INTEGER, arrives DATE)")  # nothing is on order
    forestock.forecast(sales, model="seasonal-naive", out=f"{shop.url}#forecast")
    terms = {"lead_time": 0, "review": 7, "service_level": 0.5, "forecast": f"{shop.url}#forecast"}
    plan = forestock.plan(sales, stock=stock, open_orders=f"{shop.url}#due", out=f"{shop.url}#orders", **terms)
    assert dict(plan.table.select("product", "order").rows()) == pytest.approx({"007": 55, "7": 140}, abs=2)
    assert shop('SELECT product, "order" FROM orders ORDER BY 1') == sorted(plan.table["product", "order"].rows())


def test_a_query_is_run_as_it_is_written(shop):
    sales_in(shop, (("a:b", 1), ("tea", 2), ("x@y#1", 3)))
    query = "-- not tea\nSELECT * FROM sales WHERE product LIKE '%:b' OR product = 'x@y#1';"
    assert totals(f"{shop.url}#{query}") == {"a:b": 28, "x@y#1": 84}


def test_a_query_cannot_change_the_database(shop):
    sales_in(shop)
    for query in ("SELECT 1; DELETE FROM sales", "WITH gone AS (SELECT 1) DELETE FROM sales RETURNING *"):
        with pytest.raises(InputError):
            forestock.inspect(f"{shop.url}#{query}")
    assert shop("SELECT count(*) FROM sales") == [(56,)]


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("SELECT * FROM sales WHERE quantity < 0", "a header and no rows"),
        ("sale", 'no table "sale".\nDid you mean "sales"'),
        ("SELECT nothing_such FROM sales", "cannot be read: .*nothing_such"),
        ("SELECT product, date, date FROM sales", 'two columns named "date"'),
        ("SELECT product, date, 'many' AS quantity FROM sales", r'#SELECT .*…, row 1: "many" .* not a number'),
    ],
)
def test_what_cannot_be_read_is_named(shop, target, message):
    sales_in(shop)
    with pytest.raises(InputError, match=message):
        forestock.inspect(f"{shop.url}#{target}", quantity="quantity")


def test_names_and_values_stay_data(shop):
    odd = ['O\'Neil "Bar"; --', "50%s :x \\N", "绿茶, 🍵\nlarge", "", None]
    table = pl.DataFrame({'per "cent" %(x)s :y': odd, "order": [1.5, float("nan"), None, -2.0, 1e300]})
    for _ in range(2):
        write_table(table, f'{shop.url}#"it\'s 100%; a ""v1.2"" `x`"')
    assert shop.tables() == ['it\'s 100%; a "v1.2" `x`']
    rows = shop('SELECT "per ""cent"" %(x)s :y", "order" FROM "it\'s 100%; a ""v1.2"" `x`"')
    assert rows == table.fill_nan(None).rows()


def test_text_comes_in_as_it_is_stored(shop):
    names = ['O\'Neil "Bar", large', "绿茶 🍵", "NULL", "00"]
    sales = pl.DataFrame([(name, day, 1) for name in names for day in DAYS], ["product", "date", "units"], orient="row")
    write_table(sales, f"{shop.url}#Sales")
    assert totals(f"{shop.url}#sales") == dict.fromkeys(names, 28)


def test_an_empty_result_empties_the_table(shop):
    table = pl.DataFrame({"product": ["a"], "order": [1]})
    write_table(table, f"{shop.url}#orders")
    write_table(table.clear(), f"{shop.url}#orders")
    assert shop("SELECT * FROM orders") == []


def test_a_table_keeps_its_index_and_follows_a_change_of_columns(shop):
    write_table(pl.DataFrame({"a": [1]}), f"{shop.url}#result")
    shop("CREATE INDEX by_a ON result (a)")
    write_table(pl.DataFrame({"a": [2]}), f"{shop.url}#result")
    shop("DROP INDEX by_a" + (" ON result" if shop.kind == "mariadb" else ""))
    write_table(pl.DataFrame({"a": [2.5]}), f"{shop.url}#result")
    assert shop("SELECT * FROM result") == [(2.5,)]
    write_table(pl.DataFrame({"b": ["x"], "c": [True]}), f"{shop.url}#result")
    assert shop("SELECT b, c FROM result") == [("x", True)]
    assert shop.tables() == ["result"]


def test_only_our_own_table_is_replaced_unasked(shop):
    sales = sales_in(shop)
    shop.fill("budget", "amount INTEGER", [(5,)])
    forestock.forecast(sales, out=f"{shop.url}#forecast", **NAIVE)
    shop("ALTER TABLE forecast RENAME TO june", "CREATE TABLE forecast (mine INTEGER)")
    shop("CREATE VIEW seen AS SELECT * FROM budget")
    for name in ("budget", "BUDGET", "june", "forecast"):
        with pytest.raises(InputError, match="not written by forestock"):
            forestock.forecast(sales, out=f"{shop.url}#{name}", **NAIVE)
    with pytest.raises(InputError, match="a view"):
        forestock.forecast(sales, out=f"{shop.url}?replace=yes#seen", **NAIVE)
    assert shop("SELECT * FROM budget") == [(5,)]
    forestock.forecast(sales, out=f"{shop.url}?replace=yes#forecast", **NAIVE)
    assert shop("SELECT count(mean) FROM forecast") == [(4,)]


@on("postgresql", "sqlite")
def test_an_input_is_never_replaced(shop):
    sales = sales_in(shop)
    same = shop.url.replace("127.0.0.1", "localhost").replace("///", "///./")
    for source in (sales, f'{shop.url}#SELECT s.* FROM "sales" s'):
        with pytest.raises(InputError, match="also an input"):
            forestock.forecast(source, out=f"{same}?replace=yes#Sales", **NAIVE)
    with pytest.raises(InputError, match="another output"):
        forestock.forecast(sales, out=f"{shop.url}#x", totals=f"{shop.url}#x", **NAIVE)
    assert shop.tables() == ["sales"]


@on("postgresql", "mariadb", "sqlite")
def test_two_writers_at_once_leave_one_whole_table(shop):
    def write(number):
        write_table(pl.DataFrame({"writer": [number] * 500}), f"{shop.url}#result")

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, range(6)))
    assert shop("SELECT count(*), count(DISTINCT writer) FROM result") == [(500, 1)]


@on_servers
@pytest.mark.parametrize("column", ["product", "another"])
def test_a_connection_lost_in_mid_write_leaves_the_old_table(shop, column):
    write_table(pl.DataFrame({"product": ["old"]}), f"{shop.url}#orders")
    new = pl.DataFrame({column: ["new" * 100] * 8000})
    seen = []
    # A PostgreSQL table whose columns change is locked meanwhile, so that a reader waits.
    is_locked = (shop.kind, column) == ("postgresql", "another")
    look = lambda: is_locked or seen.extend(shop("SELECT * FROM orders"))
    line = line_to(shop.own.port, most_sent=1_500_000, before_the_cut=look)
    with line as port, pytest.raises(InputError, match="cannot be written"):
        write_table(new, f"{shop.url.replace(str(shop.own.port), str(port))}#orders")
    assert seen == ([] if is_locked else [("old",)])
    assert shop("SELECT * FROM orders") == [("old",)]
    write_table(new, f"{shop.url}#orders")
    assert shop("SELECT count(*) FROM orders") == [(8000,)]
    assert shop.tables() == ["orders"]


@on("sqlite", "duckdb")
@pytest.mark.parametrize("column", ["product", "another"])
def test_a_write_that_fails_halfway_leaves_the_old_table(shop, column):
    from forestock.tables.write import write_parts

    write_table(pl.DataFrame({"product": [1]}), f"{shop.url}#orders")
    damaged = pl.LazyFrame({column: ["x"]}).cast(pl.Int64)
    with pytest.raises(InputError, match="cannot be written"):
        write_parts([pl.LazyFrame({column: [2]}), damaged], f"{shop.url}#orders")
    assert shop("SELECT product FROM orders") == [(1,)]


@on_servers
def test_a_connection_lost_in_mid_read_gives_no_forecast(shop):
    sales = sales_in(shop, [(f"product {number}", 1) for number in range(100)])
    with line_to(shop.own.port, most_received=50_000) as port, pytest.raises(InputError, match="cannot be read"):
        forestock.inspect(sales.replace(str(shop.own.port), str(port)))


@on("duckdb")
def test_a_query_that_fails_late_gives_no_forecast(shop):
    sales_in(shop)
    late = "SELECT sales.* FROM range(20000), sales WHERE CASE WHEN range < 19999 THEN true ELSE error('late') END"
    with pytest.raises(InputError, match="late"):
        forestock.inspect(f"{shop.url}#{late}")


@on_servers
def test_a_wrong_password_is_refused_before_the_work_and_never_shown(shop, monkeypatch):
    sales = sales_in(shop)
    with pytest.raises(InputError, match=r"cannot be opened: .*(denied|authentication failed)") as refusal:
        forestock.forecast("none.csv", out=sales.replace("${SHOP_PASSWORD}", "wrong#one"))
    assert "wrong" not in str(refusal.value) + repr(refusal.value)
    monkeypatch.delenv("SHOP_PASSWORD")
    with pytest.raises(InputError, match="no variable SHOP_PASSWORD"):
        forestock.inspect(sales)
    monkeypatch.setenv({"postgresql": "PGPASSWORD", "mariadb": "MYSQL_PWD"}[shop.kind], PASSWORD)
    assert totals(sales.replace(":${SHOP_PASSWORD}", "")) == {"007": 42, "7": 343}


@on("postgresql")
def test_a_password_in_the_address_is_in_no_message_report_or_file(shop, cli, tmp_path):
    sales_in(shop)
    url = shop.url.replace("${SHOP_PASSWORD}", PASSWORD)
    outputs = ["--out", f"{url}#forecast", "--report", "report.html", "--save", "model", "--changes", "changes.csv"]
    printed = cli("forecast", f"{url}#sales", "--model", "seasonal-naive", *outputs)
    assert f"Wrote postgresql://ann@127.0.0.1:{shop.own.port}/{shop.own.database}#forecast" in printed
    printed += cli("forecast", "--no-such", f"--flag={url}#sales", "x", ok=False)
    for wrong in ({"report": f"{url}#x"}, {"load": f"{url}#x"}, {"stock": url}, {"stock": f"{url}#none"}):
        with pytest.raises(InputError) as refusal:
            forestock.plan(f"{url}#sales", **{"stock": "stock.csv", **wrong})
        printed += str(refusal.value)
    stored = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert b"#sales" in stored
    assert "s3cret" not in printed and "pw@" not in printed and b"s3cret" not in stored


@on("postgresql", "mariadb", "duckdb")
def test_times_with_a_zone_fall_on_the_shops_own_day(shop):
    # 23:30 in UTC is already the next day in Berlin.
    if shop.kind == "mariadb":
        values = ", ".join(f"('a', '{day} 23:30:00', 1)" for day in DAYS)
        create = "CREATE TABLE sales (product TEXT, sold_at TIMESTAMP, quantity INTEGER)"
        shop("SET time_zone = '+00:00'", create, f"INSERT INTO sales VALUES {values}")
    else:
        rows = [("a", f"{day} 23:30:00+00", 1) for day in DAYS]
        shop.fill("sales", "product TEXT, sold_at TIMESTAMPTZ, quantity INTEGER", rows)
    first_day = lambda **zone: forestock.forecast(f"{shop.url}#sales", every="day", **zone, **NAIVE).table["date"][0]
    assert first_day(timezone="America/New_York") == date(2024, 7, 1)
    assert first_day(timezone="Europe/Berlin") == date(2024, 7, 2)
    if shop.kind != "duckdb":  # without the flag, the server's own zone holds
        assert first_day() == {"postgresql": date(2024, 7, 1), "mariadb": date(2024, 7, 2)}[shop.kind]


@on("postgresql", "duckdb")
def test_long_codes_intervals_and_records(shop):
    codes = ["12345678901234567890123", "12345678901234567890124"]
    rows = [(code, day, 3, "{}", "true") for code in codes for day in DAYS]
    sales = shop.fill("sales", "sku NUMERIC(30), date DATE, quantity REAL, extra JSON, in_stock BOOLEAN", rows)
    rows = [(codes[0], 0, "14 days"), (codes[1], 0, "1 month")]
    stock = shop.fill("stock", "sku NUMERIC(30), on_hand INTEGER, lead_time INTERVAL", rows)
    plan = forestock.plan(sales, stock=stock, review=7, service_level=0.9, model="seasonal-naive")
    waits = {sku: (arrives - date(2024, 7, 1)).days for sku, arrives in plan.table["sku", "arrives"].rows()}
    assert waits[codes[0]] == 14 and waits[codes[1]] in (30, 31)
    assert shop.kind == "duckdb" or "Not used: extra" in said(plan)


@on("sqlite")
def test_a_column_may_change_its_type_from_one_lot_to_the_next(shop, monkeypatch):
    monkeypatch.setattr(database, "LOT_ROWS", 28)
    for product, units, note in (("7", "2", "NULL"), ("'007'", "0.5", "'x'")):
        values = ", ".join(f"({product}, '{day}', {units}, {note})" for day in DAYS)
        shop("CREATE TABLE IF NOT EXISTS sales (product, date, quantity, note)", f"INSERT INTO sales VALUES {values}")
    assert totals(f"{shop.url}#sales") == {"7": 56, "007": 14}


@on("postgresql")
def test_large_sales_go_in_partitions_and_give_what_a_frame_gives(shop, monkeypatch, tmp_path):
    for module in (postgresql, cells):
        monkeypatch.setattr(module, "LOT_ROWS", 700)
    rows = [(f"{number:03}", day, number + day.weekday()) for number in range(1, 90) for day in DAYS]
    sales = pl.DataFrame(rows, ["product", "date", "quantity"], orient="row")
    shop("CREATE SCHEMA erp")
    write_table(sales, f"{shop.url}#erp.sales")
    others = {
        "attributes": shop.fill("products", "product TEXT, category TEXT", [("001", "tea"), ("002", "rice")]),
        "drivers": shop.fill("weather", "date DATE, temperature REAL", [(day, day.day) for day in DAYS]),
        "events": shop.fill("events", 'event TEXT, start DATE, "end" DATE', [("fair", DAYS[3], DAYS[4])]),
    }
    with in_small_blocks(whole=1000, block=1500):
        result = forestock.forecast(f"{shop.url}#erp.sales", out=f"{shop.url}#erp.forecast", **others, **NAIVE)
    assert len(result.series.parts) > 1
    expected = forestock.forecast(sales, **NAIVE).table
    assert_frame_equal(result.table["product", "date", "mean"], expected["product", "date", "mean"])
    assert shop("SELECT count(*), sum(mean) FROM erp.forecast") == [(len(expected), expected["mean"].sum())]
    assert list(tmp_path.iterdir()) == []


@on("postgresql")
def test_any_other_database_goes_through_sqlalchemy_alone(shop, monkeypatch):
    from forestock.tables.databases.connect import KINDS

    monkeypatch.setitem(KINDS, "postgresql", Database)
    sales = sales_in(shop)
    for _ in range(2):
        forestock.forecast(sales, out=f"{shop.url}#forecast", **NAIVE)
    assert shop("SELECT product, sum(mean) FROM forecast GROUP BY 1 ORDER BY 1") == [("007", 3), ("7", 24.5)]
    with pytest.raises(InputError, match="other columns"):
        write_table(pl.DataFrame({"a": [1]}), f"{shop.url}#forecast")


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("sqlite:///none.db#sales", "no such file"),
        ("duckdb:///none.db#sales", "no such file"),
        ("sqlite:///text.db#sales", "not a database"),
        ("sqlite:///text.db", "names no table"),
        ("nosuch:///shop#sales", 'No driver .* "nosuch"'),
    ],
)
def test_a_wrong_address_makes_no_file(address, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("text.db").write_text("product,date,quantity\n" * 10)
    with pytest.raises(InputError, match=message):
        forestock.inspect(address)
    assert [file.name for file in tmp_path.iterdir()] == ["text.db"]


def test_the_core_neither_loads_nor_needs_a_database_library():
    program = """
import sys, forestock
forestock.plan, forestock.forecast
assert not {"sqlalchemy", "duckdb", "psycopg", "pymysql"} & set(sys.modules)
sys.modules["sqlalchemy"] = None
forestock.forecast("sqlite:///shop.db#sales")
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert 'InputError: A database needs the extra "sql"' in done.stderr
