"""Charts as plain dicts for plotly.js. Users' text goes in the page around them, or through `label`."""

import math
import re
from collections.abc import Mapping, Sequence
from html import escape
from itertools import cycle
from typing import Any

import numpy as np
import polars as pl

from forestock.arrays import Floats
from forestock.demand.distribution import Forecast
from forestock.demand.panel import Panel
from forestock.language import spoken, t
from forestock.views.text import number, signed

Chart = dict[str, Any]
INK = "#33404d"
BLUE = "#1a6fb5"
ORANGE = "#d9822b"
GREEN = "#2f9e6e"
GREY = "#9aa5b1"
RED = "#c23b3b"
PALETTE = (BLUE, ORANGE, GREEN, "#8459b3", RED, "#7a6a2f")
BAR_HEIGHT = 28  # pixels, with its gap
MOST_MARKERS = 30  # a line of fewer points shows each

# plotly.js names months in English only. The format goes by the distance between ticks, in milliseconds.
_DAY = 86_400_000
_NEARLY_A_MONTH = 2_000_000_000
CHINESE_TICKS = [
    {"dtickrange": [None, _DAY - 1], "value": "%-d日 %H:%M"},
    {"dtickrange": [_DAY, _NEARLY_A_MONTH], "value": "%-m月%-d日"},
    {"dtickrange": [_NEARLY_A_MONTH, None], "value": "%Y年%-m月"},
]


def label(text: object) -> str:
    """plotly.js reads a few HTML tags in labels."""
    return escape(str(text), quote=False)


def values(array: Any) -> list[float | None]:
    """To five digits, which keeps a page small. NaN leaves a gap."""
    return [None if math.isnan(value) else float(f"{value:.5g}") for value in np.asarray(array, float)]


def days(dates: pl.Series) -> list[str]:
    """Dates, or times to the minute."""
    return dates.cast(pl.String).str.slice(0, len("2026-02-01 08:00")).to_list()


def period_labels(history: Panel, start: int, stop: int) -> list[str]:
    return days(history.calendar.dates(np.arange(start, stop)))


def line(name: str, x: Sequence[Any], y: Any, colour: str, **more: Any) -> Chart:
    """One trace. `more` has further attributes of plotly.js's scatter trace."""
    return {
        "name": label(name),
        "x": list(x),
        "y": values(y),
        "mode": "lines",
        "line": {"color": colour, "width": 1.6},
        **more,
    }


def chart(traces: list[Chart], height: int = 230, **changes: Any) -> Chart:
    """A whole figure. `changes` are attributes of plotly.js's layout; one such as `xaxis` is merged with ours."""
    layout: Chart = {
        "height": height,
        "margin": {"l": 48, "r": 12, "t": 8, "b": 30},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
        "showlegend": False,
        "hovermode": "x unified",
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "traceorder": "normal"},
        "xaxis": {"showgrid": False, "linecolor": "#d5dbe1", "automargin": True},
        "yaxis": {
            "gridcolor": "#edf0f3",
            "rangemode": "tozero",
            "zeroline": False,
            "automargin": True,
            "ticklabelstandoff": 5,
            "hoverformat": ",.4~r",
        },
    }
    for name, setting in changes.items():
        layout[name] = layout[name] | setting if isinstance(layout.get(name), dict) else setting
    if "title" in layout["yaxis"]:
        layout["yaxis"]["title"] = {"standoff": 14, **layout["yaxis"]["title"]}
    if spoken() == "zh" and traces:
        layout["xaxis"] |= _chinese_dates(traces[0])
    return {"data": traces, "layout": layout}


def _chinese_dates(trace: Chart) -> Chart:
    """Attributes for the x axis, if that is one of dates."""
    first = str(next(iter(trace.get("x", ())), ""))
    if not re.match(r"\d{4}-\d\d-\d\d", first):
        return {}
    has_time = len(first) > len("2026-02-01")
    return {"tickformatstops": CHINESE_TICKS, "hoverformat": "%Y-%m-%d %H:%M" if has_time else "%Y-%m-%d"}


def fan(
    history: Panel, sales: Floats, forecast: Forecast, sold_out: Any = None, shown: int = 0, **layout: Any
) -> Chart:
    """One series: the last `shown` periods of its sales, then its mean inside the 50% and 80% ranges."""
    shown = shown or min(history.length, max(4 * history.horizon, 36))
    past = period_labels(history, history.length - shown, history.length)
    ahead = period_labels(history, history.length, history.length + history.horizon)
    p10, p25, p75, p90 = forecast.quantiles([0.1, 0.25, 0.75, 0.9])[0].T
    traces = [
        line(t("Sales"), past, sales[-shown:], INK),
        *_band(t("80% range"), ahead, p10, p90, "rgba(26,111,181,.16)", hover="y"),
        *_band(t("50% range"), ahead, p25, p75, "rgba(26,111,181,.22)", hover="skip"),
        line(t("Forecast"), ahead, forecast.mean[0], BLUE, mode="lines" if len(ahead) > 1 else "markers"),
    ]
    if sold_out is not None and sold_out[-shown:].any():
        marks = np.where(sold_out[-shown:], sales[-shown:], np.nan)
        traces.append(line(t("Out of stock"), past, marks, RED, mode="markers", marker={"color": RED, "size": 6}))
    return chart(traces, **layout)


def _band(name: str, x: Sequence[str], low: Floats, high: Floats, colour: str, hover: str) -> list[Chart]:
    """Two unseen lines, the second of which is filled down to the first."""
    unseen = {"line": {"width": 0}, "hoverinfo": hover}
    return [
        line("p10", x, low, BLUE, showlegend=False) | unseen,
        line(name, x, high, BLUE, fill="tonexty", fillcolor=colour) | unseen,
    ]


def uprights(dates: Sequence[str]) -> list[Chart]:
    """Shapes that mark these dates."""
    style = {"type": "line", "y0": 0, "y1": 1, "yref": "paper", "line": {"color": ORANGE, "dash": "dash", "width": 1.5}}
    return [style | {"x0": day, "x1": day} for day in dates]


def lines(x: Sequence[Any], series: Mapping[str, Any], muted: str = "", **layout: Any) -> Chart:
    """A line for each name. The `muted` one is grey."""
    colours = cycle(PALETTE)
    mode = "lines+markers" if len(x) < MOST_MARKERS else "lines"
    traces = [line(name, x, y, GREY if name == muted else next(colours), mode=mode) for name, y in series.items()]
    return chart(traces, showlegend=True, **layout)


def bars(names: Sequence[str], sizes: Any, style: str) -> Chart:
    """Lying bars, the first at the top. `style` is the d3 format of the axis."""
    trace = {
        "type": "bar",
        "orientation": "h",
        "y": [label(name) for name in names],
        "x": values(sizes),
        "marker": {"color": BLUE},
    }
    return chart(
        [trace],
        height=50 + BAR_HEIGHT * len(names),
        hovermode="y",
        xaxis={"tickformat": style},
        yaxis={"autorange": "reversed", "type": "category"},
    )


def stacked(names: Sequence[str], parts: Mapping[str, Any], height: int = 360) -> Chart:
    """A standing bar for each name. Each part has a size for each bar."""
    x = [label(name) for name in names]
    traces = [
        {"type": "bar", "name": label(part), "x": x, "y": values(sizes), "marker": {"color": colour}}
        for (part, sizes), colour in zip(parts.items(), PALETTE, strict=False)
    ]
    return chart(traces, height, barmode="stack", bargap=0.45, showlegend=True)


def waterfall(names: Sequence[str], steps: Sequence[float]) -> Chart:
    """From the first value, by the steps between, to the last."""
    return chart([_waterfall_trace(names, steps)], height=340, xaxis={"type": "category"}, margin={"t": 24})


def _waterfall_trace(names: Sequence[str], steps: Sequence[float]) -> Chart:
    first, *between, last = steps
    return {
        "type": "waterfall",
        "x": [label(name) for name in names],
        "y": values(steps),
        "measure": ["absolute", *("relative" for _ in between), "total"],
        "text": [number(first), *map(signed, between), number(last)],
        "textposition": "outside",
        "cliponaxis": False,
        "hoverinfo": "skip",
        "connector": {"line": {"color": GREY, "width": 1}},
        "increasing": {"marker": {"color": GREEN}},
        "decreasing": {"marker": {"color": ORANGE}},
        "totals": {"marker": {"color": BLUE}},
    }


def bridge(names: Sequence[str], steps: Sequence[float]) -> Chart:
    """A waterfall on its side, for a narrow place. It starts near its lowest level, or small steps would not show."""
    trace = _waterfall_trace(names, steps)
    trace |= {"orientation": "h", "x": trace["y"], "y": trace["x"]}
    levels = np.cumsum(steps[:-1])
    width = max(np.ptp(levels), 0.02 * np.abs(levels).max(), 1e-6)
    left = max(levels.min() - 0.8 * width, min(levels.min(), 0))  # below zero only if a level is
    right = levels.max() + 0.45 * width  # with room for the figures
    return chart(
        [trace],
        height=44 + BAR_HEIGHT * len(names),
        xaxis={"range": [left, right], "tickformat": "~s"},
        yaxis={"type": "category", "autorange": "reversed", "showgrid": False},
    )


def scatter(groups: Mapping[str, tuple[Any, Any]], across: str, up: str) -> Chart:
    """The x and y of each group's points, on logarithmic axes with these titles."""
    traces = [
        {
            "name": name,
            "x": values(x),
            "y": values(y),
            "mode": "markers",
            "marker": {"color": colour, "size": 6, "opacity": 0.7},
        }
        for (name, (x, y)), colour in zip(groups.items(), PALETTE, strict=False)
    ]
    return chart(traces, height=260, hovermode="closest", showlegend=True, xaxis=_log_axis(across), yaxis=_log_axis(up))


def _log_axis(title: str) -> Chart:
    return {"type": "log", "title": {"text": title}, "dtick": 1}
