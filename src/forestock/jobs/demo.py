"""A synthetic chain to try every job on."""

from pathlib import Path

from forestock.demo.chain import generate
from forestock.demo.customers import with_customers
from forestock.demo.network import write_network
from forestock.demo.supply import with_supply
from forestock.messages import InputError
from forestock.options import File
from forestock.tables import write_table
from forestock.workspace import NOTICE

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
    f"plan {_INPUTS} {_SUPPLY} --open-orders open_orders.csv --out orders.xlsx --outbound outbound.csv "
    "--report orders.html": (),
}


def write_files(folder: File) -> Path:
    path = Path(folder)
    try:
        path.mkdir(parents=True, exist_ok=True)
        if (any(path.iterdir()) and not (path / NOTICE).exists()) or (path / "uploads").exists():
            raise InputError(
                "The folder holds other files, which the demo might overwrite.", "Name a new folder.", folder
            )
        (path / NOTICE).write_text("Every file here is synthetic, written by `forestock demo`. No figure is real.\n")
    except OSError as error:
        raise InputError(f"The folder cannot be written: {error.strerror}.", "Name another.", folder) from None
    for name, table in with_supply(with_customers(generate().tables)).items():
        write_table(table, path / f"{name}.csv")
    write_network(path)
    return path


def demo(folder: File = "forestock-demo") -> Path:
    """Write the synthetic chain's files to `folder`, run every job on them, and print the commands."""
    from forestock.cli.demo import run

    run(str(folder))
    return Path(folder)
