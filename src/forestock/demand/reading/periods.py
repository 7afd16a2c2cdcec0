"""The calendar that a column of dates lies on."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from forestock.arrays import Bools, Ints
from forestock.demand.reading.settings import SalesSettings
from forestock.messages import unknown
from forestock.tables import Table, roles
from forestock.tables.calendar import GRAINS, Calendar, Times, day_of_month, days_in_month, weekday
from forestock.tables.coded import Coded

MAX_PERIODS = 500_000


def times_of(stamps: Coded) -> Times:
    return stamps.values.cast(pl.Datetime("us")).to_numpy().astype("M8[s]")


def spacing(times: Times) -> str:
    """How far apart the times lie: "moment" for a till's clock, else hour, day, week, month or longer."""
    seconds = pl.Series(times.astype("M8[s]").astype(np.int64)).unique()
    days = (seconds // 86_400).unique().sort().to_numpy().astype("M8[D]")
    clock = (seconds % 86_400).unique()
    if len(clock) > 2:  # two, since midnight moves in UTC when the clocks change
        on_the_hour = (clock % 3600).n_unique() == 1
        return "hour" if on_the_hour and len(seconds) > 2 * len(days) else "moment"
    if len(days) < len(seconds):
        return "day"
    gaps = np.diff(days).astype(int)
    if not len(gaps):
        return "day"
    from_end = days_in_month(days) - day_of_month(days)
    if gaps.min() >= 25 and (np.ptp(day_of_month(days)) <= 3 or from_end.max() <= 4) and (gaps % 7).any():
        return "longer" if gaps.min() > 80 and len(gaps) > 2 else "month"
    if gaps.min() == 28 and (not day_of_month(days).any() or from_end.max() == 1):
        return "month"
    # A weekly file may have a few dates that a holiday moved.
    return "week" if np.bincount(weekday(days)).max() > 0.9 * len(days) and gaps.min() > 3 else "day"


def refuse_strays(table: Table, column: str, stamps: Coded) -> None:
    """One mistyped year would move the whole forecast, or fill the memory with zeros."""
    times = times_of(stamps)
    days, place = np.unique(times.astype("M8[D]"), return_inverse=True)
    gaps = np.diff(days).astype(int)
    for index in np.flatnonzero(gaps > max(300, 20 * np.median(gaps[: len(gaps) // 2 + 1]) if len(gaps) > 3 else 7300)):
        late = (place > index)[stamps.codes]
        stray, years = (late, 0.8) if late.mean() <= 0.5 else (~late, 3)
        few = stray.sum() <= max(2, len(stray) / 1000) or len(np.unique(place[stamps.codes[stray]])) == 1
        if gaps[index] > 7300 or (few and gaps[index] > 365 * years):
            cell = table.cells[column][int(stray.argmax())]
            cause = f'"{cell}" in column "{column}" is {gaps[index]:,} days from the rest ({stray.sum():,} in all).'
            raise table.error(cause, "Correct the date, or remove the row.", stray.argmax())


def find_calendar(table: Table, column: str, times: Times, every: str | None, is_log: bool) -> tuple[Calendar, str]:
    """The calendar, starting with the period of the first date, and the spacing of the file itself."""
    if every not in (None, *GRAINS):
        raise unknown("period", every, GRAINS)
    found = spacing(times)
    if is_log and found == "hour":  # its clock is rounded to the hour
        found = "moment"
    if found == "longer" and not every:
        raise table.error(
            "The dates are quarters or years apart.",
            "Use monthly or finer sales. If months are missing, pass --every month.",
        )
    every = every or {"moment": "day"}.get(found, found)
    if (every == "hour" and found not in ("hour", "moment")) or (found, every) in (
        ("month", "day"),
        ("month", "week"),
        ("week", "month"),
    ):
        raise table.error(
            f"Sales by {found} cannot be turned into sales by {every}.", f"Pass --every {found}, or export finer sales."
        )
    first = times.min()
    if every == "month":
        at_end = (
            found == "month"
            and (days_in_month(times) - day_of_month(times)).max() <= 4
            and day_of_month(times).max() > 27
        )
        label = -1 if at_end else int(day_of_month(times).min()) * (found == "month")
        return Calendar(every, first.astype("M8[M]").astype("M8[h]"), label), found
    if every == "week":
        day = int(np.bincount(weekday(np.unique(times))).argmax()) if found == "week" else 0
        ending = found == "week" and bool({"end", "ending", "ended"} & set(roles.plain(column).split("_")))
        start = first.astype("M8[D]") + 3 * (found == "week")
        start = start - (weekday(start) - day) % 7 - 6 * ending
        return Calendar(every, start.astype("M8[h]"), 6 * ending), found
    return Calendar(every, first.astype("M8[h]" if every == "hour" else "M8[D]").astype("M8[h]")), found


def periods_of(calendar: Calendar, times: Times, found: str) -> Ints:
    """A week's row belongs to the nearest week, even if a holiday moved its date."""
    nudge = np.timedelta64(3 - calendar.label, "D") if found == calendar.every == "week" else np.timedelta64(0, "D")
    return calendar.index(times + nudge)


def unfinished(calendar: Calendar, times: Times, rows: Ints, found: str) -> Bools:
    """Whether the first and last periods lack a part in which sales usually happen. `rows` are those of each time."""
    period = calendar.index(times)
    ends = np.zeros(2, bool)
    if found == calendar.every or period.max() < 1:
        return ends
    position = (times - calendar.starts(period)).astype("m8[s]").astype(int)
    for side, (edge, sign) in enumerate(((0, -1), (period.max(), 1))):
        reached = (sign * position[period == edge]).max()
        others = period != edge
        beyond = rows[others & (sign * position > reached)].sum()
        if calendar.every == "month" and side:  # short months end early
            days_left = days_in_month(times[period == edge])[0] - 1 - reached // 86_400
            skipped = weekday(times.max() + np.arange(1, days_left + 1) * 86_400)
            beyond *= np.isin(skipped, weekday(times[others])).any()
        # A quiet till may have no sale in the last hour by chance.
        by_chance = found == "moment" and beyond / period.max() < 5
        ends[side] = beyond > 0.02 * rows[others].sum() and not by_chance
    return ends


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
    """`rows` are those with a quantity, at each of the times."""
    calendar, found = find_calendar(table, column, times[rows > 0], settings.dialect.every, is_log)
    period = periods_of(calendar, times, found)
    start, stop = 0, int(period[rows > 0].max()) + 1
    if "unfinished" in settings.steps:
        early, late = unfinished(calendar, times[rows > 0], rows[rows > 0], found)
        start, stop = int(early and stop > 1 + late), stop - int(late)
    if (span := max(int(period.max()) + 1, stop)) > MAX_PERIODS:
        raise table.error(
            f"The dates span {span:,} periods; the limit is {MAX_PERIODS:,}.", "Use a longer period with --every."
        )
    aside = [edge for edge, cut in ((0, start), (stop, rows[period == stop].sum())) if cut]
    return Timeline(calendar, found, start, stop, span, aside)
