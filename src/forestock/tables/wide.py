"""Brings any dated table to one shape: a row for each date, with that date in one column."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from forestock.messages import Note, count, some
from forestock.tables import dates, layout, numbered, numbers, roles
from forestock.tables.coded import as_text
from forestock.tables.schema import SCHEMA
from forestock.tables.table import PART, ROW, Table


def date_columns(table: Table) -> list[str]:
    """The columns whose headers are dates, if the table is laid out that way."""
    found = [c for c, is_date in zip(table.columns, dates.looks_like_dates(table.columns), strict=True) if is_date]
    if len(found) < 2 or (all(map(numbers.looks_numeric, found)) and roles.having(table.columns, "date")):
        return []  # product codes such as 45001 look like Excel's dates
    return found


def dated(table: Table, date: str | None = None, value: str = "quantity") -> tuple[Table, str]:
    """The table with a row for each date, and the name of its date column.

    If dates head the columns, their cells become a column named `value`.
    """
    if not len(table):
        raise table.error("The table has a header and no rows.", "Export it again with its data.")
    table = numbered.as_dates(table, date)
    if not date and (columns := date_columns(table)):
        table, date = _from_date_columns(table, columns, value), "date"
    else:
        table, date = _with_date_column(table, [table.column(name) for name in date.split(",")] if date else [])
    stamps = table.try_dates(date)
    if (undated := stamps.values.is_null() | _months_among_days(table, date)).any():
        table = layout.without_remarks(table, pl.Series(~stamps.where(undated)))
        if not len(table):
            raise table.error(f'Column "{date}" holds no dates.', "Name the column of dates with --date.")
        months = table.coded(date).where(_months_among_days(table, date))
        table.refuse(date, months, "is a month, among dates that are days", "Give it its day, or remove the row.")
        table = _without_undated(table, date)
    return table, date


def _without_undated(table: Table, date: str) -> Table:
    """Such a row is a sale that would go missing, so the user must ask for that."""
    stamps = table.try_dates(date)
    undated = stamps.where(stamps.values.is_null())
    if not table.dialect.drop_undated or undated.all():
        remedy = "Correct those cells, give their pattern as in --date-format %d/%m/%Y, or pass --drop-undated."
        table.refuse(date, undated, "is not a date", remedy)
    elif undated.any():
        text = f"{table.name}: {count(int(undated.sum()), 'row')} without a date left out."
        table.notes.append(Note("undated", text, "--drop-undated", lambda: table.places(undated)))
    return table.keep(~undated)


def _months_among_days(table: Table, date: str) -> pl.Series:
    """For each distinct cell. A pivot table heads each month's days with a row for their sum."""
    cells, stamps = table.coded(date).values, table.try_dates(date).values
    if cells.dtype != pl.String or roles.role_of(date) == "week" or (cells.str.len_bytes() > 18).all():
        return pl.repeat(False, len(cells), eager=True)
    months = dates.is_month(numbers.tidy(cells)) & stamps.is_not_null()
    return months & (stamps.filter(~months).dt.day().n_unique() > 4)


def _from_date_columns(table: Table, columns: list[str], value: str) -> Table:
    start = table.columns.index(columns[0])
    others = [column for column in table.columns if column not in columns]
    sums = [c for c in others if roles.TOTAL.search(c) or (table.columns.index(c) > start and table.is_numeric(c))]
    labels = [column for column in others if column not in sums]
    text = f"{table.name}: dates head {count(len(columns), 'column')}" + (f"; {some(sums)} left out." if sums else ".")
    table.notes.append(Note("layout", text))
    has_values = table.cells.select(
        pl.any_horizontal(pl.col(columns).cast(pl.String).str.strip_chars() != "")
    ).to_series()
    blocks = table.cells.with_columns((~has_values.fill_null(False)).cum_sum().alias("\0block")).filter(has_values)
    if labels:  # the same names under a second heading are another table, such as a seasonally adjusted copy
        again = blocks.select(
            pl.col("\0block") > pl.col("\0block").min().over(*labels, pl.col(ROW).cast(pl.Int64) // PART)
        ).to_series()
        if again.any():
            remedy = "Choose the block to read with --rows FIRST:LAST."
            raise replace(table, cells=blocks).error(
                "This row repeats one of an earlier block.", remedy, again.arg_max()
            )
    labels_as = [pl.col(label).alias(f"{label} " if label in ("date", value) else label) for label in labels]
    table = table.changed(lambda _: blocks.select(*labels_as, *columns, ROW))
    return stacked(table, columns, "date", value)


def stacked(table: Table, columns: Sequence[str], name: str, value: str) -> Table:
    """Several columns as one, beside a column of their headers. Empty cells become absent rows."""
    index = [column for column in table.cells.columns if column not in columns]
    mixed = len({table.cells[column].dtype for column in columns}) > 1
    cells = table.cells.cast(dict.fromkeys(columns, pl.String)) if mixed else table.cells
    cells = cells.unpivot(list(columns), index=index, variable_name=name, value_name=value)
    given = cells[value].str.strip_chars() != "" if cells[value].dtype == pl.String else cells[value].is_not_null()
    return replace(table, cells=cells.filter(given), is_reshaped=True)


def _with_date_column(table: Table, named: list[str]) -> tuple[Table, str]:
    if len(named) == 1:
        return table, named[0]
    parts = {role: found[0] for role in roles.TIME_ROLES if (found := roles.having(named or table.columns, role))}
    if not named:
        found = _likeliest_dates(table)
        if len(found) > 1:
            raise table.error(f"Several columns hold dates: {some(found)}.", "Choose one with --date.")
        if found or ("date" in parts and "year" not in parts):
            named = [found[0] if found else parts["date"]]
            clocks = [column for column in roles.having(table.columns, "date", "hour") if _is_clock(table, column)]
            named += [] if _has_clock(table, named[0]) else clocks[:1]
    if "year" in parts and len(parts) > 1 and (not named or parts["year"] in named):
        year = pl.col(parts["year"]).str.extract(r"(\d+)")
        if "month" in parts and ("day" in parts or "week" not in parts):
            named = [parts[role] for role in ("year", "month", "day") if role in parts]
            text = pl.concat_str(
                year, pl.col(parts["month"]), pl.col(named[2]) if named[2:] else pl.lit("1"), separator=" "
            )
        elif "week" in parts:
            named = [parts["year"], parts["week"]]
            text = pl.concat_str(year, pl.col(parts["week"]).str.extract(r"(\d+)"), separator="-W")
        else:
            named = []
    elif len(named) == 2:
        clock = pl.col(named[1]).str.replace(r"^1899-12-3\d ", "").str.replace(r"^(\d\d?)$", "$1:00")
        text = pl.concat_str(pl.col(named[0]).str.replace(r" 00:00:00(\.0+)?$", ""), clock, separator=" ")
    if len(named) == 1:
        return table, named[0]
    if not named or len(named) > 3 or (len(named) == 3 and "year" not in parts):
        cause = f"No column of dates was found among {some(table.columns, most=12)}."
        raise table.error(cause, "Name it with --date COLUMN, or --date YEAR,MONTH if it is split.")
    name = " + ".join(named)
    cells = table.cells.with_columns(as_text(table.cells[column]) for column in named)
    cells = cells.with_columns(text.fill_null(pl.col(named[0])).alias(name)).drop(named)
    return replace(table, cells=cells, is_reshaped=True), name


def _likeliest_dates(table: Table) -> list[str]:
    """The column that best dates a sale, with any that fit as well. The day of the sale goes before any other."""
    sale_day, other_day = SCHEMA["sales"]["day"], SCHEMA["sales"]["other_day"]
    timed = roles.having(table.columns, *roles.TIME_ROLES)
    untimed = [c for c in table.columns if c not in timed and roles.role_of(c) not in ("launch", "delist")]
    own = [column for column in timed if not other_day.fits(column)]
    tiers = (
        sale_day.among(table.columns),
        own,
        [column for column in untimed if not other_day.fits(column)],
        [column for column in table.columns if other_day.fits(column)],
    )
    for tier in tiers:
        found = [column for column in tier if table.is_dates(column, plain_numbers=column in timed)]
        found = [c for c in found if table.cells[c].null_count() < len(table) / 2] or found
        if tier is tiers[0] and found:
            return found[:1]
        if found:
            tied = [column for column in found if roles.tied(column, found[0])]
            return table.distinct_columns(tied)
    return []


def _has_clock(table: Table, column: str) -> bool:
    text = table.sample(column).cast(pl.String)
    return bool((text.str.contains(r"\d:\d\d") & ~text.str.contains(r" 00:00:00(\.0+)?$")).any())


def _is_clock(table: Table, column: str) -> bool:
    """Whether the column holds the time of day that belongs to a column of dates."""
    pattern = r"^(1899-12-3\d )?\d\d?:\d\d" + (r"|^[012]?\d$" if roles.role_of(column) == "hour" else "")
    sample = table.sample(column).cast(pl.String)
    return len(sample) > 0 and bool(sample.str.strip_chars().str.contains(pattern).all())
