"""Order splitting: a kit's sales become sales of its components."""

from collections import defaultdict
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, filled, group_sums
from forestock.demand.panel import Panel
from forestock.demand.reading.settings import SalesSettings
from forestock.messages import Note, Text, count, some
from forestock.tables import Table, read_table, roles
from forestock.tables.keys import match
from forestock.tables.schema import SCHEMA

MOST_UNITS = 1e9  # of one component in a kit, and its inverse is the least; sales are held in single precision
SOURCE = "\0source"
UNITS = "\0units"


@dataclass(frozen=True)
class Recipe:
    table: Table  # for errors
    contents: pl.DataFrame  # kit, component and units, with kits within kits opened


@dataclass(frozen=True)
class Flows:
    """Where each series' sales go. A series that is no kit flows to itself."""

    source: Ints  # for each flow, a series of the panel
    target: Ints  # and a row of `series`
    units: Floats
    series: pl.DataFrame  # as they are afterwards
    is_kit: Bools  # for each series of the panel
    kits_sold: int


def read_recipes(settings: SalesSettings, notes: list[Note]) -> list[Recipe]:
    recipes = []
    for source in settings.bundles:
        table = read_table(source, settings.dialect.for_other_tables(), "the bundles")
        recipes.append(Recipe(table, _open_inner_kits(table, _read_contents(table))))
        notes += table.notes
    return recipes


def find_flows(panel: Panel, recipe: Recipe, may_lack_kits: bool = False) -> Flows:
    kits = recipe.contents.select("kit").unique(maintain_order=True)
    matches = {key: match(panel.series.select(key), kits) for key in roles.having(panel.keys, "product") or panel.keys}
    key = max(matches, key=lambda name: (matches[name] >= 0).sum(), default="")
    if not key or ((matches[key] < 0).all() and not may_lack_kits):
        cause = Text("None of its kits, such as {kit}, is in the sales.", kit=kits["kit"][0])
        raise recipe.table.error(cause, Text("Name them as the sales file does."))
    is_kit = matches[key] >= 0
    kit_rows = matches[key][is_kit]

    components = recipe.contents.select("component").unique()
    sold = panel.series.select(key).unique()
    twins = zip(sold[key], match(sold, components).tolist(), strict=True)
    as_sold = {components["component"][twin]: name for name, twin in twins if twin >= 0}

    series = panel.series.with_row_index(SOURCE)
    contents = recipe.contents.select(pl.all().name.prefix("\0"))
    moved = (
        series.filter(is_kit)
        .select(SOURCE, *panel.keys, kits["kit"].gather(kit_rows).alias("\0kit"))
        .join(contents, on="\0kit", maintain_order="left")
        .with_columns(pl.col("\0component").replace(as_sold).alias(key))
        .drop("\0kit", "\0component")
    )
    flows = pl.concat([series.filter(~is_kit).with_columns(pl.lit(1.0).alias(UNITS)), moved], how="diagonal")
    target = flows.select(pl.struct(panel.keys).rank("dense")).to_series().to_numpy().astype(int) - 1
    afterwards = flows[np.unique(target, return_index=True)[1]].drop(SOURCE, UNITS)
    return Flows(flows[SOURCE].to_numpy(), target, flows[UNITS].to_numpy(), afterwards, is_kit, len(set(kit_rows)))


def split_bundles(panel: Panel, totals: Floats, flows: Flows, notes: list[Note]) -> tuple[Panel, Floats]:
    """The panel with components in place of kits, and the total of each of its series."""
    flowing = panel.sales[flows.source]
    sales = group_sums(filled(flowing) * flows.units[:, None].astype(np.float32), flows.target)
    sales[group_sums(~np.isnan(flowing), flows.target) == 0] = np.nan
    # A component that only sells in kits takes the kit's drivers, since the kit's price moves it.
    first_source = flows.source[np.unique(flows.target, return_index=True)[1]]
    split = replace(panel.take(first_source), sales=sales, series=flows.series)

    message = Text(
        "The sales of {kits} moved to their components: {series}.",
        kits=count(flows.kits_sold, "kit"),
        series=panel.some(flows.is_kit),
    )
    selling = np.nonzero(flows.is_kit[:, None] & (filled(panel.sales) != 0))
    notes.append(Note("bundles", message, "--bundles", lambda: panel.rows(*selling, before=panel.sales[selling])))
    return split, np.asarray(np.bincount(flows.target, totals[flows.source] * flows.units), float)


def _read_contents(table: Table) -> pl.DataFrame:
    """kit, component and units, as the table has them."""
    kit = SCHEMA["bundles"]["kit"].first(table.columns)
    products = [column for column in roles.having(table.columns, "product") if column != kit]
    component = SCHEMA["bundles"]["component"].first(table.columns) or next(iter(products), None)
    if not kit or not component or kit == component or not len(table):
        cause = Text("Its columns are {columns}.", columns=some(table.columns))
        raise table.error(cause, Text("Give it rows under the headers bundle, component and quantity."))
    quantities = [column for column in roles.having(table.columns, "quantity") if column not in (kit, component)]
    table.note_unused([kit, component, *quantities[:1]])
    contents = pl.DataFrame(
        {
            "kit": table.labels(kit).spread(),
            "component": table.labels(component).spread(),
            "units": table.numbers(quantities[0]) if quantities else pl.Series(np.ones(len(table))),
        }
    )
    is_faulty = contents.select(pl.any_horizontal(pl.all().is_null()) | (pl.col("units") <= 0)).to_series()
    if is_faulty.any():
        cause = Text("This row lacks a kit, a component or a quantity above zero.")
        raise table.error(cause, Text("Complete or remove it."), is_faulty.arg_max())
    return contents


def _open_inner_kits(table: Table, contents: pl.DataFrame) -> pl.DataFrame:
    """Each kit in terms of components that are no kits, however deep they lie."""
    direct: dict[str, list[tuple[str, float]]] = defaultdict(list)
    for kit, component, units in contents.iter_rows():
        direct[kit].append((component, units))
    inner_kits = {kit: [name for name, _ in parts if name in direct] for kit, parts in direct.items()}
    try:
        inside_out = list(TopologicalSorter(inner_kits).static_order())
    except CycleError as error:
        cause = Text('The kit "{kit}" contains itself.', kit=error.args[1][0])
        raise table.error(cause, Text("Remove the row that closes the circle.")) from None

    opened: dict[str, dict[str, float]] = {}
    for kit in inside_out:
        amounts: dict[str, float] = defaultdict(float)
        for part, units in direct[kit]:
            for component, inner_units in opened.get(part, {part: 1.0}).items():
                amounts[component] += units * inner_units
        for component, units in amounts.items():
            if not 1 / MOST_UNITS <= units <= MOST_UNITS:
                cause = Text('The kit "{kit}" comes to {units:.3g} of "{part}".', kit=kit, units=units, part=component)
                raise table.error(cause, Text("Check the quantities of the kits within it, which multiply."))
        opened[kit] = amounts
    rows = [(kit, component, units) for kit in direct for component, units in opened[kit].items()]
    return pl.DataFrame(rows, {"kit": pl.String, "component": pl.String, "units": pl.Float64}, orient="row")
