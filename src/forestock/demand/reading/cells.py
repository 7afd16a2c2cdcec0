"""From the rows of a table to the cells of a matrix."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forestock.arrays import Bools, Floats, Ints, divide, filled
from forestock.tables import Table, roles


@dataclass(frozen=True)
class Cells:
    """Where each row of a table falls in a matrix. Rows outside it are ignored.

    The methods take a value for each row of the table, and most give a matrix of `rows` by `periods`.
    """

    row: Ints  # of the matrix, for each row of the table
    period: Ints  # likewise
    rows: int
    periods: int

    @property
    def size(self) -> int:
        return self.rows * self.periods

    @cached_property
    def flat(self) -> Ints:
        """Each table row's place in the flattened matrix. Those outside it share one spare place at its end."""
        flat = self.row.astype(np.intp)
        flat *= self.periods
        flat += self.period
        if self.period.min() < 0 or self.period.max() >= self.periods:
            flat[(self.period < 0) | (self.period >= self.periods)] = self.size
        return flat

    def shaped(self, flat: NDArray[Any]) -> NDArray[Any]:
        """A flattened matrix in its shape, without the spare place."""
        return flat[: self.size].reshape(self.rows, self.periods)

    @cached_property
    def present(self) -> Bools:
        """For each place of the flattened matrix, whether a row falls there."""
        present = np.zeros(self.size + 1, bool)
        present[self.flat] = True
        return present

    @cached_property
    def single(self) -> bool:
        """Whether no two rows share a cell, so that nothing needs adding up."""
        rows_outside = np.count_nonzero(self.flat == self.size) if self.present[self.size] else 0
        return bool(np.count_nonzero(self.present[: self.size]) == len(self.flat) - rows_outside)

    def placed(self, values: Floats) -> Floats:
        """Each value in its cell, and NaN in the others. No two rows may share a cell."""
        matrix = np.full(self.size + 1, np.nan, np.float32)
        matrix[self.flat] = values
        return self.shaped(matrix)

    def sums(self, values: Floats | Bools) -> Floats:
        return self.shaped(np.bincount(self.flat, values, self.size))

    def means(self, values: Floats) -> Floats:
        if self.single:
            return self.placed(values)
        return divide(self.sums(filled(values)), self.sums(~np.isnan(values))).astype(np.float32)

    def largest(self, values: Floats) -> Floats:
        if self.single:
            return self.placed(values)
        largest = np.full(self.size + 1, np.nan, np.float32)
        np.fmax.at(largest, self.flat, values.astype(np.float32))
        return self.shaped(largest)

    def last_rows(self) -> Ints:
        """For each row of the matrix, the table's row with its latest period."""
        period_then_row = (self.period.astype(np.int64) << 32) + np.arange(len(self.row))
        latest = np.zeros(self.rows, np.int64)
        np.maximum.at(latest, self.row, period_then_row)
        return latest % (1 << 32)

    def examples_if_fixed(self, codes: Ints) -> Ints | None:
        """One of the table's rows for each row of the matrix, or None if the codes vary within any of those."""
        example = np.zeros(self.rows, np.int64)
        example[self.row] = np.arange(len(codes))
        return example if (codes[example][self.row] == codes).all() else None

    def sold_out(self, table: Table, column: str) -> Bools:
        """Whether any row in a cell says so, by a column such as in_stock or out_of_stock."""
        flags = table.numbers(column).to_numpy()
        is_out = flags == 0 if roles.role_of(column) == "in_stock" else flags > 0
        return self.sums(is_out) > 0
