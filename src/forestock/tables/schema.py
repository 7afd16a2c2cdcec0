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
ODOO_LINES = re.compile(r"(?i)^[\w ]*lines?(_ids)?\s*/\s*(?=\w)")  # as in "Order Lines/Product"


def plain(header: str) -> str:
    """A header without case, accents, punctuation or a unit in brackets: "Unit Price (€)" is unit_price."""
    text = "".join(c for c in unicodedata.normalize("NFKD", header) if not unicodedata.combining(c))
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"[(\[].*?[)\]]", " ", text).strip() or text)
    return "_".join(re.findall(r"[^\W_]+", text.casefold()))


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
    if text.isascii() and len(text) <= 40:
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
        return {header.replace("_", ""): rank for rank, header in reversed(list(enumerate(self.headers)))}

    def rank(self, header: str) -> int | None:
        """The place of a header among this role's, if it is one of them."""
        return self._ranks.get(squeezed(header))

    def rank_of_part(self, header: str) -> int | None:
        """The place of the first of this role's words that the header contains."""
        text = f"_{'_'.join(words_of(header))}_"
        found = (rank for rank, word in enumerate(self.words) if (f"_{word}_" if word.isascii() else word) in text)
        return next(found, None)

    def fits(self, text: str) -> bool:
        return self.rank(text) is not None or self.rank_of_part(text) is not None

    def among(self, headers: Iterable[str]) -> list[str]:
        """Those that have this role, best first."""
        ranks = {header: self.rank(header) for header in headers}
        whole = {header: rank for header, rank in ranks.items() if rank is not None}
        in_part = [header for header in ranks if header not in whole and self.words and self.fits(header)]
        return sorted(whole, key=whole.__getitem__) + in_part

    def first(self, headers: Iterable[str]) -> str | None:
        return next(iter(self.among(headers)), None)


def _role(written: dict[str, str]) -> Role:
    lists = {source: tuple(text.split()) for source, text in written.items() if source != "unit"}
    headers = tuple(header for listed in lists.values() for header in listed)
    words, last, days = (lists.get(name, ()) for name in ("words", "last", "days"))
    return Role(headers, words, last, days, written.get("unit", ""))


_WRITTEN = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
SCHEMA = {kind: {name: _role(role) for name, role in roles.items()} for kind, roles in _WRITTEN.items()}
"""By the kind of table, then by the name of the role."""

_VOCABULARY = {
    word
    for roles in SCHEMA.values()
    for role in roles.values()
    for header in role.headers
    for word in header.split("_")
    if len(word) > 1
}
