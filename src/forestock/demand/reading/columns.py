"""Which columns of a sales table are its date, quantity and keys."""

from dataclasses import dataclass, replace

import polars as pl

from forestock.demand.reading.series_keys import describes_lines, find_keys, is_log, order_number, product_of
from forestock.demand.reading.settings import SalesSettings
from forestock.messages import Note, some
from forestock.options import names
from forestock.tables import Table, roles
from forestock.tables.order_lines import with_a_row_for_each_product, with_order_fields
from forestock.tables.schema import SCHEMA
from forestock.tables.units import unit_column
from forestock.tables.wide import dated, stacked

RESERVED = ("date", "mean", "level")  # columns of the output
LINES = "\0lines"  # stands for the quantity where each line is one unit


@dataclass(frozen=True)
class SalesColumns:
    date: str
    quantity: str
    keys: list[str]
    is_log: bool  # a row is one sale, not a period's sum
    has_mixed_units: bool


def find_columns(table: Table, settings: SalesSettings) -> tuple[Table, SalesColumns]:
    """The table with a row for each date and series, and what its columns are for."""
    table = with_order_fields(table, order_number(table))
    if not settings.quantity:
        table = with_a_row_for_each_product(table)
    table, date = dated(table, settings.date)
    if not describes_lines(table):
        table = _keys_filled_down(table)
    named = settings.keys or ()
    # A key may be the column that stacking makes of the products' headers.
    present = [found for key in named if (found := roles.same_header(key, table.columns))]
    table, quantity = _find_quantity(table, [c for c in table.columns if c not in (date, *present)], settings, present)
    stamps = table.dates(date)
    if quantity != LINES and _has_no_figures(table, quantity):
        raise table.error(f'Column "{quantity}" is empty.', "Name the column of quantities with --quantity.")

    others = [column for column in table.columns if column not in (date, quantity)]
    if settings.keys is not None:
        keys = [table.column(key) for key in named]
        log = is_log(table, [column for column in others if column not in keys], keys, stamps)
    else:
        keys, log = find_keys(table, others, stamps)
    if clash := [key for key in keys if key in (date, quantity, *RESERVED)]:
        raise table.error(f'"{clash[0]}" cannot be a key.', "Leave it out of --keys, or rename the column.")

    if quantity == LINES:
        table.notes.append(Note("columns", f'Dates in "{date}"; each line is one unit.', "--date, --quantity"))
    else:
        table.notes.append(Note("columns", f'Dates in "{date}"; quantities in "{quantity}".', "--date, --quantity"))
    if not settings.dialect.timezone and _in_utc(table, date):
        table.notes.append(Note("periods", "The times are in UTC, and so are the periods.", "--timezone"))
    return table, SalesColumns(date, quantity, keys, log or quantity == LINES, _has_mixed_units(table, quantity, keys))


def _has_no_figures(table: Table, column: str) -> bool:
    """The whole column is parsed only if a sample has none, since a void line's cell need not be a number."""
    has_digits = table.sample(column).cast(pl.String).str.contains(r"\d").any()
    return not has_digits and table.numbers(column).is_null().all()


def _has_mixed_units(table: Table, quantity: str, keys: list[str]) -> bool:
    """A table in one unit stays in it. So does one whose quantity is money, or has been converted already."""
    if quantity == LINES or roles.role_of(quantity) == "value" or SCHEMA["unit"]["converted"].fits(quantity):
        return False
    if (column := unit_column(table)) is None or column in (quantity, *keys):
        return False
    has_factor = bool(SCHEMA["unit"]["factor"].among(table.columns))
    return has_factor or table.labels(column).values.drop_nulls().n_unique() > 1


def _in_utc(table: Table, date: str) -> bool:
    text = table.cells[date].head(1).cast(pl.String)
    return bool(text.str.contains(r"(?i)(z|utc|\+00:?00)\s*$|^\d{10}(\d{3})?$").any())


def _keys_filled_down(table: Table) -> Table:
    """Pivot tables and merged cells name a store or product only on the first of its rows."""
    for column in roles.having(table.columns, "location", "product", "group"):
        cells = table.cells[column]
        if cells.dtype == pl.String and cells.has_nulls() and cells[0] is not None:
            named = cells.drop_nulls()
            if len(named) <= len(cells) / 2 and (named != named.shift()).all() and len(named) > 1:
                table.notes.append(Note("layout", f'Empty cells in "{column}" repeat the one above.'))
                table = replace(table, cells=table.cells.with_columns(cells.forward_fill()))
    return table


def _find_quantity(table: Table, columns: list[str], settings: SalesSettings, keys: list[str]) -> tuple[Table, str]:
    """The column to forecast. If there is one for each product, they are stacked."""
    asked = settings.quantity
    if len(asked) == 1 and asked[0] not in table.columns:  # one header may itself have a comma
        asked = tuple(names(asked[0]))
    if asked == ("none",) and "none" not in table.columns:
        return table, LINES
    found = [table.column(name) for name in asked]
    found = found or _by_header(table, columns) or _unnamed(table, columns, keys)
    if not asked and settings.must_be_units and _is_money(table, found[0]):
        raise table.error(
            f'The sales in "{found[0]}" look like money, and orders are in units.',
            f'Name the column of units with --quantity, or pass --quantity "{found[0]}" if the stock is counted alike.',
        )
    if len(found) == 1:
        return table, found[0]
    name = "series" if "product" in table.columns else "product"
    table.notes.append(Note("layout", f"Each of these columns is a series: {some(found)}.", "--quantity"))
    dropped = [c for c in columns if c not in found and (c in ("quantity", name) or roles.TOTAL.fullmatch(c))]
    table.note_unused(set(table.columns) - set(dropped), "--quantity")
    table = table.with_columns(without=dropped)
    return stacked(table, found, name, "quantity"), "quantity"


def _is_money(table: Table, column: str) -> bool:
    """A bare "amount", "sales" or "total" may be units, unless it has a currency, or cents in a log of orders."""
    if column == LINES:
        return False
    if roles.plain(column) in ("amount", "value", "total") or roles.is_vague_quantity(column):
        if table.sample(column).cast(pl.String).str.contains(r"\p{Sc}").any():
            return True
        return bool(describes_lines(table)) and (table.numbers(column) % 1 != 0).sum() > len(table) / 2
    return roles.role_of(column) == "value"


def _by_header(table: Table, columns: list[str]) -> list[str]:
    """Units go before "sales", which may be units or money, and those before money."""
    named = roles.having(columns, "quantity", "value")
    numeric = [column for column in named if table.is_numeric(column) and not table.is_empty(column)]
    # A bad cell in the only such column is named later. "Units" may also say kg or each.
    likely = numeric or [column for column in named if roles.is_exact(column)]
    likely.sort(key=lambda column: (roles.role_of(column) == "value", roles.is_vague_quantity(column)))
    found = table.distinct_columns([column for column in likely if roles.tied(column, likely[0])])
    if found and _is_money(table, found[0]) and describes_lines(table) and (product := product_of(table, columns)):
        singles = _share_of_singles(table, product[0], found[0])
        if singles > 0.97:  # as a vending machine's
            return [LINES]
        others = [column for column in roles.having(columns, "") if _may_be_units(table, column)]
        if singles > 0.8 or others:
            cause = f'"{found[0]}" looks like money, and no header names the units among: {some(columns, most=12)}.'
            raise table.error(cause, "Name it with --quantity, or pass --quantity none if each line is one unit.")
    if len(found) > 1:
        remedy = f'Choose one with --quantity, or make each a series with --quantity "{",".join(found)}".'
        if describes_lines(table):
            remedy = "Name it with --quantity, or pass --quantity none if each line is one unit."
        raise table.error(f"Several columns could be the quantity: {some(found)}.", remedy)
    return found


def _share_of_singles(table: Table, product: str, money: str) -> float:
    """How many of a log's lines cost about what their product usually does. A few lines of each show nothing."""
    lines = pl.DataFrame({"product": table.labels(product).codes, "paid": table.numbers(money)})
    if len(lines) < 4 * lines["product"].n_unique():
        return 0.0
    ratio = lines.select(pl.col("paid") / pl.col("paid").median().over("product")).to_series()
    return int(ratio.is_between(0.6, 1.6).sum()) / len(lines)


def _may_be_units(table: Table, column: str) -> bool:
    sample = table.sample(column).cast(pl.String)
    return sample.n_unique() > 1 and bool(sample.str.contains(r"^\s*-?\d{1,4}(\.0*)?\s*$").all())


def _unnamed(table: Table, columns: list[str], keys: list[str]) -> list[str]:
    """No header says quantity: it is the only other number, or each product has a column, or each line is one unit."""
    numeric = [column for column in columns if table.is_numeric(column) and not table.is_empty(column)]
    # Beside words under a header that is not known, several numbers are rather a count and a price than two products.
    labels = roles.having(columns, "product", "description", "") + roles.having(keys, "product")
    has_products = any(c not in numeric and not table.is_empty(c) and not table.is_dates(c) for c in labels)
    found = [
        column for column in numeric if roles.role_of(column) in ("", "product") or roles.plain(column)[-1:].isdigit()
    ]
    if len(found) > 1 and not has_products:  # such as "Store 1" and "Store North"
        found = [c for c in numeric if c in found or (roles.role_of(c) == "location" and "_" in roles.plain(c))]
    found = [column for column in found if not roles.is_code(column) and not _names_product(column)]
    if len(found) > 1:
        found = [column for column in found if not roles.TOTAL.fullmatch(column)] or found
    if describes_lines(table):
        if not found and product_of(table, [*columns, *keys]):
            return [LINES]
        has_products = True
    if not found or (len(found) > 1 and has_products):
        raise table.error(
            f"It is not clear which column is the quantity: {some(columns, most=12)}.",
            "Name it with --quantity, or pass --quantity none if each line is one unit.",
        )
    return found


def _names_product(column: str) -> bool:
    return roles.role_of(column) in ("product", "counter") and roles.is_exact(column)
