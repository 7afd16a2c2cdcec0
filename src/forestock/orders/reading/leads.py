"""Lead times in periods: fixed, or learned for each supplier and location from a shipment log."""

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints
from forestock.messages import Note, count, some
from forestock.orders.arrivals import SAMPLES
from forestock.orders.reading.columns import listed, place_in
from forestock.orders.reading.stock import Stock
from forestock.orders.settings import MAX_PERIODS, OrderSettings
from forestock.tables import roles
from forestock.tables.calendar import Calendar


def lanes_of(
    stock: Stock, labels: pl.DataFrame, today: Calendar, settings: OrderSettings, notes: list[Note]
) -> tuple[Floats, Ints, Bools]:
    """The chance of each lead time or a shorter one on each lane, each item's lane, and whose supplier is unknown."""
    learn = np.isnan(stock.lead_time)
    fixed, place = np.unique(np.ceil(stock.lead_time[~learn] - 1e-9), return_inverse=True)
    lane, unknown = np.zeros(len(learn), int), np.zeros(len(learn), bool)
    learned: Floats = np.zeros((0, 1))
    lane[~learn] = place
    if learn.any():
        places = [labels[name] for name in roles.having(labels.columns, "location")[:1]]
        asked = pl.DataFrame([stock.supplier.alias("origin"), *(one.alias("destination") for one in places)])
        learned, own, unknown[learn] = _learned(asked.filter(learn), today, settings, notes)
        lane[learn] = len(fixed) + own
    if settings.shipments is not None and not learn.all():
        text = f"{count(int((~learn).sum()), 'item')} with a given lead time, which overrides the shipment log."
        notes.append(Note("lead times", text, "--lead-time"))
    if (unknown := unknown & stock.listed).any():
        names = some(stock.supplier.filter(unknown).drop_nulls().unique().sort()) or listed(labels, unknown)
        items = count(int(unknown.sum()), "item")
        text = f"{items} without a supplier that the log knows, given the lead times of all suppliers: {names}."
        notes.append(Note("unknown supplier", text, "--shipments"))
    periods = np.arange(max(fixed.max(initial=0) + 1, learned.shape[1]))
    learned = np.pad(learned, ((0, 0), (0, len(periods) - learned.shape[1])), constant_values=1)
    return np.vstack([periods >= fixed[:, None], learned]), lane, unknown


def _learned(
    asked: pl.DataFrame, today: Calendar, settings: OrderSettings, notes: list[Note]
) -> tuple[Floats, Ints, Bools]:
    from forestock.transit.lead_times import learn_lead_times

    times = learn_lead_times(settings.shipments, settings.dialect, notes, today.starts(0).astype("M8[us]").item())
    for name, seen in (("origin", times.origins), ("destination", times.destinations)):
        if name in asked.columns:  # as the log spells them
            known, ours = pl.DataFrame({name: sorted(seen)}, {name: pl.String}), asked[name].fill_null("").unique()
            twin = pl.Series(place_in(known, ours.to_frame())).replace(-1, None)
            asked = asked.with_columns(pl.col(name).fill_null("").replace_strict(ours, known[name].gather(twin)))
    unknown = asked["origin"].is_null().to_numpy()
    lanes = asked.fill_null("").with_row_index("item").group_by(asked.columns, maintain_order=True).agg("item")
    lane = np.empty(len(asked), int)
    lane[lanes["item"].explode().to_numpy()] = np.repeat(np.arange(len(lanes)), lanes["item"].list.len())
    # What comes during a period is on the shelf when the next one starts.
    minutes = (today.starts(np.arange(MAX_PERIODS + 1)) - today.starts(0)).astype("m8[m]").astype(float)
    minutes = minutes[: np.searchsorted(minutes, times.longest) + 1]
    chances = np.asarray(times.cdf(lanes["origin"], lanes.get_column("destination", default=None), minutes), float)
    chances = np.maximum.accumulate(chances.clip(0, 1), 1)
    chances[chances > 1 - 2 / SAMPLES] = 1  # the far tail would stretch the horizon, and change no order
    chances[:, -1] = 1
    return chances[:, : (chances < 1).sum(1).max() + 1], lane, unknown
