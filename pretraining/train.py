"""Trains the prior on synthetic shops.

python pretraining/train.py --minutes 8 --workers 14 --out src/forestock/demand/prior/weights.safetensors
"""

import argparse
import time
from collections import defaultdict
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from simulate import Simulator
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from forestock.demand.distribution import LEVELS, SCORES, SHARES
from forestock.demand.prior.network import BLOCKS, SUMMARIES, predict
from forestock.demand.prior.readings import Reader, Readings

SERIES_WIDTH, STEP_WIDTH = 160, 96
ORIGINS = 6  # that are read in one draw of shops
STEPS = 6  # from each origin
MOST_FROM_A_PANEL = 10  # series, on average; with more, what they share would be learned by heart
TURNS = ("day", "week", "month") * 7 + ("hour",)  # of the draws
LONGEST_HORIZON = {"hour": 700, "day": 560, "week": 104, "month": 24}
HIDDEN_RATE, OTHER_RATE = 0.005, 0.0015
WEIGHT_DECAY = 0.03
# The last layers, with their shares of the rate. The first two weigh many clues, so a usual step would be too far.
HEADS = {"summaries": 0.03, "clue shares": 0.1, "summary shares": 1, "width": 1, "offsets": 1}


class Examples(NamedTuple):
    """Sales and their means are series by steps, as multiples of the reader's unit."""

    readings: Readings
    sales: torch.Tensor
    expected: torch.Tensor


def read_shops(shops, random):
    """The examples from one origin, as a flat list of arrays."""
    almanac = shops.almanac
    grain = almanac.grain
    total = almanac.length
    is_long = random.random() < 0.25
    horizon = random.uniform(grain.horizon, LONGEST_HORIZON[almanac.every]) if is_long else grain.horizon
    horizon = int(np.clip(horizon * random.uniform(0.2, 1.5), 2, min(LONGEST_HORIZON[almanac.every], total // 3)))
    longest = min(total - horizon, grain.memory)
    shortest = 2 if random.random() < 0.15 else min(grain.year // 2, longest // 4)
    length = int(np.exp(random.uniform(np.log(shortest), np.log(longest * 1.3))).clip(None, longest))
    stop = random.integers(length, total - horizon + 1)

    history = np.ascontiguousarray(shops.sales[:, stop - length : stop])
    reader = Reader(history, shops.groupings, shops.whole, almanac.between(stop - length, stop))
    is_drawn = random.random(len(history)) < MOST_FROM_A_PANEL / np.bincount(shops.panel)[shops.panel]
    series = np.flatnonzero(is_drawn & (history > 0).any(1))
    if not len(series):
        return None
    steps = 1 + (horizon * random.random(STEPS) ** 1.3).astype(int)
    unit = reader.unit(series, steps)
    outcomes = [values[series][:, stop - 1 + steps] / unit for values in (shops.sales, shops.expected)]
    return [*reader(series, steps), *outcomes]


class Stream(IterableDataset):
    def __init__(self, seed):
        self.seed = seed

    def __iter__(self):
        worker = get_worker_info()
        random = np.random.default_rng([self.seed, worker.id if worker else 0])
        for every in cycle(TURNS):
            shops = Simulator(every, random).shops()
            read = [arrays for _ in range(ORIGINS) if (arrays := read_shops(shops, random))]
            yield [torch.from_numpy(np.concatenate(part)).half() for part in zip(*read, strict=True)]


class Memory:
    """The latest examples. Drawing from it mixes shops, and lets training outrun the simulation."""

    def __init__(self, first, size, device):
        self.arrays = [torch.empty((size, *part.shape[1:]), dtype=part.dtype, device=device) for part in first]
        self.size = size
        self.added = 0

    def add(self, parts):
        places = (self.added + torch.arange(len(parts[0]), device=self.arrays[0].device)) % self.size
        for array, part in zip(self.arrays, parts, strict=True):
            array[places] = part.to(array.device).clamp(-6e4, 6e4)
        self.added += len(places)

    def draw(self, count):
        rows = torch.randint(min(self.added, self.size), (count,), device=self.arrays[0].device)
        *readings, sales, expected = (array[rows].float() for array in self.arrays)
        return Examples(Readings(*readings), sales, expected)


def first_weights(readings):
    """The network starts as the present level, with a normal range."""
    clues, step_clues = readings.clues.shape[-1], readings.step_clues.shape[-1]
    shapes = {
        "clues": (clues, SERIES_WIDTH, 0.7),
        "facts": (readings.facts.shape[-1], SERIES_WIDTH, 0.7),
        "summaries": (SERIES_WIDTH, SUMMARIES * clues, 0.01),
        "series to steps": (SERIES_WIDTH + SUMMARIES, STEP_WIDTH, 0.7),
        "step clues": (step_clues, STEP_WIDTH, 0.7),
        "step facts": (readings.step_facts.shape[-1], STEP_WIDTH, 0.7),
        "clue shares": (STEP_WIDTH, step_clues, 0),
        "summary shares": (STEP_WIDTH, SUMMARIES, 0.3),
        "width": (STEP_WIDTH, 1, 0),
        "offsets": (STEP_WIDTH, 1 + len(LEVELS), 0),
    }
    for name, width in (("series", SERIES_WIDTH), ("steps", STEP_WIDTH)):
        for block in range(BLOCKS):
            shapes |= {f"{name} {block} {part}": (width, width, 0.7) for part in ("gate", "value", "out")}
    weights = {}
    for name, (inputs, outputs, size) in shapes.items():
        weights[name] = torch.randn(inputs, outputs) * size / inputs**0.5
        weights[f"{name} bias"] = torch.zeros(outputs)
    weights["offsets bias"][1:] = torch.tensor(SCORES)
    return weights


def loss_of(weights, examples, levels, shares):
    """The pinball loss and the mean's squared error, each over the width that the network itself expects.

    Also returns a figure to follow the training by: the logarithm of a series' pinball loss over its noise.
    """
    mean, grid = predict(weights, examples.readings, torch)
    is_known = examples.sales.isfinite()
    sales = examples.sales.nan_to_num()[..., None]

    def pinball(quantiles):
        return torch.maximum(levels * (sales - quantiles), (levels - 1) * (sales - quantiles)).mean(-1)

    with torch.no_grad():
        positive = grid.clip(0)
        deviation = (positive - (positive @ shares)[..., None]).abs() @ shares
        width = deviation + 0.15 * examples.readings.noise[:, None].clip(None, 1)
        tolerance = torch.minimum(width, 0.5 * mean.clip(0) + 0.15)
    # A quantile below zero is as good as zero, but must keep a way back.
    of_ranges = (0.9 * pinball(grid.clip(0)) + 0.1 * pinball(grid)) / width
    error = (mean - examples.expected) / tolerance
    of_mean = torch.nn.functional.huber_loss(error, torch.zeros_like(error), reduction="none", delta=8)
    losses = (of_ranges + 0.12 * of_mean) * is_known
    # One wild series must not throw a whole batch.
    damping = 30 / losses.detach().mean(1, keepdim=True).clip(30)
    skill = (pinball(positive) / examples.readings.noise[:, None] * is_known).mean(1).add(0.01).log().mean()
    return (losses * damping).mean(), skill


class Optimiser:
    """Muon (Jordan and others, 2024) for the hidden layers, which learns more from each example, and Adam for the rest.

    torch's own Muon works in bfloat16, which most processors run ten times slower.
    """

    def __init__(self, weights):
        self.weights = list(weights.values())
        by_shape, by_rate = defaultdict(list), defaultdict(list)
        for name, values in weights.items():
            if values.ndim == 2 and name not in HEADS:
                by_shape[values.shape].append(values)
            else:
                by_rate[OTHER_RATE * HEADS.get(name.removesuffix(" bias"), 1)].append(values)
        self.hidden = [(layers, torch.zeros_like(torch.stack(layers))) for layers in by_shape.values()]
        groups = [{"params": layers, "lr": rate, "full rate": rate} for rate, layers in by_rate.items()]
        self.adam = torch.optim.Adam(groups, betas=(0.9, 0.98), fused=True)

    @torch.no_grad()
    def step(self, share_of_rate):
        torch.nn.utils.clip_grad_norm_(self.weights, 1)
        for group in self.adam.param_groups:
            group["lr"] = group["full rate"] * share_of_rate
        self.adam.step()
        rate = HIDDEN_RATE * share_of_rate
        for layers, momentum in self.hidden:
            gradient = torch.stack([layer.grad for layer in layers])
            momentum.lerp_(gradient, 0.05)
            for layer, update in zip(layers, orthogonal(gradient.lerp(momentum, 0.95)), strict=True):
                layer.mul_(1 - rate * WEIGHT_DECAY).sub_(update, alpha=rate)
        for values in self.weights:
            values.grad = None


def orthogonal(matrices):
    """With all singular values near 1, by Newton and Schulz's iteration."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if is_tall else matrices
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(4):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.mT if is_tall else x


def train(options):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.set_num_threads(1)
    torch.backends.cuda.matmul.allow_tf32 = True
    torch.manual_seed(options.seed)
    stream = iter(DataLoader(Stream(options.seed), None, num_workers=options.workers))
    first = next(stream)
    memory = Memory(first, options.memory, device)
    memory.add(first)
    while memory.added < 100 * options.batch:
        memory.add(next(stream))

    weights = load_file(options.start) if options.start else first_weights(memory.draw(1).readings)
    weights = {name: values.float().to(device).requires_grad_() for name, values in weights.items()}
    optimiser = Optimiser(weights)
    levels, shares = (torch.tensor(values, dtype=torch.float32, device=device) for values in (LEVELS, SHARES))
    step, skills, reported = 0, [], 0
    started = time.perf_counter()
    while (progress := (time.perf_counter() - started) / 60 / options.minutes) < 1:
        while memory.added * options.reuse < step * options.batch:
            memory.add(next(stream))
        loss, skill = loss_of(weights, memory.draw(options.batch), levels, shares)
        loss.backward()
        step += 1
        optimiser.step(min(step / 100, 1, (1.01 - progress) / 0.8))
        skills.append(skill)
        if int(progress * 10 + 0.1) > reported:
            reported += 1
            skill = torch.stack(skills).mean()
            print(f"{step} steps, {memory.added} series, log loss {skill:.4f}", flush=True)
            skills = []
            save(weights, options.out)
    save(weights, options.out)


def save(weights, path):
    save_file({name: values.detach().half().cpu() for name, values in weights.items()}, path)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=8)
    parser.add_argument("--workers", type=int, default=0, help="processes that simulate")
    parser.add_argument("--batch", type=int, default=4096, help="series in one step")
    parser.add_argument("--reuse", type=float, default=3, help="how often an example is drawn, on average")
    parser.add_argument("--memory", type=int, default=3_000_000, help="series that are kept to draw from")
    parser.add_argument("--start", type=Path, help="weights to go on from")
    parser.add_argument("--seed", type=int, default=0)
    train(parser.parse_args())


if __name__ == "__main__":
    main()
