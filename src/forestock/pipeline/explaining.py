"""Why a forecast is what it is."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from forestock.arrays import Ints
from forestock.demand import explanation, outlook
from forestock.demand.contract import BASELINE, Fitted
from forestock.demand.panel import Panel
from forestock.demand.reading import Sales
from forestock.messages import InputError, Note, Text, check_unused, unknown
from forestock.pipeline.fitting import fit_or_load, note_history
from forestock.pipeline.reading import Pipeline
from forestock.pipeline.result import Result
from forestock.pipeline.settings import ModelSettings
from forestock.tables import Dialect, Source, read_table, roles
from forestock.tables.coded import folded
from forestock.tables.keys import identify

Conditions = tuple[tuple[str, str], ...]  # a key or attribute, and the label that it must have


@dataclass(frozen=True)
class Explanation(Result):
    sales: Sales
    history: Panel
    subject: str
    table: pl.DataFrame  # the keys, date, a column for each part, and the mean
    attention: pl.DataFrame | None  # of seq2seq: date, past and share
    earlier: pl.DataFrame | None = None  # the same table for an earlier forecast

    @property
    def notes(self) -> list[Note]:
        return self.sales.notes

    @property
    def parts(self) -> list[str]:
        return self._parts_of(self.table)

    def _parts_of(self, table: pl.DataFrame) -> list[str]:
        return [name for name in table.columns if name not in (*self.history.keys, "date", "mean")]

    def totals(self) -> pl.DataFrame:
        """Each part summed over the series and the horizon. The last row is the forecast."""
        totals = _summed(self.table, [*self.parts, "mean"], "units")
        return totals.with_columns(pl.col("part").replace("mean", "forecast"))

    def importance(self) -> pl.DataFrame:
        """How much each part moves forecasts up or down, as a share of all such movement."""
        moving = [name for name in self.parts if name != BASELINE]
        sizes = _summed(self.table.select(pl.col(moving).abs()), moving, "units")
        return sizes.with_columns(share=pl.col("units") / pl.sum("units")).sort("units", descending=True)

    def difference(self) -> pl.DataFrame:
        """Each part then and now, over the series and dates that both forecasts have."""
        if self.earlier is None:
            raise InputError(Text("There is no earlier forecast to compare with."), Text("Pass one with --against."))
        cell = [*self.history.keys, "date"]
        then = self.earlier.join(self.table, cell, "semi")
        now = self.table.join(self.earlier, cell, "semi")
        if now.is_empty():
            cause = Text("The earlier forecast has none of these series and dates.")
            raise InputError(cause, Text("Compare forecasts whose horizons overlap."))
        parts = [*dict.fromkeys([*self.parts, *self._parts_of(self.earlier)]), "mean"]
        both = _summed(then, parts, "earlier").with_columns(_summed(now, parts, "now")["now"])
        difference = pl.col("now") - pl.col("earlier")
        return both.with_columns(pl.col("part").replace("mean", "forecast"), difference=difference)

    def __repr__(self) -> str:
        return repr(self.totals())


def _summed(table: pl.DataFrame, parts: list[str], name: str) -> pl.DataFrame:
    sums = [float(table[part].sum()) if part in table.columns else 0.0 for part in parts]
    return pl.DataFrame({"part": parts, name: sums}, {"part": pl.String, name: pl.Float64})


def explain_forecast(pipeline: Pipeline, model: ModelSettings, where: Conditions) -> Explanation:
    """The pipeline holds the sales whole."""
    fit = fit_or_load(pipeline, model, pipeline.forecast_horizon())
    history = note_history(pipeline, fit)
    series = select_series(history, where)
    pipeline.workers.progress("Explaining", 0.7)
    fitted = fit.fitted.open()
    horizon = pipeline.asked_horizon() or history.horizon
    is_wanted = pl.col("date") <= history.calendar.dates(history.length + horizon - 1)[0]
    attention = explanation.attention(fitted, history, series)
    return Explanation(
        sales=replace(pipeline.sample.open().sales, notes=pipeline.notes),
        history=history,
        subject=_subject(where),
        table=_table_of_parts(fitted, history, series).filter(is_wanted),
        attention=None if attention is None else attention.filter(is_wanted),
    )


def _subject(where: Conditions) -> str:
    return ", ".join(label for _, label in where) or "all series"


def select_series(panel: Panel, where: Conditions) -> Ints:
    """Those that meet every condition."""
    chosen = np.ones(len(panel), bool)
    for name, label in where:
        if not (column := roles.same_header(name, panel.series.columns)):
            raise unknown("key or attribute", name, panel.series.columns)
        labels = panel.series[column].cast(pl.String)
        meets = labels == label if label in labels else folded(labels) == folded(pl.Series([label.strip()]))[0]
        if not meets.any():
            raise unknown(column, label, labels.drop_nulls().unique().sort())
        chosen &= meets.fill_null(False).to_numpy()
    if not chosen.any():
        raise InputError(Text("No series is all of {labels}.", labels=_subject(where)), Text("Leave out one --where."))
    return np.flatnonzero(chosen)


def _table_of_parts(fitted: Fitted, history: Panel, series: Ints) -> pl.DataFrame:
    check_unused(history.keys, [BASELINE])
    parts, mean = outlook.explain(fitted, history, series)
    taken = (*history.keys, "date", "mean")
    columns = {f"{name} (driver)" if name in taken else name: values for name, values in parts.items()}
    numbers = [pl.Series(name, values.ravel(), pl.Float64) for name, values in (columns | {"mean": mean}).items()]
    periods = history.length + np.arange(history.horizon)
    return history.rows(series.repeat(history.horizon), np.tile(periods, len(series))).with_columns(numbers)


def explain_saved(pipeline: Pipeline, model: ModelSettings, where: Conditions) -> pl.DataFrame:
    """The table that a saved model would have given on the sales up to its day."""
    assert model.saved is not None
    fit = fit_or_load(pipeline, model, model.saved.manifest.horizon)
    until = model.saved.manifest.until
    cutoff = int(pipeline.outline.calendar.index(np.array([until], "M8[m]"))[0]) + 1
    if not 0 < cutoff <= pipeline.outline.length:
        cause = Text("The sales do not reach {date}, when this model was fitted.", date=until)
        raise InputError(cause, Text("Give the whole history."), model.saved.folder)
    history = pipeline.sample.open().history(replace(fit.cut, cutoff=cutoff)).panel
    return _table_of_parts(fit.fitted.open(), history, select_series(history, where))


def read_explanation(source: Source, dialect: Dialect, history: Panel) -> pl.DataFrame:
    """From a file that `explain --out` wrote."""
    table = read_table(source, replace(dialect.for_other_tables(), encoding=None), "the earlier explanation")
    if BASELINE not in table.columns:
        remedy = Text("Give --against a file from `explain --out`, or a folder from --save.")
        raise table.error(Text("This is not an explanation."), remedy)
    keys = [table.column(key) for key in history.keys]
    labels, row = identify(table, keys)
    key_columns = [column.gather(row).alias(key) for column, key in zip(labels, history.keys, strict=True)]
    dates = table.dates(table.column("date")).spread().cast(history.calendar.dates(0).dtype).alias("date")
    numbers = [table.numbers(name) for name in table.columns if name not in (*keys, "date")]
    return pl.DataFrame([*key_columns, dates, *numbers])
