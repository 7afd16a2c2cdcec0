"""The door: sales, drivers and attributes are checked and converted once, into a Panel."""

from dataclasses import dataclass, replace

import numpy as np

from forestock.arrays import Floats
from forestock.demand.diagnosis.keywords import keyword_seasons
from forestock.demand.festivals import public_holidays
from forestock.demand.panel import Panel
from forestock.demand.reading.attributes import with_attributes
from forestock.demand.reading.bundles import split_bundles
from forestock.demand.reading.drivers import with_drivers
from forestock.demand.reading.plans import read_events
from forestock.demand.reading.sales import to_panel
from forestock.demand.reading.vectors import with_vectors
from forestock.messages import Note, some
from forestock.options import Files, Reading, names, sources, steps
from forestock.tables import UNKNOWN, Dialect, Source, read_table
from forestock.tables.vectors import read_vectors


@dataclass(frozen=True)
class Sales:
    name: str
    panel: Panel
    totals: Floats  # of each series as read, in full precision
    notes: list[Note]


def dialect_of(options: Files) -> Dialect:
    """For the tables beside the sales, to which --sheet and --rows do not apply."""
    return Dialect(
        options.get("encoding"), None, None, options.get("decimal"), options.get("date_format"), options.get("timezone")
    )


def read_sales(source: Source, options: Reading) -> Sales:
    dialect, country = dialect_of(options), options.get("country")
    if country:
        public_holidays(country, 2020, 2020)  # an unknown country is refused before the files are read
    table = read_table(source, replace(dialect, sheet=options.get("sheet"), rows=options.get("rows")), "the sales")
    notes = table.notes
    panel, totals = to_panel(table, options, notes)
    for bundles in sources(options.get("bundles")):
        panel, totals = split_bundles(panel, totals, read_table(bundles, dialect, "the bundles"), notes)
    attributes = [read_table(one, dialect, "the attributes") for one in sources(options.get("attributes"))]
    panel = with_attributes(panel, attributes, "labels" in steps(options), notes)
    drivers = [read_table(one, dialect, "the drivers") for one in sources(options.get("drivers"))]
    panel = with_drivers(panel, drivers, names(options.get("known")), options.get("date"), notes)
    if "graph" in options:
        panel = with_vectors(panel, read_vectors(options["graph"]), notes)
    events = tuple(
        event for one in sources(options.get("events")) for event in read_events(read_table(one, dialect, "the events"))
    )
    if events:
        notes.append(Note("events", f"Events: {some(event.name for event in events)}.", "--events"))
    keywords = keyword_seasons(
        panel.series, [read_table(one, dialect, "the seasons") for one in sources(options.get("seasons"))]
    )
    if keywords.null_count() < len(keywords):
        panel = replace(panel, series=panel.series.with_columns(keywords.fill_null(UNKNOWN)))
    notes.append(Note("holidays", f"Holidays of {country.upper()}." if country else "No holidays.", "--country"))
    totals = np.pad(totals, (0, len(panel) - len(totals)))
    return Sales(table.name, replace(panel, country=country, events=events), totals, notes)
