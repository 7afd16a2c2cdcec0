"""The pace through a log's past, with hindsight; and the log as it would have been at today's pace."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, chunks, divide, group_sums
from forestock.transit.cases import Cases
from forestock.transit.clock import DAY
from forestock.transit.drift.evidence import Evidence, day_of_request, to_log_time, to_minutes
from forestock.transit.drift.filter import PACES, STEP, TEMPERAMENTS, pace_quantiles, track
from forestock.transit.drift.pace import Pace, Tier, tier_labels
from forestock.transit.drift.seasons import NO_SEASONS, Seasons
from forestock.transit.keys import Keys
from forestock.transit.level import Level
from forestock.transit.log import Log
from forestock.transit.network import Network
from forestock.transit.times import KNOTS

BIN_GROWTH = 1.08  # each bin of time is so much longer than the one after it
FEWEST_DAYS = 4  # with a request, for a group to be followed
FEWEST_ORIGINS = 5  # for a pace that all share
ROUTE_TIER = 2
MOST_IN_A_DAY = 5  # origins whose shipments count in full towards that pace
MOST_SHIPMENTS = 60_000  # in one calculation; of more, an even share is read
GROUPS_AT_ONCE = 400
UNKNOWN_START = 0.5  # the deviation of the first pace, when the usual times are those of the whole log
KNOWN_START = 0.03  # and when they are a model's answers from then
PLAIN_CHANGE = 0.15  # of the pace
LEAST_MOVES = (0.12, 0.12, 0.2)  # of the pace, that are worth following in each tier
LEAST_MOVES_BY_TIMETABLE = (0.6, 0.6, 0.6)  # stretching the times of several legs moves them off their trucks


@dataclass(frozen=True)
class PastPace:
    log: Log
    pace: Pace
    edges: Floats  # the instant at which each bin starts
    paths: list[Floats]  # for each tier, its groups by bins: the median pace less the assumed. A last row is zeros
    left: Evidence  # what the seasons and the pace leave unexplained

    @staticmethod
    def against(log: Log, medians: Floats, since: float) -> PastPace:
        """For a model that was fitted at `since`, and expected these minutes of the later shipments."""
        return _follow(log, Evidence.of(log, to_log_time(medians, log.step)), NO_SEASONS, since)

    def by_bin(self, log: Log) -> Floats:
        """Shipments by bins: the pace on the route of each, less the assumed one."""
        parts = zip(self.pace.tiers, self.paths, tier_labels(log), strict=True)
        return np.asarray(sum(paths[tier.keys.find(labels)] for tier, paths, labels in parts))

    def at(self, log: Log, instants: Floats) -> Floats:
        """The same at one instant for each shipment, with the season."""
        bins = _find_bins(self.edges, instants)
        parts = zip(self.pace.tiers, self.paths, tier_labels(log), strict=True)
        paces = sum(paths[tier.keys.find(labels), bins] for tier, paths, labels in parts)
        return np.asarray(paces + self.pace.seasons.pace(log.origins, instants))

    def restated(self) -> Log:
        """Each shipment as it would have gone at the assumed pace, out of season."""
        log = self.log
        pace = self.at(log, log.requested)
        left = self.left
        # After a plain change, the scatter may be as many days as before, or as large a share. The latest times tell.
        same_days = np.exp(pace)
        rescaling = np.clip(left.latest_scatter / left.scatter, np.minimum(same_days, 1), np.maximum(same_days, 1))
        rescaled = np.where((np.abs(pace) > 2 * PLAIN_CHANGE) & ~log.under_way, (rescaling - 1) * left.excess, 0)
        minutes = to_minutes(to_log_time(log.minutes_so_far, log.step) - pace + rescaled, log.step)

        # Around a change it is not known on which side a shipment fell, and on the wrong one it would be far out.
        bins = _find_bins(self.edges, log.requested)
        before, after = (self.at(log, self.edges[(bins + side).clip(0, len(self.edges) - 1)]) for side in (-1, 1))
        is_near_change = np.maximum(np.abs(before - pace), np.abs(after - pace)) > PLAIN_CHANGE
        is_far_out = np.where(log.under_way, left.excess, np.abs(left.excess)) > 3 * left.scatter + left.slack
        is_kept = ~(is_near_change & is_far_out)
        restated = _with_minutes(log, np.where(np.abs(pace) < STEP / 5, log.minutes_so_far, minutes))
        return restated.keep(is_kept) if (is_kept & ~log.under_way).any() else restated


def trace_pace(log: Log) -> PastPace | None:
    """For a model that is yet to be fitted, and will assume today's pace. A log without a clock has none."""
    if log.now is None:
        return None
    usual = _usual_log_times(log)
    seasons = Seasons.fit(log, to_log_time(log.minutes_so_far, log.step) - usual)
    usual = usual + seasons.pace(log.origins, log.requested)
    return _follow(log, Evidence.of(log, usual), seasons, since=None)


def _usual_log_times(log: Log) -> Floats:
    """From the route, the known columns and the weekday."""
    cases = Cases(log, Network(log), in_network=True)
    level, _ = Level.fit(cases, log.step or 1, fold=np.zeros(len(log), int), recency=np.ones(len(log)))
    usual = level.usual_times(cases).level
    excess = to_log_time(cases.minutes, log.step) - usual
    days = day_of_request(log)
    by_weekday = pl.DataFrame({"day": days, "weekday": days % 7, "excess": excess})
    weeks = pl.n_unique("day").over("weekday")
    effect = (pl.median("excess").over("weekday") - pl.median("excess")) * (weeks >= 2) * weeks / (weeks + 1)
    return np.asarray(usual + by_weekday.select(effect * (pl.len().over("weekday") >= 100)).to_series().to_numpy())


def _follow(log: Log, evidence: Evidence, seasons: Seasons, since: float | None) -> PastPace:
    """Each tier in turn follows what those before it leave."""
    assert log.now is not None
    edges = _choose_edges(log, log.now)
    bins = _find_bins(edges, log.requested)
    middles = (edges + np.append(edges[1:], log.now)) / 2
    minutes = np.diff(middles, prepend=middles[0] if since is None else min(since, middles[0]))

    tiers: list[Tier] = []
    paths = []
    least_moves = LEAST_MOVES if len(log) == len(log.legs) else LEAST_MOVES_BY_TIMETABLE
    for labels, weights, least in zip(tier_labels(log), _weigh_for_each_tier(log), least_moves, strict=True):
        keys = Keys.of(labels.filter(weights > 0))
        group = keys.find(labels)
        tier, path = _follow_tier(keys, np.where(weights > 0, group, -1), bins, weights, evidence, minutes, since)
        evidence = evidence.less(path[group, bins] + np.append(tier.assumed, 0)[group])
        # Among the many routes of a steady origin, some always look suspicious.
        is_moving = _find_moving(tier, path, least, on_suspicion=len(tiers) < ROUTE_TIER)
        tiers.append(tier.keep(is_moving))
        paths.append(path[np.append(is_moving, True)])
    return PastPace(log, Pace(log.now, log.step, tiers, seasons), edges, paths, evidence)


def _follow_tier(
    keys: Keys, group: Ints, bins: Ints, weights: Floats, evidence: Evidence, minutes: Floats, since: float | None
) -> tuple[Tier, Floats]:
    """Also its rows of `PastPace.paths`. `minutes` is the time from each bin's predecessor."""
    chances = np.zeros((len(TEMPERAMENTS), len(keys), len(PACES)), np.float32)
    paths = np.zeros((len(keys) + 1, len(minutes)))
    settled = np.zeros(len(keys))
    busiest_first = np.argsort(-np.bincount(group[group >= 0], minlength=len(keys)), kind="stable")
    shares = None  # the busiest groups show how steady the others are likely to be
    for part in chunks(len(keys), GROUPS_AT_ONCE):
        groups = busiest_first[part]
        place_of_group = np.full(len(keys) + 1, -1)
        place_of_group[groups] = np.arange(len(groups))
        likelihood = _add_up(evidence, weights, bins, place_of_group[group], len(minutes))
        found = track(likelihood, minutes, UNKNOWN_START if since is None else KNOWN_START, shares)
        shares = found.shares
        quantiles = pace_quantiles(found.through_time.reshape(-1, len(PACES)), [0.1, 0.5, 0.9])
        low, median, high = quantiles.reshape(len(minutes), len(groups), 3).T
        chances[:, groups] = found.latest
        paths[groups] = median
        settled[groups] = np.maximum((high - low).min(1) / 2.56, STEP / 2)
    assumed = paths[:, -1] * (since is None)
    return Tier(keys, chances, assumed[:-1], settled), paths - assumed[:, None]


def _find_moving(tier: Tier, paths: Floats, least: float, on_suspicion: bool) -> Bools:
    """The groups whose pace has moved by so much, or `on_suspicion` may just have. The others are left to the model."""
    beyond_chance: Floats = np.maximum(least, 4 * tier.settled)
    has_moved = np.abs(paths[:-1]).max(1) >= beyond_chance
    if not on_suspicion:
        return np.asarray(has_moved)
    lately = tier.shifts(np.arange(len(tier.keys)), DAY)[:, [KNOTS // 20, -KNOTS // 20]]
    return np.asarray(has_moved | (np.abs(lately).max(1) >= 2 * beyond_chance))


def _add_up(evidence: Evidence, weights: Floats, bins: Ints, group: Ints, bin_count: int) -> Floats:
    """Bins by groups by PACES: the likelihood of their shipments, whose group is -1 if they are none of these."""
    rows = np.flatnonzero(group >= 0)
    stride = len(rows) // MOST_SHIPMENTS + 1
    rows = rows[::stride]
    groups = int(group.max()) + 1
    weighted: Floats = evidence.log_likelihood(rows) * np.minimum(stride * weights[rows, None], 1).astype(np.float32)
    sums = group_sums(weighted, bins[rows] * groups + group[rows])
    sums = np.pad(sums, ((0, bin_count * groups - len(sums)), (0, 0))).reshape(bin_count, groups, -1)
    return np.asarray(np.exp((sums - sums.max(2, keepdims=True)).clip(-40)), np.float32)


def _weigh_for_each_tier(log: Log) -> list[Floats]:
    """How much each shipment counts, and 0 if its group is not followed. Those of one day count as one together."""
    shipments = pl.DataFrame({"origin": log.origins, "route": log.routes, "day": day_of_request(log)})

    def among(key: str) -> pl.Expr:
        return (pl.n_unique("day").over(key) >= FEWEST_DAYS) / pl.len().over(key, "day")

    shipments = shipments.with_columns(
        of_origin=among("origin"),
        of_route=among("route") * (pl.n_unique("route").over("origin") > 1),
        days=pl.n_unique("day").over("origin"),
    )
    # A busy origin counts no more than a typical one, or its own troubles would pass for everyone's.
    typical_days = pl.col("days").filter(pl.col("origin").is_first_distinct()).quantile(0.75)
    shipments = shipments.with_columns(
        of_all=(typical_days / pl.col("days")).clip(None, 1) / pl.len().over("origin", "day")
    )
    crowding = (pl.sum("of_all").over("day") / MOST_IN_A_DAY).clip(1)
    has_several = (pl.n_unique("origin") >= FEWEST_ORIGINS) & (pl.n_unique("day") >= FEWEST_DAYS)
    weights = shipments.select(pl.col("of_all") / crowding * has_several, "of_origin", "of_route")
    return [column.to_numpy() for column in weights]


def shortest_bin(log: Log) -> float:
    """A quarter of the usual time, in whole days: the pace cannot show much sooner."""
    return DAY * max(round(float(np.median(log.minutes_so_far)) / 4 / DAY), 1)


def _choose_edges(log: Log, now: float) -> Floats:
    """Bins are short where it matters most, which is lately."""
    shortest = shortest_bin(log)
    span = now - float(log.requested.min())
    count = int(np.log1p(max(span, 0) / shortest * (BIN_GROWTH - 1)) / np.log(BIN_GROWTH)) + 1
    ages = shortest * np.round(BIN_GROWTH ** np.arange(count)).cumsum()
    return np.asarray(now - ages[::-1] + log.step / 2)


def _find_bins(edges: Floats, instants: Floats) -> Ints:
    return np.asarray((np.searchsorted(edges, instants, "right") - 1).clip(0))


def _with_minutes(log: Log, minutes: Floats) -> Log:
    """With each shipment's legs stretched alike, so that it has taken so long."""
    if log.step:
        minutes = np.round(minutes / log.step) * log.step
    factor = divide(minutes, log.minutes_so_far, 1.0)[log.shipment_of]
    requested = log.requested[log.shipment_of]
    instants = {name: requested + (log[name] - requested) * factor for name in ("ready", "departed", "arrived")}
    durations = {name: log[name] * factor for name in ("stay", "travel", "minutes")}
    checked = requested + (log["checked"] - requested) * factor
    return replace(log, legs=log.legs.with_columns(**instants, **durations, checked=checked))
