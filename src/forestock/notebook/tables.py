"""The table that a notebook shows of each result, with the notes beneath it."""

from typing import Any

import polars as pl

from forestock.pipeline.backtest_result import BacktestResult
from forestock.pipeline.explaining import Explanation
from forestock.pipeline.forecast_result import ForecastResult
from forestock.pipeline.planning import Plan
from forestock.pipeline.scenarios import WhatIf
from forestock.views.orders import brief
from forestock.views.page import templates

SHOWN_ROWS = 10


def shown_table(result: Any) -> pl.DataFrame:
    match result:
        case ForecastResult():
            return result.table_tasks()[0]()  # of a large job, only the first part is read
        case BacktestResult():
            return result.scores()
        case Plan():
            return brief(result.table)
        case Explanation() | WhatIf():
            return result.totals()
    table: pl.DataFrame = result.table
    return table


def as_html(result: Any, table: pl.DataFrame) -> str:
    page = templates("forestock.notebook").get_template("result.html")
    return page.render(table=table.head(SHOWN_ROWS), is_cut=len(table) > SHOWN_ROWS, notes=result.notes)
