"""The options of the transit jobs."""

from typing import Annotated, Any

from forestock.options import File, Files, Names, Quantiles


class Legs(Files, total=False):
    # What every transit job takes.
    shipment: Annotated[str, "COLUMN", "the column of shipment ids (default, as for the next six: from the headers)"]
    leg: Annotated[str, "COLUMN", "the column that numbers a shipment's legs"]
    origin: Annotated[str, "COLUMN", "where a leg starts, or the supplier"]
    destination: Annotated[str, "COLUMN", "where it ends"]
    ready: Annotated[str, "COLUMN", "when it was ready at the origin, or the order was sent"]
    departed: Annotated[str, "COLUMN", "when it left"]
    arrived: Annotated[str, "COLUMN", "when it arrived; empty while it is under way"]
    changes: Annotated[File, "FILE", "list every row that was left out or found faulty"]


class Learning(Legs, total=False):
    # What the jobs that fit a model take.
    ignore: Annotated[Names, "A,B", "columns that are not known when a shipment is requested"]
    known: Annotated[Names, "A,B", "columns to use although they seem to give the outcome away"]
    preset: Annotated[str, "NAME", "fast, default or best; best adds the neural networks"]
    seed: Annotated[int, "N", "of the random sampling (default: 0)"]


class FitOptions(Learning, total=False):
    """This model"""

    model: Annotated[str, "NAME", "a registered model in place of the default, such as gmdnet"]
    save: Annotated[File, "DIR", "where the model goes (command line: transit-model)"]


class PredictOptions(Legs, total=False):
    """These times"""

    load: Annotated[Any, "DIR", "the model from `transit fit` (command line: transit-model)"]
    log: Annotated[Any, "LEGS", "a later log, which brings the network's state up to date"]
    quantiles: Annotated[Quantiles, "LEVELS", "such as 0.05,0.5,0.95 (default: the deciles)"]
    deadline: Annotated[Any, "WHEN", "give the chance of arriving by a time, within 36h or 3d, or by a column's dates"]
    now: Annotated[Any, "TIME", "give the time left for shipments that are under way at this time"]
    out: Annotated[File, "FILE", "the times, as .csv, .parquet or .xlsx (command line: times.csv)"]
    arrivals: Annotated[File, "FILE", "the expected arrivals at each node in each hour"]


class BacktestOptions(Learning, total=False):
    """This backtest"""

    models: Annotated[Names, "A,B", "the models to compare with historical-average (default: default,kde)"]
    holdout: Annotated[float, "SHARE", "of the latest shipments, to score on (default: 0.2)"]
    out: Annotated[File, "FILE", "the scores, as .csv, .parquet or .xlsx"]
    forecasts: Annotated[File, "FILE", "every prediction beside the time taken"]
    report: Annotated[File, "FILE", "an HTML page with densities, the network and its least reliable lanes"]
