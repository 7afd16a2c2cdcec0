"""Order splitting: a kit's sales become sales of its components."""

from dataclasses import replace

import numpy as np
import polars as pl

from forestock.arrays import Floats, filled, group_sums
from forestock.demand.panel import Panel
from forestock.messages import Note, count, some
from forestock.tables import Table, roles
from forestock.tables.keys import match
from forestock.tables.schema import SCHEMA


def split_bundles(panel: Panel, totals: Floats, table: Table, notes: list[Note]) -> tuple[Panel, Floats]:
    recipe = _recipe(table)
    notes += table.notes
    kits = recipe.select("kit").unique(maintain_order=True)
    matches = {key: match(panel.series.select(key), kits) for key in roles.having(panel.keys, "product") or panel.keys}
    key = max(matches, key=lambda name: (matches[name] >= 0).sum(), default="")
    if not key or (matches[key] < 0).all():
        raise table.error(
            f"None of its kits, such as {kits['kit'][0]}, is in the sales.", "Name them as the sales file does."
        )
    is_kit = matches[key] >= 0
    parts, sold = recipe.select("component").unique(), panel.series.select(key).unique()
    spelling = {
        parts["component"][int(i)]: name for name, i in zip(sold[key], match(sold, parts), strict=True) if i >= 0
    }

    series = panel.series.with_row_index("\0from")
    moved = (
        series.filter(is_kit)
        .select("\0from", *panel.keys)
        .with_columns(kits["kit"].gather(matches[key][is_kit]).alias("\0kit"))
    )
    moved = moved.join(recipe.select(pl.all().name.prefix("\0")), on="\0kit", maintain_order="left")
    moved = moved.with_columns(pl.col("\0component").replace(spelling).alias(key)).drop("\0kit", "\0component")
    flows = pl.concat([series.filter(~is_kit).with_columns(pl.lit(1.0).alias("\0units")), moved], how="diagonal")
    target = flows.select(pl.struct(panel.keys).rank("dense")).to_series().to_numpy().astype(int) - 1
    source, units = flows["\0from"].to_numpy(), flows["\0units"].to_numpy()
    first = np.unique(target, return_index=True)[1]

    sales = group_sums(filled(panel.sales[source]) * units[:, None].astype(np.float32), target)
    sales[group_sums(~np.isnan(panel.sales[source]), target) == 0] = np.nan
    # A component that only sells in kits takes the kit's drivers, since the kit's price moves it.
    result = replace(panel.take(source[first]), sales=sales, series=flows[first].drop("\0from", "\0units"))
    sold_kits = count(len(np.unique(matches[key][is_kit])), "kit")
    text = f"The sales of {sold_kits} moved to their components: {panel.some(is_kit)}."
    selling = np.nonzero(is_kit[:, None] & (filled(panel.sales) != 0))
    notes.append(Note("bundles", text, "--bundles", lambda: panel.rows(*selling, before=panel.sales[selling])))
    return result, np.asarray(np.bincount(target, totals[source] * units), float)


def _recipe(table: Table) -> pl.DataFrame:
    """kit, component and units, with kits within kits opened."""
    kit, component = (SCHEMA["bundles"][role].first(table.columns) or "" for role in ("kit", "component"))
    component = component or next((column for column in roles.having(table.columns, "product") if column != kit), "")
    if not kit or not component or kit == component or not len(table):
        raise table.error(
            f"Its columns are {some(table.columns)}.", "Give it rows under the headers bundle, component and quantity."
        )
    counted = [column for column in roles.having(table.columns, "quantity") if column not in (kit, component)]
    table.note_unused([kit, component, *counted[:1]])
    units = table.numbers(counted[0]) if counted else pl.Series(np.ones(len(table)))
    recipe = pl.DataFrame(
        {"kit": table.labels(kit).spread(), "component": table.labels(component).spread(), "units": units}
    )
    if (bad := recipe.select(pl.any_horizontal(pl.all().is_null()) | (pl.col("units") <= 0)).to_series()).any():
        raise table.error(
            "This row lacks a kit, a component or a quantity above zero.", "Complete or remove it.", bad.arg_max()
        )
    opened = recipe
    for _ in range(20):
        inner = opened.join(
            recipe, left_on="component", right_on="kit", how="left", suffix="_inner", maintain_order="left"
        )
        if inner["component_inner"].is_null().all():
            return opened
        units_ = pl.col("units") * pl.col("units_inner").fill_null(1)
        opened = inner.group_by("kit", component=pl.coalesce("component_inner", "component"), maintain_order=True).agg(
            units_.sum()
        )
    raise table.error(
        f'The kit "{inner.drop_nulls()["kit"][0]}" contains itself.', "Remove the row that closes the circle."
    )
