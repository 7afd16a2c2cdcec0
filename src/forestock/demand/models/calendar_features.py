"""Features of a row's date: its season, its place in the week or month, and the holidays around it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints, filled
from forestock.demand.festivals import working_days
from forestock.demand.models.features import (
    MEAN,
    MEAN_AND_SPREAD,
    REGRESSION,
    TREES,
    Feature,
    Reader,
    category,
    label_codes,
    shrunk_log_ratio,
)
from forestock.demand.patterns.lookback import HOLIDAY, SEASON, Lookback
from forestock.demand.patterns.rows import Rows
from forestock.demand.windows import Running, Spans
from forestock.tables.calendar import day_of_month, weekday

HOUR, DAY, WEEK, MONTH = 1, 24, 168, 730  # each grain's period, in hours
# For each grain, the periods on either side of the target that count as "around" it, and as "broadly" around it.
REACHES = {HOUR: (84, 336), DAY: (3, 14), WEEK: (1, 3), MONTH: (1, 2)}

DAYS_OFF = "days off"
MAKE_UP_DAYS = "make-up days"
UNTIL_HOLIDAY = "until a holiday"
SINCE_HOLIDAY = "since a holiday"
FESTIVAL = "festival"
FAR_FROM_A_HOLIDAY = 999  # periods


class Seasons:
    """The place in the week or year, and what this time of year brought before: to the series and to its groups."""

    def __init__(self, lookback: Lookback) -> None:
        self.lookback = lookback
        self.spans = Spans.of(lookback.grain)
        self.year = lookback.year
        self.pools = lookback.pools

    def __call__(self, rows: Rows, scale: Floats) -> Iterator[Feature]:
        if self.lookback.grain.cycle > 1:
            yield from self._cycle(rows, scale)
        yield from self._earlier_years(rows)
        yield from self._group_level(rows, scale)

    def _cycle(self, rows: Rows, scale: Floats) -> Iterator[Feature]:
        """The index of the hour, weekday or month, and what the last few such periods sold."""
        lookback = self.lookback
        grain = lookback.grain
        yield Feature("season", np.log(lookback.season(rows)), MEAN_AND_SPREAD, topic=lookback.cycle_topic)
        doubt = 2 * np.minimum(lookback.noise[rows.series] / scale, 20) + np.float32(0.05)
        turns = 4 if grain.hours < MONTH else 1
        for cycle in (DAY, WEEK) if grain.hours == HOUR else (grain.cycle,):
            last_alike = rows.target + cycle * (-rows.step // cycle)
            alike = [last_alike - turn * cycle for turn in range(turns)]
            sums, weights = np.sum([lookback.level.sums(rows.series, period, period) for period in alike], 0)
            yield Feature(f"same phase {cycle}", shrunk_log_ratio(sums / scale, weights, doubt), MEAN)

    def _earlier_years(self, rows: Rows) -> Iterator[Feature]:
        lookback = self.lookback
        doubt = 3 * np.minimum(lookback.noise / (lookback.usual + 1e-9), 20)[rows.series] + np.float32(0.05)
        yield from self._yearly_profile("own", self.year, rows.series, doubt, rows)
        for number, pool in enumerate(self.pools):
            yield from self._yearly_profile(f"pool {number}", pool.year, pool.group[rows.series], 0.1, rows)

    def _yearly_profile(
        self, whose: str, profile: Running, row: Ints, doubt: Floats | float, rows: Rows
    ) -> Iterator[Feature]:
        """What earlier years sold around the target's date, against what they sold around the origin's."""
        panel = self.lookback.panel
        grain = panel.grain
        # Further ahead, the profile would rest on periods that lie after the origin.
        last_visible = rows.origin + grain.year * (1 + (panel.horizon - 1) // grain.year)

        def around_target(reach: int) -> Floats:
            sums = profile.sums(row, rows.target - reach, np.minimum(rows.target + reach, last_visible))
            return shrunk_log_ratio(*sums, doubt)

        def up_to_origin(periods: int) -> Floats:
            return shrunk_log_ratio(*profile.sums(row, rows.origin - periods + 1, rows.origin), doubt)

        that_period = around_target(0)
        around, broadly = map(around_target, REACHES[grain.hours])
        lately = up_to_origin(self.spans.brief)
        before = up_to_origin(self.spans.recent)

        is_own = whose == "own"
        readers = MEAN if is_own else REGRESSION
        seasonal = partial(Feature, topic=SEASON)
        yield seasonal(f"{whose} year, that period", that_period - around, readers, prior=0.3 if is_own else 0.0)
        prior = 0.3 if is_own and grain.hours < MONTH else 0.0
        yield seasonal(f"{whose} year, around", around - before, readers, prior=prior)
        yield seasonal(f"{whose} year, broadly", broadly - before, REGRESSION)
        yield seasonal(f"{whose} year, lately", lately - before, REGRESSION)
        yield seasonal(f"{whose} year, before", before, REGRESSION, shared=not is_own)
        swing = that_period - before
        at_holidays = swing * panel.holidays.near[rows.target]
        yield Feature(f"{whose} year, holiday", at_holidays, REGRESSION, topic=HOLIDAY, prior=0.4 if is_own else 0.0)
        if whose in ("own", "pool 0"):
            yield Feature(f"{whose} year, swing", np.abs(swing), Reader.SPREAD)

    def _group_level(self, rows: Rows, scale: Floats) -> Iterator[Feature]:
        """What the series' finest group is doing."""
        pool = self.pools[-1]
        group = pool.group[rows.series]
        now, lately, usually = (
            filled(pool.level.mean(group, rows.origin - periods + 1, rows.origin))
            for periods in (self.spans.brief, self.spans.short, self.spans.long)
        )
        floor = 0.05 * usually + 1e-9
        yield Feature("group now", np.log((now + floor) / (lately + floor)), REGRESSION, shared=True)
        yield Feature("group lately", np.log((lately + floor) / (usually + floor)), REGRESSION, shared=True)
        yield Feature("share of its group", np.log(scale / (lately + floor)), TREES)


class Dates:
    """What the calendar alone says of a period. `festivals` are those that the model was trained with."""

    def __init__(self, lookback: Lookback, festivals: list[str]) -> None:
        panel = lookback.panel
        hours = panel.grain.hours
        holidays = panel.holidays
        starts = panel.calendar.starts(np.arange(panel.length + panel.horizon))
        self.by_period = []
        if holidays.names:
            self.by_period.append(Feature(DAYS_OFF, holidays.days_off, MEAN_AND_SPREAD, topic=HOLIDAY))
        if hours == WEEK and holidays.make_up_days.any():
            self.by_period.append(Feature(MAKE_UP_DAYS, holidays.make_up_days, MEAN, topic=HOLIDAY))
        if hours <= WEEK:
            self.by_period.append(Feature("day of month", day_of_month(starts), TREES))
        if hours <= DAY:
            self.by_period.append(Feature("weekday", weekday(starts), TREES, topic=lookback.cycle_topic, ordinary=2))
        if hours == HOUR:
            hour = starts.astype(np.int64) % 24
            self.by_period.append(Feature("hour", hour, TREES, topic=lookback.cycle_topic, ordinary=12))
        if hours <= WEEK and holidays.names:
            # Code 0 is for no festival, and for one that is new since the training.
            codes = filled(label_codes(pl.Series([*holidays.names, ""]), ["", *festivals]))
            self.by_period += [
                Feature(UNTIL_HOLIDAY, holidays.until, TREES, topic=HOLIDAY, ordinary=FAR_FROM_A_HOLIDAY),
                Feature(SINCE_HOLIDAY, holidays.since, TREES, topic=HOLIDAY, ordinary=FAR_FROM_A_HOLIDAY),
                category(FESTIVAL, codes[holidays.festival], HOLIDAY),
            ]
        self.working_days = 10 * working_days(panel.calendar, panel.holidays) if hours == MONTH else None

    def __call__(self, rows: Rows, scale: Floats) -> Iterator[Feature]:
        for feature in self.by_period:
            yield replace(feature, values=feature.values[rows.target])
        if self.working_days is not None:
            yield Feature("working days", self.working_days[rows.target + 12], MEAN, topic="working days")
            yield Feature("working days a year ago", self.working_days[rows.target], REGRESSION)
            yield Feature("working days at the origin", self.working_days[rows.origin + 12], REGRESSION)
