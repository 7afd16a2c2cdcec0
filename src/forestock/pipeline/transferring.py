"""The transfers between stores, which are found for each product after a first plan without them."""

from dataclasses import replace
from functools import partial

import numpy as np

from forestock.arrays import Floats, Ints
from forestock.orders.items import Position
from forestock.orders.transfers import NO_TRANSFERS, Transfers, find_transfers, may_transfer
from forestock.pipeline.choosing import PLANNING, Shelves, choose_and_explain, partitioned
from forestock.pipeline.split import SplitForecast
from forestock.scale.workers import Stage, Workers


def choose_transfers(
    workers: Workers, position: Position, forecast: SplitForecast, stage: Stage = PLANNING
) -> Transfers:
    """There are none unless some stores have a cost for them."""
    stores = may_transfer(position.items)
    if len(stores) < 2:
        return NO_TRANSFERS
    without = choose_and_explain(workers, position, forecast, stage)
    own = position.take(stores)
    _, first_of_product, product = np.unique(own.items.product, return_index=True, return_inverse=True)
    shelves, rows = partitioned(own, forecast, first_of_product[product])
    items = [stores[part] for part in rows]
    tasks = [
        partial(_find_transfers, one, without.choice.order[part], without.figures.following[part])
        for one, part in zip(shelves, items, strict=True)
    ]
    found = NO_TRANSFERS
    for kept, part in zip(workers.run(stage, tasks), items, strict=True):
        transfers = kept.open()
        found += replace(transfers, item=part[transfers.item], giver=part[transfers.giver])
    return found


def _find_transfers(shelves: Shelves, orders: Floats, next_delivery: Ints) -> Transfers:
    return find_transfers(*shelves.open(), orders, next_delivery)
