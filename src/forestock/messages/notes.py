"""Notes on what a job assumed or changed, and how those of several partitions add up."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

from forestock.messages.text import MOST_NAMES, Count, Names, Text, Total

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Note:
    """One assumption or cleaning step, with the flag that changes it and, on request, the rows that it touched."""

    topic: str
    message: Text
    flag: str = ""
    rows: Callable[[], pl.DataFrame] | None = field(default=None, repr=False, compare=False)

    @property
    def kind(self) -> tuple[str, str]:
        """What the note is, apart from its values."""
        return self.topic, self.message.template

    @property
    def text(self) -> str:
        """In English."""
        return str(self.message)

    def __str__(self) -> str:
        return f"{self.text}  [{self.flag}]" if self.flag else self.text


def add_up(partitions: Iterable[Iterable[Note]]) -> list[Note]:
    """The notes of the whole. Those that differ only in their counts, totals and lists of names become one."""
    alike: dict[Hashable, list[Note]] = defaultdict(list)
    for notes in partitions:
        seen: Counter[Hashable] = Counter()
        for note in notes:
            shape = note.topic, note.flag, _fixed_part(note.message)
            seen[shape] += 1  # two such notes in one partition stay two
            alike[shape, seen[shape]].append(note)
    return [_as_one(notes) for notes in alike.values()]


def without_kinds_of(others: Iterable[Note], notes: Iterable[Note]) -> list[Note]:
    """The notes, less those whose kind is among the others."""
    said = {note.kind for note in others}
    return [note for note in notes if note.kind not in said]


def _as_one(notes: list[Note]) -> Note:
    message = reduce(_added, (note.message for note in notes))
    touched = [note.rows for note in notes if note.rows]
    return replace(notes[0], message=message, rows=partial(_stacked, touched) if touched else None)


def _stacked(parts: list[Callable[[], pl.DataFrame]]) -> pl.DataFrame:
    import polars as pl

    return pl.concat((rows() for rows in parts), how="diagonal_relaxed")


def _fixed_part(value: Any) -> Hashable:
    """What two values must have in common to be added."""
    match value:
        case Text():
            return value.template, tuple((name, _fixed_part(one)) for name, one in value.values)
        case Count():
            return "Count", value.noun
        case Total() | Names():
            return type(value).__name__
    fixed: Hashable = value
    return fixed


def _added(first: Any, second: Any) -> Any:
    match first:
        case Text():
            others = dict(second.values)
            return Text(first.template, **{name: _added(value, others[name]) for name, value in first.values})
        case Count():
            return Count(first.number + second.number, first.noun)
        case Total():
            return Total(first.amount + second.amount)
        case Names():
            names = tuple(dict.fromkeys(first.names + second.names))
            unnamed = first.unnamed + second.unnamed + len(names[MOST_NAMES:])
            return Names(names[:MOST_NAMES], unnamed, first.shown)
    return first
