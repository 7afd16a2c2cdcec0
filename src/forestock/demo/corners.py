"""Synthetic panels whose truth is known, for each corner of what shops' sales can be like.

They share no code with the shops that the prior learned from.
"""

from dataclasses import dataclass, fields
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from forestock.arrays import Floats

FUTURES = 60  # that are drawn for each history
INTERVALS = {"day": "1d", "week": "1w", "month": "1mo"}
YEARS = {"day": 365.25, "week": 365.25 / 7, "month": 12}
HORIZONS = {"day": 28, "week": 13, "month": 12}
RATES = {"slow": 0.15, "middling": 8, "fast": 400, "lumpy": 0.25}  # sales, or lumps of about 20, in a period

CHOICES: dict[str, tuple[Any, ...]] = {
    "every": tuple(INTERVALS),
    "series": (1, 5, 40),
    "years": (0.5, 1.1, 2, 4),
    "season": ("none", "smooth", "sharp"),
    "growth": (0, 0.15, 0.6, -0.3),
    "shocks": (0, 0.25),
    "offers": (False, True),
    "size": (*RATES, "mixed"),
}


@dataclass(frozen=True)
class Truth:
    sales: pl.DataFrame  # product, date and quantity
    offers: pl.DataFrame | None  # product, date and promo, to the end of the horizon
    futures: Floats  # products by periods ahead by FUTURES: what may sell, given all that has happened


@dataclass(frozen=True)
class Corner:
    every: str = "week"
    series: int = 5
    years: float = 2  # of history
    season: str = "none"  # the products share it, each more or less strongly
    growth: float = 0  # in a year
    shocks: float = 0  # how far a level that all products share wanders in a year
    offers: bool = False  # one period in six, or a week of days, sells two or three times as much
    size: str = "middling"  # mixed: from very slow to very large

    @staticmethod
    def drawn(random: np.random.Generator) -> Corner:
        return Corner(**{name: values[random.integers(len(values))] for name, values in CHOICES.items()})

    def __str__(self) -> str:
        return " ".join(f"{field.name}={getattr(self, field.name)}" for field in fields(self))

    @property
    def horizon(self) -> int:
        return HORIZONS[self.every]

    def truth(self, random: np.random.Generator) -> Truth:
        year = YEARS[self.every]
        length = round(self.years * year)
        time = (np.arange(length + self.horizon) - length) / year
        rate = self._rates(random) * self._season(time, random) * (1 + self.growth) ** time
        if self.every == "day":
            rate *= np.resize([0.85, 0.8, 0.9, 1, 1.2, 1.45, 0.8], len(time))
        is_offer = self._offers(len(time), random)
        rate *= np.where(is_offer, random.uniform(2, 3, (self.series, 1)), 1)

        step = self.shocks / year**0.5
        past_shocks = random.normal(0, step, length).cumsum()
        later_shocks = random.normal(0, step, (self.horizon, FUTURES)).cumsum(0)
        sales = self._sell(rate[:, :length] * np.exp(past_shocks - past_shocks[-1]), random)
        futures = self._sell(rate[:, length:, None] * np.exp(later_shocks), random)
        offers = self._table("promo", is_offer.astype(int)) if self.offers else None
        return Truth(self._table("quantity", sales), offers, futures)

    def _rates(self, random: np.random.Generator) -> Floats:
        if self.size == "mixed":
            return np.asarray(10 ** random.uniform(-1.3, 4, (self.series, 1)))
        return np.asarray(RATES[self.size] * random.lognormal(0, 0.4, (self.series, 1)))

    def _season(self, time: Floats, random: np.random.Generator) -> Floats:
        wave = np.cos(2 * np.pi * (time - random.random()))
        shape = {"none": 0 * wave, "smooth": 0.5 * wave, "sharp": 2.5 * np.exp(25 * (wave - 1))}[self.season]
        return np.asarray(1 + shape * random.uniform(0.7, 1.2, (self.series, 1)))

    def _offers(self, periods: int, random: np.random.Generator) -> Any:
        lasts = 7 if self.every == "day" else 1
        turns = random.random((self.series, periods // lasts + 1)) < self.offers / 6
        return turns.repeat(lasts, 1)[:, :periods]

    def _sell(self, rate: Floats, random: np.random.Generator) -> Floats:
        counts = random.poisson(rate * random.gamma(200, 1 / 200, rate.shape))
        return np.asarray(random.gamma(2 * counts, 10).round() if self.size == "lumpy" else counts, float)

    def _table(self, name: str, values: Any) -> pl.DataFrame:
        periods = values.shape[1]
        dates = pl.date_range(date(2018, 1, 1), date(2030, 1, 1), INTERVALS[self.every], eager=True)[:periods]
        products = np.repeat([f"p{number:03}" for number in range(self.series)], periods)
        return pl.DataFrame({"product": products, "date": pl.concat([dates] * self.series), name: values.ravel()})
