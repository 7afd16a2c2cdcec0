"""Corrections after the model. Each gives a factor for every series and period ahead."""

from collections.abc import Callable

import numpy as np

from forestock.arrays import Floats, divide, filled, mean
from forestock.demand.patterns.lookback import Lookback


def _fading(look: Lookback, change: Floats, periods: float) -> Floats:
    """A change in the logarithm that fades over about so many periods."""
    return np.asarray(np.exp(filled(change)[:, None] * np.exp(-np.arange(look.panel.horizon) / periods)))


def short_trend(look: Lookback, forecast: Floats) -> Floats:
    """Three stretches in a row that rose, or fell, by more than chance go on for a little while."""
    span, series, last = look.grain.windows[2], np.arange(len(look.panel)), look.panel.length - 1
    now, before, earlier = (look.level.mean(series, last - (n + 1) * span + 1, last - n * span) for n in range(3))
    steady = (np.sign(now - before) == np.sign(before - earlier)) & (
        (now - earlier) ** 2 > 8 * look.noise * before / span
    )
    return _fading(look, np.where(steady, np.log(divide(now + 1e-9, earlier, 1)).clip(-0.6, 0.6) / 4, 0), 2 * span)


def traffic_trend(look: Lookback, forecast: Floats) -> Floats:
    """Visits or carts that have moved further than sales: half of the gap is taken to be on its way."""
    panel, (short, long) = look.panel, look.grain.windows[2:5:2]
    series, last = np.arange(len(panel)), panel.length - 1
    sold = divide(look.level.mean(series, last - short + 1, last), look.level.mean(series, last - long + 1, last))
    gaps = [np.zeros(len(panel), np.float32)]
    for driver in panel.drivers.values():
        if driver.role == "traffic" and not driver.known and not driver.labels:
            past = driver.values[:, : panel.length]
            moved = np.log(divide(mean(past[:, -short:]), mean(past[:, -long:]), 1).clip(0.5, 2))[driver.row]
            gaps.append(
                np.where(
                    np.abs(moved) > 0.1, (moved - np.log(sold.clip(0.5, 2))).clip(-np.abs(moved), np.abs(moved)), 0
                )
            )
    return _fading(look, np.sum(gaps, 0) / max(len(gaps) - 1, 1) / 2, long)


def promotion_dip(look: Lookback, forecast: Floats) -> Floats:
    """A tenth of what a big promotion or event sold in the last two weeks was bought ahead of need."""
    span, length = 2 * look.grain.week, look.panel.length
    lift = np.ones((len(look.panel), min(span, length) + look.panel.horizon), np.float32)
    for name in look.factors.keys() & {"lift", "event lift"}:
        lift *= look.factors[name][:, -lift.shape[1] :]
    past, ahead = lift[:, : -look.panel.horizon], lift[:, -look.panel.horizon :]
    extra = np.where(past > 1.8, past - 1, 0).sum(1)
    return np.where(ahead > 1.3, 1, _fading(look, np.log1p(-(0.1 * extra / span).clip(0, 0.4)), span))


def cap(look: Lookback, forecast: Floats) -> Floats:
    """No mean is over twice the best period ever, unless a driver or event lifts it further than one ever did."""
    length = look.panel.length
    lift = np.ones((len(forecast), length + forecast.shape[1]), np.float32) if look.lift is None else look.lift
    unseen = (lift[:, length:] / lift[:, :length].max(1, keepdims=True)).clip(1)
    best = filled(np.fmax.reduce(look.panel.sales, 1))[:, None]
    proven = (length - look.panel.first >= look.grain.year)[:, None] & (best > 0)
    return np.where(proven, np.minimum(divide(2 * best * unseen, forecast, 1), 1), 1)


ADJUSTMENTS: dict[str, Callable[[Lookback, Floats], Floats]] = {
    "trend": short_trend,
    "traffic": traffic_trend,
    "dip": promotion_dip,
    "cap": cap,
}
