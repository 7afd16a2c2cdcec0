from typing import Unpack

import numpy as np

from forestock.cli.terminal import progress_bar, say, show_notes, show_outputs, show_table
from forestock.jobs import workspace
from forestock.messages import count
from forestock.options.workspace import RunOptions
from forestock.views.headlines import forecast_headline
from forestock.workspace import SETTINGS


def run(folder: str, **options: Unpack[RunOptions]) -> None:
    with progress_bar() as progress:
        result = workspace.run(folder, progress=progress, **options)
    show_notes(SETTINGS, result.notes)
    if result.run and options.get("only") in (None, "orders"):
        if len(scores := result.run.table("scores")):
            say("Earlier runs against what then sold (errors are wMAPE):")
            show_table(scores.tail(6))
        history = result.run.history
        sold = np.nansum(history.sales[:, -history.horizon :], 0, dtype=float)
        say(f"Run {result.number}. {forecast_headline(history, sold, result.run.demand.mean)}")
        if (orders := result.orders) is not None:
            say(f"{count(int((orders['order'] > 0).sum()), 'order')} to review in: forestock serve")
    show_outputs(options)
