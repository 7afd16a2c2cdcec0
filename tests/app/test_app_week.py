"""A planner's whole week in a real browser, from an empty folder to the next run."""

import re

import polars as pl
import pytest
from helpers import day
from workspaces import HOSTILE, LENGTH, TERMS, TODAY, chain, chromium, serving, watched


class Planner:
    def __init__(self, page, server, files):
        self.page, self.server, self.files = page, server, files

    def after(self, action):
        """Does something that loads a page anew, and waits until that page will not replace itself.

        A navigation is no sign of this: the old page may only have changed its address, and the new one loads anew
        when its work ends.
        """
        self.page.evaluate("document.body.dataset.old = 'yes'")
        action()
        self.page.wait_for_selector("body[data-drawn]:not([data-old]):not(:has([data-task]))")
        self.page.wait_for_load_state()

    def press(self, name, within="body"):
        self.after(self.page.locator(within).get_by_role("button", name=name, exact=True).first.click)

    def go(self, name, within="aside"):
        self.after(self.page.locator(within).get_by_role("link", name=name, exact=True).first.click)
        assert self.page.evaluate("window.ran") is None
        assert self.page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    def drop(self, place, name, table):
        table.write_csv(self.files / name)
        self.after(lambda: self.page.set_input_files(f"{place} [type=file]", self.files / name))

    def bring(self, place, name, table):
        self.drop(place, name, table)
        self.press("Take it in")

    def sees(self, text, within="main"):
        self.page.locator(within).get_by_text(text).first.wait_for()

    def figure(self, card):
        return float(re.sub("[,%]", "", self.page.locator(".card", has_text=card).locator("strong").inner_text()))


@pytest.fixture
def planner(tmp_path):
    (folder := tmp_path / "workspace").mkdir()
    with serving(folder) as server, chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        faults = watched(page, f"http://{server.address}/")
        page.goto(f"http://{server.address}/")
        yield Planner(page, server, tmp_path)
    assert not faults


@pytest.mark.slow
def test_the_whole_week(planner):
    page, tables = planner.page, chain()

    # 1. Load the files. The quantity cannot be told from the headers, and the planner says which it is.
    def unclear(sales):
        return sales.rename({"quantity": "shifted"}).with_columns(spoilt=1)

    planner.bring("#stock", "stock.csv", tables["stock"])
    planner.bring("#drivers", "prices.csv", tables["prices"])
    planner.drop("#sales", "sales.csv", unclear(tables["sales"]))
    planner.sees("It is not clear which column is the quantity")
    planner.after(lambda: page.get_by_label("shifted").select_option("quantity"))
    planner.press("Take it in")
    page.get_by_text("More settings").click()
    for name, value in (TERMS | {"model": "ets+drivers"}).items():
        page.fill(f"#set-{name}", str(value))
    planner.press("Check again")
    planner.sees("6 series, by store and product.")
    planner.press("Run now")
    planner.sees("Run 1 is up to date.")

    # 6. Search by keyboard, and try a price.
    page.keyboard.press("/")
    page.keyboard.type("north tea")
    planner.after(lambda: page.keyboard.press("Enter"))
    planner.go("north / tea", "#found")
    untouched, proposed = planner.figure("Expected over"), planner.figure("Order to review")
    page.get_by_role("button", name="Try it").click()
    assert float(page.inner_text("#outcome strong").rstrip("%")) == pytest.approx(100 * (0.9**-2 - 1), abs=5)

    # 5. An override needs a name; it can be undone, and it flows into the orders.
    def override(units):
        page.select_option("#override [name=kind]", "add")
        page.fill("#override [name=amount]", str(units))
        page.fill("#override [name=reason]", HOSTILE)

    override(9000)
    page.get_by_role("button", name="Save override").click()
    assert page.evaluate("document.activeElement.id") == "who"
    page.keyboard.type("planner")
    planner.press("Save override")
    planner.press("Undo")
    assert planner.figure("Expected over") == untouched
    override(120)
    planner.after(lambda: page.keyboard.press("Enter"))
    assert planner.figure("Expected over") == pytest.approx(untouched + 120, abs=1)

    # 7. Review, edit, approve and download.
    planner.go("Orders")
    assert page.locator(".notice").count() == 0
    line = page.locator("tr", has_text="north / tea")
    assert float(line.locator(".quantity").input_value()) > proposed + 20
    line.get_by_role("button", name="Why").press("Enter")
    planner.sees("When it will arrive")
    page.wait_for_function("() => document.querySelectorAll('.detail .js-plotly-plot').length == 2")
    arrival = page.evaluate("document.querySelectorAll('.detail .chart')[1].data[0]")
    assert dict(zip(arrival["x"], arrival["y"], strict=True))[str(day(LENGTH + 10))] == 1
    line.locator(".quantity").fill("480")
    page.keyboard.press("Tab")
    planner.sees("with an order of 480")
    planner.press("Approve ticked")
    assert page.inner_text("#toast") == "1 line approved."
    with page.expect_download() as download:
        page.locator("#suppliers tr", has_text="Leaf & Co").get_by_text("CSV").click()
    assert pl.read_csv(download.value.path()).rows() == [
        ("north", "tea", "Leaf & Co", 480, str(TODAY), str(day(LENGTH + 10)), "FS-000001", "approved", 0)
    ]

    # A week later, with a launch to plan.
    planner.go("Start")
    page.fill("#launches [name=product]", "green tea")
    page.fill("#launches [name=day]", str(day(LENGTH + 10)))
    page.fill("#launches [name=like]", "tea")
    page.check("#launches [name=replaces]")
    planner.press("Add")
    planner.sees("with a launch date and no sales yet")
    newer = chain(LENGTH + 7)["sales"].filter(pl.col("date") >= TODAY)
    planner.bring("#sales", "sales.csv", unclear(newer))
    planner.sees("91 days")
    planner.press("Run now")
    planner.sees("Run 2 is up to date.")
    planner.sees("1 approved order counted as open: north / tea.")

    # 2 and 3. Last week's accuracy, and the exceptions.
    planner.go("Overview")
    model, overridden, naive = (float(page.inner_text(f"#accuracy td:nth-child({n})").rstrip("%")) for n in (3, 4, 5))
    assert model < naive and model < overridden
    stakes = [float(cell.replace(",", "")) for cell in page.locator("#exceptions td.number b").all_inner_texts()]
    assert len(stakes) > 1 and stakes == sorted(stakes, reverse=True)

    # 5 again: the override did harm.
    planner.go("Overrides")
    assert planner.figure("Value added by overrides") < 0 and HOSTILE in page.inner_text("#list")

    # 4. Why it changed, from the total down; the approved order is open, once.
    planner.go("Explore")
    assert {HOSTILE, "green tea"} < set(page.locator("#below td:first-child").all_inner_texts())
    planner.go("tea", "#below")
    planner.go("north", "#below")
    moved = page.evaluate("document.querySelector('#moved .chart').data[0]")
    assert (moved["y"][0], moved["y"][-1]) == ("Run 1", "Run 2")
    assert sum(moved["x"][:-1]) == pytest.approx(moved["x"][-1], rel=1e-3)
    assert "480 on order" in page.inner_text(".cards")

    # 8. The replay, in money; and in Chinese.
    planner.go("Replay")
    page.fill("[name=rounds]", "4")
    planner.press("Replay")
    planner.sees("against the better rule")
    assert min(planner.figure(policy) for policy in ("forestock", "days of cover", "safety stock")) > 0
    planner.go("简体中文")
    planner.go("订货")
    assert "已批准" in page.inner_text("#lines")
    planner.go("采购订单")
    planner.go("FS-000001", "main")
    assert "480" in page.inner_text("#order")
