"""The sales of many series on one calendar, with all that is known about them."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints
from forestock.demand.festivals import Festival, Holidays, place_holidays
from forestock.messages import Names, check_unused, some
from forestock.stored import stored_as
from forestock.tables import roles
from forestock.tables.calendar import Calendar, Grain

GRAPH = "graph: "  # starts the names of the attributes that come from graph vectors
KEYWORD = "season keyword"  # the attribute with the season that a series' labels give away
PRICES = ("price", "list_price")
LONG_AGO = datetime(1800, 1, 1)
NEVER = datetime(2999, 1, 1)


@stored_as(role="role", known="known", values="values", row="row", labels="labels", beyond="beyond")
@dataclass(frozen=True)
class Driver:
    """Something that varies over time and may move sales. Series that share its values share a row."""

    role: str
    known: bool  # ahead of time
    values: Floats  # rows by periods, NaN where not given
    row: Ints  # of each series
    labels: tuple[str, ...] = ()  # if there are any, values are indexes into them
    beyond: float = np.nan  # its value after its last period: 0 for a plan, in which no row means no promotion

    def full(self) -> Floats:
        """A row for each series."""
        return self.values[self.row]

    def at(self, series: Ints, periods: Ints) -> Floats:
        """The value for each pair of a series and a period."""
        cells = self.row[series].astype(int) * self.values.shape[1] + periods
        return np.asarray(self.values.ravel().take(cells))


def is_flag(driver: Driver) -> bool:
    """Whether no value means that nothing is going on."""
    if driver.labels or driver.role in ("promotion", "event"):
        return True
    values = driver.values
    return driver.role not in PRICES and not ((values != 0) & (values != 1) & ~np.isnan(values)).any()


def _upgrade_panel(stored: dict[str, Any]) -> dict[str, Any]:
    """Earlier releases took every plan to cover the horizon."""
    return {"unplanned": None} | stored


@stored_as(
    _upgrade_panel,
    series="series",
    keys="keys",
    calendar="calendar",
    sales="sales",
    horizon="horizon",
    drivers="drivers",
    country="country",
    events="events",
    graph_until="graph_until",
    sold_out="sold_out",
    lines="lines",
    largest="largest",
    whole="whole",
    closed="closed",
    smoothed="smoothed",
    unplanned="unplanned",
)
@dataclass(frozen=True)
class Panel:
    """Matrices have a row for each series. Sales end with the history; drivers and `closed` run on over the horizon."""

    series: pl.DataFrame  # the keys, then the attributes
    keys: tuple[str, ...]
    calendar: Calendar
    sales: Floats  # NaN where unknown, and before a series starts
    horizon: int = 0
    drivers: dict[str, Driver] = field(default_factory=dict)
    country: str | None = None
    events: tuple[Festival, ...] = ()  # the user's own
    graph_until: str | None = None  # the last date behind those attributes
    sold_out: Bools | None = None  # sales are only a lower bound on demand
    lines: Floats | None = None  # of a transaction log: how many lines each period has
    largest: Floats | None = None  # and the largest of them
    whole: Bools | None = None  # set by cleaning: for each series, whether it sells in whole units
    closed: Bools | None = None  # set by cleaning: nothing can sell
    smoothed: Floats | None = None  # set by cleaning: sales with their peaks damped, to judge levels by
    unplanned: Bools | None = None  # set by cleaning, over the horizon too: beyond the plan, where an offer may come

    def __len__(self) -> int:
        return len(self.sales)

    @property
    def length(self) -> int:
        return int(self.sales.shape[1])

    @property
    def grain(self) -> Grain:
        return self.calendar.grain

    @property
    def block(self) -> int:
        return min(self.grain.block, self.length)

    @property
    def whole_units(self) -> Bools:
        return np.zeros(len(self), bool) if self.whole is None else self.whole

    @cached_property
    def first(self) -> Ints:
        """The first known period of each series, or the length of the history if there is none."""
        known = ~np.isnan(self.sales)
        return np.where(known.any(1), known.argmax(1), self.length)

    @cached_property
    def holidays(self) -> Holidays:
        return place_holidays(self.calendar, self.length + self.horizon, self.country, self.events)

    def short(self) -> Bools:
        """The series with too little history to stand on their own."""
        return np.asarray((~np.isnan(self.sales)).sum(1) < self.grain.windows[3])

    def busy(self) -> Bools:
        """The series that have lately sold in most periods."""
        lately = self.sales[:, -self.block :]
        return np.asarray((lately > 0).sum(1) > 0.6 * (~np.isnan(lately)).sum(1))

    def launch_periods(self) -> Ints:
        """When each series is launched by its attributes, or long ago. The later of two dates counts."""
        dates = self.series.select(pl.col(pl.Datetime))
        launch = np.full(len(self), -(10**7))
        for name in roles.having(dates.columns, "launch"):
            launch = np.maximum(launch, self.calendar.index(dates[name].fill_null(LONG_AGO).to_numpy()))
        return launch

    def delist_periods(self) -> Ints:
        """The last period on sale of each series by its attributes, or one far ahead."""
        dates = self.series.select(pl.col(pl.Datetime))
        last = np.full(len(self), 10**7)
        for name in roles.having(dates.columns, "delist"):
            last = np.minimum(last, self.calendar.index(dates[name].fill_null(NEVER).to_numpy()))
        return last

    def predecessors(self) -> Ints:
        """The series that each one replaces: the named product, under the same other keys; or -1."""
        named = roles.having(self.series.columns, "predecessor")
        if not named or not self.keys:
            return np.full(len(self), -1)
        product = (roles.having(self.keys, "product") or self.keys)[0]
        wanted = self.series.with_columns(pl.col(named[0]).alias(product)).select(self.keys)
        numbered = self.series.select(self.keys).with_row_index("\0row")
        found = wanted.join(numbered, self.keys, "left", maintain_order="left")
        predecessor = np.asarray(found["\0row"].cast(pl.Int64).fill_null(-1), int)
        return np.where(predecessor == np.arange(len(self)), -1, predecessor)

    def lineage(self, series: Ints) -> list[Ints]:
        """These series, their predecessors, the predecessors of those, and so on. -1 is for a line that has ended."""
        predecessor = self.predecessors()
        generations = [series]
        while True:
            older = np.where(generations[-1] >= 0, predecessor[generations[-1]], -1)
            older[(older == np.array(generations)).any(0)] = -1  # two products may name each other
            if (older < 0).all():
                return generations
            generations.append(older)

    def without_graph(self) -> Panel:
        return replace(
            self,
            series=self.series.drop(name for name in self.series.columns if name.startswith(GRAPH)),
            graph_until=None,
        )

    def knowing(self, names: Collection[str]) -> Panel:
        """With just these drivers known ahead."""
        return replace(self, drivers={name: replace(one, known=name in names) for name, one in self.drivers.items()})

    def take(self, series: Ints | slice) -> Panel:
        """These series alone."""
        drivers = {}
        for name, driver in self.drivers.items():
            used, row = np.unique(driver.row[series], return_inverse=True)
            drivers[name] = replace(driver, values=driver.values[used], row=row)
        rows = self.series[series] if self.series.width else self.series
        whole = None if self.whole is None else self.whole[series]
        return replace(
            self, series=rows, drivers=drivers, whole=whole, **self._matrices(series, slice(None), slice(None))
        )

    def between(self, start: int, stop: int, horizon: int) -> Panel:
        """The history from `start` up to `stop`. Of what follows, only the drivers that are known ahead remain."""
        drivers = {}
        for name, driver in self.drivers.items():
            values = np.full((len(driver.values), stop + horizon - start), driver.beyond, np.float32)
            visible = driver.values[:, start : stop + horizon if driver.known else stop]
            values[:, : visible.shape[1]] = visible
            drivers[name] = replace(driver, values=values)
        matrices = self._matrices(slice(None), slice(start, stop), slice(start, stop + horizon))
        return replace(self, calendar=self.calendar.moved(start), horizon=horizon, drivers=drivers, **matrices)

    def _matrices(self, rows: Ints | slice, past: slice, whole: slice) -> dict[str, Any]:
        spans = dict.fromkeys(["sales", "sold_out", "lines", "largest", "smoothed"], past)
        spans |= dict.fromkeys(["closed", "unplanned"], whole)
        return {name: matrix[rows, span] for name, span in spans.items() if (matrix := getattr(self, name)) is not None}

    def groups(self, *columns: str) -> Ints:
        """A number for each series, shared by those that agree in these keys or attributes."""
        if not columns:
            return np.zeros(len(self), int)
        return np.asarray(self.series.select(pl.struct(columns).rank("dense") - 1).to_series(), int)

    def names(self, series: Ints | slice = slice(None)) -> list[str]:
        """Such as "north / tea"."""
        if not self.keys:
            return ["all sales"] * len(np.arange(len(self))[series])
        return list(self.series[series].select(pl.concat_str(self.keys, separator=" / ")).to_series())

    def some(self, mask: Bools) -> Names:
        """The first few series of which anything is true in a mask, for a message."""
        found = np.flatnonzero(mask.reshape(len(mask), -1).any(1))
        return some(self.names(found[:3]), len(found), most=3)

    def rows(self, series: Ints, periods: Ints | None = None, **values: Any) -> pl.DataFrame:
        """A table of the keys of these series, the dates of these periods, and more columns."""
        check_unused(self.keys, values)
        dates = [] if periods is None else [self.calendar.dates(periods)]
        more = [pl.Series(name, column, nan_to_null=True) for name, column in values.items()]
        return pl.DataFrame([*(self.series[key].gather(series) for key in self.keys), *dates, *more])
