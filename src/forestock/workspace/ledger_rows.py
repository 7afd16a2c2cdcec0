"""Sales in the ledger's one layout, whatever the export's, and how a later export is merged into them."""

from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from forestock.demand.reading.columns import SalesColumns, find_columns
from forestock.demand.reading.lines import VOID, as_sales
from forestock.demand.reading.overlaps import restated_rows
from forestock.demand.reading.quantity import LINES
from forestock.demand.reading.series_keys import find_keys, order_number
from forestock.demand.reading.settings import SalesSettings
from forestock.messages import Note, Term, Text, some
from forestock.tables import Source, Table, read_table, roles
from forestock.tables.keys import identify, match, shared_columns
from forestock.tables.schema import SCHEMA
from forestock.tables.wide import date_columns
from forestock.workspace.ledger_periods import are_dates, check_same_periods

LISTED = 8  # restated figures that a preview shows


@dataclass(frozen=True)
class Headers:
    date: str
    quantity: str
    keys: list[str]
    details: list[str]  # what else tells rows of one series and time apart, such as a till or an order's number


@dataclass(frozen=True)
class Rows:
    """Dates are times, quantities numbers and keys text. An export's void lines are marked under VOID."""

    frame: pl.DataFrame
    headers: Headers
    notes: list[Note]


def read_rows(source: Source, settings: SalesSettings, earlier: Rows | None) -> Rows:
    """One export, under the headers and with the spelling of the `earlier` sales."""
    table = read_table(source, settings.dialect, "the sales")
    named_keys = settings.keys is not None
    if earlier:
        settings = _like_earlier(table, settings, earlier.headers)
    table, columns = find_columns(table, settings)
    details = _find_details(table, columns) if named_keys or earlier or columns.is_log else []
    table = as_sales(table, columns)
    own = Headers(columns.date, "quantity" if columns.quantity == LINES else columns.quantity, columns.keys, details)
    ours = _paired_headers(table, own, earlier.headers) if earlier else own

    like = earlier.frame.select(ours.keys).unique() if earlier and ours.keys else None
    series, row = identify(table, columns.keys, like=like)
    if like is not None:  # a spreadsheet may have dropped the leading zeros of this export's codes
        series = pl.DataFrame([_spelt_as(theirs, known.unique()) for theirs, known in zip(series, like, strict=True)])
    stamps = table.dates(columns.date)
    amounts = table.numbers(columns.quantity)
    cells = [labels.gather(row).alias(key) for labels, key in zip(series, ours.keys, strict=True)]
    cells.append(stamps.spread().cast(pl.Datetime("us")).alias(ours.date))
    cells.append(amounts.cast(pl.Float64).alias(ours.quantity))
    cells += _other_columns(table, columns, ours, earlier)
    is_void = table.cells[VOID].fill_null(False) if VOID in table.cells.columns else pl.lit(False)
    frame = pl.DataFrame(cells).with_columns(is_void.alias(VOID))
    if len(table.parts) > 1:
        restated = restated_rows(table, row, stamps, amounts.to_numpy(), settings.overlap, None, order_number(table))
        frame = frame.filter(~restated)
    details = [_known_as(column, earlier) for column in details]
    return Rows(frame, replace(ours, details=[column for column in details if column in frame.columns]), table.notes)


def _like_earlier(table: Table, settings: SalesSettings, earlier: Headers) -> SalesSettings:
    """A few days of sales cannot show by themselves which column is which."""
    keys = settings.keys
    if keys is None:
        found = shared_columns(table, earlier.keys)
        keys = tuple(found[key] for key in earlier.keys) if len(found) == len(earlier.keys) else None
    quantity = roles.same_header(earlier.quantity, table.columns) if not date_columns(table) else None
    date = settings.date
    if date is None and len([column for column in table.columns if table.is_dates(column)]) > 1:
        date = roles.same_header(earlier.date, table.columns)
    return replace(settings, keys=keys, date=date, quantity=settings.quantity or ((quantity,) if quantity else ()))


def _find_details(table: Table, columns: SalesColumns) -> list[str]:
    """Where the keys sum over stores, one store's file must still leave the others' sales alone."""
    others = [column for column in table.columns if column not in (columns.date, columns.quantity)]
    found = roles.having(find_keys(table, others, table.dates(columns.date))[0], "location", "product")
    if columns.is_log:
        found += [*filter(None, [order_number(table)]), *SCHEMA["sales"]["till"].among(others)]
    return [column for column in dict.fromkeys(found) if column not in columns.keys and not table.is_empty(column)]


def _paired_headers(table: Table, own: Headers, earlier: Headers) -> Headers:
    """The earlier sales' name for each of this export's columns."""
    pairs = shared_columns(table.changed(lambda cells: cells.select(own.keys)), earlier.keys)
    if len(own.keys) == len(earlier.keys) == 1 and not pairs and not roles.role_of(own.keys[0]):
        pairs = {earlier.keys[0]: own.keys[0]}
    if not len(pairs) == len(own.keys) == len(earlier.keys):
        cause = Text(
            "Its series are told apart by {keys}, and those of the sales so far by {earlier}.",
            keys=some(own.keys) or Term("none"),
            earlier=some(earlier.keys) or Term("none"),
        )
        raise table.error(cause, Text("Pick the same keys, or let the sales start over with this file."))
    name_of = {theirs: ours for ours, theirs in pairs.items()}
    return replace(earlier, keys=[name_of[key] for key in own.keys])


def _spelt_as(labels: pl.Series, known: pl.Series) -> pl.Series:
    distinct = labels.unique()
    row = pl.Series(match(distinct.to_frame(), known.to_frame())).replace(-1, None)
    return labels.replace(distinct, known.gather(row).fill_null(distinct))


def _known_as(column: str, earlier: Rows | None) -> str:
    return (roles.same_header(column, earlier.frame.columns) if earlier else None) or column


def _other_columns(table: Table, columns: SalesColumns, ours: Headers, earlier: Rows | None) -> list[pl.Series]:
    """Converted now, since how a number or a date is written may differ from one export to the next."""
    taken = {columns.date, columns.quantity, *columns.keys, ours.date, ours.quantity, *ours.keys}
    found = []
    for column in table.columns:
        name = _known_as(column, earlier)
        if column in taken or name in taken or table.is_empty(column):
            continue
        is_label = roles.role_of(column) in (*roles.KEY_ROLES, *roles.LINE_ROLES) or table.is_flag(column)
        found.append((table.labels(column).spread() if is_label else table.converted(column)).alias(name))
    return found


def merged(earlier: Rows | None, later: Rows, adds: bool) -> Rows:
    """The later rows take the place of earlier ones with the same keys, time and details, unless it `adds` to them."""
    if earlier is None:
        return replace(later, frame=later.frame.filter(~pl.col(VOID)).drop(VOID))
    headers = earlier.headers
    old, new = _on_the_same_periods(earlier, later)
    if not adds:
        cell = _cell_columns(earlier, later)
        has_figure = pl.col(headers.quantity).is_not_null()
        in_span = pl.col(headers.date).is_between(new[headers.date].min(), new[headers.date].max())
        overlap = old.filter(in_span)
        # A row without a quantity only plans a price. It never takes the place of a sale.
        plans = new.filter(~has_figure, ~pl.col(VOID)).join(overlap.filter(has_figure), cell, "anti", nulls_equal=True)
        new = pl.concat([new.filter(has_figure | pl.col(VOID)), plans])
        old = pl.concat(
            [old.filter(~in_span), overlap.join(new, cell, "anti", nulls_equal=True, maintain_order="left")]
        )
    frame = pl.concat([old, new.filter(~pl.col(VOID)).drop(VOID)], how="diagonal_relaxed")
    return Rows(frame, headers, later.notes)


def _cell_columns(earlier: Rows, later: Rows) -> list[str]:
    headers = earlier.headers
    details = [
        column
        for column in dict.fromkeys(headers.details + later.headers.details)
        if column in earlier.frame.columns and earlier.frame.schema[column] == later.frame.schema.get(column)
    ]
    return [*headers.keys, headers.date, *details]


def _on_the_same_periods(earlier: Rows, later: Rows) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Their frames. Where times only stand for their days, one export's midnight is another's 23:59."""
    date = pl.col(earlier.headers.date)
    old, new = (rows.frame.select(date.unique()).to_series().to_numpy().astype("M8[s]") for rows in (earlier, later))
    check_same_periods(old, new)
    if are_dates(old) and are_dates(new):
        date = date.dt.truncate("1d")
    return earlier.frame.with_columns(date), later.frame.with_columns(date)


def compare(before: Rows | None, after: Rows, export: Rows) -> dict[str, Any]:
    """What an export does to the sales, as JSON. A figure is what one series sold on one day."""
    headers = after.headers
    keys = headers.keys
    day = pl.col(headers.date).dt.date().alias("\0day")
    days = export.frame.select(day).to_series()

    def figures(rows: Rows, name: str) -> pl.DataFrame:
        within = rows.frame.filter(pl.col(headers.quantity).is_not_null(), day.is_between(days.min(), days.max()))
        return within.group_by(*keys, day).agg(pl.sum(headers.quantity).alias(name))

    now = figures(after, "\0now")
    then = figures(before, "\0then") if before else now.clear().rename({"\0now": "\0then"})
    both = then.join(now, [*keys, "\0day"], "full", coalesce=True)
    listed = export.frame.select(*keys, day).unique()
    in_export = both.join(listed, [*keys, "\0day"], "semi")
    moved = (pl.col("\0now").fill_null(0) - pl.col("\0then")).abs()
    restated = in_export.filter(moved > 1e-9).sort(-moved, *keys, "\0day")
    new_series = listed.select(keys).unique() if keys else pl.DataFrame()
    if before and keys:
        new_series = new_series.join(before.frame.select(keys).unique(), keys, "anti")
    return {
        "first": str(days.min()),
        "last": str(days.max()),
        "new": in_export["\0then"].null_count(),
        "restated": len(restated),
        "same": len(in_export.filter(moved <= 1e-9)),
        "unlisted": len(both) - len(in_export),
        "new_series": len(new_series),
        "examples": [
            {"labels": list(labels), "day": str(when), "then": old, "now": new or 0}
            for *labels, when, old, new in restated.head(LISTED).rows()
        ],
    }


def daily_totals(rows: Rows) -> dict[str, list[Any]]:
    headers = rows.headers
    sold = rows.frame.select(day=pl.col(headers.date).dt.date(), total=headers.quantity).drop_nulls()
    return sold.group_by("day").sum().sort("day").cast({"day": pl.String}).to_dict(as_series=False)
