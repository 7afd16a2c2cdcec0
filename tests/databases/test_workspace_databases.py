"""A workspace that reads from a database, and writes back to it."""

import mimetypes
from datetime import date, timedelta

import pytest
from workspaces import Visitor, decide

import forestock
from forestock import InputError

DAYS = [date(2024, 4, 1) + timedelta(number) for number in range(70)]


def workspace_of(shop, folder):
    sales = shop.fill("sales", "product TEXT, date DATE, quantity INTEGER", [("007", day, 10) for day in DAYS[:63]])
    stock = shop.fill("stock", "product TEXT, on_hand INTEGER", [("007", 5)])
    terms = 'model = "seasonal-naive"\nhorizon = 7\nlead-time = 0\nreview = 7\nservice-level = 0.5'
    (folder / "forestock.toml").write_text(f'sales = "{sales}"\nstock = "{stock}"\n{terms}')


def sold(result):
    return result.run.history.sales[0].tolist()


@pytest.mark.parametrize("shop", ["postgresql", "sqlite"], indirect=True)
def test_only_new_and_recent_days_are_taken_in(shop, tmp_path):
    workspace_of(shop, tmp_path)
    assert sold(forestock.run(tmp_path)) == [10] * 63
    shop(
        "INSERT INTO sales VALUES " + ", ".join(f"('007', '{day}', 12)" for day in DAYS[63:]),
        f"UPDATE sales SET quantity = 11 WHERE date IN ('{DAYS[33]}', '{DAYS[34]}')",  # either side of the stretch
        "UPDATE stock SET on_hand = 20",
    )
    for _ in range(2):
        result = forestock.run(tmp_path, out=f"{shop.url}#forecast", orders=f"{shop.url}#proposed")
        assert sold(result) == [10] * 34 + [11] + [10] * 28 + [12] * 7
        assert shop("SELECT product, sum(mean) FROM forecast GROUP BY 1") == [("007", 84)]
        assert shop("SELECT on_hand FROM proposed") == [(20,)]

    file = tmp_path / "forestock.toml"
    file.write_text(file.read_text().replace("#sales", "?recent=all#sales"))
    assert sold(forestock.run(tmp_path))[32:36] == [10, 11, 11, 10]
    with pytest.raises(InputError, match="also an input"):
        forestock.run(tmp_path, out=f"{shop.url}?replace=yes#stock")
    assert not any(b"s3cret" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


@pytest.mark.parametrize("shop", ["sqlite"], indirect=True)
def test_approved_orders_go_back_and_no_page_names_a_database(shop, tmp_path):
    workspace_of(shop, tmp_path)
    columns = 'product TEXT, start DATE, "end" DATE, percent INTEGER, reason TEXT, name TEXT'
    overrides = shop.fill("changes", columns, [("007", DAYS[63], DAYS[63], 300, "fair", "planner")])
    settings = tmp_path / "forestock.toml"
    settings.write_text(f'{settings.read_text()}\noverrides = "{overrides}"')
    result = forestock.run(tmp_path, approved=f"{shop.url}#purchases")
    assert result.forecast["mean"].sum() == pytest.approx(100)
    assert shop("SELECT * FROM purchases") == []

    visitor = Visitor(tmp_path)
    assert decide(visitor, "approve-all", series=0).status == 200
    for _ in range(2):
        forestock.run(tmp_path, only="orders", approved=f"{shop.url}#purchases")
        assert shop("SELECT product, quantity, status FROM purchases") == [("007", 100 - 5, "approved")]

    before = settings.read_text()
    query = f"{shop.url}#SELECT * FROM purchases"
    assert visitor.send("/start/settings", sales=query, stock=query, drivers=query).status == 200
    assert settings.read_text() == before
    assert "#sales" in visitor.ask("/start").text


def test_scripts_are_served_as_scripts_whatever_the_system_says(tmp_path):
    mimetypes.add_type("text/plain", ".js")  # as many a Windows registry has it
    assert Visitor(tmp_path).ask("/static/app.js").headers["content-type"].startswith("text/javascript")


def test_a_password_may_not_stand_in_the_settings(tmp_path):
    (tmp_path / "forestock.toml").write_text('sales = "postgresql://ann:s3cret@127.0.0.1:1/shop#sales"')
    with pytest.raises(InputError, match="A password is written out") as refusal:
        forestock.run(tmp_path)
    assert "s3cret" not in str(refusal.value)
