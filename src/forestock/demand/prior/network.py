"""The prior's network. The same lines run on numpy for a forecast, and on torch for its training.

It judges each series once, and then each step. It does not guess sales outright: it says how much each clue counts.
So it is as exact for a series that varies by a percent as for one that varies tenfold.
"""

from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np

from forestock.demand.prior.readings import Readings

Weights = Mapping[str, Any]

SUMMARIES = 4  # sums of a series' clues, such as its level and its trend, which each step weighs anew
BLOCKS = 2  # of hidden layers, for the series and again for the steps
MOST_CHANGE = 5  # of a logarithm


def predict(weights: Weights, readings: Readings, xp: ModuleType = np) -> tuple[Any, Any]:
    """The mean as series by steps, and the quantiles with LEVELS as one more axis. `xp` is numpy or torch.

    Both are multiples of the reader's unit. They may be below zero, and the quantiles out of order.
    """

    def layer(name: str, x: Any) -> Any:
        flat = x.reshape(-1, x.shape[-1]) @ weights[name]
        flat += weights[f"{name} bias"]
        return flat.reshape(*x.shape[:-1], -1)

    def normalised(x: Any) -> Any:
        return x / xp.sqrt(xp.linalg.vecdot(x, x)[..., None] / x.shape[-1] + 1e-4)

    def hidden(name: str, x: Any) -> Any:
        for block in range(BLOCKS):
            seen = normalised(x)
            gate = layer(f"{name} {block} gate", seen).clip(0)
            x = x + layer(f"{name} {block} out", gate * layer(f"{name} {block} value", seen))
        return normalised(x)

    def squashed(changes: Any, noise: Any) -> Any:
        """In units of noise, and within -3 and 3."""
        return 3 * changes / (abs(changes) + 4 * noise)

    noise = readings.noise[:, None]
    series = hidden("series", layer("clues", squashed(readings.clues, noise)) + layer("facts", readings.facts))
    shares = layer("summaries", series).reshape(len(series), SUMMARIES, -1)
    summaries = (shares * readings.clues[:, None]).sum(-1)
    passed_on = layer("series to steps", xp.concat([series, squashed(summaries, noise)], -1))

    steps = layer("step clues", squashed(readings.step_clues, noise[..., None]))
    steps = hidden("steps", steps + layer("step facts", readings.step_facts) + passed_on[:, None])
    centre = xp.linalg.vecdot(layer("clue shares", steps), readings.step_clues)
    centre = centre + (layer("summary shares", steps) * summaries[:, None]).sum(-1)
    width = noise[..., None] * xp.exp(layer("width", steps).clip(-6, 4))
    changes = centre[..., None] + width * layer("offsets", steps)

    floor = readings.floor[:, None, None]
    sales = 1 + (1 + floor) * xp.expm1((changes / (1 + floor)).clip(None, MOST_CHANGE))
    return sales[..., 0], sales[..., 1:]
