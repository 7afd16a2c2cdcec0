"""A trained network in a form that can be stored, and its answers for any number of windows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from forestock.arrays import Floats, chunks
from forestock.demand.models.design import Design
from forestock.demand.neural.batch import Layout
from forestock.demand.neural.ranges import Answers
from forestock.demand.neural.windows import Windows
from forestock.demand.patterns.rows import Rows
from forestock.stored import stored_as

if TYPE_CHECKING:
    from forestock.demand.neural.network import Network
    from forestock.demand.neural.seq2seq import Seq2Seq

MOST_WINDOWS = 256  # in a piece
MOST_PERIODS = 100_000  # in a piece, past and ahead, over all of its windows


class Piece(NamedTuple):
    """Some of the windows that were asked for."""

    part: slice  # where they are among those
    rows: Rows
    design: Design


@stored_as(kind="kind", layout="layout", weights="weights", device="device")
@dataclass(frozen=True)
class TrainedNetwork:
    kind: str
    layout: Layout
    weights: dict[str, Floats]  # under the names that the network's `stored_parts` gives
    device: str | None

    @cached_property
    def network(self) -> Network:
        """It is built when first needed, which loads PyTorch."""
        from forestock.demand.neural.running import build_network

        return build_network(self.kind, self.layout, self.weights, self.device)

    def pieces(self, windows: Windows, rows: Rows) -> Iterator[Piece]:
        """Few enough windows at a time that memory does not grow with the panel."""
        size = min(MOST_WINDOWS, MOST_PERIODS // (self.layout.context + windows.panel.horizon))
        for part in chunks(len(rows), size):
            own_rows = windows.rows(rows.series[part, 0], rows.origin[part, 0])
            yield Piece(part, own_rows, windows.builder(own_rows))

    def moments(self, windows: Windows, rows: Rows, design: Design) -> Floats:
        """The mean and the variance, relative to the level: 2 by windows by periods ahead."""
        return self.network.infer(self.network.moments, windows.batch(rows, design, self.layout))

    def answer(self, windows: Windows, rows: Rows) -> Answers:
        shape = rows.target.shape
        answers = Answers(
            mean=np.zeros(shape, np.float32),
            deviation=np.zeros(shape, np.float32),
            is_dormant=np.zeros(shape, bool),
            is_counted=np.broadcast_to(windows.is_counted[rows.series], shape),
        )
        for piece in self.pieces(windows, rows):
            mean, variance = self.moments(windows, piece.rows, piece.design)
            answers.mean[piece.part] = mean * piece.design.scale
            answers.deviation[piece.part] = np.sqrt(variance) * piece.design.scale
            answers.is_dormant[piece.part] = piece.design.features["dormant"].values
        return answers

    def attention(self, windows: Windows, rows: Rows) -> Floats:
        """A Seq2Seq's, summed over the windows by their level: periods ahead by past periods."""
        network = cast("Seq2Seq", self.network)
        total = np.zeros((windows.panel.horizon, self.layout.context))
        for piece in self.pieces(windows, rows):
            shares = network.infer(network.attention, windows.batch(piece.rows, piece.design, self.layout))
            total += np.tensordot(piece.design.scale[:, 0], shares, 1)
        return total
