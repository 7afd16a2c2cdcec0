"""The routes whose times have plainly changed of late, for people to read."""

from typing import Any

import numpy as np
import polars as pl

from forestock.messages import Note, Text, some, span
from forestock.transit.clock import DAY, HOUR
from forestock.transit.drift.evidence import to_log_time, to_minutes
from forestock.transit.drift.past import PastPace
from forestock.transit.legs import ANYWHERE

LATELY = 180 * DAY  # or twice the time now taken, if that is longer
LEAST_CHANGE = 0.2  # of the pace
MOST_NOTED = 5  # with their figures
NO_CHANGES = pl.DataFrame(
    schema={"origin": pl.String, "destination": pl.String, "before": pl.Float64, "now": pl.Float64, "since": pl.Date}
)


def find_changes(past: PastPace) -> pl.DataFrame:
    """A row for each such route, the busiest first.

    It has its `origin` and `destination`, the usual minutes `before` and `now`, and the date `since` which it is so.
    """
    log = past.log
    at_todays_pace = to_log_time(log.minutes_so_far, log.step) - past.at(log, log.requested)
    shipments = pl.DataFrame({"route": log.routes, "log_time": at_todays_pace}).with_row_index("example")
    routes = (
        shipments.filter(~log.under_way)
        .group_by("route")
        .agg(pl.first("example").cast(pl.Int64), pl.median("log_time"), shipments=pl.len())
        .sort("shipments", "route", descending=[True, False])
    )
    example = routes["example"].to_numpy()
    examples = log.stretches(log.first_leg[example], log.last_leg[example])
    log_time = routes["log_time"].to_numpy()
    now = to_minutes(log_time, log.step)

    paths = past.by_bin(examples)
    is_lately = past.pace.now - np.append(past.edges[1:], past.pace.now) <= np.maximum(LATELY, 2 * now)[:, None]
    # The change is the last crossing of the line halfway to the farthest pace of late.
    farthest = np.take_along_axis(paths, np.abs(paths * is_lately).argmax(1)[:, None], 1)
    is_old_pace = (paths * np.sign(farthest) > np.abs(farthest) / 2) & is_lately
    first_new_bin = (paths.shape[1] - is_old_pace[:, ::-1].argmax(1)).clip(None, paths.shape[1] - 1)
    old_pace = np.ma.median(np.ma.array(paths, mask=~is_old_pace), 1).filled(0)
    before = to_minutes(log_time + old_pace, log.step)

    changes = pl.DataFrame(
        {
            "origin": examples.origins,
            "destination": examples.destinations,
            "before": before,
            "now": now,
            "since": log.clock.to_local(past.edges[first_new_bin] + log.step / 2).dt.date(),
        }
    )
    return changes.filter((np.abs(old_pace) >= LEAST_CHANGE) & (np.abs(now - before) >= max(log.step, HOUR)))


def note_changes(changes: pl.DataFrame) -> list[Note]:
    """The changes of an origin's routes are one, with the figures of the busiest."""
    distinct = changes.with_columns(is_slower=pl.col("now") > pl.col("before"))
    is_only_route = pl.len().over("origin", "is_slower") == 1
    distinct = distinct.with_columns(pl.when(is_only_route).then("destination").fill_null(ANYWHERE))
    distinct = distinct.unique(["origin", "is_slower"], keep="first", maintain_order=True)
    notes = [Note("changed times", _describe(change)) for change in distinct.head(MOST_NOTED).rows(named=True)]
    if len(distinct) > MOST_NOTED:
        others = distinct["origin"][MOST_NOTED:]
        notes.append(Note("changed times", Text("Times have also changed from {names}.", names=some(others))))
    return notes


def _describe(change: dict[str, Any]) -> Text:
    unit, name = (DAY, "day") if min(change["before"], change["now"]) >= DAY else (HOUR, "hour")
    place = change["origin"] if change["destination"] == ANYWHERE else f"{change['origin']} → {change['destination']}"
    return Text(
        "{place} now takes about {now}, and took {before} until about {date}.",
        place=place,
        now=span(round(change["now"] / unit), name),
        before=span(round(change["before"] / unit), name),
        date=change["since"],
    )
