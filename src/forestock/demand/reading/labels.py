"""Whether a column names things, and what kind of things."""

import polars as pl

from forestock.tables import Table, roles
from forestock.tables.schema import SCHEMA

FRACTION = r"\d[.,]\d*[1-9]"


def is_label(table: Table, column: str) -> bool:
    """Whether its cells name things. Numbers under a header such as "store" do, but not under "store size"."""
    if not table.is_numeric(column):
        return True
    if roles.is_code(column) or roles.plain(column) in ("product", "item", "article", "material"):
        return True
    has_fractions = table.sample(column).cast(pl.String).str.contains(FRACTION).any()
    return roles.is_exact(column) and not has_fractions and not table.is_flag(column)


def is_area(column: str) -> bool:
    """A region, city or channel: in a log it is the buyer's, and not a kind of product."""
    return SCHEMA["place"]["area"].fits(column)


def is_name(column: str) -> bool:
    """Whether the header says that it is the name of something, as "Store Name" and "pizza_name" do."""
    return SCHEMA["place"]["name"].fits(column)
