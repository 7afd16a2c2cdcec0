"""Our DeepAR and Informer beside neuralforecast's, each as a whole process on the same files, in one run.

python benchmarks/neural.py --data DIR --peer-python PEERS/bin/python
"""

import sys

import polars as pl
from common import parser_for
from demand import SCRIPTS, measure, show


def main():
    parser = parser_for(__doc__)
    parser.add_argument("tasks", nargs="*", default=["m5", "rossmann", "vn2", "prescriptions"])
    parser.add_argument("--peer-python", default=sys.executable, help="one that has neuralforecast and polars")
    parser.add_argument("--back", type=int, default=0, help="move the windows back by this many times their span")
    parser.add_argument("--peer-effort", type=float, default=1, help="a factor on the peer's training steps")
    options = parser.parse_args()

    rows = []
    for task in options.tasks:
        for model in SCRIPTS:
            runners = [(model, None), (model, options.peer_python)]
            measured = measure([task], runners, options.data, options.back, {"effort": options.peer_effort})
            ours, peer = measured.rows(named=True)
            row = {"task": task, "model": model}
            for name in ("wql", "seconds"):
                row |= {name: ours[name], f"peer {name}": peer[name], f"{name} ratio": ours[name] / peer[name]}
            print(row, file=sys.stderr, flush=True)
            rows.append(row)
    show(pl.DataFrame(rows), 4)


if __name__ == "__main__":
    main()
