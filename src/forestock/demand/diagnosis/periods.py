"""The length of a series' cycle: a peak of its Fourier spectrum that its autocorrelation confirms."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forestock.arrays import Bools, Floats, Ints, chunks, divide, filled, in_parallel, mean, quantile

CALENDAR = np.array([7, 12, 24, 52, 168, 365])  # a length within 2% of one of these is that one
FINE = 8  # points of the spectrum for each natural frequency
FEWEST_VALUES = 12
CELLS_AT_ONCE = 400_000


@dataclass(frozen=True)
class Spectrum:
    """Of some rows of values, which are padded with zeros to `size`. The matrices are rows by frequencies."""

    size: int
    waves: NDArray[np.complexfloating[Any, Any]]
    power: Floats
    frequencies: Floats  # in cycles a period


def find_periods(values: Floats, cycles: float = 2.8) -> Ints:
    """The strongest period of each row that fits in it `cycles` times, or 0. Gaps, spikes and trends may occur."""
    values = np.atleast_2d(np.asarray(values, np.float32))
    if values.shape[1] < FEWEST_VALUES:
        return np.zeros(len(values), int)
    parts = chunks(len(values), CELLS_AT_ONCE // values.shape[1])
    return np.concatenate(in_parallel(lambda part: _find_periods(values[part], cycles), parts))


def _find_periods(values: Floats, cycles: float) -> Ints:
    values = _remove_trend(_clip_spikes(_remove_trend(values)))
    rows = np.arange(len(values))
    known = ~np.isnan(values)
    seen = known.sum(1)
    span = values.shape[1] - known.argmax(1) - known[:, ::-1].argmax(1)  # from the first known value to the last
    spectrum = _spectrum_of(values, seen)

    # Half whitened: wholly, and a long cycle would lose to its own harmonics; not at all, and drift would win.
    fits = spectrum.frequencies >= cycles / np.maximum(span, 1)[:, None]
    whitened = spectrum.power / np.sqrt(_red_noise(values, spectrum.frequencies))
    peak = np.where(fits, whitened, -1).argmax(1)

    # The peak is judged against the noise that is left without its own wave.
    frequency = spectrum.frequencies[peak, None]
    amplitude = 2 * spectrum.waves[rows, peak, None] / np.maximum(seen, 1)[:, None]
    noise = values - (amplitude * np.exp(2j * np.pi * frequency * np.arange(values.shape[1]))).real
    signal_to_noise = spectrum.power[rows, peak] / _red_noise(noise, frequency)[:, 0]
    is_strong = signal_to_noise > 1.5 * np.log(np.maximum(seen, 2)) + 7

    # The peak may be a harmonic of a cycle that is not a plain wave: take the shortest multiple that repeats well.
    correlation = _autocorrelation(spectrum, known)
    multiples = np.arange(1, 5) / _refine_frequency(spectrum, peak, noise)
    lags = multiples.round().astype(int).clip(0, spectrum.size - 1)
    at_multiples = np.where(lags * cycles <= span[:, None] + 1, np.take_along_axis(correlation, lags, 1), -1)
    chosen = (at_multiples >= 0.75 * at_multiples.max(1, keepdims=True)).argmax(1)
    at_cycle = at_multiples[rows, chosen]

    # A cycle's correlation dips half way through its wave, and that of a drift does not.
    half_wave = (multiples[:, 0] / 2).round().astype(int).clip(1, spectrum.size - 1)
    dips = at_cycle - correlation[rows, half_wave] > 0.3 * at_cycle
    is_confirmed = (at_cycle > 2 / np.sqrt(np.maximum(seen, 1))) & dips & (seen >= FEWEST_VALUES)
    is_found = is_strong & is_confirmed & fits[rows, peak]
    return np.where(is_found, _round_to_calendar(multiples[rows, chosen]), 0).astype(int)


def _remove_trend(values: Floats) -> Floats:
    """Each row less its least-squares line."""
    time = np.where(np.isnan(values), np.nan, np.linspace(-1, 1, values.shape[1], dtype=np.float32))
    time = time - mean(time, keepdims=True)
    values = values - mean(values, keepdims=True)
    slope = divide(mean(time * values, keepdims=True), mean(time * time, keepdims=True), 0)
    return np.asarray(values - time * slope)


def _clip_spikes(values: Floats) -> Floats:
    """Spikes are cut to a little beyond where nearly all values lie."""
    low = quantile(values, 0.06)[:, None]
    high = quantile(values, 0.94)[:, None]
    slack = np.where(high > low, 0.3 * (high - low), np.inf)
    return np.asarray(values.clip(low - slack, high + slack))


def _spectrum_of(values: Floats, seen: Ints) -> Spectrum:
    from scipy import fft

    size = fft.next_fast_len(FINE * values.shape[1], real=True)
    waves = fft.rfft(filled(values), size)
    power = divide(np.abs(waves) ** 2, seen[:, None], 0)
    return Spectrum(size, waves, power, np.arange(waves.shape[1]) / size)


def _red_noise(values: Floats, frequencies: Floats) -> Floats:
    """Rows by frequencies: the spectrum of AR(1) noise that varies and drifts as much as each row does."""
    variance = filled(mean(values**2, keepdims=True))
    lag_one = filled(mean(values[:, 1:] * values[:, :-1], keepdims=True))
    memory = divide(lag_one, variance, 0).clip(0, 0.999)
    damping = 1 + memory**2 - 2 * memory * np.cos(2 * np.pi * frequencies)
    return np.asarray(variance * (1 - memory**2) / damping + 1e-12)


def _autocorrelation(spectrum: Spectrum, known: Bools) -> Floats:
    """Rows by lags, each over the pairs of values that are both known."""
    from scipy import fft

    products = fft.irfft(np.abs(spectrum.waves) ** 2, spectrum.size)
    pairs = fft.irfft(np.abs(fft.rfft(known.astype(np.float32), spectrum.size)) ** 2, spectrum.size)
    covariance = divide(products * (pairs > 2), pairs.round(), 0)
    variance = divide(products[:, :1], pairs[:, :1], 1)
    return covariance / (variance + 1e-12)


def _refine_frequency(spectrum: Spectrum, peak: Ints, noise: Floats) -> Floats:
    """A column with the frequency near each row's peak whose first three harmonics stand highest above the noise."""
    candidates = (peak[:, None] + np.arange(-FINE, FINE + 1) / 4).clip(1)
    above_noise = (spectrum.power - 6 * filled(mean(noise**2, keepdims=True))).clip(0)
    highest = above_noise.shape[1] - 1
    strength = sum(
        np.take_along_axis(above_noise, (harmonic * candidates).round().astype(int).clip(0, highest), 1)
        for harmonic in (1, 2, 3)
    )
    return np.asarray(candidates[np.arange(len(peak)), np.argmax(strength, 1), None] / spectrum.size)


def _round_to_calendar(lengths: Floats) -> Floats:
    nearest = CALENDAR[np.abs(lengths[:, None] / CALENDAR - 1).argmin(1)]
    return np.where(np.abs(lengths / nearest - 1) < 0.02, nearest, lengths.round())
