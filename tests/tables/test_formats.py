"""Encodings, folders, typed columns and workbooks are read as a person sees them, and within the memory allowed."""

import gzip
import io
import struct
import subprocess
import sys
import zipfile
from datetime import time, timedelta
from decimal import Decimal
from uuid import UUID

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from helpers import day, said

import forestock
from forestock import InputError
from forestock.scale import layout, pieces

DAYS = 30
HEADER = ("product", "date", "quantity")
TERMS = {"lead_time": 2, "review": 7, "service_level": 0.9, "model": "seasonal-naive"}
QUICK = {"model": "seasonal-naive", "horizon": 1}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(layout, "WHOLE", 40)
    monkeypatch.setattr(layout, "BLOCK", 40)
    monkeypatch.setattr(pieces, "TEXT_ROWS", 10)


def rows_of(rates):
    """Each product sells its rate every day."""
    return [HEADER, *((name, str(day(n)), rate) for name, rate in rates.items() for n in range(DAYS))]


def text_of(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def put(path, rows, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pl.DataFrame(rows[1:], rows[0], orient="row").write_parquet(path)
    elif path.suffix == ".xlsx":
        path.write_bytes(workbook_of(rows))
    else:
        data = text_of(rows).encode(encoding)
        path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def rates_in(result, *keys):
    """What each series sold a day, as read."""
    table = result.table.select(*(keys or ["product"]), pl.col("total") / DAYS)
    return {row[0] if len(row) == 2 else row[:-1]: pytest.approx(row[-1]) for row in table.rows()}


def means_in(result, *keys):
    return {row[:-1]: round(row[-1]) for row in result.table.select(*keys, "mean").rows()}


# Encodings


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("given", [None, "cp1252", "sales.csv=gbk"])
@pytest.mark.parametrize("name", ["sales.csv", "sales.csv.gz"])
def test_a_byte_order_mark_wins(tmp_path, encoding, given, name):
    data = ("\ufeff" + text_of(rows_of({"Käse": 2, "茶": 3}))).encode(encoding)
    (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    given = given and given.replace("sales.csv", name)
    assert rates_in(forestock.inspect(name, encoding=given)) == {"Käse": 2, "茶": 3}


@pytest.mark.parametrize("encoding", ["gb18030", "latin-1", "cp850", "utf_8", "utf-8-sig", "utf-16-be", "utf-32"])
def test_pythons_names_of_encodings_work(tmp_path, encoding):
    put(tmp_path / "sales.csv", rows_of({"Käse": 2}), encoding)
    assert rates_in(forestock.inspect("sales.csv", encoding=encoding)) == {"Käse": 2}


@pytest.fixture
def two_encodings(tmp_path):
    put(tmp_path / "in/west/Sales, June.csv", rows_of({"Käse": 2}), "cp1252")
    put(tmp_path / "in/east/china.csv", rows_of({"茶": 3}), "gbk")


@pytest.mark.usefixtures("two_encodings")
@pytest.mark.parametrize(
    "encoding",
    [
        "Sales, June.csv=cp1252,china.csv=gbk",
        "cp1252,in/east/china.csv=gbk",
        "west=cp1252, east/=gbk",
        "in=cp1252,ch*.csv=gbk",
        "china.csv=gbk,*.csv=cp1252",
        "./in/../in/east=gbk,cp1252",
    ],
)
def test_each_file_may_have_its_own_encoding(encoding):
    assert rates_in(forestock.inspect("in", encoding=encoding)) == {"Käse": 2, "茶": 3}


@pytest.mark.usefixtures("two_encodings", "small_blocks")
def test_each_file_keeps_its_encoding_in_blocks():
    result = forestock.forecast("in", encoding="west=cp1252,in/east/china.csv=gbk", out="out.csv", **QUICK)
    assert said(result, "blocks") and means_in(result, "product") == {("Käse",): 2, ("茶",): 3}


def test_each_file_keeps_its_encoding_in_a_workspace(tmp_path):
    put(tmp_path / "shop/sales.csv", rows_of({"Café": 2}), "cp1252")
    put(tmp_path / "shop/stock.csv", [("product", "on_hand"), ("Café", 77)], "gbk")
    forestock.init("shop", encoding="sales.csv=cp1252,stock.csv=gbk", lead_time=2, review=7, service_level=0.9)
    assert forestock.run("shop").orders.select("product", "on_hand").rows() == [("Café", 77)]


@pytest.mark.usefixtures("two_encodings")
@pytest.mark.parametrize(
    ("encoding", "message"),
    [
        ("west=cp1252", "--encoding china.csv=cp1252"),
        ("east=gbk", '--encoding "Sales, June.csv"=cp1252'),
        ("cp1252,chine.csv=gbk", '"chine.csv", which is none of the input files'),
        ("china.csv=gbq", 'no encoding "gbq"'),
        ("hex", 'no encoding "hex"'),
        ("cp1252,gbk", "two encodings"),
    ],
)
def test_a_missing_or_mistaken_encoding_is_named(encoding, message):
    with pytest.raises(InputError, match=message):
        forestock.inspect("in", encoding=encoding)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_bytes_that_do_not_decode_far_down_a_file_are_refused(tmp_path, encoding):
    (tmp_path / "sales.csv").write_bytes(
        text_of(rows_of(dict.fromkeys(range(99), 1))).encode() + b"\x81,2022-01-03,1\n"
    )
    with pytest.raises(InputError, match=f"(?i)not {encoding} text"):
        forestock.inspect("sales.csv", encoding=encoding)


# Typed columns

IDS = [UUID("6fa459ea-ee8a-3ca4-894e-db77e160355e"), UUID(int=1)]
LONG = ["1234567890123456789012345678", "1234567890123456789012345679"]
KEYS = {
    "uuid": (pa.array([one.bytes for one in IDS], pa.uuid()), list(map(str, IDS))),
    "16 bytes": (pa.array([one.bytes for one in IDS], pa.binary(16)), list(map(str, IDS))),
    "decimal": (pa.array([Decimal(1001), Decimal(1000)], pa.decimal128(38, 10)), ["1001", "1000"]),
    "long decimal": (pa.array(map(Decimal, LONG), pa.decimal128(38, 10)), LONG),
    "binary text": (pa.array(["Käse".encode(), b"sixteen letters."]), ["Käse", "sixteen letters."]),
    "binary code": (pa.array([b"\xff\x01", b"\xff\x02"]), ["ff01", "ff02"]),
    "dictionary": (pa.array([b"a", b"b"]).dictionary_encode(), ["a", "b"]),
    "time": (pa.array([time(6), time(14, 30)]), ["06:00:00", "14:30:00"]),
    "duration": (pa.array([timedelta(14), timedelta(0)]), ["14d", "0d"]),
}


def typed_sales(keys, **more):
    quantities = pa.array([Decimal("1.125")] * DAYS + [Decimal(3)] * DAYS, pa.decimal128(38, 10))
    dates = [day(n) for n in range(DAYS)] * 2
    return pa.table({"product": keys.take([0] * DAYS + [1] * DAYS), "date": dates, "quantity": quantities, **more})


@pytest.mark.parametrize("kind", KEYS)
def test_a_key_of_any_type_in_parquet_is_the_text_that_a_person_sees(kind):
    keys, labels = KEYS[kind]
    pq.write_table(typed_sales(keys), "sales.parquet")
    # A decimal comma, which is meant for text files, must not turn 1.125 into 1125.
    assert rates_in(forestock.inspect("sales.parquet", decimal=",")) == {labels[0]: 1.125, labels[1]: 3}


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("kind", ["uuid", "decimal", "long decimal"])
def test_typed_keys_are_the_same_in_blocks(kind):
    keys, labels = KEYS[kind]
    pq.write_table(typed_sales(keys, photo=[b"\xff" * 99] * 2 * DAYS), "sales.parquet")
    result = forestock.forecast("sales.parquet", out="out.parquet", decimal=",", **QUICK)
    assert said(result, "blocks") and means_in(result, "product") == {(labels[0],): 1, (labels[1],): 3}


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("out", [None, "out.parquet"])
def test_a_decimal_key_may_have_a_fraction(out):
    pq.write_table(typed_sales(pa.array([Decimal("10.5"), Decimal(10)], pa.decimal128(38, 10))), "sales.parquet")
    result = forestock.forecast("sales.parquet", keys="product", out=out, **QUICK)
    assert means_in(result, "product") == {("10.5",): 1, ("10",): 3}


@pytest.mark.parametrize(
    ("keys", "labels"),
    [
        (IDS, list(map(str, IDS))),
        ([Decimal("1001.0000000000"), Decimal("1E+3")], ["1001", "1000"]),
        ([b"a", b"b"], ["a", "b"]),
    ],
)
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_python_objects_are_keys_too(keys, labels, library):
    columns = {"date": [day(n) for n in range(DAYS)] * 2, "quantity": [2] * DAYS + [3] * DAYS}
    products = [key for key in keys for _ in range(DAYS)]
    if library == "pandas":
        frame = pd.DataFrame({"product": products, **columns})
    else:
        frame = pl.DataFrame({"product": pl.Series(products, dtype=pl.Object), **columns})
    assert rates_in(forestock.inspect(frame)) == {labels[0]: 2, labels[1]: 3}


def test_columns_that_cannot_be_used_are_named_once_for_all_parts(tmp_path):
    unusable = {"tags": [[1]], "address": [{"city": "x"}], "photo": [b"\xff" * 99]}
    for name in "abc":
        sales = typed_sales(pa.array([name, name * 2]), **{key: value * 2 * DAYS for key, value in unusable.items()})
        pq.write_table(sales, f"{name}.parquet")
    assert said(forestock.inspect("*.parquet")).count("Not used: tags, address, photo of a.parquet and 2 more") == 1
    frame = pd.DataFrame(rows_of({"a": 1})[1:], columns=HEADER).assign(tags=[[1]] * DAYS)
    assert "Not used: tags of the sales" in said(forestock.inspect(frame))


def test_the_notes_of_later_parts_are_kept(tmp_path):
    put(tmp_path / "a.csv", rows_of({"a": 1}))
    for name in "bcd":
        put(tmp_path / f"{name}.csv", [("Sales report",), *rows_of({name: 1})])
    assert said(forestock.inspect("*.csv"), "layout") == "b.csv and 2 more: the header is on row 2."


# Folders

STORES = {("A", "a"): 2, ("B/2", "a"): 3}


def partitions(tmp_path, extension):
    """Below a folder that only looks like a key, and beside what writers leave."""
    root = tmp_path / "_exports/user=me/in"
    for folder, rate in {"store=A": 2, "store=B%2F2": 3, "_temporary/store=A": 9, "store=A/.draft": 9}.items():
        put(root / folder / f"part{extension}", rows_of({"a": rate}))
    put(root / "__MACOSX" / f"part{extension}", rows_of({"b": 9}))
    return root


@pytest.mark.parametrize("extension", [".csv", ".xlsx", ".parquet"])
@pytest.mark.parametrize("form", ["folder", "glob", "deep glob", "glob of folders", "files", "folders", "twice"])
def test_folders_below_the_path_give_keys(tmp_path, extension, form):
    root = partitions(tmp_path, extension)
    source = {
        "folder": root,
        "glob": root / "*" / "part*",
        "deep glob": root / "**" / "part*",
        "glob of folders": root / "store=*",
        "files": sorted(root.glob("store=*/part*")),
        "folders": sorted(root.glob("store=*")),
        "twice": [root, root / "store=A" / ".." / "store=A" / f"part{extension}"],
    }[form]
    result = forestock.inspect(source)
    assert rates_in(result, "store", "product") == STORES
    assert "user" not in result.sales.panel.series.columns


@pytest.mark.parametrize("extension", [".csv", ".parquet"])
def test_the_folder_that_was_given_is_no_key(tmp_path, extension):
    result = forestock.inspect(partitions(tmp_path, extension) / "store=A")
    assert rates_in(result) == {"a": 2} and not {"store", "user"} & set(result.sales.panel.series.columns)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("extension", [".csv", ".xlsx", ".parquet"])
@pytest.mark.parametrize("listed", [False, True])
def test_folders_give_keys_in_blocks(tmp_path, extension, listed):
    root = partitions(tmp_path, extension)
    source = sorted(root.glob("store=*/part*")) * 2 if listed else root
    result = forestock.forecast(source, out="out.csv", **QUICK)
    assert said(result, "blocks") and means_in(result, "store", "product") == STORES
    assert "user" not in result.table.columns


# Workbooks


def workbook_of(rows, change=lambda book, sheet: None):
    with xlsxwriter.Workbook(data := io.BytesIO()) as book:
        sheet = book.add_worksheet("Sales")
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
        change(book, sheet)
    return data.getvalue()


def zipped(parts):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content, zipfile.ZIP_STORED if name == "mimetype" else None)
    return data.getvalue()


def replaced(workbook, old, new):
    with zipfile.ZipFile(io.BytesIO(workbook)) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in content for content in parts.values())
    return zipped({name: content.replace(old, new) for name, content in parts.items()})


def ods_of(rows, more=""):
    """Laid out as LibreOffice saves it, with XML for any further rows."""
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    body = "".join(f"<table:table-row>{''.join(map(cell.format, row))}</table:table-row>" for row in rows)
    table = f'<table:table table:name="Sales">{body}{more}</table:table>'
    return zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest:manifest></manifest:manifest>",
            "content.xml": f"<office:document-content>{table}</office:document-content>",
        }
    )


@pytest.mark.parametrize("error", ["#REF!", "#DIV/0!", "#VALUE!", "#SPILL!", "#CALC!"])
@pytest.mark.parametrize("form", ["xlsx", "ods"])
def test_an_error_cell_is_refused_as_its_text_in_a_csv_would_be(tmp_path, error, form):
    rows = rows_of({"a": 2})
    if form == "xlsx":
        book = workbook_of(rows, lambda _, sheet: sheet.write_formula("C5", "=1", None, "#NUM!"))
        book = replaced(book, b"#NUM!", error.encode())
    else:
        rows[4] = (*rows[4][:2], error)
        stored = 'office:value-type="string" office:string-value="" calcext:value-type="error"><text:p>#'
        book = replaced(ods_of(rows), b'office:value-type="string"><text:p>#', stored.encode())
    (tmp_path / f"sales.{form}").write_bytes(book)
    with pytest.raises(InputError, match=f'row 5: "{error}" in column "quantity" is not a number'):
        forestock.inspect(f"sales.{form}")


def test_an_error_on_another_sheet_does_no_harm(tmp_path):
    book = workbook_of(rows_of({"a": 2}), lambda book, _: book.add_worksheet().write_formula("A1", "=1", None, "#NUM!"))
    (tmp_path / "sales.xlsx").write_bytes(replaced(book, b"#NUM!", b"#SPILL!"))
    assert rates_in(forestock.inspect("sales.xlsx")) == {"a": 2}


def test_a_workbooks_numbers_and_flags_keep_apart(tmp_path):
    put(tmp_path / "sales.xlsx", rows_of({1: 2, 0.1 + 0.2: 3, 1234567890123: 4, False: 5, 0.0001: 6}))
    expected = {"1": 2, "0.3": 3, "1234567890123": 4, "false": 5, "0.0001": 6}
    assert rates_in(forestock.inspect("sales.xlsx", keys="product")) == expected


def test_a_hidden_sheet_counts_only_if_it_is_named(tmp_path):
    def add_hidden(book, _):
        sheet = book.add_worksheet("Old")
        sheet.hide()
        for number, row in enumerate(rows_of({"old": 9})):
            sheet.write_row(number, 0, row)

    (tmp_path / "sales.xlsx").write_bytes(workbook_of(rows_of({"a": 2}), add_hidden))
    for sheet in (None, "all"):
        result = forestock.inspect("sales.xlsx", sheet=sheet)
        assert rates_in(result) == {"a": 2} and "Not used: the hidden sheets Old" in said(result)
    assert rates_in(forestock.inspect("sales.xlsx#Old")) == {"old": 9}


@pytest.mark.parametrize("real", ["a.xlsx", "a.parquet", "a.csv", "a.csv.gz"])
@pytest.mark.parametrize("name", ["sales.csv", "sales.xls", "sales.parquet", "sales.csv.gz"])
def test_a_file_is_read_as_what_it_is(tmp_path, real, name):
    put(tmp_path / real, rows_of({"a": 2})).rename(name)
    assert rates_in(forestock.inspect(name)) == {"a": 2}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("<html><table><tr><td>Käse</td></tr></table></html>".encode("cp1252"), "a web page"),
        ('<?xml version="1.0"?><Workbook/>'.encode("utf-16"), "a web page or XML"),
        (zipped({"sales.csv": "a,b"}), "a compressed archive"),
        (gzip.compress(workbook_of([HEADER])), "a compressed archive"),
        (workbook_of([HEADER])[:900], "not a workbook that can be opened"),
        (b"%PDF-1.7\n\xe2\xe3", "a PDF"),
    ],
    ids=["html", "xml", "zip", "gzipped workbook", "half a workbook", "pdf"],
)
@pytest.mark.parametrize("name", ["sales.csv", "sales.xls"])
def test_a_file_that_is_no_table_is_called_what_it_is(tmp_path, content, cause, name):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: The file is {cause}"):
        forestock.inspect(name)


@pytest.mark.parametrize("separator", ";,\t^")
def test_a_first_line_may_name_the_separator(tmp_path, separator):
    (tmp_path / "sales.csv").write_text(f"sep={separator}\n" + text_of(rows_of({"a|b": 2}), separator), "utf-8-sig")
    assert rates_in(forestock.inspect("sales.csv")) == {"a|b": 2}


# Limits


def xls_with_last_cell():
    """The records of an Excel 97 workbook whose four sheets have a first and a last cell, in its container."""

    def record(kind, layout="", *values):
        return struct.pack("<HH" + layout, kind, struct.calcsize("<" + layout), *values)

    def start(kind):
        return record(0x809, "HH12x", 0x600, kind)

    cells = b"".join(record(0x203, "HHHd", row, column, 0, 1.0) for row, column in [(0, 0), (65535, 255)])
    sheet = start(0x10) + cells + record(0xA)
    names = b"".join(record(0x85, "IHBBc", 76 + n * len(sheet), 0, 1, 0, str(n).encode()) for n in range(4))
    stream = (start(5) + names + record(0xA) + 4 * sheet).ljust(4096, b"\0")

    def entry(name, kind, child, first, size):
        return struct.pack(
            "<64sHBBiii36xiQ", name.encode("utf-16-le"), 2 * len(name) + 2, kind, 1, -1, -1, child, first, size
        )

    header = struct.pack(
        "<8s16xHHHHH10xII4xIiIiIi", bytes.fromhex("d0cf11e0a1b11ae1"), 62, 3, 0xFFFE, 9, 6, 1, 1, 4096, -2, 0, -2, 0, 0
    )
    chains = struct.pack("<10i", -3, -2, *range(3, 10), -2)
    folder = entry("Root Entry", 5, 1, -2, 0) + entry("Workbook", 2, -1, 2, 4096)
    return header.ljust(512, b"\xff") + chains.ljust(512, b"\xff") + folder.ljust(512, b"\0") + stream


def repeated(start, line, megabytes):
    """Gzip allows many members, so a large file is quick to make."""
    return gzip.compress(start.encode()) + gzip.compress(line.encode() * (1_000_000 // len(line))) * megabytes


def many_parquet_rows():
    rows = pl.LazyFrame().select(product=pl.repeat("a", 30_000_000), date=day(0), quantity=1)
    rows.sink_parquet(data := io.BytesIO())
    return data.getvalue()


SALES = rows_of({"a": 2})
ODS_REPEATS = (
    '<table:table-row table:number-rows-repeated="1000000">'
    '<table:table-cell table:number-columns-repeated="{}" office:value="1"/></table:table-row>'
)
OVERSIZED = {
    "last cell.xlsx": (lambda: workbook_of(SALES, lambda _, sheet: sheet.write("XFD1048576", 1)), "stray cell"),
    "far cell.xlsx": (lambda: workbook_of(SALES, lambda _, sheet: sheet.write("XFD5000", 1)), "stray cell"),
    "long text.xlsx": (lambda: replaced(workbook_of(SALES * 900), b">a<", b">" + b"a" * 30_000 + b"<"), "memory"),
    "last cell.xls": (xls_with_last_cell, "stray cell"),
    "repeats.ods": (lambda: ods_of(SALES, ODS_REPEATS.format(90)), "stray cell"),
    "more repeats.ods": (lambda: ods_of(SALES, ODS_REPEATS.format(16_000)), "stray cell"),
    "rows.csv.gz": (lambda: repeated(text_of(SALES), "a,2022-01-03,1\n", 900), "memory"),
    "empty rows.csv.gz": (lambda: repeated(text_of(SALES), "\n", 900), "memory"),
    "first line.csv.gz": (lambda: repeated("", "x", 900), "A line has more than|memory"),
    "last line.csv.gz": (lambda: repeated(text_of(SALES * 3), ",", 50), "A line has more than|memory"),
    "columns.csv": (lambda: text_of([range(200_000)] * 3).encode(), "200,000 columns"),
    "rows.parquet": (many_parquet_rows, "memory"),
}
# A fresh process, since a child's peak starts from the size of its parent.
PEAK = """
import resource, subprocess, sys
code = subprocess.run([sys.executable, "-m", "forestock", *sys.argv[1:]]).returncode
print(code, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems count and limit memory in other ways")
@pytest.mark.parametrize("name", OVERSIZED)
@pytest.mark.parametrize("role", ["sales", "attributes"])
def test_an_oversized_file_is_refused_within_the_memory_allowed(tmp_path, name, role):
    make, causes = OVERSIZED[name]
    (tmp_path / name).write_bytes(make())
    put(tmp_path / "sales.csv", SALES)
    arguments = ["forecast", name] if role == "sales" else ["inspect", "sales.csv", "--attributes", name]
    done = subprocess.run([sys.executable, "-c", PEAK, *arguments, "--memory", "500MB"], capture_output=True, text=True)
    code, peak = map(int, done.stdout.split())
    assert code == 2 and peak < 500e6
    assert any(cause in done.stderr for cause in causes.split("|")), done.stderr


def test_files_that_fit_one_by_one_are_refused_together(tmp_path):
    for number in range(9):
        (tmp_path / f"{number}.csv.gz").write_bytes(repeated(text_of(SALES), "a,2022-01-03,1\n", 2))
    forestock.inspect("0.csv.gz", memory="300MB")
    with pytest.raises(InputError, match="too large to read whole"):
        forestock.inspect("*.gz", memory="300MB")


def test_a_false_dimension_does_no_harm(tmp_path):
    (tmp_path / "sales.xlsx").write_bytes(replaced(workbook_of(SALES), b'"A1:C31"', b'"A1:XFD1048576"'))
    assert rates_in(forestock.inspect("sales.xlsx", memory="500MB")) == {"a": 2}


@pytest.mark.usefixtures("small_blocks")
def test_a_packed_file_is_read_in_lots_that_keep_its_rows_numbers(tmp_path):
    rows = rows_of({'"two\nlines"': 2, "茶": 3})
    put(tmp_path / "sales.csv.gz", rows, "utf-16")
    result = forestock.forecast("sales.csv.gz", out="out.parquet", **QUICK)
    assert said(result, "blocks") and means_in(result, "product") == {("two\nlines",): 2, ("茶",): 3}
    put(tmp_path / "sales.csv.gz", [*rows_of({"a": 2, "b": 3}), ("b", day(DAYS), "many")])
    with pytest.raises(InputError, match=r'sales.csv.gz, row 62: "many"'):
        forestock.forecast("sales.csv.gz", out="out.parquet", **QUICK)


# Outputs


@pytest.mark.parametrize("source", ["in", "in/*.csv", "**/j*.csv", "link"])
@pytest.mark.parametrize("option", ["out", "totals", "changes"])
def test_no_output_replaces_an_input(tmp_path, source, option):
    before = put(tmp_path / "in/june.csv", SALES).read_bytes()
    (tmp_path / "link").symlink_to("in")
    with pytest.raises(InputError, match="also an input"):
        forestock.forecast(source, **{option: "in/june.csv"})
    assert (tmp_path / "in/june.csv").read_bytes() == before


def test_no_output_replaces_another_tables_input(tmp_path):
    put(tmp_path / "sales.csv", SALES)
    put(tmp_path / "stock/north.csv", [("product", "on_hand"), ("a", 5)])
    with pytest.raises(InputError, match="also an input"):
        forestock.plan("sales.csv", stock="stock", out="stock/north.csv", **TERMS)


def test_an_output_that_would_be_read_next_time_is_refused(tmp_path, cli):
    put(tmp_path / "sales.csv", SALES)
    assert "forecast.csv: The next run would read this output as input" in cli("forecast", ".", ok=False)
    with pytest.raises(InputError, match="next run would read"):
        forestock.forecast("s*.csv", out="summary.csv")
    assert [path.name for path in tmp_path.iterdir()] == ["sales.csv"]


@pytest.mark.parametrize(("source", "out"), [("s*.csv", "forecast.csv"), (".", "_out/f.csv"), ("*.csv", "out/f.csv")])
def test_an_output_beside_the_input_is_the_same_the_second_time(tmp_path, source, out):
    put(tmp_path / "sales.csv", SALES)
    (tmp_path / out).parent.mkdir(exist_ok=True)
    for _ in range(2):
        result = forestock.forecast(source, out=out, save="model", report="report.html", decimal=".", **QUICK)
        assert means_in(result, "product") == {("a",): 2}


def test_no_folder_of_results_goes_among_the_inputs(tmp_path):
    put(tmp_path / "in/rows.csv", SALES)
    with pytest.raises(InputError, match="mixed with the input"):
        forestock.graph_build("in", out="in/graph")
    with pytest.raises(InputError, match="mixed with the input"):
        forestock.transit_fit("in", save="in/model")


@pytest.mark.parametrize(
    ("sales", "options", "cause"),
    [
        ("in", {"out": "in/june.csv"}, "also an input"),
        ("in", {"out": "in/forecast.csv"}, "next run would read"),
        ("in", {"out": "both.csv", "orders": "both.csv"}, "another output"),
        (".", {}, "mixed with the input"),
    ],
)
def test_a_workspaces_run_keeps_out_of_its_inputs(tmp_path, sales, options, cause):
    put(tmp_path / "in/june.csv", SALES)
    (tmp_path / "forestock.toml").write_text(f'sales = "{sales}"\n')
    with pytest.raises(InputError, match=cause):
        forestock.run(**options)
