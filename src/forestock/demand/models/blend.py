"""The default model: global trees stacked with local methods and calibrated, and a quantile network beside them."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from forestock.arrays import Floats, Ints, chunks, in_parallel
from forestock.demand.calibration import Calibration, Errors, calibrate
from forestock.demand.diagnosis.describe import level_changes
from forestock.demand.distribution import LEVELS, Forecast
from forestock.demand.models.adjustments import ADJUSTMENTS
from forestock.demand.models.boosting import Global, fit_global
from forestock.demand.models.clusters import Clusters, find_clusters, traits
from forestock.demand.models.cuts import pieces, since_last
from forestock.demand.models.design import Design, Designer
from forestock.demand.models.launches import with_launches
from forestock.demand.models.offers import Offers, fit_offers
from forestock.demand.models.quantiles import QuantileNetwork, fit_quantiles
from forestock.demand.models.spread import Spread, fit_spread
from forestock.demand.models.stacking import stack
from forestock.demand.models.training import Fold, draw
from forestock.demand.panel import Panel
from forestock.demand.patterns.inputs import Inputs, choose_inputs
from forestock.demand.patterns.lookback import Lookback
from forestock.demand.patterns.rows import ahead
from forestock.messages import Note, unknown
from forestock.resources import thread_pool
from forestock.stored import fits, stored_as

ROWS = 40_000  # to train on, whatever the number of series or the length of their history
SHARE = 0.55  # of the network, given enough to learn from
LOSSES = ("tweedie", "poisson", "log", "box-cox")
PARTS = (
    "drivers",
    "graph",
    "events",
    "shifts",
    "network",
    "offers",
    "change-points",
    "stl",
    "lds",
    "clusters",
    "select",
    *ADJUSTMENTS,
)


@stored_as(local="local", losses="losses", parts="parts", effort="effort")
@dataclass(frozen=True)
class Blend:
    local: tuple[str, ...] = ("seasonal-naive", "moving-average", "ets", "theta", "tsb")
    losses: tuple[str, ...] = ("tweedie",)  # a global model for each
    parts: tuple[str, ...] = ("drivers", "graph", "events", "shifts", "network", "offers", "cap")
    effort: float = 1.0

    def fit(self, history: Panel, seed: int) -> "FittedBlend":
        inputs = (
            choose_inputs(history if "graph" in self.parts else history.without_graph())
            if self.losses or self.parts
            else None
        )
        cut = "change-points" in self.parts
        designer = self.designer(pieces(history, level_changes(history)) if cut else history, inputs)
        folds, pairs = draw(designer, int(ROWS * self.effort), seed)
        rows = folds[0].rows + folds[1].rows
        y, weight = (np.concatenate([getattr(fold, name) for fold in folds]) for name in ("y", "weight"))
        with thread_pool(1) as beside:
            networked = self.learns("network", folds)
            learning = beside.submit(fit_quantiles, folds, self.effort, seed) if networked else None
            fits = [
                fit_global(folds, loss, "lds" in self.parts, self.effort, seed + 2 * n)
                for n, loss in enumerate(self.losses)
            ]
        network = learning.result() if learning else None
        members = np.vstack([*(held_out for _, held_out in fits), np.hstack([fold.design.local for fold in folds])])
        evidence = sum(fold.targets for fold in folds) / 2
        clusters, cluster, weights = self.stacking(designer.look, rows.series, members, y, weight, evidence, seed)
        mean = np.einsum("rm,mr->r", weights[cluster], members)
        spread, spreads = fit_spread(folds, np.split(mean, [len(folds[0].y)]))
        calibration = calibrate(Errors(y, mean, spreads, weight * mean, rows.series, rows.target), pairs)
        if network:
            some = slice(0, len(folds[0].y), 5)
            ranges = calibration.ranges(mean[some], spreads[some])
            network = network.widened(folds[0].design[some], weight[some], ranges)
        share = SHARE * evidence / (evidence + 100)
        globals_ = tuple(model for model, _ in fits)
        offers = fit_offers(folds, mean, y, weight, seed) if self.learns("offers", folds) else None
        fitted = FittedBlend(self, inputs, globals_, clusters, weights, spread, calibration, network, share, offers)
        fitted.designers.append(designer)
        return fitted

    def stacking(
        self, look: Lookback, series: Ints, members: Floats, y: Floats, weight: Floats, evidence: float, seed: int
    ) -> tuple[Clusters | None, Ints, Floats]:
        """The clusters of series if there are any, each row's cluster, and each cluster's weights."""
        prior = np.r_[np.full(len(self.losses), 20 / max(len(self.losses), 1)), np.ones(len(self.local))]
        overall = stack(members, y, weight, evidence, prior / prior.sum())
        if not {"clusters", "select"} & set(self.parts):
            return None, np.zeros(len(y), int), overall[None]
        described, select = traits(look), "select" in self.parts
        clusters = find_clusters(described, np.bincount(series, weight, len(described)).astype(float), seed)
        cluster = clusters(described)[series]
        weights = [
            stack(members[:, own], y[own], weight[own], evidence * own.sum() / (30 * len(y) + 1), overall, select)
            for own in cluster == np.arange(len(clusters.centres))[:, None]
        ]
        return clusters, cluster, np.array(weights)

    def learns(self, part: str, folds: list[Fold]) -> bool:
        return part in self.parts and all(fold.targets >= 100 and fold.y.any() for fold in folds)

    def designer(self, history: Panel, inputs: Inputs | None) -> Designer:
        described = bool(self.losses or {"network", "offers"} & set(self.parts))
        return Designer(history, self.local, inputs, frozenset(self.parts), described)

    def load(self, folder: Path) -> "FittedBlend":
        return fits.read(FittedBlend, folder)

    def with_part(self, name: str) -> "Blend":
        """With a loss in place of its own, or a part added or, as no-NAME, taken away."""
        if name in LOSSES:
            return replace(self, losses=(name,))
        if name.removeprefix("no-") not in PARTS:
            raise unknown("part of this model", name, [*LOSSES, *PARTS])
        return replace(self, parts=changed(self.parts, name, PARTS))


@stored_as(
    settings="settings",
    inputs="inputs",
    globals_="globals_",
    clusters="clusters",
    weights="weights",
    spread="spread",
    calibration="calibration",
    network="network",
    share="share",
    offers="offers",
)
@dataclass(frozen=True)
class FittedBlend:
    settings: Blend
    inputs: Inputs | None
    globals_: tuple[Global, ...]
    clusters: Clusters | None
    weights: Floats  # clusters by members: the global models, then the local methods
    spread: Spread
    calibration: Calibration
    network: QuantileNetwork | None
    share: float  # of the network
    offers: Offers | None
    designers: list[Designer] = field(default_factory=list, init=False, repr=False)  # the fit's own, until it is used

    def forecast(self, history: Panel) -> Forecast:
        return self.forecast_with(self.designer(history), history)

    def designer(self, history: Panel) -> Designer:
        designer = self.designers.pop() if self.designers else None
        if designer and designer.look.panel is history:
            return designer
        cut = "change-points" in self.settings.parts
        return self.settings.designer(since_last(history, level_changes(history)) if cut else history, self.inputs)

    def forecast_with(self, designer: Designer, history: Panel, series: Ints | None = None) -> Forecast:
        """Of these series, or all. The others get zeros."""
        series = np.arange(len(history)) if series is None else series
        cluster = self.cluster(designer)

        mean, spread = np.zeros((2, len(history), history.horizon), np.float32)
        grid = np.zeros((*mean.shape, len(LEVELS)), np.float32)

        def predict(part: slice) -> None:
            rows = ahead(history, own := series[part])
            design = designer(rows)
            stacked = self.stacked(design, cluster[rows.series])
            spreads = self.spread(design, stacked)
            means, grids = stacked, self.calibration.ranges(stacked, spreads)
            if self.network:
                (own_means, learned), share = self.network(design), self.shares(design)
                means = stacked + share * (own_means - stacked)
                grids += share[:, None] * (learned - grids)
            scale = design.scale * self.offers.factor(design, means) if self.offers else design.scale
            grids *= scale[:, None]
            mean[own], spread[own] = (values.reshape(len(own), -1) for values in (means * scale, spreads))
            grid[own] = grids.reshape(len(own), -1, len(LEVELS))

        in_parallel(predict, chunks(len(series), min(20_000 // history.horizon, -(-len(series) // 2))))
        forecast = self.calibration.forecast(mean, spread, history.whole_units, grid)
        return finished(forecast, designer.look, history, self.settings.parts)

    def cluster(self, designer: Designer) -> Ints:
        return self.clusters(traits(designer.look)) if self.clusters else np.zeros(len(designer.look.panel), int)

    def shares(self, design: Design) -> Floats:
        """Of the network in each row. A dormant series weighs nothing in its training, so it knows nothing of them."""
        return np.where(design.features["dormant"].values, np.float32(0), np.float32(self.share))

    def mean(self, design: Design, cluster: Ints) -> Floats:
        mean = self.stacked(design, cluster)
        if self.network:
            mean += self.shares(design) * (self.network(design)[0] - mean)
        return mean * self.offers.factor(design, mean) if self.offers else mean

    def stacked(self, design: Design, cluster: Ints) -> Floats:
        members = np.vstack([*(model(design) for model in self.globals_), design.local])
        return np.asarray(np.einsum("rm,mr->r", self.weights[cluster], members))

    def needs(self) -> list[str]:
        return self.inputs.needed() if self.inputs else []

    def notes(self) -> list[Note]:
        return []

    def review(self, history: Panel) -> list[Note]:
        return self.inputs.review(history) if self.inputs else []

    def save(self, folder: Path) -> None:
        fits.write(self, folder)


def changed(parts: tuple[str, ...], name: str, choices: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(part for part in choices if part == name or (part in parts and f"no-{part}" != name))


def finished(forecast: Forecast, look: Lookback, history: Panel, parts: tuple[str, ...]) -> Forecast:
    """With closures, adjustments and launches. The forecast's arrays are changed in place."""
    mean, grid = forecast.mean, forecast.grid
    if history.closed is not None:
        closed = history.closed[:, history.length :]
        mean[closed] = grid[closed] = 0
    adjusted = {}
    for name in (name for name in ADJUSTMENTS if name in parts):
        factor = ADJUSTMENTS[name](look, mean).astype(np.float32)
        if (factor != 1).any():
            adjusted[name] = mean * (factor - 1)
            mean *= factor
            grid *= factor[..., None]
    forecast = replace(forecast, adjustments=adjusted)
    return with_launches(forecast, look, history if "graph" in parts else history.without_graph())
