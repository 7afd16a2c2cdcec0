"""Products that a planner means to launch. They are rows of an attributes file, which the next run reads."""

from datetime import date
from typing import Any

import polars as pl

from forestock.messages import InputError, Text
from forestock.options import sources
from forestock.tables import UNKNOWN, Dialect, read_table, write_table
from forestock.workspace import Workspace, settings
from forestock.workspace.scopes import Index

FILE = "planned-launches.parquet"


def planned(space: Workspace) -> pl.DataFrame:
    """A row for each launch: the product, its launch date, and its attributes."""
    path = space.folder / FILE
    if not path.exists():
        return pl.DataFrame()
    table = read_table(path, Dialect())
    return table.cells.select(table.columns)


def plan_launch(space: Workspace, index: Index, key: str, product: str, day: date, like: str, replaces: bool) -> None:
    """The new `product` takes on the attributes of the one that it is `like`. Both are labels of the column `key`."""
    if not product or index[key].code(product) >= 0:
        raise InputError(Text("A launch needs a name that no product has yet."), Text("Give it a new name."))
    index.check_label(key, like)
    row: dict[str, Any] = {key: product, "launch_date": day} | _attributes_of(index, key, like)
    row = {name: value for name, value in row.items() if value != UNKNOWN}
    if replaces:
        row["predecessor"] = like
    _store(space, pl.concat([_planned_without(space, product), pl.DataFrame([row])], how="diagonal_relaxed"))


def drop_launch(space: Workspace, product: str) -> None:
    _store(space, _planned_without(space, product))


def _attributes_of(index: Index, key: str, product: str) -> dict[str, str]:
    """Those that follow from the product, and not from where it is sold."""
    series = index.panel.series
    first_series = int(index.members({key: product})[0])
    products = len(index[key].labels)
    attributes = [name for name in index.columns if name not in index.panel.keys]
    return {name: series[name][first_series] for name in attributes if series.select(key, name).n_unique() == products}


def _planned_without(space: Workspace, product: str) -> pl.DataFrame:
    launches = planned(space)
    return launches.filter(pl.first() != product) if len(launches) else launches


def _store(space: Workspace, launches: pl.DataFrame) -> None:
    """The file is there whenever the settings name it, even if the process is killed in between."""
    others = [name for name in sources(settings.read(space).get("attributes")) if name != FILE]
    if len(launches):
        write_table(launches, space.folder / FILE)
        settings.change(space, {"attributes": [*others, FILE]})
    else:
        settings.change(space, {"attributes": others or None})
        (space.folder / FILE).unlink(missing_ok=True)
