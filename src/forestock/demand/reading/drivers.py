"""Prices, promotions, weather and the like, from any table to matrices on the sales' calendar."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, filled, last_true
from forestock.demand.panel import Driver, Panel
from forestock.demand.reading import plans
from forestock.demand.reading.cells import Cells
from forestock.demand.reading.driver_scope import (
    joined_on,
    keys_of_plan,
    refuse_misnamed_keys,
    refuse_unknown_groups,
    rows_of_series,
)
from forestock.demand.reading.overlaps import parts_of
from forestock.demand.reading.periods import periods_of
from forestock.demand.reading.spacing import spacing, times_of
from forestock.messages import InputError, Note, Text, some, unknown
from forestock.tables import Table, roles
from forestock.tables.coded import one_spelling
from forestock.tables.durations import MAX_HORIZON
from forestock.tables.keys import identify
from forestock.tables.wide import with_dated_rows

STOCK_ROLES = ("in_stock", "out_of_stock")
LONGEST_HOURS = {"day": 24, "week": 7 * 24, "month": 31 * 24}


@dataclass(frozen=True)
class TableOfDrivers:
    """What one table gave."""

    drivers: dict[str, Driver]
    sold_out: Bools | None  # series by the periods of the history


def with_drivers(
    panel: Panel, tables: list[Table], known: list[str], date: str | None, notes: list[Note], strict: bool = False
) -> Panel:
    """Lays each table's drivers over those before it. `known` names drivers that are known ahead in any case.

    `date` is the sales' date column, if the user named it. If `strict`, a label that the sales lack is an error.
    """
    drivers = dict(panel.drivers)
    for table in tables:
        refuse_misnamed_keys(table, panel)
        if len(start_and_end := plans.start_and_end_columns(table)) == 2:
            start, end = start_and_end
            daily = plans.by_day(table, start, end, keys_of_plan(table, panel))
            read = _read_table(panel, daily, "date", notes, strict, is_plan=True)
            read = replace(read, drivers=plans.as_plan(panel, read.drivers, drivers))
        else:
            read = _read_table(panel, table, date, notes, strict, is_plan=False)
        drivers = _merge_drivers(drivers, read.drivers)
        if read.sold_out is not None:
            sold_out = read.sold_out if panel.sold_out is None else read.sold_out | panel.sold_out
            panel = replace(panel, sold_out=sold_out)
        notes += table.notes

    for wanted in known:
        name = roles.same_header(wanted, drivers)
        if name is None:
            raise unknown("driver", wanted, drivers)
        drivers[name] = replace(drivers[name], known=True)
    return replace(panel, drivers=drivers)


def note_known_drivers(panel: Panel) -> list[Note]:
    """Says which drivers are known ahead, and which only for the past."""
    ahead = [name for name, driver in panel.drivers.items() if driver.known]
    past_only = [name for name, driver in panel.drivers.items() if not driver.known]
    texts = []
    if ahead:
        texts.append(Text("Known ahead: {drivers}.", drivers=some(ahead, most=200)))
    if past_only:
        texts.append(Text("Known only for the past: {drivers}.", drivers=some(past_only, most=200)))
    return [Note("drivers", text, "--known") for text in texts]


def to_driver(table: Table, column: str, cells: Cells, row: Ints, length: int) -> Driver:
    """One column as a driver. `row` is each series' row of the cells, and `length` that of the history.

    Table rows that share a period are averaged; among labels, the rarest is the one that tells.
    """
    labels: tuple[str, ...] = ()
    if table.is_numeric(column):
        values = cells.means(table.numbers(column).to_numpy())
    else:
        coded = table.labels(column)
        spelt = one_spelling(coded, []).fill_null(plans.NO_LABEL)
        uses = pl.DataFrame({"label": spelt, "rows": np.bincount(coded.codes, minlength=len(spelt))})
        labels = tuple(uses.group_by("label").sum().sort("rows", "label", descending=[True, False])["label"])
        rarity = spelt.replace_strict(labels, range(len(labels))).to_numpy()
        values = cells.largest(rarity.take(coded.codes))
    is_known_ahead = not np.isnan(values[:, length:]).all()
    return Driver(roles.role_of(column), is_known_ahead, values, row, labels)


def _read_table(
    panel: Panel, table: Table, date: str | None, notes: list[Note], strict: bool, is_plan: bool
) -> TableOfDrivers:
    """A plan comes with a row for each day."""
    if date and not roles.same_header(date, table.columns):
        date = None
    table, date = with_dated_rows(table, date, value=_bare_name(table))
    on = joined_on(table, panel)
    keys = list(on.values())
    if len(table.parts) > 1 and not is_plan:  # a plan's rows add to each other
        table = _keep_latest_files(table, keys, date)
    scope = rows_of_series(table, panel, on, notes, strict)

    stamps = table.dates(date)
    times = times_of(stamps)
    found = "day" if is_plan else spacing(times)
    period = periods_of(panel.calendar, times, found)
    is_in_reach = period < panel.length + MAX_HORIZON
    if not (is_in_reach & (period >= 0)).any():
        cause = Text("None of its dates is within or after those of the sales.")
        raise table.error(cause, Text("Check the years, and --date-format."))
    # How many of the sales' periods a row may stand for, as a day's does for its hours.
    lasts = 1 if found == panel.calendar.every else max(LONGEST_HOURS.get(found, 0) // panel.grain.hours, 1)
    width = max(int(period[is_in_reach].max()) + lasts, panel.length)
    cells = Cells(scope.of_table_row, period.take(stamps.codes), scope.rows, width)

    drivers = {}
    sold_out = None
    used = [date, *keys]
    for column in _value_columns(table, panel, used):
        role = roles.role_of(column)
        if role in STOCK_ROLES:
            sold_out = cells.sold_out(table, column)[scope.of_series, : panel.length]
            used.append(column)
            continue
        refuse_unknown_groups(table, column, cells, stamps.codes)
        if role in ("location", "product") and not table.is_numeric(column):  # a name beside the key
            continue
        try:
            driver = to_driver(table, column, cells, scope.of_series, panel.length)
        except InputError:
            if role in (*roles.LINE_ROLES, "code"):  # such as postcodes, some with letters
                continue
            raise
        # A list of days that all happen to be Mondays is not weekly; a weekly plan has its ordinary weeks too.
        if lasts > 1 and (found == "day" or (len(table.coded(column).values) > 1 and not driver.labels)):
            driver = replace(driver, values=_hold_values(driver.values, lasts))
        drivers[column] = driver

    if not drivers and sold_out is None:
        raise table.error(Text("It has dates but no values."), Text("Add a column such as promo or price."))
    if not is_plan:  # a plan has listed its own
        table.note_unused([*used, *drivers])
    return TableOfDrivers(drivers, sold_out)


def _bare_name(table: Table) -> str:
    """The name of its sheet or file, without folders or ending. It names the driver if dates head the columns."""
    sheet_or_path = table.parts[0].rpartition("#")[2]
    file_name = sheet_or_path.replace("\\", "/").rpartition("/")[2]
    return file_name.partition(".")[0]


def _value_columns(table: Table, panel: Panel, date_and_keys: list[str]) -> list[str]:
    """All but those that say when and for whom, or repeat one of the sales' attributes."""
    our_labels = panel.series.select(pl.col(pl.String)).columns
    return [
        column
        for column in table.columns
        if column not in date_and_keys
        and roles.role_of(column) not in (*roles.TIME_ROLES, "counter")
        and not roles.same_header(column, our_labels)
    ]


def _keep_latest_files(table: Table, keys: list[str], date: str) -> Table:
    """Where several files have a value for one series and time, that of the last file counts."""
    _, series = identify(table, keys)
    rows = pl.DataFrame({"series": series, "time": table.dates(date).spread(), "part": parts_of(table)})
    return table.keep(rows.select(pl.col("part") == pl.max("part").over("series", "time")).to_series())


def _hold_values(values: Floats, periods: int) -> Floats:
    """Each value goes on for this many periods, or until the next."""
    last_given = last_true(~np.isnan(values))
    still_holds = np.arange(values.shape[1]) - last_given < periods
    return np.where(still_holds, np.take_along_axis(values, last_given.clip(0), 1), np.nan)


def _merge_drivers(earlier: dict[str, Driver], later: dict[str, Driver]) -> dict[str, Driver]:
    """A later driver is laid over an earlier one with its header, and a plan's promotions over the sales' own flag."""
    merged = dict(earlier)
    flags = [name for name in roles.having(earlier, "promotion") if name not in (plans.DEPTH, *later)]
    for name, driver in later.items():
        same = roles.same_header(name, merged)
        if same is None and name == plans.PROMOTION and flags:
            same = flags[0]
        if same is None:
            merged[name] = driver
        else:
            merged[same] = _overlay(merged[same], driver)
    return merged


def _overlay(under: Driver, over: Driver) -> Driver:
    """One driver from two tables, such as past prices in the sales and planned ones in a file."""
    width = max(under.values.shape[1], over.values.shape[1])
    bottom = _widen(under, width)
    top = _widen(over, width)
    is_plan = over.beyond == 0
    if is_plan:  # it adds its promotions to those that are there
        top = np.where((top == 0) & ~np.isnan(bottom), np.nan, top)

    labels: tuple[str, ...] = ()
    if under.labels:
        new_labels = over.labels[1:] if is_plan else over.labels  # a plan's first label is for no promotion
        labels = tuple(dict.fromkeys(under.labels + new_labels))
        top = _recode(top, over.labels, labels)
    elif over.labels:  # types of promotion, laid over a plain flag
        top = np.sign(top)
    beyond = float(np.fmax(under.beyond, over.beyond))
    return Driver(under.role, under.known or over.known, filled(top, bottom), np.arange(len(top)), labels, beyond)


def _widen(driver: Driver, width: int) -> Floats:
    """Its values as series by `width` periods."""
    more_periods = width - driver.values.shape[1]
    return np.pad(driver.full(), ((0, 0), (0, more_periods)), constant_values=np.float32(driver.beyond))


def _recode(values: Floats, old_labels: tuple[str, ...], labels: tuple[str, ...]) -> Floats:
    """From indexes into the old labels to indexes into the new ones."""
    if old_labels:
        new_codes = [labels.index(label) if label in labels else 0 for label in old_labels]
    else:  # a plain flag, laid over types of promotion, is the most common type
        new_codes = [0, min(1, len(labels) - 1)]
    old_codes = np.minimum(np.ceil(filled(values)), len(new_codes) - 1)
    lookup = np.array([*new_codes, np.nan], np.float32)  # the last is for no value
    return np.asarray(lookup[np.where(np.isnan(values), -1, old_codes).astype(int)])
