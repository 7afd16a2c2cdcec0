"""Till logs and order lines, as systems export them. All values are synthetic."""

import csv
import random
from collections import Counter
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from helpers import as_read, day, poisson, said, sales_of

import forestock
from forestock import InputError


def totals(source, **options):
    """Each series' total as read, by its keys."""
    result = forestock.inspect(source, **options)
    keys = result.sales.panel.keys
    return {row[0] if len(keys) == 1 else row[:-1]: row[-1] for row in result.table.select(*keys, "total").rows()}


def table(header, *rows):
    return pl.DataFrame(rows, header.split(","), orient="row")


# The headers of an order's number, day of sale, status, store, code, name and units, and then of what only distracts.
SYSTEMS = {
    "Shopify": "Name|Created at|Financial Status|Location|Lineitem sku|Lineitem name|Lineitem quantity|"
    "Paid at|Lineitem price|Total|Billing Name|Shipping City|Shipping Zip|Payment Method",
    "Amazon": "amazon-order-id|purchase-date|order-status||sku|product-name|quantity|"
    "last-updated-date|item-price|item-tax|buyer-name|ship-city|ship-postal-code|fulfillment-channel",
    "Square": "Transaction ID|Date||Location|SKU|Item|Qty|"
    "Deposit Date|Gross Sales|Net Sales|Employee|Customer Name|Customer ID|Card Brand",
    "WooCommerce": "Order Number|Order Date|Order Status||SKU|Item Name|Quantity (- Refund)|"
    "Paid Date|Item Cost|Order Total Amount|First Name (Billing)|City (Billing)|Postcode (Billing)|"
    "Payment Method Title",
    "Odoo": "Order Reference|Order Date|Status||Order Lines/Product/Internal Reference|Order Lines/Product|"
    "Order Lines/Quantity|Delivery Date|Order Lines/Unit Price|Total|Salesperson|Customer|Customer/Zip|Payment Terms",
    "ERPNext": "Invoice|Posting Date|Status|Warehouse|Item Code|Item Name|Stock Qty|"
    "Payment Due Date|Rate|Amount|Sales Person|Territory|Customer|Mode Of Payment",
    "SAP": "VBELN|AUDAT||WERKS|MATNR|ARKTX|KWMENG|FKDAT|NETPR|NETWR|ERNAM|ORT01|KUNNR|ZTERM",
    "Chinese till": "小票号|销售时间|订单状态|门店名称|商品编码|商品名称|销售数量|"
    "支付时间|单价|销售金额|收银员|收货城市|邮编|支付方式",
    "run together": "ORDERNUMBER|ORDERDATE|STATUS|STOREID|PRODUCTCODE|PRODUCTNAME|QUANTITYORDERED|"
    "SHIPDATE|PRICEEACH|SALES|CUSTOMERNAME|COUNTRY|POSTALCODE|PAYMENTTYPE",
}
CASES = [str, str.upper, str.lower]
DAYS = ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y", "%Y-%m-%d %H:%M:%S -0500", "%m/%d/%y %I:%M %p"]


@pytest.mark.parametrize("seed", range(90))
def test_a_log_in_any_systems_layout_reads_back_equal(seed, tmp_path):
    chance, system = random.Random(seed), list(SYSTEMS)[seed % len(SYSTEMS)]
    header = SYSTEMS[system].split("|")
    void = ["已取消", "作废"] if system == "Chinese till" else ["Cancelled", "VOID", "draft", "wc-cancelled"]
    written, mark = chance.choice(DAYS), chance.choice(".,")
    truth, rows = Counter(), []
    for number in range(150):
        sold = datetime(2024, 5, 1, 9) + timedelta(number // 4, 3600 * (number % 4) + chance.randrange(1800))
        status = chance.choice(void) if header[2] and number % 11 == 5 else "completed"
        store, town = chance.choice(["North", "South"]), chance.randrange(30)
        for place, item in enumerate(chance.sample(range(6), chance.randint(1, 3))):
            units, price = chance.randint(20, 50), 2.25 + item
            if status == "completed":
                truth[(*[store] * bool(header[3]), f"A-{item}", sold.date())] += units
            order = [f"#{1000 + number}", sold.strftime(written), status, store]
            if place and system in ("Shopify", "Odoo"):  # these write an order's fields once
                order = [*order[:2], "", ""] if system == "Shopify" else [""] * 4
            paid = (sold + timedelta(3)).strftime(written) if order[1] else ""
            money = [f"{value:.2f}".replace(".", mark) for value in (price, price * units)]
            people = [f"Person {chance.randrange(9)}", f"Town {town}", "Z9Z 9Z9" if town == 7 else 10_000 + town]
            rows.append([*order, f"A-{item}", f"Mug {item % 5}", units, paid, *money, *people, chance.choice("ab")])
    case = chance.choice(CASES)
    places = [place for place, name in enumerate(header) if name]
    with (tmp_path / "log.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=chance.choice(",;\t"), quoting=chance.choice([0, csv.QUOTE_ALL]))
        writer.writerows([row[place] for place in places] for row in [list(map(case, header)), *rows])

    result = forestock.inspect(tmp_path / "log.csv", skip="unfinished")
    assert {cell: units for cell, units in as_read(result).items() if units} == truth
    assert result.sales.absent == "zero"
    for name in filter(None, header):  # each column is accounted for
        assert case(name) in said(result) or name == header[2]


def test_a_till_log_is_forecast_at_what_it_sells():
    draw, lines = np.random.default_rng(0), 30 * 300
    when = np.datetime64("2024-06-01", "us") + np.sort(draw.integers(30 * 86_400, size=lines)).astype("m8[s]")
    log = pl.DataFrame({"DATETIME": when, "DESCRIPTION": draw.choice(list("abcde"), lines), "QUANTITY": 2})
    log = log.with_columns(EMPLOYEE_ID=pl.format("E{}", pl.col("DATETIME").dt.day() * 3 + draw.integers(3, size=lines)))
    forecast = forestock.forecast(log, horizon=7).table
    assert forecast.columns[:2] == ["DESCRIPTION", "date"]
    assert forecast["mean"].sum() == pytest.approx(7 * 600, rel=0.05)


@pytest.mark.parametrize("more", [{}, {"customer": "Firm"}], ids=["bare", "with a customer"])
def test_a_day_without_a_line_sold_nothing_however_large_the_lines(more):
    draw = np.random.default_rng(0)
    lines = sales_of(draw.integers(200, 300, (3, 300))).filter(draw.random(900) < 0.6)
    lines = lines.with_columns(
        pl.lit(label).add(pl.col("quantity").cast(pl.String)).alias(name) for name, label in more.items()
    )
    assert forestock.forecast(lines).table["mean"].mean() == pytest.approx(150, rel=0.12)


def test_days_without_an_order_are_no_closures_however_many_lines_an_order_has():
    draw = np.random.default_rng(3)
    ordered = np.flatnonzero(draw.random(280) < 0.45)
    log = table("date,order id,sku,qty", *((day(int(n)), int(n), f"A{item}", 5) for n in ordered for item in range(12)))
    result = forestock.forecast(log)
    assert not said(result, "closed")
    assert result.table["mean"].mean() == pytest.approx(5 * len(ordered) / 280, rel=0.2)


def test_a_slow_seller_was_on_sale_before_its_first_line_and_a_launch_was_not():
    draw = np.random.default_rng(0)
    slow = [(day(int(n)), f"slow {item}") for item in range(300) for n in draw.integers(200, size=draw.integers(1, 4))]
    new = [(day(n), "new") for n in range(190, 200) for _ in range(5)]
    log = table("date,item", (day(0), "slow 0"), *slow, *new).with_row_index("receipt no")
    result = forestock.forecast(log, horizon=14)
    first = dict(zip(result.history.series["item"], result.sales.panel.first, strict=True))
    assert first.pop("new") == 190 and np.mean(np.array(list(first.values())) == 0) > 0.99
    assert result.table.filter(item="new")["mean"].mean() == pytest.approx(5, rel=0.3)
    assert result.table.filter(pl.col("item") != "new")["mean"].sum() < 1.3 * 14 * len(slow) / 200


def test_a_log_whose_clock_is_rounded_to_the_hour_is_summed_to_days():
    rows = [(day(n // 12), 8 + n % 6, n, "a") for n in range(120)]
    assert set(as_read(forestock.inspect(table("date,hour,receipt no,item", *rows))).values()) == {12}


def test_a_panel_keeps_its_regions_although_it_names_a_manager():
    regions = [sales_of(poisson(9, 2, 30)).with_columns(region=pl.lit(name)) for name in ("east", "west")]
    panel = pl.concat(regions).with_columns(salesperson="region").sample(fraction=0.8, seed=0)
    assert forestock.inspect(panel).sales.panel.keys == ("product", "region")


@pytest.mark.parametrize("labels", [["1000", "6002", "3041", "4150", "600A"], ["10", "10.5", "11", "12", "13"]])
def test_a_key_of_numbers_need_not_be_all_whole_ones(labels):
    sales = sales_of({label: poisson(9, 9) for label in labels})
    for header in ["product", *["store"] * ("600A" in labels)]:
        assert sorted(totals(sales.rename({"product": header}))) == sorted(labels)


def test_a_renamed_product_stays_one_series_under_its_latest_name():
    rows = [(day(n), "A1", "Tea" if n < 5 else "Green tea", 2) for n in range(9)]
    result = forestock.inspect(table("date,sku,product name,qty", *rows, (day(8), "B2", "Milk", 1)))
    assert result.sales.panel.series.rows() == [("A1", "Green tea"), ("B2", "Milk")]


def test_a_line_without_a_code_goes_by_its_name():
    rows = [(1, "A1", "Tea", 2), (2, None, "Tea", 3), (3, None, "Gift wrap", 1), (4, None, "Card", 4)]
    log = table("order id,sku,item name,qty", *rows).with_columns(date=pl.lit(day(0)))
    assert totals(log) == {"A1": 5, "Gift wrap": 1, "Card": 4}


@pytest.mark.parametrize("name", ["Bezeichner", "item name"])
def test_a_code_that_few_lines_have_does_not_merge_the_others(name):
    rows = [(day(n // 6), n, "T-1" if n == 0 else None, ["Tea", "Mug", "Jam"][n % 3], 2) for n in range(60)]
    assert sorted(totals(table(f"date,order id,sku,{name},qty", *rows)).values()) == [40, 40, 40]


def test_a_code_stays_the_key_if_only_fees_lack_it():
    sold = [(day(n // 6), n, f"A{n % 5}", "goods", 2) for n in range(30)]
    fees = [(day(n // 12), n, None, "postage", None) for n in range(60)]
    assert totals(table("date,order id,sku,Posten,qty", *sold, *fees)) == {f"A{n}": 12 for n in range(5)}


def test_lines_that_nothing_names_are_counted_in_a_note():
    log = table("date,order id,sku,qty", *((day(n // 6), n, "A1" if n < 3 else None, 2) for n in range(60)))
    assert '57 rows without "sku" taken as "(unknown)"' in said(forestock.inspect(log))


def test_variants_tell_apart_products_that_have_no_code():
    rows = [(1, "Latte", "Small", 2), (2, "Latte", "Large", 3), (3, "Latte (Voided)", "Large", 9)]
    log = table("Transaction ID,Item,Price Point Name,Qty", *rows).with_columns(Date=pl.lit(day(0)))
    assert totals(log) == {("Latte", "Large"): 3, ("Latte", "Small"): 2}


def test_an_id_that_numbers_the_lines_is_no_product_code():
    rows = [(day(n // 9), n // 3, n, n % 3 + 1, "abcd"[n % 4], 1) for n in range(60)]
    assert totals(table("date,order id,item id,item no,item name,qty", *rows)) == dict.fromkeys("abcd", 15)


def test_a_product_under_an_unknown_header_is_found_or_asked_for():
    rows = [(day(n // 6), n, "abc"[n % 3], "xy"[n % 2], 1) for n in range(60)]
    assert totals(table("date,receipt,coffee_name,Humeur,qty", *rows)) == dict.fromkeys("abc", 20)
    with pytest.raises(InputError, match=r"which column names the product[\s\S]*--keys"):
        forestock.inspect(table("date,receipt,Boisson,Humeur,qty", *rows))


def test_a_count_and_a_price_under_unknown_headers_are_not_two_products():
    rows = [(day(n), "ab"[n % 2], 3, 9000) for n in range(9)]
    with pytest.raises(InputError, match="which column is the quantity"):
        forestock.inspect(table("tanggal,barang,kuantum,nominal", *rows))


def test_without_a_quantity_each_line_is_one_unit():
    log = table("Date,Transaction,Item", *((day(n // 10), n // 2, "ab"[n % 5 == 0]) for n in range(100)))
    paid = log.with_columns(money=pl.col("Item").replace_strict({"a": 2.5, "b": 4.1}))
    assert totals(log) == totals(paid) == {"a": 80, "b": 20}
    assert totals(log.with_columns(qty=7), quantity="none") == {"a": 80, "b": 20}


def test_money_is_not_ordered_as_if_it_were_units():
    log = table("Order ID,Order Date,Product ID,Sales", *((n, day(n // 2), "a", 9.99 * (1 + n % 7)) for n in range(60)))
    terms = {"stock": pl.DataFrame({"Product ID": "a", "on_hand": [1]}), "lead_time": 1, "review": 1}
    with pytest.raises(InputError, match='"Sales" look like money'):
        forestock.plan(log, **terms, service_level=0.9)


def plan_one_product(sales, **options):
    stock = pl.DataFrame({"sku": "a", "on_hand": [0]})
    terms = {"lead_time": 1, "review": 1, "service_level": 0.9, "model": "seasonal-naive"}
    return forestock.plan(sales, stock=stock, **terms, **options)


@pytest.mark.parametrize(
    ("header", "least", "is_log"),
    [
        ("Total", 97_790_000, True),
        ("Total", 25, True),
        ("Grand Total", 25, True),
        ("Sales", 480, True),
        ("Betrag", 12_000, True),
        ("Total", 97_790_000, False),
    ],
)
def test_money_without_cents_is_ordered_only_on_request(header, least, is_log):
    sales = table(f"date,sku,{header}", *((day(n), "a", least * (1 + n % 7)) for n in range(30)))
    sales = sales.with_row_index("order id") if is_log else sales
    with pytest.raises(InputError, match=f'"{header}" look like money[^$]*--quantity "{header}"'):
        plan_one_product(sales)
    assert totals(sales) == totals(sales, quantity=header)
    assert len(plan_one_product(sales, quantity=header).table) == 1


@pytest.mark.parametrize(
    ("header", "least", "is_log"),
    [("Total", 1, True), ("Qty", 5000, True), ("Kisten", 20, True), ("Sales", 480, False)],
)
def test_what_is_likely_units_is_ordered_without_asking(header, least, is_log):
    sales = table(f"date,sku,{header}", *((day(n), "a", least * (1 + n % 7)) for n in range(30)))
    result = plan_one_product(sales.with_row_index("order id") if is_log else sales)
    assert f'quantities in "{header}"' in said(result)


@pytest.mark.parametrize(
    ("header", "stands", "void"),
    [
        ("Cancelled at", None, "2024-06-01 10:00"),
        ("Void?", "false", "true"),
        ("is_cancelled", "0", "1"),
        ("ABGRU", None, "Z1"),
        ("docstatus", "1", "2"),
        ("state", "sale", "sent"),
        ("Status", "Partially cancelled", "Cancelled by buyer"),
        ("Transaction Type", "Sale", "Stock transfer"),
    ],
)
def test_what_marks_a_line_as_no_sale(header, stands, void):
    rows = [(1, day(0), "a", "2", stands), (2, day(1), "a", "ten", void), (3, day(1), "b", "5", void)]
    result = forestock.inspect(table(f"order no,date,sku,qty,{header}", *rows, (4, day(2), "a", "1", stands)))
    assert result.table.select("sku", "total").rows() == [("a", 3)]
    assert result.changes().filter(step="void")["row"].to_list() == [2, 3]


def test_one_void_line_does_not_void_its_order():
    rows = [(1, day(0), "a", 2, "void"), (1, day(0), "b", 3, None), *((n, day(1), "a", 1, None) for n in (2, 3))]
    assert totals(table("receipt,date,item,qty,status", *rows)) == {"a": 2, "b": 3}


def test_an_orders_lines_follow_it_whichever_column_numbers_it():
    header = "Name,Created at,Financial Status,Receipt Number,Lineitem sku,Lineitem quantity"
    rows = [("#1", day(0), "voided", None, "a", 9), ("#1", day(0), None, None, "b", 9)]
    assert totals(table(header, *rows, ("#2", day(1), "paid", "7", "b", 1))) == {"b": 1}
    header = "ID,Date,Customer,Status,Item (Items),Quantity (Items),Charge (Taxes)"
    rows = [("I-1", day(0), "Firm", "Paid", "a", 2, None), (None, None, None, None, "b", 3, "On Net Total")]
    assert totals(table(header, *rows, ("I-2", day(1), "Firm", "Paid", "a", 4, None))) == {"a": 6, "b": 3}


def test_codes_that_a_spreadsheet_rounded_do_not_merge_products():
    log = table("receipt,barcode,item name,qty", (1, "4.01E+12", "Tea", 1), (2, "4.01E+12", "Mug", 2))
    log = log.with_columns(date=pl.lit(day(0)))
    assert totals(log) == {"Tea": 1, "Mug": 2}
    with pytest.raises(InputError, match="a code that a spreadsheet has rounded"):
        forestock.inspect(log.drop("item name"))


def test_money_beside_a_count_under_an_unknown_header_is_asked_about():
    rows = [(day(n // 3), "Ann", "a", f"${17 * n}", n) for n in range(1, 30)]
    log = table("Date,Sales Person,Product,Amount,Kisten", *rows)
    with pytest.raises(InputError, match=r'"Amount" looks like money[\s\S]*--quantity'):
        forestock.inspect(log)
    assert totals(log, quantity="Kisten") == totals(log, rename="Kisten=qty") == {"a": 435}


def test_a_return_is_taken_off_whichever_sign_it_has():
    for sign in (1, -1):
        rows = [(1, day(0), "a", 5, "Sale"), (2, day(0), "a", 2 * sign, "Refund")]
        assert totals(table("receipt,date,item,qty,type", *rows)) == {"a": 3}


def test_products_that_are_listed_in_one_cell():
    rows = [(1, day(0), "2× Mug, 1× Tea, green", 3), (2, day(1), "4× Mug", 4)]
    assert totals(table("Order #,Date,Product(s),Items sold", *rows)) == {"Mug": 6, "Tea, green": 1}


@pytest.mark.parametrize(
    ("units", "more", "total"),
    [
        (["each", "case"], {"pack_size": 12}, 26),
        (["EA", "Case of 12"], {}, 26),
        (["pcs", "dozen"], {}, 26),
        (["个", "箱"], {"箱规": 12}, 26),
        (["Nos", "Box"], {"conversion_factor": [1, 12]}, 26),
        (["kg", "g"], {}, 2.002),
        (["box", "box"], {"pack_size": 12}, 4),
    ],
)
def test_mixed_units_are_converted_if_the_file_says_how(units, more, total):
    log = pl.DataFrame({"date": [day(0), day(1)], "item": "a", "qty": 2, "uom": units} | more)
    assert totals(log) == {"a": pytest.approx(total)}


def test_mixed_units_are_refused_if_it_does_not():
    log = pl.DataFrame({"date": [day(0), day(1)], "item": "a", "qty": 2, "unit": ["each", "case"]})
    with pytest.raises(InputError, match=r'row 2: .*"case" here, and in "each"[\s\S]*pack_size'):
        forestock.inspect(log)
    assert totals(log.with_columns(item=pl.Series(["a", "b"]))) == {"a": 2, "b": 2}


def test_a_column_that_is_not_needed_cannot_refuse_the_file():
    sales = sales_of(poisson(9, 2, 40))
    junk = pl.Series([str(10_000 + n) for n in range(79)] + ["Z9Z 9Z9"])
    result = forestock.inspect(sales.with_columns(Postleitzahl=junk, printed=pl.lit("01/02/2024")))
    assert as_read(result) == as_read(forestock.inspect(sales)) and "Not used: Postleitzahl" in said(result)
    with pytest.raises(InputError, match='"Z9Z 9Z9" in column "price" is not a number'):
        forestock.inspect(sales.with_columns(price=junk))


def test_a_broken_formula_is_no_product():
    with pytest.raises(InputError, match=r'row 2: "#N/A" in column "item" is a spreadsheet\'s error'):
        forestock.inspect(table("date,item,qty", (day(0), "a", 1), (day(0), "#N/A", 1)))


@pytest.mark.parametrize(
    "label", ["Total {:%B}", "{:%b %Y} Subtotal", "Zwischensumme {:%m}", "{:%m}月小计", "", "{:%Y-%m}"]
)
@pytest.mark.parametrize("above", [False, True])
def test_subtotals_among_the_dates_are_left_out(label, above, tmp_path):
    sales, lines = sales_of(poisson(9, 70)), ["date,product,quantity"]
    for month in sales.with_columns(month=pl.col("date").dt.month()).partition_by("month"):
        rows = [f"{when},{name},{units:g}" for name, when, units, _ in month.rows()]
        total = [f"{label.format(month['date'][0])},,{month['quantity'].sum():g}"]
        lines += total + rows if above else rows + total
    (tmp_path / "sales.csv").write_text("\n".join(lines), "utf-8")
    assert as_read(forestock.inspect(tmp_path / "sales.csv")) == as_read(forestock.inspect(sales))


def test_rows_without_a_date_are_left_out_only_on_request():
    log = table("date,item,qty", ("2018-02-28", "a", 1), ("2018-02-29", "a", 2), (None, "a", 4), ("2018-03-01", "a", 8))
    with pytest.raises(InputError, match=r"row 2: .* is not a date \(2 in all\)[\s\S]*--drop-undated"):
        forestock.inspect(log)
    assert totals(log, drop_undated=True) == {"a": 9}


@pytest.mark.parametrize(
    "strays",
    [
        [date(2003, 5, 24), date(2003, 5, 26)],
        [date(1899, 12, 30)] * 5,
        [date(2032, 1, 9)],
        [date(2003, 1, 1), date(2009, 1, 1), date(2015, 1, 1), date(2202, 1, 9)],
    ],
    ids=["early", "many on one day", "late", "on both sides"],
)
def test_dates_far_from_the_rest_are_left_out_only_on_request(strays):
    sales = table("date,item,qty", *((day(n), "a", 2) for n in range(40)))
    with_strays = pl.concat([sales, table("date,item,qty", *((when, "old", 7) for when in strays))])
    with pytest.raises(InputError, match=rf"row 41: .* days from the rest \({len(strays)} in all\)[^$]*--drop-undated"):
        forestock.inspect(with_strays)

    result = forestock.inspect(with_strays, drop_undated=True)
    assert as_read(result) == as_read(forestock.inspect(sales))
    assert result.changes().filter(step="undated")["row"].to_list() == list(range(41, 41 + len(strays)))


def test_a_month_among_days_that_is_no_sum_is_refused():
    sales = sales_of(poisson(9, 20)).cast({"date": pl.String})
    with pytest.raises(InputError, match='row 4: "2022-01" in column "date" is a month'):
        forestock.inspect(sales.with_columns(sales["date"].scatter(3, "2022-01")))


@pytest.mark.parametrize(("label", "step"), [("d_{}", 1), ("W{:03}", 7), ("Week {}", 7), ("第{}周", 7)])
@pytest.mark.parametrize("wide", [False, True])
def test_numbered_periods_take_their_first_date(label, step, wide):
    rows = table("item,period,units", *(("a", label.format(n), n) for n in range(1, 13)))
    rows = rows.pivot("period", index="item") if wide else rows
    with pytest.raises(InputError, match=r"numbered[\s\S]*--first-date 2024-01-01\."):
        forestock.inspect(rows)
    expected = {("a", date(2023, 5, 1) + timedelta(step * (n - 1))): n for n in range(1, 13)}
    assert as_read(forestock.inspect(rows, first_date="2023-05-01")) == expected


def test_periods_that_do_not_start_at_one_must_say_which_is_dated():
    rows = table("item,period,units", *(("a", n, n) for n in range(40, 50)))
    with pytest.raises(InputError, match="--first-date 40=2024-01-01 --every week"):
        forestock.inspect(rows, first_date="2023-05-01")
    assert as_read(forestock.inspect(rows, first_date="41=2023-05-01", every="month"))["a", date(2023, 4, 1)] == 40
