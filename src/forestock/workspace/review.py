"""A new run looks back: how the run before it did against what then sold, and why the forecast has moved since.

A run is scored on the periods for which it was the current one. So each period is scored once, and a new run
adds to the scores that it inherits.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints, divide, filled
from forestock.demand.panel import Panel
from forestock.scores import point_scores, range_scores
from forestock.stored import mapped
from forestock.workspace.overrides import Override, applied, cells
from forestock.workspace.runs import Run
from forestock.workspace.scopes import rows_in

RANGE = (0.1, 0.9)
STREAK = 3  # runs in a row that missed on the same side
NEW = "new series"
FORECASTS = ("forecast", "overridden", "naive")


def _schema(labels: dict[str, Any], *numbers: str) -> pl.Schema:
    return pl.Schema(labels | dict.fromkeys(numbers, pl.Float64))


TABLES = {
    # The errors are wMAPE, series by series; the money is the error that overrides took away.
    "scores": _schema(
        {"run": pl.Int64, "first": pl.String, "last": pl.String}, "actual", *FORECASTS, "bias", "coverage", "money"
    ),
    "totals": _schema({"date": pl.String}, "actual", *FORECASTS),
    # Sums of absolute errors, and the money by which the second is the smaller.
    "value_added": _schema({"override": pl.Int64, "run": pl.Int64}, "actual", "forecast", "overridden", "money"),
}
EXCEPTIONS = _schema({"series": pl.Int64, "kind": pl.String}, "money", "units", "share")


@dataclass(frozen=True)
class Review:
    tables: dict[str, pl.DataFrame]
    misses: Floats  # series by the last few runs by forecast and actual, a period each
    periods: int  # that were scored just now


def start_in(earlier: Run, panel: Panel) -> int | None:
    """The period at which an earlier run's forecast begins, if it is of the same kind of series and periods."""
    period = int(panel.calendar.index(np.array([earlier.begins]))[0])
    alike = earlier.history.calendar.every == panel.calendar.every and set(earlier.history.keys) == set(panel.keys)
    return period if alike and panel.calendar.starts(period) == earlier.begins else None


def review(earlier: Run | None, read: Panel, overrides: Sequence[Override]) -> Review:
    """`earlier` began before these sales end."""
    misses = np.full((len(read), STREAK, 2), np.nan, np.float32)
    if earlier is None:
        return Review({name: schema.to_frame() for name, schema in TABLES.items()}, misses, 0)
    start, row = start_in(earlier, read) or 0, rows_in(earlier.history, read)
    steps, kept = min(read.length - start, earlier.history.horizon), row >= 0
    sales = read.sales if read.sold_out is None else np.where(read.sold_out, np.nan, read.sales)
    actual = np.full((len(earlier.history), steps), np.nan, np.float32)
    actual[row[kept]] = sales[kept, start : start + steps]
    known = actual == actual
    final = applied(earlier.demand.mean, overrides, earlier.index)
    means = dict(
        zip(FORECASTS, (one[:, :steps] for one in (earlier.demand.mean, final, earlier.facts["naive"])), strict=True)
    )

    low, high = earlier.demand.between(0, steps).quantiles(RANGE)[known].T
    rows = pl.DataFrame({"actual": actual[known].astype(float), "p10": low, "p90": high})
    scored = {name: rows.with_columns(mean=mean[known].astype(float)) for name, mean in means.items()}
    dates = [read.calendar.show(start + step) for step in range(steps)]
    scores = {"run": earlier.number, "first": dates[0], "last": dates[-1], "actual": rows["actual"].sum()}
    scores |= {name: frame.select(point_scores()["wmape"]).item() for name, frame in scored.items()}
    scores |= (
        scored["forecast"]
        .select(bias=point_scores()["bias"], coverage=range_scores(RANGE)["coverage"])
        .row(0, named=True)
    )
    without, having = (filled(np.abs(means[name] - actual)) for name in FORECASTS[:2])
    scores["money"] = (without - having).sum(1, dtype=float) @ earlier.facts["price"]
    totals = {name: np.where(known, one, 0).sum(0, dtype=float) for name, one in {"actual": actual, **means}.items()}
    added = {
        "scores": [scores] * bool(scores["actual"]),
        "totals": {"date": dates, **totals},
        "value_added": _each_override(earlier, overrides, without, having, actual),
    }
    tables = {name: pl.concat([earlier.table(name), pl.DataFrame(added[name], TABLES[name])]) for name in TABLES}

    latest = [divide(np.where(known, one, 0).sum(1), known.sum(1)) for one in (means["overridden"], actual)]
    misses[kept] = np.concatenate([earlier.facts["misses"][:, 1:], np.stack(latest, 1)[:, None]], 1)[row[kept]]
    return Review(tables, misses, steps)


def _each_override(
    run: Run, overrides: Sequence[Override], without: Floats, having: Floats, actual: Floats
) -> list[dict[str, float]]:
    rows = []
    for override in overrides:
        members, steps, _ = cells(override, run.index)
        sold, before, after = (one[members, steps] for one in (actual, without, having))
        if (sold == sold).any():
            money = (before - after).sum(1, dtype=float) @ run.facts["price"][members]
            sums = (float(np.nansum(one, dtype=float)) for one in (sold, before, after, money))
            rows.append(dict(zip(TABLES["value_added"], (override.id, run.number, *sums), strict=True)))
    return rows


def value_added(run: Run) -> dict[str, Any] | None:
    """Over all scored runs, with each series and period counted once however many overrides touched it."""
    if run.table("value_added").is_empty():
        return None
    scores = run.table("scores")
    errors = {name: (pl.col(name) * pl.col("actual")).sum() / pl.sum("actual") for name in ("forecast", "overridden")}
    return scores.select(pl.sum("money"), **errors).row(0, named=True)


def movement(earlier: Run | None, history: Panel, parts: dict[str, Floats]) -> dict[str, Any]:
    """The earlier forecast, and by how much each part has moved, over the periods that the two share."""
    start = None if earlier is None else start_in(earlier, history)
    if earlier is None or start is None or not 0 <= (skip := history.length - start) < earlier.history.horizon:
        return {"against": None}
    steps, row = min(earlier.history.horizon - skip, history.horizon), rows_in(earlier.history, history)
    then, kept = mapped.read(earlier.folder / "parts", dict[str, Floats]), row >= 0

    def aligned(matrix: Floats) -> Floats:
        return np.asarray(matrix[row, skip : skip + steps] * kept[:, None])

    now = {name: values[:, :steps].sum(1) for name, values in parts.items()}
    moved = {
        name: now.get(name, 0) * kept - (aligned(then[name]).sum(1) if name in then else 0) for name in now | then
    } | {NEW: sum(now.values()) * ~kept}
    return {
        "against": earlier.number,
        "earlier": aligned(earlier.demand.mean),
        "is_new": ~kept,
        "moved_parts": list(moved),
        "moved": np.stack(list(moved.values()), 1).astype(np.float32),
    }


def exceptions_of(kind: str, series: Ints, units: Floats, share: Floats, price: Floats) -> pl.DataFrame:
    columns = {"series": series, "kind": [kind] * len(series), "money": np.abs(units) * price[series]}
    return pl.DataFrame(columns | {"units": units, "share": share}, EXCEPTIONS, nan_to_null=True)


def forecast_exceptions(mean: Floats, facts: dict[str, Any]) -> pl.DataFrame:
    """Big changes and persistent bias. Both must be more than a slow seller's chance."""
    forecast, actual = np.moveaxis(facts["misses"], 2, 0)
    excess, sold = (forecast - actual).mean(1), actual.mean(1)
    one_sided = (forecast > 1.05 * actual).all(1) | (forecast < 0.95 * actual).all(1)
    beyond_chance = excess**2 * STREAK * facts["scored"] > 3 * np.maximum(sold, forecast.mean(1))
    biased = np.flatnonzero(one_sided & beyond_chance)
    share = divide(excess, sold)[biased]
    found = [exceptions_of("bias", biased, excess[biased] * mean.shape[1], share, facts["price"])]
    if facts["against"]:
        then, now = facts["earlier"].sum(1), mean[:, : facts["earlier"].shape[1]].sum(1)
        large = (np.abs(now - then) > np.maximum(0.2 * then, 2 * np.sqrt(np.maximum(then, 1)))) & ~facts["is_new"]
        moved, change = np.flatnonzero(large), (now - then)[large]
        found.append(exceptions_of("change", moved, change, divide(change, then[moved]), facts["price"]))
    return pl.concat(found)
