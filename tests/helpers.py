"""Small synthetic sales, and ways to look at results."""

from contextlib import contextmanager
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from forestock.scale import layout

START = date(2022, 1, 3)  # a Monday
DECILES = [f"p{level}" for level in range(10, 100, 10)]


def days(length, start=START, every="1d"):
    steps = pl.int_range(length, eager=True) * int(every[0])
    return pl.select(pl.lit(start).dt.offset_by(steps.cast(pl.String) + every[1:]).alias("date")).to_series()


def day(number, start=START):
    return start + timedelta(number)


def sales_of(series, start=START, every="1d", **more):
    """A tidy table from {name: values} or from rows of values. Shorter series end on the last date too."""
    if not isinstance(series, dict):
        series = {f"item {number:03}": values for number, values in enumerate(np.atleast_2d(series))}
    dates = days(max(map(len, series.values())), start, every)
    frame = pl.concat(
        pl.DataFrame({"product": name, "date": dates.tail(len(values)), "quantity": np.asarray(values, float)})
        for name, values in series.items()
    )
    return frame.with_columns(pl.Series(name, np.ravel(values)) for name, values in more.items())


def poisson(rate, *shape, seed=0):
    return np.random.default_rng(seed).poisson(rate, shape or None).astype(float)


def of(result, product, column="mean"):
    table = result if isinstance(result, pl.DataFrame) else result.table
    return table.filter(product=product)[column].to_numpy()


def said(result, topic=None):
    return "\n".join(str(note) for note in result.notes if topic in (None, note.topic))


def as_read(result):
    """The sales that a job read, as {(keys..., date): quantity}."""
    panel = result.sales.panel
    cells = np.nonzero(panel.sales == panel.sales)
    return {row[:-1]: round(row[-1], 2) for row in panel.rows(*cells, quantity=panel.sales[cells]).rows()}


def hours(length, start=datetime(2024, 1, 1)):
    return days(length, start, "1h")


def till_log(length=60, seed=0):
    random, lines = np.random.default_rng(seed), 80 * length
    seconds = np.sort(random.integers(0, length, lines) * 86_400 + random.integers(8 * 3600, 20 * 3600, lines))
    columns = {"Receipt No": np.arange(lines), "Time": np.datetime64("2022-01-03", "us") + seconds.astype("m8[s]")}
    columns |= {"Store": random.choice([1, 2], lines), "Item": random.choice(["tea", "milk"], lines)}
    return pl.DataFrame(
        columns | {"Paid by": random.choice(["cash", "card"], lines), "Qty": random.integers(1, 4, lines)}
    )


@contextmanager
def in_small_blocks(whole=30_000, block=25_000):
    """Jobs of more than `whole` cells go in partitions of about `block`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(layout, "WHOLE", whole)
        patch.setattr(layout, "BLOCK", block)
        yield


def held_whole():
    return in_small_blocks(whole=10**9)
