"""A run's forecast as its planners have left it."""

from functools import partial
from pathlib import Path
from uuid import uuid4

import polars as pl

from forestock.arrays import Ints, chunks
from forestock.demand.labelled import LabelledForecast
from forestock.options import File
from forestock.pipeline import split
from forestock.pipeline.forecast_result import dates_ahead
from forestock.pipeline.reading import WRITING
from forestock.pipeline.settings import quantile_levels
from forestock.scale.fingerprint import fingerprint
from forestock.scale.work_folder import work_folder
from forestock.scale.workers import FolderWorkers
from forestock.tables.databases.address import is_address
from forestock.tables.write import write_parts, write_table
from forestock.workspace import Workspace, override_book
from forestock.workspace.overridden import Usual, moved
from forestock.workspace.overrides import apply_overrides
from forestock.workspace.runs import Run


def final_forecast(space: Workspace, run: Run, members: Ints | slice = slice(None)) -> pl.DataFrame:
    """As `forestock forecast` writes it, with the overrides in force, and with the mean without them as `untouched`."""
    untouched = run.demand.take(members)
    mean = apply_overrides(run.demand.mean, override_book.in_force(space, run.first_day), run.index)[members]
    keys = run.history.series.select(run.history.keys)
    forecast = LabelledForecast(
        keys[members] if keys.width else keys, dates_ahead(run.history), moved(untouched, Usual.of(run.demand), mean)
    )
    table = forecast.table(quantile_levels(run.settings))
    return table.with_columns(untouched=untouched.mean.ravel().astype(float).round(4))


def write_final_forecast(space: Workspace, run: Run, path: File) -> None:
    """A stretch of series at a time, so that a run of any size can be written."""
    series, periods = run.demand.mean.shape
    stretches = chunks(series, split.CELLS // periods)
    if len(stretches) == 1:
        write_table(final_forecast(space, run), path)
        return
    with work_folder(None if is_address(path) else Path(path), fingerprint(uuid4())) as folder:
        tasks = [partial(final_forecast, space, run, members) for members in stretches]
        write_parts(FolderWorkers(folder=folder, client=None).make_tables(WRITING, tasks), path)
