"""Which column of a sales table holds the quantities."""

import polars as pl

from forestock.demand.reading.money import is_money, may_be_money
from forestock.demand.reading.products import product_of
from forestock.demand.reading.series_keys import describes_lines
from forestock.demand.reading.settings import SalesSettings
from forestock.messages import Note, Text, some
from forestock.options import names
from forestock.tables import Table, roles
from forestock.tables.wide import stack_columns

LINES = "\0lines"  # stands for the quantity where each line is one unit
SMALL_WHOLE_NUMBER = r"^\s*-?\d{1,4}(\.0*)?\s*$"
NAME_IT = Text("Name it with --quantity, or pass --quantity none if each line is one unit.")


def find_quantity(table: Table, columns: list[str], settings: SalesSettings, keys: list[str]) -> tuple[Table, str]:
    """The column to forecast, among these, or LINES. If there is one for each product, the table is stacked.

    `keys` are those that the user named.
    """
    asked = settings.quantity
    if len(asked) == 1 and asked[0] not in table.columns:  # one header may itself have a comma
        asked = tuple(names(asked[0]))
    if asked == ("none",) and "none" not in table.columns:
        return table, LINES

    if asked:
        found = [table.column(name) for name in asked]
    else:
        found = _by_header(table, columns) or _without_header(table, columns, keys)
        if settings.must_be_units and found[0] != LINES:
            _refuse_money(table, found[0])
    if len(found) == 1:
        return table, found[0]
    return _stack_products(table, columns, found), "quantity"


def _refuse_money(table: Table, column: str) -> None:
    if may_be_money(table, column):
        cause = Text('The sales in "{column}" look like money, and orders are in units.', column=column)
        remedy = Text(
            'Name the column of units with --quantity, or pass --quantity "{column}" if the stock is counted alike.',
            column=column,
        )
        raise table.error(cause, remedy)


def _stack_products(table: Table, columns: list[str], products: list[str]) -> Table:
    """From a column for each product to a key and a quantity. Columns of totals go, as do any in the way."""
    key = "series" if "product" in table.columns else "product"
    text = Text("Each of these columns is a series: {columns}.", columns=some(products))
    table.notes.append(Note("layout", text, "--quantity"))
    others = [column for column in columns if column not in products]
    dropped = [column for column in others if column in ("quantity", key) or roles.TOTAL.fullmatch(column)]
    table.note_unused(set(table.columns) - set(dropped), "--quantity")
    return stack_columns(table.with_columns(without=dropped), products, key, "quantity")


def _with_figures(table: Table, columns: list[str]) -> list[str]:
    return [column for column in columns if table.is_numeric(column) and not table.is_empty(column)]


def _by_header(table: Table, columns: list[str]) -> list[str]:
    """At most one column. Units go before "sales", which may be units or money, and those before money."""
    named = roles.having(columns, "quantity", "value")
    # A bad cell in the only such column is named later. "Units" may also say kg or each.
    likely = _with_figures(table, named) or [column for column in named if roles.is_exact(column)]
    if not likely:
        return []
    likely.sort(key=lambda column: (roles.role_of(column) == "value", roles.is_vague_quantity(column)))
    best = table.distinct_columns([column for column in likely if roles.tied(column, likely[0])])

    is_log = bool(describes_lines(table))
    if is_log and is_money(table, best[0]) and _lines_are_units(table, columns, best[0]):
        return [LINES]
    if len(best) > 1:
        cause = Text("Several columns could be the quantity: {columns}.", columns=some(best))
        choose = Text(
            'Choose one with --quantity, or make each a series with --quantity "{columns}".', columns=",".join(best)
        )
        raise table.error(cause, NAME_IT if is_log else choose)
    return best


def _lines_are_units(table: Table, columns: list[str], money: str) -> bool:
    """For a log whose best figure is money: whether each line is one unit. In doubt, the user is asked."""
    product = product_of(table, columns)
    if not product:
        return False
    singles = _share_of_singles(table, product[0], money)
    if singles > 0.97:  # as a vending machine's
        return True
    if singles > 0.8 or any(_may_be_units(table, column) for column in roles.having(columns, "")):
        cause = Text(
            '"{column}" looks like money, and no header names the units among: {columns}.',
            column=money,
            columns=some(columns, most=12),
        )
        raise table.error(cause, NAME_IT)
    return False


def _share_of_singles(table: Table, product: str, money: str) -> float:
    """How many of a log's lines cost about what their product usually does. A few lines of each show nothing."""
    lines = pl.DataFrame({"product": table.labels(product).codes, "paid": table.numbers(money)})
    if len(lines) < 4 * lines["product"].n_unique():
        return 0.0
    ratio = lines.select(pl.col("paid") / pl.col("paid").median().over("product")).to_series()
    return int(ratio.is_between(0.6, 1.6).sum()) / len(lines)


def _may_be_units(table: Table, column: str) -> bool:
    sample = table.sample(column).cast(pl.String)
    return sample.n_unique() > 1 and bool(sample.str.contains(SMALL_WHOLE_NUMBER).all())


def _without_header(table: Table, columns: list[str], keys: list[str]) -> list[str]:
    """No header says quantity: it is the only other number, or each product has a column, or each line is one unit."""
    numeric = _with_figures(table, columns)
    # Beside words under a header that is not known, several numbers are rather a count and a price than two products.
    labels = roles.having(columns, "product", "description", "") + roles.having(keys, "product")
    names_products = any(
        column not in numeric and not table.is_empty(column) and not table.is_dates(column) for column in labels
    )

    found = [column for column in numeric if _may_head_a_series(column)]
    if len(found) > 1 and not names_products:
        found = [column for column in numeric if column in found or _heads_one_location(column)]
    found = [column for column in found if not roles.is_code(column) and not _heads_product_labels(column)]
    if len(found) > 1:
        found = [column for column in found if not roles.TOTAL.fullmatch(column)] or found

    is_log = bool(describes_lines(table))
    if is_log and not found and product_of(table, [*columns, *keys]):
        return [LINES]
    if not found or (len(found) > 1 and (names_products or is_log)):
        cause = Text("It is not clear which column is the quantity: {columns}.", columns=some(columns, most=12))
        raise table.error(cause, NAME_IT)
    return found


def _may_head_a_series(column: str) -> bool:
    """As "Bread", "Product A" and "Store 1" may."""
    return roles.role_of(column) in ("", "product") or roles.plain(column)[-1:].isdigit()


def _heads_one_location(column: str) -> bool:
    """As "Store North" does, but not "Store"."""
    return roles.role_of(column) == "location" and "_" in roles.plain(column)


def _heads_product_labels(column: str) -> bool:
    """As "Item" does, whose numbers are no quantities."""
    return roles.role_of(column) in ("product", "counter") and roles.is_exact(column)
