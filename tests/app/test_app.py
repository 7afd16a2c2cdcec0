"""The web app over HTTP: who may ask, what two people are told, and what survives a killed server."""

import html
import io
import re
import shutil
import socket
import sqlite3
import threading
import zipfile
from contextlib import closing, suppress
from http.client import HTTPException

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from helpers import day, days, hours, of, poisson, sales_of
from starlette.testclient import TestClient
from workspaces import FORMULA, HOSTILE, LENGTH, TODAY, Visitor, chain, decide, lay, serving

import forestock
from forestock.app import make_app
from forestock.workspace import Workspace

PAGES = ("/start", "/", "/explore", "/overrides", "/orders", "/purchases", "/replay")
WEEK = {"start": TODAY, "end": day(LENGTH + 6)}
OVERRIDE = WEEK | {"kind": "percent", "amount": 10, "reason": "known"}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = lay(tmp_path_factory.mktemp("made"), graph="vectors.parquet")
    vectors = pl.Series("vector", np.array([[1, 0], [0.1, 1], [1, 0.2]], np.float32))
    table = pl.DataFrame({"node": ["tea", "汽油", HOSTILE], "kind": "Product", "relation": "all", "vector": vectors})
    table.write_parquet(folder / "vectors.parquet")
    forestock.run(folder)
    return folder


@pytest.fixture
def folder(made, tmp_path):
    return shutil.copytree(made, tmp_path / "workspace")


@pytest.fixture(scope="module")
def shared(made, tmp_path_factory):
    """A server for the tests that leave its forecasts and orders as they are."""
    folder = shutil.copytree(made, tmp_path_factory.mktemp("shared") / "workspace")
    with serving(folder, "--max-upload", "0.01") as server:
        yield server, folder


def test_only_our_own_host_and_origin_are_answered(shared):
    server, _ = shared
    port = server.address.partition(":")[2]
    assert [server.ask("/", host=f"{host}:{port}").status for host in ("localhost", "[::1]")] == [200, 200]
    for host in ("shop.invalid", f"localhost.invalid:{port}", "127.0.0.1.invalid"):
        assert server.ask("/", host=host).status == server.ask("/static/app.js", host=host).status == 403
    for origin in (None, "null", "http://shop.invalid", "http://127.0.0.1:1"):
        assert server.ask("/overrides/undo", body="override=1", origin=origin).status == 403
    assert "default-src 'self'" in server.ask("/").headers["content-security-policy"]


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "shop.invalid", ""])
def test_another_address_is_refused_without_a_token_before_anything_is_bound(made, host, monkeypatch):
    monkeypatch.delenv("FORESTOCK_TOKEN", raising=False)
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it went on to bind"))
    with pytest.raises(forestock.InputError, match="give --token a secret"):
        forestock.serve(made, host=host)
    with pytest.raises(forestock.InputError, match="too easy to guess"):
        forestock.serve(made, host=host, token="short")


def test_with_a_token_every_visitor_must_give_it(folder):
    with serving(folder, "--token", token := "a long secret, 密码; and more") as server:
        assert {server.ask(path, {"token": "wrong"}).status for path in (*PAGES, "/orders/download")} == {401}
        assert server.send("/overrides/add", **OVERRIDE).status == 401
        cookie = server.ask("/", {"token": token}).headers["set-cookie"]
        assert "HttpOnly" in cookie
        assert server.ask("/orders", cookie=cookie.partition(";")[0], host="planning.invalid").status == 200


def test_a_workbook_with_a_stray_cell_is_refused_and_the_server_lives(shared):
    server, _ = shared
    with xlsxwriter.Workbook(data := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "product")
        sheet.write("XFD1048576", "x")
    answer = server.ask("/overrides/upload", {"file": "overrides.xlsx", "name": "planner"}, data.getvalue())
    assert answer.status == 400 and "stray cell" in answer.text
    assert server.ask("/").status == 200


def test_uploads_are_limited_and_stay_in_the_workspace(shared):
    server, folder = shared
    table, settings = b"product,brand\ntea,Leaf\n", (folder / "forestock.toml").read_text()

    def upload(name, body=table):
        return server.ask("/start/upload", {"role": "attributes", "file": name}, body)

    assert upload("big.csv", b"x" * 10_001).status == 413
    assert upload("unannounced.csv", iter([b"x" * 6000] * 2)).status == 413
    assert {upload(name).status for name in ("forestock.toml", "..", "run.py", "")} == {400}
    assert (folder / "forestock.toml").read_text() == settings and not (folder / "uploads").exists()
    names = ("../../up.csv", str(folder.parent / "absolute.csv"), "..\\..\\back.csv", "*[a]#b\0.csv", "销量 1.csv")
    assert {upload(name).status for name in names} == {200}
    assert [path.name for path in folder.parent.iterdir()] == ["workspace"]
    written = {path.name for path in (folder / "uploads").glob("*/*")}
    assert written == {"up.csv", "absolute.csv", "back.csv", "a__b_.csv", "销量 1.csv"}
    # No form can point the workspace at a path either.
    server.send("/start/settings", sales="../other.csv", country="DE")
    assert "other.csv" not in (text := (folder / "forestock.toml").read_text()) and 'country = "DE"' in text


@pytest.mark.parametrize(
    ("path", "query", "cause"),
    [
        ("/explore", {"at.product": "gone"}, "No series is all of gone"),
        ("/explore", {"at.nothing": HOSTILE}, "No series is all of"),
        ("/", {"page": "nan"}, "is not a number"),
        ("/explore/what-if", {"start": "soon"}, "is not a date"),
        ("/explore/what-if", {"start": day(0), "end": day(1)}, "None of those days"),
        ("/explore/what-if", WEEK | {"promoted": "on"}, "no promotion that is known ahead"),
        ("/orders/line", {"run": 1, "series": 99}, "no such line"),
        ("/orders/download", {}, "no approved orders"),
    ],
)
def test_a_bad_request_gets_a_cause(shared, path, query, cause):
    answer = shared[0].ask(path, query)
    assert answer.status == 400 and cause in answer.text and "<script>window" not in answer.text


def test_explore_adds_up_and_finds_the_like(shared, made):
    server, table = shared[0], forestock.run(made, only="orders").forecast
    for scope in (
        {},
        {"store": "south"},
        {"store": "south", "category": "drinks"},
        {"store": "north", "product": "tea"},
    ):
        rows = table.join(chain()["products"], "product").filter(True, **scope)
        page = server.ask("/explore", {f"at.{name}": label for name, label in scope.items()}).text
        assert f">{rows['mean'].sum():,.0f}</strong>" in page
        low, high = (
            float(edge.replace(",", "")) for edge in re.search(r"80% likely: ([\d,]+) to ([\d,]+)<", page).groups()
        )
        assert rows["p10"].sum() < low < rows["mean"].sum() < high < rows["p90"].sum()
    assert re.findall(r"<b>(.*?)</b>", html.unescape(page.partition('id="similar"')[2])) == [HOSTILE, "汽油"]
    found = server.ask("/explore", {"q": "SOUTH drin"}).text
    assert "south / tea" in found and "north / tea" not in found and "汽油" not in found


def test_in_chinese_no_page_has_english_left(shared):
    server = shared[0]
    labels = "forestock north south tea drinks fuel store product category price quantity date supplier Leaf amp Co "
    labels += "HYPERLINK script window ran img src onerror lt gt English csv sales stock prices products"
    for path, query in [
        *((path, {}) for path in PAGES[1:]),
        ("/orders/line", {"run": 1, "series": 0}),
        ("/explore/what-if", WEEK),
    ]:
        page = server.ask(path, query, accept_language="zh-CN,zh;q=0.9").text
        shown = re.sub(r"(?s)<script.*?</script>|<.*?>|列：.*?planner", " ", page)
        assert set(re.findall("[A-Za-z]{2,}", shown)) <= set(labels.split()), path


def test_users_text_stays_text_in_downloads(folder):
    with serving(folder) as server:
        decide(server, "approve-all", 66, series=0)
        plain = server.ask("/orders/download", {"supplier": FORMULA, "format": "csv"})
        book = zipfile.ZipFile(io.BytesIO(server.ask("/orders/download").body))
    table = pl.read_csv(plain.body)
    assert table.row(0) == (
        "north",
        HOSTILE,
        f"'{FORMULA}",
        66,
        str(TODAY),
        str(day(LENGTH + 10)),
        "FS-000001",
        "approved",
        0,
    )
    assert table["supplier"].n_unique() == 1
    assert plain.headers["content-disposition"].endswith("''orders-2022-03-28-HYPERLINK-x.csv")
    sheets = [book.read(name).decode() for name in book.namelist() if "worksheets/sheet" in name]
    assert len(sheets) == 3 and any("HYPERLINK" in sheet for sheet in sheets) and not any("<f>" in s for s in sheets)


@pytest.mark.parametrize("after", [3, 24])
def test_a_killed_server_loses_nothing_that_it_confirmed(made, tmp_path, after):
    # Without orders, an override starts no planning that would outlive the server.
    folder, confirmed, enough = shutil.copytree(made, tmp_path / "workspace"), [], threading.Event()
    if after == 3:
        forestock.run(lay(folder, stock=None))

    def write(server, series):
        with suppress(OSError, HTTPException):
            for number in range(series, 900, 3):
                if after == 3:
                    answer = server.send("/overrides/add", **OVERRIDE | {"amount": number}, answer="stack", told=10**9)
                else:
                    form = {f"was.{series}": "", f"seen.{series}": 10**9, f"quantity.{series}": number}
                    answer = server.send("/orders/edit", run=1, **form)
                confirmed.extend([number] * (answer.status == 200))
                if len(confirmed) >= after or answer.status != 200:
                    enough.set()

    with serving(folder) as server:
        writers = [threading.Thread(target=write, args=(server, series)) for series in range(3)]
        for writer in writers:
            writer.start()
        enough.wait(120)
        server.process.kill()  # while the writers go on
        for writer in writers:
            writer.join()
    with closing(sqlite3.connect(folder / "decisions.sqlite")) as db:
        assert db.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        tables = {"overrides": "amount", "order_lines": "quantity", "earlier_lines": "quantity"}
        stored = [row[0] for table, column in tables.items() for row in db.execute(f"SELECT {column} FROM {table}")]
        assert len(stored) == db.execute("SELECT count(*) FROM events").fetchone()[0]
    assert len(confirmed) >= after and set(confirmed) <= set(stored)


def test_every_page_shows_every_shape_of_sales(folder):
    stock = pl.DataFrame({"product": ["item 000", "unsold"], "on_hand": 3})
    shapes = [
        (sales_of(poisson(9, 60)).drop("product"), pl.DataFrame({"on_hand": [3]}), "ets"),
        (sales_of(poisson(0.2, 3, 60), every="1w"), stock, "ets"),
        (sales_of([[0, 0, 0, 0, 0]]).with_columns(date=days(5, day(0).replace(day=1), "1mo")), stock, "ets"),
        (sales_of(poisson(4, 2, 400)).with_columns(date=pl.concat([hours(400)] * 2)), stock, "linear"),
    ]
    with serving(folder) as server:
        for sales, stock, model in shapes:
            settings = {"drivers": None, "attributes": None, "horizon": 6, "lead_time": 1, "review": 2, "model": model}
            run = forestock.run(lay(folder, sales=sales, stock=stock, **settings)).number
            one = {"at.product": "item 000"} if "product" in sales.columns else {}
            asked = [*((path, {"tab": "all"}) for path in PAGES), ("/explore", one), ("/explore", {"q": "item"})]
            for path, query in [*asked, ("/orders/line", {"run": run, "series": 0}), ("/explore/download", one)]:
                answer = server.ask(path, query)
                assert answer.status == 200 and not re.search(r">[^<{]*\b(nan|None|inf)\b[^ ]", answer.text), (
                    run,
                    path,
                )
            assert decide(server, "approve", 5, series=0).status == 200
            assert pl.read_csv(server.ask("/orders/download", {"format": "csv"}).body)["quantity"].to_list() == [5]


def test_a_link_with_a_token_keeps_its_page_even_if_the_token_has_a_plus(made):
    app = make_app(Workspace(made), token := "a+long/secret==and+more", 1)
    with TestClient(app, "http://planning.invalid") as client:
        answer = client.get(f"/explore?at.product=tea&token={token}")
    assert answer.status_code == 200 and answer.url == "http://planning.invalid/explore?at.product=tea"


def test_a_launch_sells_as_its_like_can_be_corrected_after_a_run_and_leaves_undo_alone(tmp_path):
    sales = sales_of({"small": poisson(5, 84), "large": poisson(400, 84), "larger": poisson(600, 84)})
    products = sales.select("product").unique().with_columns(category=pl.lit("drinks"))
    forestock.run(lay(tmp_path, sales=sales, attributes=products, stock=None, drivers=None, model="fast", horizon=14))
    visitor = Visitor(tmp_path)
    visitor.send("/start/settings", country="DE")

    for like, days_until in (("small", 3), ("large", 5)):
        assert visitor.send("/start/launch", product="new", day=day(84 + days_until), like=like).status == 200
        result = forestock.run(tmp_path)
        new, its_like = (of(result.forecast, product) for product in ("new", like))
        assert not new[:days_until].any() and new[days_until:] == pytest.approx(its_like[days_until:], rel=1e-3)
        assert result.run.facts["explained"].sum(1) == pytest.approx(result.run.demand.mean.sum(1), rel=1e-3)

    visitor.send("/start/put-back")
    assert "country" not in (tmp_path / "forestock.toml").read_text()
    assert (
        of(forestock.run(tmp_path, only="orders").forecast, "new").any()
        and 'value="large"' in visitor.ask("/start").text
    )


def test_a_replay_says_which_items_its_costs_leave_out(tmp_path):
    costs = {name: pl.Series([value] * 4 + [None] * 2) for name, value in (("holding_cost", 0.1), ("shortage_cost", 2))}
    terms = {"holding_cost": None, "shortage_cost": None, "service_level": 0.9, "lead_time": 1, "rounds": 3}
    forestock.run(lay(tmp_path, stock=chain()["stock"].with_columns(**costs), model="ets", **terms))
    forestock.run(tmp_path, only="replay")
    assert 'notice warn">The costs leave out 2 items' in Visitor(tmp_path).ask("/replay").text


def test_an_error_goes_once_its_cause_is_mended(folder):
    with pytest.raises(forestock.InputError):
        forestock.run(lay(folder, review=None))
    visitor = Visitor(folder)
    assert "did not finish" in visitor.ask("/").text
    visitor.send("/start/settings", review=7)
    assert "did not finish" not in visitor.ask("/").text and "notice bad" not in visitor.ask("/start").text
