"""What the user says about how their files are written. Whatever is left out is worked out or asked for."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from forestock.messages import InputError, Text, unknown
from forestock.options import Files, Renames


@dataclass(frozen=True)
class Dialect:
    encoding: str | None = None
    sheet: str | None = None
    rows: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    timezone: str | None = None
    first_date: str | None = None
    every: str | None = None
    rename: tuple[tuple[str, str], ...] = ()  # each old header, and its new one or nothing
    drop_undated: bool = False
    is_main: bool = True  # whether --sheet, --rows, --date and --keys apply to this table

    @staticmethod
    def of(options: Files) -> Dialect:
        """For a command's main table."""
        dialect = Dialect(
            encoding=options.get("encoding"),
            sheet=options.get("sheet"),
            rows=options.get("rows"),
            decimal=options.get("decimal"),
            date_format=options.get("date_format"),
            timezone=options.get("timezone"),
            first_date=str(options.get("first_date", "")) or None,  # only the jobs on sales have these two
            every=str(options.get("every", "")) or None,
            rename=_parse_renames(options.get("rename", ())),
            drop_undated=options.get("drop_undated", False),
        )
        dialect.check()
        return dialect

    def for_other_tables(self) -> Dialect:
        """For the stock, the drivers and any other table beside the main one."""
        return replace(self, sheet=None, rows=None, is_main=False)

    def if_main(self, flag: str) -> str:
        """For a note on this table: a flag of the main table's, or nothing where it would have no effect."""
        return flag if self.is_main else ""

    def check(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise unknown("decimal mark", self.decimal, [".", ","])
        if self.rows and not re.fullmatch(r"\d*[:-]\d*", self.rows):
            raise InputError(Text('"{rows}" is not a range of rows.', rows=self.rows), Text("Write it as --rows 7:71."))
        if self.timezone:
            from zoneinfo import available_timezones

            zones = available_timezones()
            if self.timezone not in zones:
                raise unknown("time zone", self.timezone, sorted(zones))


def _parse_renames(option: Renames) -> tuple[tuple[str, str], ...]:
    """From "Qty 1=on_hand,Notes=", a list of such entries, or a dict."""
    if isinstance(option, Mapping):
        return tuple((str(old), str(new or "")) for old, new in option.items())
    entries = re.findall(r"[^=]+=[^,]*|[^=]+$", option) if isinstance(option, str) else option
    renames = {}
    for entry in entries:
        old, equals, new = entry.rpartition("=")
        if not equals:
            cause = Text('"{entry}" does not say what to rename.', entry=entry)
            raise InputError(cause, Text('Write it as --rename "Qty 1=on_hand".'))
        renames[old.strip(", ")] = new.strip()
    return tuple(renames.items())
