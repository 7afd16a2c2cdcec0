"""Change points: accuracy on the Turing Change Point Dataset, and PELT's speed on an M5 store, beside ruptures."""

import time

import numpy as np
import polars as pl
import ruptures
from common import parser_for

from forestock import Search, change_points


def cover(truth, found, length):
    ours, theirs = (np.c_[[0, *sorted(points)], [*sorted(points), length]] for points in (found, truth))
    overlap = (np.minimum(theirs[:, None, 1], ours[:, 1]) - np.maximum(theirs[:, None, 0], ours[:, 0])).clip(0)
    sizes = np.diff(theirs)
    return float((sizes[:, 0] * (overlap / (sizes + np.diff(ours).T - overlap + 1e-12)).max(1)).sum() / length)


def f1(annotations, found, margin=5):
    """As van den Burg and Williams define it: the start counts as a change, and each found point matches once."""

    def hits(truth):
        left, count = {0, *found}, 0
        for point in sorted({0, *truth}):
            if near := [x for x in left if abs(x - point) <= margin]:
                left.remove(min(near, key=lambda x, point=point: abs(x - point)))
                count += 1
        return count

    precision = hits(set().union(*annotations)) / len({0, *found})
    recall = np.mean([hits(truth) / len({0, *truth}) for truth in annotations])
    return 2 * precision * recall / (precision + recall)


def theirs(method, factor):
    def find(values):
        scaled = (values - values.mean()) / values.std()
        return method("l2", min_size=2, jump=1).fit(scaled).predict(pen=factor * np.log(len(values)))[:-1]

    return find


data = parser_for(__doc__).parse_args().data
sales, marks = (pl.read_parquet(data / "tcpd" / f"{name}.parquet") for name in ("sales", "annotations"))
single = sales.filter(pl.col("dimension").n_unique().over("series") == 1).sort("step")
series = {name: rows["quantity"].interpolate().to_numpy() for (name,), rows in single.group_by("series")}
methods = {"no change": lambda values: [], "forestock": lambda values: np.flatnonzero(change_points(values)).tolist()}
methods |= {
    f"ruptures {m.__name__}, penalty {k} ln n": theirs(m, k) for m in (ruptures.Binseg, ruptures.Pelt) for k in (2, 3)
}
for label, find in methods.items():
    scores = []
    for name, values in series.items():
        annotations, found = marks.filter(series=name)["change_points"].to_list(), find(values)
        scores.append((np.mean([cover(truth, found, len(values)) for truth in annotations]), f1(annotations, found)))
    print(f"{label:36} {len(series)} series  cover {np.mean(scores, 0)[0]:.3f}  F1 {np.mean(scores, 0)[1]:.3f}")

store = pl.read_parquet(data / "m5" / "sales.parquet").sort("date").pivot("date", index="product", values="quantity")
values = store.drop("product").fill_null(0).to_numpy().astype(float)
values /= values.std(1, keepdims=True)
penalty, sample = 3 * np.log(values.shape[1]), slice(None, None, 100)
started = time.perf_counter()
found = change_points(values, Search("mean", penalty=penalty, jump=5))
ours, started = time.perf_counter() - started, time.perf_counter()
expected = [ruptures.Pelt("l2", jump=5).fit(row).predict(penalty)[:-1] for row in values[sample]]
looped = (time.perf_counter() - started) * len(values) / len(expected)
same = sum(np.flatnonzero(row).tolist() == points for row, points in zip(found[sample], expected, strict=True))
print(
    f"PELT on {len(values):,} series: {ours:.1f} s; ruptures, from a sample, {looped:.0f} s: {looped / ours:.0f}x."
    f" Same on {same} of {len(expected)}."
)
