"""The other columns of an entity's own table, as attributes of its nodes."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from forestock.graph.graph import ID
from forestock.tables import Table, roles


@dataclass(frozen=True)
class Attributes:
    rows: pl.DataFrame  # as many as the table has, under plain names, since they become properties in Cypher
    summed: list[str]  # the columns that add up over a transaction's rows

    @staticmethod
    def read(table: Table, id_columns: set[str], log_dates: pl.Series | None) -> Attributes:
        """Of all but the id columns. `log_dates` is the column of dates, if the table is the log of transactions."""
        columns: dict[str, pl.Series] = {}
        summed = []
        for header in table.columns:
            if header in id_columns:
                continue
            if log_dates is not None and header == log_dates.name:
                name = "date"
                values = log_dates
            else:
                name = roles.plain(header) or "column"
                values = table.converted(header)
            while name == ID or name in columns:
                name += "_"
            columns[name] = values
            if log_dates is not None and values.dtype.is_numeric() and roles.role_of(header) in ("quantity", "value"):
                summed.append(name)
        return Attributes(pl.DataFrame(columns), summed)

    def attach(self, ids: pl.Series, node_of_row: pl.Series) -> tuple[pl.DataFrame, pl.Series]:
        """Each node's id with what its first row says, or the sum of its rows; and the ids that have no row."""
        nobody = len(ids)  # a spare node, for rows without an id
        owners = node_of_row.fill_null(nobody).to_numpy()
        no_row = len(owners)
        first_rows = np.full(nobody + 1, no_row)
        np.minimum.at(first_rows, owners, np.arange(no_row))
        lacks_row = pl.Series(first_rows[:nobody] == no_row)

        columns = [ids]
        for column in self.rows:
            if column.name in self.summed:
                sums = np.bincount(owners, column.fill_null(0).to_numpy(), nobody + 1)[:nobody]
                columns.append(pl.Series(column.name, sums).set(lacks_row, None))
            else:
                columns.append(column.gather(pl.Series(first_rows[:nobody]).set(lacks_row, None)))
        return pl.DataFrame(columns), ids.filter(lacks_row)
