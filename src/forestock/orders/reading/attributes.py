"""Terms that stand in the attributes: a product list's suppliers, packs and costs."""

import polars as pl

from forestock.demand.reading.attributes import keyed
from forestock.orders.reading.terms import TermTable
from forestock.orders.settings import OrderSettings
from forestock.tables import read_table, roles
from forestock.tables.keys import match


def attribute_terms(labels: pl.DataFrame, settings: OrderSettings) -> list[TermTable]:
    """Finest first: by more keys, and by product before location. `labels` are the keys of each item."""
    found = []
    for source in settings.attributes:
        table, on, theirs, row = keyed(read_table(source, settings.dialect, "the attributes"), labels)
        # In a product list, the origin is a country.
        table = table.changed(lambda cells: cells.drop(c for c in cells.columns if roles.plain(c) == "origin"))
        table.notes.clear()  # reading the attributes has told them
        fineness = len(on), not roles.having(on, "location")
        found.append((fineness, TermTable(table, row, len(theirs), match(labels.select(list(on)), theirs))))
    return [terms for _, terms in sorted(found, key=lambda one: one[0], reverse=True)]
