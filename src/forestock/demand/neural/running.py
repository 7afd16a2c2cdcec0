"""Trains any of the networks on windows, and builds one again from its weights."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle

import numpy as np
import torch
from torch import Tensor

from forestock import training
from forestock.arrays import Bools, Floats, chunks
from forestock.demand.models.losses import label_weights
from forestock.demand.neural.batch import Batch, Layout
from forestock.demand.neural.deepar import DeepAR
from forestock.demand.neural.informer import Informer
from forestock.demand.neural.medfac import MedFac
from forestock.demand.neural.network import Network, as_tensors
from forestock.demand.neural.sampling import TrainingPlan, WindowSample, held_out_periods
from forestock.demand.neural.seq2seq import Seq2Seq
from forestock.demand.neural.setup import Setup
from forestock.demand.neural.smoothing import FeatureSmoothing
from forestock.demand.neural.windows import Windows

NETWORKS: dict[str, type[Network]] = {"deepar": DeepAR, "seq2seq": Seq2Seq, "informer": Informer, "medfac": MedFac}
EPOCHS = 6
PATIENCE = 2  # epochs without a better score
RATE = 0.003
WEIGHT_DECAY = 0.1
AVERAGED_PART = 5  # the weights that are kept are averaged over about a fifth of the steps
BATCHES_AT_ONCE = 8  # that are described together, since a call costs as much as its rows


def build_network(kind: str, layout: Layout, weights: dict[str, Floats], device: str | None) -> Network:
    """Ready to forecast, with the weights that `train_network` gave."""
    with training.seeded(0):  # so that the caller's random numbers are not used up
        network = NETWORKS[kind](layout)
    training.restore(network.stored_weights(), weights)
    return network.to(training.choose_device(device)).eval()


@dataclass(frozen=True)
class WeightedBatch:
    """The two tensors are windows by periods ahead."""

    batch: Batch
    weight: Tensor  # in the loss: 0 for a gap, a stock-out, or the other side of the split
    log_sales: Tensor  # the label by which feature distribution smoothing bins a period

    def __getitem__(self, part: slice) -> WeightedBatch:
        return WeightedBatch(self.batch.converted(lambda values: values[part]), self.weight[part], self.log_sales[part])


@dataclass(frozen=True)
class _Batcher:
    """Turns a plan's windows into batches on the device."""

    windows: Windows
    layout: Layout
    plan: TrainingPlan
    device: torch.device

    def training_batches(self, favours_rare_sales: bool) -> Iterator[WeightedBatch]:
        """Round and round, without end."""
        is_scored = ~held_out_periods(self.windows.panel)
        for part in cycle(chunks(len(self.plan.training), BATCHES_AT_ONCE * self.plan.batch_size)):
            yield from self._describe(self.plan.training[part], is_scored, favours_rare_sales)

    def held_out_batches(self) -> list[WeightedBatch]:
        """A few, which are enough to stop by."""
        sample = self.plan.held_out[: BATCHES_AT_ONCE * self.plan.batch_size]
        if not self.plan.steps or not len(sample):
            return []
        return self._describe(sample, held_out_periods(self.windows.panel), favours_rare_sales=False)

    def _describe(self, sample: WindowSample, is_scored: Bools, favours_rare_sales: bool) -> list[WeightedBatch]:
        """`is_scored` says which periods of the calendar count in the loss."""
        rows = self.windows.rows(sample.series, sample.origin)
        design = self.windows.builder(rows)
        batch = self.windows.batch(rows, design, self.layout)
        counts = batch.is_open & (rows.target < self.windows.panel.length) & is_scored[rows.target]
        sales = batch.sales * design.scale
        # A likelihood counts a calm series' errors for more than a forecast's score does.
        weight = counts * design.scale * np.sqrt(batch.noise) / sample.odds[:, None]
        if favours_rare_sales:
            weight = weight * _weigh_by_rarity(sales, counts)
        weight = weight / max(weight.mean(), 1e-30)
        whole = WeightedBatch(as_tensors(batch, self.device), self._tensor(weight), self._tensor(np.log1p(sales)))
        return [whole[part] for part in chunks(len(sample), self.plan.batch_size)]

    def _tensor(self, values: Floats) -> Tensor:
        return torch.as_tensor(values, device=self.device).float()


def _weigh_by_rarity(sales: Floats, counts: Bools) -> Floats:
    """Label distribution smoothing, over the periods that count."""
    weights = np.zeros(sales.shape, np.float32)
    weights[counts] = label_weights(sales[counts])
    return weights


def train_network(
    kind: str, parts: tuple[str, ...], windows: Windows, layout: Layout, plan: TrainingPlan, setup: Setup, seed: int
) -> tuple[dict[str, Floats], training.Trained]:
    """The weights that did best on the held-out periods, under their stored names; and how the training went."""
    device = training.choose_device(setup.device)
    batcher = _Batcher(windows, layout, plan, device)
    batches = batcher.training_batches(favours_rare_sales="lds" in parts)
    schedule = training.Schedule(
        steps=plan.steps,
        epoch=math.ceil(plan.steps / EPOCHS),
        rate=RATE,
        decay=WEIGHT_DECAY,
        patience=PATIENCE,
        minutes=setup.minutes,
        averaged=plan.steps // AVERAGED_PART + 1,
    )
    with training.seeded(seed):
        network = NETWORKS[kind](layout).to(device)
        smoothing = None
        if "fds" in parts and plan.steps:
            smoothing = FeatureSmoothing(network.size, float(np.log1p(np.nanmax(windows.panel.sales))), device)
        held_out = batcher.held_out_batches()

        def held_out_loss() -> float:
            return sum(_loss(network, batch).item() for batch in held_out)

        trained = training.train(
            network,
            lambda step: _loss(network, next(batches), smoothing),
            schedule,
            check=held_out_loss if held_out else None,
            progress=setup.progress,
            before_epoch=None if smoothing is None else lambda epoch: smoothing.end_epoch(),
        )
    return training.arrays(network.stored_weights()), trained


def _loss(network: Network, weighted: WeightedBatch, smoothing: FeatureSmoothing | None = None) -> Tensor:
    """The weighted mean of the negative log-likelihoods of what sold."""
    hidden = network(weighted.batch)
    if smoothing:
        counts = weighted.weight > 0
        hidden = hidden.index_put((counts,), smoothing(hidden[counts], weighted.log_sales[counts]))
    log_likelihood = network.output(hidden, weighted.batch).log_likelihood(weighted.batch.sales)
    return -(log_likelihood * weighted.weight).mean()
