"""Replay: what each policy would have cost over past periods."""

from starlette.responses import Response

from forestock.app.visit import Visit
from forestock.language import word
from forestock.views import charts
from forestock.views.replay import headline, service_against_stock
from forestock.workspace import settings
from forestock.workspace.replaying import last_replay


def show(visit: Visit) -> Response:
    replaying = visit.desk.watch("replay")
    sheet, found, content = visit.sheet, last_replay(visit.desk.space), {}
    if found:
        table = found.table
        parts = {"holding_cost": table["holding_cost"], "shortage_cost": table["shortage_cost"]}
        parts["waste_cost"] = (table["cost"] - table["holding_cost"] - table["shortage_cost"]).round(2)
        costs = {word(name.replace("_", " ")): part for name, part in parts.items() if part.sum()}
        content = {
            "headline": headline(table),
            "policies": table.select(column for column in table if column.null_count() < len(table)),
            "curves": service_against_stock(found.curves),
            "costs": charts.stacked([*map(word, table["policy"])], costs) if costs else None,
        }
    rounds = settings.read(visit.desk.space).get("rounds", "")
    return visit.page("replay.html", sheet=sheet, replay=found, status=replaying(), rounds=rounds, **content)


def begin(visit: Visit) -> Response:
    with visit.desk.lock:
        if visit.text("rounds") != str(settings.read(visit.desk.space).get("rounds", "")):
            settings.change(visit.desk.space, {"rounds": visit.text("rounds") or None})
    visit.desk.start("replay")
    return visit.done()
