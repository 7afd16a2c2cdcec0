"""Products that a planner means to launch. They are rows of an attributes file, which the next run reads."""

from datetime import date

import polars as pl

from forestock.messages import InputError, unknown
from forestock.options import sources
from forestock.tables import UNKNOWN, Dialect, read_table, write_table
from forestock.workspace import Workspace, settings
from forestock.workspace.scopes import Index

FILE = "planned-launches.parquet"


def planned(space: Workspace) -> pl.DataFrame:
    if not (path := space.folder / FILE).exists():
        return pl.DataFrame()
    return (table := read_table(path, Dialect())).cells.select(table.columns)


def plan_launch(space: Workspace, index: Index, key: str, product: str, day: date, like: str, replaces: bool) -> None:
    """It takes on the attributes of the product that it is like."""
    if not product or index[key].code(product) >= 0:
        raise InputError("A launch needs a name that no product has yet.", "Give it a new name.")
    if not len(members := index.members({key: like})):
        raise unknown(key, like, index[key].labels.head(5000))
    series = index.panel.series
    # What follows from the product, not from where it is sold.
    own = [
        name
        for name in index.columns
        if name not in index.panel.keys and series.select(key, name).n_unique() == len(index[key].labels)
    ]
    row = {key: product, "launch_date": day} | {name: series[name][int(members[0])] for name in own}
    row = {name: value for name, value in row.items() if value != UNKNOWN} | ({"predecessor": like} if replaces else {})
    _store(space, pl.concat([_without(space, product), pl.DataFrame([row])], how="diagonal_relaxed"))


def drop_launch(space: Workspace, product: str) -> None:
    _store(space, _without(space, product))


def _without(space: Workspace, product: str) -> pl.DataFrame:
    table = planned(space)
    return table.filter(pl.first() != product) if len(table) else table


def _store(space: Workspace, table: pl.DataFrame) -> None:
    others = [name for name in sources(settings.read(space).get("attributes")) if name != FILE]
    if len(table):
        write_table(table, space.folder / FILE)
    settings.change(space, {"attributes": others + [FILE] * bool(len(table)) or None})
    if not len(table):
        (space.folder / FILE).unlink(missing_ok=True)
