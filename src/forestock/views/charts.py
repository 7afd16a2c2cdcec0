"""Charts as plain dicts for plotly.js. Users' text goes in the page around them, or through `label`."""

import re
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any, cast

import numpy as np
import polars as pl

from forestock.arrays import Floats
from forestock.demand.distribution import Forecast
from forestock.demand.panel import Panel
from forestock.language import spoken, t
from forestock.views.text import number

Chart = dict[str, Any]
INK, BLUE, ORANGE, GREY, RED = "#33404d", "#1a6fb5", "#d9822b", "#9aa5b1", "#c23b3b"
PALETTE = (BLUE, ORANGE, "#2f9e6e", "#8459b3", RED, "#7a6a2f")
CHINESE_DATES = {  # plotly.js names months in English only
    "tickformatstops": [
        {"dtickrange": [None, 86_399_999], "value": "%-d日 %H:%M"},
        {"dtickrange": [86_400_000, 2_000_000_000], "value": "%-m月%-d日"},
        {"dtickrange": [2_000_000_000, None], "value": "%Y年%-m月"},
    ]
}


def label(text: object) -> str:
    """plotly.js reads a few HTML tags in labels."""
    return escape(str(text), quote=False)


def values(array: Any) -> list[float | None]:
    return [float(f"{value:.5g}") if value == value else None for value in np.asarray(array, float)]


def days(dates: pl.Series) -> list[str]:
    return dates.cast(pl.String).str.slice(0, 16).to_list()


def line(name: str, x: Sequence[Any], y: Any, colour: str, **more: Any) -> Chart:
    return {
        "name": label(name),
        "x": list(x),
        "y": values(y),
        "mode": "lines",
        "line": {"color": colour, "width": 1.6},
        **more,
    }


def chart(traces: list[Chart], height: int = 230, **layout: Any) -> Chart:
    base = {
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
    for name, setting in layout.items():
        base[name] = {**base[name], **setting} if isinstance(base.get(name), dict) else setting  # type: ignore[dict-item]
    if "title" in (up := cast(Chart, base["yaxis"])):
        up["title"] = {"standoff": 14, **up["title"]}
    first = str(next(iter(traces[0].get("x", ())), "")) if traces else ""
    if spoken() == "zh" and re.match(r"\d{4}-\d\d-\d\d", first):
        base["xaxis"] = {**base["xaxis"], **CHINESE_DATES, "hoverformat": "%Y-%m-%d" + " %H:%M" * (len(first) > 10)}  # type: ignore[dict-item]
    return {"data": traces, "layout": base}


def fan(
    history: Panel, sales: Floats, forecast: Forecast, sold_out: Any = None, shown: int = 0, **layout: Any
) -> Chart:
    """One series: its recent sales, then its mean inside the 50% and 80% ranges."""
    shown = shown or min(history.length, max(4 * history.horizon, 36))
    past = days(history.calendar.dates(np.arange(history.length - shown, history.length)))
    ahead = days(history.calendar.dates(history.length + np.arange(history.horizon)))
    p10, p25, p75, p90 = forecast.quantiles([0.1, 0.25, 0.75, 0.9])[0].T
    traces = [line(t("Sales"), past, sales[-shown:], INK)]
    for name, low, high, colour in (
        (t("80% range"), p10, p90, "rgba(26,111,181,.16)"),
        (t("50% range"), p25, p75, "rgba(26,111,181,.22)"),
    ):
        edge = {"line": {"width": 0}, "hoverinfo": "skip" if low is p25 else "y"}
        traces.append(line("p10", ahead, low, BLUE, showlegend=False) | edge)
        traces.append(line(name, ahead, high, BLUE, fill="tonexty", fillcolor=colour) | edge)
    traces.append(line(t("Forecast"), ahead, forecast.mean[0], BLUE, mode="lines" if len(ahead) > 1 else "markers"))
    if sold_out is not None and sold_out[-shown:].any():
        marks = np.where(sold_out[-shown:], sales[-shown:], np.nan)
        traces.append(line(t("Out of stock"), past, marks, RED, mode="markers", marker={"color": RED, "size": 6}))
    return chart(traces, **layout)


def uprights(dates: Sequence[str]) -> list[Chart]:
    """Shapes that mark these dates."""
    style = {"type": "line", "y0": 0, "y1": 1, "yref": "paper", "line": {"color": ORANGE, "dash": "dash", "width": 1.5}}
    return [style | {"x0": day, "x1": day} for day in dates]


def lines(x: Sequence[Any], series: Mapping[str, Any], muted: str = "", **layout: Any) -> Chart:
    colours = iter(PALETTE * len(series))
    traces = [
        line(name, x, y, GREY if name == muted else next(colours), mode="lines+markers" if len(x) < 30 else "lines")
        for name, y in series.items()
    ]
    return chart(traces, showlegend=True, **layout)


def bars(names: Sequence[str], sizes: Any, style: str) -> Chart:
    trace = {
        "type": "bar",
        "orientation": "h",
        "y": [label(name) for name in names],
        "x": values(sizes),
        "marker": {"color": BLUE},
    }
    return chart(
        [trace],
        50 + 28 * len(names),
        hovermode="y",
        xaxis={"tickformat": style},
        yaxis={"autorange": "reversed", "type": "category"},
    )


def stacked(names: Sequence[str], parts: Mapping[str, Any], height: int = 360) -> Chart:
    traces = [
        {"type": "bar", "name": label(part), "x": [*map(label, names)], "y": values(sizes), "marker": {"color": colour}}
        for (part, sizes), colour in zip(parts.items(), PALETTE, strict=False)
    ]
    return chart(traces, height, barmode="stack", bargap=0.45, showlegend=True)


def waterfall(names: Sequence[str], steps: Sequence[float]) -> Chart:
    """From the first value, by the steps between, to the last."""
    trace = {
        "type": "waterfall",
        "x": [label(name) for name in names],
        "y": values(steps),
        "measure": ["absolute", *["relative"] * (len(names) - 2), "total"],
        "text": [
            number(step) if place in (0, len(names) - 1) else "+" * bool(step > 0) + number(step)
            for place, step in enumerate(steps)
        ],
        "textposition": "outside",
        "cliponaxis": False,
        "hoverinfo": "skip",
        "connector": {"line": {"color": GREY, "width": 1}},
        **{
            kind: {"marker": {"color": colour}}
            for kind, colour in (("increasing", PALETTE[2]), ("decreasing", ORANGE), ("totals", BLUE))
        },
    }
    return chart([trace], 340, xaxis={"type": "category"}, margin={"t": 24})


def bridge(names: Sequence[str], steps: Sequence[float]) -> Chart:
    """A waterfall on its side, for a narrow place. It starts near its lowest level, or small steps would not show."""
    trace = waterfall(names, steps)["data"][0]
    trace |= {"orientation": "h", "x": trace["y"], "y": trace["x"]}
    levels = np.cumsum(steps[:-1])
    reach = max(np.ptp(levels), 0.02 * np.abs(levels).max(), 1e-6)
    span = [max(levels.min() - 0.8 * reach, min(levels.min(), 0)), levels.max() + 0.45 * reach]
    axes = {
        "xaxis": {"range": span, "tickformat": "~s"},
        "yaxis": {"type": "category", "autorange": "reversed", "showgrid": False},
    }
    return chart([trace], 44 + 28 * len(names), **axes)


def scatter(groups: Mapping[str, tuple[Any, Any]], across: str, up: str) -> Chart:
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
    axes = {
        name: {"type": "log", "title": {"text": title}, "dtick": 1}
        for name, title in (("xaxis", across), ("yaxis", up))
    }
    return chart(traces, 260, hovermode="closest", showlegend=True, **axes)
