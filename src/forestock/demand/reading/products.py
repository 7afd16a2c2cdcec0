"""Which columns of a log say what each line sold."""

import polars as pl

from forestock.demand.reading.labels import is_area, is_label, is_name
from forestock.messages import Text, some
from forestock.tables import Table, numbers, roles
from forestock.tables.order_lines import product_codes, product_names, variants
from forestock.tables.schema import SCHEMA, words_of
from forestock.tables.units import unit_column


def product_of(table: Table, columns: list[str]) -> list[str]:
    """Among these columns: a code, or else a name with its variant, or else the finest category."""
    codes = [column for column in product_codes(table) if column in columns]
    names = [column for column in product_names(table) if column in columns and is_label(table, column)]
    if not codes and not names:
        names = _product_under_unknown_header(table, _possible_products(table, columns))
        codes = _codes_beside(names, columns)
    elif not names and all(_is_mostly_empty(table, code) for code in codes):
        # The lines without a code would all be one series, unless another column tells them apart.
        possible = [column for column in _possible_products(table, columns) if _can_replace(table, column, codes[0])]
        if names := _product_under_unknown_header(table, possible):
            codes = []

    for code in codes:
        if not names or _is_code_of(table, code, names[0]):
            return [code]
    if not names:
        return []
    name = names[0]
    products = _distinct(table, name)
    splitting = [one for one in variants(table) if one in columns and _distinct(table, name, one) > products]
    return [name, *splitting]


def _distinct(table: Table, *columns: str) -> int:
    """How many different combinations these columns have."""
    return pl.DataFrame({column: table.coded(column).codes for column in columns}).n_unique()


def _is_mostly_empty(table: Table, column: str) -> bool:
    labels = table.labels(column)
    return bool(labels.where(labels.values.is_null()).mean() > 0.5)


def _can_replace(table: Table, column: str, code: str) -> bool:
    """Whether the column tells apart about as many products as the code does, on the lines that have one."""
    labels = table.labels(code)
    coded = table.keep(labels.where(labels.values.is_not_null()))
    return 2 * _distinct(coded, column) >= _distinct(coded, code)


def _codes_beside(names: list[str], columns: list[str]) -> list[str]:
    """As pizza_id is beside pizza_name."""
    stems = [words_of(name)[:-1] for name in names if is_name(name)]
    codes = [column for column in columns if roles.is_code(column) and len(words_of(column)) > 1]
    return [code for code in codes if words_of(code)[:1] in stems]


def _is_code_of(table: Table, code: str, name: str) -> bool:
    """An "Item ID" may instead number every line, and an "Item No" the lines of each order."""
    coded = table.keep(table.cells[code].is_not_null())
    codes = _distinct(coded, code)
    numbers_lines = len(coded) > 20 and codes > 0.95 * len(coded) and _distinct(coded, name) < 0.5 * len(coded)
    keeps_its_name = _distinct(coded, code, name) <= 2 * codes
    return keeps_its_name and not numbers_lines


def _product_under_unknown_header(table: Table, possible: list[str]) -> list[str]:
    """The label from which the categories follow, such as "pizza_name". It is asked for if no label is such."""
    if not possible:
        return []
    categories = roles.having(possible, "group")
    finest_first = sorted(possible, key=lambda column: (-_distinct(table, column), not roles.is_code(column)))
    names = [column for column in finest_first if is_name(column)]
    for column in [*names, *finest_first]:
        must_follow = names if column in names else categories or possible
        if all(_distinct(table, column, other) <= 1.1 * _distinct(table, column) for other in must_follow):
            return [column]
    cause = Text("It is not clear which column names the product: {columns}.", columns=some(finest_first, most=8))
    raise table.error(cause, Text("Name it with --keys."))


def _possible_products(table: Table, columns: list[str]) -> list[str]:
    """The columns that could name a product, although their headers do not say so."""
    return [column for column in roles.having(columns, "", "code", "group") if _may_be_product(table, column)]


def _may_be_product(table: Table, column: str) -> bool:
    if is_area(column) or column in (unit_column(table), *variants(table)) or SCHEMA["sales"]["line_type"].fits(column):
        return False
    labels = numbers.tidy(table.labels(column).values.drop_nulls())
    is_flag = labels.is_in(numbers.TRUE + numbers.FALSE).all()
    is_text = not table.is_numeric(column) and not table.is_dates(column)
    is_filled = table.cells[column].null_count() < 0.2 * len(table)
    labels_recur = 1 < len(labels) < max(0.9 * len(table), 20)
    return is_text and is_filled and labels_recur and not is_flag
