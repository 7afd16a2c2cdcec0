"""The share of an order that arrives, in each sample. `fill` has a row of equally likely shares for each item."""

import numpy as np

from forestock.arrays import Floats, Ints
from forestock.orders.arrivals import OPEN_ORDER_STREAMS, TODAYS_STREAM, even_draws

_FIRST_STREAM = 2 * OPEN_ORDER_STREAMS + 3  # past those of the lead times
# A larger order cannot make up for one that hardly comes at all, so none is sized for less than this of the usual.
LEAST_MADE_UP_FOR = 0.5


def shares_at(fill: Floats, chances: Floats) -> Floats:
    """Items by draws: the quantiles of each item's share. `chances` has a row for each item, or one for all."""
    shares = fill[:, None] if fill.ndim == 1 else fill
    return np.take_along_axis(shares, (chances * shares.shape[1]).astype(int), 1).astype(np.float32)


def mean_shares(fill: Floats) -> Floats:
    return fill if fill.ndim == 1 else np.asarray(fill.mean(1))


def draw_shares(fill: Floats, placed: Ints | None = None) -> Floats:
    """Orders by samples, or by 1 if all come in full. They are today's, unless `placed` gives the period of each."""
    if (fill == 1).all():
        return np.ones((len(fill), 1), np.float32)
    streams = np.array([TODAYS_STREAM]) if placed is None else -placed % OPEN_ORDER_STREAMS
    distinct, stream = np.unique(streams, return_inverse=True)
    return shares_at(fill, even_draws(_FIRST_STREAM + distinct)[stream])


def shares_to_size_for(fill: Floats) -> Floats:
    """As `draw_shares` for today's orders, without the shortfalls that no order could make up for."""
    shares = draw_shares(fill)
    usual = shares.mean(1, keepdims=True)
    return np.asarray(np.maximum(shares, LEAST_MADE_UP_FOR * usual.clip(LEAST_MADE_UP_FOR)))


def shares_played(fill: Floats, moments: int, seed: int | None) -> Floats:
    """Moments by items: the shares that do arrive in a replay or, without a seed, the mean ones."""
    if seed is None:
        return np.broadcast_to(mean_shares(fill), (moments, len(fill)))
    return shares_at(fill, np.random.default_rng([seed, 1]).random((len(fill), moments))).T
