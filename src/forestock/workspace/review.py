"""A new run looks back: how the run before it did against what then sold, and why the forecast has moved since.

A run is scored on the periods for which it was the current one. So each period is scored once, and a new run
adds to the scores that it inherits.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, divide, filled
from forestock.demand.panel import Panel
from forestock.scores import point_scores, range_scores
from forestock.stored import mapped
from forestock.workspace.override_scores import without_each
from forestock.workspace.overrides import Override, apply_overrides, steps_between
from forestock.workspace.runs import Run
from forestock.workspace.scopes import rows_in

RANGE = (0.1, 0.9)
STREAK = 3  # runs in a row that missed on the same side
TOO_HIGH = 1.05  # times the sales, above which a forecast has missed
TOO_LOW = 0.95
BIG_CHANGE = 0.2  # of the earlier forecast
NEW = "new series"
FORECASTS = ("forecast", "overridden", "naive")  # the model's own, with the overrides, and seasonal naive


def _schema(labels: dict[str, Any], *numbers: str) -> pl.Schema:
    return pl.Schema(labels | dict.fromkeys(numbers, pl.Float64))


TABLES = {
    # The errors are wMAPE, series by series; the money is the error that overrides took away.
    "scores": _schema(
        {"run": pl.Int64, "first": pl.String, "last": pl.String}, "actual", *FORECASTS, "bias", "coverage", "money"
    ),
    "totals": _schema({"date": pl.String}, "actual", *FORECASTS),
    # Sums of absolute errors without that one override and with it, and the money by which the second is the smaller.
    "value_added": _schema({"override": pl.Int64, "run": pl.Int64}, "actual", "forecast", "overridden", "money"),
}
EXCEPTIONS = _schema({"series": pl.Int64, "kind": pl.String}, "money", "units", "share")


@dataclass(frozen=True)
class Review:
    tables: dict[str, pl.DataFrame]  # those of TABLES, for all runs so far
    misses: Floats  # series by the last STREAK runs by 2: the forecast and the sales of an average period
    periods: int  # that were scored just now


@dataclass(frozen=True)
class Comparison:
    """An earlier run's forecasts beside what then sold. Matrices are its series by the periods that are scored."""

    run: Run
    dates: list[str]
    actual: Floats  # NaN where sales are unknown or were sold out
    known: Bools
    means: dict[str, Floats]  # for each of FORECASTS
    error_untouched: Floats  # absolute, and 0 where sales are not known
    error_overridden: Floats

    def sum_known(self, matrix: Floats, axis: int, dtype: type | None = None) -> Floats:
        return np.asarray(np.where(self.known, matrix, 0).sum(axis, dtype=dtype))


def start_in(earlier: Run, panel: Panel) -> int | None:
    """The period at which an earlier run's forecast begins, if it is of the same kind of series and periods."""
    period = int(panel.calendar.index(np.array([earlier.begins]))[0])
    same_keys = set(earlier.history.keys) == set(panel.keys)
    same_grain = earlier.history.calendar.every == panel.calendar.every
    lines_up = panel.calendar.starts(period) == earlier.begins
    return period if same_keys and same_grain and lines_up else None


def review(last: Run | None, earlier: Run | None, read: Panel, overrides: Sequence[Override]) -> Review:
    """The `last` run's scores, with those of an `earlier` one that began before the sales in `read` end.

    Of `read` it uses the keys, the calendar, and `sales` and `sold_out` over the periods that are scored.
    """
    tables = {name: last.table(name) if last else schema.to_frame() for name, schema in TABLES.items()}
    misses = np.full((len(read), STREAK, 2), np.nan, np.float32)
    if earlier is None:
        return Review(tables, misses, 0)

    earlier_row = rows_in(earlier.history, read)
    comparison = _compare(earlier, read, earlier_row, overrides)
    if _adds_to(tables["scores"], comparison):
        tables = _with_scores(tables, comparison, overrides)
    in_both = earlier_row >= 0
    misses[in_both] = _with_latest_misses(comparison)[earlier_row[in_both]]
    return Review(tables, misses, len(comparison.dates))


def _adds_to(scores: pl.DataFrame, comparison: Comparison) -> bool:
    """Not if another run is scored on these or later periods, or this one on more, as after an older export."""
    first, last = comparison.dates[0], comparison.dates[-1]
    is_own = pl.col("run") == comparison.run.number
    return scores.filter((~is_own & (pl.col("last") >= first)) | (is_own & (pl.col("last") > last))).is_empty()


def _with_scores(
    tables: dict[str, pl.DataFrame], comparison: Comparison, overrides: Sequence[Override]
) -> dict[str, pl.DataFrame]:
    """In place of those that the same run had, since sales may have been restated."""
    of_others = pl.col("run") != comparison.run.number
    on_other_dates = ~pl.col("date").is_in(comparison.dates)

    def joined(name: str, kept: pl.Expr, new_rows: Any) -> pl.DataFrame:
        return pl.concat([tables[name].filter(kept), pl.DataFrame(new_rows, TABLES[name])])

    return {
        "scores": joined("scores", of_others, _score_run(comparison)).sort("first"),
        "totals": joined("totals", on_other_dates, _total_by_date(comparison)).sort("date"),
        "value_added": joined("value_added", of_others, _score_overrides(comparison, overrides)),
    }


def _compare(earlier: Run, read: Panel, earlier_row: Ints, overrides: Sequence[Override]) -> Comparison:
    start = start_in(earlier, read) or 0
    steps = min(read.length - start, earlier.history.horizon)
    periods = slice(start, start + steps)
    in_both = earlier_row >= 0

    # The history may be larger than memory, so only these periods are ever copied.
    sales = read.sales[in_both, periods]
    if read.sold_out is not None:
        sales = np.where(read.sold_out[in_both, periods], np.nan, sales)
    actual = np.full((len(earlier.history), steps), np.nan, np.float32)
    actual[earlier_row[in_both]] = sales

    untouched = earlier.demand.mean
    overridden = apply_overrides(untouched, overrides, earlier.index) if overrides else untouched
    means = {
        "forecast": untouched[:, :steps],
        "overridden": overridden[:, :steps],
        "naive": earlier.facts["naive"][:, :steps],
    }
    return Comparison(
        run=earlier,
        dates=[read.calendar.show(start + step) for step in range(steps)],
        actual=actual,
        known=~np.isnan(actual),
        means=means,
        error_untouched=filled(np.abs(means["forecast"] - actual)),
        error_overridden=filled(np.abs(means["overridden"] - actual)),
    )


def _score_run(comparison: Comparison) -> list[dict[str, Any]]:
    """The run's row of the scores, or none if nothing sold."""
    run, known, dates = comparison.run, comparison.known, comparison.dates
    low, high = run.demand.between(0, len(dates)).quantiles(RANGE)[known].T
    sold = pl.DataFrame({"actual": comparison.actual[known].astype(float), "p10": low, "p90": high})
    scores = {"run": run.number, "first": dates[0], "last": dates[-1], "actual": sold["actual"].sum()}
    if not scores["actual"]:
        return []

    for name, mean in comparison.means.items():
        beside_mean = sold.with_columns(mean=mean[known].astype(float))
        scores[name] = beside_mean.select(point_scores()["wmape"]).item()
        if name == "forecast":
            scores["bias"] = beside_mean.select(point_scores()["bias"]).item()
            scores["coverage"] = beside_mean.select(range_scores(RANGE)["coverage"]).item()
    units_saved = (comparison.error_untouched - comparison.error_overridden).sum(1, dtype=float)
    scores["money"] = units_saved @ run.facts["price"]
    return [scores]


def _total_by_date(comparison: Comparison) -> dict[str, Any]:
    matrices = {"actual": comparison.actual, **comparison.means}
    totals = {name: comparison.sum_known(matrix, axis=0, dtype=float) for name, matrix in matrices.items()}
    return {"date": comparison.dates, **totals}


def _score_overrides(comparison: Comparison, overrides: Sequence[Override]) -> list[dict[str, float]]:
    """A row for each override that covers a known sale: the error on its cells without it, and with it."""
    run = comparison.run
    rows = []
    for override, members, without in without_each(run.demand.mean, overrides, run.index):
        steps = steps_between(run.history, override.start, override.end)
        if not comparison.known[members, steps].any():
            continue
        actual = comparison.actual[members, steps]
        error_without = filled(np.abs(without[:, : len(comparison.dates)][:, steps] - actual))
        error_with = comparison.error_overridden[members, steps]
        row = {
            "override": override.id,
            "run": run.number,
            "actual": float(np.nansum(actual, dtype=float)),
            "forecast": float(error_without.sum(dtype=float)),
            "overridden": float(error_with.sum(dtype=float)),
            "money": float((error_without - error_with).sum(1, dtype=float) @ run.facts["price"][members]),
        }
        rows.append(row)
    return rows


def _with_latest_misses(comparison: Comparison) -> Floats:
    """The earlier run's `misses`, with the oldest dropped and its own added."""
    known_periods = comparison.known.sum(1)
    forecast = divide(comparison.sum_known(comparison.means["overridden"], axis=1), known_periods)
    sold = divide(comparison.sum_known(comparison.actual, axis=1), known_periods)
    latest = np.stack([forecast, sold], axis=1)
    return np.concatenate([comparison.run.facts["misses"][:, 1:], latest[:, None]], axis=1)


def value_added(run: Run) -> dict[str, Any] | None:
    """The `money` that overrides saved, and the error of the `forecast` and the `overridden` one, over all scored runs.

    Each series and period counts once, however many overrides touched it. It is None until an override is scored.
    """
    if run.table("value_added").is_empty():
        return None
    errors = {name: (pl.col(name) * pl.col("actual")).sum() / pl.sum("actual") for name in ("forecast", "overridden")}
    return run.table("scores").select(pl.sum("money"), **errors).row(0, named=True)


def movement(earlier: Run | None, history: Panel, parts: dict[str, Floats]) -> dict[str, Any]:
    """The facts on how the forecast has moved, over the periods that it shares with an earlier run's.

    `against` is that run's number, or None if they share no period. `earlier` is its forecast, series by shared
    periods, and `is_new` marks the series that it lacks. `moved` is series by the parts that `moved_parts` names.
    """
    start = None if earlier is None else start_in(earlier, history)
    if earlier is None or start is None:
        return {"against": None}
    elapsed = history.length - start
    if not 0 <= elapsed < earlier.history.horizon:
        return {"against": None}
    steps = min(earlier.history.horizon - elapsed, history.horizon)
    earlier_row = rows_in(earlier.history, history)
    in_both = earlier_row >= 0

    def aligned(earlier_matrix: Floats) -> Floats:
        """Today's series by the shared periods, with zeros for a new series."""
        return np.asarray(earlier_matrix[earlier_row, elapsed : elapsed + steps] * in_both[:, None])

    earlier_parts = mapped.read(earlier.folder / "parts", dict[str, Floats])
    then = {name: aligned(values).sum(1) for name, values in earlier_parts.items()}
    now = {name: values[:, :steps].sum(1) for name, values in parts.items()}
    moved = {name: now.get(name, 0) * in_both - then.get(name, 0) for name in now | then}
    moved[NEW] = sum(now.values()) * ~in_both
    return {
        "against": earlier.number,
        "earlier": aligned(earlier.demand.mean),
        "is_new": ~in_both,
        "moved_parts": list(moved),
        "moved": np.stack(list(moved.values()), axis=1).astype(np.float32),
    }


def exceptions_of(kind: str, series: Ints, units: Floats, share: Floats, price: Floats) -> pl.DataFrame:
    """Rows of EXCEPTIONS. `units` and `share` have a value for each of `series`, and `price` for all of the run's."""
    columns = {
        "series": series,
        "kind": [kind] * len(series),
        "money": np.abs(units) * price[series],
        "units": units,
        "share": share,
    }
    return pl.DataFrame(columns, EXCEPTIONS, nan_to_null=True)


def forecast_exceptions(mean: Floats, facts: dict[str, Any]) -> pl.DataFrame:
    """Persistent bias and big changes in `mean`, series by horizon. Both must be more than a slow seller's chance."""
    bias = _persistent_bias(facts, horizon=mean.shape[1])
    return pl.concat([bias, _big_changes(mean, facts)]) if facts["against"] else bias


def _persistent_bias(facts: dict[str, Any], horizon: int) -> pl.DataFrame:
    forecast, actual = np.moveaxis(facts["misses"], 2, 0)  # each is series by runs
    excess = (forecast - actual).mean(1)
    sold = actual.mean(1)
    one_sided = (forecast > TOO_HIGH * actual).all(1) | (forecast < TOO_LOW * actual).all(1)
    # By chance alone, the variance of a period's sales is about their mean. The squared miss must be thrice that.
    variance = np.maximum(sold, forecast.mean(1))
    beyond_chance = excess**2 * STREAK * facts["scored"] > 3 * variance
    biased = np.flatnonzero(one_sided & beyond_chance)
    return exceptions_of("bias", biased, excess[biased] * horizon, divide(excess, sold)[biased], facts["price"])


def _big_changes(mean: Floats, facts: dict[str, Any]) -> pl.DataFrame:
    shared_periods = facts["earlier"].shape[1]
    then = facts["earlier"].sum(1)
    change = mean[:, :shared_periods].sum(1) - then
    by_chance = 2 * np.sqrt(np.maximum(then, 1))  # two standard deviations of a count
    is_big = np.abs(change) > np.maximum(BIG_CHANGE * then, by_chance)
    moved = np.flatnonzero(is_big & ~facts["is_new"])
    return exceptions_of("change", moved, change[moved], divide(change[moved], then[moved]), facts["price"])
