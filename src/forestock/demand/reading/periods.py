"""The calendar that a column of dates lies on."""

from dataclasses import dataclass

import numpy as np

from forestock.arrays import Bools, Ints
from forestock.demand.reading.settings import SalesSettings
from forestock.demand.reading.spacing import SECONDS_IN_DAY, days_to_month_end, spacing
from forestock.messages import Term, Text, unknown
from forestock.tables import Table, roles
from forestock.tables.calendar import GRAINS, ONE_DAY, Calendar, Times, day_of_month, days_in_month, weekday

MAX_PERIODS = 500_000
# From a file's spacing to a period. Weeks straddle months.
IMPOSSIBLE_SUMS = (("month", "day"), ("month", "week"), ("week", "month"))


@dataclass(frozen=True)
class Timeline:
    """The periods that a table's dates span."""

    calendar: Calendar
    found: str  # the spacing of the file itself
    start: int  # the complete periods lie between these two
    stop: int
    span: int  # with any later dates, whose rows have no quantity
    aside: list[int]  # unfinished periods that have sales


def find_timeline(
    table: Table, column: str, times: Times, rows: Ints, settings: SalesSettings, is_log: bool
) -> Timeline:
    """`times` are the distinct ones in the column, and `rows` says how many rows with a quantity each has."""
    has_sales = rows > 0
    calendar, found = _find_calendar(table, column, times[has_sales], settings.dialect.every, is_log)
    period = periods_of(calendar, times, found)
    start = 0
    stop = int(period[has_sales].max()) + 1
    if "unfinished" in settings.steps:
        starts_late, ends_early = _unfinished_ends(calendar, times[has_sales], rows[has_sales], found)
        if ends_early:
            stop -= 1
        if starts_late and stop > 1:
            start = 1

    span = int(period.max()) + 1
    if span > MAX_PERIODS:
        cause = Text("The dates span {periods:,} periods; the limit is {limit:,}.", periods=span, limit=MAX_PERIODS)
        raise table.error(cause, Text("Use a longer period with --every."))
    aside = [0] if start else []
    if rows[period == stop].any():
        aside.append(stop)
    return Timeline(calendar, found, start, stop, span, aside)


def periods_of(calendar: Calendar, times: Times, found: str) -> Ints:
    """The period of each time, in a file whose spacing is `found`."""
    if found == calendar.every == "week":  # a week's row belongs to the nearest week, even if a holiday moved its date
        times = times + np.timedelta64(3 - calendar.label, "D")
    return calendar.index(times)


def _find_calendar(table: Table, column: str, times: Times, every: str | None, is_log: bool) -> tuple[Calendar, str]:
    """The calendar, starting with the period of the first date, and the spacing of the file itself."""
    if every not in (None, *GRAINS):
        raise unknown("period", every, GRAINS)
    found = spacing(times)
    if is_log and found == "hour":  # its clock is rounded to the hour
        found = "moment"
    if found == "longer" and not every:
        raise table.error(
            Text("The dates are quarters or years apart."),
            Text("Use monthly or finer sales. If months are missing, pass --every month."),
        )
    every = every or ("day" if found == "moment" else found)
    lacks_hours = every == "hour" and found not in ("hour", "moment")
    if lacks_hours or (found, every) in IMPOSSIBLE_SUMS:
        raise table.error(
            Text("Sales by {found} cannot be turned into sales by {wanted}.", found=Term(found), wanted=Term(every)),
            Text("Pass --every {found}, or export finer sales.", found=found),
        )

    if every == "month":
        return _calendar_of_months(times, found), found
    if every == "week":
        return _calendar_of_weeks(times, found, column), found
    first = times.min().astype("M8[h]" if every == "hour" else "M8[D]")
    return Calendar(every, first.astype("M8[h]")), found


def _calendar_of_months(times: Times, found: str) -> Calendar:
    """A monthly file's own day of the month labels each one, and the first labels those that are summed."""
    if found != "month":
        label = 0
    elif days_to_month_end(times).max() <= 3 and day_of_month(times).max() > 27:
        label = -1  # the last day
    else:
        label = int(day_of_month(times).min())
    return Calendar("month", times.min().astype("M8[M]").astype("M8[h]"), label)


def _calendar_of_weeks(times: Times, found: str, header: str) -> Calendar:
    """Summed weeks start on Monday. A weekly file's dates are first days, unless the header says "ending"."""
    first = times.min().astype("M8[D]")
    if found != "week":
        return Calendar("week", (first - weekday(first) * ONE_DAY).astype("M8[h]"))
    usual_weekday = int(np.bincount(weekday(np.unique(times))).argmax())
    latest = first + 3 * ONE_DAY  # a holiday may have moved the first date
    first_label = latest - (weekday(latest) - usual_weekday) % 7 * ONE_DAY
    are_last_days = not {"end", "ending", "ended"}.isdisjoint(roles.plain(header).split("_"))
    label = 6 if are_last_days else 0
    return Calendar("week", (first_label - label * ONE_DAY).astype("M8[h]"), label)


def _unfinished_ends(calendar: Calendar, times: Times, rows: Ints, found: str) -> tuple[bool, bool]:
    """Whether the first period, and the last, lack a part in which sales usually happen. `rows` are each time's."""
    period = calendar.index(times)
    last = period.max()
    if found == calendar.every or last < 1:
        return False, False
    seconds = (times - calendar.starts(period)).astype("m8[s]").astype(int)  # into each time's own period

    def matters(lacking: Bools, others: Bools) -> bool:
        """Whether the other periods have enough rows at the times that this one lacks."""
        rows_then = rows[others & lacking].sum()
        by_chance = found == "moment" and rows_then / last < 5  # a quiet till may have no sale in the last hour
        return bool(rows_then > 0.02 * rows[others].sum() and not by_chance)

    starts_late = matters(seconds < seconds[period == 0].min(), period != 0)
    reached = seconds[period == last].max()
    ends_early = matters(seconds > reached, period != last)
    if calendar.every == "month":  # a short month, or one whose last days are closed, is complete sooner
        days_left = days_in_month(times[period == last])[0] - 1 - reached // SECONDS_IN_DAY
        weekdays_left = weekday(times.max() + np.arange(1, days_left + 1) * SECONDS_IN_DAY)
        ends_early &= bool(np.isin(weekdays_left, weekday(times[period != last])).any())
    return starts_late, ends_early
