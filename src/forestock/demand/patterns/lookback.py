"""All that can be known of a history from any origin."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from forestock.arrays import Floats, Ints, divide, filled, group_sums, mean
from forestock.demand.diagnosis.keywords import KEYWORD
from forestock.demand.panel import Panel
from forestock.demand.patterns.events import find_event_lift
from forestock.demand.patterns.lift import find_lifts
from forestock.demand.patterns.rows import Rows, at
from forestock.demand.patterns.seasons import cycle_index, year_profile
from forestock.demand.patterns.shifts import find_shifts
from forestock.demand.patterns.stl import yearly_season
from forestock.demand.windows import Running

HOLIDAY, SEASON, RIVALS = "holiday", "season", "rival products"
TOPICS = {"rival lift": RIVALS, "event lift": HOLIDAY, "yearly season": SEASON}  # of the factors, in an explanation


@dataclass(frozen=True)
class Pool:
    """What groups of series did together."""

    group: Ints
    level: Running  # the sales of an average member
    year: Running


class Lookback:
    """Sales are split into lift x cycle x level. The lift is that of drivers, events, a yearly season or a shift."""

    def __init__(
        self,
        panel: Panel,
        groupings: tuple[str, ...] = (),
        drivers: tuple[str, ...] = (),
        parts: frozenset[str] = frozenset(),
        hindsight: bool = False,
    ) -> None:
        self.panel, self.grain = panel, panel.grain
        self.groupings = [panel.groups(), *map(panel.groups, groupings)]
        lifts = find_lifts(panel, drivers, self.groupings)
        self.terms, self.pull = lifts.terms, lifts.pull
        self.base = sales = panel.sales if panel.smoothed is None else panel.smoothed
        self.factors: dict[str, Floats] = {}
        self.lift: Floats | None = None
        self._take_out("lift", lifts.own)
        self._take_out("rival lift", lifts.rivalry)
        if "events" in parts:
            self._take_out("event lift", find_event_lift(panel, self.base, self.groupings))
        if "stl" in parts:
            named = [panel.groups(KEYWORD)] if KEYWORD in panel.series.columns else []
            self._take_out("yearly season", yearly_season(panel, self.base, self.groupings + named, hindsight))
        if "shifts" in parts:
            self._take_out("shift", find_shifts(panel, self.base))
        self.usual = filled(mean(self.base))
        self.noise = self._noise()
        self.chance = 15 * self.noise * divide((sales == 0).sum(1), (sales == sales).sum(1), 0).astype(np.float32)
        self.peers = np.zeros(len(panel), np.float32)  # the usual level in the finest group that has one
        for group in self.groupings:
            typical = divide(np.bincount(group, self.usual), np.bincount(group, self.usual > 0))
            self.peers = filled(typical[group].astype(np.float32), self.peers)
        # Shifted by a cycle, so that a period has the index as it was known before that period.
        cycle = self.grain.cycle
        self.index = np.ones((len(panel), panel.length + cycle), np.float32)
        if cycle > 1:
            self.index[:, cycle:] = cycle_index(self.base, panel.first, self.noise, cycle)
        self.weights = self.index[:, : panel.length]
        self.level = Running(self.base, self.weights)

    def _take_out(self, name: str, factor: Floats | None) -> None:
        if factor is not None:
            self.factors[name], self.lift = factor, factor if self.lift is None else self.lift * factor
            self.base = self.base / factor[:, : self.panel.length]

    def _noise(self) -> Floats:
        """Variance over mean, apart from trend and season: about 1 for counts that come by chance."""
        recent = self.base[:, -max(2 * self.grain.year, 48) :]
        squares = [mean((recent[:, lag:] - recent[:, :-lag]) ** 2) for lag in {1, self.grain.cycle}]
        noise = divide(np.fmin.reduce(squares) / 2, mean(recent))
        return np.maximum(filled(noise, 0.2 * self.usual), 1e-4 * self.usual + 1e-9).astype(np.float32)

    def season(self, rows: Rows) -> Floats:
        cycle = self.grain.cycle
        return at(self.index, rows.series, rows.target + cycle * (1 + -rows.step // cycle))

    def shaped(self, level: Floats | float, rows: Rows) -> Floats:
        """What a level comes to at each row's target."""
        lift = 1 if self.lift is None else at(self.lift, rows.series, rows.target)
        return np.asarray(level * self.season(rows) * lift, np.float32)

    def factors_by_topic(self, rows: Rows) -> dict[str, Floats]:
        """The same, taken apart for an explanation."""
        factors: dict[str, Floats] = {}
        for term in self.terms:
            effect = at(term.values, term.row[rows.series].astype(int), rows.target) * term.slope[rows.series]
            factors[term.driver] = factors.get(term.driver, 1) * np.exp(effect.clip(-4, 4))
        for name, topic in TOPICS.items():
            if name in self.factors:
                factors[topic] = factors.get(topic, 1) * at(self.factors[name], rows.series, rows.target)
        return factors | {self.cycle_topic: factors.get(self.cycle_topic, 1) * self.season(rows)}

    @property
    def cycle_topic(self) -> str:
        return {1: "hour and weekday", 24: "weekday"}.get(self.grain.hours, SEASON)

    @cached_property
    def year(self) -> Running:
        return year_profile(self.base, self.weights, self.panel.first, self.panel)

    @cached_property
    def pools(self) -> list[Pool]:
        """The whole panel, then each grouping. In a yearly profile, a member counts by the square root of its size."""
        size = np.sqrt(self.usual)[:, None]
        sold, seen = filled(self.base), (self.base == self.base) * self.weights
        shares, exposure = sold * divide(1, size, 0), seen * size
        pools = []
        for group in self.groupings:
            values, weights = group_sums(shares, group), group_sums(exposure, group)
            unit = divide(1, weights.max(1, keepdims=True), 0)
            values, weights = np.where(weights > 0, values * unit, np.nan), weights * unit
            level = Running(group_sums(sold, group), group_sums(seen, group))
            pools.append(Pool(group, level, year_profile(values, weights, (weights > 0).argmax(1), self.panel)))
        return pools

    def window(self, rows: Rows, periods: int) -> tuple[Floats, Floats]:
        return self.level.sums(rows.series, rows.origin - periods + 1, rows.origin)

    def scale(self, rows: Rows) -> Floats:
        """The level at the origin, never zero. A series with no history takes that of its kind."""
        sums, weights = self.window(rows, self.panel.length)
        peers = self.peers[rows.series] + 1e-6
        level = divide(sums + np.minimum(peers, 1) * (sums == 0), weights, peers)
        *_, short, middle, long = self.grain.windows
        for periods, share in ((long, 0.9), (middle, 0.8), (short, 0.5)):
            sums, weights = self.window(rows, periods)
            # A slow seller's window counts as far as it holds enough sales to tell a change from chance.
            evidence = np.maximum(weights * level, sums)
            credit = np.minimum(share, divide(evidence, evidence + self.chance[rows.series], 0))
            level = level + credit * (divide(sums, weights, level) - level)
        return np.maximum(level, 1e-9).astype(np.float32)
