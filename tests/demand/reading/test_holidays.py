"""Countries' calendars, against the holidays package and published dates, and what forecasts make of them."""

from datetime import date, datetime, timedelta

import holidays
import numpy as np
import polars as pl
import pytest
from helpers import days, of, poisson, sales_of

import forestock
from forestock.demand.festivals import place_holidays
from forestock.messages import InputError
from forestock.tables.calendar import Calendar

FIRST = date(2016, 1, 1)
YEARS = range(2016, 2027)
DATES = days((date(2027, 1, 1) - FIRST).days, FIRST).to_numpy()


def placed(country):
    return place_holidays(Calendar("day", np.datetime64(FIRST, "h")), len(DATES), country)


def first_days(country, name):
    calendar = placed(country)
    return DATES[(calendar.festival == calendar.names.index(name)) & (calendar.offset == 0)].tolist()


def listed(country, name, region=None, **options):
    calendar = holidays.country_holidays(country, region, YEARS, language="en_US", **options)
    return sorted(calendar.get_named(name, "exact"))


@pytest.mark.parametrize(
    ("country", "name", "oracle"),
    [
        ("US", "Easter Sunday", lambda: listed("IT", "Easter Sunday")),
        ("MX", "Easter Sunday", lambda: listed("IT", "Easter Sunday")),
        ("RU", "Easter Sunday", lambda: [day - timedelta(1) for day in listed("GR", "Easter Monday")]),
        ("US", "Halloween", lambda: listed("US", "Halloween", categories="unofficial")),
        ("US", "Mother's Day", lambda: listed("US", "Mother's Day", categories="unofficial")),
        ("CA", "Thanksgiving Day", lambda: listed("CA", "Thanksgiving Day", categories="government")),
        ("CA-NS", "Thanksgiving Day", lambda: listed("CA", "Thanksgiving Day", categories="government")),
        ("GB", "Easter Monday", lambda: listed("IE", "Easter Monday")),
        ("BR", "Carnival", lambda: listed("AR", "Carnival Monday")),
        ("JP", "Black Friday", lambda: [day + timedelta(1) for day in listed("US", "Thanksgiving Day")]),
        ("ES", "Christmas Day", lambda: [date(year, 12, 25) for year in YEARS]),
        ("ES-MD", "Christmas Day", lambda: [date(year, 12, 25) for year in YEARS]),
        ("ES", "New Year's Day", lambda: [date(year, 1, 1) for year in YEARS]),
        ("CO", "Epiphany", lambda: np.busday_offset([f"{year}-01-06" for year in YEARS], 0, "forward", "Mon").tolist()),
        *(
            (country, "Spring Festival", lambda: listed("VN", "Lunar New Year"))
            for country in ("CN", "HK", "KR", "MO", "MY", "SG", "TW", "VN")
        ),
    ],
)
def test_a_festival_lies_on_its_day_in_every_year(country, name, oracle):
    assert first_days(country, name) == oracle()


def test_ramadan_begins_within_a_day_of_its_published_date():
    begins = {day.year: day for day in first_days("SA", "Ramadan")}
    assert all(abs((begins[day.year] - day).days) <= 1 for day in (date(2023, 3, 23), date(2024, 3, 11)))


@pytest.mark.parametrize("country", ["CA", "CA-QC"])
def test_canada_has_boxing_day_off(country):
    assert placed(country).days_off[np.isin(DATES, [np.datetime64(f"{year}-12-26") for year in YEARS])].all()


def test_a_festival_of_the_same_name_is_not_taken_for_a_greater_one():
    japan, egypt = placed("JP"), placed("EG")
    assert japan.offset[japan.festival == japan.names.index("Labor Thanksgiving Day")].min() == -3
    assert egypt.offset[egypt.festival == egypt.names.index("Spring Festival")].min() >= -7


@pytest.mark.parametrize("country", ["CN", "TW", "VN", "RU", "HU", "KZ", "DE"])
def test_working_days_are_those_of_the_package(country):
    calendar, oracle = placed(country), holidays.country_holidays(country, years=YEARS)
    works = (np.is_busday(DATES) & (calendar.days_off == 0)) | (calendar.make_up_days > 0)
    assert works.tolist() == [oracle.is_working_day(day) for day in DATES.tolist()]


@pytest.mark.parametrize(
    ("spelled", "usual"), [("CHN", "CN"), ("usa", "US"), ("UK", "GB"), ("DEU-by", "DE-BY"), ("de-bayern", "DE-BY")]
)
def test_any_code_of_a_country_gives_the_same_calendar(spelled, usual):
    np.testing.assert_equal(vars(placed(spelled)), vars(placed(usual)))


@pytest.mark.parametrize("country", ["DE-Augsburg", "de-augsburg"])
def test_a_region_may_have_a_name(country):
    assert placed(country).days_off[np.datetime64("2024-08-08") == DATES] == 1


@pytest.mark.parametrize(
    ("country", "remedy"), [("DE-XX", "DE-Augsburg"), ("MON", "two-letter"), ("ECB", "two-letter")]
)
def test_an_unknown_place_is_refused(country, remedy):
    with pytest.raises(InputError, match=remedy):
        forestock.forecast("no such file.csv", country=country)


def test_easter_moves_in_the_united_states_and_leaves_no_echo():
    start = date(2020, 1, 1)
    dates = days((date(2024, 4, 15) - start).days, start).to_numpy()
    until_easter = (np.array(listed("IT", "Easter Sunday"), "M8[D]") - dates[:, None]).astype(int)
    truth = np.where(((until_easter > 0) & (until_easter <= 3)).any(1), 250, 100)
    result = forestock.forecast(sales_of(poisson(truth[:-28]), start), country="US", horizon=28, model="fast")
    assert of(result, "item 000") == pytest.approx(truth[-28:], rel=0.2)


@pytest.mark.parametrize(
    ("country", "shut"),
    [
        ("US", [date(2021, 4, 4), date(2022, 4, 17), date(2023, 4, 9)]),
        ("ES", [date(2020, 12, 25), date(2021, 12, 25), date(2022, 12, 25)]),
        ("CA", [date(2021, 10, 11), date(2022, 10, 10), date(2023, 10, 9)]),
    ],
)
def test_a_shop_stays_shut_on_a_feast_that_the_law_does_not_list(country, shut):
    dates = days(800, shut[-1] - timedelta(802))
    sales = sales_of(poisson(np.where(dates.is_in(shut), 0, 100)), dates[0])
    mean = of(forestock.forecast(sales, country=country, horizon=5, model="ets"), "item 000")
    assert mean == pytest.approx([100, 100, 0, 100, 100], rel=0.15)


WORKING_SUNDAY = date(2024, 4, 28)
CHINA = holidays.country_holidays("CN", years=range(2016, 2025))


def chinese_week(length, sunday, heeds_make_up_days=True, until=WORKING_SUNDAY - timedelta(3)):
    """The rates of `length` days up to `until`, and of fourteen more. Weekdays sell 100, and Saturdays 60."""
    dates = days(length + 14, until - timedelta(length))
    rates = np.array([100] * 5 + [60, sunday])[dates.dt.weekday().to_numpy() - 1]
    if heeds_make_up_days:
        rates[dates.is_in(CHINA.weekend_workdays).to_numpy()] = 100
    return dates[0], rates


@pytest.mark.parametrize(
    ("sunday", "heeds"),
    [
        pytest.param(30, True, id="an office district"),
        pytest.param(170, True, id="a mall"),
        pytest.param(30, False, id="a shop that never noticed one"),
        pytest.param(0, True, id="closed on other Sundays"),
        pytest.param(0, False, id="closed on every Sunday"),
    ],
)
def test_a_working_sunday_and_the_sunday_after(sunday, heeds):
    start, rates = chinese_week(500, sunday, heeds)
    result = forestock.forecast(sales_of(poisson(rates[:500], 3, 500), start), country="CN", horizon=14)
    mean = result.distribution.mean.mean(0)
    assert mean[[3, 10]] == pytest.approx(rates[[503, 510]], rel=0.15)


@pytest.mark.parametrize("sunday", [30, 0])
def test_the_first_make_up_days_sell_as_weekdays(sunday):
    start, rates = chinese_week(119, sunday, until=date(2024, 9, 14))  # a working Saturday, and the first since May
    result = forestock.forecast(sales_of(poisson(rates[:119], 3, 119), start), country="CN", horizon=16)
    assert result.distribution.mean.mean(0)[[0, 8, 15]] == pytest.approx([100, sunday, 100], rel=0.15)


def test_a_working_sunday_has_a_weekdays_opening_hours():
    start, rates = chinese_week(70, 0)
    is_open = (np.arange(24) >= 8) & (np.arange(24) < 20)
    rates = rates[:, None] * is_open / 5
    sales = sales_of(poisson(rates[:70].ravel()), datetime.combine(start, datetime.min.time()), "1h")
    mean = of(forestock.forecast(sales, country="CN", horizon=96, model="fast"), "item 000")
    assert mean[-24:] == pytest.approx(rates[73], rel=0.25)


@pytest.mark.parametrize(("every", "start", "horizon"), [("1w", date(2018, 1, 1), 20), ("1mo", date(2016, 1, 1), 6)])
def test_weeks_and_months_count_their_working_days(every, start, horizon):
    dates = days((date(2024, 7, 1) - start).days, start)
    daily = pl.DataFrame({"date": dates, "rate": [500 * CHINA.is_working_day(day) for day in dates]})
    truth = daily.group_by_dynamic("date", every=every).agg(pl.col("rate").sum())["rate"].to_numpy()
    sales = sales_of(poisson(truth[:-horizon], 4, len(truth) - horizon), start, every)
    mean = forestock.forecast(sales, country="CN", horizon=horizon).distribution.mean.mean(0)
    is_full = truth[-horizon:] >= 5 * 500  # a week of holidays is the festival's to explain
    assert mean[is_full] == pytest.approx(truth[-horizon:][is_full], rel=0.06)
