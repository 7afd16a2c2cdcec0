"""What a stock file's rows say can be sold, and what they say is on its way."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, filled
from forestock.messages import Note, count, some
from forestock.orders.reading import columns
from forestock.tables import Table, roles, statuses
from forestock.tables.keys import match
from forestock.tables.schema import SCHEMA
from forestock.tables.wide import stacked

STOCK = SCHEMA["stock"]
PLACE = "location"  # the column that stacking makes of the places' headers


def by_location(table: Table, series: pl.DataFrame) -> Table:
    """Some systems give each store a column of stock: "Current Quantity Main St". Those become rows."""
    named = [column for column in STOCK["of_location"].among(table.columns) if _place_in_header(column)]
    places = {column: _place_in_header(column) for column in named if table.is_numeric(column)}
    for key in roles.having(series.columns, "location")[:1] if not places else ():
        headers = pl.DataFrame(
            {key: [column for column in table.columns if table.is_numeric(column)]}, {key: pl.String}
        )
        ours = match(headers, series.select(key).unique()) >= 0
        places = {column: column for column in headers[key].filter(ours)}
    if (
        not places
        or roles.having(set(table.columns) - places.keys(), "location")
        or columns.figure(table, STOCK["on_hand"])
    ):
        return table
    table.notes.append(Note("layout", f"{table.name}: each of these columns is a location's stock: {some(places)}."))
    table = stacked(table.changed(lambda cells: cells.drop("on_hand", strict=False)), list(places), PLACE, "on_hand")
    return table.with_columns(table.cells[PLACE].replace(places))


def _place_in_header(column: str) -> str:
    for words in STOCK["of_location"].words:
        if column.lower().startswith(start := words.replace("_", " ")):
            return column[len(start) :].strip(" []()-:?")
    return ""


def stock_column(table: Table) -> str:
    choices = STOCK["on_hand"], STOCK["available"], STOCK["quantity"]
    return columns.needed(
        table, "on_hand", 'Name the column of units in stock with --rename "COLUMN=on_hand".', *choices
    )


def latest_snapshot(table: Table, item: Ints, used: list[str]) -> Bools:
    """The rows of each item's latest count. Lots that are dated by their delivery are no counts, and all stay."""
    named = [column for column in STOCK["snapshot"].among(table.columns) if table.is_dates(column, True)]
    timed = [c for c in roles.having(table.columns, *roles.TIME_ROLES) if table.is_dates(c, True)]
    timed = [column for column in timed if not STOCK["other_date"].fits(column) and not STOCK["expires"].fits(column)]
    if not named + timed:
        return np.ones(len(table), bool)
    column = (named + timed)[0]
    lots = [*STOCK["lot"].among(table.columns), *STOCK["expires"].among(table.columns)]
    places = [column for column in roles.having(table.columns, "location") if column not in used]
    days = table.dates(column, required=False).spread()
    rows = pl.DataFrame({"item": item, "day": days} | {f"\0{c}": table.coded(c).codes for c in (*places, *lots)})
    same_shelf = ["item", *(f"\0{column}" for column in places)]
    recounted = rows.select(pl.col("day").n_unique().over(rows.drop("day").columns) > 1).to_series()
    if lots and not named and not recounted.any():
        return np.ones(len(table), bool)
    latest = rows.select(pl.col("day").eq_missing(pl.max("day").over(same_shelf))).to_series().to_numpy()
    used.append(column)
    if not latest.all():
        text = f'{table.name}: {count(int((~latest).sum()), "row")} of earlier counts left out, by "{column}".'
        table.notes.append(Note("stock", text, "", lambda: table.places(~latest)))
    first, last = (str(day)[:10] for day in (days.filter(latest).min(), days.max()))
    text = f"The stock was counted on {last}." if first == last else f"The stock was counted from {first} to {last}."
    table.notes.append(Note("stock", text, "--stock"))
    return np.asarray(latest)


@dataclass(frozen=True)
class Shelves:
    """For each row of the stock file."""

    sellable: Floats  # NaN where the file has no figure
    coming: Floats


def read_shelves(table: Table, header: str, used: list[str]) -> Shelves:
    """`header` is the column of stock. What is available goes before it; otherwise, what is spoken for is taken off."""

    def total(*headers: str | None) -> Floats:
        found = [header for header in headers if header]
        used.extend(found)
        return sum((filled(table.strict_numbers(header)) for header in found), np.zeros(len(table)))

    used.append(header)
    sellable, available = table.strict_numbers(header), columns.figure(table, STOCK["available"])
    if header != available:
        held = [found for role in ("reserved", "unsellable") if (found := columns.figure(table, STOCK[role]))]
        sellable = sellable - np.abs(total(*held))
        if available and not _is_zero_or_one(table, available, sellable):
            # Some systems count what is on order as available, but no more than the shelf holds can be sold.
            sellable = np.fmin(table.strict_numbers(available), sellable)
            held.append(available)
        if held:
            used += held
            table.notes.append(Note("stock", f'What can be sold is worked out from "{header}" and: {some(held)}.'))
    in_transit = columns.figures(table, STOCK["in_transit"])
    coming = total(columns.figure(table, STOCK["on_order"]), *_without_sums(table, in_transit)).clip(0)

    for column in STOCK["status"].among(table.columns)[:1]:
        is_coming = statuses.rows_where(table, column, statuses.STATUSES["coming"].fits)
        is_held = statuses.rows_where(table, column, statuses.STATUSES["unsellable"].fits)
        used.append(column)
        if (other := is_coming | is_held).any():
            coming = coming + filled(sellable).clip(0) * is_coming
            sellable = np.where(other, 0, sellable)
            text = f'{count(int(other.sum()), "stock row")} not on the shelf for sale, by "{column}".'
            table.notes.append(Note("stock", text, "", lambda other=other: table.places(other)))  # type: ignore[misc]
    return Shelves(sellable, coming)


def _is_zero_or_one(table: Table, column: str, stock: Floats) -> bool:
    """Whether it only says that there is some, while the stock has real numbers."""
    flags = table.strict_numbers(column)
    return bool(np.isin(filled(flags), (0, 1)).all() and (stock[flags == 1] > 1).any())


def _without_sums(table: Table, headers: list[str]) -> list[str]:
    """Amazon gives what is inbound at each stage, and then all of it."""
    values = {header: filled(table.strict_numbers(header)) for header in headers}
    for header in headers if len(headers) > 2 else ():
        if np.allclose(2 * values[header], sum(values.values())):
            return [header]
    return headers
