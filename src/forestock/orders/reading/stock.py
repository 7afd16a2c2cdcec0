"""The stock file: what is on hand, when it expires, and on which terms it is ordered."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, filled
from forestock.messages import InputError, Note, count, some
from forestock.options.orders import Terms
from forestock.orders.items import NEVER, Items, Lots
from forestock.orders.reading import columns, shelves
from forestock.orders.reading.attributes import attribute_terms
from forestock.orders.reading.columns import Keyed, listed
from forestock.orders.reading.terms import TermSources, TermTable
from forestock.orders.settings import OrderSettings
from forestock.stored import stored_as
from forestock.tables import Dialect, Table, read_table
from forestock.tables.calendar import Calendar
from forestock.tables.keys import unmatched


@stored_as(
    labels="labels",
    supplier="supplier",
    listed="listed",
    items="items",
    lots="lots",
    lead_time="lead_time",
    unsold_items="strangers",
    warnings="warnings",
)
@dataclass(frozen=True)
class Stock:
    labels: pl.DataFrame  # the keys of each series
    supplier: pl.Series
    listed: Bools  # the series has a row in the file
    items: Items
    lots: Lots
    lead_time: Floats  # NaN: to be learned
    unsold_items: pl.DataFrame  # rows without sales: the keys, supplier and on_hand
    warnings: dict[str, Bools]


def read_stock(
    table: Table | None,
    labels: pl.DataFrame,
    sold_in: pl.Series,
    today: Calendar,
    settings: OrderSettings,
    notes: list[Note],
) -> tuple[Stock, Floats]:
    """The stock, and what the file says is on order for each series. `sold_in` is the unit of each one's sales.

    Without a table, every series has an empty shelf.
    """
    series = max(len(labels), 1)
    if table is None:
        table = read_table(pl.DataFrame([*labels, pl.Series("on_hand", np.zeros(series))]), Dialect(), "the stock")
    table = shelves.by_location(table, labels)
    header = shelves.stock_column(table)
    keyed = Keyed(table, labels, header)
    table, theirs, used = keyed.table, keyed.labels, keyed.used
    if not len(table):
        raise table.error("It has no rows.", "Give it a row for each item that is to be ordered.")
    if (strange := keyed.place < 0).all():
        raise unmatched(table, theirs)
    # The items are the series, and then the stock rows that match none.
    size = series + int(strange.sum())
    item = np.where(strange, series + strange.cumsum() - 1, keyed.place)[keyed.row]
    current = shelves.latest_snapshot(table, item, used)
    table, item = table.keep(current), item[current]
    detail = ~columns.subtotals(table, item, table.strict_numbers(header))
    table, item = table.keep(detail), item[detail]

    everyone = pl.concat([labels, theirs.filter(strange)]) if labels.width else labels
    others = attribute_terms(everyone, settings)
    sources = TermSources([TermTable(table, item, size, np.arange(size), used), *others], settings, today.every)
    terms = {name: sources.term(name)[:series] for name in Terms.__annotations__}
    supplier = sources.suppliers()

    found = shelves.read_shelves(table, header, used)
    factors = columns.unit_factors(table, item, terms["pack_size"], sold_in, used)
    has_row = np.bincount(item, ~np.isnan(found.sellable), size)[:series] > 0
    warnings = {"no stock row": ~has_row}
    last = _last_periods(table, today, used)
    on_hand, lots = _on_hand(item, filled(found.sellable) * factors, last, labels, settings, warnings, notes)
    on_order = np.bincount(item, found.coming * factors, size)[:series]

    _check(terms, has_row, labels, settings)
    for name in ("lead_time", "review", "holding_cost", "shortage_cost", "service_level"):
        # What a series without a row would need is worked out on the usual terms.
        if (terms[name][has_row] == terms[name][has_row]).mean() >= 0.5:
            terms[name][~has_row] = np.nanquantile(terms[name][has_row], 0.5, method="lower")
    number = np.where(has_row, supplier[:series].rank("dense").fill_null(0).to_numpy().astype(int) + 1, 0)
    items = Items(
        series=np.arange(series),
        on_hand=on_hand[:series],
        lane=np.zeros(series, int),
        supplier=number,
        review=terms["review"].astype(int),
        holding_cost=terms["holding_cost"],
        shortage_cost=terms["shortage_cost"],
        waste_cost=terms["waste_cost"],
        priced=np.isfinite(terms["holding_cost"] + terms["shortage_cost"]),
        service_level=terms["service_level"],
        unit=np.ones(series),
        pack_size=filled(terms["pack_size"]),
        min_order=filled(terms["min_order"]),
        capacity=filled(terms["capacity"], np.inf),
        shelf_life=np.where(terms["shelf_life"] < 10_000, terms["shelf_life"], NEVER).astype(int),
        delivery_days=terms["delivery_days"].astype(int),
        unit_cost=np.where(has_row, terms["unit_cost"], 0),  # what is not ordered takes nothing from a budget
        supplier_minimum=_minimums(number, terms["supplier_minimum"] * has_row, supplier),
    )
    table.note_unused(used, "--stock")
    notes += table.notes
    for other in (other for other in others if other.used):
        notes += [Note("terms", f"Terms from {other.table.name}: {some(other.used, most=14)}.", "--attributes")]
        notes += other.table.notes
    if strange.any():
        text = f"{count(int(strange.sum()), 'stock row')} without sales, so not ordered: {listed(theirs, strange)}."
        notes.append(Note("no sales", text, "--attributes"))
    if not has_row.all():
        text = (
            f"{count(int((~has_row).sum()), 'series')} without a stock row, so not ordered: {listed(labels, ~has_row)}."
        )
        notes.append(Note("no stock row", text, "--stock"))
    strangers = pl.DataFrame(
        [*(key.filter(strange) for key in theirs), supplier[series:], pl.Series("on_hand", on_hand[series:])]
    )
    stock = Stock(
        labels,
        supplier[:series],
        has_row,
        items,
        lots.take(lots.item < series),
        terms["lead_time"],
        strangers,
        warnings,
    )
    return stock, np.asarray(on_order, float)


def _last_periods(table: Table, today: Calendar, used: list[str]) -> Floats:
    """For each row, the last period in which it can be sold, or NaN."""
    header = shelves.STOCK["expires"].first(table.columns)
    if header is None or table.is_empty(header):
        return np.full(len(table), np.nan)
    used.append(header)
    table.refuse_error_cells(header)
    last = columns.periods_of(table.last_days(header), today)
    if today.every == "hour":  # a date holds until its day's end
        last = np.where(today.starts(filled(last).astype(int)).astype(int) % 24 == 0, last + 23, last)
    return last


def _on_hand(
    item: Ints,
    amounts: Floats,
    last: Floats,
    labels: pl.DataFrame,
    settings: OrderSettings,
    warnings: dict[str, Bools],
    notes: list[Note],
) -> tuple[Floats, Lots]:
    """An item's rows are its lots, and add up. `item`, `amounts` and `last` are by row."""
    series, backorders = max(len(labels), 1), settings.backorders
    expired, dated = (last < 0) & (amounts > 0), (last >= 0) & (amounts > 0)
    on_hand = np.asarray(np.bincount(item, amounts * ~expired, series), float)
    if (several := np.bincount(item, minlength=series)[:series] > 1).any():
        text = f"{count(int(several.sum()), 'item')} with several rows, which add up: {listed(labels, several)}."
        notes.append(Note("stock", text, "--stock"))
    warnings["expired stock"] = np.bincount(item, expired, series)[:series] > 0
    if warnings["expired stock"].any():
        text = f"Stock that has expired is not counted: {listed(labels, warnings['expired stock'])}."
        notes.append(Note("stock", text, "--stock"))
    warnings["negative stock"] = on_hand[:series] < 0
    if warnings["negative stock"].any():
        names = listed(labels, warnings["negative stock"])
        owed = f"Negative stock is taken as owed to customers: {names}."
        error = f"Negative stock is taken as a count error, and the shelf as empty: {names}."
        notes.append(Note("stock", owed if backorders else error, "--backorders"))
    return on_hand if backorders else on_hand.clip(0), Lots(item[dated], amounts[dated], last[dated].astype(int))


def _check(terms: dict[str, Floats], has_row: Bools, labels: pl.DataFrame, settings: OrderSettings) -> None:
    if not has_row.any():
        raise InputError("No item with sales has a number for its stock.", "Fill in on_hand; an empty shelf is 0.")
    lacking, leadless = (np.isnan(terms[name]) & has_row for name in ("review", "lead_time"))
    aimless = np.isnan(terms["holding_cost"] + terms["shortage_cost"]) & np.isnan(terms["service_level"]) & has_row
    if int(lacking.any()) + aimless.any() + (leadless.any() and settings.shipments is None) > 1:
        raise InputError(
            "An order needs a lead time, the time until the next order, and an aim. More than one is lacking.",
            "Give --lead-time or --shipments, --review, and --service-level or both costs. Stock columns will do too.",
        )
    if lacking.any():
        raise InputError(
            f"It is not known when the next order follows for {listed(labels, lacking)}.",
            "Give --review the periods between orders, or add a review column to the stock file.",
        )
    if aimless.any():
        raise InputError(
            f"There are neither costs nor a service level for {listed(labels, aimless)}.",
            "Give --holding-cost and --shortage-cost, or --service-level, or such columns in the stock file.",
        )
    in_money = has_row & (settings.budget < np.inf or (terms["supplier_minimum"] > 0).any())
    if (lacking := np.isnan(terms["unit_cost"]) & in_money).any():
        raise InputError(
            f"A budget or a supplier's minimum is in money, and there is no unit cost for {listed(labels, lacking)}.",
            "Add a unit_cost column to the stock file, or pass --unit-cost 1 to count in units.",
        )


def _minimums(number: np.ndarray, given: Floats, supplier: pl.Series) -> Floats:
    """A minimum on any of a supplier's rows holds for all of them."""
    least = np.zeros(number.max() + 1)
    np.maximum.at(least, number, filled(given))
    if (differs := (given > 0) & (given < least[number])).any():
        raise InputError(
            f'The supplier "{supplier[int(differs.argmax())] or ""}" has two different minimums.',
            "Give all of its rows the same supplier_minimum, or only one of them.",
        )
    return np.asarray(least[number])
