"""A small dense network in numpy, so that the default model needs no extra."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from forestock.arrays import Floats, Ints
from forestock.demand.models.adam import Adam
from forestock.stored import stored_as

WIDTH = 48
LEARNING_RATE = 0.006
WARM_UP_STEPS = 10
WEIGHT_DECAY = 0.5
DROPOUT = 0.1  # of the inputs
MASK_SHIFTS = 64  # dropout is drawn once, and each step reads it from one of so many offsets


@stored_as(layers="layers")
@dataclass(frozen=True)
class Perceptron:
    """Two hidden layers, the second added to the first."""

    layers: tuple[Floats, ...]  # the weights and then the biases of each

    def __call__(self, x: Floats) -> Floats:
        """From rows by inputs to rows by outputs."""
        return self.activations(x)[-1]

    def activations(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """Of both hidden layers, and the outputs."""
        first_weights, first_bias, second_weights, second_bias, output_weights, output_bias = self.layers
        first = np.maximum(x @ first_weights + first_bias, 0)
        second = np.maximum(first @ second_weights + second_bias, 0) + first
        return first, second, second @ output_weights + output_bias


def fit_perceptron(
    x: Floats,
    outputs: int,
    batches: Ints,
    loss_gradient: Callable[[Floats, Ints], Floats],
    random: np.random.Generator,
) -> Perceptron:
    """AdamW, with the weights averaged over the later half of the steps. Untrained, it gives zeros.

    `x` is rows by inputs, and `batches` has the rows of each step. `loss_gradient` is given a batch's outputs and rows.
    """
    inputs = x.shape[1]
    steps, batch_size = batches.shape
    shapes = [(inputs, WIDTH), (WIDTH,), (WIDTH, WIDTH), (WIDTH,), (WIDTH, outputs), (outputs,)]
    ends = np.cumsum([np.prod(shape) for shape in shapes])

    def as_layers(flat: Floats) -> tuple[Floats, ...]:
        """Views of one array, so that an update is a few calls however many layers there are."""
        return tuple(part.reshape(shape) for part, shape in zip(np.split(flat, ends[:-1]), shapes, strict=True))

    weights, gradient, sum_of_weights = np.zeros((3, ends[-1]), np.float32)
    network = Perceptron(as_layers(weights))
    layer_gradients = as_layers(gradient)
    first_weights, _, second_weights, _, output_weights, _ = network.layers
    for matrix in (first_weights, second_weights):
        matrix[:] = random.standard_normal(matrix.shape) * 0.5 / len(matrix) ** 0.5
    mask = ((random.random((batch_size + MASK_SHIFTS, inputs)) > DROPOUT) / (1 - DROPOUT)).astype(np.float32)
    ones = np.ones(batch_size, np.float32)
    optimiser = Adam(weights, epsilon=1e-6)

    for step, rows in enumerate(batches, 1):
        batch = x.take(rows, 0)
        batch *= mask[step * 7 % MASK_SHIFTS :][:batch_size]
        first, second, answer = network.activations(batch)

        # The gradient at each layer, from the last to the first.
        at_answer = loss_gradient(answer, rows)
        at_sum = at_answer @ output_weights.T
        at_second = at_sum * (second > first)
        at_first = (at_sum + at_second @ second_weights.T) * (first > 0)
        for layer, (fed_with, at_layer) in enumerate(((batch, at_first), (first, at_second), (second, at_answer))):
            np.matmul(fed_with.T, at_layer, out=layer_gradients[2 * layer])
            np.matmul(ones, at_layer, out=layer_gradients[2 * layer + 1])

        rate = LEARNING_RATE * min(step / WARM_UP_STEPS, 1)
        weights *= 1 - rate * WEIGHT_DECAY
        unbiased_rate = rate * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        optimiser.step(gradient, unbiased_rate, mean_gain=0.1, square_gain=0.01)
        if step > steps // 2:
            sum_of_weights += weights
    return Perceptron(as_layers(sum_of_weights / (steps - steps // 2)))
