"""Why a forecast is what it is."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints
from forestock.demand import explanation
from forestock.demand.cleaning import prepare
from forestock.demand.panel import Panel
from forestock.demand.reading import Sales, read_sales
from forestock.demand.reading.settings import SalesSettings
from forestock.jobs import saved
from forestock.jobs.common import asked_horizon, job, write_changes
from forestock.jobs.fitting import check_fitting, fit_or_load
from forestock.messages import InputError, Note, Progress, check_unused, silent, unknown
from forestock.options import ExplainOptions, pairs, steps
from forestock.options.parsing import parse_options
from forestock.tables import Dialect, Source, read_table, roles, write_table
from forestock.tables.coded import folded
from forestock.tables.keys import identify


@dataclass(frozen=True)
class Explanation:
    sales: Sales
    history: Panel
    subject: str
    table: pl.DataFrame  # the keys, date, a column for each part, and the mean
    earlier: pl.DataFrame | None = None  # the same for an earlier forecast
    attention: pl.DataFrame | None = None  # of seq2seq: date, past and share

    @property
    def notes(self) -> list[Note]:
        return self.sales.notes

    @property
    def parts(self) -> list[str]:
        return [name for name in self.table.columns if name not in (*self.history.keys, "date", "mean")]

    def totals(self) -> pl.DataFrame:
        """Each part summed over the series and the horizon. The last row is the forecast."""
        return _summed(self.table, [*self.parts, "mean"], "units").with_columns(
            pl.col("part").replace("mean", "forecast")
        )

    def importance(self) -> pl.DataFrame:
        """How much each part moves forecasts up or down, as a share of all such movement."""
        moving = [name for name in self.parts if name != explanation.BASELINE]
        sizes = _summed(self.table.select(pl.col(moving).abs()), moving, "units")
        return sizes.with_columns(share=pl.col("units") / pl.sum("units")).sort("units", descending=True)

    def difference(self) -> pl.DataFrame:
        """Each part then and now, over the series and dates that both forecasts have."""
        if self.earlier is None:
            raise InputError("There is no earlier forecast to compare with.", "Pass one with --against.")
        on = [*self.history.keys, "date"]
        parts = [*dict.fromkeys([*self.parts, *(c for c in self.earlier.columns if c not in (*on, "mean"))]), "mean"]
        then, now = self.earlier.join(self.table, on, "semi"), self.table.join(self.earlier, on, "semi")
        if now.is_empty():
            raise InputError(
                "The earlier forecast has none of these series and dates.", "Compare forecasts whose horizons overlap."
            )
        both = _summed(then, parts, "earlier").with_columns(_summed(now, parts, "now")["now"])
        return both.with_columns(
            pl.col("part").replace("mean", "forecast"), difference=pl.col("now") - pl.col("earlier")
        )

    def __repr__(self) -> str:
        return repr(self.totals())


def _summed(table: pl.DataFrame, parts: list[str], name: str) -> pl.DataFrame:
    sums = [float(table[part].sum()) if part in table.columns else 0.0 for part in parts]
    return pl.DataFrame({"part": parts, name: sums}, {"part": pl.String, name: pl.Float64})


@job
def explain(sales: Source, *, progress: Progress = silent, **options: Unpack[ExplainOptions]) -> Explanation:
    """Split a forecast into its parts. The options are those of `forestock explain --help`, with _ for -."""
    options = parse_options(options, ExplainOptions)
    check_fitting(sales, options)
    reading = dict(options)
    read, history, _, fitted = fit_or_load(read_sales(sales, SalesSettings.of(options)), options, progress)
    series, subject = select(history, options.get("where"))
    progress("Explaining", 0.7)
    horizon = asked_horizon(options, history.calendar.every) or history.horizon
    wanted = pl.col("date") <= history.calendar.dates(history.length + horizon - 1)[0]
    table, attention = _table(fitted, history, series).filter(wanted), explanation.attention(fitted, history, series)
    earlier = _earlier(sales, reading, history) if "against" in options else None
    result = Explanation(
        read, history, subject, table, earlier, None if attention is None else attention.filter(wanted)
    )
    if earlier is not None:
        result.difference()
    if "out" in options:
        write_table(table, options["out"])
    write_changes(read.notes, options)
    if "report" in options:
        from forestock.views.explain import write_report

        write_report(result, options["report"])
    return result


def select(panel: Panel, where: Any) -> tuple[Ints, str]:
    """The series that meet every COLUMN=LABEL, and words for them."""
    conditions = list(pairs(where).items())
    chosen = np.ones(len(panel), bool)
    for name, label in conditions:
        if not (column := roles.same_header(name, panel.series.columns)):
            raise unknown("key or attribute", name, panel.series.columns)
        labels = panel.series[column].cast(pl.String)
        meets = (
            labels == str(label)
            if str(label) in labels
            else folded(labels) == folded(pl.Series([str(label).strip()]))[0]
        )
        if not meets.any():
            raise unknown(column, label, labels.drop_nulls().unique().sort())
        chosen &= meets.fill_null(False).to_numpy()
    subject = ", ".join(str(label) for _, label in conditions) or "all series"
    if not chosen.any():
        raise InputError(f"No series is all of {subject}.", "Leave out one --where.")
    return np.flatnonzero(chosen), subject


def _table(fitted: object, history: Panel, series: Ints) -> pl.DataFrame:
    check_unused(history.keys, [explanation.BASELINE])
    parts, mean = explanation.explain(fitted, history, series)
    taken = (*history.keys, "date", "mean")
    columns: dict[str, Floats] = {
        f"{name} (driver)" if name in taken else name: values for name, values in parts.items()
    }
    cells = series.repeat(history.horizon), np.tile(history.length + np.arange(history.horizon), len(series))
    numbers = (pl.Series(name, values.ravel(), pl.Float64) for name, values in (columns | {"mean": mean}).items())
    return history.rows(*cells).with_columns(numbers)


def _earlier(sales: Source, options: Any, history: Panel) -> pl.DataFrame:
    """From the file of an earlier explanation, or from a saved model and the sales up to its day."""
    against = options["against"]
    if isinstance(against, str | Path) and Path(against).is_dir():
        settings: Any = {name: value for name, value in options.items() if name != "horizon"} | {"load": against}
        saved.read_alike(settings)
        fitted, manifest, read = saved.load(read_sales(sales, SalesSettings.of(settings)), settings)
        cutoff = int(read.panel.calendar.index(np.array([manifest.until], "M8[m]"))[0]) + 1
        if not 0 < cutoff <= read.panel.length:
            raise InputError(
                f"The sales do not reach {manifest.until}, when this model was fitted.",
                "Give the whole history.",
                against,
            )
        then = prepare(read.panel, manifest.horizon, [], steps(settings), cutoff)
        return _table(fitted, then, select(then, options.get("where"))[0])
    table = read_table(
        against, replace(Dialect.of(options).for_other_tables(), encoding=None), "the earlier explanation"
    )
    if explanation.BASELINE not in table.columns:
        raise table.error(
            "This is not an explanation.", "Give --against a file from `explain --out`, or a folder from --save."
        )
    keys = [table.column(key) for key in history.keys]
    labels, row = identify(table, keys)
    dates = table.dates(table.column("date")).spread().cast(history.calendar.dates(0).dtype).alias("date")
    numbers = [table.numbers(name) for name in table.columns if name not in (*keys, "date")]
    return pl.DataFrame(
        [*(column.gather(row).alias(key) for column, key in zip(labels, history.keys, strict=True)), dates, *numbers]
    )
