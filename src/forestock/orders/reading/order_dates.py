"""When each open order was placed, and when it is due."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from forestock.arrays import Bools, Floats, filled
from forestock.messages import InputError, Note, Text, count
from forestock.orders.reading.columns import read_periods
from forestock.tables import Table
from forestock.tables.calendar import Calendar
from forestock.tables.schema import SCHEMA, Role

ORDERS = SCHEMA["open_orders"]


class OrderDates(NamedTuple):
    """For each row, a period counted from today, or NaN."""

    placed: Floats
    due: Floats


def read_order_dates(table: Table, is_open: Bools, says_open: bool, today: Calendar, used: list[str]) -> OrderDates:
    """A line without a date may be long forgotten, unless the table `says_open` by a status or a quantity left."""
    placed = np.full(len(table), np.nan)
    for column in _with_dates(table, ORDERS["ordered"].among(table.columns), ORDERS["ordered"])[:1]:
        placed = _read_dates(table, column, is_open, today)
        used.append(column)
    due = _read_due_dates(table, is_open, today, used)

    is_undated = is_open & np.isnan(placed) & np.isnan(due)
    if is_undated.any():
        if not says_open:
            cause = Text("This open order has no date ({rows:,} in all).", rows=is_undated.sum())
            remedy = Text("Give it the day it was placed under ordered, or its delivery under due.")
            raise table.error(cause, remedy, is_undated.argmax())
        text = Text("{orders} without a date taken as just ordered.", orders=count(is_undated.sum(), "open order"))
        table.notes.append(Note("open orders", text, "--open-orders", lambda: table.places(is_undated)))

    # Systems keep the day on which a buyer wanted the goods, even if the order went out after it.
    is_due_too_early = is_open & (due < placed)
    if is_due_too_early.any() and not says_open:
        cause = Text("This open order is due before it was placed ({rows:,} in all).", rows=is_due_too_early.sum())
        raise table.error(cause, Text("Correct one of the two dates."), is_due_too_early.argmax())
    return OrderDates(placed, np.where(due < placed, np.nan, due))


def find_due_columns(table: Table) -> list[str]:
    """Best first: what is expected or promised goes before what was only asked for. An invoice's due date is none."""
    role = ORDERS["due"]
    found = [column for column in role.among(table.columns) if not ORDERS["other_status"].fits(column)]
    whole = [column for column in found if role.rank(column) is not None]
    in_part = [column for column in found if column not in whole]
    in_part.sort(key=lambda column: (ORDERS["wished"].fits(column), role.rank_of_part(column)))
    return whole + in_part


def _read_due_dates(table: Table, is_open: Bools, today: Calendar, used: list[str]) -> Floats:
    """From the best column, and for the open lines that it leaves empty, from the next."""
    columns = _with_dates(table, find_due_columns(table), ORDERS["due"])
    if not columns:
        return np.full(len(table), np.nan)
    due = _read_dates(table, columns[0], is_open, today)
    used.append(columns[0])
    for column in columns[1:]:
        is_lacking = is_open & np.isnan(due)
        if is_lacking.any() and not ORDERS["complete"].fits(column):
            with suppress(InputError):  # a second choice that cannot be read is listed as not used
                due = filled(due, _read_dates(table, column, is_lacking, today))
                used.append(column)
    return due


def _with_dates(table: Table, columns: list[str], role: Role) -> list[str]:
    """Those that hold dates. Under one of the role's own headers, any text counts, so that it is refused."""

    def holds_dates(column: str) -> bool:
        if table.is_dates(column, plain_numbers=True):
            return True
        return role.rank(column) is not None and not table.is_numeric(column) and not table.is_flag(column)

    return [column for column in columns if holds_dates(column) and not table.is_empty(column)]


def _read_dates(table: Table, column: str, is_needed: Bools, today: Calendar) -> Floats:
    """As periods. A date that is not needed, such as a closed line's, need not be readable."""
    is_unreadable = table.try_dates(column).spread().is_null().to_numpy()
    return read_periods(table.blanked(column, is_unreadable & ~is_needed), column, today)
