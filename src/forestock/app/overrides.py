"""Overrides: enter them at any level or as a file, undo them, and see whether they helped."""

import polars as pl
from starlette.responses import Response

from forestock.app.visit import Visit
from forestock.language import t, translated
from forestock.messages import InputError, count
from forestock.tables import Dialect
from forestock.workspace.override_file import check_scope, is_over, read_overrides
from forestock.workspace.overrides import Override
from forestock.workspace.review import value_added

SUGGESTED = 300  # labels of a column that a form offers while one types


def show(visit: Visit) -> Response:
    sheet, decisions = visit.sheet, visit.desk.decisions
    index, paging = sheet.run.index, visit.paging(decisions.override_page(0, 0)[1], 25)
    scored = sheet.run.table("value_added").group_by("override").agg(pl.exclude("run").sum())
    overrides = decisions.override_page(paging.skip, paging.size)[0]
    scores = {
        row["override"]: row for row in scored.filter(pl.col("override").is_in([o.id for o in overrides])).to_dicts()
    }
    return visit.page(
        "overrides.html",
        sheet=sheet,
        rows=[(one, len(index.members(one.scope)), is_over(one, index), scores.get(one.id)) for one in overrides],
        paging=paging,
        labels={name: index[name].labels.head(SUGGESTED).to_list() for name in index.columns},
        days=sheet.run.form_days,
        effect=float(sheet.mean.sum(dtype=float) - sheet.run.demand.mean.sum(dtype=float)),
        added=value_added(sheet.run),
        helped=int((scored["money"] > 0).sum()),
        scored=len(scored),
    )


def add(visit: Visit) -> Response:
    index = visit.sheet.run.index
    days, amount = (visit.day("start"), visit.day("end")), visit.number("amount")
    scope = {name: visit.scope[name] for name in index.columns if name in visit.scope} | visit.scope
    override = Override(scope, *days, visit.text("kind"), amount, visit.text("reason"), visit.name)
    override.check()
    check_scope(override, index)
    if is_over(override, index):
        raise InputError("Those days are past.", f"Choose days from {visit.sheet.run.first_day} on.")
    visit.desk.decisions.override(override, int(visit.number("seen")))
    visit.desk.warm()
    return visit.done(
        t("The override is saved, and spread over {}.", translated(count(len(index.members(override.scope)), "series")))
    )


def undo(visit: Visit) -> Response:
    visit.desk.decisions.undo(int(visit.number("override")), visit.name)
    visit.desk.warm()
    return visit.done(t("The override is undone."))


def upload(visit: Visit) -> Response:
    run, file = visit.sheet.run, visit.received()
    try:
        overrides = read_overrides(file, Dialect.of(run.settings).for_other_tables(), run.index, visit.name)
    except InputError as error:
        raise InputError(error.cause, error.remedy, file.name, error.row) from None
    new = visit.desk.decisions.take_in(overrides, visit.name)
    visit.desk.warm()
    return visit.done(t("{} of the file's {} overrides are new, and saved.", f"{new:,}", f"{len(overrides):,}"))
