"""Terms that stand in the attributes: a product list's suppliers, packs and costs."""

import numpy as np
import polars as pl

from forestock.demand.reading.attributes import match_keys
from forestock.orders.reading.terms import TermTable
from forestock.orders.settings import OrderSettings
from forestock.tables import read_table, roles
from forestock.tables.keys import match


def read_attribute_terms(labels: pl.DataFrame, series: int, settings: OrderSettings) -> list[TermTable]:
    """Finest first: by more keys, and by product before location.

    `labels` are the keys of each item, of which the first `series` have sales.
    """
    found = []
    for source in settings.attributes:
        table = read_table(source, settings.dialect, "the attributes")
        table, key_columns, entries, entry_of_row = match_keys(table, labels)
        # In a product list, the origin is a country and not a supplier.
        table = table.with_columns(without=[column for column in table.columns if roles.plain(column) == "origin"])
        table.notes.clear()  # reading the attributes has told them
        terms = TermTable(
            table,
            entries=len(entries),
            entry_of_row=entry_of_row,
            entry_of_item=match(labels.select(list(key_columns)), entries),
            series=series,
            is_empty_shelf=np.zeros(len(table), bool),
            is_respelt=np.zeros(len(table), bool),
        )
        fineness = len(key_columns), not roles.having(key_columns, "location")
        found.append((fineness, terms))
    found.sort(key=lambda pair: pair[0], reverse=True)
    return [terms for _, terms in found]
