"""Which columns tell series apart. In a log, that is the product and the place of sale; in a panel, any label may."""

import numpy as np
import polars as pl

from forestock.arrays import Ints
from forestock.demand.reading.labels import is_label, is_name
from forestock.demand.reading.products import product_of
from forestock.demand.reading.spacing import spacing, times_of
from forestock.tables import Table, roles, statuses
from forestock.tables.coded import Coded
from forestock.tables.keys import identify
from forestock.tables.order_lines import product_codes, product_names
from forestock.tables.schema import SCHEMA, words_of
from forestock.tables.units import unit_column

SAMPLE_ROWS = 20_000
_NOT_KEYS = (
    *roles.DRIVER_ROLES,
    *roles.TIME_ROLES,
    *roles.LINE_ROLES,
    "counter",
    "in_stock",
    "out_of_stock",
    "status",
    "launch",
    "delist",
)


def find_keys(table: Table, columns: list[str], stamps: Coded) -> tuple[list[str], bool]:
    """The keys among these columns, and whether the table is a log. `stamps` are its dates."""
    columns = [column for column in columns if not table.is_empty(column)]
    keys = _panel_keys(table, columns, stamps.codes)
    others = [column for column in columns if column not in keys]
    if not is_log(table, others, keys, stamps):
        return keys, False
    return _in_table_order(table, [*_location_of(table, columns), *product_of(table, columns)]), True


def describes_lines(table: Table, columns: list[str] | None = None) -> list[str]:
    """The columns that only single sales have, such as an order number, a cashier or an address."""
    found = roles.having(table.columns if columns is None else columns, *roles.LINE_ROLES)
    return [column for column in found if not table.is_empty(column) and is_label(table, column)]


def order_number(table: Table) -> str | None:
    """The fullest column that numbers the orders, if there is one."""
    found = SCHEMA["sales"]["order_number"].among(table.columns)
    # Shopify heads it "Name", which elsewhere is a product's.
    is_shopify = any(words_of(column)[0] == "lineitem" for column in table.columns)
    found = [column for column in found if is_shopify or roles.role_of(column) == "transaction"]
    found = [column for column in found if not table.is_empty(column)]
    return min(found, key=lambda column: table.cells[column].null_count(), default=None)


def is_log(table: Table, others: list[str], keys: list[str], stamps: Coded) -> bool:
    """Whether each row is one sale. In a panel, a series has one row a period, and its keys account for the rest."""
    line_columns = describes_lines(table, others)
    number = order_number(table)
    if number is not None and number in line_columns and _numbers_orders(table, number, stamps):
        return True
    by_the_clock = spacing(times_of(stamps)) == "moment"
    if not line_columns and not by_the_clock:
        return _repeats_as_a_log_does(table, others, keys, stamps.codes)

    series, row = identify(table, keys)
    if _count_repeats(row, stamps.codes):
        return True
    series_count = max(len(series), 1)
    has_every_row = len(table) >= 0.9 * series_count * len(stamps.values)
    if has_every_row:
        # A single till has a row at each of its own times too, but those are not evenly spaced.
        steps = np.diff(np.unique(times_of(stamps)))
        return by_the_clock and series_count == 1 and len(np.unique(steps)) > len(steps) / 4
    # In a panel, a column such as a salesperson is fixed for each series.
    are_fixed = all(len(identify(table, [*keys, column])[0]) == series_count for column in line_columns)
    return by_the_clock or not are_fixed or len(table) < 3 * len(series)


def _numbers_orders(table: Table, column: str, stamps: Coded) -> bool:
    """An order has one date. In a panel, "order" or "receipt" may be a quantity, whose values recur."""
    if roles.is_code(column):
        return True
    orders = pl.DataFrame({"number": table.coded(column).codes, "time": stamps.codes})
    return orders.n_unique() <= 1.05 * orders["number"].n_unique()


def _repeats_as_a_log_does(table: Table, others: list[str], keys: list[str], time_codes: Ints) -> bool:
    """Whether series often have several rows for one date. A panel's odd duplicate does not count."""
    head = table.cells.head(SAMPLE_ROWS).rechunk()  # the first rows show it, however the table is sorted
    series = head[keys].hash_rows().to_numpy() if keys else np.uint64(0)
    _, rows_in_cell = np.unique(series + time_codes[: len(head)].astype(np.uint64), return_counts=True)
    often_repeats = (rows_in_cell > 1).mean() > 0.05
    # Where each series and period has the same number of rows, they are parts of a sum.
    repeats_evenly = np.bincount(rows_in_cell).max() >= 0.95 * len(rows_in_cell)
    if not often_repeats or repeats_evenly:
        return False
    # Rows may also repeat because --keys leaves out one of a panel's keys.
    if any(is_label(table, column) for column in roles.having(others, "location", "product", "group")):
        all_keys = _panel_keys(table, [*keys, *others], time_codes)
        return _repeats_under(table, all_keys, time_codes) > 0
    return True


def _repeats_under(table: Table, keys: list[str], time_codes: Ints) -> int:
    """How many rows have the keys and the time of an earlier one."""
    _, series = identify(table, keys)
    return _count_repeats(series, time_codes)


def _count_repeats(series: Ints, time_codes: Ints) -> int:
    series_and_time = series.astype(np.int64) * (int(time_codes.max()) + 1) + time_codes
    return len(series_and_time) - pl.Series(series_and_time).n_unique()


def _panel_keys(table: Table, columns: list[str], time_codes: Ints) -> list[str]:
    """The fewest columns that tell the series apart. Those that follow from them become attributes."""
    about_rows = (unit_column(table), statuses.type_column(table), *statuses.cancelling_columns(table))
    columns = [column for column in columns if column not in about_rows and not table.is_empty(column)]
    named = [column for column in roles.having(columns, *roles.KEY_ROLES) if is_label(table, column)]
    keys = [column for column in named if not _numbers_transactions(table, column)]
    keys += _further_keys(table, keys, [column for column in columns if column not in named], time_codes)
    if len(keys) < 2:
        return keys
    keys = _without_dependents(table, _in_table_order(table, keys))

    # A label that changes over a product's life, such as its name, does not split it.
    products = [column for column in (*product_codes(table), *product_names(table)) if column in named]
    main_keys = [*_location_of(table, named), *products[:1]]
    if products and set(main_keys) != set(keys) and not _repeats_under(table, main_keys, time_codes):
        return _in_table_order(table, main_keys)
    return keys


def _in_table_order(table: Table, columns: list[str]) -> list[str]:
    return [column for column in table.columns if column in columns]


def _numbers_transactions(table: Table, column: str) -> bool:
    """Whether it is a code that differs on most rows."""
    return roles.role_of(column) == "code" and len(table.coded(column).values) >= max(len(table) / 2, 3)


def _further_keys(table: Table, keys: list[str], columns: list[str], time_codes: Ints) -> list[str]:
    """The columns of text that split rows with the same keys and time, although their headers name no key."""
    texts = [column for column in columns if roles.role_of(column) not in _NOT_KEYS]
    texts = [column for column in texts if not table.is_numeric(column) and not table.is_dates(column)]
    repeats = _repeats_under(table, keys, time_codes) if texts else 0
    if not repeats:
        return []
    if roles.having(keys, "product") and _repeats_under(table, keys + texts, time_codes):
        return []  # a till log: the rest describes the transaction
    return [column for column in texts if _repeats_under(table, [*keys, column], time_codes) < repeats]


def _without_dependents(table: Table, keys: list[str]) -> list[str]:
    """Drops each key that follows from the others, but never the only location or the only product."""
    series, _ = identify(table.runs(keys).table, keys)
    best_of_role = [key for role in ("location", "product") for key in roles.having(keys, role)[:1]]

    def usefulness(key: str) -> tuple[bool, bool, bool, int]:
        """Products go before groups, codes before names, and earlier columns before later ones."""
        return roles.role_of(key) in ("location", "product"), roles.is_code(key), key in best_of_role, -keys.index(key)

    kept = keys
    for key in sorted(keys, key=usefulness):
        role = roles.role_of(key)
        rest = [other for other in kept if other != key]
        is_needed = not rest or (role in ("location", "product") and not roles.having(rest, role))
        if not is_needed and series.select(rest).n_unique() == len(series):
            kept = rest
    return kept


def _location_of(table: Table, columns: list[str]) -> list[str]:
    """The place of sale, if the table has one. A store goes before the warehouse that served it."""
    places = [column for column in roles.having(columns, "location") if _tells_places_apart(table, column)]
    places.sort(key=lambda column: (SCHEMA["place"]["warehouse"].fits(column), not roles.is_code(column)))
    return places[:1]


def _tells_places_apart(table: Table, column: str) -> bool:
    if not is_label(table, column) or not (roles.is_exact(column) or roles.is_code(column) or is_name(column)):
        return False
    # One shop that is named only on the lines of its own till, beside those of the web shop, holds all the stock.
    is_one_shop = table.cells[column].has_nulls() and table.labels(column).values.n_unique() == 2
    return not is_one_shop
