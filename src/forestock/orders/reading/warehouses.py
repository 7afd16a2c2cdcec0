"""Which suppliers are warehouses: those that are also locations of the stock file."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from forestock.arrays import Bools, Ints
from forestock.messages import InputError, Text
from forestock.orders.items import OUTSIDE
from forestock.tables import UNKNOWN, roles
from forestock.tables.keys import match


@dataclass(frozen=True)
class Links:
    source: Ints  # for each item, the one that it is drawn from, or OUTSIDE
    unlisted: pl.DataFrame  # keys of sources that are no item; they are numbered after the items


def find_links(labels: pl.DataFrame, supplier: pl.Series, is_in_file: Bools, is_ordered: Bools) -> Links:
    """The arguments have a row for each item. Only those that are ordered draw on a warehouse."""
    source = np.full(len(supplier), OUTSIDE)
    locations = roles.having(labels.columns, "location")
    for key in locations:
        places = labels.filter(is_in_file).select(key).unique(maintain_order=True).filter(pl.col(key) != UNKNOWN)
        place = match(supplier.fill_null(UNKNOWN).to_frame(), places)
        drawing = np.flatnonzero((place >= 0) & is_ordered)
        if not len(drawing):
            continue
        # Another key of locations, such as a region, need not be the warehouse's own.
        identity = [key, *(column for column in labels.columns if column not in locations)]
        wanted = labels[drawing].with_columns(places[key].gather(place[drawing]))
        known = pl.concat([labels, wanted]).with_row_index("\0row").unique(identity, keep="first", maintain_order=True)
        is_new = (known["\0row"] >= len(labels)).to_numpy()
        number = np.where(is_new, len(labels) + is_new.cumsum() - 1, known["\0row"].to_numpy())
        found = wanted.join(known.with_columns(pl.Series("\0row", number)), identity, "left", maintain_order="left")
        source[drawing] = found["\0row"].to_numpy()
        return Links(source, known.filter(is_new).select(labels.columns))
    return Links(source, labels.clear())


def number_products(labels: pl.DataFrame) -> Ints:
    """A number for each item, shared by those that differ only in their location."""
    keys = [key for key in labels.columns if key not in roles.having(labels.columns, "location")]
    if not keys:
        return np.zeros(max(len(labels), 1), int)
    return np.asarray(labels.select(pl.struct(keys).rank("dense") - 1).to_series(), int)


def check_no_cycle(source: Ints, labels: pl.DataFrame) -> None:
    """Goods must come from outside in the end."""
    above = source
    for _ in range(len(source).bit_length()):  # each round goes twice as far up
        above = np.where(above == OUTSIDE, OUTSIDE, above[above])
    if (above == OUTSIDE).all():
        return
    first = int(above[above != OUTSIDE].min())
    circle = [first, int(source[first])]
    while circle[-1] != first:
        circle.append(int(source[circle[-1]]))
    names = " ← ".join(" / ".join(row) for row in labels[circle].rows())
    raise InputError(
        Text("These are supplied in a circle, so nothing comes from outside: {items}.", items=names),
        Text("Give one of them a supplier that is no location of the stock file."),
    )
