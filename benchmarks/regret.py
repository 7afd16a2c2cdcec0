"""The default's loss over that of the best simple method, on synthetic panels whose truth is known.

python benchmarks/regret.py --corners 200

The loss is the pinball loss over the deciles, against many draws of the future. Each corner has several panels.
"""

import argparse

import numpy as np
import polars as pl
from demand import show

import forestock
from forestock.demo.corners import CHOICES, Corner

SIMPLE = ("seasonal-naive", "ets", "theta", "tsb")
LEVELS = np.arange(1, 10) / 10
PANELS = {1: 12, 5: 6, 40: 3}  # of a corner, by their number of series


def deciles_and_mean(truth, corner, model):
    """Products by periods ahead by the deciles and then the mean."""
    if model == "mean":
        history = truth.sales["quantity"].to_numpy().reshape(corner.series, -1)
        values = np.c_[np.quantile(history, LEVELS, axis=1).round().T, history.mean(1)]
        return values[:, None].repeat(corner.horizon, 1)
    drivers = {} if truth.offers is None else {"drivers": truth.offers}
    table = forestock.forecast(truth.sales, model=model, horizon=corner.horizon, every=corner.every, **drivers).table
    values = table.sort("product", "date").select(*(f"p{level:.0f}" for level in LEVELS * 100), "mean")
    return values.to_numpy().reshape(corner.series, corner.horizon, -1)


def score(corner, models, random):
    """For each model: its loss, the bias of its mean, and the share of sales within its 80% range."""
    scores = {model: [] for model in models}
    for _ in range(PANELS[corner.series]):
        truth = corner.truth(random)
        if not truth.sales["quantity"].sum():
            continue
        futures = truth.futures
        for model in models:
            forecast = deciles_and_mean(truth, corner, model)
            errors = futures[..., None] - forecast[:, :, None, :-1]
            loss = 2 * np.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean() / futures.mean()
            inside = ((errors[..., 0] >= 0) & (errors[..., -1] <= 0)).mean()
            scores[model].append([loss, forecast[..., -1].mean() / futures.mean() - 1, inside])
    return {model: np.mean(rows, 0) for model, rows in scores.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--corners", type=int, default=100, help="how many are drawn")
    parser.add_argument("--model", default="default")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rows = []
    for number in range(options.corners):
        random = np.random.default_rng([options.seed, number])
        corner = Corner.drawn(random)
        scores = score(corner, [options.model, *SIMPLE, "mean"], random)
        loss, bias, inside = scores.pop(options.model)
        best = min(scores, key=lambda model: scores[model][0])
        rows.append(vars(corner) | {"regret": loss / scores[best][0], "best": best, "bias": bias, "inside": inside})
    table = pl.DataFrame(rows, infer_schema_length=None)
    summary = [pl.col("regret").log().mean().exp(), pl.max("regret").alias("worst"), pl.mean("bias", "inside")]
    with pl.Config(tbl_cols=-1, tbl_width_chars=200):
        for name in CHOICES:
            show(table.group_by(name).agg(summary).sort(name))
        show(table.top_k(10, by="regret"))
        show(table.select(*summary, over_a_tenth=(pl.col("regret") > 1.1).sum()))


if __name__ == "__main__":
    main()
