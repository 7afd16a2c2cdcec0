"""What a stock file's rows say can be sold, and what they say is on its way."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, filled
from forestock.messages import Note, Text, count, some
from forestock.orders.reading.columns import best_figure, figures, required_figure
from forestock.orders.reading.totals import RowGroups, find_parts, possible_parts, readable_numbers
from forestock.tables import Table, roles, statuses
from forestock.tables.keys import match
from forestock.tables.schema import SCHEMA
from forestock.tables.wide import stack_columns

STOCK = SCHEMA["stock"]
ON_HAND_ROLES = ("on_hand", "available", "quantity")  # any of them may stand for the stock, best first
HELD_ROLES = ("reserved", "unsellable")
COMING_ROLES = ("on_order", "in_transit")
LOCATION = "location"  # the column that stacking makes of the locations' headers


@dataclass(frozen=True)
class Shelves:
    """For each row of the stock file."""

    sellable: Floats  # NaN where the file has no figure
    coming: Floats


def find_stock_column(table: Table) -> str:
    remedy = Text('Name the column of units in stock with --rename "COLUMN=on_hand".')
    return required_figure(table, "on_hand", remedy, *(STOCK[role] for role in ON_HAND_ROLES))


def stack_locations(table: Table, series: pl.DataFrame) -> Table:
    """Some systems give each store a column of stock: "Current Quantity Main St". Those become rows."""
    locations = _locations_in_headers(table) or _locations_as_headers(table, series)
    if not locations:
        return table
    has_location_column = roles.having(set(table.columns) - locations.keys(), "location")
    if has_location_column or best_figure(table, STOCK["on_hand"]):
        return table
    text = Text(
        "{file}: each of these columns is a location's stock: {columns}.", file=table.name, columns=some(locations)
    )
    table.notes.append(Note("layout", text))
    table = table.changed(lambda cells: cells.drop("on_hand", strict=False))
    table = stack_columns(table, list(locations), LOCATION, "on_hand")
    return table.with_columns(table.cells[LOCATION].replace(locations))


def _locations_in_headers(table: Table) -> dict[str, str]:
    """For each header such as "In stock [Main St]", its location."""
    named = {column: _location_in_header(column) for column in STOCK["of_location"].among(table.columns)}
    return {column: location for column, location in named.items() if location and table.is_numeric(column)}


def _location_in_header(column: str) -> str:
    for words in STOCK["of_location"].words:
        start = words.replace("_", " ")
        if column.lower().startswith(start):
            return column[len(start) :].strip(" []()-:?")
    return ""


def _locations_as_headers(table: Table, series: pl.DataFrame) -> dict[str, str]:
    """Likewise for the headers that are just one of the sales' locations."""
    keys = roles.having(series.columns, "location")
    if not keys:
        return {}
    headers = pl.Series(keys[0], [column for column in table.columns if table.is_numeric(column)], pl.String)
    is_location = match(headers.to_frame(), series.select(keys[0]).unique()) >= 0
    return {column: column for column in headers.filter(is_location)}


def find_latest_counts(table: Table, item: Ints, used: list[str]) -> Bools:
    """The rows of each item's latest count. Lots that are dated by their delivery are no counts, and all stay."""
    snapshots = [c for c in STOCK["snapshot"].among(table.columns) if table.is_dates(c, plain_numbers=True)]
    candidates = snapshots + _plain_date_columns(table)
    if not candidates:
        return np.ones(len(table), bool)
    column = candidates[0]
    days = table.dates(column, required=False).spread()

    lots = [*STOCK["lot"].among(table.columns), *STOCK["expires"].among(table.columns)]
    locations = _locations_beside_keys(table, used)
    codes = {f"\0{name}": table.coded(name).codes for name in (*locations, *lots)}
    rows = pl.DataFrame({"item": item, "day": days} | codes)
    same_lot = ["item", *codes]
    same_shelf = ["item", *(f"\0{name}" for name in locations)]
    if lots and not snapshots:
        is_recounted = rows.select(pl.col("day").n_unique().over(same_lot) > 1).to_series()
        if not is_recounted.any():
            return np.ones(len(table), bool)

    is_latest = rows.select(pl.col("day").eq_missing(pl.max("day").over(same_shelf))).to_series().to_numpy()
    used.append(column)
    if not is_latest.all():
        text = Text(
            '{file}: {rows} of earlier counts left out, by "{column}".',
            file=table.name,
            rows=count((~is_latest).sum(), "row"),
            column=column,
        )
        table.notes.append(Note("stock", text, "", lambda: table.places(~is_latest)))
    table.notes.append(Note("stock", _when_counted(days.filter(is_latest)), "--stock"))
    return is_latest


def _plain_date_columns(table: Table) -> list[str]:
    """The columns of dates whose headers do not say that they date something other than the count."""
    dated = [c for c in roles.having(table.columns, *roles.TIME_ROLES) if table.is_dates(c, plain_numbers=True)]
    return [column for column in dated if not STOCK["other_date"].fits(column) and not STOCK["expires"].fits(column)]


def _locations_beside_keys(table: Table, used: list[str]) -> list[str]:
    """The columns of locations that the sales do not tell apart."""
    return [column for column in roles.having(table.columns, "location") if column not in used]


def _when_counted(days: pl.Series) -> Text:
    first, last = (str(time)[: len("2000-01-01")] for time in (days.min(), days.max()))
    if first == last:
        return Text("The stock was counted on {day}.", day=last)
    return Text("The stock was counted from {first} to {last}.", first=first, last=last)


def share_out_repeated_totals(table: Table, header: str, item: Ints, products: list[str], used: list[str]) -> Table:
    """A list by bin may repeat an item's totals on each of its rows. Each row then gets only its share of them.

    Such a list is known by a finer figure that adds up to the stock. The totals may be those of an item, of an item in
    one warehouse, or of a product at all locations. `header` is the column of stock, and `products` are those of the
    keys other than locations.
    """
    other_roles = [*(role for name, role in STOCK.items() if name not in ON_HAND_ROLES), *SCHEMA["terms"].values()]
    candidates = possible_parts(table, other_roles, used)
    stock_columns = [column for role in ON_HAND_ROLES for column in figures(table, STOCK[role])]
    if len({*candidates, *stock_columns}) < 2:
        return table

    groupings = [[item]]
    if warehouses := _locations_beside_keys(table, used):
        groupings.append([item, *(table.coded(column).codes for column in warehouses)])
    if products and roles.having(used, "location"):
        groupings.append([table.coded(column).codes for column in products])
    for codes in groupings:
        groups = RowGroups.by(*codes)
        for total in stock_columns:
            if parts := find_parts(table, total, groups, [*stock_columns, *candidates]):
                used.append(parts)
                return _share_out(table, header, groups, parts)
    return table


def _share_out(table: Table, header: str, groups: RowGroups, parts: str) -> Table:
    """Every figure that repeats in the groups is a total: what is reserved or on order, as well as the stock."""
    shared = []
    # What is available comes last, since each row's share of it follows from the row's other figures.
    for role in ("on_hand", "quantity", *HELD_ROLES, *COMING_ROLES, "available"):
        for column in figures(table, STOCK[role]):
            totals = readable_numbers(table, column)
            if column == parts or totals is None or not groups.repeats(totals):
                continue
            weights = table.strict_numbers(parts)
            if role == "available" and column != header:
                if _only_says_in_stock(totals, table.strict_numbers(header)):
                    continue
                weights = weights - np.abs(_sum_columns(table, _held_columns(table)))
            table = table.with_columns(pl.Series(column, groups.share_out(totals, weights), nan_to_null=True))
            shared.append(column)
    text = Text(
        '{file}: totals that repeat beside their parts in "{parts}" count once: {columns}.',
        file=table.name,
        parts=parts,
        columns=some(shared),
    )
    table.notes.append(Note("stock", text, "--stock"))
    return table


def read_shelves(table: Table, header: str, used: list[str]) -> Shelves:
    """`header` is the column of stock."""
    sellable = _read_sellable(table, header, used)
    coming = _read_coming(table, used)
    status = STOCK["status"].first(table.columns)
    if status is None:
        return Shelves(sellable, coming)

    used.append(status)
    is_coming = statuses.rows_where(table, status, statuses.STATUSES["coming"].fits)
    is_held = statuses.rows_where(table, status, statuses.STATUSES["unsellable"].fits)
    is_off_shelf = is_coming | is_held
    if is_off_shelf.any():
        coming = coming + filled(sellable).clip(0) * is_coming
        sellable = np.where(is_off_shelf, 0, sellable)
        rows = count(is_off_shelf.sum(), "stock row")
        text = Text('{rows} not on the shelf for sale, by "{column}".', rows=rows, column=status)
        table.notes.append(Note("stock", text, "", lambda: table.places(is_off_shelf)))
    return Shelves(sellable, coming)


def _read_sellable(table: Table, header: str, used: list[str]) -> Floats:
    """The stock less what is spoken for, and no more than what is said to be available."""
    used.append(header)
    on_hand = table.strict_numbers(header)
    available = best_figure(table, STOCK["available"])
    if header == available:
        return on_hand

    limiting = _held_columns(table)
    sellable = on_hand - np.abs(_sum_columns(table, limiting))
    if available and not _only_says_in_stock(table.strict_numbers(available), sellable):
        # Some systems count what is on order as available, but no more than the shelf holds can be sold.
        sellable = np.fmin(table.strict_numbers(available), sellable)
        limiting.append(available)
    if limiting:
        used += limiting
        text = Text(
            'What can be sold is worked out from "{column}" and: {others}.', column=header, others=some(limiting)
        )
        table.notes.append(Note("stock", text))
    return sellable


def _held_columns(table: Table) -> list[str]:
    """The best one for what is reserved, and the best for what cannot be sold."""
    return [column for role in HELD_ROLES for column in figures(table, STOCK[role])[:1]]


def _only_says_in_stock(available: Floats, stock: Floats) -> bool:
    """Whether it is 1 where there is some and 0 elsewhere, while the stock has real numbers."""
    return bool(np.isin(filled(available), (0, 1)).all() and (stock[available == 1] > 1).any())


def _read_coming(table: Table, used: list[str]) -> Floats:
    in_transit = _without_double_counts(table, figures(table, STOCK["in_transit"]))
    columns = [*figures(table, STOCK["on_order"])[:1], *in_transit]
    used += columns
    return _sum_columns(table, columns).clip(0)


def _without_double_counts(table: Table, columns: list[str]) -> list[str]:
    """Only the column that sums the others, if one does: Amazon gives what is inbound at each stage, and all of it."""
    if len(columns) > 2:
        all_together = _sum_columns(table, columns)
        for column in columns:
            if np.allclose(2 * filled(table.strict_numbers(column)), all_together):
                return [column]
    return columns


def _sum_columns(table: Table, columns: list[str]) -> Floats:
    """For each row, with an empty cell as 0."""
    return sum((filled(table.strict_numbers(column)) for column in columns), np.zeros(len(table)))
