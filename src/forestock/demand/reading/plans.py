"""Tables of things with a start and an end: a promotion plan, and the user's own events."""

from dataclasses import replace

import numpy as np
import polars as pl

from forestock.arrays import Floats, divide, filled, forward_fill
from forestock.demand.festivals import Festival
from forestock.demand.panel import PRICES, Driver, Panel
from forestock.messages import some
from forestock.tables import Table, roles
from forestock.tables.calendar import Times
from forestock.tables.layout import without_remarks
from forestock.tables.schema import SCHEMA

LONGEST = 3660  # days
PROMOTION, DEPTH = "promotion", "promotion depth"


def edges(table: Table) -> list[str]:
    """The columns of its start and end dates, as far as it has them."""
    found = (
        [c for c in SCHEMA["span"][edge].among(table.columns) if table.is_dates(c, True)] for edge in ("start", "end")
    )
    return [columns[0] for columns in found if columns]


def names_a_kind(column: str) -> bool:
    """Of promotion or event."""
    return SCHEMA["span"]["kind"].fits(column)


def _spans(table: Table, start: str, end: str) -> tuple[Times, Times]:
    table.dates(end)  # every row must have one
    stamps = table.dates(start), table.last_days(end) if end != start else table.dates(end)
    first, last = (one.spread().to_numpy().astype("M8[D]") for one in stamps)
    if (wrong := (last < first) | ((last - first).astype(int) > LONGEST)).any():
        cause = f"This row runs from {first[wrong][0]} to {last[wrong][0]}."
        raise table.error(cause, "It must end on or after its start, and within ten years.", wrong.argmax())
    return first, last


def by_day(table: Table, start: str, end: str, keys: list[str]) -> Table:
    """A promotion plan with a row for each day, under the names of drivers."""
    table = without_remarks(table, table.try_dates(start).spread().is_not_null())
    first, last = _spans(table, start, end)
    text = [column for column in table.columns if column not in (start, end, *keys) and not table.is_numeric(column)]
    kinds = list(filter(names_a_kind, text))
    remarks = [column for column in roles.having(text, "promotion", "code") if column not in kinds]
    table.note_unused([start, end, *keys, *kinds[:1], *(column for column in table.columns if column not in text)])
    cells = table.cells.drop(start, end, *remarks).rename(dict.fromkeys(kinds[:1], PROMOTION))
    cells = cells if PROMOTION in cells.columns else cells.with_columns(pl.lit(1).alias(PROMOTION))
    days = (last - first).astype(int) + 1
    rows = np.arange(len(days)).repeat(days)
    dates = first[rows] + np.arange(len(rows)) - (days.cumsum() - days)[rows]
    return replace(table, cells=cells[rows].with_columns(pl.Series("date", dates)))


def as_plan(panel: Panel, found: dict[str, Driver], others: dict[str, Driver]) -> dict[str, Driver]:
    """What a plan leaves out is not promoted. Its price overrides the usual one or, without one, becomes a depth."""
    planned = {}
    for name, driver in found.items():
        if driver.role == "price" and (usual := roles.having(others, *PRICES)):
            planned[usual[0]] = replace(driver, known=True)
        elif driver.role == "price":
            prices = driver.full()
            depth = filled(1 - divide(prices, _regular_prices(panel, prices))).clip(0, 1)
            planned[DEPTH] = Driver("promotion", True, depth.astype(np.float32), np.arange(len(panel)), beyond=0)
        elif name == PROMOTION or not driver.labels:  # other text is a remark
            labels = ("(none)", *driver.labels) if driver.labels else ()
            values = filled(driver.values + bool(labels))
            planned[name] = replace(driver, role="promotion", known=True, values=values, labels=labels, beyond=0)
    return planned


def _regular_prices(panel: Panel, promoted: Floats) -> Floats:
    """A price among the attributes, or else a little above the highest promoted price so far."""
    for name in roles.having(panel.series.select(pl.selectors.numeric()).columns, *PRICES[::-1]):
        return panel.series[name].to_numpy()[:, None]
    return 1.1 * forward_fill(np.fmax.accumulate(promoted, 1))


def read_events(table: Table) -> tuple[Festival, ...]:
    """Rows of a name, a start and, if it lasts, an end. Rows with one name are occurrences of one event."""
    dated = edges(table) or [column for column in table.columns if table.is_dates(column)][:1]
    named = [column for column in table.columns if column not in dated and not table.is_numeric(column)]
    if not dated or not named or not len(table):
        raise table.error(
            f"Its columns are {some(table.columns)}.", "Give it rows under the headers event, start and end."
        )
    first, last = _spans(table, dated[0], dated[-1])
    table.note_unused([*dated, named[0]])
    names, events = table.labels(named[0]).spread().fill_null("event").to_numpy(), []
    for name in dict.fromkeys(names):
        days = int((last - first)[names == name].astype(int).max()) + 1
        starts = np.unique(first[names == name])
        apart = int(np.diff(starts).astype(int).min(initial=365))
        around = int(np.clip((apart - days) // 6, 0, 7))  # a monthly members' day has no week of warm-up
        events.append(Festival(name, starts, around, days - 1 + around, days))
    return tuple(events)
