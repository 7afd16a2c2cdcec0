"""What forestock says to its user: errors that end a job, and notes on what it assumed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import islice
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

Progress = Callable[[str, float], None]
"""Told what a job is doing, and the share of it that is done."""


def silent(doing: str, done: float) -> None:
    """The progress of a job that nobody watches."""


class InputError(ValueError):
    """Input that cannot be used. The message gives the file, the row, the cause and the remedy."""

    def __init__(self, cause: str, remedy: str, file: object = None, row: int | None = None) -> None:
        super().__init__(cause, remedy, file, row)
        self.cause, self.remedy, self.file, self.row = cause, remedy, file, row

    def __str__(self) -> str:
        place = ", ".join(part for part in (str(self.file or ""), self.row and f"row {self.row}") if part)
        return f"{place}{': ' if place else ''}{self.cause}\n{self.remedy}"


@dataclass(frozen=True)
class Note:
    """One assumption or cleaning step, with the flag that changes it and, on request, the rows it touched."""

    topic: str
    text: str
    flag: str = ""
    rows: "Callable[[], pl.DataFrame] | None" = field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        return f"{self.text}  [{self.flag}]" if self.flag else self.text


def some(names: Iterable[object], total: int | None = None, most: int = 5) -> str:
    """The first few names, and how many more there are."""
    names = list(names) if total is None else list(islice(names, most))
    more = (len(names) if total is None else total) - most
    return ", ".join(map(str, names[:most])) + (f" and {more:,} more" if more > 0 else "")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 or noun.endswith('series') else 's'}"


def unknown(kind: str, name: object, choices: Iterable[str], file: object = None) -> InputError:
    """The error for a name that is not among the choices."""
    choices = list(choices)
    close = get_close_matches(str(name), choices, n=1)
    guess = f'Did you mean "{close[0]}"? ' if close else ""
    remedy = f"{guess}Choose from: {some(choices, most=30)}." if choices else "There are none to choose from."
    return InputError(f'There is no {kind} "{name}".', remedy, file)


def check_unused(keys: Iterable[str], ours: Iterable[str]) -> None:
    """The user's columns are about to stand beside ours."""
    for name in sorted(set(keys) & set(ours)):
        raise InputError(
            f'The result has a column "{name}" of its own.', "Rename yours, or leave it out of --keys and --levels."
        )
