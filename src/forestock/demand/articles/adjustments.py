"""`+trend`, `+traffic` and `+dip`: corrections after the model. Each gives a factor, as series by periods ahead."""

import numpy as np

from forestock.arrays import Floats, divide, filled, mean
from forestock.demand.models.finishing import Adjustment
from forestock.demand.patterns.lookback import EVENT_LIFT, LIFT, Lookback
from forestock.demand.windows import Spans

BIG_LIFT = 1.8  # from which a promotion is followed by a dip
SMALL_LIFT = 1.3  # from which a period ahead is itself promoted, and has no dip


def _fading(lookback: Lookback, log_change: Floats, periods: float) -> Floats:
    """The factor of a change in each series that fades over about so many periods."""
    left = np.exp(-np.arange(lookback.panel.horizon) / periods)
    return np.asarray(np.exp(filled(log_change)[:, None] * left))


def _level(lookback: Lookback, periods: int, ago: int = 0) -> Floats:
    """Of each series, over the last periods or over those that ended some periods ago."""
    last = lookback.panel.length - 1 - ago
    return lookback.level.mean(np.arange(len(lookback.panel)), last - periods + 1, last)


def short_trend(lookback: Lookback, forecast: Floats) -> Floats:
    """Three stretches in a row that rose, or fell, by more than chance go on for a little while."""
    span = Spans.of(lookback.grain).brief
    now, before, earlier = (_level(lookback, span, ago) for ago in (0, span, 2 * span))
    one_way = np.sign(now - before) == np.sign(before - earlier)
    beyond_chance = (now - earlier) ** 2 > 8 * lookback.noise * before / span
    log_change = np.log(divide(now + 1e-9, earlier, 1)).clip(-0.6, 0.6) / 4
    return _fading(lookback, np.where(one_way & beyond_chance, log_change, 0), 2 * span)


def traffic_trend(lookback: Lookback, forecast: Floats) -> Floats:
    """Visits or carts that have moved further than sales: half of the gap is taken to be on its way."""
    panel = lookback.panel
    spans = Spans.of(panel.grain)
    sales_moved = np.log(divide(_level(lookback, spans.brief), _level(lookback, spans.recent)).clip(0.5, 2))
    gaps = []
    for driver in panel.drivers.values():
        if driver.role == "traffic" and not driver.known and not driver.labels:
            past = driver.values[:, : panel.length]
            ratio = divide(mean(past[:, -spans.brief :]), mean(past[:, -spans.recent :]), 1)
            moved = np.log(ratio.clip(0.5, 2))[driver.row]
            gap = (moved - sales_moved).clip(-np.abs(moved), np.abs(moved))
            gaps.append(np.where(np.abs(moved) > 0.1, gap, 0))
    mean_gap = np.sum(gaps, 0) / len(gaps) if gaps else np.zeros(len(panel), np.float32)
    return _fading(lookback, mean_gap / 2, spans.recent)


def promotion_dip(lookback: Lookback, forecast: Floats) -> Floats:
    """A tenth of what a big promotion or event sold in the last two weeks was bought ahead of need."""
    panel = lookback.panel
    span = 2 * panel.grain.week
    lift = np.ones((len(panel), min(span, panel.length) + panel.horizon), np.float32)
    for name in (LIFT, EVENT_LIFT):
        if name in lookback.factors:
            lift *= lookback.factors[name][:, -lift.shape[1] :]
    past = lift[:, : -panel.horizon]
    ahead = lift[:, -panel.horizon :]
    extra_periods_sold = np.where(past > BIG_LIFT, past - 1, 0).sum(1)
    dip = (0.1 * extra_periods_sold / span).clip(0, 0.4)
    return np.where(ahead > SMALL_LIFT, 1, _fading(lookback, np.log1p(-dip), span))


ADJUSTMENTS: dict[str, Adjustment] = {"trend": short_trend, "traffic": traffic_trend, "dip": promotion_dip}
