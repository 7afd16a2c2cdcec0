"""What forestock says to its user: errors that end a job, notes on what it assumed, and progress."""

from collections.abc import Callable

from forestock.messages.errors import InputError, check_unused, unknown
from forestock.messages.notes import Note, add_up, without_kinds_of
from forestock.messages.text import Flag, Names, Phrase, Term, Text, count, some, span, total, verbatim

__all__ = [
    "Flag",
    "InputError",
    "Names",
    "Note",
    "Phrase",
    "Progress",
    "Term",
    "Text",
    "add_up",
    "check_unused",
    "count",
    "silent",
    "some",
    "span",
    "total",
    "unknown",
    "verbatim",
    "without_kinds_of",
]

Progress = Callable[[str, float], None]
"""Told what a job is doing, and the share of it that is done."""


def silent(doing: str, done: float) -> None:
    """The progress of a job that nobody watches."""
