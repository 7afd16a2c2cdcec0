"""Whatever a cell holds, the parsers of dates, numbers and durations give its value or a clear error."""

import random
from datetime import date, timedelta

import polars as pl
import pytest

from forestock import InputError
from forestock.tables import Dialect, read_table
from forestock.tables.durations import of_option
from forestock.tables.units import pack_sizes

PIECES = [
    *"0123456789" * 3,
    *" .,-/:+()'%#eEwdTZx×年月日周天",
    "2024",
    "99999999999",
    "１２",
    "٣",
    "²",
    "Jan",
    "mo",
    "kg",
    "\0",
]
PIECES += ["pm", "€", "inf", "nan", "case", "+05:30", "W53", "00:00", "\u00a0"]
READERS = {
    "numbers": lambda table: table.numbers("x"),
    "dates": lambda table: table.dates("x", required=False).spread(),
    "last days": lambda table: table.last_days("x").spread(),
    "durations": lambda table: table.durations("x", "day")[1],
    "pack sizes": lambda table: pack_sizes(table, "x")[0],
    "attributes": lambda table: table.converted("x"),
}


def column(cells, **dialect):
    return read_table(pl.DataFrame({"x": cells}, {"x": pl.String}), Dialect(**dialect))


def mangled(chance):
    text = list(chance.choice(["", "", "2024-06-01 10:15:00", "1,234.50", "14d", "01/02/2024", "Jan-24", "12 x 500ml"]))
    for _ in range(chance.randint(1, 4)):
        place = chance.randint(0, len(text))
        text[place : place + chance.randint(0, 2)] = chance.choice(PIECES)
    return "".join(text)


@pytest.mark.parametrize("reader", READERS)
def test_no_cell_ends_in_a_traceback(reader):
    chance, outcomes = random.Random(reader), set()
    for _ in range(250):
        cells = [mangled(chance) for _ in range(chance.choice([1, 1, 3]))]
        try:
            assert len(READERS[reader](column(cells, timezone=chance.choice([None, "UTC"])))) == len(cells)
            outcomes.add("read")
        except InputError as error:
            assert error.row and '"x"' in str(error.cause), cells
            outcomes.add("refused")
    assert "read" in outcomes and ("refused" in outcomes or reader == "attributes")


@pytest.mark.parametrize("seed", range(30))
def test_numbers_read_back_and_a_letter_among_their_digits_is_refused(seed):
    chance = random.Random(seed)
    values = [round(chance.uniform(-1, 1) * 10 ** chance.randint(1, 8), 2) for _ in range(30)]
    marks = str.maketrans(
        dict(zip(",.", chance.choice([(",", "."), (".", ","), (" ", ","), ("'", "."), ("", ",")]), strict=True))
    )
    money = chance.choice(["{}", "${}", "{} €", "SAR {}", "{}元", "{} kg"])
    negative = chance.choice(["-{}", "({})", "−{}"])
    cells = [(negative if x < 0 else "{}").format(money.format(f"{abs(x):,.2f}".translate(marks))) for x in values]
    assert column(cells).numbers("x").to_list() == values
    with pytest.raises(InputError, match="row 31"):
        column([*cells, f"1{chance.choice('Ol?')}5"]).numbers("x")


@pytest.mark.parametrize("pattern", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%b %d, %Y", "%Y%m%d", "%d-%b-%Y"])
def test_dates_read_back_or_are_asked_about(pattern):
    chance, read = random.Random(pattern), 0
    for _ in range(40):
        start = date(2000, 1, 1) + timedelta(chance.randrange(10_000))
        days = [start + timedelta(chance.randrange(400)) for _ in range(chance.choice([1, 2, 5, 40]))]
        try:
            assert column([one.strftime(pattern) for one in days]).dates("x").spread().dt.date().to_list() == days
            read += 1
        except InputError as error:
            assert "--date-format" in str(error.remedy)
    assert read > 10


@pytest.mark.parametrize(
    ("text", "days"),
    [
        ("14d", 14),
        ("2 Weeks", 14),
        ("1.5w", 10.5),
        ("1,5 w", 10.5),
        ("3mo", 91),
        ("1 month", 30),
        ("48h", 2),
        ("１４天", 14),
    ],
)
def test_a_length_of_time_in_days(text, days):
    assert of_option(text, "--lead-time").periods("day") == days


def test_a_month_has_28_to_31_days():
    assert [of_option(f"{days}d", "").periods("month") for days in (28, 30, 31, 61, 365)] == [1, 1, 1, 2, 12]


@pytest.mark.parametrize("text", ["", "3m", "2-3 weeks", "w", "1,000d", "14 dogs", "-3d", "1w2d", True])
def test_what_is_no_length_of_time(text):
    with pytest.raises(InputError, match="is not a length of time"):
        of_option(text, "--lead-time")
