"""Trains any of the networks on windows. All that leaves here is numpy."""

from dataclasses import dataclass
from itertools import cycle

import numpy as np
import torch
from torch import Tensor

from forestock import training
from forestock.arrays import Floats, chunks
from forestock.demand.neural.deepar import DeepAR
from forestock.demand.neural.informer import Informer
from forestock.demand.neural.medfac import MedFac
from forestock.demand.neural.network import Network, tensors
from forestock.demand.neural.seq2seq import Seq2Seq
from forestock.demand.neural.setup import Setup
from forestock.demand.neural.smoothing import FeatureSmoothing
from forestock.demand.neural.windows import Batch, Drawn, Layout, Windows, held_out, rarity

NETWORKS: dict[str, type[Network]] = {"deepar": DeepAR, "seq2seq": Seq2Seq, "informer": Informer, "medfac": MedFac}
EPOCHS, PATIENCE = 6, 2
RATE, DECAY = 0.003, 0.1
AT_ONCE = 8  # batches that are described together, since a call costs as much as its rows


def build(kind: str, layout: Layout, weights: dict[str, Floats], device: str | None) -> Network:
    with training.seeded(0):
        network = NETWORKS[kind](layout)
    training.restore(network.state_dict(), weights)
    return network.to(training.choose_device(device)).eval()


@dataclass(frozen=True)
class Course:
    taught: Drawn
    checked: Drawn
    size: int  # windows in a batch
    steps: int
    lds: bool
    fds: bool


@dataclass(frozen=True)
class Lesson:
    batch: Batch
    weight: Tensor  # of each period in the loss: 0 for a gap, a stock-out, or the other side of the split
    label: Tensor  # the logarithm of its sales

    def __getitem__(self, part: slice) -> "Lesson":
        return Lesson(Batch(*(one[part] for one in vars(self.batch).values())), self.weight[part], self.label[part])


def fit(
    kind: str, windows: Windows, layout: Layout, course: Course, setup: Setup, seed: int
) -> tuple[dict[str, Floats], training.Trained]:
    """The weights that did best on the held-out periods."""
    device, held = training.choose_device(setup.device), held_out(windows.panel)
    taught, checked, size, steps = course.taught, course.checked, course.size, course.steps

    def lessons(some: Drawn, checking: bool) -> list[Lesson]:
        rows = windows.rows(some.series, some.origin)
        design = windows.designer(rows)
        batch = windows.batch(rows, design, layout)
        counts = batch.open & (rows.target < windows.panel.length) & (held[rows.target] == checking)
        sales = batch.y * design.scale
        # A likelihood counts a calm series' errors for more than a forecast's score does.
        weight = counts * design.scale * np.sqrt(batch.noise) / some.odds[:, None]
        weight = weight * rarity(sales, counts) if course.lds and not checking else weight
        weight, label = weight / max(weight.mean(), 1e-30), np.log1p(sales)
        whole = Lesson(tensors(batch, device), *(torch.as_tensor(x, device=device).float() for x in (weight, label)))
        return [whole[part] for part in chunks(len(some), size)]

    stream = (one for part in cycle(chunks(len(taught), AT_ONCE * size)) for one in lessons(taught[part], False))

    def loss(one: Lesson) -> Tensor:
        hidden = network(one.batch)
        if smoothing and network.training:
            counts = one.weight > 0
            hidden = hidden.index_put((counts,), smoothing(hidden[counts], one.label[counts]))
        return -(network.output(hidden, one.batch).log_likelihood(one.batch.y) * one.weight).mean()

    with training.seeded(seed):
        network, smoothing = NETWORKS[kind](layout).to(device), None
        if course.fds and steps:
            smoothing = FeatureSmoothing(network.size, float(np.log1p(np.nanmax(windows.panel.sales))), device)
        unseen = lessons(checked[: AT_ONCE * size], True) if steps and len(checked) else []
        schedule = training.Schedule(
            steps, -(-steps // EPOCHS), RATE, DECAY, patience=PATIENCE, minutes=setup.minutes, averaged=steps // 5 + 1
        )
        trained = training.train(
            network,
            lambda step: loss(next(stream)),
            schedule,
            (lambda: sum(loss(one).item() for one in unseen)) if unseen else None,
            setup.progress,
            before_epoch=None if smoothing is None else lambda epoch: smoothing.end_epoch(),
        )
    return training.arrays(network.state_dict()), trained
