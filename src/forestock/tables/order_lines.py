"""Exports with a row for each line of an order: its product, and the fields that belong to the whole order."""

import re
from dataclasses import replace

import polars as pl

from forestock.messages import Note, Text, count, some
from forestock.tables import numbers, roles
from forestock.tables.schema import ODOO_LINES, SCHEMA, squeezed
from forestock.tables.table import Table

PRODUCT = SCHEMA["product"]
OF_A_LINE = re.compile(rf"{ODOO_LINES.pattern}|\(items\)$")  # how Odoo and ERPNext head the columns of a line
ROUNDED_CODE = r"^\d([.,]\d{1,5})?E\+\d\d$"  # what a spreadsheet leaves of a barcode: 4.01E+12


def product_codes(table: Table) -> list[str]:
    """The filled columns that may hold a product's code, best first. One that most rows lack comes last."""
    usual = PRODUCT["code"].among(table.columns)
    others = [column for column in roles.having(table.columns, "product") if roles.is_code(column)]
    found = [column for column in dict.fromkeys(usual + others) if _has_codes(table, column)]
    return sorted(found, key=lambda column: table.cells[column].null_count() > len(table) / 2)


def _has_codes(table: Table, column: str) -> bool:
    """A database writes NULL or NA all down a column that the shop does not use."""
    sample = numbers.tidy(table.sample(column).cast(pl.String))
    return not sample.is_in(numbers.NOT_GIVEN).all()


def product_names(table: Table) -> list[str]:
    """Likewise for its name. A bare "name" or "description" may be anyone's, so it comes after "product name"."""
    named = [column for column in roles.having(table.columns, "product") if not roles.is_code(column)]
    usual = [column for column in named if PRODUCT["name"].fits(column) or roles.is_exact(column)]
    others = [column for column in named if column not in usual and not table.is_numeric(column)]
    described = roles.having(table.columns, "description")
    return [column for column in (*usual, *described, *others) if not table.is_empty(column)]


def variants(table: Table) -> list[str]:
    """The filled columns, such as size and colour, that tell apart the products of one name."""
    return [column for column in PRODUCT["variant"].among(table.columns) if not table.is_empty(column)]


def full_names(table: Table, name: str) -> pl.Series:
    """Each row's name with its variant, as Shopify writes them in an order: "Mug - Large / Blue"."""
    options = [table.labels(column).spread().replace("Default Title", None) for column in variants(table)]
    names = table.labels(name).spread()
    if not options:
        return names
    variant = pl.concat_str(options, separator=" / ", ignore_nulls=True).replace("", None)
    return pl.select(pl.coalesce(pl.concat_str(names, variant, separator=" - "), names)).to_series()


def with_codes_filled(table: Table, code: str, from_other_rows: bool = False) -> tuple[Table, list[str]]:
    """The table with a product's name in place of a missing code, and the columns that the names came from.

    With `from_other_rows`, a name that has one code elsewhere in the table gives that code.
    """
    names = [column for column in product_names(table) if column != code]
    if not names or not roles.is_code(code):
        return table, []
    codes = table.labels(code)
    is_no_code = codes.values.str.contains(ROUNDED_CODE) | codes.values.is_in(["NULL", "N/A", *numbers.DASHES])
    usable = codes.values.set(is_no_code.fill_null(False), None)
    if not usable.has_nulls():
        return table, []
    lines = pl.DataFrame({"name": full_names(table, names[0]), "code": codes.spread(usable)})
    stand_in = pl.col("name")
    if from_other_rows:
        given = pl.col("code").drop_nulls()
        only_code = pl.when(given.n_unique() == 1).then(given.first()).over("name")
        stand_in = pl.when(stand_in.is_not_null()).then(pl.coalesce(only_code, stand_in))
    filled = lines.select(pl.coalesce("code", stand_in)).to_series()
    filled_rows = lines["code"].null_count() - filled.null_count()
    if filled_rows:
        message = Text(
            '{rows} without "{code}" taken by "{name}".', rows=count(filled_rows, "row"), code=code, name=names[0]
        )
        table.notes.append(Note("codes", message, table.dialect.if_main("--keys")))
    return table.with_columns(filled.alias(code)), [names[0], *variants(table)]


def with_a_row_for_each_product(table: Table) -> Table:
    """WooCommerce lists an order's products in one cell: "2× Mug, 1× Tea, green"."""
    names = product_names(table)
    if not names or not _lists_products(table, names[0]):
        return table
    column = names[0]
    listed = pl.col(column).str.replace_all(r", (\d+ ?× )", "\0$1").str.split("\0")
    of_whole_order = roles.having(table.columns, "quantity", "value")
    cells = table.cells.drop(of_whole_order).with_columns(listed).explode(column, empty_as_null=True)
    table.notes.append(Note("layout", Text('"{column}" lists each order\'s products with their units.', column=column)))
    table.note_unused(cells.columns)
    line = pl.col(column).str.extract_groups(r"^(?<units>\d+) ?× (?<name>.*)$").struct
    cells = cells.with_columns(line["name"].alias(column), quantity=line["units"])
    return replace(table, cells=cells, is_reshaped=True)


def _lists_products(table: Table, column: str) -> bool:
    sample = table.sample(column)
    return sample.dtype == pl.String and bool(sample.str.contains(r"^\d+ ?× ").all())


def with_order_fields(table: Table, number: str | None) -> Table:
    """Shopify, Odoo and ERPNext write an order's date and status on its first line only. The others get them too.

    `number` is the column of order numbers, if there is one. The rows stay the file's own.
    """
    gappy = [column for column in table.columns if 0 < table.cells[column].null_count() < len(table)]
    if not gappy:
        return table
    products = [column for column in (*product_codes(table), *product_names(table)) if column != number]
    products = roles.having(products, "product") or products
    order_of_row = _number_orders(table, number, products) if products else None
    if order_of_row is None:
        return table
    is_first = order_of_row.is_first_distinct()
    if is_first.all():
        return table
    fields = _order_fields(table, [column for column in gappy if column not in products], is_first, number)
    if not fields:
        return table
    message = Text("Each line takes from its order's first line: {columns}.", columns=some(fields, most=4))
    table.notes.append(Note("order lines", message))
    first_line = is_first.arg_true().gather(order_of_row)
    return table.with_columns(*table.cells.select(pl.col(fields).gather(first_line)))


def _number_orders(table: Table, number: str | None, products: list[str]) -> pl.Series | None:
    """Numbers each run of lines of one order from 0. A line with no number and no date belongs to the one above."""
    written = table.cells[number] if number else pl.repeat(None, len(table), dtype=pl.String, eager=True)
    continues = table.cells.select(pl.any_horizontal(pl.col(products).is_not_null())).to_series()
    if written.has_nulls():
        order_dates = [column for column in table.columns if not OF_A_LINE.search(column) and table.is_dates(column)]
        if not order_dates and not number:
            return None
        for column in order_dates:
            continues &= table.cells[column].is_null()
    has_new_number = written.ne_missing(written.forward_fill().shift())
    starts = has_new_number.zip_with(written.is_not_null(), ~continues)
    return starts.scatter(0, True).cum_sum() - 1


def _order_fields(table: Table, candidates: list[str], is_first: pl.Series, number: str | None) -> list[str]:
    """The columns that are filled only on the first line of an order, and hold for all its lines."""
    fields = [column for column in candidates if table.cells[column].filter(~is_first).is_null().all()]
    # A void line that happens to be its order's first, or a lost date, is no such layout: it has several such fields.
    orders = int(is_first.sum())
    on_most_orders = [column for column in fields if table.cells[column].count() > orders / 2]
    if len(on_most_orders) < (1 if number else 3):
        fields = [column for column in fields if squeezed(column) == "cancelledat"]
    return [column for column in fields if column == number or not _is_figure(table, column)]


def _is_figure(table: Table, column: str) -> bool:
    """An order's total or discount is not that of each line."""
    if roles.role_of(column) in ("location", "status") or roles.is_code(column):
        return False
    return table.is_numeric(column) and not table.is_flag(column) and not table.is_dates(column, plain_numbers=True)
