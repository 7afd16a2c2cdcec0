"""The series that deserve a look, most volume first."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from forestock.arrays import divide, filled, mean
from forestock.demand.distribution import Forecast
from forestock.demand.panel import Panel
from forestock.language import t, translated
from forestock.messages import count
from forestock.views.text import number


def worth_a_look(history: Panel, forecast: Forecast, most: int = 12) -> pl.DataFrame:
    grain, horizon, every = history.grain, history.horizon, history.calendar.every
    lately = max(horizon, grain.windows[3])
    ahead = forecast.mean.sum(1)
    open_ahead = horizon if history.closed is None else (~history.closed[:, history.length :]).sum(1)
    before = filled(mean(history.sales[:, -lately:])) * open_ahead
    usual = filled(mean(history.sales[:, -grain.block - lately : -lately])) if history.length > lately else before * 0
    quiet = (history.sales > 0)[:, ::-1].argmax(1)
    out = np.zeros(len(history), int) if history.sold_out is None else history.sold_out[:, -lately:].sum(1)
    change = divide(ahead, before, 1) - 1
    selling = filled(mean((history.sales[:, -grain.year :] > 0).astype(np.float32)))
    reasons: list[tuple[Any, Any, Callable[[int], str]]] = [  # the first that applies is given
        (
            history.short() & (ahead > 0),
            ahead,
            lambda i: t("New, with little history: the forecast leans on similar series."),
        ),
        (
            (quiet >= 3) & (quiet * selling > 5) & (usual > 0),
            usual * horizon,
            lambda i: t("No sale for {}. Out of stock, or delisted?", translated(count(quiet[i], every))),
        ),
        (
            out >= max(2, lately // 10),
            out * ahead / horizon,
            lambda i: t(
                "Out of stock in {} of the last {}; the forecast is of demand.",
                out[i],
                translated(count(lately, every)),
            ),
        ),
        (
            (np.abs(change) > 0.25) & (np.abs(ahead - before) > 3 * np.sqrt(before)),
            np.abs(ahead - before),
            lambda i: t("{} on its recent rate of {}.", f"{change[i]:+.0%}", number(float(before[i]))),
        ),
    ]
    stake = np.select([applies for applies, _, _ in reasons], [size for _, size, _ in reasons], 0)
    chosen = [i for i in np.argsort(-stake, kind="stable")[:most] if stake[i] > 0]
    why = [next(words(i) for applies, _, words in reasons if applies[i]) for i in chosen]
    names = history.names(np.array(chosen, int))
    return pl.DataFrame(
        {"series": names, "forecast": ahead[chosen].astype(float), "why": why}, schema_overrides={"series": pl.String}
    )
