"""The one schema of every kind of table: its roles, their usual headers and their units, as schema.toml lists them."""

import re
import tomllib
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

# These end a word even after a stem that the schema lacks, as in PIZZANAME.
_ENDINGS = ("name", "code", "number", "quantity", "qty", "price", "sales")
# Lists of these names never split a run-together header, since their short words would cut up English ones.
_OTHER_LANGUAGES = ("french", "german", "indonesian", "portuguese", "spanish", "vietnamese", "other_words")
_LONGEST_RUN_TOGETHER = 40  # characters
ODOO_LINES = re.compile(r"(?i)^[\w ]*lines?(_ids)?\s*/\s*(?=\w)")  # as in "Order Lines/Product"


def without_accents(text: str) -> str:
    return "".join(letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))


def plain(header: str) -> str:
    """A header without case, accents, punctuation or a unit in brackets: "Unit Price (€)" is unit_price."""
    text = without_accents(header)
    text = re.sub(r"[(\[].*?[)\]]", " ", text).strip() or text
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)  # orderDate
    text = text.casefold().replace("đ", "d")  # Unicode does not count this stroke as an accent
    return "_".join(re.findall(r"[^\W_]+", text))


@cache
def squeezed(header: str) -> str:
    """A header as it is compared whole."""
    return plain(ODOO_LINES.sub("", header)).replace("_", "")


@cache
def words_of(header: str) -> tuple[str, ...]:
    """The words of a header, also where they are run together: ORDERDATE has order and date."""
    parts = re.findall(r"[a-z0-9]+|[^a-z0-9_]+", plain(ODOO_LINES.sub("", header))) or [""]
    return tuple(word for part in parts for word in _split(part))


def _split(text: str) -> tuple[str, ...]:
    if text.isascii() and len(text) <= _LONGEST_RUN_TOGETHER and text not in _FOREIGN_WORDS:
        if known := _known_words(text):
            return known
        for ending in _ENDINGS:
            if text.endswith(ending) and text != ending:
                return text.removesuffix(ending), ending
    return (text,)


@cache
def _known_words(text: str) -> tuple[str, ...]:
    """The words of the schema that make up this text, or none if they do not."""
    if text in _VOCABULARY:
        return (text,)
    for cut in range(len(text) - 2, 1, -1):
        if text[:cut] in _VOCABULARY and (rest := _known_words(text[cut:])):
            return text[:cut], *rest
    return ()


@dataclass(frozen=True)
class Role:
    """What a column is for, or what a cell means."""

    headers: tuple[str, ...]  # all that match a whole header, best first
    words: tuple[str, ...]  # those that also match a part of one
    last: tuple[str, ...]  # those that also match its last word
    days: tuple[str, ...]  # those that mean days without saying so
    unit: str

    @cached_property
    def _ranks(self) -> dict[str, int]:
        ranks: dict[str, int] = {}
        for rank, header in enumerate(self.headers):
            ranks.setdefault(header.replace("_", ""), rank)
        return ranks

    def rank(self, header: str) -> int | None:
        """The place of a header among this role's, if it is one of them."""
        return self._ranks.get(squeezed(header))

    def rank_of_part(self, header: str) -> int | None:
        """The place of the first of this role's words that the header contains."""
        text = f"_{'_'.join(words_of(header))}_"
        for rank, word in enumerate(self.words):
            pattern = f"_{word}_" if word.isascii() else word  # Chinese has no spaces between its words
            if pattern in text:
                return rank
        return None

    def fits(self, text: str) -> bool:
        """Whether a header or a cell has this role, as a whole or in part."""
        return self.rank(text) is not None or self.rank_of_part(text) is not None

    def among(self, headers: Iterable[str]) -> list[str]:
        """Those that have this role, best first."""
        ranks = {header: self.rank(header) for header in headers}
        whole = {header: rank for header, rank in ranks.items() if rank is not None}
        in_part = [header for header in ranks if header not in whole and self.words and self.fits(header)]
        return sorted(whole, key=whole.__getitem__) + in_part

    def first(self, headers: Iterable[str]) -> str | None:
        return next(iter(self.among(headers)), None)


def _lists_of(written: dict[str, str]) -> dict[str, tuple[str, ...]]:
    """A role's lists of headers, by their names in the file."""
    return {name: tuple(text.split()) for name, text in written.items() if name != "unit"}


def _parse_role(written: dict[str, str]) -> Role:
    lists = _lists_of(written)
    return Role(
        headers=tuple(header for listed in lists.values() for header in listed),
        words=lists.get("words", ()) + lists.get("other_words", ()),
        last=lists.get("last", ()),
        days=lists.get("days", ()),
        unit=written.get("unit", ""),
    )


def _collect_words(foreign: bool) -> set[str]:
    """The words of the lists in other languages, or those of all the rest."""
    words: set[str] = set()
    for roles in _WRITTEN.values():
        for role in roles.values():
            for name, headers in _lists_of(role).items():
                if (name in _OTHER_LANGUAGES) == foreign:
                    words.update("_".join(headers).split("_"))
    return {word for word in words if len(word) > 1}


_WRITTEN = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
SCHEMA = {kind: {name: _parse_role(role) for name, role in roles.items()} for kind, roles in _WRITTEN.items()}
"""By the kind of table, then by the name of the role."""

_VOCABULARY = _collect_words(foreign=False)
_FOREIGN_WORDS = _collect_words(foreign=True)
