"""From the partitions' arrays, forecasts and panels to those of the whole. `rows` are each part's places in it."""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import DTypeLike, NDArray

from forestock.arrays import Floats, Ints, filled
from forestock.demand.distribution import Forecast
from forestock.demand.panel import Driver, Panel
from forestock.orders.items import Columns

Allocate = Callable[[tuple[int, ...], DTypeLike], NDArray[Any]]


def join_arrays(parts: Sequence[NDArray[Any]], rows: Sequence[Ints], allocate: Allocate = np.empty) -> NDArray[Any]:
    if _is_whole(rows):
        return parts[0]
    whole = allocate((sum(map(len, rows)), *parts[0].shape[1:]), np.result_type(*{part.dtype for part in parts}))
    for part, places in zip(parts, rows, strict=True):
        whole[places] = part
    return whole


def _is_whole(rows: Sequence[Ints]) -> bool:
    return len(rows) == 1 and bool((np.diff(rows[0]) > 0).all())


def join_named(parts: Sequence[dict[str, Floats]], rows: Sequence[Ints], allocate: Allocate) -> dict[str, Floats]:
    """A part that lacks a name has zeros."""
    whole = {}
    for name, like in {name: values for part in parts for name, values in part.items()}.items():
        nothing = np.zeros((1, *like.shape[1:]), like.dtype)
        whole[name] = join_arrays([part.get(name, nothing) for part in parts], rows, allocate)
    return whole


def join_frames(parts: Sequence[pl.DataFrame], rows: Sequence[Ints]) -> pl.DataFrame:
    if _is_whole(rows):
        return parts[0]
    return pl.concat(parts, how="diagonal_relaxed")[np.argsort(np.concatenate(rows))]


def join_columns[Table: Columns](parts: Sequence[Table], rows: Sequence[Ints]) -> Table:
    names = [field.name for field in fields(parts[0])]
    return replace(parts[0], **{name: join_arrays([getattr(part, name) for part in parts], rows) for name in names})


def join_forecasts(parts: Sequence[Forecast], rows: Sequence[Ints], allocate: Allocate = np.empty) -> Forecast:
    """One model has made them all, so their errors persist alike."""
    if _is_whole(rows):
        return parts[0]
    return replace(
        parts[0],
        mean=join_arrays([part.mean for part in parts], rows),
        grid=join_arrays([part.grid for part in parts], rows, allocate),
        whole=join_arrays([part.whole for part in parts], rows),
        lasting=join_arrays([part.lasting for part in parts], rows),
        fading=join_arrays([part.fading for part in parts], rows),
        adjustments=join_named([part.adjustments for part in parts], rows, np.empty),
    )


def join_panels(parts: Sequence[Panel], rows: Sequence[Ints], allocate: Allocate) -> Panel:
    if _is_whole(rows):
        return parts[0]

    def optional(matrices: list[Any], otherwise: Callable[[Panel], Any]) -> Any:
        if all(matrix is None for matrix in matrices):
            return None
        given = [otherwise(part) if one is None else one for part, one in zip(parts, matrices, strict=True)]
        return join_arrays(given, rows, allocate)

    def never(part: Panel) -> Any:
        return np.zeros((1, part.length + part.horizon), bool)

    first = parts[0]
    shared_drivers = [name for name in first.drivers if all(name in part.drivers for part in parts)]
    return replace(
        first,
        series=join_frames([part.series for part in parts], rows),
        sales=join_arrays([part.sales for part in parts], rows, allocate),
        drivers={name: _join_driver([part.drivers[name] for part in parts], rows, allocate) for name in shared_drivers},
        whole=optional([part.whole for part in parts], lambda part: part.whole_units),
        sold_out=optional([part.sold_out for part in parts], lambda part: np.zeros((1, part.length), bool)),
        closed=optional([part.closed for part in parts], never),
        unplanned=optional([part.unplanned for part in parts], never),
        lines=optional([part.lines for part in parts], lambda part: np.ones((1, part.length), np.float32)),
        largest=optional([part.largest for part in parts], lambda part: part.sales),
        smoothed=optional([part.smoothed for part in parts], lambda part: part.sales),
    )


def _join_driver(parts: Sequence[Driver], rows: Sequence[Ints], allocate: Allocate) -> Driver:
    labels = tuple(dict.fromkeys(label for part in parts for label in part.labels))
    starts = np.cumsum([0, *(len(part.values) for part in parts)])
    values = allocate((int(starts[-1]), parts[0].values.shape[1]), np.float32)
    for part, start, stop in zip(parts, starts, starts[1:], strict=False):
        values[start:stop] = _relabelled(part, labels) if part.labels else part.values
    row = join_arrays([part.row + start for part, start in zip(parts, starts, strict=False)], rows)
    return replace(parts[0], values=values, row=row, labels=labels)


def _relabelled(driver: Driver, labels: tuple[str, ...]) -> Floats:
    """Its values as indexes into these labels."""
    codes = np.array([*map(labels.index, driver.labels), np.nan], np.float32)
    return np.asarray(codes.take(filled(driver.values, -1).astype(int)))
