"""What the sales mean, and what goes with them, as the user said it."""

from dataclasses import dataclass

from forestock.demand.festivals import public_holidays
from forestock.demand.reading.overlaps import MEANINGS
from forestock.messages import unknown
from forestock.options import Reading, names, sources, steps
from forestock.tables import Dialect, Source
from forestock.tables.durations import Duration, parse_horizon


@dataclass(frozen=True)
class SalesSettings:
    dialect: Dialect
    keys: tuple[str, ...] | None  # None: from the headers; empty: one series
    date: str | None
    quantity: tuple[str, ...]  # empty: from the headers; a single entry may still be a list with commas
    absent: str | None
    overlap: str | None
    country: str | None
    known: tuple[str, ...]
    known_exactly: tuple[str, ...] | None  # as a fitted model has it, whatever the files suggest
    drivers: tuple[Source, ...]
    attributes: tuple[Source, ...]
    bundles: tuple[Source, ...]
    events: tuple[Source, ...]
    seasons: tuple[Source, ...]
    graph: Source | None
    steps: frozenset[str]  # of cleaning, that are switched on
    horizon: Duration | None
    must_be_units: bool  # since they are set against stock
    keeps_all_columns: bool  # since a saved model may read any of them

    @staticmethod
    def of(options: Reading) -> SalesSettings:
        """Checks all that can be checked before a file is read."""
        if country := options.get("country"):
            public_holidays(country, 2020, 2020)
        if options.get("overlap") not in (None, *MEANINGS):
            raise unknown("meaning of an overlap", options["overlap"], MEANINGS)
        keys = [key for key in dict.fromkeys(names(options.get("keys"))) if key != "none"]
        quantity = options.get("quantity") or ()
        known = tuple(names(options.get("known")))
        is_for_saved_model = "load" in options
        return SalesSettings(
            dialect=Dialect.of(options),
            keys=tuple(keys) if "keys" in options else None,
            date=options.get("date"),
            quantity=(quantity,) if isinstance(quantity, str) else tuple(quantity),
            absent=options.get("absent"),
            overlap=options.get("overlap"),
            country=country,
            known=() if is_for_saved_model else known,
            known_exactly=known if is_for_saved_model else None,
            drivers=tuple(sources(options.get("drivers"))),
            attributes=tuple(sources(options.get("attributes"))),
            bundles=tuple(sources(options.get("bundles"))),
            events=tuple(sources(options.get("events"))),
            seasons=tuple(sources(options.get("seasons"))),
            graph=options.get("graph"),
            steps=steps(options),
            horizon=parse_horizon(options.get("horizon")),
            must_be_units="stock" in options,
            keeps_all_columns=is_for_saved_model,
        )
