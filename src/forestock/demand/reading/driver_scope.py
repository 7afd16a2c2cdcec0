"""Which series the rows of a drivers table are for. Rows for a few must never be taken for everyone's."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import polars as pl

from forestock.arrays import Ints
from forestock.demand.panel import Panel
from forestock.demand.reading.cells import Cells
from forestock.demand.reading.labels import is_area, is_label
from forestock.demand.reading.plans import names_a_kind
from forestock.messages import Note, Text, some
from forestock.tables import Table, roles
from forestock.tables.keys import identify, match, no_shared_labels_error, shared_columns


@dataclass(frozen=True)
class Scope:
    """The rows of a driver's matrix: one for each of the table's labels, then an empty one for the other series."""

    rows: int
    of_table_row: Ints
    of_series: Ints


def joined_on(table: Table, panel: Panel) -> dict[str, str]:
    """Our keys that it has, with its names for them; and, unless it has them all, our attributes too."""
    shared = shared_columns(table, panel.series.select(pl.col(pl.String)).columns)
    keys = {key: shared[key] for key in panel.keys if key in shared}
    return keys if len(keys) == len(panel.keys) else keys | shared


def rows_of_series(table: Table, panel: Panel, on: dict[str, str], notes: list[Note], strict: bool) -> Scope:
    """Matches the table's labels to the series. Those that no series has are noted or, if `strict`, refused."""
    ours = panel.series.select(list(on))
    theirs, of_table_row = identify(table, list(on.values()), like=ours)
    labels = max(len(theirs), 1)
    of_series = match(ours, theirs) if on else np.zeros(len(panel), int)
    if (of_series < 0).all():
        raise no_shared_labels_error(table, theirs)

    unsold = np.setdiff1d(np.arange(labels), of_series)
    if len(unsold):
        # They are named and not counted, since several partitions may be given the same rows.
        names = some(theirs[unsold].select(pl.concat_str(pl.all(), separator=" / ")).to_series().to_list(), most=3)
        if strict:
            raise table.error(
                Text("The sales have no {labels}.", labels=names),
                Text("Write the keys as the sales file does."),
                np.isin(of_table_row, unsold).argmax(),
            )
        text = Text("{file}: no sales for these labels, left out: {labels}.", file=table.name, labels=names)
        notes.append(Note("drivers", text))
    return Scope(labels + 1, of_table_row, np.where(of_series < 0, labels, of_series))


def keys_of_plan(table: Table, panel: Panel) -> list[str]:
    """Its columns that say whom a promotion is for. "type" may be the promotion's, or that of the store."""
    on = {
        ours: theirs
        for ours, theirs in joined_on(table, panel).items()
        if ours in panel.keys or _shares_labels(table, theirs, panel, ours)
    }
    if set(panel.keys) <= set(on):
        return list(on.values())
    for column in roles.having(table.columns, "location", "product", "group"):
        # Beside a product, a category only describes it. So does a city beside a store.
        only_describes = any(_is_place(column) == _is_place(ours) for ours in on)
        if not only_describes and not names_a_kind(column) and is_label(table, column):
            raise table.error(
                Text('Its rows are for a "{column}", which the sales do not have.', column=column),
                Text("Give that column with --attributes or, if the rows are for all, remove it."),
            )
    return list(on.values())


def refuse_misnamed_keys(table: Table, panel: Panel) -> None:
    """Refuses a column that has the labels of one of our keys, under a header that is not taken for it."""
    on = joined_on(table, panel)
    for column, key in product(roles.having(table.columns, *roles.KEY_ROLES, "description", ""), panel.keys):
        if key in on or column in on.values() or names_a_kind(column):
            continue
        if table.is_numeric(column) and not _holds_codes(table, column):
            continue
        if _shares_labels(table, column, panel, key):
            raise table.error(
                Text('Column "{column}" has labels that the sales have under "{key}".', column=column, key=key),
                Text("Give it that header or, if it is something else, remove it."),
            )


def refuse_unknown_groups(table: Table, column: str, cells: Cells, time_codes: Ints) -> None:
    """Refuses a column of labels that splits rows which would otherwise be averaged."""
    role = roles.role_of(column)
    if role not in ("location", "product", "group") or table.is_numeric(column):
        return
    labels = table.labels(column).codes
    if role == "group":  # it may vary over time, as a type of promotion does, but not at one time
        rows = pl.DataFrame({"row": cells.row, "time": time_codes, "label": labels})
        splits_rows = not names_a_kind(column) and rows.n_unique() > rows.drop("label").n_unique()
    else:
        splits_rows = cells.examples_if_fixed(labels) is None
    if splits_rows:
        raise table.error(
            Text('Its rows differ by "{column}", which the sales do not have.', column=column),
            Text("Add it to --keys or --attributes, or keep one row for each date."),
        )


def _shares_labels(table: Table, theirs: str, panel: Panel, ours: str) -> bool:
    """Whether the table's column and the series' have any label in common."""
    their_labels = table.labels(theirs).values.drop_nulls().unique()
    return bool((match(panel.series.select(ours).unique(), their_labels.to_frame()) >= 0).any())


def _holds_codes(table: Table, column: str) -> bool:
    """Whether its numbers name things, and do not measure them or count the rows."""
    counts_rows = len(table) > 9 and (table.numbers(column).diff() == 1).all()
    return bool(roles.role_of(column)) and is_label(table, column) and not counts_rows


def _is_place(column: str) -> bool:
    return roles.role_of(column) == "location" or is_area(column)
