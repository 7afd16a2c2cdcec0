"""A block of series, read as any sales are, but on the calendar and with the attributes of the whole."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from forestock.arrays import Ints
from forestock.demand.reading import Sales, with_drivers_and_events
from forestock.demand.reading.attributes import grown, with_attributes
from forestock.demand.reading.columns import SalesColumns
from forestock.demand.reading.sales import to_panel
from forestock.demand.reading.settings import SalesSettings
from forestock.options import names, steps
from forestock.scale.layout import ID, LABEL, arrange, describe, shuffle, whole_of
from forestock.scale.pieces import Pieces
from forestock.scale.work import Work
from forestock.tables import ROW


@dataclass(frozen=True)
class Blocks:
    work: Work

    @cached_property
    def layout(self) -> dict[str, Any]:
        return dict(self.work.result(arrange))

    @cached_property
    def plan(self) -> dict[str, Any]:
        return dict(self.work.result(describe))

    def sample(self) -> Sales:
        return self._read(self.layout["sample"], {})[0]

    def block(self, number: int, settled: dict[str, Any]) -> tuple[Sales, Ints]:
        """With each series' number in the whole. `settled` is what the sample decided for all."""
        decided: dict[str, Any] = {"known": []}
        decided |= {"absent": settled["absent"]} if settled["absent"] else {}
        read, ids = self._read([self.layout["blocks"][number]], decided)
        panel = read.panel.knowing(settled["known"])
        lacking = [name for name in settled["attributes"] if name not in panel.series.columns]
        series = panel.series.with_columns(pl.lit(None, pl.String).alias(name) for name in lacking)
        return replace(read, panel=replace(panel, series=series)), ids

    def _rows(self, table: int, wanted: pl.Expr, low: int, high: int) -> pl.DataFrame:
        first = sum(self.plan["pieces"][:table])
        spans = [self.work.result(shuffle, first + piece)["span"] for piece in range(self.plan["pieces"][table])]
        pieces = [piece for piece, span in enumerate(spans) if span[0] <= high and span[1] >= low] or [0]
        scans = (self.work.scan("rows", table, piece).filter(wanted) for piece in pieces)
        return pl.concat(scans, how="diagonal_relaxed").collect()

    def _read(self, spans: list[tuple[int, int]], decided: dict[str, Any]) -> tuple[Sales, Ints]:
        keys = self.plan["keys"]
        inside = pl.any_horizontal(pl.col(ID).is_between(start, stop, "left") for start, stop in spans)
        series = self.work.scan("series").filter(inside).collect()
        cells = self._rows(0, inside, spans[0][0], spans[-1][1] - 1)
        cells = cells if cells[ID].is_sorted() else cells.sort(ID, maintain_order=True)
        cells = cells.drop(ID).hstack(series.select(keys)[np.searchsorted(series[ID].to_numpy(), cells[ID].to_numpy())])
        options: Any = self.work.options | decided
        options["skip"] = [*names(options.get("skip")), "labels", "totals"]  # the whole has had these
        table = Pieces.of(self.work, 0).table(cells)
        table.notes.clear()  # those of the files are in the plan
        panel, totals, absent = to_panel(
            table, SalesColumns(**self.plan["columns"]), SalesSettings.of(options), whole_of(self.work)
        )
        notes = table.notes

        panel = grown(panel, series.select(keys).join(panel.series, keys, "anti", maintain_order="left"))
        series = panel.series.select(keys).join(series, keys, "left", maintain_order="left")
        more = [one for one in series if one.name not in panel.series.columns and not one.name.startswith("\0")]
        panel = replace(panel, series=panel.series.with_columns(more), graph_until=self.layout["graph_until"])
        panel = with_attributes(panel, [], "labels" in steps(self.work.options), [])
        drivers = []
        for number in range(1, len(self.plan["pieces"])):
            labels = series[LABEL.format(number)].unique().sort()
            wanted = pl.col(ID).is_between(labels[0], labels[-1]) & pl.col(ID).is_in(labels.implode())
            if len(rows := self._rows(number, wanted, labels[0], labels[-1])):
                drivers.append(Pieces.of(self.work, number).table(rows.sort(ROW).drop(ID)))
        panel = with_drivers_and_events(panel, drivers, SalesSettings.of(options), notes)
        return Sales(self.layout["name"], panel, totals, notes, absent), series[ID].to_numpy().astype(int)


def settled_by(sample: Sales) -> dict[str, Any]:
    panel = sample.panel
    known = [name for name, driver in panel.drivers.items() if driver.known]
    return {"absent": sample.absent, "known": known, "attributes": panel.series.columns}
