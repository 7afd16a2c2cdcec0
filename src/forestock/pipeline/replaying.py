"""A replay: the fitting, forecasting and planning stages at each past order date, beside two rules."""

from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter

import numpy as np
import polars as pl

from forestock.arrays import Floats, Ints
from forestock.demand import outlook
from forestock.demand.backtest import sees_ahead
from forestock.demand.choice import ModelChoice
from forestock.demand.distribution import Forecast
from forestock.demand.panel import Panel
from forestock.messages import InputError, Note, Text, check_unused, count, span
from forestock.options.orders import ReplayOptions
from forestock.orders.arrivals import periods_to_cover
from forestock.orders.items import NO_LOTS, NO_ORDERS, Position
from forestock.orders.plan import note_network
from forestock.orders.planning import horizon_for, periods_needed
from forestock.orders.playing import Policy, PolicyRun, from_the_stores_up
from forestock.orders.reading import OrderInputs
from forestock.orders.reading.leads import fills_of, lanes_of
from forestock.orders.replay import record, summary
from forestock.orders.rules import days_of_cover, safety_stock
from forestock.orders.settings import OrderSettings
from forestock.orders.transfers import Transfers
from forestock.pipeline.choosing import choose_orders
from forestock.pipeline.fitting import Fit, fit_models
from forestock.pipeline.history import Cleaner
from forestock.pipeline.past import Past, past_script, read_past, tune_cover
from forestock.pipeline.planning import correlation_before, read_stock_and_orders
from forestock.pipeline.reading import Pipeline
from forestock.pipeline.result import Result
from forestock.pipeline.settings import ModelSettings
from forestock.pipeline.split import SplitForecast
from forestock.pipeline.transferring import choose_transfers
from forestock.scale.kept import Kept
from forestock.scale.workers import Stage, Workers
from forestock.tables.limits import check_size

OURS = "forestock"
COVER = "days of cover"
SAFETY = "safety stock"
SERVICE_LEVELS = (0.7, 0.85, 0.95, 0.99)  # at which each policy is also played, to draw service against stock
COVER_MULTIPLES = (0.7, 0.85, 1.2, 1.6)  # the same for the rule that has no service level
# Each policy, with the setting that it is played at. None is the one that was asked for.
PLAYED: tuple[tuple[str, float | None], ...] = (
    *((policy, None) for policy in (OURS, COVER, SAFETY)),
    *((COVER, multiple) for multiple in COVER_MULTIPLES),
    *((policy, level) for policy in (OURS, SAFETY) for level in SERVICE_LEVELS),
)
BYTES_PER_PLAYED_CELL = 20 * len(PLAYED)  # for each item and period


@dataclass(frozen=True)
class ReplaySettings:
    model: ModelChoice
    orders: OrderSettings
    rounds: int | None

    @staticmethod
    def of(options: ReplayOptions) -> ReplaySettings:
        return ReplaySettings(ModelSettings.of(options).choice, OrderSettings.of(options), options.get("rounds"))


@dataclass(frozen=True)
class ReplayResult(Result):
    name: str  # of the sales
    notes: list[Note]
    keys: tuple[str, ...]
    records: pl.DataFrame  # a row for each policy, setting and item; the setting is null for the one asked for
    orders: pl.DataFrame  # forestock's: the keys, date, order and arrived

    @property
    def table(self) -> pl.DataFrame:
        """A row for each policy."""
        return self.records.filter(pl.col("setting").is_null()).group_by("policy", maintain_order=True).agg(summary())

    def items(self) -> pl.DataFrame:
        """The same for each item, with its demand."""
        asked = self.records.filter(pl.col("setting").is_null())
        return asked.group_by("policy", *self.keys, maintain_order=True).agg(pl.sum("demand"), *summary())

    def tiers(self) -> pl.DataFrame:
        """Where each policy kept its stock: in the stores, or in the warehouses."""
        asked = self.records.filter(pl.col("setting").is_null())
        return asked.group_by("policy", "tier", maintain_order=True).agg(summary())

    def curves(self) -> pl.DataFrame:
        """Each policy at several settings, from the least stock to the most."""
        return self.records.group_by("policy", "setting", maintain_order=True).agg(summary()).sort("stock")

    def __repr__(self) -> str:
        return "\n".join([*map(str, self.notes), repr(self.table)])


def replay_orders(pipeline: Pipeline, settings: ReplaySettings) -> ReplayResult:
    outline = pipeline.outline
    inputs = read_stock_and_orders(pipeline, settings.orders)
    listed = np.flatnonzero(inputs.stock.listed | inputs.position.items.is_warehouse)
    terms = inputs.position.take(listed)
    pipeline.notes += note_network(inputs)
    past = _past_to_replay(pipeline, terms, settings.rounds)
    items = terms.items.completed(past.whole_units, past.level, past.prices)
    terms = replace(
        terms, items=items, lots=NO_LOTS, open=NO_ORDERS, correlation=correlation_before(pipeline, past.start)
    )
    seed = settings.model.seed
    real = lanes_of(inputs.stock, inputs.stock.labels, outline.calendar.moved(outline.length), settings.orders, [])
    script = past_script(
        past,
        terms,
        past.demand,
        past.start,
        outline.length,
        seed,
        lambda period: real.in_hindsight(period + past.start - outline.length),
    )

    lanes = _lanes_at(past.start, outline, inputs, settings.orders)
    cover = settings.orders.term("cover", pipeline.every)
    multiple = tune_cover(past, replace(terms, lanes=lanes), seed, pipeline.notes) if np.isnan(cover) else 1.0
    runs = {played: PolicyRun(script) for played in PLAYED}
    whole_history = pipeline.cut(horizon_for(terms))
    refit_every = max(outline.grain.week, int(terms.items.review.max()))  # as a weekly job would
    may_transfer = not np.isnan(items.transfer_cost).all()
    fit = None
    fitted_at = past.start
    for moment, cutoff in enumerate(range(past.start, outline.length, script.step)):
        stage = Stage("Playing", moment / len(script.periods), moment / len(script.periods))
        cut = replace(whole_history, cutoff=cutoff, series="started")
        is_ordering = script.is_placing(cutoff - past.start).any()
        if fit is None or (is_ordering and cutoff - fitted_at >= refit_every):
            lanes = _lanes_at(cutoff, outline, inputs, settings.orders) if moment else lanes
            fill = fills_of(inputs.stock, outline.calendar.moved(cutoff), settings.orders, [])[listed]
            for run in runs.values():
                run.fill = fill
            (fit,) = fit_models(pipeline, [(settings.model, cut)], stage)
            fitted_at = cutoff
        tasks = [partial(_forecast_partition, one, replace(fit, cut=cut)) for one in pipeline.partitions]
        parts = pipeline.workers.run(stage, tasks if is_ordering else [])
        recent = past.recent(cutoff)
        for (name, setting), run in runs.items():
            if name == OURS:
                ours = _Ours(pipeline.workers, stage, parts, pipeline.rows, setting)
                run.turn(moment, ours.orders, lanes, ours.transfers if may_transfer else None)
                continue
            rules: dict[str, Policy] = {
                COVER: partial(
                    days_of_cover,
                    recent=recent,
                    times=multiple * (setting or 1),
                    cover=None if np.isnan(cover) else cover,
                ),
                SAFETY: partial(safety_stock, recent=recent, service=setting),
            }
            run.turn(moment, from_the_stores_up(rules[name]), lanes)
        pipeline.workers.discard(parts)
    labels = inputs.stock.labels[listed] if outline.keys else outline.series
    return _result(pipeline, runs, past.start, labels)


def _past_to_replay(pipeline: Pipeline, terms: Position, rounds: int | None) -> Past:
    """By default, at least half of the history stays before the first order."""
    outline = pipeline.outline
    review = int(terms.items.review.max())
    second_delivery = int(periods_to_cover(terms)[terms.items.sells].max())
    fewest = second_delivery // review + 1  # so that the first order is seen through
    fewest_for_warehouses = int(np.ceil(periods_needed(terms).max() / review)) + 1
    rounds = min(max(12, 3 * fewest_for_warehouses), outline.length // 2 // review) if rounds is None else rounds
    start = outline.length - rounds * review
    past = None
    if rounds >= fewest and start >= 2:
        check_size(len(terms.items), rounds * review, bytes_per_cell=BYTES_PER_PLAYED_CELL)
        past = read_past(pipeline, start)
    if past is None or not (past.first[terms.items.series] < start).any():
        cause = Text(
            "{rounds} cannot be played on {history} of sales, when the second delivery takes {cycle}.",
            rounds=count(rounds, "round"),
            history=span(outline.length, pipeline.every),
            cycle=span(second_delivery, pipeline.every),
        )
        raise InputError(
            cause, Text("Give --rounds at least {fewest}, and sales from before the first of them.", fewest=fewest)
        )
    if sees_ahead(outline, start):
        raise InputError(
            Text("The vectors' graph saw transactions up to {date}, after the first order.", date=outline.graph_until),
            Text("Build it with an earlier --until and embed it again, or use fewer --rounds."),
        )
    message = Text(
        "{rounds} from {date}, each item counted from its first delivery.",
        rounds=count(rounds, "round"),
        date=outline.calendar.show(start),
    )
    pipeline.notes.append(Note("replay", message, "--rounds"))
    return past


def _lanes_at(cutoff: int, outline: Panel, inputs: OrderInputs, settings: OrderSettings) -> Floats:
    """The lead times as they were known then."""
    return lanes_of(inputs.stock, inputs.stock.labels, outline.calendar.moved(cutoff), settings, []).chances


@dataclass(frozen=True)
class _PastForecast:
    forecast: Forecast
    series: Ints  # of the partition, that had started


def _forecast_partition(partition: Kept[Cleaner], fit: Fit) -> _PastForecast:
    history = partition.open().history(fit.cut)
    return _PastForecast(outlook.forecast(fit.fitted.open(), history.panel), history.series)


@dataclass(frozen=True)
class _Ours:
    """forestock's policy at one moment."""

    workers: Workers
    stage: Stage
    parts: list[Kept[_PastForecast]]
    rows: list[Ints]
    service_level: float | None

    def orders(self, position: Position) -> Floats:
        return choose_orders(self.workers, *self._with_forecast(position), self.stage).order

    def transfers(self, position: Position) -> Transfers:
        return choose_transfers(self.workers, *self._with_forecast(position), self.stage)

    def _with_forecast(self, position: Position) -> tuple[Position, SplitForecast]:
        """The forecast has only the series that had started."""
        started = [series[part.open().series] for part, series in zip(self.parts, self.rows, strict=True)]
        all_started = np.sort(np.concatenate(started))
        places = [np.searchsorted(all_started, series) for series in started]
        forecast = SplitForecast([part.then(attrgetter("forecast")) for part in self.parts], places)
        items = position.items
        series = np.searchsorted(all_started, items.series).clip(None, len(all_started) - 1)
        position = position.with_items(series=series, sells=items.sells & (all_started[series] == items.series))
        if self.service_level:
            position = position.with_items(service_level=np.full(len(items), self.service_level))
        return position, forecast


def _result(
    pipeline: Pipeline, runs: dict[tuple[str, float | None], PolicyRun], start: int, labels: pl.DataFrame
) -> ReplayResult:
    """`labels` are the keys of each item."""
    outline = replace(pipeline.outline, series=labels)
    ours = runs[OURS, None]
    script = ours.script
    items = script.position.items
    records = {played: record(run) for played, run in runs.items()}
    columns = records[OURS, None]
    check_unused(outline.keys, ["policy", "setting", "tier", *columns.columns, *columns.select(summary()).columns])
    tier = pl.Series("tier", np.where(items.is_warehouse, "warehouses", "stores"))
    keys = outline.rows(np.arange(len(items)))
    labelled = [
        table.with_columns(*keys, tier, policy=pl.lit(policy), setting=pl.lit(setting, pl.Float64))
        for (policy, setting), table in records.items()
    ]
    moment, item = np.nonzero(script.placing)
    arrived = outline.calendar.dates(start + script.arrives[moment, item])
    orders = outline.rows(item, start + script.periods[moment], order=ours.orders[moment, item], arrived=arrived)
    return ReplayResult(pipeline.name, pipeline.notes, outline.keys, pl.concat(labelled), orders)
