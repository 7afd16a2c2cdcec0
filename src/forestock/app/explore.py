"""Explore: any level from the total to one series, with its history, its forecast and the reasons for it."""

from itertools import islice
from typing import Any

import numpy as np
from starlette.responses import Response

from forestock.app.breakdown import sum_by_group
from forestock.app.charts import Level, fan_chart, horizon_dates, moved_chart, why_chart
from forestock.app.context import RequestContext
from forestock.app.order_lines import IS_WAITING
from forestock.app.run_view import RunView
from forestock.app.typed import typed_number
from forestock.arrays import Ints
from forestock.demand.paths import over_time
from forestock.language import t
from forestock.messages import InputError, Text, some
from forestock.tables import roles, write_table
from forestock.views import charts
from forestock.workspace import scenario
from forestock.workspace.final_forecast import final_forecast
from forestock.workspace.overrides import touching
from forestock.workspace.scopes import Index

LISTED = 12  # groups on a page, overrides, and labels that a search finds in one column
FOUND_ON_A_PAGE = 25
SIMILAR_LISTED = 8


def show(context: RequestContext) -> Response:
    if context.text("q"):
        return _show_search(context)
    planning_status = context.state.watch("orders")
    view = context.view
    run = view.run
    index = run.index
    scope = context.scope
    members = _members_in_scope(context)

    mean = run.sum(view.mean, members)
    level = Level(
        members=members,
        forecast=run.demand_of(members).with_mean(mean[None].astype(np.float32)),
        untouched=run.sum(run.demand.mean, members),
        recent=run.sum(run.facts["recent"], members),
        earlier=run.sum(run.facts["earlier"], members) if run.facts["against"] else None,
    )
    low, high = over_time(level.forecast).quantiles([0.1, 0.9])[0, 0]
    horizon = len(mean)
    splits = index.splits(members)
    shared_columns = [name for name in index.columns if name not in splits and name not in scope]
    return context.page(
        "explore.html",
        view=view,
        scope=scope,
        trail=_trail_to(scope),
        series=len(members),
        shared={name: index.panel.series[name][int(members[0])] for name in shared_columns},
        total=mean.sum(),
        base=level.untouched.sum(),
        low=float(low),
        high=float(high),
        recent=level.recent[-horizon:].sum() if len(level.recent) >= horizon else None,
        change=_change_since_earlier_run(level),
        fan=fan_chart(run, level),
        splits=splits,
        below=_break_down(context, members, splits) if splits else None,
        why=why_chart(run, members, by_overrides=float(mean.sum() - level.untouched.sum())),
        moved=None if level.earlier is None else moved_chart(run, members, float(level.earlier.sum())),
        similar=None if index.product in splits else _similar_products(view, scope),
        levers=scenario.levers(run),
        days=run.form_days,
        overrides=list(islice(touching(reversed(view.overrides), members, index), LISTED)),
        line=_order_line(view, members),
        status=planning_status() if view.stale and len(members) == 1 else None,
    )


def _members_in_scope(context: RequestContext) -> Ints:
    members = context.view.run.index.members(context.scope)
    if not len(members):
        cause = Text("No series is all of {labels}.", labels=some(context.scope.values()))
        raise InputError(cause, Text("Search for it, or start from the total."))
    return members


def _trail_to(scope: dict[str, str]) -> list[tuple[str, dict[str, str]]]:
    """The steps from the total down to a scope: the label that each adds, and the scope that it reaches."""
    steps = list(scope.items())
    return [(label, dict(steps[:depth])) for depth, (_, label) in enumerate(steps, 1)]


def _change_since_earlier_run(level: Level) -> float | None:
    """Of the model's own forecast, over the periods that both runs cover."""
    if level.earlier is None or not level.earlier.sum():
        return None
    return float(level.untouched[: len(level.earlier)].sum() / level.earlier.sum() - 1)


def _order_line(view: RunView, members: Ints) -> dict[str, Any] | None:
    """Only a single series has one."""
    if not view.orders or len(members) != 1:
        return None
    lines = view.lines.filter(_series=int(members[0]))
    return lines.with_columns(_is_waiting=IS_WAITING).row(0, named=True) if len(lines) else None


def _break_down(context: RequestContext, members: Ints, splits: list[str]) -> dict[str, Any]:
    """One page of the groups into which one of the `splits` divides these series."""
    index = context.view.run.index
    by = context.params["by"] if context.params.get("by") in splits else _usual_split(index, splits)
    table = sum_by_group(context.view, members, index[by].codes[members])
    paging = context.paging(len(table), LISTED)
    rows = []
    for row in paging.rows_of(table):
        label = index[by].labels[row["group"]]
        rows.append(row | {"scope": context.scope | {by: label}, "label": index.shown(by, label)})
    return {"by": by, "paging": paging, "rows": rows}


def _usual_split(index: Index, splits: list[str]) -> str:
    """Planners go down by category, then product, then place."""
    if index.product in splits:
        categories = [name for name in roles.having(splits, "group") if index.follows_product(name)]
        return categories[0] if categories else index.product
    return next(key for key in index.panel.keys if key in splits)


def _show_search(context: RequestContext) -> Response:
    index = context.view.run.index
    found = index.search(context.text("q"))
    paging = context.paging(len(found.series), FOUND_ON_A_PAGE)
    rows = []
    if len(found.series):
        each_series = sum_by_group(context.view, found.series, group=found.series)
        for row in paging.rows_of(each_series):
            scope = index.scope_of(row["group"])
            rows.append(row | {"scope": scope, "label": index.title(scope)})
    groups = [
        {"column": name, "labels": labels.head(LISTED).to_list(), "more": len(labels[LISTED:])}
        for name, labels in found.labels.items()
        if len(labels)
    ]
    return context.page("search.html", view=context.view, groups=groups, rows=rows, paging=paging)


def _similar_products(view: RunView, scope: dict[str, str]) -> list[dict[str, Any]]:
    """The products nearest in the graph to the scope's one, in the same places if they are sold there."""
    index = view.run.index
    vectors = view.run.facts.get("vectors")  # a row for each product
    if vectors is None or index.product is None:
        return []
    products = index[index.product]
    own = products.codes[index.members(scope)[0]]
    likeness = vectors @ vectors[own]
    nearest = np.argsort(-likeness, kind="stable")[: SIMILAR_LISTED + 1]  # the product itself is among them
    places = {key: label for key, label in scope.items() if key in index.panel.keys}

    rows = []
    for code in nearest:
        if code == own or likeness[code] <= 0:
            continue
        label = products.labels[int(code)]
        there = places | {index.product: label}
        if not len(index.members(there)):
            there = {index.product: label}
        total = view.run.sum(view.mean, index.members(there)).sum()
        rows.append(
            {
                "scope": there,
                "label": index.shown(index.product, label),
                "likeness": float(likeness[code]),
                "total": total,
            }
        )
    return rows[:SIMILAR_LISTED]


def show_what_if(context: RequestContext) -> Response:
    run = context.view.run
    members = _members_in_scope(context)
    asked = scenario.Scenario(
        start=context.day("start"),
        end=context.day("end"),
        price=typed_number(context.text("price").rstrip("%％ ") or "0"),
        promoted="promoted" in context.params,
    )
    outcome = scenario.try_out(run, context.view.mean, members, asked)
    base = outcome.base[outcome.steps].sum()
    changed = outcome.changed[outcome.steps].sum()
    dates = horizon_dates(run)
    traces = [
        charts.line(t("Forecast"), dates, outcome.base, charts.GREY),
        charts.line(t("What if"), dates, outcome.changed, charts.ORANGE),
    ]
    return context.page(
        "what_if.html",
        view=context.view,
        scenario=asked,
        reason=_describe_scenario(asked),
        outcome=outcome,
        series=len(members),
        base=base,
        changed=changed,
        change=changed / base - 1 if base else 0.0,
        figure=charts.chart(traces, height=200, showlegend=True),
    )


def _describe_scenario(asked: scenario.Scenario) -> str:
    """The reason that is suggested for keeping it as an override."""
    parts = []
    if asked.price:
        parts.append(t("Price {}%", f"{asked.price:+g}"))
    if asked.promoted:
        parts.append(t("On promotion"))
    return ", ".join(parts)


def download_forecast(context: RequestContext) -> Response:
    run = context.view.run
    table = final_forecast(context.state.space, run, _members_in_scope(context))
    return context.download(f"forecast-{run.first_day}.csv", lambda path: write_table(table, path))
