"""A synthetic parcel network: depots, hubs, timetables, trucks that fill up, and congestion that moves downstream."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints
from forestock.tables import write_table
from forestock.transit.clock import DAY, HOUR

START = datetime(2025, 3, 3)  # a Monday
SPARE_DAYS = 60  # of trucks after the last request, so that every queue clears


@dataclass(frozen=True)
class Lane:
    departures: Floats  # minutes after midnight
    drive: float  # minutes
    room: float | Floats  # parcels on an average day, for all trucks or each; other freight takes more or less of it


def simulate(
    shipments: int = 12_000, nodes: int = 30, days: int = 42, seed: int = 0, ended: bool = False
) -> pl.DataFrame:
    """A log with a row for each leg. Unless `ended`, it stops after the last day, with some parcels under way.

    Each depot has one hub. A parcel goes to its hub, on to another if need be, and from there to its depot.
    """
    random, hubs = np.random.default_rng(seed), max(round(nodes**0.5 / 1.5), 2)
    home, depots = np.arange(nodes) % hubs, np.arange(hubs, nodes)
    popular = np.minimum(random.lognormal(0, 0.7, len(depots)), 3)
    # A region's volume surges for days on end. Its parcels then crowd each hub that they reach.
    surges = np.apply_along_axis(np.convolve, 1, random.random((hubs, days)) < 0.07, [1.2, 1.2, 0.6], "same")
    volume = popular[:, None] * (1 + surges[home[depots]]) * np.resize([1.1, 1.1, 1, 1, 1.1, 0.8, 0.6], days)
    start, day = np.divmod(random.choice(volume.size, shipments, p=(volume / volume.sum()).ravel()), days)
    hour = np.where(random.random(shipments) < 0.55, 16.5, 10.5) + random.normal(0, 2, shipments)
    ready = np.round(day * DAY + hour.clip(5, 23) * HOUR)
    order = np.argsort(ready, kind="stable")  # many share a minute, and the default sort orders ties by the processor
    start, end = depots[start[order]], random.choice(depots, shipments, p=popular / popular.sum())
    end = np.where(end == start, depots[(end - hubs + 1) % len(depots)], end)
    paths = np.column_stack([start, home[start], home[end], end])
    pairs, traffic = np.unique(paths[:, :-1] * nodes + paths[:, 1:], return_counts=True)
    lanes = {}
    for pair, parcels in zip(pairs.tolist(), traffic, strict=True):
        trunk, trucks = max(divmod(pair, nodes)) < hubs, random.integers(1, 3)
        departures = np.sort((random.integers(48) * 30 + np.arange(trucks) * DAY / trucks) % DAY)
        drive = random.uniform(5, 11) if trunk else random.uniform(1, 3.5)
        lanes[divmod(pair, nodes)] = Lane(departures, drive * HOUR, 1.6 * parcels / days / trucks + 1.5)
    names = [f"Hub {node + 1}" if node < hubs else f"Depot {node - hubs + 1}" for node in range(nodes)]
    legs = _drive(paths, ready[order], lanes, names, days, random)
    return legs if ended else as_of(legs, days)


def two_peaks(days: int = 60, parcels: int = 20, seed: int = 0) -> pl.DataFrame:
    """The example in GMDNet's paper: parcels leave A for D at 17:00, and only some fit on the night truck from B.

    Those take 14 hours, and the others 24.
    """
    random = np.random.default_rng(seed)
    ready = np.repeat(np.arange(days) * DAY + 17.0 * HOUR, parcels)
    lanes = {
        (0, 1): Lane(np.array([19.0]) * HOUR, HOUR, 50 * parcels),
        (1, 2): Lane(np.array([9.0, 23.0]) * HOUR, 3 * HOUR, np.array([50, 0.6]) * parcels),
        (2, 3): Lane(np.array([5.0, 15.0]) * HOUR, 2 * HOUR, 50 * parcels),
    }
    return _drive(np.tile(np.arange(4), (len(ready), 1)), ready, lanes, list("ABCD"), days, random)


def as_of(legs: pl.DataFrame, days: float) -> pl.DataFrame:
    """The log as it stood so many days after its start."""
    now = pl.lit(START) + pl.duration(minutes=round(days * DAY))
    known = legs.filter(pl.min("ready").over("shipment") < now)
    return known.with_columns(pl.when(pl.col(name) < now).then(name) for name in ("ready", "departed", "arrived"))


def write_network(folder: Path) -> None:
    """legs.csv is the log, and new.csv has the next day's requests."""
    legs = simulate(6000, 20, 43, ended=True)
    past = as_of(legs, 42)
    new = as_of(legs, 43).join(past, "shipment", "anti", maintain_order="left")
    write_table(past, folder / "legs.csv")
    write_table(
        new.select("shipment", "leg", "origin", "destination", pl.when(leg=1).then("ready")), folder / "new.csv"
    )


def _drive(
    paths: Ints,
    ready: Floats,
    lanes: dict[tuple[int, int], Lane],
    names: list[str],
    days: int,
    random: np.random.Generator,
) -> pl.DataFrame:
    now, stages = ready.astype(float), []
    for stage in range(paths.shape[1] - 1):
        going = np.flatnonzero(paths[:, stage] != paths[:, stage + 1])
        here, there, since = paths[going, stage], paths[going, stage + 1], now[going]
        sorted_at, departed = since + _handling(here, since, days, random), np.empty(len(going))
        order = np.lexsort((sorted_at, there, here))
        for queue in np.split(order, np.flatnonzero(np.diff((here * len(names) + there)[order])) + 1):
            lane = lanes[here[queue[0]], there[queue[0]]]
            departed[queue], now[going[queue]] = _load(sorted_at[queue], lane, days + SPARE_DAYS, random)
        ends = {"origin": pl.Series(names).gather(here), "destination": pl.Series(names).gather(there)}
        stages.append(
            pl.DataFrame({"number": going, **ends, "ready": since, "departed": departed, "arrived": now[going]})
        )
    return (
        pl.concat(stages)
        .sort("number", maintain_order=True)
        .select(
            pl.format("SYNTHETIC-{}", pl.col("number") + 1).alias("shipment"),
            pl.int_range(1, pl.len() + 1).over("number").alias("leg"),
            "origin",
            "destination",
            *(
                (START + pl.duration(minutes=pl.col(n).cast(pl.Int64))).alias(n)
                for n in ("ready", "departed", "arrived")
            ),
        )
    )


def _handling(node: Ints, since: Floats, days: int, random: np.random.Generator) -> Floats:
    """Sorting takes longer the more has come in over the last day, against what is usual for the node."""
    stamps = node * 1e9 + since
    recent = np.searchsorted(order := np.sort(stamps), stamps, "right") - np.searchsorted(order, stamps - DAY, "right")
    crowding = (recent + 3) / (np.bincount(node)[node] / days + 3)
    return np.asarray((20 + 30 * np.minimum(crowding, 2.5) ** 2.5) * random.lognormal(0, 0.25, len(node)))


def _load(sorted_at: Floats, lane: Lane, days: int, random: np.random.Generator) -> tuple[Floats, Floats]:
    """First come, first served: each parcel takes the first free place on a truck that has not left."""
    trucks = (np.arange(days)[:, None] * DAY + lane.departures).ravel()
    places = np.round(np.resize(lane.room, len(trucks)) * random.uniform(0.5, 1.5, len(trucks))).cumsum()
    turn = np.arange(len(sorted_at))
    place = np.maximum.accumulate(np.append(0, places)[np.searchsorted(trucks, sorted_at)] - turn) + turn
    truck = np.searchsorted(places, place, "right")
    leaves = trucks + np.round(random.exponential(6, len(trucks)))
    return leaves[truck], np.round(leaves + lane.drive * random.lognormal(0, 0.08, len(trucks)))[truck]
