"""Exports with a row for each line of an order: its product, and the fields that belong to the whole order."""

from dataclasses import replace

import polars as pl

from forestock.messages import Note, count, some
from forestock.tables import roles
from forestock.tables.schema import ODOO_LINES, SCHEMA, squeezed
from forestock.tables.table import Table

PRODUCT = SCHEMA["product"]


def product_codes(table: Table) -> list[str]:
    """The filled columns that may hold a product's code, best first. One that most rows lack comes last."""
    coded = [column for column in roles.having(table.columns, "product") if roles.is_code(column)]
    found = [c for c in dict.fromkeys([*PRODUCT["code"].among(table.columns), *coded]) if not table.is_empty(c)]
    return sorted(found, key=lambda column: table.cells[column].null_count() > len(table) / 2)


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


def with_codes_filled(table: Table, code: str) -> tuple[Table, list[str]]:
    """A line without a code gets that of its name on other lines, or else goes by its name. Also the columns used."""
    names = [column for column in product_names(table) if column != code]
    if not names or not roles.is_code(code) or not table.labels(code).values.has_nulls():
        return table, []
    lines = pl.DataFrame({"name": full_names(table, names[0]), "code": table.labels(code).spread()})
    codes = pl.col("code").drop_nulls()
    only_code = pl.when(codes.n_unique() == 1).then(codes.first()).over("name")
    by_name = pl.when(pl.col("name").is_not_null()).then(pl.coalesce(only_code, "name"))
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
        return replace(table, cells=cells.with_columns(line["name"].alias(column), quantity=line["units"]))
    return table


def with_order_fields(table: Table, number: str | None) -> Table:
    """Shopify and Odoo write an order's date and status on its first line only. Its other lines get them too."""
    if number is None:
        return table
    products = [column for column in (*product_codes(table), *product_names(table)) if column != number]
    gappy = [c for c in table.columns if c not in products and 0 < table.cells[c].null_count() < len(table)]
    if not products or not gappy:
        return table
    order = _orders(table, number, products)
    is_first = order.is_first_distinct()
    if is_first.all():
        return table
    fields = [column for column in gappy if table.cells[column].filter(~is_first).is_null().all()]
    # One void line that happens to be its order's first is no such layout: some field must be on most first lines.
    on_most = any(table.cells[column].count() > 0.5 * int(is_first.sum()) for column in fields)
    fields = [column for column in fields if on_most or squeezed(column) == "cancelledat"]
    fields = [column for column in fields if column == number or not _is_figure(table, column)]
    if not fields:
        return table
    table.notes.append(Note("order lines", f"Each line takes from its order's first line: {some(fields, most=4)}."))
    first = is_first.arg_true().gather(order)
    return table.with_columns(*table.cells.select(pl.col(fields).gather(first)))


def _orders(table: Table, number: str, products: list[str]) -> pl.Series:
    """Numbers each run of lines of one order. A line with no number and no date belongs to the one above."""
    written = table.cells[number]
    goes_on = table.cells.select(pl.any_horizontal(pl.col(products).is_not_null())).to_series()
    own_dates = (
        [c for c in table.columns if not ODOO_LINES.match(c) and table.is_dates(c)] if written.has_nulls() else []
    )
    for column in own_dates:
        goes_on &= table.cells[column].is_null()
    starts = (written.is_null() & ~goes_on) | (
        written.is_not_null() & written.ne_missing(written.forward_fill().shift())
    )
    return starts.scatter(0, True).cum_sum() - 1


def _is_figure(table: Table, column: str) -> bool:
    """An order's total or discount is not that of each line."""
    is_label = roles.role_of(column) in ("location", "status") or roles.is_code(column)
    return table.is_numeric(column) and not table.is_flag(column) and not is_label and not table.is_dates(column, True)
