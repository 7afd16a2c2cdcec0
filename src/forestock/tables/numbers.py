"""Numbers as people write them: 1.234,5  $1,234.50  (12)  12-  1 234 kg."""

import re
from collections.abc import Iterable

import polars as pl

DASHES = ["-", "'-", "--", "–", "—"]
MISSING = ["", "na", "n/a", "n.a.", "#n/a", "nan", "null", "none", "nil", "(na)", "(s)", "(d)", "(x)", "..", "\\n"]
MISSING += ["not stocked"]  # Shopify's, for a product at a location that does not carry it
TRUE = ["true", "t", "yes", "y", "ja", "oui", "si", "sim", "wahr", "是", "有"]
FALSE = ["false", "f", "no", "n", "nein", "non", "não", "falsch", "否", "无"]
NOT_GIVEN = MISSING + DASHES
YES_OR_NO = TRUE + FALSE
LARGEST = 1e15  # beyond this, a float no longer holds every digit

_CURRENCY_CODES = """usd eur gbp cny rmb chf inr jpy brl aed ars aud bdt cad clp cop czk dkk egp hkd huf idr ils kes
                     krw mxn myr ngn nok nzd pen php pkr pln qar ron rub sar sek sgd thb try twd uah vnd zar kr zł
                     kč"""
_CURRENCY = rf"(?:us|r|a|c|hk|nz|nt)?\p{{Sc}}|\b(?:{'|'.join(_CURRENCY_CODES.split())}|rs\.?|rp\.?)(?:\b| )|元"
_UNIT = r" ?(kg|g|t|l|ml|m3|lbs?|oz|pcs?|ea|units?|litres?|liters?|stk|%|°c|件|个|盒|瓶|箱|升|吨|千克|公斤)\.?$"
_IN_BRACKETS = r"^\( *(.*?) *\)$"  # negative, in accounts
# A number with each decimal mark. Its digits may be grouped in threes, or as in India: 12,34,567.
_SHAPE = {
    ".": r"^[-+]?(\d*|[1-9]\d{0,2}(,\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?(e[-+]?\d+)?$",
    ",": r"^[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?(e[-+]?\d+)?$",
}


def tidy(text: pl.Series) -> pl.Series:
    """Text in lower case, with ordinary digits and no space around it."""
    return text.str.normalize("NFKC").str.strip_chars().str.to_lowercase()


def bare(text: pl.Series) -> pl.Series:
    """Tidy text without currency, unit or grouping spaces, and with its sign in front."""
    text = text.str.replace(_IN_BRACKETS, "-$1")  # ($12)
    text = text.str.replace(r"^r ?(\d[\d ]*[.,]\d\d)$", "$1")  # rand, with its cents: R12 is a code
    text = text.str.replace_all(_CURRENCY, "").str.strip_chars().str.replace(_UNIT, "")
    text = text.str.replace_all(r"[−–]", "-")
    text = text.str.replace_all(r"[ '’](\d{3})", "$1")  # 1 234 and 1'234
    text = text.str.replace(_IN_BRACKETS, "-$1")  # $(12)
    text = text.str.replace(r"^([\d.,]+) ?-$", "-$1")  # 12-
    return text.str.replace("- ", "-")


def units(text: pl.Series) -> pl.Series:
    """The unit after each number in tidy text, in the singular, or null."""
    return text.str.extract(r"\d" + _UNIT).str.strip_suffix("s")


def parse(text: pl.Series, decimal: str) -> pl.Series:
    """Bare text as numbers, given the decimal mark. Null where it does not fit."""
    grouping = "," if decimal == "." else "."
    digits = text.str.replace_all(grouping, "", literal=True).str.replace(",", ".", literal=True)
    fits = text.str.contains(_SHAPE[decimal]).fill_null(False)
    return digits.set(~fits, None).cast(pl.Float64, strict=False)


def looks_numeric(text: str) -> bool:
    """A rough test of one cell, for finding the header."""
    return bool(re.fullmatch(r"[-+(\s$€£¥]*\d[\d.,\s]*[)%€\s-]*", text))


def decimal_votes(texts: Iterable[str]) -> dict[str, int]:
    """How many of the values can only be read with each decimal mark."""
    text = bare(tidy(pl.Series(list(texts), dtype=pl.String)))
    fits_point = parse(text, ".").is_not_null()
    fits_comma = parse(text, ",").is_not_null()
    return {".": int((fits_point & ~fits_comma).sum()), ",": int((fits_comma & ~fits_point).sum())}
