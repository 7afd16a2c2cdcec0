"""Lead times in periods: fixed, or learned for each supplier and location from a shipment log.

Items with the same distribution of lead times share a lane.
"""

from collections.abc import Iterable

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints
from forestock.messages import Note, Text, count, some
from forestock.orders.arrivals import SAMPLES
from forestock.orders.reading.columns import listed
from forestock.orders.reading.keyed import find_labels
from forestock.orders.reading.stock import Stock
from forestock.orders.settings import MAX_PERIODS, OrderSettings
from forestock.tables import read_table, roles
from forestock.tables.calendar import Calendar

FAR_TAIL = 2 / SAMPLES  # lead times this rare would stretch the horizon, and change no order


def lanes_of(
    stock: Stock, labels: pl.DataFrame, today: Calendar, settings: OrderSettings, notes: list[Note]
) -> tuple[Floats, Ints, Bools]:
    """`Position.lanes`, each item's lane, and the items whose supplier the log does not know.

    The lanes of the fixed lead times come first, and then the learned ones.
    """
    is_learned = np.isnan(stock.lead_time)
    lane = np.zeros(len(is_learned), int)
    has_unknown_supplier = np.zeros(len(is_learned), bool)

    in_whole_periods = np.ceil(stock.lead_time[~is_learned] - 1e-9)
    fixed_times, fixed_lane = np.unique(in_whole_periods, return_inverse=True)
    lane[~is_learned] = fixed_lane

    learned_lanes: Floats = np.zeros((0, 1))
    if is_learned.any():
        destinations = [labels[key].alias("destination") for key in roles.having(labels.columns, "location")[:1]]
        routes = pl.DataFrame([stock.supplier.alias("origin"), *destinations]).filter(is_learned)
        learned_lanes, learned_lane, is_unknown = _learn_lanes(routes, today, settings, notes)
        lane[is_learned] = len(fixed_times) + learned_lane
        has_unknown_supplier[is_learned] = is_unknown & stock.listed[is_learned]

    if settings.shipments is not None and not is_learned.all():
        items = count((~is_learned).sum(), "item")
        text = Text("{items} with a given lead time, which overrides the shipment log.", items=items)
        notes.append(Note("lead times", text, "--lead-time"))
    if has_unknown_supplier.any():
        suppliers = some(stock.supplier.filter(has_unknown_supplier).drop_nulls().unique().sort())
        text = Text(
            "{items} without a supplier that the log knows, given the lead times of all suppliers: {names}.",
            items=count(has_unknown_supplier.sum(), "item"),
            names=suppliers or listed(labels, has_unknown_supplier),
        )
        notes.append(Note("unknown supplier", text, "--shipments"))

    periods = np.arange(max(fixed_times.max(initial=0) + 1, learned_lanes.shape[1]))
    fixed_lanes = periods >= fixed_times[:, None]
    learned_lanes = np.pad(learned_lanes, ((0, 0), (0, len(periods) - learned_lanes.shape[1])), constant_values=1)
    return np.vstack([fixed_lanes, learned_lanes]), lane, has_unknown_supplier


def _learn_lanes(
    routes: pl.DataFrame, today: Calendar, settings: OrderSettings, notes: list[Note]
) -> tuple[Floats, Ints, Bools]:
    """As `lanes_of`, for items whose `routes` have an origin and perhaps a destination."""
    from forestock.transit.lead_times import learn_lead_times

    now = today.starts(0).astype("M8[us]").item()
    lead_times = learn_lead_times(read_table(settings.shipments, settings.dialect, "the shipment log"), notes, now)
    routes = _spell_as_log(routes, "origin", lead_times.origins)
    if "destination" in routes.columns:
        routes = _spell_as_log(routes, "destination", lead_times.destinations)
    is_unknown = routes["origin"].is_null().to_numpy()

    lanes = routes.fill_null("").with_row_index("item").group_by(routes.columns, maintain_order=True).agg("item")
    lane = np.empty(len(routes), int)
    lane[lanes["item"].explode().to_numpy()] = np.repeat(np.arange(len(lanes)), lanes["item"].list.len())

    # What comes during a period is on the shelf when the next one starts.
    minutes = (today.starts(np.arange(MAX_PERIODS + 1)) - today.starts(0)).astype("m8[m]").astype(float)
    minutes = minutes[: np.searchsorted(minutes, lead_times.longest) + 1]
    destinations = lanes.get_column("destination", default=None)
    chances = np.asarray(lead_times.cdf(lanes["origin"], destinations, minutes), float)
    chances = np.maximum.accumulate(chances.clip(0, 1), axis=1)
    chances[chances > 1 - FAR_TAIL] = 1
    chances[:, -1] = 1
    longest = (chances < 1).sum(1).max()
    return chances[:, : longest + 1], lane, is_unknown


def _spell_as_log(routes: pl.DataFrame, column: str, logged_places: Iterable[str]) -> pl.DataFrame:
    """With the places in this column spelt as the log spells them, and null for those that it lacks."""
    logged = pl.DataFrame({column: sorted(logged_places)}, {column: pl.String})
    ours = routes[column].fill_null("").unique()
    twin = pl.Series(find_labels(logged, ours.to_frame())).replace(-1, None)
    return routes.with_columns(pl.col(column).fill_null("").replace_strict(ours, logged[column].gather(twin)))
