"""Two passes over the sales. The first finds the series and the calendar; the second sorts the rows by series.

Blocks follow from the data alone, never from the memory or the workers, so results are the same on any machine.
"""

from dataclasses import asdict, astuple, replace
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from forestock import resources
from forestock.arrays import Ints
from forestock.demand.panel import Panel
from forestock.demand.reading import with_all_attributes
from forestock.demand.reading.columns import SalesColumns, find_columns
from forestock.demand.reading.driver_scope import joined_on
from forestock.demand.reading.lines import VOID, as_sales
from forestock.demand.reading.overlaps import Span, parts_of, spans_of
from forestock.demand.reading.periods import Timeline, find_timeline, refuse_strays
from forestock.demand.reading.sales import Whole, cells_of, find_totals, note_keys
from forestock.demand.reading.series_keys import order_number
from forestock.demand.reading.settings import SalesSettings
from forestock.messages import InputError, Note, count
from forestock.options import steps
from forestock.scale.pieces import BYTES_PER_ROW, Pieces, count_stagers, stage
from forestock.scale.work import Work, plain
from forestock.scale.workers import Workers
from forestock.tables import ROW, Table, roles
from forestock.tables.changes import changes
from forestock.tables.coded import Coded, one_spelling
from forestock.tables.keys import identify, match
from forestock.tables.order_lines import with_order_fields
from forestock.tables.units import unit_column
from forestock.tables.wide import dated

WHOLE = 8_000_000  # cells, or rows, up to which a job is one block
BLOCK = 2_500_000  # in each block of a larger job, and in the sample that it trains on
RUNS = 8  # stretches of neighbouring series that make up the sample
ID, LABEL, UNIT = "\0id", "\0label {}", "\0unit"


def lay_out(workers: Workers) -> dict[str, Any] | None:
    """What `arrange` found, or None if the sales are not a row for each date and series."""
    workers.run(stage, workers.once(count_stagers, "Reading"), "Reading", 0.5e9)
    plan = workers.once(describe, "Reading")
    if not plan["tidy"]:
        return None
    needs = plan["rows"] * BYTES_PER_ROW
    surveyed = workers.run(survey, plan["pieces"][0], "Finding the series", needs)
    layout = workers.once(arrange, "Finding the series")
    layout["notes"] += _of_pieces(surveyed)
    matched = workers.run(shuffle, sum(plan["pieces"]), "Sorting the rows", needs)
    for table in range(1, len(plan["pieces"])):
        found = [one for one in matched if one["table"] == table]
        if (name := found[0]["name"]) and not sum(one["matched"] for one in found):
            raise InputError("None of its labels is in the sales.", "Write the keys as the sales file does.", name)
        if strangers := sum(one["strangers"] for one in found):
            text = f"{name}: no sales for the labels of {count(strangers, 'row')}, left out."
            layout["notes"].append(("drivers", text, ""))
    return dict(layout)


def _of_pieces(said: list[list[list[str]]]) -> list[tuple[str, str, str]]:
    """The first note on each topic. Its counts are those of one piece, which it says if there are more."""
    first = {topic: (text, flag) for piece in reversed(said) for topic, text, flag in reversed(piece)}
    start = "In one part of the rows, and perhaps in others: " if len(said) > 1 else ""
    return [(topic, start + text, flag) for topic, (text, flag) in first.items()]


def describe(work: Work, _: int) -> dict[str, Any]:
    """The columns, as a sample shows them."""
    sample = Pieces.of(work, 0).sample()
    table, columns = find_columns(sample, SalesSettings.of(work.options))
    notes = [note for note in table.notes if note.topic != "layout" or not note.rows]  # each piece has its own totals
    date = columns.date
    # A title above the header is no reason to read the sales whole, as a layout that was changed is.
    of_files = Pieces.of(work, 0).table(sample.cells).notes
    tidy = table.columns == sample.columns and not any(
        note.topic == "layout" and note not in of_files for note in notes
    )
    rows = int(np.clip(resources.memory() / 4 / resources.threads() / BYTES_PER_ROW, BLOCK // 10, BLOCK * 1.6))
    tables = range(len(work.options.get("drivers", [])) + 1)
    # One day's file cannot tell 01/02 from 02/01, so each piece is read beside dates from all the others.
    work.write(
        table.cells.unique(date, maintain_order=True).gather_every(len(table.coded(date).values) // 500 + 1), "dates"
    )
    pieces = [max(-(-len(Pieces.of(work, table)) // rows), 1) for table in tables]
    found: dict[str, Any] = {"columns": asdict(columns), "date": date, "keys": columns.keys, "notes": plain(notes)}
    found["unit"] = None if columns.has_mixed_units or unit_column(table) in columns.keys else unit_column(table)
    return found | {"tidy": tidy and bool(columns.keys), "rows": rows, "pieces": pieces}


def _piece(work: Work, number: int) -> tuple[Table, Coded, pl.Series]:
    """Some of the sales, with their times and quantities."""
    plan = work.result(describe)
    table, date = Pieces.of(work, 0).read((number * plan["rows"], (number + 1) * plan["rows"])), plan["date"]
    table.notes.clear()  # those of the files are in the plan
    table, beside = with_order_fields(table, order_number(table)), 0
    if table.cells[date].dtype == pl.String:
        others = work.scan("dates").collect().with_columns(pl.lit(-1, pl.Int64).alias(ROW))
        table, beside = table.changed(lambda cells: pl.concat([cells, others], how="diagonal_relaxed")), len(others)
    table = dated(table, date)[0]
    length = len(table) - beside
    stamps = table.dates(date)
    refuse_strays(table, date, stamps)
    columns = SalesColumns(**plan["columns"])
    table = as_sales(table.changed(lambda cells: cells.head(length)), columns)
    return table, Coded(stamps.values, stamps.codes[:length]), table.numbers(columns.quantity)


def survey(work: Work, number: int) -> list[tuple[str, str, str]]:
    table, stamps, amounts = _piece(work, number)
    plan = work.result(describe)
    labels, row = identify(table, plan["keys"])
    rows = pl.DataFrame({"row": row, "time": stamps.spread().cast(pl.Datetime("us")), "amount": amounts})
    is_sale = ~pl.lit(table.cells[VOID]) if VOID in table.cells.columns else pl.lit(True)
    unit = table.labels(plan["unit"]).spread() if plan["unit"] else pl.lit(None, pl.String)
    figures = (
        rows.with_columns(is_sale=is_sale, unit=unit)
        .group_by("row")
        .agg(
            pl.sum("is_sale").cast(pl.Int64).alias("\0rows"),
            pl.first("unit").alias(UNIT),
            pl.sum("amount").alias("\0total"),
            pl.when(pl.col("amount") > 0).then("time").max().alias("\0sold"),
        )
    )
    work.write(labels.hstack(figures.sort("row").drop("row")), "labels", number)
    # A till's seconds would be too many to collect.
    times = pl.DataFrame({"time": stamps.values.cast(pl.Datetime("us")).dt.truncate("1m")})
    given = np.bincount(stamps.codes, amounts.is_not_null().to_numpy(), len(times)).astype(int)
    work.write(times.with_columns(rows=given).drop_nulls().group_by("time").sum(), "times", number)
    if len(table.parts) > 1:
        moments = pl.DataFrame({"part": parts_of(table), "time": rows["time"].dt.truncate("1s")})
        work.write(moments.unique(), "moments", number)
    return plain([note for note in table.notes if note.topic != "order lines"])


def _gathered(work: Work, name: str) -> pl.LazyFrame:
    return pl.concat(work.scan(name, number) for number in range(work.result(describe)["pieces"][0]))


def timeline_of(work: Work) -> Timeline:
    times, plan = work.scan("times").collect(), work.result(describe)
    table = Pieces.of(work, 0).table(work.scan("dates").collect())
    moments, rows = times["time"].to_numpy().astype("M8[s]"), times["rows"].to_numpy()
    return find_timeline(table, plan["date"], moments, rows, SalesSettings.of(work.options), plan["columns"]["is_log"])


def whole_of(work: Work) -> Whole:
    spans = {int(part): Span(*span) for part, span in work.result(arrange)["spans"].items()}
    return Whole(timeline_of(work), spans)


def arrange(work: Work, _: int) -> dict[str, Any]:
    """All that concerns the series as a whole: their labels, attributes and launches, and which form a block."""
    plan, options = work.result(describe), work.options
    keys, notes, cleaning = plan["keys"], [Note(*note) for note in plan["notes"]], steps(options)
    work.write(_gathered(work, "times").group_by("time").sum().sort("time").collect(), "times")
    timeline = timeline_of(work)
    sums = pl.sum("\0rows", "\0total"), pl.max("\0sold", UNIT)
    written = _gathered(work, "labels").group_by(keys).agg(*sums).sort(keys).collect(engine="streaming")
    respelt = written
    for key in keys if "labels" in cleaning else ():
        coded = Coded.of(written[key])
        coded = Coded(coded.values.alias(key), coded.codes)
        respelt = respelt.with_columns(coded.spread(one_spelling(coded, notes, written["\0rows"].to_numpy())))
    series = respelt.group_by(keys).agg(*sums).filter(pl.col("\0rows") > 0).sort(keys)
    note_keys(series.select(keys), notes)

    # A panel of one period, which says whether a series still sells, is all that attributes need.
    calendar = timeline.calendar
    lately = (
        series["\0sold"] >= calendar.starts(timeline.stop - calendar.grain.block).astype("M8[us]").item()
    ).fill_null(False)
    outline = Panel(
        series.select(keys),
        tuple(keys),
        calendar.moved(timeline.stop - 1),
        lately.to_numpy()[:, None].astype(np.float32),
    )
    if "totals" in cleaning:
        kept = np.flatnonzero(~find_totals(outline, series["\0total"].to_numpy(), notes, series.select(keys).filter))
        outline, series = outline.take(kept), series[kept]
    if plan["unit"]:  # stock and orders are converted to it
        outline = replace(outline, series=outline.series.with_columns(series[UNIT].alias(plan["unit"])))
    outline = with_all_attributes(outline, SalesSettings.of(options), notes)

    if "changes" in options:
        work.write(changes(notes), "changes", "whole")
    rows, each = series["\0rows"].to_numpy(), cells_of(timeline, SalesSettings.of(options))
    cells = np.maximum(rows, each)
    place = roles.having(keys, "location")[:1]
    whole = outline.series.with_columns(pl.Series("\0cells", np.pad(cells, (0, len(outline) - len(series)))))
    whole = whole.sort(*place, *(key for key in keys if key not in place)).with_row_index(ID)
    for number in range(1, len(plan["pieces"])):
        # A driver's rows go with the first of the series that share them.
        on = joined_on(Pieces.of(work, number).read((0, 1000)), outline)
        whole = whole.with_columns(pl.col(ID).min().over(list(on) or pl.lit(0)).alias(LABEL.format(number)))
    work.write(whole, "series")
    found = respelt.select(keys).join(whole.select(*keys, ID), keys, "left", maintain_order="left")
    work.write(written.select(*keys, found[ID]), "spellings")
    location = whole[place[0]].rle_id().to_numpy() if place else np.zeros(len(whole), int)
    blocks = sample = [(0, len(whole))]
    if max(rows.sum(), each * len(rows)) > WHOLE:
        blocks, sample = _cut(whole["\0cells"].to_numpy(), location)
    files = Pieces.of(work, 0).table(whole)
    spans = spans_of(_gathered(work, "moments").unique().collect(engine="streaming")) if len(files.parts) > 1 else {}
    return {
        "name": files.name,
        "every": calendar.every,
        "spans": {part: astuple(span) for part, span in spans.items()},
        "series": len(whole),
        "blocks": blocks,
        "sample": sample,
        "cells": max(whole["\0cells"][start:stop].sum() for start, stop in blocks),
        "graph_until": outline.graph_until,
        "notes": plain(notes),
    }


def _cut(cells: Ints, location: Ints) -> tuple[list[tuple[int, int]], list[tuple[int, int]]]:
    """Blocks of about equal size, ending with a location where one is near; and the stretches of the sample.

    A launch has no cells, so it stays with the series that it can learn from.
    """
    total = cells.cumsum()
    number = -(-int(total[-1]) // BLOCK)
    cuts = np.searchsorted(total, total[-1] * np.arange(1, number) / number, "right")
    borders = np.r_[0, np.flatnonzero(np.diff(location)) + 1]
    nearest = borders[np.rint(np.interp(cuts, borders, np.arange(len(borders)))).astype(int)]
    cuts = np.where(np.abs(total[nearest] - total[cuts]) < BLOCK / 5, nearest, cuts)
    edges = np.unique(np.r_[0, cuts[cuts > 0], len(cells)])
    edges = edges[np.r_[True, np.diff(np.r_[0, total][edges]) > 0]]
    edges[-1] = len(cells)
    starts = (np.arange(RUNS) + 0.5) / RUNS * total[-1] - BLOCK / RUNS / 2
    runs = np.searchsorted(total, np.c_[starts, starts + BLOCK / RUNS])
    return list(pairwise(edges.tolist())), [(start, stop + 1) for start, stop in np.asarray(runs).tolist()]


def shuffle(work: Work, number: int) -> dict[str, Any]:
    """One piece, sorted by series, so that a block reads only its own part of each."""
    plan = work.result(describe)
    table_number = int(np.searchsorted(np.cumsum(plan["pieces"]), number, "right"))
    piece = number - sum(plan["pieces"][:table_number])
    if table_number == 0:
        table, stamps, amounts = _piece(work, piece)
        labels, row = identify(table, plan["keys"])
        ids = labels.join(work.scan("spellings").collect(), plan["keys"], "left", maintain_order="left")[ID]
        times = stamps.values
        if times.dtype != pl.Date and (times.dt.truncate("1d") == times).all():
            times = times.cast(pl.Date)
        cells = table.cells.drop(plan["keys"]).with_columns(stamps.spread(times).alias(plan["date"]), amounts)
    else:
        table = Pieces.of(work, table_number).read((piece * plan["rows"], (piece + 1) * plan["rows"]))
        series, label = work.scan("series").collect(), LABEL.format(table_number)
        outline = Panel(series, tuple(plan["keys"]), timeline_of(work).calendar, np.zeros((len(series), 0), np.float32))
        on, cells = joined_on(table, outline), table.cells
        labels, row = identify(table, list(on.values()), like=series.select(list(on)))
        ours = series.select(*on, label).unique(label)
        twin = match(labels, ours.drop(label)) if on else np.zeros(1, int)
        ids = ours[label].gather(pl.Series(twin).replace(-1, None))
    cells = cells.with_columns(ids.gather(row).alias(ID)).drop_nulls(ID)
    work.write(cells if cells[ID].is_sorted() else cells.sort(ID, maintain_order=True), "rows", table_number, piece)
    span = [cells[ID].min(), cells[ID].max()] if len(cells) else [0, -1]
    return {
        "table": table_number,
        "span": span,
        "name": table.name,
        "matched": len(cells),
        "strangers": len(table) - len(cells),
    }
