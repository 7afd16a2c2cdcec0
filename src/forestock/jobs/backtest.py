"""Rolling-origin scores of one or more models, beside seasonal naive."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Unpack, cast

import polars as pl

from forestock.demand.backtest import cutoffs, replay
from forestock.demand.classic.unified import Unified
from forestock.demand.cleaning import prepare
from forestock.demand.diagnosis.describe import classify, seasonality
from forestock.demand.panel import Panel
from forestock.demand.reading import Sales
from forestock.demand.registry import Fitted, check_heeded, choose, lookup
from forestock.jobs.blocks import read_or_run
from forestock.jobs.common import check_numbers, check_outputs, horizon_of, job, levels_of, write_changes
from forestock.messages import InputError, Note, Progress, count, silent, unknown
from forestock.options import BacktestOptions, Modelling, names, steps
from forestock.options.parsing import parse_options
from forestock.scores import added_up, column_of, score, sums
from forestock.tables import Source, roles, write_table

if TYPE_CHECKING:
    from forestock.jobs.blocks.backtest import BlockScores

BASELINE = "seasonal-naive"
ATTRIBUTION = pl.Schema(
    dict.fromkeys(("model", "by", "group"), pl.String())
    | dict.fromkeys(("share", "error_share", "bias", "excess"), pl.Float64())
)


class Scores:
    """The views of a backtest that need only its sums."""

    by: Sequence[str]
    splits: Sequence[str]  # those that errors are attributed to

    def sums(self, by: Sequence[str]) -> pl.DataFrame:
        """For each model and each value of `by`, whose columns have a NUL before their names."""
        raise NotImplementedError

    def scores(self, by: str | Sequence[str] = ()) -> pl.DataFrame:
        """A row for each model and each value of `by`: horizon, cutoff, class, abc, promoted, or a key or attribute."""
        summed = self.sums(names(by))
        inner = [name for name in summed.columns if name.startswith("\0")]
        table = score(summed.sort(inner, maintain_order=True) if inner else summed, [*inner, "model"])
        return table.rename({name: name[1:] + "_" * (name[1:] in table.columns) for name in inner})

    def attribution(self) -> pl.DataFrame:
        """Where error and bias come from, the largest bias first. `excess` is forecast less sales, in units."""
        tables = []
        for name in self.splits:
            summed = self.sums([name]).rename({f"\0{name}": "group"})
            if name == "horizon":  # in four stretches, to be of a size with the other groups
                last = int(summed["group"].to_numpy().max())
                width = -(-last // 4)
                first = (pl.col("group") - 1) // width * width + 1
                summed = summed.with_columns(group=pl.format("{} to {}", first, (first + width - 1).clip(None, last)))
            if summed["group"].n_unique() > 1:
                share, error_share = (pl.col(column) / pl.sum(column).over("model") for column in ("sales", "error"))
                summed = added_up(summed.cast({"group": pl.String}), ["model", "group"]).with_columns(
                    by=pl.lit(name), share=share, error_share=error_share, bias=pl.col("excess") / pl.col("sales")
                )
                tables.append(summed.select(ATTRIBUTION.names()))
        order = pl.col("model").replace_strict({name: n for n, name in enumerate(self.sums([])["model"])})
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

    def __repr__(self) -> str:
        return repr(self.scores())


@dataclass(frozen=True, repr=False)
class BacktestResult(Scores):
    sales: Sales
    rows: pl.DataFrame  # series are numbered as in the panel
    steps: frozenset[str]
    levels: Sequence[float]
    by: Sequence[str] = ()
    _summed: dict[tuple[str, ...], pl.DataFrame] = field(default_factory=dict, init=False)

    @property
    def name(self) -> str:
        return self.sales.name

    @property
    def notes(self) -> list[Note]:
        return self.sales.notes

    @cached_property
    def classes(self) -> pl.DataFrame:
        """As they were at the first cutoff."""
        history = prepare(
            self.sales.panel,
            0,
            [],
            self.steps,
            int(self.rows["period"].to_numpy().min(initial=self.sales.panel.length)),
        )
        return classify(history, seasonality(history).seasonal)

    def _labels(self, name: str) -> pl.Series:
        """A label for each row."""
        panel, name = self.sales.panel, _dimension(self.sales.panel, name)
        if name in ("horizon", "cutoff", "promoted"):
            return self.rows[name]
        return (panel.series if name in panel.series.columns else self.classes)[name].gather(self.rows["series"])

    @cached_property
    def splits(self) -> Sequence[str]:  # type: ignore[override]
        text = self.sales.panel.series.select(pl.col(pl.String)).columns
        places = [*roles.having(text, "group")[:2], *roles.having(text, "location")[:1]]
        return list(dict.fromkeys(["class", *places, "promoted", "horizon", *self.by]))

    def sums(self, by: Sequence[str]) -> pl.DataFrame:
        if tuple(by) not in self._summed:
            inner = {f"\0{label.name}": label for label in map(self._labels, by)}
            groups = self.rows.with_columns(**inner).group_by(*inner, "model", maintain_order=True)
            self._summed[tuple(by)] = groups.agg(**sums(self.levels))
        return self._summed[tuple(by)]

    @property
    def forecasts(self) -> pl.DataFrame:
        """Every forecast beside what sold."""
        labels = self.sales.panel.rows(self.rows["series"].to_numpy(), self.rows["period"].to_numpy())
        ours = self.rows.select("model", "cutoff", "horizon", "actual", "mean", *map(column_of, self.levels))
        return labels.hstack(ours.rename(lambda name: name + "_" * (name in labels.columns)))


def _dimension(panel: Panel, name: str) -> str:
    choices = list(dict.fromkeys(["horizon", "cutoff", "class", "abc", "promoted", *panel.series.columns]))
    if not (found := roles.same_header(name, choices)):
        raise unknown("key or attribute", name, choices)
    return found


@job
def backtest(
    sales: Source, *, progress: Progress = silent, **options: Unpack[BacktestOptions]
) -> "BacktestResult | BlockScores":
    """Score models on the history itself. The options are those of `forestock backtest --help`, with _ for -."""
    options = parse_options(options, BacktestOptions)
    check_numbers(options)
    check_outputs(sales, options)
    models = compared(options)
    progress("Reading", 0)
    result: BacktestResult | BlockScores
    if isinstance(read := read_or_run("backtest", sales, options, progress), Sales):
        by, horizon, cuts = windows_of(read, options)
        result = run(read, models, horizon, cuts, options, progress, by)
        if "forecasts" in options:
            write_table(result.forecasts, options["forecasts"])
        write_changes(read.notes, options)
        if "report" in options:
            from forestock.views.backtest import write_report

            write_report(result, options["report"])
    else:
        result = cast("BlockScores", read)
    if "out" in options:
        write_table(result.table, options["out"])
    if "attribution" in options:
        write_table(result.attribution(), options["attribution"])
    return result


def windows_of(read: Sales, options: BacktestOptions) -> tuple[list[str], int, list[int]]:
    """What to score by, the horizon and the cutoffs."""
    by = [_dimension(read.panel, name) for name in names(options.get("by"))]
    horizon = horizon_of(read.panel, options, read.notes)
    cuts = cutoffs(read.panel, horizon, options.get("windows"))
    shown = ", ".join(read.panel.calendar.show(cut - 1) for cut in cuts)
    read.notes.append(Note("windows", f"{count(len(cuts), 'cutoff')}: {shown}.", "--windows"))
    return by, horizon, cuts


def compared(options: BacktestOptions) -> list[str]:
    """Each model in each scope that it has and, given vectors, once more without them."""
    models = []
    for name in names(options.get("models")) or ["default"]:
        model = lookup(name := choose(name, options.get("preset") if name.startswith("default") else None), options)
        scopes = names(options.get("scope")) * isinstance(model, Unified) or ["all"]
        uses_graph = "graph" in options and (isinstance(model, Unified) or "graph" in getattr(model, "parts", ()))
        models += [choose(name, None, scope) + twin for scope in scopes for twin in ("", "+no-graph")[: 1 + uses_graph]]
    check_heeded(models, options)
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

    def fit(name: str, _: int, history: Panel) -> Fitted:
        return chosen[name].fit(history, options.get("seed", 0))

    rows = replay(read.panel, list(chosen), fit, horizon, cuts, levels, steps(options), progress)
    check_known(len(rows), read.name)
    return BacktestResult(read, rows, steps(options), levels, by)


def check_known(rows: int, name: str) -> None:
    if not rows:
        raise InputError("No sales are known after the cutoffs.", "Use more --windows or a longer --horizon.", name)
