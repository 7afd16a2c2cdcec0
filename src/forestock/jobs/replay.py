"""What the orders would have cost in the past, beside the rules that they replace."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Unpack

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints, filled, mean
from forestock.demand.backtest import sees_ahead
from forestock.demand.cleaning import prepare
from forestock.demand.distribution import Forecast
from forestock.demand.panel import Panel
from forestock.demand.reading import Sales, read_sales
from forestock.demand.reading.settings import SalesSettings
from forestock.demand.registry import check_heeded, choose, lookup
from forestock.jobs.common import check_numbers, check_outputs, job, write_changes
from forestock.jobs.plan import selling_prices
from forestock.messages import InputError, Note, Progress, check_unused, count, silent
from forestock.options import steps
from forestock.options.orders import ReplayOptions
from forestock.options.parsing import parse_options
from forestock.orders.arrivals import periods_to_cover
from forestock.orders.items import NO_LOTS, Position
from forestock.orders.planning import decide, horizon_for
from forestock.orders.reading import OrderInputs, read_order_inputs, weekdays_of
from forestock.orders.reading.leads import lanes_of
from forestock.orders.reading.supplied import extended
from forestock.orders.replay import Policy, PolicyRun, ReplayData, summary
from forestock.orders.rules import Recent, days_of_cover, safety_stock
from forestock.orders.settings import OrderSettings
from forestock.tables import Source, write_table
from forestock.tables.limits import check_size

OURS, COVER, SAFETY = "forestock", "days of cover", "safety stock"
SERVICES = (0.7, 0.85, 0.95, 0.99)  # at which each policy is also played, to draw service against stock
TIMES = (0.7, 0.85, 1.2, 1.6)  # the same, as multiples of the rule's cover


@dataclass(frozen=True)
class ReplayResult:
    sales: Sales
    records: pl.DataFrame  # a row for each policy, setting and item; the setting is null for the one asked for
    orders: pl.DataFrame  # forestock's: the keys, date, order and arrived

    @property
    def notes(self) -> list[Note]:
        return self.sales.notes

    @property
    def table(self) -> pl.DataFrame:
        """A row for each policy."""
        return self.records.filter(pl.col("setting").is_null()).group_by("policy", maintain_order=True).agg(summary())

    def items(self) -> pl.DataFrame:
        """The same for each item, with its demand."""
        asked = self.records.filter(pl.col("setting").is_null())
        return asked.group_by("policy", *self.sales.panel.keys, maintain_order=True).agg(pl.sum("demand"), *summary())

    def curves(self) -> pl.DataFrame:
        """Each policy at several settings, from the least stock to the most."""
        return self.records.group_by("policy", "setting", maintain_order=True).agg(summary()).sort("stock")

    def __repr__(self) -> str:
        return "\n".join([*map(str, self.notes), repr(self.table)])


@job
def replay(sales: Source, *, progress: Progress = silent, **options: Unpack[ReplayOptions]) -> ReplayResult:
    """Play the last orders again. The options are those of `forestock replay --help`, with _ for -."""
    options = parse_options(options, ReplayOptions)
    check_numbers(options)
    check_outputs(sales, options)
    OrderSettings.of(options)
    model = lookup(name := choose(options.get("model"), options.get("preset")), options)
    check_heeded([name], options)
    progress("Reading", 0)
    read = read_sales(sales, SalesSettings.of(options))
    panel, notes, seed = read.panel, read.notes, options.get("seed", 0)
    book = read_order_inputs(
        panel.series.select(panel.keys),
        panel.series,
        panel.calendar.moved(panel.length),
        OrderSettings.of(options),
        notes,
    )
    terms = book.position.take(np.flatnonzero(book.stock.listed))
    start = _start(panel, terms, options, notes)
    if sees_ahead(panel, start):
        cause = f"The vectors' graph saw transactions up to {panel.graph_until}, after the first order."
        raise InputError(cause, "Build it with an earlier --until and embed it again, or use fewer --rounds.")
    truth = prepare(panel, 0, [], steps(options) & {"returns"})  # with what stock-outs hid
    before = prepare(panel, 1, [], frozenset(), start)
    items = terms.items.completed(truth.whole_units, mean(before.sales), selling_prices(before, len(panel)))
    terms = replace(terms, items=items, lots=NO_LOTS)
    demand = np.pad(truth.sales, ((0, 0), (panel.length - truth.length, 0)))
    horizon, every = horizon_for(terms), max(panel.grain.week, int(terms.items.review.max()))

    def history_at(cut: int) -> tuple[Panel, Ints]:
        """With each series' place in it."""
        known = panel.first < cut
        history = prepare(panel if known.all() else panel.take(np.flatnonzero(known)), horizon, [], steps(options), cut)
        return history, known.cumsum() - 1

    world = _world(panel, demand, terms, start, panel.length, seed)
    lanes, fitted_at = _lanes(book, panel, start, options), None
    cover = OrderSettings.of(options).term("cover", panel.calendar.every) if "cover" in options else None
    times = 1.0 if "cover" in options else _tuned_cover(panel, replace(terms, lanes=lanes), start, notes, seed)
    settings = [(OURS, None), (COVER, None), (SAFETY, None), *((COVER, one) for one in TIMES)]
    plays = {setting: PolicyRun(world) for setting in settings + [(p, one) for p in (OURS, SAFETY) for one in SERVICES]}
    for moment, cut in enumerate(range(start, panel.length, world.step)):
        progress("Playing", moment / len(world.placing))
        if fitted_at is None or world.placing[moment].any():
            history, place = history_at(cut)
            if fitted_at is None or cut - fitted_at >= every:  # as a weekly job would
                lanes = _lanes(book, panel, cut, options) if moment else lanes
                fitted, fitted_at = model.fit(history, seed), cut
            forecast = fitted.forecast(history)
        recent = _recent(panel, cut)
        for (name, setting), play in plays.items():
            policies: dict[str, Policy] = {
                OURS: partial(_ours, forecast=forecast, place=place, service=setting),
                COVER: partial(days_of_cover, recent=recent, times=times * (setting or 1), cover=cover),
                SAFETY: partial(safety_stock, recent=recent, service=setting),
            }
            play.turn(moment, policies[name], lanes)

    result = _result(read, plays, start)
    if "out" in options:
        write_table(result.table, options["out"])
    write_changes(notes, options)
    if "report" in options:
        from forestock.views.replay import write_report

        write_report(result, options["report"])
    return result


def _ours(position: Position, forecast: Forecast, place: Ints, service: float | None) -> Floats:
    items = replace(position.items, series=place[position.items.series])
    if service:
        items = replace(items, service_level=np.full(len(items), service))
    position = replace(position, items=items)
    return decide(position, extended(forecast, horizon_for(position), len(position.weekdays))).order


def _start(panel: Panel, terms: Position, options: ReplayOptions, notes: list[Note]) -> int:
    """The period of the first order. By default, at least half of the history stays before it."""
    review, ahead, every = int(terms.items.review.max()), int(periods_to_cover(terms).max()), panel.calendar.every
    least = -(-ahead // review) + 1
    rounds = options.get("rounds", min(max(12, 3 * least), panel.length // 2 // review))
    start = panel.length - rounds * review
    if rounds < least or start < 2 or not (panel.first[terms.items.series] < start).any():
        history, cycle = count(panel.length, every), count(ahead, every)
        raise InputError(
            f"{count(rounds, 'round')} cannot be played on {history} of sales, when the second delivery takes {cycle}.",
            f"Give --rounds at least {least}, and sales from before the first of them.",
        )
    check_size(len(terms.items), min(panel.length, panel.grain.memory) + 2 * rounds * review)
    text = f"{count(rounds, 'round')} from {panel.calendar.show(start)}, each item counted from its first delivery."
    notes.append(Note("replay", text, "--rounds"))
    return int(start)


def _recent(panel: Panel, cut: int) -> Recent:
    return Recent.of(panel.sales[:, max(cut - panel.grain.block, 0) : cut])


def _lanes(book: OrderInputs, panel: Panel, cut: int, options: ReplayOptions) -> Floats:
    return lanes_of(book.stock, book.stock.labels, panel.calendar.moved(cut), OrderSettings.of(options), [])[0]


def _world(panel: Panel, sales: Floats, terms: Position, start: int, stop: int, seed: int) -> ReplayData:
    """Every shelf starts with what the safety stock rule would have on hand and on order."""
    items = replace(terms.items, on_hand=np.zeros(len(terms.items)))
    recent = _recent(panel, start)
    free = replace(items, supplier_minimum=items.on_hand, min_order=items.unit, pack_size=items.unit)
    on_hand = safety_stock(replace(terms, items=free, budget=np.inf), recent)
    position = replace(terms, items=replace(items, on_hand=on_hand), weekdays=weekdays_of(panel.calendar.moved(start)))
    demand = filled(sales[items.series, start:stop]).clip(0).T.astype(np.float32)
    return ReplayData.of(position, demand, panel.first[items.series] + 1 - start, seed)


def _tuned_cover(panel: Panel, terms: Position, start: int, notes: list[Note], seed: int) -> float:
    """The rule is given the cover that served best over as long a time before the replay."""
    review = int(terms.items.review.max())
    first = start - min(panel.length - start, start // 2) // review * review
    options = np.arange(0.8, 3.01, 0.1) if first < start else np.array([1.5])
    world, losses = _world(panel, panel.sales, terms, first, start, seed), []
    recents = [_recent(panel, cut) for cut in range(first, start, world.step)]
    for times in options:
        play = PolicyRun(world)
        for moment, recent in enumerate(recents):
            play.turn(moment, partial(days_of_cover, recent=recent, times=times))
        losses.append(play.record().select(summary()).row(0, named=True) if recents else {})
    wanted = terms.items.service_level[terms.items.service_level == terms.items.service_level]
    if len(wanted):
        best = next((n for n, one in enumerate(losses) if (one.get("service_level") or 0) >= wanted.mean()), -1)
    else:
        best = int(np.argmin([one.get("cost") or 0 for one in losses]))
    text = f"The days-of-cover rule holds {options[best]:.1f} times lead time and review, which did best before."
    notes.append(Note("replay", text, "--cover"))
    return float(options[best])


def _result(read: Sales, plays: dict[tuple[str, float | None], PolicyRun], start: int) -> ReplayResult:
    ours, panel = plays[OURS, None], read.panel
    series = ours.world.position.items.series
    played = {key: play.record() for key, play in plays.items()}
    own = played[OURS, None]
    check_unused(panel.keys, ["policy", "setting", *own.columns, *own.select(summary()).columns])
    records = [
        record.with_columns(*panel.rows(series), policy=pl.lit(name), setting=pl.lit(setting, pl.Float64))
        for (name, setting), record in played.items()
    ]
    moment, item = np.nonzero(ours.world.placing)
    arrived = panel.calendar.dates(start + ours.world.arrives[moment, item])
    orders = panel.rows(
        series[item], start + moment * ours.world.step, order=ours.orders[moment, item], arrived=arrived
    )
    return ReplayResult(read, pl.concat(records), orders)
