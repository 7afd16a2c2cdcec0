"""Notes and errors as the app says them. They are written for the command line, and here name fields, not flags.

Only a message's template is reworded. Its values go in afterwards, so the user's own text stays as it is.
"""

import re
from dataclasses import dataclass
from gettext import NullTranslations

from forestock.app.fields import CHOICES, FIELDS, UPLOADS, label_of
from forestock.language import spoken, t, translations, word
from forestock.messages import Phrase
from forestock.messages.text import FLAG, Voice
from forestock.options import STEPS
from forestock.workspace import SETTINGS, settings

_FLAG = f"({FLAG.pattern})"
_WORDS_FOR_VALUES = "|".join(["all", "none", *STEPS, *CHOICES["absent"], *CHOICES["overlap"], *CHOICES["every"]])
# What follows a flag is its value if it starts as no plain word does, has an = in it, or is one of those words.
_BEFORE_A_VALUE = rf""" (?=["{{%\dA-Z,.]|\S+=|(?:{_WORDS_FOR_VALUES})(?![a-z]))"""

# A flag is passed with its value, but a field is set to it. For each language, patterns and what replaces them.
_REWORDINGS = {
    "en": [
        (rf"{_FLAG}{_BEFORE_A_VALUE}(\S+) (?=--)", r"\1 \2 and "),
        (rf"\bWrite it as {_FLAG}", r"Write \1 as"),
        (rf"\bPass {_FLAG}{_BEFORE_A_VALUE}", r"Set \1 to "),
        (rf"\bpass {_FLAG}{_BEFORE_A_VALUE}", r"set \1 to "),
        (rf"\bor {_FLAG}{_BEFORE_A_VALUE}", r"or set \1 to "),
        (rf"\bPass {_FLAG}", r"Switch on \1"),
        (rf"\bpass {_FLAG}", r"switch on \1"),
        (rf"\bGive {_FLAG} N\b", r"Give \1"),
        (rf"(?<![Gg]ive ){_FLAG}{_BEFORE_A_VALUE}", r"\1 set to "),
    ],
    "zh": [
        (rf"{_FLAG}{_BEFORE_A_VALUE}([!-~]+) (?=--)", r"\1 \2，"),
        (rf"写成 ?{_FLAG}", r"把\1写成"),
        (rf"(?:使用|用|加上|加|指定) ?{_FLAG}{_BEFORE_A_VALUE}", r"把\1设为 "),
        (rf"{_FLAG}{_BEFORE_A_VALUE}", r"\1设为 "),
        # A Chinese name needs none of the spaces that set a flag apart.
        (rf"(?<=[^ -~]) {_FLAG}", r"\1"),
        (rf"{_FLAG} (?=[^ -~])", r"\1"),
    ],
}


class _ForForms(NullTranslations):
    """One language's translations, with what they say of flags reworded for fields."""

    def __init__(self, language: str) -> None:
        super().__init__()
        self.add_fallback(translations(language))
        self._rewordings = _REWORDINGS.get(language, [])

    def gettext(self, message: str) -> str:
        template = super().gettext(message)
        for pattern, replacement in self._rewordings:
            template = re.sub(pattern, replacement, template)
        return template


@dataclass(frozen=True)
class Control:
    """Where a planner changes what a note has assumed."""

    label: str
    address: str = ""  # of the field or upload, if the app has one


def in_app_words(message: Phrase) -> str:
    """The text of a note, or an error's cause or remedy, in the language being spoken."""
    return message.said(Voice(_ForForms(spoken()), name_flag))


def name_flag(flag: str) -> str:
    """What the app calls an option such as --lead-time: its field, its upload, or its line in the settings."""
    name = _setting_of(flag)
    if name in UPLOADS:
        return t("the “{}” upload", label_of(name))
    if name in FIELDS or name == "rounds":
        return f"“{label_of(name)}”"
    if name in settings.OPTIONS:
        return t("“{}” in {}", settings.flag(name), SETTINGS)
    return t("the command line's “{}”", settings.flag(name))


def help_for(name: str) -> str:
    """The line under a field."""
    _, _, english = settings.OPTIONS[name]
    return FLAG.sub(lambda flag: name_flag(flag[0]), word(english))


def controls_for(flags: str) -> list[Control]:
    """For a note's flags, as in "--keys, --skip duplicates"."""
    return [_control_for(flag) for flag in re.split(",? (?=--)", flags) if flag]


def _control_for(flag_and_value: str) -> Control:
    if not flag_and_value.startswith("--"):  # the note names a column instead
        return Control(flag_and_value)
    flag, _, value = flag_and_value.partition(" ")
    name = _setting_of(flag)
    with_value = f": {value}" if value else ""
    if name in FIELDS:
        return Control(label_of(name) + with_value, f"/start#set-{name}")
    if name in UPLOADS:
        return Control(label_of(name), f"/start#{name}")
    if name == "rounds":
        return Control(label_of(name), "/replay#begin")
    return Control(name_flag(flag) + with_value)


def _setting_of(flag: str) -> str:
    return flag.removeprefix("--").replace("-", "_")
