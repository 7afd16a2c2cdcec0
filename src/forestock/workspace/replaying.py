"""A workspace's latest replay, kept for the app to show."""

from dataclasses import dataclass

import polars as pl

from forestock.jobs.replay import OURS, replay
from forestock.messages import InputError, Note, Progress
from forestock.options.orders import ReplayOptions
from forestock.stored import folders, mapped, stored_as
from forestock.workspace import Workspace, settings
from forestock.workspace.runs import Run
from forestock.workspace.tasks import now

KIND = folders.Kind("replay", format=2, made_by="forestock run --only replay")
LISTED = 8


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


def replay_run(space: Workspace, run: Run, progress: Progress) -> list[Note]:
    options = settings.located(space, settings.read(space))
    if "stock" not in options:
        raise InputError("An order depends on the stock.", "Give --stock a file with the keys and on_hand.")
    graph = options.pop("graph", None)
    result = replay(options["sales"], progress=progress, **settings.among(options, ReplayOptions))
    notes = [space.shortened_note(note) for note in result.notes]
    if graph:
        notes.append(Note("graph", "The graph's vectors are left out, since the graph has seen these periods."))
    keys, items = result.sales.panel.keys, result.items()
    rule = result.table.filter(pl.col("policy") != OURS).sort("cost", "stock")["policy"][0]
    both = items.filter(policy=OURS).select(*keys, _ours="cost").with_columns(_rule=items.filter(policy=rule)["cost"])
    both = both.with_columns(_saved=pl.col("_rule") - pl.col("_ours")).sort("_saved", descending=True)
    gains, losses = (
        both.filter(pl.col("_saved") > 0).head(LISTED),
        both.filter(pl.col("_saved") < 0).tail(LISTED).reverse(),
    )
    with folders.writing(KIND, space.scratch / "replay", {}) as draft:
        found = Replay(run.number, now(), keys, result.table, result.curves(), gains, losses, tuple(notes))
        mapped.write(draft / "forestock-replay", found)
    return notes


def last_replay(space: Workspace) -> Replay | None:
    if not (folder := space.scratch / "replay").exists():
        return None
    with folders.reading(KIND, folder):
        return mapped.read(folder / "forestock-replay", Replay)
