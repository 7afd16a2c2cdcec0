"""Results as tables and charts, and the example notebook in a real kernel."""

import json
import sys
from datetime import timedelta
from pathlib import Path

import nbformat
import numpy as np
import polars as pl
import pytest
from helpers import day, sales_of
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from nbclient import NotebookClient

import forestock
from forestock import InputError

CHART = "application/vnd.plotly.v1+json"
HOSTILE = "<img src=x onerror=alert(1)>"
SALES = sales_of({HOSTILE: 20 + np.arange(84) % 7, "tea": 5 + np.arange(84) % 7})
NAIVE = {"model": "seasonal-naive"}
TERMS = {"lead_time": 1, "review": 7, "service_level": 0.9, **NAIVE}
STOCK = pl.DataFrame({"product": [HOSTILE, "tea"], "on_hand": [10, 200]})
LEGS = pl.DataFrame(
    [(f"s{n}", "a", "b", day(n), day(n) + timedelta(2 + n % 3)) for n in range(120)],
    ["shipment", "origin", "destination", "departed", "arrived"],
    orient="row",
)
IS_CHEAP = pl.int_range(pl.len()) % 5 == 0
PRICED = SALES.with_columns(pl.col("quantity") * (1 + IS_CHEAP), price=2.0 - IS_CHEAP)
JOBS = {
    "forecast": lambda: forestock.forecast(SALES, **NAIVE),
    "backtest": lambda: forestock.backtest(SALES, models="seasonal-naive", horizon=7),
    "inspect": lambda: forestock.inspect(SALES),
    "explain": lambda: forestock.explain(SALES, horizon=3, preset="fast"),
    "what_if": lambda: forestock.what_if(
        PRICED, scenario=pl.DataFrame({"date": [day(84)], "price": 1.0}), known="price", horizon=3, preset="fast"
    ),
    "plan": lambda: forestock.plan(SALES, stock=STOCK, **TERMS),
    "replay": lambda: forestock.replay(SALES, rounds=3, **TERMS),
    "transit_predict": lambda: forestock.transit_predict(
        LEGS.tail(2).drop("arrived"), load=forestock.transit_fit(LEGS.head(100), model="history")
    ),
    "transit_backtest": lambda: forestock.transit_backtest(LEGS, models="history"),
}


def shown(result):
    InteractiveShell.instance()
    with capture_output() as captured:
        result._ipython_display_()
    InteractiveShell.clear_instance()
    return {kind: content for output in captured.outputs for kind, content in output.data.items()}


@pytest.mark.parametrize("job", JOBS)
def test_every_result_is_a_table_a_chart_and_a_pandas_frame(job):
    result = JOBS[job]()
    output = shown(result)
    assert "<td>" in output["text/html"] and "What was assumed" in output["text/html"]
    assert output[CHART]["data"][0]["x"]
    assert "<img" not in output["text/html"] + json.dumps(output[CHART])
    assert result.to_pandas().shape == result.table.shape


def test_a_forecasts_chart_has_its_figures():
    result = forestock.forecast(SALES, horizon=7, language="zh", **NAIVE)
    total, tea = result.plot(), result.plot(product="tea")
    assert total.data[0].y[-7:] == total.data[1].y == tuple(25 + 2 * np.arange(7))
    assert tea.data[0].y[-7:] == tea.data[-1].y == tuple(5 + np.arange(7))
    assert (tea.data[-1].x[0], tea.data[-1].name) == (str(day(84)), "预测")
    with pytest.raises(InputError, match='Did you mean "tea"'):
        result.plot(product="tee")


def test_a_plans_chart_is_of_the_chosen_line():
    chart = JOBS["plan"]().plot(product="tea")
    assert chart.layout.title.text == "tea"
    assert chart.data[-1].y[0] == pytest.approx(195, abs=5)


@pytest.mark.slow
def test_the_example_notebook_runs(tmp_path, monkeypatch):
    # A kernel of this very Python, whichever others the machine has.
    kernel = tmp_path / "kernels" / "python3"
    kernel.mkdir(parents=True)
    command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    (kernel / "kernel.json").write_text(json.dumps({"argv": command, "display_name": "Python", "language": "python"}))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    notebook = nbformat.read(Path(__file__).parents[2] / "examples" / "pandas.ipynb", 4)
    NotebookClient(notebook, startup_timeout=300, resources={"metadata": {"path": tmp_path}}).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum(CHART in output.get("data", {}) for output in outputs) == 3
    assert sum("text/html" in output.get("data", {}) for output in outputs) >= 4
    assert [output["text"][:20] for output in outputs if "text" in output] == ["42 days and products"]
