"""The options of the ordering jobs. Those of `Terms` may also be columns of the stock or attributes, which win."""

from typing import Annotated, Any, TypedDict

from forestock.options import Choosing, Clustered, Duration, File, Fitting, Names


class Terms(TypedDict, total=False):
    """Costs and constraints, for every row that has no value of its own in the stock file"""

    lead_time: Annotated[Duration, "N", "periods, or such as 14d, from the order until it is on the shelf"]
    review: Annotated[Duration, "N", "periods, or such as 1w, until the next order"]
    holding_cost: Annotated[float, "X", "of a unit left at the end of a period"]
    shortage_cost: Annotated[float, "X", "of a unit lost, or with --backorders of a unit owed for a period"]
    service_level: Annotated[float, "P", "the share of order cycles without a stock-out, such as 0.95"]
    pack_size: Annotated[float, "X", "order in multiples of this"]
    min_order: Annotated[float, "X", "order nothing, or at least this"]
    capacity: Annotated[float, "X", "the most that the tank or shelf holds"]
    shelf_life: Annotated[Duration, "N", "periods, or such as 3mo, in which a delivery can be sold"]
    delivery_days: Annotated[Names, "MON,THU", "the weekdays on which deliveries come"]
    unit_cost: Annotated[float, "X", "what a unit costs to buy"]
    waste_cost: Annotated[float, "X", "of a unit that expires (default: its unit cost, or else its shortage cost)"]
    supplier_minimum: Annotated[float, "X", "the least that a supplier's orders may add up to, at unit cost"]
    payment_terms: Annotated[Duration, "N", "periods, or such as 30d, from a delivery until it is paid (default: 0)"]
    transfer_cost: Annotated[float, "X", "of moving a unit to a store from another; with it, transfers are proposed"]
    transfer_time: Annotated[Duration, "N", "periods, or such as 2d, that such a move takes (default: 1)"]


class Ordering(Terms, total=False):
    """How to order"""

    stock: Annotated[Any, "FILE", "a row for each item: the keys, on_hand, and perhaps supplier, expires and terms"]
    shipments: Annotated[Any, "LEGS", "a shipment log, from which each supplier's lead times are learned"]
    budget: Annotated[float, "X", "the most that one round of orders may add up to, at unit cost"]
    backorders: Annotated[bool, "", "customers wait for what is missing (default: the sale is lost)"]
    overflow_risk: Annotated[float, "P", "the chance to accept that a delivery does not fit (default: 0.02)"]


class PlanOptions(Fitting, Ordering, Clustered, total=False):
    """These orders"""

    open_orders: Annotated[Any, "FILE", "orders not yet delivered: the keys, quantity, ordered, and perhaps due"]
    open_status: Annotated[Names, "A,B", "the statuses of orders that are still to come (default: from their words)"]
    forecast: Annotated[Any, "FILE", "plan from this forecast, such as an overridden one, without fitting"]
    out: Annotated[File, "FILE", "the orders; .xlsx has a sheet for each supplier (command line: orders.csv)"]
    schedule: Annotated[File, "FILE", "every order from today's on, over --horizon"]
    by_month: Annotated[File, "FILE", "the schedule's purchases, receipts, closing stock and cash due, with ranges"]
    outbound: Annotated[File, "FILE", "the schedule as each supplier's or warehouse's shipments of each product"]
    transfers: Annotated[File, "FILE", "the moves between stores that pay, at --transfer-cost"]
    health: Annotated[File, "FILE", "excess, dead and expiring stock in money, with days of cover and turns"]
    by: Annotated[Names, "A,B", "sum the health by these keys or attributes, or in total (default: for each item)"]
    report: Annotated[File, "FILE", "an HTML page that draws the network, the projected stock and the schedule"]


class ReplayOptions(Choosing, Ordering, Clustered, total=False):
    """This replay"""

    rounds: Annotated[int, "N", "how many orders to play, a review period apart (default: up to 12)"]
    cover: Annotated[Duration, "N", "periods of sales that the days-of-cover rule orders up to (default: tuned before)"]
    out: Annotated[File, "FILE", "a row for each policy: cost, fill rate, stock, waste and bullwhip"]
    report: Annotated[File, "FILE", "an HTML page that draws service against stock"]
