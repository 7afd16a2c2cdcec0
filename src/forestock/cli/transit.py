"""The commands `forestock transit fit`, `predict` and `backtest`."""

from typing import Unpack

import polars as pl

from forestock.cli.terminal import progress_bar, say, show_notes, show_outputs, show_table
from forestock.jobs.transit import transit_backtest, transit_fit, transit_predict
from forestock.options.transit import BacktestOptions, FitOptions, PredictOptions

MODEL_FOLDER = "transit-model"
TIMES_FILE = "times.csv"
SHOWN_COLUMNS = "^(shipment|mean|p(5|10|50|90|95)|on_time|peak[12].*|left_p50)$"


def fit(source: str, **options: Unpack[FitOptions]) -> None:
    options.setdefault("save", MODEL_FOLDER)
    with progress_bar() as progress:
        model = transit_fit(source, progress=progress, **options)
    show_notes(source, model.notes)
    show_outputs(options)


def predict(source: str, **options: Unpack[PredictOptions]) -> None:
    options.setdefault("load", MODEL_FOLDER)
    options.setdefault("out", TIMES_FILE)
    with progress_bar() as progress:
        times = transit_predict(source, progress=progress, **options)
    if times.notes:
        show_notes(source, times.notes)
    say("Minutes from request to arrival:")
    show_table(times.table.select(pl.col(SHOWN_COLUMNS)), most=5)
    show_outputs(options)


def backtest(source: str, **options: Unpack[BacktestOptions]) -> None:
    with progress_bar() as progress:
        result = transit_backtest(source, progress=progress, **options)
    show_notes(source, result.notes)
    say("In minutes; coverage is of the 80% range:")
    show_table(result.scores(), most=40)
    show_outputs(options)
