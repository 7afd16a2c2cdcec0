"""Tables of things with a start and an end: a promotion plan, and the user's own events."""

from dataclasses import replace

import numpy as np
import polars as pl

from forestock.arrays import Floats, divide, filled, forward_fill
from forestock.demand.festivals import Festival
from forestock.demand.panel import PRICES, Driver, Panel
from forestock.messages import Text, some
from forestock.tables import Table, roles
from forestock.tables.calendar import ONE_DAY, Times
from forestock.tables.layout import without_remarks
from forestock.tables.schema import SCHEMA

LONGEST = 3660  # days that one row may span
LONGEST_RUN_UP = 7  # days before and after an event in which it may move sales

# The names of a plan's drivers, and the label of a period without a promotion.
PROMOTION = "promotion"
DEPTH = "promotion depth"
NO_LABEL = "(none)"


def start_and_end_columns(table: Table) -> list[str]:
    """The columns of its start and end dates, as far as it has them."""
    found = []
    for edge in ("start", "end"):
        named = SCHEMA["span"][edge].among(table.columns)
        found += [column for column in named if table.is_dates(column, plain_numbers=True)][:1]
    return found


def names_a_kind(column: str) -> bool:
    """Whether the header is that of a type of promotion or event."""
    return SCHEMA["span"]["kind"].fits(column)


def _first_and_last_days(table: Table, start: str, end: str) -> tuple[Times, Times]:
    """Of each row. The two columns may be the same one."""
    ends = table.dates(end)  # every row must have one
    starts = table.dates(start)
    if end != start:
        ends = table.last_days(end)
    first = starts.spread().to_numpy().astype("M8[D]")
    last = ends.spread().to_numpy().astype("M8[D]")
    is_wrong = (last < first) | ((last - first).astype(int) > LONGEST)
    if is_wrong.any():
        index = is_wrong.argmax()
        cause = Text("This row runs from {first} to {last}.", first=first[index], last=last[index])
        raise table.error(cause, Text("It must end on or after its start, and within ten years."), index)
    return first, last


def by_day(table: Table, start: str, end: str, keys: list[str]) -> Table:
    """A promotion plan with a row for each day, under the names of drivers."""
    table = without_remarks(table, table.try_dates(start).spread().is_not_null())
    first, last = _first_and_last_days(table, start, end)

    texts = [column for column in table.columns if column not in (start, end, *keys) and not table.is_numeric(column)]
    kinds = [column for column in texts if names_a_kind(column)]
    remarks = [column for column in roles.having(texts, "promotion", "code") if column not in kinds]
    table.note_unused([*kinds[:1], *(column for column in table.columns if column not in texts)])
    cells = table.cells.drop(start, end, *remarks)
    if kinds:
        cells = cells.rename({kinds[0]: PROMOTION})
    elif PROMOTION not in cells.columns:
        cells = cells.with_columns(pl.lit(1).alias(PROMOTION))

    lengths = (last - first).astype(int) + 1
    source_row = np.arange(len(lengths)).repeat(lengths)
    days_before_row = lengths.cumsum() - lengths
    dates = first[source_row] + (np.arange(len(source_row)) - days_before_row[source_row]) * ONE_DAY
    return replace(table, cells=cells[source_row].with_columns(pl.Series("date", dates)))


def as_plan(panel: Panel, found: dict[str, Driver], others: dict[str, Driver]) -> dict[str, Driver]:
    """The drivers `found` in a plan, as they are to be laid over the `others`.

    What a plan leaves out is not promoted. Its price overrides the usual one or, without one, becomes a depth.
    """
    planned = {}
    usual_prices = roles.having(others, *PRICES)
    for name, driver in found.items():
        if driver.role == "price" and usual_prices:
            planned[usual_prices[0]] = replace(driver, known=True)
        elif driver.role == "price":
            prices = driver.full()
            depth = filled(1 - divide(prices, _regular_prices(panel, prices))).clip(0, 1)
            planned[DEPTH] = Driver("promotion", True, depth.astype(np.float32), np.arange(len(panel)), beyond=0)
        elif not driver.labels:
            planned[name] = replace(driver, role="promotion", known=True, values=filled(driver.values), beyond=0)
        elif name == PROMOTION:  # other text is a remark
            labels = (NO_LABEL, *driver.labels)
            values = filled(driver.values + 1)
            planned[name] = replace(driver, role="promotion", known=True, values=values, labels=labels, beyond=0)
    return planned


def _regular_prices(panel: Panel, promoted: Floats) -> Floats:
    """A price among the attributes, or else a little above the highest promoted price so far."""
    figures = panel.series.select(pl.selectors.numeric()).columns
    if attributes := roles.having(figures, "list_price", "price"):
        return panel.series[attributes[0]].to_numpy()[:, None]
    return 1.1 * forward_fill(np.fmax.accumulate(promoted, 1))


def read_events(table: Table) -> tuple[Festival, ...]:
    """Rows of a name, a start and, if it lasts, an end. Rows with one name are occurrences of one event."""
    date_columns = start_and_end_columns(table) or [column for column in table.columns if table.is_dates(column)][:1]
    name_columns = [column for column in table.columns if column not in date_columns and not table.is_numeric(column)]
    if not date_columns or not name_columns or not len(table):
        raise table.error(
            Text("Its columns are {columns}.", columns=some(table.columns)),
            Text("Give it rows under the headers event, start and end."),
        )
    first, last = _first_and_last_days(table, date_columns[0], date_columns[-1])
    table.note_unused([*date_columns, name_columns[0]])
    names = table.labels(name_columns[0]).spread().fill_null("event").to_numpy()
    return tuple(_to_festival(name, first[names == name], last[names == name]) for name in dict.fromkeys(names))


def _to_festival(name: str, first: Times, last: Times) -> Festival:
    """From the first and last days of an event's occurrences."""
    lasts = int((last - first).astype(int).max()) + 1
    starts = np.unique(first)
    days_apart = int(np.diff(starts).astype(int).min(initial=365))
    run_up = int(np.clip((days_apart - lasts) // 6, 0, LONGEST_RUN_UP))  # a monthly members' day has no week of it
    return Festival(name, starts, before=run_up, after=lasts - 1 + run_up, lasts=lasts)
