"""All that can be known of a history from any origin."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from forestock.arrays import Floats, Ints, divide, filled, group_sums, mean
from forestock.demand.panel import KEYWORD, Panel
from forestock.demand.patterns.events import find_event_lift
from forestock.demand.patterns.lift import MOST_LOG_LIFT, find_lifts
from forestock.demand.patterns.make_up_days import find_make_up_lift
from forestock.demand.patterns.rows import Rows, at
from forestock.demand.patterns.seasons import cycle_index, year_profile
from forestock.demand.patterns.shifts import find_shifts
from forestock.demand.patterns.stl import yearly_season
from forestock.demand.patterns.yearly_peaks import find_peak_lift
from forestock.demand.windows import Running, Spans

# The factors that are taken out of the sales. The first four are also features, so their names are stored keys.
LIFT = "lift"
RIVAL_LIFT = "rival lift"
EVENT_LIFT = "event lift"
YEARLY_SEASON = "yearly season"
SHIFT = "shift"
MAKE_UP_LIFT = "make-up lift"  # not a feature, since a slope on so few days would be chance
PEAK_LIFT = "peak lift"  # likewise

# Topics of an explanation, and the factors that count under them. The lift counts under each of its drivers.
HOLIDAY = "holiday"
SEASON = "season"
RIVALS = "rival products"
TOPICS = {RIVAL_LIFT: RIVALS, EVENT_LIFT: HOLIDAY, YEARLY_SEASON: SEASON}


@dataclass(frozen=True)
class Pool:
    """What groups of series did together. Both prefix sums have a row for each group."""

    group: Ints  # of each series
    level: Running  # the sales of an average member
    year: Running  # see year_profile


class Lookback:
    """Sales are split into lift x cycle x level. The lift is that of drivers, events, a yearly season or a shift."""

    factors: dict[str, Floats]  # those that were found, each as series by the periods of history and horizon
    lift: Floats | None  # their product
    base: Floats  # series by periods: the sales without their lift
    usual: Floats  # for each series, the mean of its base
    noise: Floats  # and its variance over its mean
    index: Floats  # series by periods, and one cycle more: the index of the hour, weekday or month, as known before
    weights: Floats  # that index over the history: how much each period counts towards a level
    level: Running  # the base over those weights

    def __init__(
        self,
        panel: Panel,
        groupings: tuple[str, ...] = (),
        drivers: tuple[str, ...] = (),
        parts: frozenset[str] = frozenset(),
        hindsight: bool = False,
    ) -> None:
        """Series learn from their `groupings`, which are keys or attributes from coarse to fine.

        The lift of these `drivers` is taken out, and those of "events", "peaks", "stl" and "shifts" among the `parts`.
        With `hindsight`, every year's season comes from the whole history.
        """
        self.panel = panel
        self.grain = panel.grain
        self.groupings = [panel.groups(), *map(panel.groups, groupings)]
        sales = panel.sales if panel.smoothed is None else panel.smoothed
        self.base = sales
        self.factors = {}
        self.lift = None

        lifts = find_lifts(panel, drivers, self.groupings)
        self.terms = lifts.terms
        self.pull = lifts.pull
        self._take_out(LIFT, lifts.own)
        self._take_out(RIVAL_LIFT, lifts.rivalry)
        if "events" in parts:
            self._take_out(EVENT_LIFT, find_event_lift(panel, self.base, self.groupings))
            self._take_out(MAKE_UP_LIFT, find_make_up_lift(panel, self.base))
        if "peaks" in parts:
            self._take_out(PEAK_LIFT, find_peak_lift(panel, self.base, self.groupings))
        if "stl" in parts:
            by_keyword = [panel.groups(KEYWORD)] if KEYWORD in panel.series.columns else []
            self._take_out(YEARLY_SEASON, yearly_season(panel, self.base, self.groupings + by_keyword, hindsight))
        if "shifts" in parts:
            self._take_out(SHIFT, find_shifts(panel, self.base))

        self.usual = filled(mean(self.base))
        self.noise = self._noise()
        share_of_zeros = divide((sales == 0).sum(1), (~np.isnan(sales)).sum(1), 0).astype(np.float32)
        self._units_by_chance = 15 * self.noise * share_of_zeros  # a window with so many units is half believed
        self._level_of_peers = self._usual_in_finest_group()
        # Shifted by a cycle, so that a period has the index as it was known before that period.
        cycle = self.grain.cycle
        self.index = np.ones((len(panel), panel.length + cycle), np.float32)
        if cycle > 1:
            self.index[:, cycle:] = cycle_index(self.base, panel.first, self.noise, cycle)
        self.weights = self.index[:, : panel.length]
        self.level = Running(self.base, self.weights)

    def _take_out(self, name: str, factor: Floats | None) -> None:
        if factor is not None:
            self.factors[name] = factor
            self.lift = factor if self.lift is None else self.lift * factor
            self.base = self.base / factor[:, : self.panel.length]

    def _noise(self) -> Floats:
        """Variance over mean, apart from trend and season: about 1 for counts that come by chance."""
        recent = self.base[:, -max(2 * self.grain.year, 48) :]
        squared_changes = [mean((recent[:, lag:] - recent[:, :-lag]) ** 2) for lag in {1, self.grain.cycle}]
        noise = divide(np.fmin.reduce(squared_changes) / 2, mean(recent))
        return np.maximum(filled(noise, 0.2 * self.usual), 1e-4 * self.usual + 1e-9).astype(np.float32)

    def _usual_in_finest_group(self) -> Floats:
        """For each series, the usual level of those that sell in the finest of its groups that has any."""
        level: Floats = np.zeros(len(self.panel), np.float32)
        for group in self.groupings:
            typical = divide(np.bincount(group, self.usual), np.bincount(group, self.usual > 0))
            level = filled(typical[group].astype(np.float32), level)
        return level

    def season(self, rows: Rows) -> Floats:
        """The index of each row's target, as it was known at its origin."""
        cycle = self.grain.cycle
        return at(self.index, rows.series, rows.target + cycle * (1 + -rows.step // cycle))

    def shaped(self, level: Floats | float, rows: Rows) -> Floats:
        """What a level comes to at each row's target, with its season and lift."""
        lift = 1 if self.lift is None else at(self.lift, rows.series, rows.target)
        return np.asarray(level * self.season(rows) * lift, np.float32)

    def factors_by_topic(self, rows: Rows) -> dict[str, Floats]:
        """The season and lift of each row's target, taken apart for an explanation."""
        factors: dict[str, Floats] = {}

        def multiply(topic: str, factor: Floats) -> None:
            factors[topic] = factors.get(topic, 1) * factor

        for term in self.terms:
            effect = at(term.values, term.row[rows.series].astype(int), rows.target) * term.slope[rows.series]
            multiply(term.driver, np.exp(effect.clip(-MOST_LOG_LIFT, MOST_LOG_LIFT)))
        for name, topic in (TOPICS | {MAKE_UP_LIFT: HOLIDAY, PEAK_LIFT: SEASON}).items():
            if name in self.factors:
                multiply(topic, at(self.factors[name], rows.series, rows.target))
        multiply(self.cycle_topic, self.season(rows))
        return factors

    @property
    def cycle_topic(self) -> str:
        return {1: "hour and weekday", 24: "weekday"}.get(self.grain.hours, SEASON)

    @cached_property
    def year(self) -> Running:
        """Each series' own yearly profile."""
        return year_profile(self.base, self.weights, self.panel.first, self.panel)

    @cached_property
    def pools(self) -> list[Pool]:
        """The whole panel, then each grouping. In a yearly profile, a member counts by the square root of its size."""
        size = np.sqrt(self.usual)[:, None]
        sold = filled(self.base)
        seen = ~np.isnan(self.base) * self.weights
        shares = sold * divide(1, size, 0)
        exposure = seen * size
        pools = []
        for group in self.groupings:
            weights = group_sums(exposure, group)
            unit = divide(1, weights.max(1, keepdims=True), 0)
            values = np.where(weights > 0, group_sums(shares, group) * unit, np.nan)
            weights = weights * unit
            year = year_profile(values, weights, (weights > 0).argmax(1), self.panel)
            pools.append(Pool(group, Running(group_sums(sold, group), group_sums(seen, group)), year))
        return pools

    def window(self, rows: Rows, periods: int) -> tuple[Floats, Floats]:
        """The sums of the base and of its weights over so many periods up to each row's origin."""
        return self.level.sums(rows.series, rows.origin - periods + 1, rows.origin)

    def scale(self, rows: Rows) -> Floats:
        """The level at the origin, never zero. A series with no history takes that of its kind."""
        sums, weights = self.window(rows, self.panel.length)
        peers = self._level_of_peers[rows.series] + 1e-6
        level = divide(sums + np.minimum(peers, 1) * (sums == 0), weights, peers)
        # From the mean of the whole history, it moves towards those of ever shorter windows.
        spans = Spans.of(self.grain)
        for periods, most_credit in ((spans.long, 0.9), (spans.middle, 0.8), (spans.short, 0.5)):
            sums, weights = self.window(rows, periods)
            # A slow seller's window counts as far as it holds enough sales to tell a change from chance.
            evidence = np.maximum(weights * level, sums)
            credit = np.minimum(most_credit, divide(evidence, evidence + self._units_by_chance[rows.series], 0))
            level = level + credit * (divide(sums, weights, level) - level)
        return np.maximum(level, 1e-9).astype(np.float32)
