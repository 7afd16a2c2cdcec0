"""Errors that end a job. Each gives the file, the row, the cause and the remedy."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from forestock.messages.text import Term, Text, some


class InputError(ValueError):
    """Input that cannot be used."""

    def __init__(self, cause: Text, remedy: Text, file: object = None, row: int | None = None) -> None:
        super().__init__(cause, remedy, file, row)
        self.cause = cause
        self.remedy = remedy
        self.file = file
        self.row = row

    def __str__(self) -> str:
        places = [str(self.file or ""), f"row {self.row}" if self.row else ""]
        place = ", ".join(filter(None, places))
        return without_passwords(f"{place}{': ' if place else ''}{self.cause}\n{self.remedy}")


def without_passwords(text: str) -> str:
    """For a database's address that was given where none belongs, and is quoted. As a path, it has lost a slash."""
    text = re.sub(r"(\w\w:[/\\]{1,2}[^\s:/\\]*):\S*@", r"\1@", text)
    return re.sub(r"(?i)([?&;]\w*(password|pwd|token)=)[^\s&;#]*", r"\1***", text)


def unknown(kind: str, name: object, choices: Iterable[str], file: object = None) -> InputError:
    """The error for a name that is not among the choices. `kind` is one of our terms, or a column's header."""
    choices = list(choices)
    listed = some(choices, most=30)
    if not choices:
        remedy = Text("There are none to choose from.")
    elif close := get_close_matches(str(name), choices, n=1):
        remedy = Text('Did you mean "{guess}"? Choose from: {choices}.', guess=close[0], choices=listed)
    else:
        remedy = Text("Choose from: {choices}.", choices=listed)
    return InputError(Text('There is no {kind} "{name}".', kind=Term(kind), name=str(name)), remedy, file)


def check_unused(keys: Iterable[str], ours: Iterable[str]) -> None:
    """Refuses a column of the user's that has the name of one of ours, beside which it is about to stand."""
    if clashes := set(keys) & set(ours):
        raise InputError(
            Text('The result has a column "{name}" of its own.', name=min(clashes)),
            Text("Rename yours, or leave it out of --keys and --levels."),
        )
