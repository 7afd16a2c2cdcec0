"""The door: sales, drivers and attributes are checked and converted once, into a Panel."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from forestock.arrays import Floats
from forestock.demand.diagnosis.keywords import keyword_seasons
from forestock.demand.panel import Panel
from forestock.demand.reading.attributes import with_attributes
from forestock.demand.reading.bundles import find_flows, read_recipes, split_bundles
from forestock.demand.reading.columns import find_columns
from forestock.demand.reading.drivers import note_known_drivers, with_drivers
from forestock.demand.reading.lines import as_sales
from forestock.demand.reading.plans import read_events
from forestock.demand.reading.sales import to_panel
from forestock.demand.reading.settings import SalesSettings
from forestock.demand.reading.vectors import with_vectors
from forestock.messages import Note, Text, some
from forestock.tables import UNKNOWN, Source, Table, read_table
from forestock.tables.vectors import read_vectors


@dataclass(frozen=True)
class Sales:
    name: str
    panel: Panel
    totals: Floats  # of each series as read, in full precision
    notes: list[Note]
    absent: str | None = None  # what a missing row was taken to mean


def read_sales(source: Source, settings: SalesSettings, most: float = np.inf) -> Sales:
    """Raises `Larger` if there are more than `most` rows or cells."""
    table = read_table(source, settings.dialect, "the sales")
    notes = table.notes
    table, columns = find_columns(table, settings)
    panel, totals, absent = to_panel(as_sales(table, columns), columns, settings, most=most)
    for recipe in read_recipes(settings, notes):
        panel, totals = split_bundles(panel, totals, find_flows(panel, recipe), notes)
    panel = with_all_attributes(panel, settings, notes)
    drivers = _read_tables(settings.drivers, settings, "the drivers")
    panel = with_drivers_and_events(panel, drivers, settings, notes)
    launches = len(panel) - len(totals)
    return Sales(table.name, panel, np.pad(totals, (0, launches)), notes, absent)


def _read_tables(sources: Sequence[Source], settings: SalesSettings, name: str) -> list[Table]:
    return [read_table(source, settings.dialect.for_other_tables(), name) for source in sources]


def with_all_attributes(panel: Panel, settings: SalesSettings, notes: list[Note]) -> Panel:
    """With what is fixed for a series: attributes and graph vectors. Launches add series."""
    attributes = _read_tables(settings.attributes, settings, "the attributes")
    panel = with_attributes(panel, attributes, "labels" in settings.steps, notes)
    if settings.graph is None:
        return panel
    return with_vectors(panel, read_vectors(settings.graph), notes)


def with_drivers_and_events(panel: Panel, drivers: list[Table], settings: SalesSettings, notes: list[Note]) -> Panel:
    """With what varies over time: drivers, events, seasons and holidays."""
    panel = with_drivers(panel, drivers, list(settings.known), settings.date, notes)
    if settings.known_exactly is None:
        notes += note_known_drivers(panel)
    else:
        panel = panel.knowing(settings.known_exactly)

    calendars = _read_tables(settings.events, settings, "the events")
    events = tuple(event for table in calendars for event in read_events(table))
    if events:
        notes.append(Note("events", Text("Events: {names}.", names=some(event.name for event in events)), "--events"))
    seasons = _read_tables(settings.seasons, settings, "the seasons")
    keywords = keyword_seasons(panel.series, seasons)
    notes += [note for table in (*calendars, *seasons) for note in table.notes]
    if keywords.null_count() < len(keywords):
        panel = replace(panel, series=panel.series.with_columns(keywords.fill_null(UNKNOWN)))

    country = settings.country
    holidays = Text("Holidays of {country}.", country=country.upper()) if country else Text("No holidays.")
    notes.append(Note("holidays", holidays, "--country"))
    return replace(panel, country=country, events=events)
