"""What a table says of itself: its notes, whether it was reshaped, and remedies that work. All data is synthetic."""

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from helpers import day, sales_of

import forestock
from forestock import InputError
from forestock.messages import Note, Text, count
from forestock.tables import Dialect, read_table
from forestock.tables.read import merge_notes
from forestock.tables.renames import note_unmatched_renames
from forestock.tables.wide import with_dated_rows

SALES = sales_of({"tea": [5] * 30, "rice": [3] * 30, "salt": [1] * 30})
TERMS = {"lead_time": 2, "review": 7, "service_level": 0.9, "model": "seasonal-naive"}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def stock_book():
    with xlsxwriter.Workbook("stock.xlsx") as book:
        for name, on_hand in (("May", 10), ("June", 20)):
            sheet = book.add_worksheet(name)
            for number, row in enumerate([("product", "on_hand"), ("tea", on_hand), ("rice", 1), ("salt", 2)]):
                sheet.write_row(number, 0, row)
    return "stock.xlsx"


def test_a_workbook_beside_the_sales_is_offered_only_what_works(stock_book):
    with pytest.raises(InputError, match=r"stock\.xlsx#NAME.*stock\.xlsx#all") as refusal:
        forestock.plan(SALES, stock=stock_book, **TERMS)
    assert "--sheet" not in str(refusal.value)
    result = forestock.plan(SALES, stock=f"{stock_book}#June", **TERMS)
    assert result.table.filter(product="tea")["on_hand"].to_list() == [20]
    assert len(read_table(f"{stock_book}#all", Dialect().for_other_tables())) == 6
    with pytest.raises(InputError, match="--sheet NAME"):
        forestock.inspect(stock_book)


def test_drivers_with_two_columns_of_dates_are_offered_only_what_works():
    prices = SALES.select("product", alpha="date", beta=pl.col("date").dt.offset_by("1d"), price=2.0)
    with pytest.raises(InputError, match='--rename "COLUMN=date"') as refusal:
        forestock.inspect(SALES, drivers=prices)
    assert "--date" not in str(refusal.value)
    assert "price" in forestock.inspect(SALES, drivers=prices, rename="alpha=date").sales.panel.drivers


def test_a_rename_that_matches_no_table_is_named(stock_book):
    SALES.rename({"quantity": "Qty 1"}).write_csv("sales.csv")
    pl.DataFrame({"product": "tea", "Cost A": 1}).write_parquet("costs.parquet")
    others = [f"{stock_book}#May", ["costs.parquet"], pd.DataFrame({"Notes": ["x"]}), pl.LazyFrame({"Lazy": [1]})]
    matched = "qty 1=units,units=quantity,On Hand=stock,Cost A=unit_cost,Notes=,Lazy="

    def notes(rename):
        return [str(note) for note in note_unmatched_renames("sales.csv", others, Dialect.of({"rename": rename}))]

    assert notes(matched) == []
    assert notes(f"{matched},Qty 2=on_hand") == ["Not renamed, since no table has such a column: Qty 2.  [--rename]"]


def test_what_several_files_say_alike_is_added_up_with_its_rows():
    def note(file, rows):
        message = Text("{file}: {rows} left out.", file=file, rows=count(len(rows), "row"))
        return file, Note("layout", message, rows=lambda: pl.DataFrame({"file": file, "row": rows}))

    (merged,) = merge_notes([note("a.csv", [4, 9]), note("b.csv", [7])])
    assert merged.text == "a.csv and 1 more: 3 rows left out."
    assert merged.rows().rows() == [("a.csv", 4), ("a.csv", 9), ("b.csv", 7)]


@pytest.mark.parametrize(
    ("text", "is_reshaped"),
    [
        (f"Weekly report\n\ndate,product,quantity\n{day(0)},tea,1\n{day(1)},tea,2\nTotal,,3\n", False),
        (f"product,{day(0)},{day(1)}\ntea,1,2\n", True),
        ("year,month,quantity\n2024,1,5\n2024,2,6\n", True),
        ("week,quantity\nW1,5\nW2,6\n", True),
    ],
    ids=["a title and a total", "dates as columns", "year and month", "numbered weeks"],
)
def test_a_table_knows_whether_its_layout_was_changed(tmp_path, text, is_reshaped):
    (tmp_path / "sales.csv").write_text(text)
    table, date = with_dated_rows(read_table("sales.csv", Dialect(first_date="2024-01-01")))
    derived = table.keep(pl.Series([True, False])).with_columns(without=[date]).changed(pl.DataFrame.clear)
    assert table.is_reshaped is is_reshaped
    assert derived.is_reshaped is is_reshaped
