"""The demo: a synthetic chain, and every command run on it."""

import shlex
from contextlib import chdir
from pathlib import Path

from forestock.cli.parser import build_parser, run_command
from forestock.cli.terminal import progress_bar, say
from forestock.demo.files import write_files
from forestock.demo.workspace import make_workspace
from forestock.extras import installed
from forestock.options import File

_INPUTS = (
    "sales.csv --country CN --drivers prices.csv --drivers weather.csv --drivers oil.csv --drivers epidemic.csv "
    "--attributes products.csv --attributes stations.csv"
)
_TABLES = "--products products.csv --stations stations.csv --users users.csv --cards cards.csv"
_SUPPLY = "--stock stock.csv --shipments shipments.csv"
JOBS = {  # with the extras that each needs
    f"inspect {_INPUTS} --out series.csv --report series.html": (),
    f"backtest {_INPUTS} --models default,ets --windows 2 --by category --out scores.csv": (),
    f"forecast {_INPUTS} --totals totals.csv --report report.html --save model --levels total,category --value": (),
    f"explain {_INPUTS} --load model --where category=drinks --report why.html": (),
    f"what-if {_INPUTS} --load model --scenario scenario.csv": (),
    "backtest depots.csv --drivers weather.csv --drivers oil.csv --horizon 7 --models depot,default": (),
    f"graph build transactions.csv {_TABLES} --until 2026-01-24": (),
    "graph query graph --ask buyers --about '98 petrol' --report graph.html": ("graph",),
    "graph embed graph --epochs 1": ("graph",),
    "graph similar vectors.parquet --about '0 diesel' --top 3": ("graph",),
    f"backtest {_INPUTS} --graph vectors.parquet --horizon 7 --windows 1 --models linear,xgboost": ("graph", "classic"),
    "transit backtest legs.csv --report transit.html": (),
    "transit fit legs.csv --save transit-model": (),
    "transit predict new.csv --load transit-model --deadline 48h --arrivals arrivals.csv": (),
    f"plan {_INPUTS} {_SUPPLY} --open-orders open_orders.csv --out orders.xlsx --schedule schedule.csv "
    "--health health.csv --by category --report orders.html": (),
}


def demo(folder: File = "forestock-demo") -> Path:
    """Write the synthetic chain's files to `folder`, run every job on them, and print the commands."""
    path = write_files(folder)
    say(f"Wrote a synthetic chain of fuel stations with shops to {path}. None of its data is real.")
    say(f"\n$ cd {shlex.quote(str(path))}")
    with chdir(path):
        for command, extras in JOBS.items():
            if missing := [extra for extra in extras if not installed(extra)]:
                name = command.partition(" -")[0]
                say(f"\nLeft out, since the extra {missing[0]} is not installed: forestock {name}")
                continue
            say(f"\n$ forestock {command}")
            run_command(build_parser().parse_args(shlex.split(command)))
    with progress_bar() as progress:
        make_workspace(path, progress)
    say(f"\nNow open {path / 'report.html'} in a browser, or see five weeks of planning with:")
    say(f"forestock serve {shlex.quote(str(path))}")
    return path


run = demo
