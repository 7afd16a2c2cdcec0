"""What a table says has become of its lines: cancelled, received, damaged."""

from collections.abc import Callable
from functools import reduce

import numpy as np
import polars as pl

from forestock.arrays import Bools
from forestock.messages import Note, Text, some
from forestock.tables import numbers, roles
from forestock.tables.schema import SCHEMA, plain
from forestock.tables.table import Table

STATUSES = SCHEMA["statuses"]
_ERPNEXT = {"0": "draft", "1": "submitted", "2": "cancelled"}  # its docstatus
_ODOO = {"sent": "draft", "to_approve": "draft", "done": "locked"}  # a quotation is sent, and an order locked
_ODOO_STATES = {"sale", "purchase", "draft", "cancel", "done"}
_NOTHING = [*numbers.NOT_GIVEN, *numbers.FALSE, "0", "nat"]
_NO_DATE = r"^(0000-00-00|00\.00\.0000|00000000|0001-01-01|1900-01-01)"  # as databases write it


def rows_where(table: Table, column: str, holds: Callable[[str], bool]) -> Bools:
    """The rows whose label in this column passes a test. Empty cells do not."""
    labels = table.labels(column)
    return labels.where(pl.Series([label is not None and holds(label) for label in labels.values], dtype=pl.Boolean))


def is_marked(table: Table, column: str) -> Bools:
    """The rows with a yes, an X, a date or a reason in this column."""
    labels = table.labels(column)
    text = numbers.tidy(labels.values)
    return labels.where(~text.is_in(_NOTHING) & ~text.str.contains(_NO_DATE))


def status_columns(table: Table) -> list[str]:
    """Those that give the state of an order or its line. Odoo heads them "state", which is otherwise a place."""
    found = [column for column in roles.having(table.columns, "status") if not _is_of_something_else(column)]
    for column in table.columns:
        if plain(column) == "state" and _ODOO_STATES & set(_labels(table, column)):
            found.append(column)
    return found


def _is_of_something_else(column: str) -> bool:
    """A product or a buyer has a status too. So has a request for a refund: if it is cancelled, the sale stands."""
    return SCHEMA["sales"]["other_status"].fits(column)


def _labels(table: Table, column: str) -> list[str]:
    """Enough of its distinct labels to tell what a column is."""
    return [plain(label) for label in table.labels(column).values.drop_nulls().head(200)]


def _spelt_out(table: Table, column: str) -> list[str | None]:
    """The column's distinct statuses, in words where a system abbreviates them."""
    codes: dict[str, str] = {}
    if plain(column) == "docstatus":
        codes = _ERPNEXT
    elif {"sale", "purchase"} & set(_labels(table, column)):
        codes = _ODOO
    return [
        codes.get(plain(label), label) if label and label.lower() not in numbers.MISSING else None
        for label in table.labels(column).values
    ]


def _is_void(status: str) -> bool:
    """Cancelled, void or only a draft. A line that is cancelled in part still stands."""
    return STATUSES["void"].fits(status) and not STATUSES["qualified"].fits(status)


def type_column(table: Table) -> str | None:
    """The one that tells sales from returns, fees and deliveries. A "type" may also be a product's."""
    types = SCHEMA["line_types"]
    for column in SCHEMA["sales"]["line_type"].among(table.columns):
        labels = _labels(table, column)
        has_others = any(types["refund"].fits(label) or types["other"].fits(label) for label in labels)
        if has_others and any(map(types["sale"].fits, labels)):
            return column
    return None


def cancelling_columns(table: Table) -> list[str]:
    """Those in which any mark cancels a line, such as "Cancelled at"."""
    return SCHEMA["sales"]["cancelled"].among(table.columns)


def void_lines(table: Table) -> dict[str, Bools]:
    """For each column that can cancel a sale, the rows that it does."""
    found = {column: is_marked(table, column) for column in cancelling_columns(table)}
    for column in status_columns(table):
        is_void = [bool(status and _is_void(status)) for status in _spelt_out(table, column)]
        found[column] = table.labels(column).where(pl.Series(is_void))
    return found


def purchase_states(table: Table, column: str, open_statuses: list[str]) -> pl.Series:
    """For each row: open, closed, unclear, or null for an empty cell. The user's `open_statuses` decide, if any."""
    labels = table.labels(column)
    if open_statuses:
        wanted = set(map(plain, open_statuses))
        if unseen := sorted(wanted - {plain(label) for label in labels.values.drop_nulls()}):
            message = Text("No order has the status {statuses}.", statuses=some(unseen))
            table.notes.append(Note("open orders", message, "--open-status"))
        meanings = [label and ("open" if plain(label) in wanted else "closed") for label in labels.values]
    else:
        meanings = [status and _meaning(status) for status in _spelt_out(table, column)]
    return labels.spread(pl.Series(meanings, dtype=pl.String))


def _meaning(status: str) -> str:
    """The order of the tests matters: "partially received" also says "received"."""
    if _is_void(status):
        return "closed"
    if STATUSES["partial"].fits(status):
        return "open"
    if STATUSES["closed"].fits(status):
        return "closed"
    return "open" if STATUSES["open"].fits(status) else "unclear"


def any_of(masks: dict[str, Bools], rows: int) -> Bools:
    """The rows that any of the masks marks."""
    return reduce(np.logical_or, masks.values(), np.zeros(rows, bool))
