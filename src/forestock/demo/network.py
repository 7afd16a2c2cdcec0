"""A synthetic parcel network: depots, hubs, timetables, trucks that fill up, and congestion that moves downstream."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
from numpy.random import Generator

from forestock.arrays import Floats, Ints
from forestock.tables import write_table
from forestock.transit.clock import DAY, HOUR

START = datetime(2025, 3, 3)  # a Monday
SPARE_DAYS = 60  # of trucks after the last request, so that every queue clears
WEEKDAY_VOLUMES = [1.1, 1.1, 1, 1, 1.1, 0.8, 0.6]
SURGE = [1.2, 1.2, 0.6]  # the extra volume on each of its days
FLOOD = 12  # the extra volume of one depot on one day, in days of a usual depot
FLOOD_CHANCE = 0.04
TIMES = ("ready", "departed", "arrived")


@dataclass(frozen=True)
class Lane:
    """The trucks from one node to another."""

    departures: Floats  # minutes after midnight
    drive: float  # minutes
    room: float | Floats  # parcels on an average day, for all trucks or each; other freight takes more or less of it


def simulate(
    shipments: int = 12_000, nodes: int = 30, days: int = 42, seed: int = 0, ended: bool = False, floods: bool = False
) -> pl.DataFrame:
    """A log with a row for each leg. Unless `ended`, it stops after the last day, with some parcels under way.

    Each depot has one hub. A parcel goes to its hub, on to another if need be, and from there to its depot.

    A depot's own trucks hold its surges back, so its neighbours tell little of a parcel's time. With `floods` they do:
    single depots have days of great volume and hire as many trucks as they need, so it is the hubs that overflow.
    """
    random = np.random.default_rng(seed)
    hubs = max(round(nodes**0.5 / 1.5), 2)  # the first nodes; the others are depots
    paths, ready = _draw_requests(shipments, nodes, hubs, days, floods, random)
    lanes = _draw_lanes(paths, nodes, hubs, days, floods, random)
    names = [f"Hub {node + 1}" if node < hubs else f"Depot {node - hubs + 1}" for node in range(nodes)]
    legs = _drive(paths, ready, lanes, names, days, random)
    return legs if ended else as_of(legs, days)


def _draw_requests(
    shipments: int, nodes: int, hubs: int, days: int, floods: bool, random: Generator
) -> tuple[Ints, Floats]:
    """Each parcel's four nodes, of which the two hubs may be the same, and the minute at which it is ready; by time."""
    hub_of = np.arange(nodes) % hubs
    depots = np.arange(hubs, nodes)
    popularity = np.minimum(random.lognormal(0, 0.7, len(depots)), 3)
    # A region's volume surges for days on end. Its parcels then crowd each hub that they reach.
    surges = np.apply_along_axis(np.convolve, 1, random.random((hubs, days)) < 0.07, SURGE, "same")
    volume = popularity[:, None] * (1 + surges[hub_of[depots]]) * np.resize(WEEKDAY_VOLUMES, days)  # depots by days
    if floods:
        is_flood = random.random(volume.shape) < FLOOD_CHANCE
        volume = popularity[:, None] * np.resize(WEEKDAY_VOLUMES, days) + FLOOD * is_flood
    depot, day = np.divmod(random.choice(volume.size, shipments, p=(volume / volume.sum()).ravel()), days)
    peak_hour = np.where(random.random(shipments) < 0.55, 16.5, 10.5)
    hour = peak_hour + random.normal(0, 2, shipments)
    ready = np.round(day * DAY + hour.clip(5, 23) * HOUR)
    order = np.argsort(ready, kind="stable")  # many share a minute, and the default sort orders ties by the processor

    origin = depots[depot[order]]
    destination = random.choice(depots, shipments, p=popularity / popularity.sum())
    next_depot = depots[(destination - hubs + 1) % len(depots)]
    destination = np.where(destination == origin, next_depot, destination)
    return np.column_stack([origin, hub_of[origin], hub_of[destination], destination]), ready[order]


def _draw_lanes(
    paths: Ints, nodes: int, hubs: int, days: int, floods: bool, random: Generator
) -> dict[tuple[int, int], Lane]:
    """One or two trucks a day wherever parcels go, with room for somewhat more than an average day's."""
    pairs, traffic = np.unique(paths[:, :-1] * nodes + paths[:, 1:], return_counts=True)
    lanes = {}
    for pair, parcels in zip(pairs.tolist(), traffic, strict=True):
        origin, destination = divmod(pair, nodes)
        trucks = random.integers(1, 3)
        first_departure = random.integers(48) * 30  # on any half hour
        departures = np.sort((first_departure + np.arange(trucks) * DAY / trucks) % DAY)
        joins_hubs = origin < hubs and destination < hubs
        hours = random.uniform(5, 11) if joins_hubs else random.uniform(1, 3.5)
        room = parcels if floods and origin >= hubs else 1.6 * parcels / days / trucks + 1.5
        lanes[origin, destination] = Lane(departures, hours * HOUR, float(room))
    return lanes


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
    return known.with_columns(pl.when(pl.col(name) < now).then(name) for name in TIMES)


def write_network(folder: Path) -> None:
    """legs.csv is the log, and new.csv has the next day's requests."""
    legs = simulate(6000, 20, 43, ended=True)
    past = as_of(legs, 42)
    new = as_of(legs, 43).join(past, "shipment", "anti", maintain_order="left")
    requests = new.select("shipment", "leg", "origin", "destination", pl.when(leg=1).then("ready"))
    write_table(past, folder / "legs.csv")
    write_table(requests, folder / "new.csv")


def _drive(
    paths: Ints, ready: Floats, lanes: dict[tuple[int, int], Lane], names: list[str], days: int, random: Generator
) -> pl.DataFrame:
    """Moves all parcels along their paths, a stage at a time, and returns the log. Times are minutes from START."""
    clock = ready.astype(float)  # when each parcel reached the node that it is at
    node_names = pl.Series(names)
    stages = []
    for stage in range(paths.shape[1] - 1):
        moving = np.flatnonzero(paths[:, stage] != paths[:, stage + 1])
        origin = paths[moving, stage]
        destination = paths[moving, stage + 1]
        reached = clock[moving]
        sorted_at = reached + _draw_sorting_times(origin, reached, days, random)

        departed = np.empty(len(moving))
        arrived = np.empty(len(moving))
        order = np.lexsort((sorted_at, destination, origin))
        lane_changes = np.flatnonzero(np.diff((origin * len(names) + destination)[order])) + 1
        for queue in np.split(order, lane_changes):
            lane = lanes[origin[queue[0]], destination[queue[0]]]
            departed[queue], arrived[queue] = _load_trucks(sorted_at[queue], lane, days + SPARE_DAYS, random)
        clock[moving] = arrived

        legs = {
            "parcel": moving,
            "origin": node_names.gather(origin),
            "destination": node_names.gather(destination),
            "ready": reached,
            "departed": departed,
            "arrived": arrived,
        }
        stages.append(pl.DataFrame(legs))
    return _as_log(pl.concat(stages))


def _as_log(legs: pl.DataFrame) -> pl.DataFrame:
    times = [(START + pl.duration(minutes=pl.col(name).cast(pl.Int64))).alias(name) for name in TIMES]
    shipment = pl.format("SYNTHETIC-{}", pl.col("parcel") + 1).alias("shipment")
    leg = pl.int_range(1, pl.len() + 1).over("parcel").alias("leg")
    return legs.sort("parcel", maintain_order=True).select(shipment, leg, "origin", "destination", *times)


def _draw_sorting_times(node: Ints, reached: Floats, days: int, random: Generator) -> Floats:
    """Sorting takes longer the more has come in over the last day, against what is usual for the node."""
    stamps = node * 1e9 + reached  # they sort by node, then by time
    in_order = np.sort(stamps)
    in_last_day = np.searchsorted(in_order, stamps, "right") - np.searchsorted(in_order, stamps - DAY, "right")
    in_usual_day = np.bincount(node)[node] / days
    crowding = (in_last_day + 3) / (in_usual_day + 3)
    minutes = 20 + 30 * np.minimum(crowding, 2.5) ** 2.5
    return np.asarray(minutes * random.lognormal(0, 0.25, len(node)))


def _load_trucks(sorted_at: Floats, lane: Lane, days: int, random: Generator) -> tuple[Floats, Floats]:
    """When each parcel of a queue departs and arrives. Each takes the first free place on a truck that has not left."""
    timetable = (np.arange(days)[:, None] * DAY + lane.departures).ravel()
    room = np.round(np.resize(lane.room, len(timetable)) * random.uniform(0.5, 1.5, len(timetable)))
    # Places are numbered on from truck to truck. A parcel's place is after that of the parcel before it.
    places_so_far = room.cumsum()
    earliest_place = np.append(0, places_so_far)[np.searchsorted(timetable, sorted_at)]
    turn = np.arange(len(sorted_at))
    place = np.maximum.accumulate(earliest_place - turn) + turn
    truck = np.searchsorted(places_so_far, place, "right")

    departures = timetable + np.round(random.exponential(6, len(timetable)))
    arrivals = np.round(departures + lane.drive * random.lognormal(0, 0.08, len(timetable)))
    return departures[truck], arrivals[truck]
