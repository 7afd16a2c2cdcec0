"""Files as people save them give the same result as their tidy twins, or a message that names the cause."""

import csv
import gzip
import io
import random
from datetime import date, timedelta

import polars as pl
import pytest
import xlsxwriter
from babel.dates import format_date
from helpers import as_read, poisson, said, sales_of

import forestock
from forestock import InputError

DATES = {
    "any": [
        lambda d: d.isoformat(),
        lambda d: f"{d.year}/{d.month}/{d.day}",
        lambda d: f"{d:%d.%m.%Y}",
        lambda d: f"{d:%Y%m%d}",
        lambda d: f"{d.year}年{d.month}月{d.day}日",
        lambda d: f"{d:%d-%b-%y}",
        lambda d: f"{d:%A, %B %d, %Y}",
        lambda d: f"{d}T00:00:00+08:00",
        lambda d: f"{d:%m/%d/%Y} 12:00 AM",
        lambda d: f"{d:%d/%m/%Y}",
        lambda d: f"{d:%m/%d/%y}",
        lambda d: str((d - date(1899, 12, 30)).days),
        *(lambda d, locale=locale: format_date(d, "long", locale) for locale in ("de", "fr", "es", "pt", "pl")),
    ],
    "1w": [lambda d: f"{d:%G-W%V}", lambda d: f"{d:%G}年第{int(f'{d:%V}')}周"],
    "1mo": [
        lambda d: f"{d:%b-%y}",
        lambda d: f"{d:%Y-%m}",
        lambda d: f"{d:%Y%m}",
        lambda d: f"{d.year}年{d.month}月",
        lambda d: f"{d:%m/%Y}",
    ],
}
NUMBERS = [
    lambda x: f"{x:.2f}",
    lambda x: f"{x:,.2f}",
    lambda x: f"{x:.2f}".replace(".", ","),
    lambda x: f"{x:,.2f} €".translate(str.maketrans(",.", ".,")),
    lambda x: f"{x:,.2f}".replace(",", "\u202f").replace(".", ","),
    lambda x: f"${x:,.2f} " if x >= 0 else f"(${-x:,.2f})",
    lambda x: f"{abs(x):.2f}{'-' * (x < 0)}",
    lambda x: f" {x:.2f} kg".replace("-", "−"),
]
HEADERS = [
    ("date", "product", "quantity"),
    ("日期", "商品", "销量"),
    (" DATE", "Item ID ", "Units Sold"),
    ("ds", "unique_id", "y"),
]
NAMES = ["007", "-10", "=1+1", 'Nails 5", boxed', "Crème; brûlée", "92号汽油", "<script>", "NA"]


def save(rows, path, chance):
    if path.suffix == ".xlsx":
        with xlsxwriter.Workbook(path) as book:
            if chance.random() < 0.5:
                book.add_worksheet("Notes").write(0, 0, "See the next sheet")
            sheet, left = book.add_worksheet(), chance.choice([0, 2])
            for number, row in enumerate(rows):
                for place, cell in enumerate(row):
                    sheet.write_string(number, place + left, cell)
        return {}
    text, encoding = io.StringIO(), chance.choice(["utf-8", "utf-8-sig", "utf-16", "gb18030"])
    style = {"delimiter": chance.choice(",;\t|"), "lineterminator": chance.choice(["\n", "\r\n"])}
    csv.writer(text, quoting=chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), **style).writerows(rows)
    data = text.getvalue().encode(encoding)
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return {} if encoding.startswith("utf-8") else {"encoding": encoding}


@pytest.mark.parametrize("seed", range(150))
def test_a_panel_in_a_random_layout_reads_back_equal(seed, tmp_path):
    chance = random.Random(seed)
    every, start = chance.choice([("1d", date(2023, 12, 5)), ("1w", date(2020, 11, 2)), ("1mo", date(2021, 3, 1))])
    names, dates = chance.sample(NAMES, 3), pl.date_range(start, start + timedelta(2000), every, eager=True).head(40)
    truth = {(name, day): round(chance.uniform(-200, 5000), 2) for name in names for day in dates}
    day, number = chance.choice(DATES["any"] + DATES.get(every, []) * 3), chance.choice(NUMBERS)
    when, what, many = chance.choice(HEADERS)
    layout = chance.choice(["long", "dates across", "products across", *["year and month"] * (every == "1mo")])
    total = chance.random() < 0.5

    if layout == "dates across":
        rows = [[what, *map(day, dates), *["Total"] * total]]
        for name in names:
            values = [truth[name, d] for d in dates]
            rows.append([name, *map(number, values + [sum(values)] * total)])
        rows += [["Total", *(number(sum(truth[n, d] for n in names)) for d in dates), ""]] * total
    elif layout == "products across":
        rows = [[when, *names, *["合计"] * total]]
        for d in dates:
            values = [truth[name, d] for name in names]
            rows.append([day(d), *map(number, values + [sum(values)] * total)])
    else:
        locale = chance.choice(["en", "pt", "de", "fr"])
        split = lambda d: [str(d.year), format_date(d, "MMM", locale).upper()]
        heads, cells = (["Year", "Month"], split) if layout == "year and month" else ([when], lambda d: [day(d)])
        rows = [[*cells(d), name, number(value)] for (name, d), value in truth.items()]
        chance.shuffle(rows)
        rows = [[*heads, what, many], *rows, *[["Total", *[""] * len(heads), number(sum(truth.values()))]] * total]
    if chance.random() < 0.5:
        rows.insert(chance.randrange(2, len(rows)), [""] * len(rows[0]))
    if chance.random() < 0.5:
        rows = [["Sales report"], ["Printed", "2024-06-01"], [], *rows, [], ["* Figures are provisional."]]
    path = tmp_path / chance.choice(["sales.csv", "Sales.CSV", "销量.txt", "sales.csv.gz", "sales.xlsx"])

    assert as_read(forestock.inspect(path, **save(rows, path, chance))) == pytest.approx(truth, abs=0.011)


def read(tmp_path, text, **options):
    (tmp_path / "sales.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return list(as_read(forestock.inspect(tmp_path / "sales.csv", **options)).items())


def test_the_order_of_day_and_month_is_asked_for_when_nothing_settles_it(tmp_path):
    text = "date,qty\n01/02/2024,1\n01/03/2024,2\n01/04/2024,3\n"
    with pytest.raises(InputError, match=r"row 2.*day or the month first[\s\S]*--date-format %d/%m/%Y"):
        read(tmp_path, text)
    assert read(tmp_path, text, date_format="%d/%m/%Y")[1] == ((date(2024, 3, 1),), 2)
    assert read(tmp_path, text, date_format="%m/%d/%Y")[1] == ((date(2024, 1, 3),), 2)
    assert read(tmp_path, text + "01/13/2024,4\n")[1] == ((date(2024, 1, 3),), 2)


def test_a_mark_that_may_be_decimal_or_thousands(tmp_path):
    text = "date;qty\n2024-01-01;1.234\n2024-01-02;987\n"
    with pytest.raises(InputError, match=r"row 2.*1\.234[\s\S]*--decimal"):
        read(tmp_path, text)
    assert read(tmp_path, text, decimal=",")[0][1] == 1234
    assert read(tmp_path, "date;qty;price\n2024-01-01;1.234;2,5\n2024-01-02;987;2\n")[0][1] == 1234
    assert read(tmp_path, 'date,qty\n2024-01-01,"1,234"\n2024-01-02,987\n')[0][1] == 1234


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("日期,销量\n2024-01-01,1\n".encode("gbk"), "gbk.*cp1252.*utf-16"),
        ("date,qty\n2024-01-01,1\n".encode("utf-16-le"), "gbk.*cp1252.*utf-16"),
        ("date,qty\n2024-01-01,1 kg\n2024-01-02,500 g\n", "mixes the units"),
        ("date,qty\n2024-01-01,1\n2024-01-02,1,5\n2024-01-03,2\n", "row 3: This row has more cells"),
        ('date,item,qty\n2024-01-01,"a,1\n2024-01-02,a,1\n2024-01-03,a,2\n', "row 2: A quote"),
        ("2024-01-01,a,1\n2024-01-02,a,2\n", "no header"),
        ("date,qty,qty\n2024-01-01,1,2\n", 'Two columns are named "qty"'),
        ("date,item,qty\n2024-01-01,a,1\n2024-01-02,a,1\n,a,2\n", "row 4.*not a date"),
        ("Ngày đặt,Ngày gửi,qty\n2024-01-01,2024-01-03,1\n", "--date"),
        ("item,2024-01,2024-02\na,1,2\nAdjusted,,\na,3,4\n", r"row 4[\s\S]*--rows"),
    ],
)
def test_what_cannot_be_read_safely_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_subtotals_go_but_a_brand_called_total_stays(tmp_path):
    rows = "date,store,brand,qty\n" + "".join(
        f"2024-01-0{n},{store},{brand},{qty}\n"
        for n in (1, 2)
        for store, brand, qty in [
            ("N", "Total", 9),
            ("N", "Acme", 2),
            ("N", "Best", 3),
            ("S", "Acme", 4),
            ("S", "Best", 1),
            ("S Total", "", 5),
        ]
    )
    assert sorted({key[:2] for key, _ in read(tmp_path, rows)}) == [
        ("N", "Acme"),
        ("N", "Best"),
        ("N", "Total"),
        ("S", "Acme"),
        ("S", "Best"),
    ]


def test_merged_cells_repeat_the_label_above(tmp_path):
    text = "store,date,qty\nA,2024-01-01,1\n,2024-01-02,2\nB,2024-01-01,3\n,2024-01-02,4\n"
    assert [(key[0], value) for key, value in read(tmp_path, text)] == [("A", 1), ("A", 2), ("B", 3), ("B", 4)]


def test_sheets_are_chosen_or_stacked(tmp_path):
    sales, path = sales_of(poisson(9, 2, 20)), tmp_path / "book.xlsx"
    with xlsxwriter.Workbook(path) as book:
        for name, half in (("first", sales.head(20)), ("second", sales.tail(20))):
            half.write_excel(book, name)
    with pytest.raises(InputError, match=r"first, second[\s\S]*--sheet"):
        forestock.inspect(path)
    assert as_read(forestock.inspect(path, sheet="all")) == as_read(forestock.inspect(sales))
    assert as_read(forestock.inspect(f"{path}#second")) == as_read(forestock.inspect(sales.tail(20)))
    assert len(as_read(forestock.inspect(path, sheet="first", rows="2:6"))) == 5


def test_a_folder_or_glob_is_one_table_and_errors_name_the_part(tmp_path):
    sales = sales_of(poisson(9, 2, 20))
    sales.head(20).write_csv(tmp_path / "part1.csv")
    sales.tail(20).select("quantity", "date", PRODUCT="product").write_parquet(tmp_path / "part2.parquet")
    assert (
        as_read(forestock.inspect(tmp_path))
        == as_read(forestock.inspect(tmp_path / "part*"))
        == as_read(forestock.inspect(sales))
    )
    (tmp_path / "part3.csv").write_text("product,date,quantity\nx,2022-01-04,1\nx,2022-01-05,one\n")
    with pytest.raises(InputError, match=r"part3\.csv, row 3"):
        forestock.inspect(tmp_path)


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.csv.gz", "out.parquet", "out.xlsx"])
@pytest.mark.parametrize("wide", [False, True])
def test_labels_survive_being_written_and_read_again(tmp_path, name, wide):
    labels = [*NAMES, "@sum(A1)", "+49", "'=quoted", "http://example.com"]
    result = forestock.forecast(
        sales_of({label: poisson(9, 20) for label in labels}), model="ets", horizon=3, out=tmp_path / name, wide=wide
    )
    again = forestock.inspect(tmp_path / name, **({"keys": "product,measure"} if wide else {"quantity": "mean"}))
    table = again.table.filter(measure="mean") if wide else again.table
    assert dict(table.select("product", "total").rows()) == pytest.approx(
        dict(result.totals().select("product", "mean").rows()), rel=1e-4
    )


def test_text_never_becomes_a_formula(tmp_path):
    import zipfile

    sales = sales_of({label: poisson(9, 20) for label in ["=1+1", "-10", "-2+3", "@x", "<script>"]}).rename(
        {"product": "=key"}
    )
    for name in ("out.csv", "out.xlsx"):
        forestock.forecast(sales, model="ets", horizon=1, out=tmp_path / name)
    cells = {row[0] for row in csv.reader((tmp_path / "out.csv").read_text().splitlines())}
    assert cells == {"'=key", "'=1+1", "-10", "'-2+3", "'@x", "<script>"}
    sheet = zipfile.ZipFile(tmp_path / "out.xlsx").read("xl/worksheets/sheet1.xml").decode()
    assert "<f>" not in sheet and "<t>=1+1</t>" in sheet and "&lt;script&gt;" in sheet


def test_the_same_reader_serves_drivers_and_attributes(tmp_path):
    (tmp_path / "price.csv").write_text(
        "Preisliste\n\nArtikel;03.01.2022;04.01.2022;05.01.2022\nitem 000;1,50 €;1,60 €;1,70 €\n"
    )
    (tmp_path / "items.csv").write_text("商品\t品类\nitem 000\t饮料\n合计\t\n", "utf-8")
    result = forestock.inspect(sales_of([[1, 2]]), drivers=tmp_path / "price.csv", attributes=tmp_path / "items.csv")
    assert result.sales.panel.drivers["price"].full()[0] == pytest.approx([1.5, 1.6, 1.7])
    assert "Known ahead: price" in said(result) and result.sales.panel.series["品类"].item() == "饮料"


def test_the_labels_in_partitions_names_are_read_as_they_were_written(tmp_path):
    sales = sales_of({"a b/c=d": poisson(9, 30), "茶": poisson(9, 30, seed=1), "none": poisson(9, 30, seed=2)})
    sales = sales.with_columns(pl.col("product").replace("none", None))
    sales.write_parquet(tmp_path / "sales", partition_by="product")
    for file in (tmp_path / "sales").rglob("*.parquet"):  # as Spark and pyarrow leave them
        pl.read_parquet(file.read_bytes()).drop("product").write_parquet(file)
    assert as_read(forestock.inspect(tmp_path / "sales")) == as_read(forestock.inspect(sales))
