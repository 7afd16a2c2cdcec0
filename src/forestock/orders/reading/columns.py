"""The columns of stock files and open orders, under the headers that people give them."""

import numpy as np
import polars as pl

from forestock.arrays import Bools, Floats, Ints, renumber
from forestock.demand.calendar import Calendar
from forestock.demand.reading.keys import identify, match, shared_columns
from forestock.messages import some
from forestock.tables import ROW, UNKNOWN, Table, roles
from forestock.tables.layout import without_remarks

HEADERS = {
    "on_hand": "stock_on_hand qty_on_hand quantity_on_hand on_hand_qty on_hand_quantity soh stock current_stock "
    "closing_stock stock_level inventory end_inventory bestand quantity qty units "
    "库存 库存量 库存数量 现有库存 在库数量 数量",
    "supplier": "vendor supplier_name supplier_id vendor_id origin lieferant 供应商 供货商 供应商名称",
    "expires": "expiry expiry_date expiration expiration_date best_before use_by mhd 到期日 到期日期 有效期至",
    "lead_time": "提前期 交货期",
    "review": "review_period order_cycle 订货周期",
    "holding_cost": "持有成本",
    "shortage_cost": "stockout_cost lost_sale_cost 缺货成本",
    "service_level": "服务水平",
    "pack_size": "pack case_pack case_size order_multiple 箱规 包装数量",
    "min_order": "minimum_order min_order_qty minimum_order_quantity moq 起订量 最小起订量",
    "capacity": "max_stock tank_capacity shelf_capacity 容量 罐容 库容",
    "shelf_life": "保质期",
    "delivery_days": "送货日 配送日",
    "unit_cost": "cost cost_price purchase_price 进价 采购价 单位成本",
    "waste_cost": "报损成本",
    "supplier_minimum": "minimum_order_value 起送金额",
    "quantity": "qty units order order_qty order_quantity ordered_qty ordered_quantity quantity_ordered "
    "menge 数量 订货量",
    "outstanding": "open_qty open_quantity remaining still_due 未到数量 在途数量",
    "received": "received_qty received_quantity quantity_received delivered_qty 已到数量 已收数量",
    "ordered": "order_date ordered_on date_ordered placed sent ready date 下单日期 订货日期 订单日期",
    "due": "due_date expected expected_date eta delivery_date promised 预计到货 预计到货日期 交货日期",
    "mean": "forecast 预测",
    "shipment": "order_id order_no order_number po po_number purchase_order shipment_id 订单号 单号",
    "sent": "ready ordered order_date 下单日期 发货日期",
    "destination": "to 目的地",
    "arrived": "delivered arrival arrival_date received_on 到货日期",
}


def find(table: Table, name: str) -> str | None:
    words = (name, *HEADERS[name].split())
    return next((header for word in words if (header := roles.same_header(word, table.columns))), None)


def need(table: Table, name: str, remedy: str) -> str:
    if header := find(table, name):
        return header
    raise table.error(f'There is no column "{name}" among {some(table.columns, most=12)}.', remedy)


def with_keys(table: Table, labels: pl.DataFrame, amount: str) -> tuple[Table, pl.DataFrame, Ints, Ints]:
    """The table less its totals and remarks; its distinct labels; each row's among those; and theirs among `labels`."""
    keys = labels.columns
    on = shared_columns(table, keys)
    if lacking := [key for key in keys if key not in on]:
        rest = ",".join(key for key in keys if key in on) or "none"
        raise table.error(
            f"It has no column for {some(lacking)}, by which the sales are told apart.",
            f"Add it, or pass --keys {rest} to order for the sales summed over it.",
        )
    distinct, row = identify(table, [on[key] for key in keys], like=labels)
    distinct = distinct.rename(dict(zip(distinct.columns, keys, strict=True)))
    place = place_in(labels, distinct)
    # "Colgate Total" is no total if the sales have it.
    odd = [((column == UNKNOWN) | column.str.contains(roles.TOTAL.pattern)).to_numpy() for column in distinct]
    remark = (place < 0) & np.any([*odd, np.zeros(len(place), bool)], 0)
    kept = without_remarks(table, table.cells[amount].is_not_null() & pl.Series(~remark[row]))
    row = row[table.cells[ROW].is_in(kept.cells[ROW].implode()).to_numpy()] if len(kept) < len(table) else row
    row, used = renumber(row)
    return kept, distinct[used] if keys else distinct, row, place[used]


def place_in(labels: pl.DataFrame, theirs: pl.DataFrame) -> Ints:
    """For each of their rows, the one of ours with the same labels, or -1. Without keys there is only one."""
    return match(theirs, labels) if labels.width else np.zeros(1, int)


def listed(labels: pl.DataFrame, chosen: Bools) -> str:
    """The first few, for a message."""
    names = (" / ".join(row) for row in labels.filter(chosen).head(3).rows()) if labels.width else ["all sales"]
    return some(names, int(chosen.sum()), most=3)


def numbers(table: Table, header: str | None) -> Floats:
    return np.full(len(table), np.nan) if header is None else table.numbers(header).to_numpy().astype(float)


def periods(table: Table, header: str | None, calendar: Calendar) -> Floats:
    """The period of each date, with NaN for an empty cell."""
    if header is None or table.cells[header].is_null().all():
        return np.full(len(table), np.nan)
    times = table.dates(header, required=False).spread().cast(pl.Datetime("us")).to_numpy()
    return np.where(np.isnat(times), np.nan, calendar.index(times).clip(-20_000, 20_000))
