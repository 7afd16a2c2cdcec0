"""Prices, promotions, weather and the like, from any table to matrices on the sales' calendar."""

from dataclasses import replace

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, filled, last_true
from forestock.demand.panel import Driver, Panel
from forestock.demand.reading import plans
from forestock.demand.reading.cells import Cells
from forestock.demand.reading.driver_scope import joined_on, keys_of_plan, refuse_misnamed_keys, tells_apart
from forestock.demand.reading.overlaps import parts_of
from forestock.demand.reading.periods import periods_of, spacing, times_of
from forestock.messages import InputError, Note, Text, count, some, unknown
from forestock.tables import Table, roles
from forestock.tables.coded import one_spelling
from forestock.tables.durations import MAX_HORIZON
from forestock.tables.keys import identify, match, unmatched
from forestock.tables.wide import dated

NONE = "(none)"


def to_driver(table: Table, column: str, cells: Cells, row: Ints, length: int) -> Driver:
    """Rows that share a period are averaged; among labels, the rarest is the one that tells."""
    labels: tuple[str, ...] = ()
    if table.is_numeric(column):
        values = cells.means(table.numbers(column).to_numpy())
    else:
        coded = table.labels(column)
        text = one_spelling(coded, []).fill_null(NONE)
        rows = (
            pl.DataFrame({"label": text, "rows": np.bincount(coded.codes, minlength=len(text))}).group_by("label").sum()
        )
        labels = tuple(rows.sort("rows", "label", descending=[True, False])["label"])
        values = cells.largest(text.replace_strict(labels, range(len(labels))).to_numpy().take(coded.codes))
    return Driver(roles.role_of(column), bool((values[:, length:] == values[:, length:]).any()), values, row, labels)


def with_drivers(
    panel: Panel, tables: list[Table], known: list[str], date: str | None, notes: list[Note], strict: bool = False
) -> Panel:
    """If `strict`, a label that the sales do not have is an error."""
    # In the sales file, the rest of an unfinished period is not a plan.
    drivers = {
        name: replace(one, known=one.known and not _only_unfinished(one, panel, notes))
        for name, one in panel.drivers.items()
    }
    for table in tables:
        refuse_misnamed_keys(table, panel)
        if len(span := plans.edges(table)) == 2:
            daily = plans.by_day(table, span[0], span[1], keys_of_plan(table, panel))
            found, sold_out = _read(panel, daily, "date", notes, strict, "day")
            found = plans.as_plan(panel, found, drivers)
        else:
            found, sold_out = _read(panel, table, date, notes, strict)
        flags = [name for name in roles.having(drivers, "promotion") if name not in (plans.DEPTH, *found)]
        for name, driver in found.items():
            name = roles.same_header(name, drivers) or (flags[0] if flags and name == plans.PROMOTION else name)
            drivers[name] = _overlaid(drivers[name], driver) if name in drivers else driver
        if sold_out is not None:
            panel = replace(panel, sold_out=sold_out if panel.sold_out is None else sold_out | panel.sold_out)
        notes += table.notes
    for wanted in known:
        if (given := roles.same_header(wanted, drivers)) is None:
            raise unknown("driver", wanted, drivers)
        drivers[given] = replace(drivers[given], known=True)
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


def _only_unfinished(driver: Driver, panel: Panel, notes: list[Note]) -> bool:
    return any(note.topic == "unfinished" for note in notes) and bool(
        np.isnan(driver.values[:, panel.length + 1 :]).all()
    )


def _read(
    panel: Panel, table: Table, date: str | None, notes: list[Note], strict: bool, found: str = ""
) -> tuple[dict[str, Driver], Bools | None]:
    stem = table.parts[0].rpartition("#")[2].replace("\\", "/").rpartition("/")[2].partition(".")[0]
    table, date = dated(table, date if date and roles.same_header(date, table.columns) else None, value=stem)
    on = joined_on(table, panel)
    is_plan = bool(found)
    if len(table.parts) > 1 and not is_plan:  # a plan's rows add to each other
        table = _latest_of_each(table, list(on.values()), date)
    theirs, their_row = identify(table, list(on.values()), like=panel.series.select(list(on)))
    rows = max(len(theirs), 1)
    row = match(panel.series.select(list(on)), theirs) if on else np.zeros(len(panel), int)
    if (row < 0).all():
        raise unmatched(table, theirs)
    if len(strangers := np.setdiff1d(np.arange(rows), row)):
        listed = some((" / ".join(labels) for labels in theirs[strangers].iter_rows()), len(strangers), most=3)
        if strict:
            raise table.error(
                f"The sales have no {listed}.",
                "Write the keys as the sales file does.",
                np.isin(their_row, strangers).argmax(),
            )
        notes.append(
            Note("drivers", f"{table.name}: no sales for {count(len(strangers), 'label')}, left out: {listed}.")
        )

    stamps = table.dates(date)
    times = times_of(stamps)
    found = found or spacing(times)
    period = periods_of(panel.calendar, times, found)
    if not ((period >= 0) & (period < panel.length + MAX_HORIZON)).any():
        raise table.error(
            "None of its dates is within or after those of the sales.", "Check the years, and --date-format."
        )
    reach = {"day": 24, "week": 168, "month": 744}.get(found, 0) // panel.grain.hours * (found != panel.calendar.every)
    last = period[period < panel.length + MAX_HORIZON].max()
    # Series that the table does not name get its last row, which is empty.
    cells = Cells(their_row, period.take(stamps.codes), rows + 1, max(int(last) + max(reach, 1), panel.length))
    row = np.where(row < 0, rows, row)

    drivers, sold_out, used = {}, None, [date, *on.values()]
    for column in table.columns:
        if (
            column in (date, *on.values())
            or roles.role_of(column) in (*roles.TIME_ROLES, "counter")
            or roles.same_header(column, panel.series.select(pl.col(pl.String)).columns)
        ):
            continue
        if roles.role_of(column) in ("in_stock", "out_of_stock"):
            sold_out = cells.sold_out(table, column)[row, : panel.length]
            used.append(column)
        elif tells_apart(table, column, cells, stamps.codes):
            raise table.error(
                f'Its rows differ by "{column}", which the sales do not have.',
                "Add it to --keys or --attributes, or keep one row for each date.",
            )
        elif roles.role_of(column) not in ("location", "product") or table.is_numeric(column):
            try:
                driver = to_driver(table, column, cells, row, panel.length)
            except InputError:
                if roles.role_of(column) in (*roles.LINE_ROLES, "code"):  # such as postcodes, some with letters
                    continue
                raise
            # A list of days that all happen to be Mondays is not weekly; a weekly plan has its ordinary weeks too.
            if reach > 1 and (found == "day" or (len(table.coded(column).values) > 1 and not driver.labels)):
                driver = replace(driver, values=_held(driver.values, reach))
            drivers[column] = driver
    if not drivers and sold_out is None:
        raise table.error("It has dates but no values.", "Add a column such as promo or price.")
    if not is_plan:  # a plan has listed its own
        table.note_unused([*used, *drivers])
    return drivers, sold_out


def _latest_of_each(table: Table, keys: list[str], date: str) -> Table:
    """Where several files have a value for one series and time, that of the last file counts."""
    rows = pl.DataFrame(
        {"series": identify(table, keys)[1], "time": table.dates(date).spread(), "part": parts_of(table)}
    )
    return table.keep(rows.select(pl.col("part") == pl.max("part").over("series", "time")).to_series())


def _held(values: Floats, periods: int) -> Floats:
    """A day's or week's value, for each of its shorter periods."""
    last = last_true(values == values)
    return np.where(np.arange(values.shape[1]) - last < periods, np.take_along_axis(values, last.clip(0), 1), np.nan)


def _overlaid(under: Driver, over: Driver) -> Driver:
    """One driver from two tables, such as past prices in the sales and planned ones in a file."""
    width = max(under.values.shape[1], over.values.shape[1])
    bottom, top = (
        np.pad(one.full(), ((0, 0), (0, width - one.values.shape[1])), constant_values=np.float32(one.beyond))
        for one in (under, over)
    )
    if over.beyond == 0:  # a plan adds its promotions to those that are there
        top = np.where((top == 0) & (bottom == bottom), np.nan, top)
    labels = tuple(dict.fromkeys(under.labels + over.labels[over.beyond == 0 :])) if under.labels else ()
    if labels:  # a plain flag, laid over types of promotion, is the most common type
        codes = [labels.index(label) if label in labels else 0 for label in over.labels] or [0, min(1, len(labels) - 1)]
        top = np.array([*codes, np.nan], np.float32)[
            np.where(top == top, np.minimum(np.ceil(filled(top)), len(codes) - 1), -1).astype(int)
        ]
    elif over.labels:
        top = np.sign(top)
    beyond = float(np.fmax(under.beyond, over.beyond))
    return Driver(under.role, under.known or over.known, filled(top, bottom), np.arange(len(top)), labels, beyond)
