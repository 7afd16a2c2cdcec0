"""The charts of a level: its history and forecast, the reasons for it, and why it has moved."""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Floats, Ints
from forestock.demand.contract import BASELINE
from forestock.demand.distribution import Forecast
from forestock.language import t, word
from forestock.views import charts
from forestock.workspace.facts import WHOLE
from forestock.workspace.runs import EXACT, Run

MOST_PROMOTIONS = 150  # that are shaded, the latest
MOST_STEPS = 6  # of a bridge that have their own names
SMALLEST_STEP = 0.002  # as a share of the whole, to have its own name
HEADROOM = 1.08  # above the highest point of a chart


@dataclass(frozen=True)
class Level:
    """Some series, and their sums for each period."""

    members: Ints
    forecast: Forecast  # one row, with the overrides
    untouched: Floats  # the mean without them
    recent: Floats  # the latest sales
    earlier: Floats | None  # the mean of an earlier run, as far as it reaches into this horizon


def horizon_dates(run: Run) -> list[str]:
    return charts.period_labels(run.history, run.history.length, run.history.length + run.history.horizon)


def fan_chart(run: Run, level: Level) -> charts.Chart:
    history = run.history
    members = level.members
    is_single = len(members) == 1
    sales = _sales_to_draw(run, level)
    ahead = horizon_dates(run)
    dates = charts.period_labels(history, history.length - len(sales), history.length) + ahead
    sold_out = history.sold_out[members[0]] if is_single and history.sold_out is not None else None
    figure = charts.fan(history, sales, level.forecast, sold_out, len(sales), height=340, showlegend=True)

    if not np.allclose(level.untouched, level.forecast.mean[0], rtol=1e-4):
        dotted = {"color": charts.BLUE, "dash": "dot", "width": 1.4}
        figure["data"].append(charts.line(t("Without overrides"), ahead, level.untouched, charts.BLUE, line=dotted))
    if level.earlier is not None:
        name = t("Run {}", run.facts["against"])
        figure["data"].insert(1, charts.line(name, ahead[: len(level.earlier)], level.earlier, charts.GREY))

    shapes = []
    if len(members) <= EXACT:
        shapes += _shade_promotions(run, members, dates)
    if is_single:
        shapes += _mark_change_points(run, members[0])
    figure["layout"]["shapes"] = shapes
    if len(sales) > len(level.recent):
        _zoom_in_on_recent(figure, level, sales, dates)
    return figure


def _sales_to_draw(run: Run, level: Level) -> Floats:
    """The whole history for few series, and the recent part for many. A period is NaN where none is known."""
    if len(level.members) > EXACT:
        return np.where(run.facts["recent_known"], level.recent, np.nan)
    sold = run.facts["sold"][level.members]
    return np.asarray(np.where(np.isnan(sold).all(0), np.nan, np.nansum(sold, 0)))


def _zoom_in_on_recent(figure: charts.Chart, level: Level, sales: Floats, dates: list[str]) -> None:
    """Also gives the figure the `spans` that the page's buttons switch between, so all history is a click away."""
    lately = [dates[len(sales) - len(level.recent)], dates[-1]]
    heights = np.r_[sales[-len(level.recent) :], level.forecast.quantiles([0.9]).ravel(), level.untouched, 1e-3]
    top = np.nanmax(heights) * HEADROOM
    figure["layout"]["xaxis"]["range"] = lately
    figure["layout"]["yaxis"]["range"] = [0, top]
    figure["spans"] = {
        "recent": {"xaxis.range": lately, "yaxis.range": [0, top]},
        "all": {"xaxis.range": [dates[0], dates[-1]], "yaxis.autorange": True},
    }


def _mark_change_points(run: Run, series: int) -> list[charts.Chart]:
    length = run.history.length
    cells = run.facts["change_points"]  # sorted places in the flattened matrix of series by periods
    first, stop = np.searchsorted(cells, [series * length, (series + 1) * length])
    dates = charts.days(run.history.calendar.dates(cells[first:stop] % length))
    return _with_one_legend_entry(charts.uprights(dates), t("Level changed"))


def _shade_promotions(run: Run, members: Ints, dates: list[str]) -> list[charts.Chart]:
    """Shades the periods in which most of these series are promoted."""
    is_promoted = np.zeros(len(dates), bool)
    for driver in run.history.drivers.values():
        if driver.role == "promotion":
            share_promoted = (driver.values[driver.row[members], -len(dates) :] > 0).mean(0)
            is_promoted |= share_promoted > 0.5
    spells = np.flatnonzero(np.diff(is_promoted, prepend=False, append=False)).reshape(-1, 2)
    times = np.array(dates, "M8[m]")
    half_a_period = (times[-1] - times[-2]) // 2
    style = {
        "type": "rect",
        "y0": 0,
        "y1": 1,
        "yref": "paper",
        "layer": "below",
        "line": {"width": 0},
        "fillcolor": "rgba(47,158,110,.15)",
    }
    shapes = [
        style | {"x0": str(times[start] - half_a_period), "x1": str(times[stop - 1] + half_a_period)}
        for start, stop in spells[-MOST_PROMOTIONS:]
    ]
    return _with_one_legend_entry(shapes, t("Promotion"))


def _with_one_legend_entry(shapes: list[charts.Chart], name: str) -> list[charts.Chart]:
    return [shape | {"name": name, "legendgroup": name, "showlegend": place == 0} for place, shape in enumerate(shapes)]


def why_chart(run: Run, members: Ints, by_overrides: float) -> charts.Chart | None:
    """From the baseline to the forecast, part by part. None if the model cannot be taken apart."""
    parts = dict(zip(run.facts["parts"], run.sum(run.facts["explained"], members).tolist(), strict=True))
    if WHOLE in parts:
        return None
    total = sum(parts.values()) + by_overrides
    baseline = parts.pop(BASELINE)
    steps = _main_steps(parts, total)
    if abs(by_overrides) > 1e-6 * total:
        steps[t("overrides")] = by_overrides
    return charts.bridge([word(BASELINE), *steps, word("forecast")], [baseline, *steps.values(), total])


def moved_chart(run: Run, members: Ints, earlier_total: float) -> charts.Chart:
    """From an earlier run's forecast to this one's, part by part."""
    parts = dict(zip(run.facts["moved_parts"], run.sum(run.facts["moved"], members).tolist(), strict=True))
    steps = _main_steps(parts, earlier_total)
    names = [t("Run {}", run.facts["against"]), *steps, t("Run {}", run.number)]
    return charts.bridge(names, [earlier_total, *steps.values(), earlier_total + sum(parts.values())])


def _main_steps(parts: dict[str, float], whole: float) -> dict[str, float]:
    """The largest few parts under their translated names, in their own order, and the rest together."""
    visible = [name for name, size in parts.items() if abs(size) > SMALLEST_STEP * whole]
    largest = sorted(visible, key=lambda name: -abs(parts[name]))[:MOST_STEPS]
    steps = {word(name): size for name, size in parts.items() if name in largest}
    rest = sum(size for name, size in parts.items() if name not in largest)
    if abs(rest) > 1e-4 * whole:
        steps[t("all else")] = rest
    return steps
