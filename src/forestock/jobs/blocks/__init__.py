"""forecast, backtest and plan, block by block. Each block goes through the same functions as a small job."""

import os
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from forestock.demand.reading import read_sales
from forestock.demand.reading.sales import Larger
from forestock.demand.reading.settings import SalesSettings
from forestock.messages import InputError, Progress
from forestock.options import sources
from forestock.scale import layout
from forestock.scale.pieces import estimated_rows
from forestock.scale.work import working
from forestock.scale.workers import Workers, connected
from forestock.tables import Source

WHOLE_ONLY = ("levels", "bundles", "report", "forecast", "outbound")  # options that need every series at once


def read_or_run(job: str, sales: Source, options: Any, progress: Progress) -> object:
    """The `Sales`, if they are to be held whole; or else the result of running the job in blocks."""
    whole_only = next((name for name in WHOLE_ONLY if name in options), None)
    if "cluster" not in options:
        # Without an output file, a forecast is wanted in memory, as a frame already is.
        in_files = all(isinstance(one, str | os.PathLike) for one in sources(sales))
        most = layout.WHOLE if in_files and not whole_only and (job != "forecast" or "out" in options) else np.inf
        try:
            if most == np.inf or estimated_rows(sales) <= most:
                return read_sales(sales, SalesSettings.of(options), most)
        except Larger:
            pass
    elif whole_only:
        raise InputError(f"--{whole_only} needs all series on one machine.", "Leave it out, or leave out --cluster.")
    beside = Path(options.get("out", job))
    with connected(options) as client, working(job, options | {"sales": sales}, beside) as work:
        workers = Workers(work, client, progress)
        if found := layout.lay_out(workers):
            return import_module(f"{__name__}.{job}").run(workers, found)
    if "cluster" in options:
        raise InputError("A cluster needs sales with keys, and a row for each date.", "Leave out --cluster.")
    return read_sales(sales, SalesSettings.of(options))
