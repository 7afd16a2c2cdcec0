"""Costs and constraints: from a column of the stock file, or of an attributes table, or else from the option."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, divide, filled
from forestock.messages import Note, Text, count, some
from forestock.orders.settings import DURATIONS, RULES, OrderSettings, in_periods
from forestock.orders.weekdays import weekday_bits
from forestock.tables import UNKNOWN, Table, durations, units
from forestock.tables.coded import Coded, one_spelling
from forestock.tables.schema import SCHEMA, plain

TERMS = SCHEMA["terms"]
LEAST_PER_CENT = 50  # a service level from here up is written in per cent


class TermColumn(NamedTuple):
    header: str
    time_unit: str | None  # that the header names or implies


@dataclass(frozen=True)
class TermTable:
    """A table that may give terms. Its rows belong to entries, such as products, and an item has at most one entry."""

    table: Table
    entries: int
    entry_of_row: Ints
    entry_of_item: Ints  # or -1
    series: int  # so many items, the first, are planned
    # Where the rows of an entry disagree, those with stock count for more, and then those spelt as in the sales.
    is_empty_shelf: Bools
    is_respelt: Bools
    used: list[str] = field(default_factory=list)  # the columns that have been read

    def read_term(self, name: str, every: str) -> Floats:
        """For each series, NaN where this table does not give it. `every` is the period of the sales."""
        column = self._find_column(name)
        if column is None:
            return np.full(self.series, np.nan)
        if name == "delivery_days":
            values = self._read_weekdays(column.header)
        else:
            values = np.where(self._has_sales, self._read_numbers(name, column, every), np.nan)
            self._check_rule(name, column.header, values)
        # An item's lots are bought at different prices, but on the same terms.
        by_entry = self._average(values) if name == "unit_cost" else self._agreed_value(column.header, values)
        return np.asarray(np.append(by_entry, np.nan)[self.entry_of_item[: self.series]])

    def read_suppliers(self) -> pl.Series:
        """For each item. Where its lots came from several, it is the one on its last row."""
        column = self._find_column("supplier")
        if column is None:
            return pl.repeat(None, len(self.entry_of_item), dtype=pl.String, eager=True)
        self.table.refuse_error_cells(column.header)
        labels = self.table.labels(column.header)
        rows = pl.DataFrame({"entry": self.entry_of_row, "name": labels.spread(one_spelling(labels, self.table.notes))})
        entries = rows.drop_nulls().group_by("entry").agg(pl.last("name"), has_several=pl.n_unique("name") > 1)
        entries = entries.sort("entry")
        if entries["has_several"].any():
            text = Text(
                "{items} with several suppliers, ordered from the last: {suppliers}.",
                items=count(entries["has_several"].sum(), "item"),
                suppliers=some(entries.filter("has_several")["name"].unique(maintain_order=True)),
            )
            self.table.notes.append(Note("terms", text, "--stock"))
        entry = pl.Series(self.entry_of_item)
        return entry.replace_strict(entries["entry"], entries["name"], default=None, return_dtype=pl.String)

    @cached_property
    def _has_sales(self) -> Bools:
        """For each row. The others are not ordered, so whatever terms they have do no harm."""
        return np.isin(self.entry_of_row, self.entry_of_item[: self.series])

    def _find_column(self, name: str) -> TermColumn | None:
        """The best one for this term that is not empty."""
        role = TERMS[name]
        by_rank: dict[int, TermColumn] = {}
        for header in self.table.columns:
            readings = durations.readings_of_header(header) if "periods" in role.unit else [(header, None)]
            for stem, time_unit in readings:
                rank = role.rank(stem)
                if rank is not None and not self.table.is_empty(header):
                    implied_unit = "day" if role.headers[rank] in role.days else None
                    by_rank.setdefault(rank, TermColumn(header, time_unit or implied_unit))
        if not by_rank:
            return None
        best = by_rank[min(by_rank)]
        self.used.append(best.header)
        return best

    def _read_numbers(self, name: str, column: TermColumn, every: str) -> Floats:
        """For each row, with lengths of time in periods, and NaN for no value."""
        if name == "pack_size":
            values = self._read_pack_sizes(column.header)
        elif name == "payment_terms":
            values = self._read_payment_terms(column, every)
        elif name in DURATIONS:
            lengths, length_of_row = self.table.durations(column.header, column.time_unit)
            periods = np.array([in_periods(name, length, every) if length else np.nan for length in lengths])
            values = periods[length_of_row]
        else:
            values = self.table.strict_numbers(column.header)

        if name == "unit_cost":  # a system's average cost turns negative with its stock
            return np.where(values < 0, np.nan, values)
        if name == "holding_cost" and column.time_unit:
            return values / durations.Duration(1, column.time_unit).periods(every)
        if name == "service_level":
            return np.where(values >= LEAST_PER_CENT, values / 100, values)
        # Systems write 0 where no pack size, shelf life or maximum has been set.
        if name in ("pack_size", "shelf_life") or (name == "capacity" and plain(column.header) == "max_stock"):
            return np.where(values == 0, np.nan, values)
        return values

    def _read_pack_sizes(self, header: str) -> Floats:
        sizes, is_description = units.pack_sizes(self.table, header)
        if is_description.any():
            text = Text(
                '{cells} of "{column}" not used: "{example}" is a size, not a number of units.',
                cells=count(is_description.sum(), "cell"),
                column=header,
                example=self.table.cells[header][int(is_description.argmax())],
            )
            self.table.notes.append(Note("terms", text, "--pack-size"))
        return sizes

    def _read_payment_terms(self, column: TermColumn, every: str) -> Floats:
        """Systems also write "Net 30", and codes of their own. No order depends on them, so none is refused."""
        labels = self.table.labels(column.header)
        texts = labels.values.cast(pl.String).fill_null("").replace(UNKNOWN, "")
        lengths = [durations.parse(re.sub(r"(?i)^.*\bnet|^nt?|\bnet\b", "", text)) for text in texts]
        if unread := [text for text, length in zip(texts, lengths, strict=True) if text and not length]:
            text = Text(
                'Some cells of "{column}" are no length of time, and are not used: {cells}.',
                column=column.header,
                cells=some(unread),
            )
            self.table.notes.append(Note("terms", text, "--payment-terms"))
        periods = [replace(one, unit=one.unit or column.time_unit).periods(every) if one else np.nan for one in lengths]
        return np.asarray(np.array(periods, float)[labels.codes])

    def _read_weekdays(self, header: str) -> Floats:
        labels = self.table.labels(header)
        bits_of_label = np.array([weekday_bits(text) if text else np.nan for text in labels.values], float)
        bits: Floats = np.where(self._has_sales, bits_of_label[labels.codes], np.nan)
        if (bits == 0).any():
            row = int((bits == 0).argmax())
            cell = self.table.cells[header][row]
            cause = Text('"{cell}" in column "{column}" are not weekdays.', cell=cell, column=header)
            raise self.table.error(cause, Text("Write them as mon,thu or mon-fri."), row)
        return bits

    def _check_rule(self, name: str, header: str, values: Floats) -> None:
        rule = RULES[name]
        is_bad = ~np.isnan(values) & ~rule.allows(values)
        if is_bad.any():
            cause = Text(
                '"{column}" cannot be {value:g} ({rows:,} in all).',
                column=header,
                value=values[is_bad][0],
                rows=is_bad.sum(),
            )
            remedy = Text("Give it {wanted}, or rename the column if it means something else.", wanted=rule.wanted)
            raise self.table.error(cause, remedy, is_bad.argmax())

    def _average(self, values: Floats) -> Floats:
        """For each entry, over those of its rows that have a value."""
        sums = np.bincount(self.entry_of_row, filled(values), self.entries)
        rows = np.bincount(self.entry_of_row, ~np.isnan(values), self.entries)
        return divide(sums, rows)

    def _agreed_value(self, header: str, values: Floats) -> Floats:
        """For each entry, the value of its rows. Only a row without stock may have another, and is then overruled."""
        given = np.flatnonzero(~np.isnan(values))
        # The last value that is written to an entry stays, so the weightiest row goes last.
        weightiest_last = given[np.lexsort((self.is_respelt[given], self.is_empty_shelf[given]))][::-1]
        by_entry = np.full(self.entries, np.nan)
        by_entry[self.entry_of_row[weightiest_last]] = values[weightiest_last]

        differing = given[by_entry[self.entry_of_row[given]] != values[given]]
        conflicting = differing[~self.is_empty_shelf[differing]]
        if len(conflicting):
            cause = Text('This item is listed again with another "{column}".', column=header)
            raise self.table.error(cause, Text("Give all of its rows the same value."), conflicting[0])
        if len(differing):
            places = self.table.places(np.isin(np.arange(len(values)), differing))
            text = Text(
                '{file}: "{column}" is not used in {rows} without stock, since another row of the same item has '
                "another value (row {numbers}).",
                file=self.table.name,
                column=header,
                rows=count(len(places), "row"),
                numbers=some(places["row"]),
            )
            self.table.notes.append(Note("terms", text, "--stock", lambda: places))
        return by_entry


@dataclass(frozen=True)
class TermSources:
    """The tables that may give terms, finest first, and the options. The first that has a value wins."""

    tables: list[TermTable]
    settings: OrderSettings
    every: str  # the period of the sales

    def read_term(self, name: str) -> Floats:
        """For each series, NaN where nothing gives it."""
        values = self.tables[0].read_term(name, self.every)
        for table in self.tables[1:]:
            values = filled(values, table.read_term(name, self.every))
        return filled(values, self.settings.term(name, self.every))

    def read_unsold_costs(self) -> Floats:
        """The unit cost of each item that is not planned, or NaN."""
        own = self.tables[0]
        if own.series == len(own.entry_of_item):
            return np.zeros(0)
        for_all = [replace(table, series=len(table.entry_of_item)) for table in self.tables]
        return replace(self, tables=for_all).read_term("unit_cost")[own.series :]

    def read_suppliers(self) -> pl.Series:
        """For each item, null where no table gives one."""
        by_table = [table.read_suppliers() for table in self.tables]
        if len(by_table) == 1:
            return by_table[0].alias("supplier")
        merged = Coded.of(pl.select(pl.coalesce(by_table)).to_series())
        return merged.spread(one_spelling(merged, [])).alias("supplier")
