"""Explore: any level from the total to one series, with its history, its forecast and the reasons for it."""

from datetime import timedelta
from itertools import islice
from typing import Any

import numpy as np
import polars as pl
from starlette.responses import Response

from forestock.app.desk import Sheet
from forestock.app.visit import Visit
from forestock.arrays import Floats, Ints, divide
from forestock.demand.distribution import Forecast
from forestock.demand.explanation import BASELINE
from forestock.demand.paths import over_time
from forestock.language import t, word
from forestock.messages import InputError, some
from forestock.tables import roles, write_table
from forestock.views import charts
from forestock.workspace import making, scenario
from forestock.workspace.facts import WHOLE
from forestock.workspace.overrides import touching
from forestock.workspace.runs import EXACT, Run

FEW = 12


def members_of(visit: Visit) -> Ints:
    if not len(members := visit.sheet.run.index.members(visit.scope)):
        raise InputError(
            f"No series is all of {some(visit.scope.values())}.", "Search for it, or start from the total."
        )
    return members


def ahead_of(run: Run) -> list[str]:
    return charts.days(run.history.calendar.dates(run.history.length + np.arange(run.history.horizon)))


def first_days(run: Run) -> dict[str, Any]:
    """For the forms: the horizon's days, and its first week or period."""
    calendar, length = run.history.calendar, run.history.length
    stops = calendar.starts([length + run.history.grain.week, length + run.history.horizon]) - 1
    soon, last = stops.astype("M8[D]").tolist()
    return {"first": run.first_day, "soon": min(soon, last), "last": last, "far": last + timedelta(730)}


def show(visit: Visit) -> Response:
    if visit.text("q"):
        return _search(visit)
    sheet, members, scope = visit.sheet, members_of(visit), visit.scope
    run, facts, index = sheet.run, sheet.run.facts, sheet.run.index
    untouched, mean = run.demand_of(members), run.sum(sheet.mean, members)
    forecast = untouched.with_mean(mean[None].astype(np.float32))
    low, high = over_time(forecast).quantiles([0.1, 0.9])[0, 0]
    recent = run.sum(facts["recent"], members)
    earlier = run.sum(facts["earlier"], members) if facts["against"] else None
    base, splits = run.sum(run.demand.mean, members), index.splits(members)
    one = int(members[0]) if len(members) == 1 else None
    return visit.page(
        "explore.html",
        sheet=sheet,
        scope=scope,
        series=len(members),
        shared={
            name: index.panel.series[name][int(members[0])] for name in index.columns if name not in (*splits, *scope)
        },
        total=mean.sum(),
        base=base.sum(),
        low=float(low),
        high=float(high),
        recent=recent[-len(mean) :].sum() if len(recent) >= len(mean) else None,
        then_and_now=None if earlier is None else (earlier.sum(), base[: len(earlier)].sum()),
        fan=_fan(run, members, forecast, recent, base, earlier),
        splits=splits,
        below=_below(visit, members, splits) if splits else None,
        why=_why(run, members, mean.sum() - base.sum()),
        moved=None if earlier is None else _moved(run, members, earlier.sum()),
        similar=_similar(sheet, scope) if index.product not in splits else None,
        levers=scenario.levers(run),
        days=first_days(run),
        overrides=list(islice(touching(reversed(sheet.overrides), members, index), FEW)),
        line=next(iter(sheet.lines.filter(_series=one).to_dicts()), None) if sheet.orders and one is not None else None,
    )


def _fan(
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


def _figures(sheet: Sheet, members: Ints, group: Ints) -> pl.DataFrame:
    """A row for each group of these series, the most valuable first."""
    run, facts, horizon = sheet.run, sheet.run.facts, sheet.run.history.horizon

    def each(matrix: Floats, span: slice = slice(None)) -> Floats:
        weights = np.zeros(matrix.shape[1], matrix.dtype)
        weights[span] = 1
        return np.asarray(matrix[members] @ weights if len(members) <= EXACT else (matrix @ weights)[members], float)

    total = each(sheet.mean)
    sums = {"series": np.ones(len(members)), "total": total, "value": total * facts["price"][members]}
    sums |= {"base": each(run.demand.mean), "recent": each(facts["recent"], slice(-horizon, None))}
    if facts["against"]:
        sums |= {"then": each(facts["earlier"]), "now": each(run.demand.mean, slice(facts["earlier"].shape[1]))}
    table = {name: np.bincount(group, values) for name, values in sums.items()}
    whole = facts["recent"].shape[1] >= horizon
    growth = divide(table["total"], table["recent"] * whole) - 1
    change = divide(table["now"], table["then"]) - 1 if facts["against"] else growth * np.nan
    frame = (
        pl.DataFrame(table | {"growth": growth, "change": change}).with_row_index("group").filter(pl.col("series") > 0)
    )
    return frame.with_columns(share=pl.col("value") / pl.sum("value")).sort("value", "group", descending=[True, False])


def _below(visit: Visit, members: Ints, splits: list[str]) -> dict[str, Any]:
    index = visit.sheet.run.index
    by = visit.given["by"] if visit.given.get("by") in splits else _next_level(index.product, splits, index.panel.keys)
    table = _figures(visit.sheet, members, index[by].codes[members])
    paging = visit.paging(len(table), FEW)
    rows = table.slice(paging.skip, paging.size).to_dicts()
    scopes = [visit.scope | {by: index[by].labels[row["group"]]} for row in rows]
    return {
        "by": by,
        "paging": paging,
        "rows": [row | {"scope": s, "label": s[by]} for row, s in zip(rows, scopes, strict=True)],
    }


def _next_level(product: str | None, splits: list[str], keys: tuple[str, ...]) -> str:
    """Planners go down by category, then product, then place."""
    order = [*roles.having(splits, "group")[:1], product, *keys, *splits]
    wanted = [name for name in order if name in splits]
    return wanted[0] if product in splits else next(name for name in wanted if name in keys)


def _search(visit: Visit) -> Response:
    index = visit.sheet.run.index
    labels, members = index.search(visit.text("q"))
    paging, rows = visit.paging(len(members), 25), []
    if len(members):
        for row in _figures(visit.sheet, members, members).slice(paging.skip, paging.size).to_dicts():
            scope = index.scope_of(row["group"])
            rows.append(row | {"scope": scope, "label": " / ".join(scope.values())})
    groups = [(name, found.head(FEW).to_list(), len(found)) for name, found in labels if len(found)]
    return visit.page("search.html", sheet=visit.sheet, groups=groups, rows=rows, paging=paging)


def _steps(parts: dict[str, float], whole: float) -> dict[str, float]:
    """The largest few, in their own order, and the rest together."""
    large = sorted((name for name in parts if abs(parts[name]) > 0.002 * whole), key=lambda name: -abs(parts[name]))[:6]
    steps = {word(name): parts[name] for name in parts if name in large}
    rest = sum(parts[name] for name in parts if name not in large)
    return steps | ({t("all else"): rest} if abs(rest) > 1e-4 * whole else {})


def _why(run: Run, members: Ints, overridden: float) -> charts.Chart | None:
    parts = dict(zip(run.facts["parts"], run.sum(run.facts["explained"], members).tolist(), strict=True))
    if WHOLE in parts:
        return None
    total, baseline = sum(parts.values()) + overridden, parts.pop(BASELINE)
    steps = _steps(parts, total) | ({t("overrides"): overridden} if abs(overridden) > 1e-6 * total else {})
    return charts.bridge([word(BASELINE), *steps, word("forecast")], [baseline, *steps.values(), total])


def _moved(run: Run, members: Ints, then: float) -> charts.Chart:
    parts = dict(zip(run.facts["moved_parts"], run.sum(run.facts["moved"], members).tolist(), strict=True))
    steps, names = _steps(parts, then), [t("Run {}", number) for number in (run.facts["against"], run.number)]
    return charts.bridge([names[0], *steps, names[1]], [then, *steps.values(), then + sum(parts.values())])


def _similar(sheet: Sheet, scope: dict[str, str]) -> list[dict[str, Any]] | None:
    """The products nearest in the graph, in the same places."""
    index, vectors = sheet.run.index, sheet.run.facts.get("vectors")
    if vectors is None or index.product is None:
        return []
    column = index[index.product]
    own = column.codes[index.members(scope)[0]]
    likeness = vectors @ vectors[own]
    places = {key: label for key, label in scope.items() if key in index.panel.keys}
    rows = []
    for code in np.argsort(-likeness, kind="stable")[:9]:
        if code != own and likeness[code] > 0:
            there = places | {index.product: column.labels[int(code)]}
            there = there if len(index.members(there)) else {index.product: there[index.product]}
            total = sheet.run.sum(sheet.mean, index.members(there)).sum()
            rows.append(
                {"scope": there, "label": there[index.product], "likeness": float(likeness[code]), "total": total}
            )
    return rows


def what_if(visit: Visit) -> Response:
    run, members = visit.sheet.run, members_of(visit)
    wish = scenario.Scenario(visit.day("start"), visit.day("end"), visit.number("price", 0), "promoted" in visit.given)
    outcome, ahead = scenario.try_out(run, members, wish), ahead_of(run)
    base, changed = outcome.base[outcome.steps].sum(), outcome.changed[outcome.steps].sum()
    traces = [
        charts.line(t("Model"), ahead, outcome.base, charts.GREY),
        charts.line(t("What if"), ahead, outcome.changed, charts.ORANGE),
    ]
    return visit.page(
        "what_if.html",
        sheet=visit.sheet,
        wish=wish,
        outcome=outcome,
        series=len(members),
        base=base,
        changed=changed,
        change=changed / base - 1 if base else 0.0,
        figure=charts.chart(traces, 200, showlegend=True),
    )


def download(visit: Visit) -> Response:
    table = making.final_forecast(visit.desk.space, visit.sheet.run, members_of(visit))
    return visit.download(f"forecast-{visit.sheet.run.first_day}.csv", lambda path: write_table(table, path))
