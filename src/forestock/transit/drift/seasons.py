"""Times of the year at which an origin, or every origin, was slower or quicker in one year after another."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints
from forestock.stored import stored_as
from forestock.transit.clock import DAY
from forestock.transit.keys import NO_KEYS, Keys
from forestock.transit.log import Log

FORTNIGHTS = 26
MEAN_YEAR = 365.2425 * DAY
BEYOND_CHANCE = 3  # standard errors, by which the years must agree
FEWEST_FORTNIGHTS = 8  # that were seen in two years or more


@stored_as(everyone="everyone", origins="origins", of_origins="of_origins")
@dataclass(frozen=True)
class Seasons:
    everyone: Floats  # the pace in each of the FORTNIGHTS
    origins: Keys  # that have a season of their own
    of_origins: Floats  # those by FORTNIGHTS, and a last row of zeros

    @staticmethod
    def fit(log: Log, excess: Floats) -> Seasons:
        """From each shipment's log time less its usual one."""
        if np.ptp(log.requested) < MEAN_YEAR:
            return NO_SEASONS
        shipments = pl.DataFrame({"origin": log.origins, "number": _number_fortnights(log.requested), "pace": excess})
        cells = shipments.filter(~log.under_way).group_by("origin", "number").agg(pl.mean("pace"))
        cells = cells.sort("origin", "number")
        # The median of the year around each takes out new levels and drift.
        years = cells.rolling("number", period=f"{FORTNIGHTS}i", offset=f"-{FORTNIGHTS // 2}i", group_by="origin")
        cells = cells.join(years.agg(level=pl.median("pace")), ["origin", "number"], maintain_order="left")
        cells = cells.with_columns(pl.col("pace") - pl.col("level"))

        of_all = cells.group_by("number").agg(pl.mean("pace"), origin=pl.lit("")).sort("number")
        everyone = _repeating(of_all)[1][0]
        own = cells.with_columns(pl.col("pace") - everyone[cells["number"].to_numpy() % FORTNIGHTS])
        return Seasons(everyone, *_repeating(own))

    def pace(self, origins: pl.Series, instants: Floats) -> Floats:
        fortnight = _number_fortnights(instants) % FORTNIGHTS
        return np.asarray(self.everyone[fortnight] + self.of_origins[self.origins.find(origins), fortnight])


NO_SEASONS = Seasons(np.zeros(FORTNIGHTS), NO_KEYS, np.zeros((1, FORTNIGHTS)))


def _number_fortnights(instants: Floats) -> Ints:
    return np.asarray(instants * FORTNIGHTS // MEAN_YEAR, int)


def _repeating(cells: pl.DataFrame) -> tuple[Keys, Floats]:
    """The origins whose years agree, by an analysis of variance, and their rows as in `Seasons`."""
    pace = pl.col("pace")
    fortnights = (
        cells.group_by("origin", fortnight=pl.col("number") % FORTNIGHTS, maintain_order=True)
        .agg(pace.mean(), squares=((pace - pace.mean()) ** 2).sum(), years=pl.len().cast(pl.Int64))
        .filter(pl.col("years") > 1)
    )
    seen = pl.len().over("origin")
    repeats = (pl.col("years") - 1).sum().over("origin")
    between = (pl.col("years") * (pace - pace.mean()) ** 2).mean().over("origin")
    within = pl.col("squares").sum().over("origin") / repeats + 1e-6
    error = (2 / seen + 2 / repeats).sqrt()  # of the log of their ratio
    agree = (seen >= FEWEST_FORTNIGHTS) & ((between / within).log() > BEYOND_CHANCE * error)
    seasonal = fortnights.with_columns(pace * (1 - within / between), agree=agree).filter("agree")

    origins = Keys.of(seasonal["origin"])
    paces = np.zeros((len(origins) + 1, FORTNIGHTS))
    paces[origins.find(seasonal["origin"]), seasonal["fortnight"].to_numpy()] = seasonal["pace"].to_numpy()
    return origins, paces
