"""What the global model sees of a row: all relative to the level at the origin, so series of any size share it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, divide, filled, last_true, quantiles
from forestock.demand.patterns.lookback import HOLIDAY, SEASON, Lookback
from forestock.demand.patterns.rows import Rows, at
from forestock.demand.windows import Running
from forestock.tables.calendar import day_of_month, weekday

LATEST = (0.25, 0.5, 0.8)  # quantiles of the last periods


@dataclass(frozen=True)
class Feature:
    name: str
    values: Floats | Ints | Bools
    use: str  # who reads it. l: the regression, t: the trees, o: the offers' trees, c: both as a category, s: spread
    sign: int = 0  # +1 or -1 if the forecast may only move one way with it
    topic: str = ""  # that an explanation counts it under
    ordinary: Floats | float = 0  # its value when that topic has no effect
    prior: float = 0  # its slope in the regression until the data say otherwise
    shared: bool = False  # many series have the same value, so there is only as much evidence as there are periods


def codes(labels: pl.Series, known: list[str]) -> Floats:
    """A label that was not there in training is missing."""
    return labels.replace_strict(known, range(len(known)), default=None, return_dtype=pl.Float32).to_numpy()


def shrunk(sums: Floats, weights: Floats, doubt: Floats | float) -> Floats:
    """The logarithm of a ratio, drawn towards 1 by `doubt` periods' worth of evidence and kept finite at zero."""
    return np.log((sums + doubt + 0.04 * weights) / (1.04 * weights + doubt))


class Levels:
    """Recent levels, how often and how steadily a series sells, and what its group is doing."""

    def __init__(self, look: Lookback) -> None:
        self.look, base = look, look.base
        self.adjusted = adjusted = base / look.weights
        self.selling = Running(np.sign(base))
        self.last_sale = last_true(base > 0)
        jumps = np.abs(np.diff(adjusted, prepend=np.float32(np.nan)))
        self.jumps, self.squares = Running(jumps), Running(jumps * jumps)
        self.floor = 0.1 * look.usual + np.float32(1e-6)
        self.logs = Running(np.log(adjusted + self.floor[:, None]))

    def __call__(self, rows: Rows, scale: Floats) -> Iterator[Feature]:
        look, series, origin, grain = self.look, rows.series, rows.origin, self.look.grain
        _, _, brief, *_, short, middle, long = windows = grain.windows
        # Chance variation, as known at the origin: in a short series, the whole history's would give the target away.
        squares, count = self.squares.sums(series, origin - 2 * long, origin)
        usual = divide(*look.window(rows, 2 * long), 0)
        doubt = (divide(squares + 0.3 * usual * scale, (count + 1) * usual * scale, 40)).clip(0, 40) + np.float32(0.02)
        far = np.log(rows.step.astype(np.float32) * (math.e / (look.panel.horizon + 1)))
        yield Feature("step", far, "lts")
        yield Feature("size", np.log(scale), "t")
        yield Feature("noise", np.log(doubt), "lts")
        for periods in windows:
            sums, weights = look.window(rows, periods)
            level = shrunk(sums / scale, weights, doubt)
            yield Feature(f"level {periods}", level, "lt")
            if periods in (windows[0], brief, long):
                yield Feature(f"level {periods} by step", level * far, "l")
            if periods in (brief, short):
                yield Feature(f"change {periods}", np.abs(level), "s")
                sums, weights = look.level.sums(series, origin - grain.year - periods + 1, origin - grain.year)
                growth = ((level - shrunk(sums / scale, weights, doubt)) * (weights > 0)).clip(-0.5, 0.5)
                yield Feature(f"growth {periods}", growth, "lt")
                yield Feature(f"growth {periods} by step", growth * far, "l")
        # A year of a slow seller is mostly chance, so the years before it still count.
        sums, weights = look.window(rows, 4 * long)
        level = shrunk(sums / scale, weights, doubt)
        yield Feature("long run", level, "l")
        yield Feature("long run by step", level * far, "l")
        yield Feature("long run if noisy", level * doubt / (doubt + 1), "l", prior=0.4)
        for periods in (brief, short, middle):  # geometric means, which a spike does not lift
            logs, seen = self.logs.sums(series, origin - periods + 1, origin)
            yield Feature(
                f"typical {periods}", (logs - seen * np.log(scale + self.floor[series])) / (seen + 0.5), "lts"
            )
        back = origin[..., None] - np.arange(min(short, 13))
        latest = np.where(back >= 0, at(self.adjusted, series[..., None], back.clip(0)), np.float32(np.nan))
        for share, values in zip(LATEST, quantiles(latest, LATEST), strict=True):
            yield Feature(f"latest {share:.0%}", np.log((filled(values / scale, 1) + 0.1) / 1.1), "lts")
        for periods in (brief, short, long):
            sold, seen = self.selling.sums(series, origin - periods + 1, origin)
            yield Feature(f"selling {periods}", (sold + 0.5) / (seen + 0.5), "lts")
        yield Feature("unseen", 1 / (seen + 1), "ls")
        silence = (origin - at(self.last_sale, series, origin)).astype(np.float32)
        yield Feature("since a sale", np.log1p(silence), "lts")
        yield Feature(
            "dormant",
            (silence >= middle) & (self.selling.sums(series, origin - middle + 1, origin)[1] >= middle / 2),
            "",
        )
        yield Feature("age", (origin - look.panel.first[series]).clip(0, long), "t")
        volatility, unsure = [], 0.5 + 20 / (seen + 5)  # a few calm periods prove little
        for periods in (short, long):
            jumps, count = self.jumps.sums(series, origin - periods + 1, origin)
            volatility.append((jumps / scale + 0.4 * unsure) / (count + unsure) + 0.005)
            yield Feature(f"volatility {periods}", np.log(volatility[-1]), "lts")
        yield Feature("volatility", np.log((volatility[0] + volatility[1]) / 2 * np.sqrt(1 + 2 / (seen + 0.5))), "")


class Seasons:
    """The place in the week or year, and what this time of year brought before: to the series and to its groups."""

    def __init__(self, look: Lookback) -> None:
        self.look, self.year, self.pools = look, look.year, look.pools

    def __call__(self, rows: Rows, scale: Floats) -> Iterator[Feature]:
        look, series, origin, target, grain = self.look, rows.series, rows.origin, rows.target, self.look.grain
        if grain.cycle > 1:
            yield Feature("season", np.log(look.season(rows)), "lts", topic=look.cycle_topic)
            doubt = 2 * np.minimum(look.noise[series] / scale, 20) + np.float32(0.05)
            for cycle in (24, 168) if grain.hours == 1 else (grain.cycle,):
                same = target + cycle * (-rows.step // cycle)
                turns = [
                    look.level.sums(series, same - n * cycle, same - n * cycle)
                    for n in range(4 if grain.hours < 730 else 1)
                ]
                sums, weights = np.sum(turns, 0)
                yield Feature(f"same phase {cycle}", shrunk(sums / scale, weights, doubt), "lt")

        narrow, wide = {1: (84, 336), 24: (3, 14), 168: (1, 3), 730: (1, 2)}[grain.hours]
        seen = origin + grain.year * (1 + (look.panel.horizon - 1) // grain.year)
        spans = [(target - reach, np.minimum(target + reach, seen)) for reach in (0, narrow, wide)]
        spans += [(origin - periods + 1, origin) for periods in (grain.windows[2], grain.windows[4])]
        own = 3 * np.minimum(look.noise / (look.usual + 1e-9), 20)[series] + np.float32(0.05)
        sources = [
            ("own", self.year, series, own),
            *((f"pool {n}", p.year, p.group[series], 0.1) for n, p in enumerate(self.pools)),
        ]
        near = look.panel.holidays.near[target]
        for name, profile, row, doubt in sources:
            then, around, broadly, lately, before = (shrunk(*profile.sums(row, *span), doubt) for span in spans)
            use = "lt" if name == "own" else "l"
            own_, yearly = name == "own", partial(Feature, topic=SEASON)
            yield yearly(f"{name} year, that period", then - around, use, prior=0.3 * own_)
            yield yearly(f"{name} year, around", around - before, use, prior=0.3 * (own_ and grain.hours < 730))
            yield yearly(f"{name} year, broadly", broadly - before, "l")
            yield yearly(f"{name} year, lately", lately - before, "l")
            yield yearly(f"{name} year, before", before, "l", shared=not own_)
            yield Feature(f"{name} year, holiday", (then - before) * near, "l", topic=HOLIDAY, prior=0.4 * own_)
            if name in ("own", "pool 0"):
                yield Feature(f"{name} year, swing", np.abs(then - before), "s")

        brief, short, long = grain.windows[2], grain.windows[-3], grain.windows[-1]
        pool = self.pools[-1]
        group = pool.group[series]
        now, recent, ever = (filled(pool.level.mean(group, origin - n + 1, origin)) for n in (brief, short, long))
        floor = 0.05 * ever + 1e-9
        yield Feature("group now", np.log((now + floor) / (recent + floor)), "l", shared=True)
        yield Feature("group lately", np.log((recent + floor) / (ever + floor)), "l", shared=True)
        yield Feature("share of its group", np.log(scale / (recent + floor)), "t")


class Dates:
    def __init__(self, look: Lookback, festivals: list[str]) -> None:
        panel, hours, holidays = look.panel, look.grain.hours, look.panel.holidays
        span = np.arange(panel.length + panel.horizon)
        starts = panel.calendar.starts(span)
        self.columns = [Feature("days off", holidays.days_off, "lts", topic=HOLIDAY)] if holidays.names else []
        self.work = None
        if hours <= 168:
            self.columns.append(Feature("day of month", day_of_month(starts), "t"))
        if hours <= 24:
            self.columns.append(Feature("weekday", weekday(starts), "t", topic=look.cycle_topic, ordinary=2))
        if hours == 1:
            self.columns.append(Feature("hour", starts.astype(np.int64) % 24, "t", topic=look.cycle_topic, ordinary=12))
        if hours <= 168 and holidays.names:
            festival = filled(codes(pl.Series([*holidays.names, ""]), ["", *festivals]))[holidays.festival]
            self.columns += [
                Feature("until a holiday", holidays.until, "t", topic=HOLIDAY, ordinary=999),
                Feature("since a holiday", holidays.since, "t", topic=HOLIDAY, ordinary=999),
            ]
            self.columns.append(Feature("festival", festival, "c", topic=HOLIDAY))
        if hours == 730:  # a month with a fifth weekend has fewer working days than that month usually has
            edges = panel.calendar.starts(np.arange(-12, len(span) + 1)).astype("M8[D]")
            work = np.busday_count(edges[:-1], edges[1:]) + 0.4 * np.busday_count(edges[:-1], edges[1:], "Sat")
            work -= np.r_[np.resize(holidays.days_off, 12), holidays.days_off]
            month = np.arange(len(work)) % 12
            self.work = (10 * np.log(work / (np.bincount(month, work) / np.bincount(month))[month])).astype(np.float32)

    def __call__(self, rows: Rows, scale: Floats) -> Iterator[Feature]:
        for column in self.columns:
            yield replace(column, values=column.values[rows.target])
        if self.work is not None:
            yield Feature("working days", self.work[rows.target + 12], "lt", topic="working days")
            yield Feature("working days a year ago", self.work[rows.target], "l")
            yield Feature("working days at the origin", self.work[rows.origin + 12], "l")


class Attributes:
    def __init__(self, look: Lookback, labels: dict[str, list[str]], numbers: tuple[str, ...]) -> None:
        series = look.panel.series
        self.columns = [
            Feature(f"attribute {name}", codes(series[name].cast(pl.String), known), "c")
            for name, known in labels.items()
        ]
        self.columns += [
            Feature(f"attribute {name}", series[name].cast(pl.Float32, strict=False).to_numpy(), "t")
            for name in numbers
        ]

    def __call__(self, rows: Rows, scale: Floats) -> Iterator[Feature]:
        for column in self.columns:
            yield replace(column, values=column.values[rows.series])
