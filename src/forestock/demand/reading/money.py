"""Whether the figures of a column are money or units, where its header leaves that open."""

import polars as pl

from forestock.demand.reading.series_keys import describes_lines
from forestock.messages import InputError
from forestock.tables import Table, roles

CURRENCY_SIGN = r"\p{Sc}"
BARE_AMOUNTS = ("amount", "value", "total")

# Many currencies have no cents. A median from these on is more likely money than units.
LARGE_TOTAL = 10  # in a log, under a header such as "total" or "sales"
LARGE_LINE = 1000  # in a log, under a header that is not known
LARGE_PERIOD = 100_000  # in a panel


def is_money(table: Table, column: str) -> bool:
    """A bare "amount", "sales" or "total" may be units, unless it has a currency, or cents in a log of orders."""
    if not _is_vague(column):
        return roles.role_of(column) == "value"
    if _has_currency_sign(table, column):
        return True
    if not describes_lines(table):
        return False
    rows_with_cents = (table.numbers(column) % 1 != 0).sum()
    return rows_with_cents > len(table) / 2


def may_be_money(table: Table, column: str) -> bool:
    """Whether there is enough doubt to ask before the figures are ordered as units."""
    if is_money(table, column):
        return True
    if roles.role_of(column) == "quantity" and not _is_vague(column):
        return False
    if _has_currency_sign(table, column):
        return True
    try:
        median = table.numbers(column).abs().quantile(0.5) or 0
    except InputError:  # the bad cell is named later, unless its line is void
        return False
    if not describes_lines(table):
        return median >= LARGE_PERIOD
    says_total = _is_vague(column) or "total" in roles.plain(column) or roles.TOTAL.search(column)
    return median >= (LARGE_TOTAL if says_total else LARGE_LINE)


def _is_vague(column: str) -> bool:
    return roles.plain(column) in BARE_AMOUNTS or roles.is_vague_quantity(column)


def _has_currency_sign(table: Table, column: str) -> bool:
    return bool(table.sample(column).cast(pl.String).str.contains(CURRENCY_SIGN).any())
