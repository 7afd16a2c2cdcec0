"""In a real browser: what is typed is saved as it is made, and the page shows figures for it."""

import re
import shutil

import polars as pl
import pytest
from helpers import day, poisson, sales_of
from playwright.sync_api import expect
from workspaces import Visitor, decide, lay, serving

import forestock
from forestock.workspace import Workspace, settings
from forestock.workspace.tasks import working

expect.set_options(timeout=60_000)
PRODUCTS = 30  # more than fit on a page


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Weekly sales in two cities, with one scored week."""
    folder = tmp_path_factory.mktemp("workspace")
    one_city = sales_of(poisson(150, PRODUCTS // 2, 21), every="1w")
    sales = pl.concat(one_city.with_columns(store=pl.lit(store)) for store in ("harbour", "market"))
    products = one_city.select("product").unique(maintain_order=True).with_row_index()
    products = products.select(
        "product",
        name=pl.format("Extraordinarily fine tea {}", "index"),
        category=pl.format("kind {}", pl.col("index") % 2),
    )
    pl.DataFrame({"store": ["harbour", "market"], "city": ["Kiel", "Bonn"]}).write_csv(folder / "stores.csv")
    products.write_csv(folder / "named.csv")
    tables = {"stock": sales.select("store", "product").unique().with_columns(on_hand=160), "drivers": None}
    tables |= {"attributes": ["named.csv", "stores.csv"], "model": "ets", "horizon": 6, "lead_time": 1, "review": 1}
    for weeks in (20, 21):
        forestock.run(lay(folder, sales=sales.filter(pl.col("date") < day(7 * weeks)), **tables))
    kept = shutil.copytree(folder, tmp_path_factory.mktemp("kept") / "workspace")
    with serving(folder) as server:
        yield server, folder, kept


@pytest.fixture
def folder(served):
    """Whatever a test decides or sets is put back afterwards."""
    server, folder, kept = served
    yield folder
    for name in ("decisions.sqlite", "forestock.toml"):
        shutil.copy(kept / name, folder / name)
    server.ask("/")


@pytest.fixture
def page(served, folder, browser):
    with browser.new_context(base_url=f"http://{served[0].address}") as context:
        context.add_init_script("localStorage.setItem('name', 'second')")
        page = context.new_page()
        page.set_default_timeout(60_000)
        errors = []
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto("/orders")
        yield page
    assert not errors


def quantity(page, place=0):
    return page.locator(".quantity").nth(place)


def series_of(field):
    return int(field.get_attribute("name").partition(".")[2])


def saved(folder, series):
    return (
        Visitor(folder)
        .ask("/orders/line", {"run": 2, "series": series})
        .text.partition("with an order of ")[2]
        .partition("<")[0]
    )


def approved(folder):
    return pl.read_csv(Visitor(folder).ask("/purchases/download", {"format": "csv"}).body)["quantity"].to_list()


def test_an_edit_survives_the_next_page_and_is_what_approve_all_approves(page, folder):
    quantity(page).fill("12")
    page.get_by_role("link", name="Next").click()
    page.wait_for_url("**page=2*")
    page.get_by_role("button", name=f"Approve all {PRODUCTS}").click()
    expect(page.locator("#toast")).to_have_text(f"{PRODUCTS} lines approved.")
    assert len(approved(folder)) == PRODUCTS and min(approved(folder)) == 12


def test_enter_saves_with_why_open_and_the_risk_is_that_of_the_quantity(page, folder):
    row = page.locator("#decide tbody tr").first
    risk = row.locator("[id^=risk]")
    without = int(re.search(r"(\d+)% without", row.inner_text())[1])
    assert int(risk.inner_text().rstrip("%")) < 50 and without > 95
    row.get_by_role("button", name="Why").click()
    quantity(page).fill("0")
    page.keyboard.press("Enter")

    expect(page.locator(".detail")).to_contain_text("with an order of 0")
    assert int(risk.inner_text().rstrip("%")) == pytest.approx(without, abs=2)
    assert saved(folder, series_of(quantity(page))) == "0"
    shown = risk.inner_text()
    page.reload()
    assert risk.inner_text() == shown


def test_an_absurd_quantity_is_asked_about_and_a_refusal_goes_with_its_cause(page, folder):
    series = series_of(quantity(page))
    proposed = saved(folder, series)
    quantity(page).fill("99,999,999,999")
    page.get_by_role("button", name="Approve ticked").click()
    expect(page.locator("[data-refusal]")).to_contain_text("is far more than")
    assert saved(folder, series) == proposed

    quantity(page).fill("50000")
    expect(page.locator("[data-refusal]")).to_have_count(0)
    page.keyboard.press("Tab")
    page.get_by_role("button", name="It is right").click()
    expect(page.locator(f"#remarks-{series}")).to_contain_text("Edited")
    assert saved(folder, series) == "50,000"


def test_after_a_clash_theirs_stands_beside_mine_and_mine_can_still_be_saved(page, folder):
    first, second = (series_of(quantity(page, place)) for place in (0, 1))
    assert decide(Visitor(folder, "first"), "edit", 120, series=first).status == 200
    quantity(page).fill("60")
    page.keyboard.press("ArrowDown")
    page.keyboard.type("77")
    page.keyboard.press("Tab")

    expect(page.locator(f"#remarks-{second}")).to_contain_text("Edited")
    page.reload()
    expect(page.locator("#clashes")).to_contain_text("first has made it 120 (edited). Yours, 60, is not saved.")
    assert [saved(folder, series) for series in (first, second)] == ["120", "77"]
    page.get_by_role("button", name="Use mine").click()
    expect(page.locator("#toast")).to_have_text("1 line saved.")
    assert saved(folder, first) == "60" and page.inner_text("#clashes") == ""


def test_settings_are_saved_as_typed_and_run_now_has_them(page, folder):
    space = Workspace(folder)
    page.goto("/start")
    settings.change(space, {"country": "FR"})
    for name, typed in {
        "service_level": "95%",
        "holding_cost": "0,05 ",
        "shortage_cost": "0,95",
        "country": "DE",
    }.items():
        page.fill(f"#set-{name}", typed)
    page.fill("#set-budget", "1 500")
    expect(page.locator("#clashes")).to_contain_text("Someone has made it “FR”. Yours, “DE”, is not saved.")

    with working(space, "run"), page.expect_navigation():  # the run itself is not the point
        page.get_by_role("button", name="Run now").click()
    written = settings.read(space)
    assert [written[name] for name in ("service_level", "shortage_cost", "budget", "country")] == [
        0.95,
        0.95,
        1500,
        "FR",
    ]
    page.fill("#set-service_level", "95")
    page.keyboard.press("Tab")
    expect(page.locator("[data-refusal]")).to_contain_text("“Service level” cannot be 95")


def test_after_an_override_explore_says_that_its_order_is_out_of_date_and_the_second_is_told(page, folder, served):
    def override():
        page.fill("#override [name=amount]", "50%")
        page.fill("#override [name=reason]", "a fair")
        page.get_by_role("button", name="Save override").click()

    with working(Workspace(folder), "plan"):
        page.goto("/explore?at.store=harbour&at.product=item 001")
        override()
        expect(page.locator("main")).to_contain_text("the orders are being planned again")
        expect(page.locator(".card", has_text="Order to review").locator("strong")).to_have_text("…")
        page.goto("/explore?at.category=kind 1&at.product=item 001&at.city=Kiel")
        override()
        page.get_by_role("button", name="Replace it with mine").click()
        expect(page.locator("#toast")).to_contain_text("The override is saved")
        assert page.locator("#override tbody tr").count() == 1
        shutil.copy(served[2] / "decisions.sqlite", folder)  # before any planning can begin


def test_products_have_their_names_and_come_before_cities_and_one_week_has_one_tick(page):
    assert "Extraordinarily fine tea" in page.inner_text("#decide tbody tr")
    page.goto("/explore?at.category=kind 1")
    assert page.inner_text("#below th") == "product"
    assert re.fullmatch(r"item \d+ Extraordinarily fine tea \d+", page.inner_text("#below td"))
    page.goto("/")
    page.wait_for_selector("body[data-drawn]")
    assert page.locator("#accuracy .xtick text").all_text_contents() == [str(day(7 * 20))]


BROKEN_WORDS = """() => [...document.querySelectorAll("td, th")].flatMap(cell => {
  const texts = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT), broken = [];
  while (texts.nextNode()) for (const word of texts.currentNode.data.matchAll(/\\w+/g)) {
    const range = new Range();
    range.setStart(texts.currentNode, word.index);
    range.setEnd(texts.currentNode, word.index + word[0].length);
    if (range.getClientRects().length > 1) broken.push(word[0]);
  }
  return broken;
})"""


def test_on_a_phone_no_word_breaks_and_no_page_is_wider_than_the_screen(page, folder):
    decide(Visitor(folder), "approve", series=series_of(quantity(page)))
    page.set_viewport_size({"width": 390, "height": 800})
    for path in ("/start", "/", "/explore", "/overrides", "/orders", "/purchases", "/purchases/order?number=1"):
        page.goto(path)
        assert page.evaluate(BROKEN_WORDS) == [], path
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, path


def test_a_purchase_order_is_sent_partly_received_and_printed_without_its_controls(page, folder, served):
    decide(Visitor(folder), "approve", 100, series=series_of(quantity(page)))
    page.goto("/purchases/order?number=1")
    page.get_by_role("button", name="Mark as sent").click()
    expect(page.locator("#order .badge")).to_have_text("sent")
    with working(Workspace(folder), "plan"):
        quantity(page).fill("40")
        page.get_by_role("button", name="Receive ticked").click()
        expect(page.locator("#order .badge")).to_have_text("partly received")
        assert quantity(page).input_value() == "60"
        page.emulate_media(media="print")
        printed = page.inner_text("body")
        assert all(part in printed for part in ("FS-000001", "Extraordinarily fine tea", "100"))
        assert not any(part in printed for part in ("Receive", "History", "Overview"))
        shutil.copy(served[2] / "decisions.sqlite", folder)  # before any planning can begin
