"""Orders that are still to come, less those that are closed and the parts that have arrived."""

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, filled
from forestock.demand.reading.overlaps import parts_of
from forestock.messages import Note, count, some
from forestock.orders.items import NO_ORDERS, OpenOrders
from forestock.orders.reading import columns
from forestock.orders.reading.columns import Keyed, listed
from forestock.orders.reading.shipped import logged
from forestock.orders.settings import OrderSettings
from forestock.tables import UNKNOWN, Table, read_table, roles, statuses
from forestock.tables.calendar import Calendar
from forestock.tables.keys import unmatched
from forestock.tables.order_lines import with_order_fields
from forestock.tables.schema import SCHEMA, Role

ORDERS = SCHEMA["open_orders"]


def read_open_orders(
    labels: pl.DataFrame,
    today: Calendar,
    pack_size: Floats,
    sold_in: pl.Series,
    settings: OrderSettings,
    notes: list[Note],
) -> OpenOrders:
    """`labels`, `pack_size` and `sold_in` are those of each series."""
    table = read_table(settings.open_orders, settings.dialect, "the open orders")
    if not len(table):
        return NO_ORDERS
    number = ORDERS["number"].first(table.columns)
    table = with_order_fields(table, number)
    remedy = 'Name the column of units ordered with --rename "COLUMN=quantity".'
    header = columns.needed(table, "quantity", remedy, ORDERS["outstanding"], ORDERS["quantity"])
    keyed = Keyed(table, labels, header)
    table, place, used = keyed.table, keyed.place, [*keyed.used, header]
    if (place < 0).all() and (len(place) > 1 or UNKNOWN in keyed.labels.to_numpy()):  # all would be ordered again
        raise unmatched(table, keyed.labels)
    item = place[keyed.row]

    is_open = ~_closed(table, header, today, list(settings.open_status), used)
    quantity = table.blanked(header, ~is_open).strict_numbers(header)
    if (bad := is_open & ~(quantity >= 0)).any():
        cause = f'"{header}" is empty or negative ({bad.sum():,} in all).'
        raise table.error(cause, "Give each open order its units, or remove the row.", bad.argmax())
    quantity = filled(quantity)
    is_outstanding = _is_outstanding(table, header)
    received = np.zeros(len(table)) if is_outstanding else _received(table, quantity, used)
    is_open &= received < quantity
    says_open = _has_figures_left(table, header) or not is_open.all() or bool(statuses.status_columns(table))
    placed, due = _dates(table, is_open, says_open, today, used)

    left = (quantity - received).clip(0)
    if not is_outstanding:
        arrived, under_way = logged(table, item, placed, labels, today, settings)
        # If the log shows more than the order, the order's quantity is already what is left.
        left = np.minimum(quantity, np.maximum(quantity, arrived + under_way) - np.maximum(received, arrived)).clip(0)
    left = _once(table, keyed.row, left * is_open, number, used)
    if (partly := (left < quantity) & ((left > 0) | (received > 0) | is_open)).any():
        text = f"{count(int(partly.sum()), 'open order')} delivered in part or whole, so only the rest counts as due."
        table.notes.append(Note("open orders", text, "--open-orders", lambda: table.places(partly)))
    left = left * columns.unit_factors(table, np.where(left > 0, item, -1), pack_size, sold_in, used)

    table.note_unused(used, "--open-orders")
    notes += table.notes
    if (unsold := (place < 0) & (np.bincount(keyed.row, left) > 0)).any():
        text = f"Open orders for items without sales are left out: {listed(keyed.labels, unsold)}."
        notes.append(Note("open orders", text, "--open-orders"))
    orders = OpenOrders(item, left, filled(placed, -1).astype(int), due)
    return orders.take((item >= 0) & (left > 0))


def _closed(table: Table, header: str, today: Calendar, open_statuses: list[str], used: list[str]) -> Bools:
    """The lines that are cancelled, only drafted, or received in full."""
    closed = {column: statuses.is_marked(table, column) for column in statuses.cancelling_columns(table)}
    for column in ORDERS["complete"].among(table.columns):
        if not table.is_dates(column, plain_numbers=True):
            if table.is_flag(column) or not table.is_numeric(column):
                closed[column] = statuses.is_marked(table, column)
        elif not _has_figures_left(table, header):  # beside those, a date is that of the last delivery
            closed[column] = columns.periods(table, column, today) <= 0
    named = [column for column in statuses.status_columns(table) if not ORDERS["other_status"].fits(column)]
    if open_statuses and not named:
        raise table.error("It has no column of statuses.", 'Leave out --open-status, or pass --rename "COLUMN=status".')
    unclear = np.zeros(len(table), bool)
    for column in named:
        meanings = statuses.of_purchases(table, column, open_statuses if column == named[0] else [])
        closed[column] = (meanings == "closed").fill_null(False).to_numpy()
        if column == named[0]:
            unclear = (meanings == "unclear").fill_null(False).to_numpy()
    used += closed
    found = statuses.any_of(closed, len(table))
    if (unclear & ~found).any():
        written = some(table.labels(named[0]).values.drop_nulls().unique().sort(), most=12)
        cause = f'It is not clear which statuses in "{named[0]}" are of open orders: {written}.'
        raise table.error(cause, "Name those that are with --open-status A,B.", (unclear & ~found).argmax())
    if found.any():
        lines, reasons = count(int(found.sum()), "order line"), some(c for c, rows in closed.items() if rows.any())
        text = f"{lines} left out as received, cancelled or a draft, by: {reasons}."
        table.notes.append(Note("open orders", text, "--open-status", lambda: table.places(found)))
    return found


def _is_outstanding(table: Table, header: str) -> bool:
    return header in columns.with_role(table, ORDERS["outstanding"])


def _has_figures_left(table: Table, header: str) -> bool:
    return _is_outstanding(table, header) or bool(columns.figure(table, ORDERS["received"]))


def _received(table: Table, quantity: Floats, used: list[str]) -> Floats:
    if (header := columns.figure(table, ORDERS["received"])) is None:
        return np.zeros(len(table))
    received = filled(table.strict_numbers(header))
    used.append(header)
    # A database writes yes as 1.
    only_ones = np.isin(received, (0, 1)).all() and (quantity[received == 1] > 1).all()
    return received * quantity if only_ones and ORDERS["complete"].fits(header) else received


def _dates(table: Table, is_open: Bools, says_open: bool, today: Calendar, used: list[str]) -> tuple[Floats, Floats]:
    """The periods in which each open line was placed and is due.

    A line without either may be long forgotten, unless the table `says_open` by a status or a quantity left.
    """
    placed, due = (_first_date(table, ORDERS[role], is_open, today, used) for role in ("ordered", "due"))
    if (undated := is_open & np.isnan(placed) & np.isnan(due)).any():
        if not says_open:
            cause = f"This open order has no date ({undated.sum():,} in all)."
            remedy = "Give it the day it was placed under ordered, or its delivery under due."
            raise table.error(cause, remedy, undated.argmax())
        text = f"{count(int(undated.sum()), 'open order')} without a date taken as just ordered."
        table.notes.append(Note("open orders", text, "--open-orders", lambda: table.places(undated)))
    # Systems keep the day on which a buyer wanted the goods, even if the order went out after it.
    if (bad := is_open & (due < placed)).any() and not says_open:
        cause = f"This open order is due before it was placed ({bad.sum():,} in all)."
        raise table.error(cause, "Correct one of the two dates.", bad.argmax())
    return placed, np.where(due < placed, np.nan, due)


def _first_date(table: Table, role: Role, is_open: Bools, today: Calendar, used: list[str]) -> Floats:
    """From the best column with this role. A closed line's date need not be readable."""
    for column in role.among(table.columns):
        is_dates = table.is_dates(column, plain_numbers=True)
        has_bad_dates = role.rank(column) is not None and not table.is_numeric(column) and not table.is_flag(column)
        if (is_dates or has_bad_dates) and not table.is_empty(column):
            used.append(column)
            unreadable = table.try_dates(column).spread().is_null().to_numpy()
            return columns.periods(table.blanked(column, unreadable & ~is_open), column, today)
    return np.full(len(table), np.nan)


def _columns_of_a_line(table: Table, line_numbers: list[str]) -> list[str]:
    """Those in which two lines of one order and item differ: its number and delivery, or else all but its progress."""
    if line_numbers:
        return [*line_numbers, *ORDERS["due"].among(table.columns)[:1], *roles.having(table.columns, "location")]
    progress = {
        column for role in ("outstanding", "received", "complete") for column in columns.with_role(table, ORDERS[role])
    }
    progress |= {*statuses.status_columns(table), *roles.having(table.columns, "counter")}
    has_ordered = columns.figure(table, ORDERS["quantity"]) is not None
    return [column for column in table.columns if column not in progress or not has_ordered]


def _once(table: Table, item: Ints, left: Floats, number: str | None, used: list[str]) -> Floats:
    """What is left of each row, with an order line that is listed again counted once: as it stands at its latest."""
    lines = pl.DataFrame({"item": item, "left": left, "part": parts_of(table)})
    if number is None:
        again = ~table.cells.select(pl.struct(table.columns).is_first_distinct()).to_series().to_numpy() & (left > 0)
        if again.any():
            cause = f"This row repeats an earlier one, and may be the same order ({again.sum():,} in all)."
            raise table.error(cause, "Remove it, or add a column order_id that tells the two apart.", again.argmax())
        return left
    line_numbers = ORDERS["line"].among(table.columns)
    used += [number, *line_numbers]
    told_apart = [table.labels(column).spread() for column in _columns_of_a_line(table, line_numbers)]
    lines = lines.with_columns(order=table.labels(number).spread(), line=pl.DataFrame(told_apart).hash_rows())
    line = ("order", "item", "line")
    in_latest_file = pl.col("part") == pl.max("part").over("order", "item")
    least = pl.int_range(pl.len()).over(*line, "part") == pl.col("left").arg_min().over(*line, "part")
    counts = lines.select(pl.col("order").is_null() | (in_latest_file & least)).to_series().to_numpy()
    if (repeated := ~counts & (left > 0)).any():
        text = f"{count(int(repeated.sum()), 'order line')} listed again, and counted once."
        table.notes.append(Note("open orders", text, "--open-orders", lambda: table.places(repeated)))
    return np.asarray(left * counts)
