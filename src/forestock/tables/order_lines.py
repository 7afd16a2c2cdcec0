"""Exports with a row for each line of an order: its product, and the fields that belong to the whole order."""

import re
from dataclasses import replace

import polars as pl

from forestock.messages import Note, count, some
from forestock.tables import numbers, roles
from forestock.tables.schema import ODOO_LINES, SCHEMA, squeezed
from forestock.tables.table import Table

PRODUCT = SCHEMA["product"]
OF_A_LINE = re.compile(rf"{ODOO_LINES.pattern}|\(items\)$")  # how Odoo and ERPNext head the columns of a line
ROUNDED_CODE = r"^\d([.,]\d{1,5})?E\+\d\d$"  # what a spreadsheet leaves of a barcode: 4.01E+12


def product_codes(table: Table) -> list[str]:
    """The filled columns that may hold a product's code, best first. One that most rows lack comes last."""
    coded = [column for column in roles.having(table.columns, "product") if roles.is_code(column)]
    found = [c for c in dict.fromkeys([*PRODUCT["code"].among(table.columns), *coded]) if _has_codes(table, c)]
    return sorted(found, key=lambda column: table.cells[column].null_count() > len(table) / 2)


def _has_codes(table: Table, column: str) -> bool:
    """A database writes NULL or NA all down a column that the shop does not use."""
    sample = numbers.tidy(table.sample(column).cast(pl.String))
    return not sample.is_in(numbers.MISSING + numbers.DASHES).all()


def product_names(table: Table) -> list[str]:
    """Likewise for its name. A bare "name" or "description" may be anyone's, so it comes last."""
    named = [column for column in roles.having(table.columns, "product") if not roles.is_code(column)]
    usual = [column for column in named if PRODUCT["name"].fits(column) or roles.is_exact(column)]
    others = [column for column in named if column not in usual and not table.is_numeric(column)]
    described = roles.having(table.columns, "description")
    return [column for column in (*usual, *described, *others) if not table.is_empty(column)]


def variants(table: Table) -> list[str]:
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
    """A row without a code goes by its name, or else by the code that this has on other rows. Also the columns used."""
    names = [column for column in product_names(table) if column != code]
    if not names or not roles.is_code(code):
        return table, []
    codes = table.labels(code)
    is_none = codes.values.str.contains(ROUNDED_CODE) | codes.values.is_in(["NULL", "N/A", *numbers.DASHES])
    usable = codes.values.set(is_none.fill_null(False), None)
    if not usable.has_nulls():
        return table, []
    lines = pl.DataFrame({"name": full_names(table, names[0]), "code": codes.spread(usable)})
    by_name = pl.col("name")
    if from_other_rows:
        others = pl.col("code").drop_nulls()
        only_code = pl.when(others.n_unique() == 1).then(others.first()).over("name")
        by_name = pl.when(by_name.is_not_null()).then(pl.coalesce(only_code, by_name))
    filled = lines.select(pl.coalesce("code", by_name)).to_series()
    if changed := lines["code"].null_count() - filled.null_count():
        table.notes.append(Note("codes", f'{count(changed, "row")} without "{code}" taken by "{names[0]}".', "--keys"))
    return table.with_columns(filled.alias(code)), [names[0], *variants(table)]


def with_a_row_for_each_product(table: Table) -> Table:
    """WooCommerce lists an order's products in one cell: "2× Mug, 1× Tea, green"."""
    for column in product_names(table)[:1]:
        sample = table.sample(column)
        if sample.dtype != pl.String or not sample.str.contains(r"^\d+ ?× ").all():
            break
        listed = pl.col(column).str.replace_all(r", (\d+ ?× )", "\0$1").str.split("\0")
        # Its counts and amounts are those of the whole order.
        sums = roles.having(table.columns, "quantity", "value")
        cells = table.cells.drop(sums).with_columns(listed).explode(column, empty_as_null=True)
        line = pl.col(column).str.extract_groups(r"^(?<units>\d+) ?× (?<name>.*)$").struct
        table.notes.append(Note("layout", f'"{column}" lists each order\'s products with their units.'))
        table.note_unused(cells.columns)
        return replace(
            table, cells=cells.with_columns(line["name"].alias(column), quantity=line["units"]), is_reshaped=True
        )
    return table


def with_order_fields(table: Table, number: str | None) -> Table:
    """Shopify, Odoo and ERPNext write an order's date and status on its first line only. The others get them too."""
    gappy = [column for column in table.columns if 0 < table.cells[column].null_count() < len(table)]
    if not gappy:
        return table
    products = [column for column in (*product_codes(table), *product_names(table)) if column != number]
    products = roles.having(products, "product") or products
    if not products or (order := _orders(table, number, products)) is None:
        return table
    is_first = order.is_first_distinct()
    if is_first.all():
        return table
    fields = [c for c in gappy if c not in products and table.cells[c].filter(~is_first).is_null().all()]
    # A void line that happens to be its order's first, or a lost date, is no such layout: it has several such fields.
    on_most = [column for column in fields if table.cells[column].count() > 0.5 * int(is_first.sum())]
    if len(on_most) < (1 if number else 3):
        fields = [column for column in fields if squeezed(column) == "cancelledat"]
    fields = [column for column in fields if column == number or not _is_figure(table, column)]
    if not fields:
        return table
    table.notes.append(Note("order lines", f"Each line takes from its order's first line: {some(fields, most=4)}."))
    first = is_first.arg_true().gather(order)
    return table.with_columns(*table.cells.select(pl.col(fields).gather(first)))


def _orders(table: Table, number: str | None, products: list[str]) -> pl.Series | None:
    """Numbers each run of lines of one order. A line with no number and no date belongs to the one above."""
    written = table.cells[number] if number else pl.repeat(None, len(table), dtype=pl.String, eager=True)
    goes_on = table.cells.select(pl.any_horizontal(pl.col(products).is_not_null())).to_series()
    if written.has_nulls():
        own_dates = [c for c in table.columns if not OF_A_LINE.search(c) and table.is_dates(c)]
        if not own_dates and not number:
            return None
        for column in own_dates:
            goes_on &= table.cells[column].is_null()
    is_new = written.ne_missing(written.forward_fill().shift())
    starts = is_new.zip_with(written.is_not_null(), ~goes_on)
    return starts.scatter(0, True).cum_sum() - 1


def _is_figure(table: Table, column: str) -> bool:
    """An order's total or discount is not that of each line."""
    is_label = roles.role_of(column) in ("location", "status") or roles.is_code(column)
    return table.is_numeric(column) and not table.is_flag(column) and not is_label and not table.is_dates(column, True)
