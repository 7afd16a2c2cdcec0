"""What a column is for in any table, judged from its header."""

import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from forestock.tables.schema import SCHEMA, plain, squeezed, words_of

__all__ = ["plain"]

ANY = {name: role for name, role in SCHEMA["any"].items() if name != "none"}
TIME_ROLES = ("date", "year", "month", "week", "day", "hour")
KEY_ROLES = ("location", "product", "group", "code")
DRIVER_ROLES = ("list_price", "market", "price", "promotion", "event", "weather", "traffic", "open", "closed")
LINE_ROLES = ("transaction", "address")  # of the columns that describe one sale, and not what was sold
IN_PART = 1000  # added to the rank of a header that only contains one of a role's words
WEAKEST = 2 * IN_PART  # the rank of one that only has a word of the kind `last`

TOTAL = re.compile(
    r"(?i)^\W*(grand |sub-? ?)?(totals?|totale|sum|summe|gesamt|all)\W*$|^total (for|of)\b| total$|合计|总计|小计|汇总"
)
# In a row without a date, the word may stand anywhere: "Subtotal January".
ANY_TOTAL = (
    r"(?i)\b((sub|sous)-? ?)?(totals?|totale|totaal|sum|(zwischen|gesamt)?summe|gesamt|ergebnis)\b|[合总小累月]计|汇总"
)


class _Match(NamedTuple):
    role: str  # empty if none fits
    rank: int  # lower is better


@cache
def _match(header: str) -> _Match:
    """A whole header goes before a part of one. Among equals, the role that the schema lists first wins."""
    for name, role in ANY.items():
        if (rank := role.rank(header)) is not None:
            return _Match(name, rank)
    words = words_of(header)
    for name, role in ANY.items():
        if (rank := role.rank_of_part(header)) is not None:
            return _Match(name, IN_PART + rank)
        if words[-1] in role.last:
            return _Match(name, WEAKEST)
    for name, role in ANY.items():
        if set(words) & set(role.last):
            return _Match(name, WEAKEST)
    return _Match("", WEAKEST)


def role_of(header: str) -> str:
    """The name of its role under [any] in the schema, or an empty string."""
    return _match(header).role


def is_exact(header: str) -> bool:
    """Whether it is one of its role's headers, as "store" is, and does not just contain one, as "store size" does."""
    return _match(header).rank < IN_PART


def is_code(header: str) -> bool:
    """Whether the header says that its cells are identifiers, as "Store No" and "SKU" do."""
    words = words_of(header)
    ends_as_code = words[-1] in ANY["code"].headers or words[-1].endswith(("码", "编号"))
    return ends_as_code or words[0] in ("id", "cod", "codigo") or SCHEMA["product"]["code"].fits(header)


def is_vague_quantity(header: str) -> bool:
    """Whether it may be units or money, as "Sales" may."""
    quantity = ANY["quantity"]
    says_units = quantity.rank_of_part(header) is not None or (is_exact(header) and plain(header) not in quantity.last)
    return role_of(header) == "quantity" and not says_units


def having(headers: Iterable[str], *roles: str) -> list[str]:
    """The headers with one of these roles, best first."""
    found = [header for header in headers if role_of(header) in roles]
    return sorted(found, key=lambda header: (roles.index(role_of(header)), _match(header).rank))


def tied(first: str, second: str) -> bool:
    """Whether two headers have one role, and fit it equally well."""
    return _match(first) == _match(second)


def same_header(wanted: str, headers: Iterable[str]) -> str | None:
    """The header that the user means, whatever its case and spacing."""
    headers = list(headers)
    if wanted in headers:
        return wanted
    alike = [header for header in headers if squeezed(header) == squeezed(wanted)]
    return alike[0] if len(alike) == 1 else None
