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
    """Where each row of a table falls in a matrix. Rows outside it are ignored."""

    row: Ints
    period: Ints
    rows: int
    periods: int

    @cached_property
    def flat(self) -> Ints:
        flat = self.row.astype(np.intp)
        flat *= self.periods
        flat += self.period
        if self.period.min() < 0 or self.period.max() >= self.periods:
            flat[(self.period < 0) | (self.period >= self.periods)] = self.rows * self.periods
        return flat

    def shaped(self, flat: NDArray[Any]) -> NDArray[Any]:
        return flat[: self.rows * self.periods].reshape(self.rows, self.periods)

    def sums(self, values: Floats | Bools | None = None) -> Floats:
        return self.shaped(np.bincount(self.flat, values, self.rows * self.periods))

    @cached_property
    def present(self) -> Bools:
        present = np.zeros(self.rows * self.periods + 1, bool)
        present[self.flat] = True
        return present

    @cached_property
    def single(self) -> bool:
        """Whether no two rows share a cell, so that nothing needs adding up."""
        inside = len(self.flat) - (np.count_nonzero(self.flat == len(self.present) - 1) if self.present[-1] else 0)
        return bool(np.count_nonzero(self.present[:-1]) == inside)

    def placed(self, values: Floats) -> Floats:
        matrix = np.full(self.rows * self.periods + 1, np.nan, np.float32)
        matrix[self.flat] = values
        return self.shaped(matrix)

    def means(self, values: Floats) -> Floats:
        if self.single:
            return self.placed(values)
        return divide(self.sums(filled(values)), self.sums(values == values)).astype(np.float32)

    def largest(self, values: Floats) -> Floats:
        if self.single:
            return self.placed(values)
        largest = np.full(self.rows * self.periods + 1, np.nan, np.float32)
        np.fmax.at(largest, self.flat, values.astype(np.float32))
        return self.shaped(largest)

    def last_rows(self) -> Ints:
        """For each row of the matrix, the table's row with its latest period."""
        latest = np.zeros(self.rows, np.int64)
        np.maximum.at(latest, self.row, (self.period.astype(np.int64) << 32) + np.arange(len(self.row)))
        return latest % (1 << 32)

    def fixed(self, codes: Ints) -> Ints | None:
        """One of the table's rows for each row of the matrix, if the codes never vary within them."""
        example = np.zeros(self.rows, np.int64)
        example[self.row] = np.arange(len(codes))
        return example if (codes[example][self.row] == codes).all() else None

    def sold_out(self, table: Table, column: str) -> Bools:
        flags = table.numbers(column).to_numpy()
        return self.sums(flags == 0 if roles.role_of(column) == "in_stock" else flags > 0) > 0
