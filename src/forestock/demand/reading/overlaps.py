"""Files that cover the same days. A later export restates an earlier one, but the files of two tills add up."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, filled
from forestock.demand.reading.spacing import SECONDS_IN_HOUR
from forestock.messages import InputError, Note, Text, count
from forestock.tables import ROW, Table
from forestock.tables.coded import Coded
from forestock.tables.schema import SCHEMA
from forestock.tables.table import PART

MEANINGS = ("restate", "add")
COMPARED = 5000  # lines of an earlier file that are looked for in a later one


@dataclass(frozen=True)
class Span:
    """The times that one file covers, in seconds."""

    first: int
    last: int
    pause: int  # the longest time without a row, beyond the step from one period to the next


@dataclass(frozen=True)
class File:
    """One file's rows, and what each of them holds."""

    name: str
    span: Span
    rows: Ints  # in the whole table
    series: Ints
    times: Ints
    lines: Ints  # alike for rows with one series, time, order number and till
    amounts: Floats

    def rows_within(self, other: File) -> Bools:
        """Its rows that the other file could restate: in that one's span, and of series that it has."""
        is_in_span = (self.times >= other.span.first) & (self.times <= other.span.last)
        return is_in_span & np.isin(self.series, other.series)

    def sum_lines(self, rows: Bools) -> tuple[Ints, Floats]:
        """The distinct lines of these rows in order, and what each sold."""
        lines, place = np.unique(self.lines[rows], return_inverse=True)
        return lines, np.bincount(place, self.amounts[rows], len(lines)).astype(float)


def parts_of(table: Table) -> Ints:
    """The number of the file or sheet that each row came from."""
    return (table.cells[ROW].cast(pl.Int64) // PART).cast(pl.Int32).to_numpy()


def spans_of(times: pl.DataFrame) -> dict[int, Span]:
    """The span of each file, from a table with the columns part and time."""
    ordered = times.select("part", pl.col("time").dt.epoch("s")).unique().drop_nulls().sort("part", "time")
    steps = pl.col("time").diff()
    pause = (steps.max() - steps.min()).fill_null(0)
    spans = ordered.group_by("part").agg(first=pl.min("time"), last=pl.max("time"), pause=pause)
    return {part: Span(first, last, pause) for part, first, last, pause in spans.sort("part").rows()}


def restated_rows(
    table: Table,
    series: Ints,
    stamps: Coded,
    amounts: Floats,
    meaning: str | None,
    spans: dict[int, Span] | None,
    order_column: str | None,
) -> Bools:
    """The rows that a later file restates, given each row's series, time and amount.

    `meaning` is one of MEANINGS, if the user gave it. A partition is given the `spans` of the whole files.
    """
    restated = np.zeros(len(table), bool)
    if meaning == "add":
        return restated
    part = parts_of(table)
    if _series_are_apart(series, part):
        return restated
    times = stamps.values.dt.epoch("s").to_numpy()[stamps.codes]
    if _times_are_apart(times, part):
        return restated
    lines = _identify_lines(table, series, times, order_column)
    if lines.n_unique() == len(lines):
        return restated

    spans = spans or spans_of(pl.DataFrame({"part": part, "time": stamps.spread()}))
    rows_of_part = pl.DataFrame({"part": part}).with_row_index().group_by("part").agg("index").sort("part")
    files = []
    for number, listed_rows in rows_of_part.rows():
        rows = np.array(listed_rows)
        file = File(
            name=table.parts[number],
            span=spans[number],
            rows=rows,
            series=series[rows],
            times=times[rows],
            lines=lines.to_numpy()[rows],
            amounts=filled(amounts[rows]),
        )
        files.append(file)

    any_add_up = False
    for earlier, later in _overlapping_pairs(files):
        shared = earlier.rows_within(later)
        verdict = _judge_overlap(earlier, later, shared, meaning)
        if verdict == "restate":
            restated[earlier.rows[shared]] = True
        elif verdict == "add":
            any_add_up = True

    if restated.any():
        text = Text("{rows} left out, since a later file restates them.", rows=count(restated.sum(), "row"))
        table.notes.append(Note("overlap", text, "--overlap", lambda: table.places(restated)))
    if any_add_up:
        table.notes.append(Note("overlap", Text("Files for the same days add up."), "--overlap"))
    return restated


def _series_are_apart(series: Ints, part: Ints) -> bool:
    """As with a file for each store."""
    part_of_series = np.zeros(int(series.max()) + 1, part.dtype)
    part_of_series[series] = part
    return bool((part_of_series[series] == part).all())


def _times_are_apart(times: Ints, part: Ints) -> bool:
    """As with a file for each day."""
    rows = pl.DataFrame({"part": part, "time": times})
    spans = rows.group_by("part").agg(first=pl.min("time"), last=pl.max("time")).sort("first")
    return bool((spans["first"] > spans["last"].cum_max().shift()).all())


def _identify_lines(table: Table, series: Ints, times: Ints, order_column: str | None) -> pl.Series:
    """A number for each row, shared by those with one series, time, order number and till."""
    columns = SCHEMA["sales"]["till"].among(table.columns)
    if order_column:
        columns = [order_column, *columns]
    lines = pl.DataFrame([series, times, *(table.labels(column).spread() for column in columns)], orient="col")
    return lines.hash_rows().reinterpret(signed=True)


def _overlapping_pairs(files: list[File]) -> Iterator[tuple[File, File]]:
    """The pairs that share days and series, with the later one second.

    An export holds no days after it was made, so the one that reaches further is the later. A file that lies wholly
    inside one that is listed before it is a correction.
    """
    series_in = [set(np.unique(file.series).tolist()) for file in files]
    for (one, its_series), (other, others_series) in combinations(zip(files, series_in, strict=True), 2):
        share_days = one.span.first <= other.span.last and other.span.first <= one.span.last
        if share_days and not its_series.isdisjoint(others_series):
            other_is_later = other.span.last >= one.span.last or other.span.first > one.span.first
            yield (one, other) if other_is_later else (other, one)


def _judge_overlap(earlier: File, later: File, shared: Bools, meaning: str | None) -> str | None:
    """One of MEANINGS, or None if the two files have hardly a line in common. `shared` are rows of the earlier."""
    lines, sold = earlier.sum_lines(shared)
    sample = slice(None, None, len(lines) // COMPARED + 1)
    lines = lines[sample]
    sold = sold[sample]
    later_lines, later_sold = later.sum_lines(np.isin(later.lines, lines))
    recurs = np.isin(lines, later_lines)
    if not recurs.any() or recurs.mean() < 0.25:
        return None
    if meaning:
        return meaning

    is_equal = np.zeros(len(lines), bool)
    is_equal[recurs] = np.isclose(sold[recurs], later_sold)
    sales_are_equal = is_equal[sold != 0]
    # Two tills never sell just the same, unless both sell a constant.
    if len(sales_are_equal) >= 10 and sales_are_equal.mean() > 0.8 and _varies(earlier, shared):
        return "restate"

    one, other = earlier.span, later.span
    ends_apart = max(abs(one.first - other.first), abs(one.last - other.last))
    if ends_apart <= max(one.pause, other.pause):  # the same span, but for the odd day without a sale
        return "add"
    in_common = min(one.last, other.last) - max(one.first, other.first)
    if ends_apart < 0.05 * in_common and sales_are_equal.sum() < 0.5 * len(sales_are_equal):
        cause = Text("It covers nearly the same days as {file}, with other quantities.", file=earlier.name)
        remedy = Text(
            "Pass --overlap add if the two hold different sales, as two tills do, or --overlap restate if it is newer."
        )
        raise InputError(cause, remedy, later.name)
    return "restate"


def _varies(file: File, rows: Bools) -> bool:
    """Whether these rows are too irregular for another till to have matched them by chance."""
    times = file.times[rows]
    _, rows_at_time = np.unique(times, return_counts=True)
    by_the_clock = (times % SECONDS_IN_HOUR != 0).any()
    if len(np.unique(rows_at_time)) > 2 or by_the_clock:
        return True
    sales = pl.DataFrame({"series": file.series[rows], "amount": file.amounts[rows]})
    return sales.n_unique() > 1.5 * sales["series"].n_unique()
