"""Orders that are still to come, less those that are closed and the parts that have arrived."""

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, filled
from forestock.messages import Note, Text, count, some
from forestock.orders.items import NO_ORDERS, YESTERDAY, OpenOrders
from forestock.orders.reading.columns import best_figure, listed, read_periods, required_figure, unit_factors, with_role
from forestock.orders.reading.keyed import KeyedTable, match_to_series, without_fences
from forestock.orders.reading.order_dates import read_order_dates
from forestock.orders.reading.order_repeats import count_lines_once
from forestock.orders.reading.shipped import Shipped, read_shipped
from forestock.orders.reading.totals import RowGroups, find_parts, possible_parts
from forestock.orders.settings import OrderSettings
from forestock.tables import UNKNOWN, Table, read_table, statuses
from forestock.tables.calendar import Calendar
from forestock.tables.keys import no_shared_labels_error
from forestock.tables.order_lines import with_order_fields
from forestock.tables.schema import SCHEMA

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
    table = without_fences(read_table(settings.open_orders, settings.dialect, "the open orders"))
    if not len(table):
        return NO_ORDERS
    number = ORDERS["number"].first(table.columns)
    table = with_order_fields(table, number)
    remedy = Text('Name the column of units ordered with --rename "COLUMN=quantity".')
    header = required_figure(table, "quantity", remedy, ORDERS["outstanding"], ORDERS["quantity"])
    keyed = match_to_series(table, labels, header)
    _check_some_labels_match(keyed)
    table = keyed.table
    item = keyed.series_of_label[keyed.label_of_row]
    is_outstanding = header in with_role(table, ORDERS["outstanding"])  # and not the quantity as it was ordered
    if number is not None:
        header = _find_line_quantity(table, header, number, keyed.used)
    used = [*keyed.used, header]

    tells_units_left = is_outstanding or best_figure(table, ORDERS["received"]) is not None
    is_open = ~_find_closed_lines(table, tells_units_left, today, list(settings.open_status), used)
    quantity = _read_quantities(table, header, is_open)
    received = np.zeros(len(table)) if is_outstanding else _read_received(table, quantity, used)
    is_open &= received < quantity
    says_open = tells_units_left or not is_open.all() or bool(statuses.status_columns(table))
    dates = read_order_dates(table, is_open, says_open, today, used)

    left = quantity
    if not is_outstanding:
        left = _units_left(quantity, received, read_shipped(table, item, dates.placed, labels, today, settings))
    left = count_lines_once(table, keyed.label_of_row, left * is_open, number, used)
    _note_deliveries(table, (left < quantity) & ((left > 0) | (received > 0) | is_open))
    is_zero = left <= 0
    left = left * unit_factors(table, np.where(is_zero, -1, item), is_zero, pack_size, sold_in, used)

    table.note_unused(used, "--open-orders")
    notes += table.notes
    is_unsold = (keyed.series_of_label < 0) & (np.bincount(keyed.label_of_row, left) > 0)
    if is_unsold.any():
        text = Text("Open orders for items without sales are left out: {items}.", items=listed(keyed.labels, is_unsold))
        notes.append(Note("open orders", text, "--open-orders"))
    orders = OpenOrders(item, left, placed=filled(dates.placed, YESTERDAY).astype(int), due=dates.due)
    return orders.take((item >= 0) & (left > 0))


def _check_some_labels_match(keyed: KeyedTable) -> None:
    """Otherwise all would be ordered again. A single label may well be a new product's."""
    if (keyed.series_of_label < 0).all() and (len(keyed.series_of_label) > 1 or UNKNOWN in keyed.labels.to_numpy()):
        raise no_shared_labels_error(keyed.table, keyed.labels)


def _find_line_quantity(table: Table, header: str, number: str, used: list[str]) -> str:
    """`header`, unless it repeats a whole order's quantity on each line, beside a column that adds up to it."""
    other_roles = [role for name, role in ORDERS.items() if name != "quantity"]
    candidates = possible_parts(table, [*other_roles, *SCHEMA["terms"].values()], [*used, header])
    if not candidates:
        return header
    parts = find_parts(table, header, RowGroups.by(table.labels(number).codes), candidates)
    if parts is None:
        return header
    text = Text(
        '{file}: "{total}" is a whole order\'s, so each line\'s quantity is taken from "{parts}".',
        file=table.name,
        total=header,
        parts=parts,
    )
    table.notes.append(Note("open orders", text, "--open-orders"))
    return parts


def _find_closed_lines(
    table: Table, tells_units_left: bool, today: Calendar, open_statuses: list[str], used: list[str]
) -> Bools:
    """The lines that are cancelled, only drafted, or received in full."""
    closed_by = _find_marked_lines(table, tells_units_left, today)
    status_columns = [column for column in statuses.status_columns(table) if not ORDERS["other_status"].fits(column)]
    if open_statuses and not status_columns:
        raise table.error(
            Text("It has no column of statuses."), Text('Leave out --open-status, or pass --rename "COLUMN=status".')
        )
    # Any column of statuses can close a line, but only the first must be understood.
    is_unclear = np.zeros(len(table), bool)
    for column in status_columns:
        is_first = column == status_columns[0]
        meanings = statuses.purchase_states(table, column, open_statuses if is_first else [])
        closed_by[column] = (meanings == "closed").fill_null(False).to_numpy()
        if is_first:
            is_unclear = (meanings == "unclear").fill_null(False).to_numpy()
    used += closed_by
    is_closed = statuses.any_of(closed_by, len(table))

    is_undecided = is_unclear & ~is_closed
    if is_undecided.any():
        cause = Text(
            'It is not clear which statuses in "{column}" are of open orders: {statuses}.',
            column=status_columns[0],
            statuses=some(table.labels(status_columns[0]).values.drop_nulls().unique().sort(), most=12),
        )
        raise table.error(cause, Text("Name those that are with --open-status A,B."), is_undecided.argmax())
    if is_closed.any():
        text = Text(
            "{lines} left out as received, cancelled or a draft, by: {columns}.",
            lines=count(is_closed.sum(), "order line"),
            columns=some(column for column, rows in closed_by.items() if rows.any()),
        )
        table.notes.append(Note("open orders", text, "--open-status", lambda: table.places(is_closed)))
    return is_closed


def _find_marked_lines(table: Table, tells_units_left: bool, today: Calendar) -> dict[str, Bools]:
    """For each column such as "cancelled" or "received", the lines that it closes with a yes or a date."""
    marked = {column: statuses.is_marked(table, column) for column in statuses.cancelling_columns(table)}
    for column in ORDERS["complete"].among(table.columns):
        if table.is_dates(column, plain_numbers=True):
            if not tells_units_left:  # beside those, a date is only that of the last delivery
                marked[column] = read_periods(table, column, today) <= 0
        elif table.is_flag(column) or not table.is_numeric(column):
            marked[column] = statuses.is_marked(table, column)
    return marked


def _read_quantities(table: Table, header: str, is_open: Bools) -> Floats:
    """With 0 for a closed line, whatever its cell says."""
    quantity = table.blanked(header, ~is_open).strict_numbers(header)
    is_bad = is_open & (np.isnan(quantity) | (quantity < 0))
    if is_bad.any():
        cause = Text('"{column}" is empty or negative ({rows:,} in all).', column=header, rows=is_bad.sum())
        raise table.error(cause, Text("Give each open order its units, or remove the row."), is_bad.argmax())
    return filled(quantity)


def _read_received(table: Table, quantity: Floats, used: list[str]) -> Floats:
    """The units of each line that the file says have come."""
    header = best_figure(table, ORDERS["received"])
    if header is None:
        return np.zeros(len(table))
    used.append(header)
    received = filled(table.strict_numbers(header))
    # A database writes yes as 1.
    is_yes_or_no = np.isin(received, (0, 1)).all() and (quantity[received == 1] > 1).all()
    return received * quantity if is_yes_or_no and ORDERS["complete"].fits(header) else received


def _units_left(quantity: Floats, received: Floats, shipped: Shipped) -> Floats:
    """If the log shows more than the order, the order's quantity is already what is left."""
    ordered = np.maximum(quantity, shipped.arrived + shipped.under_way)
    delivered = np.maximum(received, shipped.arrived)
    return np.asarray(np.minimum(quantity, ordered - delivered).clip(0))


def _note_deliveries(table: Table, is_delivered: Bools) -> None:
    if is_delivered.any():
        orders = count(is_delivered.sum(), "open order")
        text = Text("{orders} delivered in part or whole, so only the rest counts as due.", orders=orders)
        table.notes.append(Note("open orders", text, "--open-orders", lambda: table.places(is_delivered)))
