"""Products that a planner means to launch. A run reads them as attributes, and forecasts each from its like."""

from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints
from forestock.demand.distribution import Forecast
from forestock.demand.models.launches import HANDOVER
from forestock.demand.windows import Spans
from forestock.messages import InputError, Note, Text, some
from forestock.scale.fingerprint import fingerprint
from forestock.tables import UNKNOWN, write_table
from forestock.tables.keys import match
from forestock.workspace import Workspace, log
from forestock.workspace.durable import sync
from forestock.workspace.log import NO_PLAN
from forestock.workspace.overridden import Usual, moved
from forestock.workspace.scopes import Index

FILE = "planned-launches.parquet"
LIKE = "most like"  # the one column of that file which is no attribute
PART = "launch adjustment"  # of the explanation


def planned(space: Workspace) -> pl.DataFrame:
    """A row for each launch: the product, its launch date, its like, and its attributes."""
    path = space.folder / FILE
    if not path.exists():
        return pl.DataFrame()
    launches = pl.read_parquet(path, glob=False)
    # The first version kept the like only if it was replaced.
    lacking = [name for name in (LIKE, "predecessor") if name not in launches.columns]
    launches = launches.with_columns(pl.lit(None, pl.String).alias(name) for name in lacking)
    return launches.with_columns(pl.coalesce(LIKE, "predecessor"))


def as_attributes(space: Workspace) -> list[Path]:
    """A file for a run to read, if there are any."""
    launches = planned(space)
    if launches.is_empty():
        return []
    attributes = launches.select(column for column in launches.drop(LIKE) if column.is_not_null().any())
    (folder := space.scratch / "launches" / fingerprint("", [attributes])).mkdir(parents=True, exist_ok=True)
    if not (folder / FILE).exists():
        write_table(attributes, folder / FILE)
    return [folder / FILE]


def plan_launch(space: Workspace, index: Index, product: str, day: date, like: str, replaces: bool, name: str) -> None:
    """The new `product` takes on the attributes of the one that it is `like`. One that is planned is corrected."""
    key = index.product or ""
    others = _planned_without(space, product)
    is_planned = len(others) < len(planned(space))
    if not product or product == like or (_has_sold(index, product) and not is_planned):
        raise InputError(Text("A launch needs a name that no product has yet."), Text("Give it a new name."))
    index.check_label(key, like)
    if not _has_sold(index, like):
        raise InputError(Text('"{product}" has no sales to go by.', product=like), Text("Choose a product that sells."))
    row: dict[str, Any] = {key: product, "launch_date": day, LIKE: like} | _attributes_of(index, key, like)
    row = {column: value for column, value in row.items() if value != UNKNOWN}
    if replaces:
        row["predecessor"] = like
    _store(space, pl.concat([others, pl.DataFrame([row])], how="diagonal_relaxed"), name, product)


def drop_launch(space: Workspace, product: str, name: str) -> None:
    _store(space, _planned_without(space, product), name, product)


def _has_sold(index: Index, product: str) -> bool:
    return bool((index.panel.sales[index.members({index.product or "": product})] > 0).any())


def _attributes_of(index: Index, key: str, product: str) -> dict[str, str]:
    """Those that follow from the product, and not from where it is sold; but not its name."""
    first_series = int(index.members({key: product})[0])
    attributes = [name for name in index.columns if name not in (*index.panel.keys, index.name_column)]
    return {name: index.panel.series[name][first_series] for name in attributes if index.follows_product(name)}


def _planned_without(space: Workspace, product: str) -> pl.DataFrame:
    launches = planned(space)
    return launches.filter(pl.first() != product) if len(launches) else launches


def _store(space: Workspace, launches: pl.DataFrame, name: str, product: str) -> None:
    with log.transaction(space, write=True) as db:
        log.record(db, name, "launch", NO_PLAN, subject=product)
        write_table(launches, space.folder / FILE)
        sync(space.folder / FILE)


def after_their_like(space: Workspace, index: Index, forecast: Forecast, notes: list[Note]) -> Forecast:
    """Each launch sells as its like does in the same place, until its own sales take over.

    The model goes by attributes alone, which may lump the like with far larger products. It needs no help with a
    launch that replaces its like.
    """
    launches = planned(space)
    if launches.is_empty() or launches.columns[0] != index.product:
        return forecast
    history = index.panel
    span = Spans.of(history.grain).recent if history.grain.year > 12 else 3  # periods that a launch lasts
    periods = history.length + np.arange(forecast.mean.shape[1])
    by_the_model = forecast.adjustments.get("launch")
    mean = np.array(forecast.mean)
    names = []
    for product, like in launches.filter(pl.col("predecessor").is_null()).select(pl.first(), LIKE).drop_nulls().rows():
        new = index.members({launches.columns[0]: product})
        new = new[(~np.isnan(history.sales[new])).sum(1) < span]
        likes = index.members({launches.columns[0]: like})
        if not len(new) or not len(likes):
            continue
        launched = history.take(new)
        seen = (~np.isnan(launched.sales)).sum(1)
        share = (HANDOVER / (HANDOVER + seen) * (1 - seen / span))[:, None]
        own = mean[new] if by_the_model is None else mean[new] - by_the_model[new]
        is_on_sale = (periods >= launched.launch_periods()[:, None]) & (periods <= launched.delist_periods()[:, None])
        mean[new] = (own + share * (_means_of_likes(index, forecast.mean, new, likes) - own)) * is_on_sale
        names.append(product)
    if not names:
        return forecast
    notes.append(
        Note("launches", Text("Forecast from the product that each is most like: {names}.", names=some(names)))
    )
    return replace(moved(forecast, Usual.of(forecast), mean), adjustments={PART: mean - forecast.mean})


def _means_of_likes(index: Index, mean: Floats, new: Ints, likes: Ints) -> Floats:
    """In each new series' own place, or else the like's average."""
    places = index.panel.series.select(key for key in index.panel.keys if key != index.product)
    row = match(places[new], places[likes]) if places.width else np.zeros(len(new), int)
    return np.where((row >= 0)[:, None], mean[likes[row]], mean[likes].mean(0))
