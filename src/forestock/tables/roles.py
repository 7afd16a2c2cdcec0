"""What a column is for, judged from its header."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache

# Earlier roles win when a header matches several: "sales date" is a date, and "product category" a category.
# Within a role, earlier words are better: "quantity" is preferred to "sales".
_WORDS = {
    "launch": "launch_date listing_date listed_date launch launched listed 上架时间 上架日期 上市日期 开业日期",
    "delist": "delist_date delisting_date discontinued_date delist delisted 下架时间 下架日期 停售日期",
    "predecessor": "predecessor replaces 前代商品 替代商品",
    "in_stock": "in_stock instock available on_shelf 有货 是否有货",
    "out_of_stock": "out_of_stock stockout stock_out sold_out oos 缺货 是否缺货 断货",
    "list_price": "list_price regular_price base_price shelf_price normal_price msrp rrp 原价 标价 吊牌价 挂牌价",
    "market": "wholesale oil_price crude brent wti spot futures competitor rival cost 批发 原油 现货 期货 竞品 成本",
    "price": "price paid_price sell_price unit_price preis prix precio preco 单价 售价 价格 成交价 活动价",
    "promotion": "promo promotion onpromotion deal feature featured display discount campaign coupon markdown "
    "促销 折扣 打折 活动 优惠",
    "event": "holiday event festival weekend weekday day_of_week dow snap 节假日 节日 会员日 周末 星期",
    "weather": "weather temperature temp temperatura rain rainfall precipitation precipitacao humidity wind snow "
    "天气 气温 温度 降水 降雨 湿度 风力",
    "traffic": "traffic visits visitors footfall customers views carts transactions 流量 客流 访客 加购",
    "returns": "returns returned refund refunds 退货",
    "date": "date ds timestamp datetime datum data fecha period dt 日期 年月 time 时间",
    "year": "year yr ano jahr annee anno 年 年份 年度",
    "month": "month mes monat mois mese 月 月份",
    "week": "week wk kw woche semaine semana 周 周次",
    "day": "day dia tag jour 日",
    "hour": "hour hr stunde 小时",
    "open": "open is_open opened 营业 是否营业",
    "closed": "closed is_closed closure 停业 闭店",
    "status": "status state_of_sale lifecycle 状态",
    "value": "revenue turnover sales_value sales_amount value amount gmv umsatz 销售额 金额 营业额",
    "quantity": "quantity qty units unit_sales units_sold y target demand sold volume litres liters litros gallons "
    "menge absatz quantite cantidad quantidade sales vendas ventas ventes consumption consumo "
    "销量 销售量 销售数量 出库量 出库数量 需求量 加油量 数量 升数",
    "transaction": "transaction receipt basket invoice order ticket customer card user cashier line row index "
    "订单 单号 流水 小票 顾客 客户 会员 卡号 序号",
    "group": "category subcategory department dept brand family group class division segment region state city "
    "country province channel type format 品类 类目 分类 类别 品牌 部门 区域 地区 省份 城市 渠道 类型",
    "location": "location store shop station site branch outlet depot warehouse filiale tienda loja magasin "
    "门店 加油站 油站 站点 油库 仓库 店铺",
    "product": "unique_id product sku item article material upc ean gtin barcode grade fuel series produto producto "
    "produit produkt artikel 商品 油品 单品 产品 货品 物料 药品 品名",
    "code": "id code key no nbr number 编码 编号 代码",
}
WORDS = {role: words.split() for role, words in _WORDS.items()}
TIME_ROLES = ("date", "year", "month", "week", "day", "hour")
KEY_ROLES = ("location", "product", "group", "code")
DRIVER_ROLES = ("list_price", "market", "price", "promotion", "event", "weather", "traffic", "open", "closed")
# Too short or common to mean anything as part of a longer header.
_ONLY_ALONE = {"y", "ds", "dt", "data", "open", "closed", "line", "row", "index", "order", "no", "key", "temp"}
_ONLY_ALONE |= {"年", "月", "周", "日", "day", "tag", "dia", "hr", "mes", "ano"}

TOTAL = re.compile(
    r"(?i)^\W*(grand |sub-? ?)?(totals?|totale|sum|summe|gesamt|all)\W*$|^total (for|of)\b| total$|合计|总计|小计|汇总"
)


def plain(header: str) -> str:
    """A header without case, accents, punctuation or a unit in brackets: "Unit Price (€)" is unit_price."""
    text = "".join(c for c in unicodedata.normalize("NFKD", header) if not unicodedata.combining(c))
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"[(\[].*?[)\]]", " ", text).strip() or text)
    return "_".join(re.findall(r"[^\W_]+", text.casefold()))


@cache
def _match(header: str) -> tuple[str, int]:
    """The header's role, and how well it fits: lower is better."""
    name = plain(header)
    for role, words in WORDS.items():
        for rank, word in enumerate(words):
            if name.replace("_", "") == word.replace("_", ""):
                return role, rank
    for role, words in WORDS.items():
        for rank, word in enumerate(words):
            if word not in _ONLY_ALONE and (f"_{word}_" in f"_{name}_" if word.isascii() else word in name):
                return role, 100 + rank
    return "", 0


def role_of(header: str) -> str:
    return _match(header)[0]


def having(headers: Iterable[str], *roles: str) -> list[str]:
    """The headers with one of these roles, best first."""
    found = [header for header in headers if role_of(header) in roles]
    return sorted(found, key=lambda header: (roles.index(role_of(header)), _match(header)[1]))


def tied(first: str, second: str) -> bool:
    return _match(first) == _match(second)


def same_header(wanted: str, headers: Iterable[str]) -> str | None:
    """The header that the user means, whatever its case and spacing."""
    headers = list(headers)
    alike = [header for header in headers if plain(header).replace("_", "") == plain(wanted).replace("_", "")]
    return wanted if wanted in headers else alike[0] if len(alike) == 1 else None
