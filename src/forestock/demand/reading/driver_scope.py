"""Which series the rows of a drivers table are for. Rows for a few must never be taken for everyone's."""

from itertools import product

import polars as pl

from forestock.arrays import Ints
from forestock.demand.panel import Panel
from forestock.demand.reading.cells import Cells
from forestock.demand.reading.plans import names_a_kind
from forestock.demand.reading.series_keys import is_area, is_label
from forestock.tables import Table, roles
from forestock.tables.keys import match, shared_columns


def joined_on(table: Table, panel: Panel) -> dict[str, str]:
    """Our keys that it has, with its names for them; and, unless it has them all, our attributes too."""
    on = shared_columns(table, panel.series.select(pl.col(pl.String)).columns)
    keys = {key: on[key] for key in panel.keys if key in on}
    return keys if len(keys) == len(panel.keys) else keys | on


def _holds(table: Table, column: str, panel: Panel, ours: str) -> bool:
    theirs = table.labels(column).values.drop_nulls().unique()
    return bool((match(panel.series.select(ours).unique(), theirs.to_frame()) >= 0).any())


def refuse_misnamed_keys(table: Table, panel: Panel) -> None:
    on = joined_on(table, panel)
    for column, key in product(roles.having(table.columns, *roles.KEY_ROLES, "description", ""), panel.keys):
        if key in on or column in on.values() or (table.is_numeric(column) and not _is_code(table, column)):
            continue
        if not names_a_kind(column) and _holds(table, column, panel, key):
            cause = f'Column "{column}" has labels that the sales have under "{key}".'
            raise table.error(cause, "Give it that header or, if it is something else, remove it.")


def _is_code(table: Table, column: str) -> bool:
    """Whether its numbers name things, and do not measure them or count the rows."""
    counts_rows = len(table) > 9 and (table.numbers(column).diff() == 1).all()
    return bool(roles.role_of(column)) and is_label(table, column) and not counts_rows


def keys_of_plan(table: Table, panel: Panel) -> list[str]:
    """Its columns that say whom a promotion is for. "type" may be the promotion's, or that of the store."""
    on = joined_on(table, panel)
    on = {ours: theirs for ours, theirs in on.items() if ours in panel.keys or _holds(table, theirs, panel, ours)}
    for column in roles.having(table.columns, "location", "product", "group") if set(panel.keys) - set(on) else ():
        # Beside a product, a category only describes it. So does a city beside a store.
        describes = _is_place(column) in map(_is_place, on)
        if not describes and not names_a_kind(column) and is_label(table, column):
            raise table.error(
                f'Its rows are for a "{column}", which the sales do not have.',
                "Give that column with --attributes or, if the rows are for all, remove it.",
            )
    return list(on.values())


def _is_place(column: str) -> bool:
    return roles.role_of(column) == "location" or is_area(column)


def tells_apart(table: Table, column: str, cells: Cells, when: Ints) -> bool:
    """Whether the column splits rows that would otherwise be averaged."""
    role = roles.role_of(column)
    if role not in ("location", "product", "group") or table.is_numeric(column):
        return False
    labels = table.labels(column).codes
    if role != "group":
        return cells.fixed(labels) is None
    rows = pl.DataFrame({"row": cells.row, "when": when, "label": labels})
    return not names_a_kind(column) and rows.n_unique() > rows.drop("label").n_unique()
