"""A finished backtest. Its rows stay in their partitions, and every score is made from their sums."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import polars as pl

from forestock.arrays import Ints
from forestock.demand.diagnosis.describe import with_grades
from forestock.demand.panel import Panel
from forestock.demand.reading import Sales
from forestock.messages import Note, unknown
from forestock.options import Names, names
from forestock.pipeline.joining import join_frames
from forestock.pipeline.result import Result
from forestock.scale.kept import Kept
from forestock.scores import added_up, column_of, r_squared, score, sums, with_r_squared
from forestock.tables import roles

OF_EACH_ROW = ("horizon", "cutoff", "promoted")
OF_EACH_CLASS = ("class", "abc")
GROUP = "\0"  # before the name of a column that rows are grouped by, which could clash with ours
ATTRIBUTION = pl.Schema(
    dict.fromkeys(("model", "by", "group"), pl.String())
    | dict.fromkeys(("share", "error_share", "bias", "excess"), pl.Float64())
)


@dataclass(frozen=True)
class PartitionBacktest:
    rows: Callable[[], pl.DataFrame]  # for each model, cutoff, series and period whose demand is known
    length: int
    series: Callable[[], pl.DataFrame]  # the keys and attributes; the rows number them
    classes: Callable[[], pl.DataFrame]  # as they were at the first cutoff
    notes: list[Note]


def find_dimension(panel: Panel, name: str) -> str:
    """What scores can be split by, as we spell it."""
    choices = list(dict.fromkeys(["horizon", "cutoff", *OF_EACH_CLASS, "promoted", *panel.series.columns]))
    if not (found := roles.same_header(name, choices)):
        raise unknown("key or attribute", name, choices)
    return found


@dataclass(frozen=True, repr=False)
class BacktestResult(Result):
    name: str  # of the sales
    notes: list[Note]
    outline: Panel  # the series and the calendar
    parts: list[Kept[PartitionBacktest]]
    rows: list[Ints]  # each part's series in the outline
    levels: Sequence[float]  # of the quantiles
    by: Sequence[str]
    sales: Sales | None  # if they are held whole
    by_level: pl.DataFrame | None = None  # the scores of each of --levels, and of the series as reconciled
    _summed: dict[tuple[str, ...], pl.DataFrame] = field(default_factory=dict)
    _r_squared: dict[tuple[str, ...], pl.DataFrame] = field(default_factory=dict)

    def scores(self, by: Names = ()) -> pl.DataFrame:
        """A row for each model and each value of `by`: horizon, cutoff, class, abc, promoted, or a key or attribute."""
        summed = self._sums(names(by))
        groups = [name for name in summed.columns if name.startswith(GROUP)]
        table = score(summed.sort(groups, maintain_order=True) if groups else summed, [*groups, "model"])
        table = with_r_squared(table, self._median_r_squared(names(by)), [*groups, "model"])
        return table.rename({name: _beside(name.removeprefix(GROUP), table.columns) for name in groups})

    @property
    def table(self) -> pl.DataFrame:
        """The overall scores, then those by horizon, --by and --levels, named in the columns `by` and `group`."""
        parts = [self.scores().select(pl.lit("all").alias("by"), pl.lit(None, pl.String).alias("group"), pl.all())]
        for name in dict.fromkeys(["horizon", *self.by]):
            part = self.scores([name])
            group = pl.first().cast(pl.String).alias("group")
            parts.append(part.select(pl.lit(name).alias("by"), group, *part.columns[1:]))
        if self.by_level is not None:
            parts.append(self.by_level.select(pl.lit("level").alias("by"), pl.all()).rename({"level": "group"}))
        return pl.concat(parts)

    def attribution(self) -> pl.DataFrame:
        """Where error and bias come from, the largest bias first. `excess` is forecast less sales, in units."""
        tables = [ATTRIBUTION.to_frame()]
        for name in self._sources_of_error():
            summed = self._sums([name]).rename({GROUP + name: "group"})
            if name == "horizon":
                summed = summed.with_columns(group=_in_four_stretches(summed["group"]))
            if summed["group"].n_unique() > 1:
                summed = added_up(summed.cast({"group": pl.String}), ["model", "group"]).with_columns(
                    by=pl.lit(name),
                    share=pl.col("sales") / pl.sum("sales").over("model"),
                    error_share=pl.col("error") / pl.sum("error").over("model"),
                    bias=pl.col("excess") / pl.col("sales"),
                )
                tables.append(summed.select(ATTRIBUTION.names()))
        model_order = pl.col("model").replace_strict({name: n for n, name in enumerate(self._sums([])["model"])})
        return pl.concat(tables).sort(model_order, -pl.col("excess").abs(), "by", "group")

    @property
    def forecasts(self) -> pl.DataFrame:
        """Every forecast beside what sold."""
        return pl.concat([task() for task in self.forecast_tasks()])

    def forecast_tasks(self) -> list[partial[pl.DataFrame]]:
        blank = Panel(pl.DataFrame(), self.outline.keys, self.outline.calendar, self.outline.sales[:0])
        return [partial(_labelled_rows, part, blank, self.levels) for part in self.parts]

    def totals_by_period(self) -> pl.DataFrame:
        """Over all series: the `actual` and the `mean` of each model and period, with its cutoff."""
        groups = "model", "cutoff", "period"
        totals = pl.col("actual", "mean").sum()
        parts = [part.open().rows().group_by(groups, maintain_order=True).agg(totals) for part in self.parts]
        return pl.concat(parts).group_by(groups, maintain_order=True).agg(totals).sort("period", maintain_order=True)

    def pinned(self) -> BacktestResult:
        """In a form that outlives the job's folder."""
        return replace(self, parts=[part.pinned() for part in self.parts])

    def __repr__(self) -> str:
        return repr(self.scores())

    def _sources_of_error(self) -> list[str]:
        text = self.outline.series.select(pl.col(pl.String)).columns
        places = [*roles.having(text, "group")[:2], *roles.having(text, "location")[:1]]
        return list(dict.fromkeys(["class", *places, "promoted", "horizon", *self.by]))

    @cached_property
    def _classes(self) -> pl.DataFrame:
        return with_grades(join_frames([part.open().classes() for part in self.parts], self.rows))

    def _sums(self, by: Sequence[str]) -> pl.DataFrame:
        """For each model and each value of `by`."""
        dimensions = tuple(find_dimension(self.outline, name) for name in by)
        if dimensions not in self._summed:
            groups = [*(GROUP + name for name in dimensions), "model"]
            parts = [
                rows.group_by(groups, maintain_order=True).agg(**sums(self.levels))
                for rows in self._rows_with(dimensions)
            ]
            self._summed[dimensions] = added_up(pl.concat(parts), groups) if len(parts) > 1 else parts[0]
        return self._summed[dimensions]

    def _median_r_squared(self, by: Sequence[str]) -> pl.DataFrame:
        """For each model and each value of `by`: that of the median series."""
        dimensions = tuple(find_dimension(self.outline, name) for name in by)
        if dimensions not in self._r_squared:
            groups = [*(GROUP + name for name in dimensions), "model"]
            of_each_series = [
                rows.group_by(*groups, "series").agg(r2=r_squared()).drop_nulls("r2")
                for rows in self._rows_with(dimensions)
            ]
            self._r_squared[dimensions] = pl.concat(of_each_series).group_by(groups).agg(pl.median("r2"))
        return self._r_squared[dimensions]

    def _rows_with(self, dimensions: Sequence[str]) -> Iterator[pl.DataFrame]:
        """Each partition's rows, with a column of labels for each dimension."""
        for part, series in zip(self.parts, self.rows, strict=True):
            rows = part.open().rows()
            yield rows.with_columns(self._labels(name, rows, series).alias(GROUP + name) for name in dimensions)

    def _labels(self, name: str, rows: pl.DataFrame, series: Ints) -> pl.Series:
        """A label for each of a partition's rows."""
        if name in OF_EACH_ROW:
            return rows[name]
        described = self.outline.series if name in self.outline.series.columns else self._classes
        return described[name].gather(series).gather(rows["series"])


def _beside(name: str, taken: Sequence[str]) -> str:
    return f"{name}_" if name in taken else name


def _in_four_stretches(steps: pl.Series) -> pl.Expr:
    """Such as "8 to 14", so that the groups are of a size with the others."""
    last = int(steps.to_numpy().max())
    width = -(-last // 4)
    first = (pl.col(steps.name) - 1) // width * width + 1
    return pl.format("{} to {}", first, (first + width - 1).clip(None, last))


def _labelled_rows(part: Kept[PartitionBacktest], blank: Panel, levels: Sequence[float]) -> pl.DataFrame:
    opened = part.open()
    rows = opened.rows()
    labels = replace(blank, series=opened.series()).rows(rows["series"].to_numpy(), rows["period"].to_numpy())
    ours = rows.select("model", "cutoff", "horizon", "actual", "mean", *map(column_of, levels))
    return labels.hstack(ours.rename(lambda name: _beside(name, labels.columns)))
