"""Totals that stand among the figures that they sum, and would count twice: as a row, or repeated down a column."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, divide, filled
from forestock.messages import InputError, Note, Text, count, some
from forestock.orders.reading.columns import holds_figures, with_role
from forestock.tables import Table, roles
from forestock.tables.schema import Role, words_of

MOST_GROUPS = 0.9  # in this share of the groups, parts must add up to a total: real counts have a few slips


def find_subtotal_rows(table: Table, item: Ints, amounts: Floats) -> Bools:
    """The rows that are called a total and sum their item's other rows, as over its stores or lots."""
    text_cells = table.cells.select(table.columns).select(pl.col(pl.String))
    if not text_cells.width or len(np.unique(item)) == len(item):
        return np.zeros(len(table), bool)
    says_total = pl.all().str.contains(roles.TOTAL.pattern).fill_null(False)
    is_called_total = text_cells.select(pl.any_horizontal(says_total)).to_series().to_numpy()
    has_other_rows = np.bincount(item, ~is_called_total)[item] > 0
    sum_of_others = np.bincount(item, filled(amounts) * ~is_called_total)[item]
    found = is_called_total & has_other_rows & np.isclose(amounts, sum_of_others, rtol=1e-4)
    if found.any():
        places = table.places(found)
        text = Text(
            "{file}: {rows} of totals or remarks left out (row {numbers}).",
            file=table.name,
            rows=count(len(places), "row"),
            numbers=some(places["row"]),
        )
        table.notes.append(Note("layout", text, "", lambda: places))
    return np.asarray(found)


@dataclass(frozen=True)
class RowGroups:
    """Rows that belong together, as the bins of an item or the lines of an order do."""

    group_of_row: Ints
    first_row: Ints  # of each group
    sizes: Ints

    @staticmethod
    def by(*codes: Ints) -> RowGroups:
        """Rows are in one group if they agree in all of these."""
        hashes = pl.DataFrame({str(place): column for place, column in enumerate(codes)}).hash_rows().to_numpy()
        _, first_row, group_of_row, sizes = np.unique(
            hashes, return_index=True, return_inverse=True, return_counts=True
        )
        return RowGroups(group_of_row, first_row, sizes)

    def repeats(self, values: Floats) -> bool:
        """Whether every row has the same value as the others of its group."""
        return np.array_equal(values, values[self.first_row][self.group_of_row], equal_nan=True)

    def share_out(self, totals: Floats, parts: Floats) -> Floats:
        """Each group's repeated total, divided over its rows as the parts are; or all on its first row."""
        weights = filled(parts).clip(0)
        has_no_parts = np.bincount(self.group_of_row, weights) == 0
        weights[self.first_row[has_no_parts]] = 1
        return divide(totals * weights, np.bincount(self.group_of_row, weights)[self.group_of_row])


def possible_parts(table: Table, other_roles: Iterable[Role], used: Iterable[str]) -> list[str]:
    """The columns of numbers that may count units, and are not known to mean something else."""
    taken = set(used)
    for role in other_roles:  # "Reserved qty" is what is reserved, but "Bin qty" is no bin
        taken.update(with_role(table, role) if role.unit else role.among(table.columns))
    vague = [column for column in roles.having(table.columns, "quantity", "") if column not in taken]
    return [column for column in vague if not table.is_empty(column) and holds_figures(table, column)]


def find_parts(table: Table, total: str, groups: RowGroups, candidates: list[str]) -> str | None:
    """If the column `total` repeats in every group, the candidate whose rows add up to it."""
    totals = readable_numbers(table, total)
    if totals is None or not groups.repeats(totals):
        return None
    total_of_group = filled(totals)[groups.first_row]
    is_counted = total_of_group != 0
    is_split = is_counted & (groups.sizes > 1)
    if not is_split.any():
        return None
    for column in candidates:
        parts = readable_numbers(table, column)
        # Two lots of 10, each with a 5 beside it, are more likely chance, unless the header says otherwise.
        if parts is None or (groups.repeats(parts) and "total" not in words_of(total)):
            continue
        adds_up = np.isclose(np.bincount(groups.group_of_row, filled(parts)), total_of_group)
        if adds_up[is_split].mean() >= MOST_GROUPS and adds_up[is_counted].mean() >= MOST_GROUPS:
            return column
    return None


def readable_numbers(table: Table, column: str) -> Floats | None:
    """None if some cell is no number. Whoever needs the column will refuse it."""
    try:
        return table.strict_numbers(column)
    except InputError:
        return None
