"""The pace of many groups through time, by a hidden Markov model whose states are a grid of paces."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from forestock.arrays import Floats
from forestock.transit.clock import YEAR

STEP = 0.05
PACES = STEP * np.arange(-60, 61)  # from a twentieth of the usual time to twenty times as long
_INDEX = np.arange(len(PACES))
_STEPS_APART = np.abs(_INDEX[:, None] - _INDEX)
_FIRMNESS = 5  # in groups, of the first guess at how common each temperament is
_PARTS_OF_A_WAIT = 8  # so that the pace can jump several times in it


@dataclass(frozen=True)
class Temperament:
    """How a group's pace moves. Half of its jumps go back to the usual, as when a jam clears."""

    jumps: float  # in a year
    jump_size: float  # the mean
    drift: float  # the deviation after a year
    share: float  # of groups, as a first guess


# Saved models rely on this order.
TEMPERAMENTS = (
    Temperament(jumps=0.15, jump_size=0.7, drift=0.0, share=0.88),
    Temperament(jumps=0.3, jump_size=0.7, drift=0.3, share=0.06),
    Temperament(jumps=4, jump_size=0.5, drift=0.1, share=0.045),
)
# Good days and bad ones, which are over too soon to follow. They are part of a model's ranges, and not of the pace.
RESTLESS = Temperament(jumps=60, jump_size=0.15, drift=0.0, share=0.015)
_ALL = (*TEMPERAMENTS, RESTLESS)


@dataclass(frozen=True)
class Track:
    through_time: Floats  # bins by groups by PACES: the chances, with hindsight
    latest: Floats  # TEMPERAMENTS by groups by PACES: those of the last bin, which add up to 1 for each group
    shares: Floats  # of the groups that have each temperament, RESTLESS last


def track(likelihood: Floats, minutes: Floats, start_deviation: float, shares: Floats | None = None) -> Track:
    """`likelihood` is bins by groups by PACES, and `minutes` the time before each bin since the last.

    Unless `shares` are given, they are learned from these groups.
    """
    start = _normalised(np.exp(-0.5 * (PACES / start_deviation) ** 2) + 1e-6)
    passes = [_forward(likelihood, minutes, start, temperament) for temperament in _ALL]
    log_evidence = np.array([log_evidence for _, log_evidence in passes])
    evidence = np.exp(log_evidence - log_evidence.max(0)).T  # groups by temperaments
    shares = _learn_shares(evidence) if shares is None else shares
    weights = _normalised(evidence * shares).T[..., None]

    *filtered, of_restless = (chances for chances, _ in passes)
    mean_pace = (of_restless @ PACES).mean(0)
    at_mean = weights[-1] * _normalised(np.exp(-0.5 * ((PACES - mean_pace[:, None]) / STEP) ** 2))
    through_time = np.repeat(at_mean[None], len(likelihood), 0)
    for chances, temperament, weight in zip(filtered, TEMPERAMENTS, weights, strict=False):
        through_time += weight * _backward(chances, likelihood, minutes, temperament)
    latest = weights[:-1] * np.array([chances[-1] for chances in filtered])
    latest[0] += at_mean
    return Track(through_time, latest, shares)


def carry_on(latest: Floats, minutes: float) -> Floats:
    """Groups by PACES: the chances so long after those of a `Track`, without further evidence."""
    chances = np.zeros(latest.shape[1:], np.float32)
    for own, temperament in zip(latest, TEMPERAMENTS, strict=True):
        chances += own @ np.linalg.matrix_power(_moves(temperament, minutes / _PARTS_OF_A_WAIT), _PARTS_OF_A_WAIT)
    return chances


def pace_quantiles(chances: Floats, levels: ArrayLike) -> Floats:
    """Rows by levels, from rows by PACES. Each chance is spread evenly over its step."""
    if not len(chances):
        return np.zeros((0, np.size(levels)))
    passed = np.pad(chances.cumsum(1, dtype=float), ((0, 0), (1, 0)))
    edges = np.append(PACES - STEP / 2, PACES[-1] + STEP / 2)
    # Lifting each row above the last makes one rising line, so that one interpolation serves them all.
    lift = 2 * np.arange(len(chances))[:, None]
    line = (passed / passed[:, -1:] + lift).ravel()
    return np.asarray(np.interp(np.asarray(levels) + lift, line, np.tile(edges, len(chances))))


def _forward(likelihood: Floats, minutes: Floats, start: Floats, temperament: Temperament) -> tuple[Floats, Floats]:
    """The chances in each bin given those up to it, and for each group the log chance of all its evidence."""
    filtered = np.empty_like(likelihood)
    log_evidence = np.zeros(likelihood.shape[1])
    chances = start
    for place, elapsed in enumerate(minutes):
        joint = (chances @ _moves(temperament, elapsed)) * likelihood[place]
        total = joint.sum(1, keepdims=True)
        log_evidence += np.log(total[:, 0])
        chances = filtered[place] = joint / total
    return filtered, log_evidence


def _backward(filtered: Floats, likelihood: Floats, minutes: Floats, temperament: Temperament) -> Floats:
    """The chances in each bin given the later ones too."""
    later = np.ones_like(filtered)
    for place in range(len(filtered) - 1, 0, -1):
        later[place - 1] = _normalised((later[place] * likelihood[place]) @ _moves(temperament, minutes[place]).T)
    return _normalised(filtered * later)


@lru_cache(maxsize=512)
def _moves(temperament: Temperament, minutes: float) -> Floats:
    """PACES by PACES: the chance of going from each to each in so long."""
    years = minutes / YEAR
    distances = STEP * _INDEX
    variance = temperament.drift**2 * years
    drift = np.exp(-0.5 * distances**2 / max(variance, 1e-12))
    if variance < STEP**2 / 2:  # a bell that narrow would hardly reach the next step
        drift[:] = 0
        drift[:2] = 1 - variance / STEP**2, variance / STEP**2 / 2
    away = _normalised(np.exp(-distances / temperament.jump_size)[_STEPS_APART])
    back = _normalised(np.exp(-np.abs(PACES) / (temperament.jump_size / 5)))
    stays = np.exp(-temperament.jumps * years)
    moves: Floats = stays * _normalised(drift[_STEPS_APART]) + (1 - stays) * (away + back) / 2
    return np.asarray(moves + 1e-12, np.float32)


def _learn_shares(evidence: Floats) -> Floats:
    """By EM, from groups by temperaments. So a supplier with few orders is taken to be as steady as the others."""
    first_guess = np.array([temperament.share for temperament in _ALL])
    shares: Floats = first_guess
    for _ in range(20):
        shares = _normalised(_normalised(evidence * shares).sum(0) + _FIRMNESS * first_guess)
    return shares


def _normalised(chances: Floats) -> Floats:
    return np.asarray(chances / chances.sum(-1, keepdims=True), np.float32)
