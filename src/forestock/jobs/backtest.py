"""Rolling-origin scores of one or more models, beside seasonal naive."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Unpack

import polars as pl

from forestock.demand.backtest import cutoffs, replay
from forestock.demand.classic.unified import Unified
from forestock.demand.cleaning import prepare
from forestock.demand.diagnosis.describe import classify, seasonality
from forestock.demand.panel import Panel
from forestock.demand.reading import Sales, read_sales
from forestock.demand.registry import choose, lookup
from forestock.jobs.common import check_numbers, check_outputs, given, horizon_of, levels_of, write_changes
from forestock.language import speaking
from forestock.messages import InputError, Note, Progress, count, silent, unknown
from forestock.options import BacktestOptions, Modelling, names, steps
from forestock.scores import column_of, score
from forestock.tables import Source, roles, write_table

BASELINE = "seasonal-naive"
ATTRIBUTION = pl.Schema(
    dict.fromkeys(("model", "by", "group"), pl.String())
    | dict.fromkeys(("share", "error_share", "bias", "excess"), pl.Float64())
)


@dataclass(frozen=True)
class BacktestResult:
    sales: Sales
    rows: pl.DataFrame  # series are numbered as in the panel
    steps: frozenset[str]
    levels: Sequence[float]
    by: Sequence[str] = ()

    @property
    def notes(self) -> list[Note]:
        return self.sales.notes

    @cached_property
    def classes(self) -> pl.DataFrame:
        """As they were at the first cutoff."""
        history = prepare(self.sales.panel, 0, [], self.steps, int(self.rows["period"].to_numpy().min()))
        return classify(history, seasonality(history).seasonal)

    def _labels(self, name: str) -> pl.Series:
        """A label for each row."""
        panel, name = self.sales.panel, _dimension(self.sales.panel, name)
        if name in panel.series.columns or name in ("class", "abc"):
            return (panel.series if name in panel.series.columns else self.classes)[name].gather(self.rows["series"])
        return self.rows[name]

    def scores(self, by: str | Sequence[str] = ()) -> pl.DataFrame:
        """A row for each model and each value of `by`: horizon, cutoff, class, abc, promoted, or a key or attribute."""
        labels = [self._labels(name) for name in names(by)]
        inner = {f"\0{label.name}": label for label in labels}
        table = score(self.rows.with_columns(**inner), [*inner, "model"], self.levels)
        table = table.sort(list(inner), maintain_order=True) if inner else table
        return table.rename({name: name[1:] + "_" * (name[1:] in table.columns) for name in inner})

    def attribution(self) -> pl.DataFrame:
        """Where error and bias come from, the largest bias first. `excess` is forecast less sales, in units."""
        panel, tables = self.sales.panel, []
        text = panel.series.select(pl.col(pl.String)).columns
        splits = ["class", *roles.having(text, "group")[:2], *roles.having(text, "location")[:1], "promoted", "horizon"]
        miss = pl.col("mean") - pl.col("actual")
        for name in dict.fromkeys([*splits, *self.by]):
            label = self._labels(name).cast(pl.String)
            if name == "horizon":  # in four stretches, to be of a size with the other groups
                step, width = self.rows["horizon"], -(-int(self.rows["horizon"].to_numpy().max()) // 4)
                first = (step - 1) // width * width + 1
                label = first.cast(pl.String) + " to " + (first + width - 1).clip(None, step.max()).cast(pl.String)  # type: ignore[arg-type]
            if label.n_unique() > 1:
                sums = self.rows.group_by("model", group=label).agg(
                    sales=pl.sum("actual"), error=miss.abs().sum(), excess=miss.sum()
                )
                share, error_share = (pl.col(column) / pl.sum(column).over("model") for column in ("sales", "error"))
                sums = sums.with_columns(
                    by=pl.lit(name), share=share, error_share=error_share, bias=pl.col("excess") / pl.col("sales")
                )
                tables.append(sums.select(ATTRIBUTION.names()))
        order = pl.col("model").replace_strict(
            {name: n for n, name in enumerate(self.rows["model"].unique(maintain_order=True))}
        )
        return pl.concat([ATTRIBUTION.to_frame(), *tables]).sort(order, -pl.col("excess").abs(), "by", "group")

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
    choices = list(dict.fromkeys(["horizon", "cutoff", "class", "abc", "promoted", *panel.series.columns]))
    if not (found := roles.same_header(name, choices)):
        raise unknown("key or attribute", name, choices)
    return found


def backtest(sales: Source, *, progress: Progress = silent, **options: Unpack[BacktestOptions]) -> BacktestResult:
    """Score models on the history itself. The options are those of `forestock backtest --help`, with _ for -."""
    options = given(options, BacktestOptions)
    check_numbers(options)
    check_outputs(sales, options)
    models = _compared(options)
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
    if "attribution" in options:
        write_table(result.attribution(), options["attribution"])
    write_changes(read.notes, options)
    if "report" in options:
        from forestock.views.backtest import write_report

        with speaking(options.get("language")):
            write_report(result, options["report"])
    return result


def _compared(options: BacktestOptions) -> list[str]:
    """Each model in each scope that it has and, given vectors, once more without them."""
    models = []
    for name in names(options.get("models")) or ["default"]:
        model = lookup(name := choose(name, options.get("preset") if name.startswith("default") else None), options)
        scopes = names(options.get("scope")) * isinstance(model, Unified) or ["all"]
        uses_graph = "graph" in options and (isinstance(model, Unified) or "graph" in getattr(model, "parts", ()))
        models += [choose(name, None, scope) + twin for scope in scopes for twin in ("", "+no-graph")[: 1 + uses_graph]]
    return models


def run(
    read: Sales,
    models: list[str],
    horizon: int,
    cuts: list[int],
    options: Modelling,
    progress: Progress,
    by: Sequence[str] = (),
) -> BacktestResult:
    levels, chosen = levels_of(options), {name: lookup(name, options) for name in [*models, BASELINE]}
    rows = replay(read.panel, chosen, horizon, cuts, levels, steps(options), options.get("seed", 0), progress)
    if rows.is_empty():
        raise InputError(
            "No sales are known after the cutoffs.", "Use more --windows or a longer --horizon.", read.name
        )
    return BacktestResult(read, rows, steps(options), levels, by)
