"""The forecast's report."""

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from forestock.demand.backtest import cutoffs, sees_ahead
from forestock.demand.diagnosis.describe import classify, level_changes, seasonality
from forestock.demand.hierarchy import find_levels, forecast_levels
from forestock.demand.paths import over_time
from forestock.demand.registry import lookup
from forestock.jobs import backtest
from forestock.language import translated
from forestock.messages import InputError, Progress, count
from forestock.options import File
from forestock.scores import DECILES
from forestock.views import charts, text
from forestock.views.attention import worth_a_look
from forestock.views.backtest import accuracy
from forestock.views.inspect import kinds
from forestock.views.page import write_page

if TYPE_CHECKING:
    from forestock.jobs.forecast import ForecastResult

TOP = 8


def write_report(result: "ForecastResult", path: File, progress: Progress) -> None:
    read, history, leaves, options = result.sales, result.history, result.distribution, result.options
    panel = read.panel
    checked = None
    with suppress(InputError):  # too short a history to test on, which the page says
        cuts = cutoffs(panel, history.horizon, None, most=2)
        settings = options | {"quantiles": DECILES}
        fair = replace(read, panel=panel.without_graph()) if sees_ahead(panel, cuts[0]) else read
        tested = backtest.run(
            fair, [result.model], history.horizon, cuts, settings, lambda doing, done: progress(doing, 0.9 + done / 10)
        )
        checked = accuracy(tested)
    total = leaves
    if len(history) > 1:
        _, (total,) = forecast_levels(
            history,
            leaves,
            find_levels(history, ["total"]),
            lookup(result.model, options),
            "bottom-up",
            options.get("seed", 0),
        )
    low, high = over_time(total).quantiles([0.1, 0.9])[0, 0]
    volume, sold = leaves.mean.sum(1), panel.sales[:, -history.length :]
    top = np.argsort(-volume, kind="stable")[: TOP if len(history) > 1 else 0]
    sold_out = [None] * len(history) if history.sold_out is None else history.sold_out
    fans = [charts.fan(history, sold[i], leaves.take(slice(i, i + 1)), sold_out[i]) for i in top]
    all_sold = np.where(np.isnan(sold).all(0), np.nan, np.nansum(sold, 0))
    seasons = seasonality(history)
    write_page(
        "forecast.html",
        path,
        source=result.sales.name,
        notes=result.notes,
        first=history.calendar.show(history.length),
        last=history.calendar.show(history.length + history.horizon - 1),
        span=translated(count(history.horizon, history.calendar.every)),
        series=len(history),
        total=float(volume.sum(dtype=float)),
        low=float(low),
        high=float(high),
        before=text.recent_total(history),
        total_chart=charts.fan(history, all_sold, total, height=330, showlegend=True),
        top=list(zip(history.names(top), volume[top].tolist(), fans, strict=True)),
        accuracy=checked,
        kinds=kinds(history, classify(history, seasons.seasonal), seasons, level_changes(history)),
        look=worth_a_look(history, leaves),
    )
