"""Rolling-origin scores of one or more models, beside seasonal naive."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Unpack

import polars as pl

from forestock.demand.backtest import cutoffs, replay
from forestock.demand.models import MODELS, choose
from forestock.demand.panel import Panel
from forestock.demand.reading import Sales, read_sales
from forestock.jobs.common import check_numbers, check_outputs, given, horizon_of, levels_of, write_changes
from forestock.messages import InputError, Note, Progress, count, silent, unknown
from forestock.options import BacktestOptions, Modelling, names, steps
from forestock.scores import column_of, score
from forestock.tables import Source, roles, write_table

BASELINE = "seasonal-naive"


@dataclass(frozen=True)
class BacktestResult:
    sales: Sales
    rows: pl.DataFrame  # series are numbered as in the panel
    levels: Sequence[float]
    by: Sequence[str] = ()

    @property
    def notes(self) -> list[Note]:
        return self.sales.notes

    def scores(self, by: str | Sequence[str] = ()) -> pl.DataFrame:
        """A row for each model and each value of `by`: horizon, cutoff, or any key or attribute."""
        panel = self.sales.panel
        columns = [_dimension(panel, name) for name in names(by)]
        rows = self.rows.with_columns(
            panel.series[c].gather(self.rows["series"]).alias(f"\0{c}")
            for c in columns
            if c not in ("horizon", "cutoff")
        )
        inner = [c if c in ("horizon", "cutoff") else f"\0{c}" for c in columns]
        table = score(rows, [*inner, "model"], self.levels)
        table = table.sort(inner, maintain_order=True) if inner else table
        return table.rename(lambda c: c[1:] + " " * (c[1:] in table.columns) if c[0] == "\0" else c)

    @property
    def table(self) -> pl.DataFrame:
        """The overall scores, then those by horizon and by each of --by, named in the columns `by` and `group`."""
        parts = [self.scores().select(pl.lit("all").alias("by"), pl.lit(None, pl.String).alias("group"), pl.all())]
        for name in dict.fromkeys(["horizon", *self.by]):
            part = self.scores([name])
            parts.append(
                part.select(pl.lit(name).alias("by"), pl.first().cast(pl.String).alias("group"), *part.columns[1:])
            )
        return pl.concat(parts)

    @property
    def forecasts(self) -> pl.DataFrame:
        """Every forecast beside what sold."""
        labels = self.sales.panel.rows(self.rows["series"].to_numpy(), self.rows["period"].to_numpy())
        return labels.hstack(
            self.rows.select("model", "cutoff", "horizon", "actual", "mean", *map(column_of, self.levels))
        )

    def __repr__(self) -> str:
        return repr(self.scores())


def _dimension(panel: Panel, name: str) -> str:
    choices = ["horizon", "cutoff", *panel.series.columns]
    if not (found := roles.same_header(name, choices)):
        raise unknown("key or attribute", name, choices)
    return found


def backtest(sales: Source, *, progress: Progress = silent, **options: Unpack[BacktestOptions]) -> BacktestResult:
    """Score models on the history itself. The options are those of `forestock backtest --help`, with _ for -."""
    options = given(options, BacktestOptions)
    check_numbers(options)
    check_outputs(sales, options)
    models = [
        choose(name, options.get("preset") if name == "default" else None)
        for name in names(options.get("models")) or ["default"]
    ]
    progress("Reading", 0)
    read = read_sales(sales, options)
    by = [_dimension(read.panel, name) for name in names(options.get("by"))]
    horizon = horizon_of(read.panel, options, read.notes)
    cuts = cutoffs(read.panel, horizon, options.get("windows"))
    shown = ", ".join(read.panel.calendar.show(cut - 1) for cut in cuts)
    read.notes.append(Note("windows", f"{count(len(cuts), 'cutoff')}: {shown}.", "--windows"))
    result = run(read, models, horizon, cuts, options, progress, by)
    if "out" in options:
        write_table(result.table, options["out"])
    if "forecasts" in options:
        write_table(result.forecasts, options["forecasts"])
    write_changes(read.notes, options)
    if "report" in options:
        from forestock.views.backtest import write_report

        write_report(result, options["report"])
    return result


def run(
    read: Sales,
    models: list[str],
    horizon: int,
    cuts: list[int],
    options: Modelling,
    progress: Progress,
    by: Sequence[str] = (),
) -> BacktestResult:
    levels, chosen = levels_of(options), {name: MODELS[name] for name in [*models, BASELINE]}
    rows = replay(read.panel, chosen, horizon, cuts, levels, steps(options), options.get("seed", 0), progress)
    if rows.is_empty():
        raise InputError(
            "No sales are known after the cutoffs.", "Use more --windows or a longer --horizon.", read.name
        )
    return BacktestResult(read, rows, levels, by)
