"""Lead times in periods: fixed, or learned for each supplier and location from a shipment log.

Items with the same distribution of lead times share a lane.
"""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints
from forestock.messages import Note, Text, count, some
from forestock.orders.arrivals import SAMPLES
from forestock.orders.fills import mean_shares
from forestock.orders.reading.columns import listed
from forestock.orders.reading.fill_rates import learn_fills, product_columns, quantity_columns
from forestock.orders.reading.keyed import find_labels
from forestock.orders.reading.stock import Stock
from forestock.orders.settings import MAX_PERIODS, OrderSettings
from forestock.tables import Table, read_table, roles
from forestock.tables.calendar import Calendar

if TYPE_CHECKING:  # it imports LightGBM, which fixed lead times do not need
    from forestock.transit.lead_times import LeadTimes

UNKNOWN_SUPPLIER = "unknown supplier"
SLOWER = "lead time rose"
QUICKER = "lead time fell"
PLAINLY_SHORT = 0.97  # of what is ordered, on average
FAR_TAIL = 2 / SAMPLES  # lead times this rare would stretch the horizon, and change no order


class Lanes(NamedTuple):
    chances: Floats  # as `Position.lanes`
    lane: Ints  # of each item
    warnings: dict[str, Bools]  # for each that a plan's line may carry, the items that have it
    in_hindsight: Callable[[int], Floats]  # the `chances` that an order really had, so many periods from today


def lanes_of(stock: Stock, labels: pl.DataFrame, today: Calendar, settings: OrderSettings, notes: list[Note]) -> Lanes:
    """The lanes of the fixed lead times come first, and then the learned ones."""
    is_learned = np.isnan(stock.lead_time)
    lane = np.zeros(len(is_learned), int)
    warnings = {name: np.zeros(len(is_learned), bool) for name in (UNKNOWN_SUPPLIER, SLOWER, QUICKER)}

    in_whole_periods = np.ceil(stock.lead_time[~is_learned] - 1e-9)
    fixed_times, fixed_lane = np.unique(in_whole_periods, return_inverse=True)
    lane[~is_learned] = fixed_lane

    learned = None
    if is_learned.any():
        destinations = [labels[key].alias("destination") for key in roles.having(labels.columns, "location")[:1]]
        routes = pl.DataFrame([stock.supplier.alias("origin"), *destinations]).filter(is_learned)
        learned = _learn_lanes(routes, labels, today, settings, notes)
        lane[is_learned] = len(fixed_times) + learned.lane
        for name, applies in learned.warnings.items():
            warnings[name][is_learned] = applies & stock.listed[is_learned]

    if settings.shipments is not None and not is_learned.all():
        items = count((~is_learned).sum(), "item")
        text = Text("{items} with a given lead time, which overrides the shipment log.", items=items)
        notes.append(Note("lead times", text, "--lead-time"))
    has_unknown_supplier = warnings[UNKNOWN_SUPPLIER]
    if has_unknown_supplier.any():
        suppliers = some(stock.supplier.filter(has_unknown_supplier).drop_nulls().unique().sort())
        text = Text(
            "{items} without a supplier that the log knows, given the lead times of all suppliers: {names}.",
            items=count(has_unknown_supplier.sum(), "item"),
            names=suppliers or listed(labels, has_unknown_supplier),
        )
        notes.append(Note("unknown supplier", text, "--shipments"))

    def with_fixed(learned_lanes: Floats) -> Floats:
        periods = np.arange(max(fixed_times.max(initial=0) + 1, learned_lanes.shape[1]))
        fixed_lanes = periods >= fixed_times[:, None]
        padded = np.pad(learned_lanes, ((0, 0), (0, len(periods) - learned_lanes.shape[1])), constant_values=1)
        return np.vstack([fixed_lanes, padded])

    chances = with_fixed(learned.chances if learned else np.zeros((0, 1)))
    return Lanes(
        chances, lane, warnings, lambda period: with_fixed(learned.in_hindsight(period)) if learned else chances
    )


def fills_of(stock: Stock, today: Calendar, settings: OrderSettings, notes: list[Note]) -> Floats:
    """`Items.fill`. Unlike its lead times, a supplier's short deliveries count beside a given lead time too."""
    if settings.shipments is None:
        return np.ones(len(stock.supplier))
    bought_from = stock.supplier.clone().scatter(np.flatnonzero(stock.items.is_drawn), None)  # a warehouse is simulated
    return learn_fills(_read_log(settings), stock.labels, bought_from, today, notes)


def fill_warnings(fill: Floats) -> dict[str, Bools]:
    return {"short deliveries": mean_shares(fill) < PLAINLY_SHORT}


def _read_log(settings: OrderSettings) -> Table:
    return read_table(settings.shipments, settings.dialect, "the shipment log")


def _learn_lanes(
    routes: pl.DataFrame, labels: pl.DataFrame, today: Calendar, settings: OrderSettings, notes: list[Note]
) -> Lanes:
    """As `lanes_of`, for items whose `routes` have an origin and perhaps a destination."""
    from forestock.transit.lead_times import learn_lead_times

    def start_of(period: int) -> datetime:
        start: datetime = today.starts(period).astype("M8[us]").item()
        return start

    log = _read_log(settings)
    for_fills = [*quantity_columns(log), *product_columns(log, labels).values()] if quantity_columns(log) else []
    lead_times = learn_lead_times(log, notes, start_of(0), for_fills)
    lanes = routes.fill_null("").with_row_index("item").group_by(routes.columns, maintain_order=True).agg("item")
    lane = np.empty(len(routes), int)
    lane[lanes["item"].explode().to_numpy()] = np.repeat(np.arange(len(lanes)), lanes["item"].list.len())
    # Only now, so that lanes have the same numbers whatever the log knew at the time.
    lanes = _spell_as_log(lanes, "origin", lead_times.origins)
    if "destination" in lanes.columns:
        lanes = _spell_as_log(lanes, "destination", lead_times.destinations)
    is_unknown = lanes["origin"].is_null().to_numpy()[lane]
    lanes = lanes.fill_null("")

    change = lead_times.change(lanes["origin"], lanes.get_column("destination", default=None))[lane]
    return Lanes(
        chances=_in_periods(lead_times, lanes, today),
        lane=lane,
        warnings={UNKNOWN_SUPPLIER: is_unknown, SLOWER: change > 0.5, QUICKER: change < -0.5},
        in_hindsight=lambda period: _in_periods(lead_times.in_hindsight(start_of(period)), lanes, today),
    )


def _in_periods(lead_times: LeadTimes, lanes: pl.DataFrame, today: Calendar) -> Floats:
    """Lanes by periods. What comes during a period is on the shelf when the next one starts."""
    minutes = (today.starts(np.arange(MAX_PERIODS + 1)) - today.starts(0)).astype("m8[m]").astype(float)
    minutes = minutes[: np.searchsorted(minutes, lead_times.longest) + 1]
    destinations = lanes.get_column("destination", default=None)
    chances = np.asarray(lead_times.cdf(lanes["origin"], destinations, minutes), float)
    chances = np.maximum.accumulate(chances.clip(0, 1), axis=1)
    chances[chances > 1 - FAR_TAIL] = 1
    chances[:, -1] = 1
    longest = (chances < 1).sum(1).max()
    return chances[:, : longest + 1]


def _spell_as_log(routes: pl.DataFrame, column: str, logged_places: Iterable[str]) -> pl.DataFrame:
    """With the places in this column spelt as the log spells them, and null for those that it lacks."""
    logged = pl.DataFrame({column: sorted(logged_places)}, {column: pl.String})
    ours = routes[column].fill_null("").unique()
    twin = pl.Series(find_labels(logged, ours.to_frame())).replace(-1, None)
    return routes.with_columns(pl.col(column).fill_null("").replace_strict(ours, logged[column].gather(twin)))
