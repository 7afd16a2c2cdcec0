"""A workspace's latest replay, kept for the app to show."""

from dataclasses import dataclass, replace

import polars as pl

from forestock import resources
from forestock.messages import InputError, Note, Progress, Text, count, some
from forestock.pipeline.reading import open_pipeline
from forestock.pipeline.replaying import OURS, ReplayResult, ReplaySettings, replay_orders
from forestock.stored import folders, mapped, stored_as
from forestock.workspace import Workspace
from forestock.workspace.run_settings import RunSettings
from forestock.workspace.runs import Run
from forestock.workspace.tasks import now

KIND = folders.Kind("replay", format=2, made_by="forestock run --only replay")
LISTED = 8
UNPRICED = "unpriced"  # the topic of a note that the page shows beside the totals


@stored_as(
    run="run", at="at", keys="keys", table="table", curves="curves", gains="gains", losses="losses", notes="notes"
)
@dataclass(frozen=True)
class Replay:
    run: int
    at: str
    keys: tuple[str, ...]
    table: pl.DataFrame
    curves: pl.DataFrame
    gains: pl.DataFrame  # the items on which forestock saved most against the better rule
    losses: pl.DataFrame  # and lost most
    notes: tuple[Note, ...]


def replay_run(space: Workspace, run: Run, settings: RunSettings, progress: Progress) -> list[Note]:
    if settings.orders.stock is None:
        cause = Text("An order depends on the stock.")
        raise InputError(cause, Text("Give --stock a file with the keys and on_hand."))
    reading = settings.job.settings
    job = replace(settings.job, settings=replace(reading, graph=None), progress=progress, output=None)
    with resources.using(settings.limits), open_pipeline(job) as pipeline:
        result = replay_orders(pipeline, ReplaySettings(settings.model.choice, settings.orders, settings.rounds))
    notes = [space.shortened_note(note) for note in result.notes]
    if reading.graph is not None:
        notes.append(Note("graph", Text("The graph's vectors are left out, since the graph has seen these periods.")))
    notes += _note_unpriced(result)
    savings = _savings(result)
    gains = savings.filter(pl.col("_saved") > 0).head(LISTED)
    losses = savings.filter(pl.col("_saved") < 0).tail(LISTED).reverse()
    replay = Replay(run.number, now(), result.keys, result.table, result.curves(), gains, losses, tuple(notes))
    with folders.writing(KIND, space.scratch / "replay", {}) as draft:
        mapped.write(draft / "forestock-replay", replay)
    return notes


def _note_unpriced(result: ReplayResult) -> list[Note]:
    """Where only some items have costs, the totals in money are of those alone."""
    items = result.items().filter(policy=OURS)
    unpriced = items.filter(pl.col("cost").is_null())
    if len(unpriced) in (0, len(items)):
        return []
    text = Text(
        "The costs leave out {items} without holding and shortage costs, with {share:.0%} of the demand: {names}.",
        items=count(len(unpriced), "item"),
        share=float(unpriced["demand"].sum()) / (float(items["demand"].sum()) or 1),
        names=some((" / ".join(row) for row in unpriced.select(result.keys).rows()), total=len(unpriced), most=3),
    )
    return [Note(UNPRICED, text, "--holding-cost, --shortage-cost")]


def _savings(result: ReplayResult) -> pl.DataFrame:
    """Each item's cost with forestock and with the better rule, the greatest saving first."""
    items = result.items()
    better_rule = result.table.filter(pl.col("policy") != OURS).sort("cost", "stock")["policy"][0]
    costs = items.filter(policy=OURS).select(*result.keys, _ours="cost")
    costs = costs.with_columns(_rule=items.filter(policy=better_rule)["cost"])
    return (
        costs.with_columns(_saved=pl.col("_rule") - pl.col("_ours"))
        .drop_nulls("_saved")
        .sort("_saved", descending=True)
    )


def last_replay(space: Workspace) -> Replay | None:
    if not (folder := space.scratch / "replay").exists():
        return None
    with folders.reading(KIND, folder):
        return mapped.read(folder / "forestock-replay", Replay)
