"""Costs and constraints: from a column of the stock file, or of an attributes table, or else from the option."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints, divide, filled
from forestock.messages import Note, count, some
from forestock.orders.settings import DURATIONS, RULES, OrderSettings, in_periods, weekday_bits
from forestock.tables import Table, durations, units
from forestock.tables.coded import Coded, one_spelling
from forestock.tables.schema import SCHEMA, plain

TERMS = SCHEMA["terms"]


@dataclass(frozen=True)
class TermTable:
    """A table whose rows belong to numbered items. An item may have several rows, or none."""

    table: Table
    item: Ints  # of each row
    items: int
    of_series: Ints  # the item whose terms each series has, or -1
    used: list[str] = field(default_factory=list)

    def header(self, name: str) -> tuple[str, str | None] | None:
        """The column of a term, and the unit of time that its header names."""
        role, found = TERMS[name], []
        for column in self.table.columns:
            for stem, unit in durations.readings_of_header(column) if "periods" in role.unit else [(column, None)]:
                if (rank := role.rank(stem)) is not None and not self.table.is_empty(column):
                    found.append((rank, column, unit or ("day" if role.headers[rank] in role.days else None)))
        if not found:
            return None
        _, column, unit = min(found, key=lambda one: one[0])
        self.used.append(column)
        return column, unit

    def term(self, name: str, every: str) -> Floats:
        """For each series, NaN where this table does not give it."""
        if (found := self.header(name)) is None:
            return np.full(len(self.of_series), np.nan)
        header, unit = found
        if name == "delivery_days":
            return self._for_series(self._one_each(header, self._weekdays(header)))
        values, (allowed, text) = self._values(name, header, unit, every), RULES[name]
        if (bad := (values == values) & ~allowed(values)).any():
            cause = f'"{header}" cannot be {values[bad][0]:g} ({bad.sum():,} in all).'
            remedy = f"Give it {text}, or rename the column if it means something else."
            raise self.table.error(cause, remedy, bad.argmax())
        if name == "unit_cost":  # lots are bought at different prices
            sums, given = (np.bincount(self.item, x, self.items) for x in (filled(values), values == values))
            return self._for_series(divide(sums, given))
        return self._for_series(self._one_each(header, values))

    def _values(self, name: str, header: str, unit: str | None, every: str) -> Floats:
        if name == "pack_size":
            return self._pack_sizes(header)
        if name in DURATIONS:
            lengths, row = self.table.durations(header, unit)
            values = np.array([in_periods(name, one, every) if one else np.nan for one in lengths])[row]
        else:
            values = self.table.strict_numbers(header)
        if name == "unit_cost":  # a system's average cost turns negative with its stock
            return np.where(values < 0, np.nan, values)
        if name == "holding_cost" and unit:
            return np.asarray(values / durations.Duration(1, unit).periods(every))
        if name == "service_level":
            return np.where(values >= 50, values / 100, values)  # per cent
        # Systems write 0 where no shelf life or maximum has been set.
        if name == "shelf_life" or (name == "capacity" and plain(header) == "max_stock"):
            return np.where(values == 0, np.nan, values)
        return values

    def _pack_sizes(self, header: str) -> Floats:
        sizes, described = units.pack_sizes(self.table, header)
        if described.any():
            example = self.table.cells[header][int(described.argmax())]
            cells = count(int(described.sum()), "cell")
            text = f'{cells} of "{header}" not used: "{example}" is a size, not a number of units.'
            self.table.notes.append(Note("terms", text, "--pack-size"))
        return sizes

    def _weekdays(self, header: str) -> Floats:
        coded = self.table.labels(header)
        bits = np.array([weekday_bits(text) if text else np.nan for text in coded.values], float)[coded.codes]
        if (bits == 0).any():
            cause = f'"{self.table.cells[header][int((bits == 0).argmax())]}" in column "{header}" are not weekdays.'
            raise self.table.error(cause, "Write them as mon,thu or mon-fri.", (bits == 0).argmax())
        return np.asarray(bits)

    def _one_each(self, header: str, values: Floats) -> Floats:
        given = np.flatnonzero(values == values)
        each = np.full(self.items, np.nan)
        each[self.item[given[::-1]]] = values[given[::-1]]
        if len(differs := given[each[self.item[given]] != values[given]]):
            raise self.table.error(
                f'This item is listed again with another "{header}".',
                "Give all of its rows the same value.",
                differs[0],
            )
        return each

    def _for_series(self, values: Floats) -> Floats:
        return np.asarray(np.r_[values, np.nan][self.of_series])

    def suppliers(self) -> pl.Series:
        """For each series. Where an item's lots came from several, it is the one on its last row."""
        if (found := self.header("supplier")) is None:
            return pl.repeat(None, len(self.of_series), dtype=pl.String, eager=True)
        self.table.refuse_error_cells(found[0])
        coded = self.table.labels(found[0])
        rows = pl.DataFrame({"item": self.item, "name": coded.spread(one_spelling(coded, self.table.notes))})
        each = rows.drop_nulls().group_by("item").agg(pl.last("name"), several=pl.n_unique("name") > 1).sort("item")
        if each["several"].any():
            names_ = some(each.filter("several")["name"].unique(maintain_order=True))
            text = (
                f"{count(int(each['several'].sum()), 'item')} with several suppliers, ordered from the last: {names_}."
            )
            self.table.notes.append(Note("terms", text, "--stock"))
        return pl.Series(self.of_series).replace_strict(
            each["item"], each["name"], default=None, return_dtype=pl.String
        )


@dataclass(frozen=True)
class TermSources:
    """The tables that may give terms, finest first, and the options. The first that has a value wins."""

    tables: list[TermTable]
    settings: OrderSettings
    every: str

    def term(self, name: str) -> Floats:
        values = self.tables[0].term(name, self.every)
        for table in self.tables[1:]:
            values = filled(values, table.term(name, self.every))
        return filled(values, self.settings.term(name, self.every))

    def suppliers(self) -> pl.Series:
        found = [table.suppliers() for table in self.tables]
        if len(found) > 1:
            merged = Coded.of(pl.select(pl.coalesce(found)).to_series())
            return merged.spread(one_spelling(merged, [])).alias("supplier")
        return found[0].alias("supplier")
