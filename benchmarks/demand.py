"""Accuracy, time and memory of forestock beside its peers, each as a whole process on the same files.

python benchmarks/demand.py --data DIR --peers mlforecast,ets --peer-python PEERS/bin/python
python benchmarks/demand.py --data DIR m5 --whole --peers mlforecast --peer-python PEERS/bin/python
python benchmarks/demand.py --data DIR --models default,default+log,best --back 1
"""

import json
import sys
import tempfile
from pathlib import Path

import polars as pl
from common import OTHERS, TASKS, parser_for, timed, windows

from forestock.scores import DECILES, point_scores, range_scores

SCRIPTS = dict.fromkeys(("deepar", "informer"), "neural_peer.py")


def sit(window, model, peer_python=None):
    """One forecaster on one window: the truth with its forecast, and what it took."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        command = [sys.executable, "-m", "forestock", *window.lay(folder), "--model", model]
        if peer_python:
            (folder / "task.json").write_text(json.dumps(window.task | {"keys": window.keys}))
            command = [peer_python, Path(__file__).resolve().with_name(SCRIPTS.get(model, "peers.py")), model]
        seconds, memory = timed(command, folder)
        rows = window.truth.join(
            pl.read_parquet(folder / "forecast.parquet"), [*window.keys, "date"], "left", validate="1:1"
        )
    assert rows["mean"].is_finite().fill_null(False).all()
    return rows.with_columns(model=pl.lit(model), seconds=seconds, gb=memory)


def measure(tasks, runners, data, back, changes):
    """A row for each task and each runner: a model, and the Python that runs it if it is a peer's."""
    tables = []
    for name in tasks:
        laid = list(windows((TASKS | OTHERS)[name] | changes, data, back))
        for model, python in runners:
            rows = pl.concat([sit(window, model, python) for window in laid])
            scores = rows.select(
                task=pl.lit(name),
                model=pl.lit(f"peer {model}" if python else model),
                wql=range_scores(DECILES)["wql"],
                bias=point_scores()["bias"],
                below=(pl.col("actual") < pl.col("p10")).mean(),
                above=(pl.col("actual") > pl.col("p90")).mean(),
                seconds=pl.col("seconds").unique().mean(),
                gb=pl.max("gb"),
            )
            tables.append(scores)
    return pl.concat(tables)


def show(table, decimals=3):
    with pl.Config(
        tbl_rows=-1,
        float_precision=decimals,
        fmt_str_lengths=40,
        tbl_formatting="MARKDOWN",
        tbl_hide_column_data_types=True,
    ):
        print(table)


def main():
    parser = parser_for(__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS), help=f"also {', '.join(OTHERS)}")
    parser.add_argument("--models", default="default", help="of forestock; the first is what ratios are against")
    parser.add_argument("--peers", default="", help="mlforecast, chronos2, ets or naive")
    parser.add_argument(
        "--peer-python", default=sys.executable, help="one that has mlforecast, statsforecast and pyarrow"
    )
    parser.add_argument("--back", type=int, default=0, help="move the windows back by this many times their span")
    parser.add_argument("--whole", action="store_true", help="keep every series")
    parser.add_argument("--horizon", type=int, help="one window of so many periods, in place of the task's own")
    options = parser.parse_args()
    runners = [(name, None) for name in options.models.split(",")]
    runners += [(name, options.peer_python) for name in options.peers.split(",") if name]

    changes = {"one_in": 1} if options.whole else {}
    changes |= {"horizon": options.horizon, "windows": 1} if options.horizon else {}
    table = measure(options.tasks, runners, options.data, options.back, changes)
    ratios = table.with_columns(pl.col("wql", "seconds") / pl.col("wql", "seconds").first().over("task"))
    show(table)
    print("Geometric means of the ratios to the first model:")
    show(ratios.group_by("model", maintain_order=True).agg(pl.col("wql", "seconds").log().mean().exp()))


if __name__ == "__main__":
    main()
