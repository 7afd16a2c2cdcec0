"""All that concerns the series of a large job as a whole: their labels, attributes and launches, and their order."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints
from forestock.demand.panel import Panel
from forestock.demand.reading import with_all_attributes
from forestock.demand.reading.bundles import find_flows, read_recipes, split_bundles
from forestock.demand.reading.periods import Timeline, periods_of
from forestock.demand.reading.sales import cells_of, note_keys
from forestock.demand.reading.settings import SalesSettings
from forestock.demand.reading.totals import find_totals
from forestock.messages import Note
from forestock.scale.survey import FIGURES, FIRST_LINE, LAST_SALE, LINES, ROWS, TOTAL, UNIT, StagedSales, Survey
from forestock.tables import roles
from forestock.tables.coded import Coded, one_spelling

SERIES = "\0series"


@dataclass(frozen=True)
class Catalogue:
    """Arrays have a value for each series of the outline, which are in the order that a small job would give them."""

    outline: Panel  # the series and the calendar; its sales are unknown, and take no memory
    cells: Ints  # what it takes to hold each series; a launch takes none
    totals: Floats
    lines: Ints
    sells_lately: Bools
    openings: dict[str, int]  # as `Whole` has them
    sold: pl.DataFrame  # the keys of the series that the file has, among which may be kits
    spellings: pl.DataFrame  # the keys as they are written, with the SERIES of `sold` that they stand for
    flows: pl.DataFrame  # `source`, a row of `sold`, and `target`, a series of the outline that its sales go to


def make_catalogue(sales: StagedSales, survey: Survey, settings: SalesSettings, notes: list[Note]) -> Catalogue:
    keys = sales.columns.keys
    timeline = survey.whole.timeline
    respelt = _in_one_spelling(survey.labels, keys, notes) if "labels" in settings.steps else survey.labels
    found = respelt.group_by(keys).agg(*FIGURES).filter(pl.col(LINES) > 0).sort(keys)
    note_keys(found.select(keys), notes)
    openings = _find_openings(found, keys, timeline)

    panel = _last_period(found, keys, timeline)
    if "totals" in settings.steps:
        is_total = find_totals(panel, found[TOTAL].to_numpy(), notes, found.select(keys).filter)
        panel = panel.take(np.flatnonzero(~is_total))
        found = found.filter(~is_total)
    if sales.unit_column:  # stock and orders are converted to it
        panel = replace(panel, series=panel.series.with_columns(found[UNIT].alias(sales.unit_column)))
    panel, flows = _with_bundles_split(panel, settings, notes)
    panel = with_all_attributes(panel, settings, notes)

    def summed(column: str) -> Floats:
        return np.asarray(np.bincount(flows["target"], found[column].gather(flows["source"]), len(panel)), float)

    lines = summed(LINES).astype(int)
    sold = found.select(keys)
    numbered = respelt.select(keys).join(sold.with_row_index(SERIES), keys, "left", maintain_order="left")
    unknown = np.broadcast_to(np.float32(np.nan), (len(panel), timeline.stop - timeline.start))
    return Catalogue(
        outline=replace(panel, calendar=timeline.calendar.moved(timeline.start), sales=unknown),
        cells=np.where(lines > 0, np.maximum(lines, cells_of(timeline, settings)), 0),
        totals=summed(TOTAL),
        lines=lines,
        sells_lately=panel.sales[:, 0] > 0,
        openings=openings,
        sold=sold,
        spellings=survey.labels.select(*keys, numbered[SERIES]),
        flows=flows,
    )


def _in_one_spelling(labels: pl.DataFrame, keys: list[str], notes: list[Note]) -> pl.DataFrame:
    for key in keys:
        coded = Coded.of(labels[key])
        coded = Coded(coded.values.alias(key), coded.codes)
        labels = labels.with_columns(coded.spread(one_spelling(coded, notes, labels[ROWS].to_numpy())))
    return labels


def _find_openings(found: pl.DataFrame, keys: list[str], timeline: Timeline) -> dict[str, int]:
    key = roles.having(keys, "location")[:1]
    first = found.group_by(location=pl.col(key[0]) if key else pl.lit("")).agg(pl.min(FIRST_LINE)).drop_nulls()
    periods = periods_of(timeline.calendar, first[FIRST_LINE].to_numpy().astype("M8[s]"), timeline.found)
    return dict(zip(first["location"], periods.tolist(), strict=True))


def _last_period(found: pl.DataFrame, keys: list[str], timeline: Timeline) -> Panel:
    """A panel of one period, which says whether a series still sells, is all that attributes and launches need."""
    calendar = timeline.calendar
    lately = calendar.starts(timeline.stop - calendar.grain.block).astype("M8[us]").item()
    sells = (found[LAST_SALE] >= lately).fill_null(False).to_numpy()
    return Panel(found.select(keys), tuple(keys), calendar.moved(timeline.stop - 1), sells[:, None].astype(np.float32))


def _with_bundles_split(panel: Panel, settings: SalesSettings, notes: list[Note]) -> tuple[Panel, pl.DataFrame]:
    """The panel with components in place of kits, and which of its series each of the old ones feeds."""
    flows = pl.DataFrame({"source": np.arange(len(panel)), "target": np.arange(len(panel))})
    for recipe in read_recipes(settings, notes):
        step = find_flows(panel, recipe)
        onward = pl.DataFrame({"target": step.source.astype(int), "next": step.target})
        flows = flows.join(onward, "target", maintain_order="left").select("source", target="next")
        said: list[Note] = []
        panel, _ = split_bundles(panel, np.zeros(len(panel)), step, said)
        notes += [replace(note, rows=None) for note in said]  # these rows would be those of the one period
    return panel, flows
