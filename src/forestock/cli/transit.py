from typing import Any

import polars as pl

from forestock.cli.terminal import progress_bar, say, show_notes, show_outputs, show_table
from forestock.jobs import transit

MODEL = "transit-model"


def run(action: str, source: str, **options: Any) -> None:
    if action == "fit":
        options.setdefault("save", MODEL)
        with progress_bar() as progress:
            model = transit.transit_fit(source, progress=progress, **options)
        show_notes(source, model.notes)
    elif action == "predict":
        options = {"load": MODEL, "out": "times.csv"} | options
        with progress_bar() as progress:
            times = transit.transit_predict(source, progress=progress, **options)
        if times.notes:
            show_notes(source, times.notes)
        say("Minutes from request to arrival:")
        shown = "^(shipment|mean|p(5|10|50|90|95)|on_time|peak[12].*|left_p50)$"
        show_table(times.table.select(pl.col(shown)), most=5)
    else:
        with progress_bar() as progress:
            result = transit.transit_backtest(source, progress=progress, **options)
        show_notes(source, result.notes)
        say("In minutes; coverage is of the 80% range:")
        show_table(result.scores(), most=40)
    show_outputs(options)
