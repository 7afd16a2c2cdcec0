"""How a model that reads designs takes its forecast apart.

The model is asked again with one topic after another made ordinary. The ratios between its answers are factors,
and the difference from the baseline is shared out in proportion to their logarithms, so the parts add up exactly.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from forestock.arrays import Floats, Ints, divide
from forestock.demand.contract import BASELINE, Explanation
from forestock.demand.distribution import Forecast
from forestock.demand.models.design import Design
from forestock.demand.models.features import Feature, Reader
from forestock.demand.models.opinion import Opinion
from forestock.demand.panel import Panel
from forestock.demand.patterns.lookback import SEASON, Lookback
from forestock.demand.patterns.rows import Rows

TREND = "trend"  # what is left when every topic is ordinary
CLOSED = "closed"
LAUNCH = "launch adjustment"
PRIOR_SEASON = "the prior's season"

Predict = Callable[[Design], Floats]
"""A model's mean for each row of a design, relative to the scale."""


def with_prior(design: Design, predict: Predict, opinion: Opinion, series: Ints) -> tuple[Design, Predict]:
    """The same, with the prior's share. The design holds every step of these series.

    The prior is taken to follow the design's lifts and cycle. What else it adds to its trend counts as season.
    """
    mean, _ = opinion.forecast(series)
    trend = opinion.trend(series).ravel() / design.scale
    season = np.log(mean.ravel() / (design.scale * design.shape * trend))
    features = design.features | {PRIOR_SEASON: Feature(PRIOR_SEASON, season, Reader.NONE, topic=SEASON)}
    blended = opinion.mixed(series, (predict(design) * design.scale).reshape(mean.shape), mean)
    steadying = opinion.steadying(series, blended)[:, None]

    def predict_with_prior(design: Design) -> Floats:
        of_prior = design.shape * trend * np.exp(design.features[PRIOR_SEASON].values)
        mixed = opinion.mixed(series, predict(design).reshape(mean.shape), of_prior.reshape(mean.shape))
        return np.asarray(steadying * mixed).ravel()

    return replace(design, features=features), predict_with_prior


def split_by_topic(lookback: Lookback, rows: Rows, design: Design, predict: Predict) -> dict[str, Floats]:
    """The units that each topic accounts for, as series by periods. The rows hold every step of some series."""
    history = lookback.panel
    factors = lookback.factors_by_topic(rows)
    topics = dict.fromkeys([*factors, *(feature.topic for feature in design.features.values() if feature.topic)])
    mean = predict(design).astype(float) + 1e-9
    log_factors = {}
    left = mean
    for topic in topics:
        design = design.without(topic, factors.get(topic), lifts=topic in history.drivers)
        without_topic = predict(design).astype(float) + 1e-9
        log_factors[topic] = np.log(left / without_topic)
        left = without_topic

    log_mean = np.log(mean)
    units_per_log = np.where(np.abs(log_mean) > 1e-9, divide(np.abs(mean - 1), np.abs(log_mean)), 1) * design.scale
    parts = {BASELINE: design.scale * np.ones_like(mean), TREND: units_per_log * np.log(left)}
    parts |= {topic: units_per_log * log_factors[topic] for topic in reversed(log_factors)}
    return {name: units.reshape(-1, history.horizon) for name, units in parts.items()}


def assemble_explanation(
    chunks: list[dict[str, Floats]], forecast: Forecast, history: Panel, series: Ints
) -> Explanation:
    """Joins the parts of consecutive chunks of the series, and adds closures, adjustments and launches.

    `forecast` has a row for every series of the history. Parts that come to nothing are left out.
    """
    parts = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
    mean = forecast.mean[series]
    closed = None if history.closed is None else history.closed[series, history.length :]
    if closed is not None and closed.any():
        parts = {name: units if name == BASELINE else units * ~closed for name, units in parts.items()}
        parts[CLOSED] = -parts[BASELINE] * closed
    parts |= {f"{name} adjustment": units[series].astype(float) for name, units in forecast.adjustments.items()}
    if LAUNCH in parts:
        # A series that has yet to launch has no baseline of its own.
        unlaunched = (history.first[series] == history.length)[:, None]
        parts = {name: np.where(unlaunched, mean * (name == LAUNCH), units) for name, units in parts.items()}
    parts = {name: units for name, units in parts.items() if name == BASELINE or np.abs(units).max() > 1e-6}
    return Explanation(parts, mean)
