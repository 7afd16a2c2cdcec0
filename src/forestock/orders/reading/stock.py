"""The stock file: what is on hand, when it expires, and on which terms it is ordered.

The items are numbered as the sales' series are. Warehouses without sales follow, and then the other stock that has no
sales, which is not ordered.
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, filled
from forestock.messages import InputError, Note, Text, count, some
from forestock.options.orders import Terms
from forestock.orders.items import NEVER, OUTSIDE, Items, Lots
from forestock.orders.network.tree import gathered, with_stores_aims
from forestock.orders.reading import shelves
from forestock.orders.reading.attributes import read_attribute_terms
from forestock.orders.reading.columns import listed, periods_of, unit_factors
from forestock.orders.reading.keyed import match_to_series, without_fences
from forestock.orders.reading.terms import TermSources, TermTable
from forestock.orders.reading.totals import find_subtotal_rows
from forestock.orders.reading.warehouses import check_no_cycle, find_links, number_products
from forestock.orders.settings import OrderSettings
from forestock.stored import stored_as
from forestock.tables import Dialect, Table, read_table, roles
from forestock.tables.calendar import Calendar
from forestock.tables.keys import no_shared_labels_error

ENDLESS_SHELF_LIFE = 10_000  # periods from which goods count as never expiring
HOURS_IN_DAY = 24
USUAL_TRANSFER_TIME = 1

TermValues = dict[str, Floats]
"""By the name of each term, its value for each series, or NaN."""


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
    labels: pl.DataFrame  # the keys of each item: the series, and then the warehouses without sales
    supplier: pl.Series
    listed: Bools  # the series has a row in the file
    items: Items
    lots: Lots
    lead_time: Floats  # NaN: to be learned
    unsold_items: pl.DataFrame  # rows without sales: the keys, supplier, on_hand and unit_cost
    warnings: dict[str, Bools]


@dataclass(frozen=True)
class StockRows:
    """The rows of the stock file that count, each with its item."""

    table: Table
    header: str  # the column of stock
    item: Ints  # of each row
    is_respelt: Bools  # the row's labels are not written as its item's are
    series: int  # how many items are planned: those with sales, and warehouses
    unsold_labels: pl.DataFrame  # the keys of the others
    used: list[str]  # the columns that have been read

    @property
    def items(self) -> int:
        return self.series + len(self.unsold_labels)

    def sum_by_item(self, values: Floats | Bools) -> Floats:
        return np.asarray(np.bincount(self.item, values, self.items), float)

    def sum_by_series(self, values: Floats | Bools) -> Floats:
        return self.sum_by_item(values)[: self.series]


def read_stock(
    table: Table | None,
    labels: pl.DataFrame,
    sold_in: pl.Series,
    today: Calendar,
    settings: OrderSettings,
    notes: list[Note],
) -> tuple[Stock, Floats]:
    """The stock, and what the file says is on order for each series.

    `labels` are the keys of each series, and `sold_in` the unit of its sales. Without a table, every shelf is empty.
    """
    rows = _find_rows(_empty_shelves(labels) if table is None else table, labels)
    with_sales = rows.series
    counted = shelves.read_shelves(rows.table, rows.header, rows.used)
    network = _find_network(rows, labels, ~np.isnan(counted.sellable), today, settings)
    rows, labels, sources, supplier = network.rows, network.labels, network.terms, network.supplier
    series = rows.series
    sells = np.arange(series) < with_sales
    sold_in = units_of_items(sold_in, network.source)
    terms = {name: sources.read_term(name) for name in Terms.__annotations__}

    is_zero = (filled(counted.sellable) == 0) & (counted.coming == 0)
    factors = unit_factors(rows.table, rows.item, is_zero, terms["pack_size"], sold_in, rows.used)
    amounts = filled(counted.sellable) * factors
    on_order = rows.sum_by_series(counted.coming * factors)

    # An item's rows are its lots, and add up.
    last_period = _read_last_periods(rows.table, today, rows.used)
    has_expired = (last_period < 0) & (amounts > 0)
    on_hand = rows.sum_by_item(amounts * ~has_expired)
    is_dated = (last_period >= 0) & (amounts > 0) & (rows.item < series)
    lots = Lots(rows.item[is_dated], amounts[is_dated], last_period[is_dated].astype(int))

    has_row = rows.sum_by_series(~np.isnan(counted.sellable)) > 0
    warnings = {
        "no stock row": ~has_row,
        "expired stock": rows.sum_by_series(has_expired) > 0,
        "negative stock": on_hand[:series] < 0,
    }
    if not settings.backorders:
        on_hand = on_hand.clip(0)

    is_drawn = network.source != OUTSIDE
    notes += _drop_minimums_of_warehouses(terms, is_drawn)
    _check_terms(terms, has_row, sells, is_drawn, labels, settings)
    _give_usual_terms(terms, has_row, sells)
    items = _make_items(on_hand[:series], terms, supplier[:series], has_row)
    items = with_stores_aims(replace(items, product=number_products(labels), source=network.source, sells=sells))
    # A warehouse without a row orders nothing, so it has nothing to pass on today.
    terms["lead_time"][items.is_warehouse & ~has_row & (terms["lead_time"] == 0)] = 1
    unsold_figures = pl.DataFrame({"on_hand": on_hand[series:], "unit_cost": sources.read_unsold_costs()})

    notes += _notes_on_counts(rows, labels, warnings, settings.backorders)
    notes += _notes_on_tables(rows, sources)
    notes += _notes_on_unordered(rows.unsold_labels, labels, has_row)
    stock = Stock(
        labels=labels,
        supplier=supplier[:series],
        listed=has_row,
        items=items,
        lots=lots,
        lead_time=terms["lead_time"],
        unsold_items=pl.DataFrame([*rows.unsold_labels, supplier[series:], *unsold_figures]),
        warnings=warnings,
    )
    return stock, on_order


def units_of_items(sold_in: pl.Series, source: Ints) -> pl.Series:
    """From the unit of each series. A warehouse without sales counts as its first store does."""
    series = np.r_[np.arange(len(sold_in)), np.full(len(source) - len(sold_in), np.nan)]
    return sold_in.gather(filled(series, gathered(source, series, np.fmin)).astype(int))


@dataclass(frozen=True)
class _Network:
    """The stock file once its warehouses count among the items that are planned."""

    rows: StockRows
    labels: pl.DataFrame
    terms: TermSources
    supplier: pl.Series
    source: Ints


def _find_network(
    rows: StockRows, labels: pl.DataFrame, is_counted: Bools, today: Calendar, settings: OrderSettings
) -> _Network:
    """Each round adds the warehouses that the items so far draw on. `is_counted` marks the rows with a figure."""
    notes_before = len(rows.table.notes)
    while True:
        del rows.table.notes[notes_before:]  # each round reads the suppliers again
        terms = _find_term_sources(rows, labels, today, settings)
        supplier = terms.read_suppliers()
        is_in_file = np.bincount(rows.item, minlength=rows.items) > 0
        is_ordered = (rows.sum_by_item(is_counted) > 0) & (np.arange(rows.items) < rows.series)
        all_labels = pl.concat([labels, rows.unsold_labels]) if labels.width else labels
        links = find_links(all_labels, supplier, is_in_file, is_ordered)
        warehouses = np.unique(links.source[links.source >= rows.series])
        if not len(warehouses):
            check_no_cycle(links.source[: rows.series], labels)
            return _Network(rows, labels, terms, supplier, links.source[: rows.series])
        all_labels = pl.concat([all_labels, links.unlisted])
        others = np.setdiff1d(np.arange(rows.series, rows.items), warehouses)
        new_number = np.argsort(np.r_[np.arange(rows.series), warehouses, others])
        labels = pl.concat([labels, all_labels[warehouses]])
        rows = replace(rows, item=new_number[rows.item], series=len(labels), unsold_labels=all_labels[others])


def _empty_shelves(labels: pl.DataFrame) -> Table:
    nothing = pl.Series("on_hand", np.zeros(max(len(labels), 1)))
    return read_table(pl.DataFrame([*labels, nothing]), Dialect(), "the stock")


def _find_rows(table: Table, labels: pl.DataFrame) -> StockRows:
    """Leaves out what would count stock twice: earlier counts, and totals."""
    table = shelves.stack_locations(without_fences(table), labels)
    header = shelves.find_stock_column(table)
    keyed = match_to_series(table, labels, header)
    table = keyed.table
    used = keyed.used
    if not len(table):
        raise table.error(Text("It has no rows."), Text("Give it a row for each item that is to be ordered."))
    is_unsold = keyed.series_of_label < 0
    if is_unsold.all():
        raise no_shared_labels_error(table, keyed.labels)

    series = max(len(labels), 1)  # sales without keys are one series
    item_of_label = np.where(is_unsold, series + is_unsold.cumsum() - 1, keyed.series_of_label)
    item = item_of_label[keyed.label_of_row]

    is_latest = shelves.find_latest_counts(table, item, used)
    table, item = table.keep(is_latest), item[is_latest]
    is_detail = ~find_subtotal_rows(table, item, table.strict_numbers(header))
    table, item = table.keep(is_detail), item[is_detail]
    locations = roles.having(labels.columns, "location")
    products = [column for key, column in keyed.key_columns.items() if key not in locations]
    table = shelves.share_out_repeated_totals(table, header, item, products, used)

    return StockRows(
        table,
        header,
        item,
        is_respelt=_find_respelt_rows(table, item, labels, keyed.key_columns),
        series=series,
        unsold_labels=keyed.labels.filter(is_unsold) if labels.width else labels,
        used=used,
    )


def _find_respelt_rows(table: Table, item: Ints, labels: pl.DataFrame, key_columns: dict[str, str]) -> Bools:
    """Among the rows of a series that has several, those that match it only apart from case or spacing."""
    is_respelt = np.zeros(len(table), bool)
    rows = np.flatnonzero((item < len(labels)) & (np.bincount(item)[item] > 1))
    if len(rows):
        for key, column in key_columns.items():
            written = table.labels(column).spread().gather(rows)
            is_respelt[rows] |= written.ne_missing(labels[key].gather(item[rows])).to_numpy()
    return is_respelt


def _find_term_sources(rows: StockRows, labels: pl.DataFrame, today: Calendar, settings: OrderSettings) -> TermSources:
    """The stock file's own terms, and then those of the attributes."""
    own = TermTable(
        rows.table,
        entries=rows.items,
        entry_of_row=rows.item,
        entry_of_item=np.arange(rows.items),
        series=rows.series,
        is_empty_shelf=filled(rows.table.strict_numbers(rows.header)) == 0,
        is_respelt=rows.is_respelt,
        used=rows.used,
    )
    all_labels = pl.concat([labels, rows.unsold_labels]) if labels.width else labels
    return TermSources([own, *read_attribute_terms(all_labels, rows.series, settings)], settings, today.every)


def _read_last_periods(table: Table, today: Calendar, used: list[str]) -> Floats:
    """For each row, the last period in which it can be sold, or NaN."""
    header = shelves.STOCK["expires"].first(table.columns)
    if header is None or table.is_empty(header):
        return np.full(len(table), np.nan)
    used.append(header)
    table.refuse_error_cells(header)
    last = periods_of(table.last_days(header), today)
    if today.every != "hour":
        return last
    # A date without a time holds until its day's end.
    is_midnight = today.starts(filled(last).astype(int)).astype(int) % HOURS_IN_DAY == 0
    return np.where(is_midnight, last + HOURS_IN_DAY - 1, last)


def _drop_minimums_of_warehouses(terms: TermValues, is_drawn: Bools) -> list[Note]:
    """A supplier's minimum is for what is bought."""
    has_minimum = is_drawn & (terms["supplier_minimum"] > 0)
    terms["supplier_minimum"][is_drawn] = 0
    if not has_minimum.any():
        return []
    items = count(has_minimum.sum(), "item")
    text = Text("A supplier's minimum is not used for {items} from your own warehouses.", items=items)
    return [Note("terms", text, "--supplier-minimum")]


def _check_terms(
    terms: TermValues, has_row: Bools, sells: Bools, is_drawn: Bools, labels: pl.DataFrame, settings: OrderSettings
) -> None:
    """Refuses items that are to be ordered, and lack a term that the order needs."""
    if not has_row.any():
        raise InputError(
            Text("No item with sales has a number for its stock."), Text("Fill in on_hand; an empty shelf is 0.")
        )
    lacks_review = has_row & np.isnan(terms["review"])
    lacks_lead_time = has_row & np.isnan(terms["lead_time"]) & (settings.shipments is None)
    lacks_costs = np.isnan(terms["holding_cost"] + terms["shortage_cost"])
    lacks_aim = has_row & sells & lacks_costs & np.isnan(terms["service_level"])
    if sum(bool(lacking.any()) for lacking in (lacks_review, lacks_lead_time, lacks_aim)) > 1:
        raise InputError(
            Text("An order needs a lead time, the time until the next order, and an aim. More than one is lacking."),
            Text(
                "Give --lead-time or --shipments, --review, and --service-level or both costs. "
                "Stock columns will do too."
            ),
        )
    if lacks_review.any():
        raise InputError(
            Text("It is not known when the next order follows for {items}.", items=listed(labels, lacks_review)),
            Text("Give --review the periods between orders, or add a review column to the stock file."),
        )
    if lacks_aim.any():
        raise InputError(
            Text("There are neither costs nor a service level for {items}.", items=listed(labels, lacks_aim)),
            Text("Give --holding-cost and --shortage-cost, or --service-level, or such columns in the stock file."),
        )
    has_money_constraint = settings.budget < np.inf or (terms["supplier_minimum"] > 0).any()
    lacks_unit_cost = has_row & ~is_drawn & np.isnan(terms["unit_cost"])
    if has_money_constraint and lacks_unit_cost.any():
        raise InputError(
            Text(
                "A budget or a supplier's minimum is in money, and there is no unit cost for {items}.",
                items=listed(labels, lacks_unit_cost),
            ),
            Text("Add a unit_cost column to the stock file, or pass --unit-cost 1 to count in units."),
        )


def _give_usual_terms(terms: TermValues, has_row: Bools, sells: Bools) -> None:
    """What a series without a row would need is worked out on the median of the terms that most others have."""
    for name in ("lead_time", "review", "holding_cost", "shortage_cost", "service_level"):
        others = terms[name][has_row & sells]
        if np.isnan(others).mean() <= 0.5:
            terms[name][~has_row] = np.nanquantile(others, 0.5, method="lower")


def _make_items(on_hand: Floats, terms: TermValues, supplier: pl.Series, has_row: Bools) -> Items:
    """The lanes are filled in with the lead times, and the units by `Items.completed`."""
    series = len(on_hand)
    # Number 0 is for the items that are not ordered, and 1 for those without a supplier.
    supplier_rank = supplier.rank("dense").fill_null(0).to_numpy().astype(int)
    supplier_number = np.where(has_row, supplier_rank + 1, 0)
    return Items(
        series=np.arange(series),
        on_hand=on_hand,
        lane=np.zeros(series, int),
        supplier=supplier_number,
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
        shelf_life=np.where(terms["shelf_life"] < ENDLESS_SHELF_LIFE, terms["shelf_life"], NEVER).astype(int),
        delivery_days=terms["delivery_days"].astype(int),
        unit_cost=np.where(has_row, terms["unit_cost"], 0),  # what is not ordered takes nothing from a budget
        supplier_minimum=_spread_minimums(terms["supplier_minimum"] * has_row, supplier_number, supplier),
        payment_terms=filled(terms["payment_terms"]),
        transfer_cost=np.where(has_row, terms["transfer_cost"], np.nan),
        transfer_time=np.ceil(filled(terms["transfer_time"], USUAL_TRANSFER_TIME) - 1e-9).astype(int),
    )


def _spread_minimums(given: Floats, supplier_number: Ints, supplier: pl.Series) -> Floats:
    """For each item. A minimum on any of a supplier's rows holds for all of them."""
    by_supplier = np.zeros(supplier_number.max() + 1)
    np.maximum.at(by_supplier, supplier_number, filled(given))
    minimum = by_supplier[supplier_number]
    differs = (given > 0) & (given < minimum)
    if differs.any():
        raise InputError(
            Text('The supplier "{name}" has two different minimums.', name=supplier[int(differs.argmax())] or ""),
            Text("Give all of its rows the same supplier_minimum, or only one of them."),
        )
    return minimum


def _notes_on_counts(rows: StockRows, labels: pl.DataFrame, warnings: dict[str, Bools], backorders: bool) -> list[Note]:
    notes = []
    has_several_rows = np.bincount(rows.item, minlength=rows.series)[: rows.series] > 1
    if has_several_rows.any():
        text = Text(
            "{items} with several rows, which add up: {names}.",
            items=count(has_several_rows.sum(), "item"),
            names=listed(labels, has_several_rows),
        )
        notes.append(Note("stock", text, "--stock"))
    if warnings["expired stock"].any():
        text = Text("Stock that has expired is not counted: {items}.", items=listed(labels, warnings["expired stock"]))
        notes.append(Note("stock", text, "--stock"))
    if warnings["negative stock"].any():
        items = listed(labels, warnings["negative stock"])
        if backorders:
            text = Text("Negative stock is taken as owed to customers: {items}.", items=items)
        else:
            text = Text("Negative stock is taken as a count error, and the shelf as empty: {items}.", items=items)
        notes.append(Note("stock", text, "--backorders"))
    return notes


def _notes_on_tables(rows: StockRows, sources: TermSources) -> list[Note]:
    """What reading the stock file found, and which attributes gave terms."""
    rows.table.note_unused(rows.used, "--stock")
    notes = list(rows.table.notes)
    for attributes in sources.tables[1:]:
        if attributes.used:
            columns = some(attributes.used, most=14)
            text = Text("Terms from {file}: {columns}.", file=attributes.table.name, columns=columns)
            notes += [Note("terms", text, "--attributes"), *attributes.table.notes]
    return notes


def _notes_on_unordered(unsold_labels: pl.DataFrame, labels: pl.DataFrame, has_row: Bools) -> list[Note]:
    notes = []
    if len(unsold_labels):
        text = Text(
            "{rows} without sales, so not ordered: {items}.",
            rows=count(len(unsold_labels), "stock row"),
            items=listed(unsold_labels, np.ones(len(unsold_labels), bool)),
        )
        notes.append(Note("no sales", text, "--attributes"))
    if not has_row.all():
        text = Text(
            "{series} without a stock row, so not ordered: {items}.",
            series=count((~has_row).sum(), "series"),
            items=listed(labels, ~has_row),
        )
        notes.append(Note("no stock row", text, "--stock"))
    return notes
