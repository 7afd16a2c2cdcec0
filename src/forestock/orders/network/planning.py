"""The orders of whole trees. Asking goes from the stores upwards, and shipping from the top downwards."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from itertools import pairwise

import numpy as np

from forestock.arrays import Floats, Ints, in_parallel
from forestock.demand.distribution import Forecast
from forestock.orders.arrivals import SAMPLES, draw_cycles, due_today
from forestock.orders.batches import joined, simulate_in_batches
from forestock.orders.costs import Costs, find_costs
from forestock.orders.figures import Figures, find_figures
from forestock.orders.items import Columns, Position
from forestock.orders.network.claims import Claims, find_claims, on_equal_footing, share_stock
from forestock.orders.network.draws import play_draws
from forestock.orders.network.hold_back import most_to_send
from forestock.orders.network.lots import life_on_arrival, with_time_to_travel
from forestock.orders.network.reach import periods_of_trees
from forestock.orders.network.stores import Stores, joint_paths
from forestock.orders.network.tree import is_cross_dock, layers, roots, with_counters, with_echelon_terms
from forestock.orders.network.warehouse import WarehouseSimulation
from forestock.orders.policy import CROSS_DOCK, HELD_BACK, WAREHOUSE_SHORT, Choice, choose
from forestock.orders.shared import CostSteps, find_cost_steps
from forestock.orders.simulation import Deliveries, Demand, StockSimulation, find_supply

CELLS = 2_500_000  # periods by items by samples in one batch of trees


@dataclass(frozen=True)
class Network:
    """Whole trees. Every table has a row for each item; those of the warehouses are filled in as they ask."""

    position: Position  # on its real terms, with counters
    echelon: Position
    forecast: Forecast
    life: Ints
    choice: Choice
    claims: Claims

    def between(self, rows: slice) -> Network:
        return replace(
            self,
            position=self.position.between(rows),
            echelon=self.echelon.between(rows),
            life=self.life[rows],
            choice=self.choice.take(np.r_[rows]),
            claims=self.claims.take(np.r_[rows]),
        )


@dataclass(frozen=True)
class Layer:
    """The warehouses at one depth, and their stores."""

    warehouses: Ints  # their items
    rows: Ints  # the stores'
    stores: Stores
    most: Floats  # that each store may be sent today
    simulation: WarehouseSimulation
    costs: Costs


def weigh_network(position: Position, forecast: Forecast, upwards: bool) -> tuple[Choice, CostSteps]:
    """What each item asks for, and what other purchases would cost. The steps of what is drawn are all 0."""

    def weigh(network: Network, layers: list[Layer], _: Ints) -> tuple[Choice, CostSteps]:
        top = layers[0]
        bought = find_cost_steps(top.simulation, top.costs, network.choice.take(top.warehouses), upwards)
        steps = CostSteps(*np.zeros((2, len(network.life), bought.order.shape[1])))
        _put(steps, top.warehouses, bought)
        return network.choice, steps

    results, rows = _in_batches(_ask_in_stores(position, forecast), weigh)
    choices, steps = zip(*results, strict=True)
    without_counters = slice(len(position.items))
    return joined(choices, rows).take(without_counters), joined(steps, rows).take(without_counters)


def decide_network(
    position: Position, forecast: Forecast, purchases: Choice | None, explains: bool, given: Floats | None = None
) -> tuple[Choice, Figures | None]:
    """`purchases` settles the orders of the items that are bought. `given` has an order for every item."""

    def decide(network: Network, layers: list[Layer], rows: Ints) -> tuple[Choice, _Explained | None]:
        if purchases is not None:
            _put(network.choice, layers[0].warehouses, purchases.take(rows[layers[0].warehouses]))
        _ship(network, layers)
        if given is not None:
            is_real = rows < len(given)  # a counter is not
            network.choice.order[is_real] = given[rows[is_real]]
        return network.choice, _explain_warehouses(network, layers) if explains else None

    network = _ask_in_stores(position, forecast)
    results, rows = _in_batches(network, decide)
    choice = joined([choice for choice, _ in results], rows)
    without_counters = slice(len(position.items))
    if not explains:
        return choice.take(without_counters), None

    parts = [(part, items) for (_, part), items in zip(results, rows, strict=True) if part is not None]
    deliveries = joined([part.deliveries for part, _ in parts], rows)
    stores = np.flatnonzero(~network.position.items.is_warehouse)
    of_stores = simulate_in_batches(
        network.position.take(stores),
        forecast,
        lambda simulation, batch: find_figures(simulation, choice.order[stores[batch]]),
        deliveries.take(stores),
    ).join(lambda figures: figures)
    tables = [of_stores, *(part.figures for part, _ in parts)]
    figures = joined(tables, [stores, *(items[part.warehouses] for part, items in parts)])
    figures = figures.take(without_counters)
    too_old_to_send = position.items.on_hand.clip(0) - network.position.items.on_hand[without_counters].clip(0)
    return choice.take(without_counters), replace(figures, waste=figures.waste + too_old_to_send)


def simulate_warehouse(position: Position, forecast: Forecast, item: int) -> tuple[StockSimulation, int]:
    """The simulation that has this warehouse of a single tree, and its row in that."""

    def find(_: Network, layers: list[Layer], rows: Ints) -> tuple[StockSimulation, int]:
        layer = next(layer for layer in layers if item in rows[layer.warehouses])
        return layer.simulation, rows[layer.warehouses].tolist().index(item)

    return _in_batches(_ask_in_stores(position, forecast), find)[0][0]


def _ask_in_stores(position: Position, forecast: Forecast) -> Network:
    """The stores that sell ask first, each by itself."""
    position = with_counters(position)
    life = life_on_arrival(position, forecast.mean.mean(1)[position.items.series])
    position = with_time_to_travel(position)
    life = np.minimum(life, position.items.shelf_life)
    echelon = with_echelon_terms(position)
    is_store = ~position.items.is_warehouse
    stores = echelon.take(np.flatnonzero(is_store))
    deliveries = replace(Deliveries.as_ordered(stores), life=life[is_store])
    asked = simulate_in_batches(stores, forecast, lambda one, _: _ask(one, find_costs(one)), deliveries)
    row = (is_store.cumsum() - 1).clip(0)  # until they ask, the warehouses have any store's
    choice = asked.join(lambda result: result[0]).take(row)
    return Network(position, echelon, forecast, life, choice, asked.join(lambda result: result[1]).take(row))


def _ask(simulation: StockSimulation, costs: Costs) -> tuple[Choice, Claims]:
    return choose(simulation, costs), find_claims(simulation, costs)


def _in_batches[Result](
    network: Network, work: Callable[[Network, list[Layer], Ints], Result]
) -> tuple[list[Result], list[Ints]]:
    """`work` is given some trees once all their warehouses have asked, their layers from the top, and their items."""
    periods = periods_of_trees(network.position)
    root = roots(network.position.items.source)
    # The trees of a batch look equally far ahead, so that a tree's samples do not depend on the others.
    rows: Ints = np.lexsort((root, *periods.T))
    in_order = replace(
        network,
        position=network.position.take(rows),
        echelon=network.echelon.take(rows),
        life=network.life[rows],
        choice=network.choice.take(rows),
        claims=network.claims.take(rows),
    )
    periods = periods[rows]
    first_of_trees = np.flatnonzero(np.diff(root[rows], prepend=-1))
    cells_before = (periods.max(1) * SAMPLES).cumsum()[first_of_trees]
    is_cut = np.diff(np.column_stack([cells_before // CELLS, periods[first_of_trees]]), axis=0, prepend=-1).any(1)
    batches = [slice(start, stop) for start, stop in pairwise([*first_of_trees[is_cut].tolist(), len(rows)])]

    def plan(batch: slice) -> Result:
        trees = in_order.between(batch)
        return work(trees, _ask_in_warehouses(trees, periods[batch.start].tolist()), rows[batch])

    return in_parallel(plan, batches), [rows[batch] for batch in batches]


def _ask_in_warehouses(network: Network, periods: list[int]) -> list[Layer]:
    """`periods` has those of each depth."""
    source = network.position.items.source
    done: list[Layer] = []
    for depth, rows in reversed(list(enumerate(layers(source)))[1:]):
        rows = rows[np.argsort(source[rows], kind="stable")]
        warehouses, warehouse = np.unique(source[rows], return_inverse=True)
        stores, demand = _gather_stores(network, rows, warehouse, periods[depth], done[0] if done else None)

        own = network.echelon.take(warehouses)
        cycle = draw_cycles(own)
        supply = find_supply(own, periods[depth - 1])
        passes_all_on = is_cross_dock(network.position.items)[warehouses]
        most = most_to_send(stores, supply, np.where(passes_all_on, 0, np.median(cycle.arrives, 1).astype(int)))
        # What comes at once is not known yet, so for now it is as much as is asked.
        _send(network, warehouses, rows, stores, most, np.full(len(warehouses), np.inf))

        choice = network.choice
        draws = play_draws(stores, supply, cycle, choice.asked[rows], choice.order[rows])
        deliveries = replace(Deliveries.as_ordered(own), life=network.life[warehouses])
        simulation = WarehouseSimulation(own, deliveries, stores, demand, draws)
        costs = find_costs(simulation)
        asked, claims = _ask(simulation, costs)
        _put(network.choice, warehouses, asked)
        _put(network.claims, warehouses, claims)
        done.insert(0, Layer(warehouses, rows, stores, most, simulation, costs))
    return done


def _gather_stores(
    network: Network, rows: Ints, warehouse: Ints, periods: int, below: Layer | None
) -> tuple[Stores, Demand]:
    """A layer's stores. Those that are warehouses themselves have their demand from the layer `below`."""
    position = network.echelon.take(rows)
    items = position.items
    forecast = network.forecast.take(items.series)
    place_in_tree = rows - _first_of_tree(network.position)[rows]
    paths = joint_paths(forecast, periods, place_in_tree, position.correlation)
    demand = Demand(paths, forecast.mean, forecast.lasting + forecast.fading)
    buffer = np.zeros((len(rows), 1 if below is None else SAMPLES), np.float32)
    most_owed = np.zeros(len(rows))
    if below is not None:
        inner = np.argsort(rows)[np.searchsorted(np.sort(rows), below.warehouses)]
        demand.paths[:, inner] = below.simulation.demand
        demand.mean[inner] = below.simulation.mean_demand
        demand.persisting[inner] = below.simulation.persisting
        buffer[inner] = below.simulation.draws.buffer
        most_owed[inner] = below.simulation.draws.most_asked
    claims = on_equal_footing(network.claims.take(rows), items, warehouse)
    return Stores(position, warehouse, demand.paths, claims, network.life[rows], buffer, most_owed), demand


def _first_of_tree(position: Position) -> Ints:
    """For each item. A tree's items lie side by side."""
    is_first = np.diff(roots(position.items.source), prepend=-1) != 0
    return np.asarray(np.flatnonzero(is_first)[is_first.cumsum() - 1])


def _stock_to_send(warehouses: Position, stores: Stores, ordered: Floats) -> Floats:
    comes_at_once = draw_cycles(warehouses).arrives.max(1) == 0
    stock = warehouses.items.on_hand + due_today(warehouses) + np.where(comes_at_once, ordered, 0)
    return np.asarray((stock - stores.by_warehouse(stores.sent_before)).clip(0))


def _send(network: Network, warehouses: Ints, rows: Ints, stores: Stores, most: Floats, ordered: Floats) -> None:
    """Sets the stores' orders to what they are sent. `ordered` is the warehouses' own order today."""
    items = stores.position.items
    stock = _stock_to_send(network.position.take(warehouses), stores, ordered)
    choice = network.choice.take(rows)
    allowed = np.minimum(choice.asked, most)
    sent = share_stock(stores.claims, items, stores.warehouse, stock, np.zeros(len(rows)), allowed)
    is_pushed = (is_cross_dock(network.position.items)[warehouses] & np.isfinite(stock))[stores.warehouse]
    if is_pushed.any():
        sent = share_stock(stores.claims, items, stores.warehouse, stock, sent, np.where(is_pushed, choice.most, sent))
    network.choice.order[rows] = sent


def _ship(network: Network, layers: list[Layer]) -> None:
    """Once a warehouse's own order is known, so is all that it can send today."""
    choice = network.choice
    for layer in layers:
        if (layer.simulation.cycle.arrives.max(1) == 0).any():
            _send(network, layer.warehouses, layer.rows, layer.stores, layer.most, choice.order[layer.warehouses])
        own = choice.take(layer.rows)
        items = layer.stores.position.items
        half_pack = items.pack_size / 2
        stock = _stock_to_send(network.position.take(layer.warehouses), layer.stores, choice.order[layer.warehouses])
        left = (stock - layer.stores.by_warehouse(own.order))[layer.stores.warehouse]
        why_less = np.where(
            left >= np.where(own.order > 0, items.pack_size, items.min_order), HELD_BACK, WAREHOUSE_SHORT
        )
        bound = np.where(own.order < own.asked - half_pack, why_less, own.bound)
        choice.bound[layer.rows] = np.where(own.order > own.asked + half_pack, CROSS_DOCK, bound)


@dataclass(frozen=True)
class _Explained:
    warehouses: Ints
    figures: Figures  # of those
    deliveries: Deliveries  # of all items


def _explain_warehouses(network: Network, layers: list[Layer]) -> _Explained:
    """From the top, since a warehouse that is short leaves those below it short."""
    missed = np.zeros((len(network.life), SAMPLES), np.int16)
    figures = []
    for layer in layers:
        order = network.choice.order[layer.warehouses]
        simulation = layer.simulation
        real = network.position.take(layer.warehouses).items
        simulation.delayed(
            replace(real, shortage_cost=simulation.position.items.shortage_cost), missed[layer.warehouses]
        )
        figures.append(find_figures(simulation, order))
        missed[layer.rows] = simulation.missed_orders(order, layer.stores)
    warehouses = [layer.warehouses for layer in layers]
    return _Explained(
        np.sort(np.concatenate(warehouses)), joined(figures, warehouses), Deliveries(network.life, missed)
    )


def _put[Table: Columns](table: Table, rows: Ints, part: Table) -> None:
    """Overwrites these rows."""
    for column in fields(table):
        getattr(table, column.name)[rows] = getattr(part, column.name)
