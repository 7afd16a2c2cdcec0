"""The end of the history, as a replay needs it for all series at once; and a rule's cover, tuned on the past."""

from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter

import numpy as np

from forestock.arrays import Bools, Floats, Ints, filled, mean
from forestock.demand.money import unit_prices
from forestock.demand.panel import Panel
from forestock.messages import Note, Text
from forestock.orders.items import Position
from forestock.orders.playing import LanesAt, PolicyRun, Script, from_the_stores_up
from forestock.orders.reading import weekdays_of
from forestock.orders.replay import record, summary
from forestock.orders.rules import Recent, days_of_cover, safety_stock
from forestock.pipeline.forecasting import average_prices
from forestock.pipeline.history import Cleaner, Cut
from forestock.pipeline.joining import join_arrays
from forestock.pipeline.reading import Pipeline
from forestock.scale.kept import Kept
from forestock.scale.workers import Stage

COVER_MULTIPLES = np.arange(0.8, 3.01, 0.1)  # of the lead time and review together, that are tried
UNTUNED_MULTIPLE = 1.5


@dataclass(frozen=True)
class _PartitionPast:
    sold: Floats
    demand: Floats
    first: Ints
    whole_units: Bools
    level: Floats
    prices: Floats | None
    notes: list[Note]


@dataclass(frozen=True)
class Past:
    """A row for each series. Periods are numbered as in the outline."""

    outline: Panel
    start: int  # of the replay
    since: int  # the period with which the two matrices begin
    sold: Floats  # as read
    demand: Floats  # without returns, and with what stock-outs hid
    first: Ints  # period with a figure
    whole_units: Bools
    level: Floats  # the mean before the start
    prices: Floats | None  # that each sold at then

    def recent(self, cutoff: int) -> Recent:
        """What a rule goes by."""
        begin = max(cutoff - self.outline.grain.block, 0)
        return Recent.of(self.sold[:, begin - self.since : cutoff - self.since])


def _tuning_length(outline: Panel, start: int) -> int:
    """As long as the replay, if the history has room."""
    return min(outline.length - start, start // 2)


def read_past(pipeline: Pipeline, start: int) -> Past:
    outline = pipeline.outline
    since = max(start - _tuning_length(outline, start) - outline.grain.block, 0)
    steps = pipeline.settings.steps & {"returns"}
    tasks = [partial(_read_partition, partition, steps, since, start) for partition in pipeline.partitions]
    kept = pipeline.workers.run(Stage("Reading", 0, 0), tasks)
    pipeline.add_notes(part.then(attrgetter("notes")) for part in kept)
    parts = [part.open() for part in kept]
    join = partial(join_arrays, rows=pipeline.rows)
    prices = None
    if any(part.prices is not None for part in parts):
        prices = join([np.full(1, np.nan) if part.prices is None else part.prices for part in parts])
    return Past(
        outline=outline,
        start=start,
        since=since,
        sold=join([part.sold for part in parts], allocate=pipeline.workers.allocate),
        demand=join([part.demand for part in parts], allocate=pipeline.workers.allocate),
        first=join([part.first for part in parts]),
        whole_units=join([part.whole_units for part in parts]),
        level=join([part.level for part in parts]),
        prices=prices,
    )


def _read_partition(partition: Kept[Cleaner], steps: frozenset[str], since: int, start: int) -> _PartitionPast:
    cleaner = partition.open()
    read = cleaner.sales.panel
    truth = cleaner.history(Cut(0, steps)).panel
    before = cleaner.history(Cut(1, frozenset(), start)).panel
    prices = unit_prices(before)
    return _PartitionPast(
        sold=read.sales[:, since:],
        demand=np.pad(truth.sales, ((0, 0), (read.length - truth.length, 0)))[:, since:],
        first=read.first,
        whole_units=truth.whole_units,
        level=mean(before.sales),
        prices=average_prices(prices[0]) if prices else None,
        notes=cleaner.sales.notes,
    )


def past_script(
    past: Past, terms: Position, sales: Floats, start: int, stop: int, seed: int, lanes_at: LanesAt | None = None
) -> Script:
    """`sales` is one of the past's matrices. A shelf starts with what the safety stock rule would have held."""
    items = replace(terms.items, on_hand=np.zeros(len(terms.items)))
    unconstrained = replace(items, supplier_minimum=np.zeros(len(items)), min_order=items.unit, pack_size=items.unit)
    on_hand = safety_stock(replace(terms, items=unconstrained, budget=np.inf), past.recent(start))
    weekdays = weekdays_of(past.outline.calendar.moved(start))
    position = replace(terms, items=replace(items, on_hand=on_hand), weekdays=weekdays)
    demand = filled(sales[items.series, start - past.since : stop - past.since]).clip(0).T.astype(np.float32)
    return Script.of(position, demand, past.first[items.series] + 1 - start, seed, lanes_at)


def tune_cover(past: Past, terms: Position, seed: int, notes: list[Note]) -> float:
    """The multiple of lead time and review with which the days-of-cover rule served best before the replay."""
    review = int(terms.items.review.max())
    begin = past.start - _tuning_length(past.outline, past.start) // review * review
    best = _best_multiple(past, terms, begin, seed) if begin < past.start else UNTUNED_MULTIPLE
    message = Text(
        "The days-of-cover rule holds {times:.1f} times lead time and review, which did best before.", times=best
    )
    notes.append(Note("replay", message, "--cover"))
    return best


def _best_multiple(past: Past, terms: Position, begin: int, seed: int) -> float:
    """The least that reaches the service level or, where only costs are given, the cheapest."""
    script = past_script(past, terms, past.sold, begin, past.start, seed)
    recents = [past.recent(cutoff) for cutoff in range(begin, past.start, script.step)]
    outcomes = []
    for multiple in COVER_MULTIPLES:
        run = PolicyRun(script)
        for moment, recent in enumerate(recents):
            run.turn(moment, from_the_stores_up(partial(days_of_cover, recent=recent, times=multiple)))
        outcomes.append(record(run).select(summary()).row(0, named=True))
    aims = terms.items.service_level[~np.isnan(terms.items.service_level)]
    if not len(aims):
        return float(COVER_MULTIPLES[np.argmin([outcome["cost"] or 0 for outcome in outcomes])])
    reaching = (number for number, outcome in enumerate(outcomes) if (outcome["service_level"] or 0) >= aims.mean())
    return float(COVER_MULTIPLES[next(reaching, -1)])
