"""The charts of a level: its history and forecast, the reasons for it, and why it has moved."""

import numpy as np

from forestock.arrays import Floats, Ints
from forestock.demand.distribution import Forecast
from forestock.demand.explanation import BASELINE
from forestock.language import t, word
from forestock.views import charts
from forestock.workspace.facts import WHOLE
from forestock.workspace.runs import EXACT, Run


def ahead_of(run: Run) -> list[str]:
    return charts.days(run.history.calendar.dates(run.history.length + np.arange(run.history.horizon)))


def fan_chart(
    run: Run, members: Ints, forecast: Forecast, recent: Floats, base: Floats, earlier: Floats | None
) -> charts.Chart:
    history, ahead = run.history, ahead_of(run)
    sales = np.where(run.facts["recent_known"], recent, np.nan)
    if len(members) <= EXACT:
        sold = run.facts["sold"][members]
        sales = np.where(np.isnan(sold).all(0), np.nan, np.nansum(sold, 0))
    sold_out = history.sold_out[members[0]] if history.sold_out is not None and len(members) == 1 else None
    dates = charts.days(history.calendar.dates(np.arange(history.length - len(sales), history.length))) + ahead
    figure = charts.fan(history, sales, forecast, sold_out, len(sales), height=340, showlegend=True)
    traces, layout = figure["data"], figure["layout"]
    if not np.allclose(base, forecast.mean[0], 1e-4):
        traces.append(
            charts.line(t("Without overrides"), ahead, base, charts.BLUE)
            | {"line": {"color": charts.BLUE, "dash": "dot", "width": 1.4}}
        )
    if earlier is not None:
        traces.insert(1, charts.line(t("Run {}", run.facts["against"]), ahead[: len(earlier)], earlier, charts.GREY))
    layout["shapes"] = []
    if len(members) <= EXACT:
        layout["shapes"] += _promotions(run, members, dates)
    if len(members) == 1:
        points = run.facts["change_points"]
        own = points[slice(*np.searchsorted(points, np.array([0, history.length]) + members[0] * history.length))]
        marks = charts.uprights(charts.days(history.calendar.dates(own % history.length)))
        layout["shapes"] += _in_legend(marks, t("Level changed"))
    if len(sales) > len(recent):  # all of the history is a click away
        lately = [dates[-len(ahead) - len(recent)], dates[-1]]
        top = np.nanmax(np.r_[sales[-len(recent) :], forecast.quantiles([0.9]).ravel(), base, 1e-3]) * 1.08
        layout["xaxis"] |= {"range": lately}
        layout["yaxis"] |= {"range": [0, top]}
        figure["spans"] = {
            "recent": {"xaxis.range": lately, "yaxis.range": [0, top]},
            "all": {"xaxis.range": [dates[0], dates[-1]], "yaxis.autorange": True},
        }
    return figure


def _in_legend(shapes: list[charts.Chart], name: str) -> list[charts.Chart]:
    return [shape | {"name": name, "legendgroup": name, "showlegend": not n} for n, shape in enumerate(shapes)]


def _promotions(run: Run, members: Ints, dates: list[str]) -> list[charts.Chart]:
    """Shades the periods in which most of these series are promoted."""
    on = np.zeros(len(dates), bool)
    for driver in run.history.drivers.values():
        if driver.role == "promotion":
            on |= (driver.values[driver.row[members], -len(dates) :] > 0).mean(0) > 0.5
    edges = np.flatnonzero(np.diff(on, prepend=False, append=False)).reshape(-1, 2)[-150:]
    times = np.array(dates, "M8[m]")
    half = (times[-1] - times[-2]) // 2
    style = {
        "type": "rect",
        "y0": 0,
        "y1": 1,
        "yref": "paper",
        "layer": "below",
        "line": {"width": 0},
        "fillcolor": "rgba(47,158,110,.15)",
    }
    return _in_legend(
        [style | {"x0": str(times[a] - half), "x1": str(times[b - 1] + half)} for a, b in edges], t("Promotion")
    )


def _steps(parts: dict[str, float], whole: float) -> dict[str, float]:
    """The largest few, in their own order, and the rest together."""
    large = sorted((name for name in parts if abs(parts[name]) > 0.002 * whole), key=lambda name: -abs(parts[name]))[:6]
    steps = {word(name): parts[name] for name in parts if name in large}
    rest = sum(parts[name] for name in parts if name not in large)
    return steps | ({t("all else"): rest} if abs(rest) > 1e-4 * whole else {})


def why_chart(run: Run, members: Ints, overridden: float) -> charts.Chart | None:
    parts = dict(zip(run.facts["parts"], run.sum(run.facts["explained"], members).tolist(), strict=True))
    if WHOLE in parts:
        return None
    total, baseline = sum(parts.values()) + overridden, parts.pop(BASELINE)
    steps = _steps(parts, total) | ({t("overrides"): overridden} if abs(overridden) > 1e-6 * total else {})
    return charts.bridge([word(BASELINE), *steps, word("forecast")], [baseline, *steps.values(), total])


def moved_chart(run: Run, members: Ints, then: float) -> charts.Chart:
    parts = dict(zip(run.facts["moved_parts"], run.sum(run.facts["moved"], members).tolist(), strict=True))
    steps, names = _steps(parts, then), [t("Run {}", number) for number in (run.facts["against"], run.number)]
    return charts.bridge([names[0], *steps, names[1]], [then, *steps.values(), then + sum(parts.values())])
