"""A forecast in blocks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import polars as pl

from forestock.jobs.blocks.common import (
    check_blocks,
    compared,
    fit_sample,
    join_files,
    merged,
    needs,
    parts,
    ready,
    told,
)
from forestock.jobs.forecast import TABLES, forecast_of
from forestock.messages import Note
from forestock.scale.work import Work
from forestock.scale.workers import Workers
from forestock.tables import Dialect, read_table


@dataclass(frozen=True)
class WrittenForecast:
    """A forecast that was made in blocks. It lies in its files, and `table` reads it into memory."""

    name: str
    notes: list[Note]
    series: int
    total: float
    first: str
    last: str
    read: Callable[[], pl.DataFrame]

    @cached_property
    def table(self) -> pl.DataFrame:
        return self.read()


def run(workers: Workers, layout: dict[str, Any]) -> WrittenForecast:
    work, blocks = workers.work, len(layout["blocks"])
    fitted = workers.once(fit, "Fitting", needs(layout))
    done = workers.run(forecast_block, blocks, "Forecasting", needs(layout))
    check_blocks(workers, layout, done)
    workers.once(write, "Writing")
    read: Callable[[], pl.DataFrame]
    if "out" in work.options:
        read = partial(_read_back, work.options["out"], work.scan("out", 0).collect_schema())
    else:
        read = pl.concat(parts(work, "out", blocks)).collect().clone
    notes = merged(layout, fitted["notes"], [one["notes"] for one in done])
    total = sum(one["total"] for one in done)
    return WrittenForecast(layout["name"], notes, layout["series"], total, done[0]["first"], done[0]["last"], read)


def _read_back(path: str, schema: pl.Schema) -> pl.DataFrame:
    if path.lower().endswith(".parquet"):
        return pl.read_parquet(path, glob=False)
    table = read_table(path, Dialect())

    def column(name: str, kind: pl.DataType) -> pl.Series:
        if kind.is_numeric():
            return table.numbers(name)
        return (table.dates(name) if kind.is_temporal() else table.labels(name)).spread()

    return pl.DataFrame({name: column(name, kind).cast(kind) for name, kind in schema.items()})


def fit(work: Work, _: int) -> dict[str, Any]:
    return fit_sample(work, dict(work.options))


def forecast_block(work: Work, number: int) -> dict[str, Any]:
    read, history, model, fitted, _ = ready(work, number, work.result(fit))
    forecast = fitted.forecast(history)
    comparison = compared(read, history, forecast)
    result = forecast_of(read, history, model, forecast, work.options)
    for name, table in TABLES.items():
        if name == "out" or name in work.options:
            work.write(table(result), name, number)
    history = result.history
    first, last = (history.calendar.show(history.length + step) for step in (0, history.horizon - 1))
    total = float(result.distribution.mean.sum(dtype=float))
    notes = told(work, number, read.notes)
    return {"notes": notes, "compared": comparison, "total": total, "first": first, "last": last}


def write(work: Work, _: int) -> None:
    join_files(work, ["changes", *reversed(TABLES)])
