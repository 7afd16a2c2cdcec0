"""A small dense network in numpy, so that the default model needs no extra."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from forestock.arrays import Floats, Ints
from forestock.stored import stored_as

WIDTH = 48
RATE, DECAY, DROPOUT = 0.006, 0.5, 0.1


@stored_as(layers="layers")
@dataclass(frozen=True)
class Perceptron:
    """Two hidden layers, the second added to the first."""

    layers: tuple[Floats, ...]  # the weights and then the biases of each

    def __call__(self, x: Floats) -> Floats:
        return self.activations(x)[-1]

    def activations(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        w1, b1, w2, b2, w3, b3 = self.layers
        first = np.maximum(x @ w1 + b1, 0)
        second = np.maximum(first @ w2 + b2, 0) + first
        return first, second, second @ w3 + b3


def fit_perceptron(
    x: Floats, outputs: int, batches: Ints, pull: Callable[[Floats, Ints], Floats], random: np.random.Generator
) -> Perceptron:
    """AdamW, with the weights averaged over the later half of the steps. Untrained, it gives zeros.

    `batches` has the rows of each step. `pull` gives the loss's gradient for some rows' outputs.
    """
    inputs, (steps, size) = x.shape[1], batches.shape
    shapes = [(inputs, WIDTH), (WIDTH,), (WIDTH, WIDTH), (WIDTH,), (WIDTH, outputs), (outputs,)]
    ends = np.cumsum([np.prod(shape) for shape in shapes])

    def layers(flat: Floats) -> tuple[Floats, ...]:
        """Views of one array, so that an update is a few calls however many layers there are."""
        return tuple(part.reshape(shape) for part, shape in zip(np.split(flat, ends[:-1]), shapes, strict=True))

    weights, gradient, momentum, squares, total = np.zeros((5, ends[-1]), np.float32)
    network, slopes = Perceptron(layers(weights)), layers(gradient)
    for matrix in network.layers[0:4:2]:
        matrix[:] = random.standard_normal(matrix.shape) * 0.5 / len(matrix) ** 0.5
    kept = ((random.random((size + 64, inputs)) > DROPOUT) / (1 - DROPOUT)).astype(np.float32)
    ones = np.ones(size, np.float32)
    for step, rows in enumerate(batches, 1):
        batch = x.take(rows, 0)
        batch *= kept[step * 7 % 64 :][:size]
        first, second, answer = network.activations(batch)
        at_answer = pull(answer, rows)
        through = at_answer @ network.layers[4].T
        at_second = through * (second > first)
        at_first = (through + at_second @ network.layers[2].T) * (first > 0)
        for layer, (given, back) in enumerate(((batch, at_first), (first, at_second), (second, at_answer))):
            np.matmul(given.T, back, out=slopes[2 * layer])
            np.matmul(ones, back, out=slopes[2 * layer + 1])
        momentum += 0.1 * (gradient - momentum)
        squares += 0.01 * (gradient * gradient - squares)
        rate = RATE * min(step / 10, 1)
        weights *= 1 - rate * DECAY
        weights -= rate * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step) * momentum / (np.sqrt(squares) + 1e-6)
        if step > steps // 2:
            total += weights
    return Perceptron(layers(total / (steps - steps // 2)))
