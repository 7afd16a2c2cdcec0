"""A forecast in one sentence. The command line needs it, and none of the libraries that a report does."""

from forestock.arrays import Floats
from forestock.demand.panel import Panel
from forestock.messages import span
from forestock.views.text import number


def forecast_headline(history: Panel, sold: Floats, mean: Floats) -> str:
    """`sold` has the total of each of the latest periods, and `mean` the forecast of each series."""
    total = float(mean.sum(dtype=float))
    first, last = first_and_last(history)
    change = ""
    if before := recent_total(sold, history.horizon):
        change = f", {total / before - 1:+.1%} on the last {span(history.horizon, history.calendar.every)}"
    return f"Forecast for {first} to {last}: {number(total)} in all{change}."


def first_and_last(history: Panel) -> tuple[str, str]:
    return history.calendar.show(history.length), history.calendar.show(history.length + history.horizon - 1)


def recent_total(sold: Floats, horizon: int) -> float | None:
    """What sold over as long a time as the horizon, if the history has that much."""
    return float(sold[-horizon:].sum()) if len(sold) >= horizon else None
