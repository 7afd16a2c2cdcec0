"""English and Simplified Chinese. The English text is the key to its translation, so the code reads as plain English.

Pages mark their text with `t`. Notes and errors are finished sentences by the time a page shows them, and may have been
stored in a run, so `translated` finds their shape in the catalogue: the text with {} for whatever varies.
"""

import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.resources import files

from forestock.messages import unknown

LANGUAGES = {"en": "English", "zh": "简体中文"}
LONGEST = 2000  # a longer message is left in English, which bounds the time that matching takes
_spoken = ContextVar("language", default="en")


def check(language: str | None) -> str:
    """zh-CN and ZH are zh."""
    if (code := re.split("[-_]", (language or "en").lower())[0]) not in LANGUAGES:
        raise unknown("language", language, LANGUAGES)
    return code


@contextmanager
def speaking(language: str | None) -> Iterator[None]:
    before = _spoken.set(check(language))
    try:
        yield
    finally:
        _spoken.reset(before)


def spoken() -> str:
    return _spoken.get()


@cache
def catalogue(language: str) -> dict[str, dict[str, str]]:
    """Its tables: `text` for pages, `messages` for shapes, `counts` for nouns after a number, and `words`."""
    if language == "en":
        return {"text": {}, "messages": {}, "counts": {}, "words": {}}
    return tomllib.loads((files(__name__) / f"{language}.toml").read_text("utf-8"))


def t(text: str, *values: object) -> str:
    """A page's own text, with a value for each {}."""
    return catalogue(spoken())["text"].get(text, text).format(*values)


def word(text: str) -> str:
    """One of our own terms, such as a class or a part of an explanation. Anything else stays as it is."""
    return catalogue(spoken())["words"].get(text, text)


def translated(message: str) -> str:
    """A finished message in the language being spoken. One whose shape is unknown stays in English."""
    language = spoken()
    if language == "en" or len(message) > LONGEST:
        return message
    if message in (words := catalogue(language)["words"]):
        return words[message]
    if counted := re.fullmatch(r"([\d,]+) (\D+)", message):
        counts, (number, noun) = catalogue(language)["counts"], counted.groups()
        if form := counts.get(noun) or counts.get(noun.removesuffix("s")):
            return form.format(number)
    for pattern, form in _shapes(language):
        if found := pattern.fullmatch(message):
            return form.format(*map(_Value, found.groups()))
    return message


class _Value(str):
    """What stood for a {}. It may be a user's text, so it is translated only where the catalogue writes {:t}."""

    def __format__(self, how: str) -> str:
        if how == "t":
            return translated(str(self))
        if how == "and":  # a list of columns
            return self.replace(" and ", t(", "))
        listed = re.fullmatch(r"(.*) and ([\d,]+) more", self, re.DOTALL)
        return t("{} and {} more", *listed.groups()) if listed else str(self)


@cache
def _shapes(language: str) -> list[tuple[re.Pattern[str], str]]:
    """The shape with the most fixed text is tried first."""
    forms = sorted(catalogue(language)["messages"].items(), key=lambda item: -len(item[0].replace("{}", "")))
    return [(re.compile("(.*?)".join(map(re.escape, shape.split("{}"))), re.DOTALL), form) for shape, form in forms]
