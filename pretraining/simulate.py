"""Synthetic shops for the prior to learn from. No real sales go into them.

One draw has many panels on one calendar. A panel has its own temper: how much it drifts, how strong its seasons are,
and so on. Each effect is a sum of four parts, which belong to the panel, to a series' two groups and to the series.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal import lfilter

from forestock.demand.festivals import place_holidays, working_days
from forestock.demand.prior.almanac import Almanac
from forestock.tables.calendar import Calendar, day_of_month, day_of_year, days_in_month, weekday

COUNTRIES = ("US", "DE", "GB", "CN", "ES", "IN", "BR", "FR", "PL", "JP", "MX", "AU")
LENGTHS = {"hour": (2500, 2500, 5000, 19_000), "day": (600, 1200, 1700), "week": (250, 480), "month": (100, 210)}
SERIES = {"hour": 96, "day": 256, "week": 384, "month": 448}  # in one draw
LARGEST_PANEL = 90


@dataclass(frozen=True)
class Shops:
    """The matrices are series by periods."""

    sales: np.ndarray  # NaN where unknown
    expected: np.ndarray  # their mean, given all but a series' own last-minute chance
    whole: np.ndarray
    panel: np.ndarray  # of each series
    groupings: tuple[np.ndarray, np.ndarray]
    almanac: Almanac


def numbered(*codes):
    return np.unique(np.column_stack(codes), axis=0, return_inverse=True)[1].ravel()


class Simulator:
    def __init__(self, every, random):
        self.random = random
        self.every = every
        self.length = int(random.choice(LENGTHS[every]))
        # Few calendars, since placing holidays is slow. Histories are cut from them at any point.
        first_day = np.datetime64("2012-01-02") + np.timedelta64(523 * random.integers(7), "D")
        start = first_day.astype("M8[M]") if every == "month" else first_day
        self.calendar = Calendar(every, start.astype("M8[h]"))
        self.country = str(random.choice(COUNTRIES))
        self.holidays = place_holidays(self.calendar, self.length, self.country)
        self.starts = self.calendar.starts(np.arange(self.length))
        self.days = self.calendar.grain.hours / 24  # in one period
        self.year = 365.25 / self.days
        self.time = (np.arange(self.length) / self.year).astype(np.float32)  # in years

        sizes = (LARGEST_PANEL ** random.random(1000) ** 1.7).astype(int)
        sizes = sizes[: np.searchsorted(sizes.cumsum(), SERIES[every]) + 1]
        self.panels = len(sizes)
        self.panel = np.arange(self.panels).repeat(sizes)
        self.series = len(self.panel)
        kinds = [np.ceil(sizes ** random.uniform(0, 0.7, self.panels) - 0.3) for _ in range(2)]
        self.groups = [numbered(self.panel, random.integers(kind[self.panel])) for kind in kinds]
        # Some panels are as plain as a textbook's, and lack most of what troubles the others.
        self.is_troubled = random.random(self.panels) > 0.25
        # Others are totals, such as those of whole stores. They are calmer, and move together more.
        self.is_total = random.random(self.panels) < 0.5
        self.calm = np.where(self.is_total, self.log_uniform(0.25, 0.9, self.panels), 1)
        self.togetherness = random.normal(0.7 * self.is_total, 0.8)

    def log_uniform(self, low, high, size=None):
        return np.exp(self.random.uniform(np.log(low), np.log(high), size))

    def normal(self, *shape):
        return self.random.standard_normal(shape, np.float32)

    def temper(self, chance, low, high, plain_chance=None):
        """For each panel: a size between low and high, with this chance of having the effect at all."""
        chance = np.where(self.is_troubled, chance, chance * 0.12 if plain_chance is None else plain_chance)
        return self.log_uniform(low, high, self.panels) * (self.random.random(self.panels) < chance)

    def varied(self, by_panel, most=0.7):
        """For each series, a column near its panel's value."""
        variety = self.random.uniform(0, most, self.panels)[self.panel]
        return (by_panel[self.panel] * np.exp(variety * self.normal(self.series)))[:, None].astype(np.float32)

    def effect(self, size, draw, shared=0.0):
        """`draw(rows)` gives rows of about unit size. `shared` is how much more of it a whole panel has in common."""
        odds = self.random.normal(0, 1.2, (4, self.panels)) + np.array([[0], [-1], [-0.5], [0]])
        odds[:3] += shared + self.togetherness
        shares = np.sqrt(np.exp(odds) / np.exp(odds).sum(0)).astype(np.float32)
        having = np.flatnonzero(size[self.panel] > 0)
        if not len(having):
            return np.zeros((self.series, draw(1).shape[1]), np.float32)
        parts = 0
        for owner, share in zip([self.panel, *self.groups, np.arange(self.series)], shares, strict=True):
            owners, place = np.unique(owner[having], return_inverse=True)
            parts = parts + draw(len(owners)).astype(np.float32)[place] * share[self.panel[having], None]
        effect = np.zeros((self.series, parts.shape[1]), np.float32)
        effect[having] = parts * self.varied(size, 0.5)[having]
        return effect

    def waves(self, rows, periods, length=None):
        """Noise of unit variance that fades over so many periods."""
        kept = np.exp(-1 / periods)
        shocks = self.normal(rows, length or self.length)
        shocks[:, 1:] *= np.float32((1 - kept**2) ** 0.5)
        return lfilter(np.float32([1]), np.float32([1, -kept]), shocks)

    def rare(self, rows, rate, length=None):
        """Heavy-tailed shocks that strike at this rate for each period."""
        shocks = np.zeros((rows, length or self.length), np.float32)
        count = self.random.poisson(shocks.size * min(rate, 0.5))
        shocks.ravel()[self.random.integers(shocks.size, size=count)] = self.random.standard_t(4, count).clip(-4, 4)
        return shocks

    def level(self):
        """The logarithm of the level. It is drawn on a coarser grid, as it moves slowly."""
        random = self.random
        stride = {"hour": 24, "day": 3}.get(self.every, 1)
        length = self.length // stride + 1
        year = self.year / stride
        time = np.arange(length) / year

        def growth(rows):
            fading = self.log_uniform(0.7, 30, (rows, 1))  # years
            steepest = random.uniform(0, time[-1], (rows, 1))
            return random.normal(0.35, 1, (rows, 1)) * fading * np.arcsinh((time - steepest) / fading)

        def bending(rows):
            return self.waves(rows, self.log_uniform(0.4, 3) * year, length).cumsum(1) / year

        def cycle(rows):
            return self.waves(rows, self.log_uniform(0.5, 4) * year, length)

        def weather(rows):
            return self.waves(rows, self.log_uniform(5, 90) / self.days / stride, length)

        def steps(rows):
            kept = np.exp(-1 / (self.log_uniform(0.1, 30) * year))
            return lfilter([1], [1, -kept], self.rare(rows, self.log_uniform(0.1, 3) / year, length))

        calm = self.calm
        steep = self.temper(0.08, 0.2, 0.9, 0.2) / max(time[-1] / 6, 1) ** 0.5
        level = self.effect(self.temper(0.7, 0.015, 0.16, 0.3) + steep, growth, 0.5)
        level += self.effect(self.temper(0.55, 0.015, 0.2) * calm**0.5, bending)
        walk = self.temper(0.8, 0.03, 0.45) * calm
        level += self.effect(walk, lambda rows: self.normal(rows, length).cumsum(1) / year**0.5, -0.7)
        level += self.effect(self.temper(0.4, 0.02, 0.35) * calm, cycle, -0.5)
        level += self.effect(self.temper(0.7, 0.015, 0.3) * calm, weather, -0.3)
        level += self.effect(self.temper(0.45, 0.04, 0.5) * calm, steps, -1)
        ageing = self.temper(0.8, 0.03, 0.3) * ~self.is_total  # most products fade
        level -= (self.varied(ageing) * 8 * np.log1p(time / 8)).astype(np.float32)
        level -= level.mean(1, keepdims=True)
        return uniform_filter1d(level.repeat(stride, 1), stride)[:, : self.length]

    def seasons(self):
        """The logarithm of a yearly pattern: a smooth wave, and sharp peaks on fixed dates."""
        random = self.random
        days = np.arange(365)

        def smooth(rows):
            harmonics = np.arange(1, 13)
            sizes = harmonics ** -self.log_uniform(0.7, 5, (rows, 1))
            sizes /= np.sqrt((sizes**2).sum(1, keepdims=True))
            angles = harmonics[:, None] * days * (2 * np.pi / 365)
            return (self.normal(rows, 12) * sizes) @ np.sin(angles) + (self.normal(rows, 12) * sizes) @ np.cos(angles)

        def peaks(rows):
            pattern = np.zeros((rows, 365), np.float32)
            for number in range(6):
                # The first two are the end of the year, and the lull that follows.
                day = (random.normal(355, 4, (rows, 1)), random.normal(363, 4, (rows, 1)), None)[min(number, 2)]
                day = random.uniform(0, 365, (rows, 1)) if day is None else day
                distance = ((days - day + 182) % 365 - 182).astype(np.float32)
                before, after = self.log_uniform(0.7, 25, (2, rows, 1)).astype(np.float32)
                height = random.normal((1, -0.7, 0.3)[min(number, 2)], 1, (rows, 1)) * (random.random((rows, 1)) < 0.6)
                pattern += height * np.exp(-(np.abs(distance / np.where(distance < 0, before, after)) ** 1.5))
            return pattern

        def rough(rows):
            return self.waves(rows, 3 + self.days, 365)

        strength = self.temper(0.85, 0.03, 0.7, 0.6) * self.calm**0.4
        pattern = self.effect(strength, smooth, 1) + self.effect(self.temper(0.65, 0.06, 1, 0.15), peaks, 1.3)
        pattern += self.effect(self.temper(0.5, 0.015, 0.45 if self.every == "month" else 0.15), rough, 1)
        pattern = np.log(uniform_filter1d(np.exp(pattern.clip(-4, 4)), max(round(self.days), 1), mode="wrap"))
        date = (day_of_year(self.starts) + int(self.days / 2)) % 365

        # No year repeats the last exactly: the pattern swells and shrinks, and slowly turns into another.
        def by_year(rows):
            months = self.waves(rows, self.log_uniform(6, 80), int(self.time[-1] * 12) + 1)
            return months[:, (self.time * 12).astype(int)]

        swelling = self.effect(self.temper(0.8, 0.05, 0.4) * self.calm, by_year, 1)
        other = self.effect(strength * self.temper(0.6, 0.1, 0.7), smooth)
        return pattern[:, date] * (1 + swelling) + other[:, date] * by_year(self.panels)[self.panel]

    def festivals(self):
        """The logarithm of what holidays do: each day of each has its own effect, and days off have one in common."""
        holidays = self.holidays
        if self.every == "month":
            return self.varied(self.temper(0.6, 0.1, 1), 0.4) * working_days(self.calendar, holidays)[12:]
        day = np.floor(holidays.offset * self.days).astype(int) if self.every == "hour" else holidays.offset
        label = numbered(holidays.festival, day * holidays.near)
        labels = label.max() + 1
        festival, offset = np.zeros((2, labels), int)
        festival[label] = holidays.festival
        offset[label] = day
        days_away = offset * max(self.days, 1)
        great = np.bincount(festival + 1)[festival + 1] / np.bincount(festival + 1)[1:].max(initial=1)

        def response(rows):
            festivals = festival.max() + 2
            importance = np.exp(self.normal(rows, festivals) * 0.8)[:, festival] * (0.2 + great) * (festival >= 0)
            run_up = (0.6 + self.normal(rows, festivals))[:, festival] * (days_away < 0)
            recovery = (-0.2 + 0.7 * self.normal(rows, festivals))[:, festival] * (days_away >= 0)
            fading = np.exp(-np.abs(days_away) / self.log_uniform(1, 8, (rows, 1)))
            return importance * fading * (run_up + recovery + 0.5 * self.normal(rows, labels))

        effect = self.effect(self.temper(0.75, 0.03, 0.5), response, 1.5)[:, label]
        is_off = holidays.days_off > 0
        closing = self.varied(self.temper(0.6, 0.05, 1.5) * self.random.choice([-1, -1, -1, 0.3], self.panels), 0.4)
        by_festival = np.exp(0.5 * self.normal(self.panels, labels))[:, label[is_off]][self.panel]
        effect[:, is_off] += closing * by_festival / max(self.days * 0.7, 1)
        near = np.flatnonzero(holidays.near)
        effect[:, near] *= 1 + 0.25 * self.normal(self.panels, len(near))[self.panel]
        return effect

    def rhythms(self):
        """The logarithm of the patterns of the day, the week, the fortnight and the month."""
        periods = np.arange(self.length)
        if self.every == "month":
            return self.effect(self.temper(0.15, 0.02, 0.2), lambda rows: self.normal(rows, 3), 1)[:, periods % 3]

        def pay_days(rows):
            days = np.arange(31)
            fading = self.log_uniform(1, 10, (rows, 1))
            first = np.exp(-((days + self.random.integers(3, size=(rows, 1))) % 31) / fading)
            second = np.exp(-((days - 14) % 31) / fading) * self.random.uniform(-0.7, 1, (rows, 1)).clip(0)
            pattern = 2.5 * (first + second) * self.random.normal(0.8, 0.6, (rows, 1)) + 0.3 * self.normal(rows, 31)
            return uniform_filter1d(pattern, max(round(self.days), 1), mode="wrap")

        day = day_of_month(self.starts)
        day = (np.where(day > 20, day + 31 - days_in_month(self.starts), day) + int(self.days / 2)) % 31
        effect = self.effect(self.temper(0.5, 0.01, 0.15), pay_days, 1.5)[:, day]
        weeks = self.random.choice([2, 2, 4])
        turn = periods // self.calendar.grain.week % weeks
        effect += self.effect(self.temper(0.08, 0.03, 0.4), lambda rows: self.normal(rows, weeks), 1)[:, turn]
        if self.every == "week":
            return effect

        def week(rows):
            weekend = self.normal(rows, 2) @ np.float32([[0, 0, 0, 0, 0.4, 1.5, 1.3], [0, 0, 0, 0, 0, 0, 1.5]])
            return weekend + 0.45 * self.normal(rows, 7)

        strength = self.temper(0.95, 0.04, 0.6, 0.6)
        of_week = weekday(self.starts)
        effect += self.effect(strength, week, 1.2)[:, of_week]
        turning = self.waves(self.panels, self.log_uniform(0.1, 2) * self.year)[self.panel]
        effect += self.effect(strength * self.temper(0.8, 0.05, 0.6), week)[:, of_week] * turning
        if self.every == "day":
            return effect

        def hours(rows):
            hour = np.arange(24)
            daylight = -np.cos((hour - self.random.normal(3, 2, (rows, 1))) * np.pi / 12)
            return np.minimum(daylight, 0.3) * 2 + 0.5 * self.waves(rows, 2, 24)

        strength = self.temper(1, 0.15, 1.8, 0.9)
        hour = self.starts.astype(int) % 24
        effect += self.effect(strength, hours, 2)[:, hour]
        return effect + self.effect(strength * 0.25, lambda rows: self.waves(rows, 3, 24), 1)[:, hour] * (of_week > 4)

    def chance(self):
        """The logarithm of what passes quickly: good and bad days, odd events, and offers that nobody recorded."""
        lasting = max(round(self.random.choice([1, 3, 7, 7, 7, 14, 28]) / self.days), 1)

        def offers(rows):
            turns = self.length // lasting + 1
            is_on = self.random.random((rows, turns), np.float32) < self.log_uniform(0.02, 0.3, (rows, 1))
            lift = is_on * np.exp(0.4 * self.normal(rows, turns))
            lift[:, 1:] -= 0.1 * lift[:, :-1]
            return lift.repeat(lasting, 1)[:, : self.length]

        spells = self.temper(0.9, 0.015, 0.2) * self.calm
        effect = self.effect(spells, lambda rows: self.waves(rows, self.log_uniform(0.2, 4)))
        oddities = self.temper(0.6, 0.05, 0.4) * self.calm**0.5
        effect += self.effect(oddities, lambda rows: self.rare(rows, self.log_uniform(0.003, 0.05)))
        depth = self.temper(0.3, 0.15, 1.2, 0.12) * self.calm**2 / max(self.days / 12, 1)
        return effect + self.effect(depth, offers, -2)

    def lives(self):
        """A factor for launches, endings, seasonal ranges and empty shelves. It is NaN where sales are unknown."""
        random = self.random
        life = np.ones((self.series, self.length), np.float32)
        periods = np.arange(self.length, dtype=np.float32)

        def some(chance, low, high, plain_chance=None):
            share = (self.temper(chance, low, high, plain_chance) * np.where(self.is_total, 0.15, 1))[self.panel]
            return np.flatnonzero(random.random(self.series) < share)

        def moments(rows):
            return random.integers(self.length, size=(len(rows), 1))

        def spans(rows, low, high):
            return self.log_uniform(low, high, (len(rows), 1)) / self.days

        rows = some(0.35, 0.03, 0.7)
        life[rows] *= np.exp(-(periods - moments(rows)).clip(0) / spans(rows, 0.5, 500))

        rows = some(0.17, 0.05, 1.5, 0.15)
        opening = random.uniform(0, 365, self.panels)[self.panel[rows], None]
        opening = np.where(random.random((len(rows), 1)) < 0.5, opening, random.uniform(0, 365, (len(rows), 1)))
        since = (self.time * 365.25 - opening + 365) % 365.25 - 365.25 / 2
        years = ((self.time * 365.25 - opening + 365) // 365.25).astype(int)
        lateness = self.normal(len(rows), years.max(initial=0) + 1) * self.log_uniform(0.2, 12, (len(rows), 1))
        margin = random.uniform(15, 130, (len(rows), 1)) - np.abs(since - np.take_along_axis(lateness, years, 1))
        life[rows] *= (margin / np.maximum(self.log_uniform(0.3, 60, (len(rows), 1)), self.days) + 0.5).clip(0, 1)

        for fill, chance in ((0, 0.35), (np.nan, 0.3)):
            rows = some(chance, 0.1, 2)
            usual = self.log_uniform(1.5, 60, self.panels)[self.panel[rows], None] / self.days
            for _ in range(random.integers(1, 3 + int(2 * self.time[-1]))):
                since = periods - moments(rows)
                span = usual * np.exp(self.normal(len(rows), 1))
                life[rows] = np.where((since >= 0) & (since < span), fill, life[rows])

        rows = some(0.55, 0.05, 1, 0.2)
        age = periods - moments(rows)
        ramp = 1 + random.normal(-0.2, 0.6, (len(rows), 1)).clip(-0.95) * np.exp(-age.clip(0) / spans(rows, 5, 300))
        before = np.where(random.random(self.panels) < 0.7, np.nan, 0)[self.panel[rows], None]
        life[rows] *= np.where(age >= 0, ramp, before)

        shut = random.random(self.panels)[self.panel, None]
        if self.days <= 1:
            life[(shut < 0.2) & ((weekday(self.starts) == 6) | (self.holidays.days_off > 0))] = np.nan
        if self.every == "hour":
            life[(shut % 0.1 < 0.05) & ((self.starts.astype(int) - 7) % 24 > 14)] = np.nan
        return life

    def sell(self, shape):
        """From the shape of demand to its mean and to sales, which may be counts, lumps or weights."""
        random = self.random
        slowest = {"hour": 0.05, "day": 0.012, "week": 0.04, "month": 0.1}[self.every]
        is_small = (random.random(self.panels) < 0.65) & ~self.is_total
        least = np.where(is_small, slowest, 8 / self.calm**3)
        usual = self.log_uniform(least, np.where(is_small, 15, 2e3 / self.calm**4))
        rate = np.nan_to_num(shape) * self.varied(usual, 2).clip(slowest / 3)
        unsteady = self.varied(self.temper(0.9, 0.03, 0.45, 0.4) * self.calm**1.7, 0.5).clip(0, 1)
        luck = np.exp(unsteady * self.normal(*rate.shape) - unsteady**2 / 2)
        sales = random.poisson((rate * luck).clip(0, 1e9)).astype(np.float32)

        # Each customer may take several units.
        basket = self.varied(self.temper(0.45, 0.3, 30, 0.2))
        rows = np.flatnonzero(basket)
        evenness = self.log_uniform(0.4, 5, self.panels)[self.panel[rows], None].astype(np.float32)
        further = random.standard_gamma(sales[rows] * evenness, dtype=np.float32) * basket[rows] / evenness
        sales[rows] += np.floor(further + random.random(further.shape, np.float32))
        rate *= 1 + basket

        bulk_chance = self.varied(self.temper(0.15, 0.004, 0.06, 0.15) * ~self.is_total).clip(0, 0.15)
        rows = np.flatnonzero(bulk_chance)
        bulk = rate[rows] * self.log_uniform(2, 50, self.panels)[self.panel[rows], None]
        is_bulk = random.random(bulk.shape, np.float32) < bulk_chance[rows]
        size = 1 + random.uniform(-1, 1, bulk.shape) * random.random(self.panels)[self.panel[rows], None]
        sales[rows] += np.floor(is_bulk * bulk * size + random.random(bulk.shape) * 0.999)
        rate[rows] += bulk * bulk_chance[rows]

        whole = (random.random(self.panels) < 0.7)[self.panel]
        sales[~whole] *= 1 + 0.3 * random.uniform(-1, 1, sales[~whole].shape) / np.sqrt(sales[~whole] + 1)
        sales[np.isnan(shape)] = np.nan
        return sales, rate, whole

    def shops(self):
        logs = self.level() + self.seasons() + self.festivals() + self.rhythms() + self.chance()
        sales, expected, whole = self.sell(np.exp(logs.clip(-9, 7)) * self.lives())

        # A user may give no country, and few groups or none.
        told = self.holidays if self.random.random() < 0.6 else place_holidays(self.calendar, self.length, None)
        known = self.random.integers(3, size=self.panels)[self.panel]
        coarse = numbered(self.panel, self.groups[0] * (known > 1))
        fine = numbered(self.panel, self.groups[1] * (known > 0))
        return Shops(sales, expected, whole, self.panel, (coarse, fine), Almanac.of(self.calendar, told, self.length))
