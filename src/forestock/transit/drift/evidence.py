"""What each shipment says of the pace at its request. One that is overdue says that it was at least so slow."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints
from forestock.transit.clock import DAY
from forestock.transit.drift.filter import PACES, STEP
from forestock.transit.log import Log

NEIGHBOURS = 21  # days with an order, over which an origin's scatter is measured
LEAST_SCATTER = 0.015
BORROWED_DAYS = 4  # an origin's scatter and strays are taken with so many days of everyone's
STRAY_FROM = 5  # scatters from its neighbours, a time is a stray
LEAST_STRAYS = 0.03
STRAY_CENTRE = 0.3  # strays are late more often than early
STRAY_SCATTER = 0.4
UNRECORDED = 0.1  # the share of strays whose arrival is never noted


def to_log_time(minutes: Floats, step: int) -> Floats:
    """In whole days, a step is added first, so that a delivery on the same day has a logarithm."""
    return np.asarray(np.log1p(minutes / (step or 1)))


def to_minutes(log_time: Floats, step: int) -> Floats:
    return np.asarray(np.expm1(log_time.clip(0, 20)) * (step or 1))


@dataclass(frozen=True)
class Evidence:
    """For each shipment. Its log time, less the usual one, is the pace plus logistic noise, or is a stray."""

    excess: Floats  # that difference; a lower bound while it is under way
    slack: Floats  # how far rounding may have moved it
    under_way: Bools
    scatter: Floats  # the scale of the noise around that time
    latest_scatter: Floats  # and that of its origin's latest arrivals
    strays: Floats  # their share at its origin

    @staticmethod
    def of(log: Log, usual: Floats) -> Evidence:
        log_time = to_log_time(log.minutes_so_far, log.step)
        rounding = to_log_time(log.minutes_so_far + log.step / 2, log.step) - log_time
        noise = _measure_noise(log, log_time - usual)
        return Evidence(
            excess=log_time - usual,
            slack=np.maximum(rounding, STEP / 2),
            under_way=log.under_way,
            scatter=noise["scatter"].to_numpy(),
            latest_scatter=noise["latest"].to_numpy(),
            strays=noise["strays"].to_numpy(),
        )

    def less(self, pace: Floats) -> Evidence:
        return replace(self, excess=self.excess - pace)

    def log_likelihood(self, rows: Ints) -> Floats:
        """These shipments by PACES."""

        def column(values: Floats) -> Floats:
            return values[rows, None].astype(np.float32)

        under_way = self.under_way[rows, None]
        slack = column(self.slack)
        noise: Floats = column(self.excess) - PACES.astype(np.float32)

        def chance(centre: float, scatter: Floats | float) -> Floats:
            longer = _logistic((centre - noise - slack) / scatter)
            not_shorter = _logistic((centre - noise + slack) / scatter)
            return np.where(under_way, longer, not_shorter - longer)

        scatter = column(self.scatter)
        stray: Floats = chance(STRAY_CENTRE, STRAY_SCATTER + scatter) + UNRECORDED * np.where(under_way, 1, slack / 3)
        strays = column(self.strays)
        return np.asarray(np.log((1 - strays) * chance(0, scatter) + strays * stray))


def day_of_request(log: Log) -> Ints:
    return np.asarray(log.clock.wall_minutes(log.requested) // DAY, int)


def _logistic(values: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(values / 2))


def _measure_noise(log: Log, excess: Floats) -> pl.DataFrame:
    """For each shipment, from how its origin's times differ from one day to the next, which a new level hardly moves.

    One shipment stands for each day, since the lines of one order arrive together.
    """
    shipments = pl.DataFrame(
        {"origin": log.origins, "day": day_of_request(log), "excess": excess, "under_way": log.under_way}
    )
    # Which one is as good as chance, and does not depend on the order of the file.
    in_order = shipments.sort("origin", "day", (pl.col("excess") * 1e4).sin())
    days = in_order.unique(["origin", "day"], keep="first", maintain_order=True)

    def with_borrowed(values: pl.Expr, overall: pl.Expr) -> pl.Expr:
        return (values.sum().over("origin") + BORROWED_DAYS * overall) / (values.count().over("origin") + BORROWED_DAYS)

    arrived = pl.when(~pl.col("under_way")).then("excess")
    half_gap = ((arrived - arrived.forward_fill().shift()).abs() / 2).over("origin")  # its mean is the logistic's scale
    days = days.with_columns(gap=half_gap)
    gap = pl.col("gap")
    overall = gap.mean().fill_null(STRAY_SCATTER)
    days = days.with_columns(gap=gap.clip(None, 3 * with_borrowed(gap, overall)))
    days = days.with_columns(of_origin=with_borrowed(gap, overall))
    nearby_sum = gap.fill_null(0).rolling_sum(NEIGHBOURS, min_samples=1, center=True)
    nearby_count = gap.is_not_null().cast(pl.Float64).rolling_sum(NEIGHBOURS, min_samples=1, center=True)
    scatter = ((nearby_sum + BORROWED_DAYS * pl.col("of_origin")) / (nearby_count + BORROWED_DAYS)).over("origin")
    days = days.with_columns(scatter=scatter.clip(LEAST_SCATTER))

    off = pl.col("excess") - pl.col("excess").rolling_median(7, min_samples=1, center=True).over("origin")
    distance = pl.when("under_way").then(off).otherwise(off.abs())
    days = days.with_columns(is_stray=(distance > STRAY_FROM * pl.col("scatter")).cast(pl.Float64))
    latest = pl.col("scatter").filter(gap.is_not_null()).last().over("origin").fill_null(pl.col("scatter"))
    strays = LEAST_STRAYS + with_borrowed(pl.col("is_stray"), pl.mean("is_stray"))
    noise = days.select("origin", "day", "scatter", latest=latest, strays=strays)
    return shipments.join(noise, ["origin", "day"], maintain_order="left")
