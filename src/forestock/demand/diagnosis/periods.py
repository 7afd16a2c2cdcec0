"""The length of a series' cycle: a peak of its Fourier spectrum that its autocorrelation confirms."""

import numpy as np

from forestock.arrays import Floats, Ints, chunks, divide, filled, in_parallel, mean, quantile

CALENDAR = np.array([7, 12, 24, 52, 168, 365])  # a length within 2% of one of these is that one
FINE = 8  # points of the spectrum for each natural frequency


def find_periods(values: Floats, cycles: float = 2.8) -> Ints:
    """The strongest period of each row that fits in it `cycles` times, or 0. Gaps, spikes and trends may occur."""
    values = np.atleast_2d(np.asarray(values, np.float32))
    if values.shape[1] < 12:
        return np.zeros(len(values), int)
    parts = chunks(len(values), 400_000 // values.shape[1])
    return np.concatenate(in_parallel(lambda part: _periods(values[part], cycles), parts))


def _detrended(values: Floats) -> Floats:
    time = np.where(values == values, np.linspace(-1, 1, values.shape[1], dtype=np.float32), np.nan)
    time, values = time - mean(time, keepdims=True), values - mean(values, keepdims=True)
    return values - time * divide(mean(time * values, keepdims=True), mean(time * time, keepdims=True), 0)


def _tamed(values: Floats) -> Floats:
    """Spikes are cut to a little beyond where nearly all values lie."""
    low, high = quantile(values, 0.06)[:, None], quantile(values, 0.94)[:, None]
    slack = np.where(high > low, 0.3 * (high - low), np.inf)
    return np.asarray(values.clip(low - slack, high + slack))


def _periods(values: Floats, cycles: float) -> Ints:
    from scipy import fft

    values = _detrended(_tamed(_detrended(values)))
    known, x, rows = values == values, filled(values), np.arange(len(values))
    size, seen = fft.next_fast_len(FINE * x.shape[1], True), known.sum(1)
    span = x.shape[1] - known.argmax(1) - known[:, ::-1].argmax(1)
    spectrum = fft.rfft(x, size)
    power, frequency = divide(np.abs(spectrum) ** 2, seen[:, None], 0), np.arange(spectrum.shape[1]) / size

    def background(rest: Floats, at: Floats) -> Floats:
        """The spectrum of noise that drifts as much as `rest` does."""
        variance = filled(mean(rest**2, keepdims=True))
        memory = divide(filled(mean(rest[:, 1:] * rest[:, :-1], keepdims=True)), variance, 0).clip(0, 0.999)
        return np.asarray(variance * (1 - memory**2) / (1 + memory**2 - 2 * memory * np.cos(2 * np.pi * at)) + 1e-12)

    # Half whitened: wholly, and a long cycle would lose to its own harmonics; not at all, and drift would win.
    allowed = frequency >= cycles / np.maximum(span, 1)[:, None]
    peak = np.where(allowed, power / np.sqrt(background(values, frequency)), -1).argmax(1)
    turning = np.exp(2j * np.pi * frequency[peak, None] * np.arange(x.shape[1]))
    rest = values - (2 * spectrum[rows, peak, None] / np.maximum(seen, 1)[:, None] * turning).real
    strong = power[rows, peak] / background(rest, frequency[peak, None])[:, 0] > 1.5 * np.log(np.maximum(seen, 2)) + 7

    products, pairs = (
        fft.irfft(np.abs(part) ** 2, size) for part in (spectrum, fft.rfft(known.astype(np.float32), size))
    )
    correlation = divide(products * (pairs > 2), pairs.round(), 0) / (divide(products[:, :1], pairs[:, :1], 1) + 1e-12)
    # Its harmonics sharpen the peak.
    nearby = (peak[:, None] + np.arange(-FINE, FINE + 1) / 4).clip(1)
    plain = (power - 6 * filled(mean(rest**2, keepdims=True))).clip(0)
    combs = sum(
        np.take_along_axis(plain, (n * nearby).round().astype(int).clip(0, power.shape[1] - 1), 1) for n in (1, 2, 3)
    )
    exact = nearby[rows, np.argmax(combs, 1), None] / size
    # The peak may be a harmonic of a cycle that is not a plain wave: take the shortest multiple that repeats well.
    lengths = np.arange(1, 5) / exact
    lags = lengths.round().astype(int).clip(0, size - 1)
    repeats = np.where(lags * cycles <= span[:, None] + 1, np.take_along_axis(correlation, lags, 1), -1)
    multiple = (repeats >= 0.75 * repeats.max(1, keepdims=True)).argmax(1)
    length, repeat = lengths[rows, multiple], repeats[rows, multiple]
    hill = repeat - correlation[rows, (lengths[:, 0] / 2).round().astype(int).clip(1, size - 1)]
    confirmed = (repeat > 2 / np.sqrt(np.maximum(seen, 1))) & (hill > 0.3 * repeat) & (seen >= 12)
    nearest = CALENDAR[np.abs(length[:, None] / CALENDAR - 1).argmin(1)]
    length = np.where(np.abs(length / nearest - 1) < 0.02, nearest, length.round())
    return np.where(strong & confirmed & allowed[rows, peak], length, 0).astype(int)
