"""Which columns tell series apart. In a log, that is the product and the place of sale; in a panel, any label may."""

import numpy as np
import polars as pl

from forestock.arrays import Ints
from forestock.demand.reading.periods import spacing, times_of
from forestock.messages import some
from forestock.tables import Table, numbers, roles, statuses
from forestock.tables.coded import Coded
from forestock.tables.keys import identify
from forestock.tables.order_lines import product_codes, product_names, variants
from forestock.tables.schema import SCHEMA, words_of
from forestock.tables.units import unit_column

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


def is_label(table: Table, column: str) -> bool:
    """Numbers under a header such as "store" are codes, but not under "store size"."""
    if not table.is_numeric(column):
        return True
    has_fractions = table.sample(column).cast(pl.String).str.contains(r"\d[.,]\d*[1-9]").any()
    names_things = roles.is_code(column) or roles.plain(column) in ("product", "item", "article", "material")
    return names_things or (roles.is_exact(column) and not has_fractions and not table.is_flag(column))


def is_area(column: str) -> bool:
    """A region, city or channel: in a log it is the buyer's, and not a kind of product."""
    return SCHEMA["place"]["area"].fits(column)


def describes_lines(table: Table, columns: list[str] | None = None) -> list[str]:
    """The columns that only single sales have, such as an order number, a cashier or an address."""
    found = roles.having(table.columns if columns is None else columns, *roles.LINE_ROLES)
    return [column for column in found if not table.is_empty(column) and is_label(table, column)]


def find_keys(table: Table, columns: list[str], stamps: Coded) -> tuple[list[str], bool]:
    """The keys, and whether the table is a log."""
    columns = [column for column in columns if not table.is_empty(column)]
    keys = _panel_keys(table, columns, stamps.codes)
    others = [column for column in columns if column not in keys]
    if not is_log(table, others, keys, stamps):
        return keys, False
    found = [*_location_of(table, columns), *product_of(table, columns)]
    return [column for column in table.columns if column in found], True


def is_log(table: Table, others: list[str], keys: list[str], stamps: Coded) -> bool:
    """Whether each row is one sale. In a panel, a series has one row a period, and its keys account for the rest."""
    signs = describes_lines(table, others)
    if (number := order_number(table)) in signs and _numbers_orders(table, str(number), stamps):
        return True
    by_the_clock = spacing(times_of(stamps)) == "moment"
    if not signs and not by_the_clock:
        if not _often_repeats(table, keys, stamps.codes):
            return False
        # Rows may also repeat because --keys leaves out one of a panel's keys.
        has_more_keys = any(is_label(table, column) for column in roles.having(others, "location", "product", "group"))
        return not has_more_keys or bool(
            _repeats(table, _panel_keys(table, [*keys, *others], stamps.codes), stamps.codes)
        )
    series, row = identify(table, keys)
    if _repeated(row, stamps.codes):
        return True
    if len(table) >= 0.9 * max(len(series), 1) * len(stamps.values):
        # A single till has a row at each of its own times too, but those are not evenly spaced.
        steps = np.diff(np.unique(times_of(stamps)))
        return by_the_clock and len(series) < 2 and len(np.unique(steps)) > len(steps) / 4
    fixed = all(len(identify(table, [*keys, column])[0]) == max(len(series), 1) for column in signs)
    return by_the_clock or not fixed or len(table) < 3 * len(series)


def order_number(table: Table) -> str | None:
    """Shopify heads it "Name", which elsewhere is a product's."""
    found = SCHEMA["sales"]["order_number"].among(table.columns)
    has_line_items = any(words_of(column)[0] == "lineitem" for column in table.columns)
    found = [column for column in found if has_line_items or roles.role_of(column) == "transaction"]
    found = [column for column in found if not table.is_empty(column)]
    return min(found, key=lambda column: table.cells[column].null_count(), default=None)


def _numbers_orders(table: Table, column: str, stamps: Coded) -> bool:
    """An order has one date. In a panel, "order" or "receipt" may be a quantity, whose values recur."""
    if roles.is_code(column):
        return True
    orders = pl.DataFrame({"number": table.coded(column).codes, "time": stamps.codes})
    return orders.n_unique() <= 1.05 * orders["number"].n_unique()


def _often_repeats(table: Table, keys: list[str], when: Ints) -> bool:
    """The first rows show it, however the table is sorted. A panel's odd duplicate does not count."""
    head = table.cells.head(20_000).rechunk()
    series = head[keys].hash_rows().to_numpy() if keys else np.uint64(0)
    lines = np.unique(series + when[: len(head)].astype(np.uint64), return_counts=True)[1]
    # Where each series and period has the same number of rows, they are parts of a sum.
    return bool((lines > 1).mean() > 0.05 and np.bincount(lines).max() < 0.95 * len(lines))


def _repeats(table: Table, keys: list[str], when: Ints) -> int:
    return _repeated(identify(table, keys)[1], when)


def _repeated(series: Ints, when: Ints) -> int:
    """How many rows have the series and the time of another."""
    cells = series.astype(np.int64) * (int(when.max()) + 1) + when
    return len(cells) - pl.Series(cells).n_unique()


def _panel_keys(table: Table, columns: list[str], when: Ints) -> list[str]:
    """The fewest columns that tell the series apart. Those that follow from them become attributes."""
    of_rows = (unit_column(table), statuses.type_column(table), *statuses.cancelling_columns(table))
    columns = [column for column in columns if column not in of_rows and not table.is_empty(column)]
    named = [c for c in roles.having(columns, *roles.KEY_ROLES) if is_label(table, c)]
    # A code that differs on every row numbers the transactions.
    keys = [c for c in named if roles.role_of(c) != "code" or len(table.coded(c).values) < max(len(table) / 2, 3)]
    others = [c for c in columns if roles.role_of(c) not in _NOT_KEYS and c not in named]
    others = [c for c in others if not table.is_numeric(c) and not table.is_dates(c)]
    if others and (repeats := _repeats(table, keys, when)):
        if roles.having(keys, "product") and _repeats(table, keys + others, when):
            others = []  # a till log: the rest describes the transaction
        keys += [column for column in others if _repeats(table, [*keys, column], when) < repeats]
    if len(keys) < 2:
        return keys
    keys = _without_dependents(table, [column for column in table.columns if column in keys])
    # A label that changes over a product's life, such as its name, does not split it.
    products = [c for c in (*product_codes(table), *product_names(table)) if c in named]
    main = [*_location_of(table, named), *products[:1]]
    if products and set(main) != set(keys) and not _repeats(table, main, when):
        return [column for column in table.columns if column in main]
    return keys


def _without_dependents(table: Table, keys: list[str]) -> list[str]:
    series, _ = identify(table.runs(keys).table, keys)
    main = [found[0] for role in ("location", "product") if (found := roles.having(keys, role))]
    # The least useful go first: groups before products, names before codes, later columns before earlier ones.
    use = {c: (roles.role_of(c) in ("location", "product"), roles.is_code(c), c in main, -keys.index(c)) for c in keys}
    for column in sorted(keys, key=use.__getitem__):
        rest = [key for key in keys if key != column]
        rivals = [key for key in rest if roles.role_of(key) == roles.role_of(column)]
        may_go = rest and (rivals or roles.role_of(column) not in ("location", "product"))
        if may_go and series.select(rest).n_unique() == len(series):
            keys = rest
    return keys


def _distinct(table: Table, *columns: str) -> int:
    return pl.DataFrame({column: table.coded(column).codes for column in columns}).n_unique()


def _location_of(table: Table, columns: list[str]) -> list[str]:
    """The place of sale, if the table has one. A store goes before the warehouse that served it."""
    places = [column for column in roles.having(columns, "location") if is_label(table, column)]
    places = [column for column in places if roles.is_exact(column) or roles.is_code(column) or _is_name(column)]
    # One shop that is named only on the lines of its own till, beside those of the web shop, holds all the stock.
    places = [c for c in places if not (table.cells[c].has_nulls() and len(table.labels(c).values.unique()) == 2)]
    places.sort(key=lambda column: (SCHEMA["place"]["warehouse"].fits(column), not roles.is_code(column)))
    return places[:1]


def _is_name(column: str) -> bool:
    return SCHEMA["place"]["name"].fits(column)


def product_of(table: Table, columns: list[str]) -> list[str]:
    """The columns that say what a line sold: a code, or else a name with its variant, or else the finest category."""
    codes = [column for column in product_codes(table) if column in columns]
    names = [column for column in product_names(table) if column in columns and is_label(table, column)]
    if not codes and not names:
        names = _unnamed_product(table, columns)
        stems = [words_of(name)[:-1] for name in names if _is_name(name)]  # pizza_name has a pizza_id
        codes = [c for c in columns if roles.is_code(c) and len(words_of(c)) > 1 and words_of(c)[:1] in stems]
    for code in codes:
        if not names or _is_code_of(table, code, names[0]):
            return [code]
    if not names:
        return []
    products = _distinct(table, names[0])
    return [names[0], *(c for c in variants(table) if c in columns and _distinct(table, names[0], c) > products)]


def _is_code_of(table: Table, code: str, name: str) -> bool:
    """An "Item ID" may instead number every line, and an "Item No" the lines of each order."""
    given = table.keep(table.cells[code].is_not_null())
    codes, names, pairs = _distinct(given, code), _distinct(given, name), _distinct(given, code, name)
    numbers_lines = codes > 0.95 * len(given) and len(given) > 20 and names < 0.5 * len(given)
    return not numbers_lines and pairs <= 2 * codes


def _unnamed_product(table: Table, columns: list[str]) -> list[str]:
    """Under a header that the schema lacks, such as "pizza_name". It is the label from which the categories follow."""
    found = [c for c in roles.having(columns, "", "code", "group") if _may_be_product(table, c)]
    groups = roles.having(found, "group")
    if not found:
        return []

    def decides(column: str, others: list[str]) -> bool:
        return all(_distinct(table, column, other) <= 1.1 * _distinct(table, column) for other in others)

    found.sort(key=lambda column: (-_distinct(table, column), not roles.is_code(column)))
    named = [column for column in found if _is_name(column)]
    for column in [*named, *found]:
        if decides(column, named if column in named else groups or found):
            return [column]
    raise table.error(f"It is not clear which column names the product: {some(found, most=8)}.", "Name it with --keys.")


def _may_be_product(table: Table, column: str) -> bool:
    if is_area(column) or column in (unit_column(table), *variants(table)) or SCHEMA["sales"]["line_type"].fits(column):
        return False
    labels = numbers.tidy(table.labels(column).values.drop_nulls())
    is_flag = labels.is_in(numbers.TRUE + numbers.FALSE).all()
    is_text = not table.is_numeric(column) and not table.is_dates(column)
    is_filled = table.cells[column].null_count() < 0.2 * len(table)
    return is_text and is_filled and not is_flag and 1 < len(labels) < max(0.9 * len(table), 20)
