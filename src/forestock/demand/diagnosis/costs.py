"""How badly one simple model fits a stretch of a series. Prefix sums give that for any stretch at once."""

from collections.abc import Callable

import numpy as np

from forestock.arrays import Floats, Ints, divide, filled, mean

Cost = Callable[[Ints, Ints], Floats]
"""Of the stretches from some starts up to some stops, which broadcast: stretches by series."""

# How many numbers each cost fits to a stretch.
COSTS = {"mean": 1, "variance": 2, "autocorrelation": 2, "rank": 1, "trend": 2, "spectrum": 4}
BANDS = 3  # of frequencies, each an octave below the last; one more holds all that is slower


def standardise(values: Floats) -> Floats:
    """Each row with a mean of 0 and a variance of 1."""
    values = values - mean(values, keepdims=True)
    return np.asarray(values / (filled(np.sqrt(mean(values**2, keepdims=True))) + 1e-12))


def make_cost(values: Floats, kind: str, shortest: int) -> Cost:
    """For series by periods, and one of COSTS. A stretch with too few known values costs infinitely much."""
    if kind == "spectrum":
        return _spectral_cost(values, max(shortest, 2**BANDS))
    if kind == "rank":
        from scipy.stats import rankdata

        values = standardise(rankdata(values, axis=1, nan_policy="omit"))
    shortest = max(shortest, COSTS[kind] + 1)

    # Within a stretch, y is fitted by its mean or by a line in x. Both are periods by series.
    y = (values - filled(mean(values, keepdims=True))).T
    x = _regressor(y, kind)
    known = np.isfinite(y if x is None else y + x)

    def prefix_sums(terms: Floats) -> Floats:
        return np.vstack([np.zeros((1, y.shape[1])), np.where(known, terms, 0).cumsum(0)])

    sums_of_y = [prefix_sums(terms) for terms in (np.ones_like(y), y, y * y)]
    sums_of_x = [] if x is None else [prefix_sums(terms) for terms in (x, x * x, x * y)]

    def cost(start: Ints, stop: Ints) -> Floats:
        count, sum_y, sum_yy = (sums[stop] - sums[start] for sums in sums_of_y)
        divisor = np.maximum(count, 1)
        error = sum_yy - sum_y * sum_y / divisor
        if sums_of_x:
            sum_x, sum_xx, sum_xy = (sums[stop] - sums[start] for sums in sums_of_x)
            variation = sum_xx - sum_x**2 / divisor
            covariation = sum_xy - sum_x * sum_y / divisor
            error = error - divide(covariation**2, variation - 1e-12, 0)
        if kind == "variance":  # the negative log-likelihood of a normal distribution
            error = count * np.log(np.maximum(error, 0) / divisor + 1e-6)
        return np.where(count < shortest, np.inf, error)

    return cost


def _spectral_cost(values: Floats, shortest: int) -> Cost:
    """Whittle's likelihood of a spectral density that is flat within each octave. Haar filters part the octaves."""
    smooth = values
    bands = []
    for octave in range(BANDS):
        lag = 2**octave
        earlier = np.pad(smooth, ((0, 0), (lag, 0)), constant_values=np.nan)[:, :-lag]
        bands.append((smooth - earlier) / 2)
        smooth = (smooth + earlier) / 2
    costs = [make_cost(band, "variance", shortest // 2) for band in (*bands, smooth)]
    shares = [*(0.5 ** (octave + 1) for octave in range(BANDS)), 0.5**BANDS]  # of all frequencies

    def cost(start: Ints, stop: Ints) -> Floats:
        total = sum(share * of_band(start, stop) for share, of_band in zip(shares, costs, strict=True))
        return np.where((stop - start < shortest)[:, None], np.inf, total)

    return cost


def _regressor(y: Floats, kind: str) -> Floats | None:
    """Time for a trend, the value before for autocorrelation, and nothing for the other costs."""
    if kind == "trend":
        return np.broadcast_to(np.linspace(-1, 1, len(y))[:, None], y.shape)
    if kind == "autocorrelation":
        return np.vstack([y[:1], y[:-1]])
    return None
