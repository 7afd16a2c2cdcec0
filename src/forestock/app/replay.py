"""Replay: what each policy would have cost over past periods."""

from typing import Any

import polars as pl
from starlette.responses import Response

from forestock.app.context import RequestContext
from forestock.language import word
from forestock.views import charts
from forestock.views.replay import headline, service_against_stock
from forestock.views.text import filled_columns
from forestock.workspace import Workspace, settings
from forestock.workspace.replaying import UNPRICED, Replay, last_replay


def show(context: RequestContext) -> Response:
    space = context.state.space
    replay_status = context.state.watch("replay")
    view = context.view
    replay = last_replay(space)
    results = _describe_results(replay) if replay else {}
    return context.page(
        "replay.html", view=view, replay=replay, status=replay_status(), rounds=_rounds_set(space), **results
    )


def _describe_results(replay: Replay) -> dict[str, Any]:
    return {
        "headline": headline(replay.table),
        "unpriced": [note.message for note in replay.notes if note.topic == UNPRICED],
        "policies": filled_columns(replay.table),
        "curves": service_against_stock(replay.curves),
        "costs": _costs_chart(replay.table),
        "gains": _describe_items(replay.gains, replay.keys),
        "losses": _describe_items(replay.losses, replay.keys),
    }


def _costs_chart(policies: pl.DataFrame) -> charts.Chart | None:
    """None if no costs were given."""
    holding = policies["holding_cost"]
    shortage = policies["shortage_cost"]
    waste = (policies["cost"] - holding - shortage).round(2)
    costs = {"holding cost": holding, "shortage cost": shortage, "waste cost": waste}
    incurred = {word(name): cost for name, cost in costs.items() if cost.sum()}
    return charts.stacked([word(policy) for policy in policies["policy"]], incurred) if incurred else None


def _describe_items(items: pl.DataFrame, keys: tuple[str, ...]) -> list[dict[str, Any]]:
    """Each with its cost under our policy and under the better rule."""
    return [
        {"scope": {key: row[key] for key in keys}, "ours": row["_ours"], "rule": row["_rule"], "saved": row["_saved"]}
        for row in items.to_dicts()
    ]


def begin_replay(context: RequestContext) -> Response:
    space = context.state.space
    rounds = context.text("rounds")
    with context.state.lock:
        if rounds != _rounds_set(space):
            settings.change(space, {"rounds": rounds or None})
    context.state.start("replay")
    return context.done()


def _rounds_set(space: Workspace) -> str:
    return str(settings.read(space).get("rounds", ""))
