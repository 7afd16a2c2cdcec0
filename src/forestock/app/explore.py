"""Explore: any level from the total to one series, with its history, its forecast and the reasons for it."""

from itertools import islice
from typing import Any

import numpy as np
import polars as pl
from starlette.responses import Response

from forestock.app.charts import ahead_of, fan_chart, moved_chart, why_chart
from forestock.app.desk import Sheet
from forestock.app.visit import Visit
from forestock.arrays import Floats, Ints, divide
from forestock.demand.paths import over_time
from forestock.language import t
from forestock.messages import InputError, some
from forestock.tables import roles, write_table
from forestock.views import charts
from forestock.workspace import making, scenario
from forestock.workspace.overrides import touching
from forestock.workspace.runs import EXACT

FEW = 12


def members_of(visit: Visit) -> Ints:
    if not len(members := visit.sheet.run.index.members(visit.scope)):
        raise InputError(
            f"No series is all of {some(visit.scope.values())}.", "Search for it, or start from the total."
        )
    return members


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
        fan=fan_chart(run, members, forecast, recent, base, earlier),
        splits=splits,
        below=_below(visit, members, splits) if splits else None,
        why=why_chart(run, members, mean.sum() - base.sum()),
        moved=None if earlier is None else moved_chart(run, members, earlier.sum()),
        similar=_similar(sheet, scope) if index.product not in splits else None,
        levers=scenario.levers(run),
        days=run.form_days,
        overrides=list(islice(touching(reversed(sheet.overrides), members, index), FEW)),
        line=next(iter(sheet.lines.filter(_series=one).to_dicts()), None) if sheet.orders and one is not None else None,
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
