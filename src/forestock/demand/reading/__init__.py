"""The door: sales, drivers and attributes are checked and converted once, into a Panel."""

from dataclasses import dataclass, replace

import numpy as np

from forestock.arrays import Floats
from forestock.demand.diagnosis.keywords import keyword_seasons
from forestock.demand.panel import Panel
from forestock.demand.reading.attributes import with_attributes
from forestock.demand.reading.bundles import split_bundles
from forestock.demand.reading.columns import find_columns
from forestock.demand.reading.drivers import note_known_drivers, with_drivers
from forestock.demand.reading.lines import as_sales
from forestock.demand.reading.plans import read_events
from forestock.demand.reading.sales import to_panel
from forestock.demand.reading.settings import SalesSettings
from forestock.demand.reading.vectors import with_vectors
from forestock.messages import Note, some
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
    dialect = settings.dialect.for_other_tables()
    table = read_table(source, settings.dialect, "the sales")
    notes = table.notes
    table, columns = find_columns(table, settings)
    panel, totals, absent = to_panel(as_sales(table, columns), columns, settings, most=most)
    for bundles in settings.bundles:
        panel, totals = split_bundles(panel, totals, read_table(bundles, dialect, "the bundles"), notes)
    panel = with_all_attributes(panel, settings, notes)
    drivers = [read_table(one, dialect, "the drivers") for one in settings.drivers]
    panel = with_drivers_and_events(panel, drivers, settings, notes)
    return Sales(table.name, panel, np.pad(totals, (0, len(panel) - len(totals))), notes, absent)


def with_all_attributes(panel: Panel, settings: SalesSettings, notes: list[Note]) -> Panel:
    """With what is fixed for a series: attributes and graph vectors. Launches add series."""
    attributes = [read_table(one, settings.dialect.for_other_tables(), "the attributes") for one in settings.attributes]
    panel = with_attributes(panel, attributes, "labels" in settings.steps, notes)
    return with_vectors(panel, read_vectors(settings.graph), notes) if settings.graph is not None else panel


def with_drivers_and_events(panel: Panel, drivers: list[Table], settings: SalesSettings, notes: list[Note]) -> Panel:
    """With what varies over time: drivers, events, seasons and holidays."""
    dialect, country = settings.dialect.for_other_tables(), settings.country
    panel = with_drivers(panel, drivers, list(settings.known), settings.date, notes)
    notes += note_known_drivers(panel)
    calendars = [read_table(one, dialect, "the events") for one in settings.events]
    events = tuple(event for table in calendars for event in read_events(table))
    if events:
        notes.append(Note("events", f"Events: {some(event.name for event in events)}.", "--events"))
    seasons = [read_table(one, dialect, "the seasons") for one in settings.seasons]
    keywords = keyword_seasons(panel.series, seasons)
    notes += [note for table in (*calendars, *seasons) for note in table.notes]
    if keywords.null_count() < len(keywords):
        panel = replace(panel, series=panel.series.with_columns(keywords.fill_null(UNKNOWN)))
    notes.append(Note("holidays", f"Holidays of {country.upper()}." if country else "No holidays.", "--country"))
    return replace(panel, country=country, events=events)
