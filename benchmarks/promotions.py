"""The error of the median on promoted weeks of Dominick's orange juice, beside mlforecast with the same drivers."""

import sys

import polars as pl
from common import TASKS, parser_for, windows
from demand import sit

parser = parser_for(__doc__)
parser.add_argument("--peer-python", default=sys.executable)
parser.add_argument("--back", type=int, default=0)
options = parser.parse_args()
laid = list(windows(TASKS["orange_juice"], options.data, options.back))
for model, python in (("default", None), ("mlforecast", options.peer_python)):
    rows = pl.concat([sit(window, model, python) for window in laid]).filter(
        (pl.col("deal") > 0) | (pl.col("feature") > 0)
    )
    errors = {name: (rows[name] - rows["actual"]).abs().sum() / rows["actual"].sum() for name in ("p50", "mean")}
    print(f"{model:12}{len(rows):,} promoted rows  wape {errors['p50']:.3f}, of the mean {errors['mean']:.3f}")
