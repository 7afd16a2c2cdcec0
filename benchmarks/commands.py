"""Every command on the synthetic chain and on ten times as much: as a whole process, and as a call in a warm Python.

python benchmarks/commands.py
"""

import shlex
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from common import timed

import forestock
from forestock.cli.parser import build_parser
from forestock.demo.chain import generate
from forestock.demo.supply import with_supply
from forestock.tables import write_table

SALES = "sales.csv --country CN --drivers prices.csv --drivers weather.csv"
SALES += " --attributes products.csv --attributes stations.csv"
SUPPLY = "--stock stock.csv --shipments shipments.csv"
COMMANDS = {
    "forecast": f"forecast {SALES} --out f.csv --save model",
    "forecast --load": f"forecast {SALES} --out f.csv --load model",
    "forecast --totals": f"forecast {SALES} --out f.csv --totals t.csv",
    "forecast --levels": f"forecast {SALES} --out f.csv --levels total,category,station",
    "forecast --report": f"forecast {SALES} --out f.csv --report r.html",
    "backtest": f"backtest {SALES}",
    "inspect": f"inspect {SALES} --out i.csv",
    "explain": f"explain {SALES} --load model --out e.csv",
    "what-if": f"what-if {SALES} --load model --scenario scenario.csv",
    "plan": f"plan {SALES} {SUPPLY} --open-orders open_orders.csv --out o.csv",
    "replay": f"replay {SALES} {SUPPLY} --rounds 4",
    "transit fit": "transit fit shipments.csv --save transit",
    "transit backtest": "transit backtest shipments.csv",
}


def in_python(command):
    options = vars(build_parser().parse_args(shlex.split(command)))
    name = "_".join(options.pop(part) for part in ("command", "action") if part in options).replace("-", "_")
    job, source = getattr(forestock, name), options.pop("source")
    started = time.perf_counter()
    job(source, **options)
    return time.perf_counter() - started


if __name__ == "__main__":
    print(f"--help {min(timed([sys.executable, '-m', 'forestock', '--help'])[0] for _ in range(3)):.2f} s")
    rows = {name: [] for name in COMMANDS}
    for stations in (9, 90):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            for name, table in with_supply(generate(stations, seed=1).tables).items():
                write_table(table, Path(f"{name}.csv"))
            for name, command in COMMANDS.items():
                seconds, memory = timed([sys.executable, "-m", "forestock", *shlex.split(command)])
                rows[name] += [f"{seconds:.1f}", f"{in_python(command):.1f}", f"{memory:.2f}"]
    print("| Command | Seconds | In Python | GB | Ten times: seconds | In Python | GB |\n|" + "---|" * 7)
    for name, cells in rows.items():
        print(f"| `{name}` | {' | '.join(cells)} |")
