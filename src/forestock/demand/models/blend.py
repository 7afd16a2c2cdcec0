"""The default model: what trees, local methods and a quantile network learn from a panel, blended with the prior."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from forestock.arrays import Floats, Ints, chunks, in_parallel
from forestock.demand.calibration import Calibration, Errors, calibrate
from forestock.demand.contract import Explanation
from forestock.demand.distribution import LEVELS, Forecast
from forestock.demand.models.attribution import assemble_explanation, split_by_topic, with_prior
from forestock.demand.models.boosting import Boosted, fit_boosted
from forestock.demand.models.design import Design, FeatureBuilder
from forestock.demand.models.finishing import Adjustment, apply_closures_and_launches
from forestock.demand.models.offers import Offers, fit_offers
from forestock.demand.models.opinion import Opinion, Prior
from forestock.demand.models.quantiles import QuantileNetwork, fit_quantiles
from forestock.demand.models.say import weigh_evidence
from forestock.demand.models.spread import Spread, fit_spread
from forestock.demand.models.stacking import Stack, fit_stack
from forestock.demand.models.training import TrainingSet, draw_training_set
from forestock.demand.panel import Panel
from forestock.demand.patterns.inputs import Inputs, choose_inputs
from forestock.demand.patterns.rows import ahead
from forestock.messages import Note
from forestock.resources import thread_pool
from forestock.stored import fits, stored_as

PARTS = ("drivers", "graph", "events", "peaks", "shifts", "network", "offers", "prior", "cap")
ROWS = 40_000  # to train on, whatever the number of series or the length of their history
NETWORK_SHARE = 0.55  # given enough to learn from
BOOSTED_WORTH = 20.0  # before any evidence, the global model counts as much as so many local methods
FEWEST_OUTCOMES = 100  # in each fold, for the network and the offers' trees
FORECAST_ROWS = 20_000  # that a thread works on at a time
FORECAST_SERIES = 4000  # likewise
EXPLAINED_ROWS = 10_000


def _upgrade_settings(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 named the global model's loss, if there was one."""
    stored = dict(stored)
    if "losses" in stored:
        stored["boosted"] = bool(stored.pop("losses"))
    return stored


@stored_as(_upgrade_settings, local="local", boosted="boosted", parts="parts", effort="effort")
@dataclass(frozen=True)
class Blend:
    local: tuple[str, ...] = ("seasonal-naive", "moving-average", "ets", "theta", "tsb")
    boosted: bool = True  # whether the global regression and trees are a member
    parts: tuple[str, ...] = PARTS
    effort: float = 1.0  # scales the training rows, the trees and the network

    def fit(self, history: Panel, seed: int) -> FittedBlend:
        inputs = self.choose_inputs(history)
        return self.fit_with(self.builder(history, inputs), inputs, seed)

    def fit_with(
        self,
        builder: FeatureBuilder,
        inputs: Inputs | None,
        seed: int,
        fit_boosted: Callable[[TrainingSet, float, int], tuple[Boosted, Floats]] = fit_boosted,
        fit_stack: Callable[[Floats, TrainingSet, Floats], Stack] = fit_stack,
    ) -> FittedBlend:
        """Fits the builder's history. Two of the steps can be replaced by others."""
        training = draw_training_set(builder, int(ROWS * self.effort), seed)

        # Each member forecasts the training rows without having learned from them. The network trains meanwhile.
        members = np.hstack([fold.design.local for fold in training.folds])
        first_shares = np.ones(len(self.local))
        boosted = learning = None
        with thread_pool(1) as beside:
            if self._learns("network", training):
                learning = beside.submit(fit_quantiles, training, self.effort, seed)
            if self.boosted:
                boosted, held_out = fit_boosted(training, self.effort, seed)
                members = np.vstack([held_out, members])
                first_shares = np.r_[BOOSTED_WORTH, first_shares]

        # Their errors give the members' shares, and the errors of the whole give its ranges.
        rows = training.rows
        stack = fit_stack(members, training, first_shares / first_shares.sum())
        mean = stack.mix(members, stack.groups(builder.lookback)[rows.series])
        spread, spreads = fit_spread(training, mean)
        errors = Errors(training.actual, mean, spreads, training.weight * mean, rows.series, rows.target)
        calibration = calibrate(errors, training.pairs)

        network = None
        if learning:
            some = slice(0, len(training.folds[0].rows), 5)
            honest_ranges = calibration.ranges(mean[some], spreads[some])
            network = learning.result().widened(training.folds[0].design[some], training.weight[some], honest_ranges)
        network_share = NETWORK_SHARE * training.evidence / (training.evidence + 100)
        offers = fit_offers(training, mean, seed) if self._learns("offers", training) else None
        prior = None
        if "prior" in self.parts:
            prior = Prior.shipped(weigh_evidence(training, calibration.shared, builder.lookback))

        fitted = FittedBlend(self, inputs, boosted, stack, spread, calibration, network, network_share, offers, prior)
        fitted.unused_builder.append(builder)
        return fitted

    def _learns(self, part: str, training: TrainingSet) -> bool:
        has_enough = all(fold.outcomes >= FEWEST_OUTCOMES and fold.actual.any() for fold in training.folds)
        return part in self.parts and has_enough

    def choose_inputs(self, history: Panel) -> Inputs | None:
        """None for local methods by themselves, which read only the sales."""
        if not self.boosted and not self.parts:
            return None
        return choose_inputs(history if "graph" in self.parts else history.without_graph())

    def builder(self, history: Panel, inputs: Inputs | None) -> FeatureBuilder:
        reads_features = self.boosted or "network" in self.parts or "offers" in self.parts
        return FeatureBuilder(history, self.local, inputs, frozenset(self.parts), described=reads_features)

    def load(self, folder: Path) -> FittedBlend:
        return fits.read(FittedBlend, folder)


def _upgrade_fit(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had a list of at most one global model, the weights by themselves, and a key that is empty here.

    It had no prior.
    """
    stored = {"prior": None} | stored
    if "globals_" in stored:
        stored["boosted"] = next(iter(stored.pop("globals_")), None)
        stored["stack"] = {"weights": stored.pop("weights")}
        if stored["clusters"] is None:
            del stored["clusters"]
    return stored


@stored_as(
    _upgrade_fit,
    settings="settings",
    inputs="inputs",
    boosted="boosted",
    stack="stack",
    spread="spread",
    calibration="calibration",
    network="network",
    network_share="share",
    offers="offers",
    prior="prior",
)
@dataclass(frozen=True)
class FittedBlend:
    settings: Blend
    inputs: Inputs | None
    boosted: Boosted | None
    stack: Stack  # of the global model, and then the local methods
    spread: Spread
    calibration: Calibration
    network: QuantileNetwork | None
    network_share: float
    offers: Offers | None
    prior: Prior | None
    # The fit's own builder waits here for the first forecast, which is mostly of the same history.
    unused_builder: list[FeatureBuilder] = field(default_factory=list, init=False, repr=False)

    def forecast(self, history: Panel) -> Forecast:
        return self.forecast_with(self.builder(history), history, np.arange(len(history)))

    def explain(self, history: Panel, series: Ints) -> Explanation:
        return self.explain_with(self.builder(history), history, series)

    def builder(self, history: Panel) -> FeatureBuilder:
        builder = self.unused_builder.pop() if self.unused_builder else None
        if builder and builder.lookback.panel is history:
            return builder
        return self.settings.builder(history, self.inputs)

    def forecast_with(
        self, builder: FeatureBuilder, history: Panel, series: Ints, adjustments: Mapping[str, Adjustment] | None = None
    ) -> Forecast:
        """The forecast of these series, with any further adjustments. The other series get zeros."""
        groups = self.stack.groups(builder.lookback)
        mean, spread = np.zeros((2, len(history), history.horizon), np.float32)
        grid = np.zeros((*mean.shape, len(LEVELS)), np.float32)
        opinion = Opinion(self.prior, builder.lookback) if self.prior else None

        def predict(chunk: slice) -> None:
            own = series[chunk]
            rows = ahead(history, own)
            row_means, row_spreads, row_grids = self._distribution(builder(rows), groups[rows.series])
            mean[own] = row_means.reshape(len(own), -1)
            spread[own] = row_spreads.reshape(len(own), -1)
            grid[own] = row_grids.reshape(len(own), -1, len(LEVELS))
            if opinion:
                mean[own], grid[own] = opinion.blend(own, mean[own], grid[own])

        half_of_them = (len(series) + 1) // 2  # so that even a small panel keeps two threads busy
        in_parallel(predict, chunks(len(series), min(FORECAST_ROWS // history.horizon, FORECAST_SERIES, half_of_them)))
        forecast = self.calibration.forecast(mean, spread, history.whole_units, grid)
        if opinion:
            forecast = opinion.steadiness.with_less_persistence(forecast)
        return apply_closures_and_launches(forecast, builder.lookback, history, self.settings.parts, adjustments)

    def explain_with(
        self, builder: FeatureBuilder, history: Panel, series: Ints, adjustments: Mapping[str, Adjustment] | None = None
    ) -> Explanation:
        """The parts of what `forecast_with` gives."""
        groups = self.stack.groups(builder.lookback)
        opinion = Opinion(self.prior, builder.lookback) if self.prior else None

        def split(chunk: slice) -> dict[str, Floats]:
            rows = ahead(history, series[chunk])
            design = builder(rows)

            def predict(design: Design) -> Floats:
                mean, _, _ = self._distribution(design, groups[rows.series])
                return mean / design.scale

            if opinion:
                return split_by_topic(builder.lookback, rows, *with_prior(design, predict, opinion, series[chunk]))
            return split_by_topic(builder.lookback, rows, design, predict)

        forecast = self.forecast_with(builder, history, series, adjustments)
        parts = in_parallel(split, chunks(len(series), EXPLAINED_ROWS // history.horizon))
        return assemble_explanation(parts, forecast, history, series)

    def _distribution(self, design: Design, group: Ints) -> tuple[Floats, Floats, Floats]:
        """Each row's mean in units, its spread, and rows by LEVELS in units."""
        mean = self._stacked(design, group)
        spread = self.spread(design, mean)
        grid = self.calibration.ranges(mean, spread)
        if self.network:
            network_mean, network_grid = self.network.beside(design, grid)
            share = self._network_shares(design)
            mean += share * (network_mean - mean)
            grid += share[:, None] * (network_grid - grid)
        scale = design.scale * self.offers.factor(design, mean) if self.offers else design.scale
        grid *= scale[:, None]
        return mean * scale, spread, grid

    def _stacked(self, design: Design, group: Ints) -> Floats:
        members = np.vstack([self.boosted(design), design.local]) if self.boosted else design.local
        return self.stack.mix(members, group)

    def _network_shares(self, design: Design) -> Floats:
        """For each row. A dormant series weighs nothing in the network's training, so it knows nothing of them."""
        return np.where(design.features["dormant"].values, np.float32(0), np.float32(self.network_share))

    def needs(self) -> list[str]:
        return self.inputs.needed() if self.inputs else []

    def notes(self) -> list[Note]:
        return self.inputs.notes() if self.inputs and "drivers" in self.settings.parts else []

    def review(self, history: Panel) -> list[Note]:
        return self.inputs.review(history) if self.inputs else []

    def save(self, folder: Path) -> None:
        fits.write(self, folder)
