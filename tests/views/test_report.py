"""The pages, in a real browser."""

import re

import numpy as np
import pytest
from helpers import poisson, sales_of
from workspaces import HOSTILE, TERMS, chain

import forestock


@pytest.fixture(scope="module")
def sales():
    stopped = np.r_[poisson(40, 190), np.zeros(10)]
    return sales_of({HOSTILE: poisson(90, 200), "汽油": poisson(50, 200), "stopped": stopped, "new": [5, 6]})


def test_the_forecast_report(visit, sales, tmp_path):
    result = forestock.forecast(sales, horizon=14, report=tmp_path / "report.html")
    page = visit(tmp_path / "report.html")

    assert f"{result.table['mean'].sum():,.0f}" in page.inner_text(".cards")
    assert page.locator("#top figcaption").first.inner_text().startswith(HOSTILE)
    assert "stopped" in page.inner_text("#look") and "No sale for 10 days" in page.inner_text("#look")
    assert "seasonal-naive" in page.inner_text("#accuracy")
    assert "--horizon" in page.inner_text("#assumptions")
    drawn = page.evaluate("document.querySelector('#top .chart').data.find(trace => trace.name == 'Forecast').y")
    assert drawn == pytest.approx(result.table.filter(product=HOSTILE)["mean"].to_list(), rel=1e-3)
    page.set_viewport_size({"width": 420, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 420")


def test_a_history_too_short_to_test_still_gets_a_report(visit, tmp_path):
    forestock.forecast(sales_of([[4, 5, 6]]), report=tmp_path / "report.html")
    assert "too short" in visit(tmp_path / "report.html").inner_text("#accuracy")


def test_the_backtest_report(visit, sales, tmp_path):
    forestock.backtest(sales, horizon=7, models="ets", by="product", report=tmp_path / "report.html")
    assert HOSTILE in visit(tmp_path / "report.html").inner_text("main")


def test_the_inspection_report(visit, sales, tmp_path):
    forestock.inspect(sales, report=tmp_path / "report.html")
    page = visit(tmp_path / "report.html")
    assert "where its level changed" in page.inner_text("#kinds")
    assert HOSTILE in page.inner_text("#largest")


def test_the_explanation_report(visit, sales, tmp_path):
    forestock.explain(sales.filter(sales["date"] < sales["date"].max()), out=tmp_path / "before.csv")
    result = forestock.explain(
        sales, where={"product": HOSTILE}, against=tmp_path / "before.csv", report=tmp_path / "report.html"
    )
    page = visit(tmp_path / "report.html")
    assert HOSTILE in page.inner_text("h1")
    assert page.evaluate("document.querySelector('#parts .chart').data[0].x") == result.totals()["part"].to_list()
    assert "earlier" in page.inner_text("#difference")


def test_the_neighbourhood_report(visit, sales, tmp_path):
    forestock.graph_build(sales.with_columns(station=sales["date"].dt.weekday()), out=tmp_path / "graph")
    forestock.graph_query(tmp_path / "graph", about=f"Product:{HOSTILE}", report=tmp_path / "report.html")
    page = visit(tmp_path / "report.html")
    assert HOSTILE in page.inner_text("h1")
    assert page.locator(".chart .point").count() == 1 + 10 + 7  # itself, ten transactions, and their stations


@pytest.mark.parametrize("job", ["forecast", "backtest", "inspect", "explain", "plan", "replay"])
def test_a_report_in_chinese_has_no_english_left(job, tmp_path):
    sales, stock = (chain()[name].filter(product="汽油").with_columns(product=7) for name in ("sales", "stock"))
    options = {"backtest": {"models": "ets"}, "inspect": {}}.get(job, {"model": "ets"})
    options |= TERMS | {"stock": stock} if job in ("plan", "replay") else {}
    getattr(forestock, job)(sales, language="zh", report=tmp_path / "report.html", **options)

    page = (tmp_path / "report.html").read_text("utf-8").partition("</main>")[0]
    labels = re.findall(r'"(?:name|text)": "(.*?)"', page)  # of the charts
    shown = re.sub(r"(?s)<(script|style|code).*?</\1>|<.*?>|\\u....", " ", " ".join([page, *labels]))
    ours = "forestock ets seasonal naive best abc mae rmse mape smape wmape mase"
    assert set(re.findall("[a-z]{2,}", shown.lower())) <= {*ours.split(), "north", "south", *sales.columns}
    assert 'lang="zh-Hans"' in page
