"""What a changed price or promotion plan would do."""

from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np
import polars as pl

from forestock.demand.cleaning import prepare
from forestock.demand.panel import Panel
from forestock.demand.reading import Sales, read_sales
from forestock.demand.reading.drivers import with_drivers
from forestock.demand.reading.settings import SalesSettings
from forestock.jobs.common import asked_horizon, job, write_changes
from forestock.jobs.fitting import check_fitting, fit_or_load
from forestock.messages import InputError, Note, Progress, check_unused, silent, some
from forestock.options import WhatIfOptions, sources, steps
from forestock.options.parsing import parse_options
from forestock.tables import Dialect, Source, read_table, write_table


@dataclass(frozen=True)
class WhatIf:
    sales: Sales
    keys: tuple[str, ...]
    table: pl.DataFrame  # the keys, date, and the mean units: base, scenario and difference

    @property
    def notes(self) -> list[Note]:
        return self.sales.notes

    def totals(self) -> pl.DataFrame:
        """Over the horizon, for each series that changes, the largest change first."""
        sums = pl.col("base", "scenario", "difference").sum()
        totals = self.table.group_by(self.keys, maintain_order=True).agg(sums) if self.keys else self.table.select(sums)
        totals = totals.filter(pl.col("difference") != 0).sort(
            pl.col("difference").abs(), descending=True, maintain_order=True
        )
        return totals.with_columns(change=pl.col("difference") / pl.col("base"))

    def __repr__(self) -> str:
        return repr(self.totals())


@job
def what_if(sales: Source, *, progress: Progress = silent, **options: Unpack[WhatIfOptions]) -> WhatIf:
    """Forecast with and without a scenario. The options are those of `forestock what-if --help`, with _ for -."""
    options = parse_options(options, WhatIfOptions)
    if not sources(options.get("scenario")):
        raise InputError("There is no scenario.", "Give --scenario a file of changed prices or promotions.")
    check_fitting(sales, options)
    tables = [
        read_table(one, Dialect.of(options).for_other_tables(), "the scenario") for one in sources(options["scenario"])
    ]
    read, history, _, fitted = fit_or_load(read_sales(sales, SalesSettings.of(options)), options, progress)
    check_unused(history.keys, ["base", "scenario", "difference", "change"])
    base = fitted.forecast(history).mean
    progress("Forecasting the scenario", 0.8)
    planned = with_drivers(read.panel, tables, [], options.get("date"), [], strict=True)
    usable = [name for name in fitted.needs() if name in history.drivers and history.drivers[name].known]
    changed = [
        name
        for name, driver in planned.drivers.items()
        if name not in read.panel.drivers or driver.values is not read.panel.drivers[name].values
    ]
    if unusable := [
        name for name in changed if name not in usable and planned.drivers[name].role not in ("open", "closed")
    ]:
        remedy = f"It knows: {some(usable, most=10) or 'none'}. To learn another, fit with its past and --known."
        raise InputError(f"The model has no driver {some(unusable)} that is known ahead.", remedy, tables[0].name)
    scenario = fitted.forecast(_future_of(prepare(planned, history.horizon, [], steps(options)), history)).mean

    horizon = asked_horizon(options, history.calendar.every) or history.horizon
    series, step = np.indices((len(history), horizon)).reshape(2, -1)
    table = history.rows(
        series,
        history.length + step,
        base=base[series, step].astype(float),
        scenario=scenario[series, step].astype(float),
    )
    table = table.with_columns(difference=pl.col("scenario") - pl.col("base"))
    if "out" in options:
        write_table(table, options["out"])
    write_changes(read.notes, options)
    return WhatIf(read, history.keys, table)


def _future_of(planned: Panel, history: Panel) -> Panel:
    """The scenario's future on the real past: it cannot change what has been learned."""
    drivers = {}
    for name, old in history.drivers.items():
        new = planned.drivers[name]
        labels = tuple(dict.fromkeys(old.labels + new.labels))
        future = new.full()[:, history.length :]
        future = np.array([*map(labels.index, new.labels)], np.float32)[future.astype(int)] if labels else future
        same = np.array_equal(future, old.full()[:, history.length :])
        values = np.hstack([old.full()[:, : history.length], future])
        drivers[name] = old if same else replace(old, values=values, row=np.arange(len(history)), labels=labels)
    return replace(history, drivers=drivers, closed=planned.closed)
