"""English and Simplified Chinese, through gettext. The English text is the key to its translation.

Each language has a folder of .po files here. `make translations` lists what the code says in them.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from gettext import GNUTranslations, NullTranslations
from importlib.resources import files
from io import BytesIO

from forestock.messages import Phrase, Term, unknown
from forestock.messages.text import ENGLISH, Voice

LANGUAGES = {"en": "English", "zh": "简体中文"}
_spoken = ContextVar("language", default="en")
_voice = ContextVar("voice", default=ENGLISH)


def check(language: str | None) -> str:
    """The language's code: zh-CN and ZH are zh."""
    code = re.split("[-_]", (language or "en").lower())[0]
    if code not in LANGUAGES:
        raise unknown("language", language, LANGUAGES)
    return code


@contextmanager
def speaking(language: str | None, name_flag: Callable[[str], str] = str) -> Iterator[None]:
    """`name_flag` says what this reader calls an option such as --lead-time."""
    code = check(language)
    spoken_before = _spoken.set(code)
    voice_before = _voice.set(Voice(translations(code), name_flag))
    try:
        yield
    finally:
        _voice.reset(voice_before)
        _spoken.reset(spoken_before)


def spoken() -> str:
    return _spoken.get()


@cache
def translations(language: str) -> NullTranslations:
    """The .po files are compiled as they are first needed, so that no binary has to be built or kept in step."""
    found = NullTranslations()
    if language == "en":
        return found
    from babel.messages.mofile import write_mo
    from babel.messages.pofile import read_po

    for file in (files(__name__) / language).iterdir():
        compiled = BytesIO()
        write_mo(compiled, read_po(BytesIO(file.read_bytes())))
        compiled.seek(0)
        found.add_fallback(GNUTranslations(compiled))
    return found


def t(text: str, *values: object) -> str:
    """A page's own text, with a value for each {}."""
    worded = [translated(value) if isinstance(value, Phrase) else value for value in values]
    return _voice.get().translations.gettext(text).format(*worded)


def word(text: str) -> str:
    """One of our own terms, such as a class or a part of an explanation. Anything else stays as it is."""
    return translated(Term(text))


def translated(message: Phrase) -> str:
    """A note's or error's text, or a count, in the language being spoken."""
    return message.said(_voice.get())
