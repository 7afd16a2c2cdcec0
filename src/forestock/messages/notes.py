"""Notes on what a job assumed or changed, and how those of several partitions add up."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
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
    rows: "Callable[[], pl.DataFrame] | None" = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:  # TRANSITION
        if isinstance(self.message, str):
            object.__setattr__(self, "message", Text("{text}", text=self.message))

    @property
    def text(self) -> str:
        """In English."""
        return str(self.message)

    def __str__(self) -> str:
        return f"{self.text}  [{self.flag}]" if self.flag else self.text


def add_up(partitions: Iterable[Iterable[Note]]) -> list[Note]:
    """The notes of the whole. Those that differ only in their counts, totals and lists of names become one."""
    whole: dict[Hashable, Note] = {}
    for notes in partitions:
        seen: list[Hashable] = []
        for note in notes:
            kind = note.topic, note.flag, _fixed_part(note.message)
            key = kind, seen.count(kind)  # two notes of one kind in one partition stay two
            seen.append(kind)
            earlier = whole.get(key)
            whole[key] = replace(note, message=_added(earlier.message, note.message), rows=None) if earlier else note
    return list(whole.values())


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
