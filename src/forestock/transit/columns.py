"""What each column of a shipment log is for."""

from collections.abc import Mapping

from forestock.tables import Table, durations
from forestock.tables.roles import plain
from forestock.tables.schema import SCHEMA

TIME_ROLES = ("ready", "departed", "arrived")
NAME_ROLES = ("shipment", "leg", "origin", "destination")
DURATION_ROLES = ("travel", "stay")
OPTION_ROLES = tuple(role for role in SCHEMA["shipments"] if role not in DURATION_ROLES)  # each has an option

_TIME_ENDINGS = ("", "at", "on", "date", "time", "datetime", "时间", "日期")
_NAME_ENDINGS = ("", "id", "no", "number", "code", "name")
_IDS_NOT_TIMES = ("order", "po", "receipt", "delivery", "订单")  # "order date" is a time, but "order" alone is not
_LEAST_SERIAL_DATE = 20_000  # spreadsheets count days from 1900


def find_roles(table: Table, named: Mapping[str, str], fitted: Mapping[str, str]) -> dict[str, str]:
    """The column for each role that the table has.

    It is the one that the user `named`, or else the one in the log that a model was `fitted` on, or else the one
    whose header fits. Both map a role to a header.
    """
    chosen = {role: table.column(named[role]) for role in OPTION_ROLES if role in named}
    not_chosen = set(table.columns) - set(chosen.values())
    roles = {role: column for role, column in fitted.items() if column in not_chosen} | chosen
    for role in (*TIME_ROLES, *NAME_ROLES, *DURATION_ROLES):
        free = [column for column in table.columns if column not in roles.values()]
        if role not in roles and (fitting := _fitting_columns(table, free, role)):
            roles[role] = fitting[0]
    return roles


def minutes_per_unit(header: str, role: str) -> float:
    """For a column of durations, such as 60 for "Travel time (h)"."""
    return round(60 * durations.HOURS[_unit_in_header(header, role) or "minute"], 6)


def _fitting_columns(table: Table, free: list[str], role: str) -> list[str]:
    """Those of the free columns that could have the role, the likeliest first."""
    if role in DURATION_ROLES:
        return [column for column in free if _unit_in_header(column, role)]
    by_spelling = {_squeeze_with_brackets(column): column for column in free}
    by_spelling |= {_squeeze(column): column for column in by_spelling.values()}
    fitting = [by_spelling[spelling] for spelling in _usual_spellings(role) if spelling in by_spelling]
    if role in TIME_ROLES:  # "ordered" and "received" may also be quantities
        return [column for column in fitting if column == role or _may_be_times(table, column)]
    return fitting


def _usual_spellings(role: str) -> list[str]:
    """Headers for the role, squeezed."""
    words = [header.replace("_", "") for header in SCHEMA["shipments"][role].headers]
    if role in NAME_ROLES:
        return [word + ending for word in words for ending in _NAME_ENDINGS]
    spellings = [word + ending for word in words for ending in _TIME_ENDINGS]
    spellings += [f"date{word}" for word in words]
    return [spelling for spelling in spellings if spelling not in _IDS_NOT_TIMES]


def _squeeze(header: str) -> str:
    """In lower case and without gaps."""
    return plain(header).replace("_", "")


def _squeeze_with_brackets(header: str) -> str:
    """The same, with what stands in brackets kept as a part of the name."""
    return _squeeze(header.replace("(", " ").replace("[", " "))


def _unit_in_header(header: str, role: str) -> str | None:
    """The unit of a column of durations with this role. One that names no unit is not taken for it."""
    readings = durations.readings_of_header(header)
    return next((unit for name, unit in readings if unit and SCHEMA["shipments"][role].fits(name)), None)


def _may_be_times(table: Table, column: str) -> bool:
    if table.sample(column).is_empty() or table.is_dates(column):
        return True
    return table.is_numeric(column) and bool((table.numbers(column).drop_nulls() > _LEAST_SERIAL_DATE).all())
