"""Exports in the languages of the large marketplaces are read without a flag. All data here is synthetic."""

from typing import NamedTuple

import polars as pl
import pytest
from helpers import day, said, sales_of

import forestock

DAYS = 30


class Export(NamedTuple):
    headers: str  # order, date, status, product, quantity, the day it was shipped, the status of its refund
    sold: str
    void: tuple[str, str]  # cancelled, and a draft or another word for cancelled


EXPORTS = {
    "Vietnamese": Export(
        "Mã đơn hàng|Ngày đặt hàng|Trạng Thái Đơn Hàng|Tên sản phẩm|Số lượng|Ngày gửi hàng"
        "|Trạng thái Trả hàng/Hoàn tiền",
        "Hoàn thành",
        ("Đã hủy", "Đã Huỷ"),
    ),
    "Indonesian": Export(
        "No. Pesanan|Waktu Pesanan Dibuat|Status Pesanan|Nama Produk|Jumlah|Waktu Pengiriman Diatur"
        "|Status Pembatalan/ Pengembalian",
        "Selesai",
        ("Batal", "Dibatalkan"),
    ),
    "Spanish": Export(
        "Número de pedido|Fecha de venta|Estado del pedido|Título de la publicación|Unidades|Fecha de envío"
        "|Estado de la devolución",
        "Entregado",
        ("Cancelada por el comprador", "Borrador"),
    ),
    "Portuguese": Export(
        "ID do pedido|Data de criação do pedido|Status do pedido|Nome do Produto|Quantidade|Data de envio"
        "|Status da Devolução / Reembolso",
        "Concluído",
        ("Cancelado", "Rascunho"),
    ),
    "French": Export(
        "Numéro de commande|Date de commande|État de la commande|Nom du produit|Qté|Date d'expédition|Statut du retour",
        "Terminée",
        ("Annulée", "Brouillon"),
    ),
    "German": Export(
        "Bestellnummer|Bestelldatum|Bestellstatus|Artikelbezeichnung|Menge|Versanddatum|Status der Retoure",
        "Abgeschlossen",
        ("Storniert", "Entwurf"),
    ),
}


@pytest.mark.parametrize("export", EXPORTS.values(), ids=EXPORTS)
def test_void_orders_are_left_out_and_a_cancelled_refund_is_still_a_sale(export):
    cancelled, draft = export.void
    each_day = [
        (export.sold, "tea", 2, None),
        (export.sold, "tea", 1, cancelled),
        (export.sold, "rice", 5, None),
        (cancelled, "tea", 40, None),
        (draft, "rice", 70, None),
    ]
    lines = [
        (f"A{number}-{place}", str(day(number)), status, product, quantity, str(day(number + 2)), refund)
        for number in range(DAYS)
        for place, (status, product, quantity, refund) in enumerate(each_day)
    ]
    headers = export.headers.split("|")
    result = forestock.inspect(pl.DataFrame(lines, headers, orient="row"))
    assert dict(result.table.select(headers[3], "total").rows()) == {"tea": 3 * DAYS, "rice": 5 * DAYS}
    assert f'Dates in "{headers[1]}"' in said(result)
    assert f"{2 * DAYS} lines left out as cancelled" in said(result)


@pytest.mark.parametrize(
    "statuses",
    [
        ("Đang giao", "Chưa hoàn thành", "Hoàn thành", "Đã hủy"),
        ("Dikirim", "Diterima sebagian", "Diterima", "Dibatalkan"),
        ("Confirmado", "No recibido", "Recibido", "Anulada"),
        ("Em andamento", "Parcialmente recebido", "Recebido", "Cancelado"),
        ("En cours", "Partiellement reçue", "Reçue", "Brouillon"),
        ("Offen", "Nicht geliefert", "Geliefert", "Entwurf"),
    ],
)
def test_only_open_and_partly_received_purchases_are_still_to_come(statuses):
    purchases = pl.DataFrame({"product": "tea", "quantity": [1, 10, 100, 1000], "status": statuses})
    result = forestock.plan(
        sales_of({"tea": [5] * DAYS}),
        stock=pl.DataFrame({"product": "tea", "on_hand": 0}),
        open_orders=purchases,
        lead_time=2,
        review=7,
        service_level=0.9,
        model="seasonal-naive",
    )
    assert result.table["on_order"].to_list() == [11]


@pytest.mark.parametrize(
    ("header", "sale", "refund"),
    [
        ("Loại giao dịch", "Bán hàng", "Trả hàng"),
        ("Jenis Transaksi", "Penjualan", "Retur"),
        ("Tipo de transacción", "Venta", "Devolución"),
        ("Tipo de transação", "Venda", "Devolução"),
        ("Type de transaction", "Vente", "Retour"),
        ("Belegart", "Verkauf", "Rückgabe"),
    ],
)
def test_a_line_of_the_type_return_is_taken_off(header, sale, refund):
    lines = [
        (f"R{number}-{kind}", day(number), "tea", kind, quantity)
        for number in range(DAYS)
        for kind, quantity in ((sale, 5), (refund, 1))
    ]
    log = pl.DataFrame(lines, ["receipt no", "date", "product", header, "quantity"], orient="row")
    assert forestock.inspect(log).table["total"].to_list() == [4 * DAYS]
