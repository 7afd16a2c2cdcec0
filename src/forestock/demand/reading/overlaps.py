"""Files that cover the same days. A later export restates an earlier one, but the files of two tills add up."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, filled
from forestock.messages import InputError, Note, count
from forestock.tables import ROW, Table
from forestock.tables.coded import Coded
from forestock.tables.schema import SCHEMA
from forestock.tables.table import PART

MEANINGS = ("restate", "add")
COMPARED = 5000  # lines of an earlier file that are looked for in a later one


@dataclass(frozen=True)
class Span:
    """Of one file, in seconds."""

    first: int
    last: int
    pause: int  # the longest time without a row, beyond the step from one period to the next


def spans_of(times: pl.DataFrame) -> dict[int, Span]:
    """From the columns part and time."""
    steps = pl.col("time").diff()
    ordered = times.select("part", pl.col("time").dt.epoch("s")).unique().drop_nulls().sort("part", "time")
    spans = ordered.group_by("part").agg(
        first=pl.min("time"), last=pl.max("time"), pause=(steps.max() - steps.min()).fill_null(0)
    )
    return {part: Span(*rest) for part, *rest in spans.sort("part").rows()}


def parts_of(table: Table) -> Ints:
    return (table.cells[ROW].cast(pl.Int64) // PART).cast(pl.Int32).to_numpy()


@dataclass(frozen=True)
class File:
    """One file's rows, and what they hold."""

    name: str
    span: Span
    rows: Ints  # in the whole table
    series: Ints
    times: Ints
    lines: Ints  # alike for rows with one series, time, order number and till
    amounts: Floats

    def inside(self, other: "File") -> Bools:
        """Its rows that the other file could restate: in that one's span, and of series that it has."""
        return (self.times >= other.span.first) & (self.times <= other.span.last) & np.isin(self.series, other.series)

    def sums(self, rows: Bools | slice = slice(None)) -> tuple[Ints, Floats]:
        """The distinct lines in order, and what each sold."""
        lines, place = np.unique(self.lines[rows], return_inverse=True)
        return lines, np.bincount(place, self.amounts[rows], len(lines)).astype(float)


def restated_rows(
    table: Table,
    series: Ints,
    stamps: Coded,
    amounts: Floats,
    meaning: str | None,
    spans: dict[int, Span] | None = None,
    marks: tuple[str | None, ...] = (),
) -> Bools:
    """The rows that a later file restates. A block of the sales is given the `spans` of the whole files."""
    restated = np.zeros(len(table), bool)
    if meaning == "add":
        return restated
    part = parts_of(table)
    if _series_are_apart(series, part):
        return restated
    times = stamps.values.dt.epoch("s").to_numpy()[stamps.codes]
    if _times_are_apart(times, part):
        return restated

    spans = spans or spans_of(pl.DataFrame({"part": part, "time": stamps.spread()}))
    told_apart = [*filter(None, marks), *SCHEMA["sales"]["till"].among(table.columns)]
    lines = pl.DataFrame([series, times, *(table.labels(column).spread() for column in told_apart)], orient="col")
    line = lines.hash_rows().reinterpret(signed=True)
    if line.n_unique() == len(line):
        return restated
    files = {}
    for number, rows in pl.DataFrame({"part": part}).with_row_index().group_by("part").agg("index").sort("part").rows():
        own = np.array(rows)
        files[number] = File(
            table.parts[number], spans[number], own, series[own], times[own], line.to_numpy()[own], filled(amounts[own])
        )
    added = 0
    for earlier, later in _overlapping(list(files.values())):
        inside = earlier.inside(later)
        if (verdict := _verdict(earlier, later, inside, meaning)) == "restate":
            restated[earlier.rows[inside]] = True
        added += verdict == "add"
    _note(table, restated, added)
    return restated


def _series_are_apart(series: Ints, part: Ints) -> bool:
    """As with a file for each store."""
    part_of = np.zeros(int(series.max()) + 1, part.dtype)
    part_of[series] = part
    return bool((part_of[series] == part).all())


def _times_are_apart(times: Ints, part: Ints) -> bool:
    """As with a file for each day."""
    rows = pl.DataFrame({"part": part, "time": times})
    spans = rows.group_by("part").agg(first=pl.min("time"), last=pl.max("time")).sort("first")
    return bool((spans["first"] > spans["last"].cum_max().shift()).all())


def _overlapping(files: list[File]) -> Iterator[tuple[File, File]]:
    """The pairs that share days and series, with the later one second.

    An export holds no days after it was made, so the one that reaches further is the later. A file that lies wholly
    inside one that is listed before it is a correction.
    """
    series = [set(np.unique(file.series).tolist()) for file in files]
    for (one, its_series), (other, others_series) in combinations(zip(files, series, strict=True), 2):
        meet = one.span.first <= other.span.last and other.span.first <= one.span.last
        if meet and not its_series.isdisjoint(others_series):
            is_correction = one.span.first < other.span.first
            yield (one, other) if other.span.last >= one.span.last or is_correction else (other, one)


def _verdict(earlier: File, later: File, inside: Bools, meaning: str | None) -> str | None:
    """One of MEANINGS, or None if the two files have hardly a line in common."""
    lines, sold = earlier.sums(inside)
    lines, sold = lines[:: len(lines) // COMPARED + 1], sold[:: len(lines) // COMPARED + 1]
    their_lines, their_sold = later.sums(np.isin(later.lines, lines))
    recurs = np.isin(lines, their_lines)
    if not recurs.any() or recurs.mean() < 0.25:
        return None
    if meaning:
        return meaning
    # Two tills never sell just the same, unless both sell a constant.
    equal = np.zeros(len(lines), bool)
    equal[recurs] = np.isclose(sold[recurs], their_sold)
    selling = sold != 0
    varies = len(np.unique(np.unique(earlier.times[inside], return_counts=True)[1])) > 2 or _varies(earlier, inside)
    if selling.sum() >= 10 and equal[selling].mean() > 0.8 and varies:
        return "restate"
    one, other = earlier.span, later.span
    apart = max(abs(one.first - other.first), abs(one.last - other.last))
    if apart <= max(one.pause, other.pause):
        return "add"
    shared = min(one.last, other.last) - max(one.first, other.first)
    if apart < 0.05 * shared and equal[selling].sum() < 0.5 * selling.sum():
        raise InputError(
            f"It covers nearly the same days as {earlier.name}, with other quantities.",
            "Pass --overlap add if the two hold different sales, as two tills do, or --overlap restate if it is newer.",
            later.name,
        )
    return "restate"


def _varies(file: File, rows: Bools) -> bool:
    """Whether its series sell different amounts at different times."""
    pairs = pl.DataFrame({"series": file.series[rows], "amount": file.amounts[rows]})
    by_the_clock = (file.times[rows] % 3600 != 0).any()
    return bool(by_the_clock or pairs.n_unique() > 1.5 * pairs["series"].n_unique())


def _note(table: Table, restated: Bools, added: int) -> None:
    if restated.any():
        text = f"{count(int(restated.sum()), 'row')} left out, since a later file restates them."
        table.notes.append(Note("overlap", text, "--overlap", lambda: table.places(restated)))
    if added:
        table.notes.append(Note("overlap", "Files for the same days add up.", "--overlap"))
