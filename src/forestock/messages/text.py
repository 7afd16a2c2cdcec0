"""Sentences as data: an English template and its values. They take a language only when they are shown."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from gettext import NullTranslations
from itertools import islice
from numbers import Integral, Real
from typing import Any, SupportsFloat, SupportsInt

FLAG = re.compile(r"--[a-z]+(?:-[a-z]+)*")
MOST_NAMES = 500  # that a list remembers; the others are only counted


@dataclass(frozen=True)
class Voice:
    """How text is put to one reader: in which language, and what an option such as --lead-time is called there."""

    translations: NullTranslations = field(default_factory=NullTranslations)
    name_flag: Callable[[str], str] = str


ENGLISH = Voice()


class Phrase:
    """A value that a voice puts into words. Anything else in a template is the user's own text, or a number."""

    def said(self, voice: Voice) -> str:
        raise NotImplementedError

    def __str__(self) -> str:
        return self.said(ENGLISH)

    def __format__(self, style: str) -> str:
        return format(str(self), style)


@dataclass(frozen=True, init=False)
class Text(Phrase):
    """`Text("{rows} left out.", rows=count(5, "row"))`. The template is a literal, and the key to its translation."""

    template: str
    values: tuple[tuple[str, Any], ...]

    def __init__(self, template: str, /, **values: object) -> None:
        object.__setattr__(self, "template", template)
        object.__setattr__(self, "values", tuple((name, _plain(value)) for name, value in values.items()))

    def said(self, voice: Voice) -> str:
        template = voice.translations.gettext(self.template) if self.template else ""
        template = FLAG.sub(lambda flag: _escaped(voice.name_flag(flag[0])), template)
        return template.format(**{name: _worded(value, voice) for name, value in self.values})

    def with_values(self, **values: object) -> Text:
        """With these in place of its own."""
        return Text(self.template, **dict(self.values) | values)

    def with_strings(self, change: Callable[[str], str]) -> Text:
        """With `change` applied to each value that is the user's text, such as a file's name."""
        return Text(self.template, **{name: _with_strings(value, change) for name, value in self.values})


@dataclass(frozen=True)
class Count(Phrase):
    """So many rows, series or orders. Over partitions, counts add up."""

    number: int
    noun: str  # singular

    def said(self, voice: Voice) -> str:
        plural = self.noun if self.noun.endswith("series") else f"{self.noun}s"
        form = voice.translations.ngettext(f"{{number}} {self.noun}", f"{{number}} {plural}", self.number)
        return form.format(number=f"{self.number:,}")


@dataclass(frozen=True)
class Span(Phrase):
    """A length of time, such as 28 days. It is the same in every partition, and does not add up."""

    periods: int
    every: str

    def said(self, voice: Voice) -> str:
        return Count(self.periods, self.every).said(voice)


@dataclass(frozen=True)
class Total:
    """A bare number that adds up over partitions. The template gives its format, as in {units:+,.0f}."""

    amount: float

    def __format__(self, style: str) -> str:
        return format(self.amount, style)


@dataclass(frozen=True)
class Names(Phrase):
    """The first few of some names, and how many more there are. Over partitions, the lists are joined."""

    names: tuple[str | Phrase, ...]
    unnamed: int  # how many more were counted, but not kept
    shown: int

    def said(self, voice: Voice) -> str:
        comma = voice.translations.pgettext("term", ", ")
        listed = comma.join(_worded(name, voice) for name in self.names[: self.shown])
        more = self.unnamed + len(self.names[self.shown :])
        return Text("{names} and {more:,} more", names=listed, more=more).said(voice) if more else listed

    def __bool__(self) -> bool:
        return bool(self.names)


@dataclass(frozen=True)
class Term(Phrase):
    """One of our own words that is known only at run time, such as a class of series or "week"."""

    word: str

    def said(self, voice: Voice) -> str:
        return voice.translations.pgettext("term", self.word) if self.word else ""


@dataclass(frozen=True)
class Flag(Phrase):
    """An option that is known only at run time, by its name in Python. A template spells the others out."""

    option: str

    def said(self, voice: Voice) -> str:
        return voice.name_flag(f"--{self.option.replace('_', '-')}")


def count(number: SupportsInt, noun: str) -> Count:
    return Count(int(number), noun)


def span(periods: SupportsInt, every: str) -> Span:
    return Span(int(periods), every)


def total(amount: SupportsFloat) -> Total:
    return Total(_plain(amount))


def some(names: Iterable[object], total: int | None = None, most: int = 5) -> Names:
    """Shows up to `most` of the names. With a `total`, only those are read, and the rest are counted."""
    if total is None:
        names = list(names)
        total, kept = len(names), names[:MOST_NAMES]
    else:
        kept = list(islice(names, most))
    worded = tuple(name if isinstance(name, Phrase) else str(name) for name in kept)
    return Names(worded, int(total) - len(worded), most)


def verbatim(text: object) -> Text:
    """Words that are not ours to translate, such as a library's error."""
    return Text("{text}", text=str(text))


def _plain(value: object) -> Any:
    """As a type that JSON and comparisons can rely on."""
    if isinstance(value, Phrase | Total | str):
        return value
    if isinstance(value, Integral) and not isinstance(value, bool):
        return int(value)
    if isinstance(value, Real) and not isinstance(value, bool):
        return float(value)
    return str(value)


def _worded(value: Any, voice: Voice) -> Any:
    return value.said(voice) if isinstance(value, Phrase) else value


def _escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def _with_strings(value: Any, change: Callable[[str], str]) -> Any:
    match value:
        case str():
            return change(value)
        case Text():
            return value.with_strings(change)
        case Names():
            return replace(value, names=tuple(_with_strings(name, change) for name in value.names))
    return value
